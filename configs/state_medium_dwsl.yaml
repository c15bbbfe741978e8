config: paper/medium.yaml
model:
  class_path: mgda_pl.methods.DWSL
  init_args:
    bins: 150
trainer:
  max_steps: 50000
