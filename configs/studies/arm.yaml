# Needs the dataset that `python examples/record_arm.py` makes.
title: Each augmentation on a four-joint arm
configs: [configs/stitch.yaml]
settings:
  data.dataset: arm/short-moves-3000-seed0-v0
  evaluation.episodes: 300
  evaluation.every: 0
grid:
  augmentation:
    the recipe:
    none: {configs: configs/augment/none.yaml}
    sgda: {configs: configs/augment/sgda.yaml}
    tgda: {configs: configs/augment/tgda.yaml}
    mgda: {configs: configs/augment/mgda.yaml}
    chain forced on: {augment.with_postures: true}
seeds: [0, 1, 2]
