"""Looks ahead along episodes by distance travelled, so that slow and fast rows are treated alike."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from mgda_pl.geometry import between, distance
from mgda_pl.spaces.space import Space

ROWS_AT_ONCE = 1 << 20
# A move travels if it ends at least this share of its path's length from where it began. Jitter does not.
STRAIGHTNESS = 0.5
# Nor does a pause: a move may take at most this many times the usual number of steps.
PATIENCE = 4
# Each has its own working memory.
MOST_THREADS = 4

Result = TypeVar("Result")


class Stretch:
    """A run of whole episodes. Rows are counted from its own first."""

    def __init__(
        self, points: np.ndarray, first: int, last_rows: np.ndarray, mean_step: float, longest_step: float
    ) -> None:
        self.span = slice(first, int(last_rows[-1]) + 1)
        self.points, self.mean_step = np.ascontiguousarray(points[self.span]), mean_step
        lengths = distance(np.diff(self.points, axis=0, append=self.points[-1:]))
        # A jump ends a path as an episode's end does: no action makes it.
        self.has_step = lengths <= longest_step
        self.has_step[last_rows - first] = False
        ends = np.flatnonzero(~self.has_step)
        self.path_ends = np.repeat(ends, np.diff(ends, prepend=-1))
        self.travelled = np.concatenate([[0], np.cumsum(lengths[:-1] * self.has_step[:-1], dtype=np.float64)])

    def moves(self, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The first and last rows of the moves that travel `reach`, or half of it to their path's end."""
        starts = np.flatnonzero(self.has_step)
        ends = np.searchsorted(self.travelled, self.travelled[starts] + reach).clip(starts + 1, self.path_ends[starts])
        covered = distance(between(self.points, starts, ends))
        straight = covered > STRAIGHTNESS * np.maximum(self.travelled[ends] - self.travelled[starts], reach)
        travels = straight & (PATIENCE * covered > (ends - starts) * self.mean_step)
        return starts[travels], ends[travels]


def over_stretches(work: Callable[[Stretch], Result], space: Space) -> list[Result]:
    """Takes the dataset in parts, which keeps the working memory small."""
    points, last_rows = space.points.cpu().numpy(), space.trajectories.last_rows.cpu().numpy()
    parts = np.split(last_rows, np.flatnonzero(np.diff(last_rows // ROWS_AT_ONCE)) + 1)
    firsts, steps = [0, *(int(part[-1]) + 1 for part in parts[:-1])], (space.mean_step, space.longest_step)
    return side_by_side(lambda part: work(Stretch(points, firsts[part], parts[part], *steps)), len(parts))


def side_by_side(work: Callable[[int], Result], parts: int) -> list[Result]:
    """Each numbered part's result. NumPy uses one core, but lets other threads run meanwhile."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS)) as threads:
        return list(threads.map(work, range(parts)))
