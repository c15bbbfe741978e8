"""A run's own folder, and what is written there."""

import json
import platform
import secrets
import shutil
import signal
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from mgda_pl.cache import flush_to_disk
from mgda_pl.metrics import passed_multiple

RESULTS_VERSION = 1
REPORTED_PACKAGES = (
    "mgda-pl",
    "torch",
    "lightning",
    "numpy",
    "mujoco",
    "gymnasium-robotics",
    "ogbench",
    "faiss-gpu",
    "faiss-cpu",
)


class RunFolder:
    """Named now and made later, by the one rank that writes."""

    def __init__(self, root: Path, name: str) -> None:
        self.path = root / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"

    def create(self, config: str) -> None:
        self.path.mkdir(parents=True)
        self.write_text("config.yaml", config)

    def discard(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """Replace a file in one step, so that it is never seen half written."""
        partial = self.path / f".{name}.partial"
        try:
            save(partial)
            if partial.exists():  # Lightning saves on rank zero alone
                flush_to_disk(partial)
                partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, lambda file: file.write_text(text, encoding="utf-8"))

    def write_results(self, results: Mapping[str, Any], name: str = "results.json") -> None:
        stamped = {"format_version": RESULTS_VERSION, **results, "versions": _versions()}
        self.write_text(name, json.dumps(stamped, indent=2) + "\n")


class LastCheckpoint(Callback):
    """Keeps `last.ckpt` fresh. Lightning's ModelCheckpoint may leave it behind the final weights."""

    def __init__(self, folder: RunFolder, every: int) -> None:
        self.folder, self.every = folder, every

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self.updates_before = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if (
            passed_multiple(self.updates_before, trainer.global_step, self.every)
            and trainer.global_step < trainer.max_steps
        ):
            self.save(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        # Lightning raises this between blocks, where the state is whole. By itself it would exit with 0.
        if isinstance(exception, SIGTERMException):
            self.save(trainer)
            exception.code = 128 + signal.SIGTERM

    def save(self, trainer: Trainer) -> None:
        self.folder.write("last.ckpt", trainer.save_checkpoint)


class Stopwatch(Callback):
    """Times a run from its first update to its last."""

    def __init__(self) -> None:
        self.started = self.stopped = time.perf_counter()

    def on_train_start(self, *_: Any) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        self.stopped = time.perf_counter()


def _versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in REPORTED_PACKAGES}
    return {"python": platform.python_version()} | {name: package.version for name, package in found.items() if package}
