config: paper/umaze.yaml
model:
  class_path: mgda_pl.methods.GoFar
trainer:
  max_steps: 30000
