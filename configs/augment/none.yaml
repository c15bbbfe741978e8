augment:
  class_path: mgda_pl.augment.NoAugmentation
  prior_init_args: discard
