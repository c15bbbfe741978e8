config: common.yaml
data:
  dataset: pointmaze-umaze
  batch_size: 256
  clusters: 20
model:
  init_args:
    hidden: [256, 256, 256]
