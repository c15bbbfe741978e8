config: paper/umaze.yaml
model:
  class_path: mgda_pl.methods.DWSL
  init_args:
    bins: 100
trainer:
  max_steps: 80000
