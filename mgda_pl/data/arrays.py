"""Checks logged arrays and turns them into a trajectory store."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import UserError, require

MAX_TRANSITIONS = 200_000_000


def from_arrays(
    observations: ArrayLike,
    actions: ArrayLike,
    terminals: ArrayLike,
    goal_columns: Sequence[int] | None = None,
    achieved_goals: ArrayLike | None = None,
) -> Trajectories:
    """Build a store from arrays with one row per state.

    Args:
        observations: Flat observations, episode after episode.
        actions: The action taken in each row. It is ignored in an episode's last row.
        terminals: True in each episode's last row. The very last row always ends one.
        goal_columns: The columns of `observations` that make the goal. Default: all.
        achieved_goals: The goal that each row achieves, in place of `goal_columns`.
    """
    states, moves, ends = (
        _table("observations", observations),
        _table("actions", actions),
        as_flags("terminals", terminals),
    )
    for key, rows in (("actions", moves), ("terminals", ends)):
        require(len(rows) == len(states), f"'observations' has {len(states):,} rows but '{key}' has {len(rows):,}")
    ends[-1] = True
    require(len(ends) - ends.sum() <= MAX_TRANSITIONS, f"the data is past the limit of {MAX_TRANSITIONS:,} transitions")
    _require_finite("observations", states)
    if not np.isfinite(moves[ends]).all():
        moves = np.where(ends[:, None], np.float32(0), moves)
    _require_finite("actions", moves)

    observation_size = states.shape[1]
    if achieved_goals is None:
        columns = _checked_columns(goal_columns, observation_size)
    else:
        require(goal_columns is None, "goal_columns is for flat observations; this dataset has 'achieved_goal'")
        states, columns = _with_goals(states, _table("achieved_goal", achieved_goals))

    has_no_step = ends & np.concatenate([[True], ends[:-1]])
    if has_no_step.any():
        states, moves, ends = states[~has_no_step], moves[~has_no_step], ends[~has_no_step]
    require(len(states), "no episode has a step: each needs at least two rows")
    taken = [column[~ends] for column in moves.T]
    trajectories = Trajectories(
        states=torch.from_numpy(states),
        actions=torch.from_numpy(moves),
        last_rows=torch.from_numpy(np.flatnonzero(ends)),
        observation_size=observation_size,
        goal_columns=columns,
        action_low=torch.tensor([column.min() for column in taken]),
        action_high=torch.tensor([column.max() for column in taken]),
    )
    require(len(trajectories.step_lengths), f"the goal columns {list(columns)} never change within an episode")
    return trajectories


def as_flags(key: str, values: ArrayLike) -> np.ndarray:
    """Booleans from booleans, or from zeros and ones, in a vector or a single column."""
    flags = np.asarray(values)
    require(flags.shape[1:] in ((), (1,)) and flags.ndim, f"'{key}' must hold one flag a row, not shape {flags.shape}")
    flags = flags.reshape(-1)
    if len(others := np.flatnonzero((flags != 0) & (flags != 1))):
        raise UserError(f"'{key}' must be 0 or 1, but row {others[0]} is {flags[others[0]]}")
    return flags.astype(bool)


def _table(key: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    require(array.dtype.kind in "fiub", f"'{key}' must hold numbers, not {array.dtype}")
    require(array.size and array.ndim, f"'{key}' is empty")
    require(array.ndim <= 2, f"'{key}' must hold one flat vector a row, not shape {array.shape}")
    require(
        key != "actions" or array.dtype.kind == "f",
        f"'actions' holds {array.dtype}, as discrete actions do; only continuous (floating-point) ones work",
    )
    with np.errstate(over="ignore"):  # what overflows is reported as not finite
        return np.require(array.reshape(len(array), -1), np.float32, ["C_CONTIGUOUS", "WRITEABLE"])


def _require_finite(key: str, table: np.ndarray) -> None:
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise UserError(f"'{key}' is {table[row, column]} in row {row}, column {column}")


def _checked_columns(columns: Sequence[int] | None, size: int) -> tuple[int, ...]:
    if columns is None:
        return tuple(range(size))
    require(
        len(columns) == len(set(columns)) > 0 and all(0 <= column < size for column in columns),
        f"goal_columns {list(columns)} must be distinct columns of 'observations', from 0 to {size - 1}",
    )
    return tuple(columns)


def _with_goals(observations: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """Find the goal among the observation's columns, or else append it."""
    require(
        len(goals) == len(observations),
        f"'observations' has {len(observations):,} rows but 'achieved_goal' has {len(goals):,}",
    )
    _require_finite("achieved_goal", goals)
    size, count = observations.shape[1], goals.shape[1]
    for first in range(size - count + 1):
        candidate = observations[:, first : first + count]
        if np.array_equal(candidate[:100], goals[:100]) and np.array_equal(candidate, goals):
            return observations, tuple(range(first, first + count))
    return np.concatenate([observations, goals], axis=1), tuple(range(size, size + count))
