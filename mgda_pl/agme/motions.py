"""Policies: from a vector of parameters to a target for every step."""

import numpy as np

# Ijspeert et al. (2013): a critically damped spring, and a phase that decays to 1% over the movement.
STIFFNESS, PHASE_DECAY = 25.0, 4.6
SUBSTEPS = 20
# The forcing ends here, which leaves the spring time to bring the movement home.
FORCED_SHARE = 0.7


def primitive_responses(steps: int, bases: int) -> np.ndarray:
    """A dynamic movement primitive is linear in its weights. This is its path for each weight alone, peaking at 1."""
    count = steps * SUBSTEPS
    times = np.arange(count) / count
    phase = np.exp(-PHASE_DECAY * times)
    centres = (np.arange(bases) + 0.5) * FORCED_SHARE / bases
    activations = np.exp(-(((times[:, None] - centres) * bases / FORCED_SHARE) ** 2) * 2)
    forces = activations / activations.sum(axis=1, keepdims=True) * (phase * (times < FORCED_SHARE))[:, None]
    position, velocity, path = np.zeros(bases), np.zeros(bases), []
    for force in forces:
        velocity = velocity + (STIFFNESS * (-STIFFNESS / 4 * position - velocity) + force) / count
        position = position + velocity / count
        path.append(position)
    return (np.array(path) / np.max(path, axis=0))[SUBSTEPS - 1 :: SUBSTEPS]


class Posture:
    """One target, held throughout."""

    def __init__(self, low: np.ndarray, high: np.ndarray, steps: int) -> None:
        self.low, self.high, self.steps = low, high, steps

    def targets(self, parameters: np.ndarray, start: np.ndarray) -> np.ndarray:
        return np.broadcast_to(parameters, (self.steps, len(parameters)))


class Primitive:
    """A movement whose attractor is its start. Each weight can take it a quarter of its range away."""

    def __init__(self, low: np.ndarray, high: np.ndarray, steps: int, bases: int) -> None:
        self.responses, self.bounds = primitive_responses(steps, bases), (low, high)
        self.high = np.tile((high - low) / 4, bases)
        self.low = -self.high

    def targets(self, parameters: np.ndarray, start: np.ndarray) -> np.ndarray:
        return np.clip(start + self.responses @ parameters.reshape(-1, len(start)), *self.bounds)
