title: Every method learns from pixels, on goals inside one training region
configs: ["configs/vision_umaze_{method}.yaml"]
settings:
  model.encoder: small
  data.pixels.shift: 0
  data.tasks: pointmaze-umaze-seen
  trainer.max_steps: 1000
grid:
  method: [gcsl, wgcsl, gofar, dwsl, smore]
seeds: [0, 1, 2]
