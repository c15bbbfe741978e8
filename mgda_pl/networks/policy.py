"""The deterministic policy, with its input and action scaling inside."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mgda_pl.errors import require
from mgda_pl.networks.features import StateFeatures
from mgda_pl.networks.mlp import mlp


class Policy(nn.Module):
    action_centre: Tensor
    action_reach: Tensor

    def __init__(
        self,
        observation_size: int,
        goal_columns: list[int],
        action_size: int,
        hidden: list[int],
        landmarks: int,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.shape = {
            "observation_size": observation_size,
            "goal_columns": goal_columns,
            "action_size": action_size,
            "hidden": hidden,
            "landmarks": landmarks,
        }
        """Plain values that rebuild this network, so that a checkpoint need name no code."""
        self.action_size = action_size
        self.features = StateFeatures(observation_size, goal_columns, landmarks)
        self.head = mlp([self.features.size, *hidden, action_size], gain=gain).append(nn.Tanh())
        self.register_buffer("action_centre", torch.zeros(action_size))
        self.register_buffer("action_reach", torch.ones(action_size))

    def bound_actions(self, low: Tensor, high: Tensor) -> None:
        self.action_centre.copy_((high + low) / 2)
        self.action_reach.copy_(((high - low) / 2).clamp(min=torch.finfo(torch.float32).tiny))

    def to_unit_range(self, action: Tensor) -> Tensor:
        return (action - self.action_centre) / self.action_reach

    def forward(self, observation: Tensor, goal: Tensor) -> Tensor:
        """Raw units in, raw units out."""
        return self.action_centre + self.action_reach * self.head(self.features(observation, goal))


class NumpyPolicy:
    """`policy(observation, goal)` on NumPy arrays: one sample or a batch, in raw units."""

    def __init__(self, network: Policy) -> None:
        self.network = network
        self.observation_size = network.features.observation_size
        self.goal_size = network.features.goal_size

    def __call__(self, observation: ArrayLike, goal: ArrayLike) -> np.ndarray:
        observations = self._tensor("observation", observation, self.observation_size)
        goals = self._tensor("goal", goal, self.goal_size)
        if observations.shape[:-1] != goals.shape[:-1]:
            require(
                observations.ndim == 1 or goals.ndim == 1,
                f"observation {tuple(observations.shape)} and goal {tuple(goals.shape)} differ in batch size",
            )
            batch = max(observations.shape[:-1], goals.shape[:-1], key=len)
            observations, goals = observations.expand(*batch, -1), goals.expand(*batch, -1)
        with torch.inference_mode():
            return self.network(observations, goals).cpu().numpy()

    def _tensor(self, name: str, values: ArrayLike, size: int) -> Tensor:
        require(not isinstance(values, dict), f"{name} must be an array; pass the dictionary's entry")
        array = np.array(values, dtype=np.float32, order="C")
        require(
            array.shape[-1:] == (size,), f"{name} has shape {array.shape}; this policy takes {size} numbers a sample"
        )
        require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
        return torch.from_numpy(array).to(self.network.action_centre.device)
