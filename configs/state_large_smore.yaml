config: paper/large.yaml
model:
  class_path: mgda_pl.methods.SMORe
trainer:
  max_steps: 80000
