"""A four-joint arm in MuJoCo that brings its fingertip to a point in space."""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict

MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint damping="0.2" armature="0.05" axis="0 1 0"/>
    <geom type="capsule" size="0.025" contype="0" conaffinity="0"/>
    <velocity kv="8" ctrlrange="-2 2"/>
  </default>
  <worldbody>
    <body gravcomp="1">
      <joint name="base" axis="0 0 1" range="-2.6 2.6"/>
      <geom fromto="0 0 0 0 0 0.2"/>
      <body pos="0 0 0.2" gravcomp="1">
        <joint name="shoulder" range="-1.2 0"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body pos="0.3 0 0" gravcomp="1">
          <joint name="elbow" range="0.2 1.5"/>
          <geom fromto="0 0 0 0.25 0 0"/>
          <body pos="0.25 0 0" gravcomp="1">
            <joint name="wrist" range="-0.8 0.8"/>
            <geom fromto="0 0 0 0.15 0 0"/>
            <site name="fingertip" pos="0.15 0 0"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="base"/><velocity joint="shoulder"/><velocity joint="elbow"/><velocity joint="wrist"/>
  </actuator>
</mujoco>
"""
PHYSICS_STEPS = 2
SUCCESS_RADIUS = 0.05


class ArmReach(gymnasium.Env):
    """Actions are joint speeds, up to 2 rad/s. The observation is the angles, their speeds and the fingertip.

    The start and the goal are independent postures, so the base often has far to turn.
    """

    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_string(MODEL)
        self.data = mujoco.MjData(self.model)
        self.action_space = Box(-2.0, 2.0, (4,))
        sizes = {"observation": 11, "achieved_goal": 3, "desired_goal": 3}
        self.observation_space = Dict({key: Box(-np.inf, np.inf, (size,), np.float64) for key, size in sizes.items()})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.np_random.uniform(*self.model.jnt_range.T)
        self.goal = self._fingertip()
        self.data.qpos = self.np_random.uniform(*self.model.jnt_range.T)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.data.ctrl = action
        mujoco.mj_step(self.model, self.data, PHYSICS_STEPS)
        observation = self._observe()
        success = bool(np.linalg.norm(observation["achieved_goal"] - self.goal) <= SUCCESS_RADIUS)
        return observation, float(success), False, False, {"success": success}

    def _fingertip(self) -> np.ndarray:
        mujoco.mj_kinematics(self.model, self.data)
        return self.data.site_xpos[0].copy()

    def _observe(self) -> dict[str, np.ndarray]:
        fingertip = self._fingertip()
        observation = np.concatenate([self.data.qpos, self.data.qvel, fingertip])
        return {"observation": observation, "achieved_goal": fingertip, "desired_goal": self.goal.copy()}
