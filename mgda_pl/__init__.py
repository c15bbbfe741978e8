"""Goal-reaching policies that stitch logged trajectories."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from mgda_pl.agme.repertoire import Skill
    from mgda_pl.networks.numpy_policy import NumpyPolicy


def load_policy(path: str | Path) -> NumpyPolicy:
    """Load a checkpoint as `policy(observation, goal) -> action`, on NumPy arrays in raw units."""
    # Imported here so that `--help` and the collector's workers start without torch.
    from mgda_pl.checkpoint import read_checkpoint, restore_policy

    return restore_policy(read_checkpoint(path))


def load_skill(path: str | Path) -> Skill:
    """Load an exploration's folder or repertoire as `skill(goal) -> parameters`."""
    from mgda_pl.agme.repertoire import Repertoire, Skill

    arrays = Repertoire.load(path).arrays
    return Skill(arrays["parameters"], arrays["outcomes"])
