"""Hindsight relabelling: the goal is a later state of the same episode."""

from typing import Literal

import torch
from torch import Tensor

from mgda_pl.data.samples import Samples, random_between, random_uniform
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import require

Draw = Literal["episodes", "rows"]


class HindsightSampler:
    """Draws t ~ U{0..T-stride} and i ~ U{t+stride..T}, skipping episodes shorter than `stride`."""

    def __init__(self, trajectories: Trajectories, draw: Draw, stride: int = 1) -> None:
        self.draw, self.stride = draw, stride
        starts = trajectories.last_rows - trajectories.first_rows - stride + 1
        usable = starts > 0
        require(usable.any(), f"the method's stride is {stride} steps, and no episode is that long")
        self.first_rows, self.last_rows = trajectories.first_rows[usable], trajectories.last_rows[usable]
        self.starts_so_far = starts[usable].cumsum(0)
        self.start_count = int(self.starts_so_far[-1])

    def sample(self, count: int, generator: torch.Generator) -> Samples:
        row, goal_row = self._pairs(count, generator)
        return Samples(
            row=row,
            goal_row=goal_row,
            steps=goal_row - row,
            steps_known=torch.ones_like(row, dtype=torch.bool),
            augmented=torch.zeros_like(row, dtype=torch.bool),
            context_row=row,
            entry_row=self._pairs(count, generator)[1],
            noise=random_uniform(count, generator),
        )

    def _pairs(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        choices = len(self.last_rows) if self.draw == "episodes" else self.start_count
        choice = torch.randint(choices, (count,), generator=generator, device=generator.device)
        episode = (
            choice if self.draw == "episodes" else torch.searchsorted(self.starts_so_far, choice, right=True)
        )
        last_row = self.last_rows[episode]
        row = random_between(self.first_rows[episode], last_row - self.stride, generator)
        return row, random_between(row + self.stride, last_row, generator)
