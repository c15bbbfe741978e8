"""Minari is for exchange. It costs milliseconds an episode, so training reads a flat copy from the cache."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from mgda_pl.cache import cached_arrays, write_whole
from mgda_pl.data.arrays import from_arrays
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import UserError, require
from mgda_pl.mazes import MAZES, Maze

TASKS_KEY = "mgda_pl_tasks"
READER_VERSION = 1
EPISODES_PER_WRITE = 1000


def minari_folder(dataset_id: str) -> Path:
    from minari.storage.datasets_root_dir import get_dataset_path

    return get_dataset_path(dataset_id)


def read_minari(folder: Path, goal_columns: Sequence[int] | None) -> tuple[Trajectories, str | None]:
    """The trajectories, and the name of the tasks that the dataset says are its own."""
    data = folder if (folder / "metadata.json").exists() else folder / "data"
    require((data / "metadata.json").exists(), f"there is no Minari dataset at {folder}; see `minari list local`")
    try:
        metadata = json.loads((data / "metadata.json").read_bytes())
        # Without them Minari would build the environment that the file names, which can run any code.
        require({"observation_space", "action_space"} <= set(metadata), "metadata.json does not state its spaces")
        key = {"minari": _digest(data), "version": READER_VERSION}
        arrays = cached_arrays("datasets", key, lambda: _flatten(data))
        trajectories = from_arrays(
            arrays["observations"], arrays["actions"], arrays["terminals"], goal_columns, arrays.get("achieved_goals")
        )
    except (ValueError, KeyError, OSError) as error:
        raise UserError(f"{folder}: {error}") from error
    return trajectories, metadata.get(TASKS_KEY)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        with file.open("rb") as stream:
            digest.update(file.relative_to(folder).as_posix().encode() + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _flatten(data: Path) -> dict[str, np.ndarray]:
    import minari
    from gymnasium.spaces import Box, Dict

    dataset = minari.MinariDataset(data)
    space = dataset.observation_space
    has_goals = isinstance(space, Dict) and {"observation", "achieved_goal"} <= set(space)
    require(isinstance(dataset.action_space, Box), f"actions must be continuous, not {dataset.action_space}")
    require(has_goals or isinstance(space, Box), "observations must be flat, or have 'observation' and 'achieved_goal'")
    require(len(dataset), "the dataset has no episodes")
    episodes = []
    for episode in tqdm(dataset, desc="Reading Minari", unit="episode"):
        seen: Any = episode.observations
        parts = (
            {"observations": seen["observation"], "achieved_goals": seen["achieved_goal"]}
            if has_goals
            else {"observations": seen}
        )
        rows, steps = len(parts["observations"]), len(episode.actions)
        require(rows - steps in (0, 1), f"episode {episode.id} has {rows} observations for {steps} actions")
        # Some recorders leave out the final observation; the last action then leads nowhere.
        parts["actions"] = np.concatenate(
            [episode.actions, np.zeros((rows - steps, *episode.actions.shape[1:]), episode.actions.dtype)]
        )
        episodes.append({**parts, "terminals": np.arange(rows) == rows - 1})
    return {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}


def write_minari(dataset_id: str, maze_name: str, arrays: dict[str, np.ndarray]) -> Path:
    """Write a collected maze dataset under `dataset_id`, unless it is there already."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    maze = MAZES[maze_name]
    ends = np.flatnonzero(arrays["terminals"]) + 1
    spans = list(zip([0, *ends[:-1]], ends, arrays["commanded_goals"], strict=True))

    def write(folder: Path) -> None:
        env = maze.make_env()
        storage = MinariStorage.new(folder / "data", env.observation_space, env.action_space, env.spec)
        with tqdm(total=len(spans), desc=f"Writing {dataset_id}", unit="episode") as bar:
            for first in range(0, len(spans), EPISODES_PER_WRITE):
                some = spans[first : first + EPISODES_PER_WRITE]
                storage.update_episodes(
                    _episode(maze, env, arrays["observations"][start:end], arrays["actions"][start : end - 1], goal)
                    for start, end, goal in some
                )
                bar.update(len(some))
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": "noisy waypoint controller",
                "description": f"Short trips in {maze_name}, collected by mgda-pl.",
                TASKS_KEY: maze_name,
            }
        )

    folder = minari_folder(dataset_id)
    write_whole(folder, write)
    return folder


def _episode(maze: Maze, env: Any, states: np.ndarray, actions: np.ndarray, goal: np.ndarray) -> Any:
    from gymnasium.spaces import Dict
    from minari.data_collector import EpisodeBuffer

    states = states.astype(np.float64)
    observations: Any = states
    if isinstance(env.observation_space, Dict):
        goals = np.tile(goal.astype(np.float64), (len(states), 1))
        observations = {"observation": states, "achieved_goal": states[:, :2], "desired_goal": goals}
    reached = np.linalg.norm(states[1:, :2] - goal, axis=1) <= maze.success_radius
    is_last = np.arange(len(actions)) == len(actions) - 1
    terminated = is_last & reached & maze.recordings_end_at_goal
    return EpisodeBuffer(
        observations=observations,
        actions=list(actions),
        rewards=reached.astype(float).tolist(),
        terminations=terminated.tolist(),
        truncations=(is_last & ~terminated).tolist(),
    )
