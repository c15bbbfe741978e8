title: Three explorers in three scenarios
command: explore
configs: ["configs/agme/{scenario}_{outcome}.yaml"]
settings:
  rollouts: 0
grid:
  outcome: [state, camera]
  explorer: [random, babbling, agme]
  scenario: [arm, push, colour]
seeds: [0, 1, 2, 3, 4]
