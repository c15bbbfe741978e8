wandb:
  enabled: true
