title: The readings that MGDA's paper leaves open, for DWSL, on the tuning pairs
config: common/budgets.yaml
configs: ["configs/state_{maze}_dwsl.yaml"]
settings:
  data.tasks: pointmaze-{maze}-tune
grid:
  reading:
    default:
    16 candidates: {augment.candidates: 16}
    whole states clustered: {data.cluster_space: state}
    rows drawn uniformly: {data.draw: rows}
    old steps-to-goal: {augment.stitched_steps: false}
  maze: [umaze, medium, large]
budgets:
  short:
    seeds: [100, 101, 102]
  paper:
    seeds: [100, 101, 102]
