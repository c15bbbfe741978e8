"""OGBench's pointmaze-stitch tasks (Park et al. 2025), in the `ogbench` package's own environments."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mgda_pl.environments import make_env
from mgda_pl.errors import require_extra
from mgda_pl.mazes.layout import Layout, Pair
from mgda_pl.mazes.maze import ACTION_NOISE, Maze, Recording, clip

if TYPE_CHECKING:
    import gymnasium

EPISODE_STEPS = 200
TRIP_MOVES = 4
ACTION_REACH = 0.2


class OGBenchMaze(Maze):
    observation_size = 2
    success_radius = 1.0
    recordings_end_at_goal = False
    test_episodes = 250

    def __init__(self, size: str) -> None:
        self.size = size
        self.name = f"ogbench-pointmaze-{size}-stitch"
        self._subgoals: dict[Pair, list[float]] = {}

    @cached_property
    def _simulator(self) -> Any:
        return self.make_env().unwrapped

    @cached_property
    def layout(self) -> Layout:
        origin, diagonal = self._simulator.ij_to_xy((0, 0)), self._simulator.ij_to_xy((1, 1))
        pitch = diagonal[0] - origin[0], diagonal[1] - origin[1]
        return Layout(self._simulator.maze_map == 1, origin, pitch)

    @cached_property
    def test_pairs(self) -> list[Pair]:
        return [(task["init_ij"], task["goal_ij"]) for task in self._simulator.task_infos]

    @cached_property
    def training_pairs(self) -> list[Pair]:
        return [pair for pair, moves in self.layout.moves.items() if moves == TRIP_MOVES]

    def make_env(self) -> gymnasium.Env:
        require_extra("ogbench", "ogbench", self.name)
        return make_env(f"ogbench:pointmaze-{self.size}-v0")

    def reset(self, env: gymnasium.Env, pair: Pair, seed: int) -> tuple[Any, np.ndarray]:
        options: dict[str, Any] = {"task_info": {"init_ij": pair[0], "goal_ij": pair[1]}}
        if pair in self.test_pairs:
            options = {"task_id": self.test_pairs.index(pair) + 1}
        return seeded_reset(env, seed, options)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return OGBenchMaze, (self.size,)  # without its simulator

    def record(self, env: gymnasium.Env, episode: int, rng: np.random.Generator) -> Recording:
        from mujoco import mj_step

        start = self.layout.free_cells[rng.integers(len(self.layout.free_cells))]
        ends = [end for first, end in self.training_pairs if first == start] or [start]
        end = ends[rng.integers(len(ends))]
        observation, goal = self.reset(env, (start, end), int(rng.integers(2**62)))

        # Stepping the environment's model directly gives the same states as `env.step`, several times sooner.
        simulator: Any = env.unwrapped
        model, data = simulator.model, simulator.data
        position, velocity = data.qpos, data.qvel
        x, y = observation.tolist()
        rows = []
        for noise_x, noise_y in rng.normal(0, ACTION_NOISE, (EPISODE_STEPS, 2)).tolist():
            trip = simulator.xy_to_ij((x, y)), end
            if trip not in self._subgoals:
                self._subgoals[trip] = simulator.get_oracle_subgoal((x, y), goal)[0].tolist()
            target_x, target_y = self._subgoals[trip]
            distance = math.hypot(target_x - x, target_y - y) + 1e-6
            ax = clip((target_x - x) / distance + noise_x, 1.0)
            ay = clip((target_y - y) / distance + noise_y, 1.0)
            rows.append((x, y, ax, ay))
            position[0], position[1] = x + ACTION_REACH * ax, y + ACTION_REACH * ay
            velocity[0] = velocity[1] = 0.0
            mj_step(model, data, simulator.frame_skip)
            x, y = position.tolist()
        table = np.array([*rows, (x, y, 0, 0)], dtype=np.float32)
        return Recording(table[:, :2], table[:, 2:], goal)


def seeded_reset(env: gymnasium.Env, seed: int, options: dict[str, Any]) -> tuple[Any, np.ndarray]:
    """OGBench also draws from NumPy's global generator, and from the action space's."""
    outside_state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    env.action_space.seed(seed)
    observation, info = env.reset(seed=seed, options=options)
    np.random.set_state(outside_state)  # noqa: NPY002
    return observation, info["goal"]


OGBENCH_MAZES = [OGBenchMaze(size) for size in ("medium", "large", "giant")]
