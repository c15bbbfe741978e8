config: paper/umaze.yaml
model:
  class_path: mgda_pl.methods.SMORe
trainer:
  max_steps: 20000
