title: The readings that MGDA's paper leaves open, for DWSL, on the tuning pairs
config: common/budgets.yaml
configs: ["configs/state_{maze}_dwsl.yaml"]
settings:
  data.tasks: pointmaze-{maze}-tune
  data.draw: episodes
grid:
  reading:
    episodes drawn first:
    with 16 candidates: {augment.candidates: 16}
    with whole states clustered: {data.cluster_space: state}
    with the old steps-to-goal: {augment.stitched_steps: false}
    rows drawn uniformly: {data.draw: rows}
    rows and whole states: {data.draw: rows, data.cluster_space: state}
  maze: [umaze, medium, large]
budgets:
  short:
    seeds: [100, 101, 102]
  paper:
    seeds: [100, 101, 102]
