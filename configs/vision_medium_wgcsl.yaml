config: [state_medium_wgcsl.yaml, paper/vision.yaml]
model:
  init_args:
    hidden: [256, 256, 256]
data:
  batch_size: 256
