"""Scenario 2: an arm that pushes a puck round a tray, by MuJoCo's contacts. Most movements miss the puck."""

import mujoco
import numpy as np

from mgda_pl.environments.planar import MARK_COLOUR, PlanarScene, links_of

HOME = np.array([-1.9, 1.5, 1.5])
TRAY_CENTRE, TRAY_SIDE, PUCK_RADIUS, LINK_RADIUS = 0.55 + 0.25j, 0.4, 0.05, 0.01
PHYSICS_STEPS = 5
MODEL = f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <geom type="capsule" size="{LINK_RADIUS}" contype="0" conaffinity="0" condim="1"/>
    <joint armature="0.2"/>
    <velocity kv="40"/>
  </default>
  <worldbody>
    <body>
      <joint name="a"/><geom fromto="0 0 0 {1 / 3} 0 0"/>
      <body pos="{1 / 3} 0 0">
        <joint name="b"/><geom fromto="0 0 0 {1 / 3} 0 0"/>
        <body pos="{1 / 3} 0 0">
          <joint name="c"/><geom fromto="0 0 0 {1 / 3} 0 0"/>
          <geom name="hand" type="sphere" size="0.05" pos="{1 / 3} 0 0" contype="1"/>
        </body>
      </body>
    </body>
    <body pos="{TRAY_CENTRE.real} {TRAY_CENTRE.imag} 0">
      <joint type="slide" axis="1 0 0" range="{-TRAY_SIDE / 2} {TRAY_SIDE / 2}" damping="3" armature="0"/>
      <joint type="slide" axis="0 1 0" range="{-TRAY_SIDE / 2} {TRAY_SIDE / 2}" damping="3" armature="0"/>
      <geom name="puck" type="sphere" size="{PUCK_RADIUS}" mass="0.1" conaffinity="1"/>
    </body>
  </worldbody>
  <actuator><velocity joint="a"/><velocity joint="b"/><velocity joint="c"/></actuator>
</mujoco>
"""


class PuckPush(PlanarScene):
    """Three joints, always from one posture. The outcome is the puck's position, which starts in the tray's middle."""

    joint_limits = np.full(3, np.pi)
    joint_step = 0.2
    threshold = 0.05 * TRAY_SIDE
    view = (TRAY_CENTRE.real, TRAY_CENTRE.imag, TRAY_SIDE + 3 * PUCK_RADIUS)

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(2, 2, render_mode)
        self.model = mujoco.MjModel.from_xml_string(MODEL)
        self.data = mujoco.MjData(self.model)

    def start(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:3] = HOME
        self.goal = self.np_random.uniform(-TRAY_SIDE / 2, TRAY_SIDE / 2, 2)

    def move(self, turns: np.ndarray) -> None:
        self.data.ctrl = turns / (PHYSICS_STEPS * self.model.opt.timestep)
        mujoco.mj_step(self.model, self.data, PHYSICS_STEPS)

    def sense(self) -> tuple[np.ndarray, np.ndarray]:
        positions = self.data.qpos.copy()
        return positions, positions[3:]

    def picture(self, of_goal: bool) -> np.ndarray:
        angles, puck = (HOME, self.goal) if of_goal else np.split(self.data.qpos, [3])
        disc = np.abs(self.pixels - TRAY_CENTRE - complex(*puck)) - PUCK_RADIUS
        return self.paint(self.arm_layer(links_of(angles), LINK_RADIUS), (disc, MARK_COLOUR))
