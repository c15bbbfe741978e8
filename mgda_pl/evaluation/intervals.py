"""Uncertainty over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import bootstrap


def mean_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean of two or more values, and the ends of its 95% percentile bootstrap interval."""
    interval = bootstrap((values,), np.mean, method="percentile", rng=np.random.default_rng(0)).confidence_interval
    return float(np.mean(values)), float(interval.low), float(interval.high)
