"""Finds the dataset that `--data.dataset` names."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mgda_pl.data.arrays import as_flags, from_arrays
from mgda_pl.data.minari_format import minari_folder, read_minari
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import UserError, require
from mgda_pl.mazes import MAZES
from mgda_pl.mazes.collect import maze_dataset
from mgda_pl.mazes.ogbench import OGBenchMaze

USUAL_TRANSITIONS = 1_000_000
MINARI_ID = re.compile(r"[-\w/]+-v\d+")


@dataclass(frozen=True)
class Dataset:
    trajectories: Trajectories
    origin: str
    """collected, official, regenerated, minari, file or arrays."""
    tasks: str | None = None
    """The evaluation tasks that belong to it."""


def load_dataset(
    name: str, transitions: int | None, seed: int, regenerate: bool, goal_columns: Sequence[int] | None
) -> Dataset:
    maze, path = MAZES.get(name), Path(name).expanduser()
    require(
        maze or path.exists() or MINARI_ID.fullmatch(name),
        f"unknown dataset '{name}': it is no file, no Minari id, and none of {', '.join(MAZES)}",
    )
    require(not maze or goal_columns in (None, [0, 1]), f"the goal of {name} is columns [0, 1], not {goal_columns}")
    if maze and (regenerate or not isinstance(maze, OGBenchMaze)):
        arrays = maze_dataset(name, transitions or USUAL_TRANSITIONS, seed)
        trajectories = from_arrays(arrays["observations"], arrays["actions"], arrays["terminals"], [0, 1])
        return Dataset(trajectories, "regenerated" if isinstance(maze, OGBenchMaze) else "collected", name)

    require(
        transitions is None and seed == 0,
        f"data.transitions and data.seed apply to datasets that mgda-pl collects; {name} is read as it is",
    )
    if isinstance(maze, OGBenchMaze):
        return Dataset(_read_file(maze.official_file(), [0, 1]), "official", name)
    if path.is_file():
        return Dataset(_read_file(path, goal_columns), "file")
    trajectories, tasks = read_minari(path if path.is_dir() else minari_folder(name), goal_columns)
    return Dataset(trajectories, "minari", tasks)


def _read_file(path: Path, goal_columns: Sequence[int] | None) -> Trajectories:
    try:
        require(
            zipfile.is_zipfile(path), "not a whole .npz file. Save the arrays with numpy.savez; pickles are refused"
        )
        with np.load(path, allow_pickle=False) as file:
            return from_arrays(_array(file, "observations"), _array(file, "actions"), _ends(file), goal_columns)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path}: {error}") from error


def _array(file: Any, key: str) -> np.ndarray:
    require(key in file, f"the key '{key}' is missing; the file has {sorted(file)}")
    try:
        return file[key]
    except ValueError as error:
        raise UserError(f"'{key}' is not a plain array ({error}). Join its episodes with numpy.concatenate") from error


def _ends(file: Any) -> np.ndarray:
    keys = [key for key in ("terminals", "timeouts") if key in file] or ["terminals"]
    flags = [as_flags(key, _array(file, key)) for key in keys]
    require(len(flags[0]) == len(flags[-1]), "'terminals' and 'timeouts' differ in length")
    return flags[0] | flags[-1]
