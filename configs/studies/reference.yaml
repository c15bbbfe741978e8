# Needs 10⁵ rows from the collector of Ghugare et al., as reference/pointmaze-MAZE-reference.npz.
title: The stitch recipe on the authors' own data
configs: [configs/stitch.yaml]
settings:
  data.dataset: reference/pointmaze-{maze}-reference.npz
  data.goal_columns: [0, 1]
  data.tasks: pointmaze-{maze}
  evaluation.every: 0
grid:
  maze: [umaze, medium, large]
seeds: [0, 1, 2]
