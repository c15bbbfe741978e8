# An eight-joint arm; the outcome is its hand's position.
scenario:
  env: mgda_pl/PlanarArm-v0
  joint_step: 0.3
  steps: 21
trials: 2000
rollouts: 2000
