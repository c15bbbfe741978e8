title: The stitch recipe from pixels
configs: [configs/stitch_vision.yaml]
settings:
  data.dataset: pointmaze-{maze}
  evaluation.every: 0
grid:
  recipe:
    chain:
    no augmentation: {configs: configs/augment/none.yaml}
    MGDA: {configs: configs/augment/mgda.yaml}
    chain from images alone: {data.pixels.space: learned}
    chain on 1e5 of MuJoCo's frames: {data.pixels.renderer: mujoco, data.transitions: 1e5}
  maze: [umaze, medium, large]
exclude:
  - {recipe: [no augmentation, MGDA, chain on 1e5 of MuJoCo's frames], maze: [medium, large]}
seeds: [0, 1, 2]
