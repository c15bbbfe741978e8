# One recipe for any dataset. Whatever has units is derived from the data: see docs/chain.md.
model:
  class_path: mgda_pl.methods.GCSL
  init_args:
    hidden: [256, 256]
    learning_rate: 2.0e-3
    cosine_decay: true
    standardise: true
    landmarks: 96
augment:
  class_path: mgda_pl.augment.Chain
data:
  dataset: pointmaze-large
  draw: rows
trainer:
  max_steps: 8000
