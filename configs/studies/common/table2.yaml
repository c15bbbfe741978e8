# MGDA's Table 2 at 10⁶ transitions. Its other results are charts without figures.
published:
  - {method: dwsl, augmentation: none, maze: umaze, success: 50.6}
  - {method: dwsl, augmentation: none, maze: medium, success: 22.3}
  - {method: dwsl, augmentation: none, maze: large, success: 16.3}
  - {method: dwsl, augmentation: mgda, maze: umaze, success: 80.7}
  - {method: dwsl, augmentation: mgda, maze: medium, success: 56.8}
  - {method: dwsl, augmentation: mgda, maze: large, success: 47.5}
