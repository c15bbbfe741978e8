"""The folder of datasets, indexes and dynamics models. An entry is either whole or absent."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from mgda_pl.errors import require

FORMAT_VERSION = 1
# A file changed within this many seconds could change again and keep its timestamps. Windows has no time of change.
TIMESTAMP_RESOLUTION = 2.0


def cache_root() -> Path:
    if folder := os.environ.get("MGDA_PL_CACHE"):
        return Path(folder).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("mgda-pl")


def write_whole(folder: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill `folder`, unless it exists. Concurrent callers wait for the first."""
    if folder.exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            return
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)  # left by a writer that was killed
        partial.mkdir()
        try:
            write(partial)
            for file in filter(Path.is_file, partial.rglob("*")):
                flush_to_disk(file)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def replace_file(file: Path, save: Callable[[Path], object]) -> None:
    """Have `save` write beside `file`, then replace it in one step, so that it is never seen half written."""
    partial = file.with_name(f".{file.name}.partial")
    try:
        save(partial)
        if partial.exists():  # Lightning saves on rank zero alone
            flush_to_disk(partial)
            partial.replace(file)
    except OSError as error:
        raise OSError(f"{file} could not be written, and is as it was: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def save_arrays(file: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """As an .npz file, in one step."""

    def write(partial: Path) -> None:
        with partial.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **arrays)

    replace_file(file, write)


def flush_to_disk(file: Path) -> None:
    """Without this, a power cut can keep a rename and lose the contents."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def cached_folder(kind: str, key: Mapping[str, Any], write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills, once per `key`."""
    description = json.dumps({"format_version": FORMAT_VERSION, **key}, sort_keys=True, indent=1)
    folder = cache_root() / kind / hashlib.sha256(description.encode()).hexdigest()[:20]

    def write_with_key(partial: Path) -> None:
        write(partial)
        (partial / "key.json").write_text(description)

    write_whole(folder, write_with_key)
    return folder


def cached_arrays(
    kind: str, key: Mapping[str, Any], make: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """The arrays that `make` returns, computed once per `key` and memory-mapped."""

    def write(folder: Path) -> None:
        for name, array in make().items():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)

    return load_arrays(cached_folder(kind, key, write))


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    # Copy-on-write maps are writable, which torch.from_numpy wants, and never change the file.
    return {file.stem: np.load(file, mmap_mode="c") for file in folder.glob("*.npy")}


def require_disk_space(folder: Path, size: int, what: str, other_cure: str) -> None:
    """Writing to a mapped file on a full disk kills the process without a word."""
    free = shutil.disk_usage(folder).free
    require(
        size < free,
        f"{what} would take {size / 1e9:.1f} GB, and {cache_root()} has {free / 1e9:.1f} GB free: "
        f"set MGDA_PL_CACHE to a larger disk, or {other_cure}",
    )


def digest_of(path: Path) -> str:
    """Of a file's or a folder's contents. It is remembered for as long as the file system shows no change."""
    files = sorted(os.path.join(top, name) for top, _, names in os.walk(path) for name in names) or [str(path)]  # noqa: PTH118
    stats = [os.stat(file) for file in files]  # noqa: PTH116 (pathlib takes seconds over an Arrow dataset's files)

    def read() -> dict[str, np.ndarray]:
        digest = hashlib.sha256()
        for file in files:
            with Path(file).open("rb") as stream:
                digest.update(
                    os.fsencode(file.removeprefix(str(path))) + hashlib.file_digest(stream, "sha256").digest()
                )
        return {"digest": np.frombuffer(digest.digest(), np.uint8)}

    # Copying can keep the time of modification, but not the time of the change.
    marks = [(file, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for file, s in zip(files, stats, strict=True)]
    if os.name == "nt" or time.time() - max(s.st_ctime for s in stats) < TIMESTAMP_RESOLUTION:
        return read()["digest"].tobytes().hex()
    key = {"files": hashlib.sha256(ascii(marks).encode()).hexdigest()}
    return cached_arrays("digests", key, read)["digest"].tobytes().hex()
