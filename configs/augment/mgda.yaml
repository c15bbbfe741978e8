augment:
  class_path: mgda_pl.augment.MGDA
  prior_init_args: discard
