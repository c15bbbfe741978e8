"""Named sets of start-goal pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mgda_pl.errors import UserError, require
from mgda_pl.mazes import MAZES, Maze
from mgda_pl.mazes.layout import Pair

FAR_MOVES = 6
# Umaze's only pairs six moves apart are its test pairs.
FAR_MOVES_IN_SMALL_MAZES = 4
TUNING_SHARE = 3


def _far_pairs(maze: Maze) -> list[Pair]:
    others = {pair: moves for pair, moves in maze.layout.moves.items() if pair not in maze.test_pairs}
    fewest = FAR_MOVES if max(others.values()) >= FAR_MOVES else FAR_MOVES_IN_SMALL_MAZES
    return [pair for pair, moves in others.items() if moves >= fewest]


# The test, far and tuning pairs have none in common.
PAIR_SETS: dict[str, Callable[[Maze], list[Pair]]] = {
    "": lambda maze: maze.test_pairs,
    "-far": lambda maze: [pair for i, pair in enumerate(_far_pairs(maze)) if i % TUNING_SHARE],
    "-tune": lambda maze: _far_pairs(maze)[::TUNING_SHARE],
    "-seen": lambda maze: maze.training_pairs,
}


@dataclass(frozen=True)
class Tasks:
    name: str
    maze: Maze
    pairs: list[Pair]

    def schedule(self, episodes: int, rng: np.random.Generator) -> list[Pair]:
        """A pair for each episode: every pair equally often, or a random few if there are too many for that."""
        if len(self.pairs) <= episodes or self.pairs == self.maze.test_pairs:
            return self.pairs * math.ceil(episodes / len(self.pairs))
        return [self.pairs[i] for i in rng.choice(len(self.pairs), episodes, replace=False)]

    def require_sizes(self, observation_size: int, goal_size: int, action_size: int) -> None:
        require(
            (observation_size, action_size) == (self.maze.observation_size, 2),
            f"the tasks {self.name} have {self.maze.observation_size} observation and 2 action columns, "
            f"not {observation_size} and {action_size}",
        )
        require(
            goal_size == 2,
            f'the tasks {self.name} have (x, y) goals, not {goal_size} columns: train with --data.goal_columns "[0,1]"',
        )


def find_tasks(name: str | None) -> Tasks | None:
    if name in (None, "none"):
        return None
    for maze in MAZES.values():
        for suffix, pairs in PAIR_SETS.items():
            if name == maze.name + suffix:
                return Tasks(maze.name + suffix, maze, pairs(maze))
    raise UserError(
        f"unknown tasks '{name}': choose none, or one of {', '.join(MAZES)}, alone or with -far, -tune or -seen"
    )


def pair_name(pair: Pair) -> str:
    return "->".join(f"({row},{column})" for row, column in pair)
