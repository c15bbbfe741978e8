config: paper/umaze.yaml
model:
  class_path: mgda_pl.methods.GCSL
trainer:
  max_steps: 30000  # the paper has no GCSL row; this is WGCSL's
