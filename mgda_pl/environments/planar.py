"""What the three exploration scenarios share: a planar arm driven by joint speeds, a goal, and a small camera."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

SIDE = 32
BACKGROUND, ARM_COLOUR, MARK_COLOUR = (235, 235, 235), (205, 205, 215), (220, 30, 20)


class PlanarScene(gymnasium.Env):
    """The observation starts with the joint angles. Goals are uniform over all that can be reached.

    `reset(options={"render_goal": True})` also gives the goal as an image, in `info["goal_rendered"]`.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]
    joint_limits: np.ndarray
    joint_step: float
    """The radians by which a full action turns a joint."""
    threshold: float
    view: tuple[float, float, float]
    """The camera's centre, and the width that it sees."""

    def __init__(self, other_columns: int, goal_size: int, render_mode: str | None) -> None:
        self.render_mode = render_mode
        self.action_space = Box(-1.0, 1.0, self.joint_limits.shape)
        high = np.append(self.joint_limits, np.full(other_columns, np.inf))
        goals = {key: Box(-np.inf, np.inf, (goal_size,), np.float64) for key in ("achieved_goal", "desired_goal")}
        self.observation_space = Dict(observation=Box(-high, high, dtype=np.float64), **goals)  # type: ignore[arg-type]
        x, y, width = self.view
        offsets = (np.arange(SIDE) - (SIDE - 1) / 2) * width / SIDE
        self.pixels = x + offsets + 1j * (y - offsets[:, None])

    def start(self) -> None:
        """Put the scene in its first state, and draw `self.goal`."""
        raise NotImplementedError

    def move(self, turns: np.ndarray) -> None:
        raise NotImplementedError

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        """The observation and the achieved goal."""
        raise NotImplementedError

    def picture(self, of_goal: bool) -> np.ndarray:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.goal = np.empty(0)
        self.start()
        wants_picture = options and options.get("render_goal")
        return self._observe(), {"goal_rendered": self.picture(of_goal=True)} if wants_picture else {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.move(self.joint_step * np.minimum(np.maximum(action, -1.0), 1.0))
        observation = self._observe()
        miss = observation["achieved_goal"] - self.goal
        success = bool(miss @ miss < self.threshold**2)
        return observation, float(success), False, False, {"success": success}

    def render(self) -> Any:
        return self.picture(of_goal=False)

    def _observe(self) -> dict[str, np.ndarray]:
        observation, achieved = self.sense()
        return {"observation": observation, "achieved_goal": achieved, "desired_goal": self.goal.copy()}

    def paint(self, *layers: tuple[np.ndarray, Any]) -> np.ndarray:
        """Each layer is every pixel's signed distance from a shape, and the shape's colour. Edges are smooth."""
        image = np.full((SIDE, SIDE, 3), BACKGROUND, float)
        for outside, colour in layers:
            image += np.clip(0.5 - outside * SIDE / self.view[2], 0, 1)[..., None] * (colour - image)
        return image.round().astype(np.uint8)

    def arm_layer(self, links: np.ndarray, radius: float) -> tuple[np.ndarray, Any]:
        """`links` are complex numbers, from each joint to the next."""
        from_joints = self.pixels[..., None] - (links.cumsum() - links)
        along = np.clip((from_joints / links).real, 0, 1)
        return np.abs(from_joints - along * links).min(axis=2) - radius, ARM_COLOUR


def links_of(angles: np.ndarray) -> np.ndarray:
    """Equal links, of length 1 in all."""
    return np.exp(1j * angles.cumsum()) / len(angles)
