"""Scenario 1: a redundant arm. Random postures curl it up, so its hand seldom gets far from the base."""

import numpy as np
from scipy.optimize import least_squares

from mgda_pl.environments.planar import MARK_COLOUR, PlanarScene, links_of

HAND_RADIUS, LINK_RADIUS = 0.16, 0.02


class KinematicScene(PlanarScene):
    """An arm without dynamics, which starts in a random posture."""

    joint_step = 0.3

    def start(self) -> None:
        self.angles = self.np_random.uniform(-self.joint_limits, self.joint_limits)

    def move(self, turns: np.ndarray) -> None:
        self.angles = np.minimum(np.maximum(self.angles + turns, -self.joint_limits), self.joint_limits)

    def posture_reaching(self, point: complex) -> np.ndarray:
        """A random one. It serves to picture a goal, and shows that the goal can be reached."""

        def miss(angles: np.ndarray) -> np.ndarray:
            return np.array([links_of(angles).sum() - point]).view(float)

        guess = self.np_random.uniform(-np.pi, np.pi, len(self.joint_limits))
        return np.angle(np.exp(1j * least_squares(miss, guess, gtol=1e-6).x))


class PlanarArm(KinematicScene):
    """Eight joints. The outcome is the hand's position, anywhere in the unit disc."""

    joint_limits = np.full(8, np.pi)
    threshold = 0.08
    view = (0.0, 0.0, 2.3)

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(2 * len(self.joint_limits), 2, render_mode)

    def start(self) -> None:
        super().start()
        area, turn = self.np_random.random(2)
        self.goal = np.array([np.sqrt(area) * np.exp(2j * np.pi * turn)]).view(float)

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        """The angles, and where each link ends. The last of those is the hand."""
        ends = links_of(self.angles).cumsum().view(float)
        return np.concatenate([self.angles, ends]), ends[-2:]

    def picture(self, of_goal: bool) -> np.ndarray:
        links = links_of(self.posture_reaching(complex(*self.goal)) if of_goal else self.angles)
        hand = np.abs(self.pixels - links.sum()) - HAND_RADIUS
        return self.paint(self.arm_layer(links, LINK_RADIUS), (hand, MARK_COLOUR))
