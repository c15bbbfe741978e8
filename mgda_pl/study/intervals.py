"""Uncertainty over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import bootstrap


def mean_with_interval(values: Sequence[float], resamples: int = 9999) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% percentile bootstrap interval. One value has none: both ends are the mean."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return mean, mean, mean
    rng = np.random.default_rng(0)
    interval = bootstrap((values,), np.mean, n_resamples=resamples, method="percentile", rng=rng).confidence_interval
    return mean, float(interval.low), float(interval.high)
