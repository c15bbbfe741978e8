title: MGDA's dynamics model, for DWSL
config: common/budgets.yaml
configs: ["configs/state_{maze}_dwsl.yaml"]
grid:
  model:
    Lipschitz:
    MSE: {augment.dynamics.loss: mse}
    no model: {augment.use_model: false}
  maze: [umaze, medium, large]
budgets:
  short:
    exclude:
      - {model: Lipschitz}  # states.yaml has those runs
