# What turns one of MGDA's state experiments into its image experiment: see docs/pixels.md.
model:
  init_args:
    encoder: paper
    learning_rate: 3.0e-4
data:
  pixels:
    renderer: torch
    frames: 1
    shift: 4
trainer:
  max_steps: 80000
