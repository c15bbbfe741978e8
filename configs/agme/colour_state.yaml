# A plate takes its colour from where the hand touches it; the outcome is that colour.
scenario:
  env: mgda_pl/ColourPlate-v0
  joint_step: 0.3
  steps: 21
trials: 2500
