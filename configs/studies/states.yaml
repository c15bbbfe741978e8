title: Methods and augmentations, from states
config: [common/budgets.yaml, common/table2.yaml]
configs: ["configs/state_{maze}_{method}.yaml"]
grid:
  # At the short budget's rate SMORe's scores are too noisy to weigh by, so it keeps its own.
  method: {gcsl: {}, wgcsl: {}, gofar: {}, dwsl: {}, smore: {model.learning_rate: 3e-4}}
  augmentation:
    none: {configs: configs/augment/none.yaml}
    sgda: {configs: configs/augment/sgda.yaml}
    tgda: {configs: configs/augment/tgda.yaml}
    mgda:
    chain: {configs: configs/augment/chain.yaml}
  maze: [umaze, medium, large]
