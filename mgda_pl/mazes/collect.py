"""Collects a built-in dataset on all cores."""

import math
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from mgda_pl.cache import cache_root, cached_arrays, save_arrays
from mgda_pl.mazes import MAZES

# Chunks are seeded one by one, so the data does not depend on the number of cores,
# and a small dataset is the start of a larger one.
CHUNK_EPISODES = 120
# Raise this when a change to a controller makes cached datasets stale.
RECIPE_VERSION = 1
# Below this, starting worker processes takes longer than the work.
PARALLEL_FROM_TRANSITIONS = 200_000
# Workers leave soon, also when a kill has orphaned them.
IDLE_SECONDS = 3

Arrays = dict[str, np.ndarray]


def maze_dataset(name: str, transitions: int, seed: int) -> Arrays:
    key = {"dataset": name, "transitions": transitions, "seed": seed, "recipe": RECIPE_VERSION}
    # Chunks are kept until the dataset is whole, so a killed collection goes on where it stopped.
    kept = cache_root() / "datasets" / f".chunks-{name}-{transitions}-{seed}-{RECIPE_VERSION}"
    arrays = cached_arrays("datasets", key, lambda: collect(name, transitions, seed, kept=kept))
    shutil.rmtree(kept, ignore_errors=True)
    return arrays


def collect(name: str, transitions: int, seed: int, workers: int = -1, kept: Path | None = None) -> Arrays:
    """Exactly `transitions` steps: the last episode is cut short if need be."""
    from joblib import Parallel, delayed

    chunks: list[Arrays] = []
    collected = 0
    jobs = workers if transitions >= PARALLEL_FROM_TRANSITIONS else 1
    with tqdm(total=transitions, desc=f"Collecting {name}", unit="step", unit_scale=True) as bar:
        while collected < transitions:
            wanted = math.ceil((transitions - collected) * len(chunks) / collected) if chunks else 1
            numbers = range(len(chunks), len(chunks) + wanted)
            pool = Parallel(jobs if wanted > 1 else 1, return_as="generator", idle_worker_timeout=IDLE_SECONDS)
            for chunk in pool(delayed(_chunk)(name, seed, number, kept) for number in numbers):
                chunks.append(chunk)
                collected += len(chunk["terminals"]) - CHUNK_EPISODES
                bar.update(min(collected, transitions) - bar.n)
    return _cut({key: np.concatenate([chunk.pop(key) for chunk in chunks]) for key in list(chunks[0])}, transitions)


@cache
def _env(name: str) -> Any:
    return MAZES[name].make_env()


def _chunk(name: str, seed: int, number: int, kept: Path | None) -> Arrays:
    file = kept and kept / f"{number}.npz"
    if file and file.exists():
        with np.load(file) as stored:
            return dict(stored)
    chunk = _collect_chunk(name, seed, number)
    if file:
        file.parent.mkdir(exist_ok=True)
        save_arrays(file, chunk)
    return chunk


def _collect_chunk(name: str, seed: int, number: int) -> Arrays:
    rng = np.random.default_rng([seed, number])
    episodes = range(number * CHUNK_EPISODES, (number + 1) * CHUNK_EPISODES)
    observations, actions, goals = zip(*(MAZES[name].record(_env(name), i, rng) for i in episodes), strict=True)
    return {
        "observations": np.concatenate(observations),
        "actions": np.concatenate(actions),
        "terminals": np.concatenate([np.arange(len(rows)) == len(rows) - 1 for rows in actions]),
        "commanded_goals": np.array(goals, dtype=np.float32),
    }


def _cut(arrays: Arrays, transitions: int) -> Arrays:
    ends = np.flatnonzero(arrays["terminals"])
    transitions_by_end = ends - np.arange(len(ends))
    episodes = int(np.searchsorted(transitions_by_end, transitions)) + 1
    kept = {key: rows[: transitions + episodes] for key, rows in arrays.items()}
    kept["terminals"][-1] = True
    kept["actions"][-1] = 0
    kept["commanded_goals"] = arrays["commanded_goals"][:episodes]
    return kept
