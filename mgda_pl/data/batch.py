"""One update's samples, as tensors. Each field is gathered when a method first asks for it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from mgda_pl.data.samples import Samples
from mgda_pl.data.swaps import VelocitySwaps
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.networks.policy import Policy


@dataclass(eq=False)
class Batch:
    """`inputs` and its kin are what networks take: the policy's features of an observation and a goal."""

    trajectories: Trajectories
    samples: Samples
    policy: Policy
    goal_radius: float
    swaps: VelocitySwaps | None = None

    @cached_property
    def goal(self) -> Tensor:
        return self._achieved(self.samples.goal_row)

    @cached_property
    def achieved_goal(self) -> Tensor:
        return self._achieved(self.samples.row)

    @cached_property
    def action(self) -> Tensor:
        """Scaled to [-1, 1], like the policy's output."""
        return self.policy.to_unit_range(self.trajectories.actions.index_select(0, self.samples.row))

    @cached_property
    def reward(self) -> Tensor:
        """0 if the next state is within `goal_radius` of the goal, else -1."""
        distance = (self._achieved(self.samples.row + 1) - self.goal).norm(dim=1)
        return -(distance > self.goal_radius).float()

    @cached_property
    def inputs(self) -> Tensor:
        return self.inputs_at(self.samples.row)

    @cached_property
    def next_inputs(self) -> Tensor:
        return self.inputs_at(self.samples.row + 1)

    @cached_property
    def initial_inputs(self) -> Tensor:
        """The first state of each sample's episode, with the sample's own goal."""
        return self.inputs_at(self.trajectories.first_rows[self.trajectories.episode_of(self.samples.row)])

    @cached_property
    def policy_action(self) -> Tensor:
        """π(s, g)."""
        return self.policy.head(self.inputs)

    def imitation_error(self) -> Tensor:
        """‖π(s,g) - a‖², after velocity swaps. Nothing else sees those: they would falsify a critic's transitions."""
        predicted, wanted = self._swapped_actions(self.swaps) if self.swaps else (self.policy_action, self.action)
        return (predicted - wanted).square().sum(dim=1)

    @cached_property
    def goal_transitions(self) -> Batch:
        """An independent batch of steps that enter their goal."""
        entry = self.samples.entry_row
        samples = self.samples._replace(row=entry - 1, goal_row=entry, steps=torch.ones_like(entry))
        return Batch(self.trajectories, samples, self.policy, self.goal_radius)

    def inputs_at(self, rows: Tensor) -> Tensor:
        """Other rows' observations with this batch's goals."""
        return self.policy.features(self._observations(rows), self.goal)

    def _swapped_actions(self, swaps: VelocitySwaps) -> tuple[Tensor, Tensor]:
        own, lent = self._observations(self.samples.row), self._observations(self.samples.velocity_row)
        observation, action = swaps.apply(own, lent, self.trajectories.actions.index_select(0, self.samples.row))
        predicted = self.policy.head(self.policy.features(observation, self.goal))
        return predicted, self.policy.to_unit_range(action).clamp(-1, 1)

    def _observations(self, rows: Tensor) -> Tensor:
        return self.trajectories.observations.index_select(0, rows)

    def _achieved(self, rows: Tensor) -> Tensor:
        return self.trajectories.goals.index_select(0, rows)
