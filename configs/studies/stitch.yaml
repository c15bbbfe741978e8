title: The stitch recipe
configs: [configs/stitch.yaml]
settings:
  data.dataset: pointmaze-{maze}
  evaluation.every: 0
grid:
  data:
    1e6 transitions:
    1e5 transitions: {data.transitions: 1e5}
    1e6 and far pairs: {data.tasks: "pointmaze-{maze}-far"}
  maze: [umaze, medium, large]
exclude:
  - {data: 1e6 and far pairs, maze: umaze}
seeds: [0, 1, 2, 3, 4]
