"""metrics.csv. Lightning's CSVLogger rewrites the file in place when a column appears, which a kill would corrupt."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from mgda_pl.cache import replace_file


class MetricsFile(Logger):
    """Each row is on disk as soon as it is logged."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.file, self.columns = folder / "metrics.csv", ["step"]

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def log_dir(self) -> str:
        return str(self.file.parent)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """config.yaml has them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {**metrics, "step": step}
        if new := [name for name in row if name not in self.columns]:
            earlier = csv.DictReader(self.file.read_text("utf-8").splitlines() if self.file.exists() else [])
            self.columns += new
            table = self._lines([{name: name for name in self.columns}, *earlier, row])
            replace_file(self.file, lambda file: file.write_bytes(table))
            return
        line = self._lines([row])
        with self.file.open("ab", buffering=0) as stream:
            end = stream.tell()
            if stream.write(line) < len(line):
                stream.truncate(end)
                raise OSError(f"there is no space left for {self.file}")

    def _lines(self, rows: Iterable[Mapping[str, Any]]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self.columns, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()
