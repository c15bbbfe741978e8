"""FAISS k-means over the dataset's rows, and uniform draws from its clusters."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from mgda_pl.cache import cached_arrays
from mgda_pl.data.samples import random_below
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import require

Space = Literal["goal", "state"]

INDEX_VERSION = 1
MAX_CLUSTERS = 100_000
# A derived count is the first of these whose clusters have the radius below, and enough rows each.
DERIVED_COUNTS = (160, 320, 640, 1280, 2560)
RADIUS_IN_STEPS = 3.0
ROWS_PER_DERIVED_CLUSTER = 32
FITTED_ROWS_PER_CLUSTER = 64
FEWEST_FITTED_ROWS = 50_000
# Past this, a CPU compares each row with the nearby centroids only.
EXACT_SEARCH_CLUSTERS = 3000
ASSIGNED_AT_ONCE = 1 << 20


@dataclass(eq=False)
class Groups:
    """A partition of the rows."""

    labels: Tensor
    rows_by_label: Tensor
    sizes: Tensor

    @cached_property
    def offsets(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def of(self, rows: Tensor) -> Tensor:
        return self.labels[rows].long()

    def draw_rows(self, groups: Tensor, generator: torch.Generator) -> Tensor:
        """A uniform row of each given group. For an empty group, some other group's row."""
        places = self.offsets[groups] + random_below(self.sizes[groups].clamp(min=1), generator)
        return self.rows_by_label[places.clamp(max=len(self.rows_by_label) - 1)].long()

    def draw_neighbours(self, rows: Tensor, generator: torch.Generator) -> Tensor:
        """For each row, a uniform row of its own group."""
        return self.draw_rows(self.of(rows), generator)

    def without(self, rows: Tensor) -> Groups:
        """The same groups, from which these distinct rows are never drawn."""
        kept = torch.ones_like(self.labels, dtype=torch.bool).index_fill_(0, rows, False)
        lost = torch.bincount(self.of(rows), minlength=len(self))
        return Groups(
            self.labels, self.rows_by_label[kept.index_select(0, self.rows_by_label)], self.sizes - lost
        )

    @staticmethod
    def arrays(labels: np.ndarray) -> dict[str, np.ndarray]:
        """What to cache for `labels`, renumbered so that no group is empty."""
        numbers = np.cumsum(np.bincount(labels) > 0) - 1
        # NumPy sorts 16-bit keys by radix, in linear time.
        keys = numbers.astype(np.uint16 if numbers[-1] < 2**16 else np.int32)[labels]
        return {
            "labels": keys.astype(np.int32),
            "rows_by_label": np.argsort(keys, kind="stable").astype(np.int32),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: torch.device) -> Groups:
        labels, rows_by_label = (
            torch.from_numpy(arrays[name]).to(device) for name in ("labels", "rows_by_label")
        )
        return cls(labels, rows_by_label, torch.bincount(labels))


def cluster_index(trajectories: Trajectories, clusters: int | None, space: Space) -> Groups:
    """K-means clusters of the rows, cached. Without a count, clusters come out a few steps wide."""
    if clusters is not None:
        require(clusters <= MAX_CLUSTERS, f"clusters is {clusters:,}; the limit is {MAX_CLUSTERS:,}")
        require(
            clusters <= len(trajectories),
            f"{clusters:,} clusters need as many rows; the data has {len(trajectories):,}",
        )

    def make() -> dict[str, np.ndarray]:
        points = (trajectories.goals if space == "goal" else trajectories.states).cpu().numpy()
        return Groups.arrays(_cluster(points, clusters, trajectories.mean_step, trajectories.device))

    key = {"data": trajectories.fingerprint, "clusters": clusters, "space": space, "version": INDEX_VERSION}
    return Groups.from_arrays(cached_arrays("indexes", key, make), trajectories.device)


def _cluster(points: np.ndarray, clusters: int | None, mean_step: float, device: torch.device) -> np.ndarray:
    most = max(1, len(points) // ROWS_PER_DERIVED_CLUSTER)
    rng = np.random.default_rng(0)
    # FAISS expands |x - c|² in float32, which loses small distances far from the origin.
    middle = points[rng.integers(len(points), size=10_000)].mean(axis=0)
    for count in [clusters] if clusters else sorted({min(count, most) for count in DERIVED_COUNTS}):
        fitted = min(len(points), max(FEWEST_FITTED_ROWS, FITTED_ROWS_PER_CLUSTER * count))
        search, radius = _fit(points[rng.choice(len(points), fitted, replace=False)] - middle, count, device)
        if radius <= RADIUS_IN_STEPS * mean_step:
            break
    parts = np.array_split(points, math.ceil(len(points) / ASSIGNED_AT_ONCE))
    return np.concatenate([search.search(part - middle, 1)[1][:, 0].astype(np.int32) for part in parts])


def _fit(points: np.ndarray, count: int, device: torch.device) -> tuple[Any, float]:
    """A FAISS index of the centroids, and the root-mean-square distance to them."""
    import faiss

    size = points.shape[1]
    search: Any = faiss.IndexFlatL2(size)
    if device.type == "cuda" and faiss.get_num_gpus():
        search = faiss.index_cpu_to_gpus_list(search, gpus=[device.index or 0])
    elif count > EXACT_SEARCH_CLUSTERS:
        search = faiss.IndexIVFFlat(search, size, count // 40)
        search.nprobe = 4
    kmeans = faiss.Clustering(size, count)
    kmeans.niter, kmeans.seed = 20, 0
    kmeans.min_points_per_centroid, kmeans.max_points_per_centroid = 1, len(points)
    kmeans.train(points, search)
    return search, math.sqrt(search.search(points, 1)[0].clip(0).mean())
