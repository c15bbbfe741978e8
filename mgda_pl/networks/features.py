"""What the networks see of an observation and a goal."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class StateFeatures(nn.Module):
    """[observation, goal], shifted and scaled, and optionally sines and cosines of the two positions.

    Places a wall apart need different actions, which a plain MLP is slow to learn from raw coordinates.
    """

    mean: Tensor
    scale: Tensor
    waves: Tensor

    def __init__(
        self, observation_size: int, goal_columns: Sequence[int], frequencies: Sequence[float]
    ) -> None:
        super().__init__()
        self.observation_size, self.goal_size = observation_size, len(goal_columns)
        plain = observation_size + self.goal_size
        positions = [column for column in goal_columns if column < observation_size]
        picks = torch.eye(plain)[:, [*positions, *range(observation_size, plain)]]
        self.register_buffer("mean", torch.zeros(plain))
        self.register_buffer("scale", torch.ones(plain))
        self.register_buffer("waves", (picks[:, :, None] * torch.tensor(frequencies)).flatten(1))
        self.size = plain + 2 * self.waves.shape[1]

    def standardise_by(self, observations: Tensor, goals: Tensor) -> None:
        deviation, mean = torch.std_mean(
            torch.cat([observations, goals], dim=1).double(), dim=0, correction=0
        )
        self.mean.copy_(mean)
        # A constant column may still wobble in its last bits.
        self.scale.copy_(torch.where(deviation > 1e-7 * mean.abs(), deviation, 1.0))

    def scaled_goal(self, goal: Tensor) -> Tensor:
        return (goal - self.mean[self.observation_size :]) / self.scale[self.observation_size :]

    def forward(self, observation: Tensor, goal: Tensor) -> Tensor:
        plain = (torch.cat([observation, goal], dim=-1) - self.mean) / self.scale
        if not self.waves.numel():
            return plain
        with torch.autocast(plain.device.type, enabled=False):  # bfloat16 is too coarse for positions
            phases = plain @ self.waves
        return torch.cat([plain, phases.sin(), phases.cos()], dim=-1)
