title: The explorers' settings, on a tuning seed
command: explore
configs: ["configs/agme/{scenario}_{outcome}.yaml"]
settings:
  rollouts: 0
grid:
  rule:
    agme with patience 2: {explorer: agme, search.patience: 2}
    agme with patience 8: {explorer: agme, search.patience: 8}
    agme with patience 32: {explorer: agme, search.patience: 32}
    babbling with targets 0.5: {explorer: babbling, search.target_noise: 0.5}
    babbling with targets 2: {explorer: babbling, search.target_noise: 2}
    babbling with targets 8: {explorer: babbling, search.target_noise: 8}
    babbling with targets 32: {explorer: babbling, search.target_noise: 32}
    babbling with targets 128: {explorer: babbling, search.target_noise: 128}
  search.noise: [0.015, 0.03, 0.06, 0.12, 0.24]
  outcome: [state, camera]
  scenario: [arm, push, colour]
# Each explorer's noise runs past its best value.
exclude:
  - {rule: [agme with patience 2, agme with patience 8, agme with patience 32], search.noise: [0.12, 0.24]}
  - {rule: [babbling with targets 0.5, babbling with targets 2, babbling with targets 8], search.noise: [0.015, 0.03]}
  - {rule: [babbling with targets 32, babbling with targets 128], search.noise: [0.015, 0.03, 0.24]}
seeds: [100]
