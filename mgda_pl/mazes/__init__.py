"""The built-in mazes, by name."""

from mgda_pl.mazes.maze import Maze
from mgda_pl.mazes.ogbench import OGBENCH_MAZES
from mgda_pl.mazes.pointmaze import POINT_MAZES

MAZES: dict[str, Maze] = {maze.name: maze for maze in [*POINT_MAZES, *OGBENCH_MAZES]}
