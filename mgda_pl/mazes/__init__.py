"""The built-in mazes, by name."""

from mgda_pl.mazes.maze import Maze
from mgda_pl.mazes.ogbench import OGBENCH_MAZES
from mgda_pl.mazes.pointmaze import POINT_MAZES

MAZES: dict[str, Maze] = {maze.name: maze for maze in [*POINT_MAZES, *OGBENCH_MAZES]}


def maze_named(tasks: str | None) -> Maze | None:
    """The built-in maze that a set of tasks lies in."""
    return next((maze for name, maze in MAZES.items() if tasks and f"{tasks}-".startswith(f"{name}-")), None)
