config: common.yaml
data:
  dataset: pointmaze-large
  batch_size: 512
  clusters: 80
model:
  init_args:
    hidden: [512, 512]
