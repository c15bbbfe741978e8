config: paper/large.yaml
model:
  class_path: mgda_pl.methods.GoFar
data:
  batch_size: 256
trainer:
  max_steps: 24000
