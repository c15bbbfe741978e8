title: Six settings for each explorer, on a tuning seed
command: explore
configs: ["configs/agme/{scenario}_{outcome}.yaml"]
settings:
  rollouts: 0
grid:
  rule:
    agme with patience 2: {explorer: agme, search.patience: 2}
    agme with patience 8: {explorer: agme, search.patience: 8}
    babbling with targets 0.5: {explorer: babbling, search.target_noise: 0.5}
    babbling with targets 2: {explorer: babbling, search.target_noise: 2}
  search.noise: [0.015, 0.03, 0.06]
  outcome: [state, camera]
  scenario: [arm, push, colour]
seeds: [100]
