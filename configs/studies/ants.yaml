title: Ants in OGBench's mazes, with regenerated data
settings:
  data.dataset: ogbench-antmaze-{maze}
  data.regenerate: true
  evaluation.every: 0
grid:
  policy:
    the recipe: {configs: configs/stitch.yaml}
    two levels without chain: {configs: [configs/stitch.yaml, configs/augment/none.yaml], evaluation.episodes: 100}
    flat GCSL:
      configs: [configs/stitch.yaml, configs/augment/none.yaml]
      model: {levels: 1, modes: 1, landmarks: 0, hidden: [256, 256, 256]}
      evaluation.episodes: 100
    # Smaller and faster than OGBench's, which would make too few updates in ten times the recipe's time.
    HIQL:
      configs: configs/hiql.yaml
      model: {hidden: [256, 256], pilot.hidden: [256, 256], learning_rate: 1e-3, standardise: true}
      data.batch_size: 256
      trainer.max_steps: 40000
      evaluation.episodes: 100
  maze: [medium-stitch, large-stitch, giant-stitch, large-explore]
exclude:
  - {policy: [two levels without chain, flat GCSL, HIQL], maze: large-explore}
  - {policy: HIQL, seed: [1, 2]}
seeds: [0, 1, 2]
# Park et al. (2025), on the official files: GCBC, and HIQL.
published:
  - {policy: flat GCSL, maze: medium-stitch, success: 45}
  - {policy: flat GCSL, maze: large-stitch, success: 3}
  - {policy: flat GCSL, maze: giant-stitch, success: 0}
  - {policy: HIQL, maze: medium-stitch, success: 94}
  - {policy: HIQL, maze: large-stitch, success: 67}
  - {policy: HIQL, maze: giant-stitch, success: 2}
