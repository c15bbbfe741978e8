config: paper/medium.yaml
model:
  class_path: mgda_pl.methods.WGCSL
trainer:
  max_steps: 50000
