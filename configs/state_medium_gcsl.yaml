config: paper/medium.yaml
model:
  class_path: mgda_pl.methods.GCSL
trainer:
  max_steps: 50000  # the paper has no GCSL row; this is WGCSL's
