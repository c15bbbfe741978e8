# The stitch recipe from pixels. It learns on a CPU: see docs/pixels.md.
config: stitch.yaml
model:
  init_args:
    encoder: small
    landmarks: 196
data:
  dataset: pointmaze-umaze
  pixels:
    renderer: torch
    frames: 2
    frame_dropout: 0.3
trainer:
  max_steps: 5000
