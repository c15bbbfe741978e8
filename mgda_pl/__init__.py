"""Goal-reaching policies that stitch logged trajectories."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from mgda_pl.networks.numpy_policy import NumpyPolicy


def load_policy(path: str | Path) -> NumpyPolicy:
    """Load a checkpoint as `policy(observation, goal) -> action`, on NumPy arrays in raw units."""
    # Imported here so that `--help` and the collector's workers start without torch.
    from mgda_pl.checkpoint import read_checkpoint, restore_policy

    return restore_policy(read_checkpoint(path))
