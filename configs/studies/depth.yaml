title: Network depth, for DWSL
config: common/budgets.yaml
configs: ["configs/state_{maze}_dwsl.yaml"]
grid:
  layers:
    one: {model.hidden: [256]}
    two: {model.hidden: [256, 256]}
    four: {model.hidden: [256, 256, 256, 256]}
    eight: {model.hidden: [256, 256, 256, 256, 256, 256, 256, 256]}
  augmentation:
    none: {configs: configs/augment/none.yaml}
    mgda:
  maze: [umaze, medium, large]
budgets:
  short:
    exclude:
      - {layers: two}  # states.yaml has those runs
