"""Distances, and farthest-point sampling."""

from collections.abc import Iterator

import numpy as np


def distance(differences: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", differences, differences))


def between(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`points[ends] - points[starts]`, but faster. Points that are not contiguous would be copied whole."""
    return points.take(ends, axis=0) - points.take(starts, axis=0)


def farthest_points(points: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Picks points, each as far as can be from those before.

    Yields the pick, every point's distance from it, and every point's distance from its nearest pick so far.
    """
    gaps = np.full(len(points), np.inf, points.dtype)
    for _ in range(count):
        pick = int(gaps.argmax())
        distances = distance(points - points[pick])
        gaps = np.minimum(gaps, distances)
        yield pick, distances, gaps
