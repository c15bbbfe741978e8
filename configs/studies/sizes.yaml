title: Dataset sizes
config: common/budgets.yaml
configs: ["configs/state_{maze}_{method}.yaml"]
grid:
  # At the short budget's rate SMORe's scores are too noisy to weigh by, so it keeps its own.
  method: {gcsl: {}, wgcsl: {}, gofar: {}, dwsl: {}, smore: {model.learning_rate: 3e-4}}
  data.transitions: [1e5, 1e6, 1e7, 1e8]
  augmentation:
    none: {configs: configs/augment/none.yaml}
    mgda:
    chain: {configs: configs/augment/chain.yaml}
  maze: [umaze, medium, large]
budgets:
  short:
    exclude:
      - {data.transitions: 1e8}
# MGDA's Table 2.
published:
  - {method: dwsl, data.transitions: 1e5, augmentation: none, maze: umaze, success: 50.2}
  - {method: dwsl, data.transitions: 1e5, augmentation: mgda, maze: umaze, success: 72.4}
  - {method: dwsl, data.transitions: 1e5, augmentation: none, maze: medium, success: 21.3}
  - {method: dwsl, data.transitions: 1e5, augmentation: mgda, maze: medium, success: 52.6}
  - {method: dwsl, data.transitions: 1e5, augmentation: none, maze: large, success: 11.3}
  - {method: dwsl, data.transitions: 1e5, augmentation: mgda, maze: large, success: 36.7}
  - {method: dwsl, data.transitions: 1e6, augmentation: none, maze: umaze, success: 50.6}
  - {method: dwsl, data.transitions: 1e6, augmentation: mgda, maze: umaze, success: 80.7}
  - {method: dwsl, data.transitions: 1e6, augmentation: none, maze: medium, success: 22.3}
  - {method: dwsl, data.transitions: 1e6, augmentation: mgda, maze: medium, success: 56.8}
  - {method: dwsl, data.transitions: 1e6, augmentation: none, maze: large, success: 16.3}
  - {method: dwsl, data.transitions: 1e6, augmentation: mgda, maze: large, success: 47.5}
  - {method: dwsl, data.transitions: 1e7, augmentation: none, maze: umaze, success: 55.5}
  - {method: dwsl, data.transitions: 1e7, augmentation: mgda, maze: umaze, success: 87.6}
  - {method: dwsl, data.transitions: 1e7, augmentation: none, maze: medium, success: 24.1}
  - {method: dwsl, data.transitions: 1e7, augmentation: mgda, maze: medium, success: 58.2}
  - {method: dwsl, data.transitions: 1e7, augmentation: none, maze: large, success: 15.8}
  - {method: dwsl, data.transitions: 1e7, augmentation: mgda, maze: large, success: 52.5}
  - {method: dwsl, data.transitions: 1e8, augmentation: none, maze: umaze, success: 63.7}
  - {method: dwsl, data.transitions: 1e8, augmentation: mgda, maze: umaze, success: 91.2}
  - {method: dwsl, data.transitions: 1e8, augmentation: none, maze: medium, success: 28.3}
  - {method: dwsl, data.transitions: 1e8, augmentation: mgda, maze: medium, success: 63.4}
  - {method: dwsl, data.transitions: 1e8, augmentation: none, maze: large, success: 21.3}
  - {method: dwsl, data.transitions: 1e8, augmentation: mgda, maze: large, success: 56.1}
