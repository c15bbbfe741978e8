title: Methods and augmentations, from states
config: [common/budgets.yaml, common/table2.yaml]
configs: ["configs/state_{maze}_{method}.yaml"]
grid:
  method: [gcsl, wgcsl, gofar, dwsl, smore]
  augmentation:
    none: {configs: configs/augment/none.yaml}
    sgda: {configs: configs/augment/sgda.yaml}
    tgda: {configs: configs/augment/tgda.yaml}
    mgda:
    chain: {configs: configs/augment/chain.yaml}
  maze: [umaze, medium, large]
