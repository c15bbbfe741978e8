title: DWSL with and without MGDA, at the paper's settings
config: common/table2.yaml
configs: ["configs/state_{maze}_{method}.yaml"]
settings:
  evaluation.every: 10000
grid:
  method: [dwsl]
  augmentation:
    none: {configs: configs/augment/none.yaml}
    mgda:
  maze: [umaze, medium, large]
budgets:
  short:
    seeds: [0, 1, 2]
    settings: {trainer.max_steps: 15000}
  paper:
    seeds: [0, 1]
