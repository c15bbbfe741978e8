from mgda_pl.augment.base import Augmentation, NoAugmentation, Proposal
from mgda_pl.augment.chain import Chain
from mgda_pl.augment.mgda import MGDA
from mgda_pl.augment.sgda import SGDA
from mgda_pl.augment.tgda import TGDA

__all__ = ["MGDA", "SGDA", "TGDA", "Augmentation", "Chain", "NoAugmentation", "Proposal"]
