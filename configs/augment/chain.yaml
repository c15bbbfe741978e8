augment:
  class_path: mgda_pl.augment.Chain
  prior_init_args: discard
