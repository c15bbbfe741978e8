# An arm pushes a puck round a tray; the outcome is the puck's position.
scenario:
  env: mgda_pl/PuckPush-v0
  policy: dmp
  joint_step: 0.2
  steps: 30
trials: 2500
