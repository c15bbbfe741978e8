"""Splits clusters into places. A cluster that straddles a wall or a gap would otherwise be a false shortcut."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mgda_pl.geometry import farthest_points
from mgda_pl.graph.odometer import Stretch, over_stretches, side_by_side
from mgda_pl.spaces.clusters import Groups
from mgda_pl.spaces.space import Space

PATCHES = 64
# Patches are refined to this radius. Rows closer together than this count as touching.
PATCH_RADIUS_IN_STEPS = 1.5


def split_into_places(space: Space, index: Groups) -> np.ndarray:
    """Each row's place: the patches of its cluster that touch, or that logged steps connect."""
    points, radius = space.points.cpu().numpy(), PATCH_RADIUS_IN_STEPS * space.mean_step
    patch_of = np.empty(len(points), np.int32)
    members = np.split(index.rows_by_label.cpu().numpy(), index.offsets[1:].cpu().numpy())

    def touching(cluster: int) -> np.ndarray:
        nearest, pairs = _patches(points[members[cluster]], radius)
        patch_of[members[cluster]] = cluster * PATCHES + nearest
        return cluster * PATCHES + pairs

    def stepped_between(stretch: Stretch) -> np.ndarray:
        rows = stretch.span.start + np.flatnonzero(stretch.has_step)
        here, there = patch_of[rows], patch_of[rows + 1]
        inside = (here != there) & (here // PATCHES == there // PATCHES)
        codes = np.unique(here[inside].astype(np.int64) * PATCHES + there[inside] % PATCHES)
        return np.stack([codes // PATCHES, codes // PATCHES**2 * PATCHES + codes % PATCHES], axis=1)

    pairs = np.concatenate(side_by_side(touching, len(index)) + over_stretches(stepped_between, space))
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(index) * PATCHES,) * 2)
    return connected_components(graph, directed=False)[1][patch_of]


def _patches(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's patch, and the pairs of patches that touch.

    Farthest-point sampling, unlike k-means, gives a few rows behind a wall a patch of their own.
    """
    nearest, within_radius = np.zeros(len(points), np.int32), []
    for patch, (_, distances, gaps) in enumerate(farthest_points(points, PATCHES)):
        nearest[distances == gaps] = patch
        within_radius.append(distances <= radius)
        if gaps.max() <= radius:
            break
    touching = [np.bincount(nearest[is_near], minlength=PATCHES) for is_near in within_radius]
    return nearest, np.argwhere(touching)
