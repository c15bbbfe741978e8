title: Two augmentations on Umaze, in two minutes
configs: [configs/stitch.yaml, "configs/augment/{augmentation}.yaml"]
settings:
  data.dataset: pointmaze-umaze
  data.transitions: 1e5
  trainer.max_steps: 1500
  evaluation.every: 500
grid:
  augmentation: [none, chain]
seeds: [0, 1]
