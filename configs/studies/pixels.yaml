title: Methods with and without MGDA, from pixels
configs: ["configs/vision_{maze}_{method}.yaml"]
grid:
  # At the short budget's rate SMORe's scores are too noisy to weigh by, so it keeps its own.
  method: {gcsl: {}, wgcsl: {}, gofar: {}, dwsl: {}, smore: {model.learning_rate: 3e-4}}
  augmentation:
    none: {configs: configs/augment/none.yaml}
    mgda:
    chain: {configs: configs/augment/chain.yaml}
  maze: [umaze, medium, large]
budgets:
  short:
    seeds: [0, 1, 2]
    settings:
      model.encoder: small
      model.landmarks: 196
      model.hidden: [256, 256]
      model.learning_rate: 2e-3
      model.cosine_decay: true
      data.batch_size: 128
      data.pixels: {shift: 0, frames: 2}
      trainer.max_steps: 2500
      evaluation.every: 0
  paper:
    seeds: [0, 1, 2, 3, 4]
