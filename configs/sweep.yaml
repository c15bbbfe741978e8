# An example for `wandb sweep configs/sweep.yaml`. It scores on the tuning pairs, never the test pairs.
program: train.py
method: bayes
metric: {name: eval/success_rate, goal: maximize}
command:
  - ${interpreter}
  - ${program}
  - fit
  - --config=configs/stitch.yaml
  - --config=configs/wandb.yaml
  - --data.tasks=pointmaze-large-tune
  - --seed_everything=100
  - ${args}
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 3.0e-4, max: 5.0e-3}
  model.landmarks: {values: [48, 96, 192]}
  augment.progress: {values: [0.5, 0.7, 0.85]}
