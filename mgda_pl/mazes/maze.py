"""What the collector and the evaluation need from a family of mazes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mgda_pl.mazes.layout import Layout, Pair

if TYPE_CHECKING:
    import gymnasium

ACTION_NOISE = 0.5


class Recording(NamedTuple):
    """One episode: a row per state. The last row's action is a placeholder."""

    observations: np.ndarray
    actions: np.ndarray
    commanded_goal: np.ndarray


class Maze(ABC):
    name: str
    observation_size: int
    success_radius: float
    recordings_end_at_goal: bool
    test_episodes: int
    """The fewest episodes in all that the benchmark's protocol asks for."""

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def test_pairs(self) -> list[Pair]: ...

    @property
    @abstractmethod
    def training_pairs(self) -> list[Pair]:
        """Starts and goals that single logged episodes join."""

    @abstractmethod
    def make_env(self) -> gymnasium.Env: ...

    @abstractmethod
    def reset(self, env: gymnasium.Env, pair: Pair, seed: int) -> tuple[Any, np.ndarray]:
        """Start an episode. Returns the environment's observation and the goal."""

    @abstractmethod
    def record(self, env: gymnasium.Env, episode: int, rng: np.random.Generator) -> Recording:
        """Run the data-collecting controller for the dataset's `episode`-th episode."""


def clip(value: float, bound: float) -> float:
    """For the collectors' inner loops, where NumPy on two numbers costs more than the physics."""
    return bound if value > bound else -bound if value < -bound else value
