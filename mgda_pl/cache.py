"""The folder of datasets, indexes and dynamics models. An entry is either whole or absent."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

FORMAT_VERSION = 1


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


def flush_to_disk(file: Path) -> None:
    """Without this, a power cut can keep a rename and lose the contents."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


def cached_arrays(
    kind: str, key: Mapping[str, Any], make: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """The arrays that `make` returns, computed once per `key` and memory-mapped."""
    description = json.dumps({"format_version": FORMAT_VERSION, **key}, sort_keys=True, indent=1)
    folder = cache_root() / kind / hashlib.sha256(description.encode()).hexdigest()[:20]

    def write(partial: Path) -> None:
        for name, array in make().items():
            np.save(partial / f"{name}.npy", array, allow_pickle=False)
        (partial / "key.json").write_text(description)

    write_whole(folder, write)
    # Copy-on-write maps are writable, which torch.from_numpy wants, and never change the file.
    return {file.stem: np.load(file, mmap_mode="c") for file in folder.glob("*.npy")}
