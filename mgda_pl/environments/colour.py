"""Scenario 3: a plate whose colour says where the hand touches it. Nearly all postures miss it."""

import numpy as np

from mgda_pl.environments.arm import LINK_RADIUS, KinematicScene
from mgda_pl.environments.planar import links_of

PLATE_CENTRE, PLATE_SIDE = 0.55 + 0.2j, 0.3
UNTOUCHED = np.zeros(3)


class ColourPlate(KinematicScene):
    """Four joints. The outcome is the plate's red, green and blue, from 0 to 1: black unless it is touched."""

    joint_limits = np.full(4, np.pi)
    threshold = 0.05
    view = (PLATE_CENTRE.real, PLATE_CENTRE.imag, 0.45)

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(2 * len(self.joint_limits) + 3, 3, render_mode)

    def start(self) -> None:
        super().start()
        self.spot = PLATE_CENTRE + PLATE_SIDE * complex(*self.np_random.uniform(-0.5, 0.5, 2))
        self.goal = colour_at(self.spot)

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        ends = links_of(self.angles).cumsum()
        colour = colour_at(ends[-1])
        return np.concatenate([self.angles, ends.view(float), colour]), colour

    def picture(self, of_goal: bool) -> np.ndarray:
        """The arm reaches the plate from below."""
        links = links_of(self.posture_reaching(self.spot) if of_goal else self.angles)
        offsets = self.pixels - PLATE_CENTRE
        plate = np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) - PLATE_SIDE / 2
        return self.paint(self.arm_layer(links, LINK_RADIUS), (plate, 255 * colour_at(links.sum())))


def colour_at(point: complex) -> np.ndarray:
    spot = (point - PLATE_CENTRE) / PLATE_SIDE + 0.5 + 0.5j
    return np.array([spot.real, spot.imag, 0.5]) if 0 <= spot.real <= 1 and 0 <= spot.imag <= 1 else UNTOUCHED.copy()
