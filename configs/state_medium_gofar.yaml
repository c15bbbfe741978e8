config: paper/medium.yaml
model:
  class_path: mgda_pl.methods.GoFar
trainer:
  max_steps: 45000
