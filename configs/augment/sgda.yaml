augment:
  class_path: mgda_pl.augment.SGDA
  prior_init_args: discard
