"""A progress bar that counts updates. Lightning's counts batches, which are blocks of updates here."""

import sys
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm.auto import tqdm

SHOWN = {"train/loss": "loss", "eval/success_rate": "success"}


class UpdateBar(ProgressBar):
    def __init__(self, title: str = "Training") -> None:
        super().__init__()
        self.title, self.enabled = title, True
        self.bar: tqdm | None = None

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = tqdm(
            desc=self.title,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="update",
            disable=not self.enabled,
            mininterval=0.5 if sys.stderr.isatty() else 10,  # keep log files short
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        assert self.bar is not None
        latest = trainer.callback_metrics
        self.bar.set_postfix({short: float(latest[name]) for name, short in SHOWN.items() if name in latest}, False)
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_end(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
