config: paper/medium.yaml
model:
  class_path: mgda_pl.methods.SMORe
trainer:
  max_steps: 50000
