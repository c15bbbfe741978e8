# The paper's experiments take days on a CPU. `short` keeps their methods, and trains smaller networks faster.
budgets:
  short:
    seeds: [0, 1, 2]
    settings:
      model.hidden: [256, 256]
      model.learning_rate: 2e-3
      model.cosine_decay: true
      model.standardise: true
      data.batch_size: 256
      trainer.max_steps: 2500
      evaluation.every: 625
      evaluation.episodes_during: 12
  paper:
    seeds: [0, 1, 2, 3, 4]
