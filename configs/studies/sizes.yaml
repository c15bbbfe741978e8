title: Dataset sizes, for DWSL
config: common/budgets.yaml
configs: ["configs/state_{maze}_dwsl.yaml"]
grid:
  data.transitions: [1e5, 1e6, 1e7, 1e8]
  augmentation:
    none: {configs: configs/augment/none.yaml}
    mgda:
  maze: [umaze, medium, large]
budgets:
  short:
    exclude:
      - {data.transitions: [1e6, 1e8]}  # states.yaml has the first
# MGDA's Table 2.
published:
  - {data.transitions: 1e5, augmentation: none, maze: umaze, success: 50.2}
  - {data.transitions: 1e5, augmentation: mgda, maze: umaze, success: 72.4}
  - {data.transitions: 1e5, augmentation: none, maze: medium, success: 21.3}
  - {data.transitions: 1e5, augmentation: mgda, maze: medium, success: 52.6}
  - {data.transitions: 1e5, augmentation: none, maze: large, success: 11.3}
  - {data.transitions: 1e5, augmentation: mgda, maze: large, success: 36.7}
  - {data.transitions: 1e6, augmentation: none, maze: umaze, success: 50.6}
  - {data.transitions: 1e6, augmentation: mgda, maze: umaze, success: 80.7}
  - {data.transitions: 1e6, augmentation: none, maze: medium, success: 22.3}
  - {data.transitions: 1e6, augmentation: mgda, maze: medium, success: 56.8}
  - {data.transitions: 1e6, augmentation: none, maze: large, success: 16.3}
  - {data.transitions: 1e6, augmentation: mgda, maze: large, success: 47.5}
  - {data.transitions: 1e7, augmentation: none, maze: umaze, success: 55.5}
  - {data.transitions: 1e7, augmentation: mgda, maze: umaze, success: 87.6}
  - {data.transitions: 1e7, augmentation: none, maze: medium, success: 24.1}
  - {data.transitions: 1e7, augmentation: mgda, maze: medium, success: 58.2}
  - {data.transitions: 1e7, augmentation: none, maze: large, success: 15.8}
  - {data.transitions: 1e7, augmentation: mgda, maze: large, success: 52.5}
  - {data.transitions: 1e8, augmentation: none, maze: umaze, success: 63.7}
  - {data.transitions: 1e8, augmentation: mgda, maze: umaze, success: 91.2}
  - {data.transitions: 1e8, augmentation: none, maze: medium, success: 28.3}
  - {data.transitions: 1e8, augmentation: mgda, maze: medium, success: 63.4}
  - {data.transitions: 1e8, augmentation: none, maze: large, success: 21.3}
  - {data.transitions: 1e8, augmentation: mgda, maze: large, success: 56.1}
