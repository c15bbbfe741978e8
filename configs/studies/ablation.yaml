title: The stitch recipe with one change
configs: [configs/stitch.yaml]
settings:
  evaluation.every: 0
grid:
  change:
    no augmentation: {configs: configs/augment/none.yaml}
    MGDA in place of chain: {configs: configs/augment/mgda.yaml}
    no landmarks: {model.landmarks: 0}
    no near goals: {augment.near_goals: 0, augment.sight: 0}
  maze:
    large: {data.dataset: pointmaze-large}
    OGBench medium: {data.dataset: ogbench-pointmaze-medium-stitch, data.regenerate: true}
seeds: [0, 1, 2]
