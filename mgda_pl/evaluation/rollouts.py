"""Runs a policy in the real environments, one forward pass per step for all running episodes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mgda_pl.evaluation.tasks import Tasks, pair_name
from mgda_pl.mazes.layout import Pair

# Each environment takes as long to make as some hundreds of steps, so finished ones are reused.
ENVIRONMENTS = 32

Act = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Rollout:
    pair: Pair
    goal: np.ndarray
    observations: list[np.ndarray]
    success: bool = False


class Evaluator:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.idle_envs: list[Any] = []

    def run(self, policy: Act, episodes: int, seed: int) -> list[Rollout]:
        rng, maze = np.random.default_rng(seed), self.tasks.maze
        waiting = self.tasks.schedule(episodes, rng)[::-1]
        rollouts: list[Rollout] = []
        running: list[tuple[Any, Rollout]] = []
        while waiting or running:
            while waiting and len(running) < ENVIRONMENTS:
                env, pair = self.idle_envs.pop() if self.idle_envs else maze.make_env(), waiting.pop()
                observation, goal = maze.reset(env, pair, int(rng.integers(2**62)))
                rollouts.append(Rollout(pair, goal, [_flat(observation)]))
                running.append((env, rollouts[-1]))
            observations = np.array([rollout.observations[-1] for _, rollout in running])
            actions = policy(observations, np.array([rollout.goal for _, rollout in running]))
            running = [
                episode for episode, action in zip(running, actions, strict=True) if self._step(*episode, action)
            ]
        return rollouts

    def _step(self, env: Any, rollout: Rollout, action: np.ndarray) -> bool:
        """Returns whether the episode goes on."""
        observation, _, terminated, truncated, info = env.step(action)
        rollout.observations.append(_flat(observation))
        rollout.success = bool(info["success"])
        if rollout.success or terminated or truncated:
            self.idle_envs.append(env)
            return False
        return True


def _flat(observation: Any) -> np.ndarray:
    return observation["observation"] if isinstance(observation, dict) else observation


def rates_by_task(rollouts: list[Rollout]) -> dict[str, float]:
    outcomes = defaultdict(list)
    for rollout in rollouts:
        outcomes[pair_name(rollout.pair)].append(rollout.success)
    return {name: float(np.mean(successes)) for name, successes in outcomes.items()}


def success_rate(rollouts: list[Rollout]) -> float:
    """The mean over pairs."""
    return float(np.mean(list(rates_by_task(rollouts).values())))
