"""Tells a body that travels from one that only changes its posture, such as an arm.

Chains assume that an agent at a place can go on as any episode did from there. An arm's fingertip reaches one place
in many postures, and an action means something else in each.
"""

import torch
from torch import Tensor

from mgda_pl.data import Trajectories

ROWS, FEATURES = 20_000, 256
ROWS_PER_FEATURE = 20
# Shares of variance. Arms of three or four joints come to 0.65 or more; a travelling body, to little.
POSTURE_EXPLAINS, MOTION_EXPLAINS = 0.4, 0.7


def goal_follows_posture(trajectories: Trajectories) -> bool:
    """Whether the rest of the state, the goal's own velocity aside, says where the goal is."""
    rows = trajectories.typical_rows[:: 1 + len(trajectories.typical_rows) // ROWS]
    goals = trajectories.goals[rows + 1]
    rest = _standardised(trajectories.observations[rows + 1][:, ~trajectories.is_goal_column])
    motion = (goals - trajectories.goals[rows]).clamp(-trajectories.longest_step, trajectories.longest_step)
    # On a circuit, velocity alone would give the place away.
    rest = rest[:, _explained(_standardised(motion), rest) < MOTION_EXPLAINS]
    if not rest.shape[1]:
        return False
    generator, count = torch.Generator().manual_seed(0), min(FEATURES, len(rows) // ROWS_PER_FEATURE)
    directions = torch.randn(rest.shape[1], count, generator=generator).double() / rest.shape[1] ** 0.5
    bends = (rest @ directions + torch.randn(count, generator=generator)).relu()
    goals = _standardised(goals)
    return bool(_explained(_standardised(bends), goals).mean() >= POSTURE_EXPLAINS) if count else False


def _standardised(columns: Tensor) -> Tensor:
    """Constant columns are dropped."""
    columns = columns.cpu().double()
    columns = columns[:, (columns != columns[:1]).any(dim=0)]
    centred = columns - columns.mean(dim=0)
    return centred / centred.square().mean(dim=0).sqrt()


def _explained(inputs: Tensor, outputs: Tensor) -> Tensor:
    """Each standardised output's R² under least squares."""
    slopes = torch.linalg.pinv(inputs.T @ inputs, hermitian=True) @ (inputs.T @ outputs)
    return 1 - (outputs - inputs @ slopes).square().mean(dim=0)
