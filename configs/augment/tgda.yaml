augment:
  class_path: mgda_pl.augment.TGDA
  prior_init_args: discard
