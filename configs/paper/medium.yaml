config: common.yaml
data:
  dataset: pointmaze-medium
  batch_size: 512
  clusters: 40
model:
  init_args:
    hidden: [512, 512]
