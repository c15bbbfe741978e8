"""Velocity swaps: show the policy a state at another episode's velocity, with an action that corrects for it.

A stitched route takes turns that no episode took, so it reaches speeds that no episode had there. Without
swaps the policy then follows its own velocity and ignores the goal.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from mgda_pl.data.index import Groups, cluster_index
from mgda_pl.data.samples import Samples, random_uniform
from mgda_pl.data.trajectories import Trajectories

# A column is a velocity if the goal's motion explains it, and the action its change, this well.
LEAST_R_SQUARED = 0.7
CORRECTION_STEPS = 10
# Collisions, which no linear fit explains, are this rare or rarer.
OUTLIERS = 0.05


@dataclass(eq=False)
class VelocitySwaps:
    probability: float
    groups: Groups
    is_velocity: Tensor
    correction: Tensor
    """From a difference in observations to the extra action that removes it in CORRECTION_STEPS steps."""

    @classmethod
    def fit(cls, trajectories: Trajectories, probability: float) -> VelocitySwaps | None:
        """None unless the actions push a mass through goal space. On an arm or a walker, swaps would do harm."""
        rows = trajectories.typical_rows
        now, then = trajectories.observations[rows], trajectories.observations[rows + 1]
        _, by_motion = _regress(trajectories.goals[rows + 1] - trajectories.goals[rows], then)
        effect, by_action = _regress(trajectories.actions[rows], then - now)
        is_velocity = (torch.minimum(by_motion, by_action) >= LEAST_R_SQUARED).to(
            rows.device
        ) & ~trajectories.is_goal_column
        if not is_velocity.any():
            return None
        correction = torch.linalg.pinv(effect * is_velocity.cpu(), rtol=1e-3).float().to(rows.device) / CORRECTION_STEPS
        return cls(probability, cluster_index(trajectories, None, "goal"), is_velocity, correction)

    def draw(self, samples: Samples, generator: torch.Generator) -> Samples:
        swapped = random_uniform(len(samples.row), generator) < self.probability
        lenders = self.groups.draw_neighbours(samples.row, generator)
        return samples._replace(velocity_row=torch.where(swapped, lenders, samples.row))

    def apply(self, own: Tensor, lent: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The observation at the lent velocity, and the action that steers it back to its own."""
        observation = torch.where(self.is_velocity, lent, own)
        return observation, action + (own - observation) @ self.correction


def _regress(inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Least-squares slopes, and each output's R², both without the worst-fitting rows."""
    x, y = (values.cpu().double() for values in (inputs, outputs))
    x, y = x - x.mean(dim=0), y - y.mean(dim=0)
    misses = ((y - x @ (torch.linalg.pinv(x) @ y)) / y.norm(dim=0)).nan_to_num().norm(dim=1)
    kept = misses <= misses.quantile(1 - OUTLIERS)
    x, y = x[kept], y[kept]
    slopes = torch.linalg.pinv(x) @ y
    return slopes, (1 - (y - x @ slopes).square().sum(dim=0) / y.square().sum(dim=0)).nan_to_num()
