config: paper/large.yaml
model:
  class_path: mgda_pl.methods.DWSL
  init_args:
    bins: 200
trainer:
  max_steps: 64000
