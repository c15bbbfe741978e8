title: Every method learns from states, on goals inside one training region
configs: ["configs/state_umaze_{method}.yaml"]
settings:
  data.tasks: pointmaze-umaze-seen
  trainer.max_steps: 2000
grid:
  method: [gcsl, wgcsl, gofar, dwsl, smore]
seeds: [0, 1, 2]
