"""Exact nearest neighbours among outcomes, and each outcome's isolation, kept up to date as they arrive."""

from typing import Any

import faiss
import numpy as np

# A radius is widened by this much, so that rounding never loses a neighbour on its edge.
MARGIN = 1.001


class OutcomeIndex:
    def __init__(self, first: np.ndarray) -> None:
        self.index: Any = faiss.IndexFlatL2(first.size)
        if first.dtype == np.uint8:  # a byte a value is exact, and a search goes as fast as memory can be read
            self.index = faiss.IndexScalarQuantizer(first.size, faiss.ScalarQuantizer.QT_8bit_direct)
            self.index.is_trained = True

    def __len__(self) -> int:
        return self.index.ntotal

    def _rows(self, outcomes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(outcomes, np.float32).reshape(-1, self.index.d)

    def add(self, outcomes: np.ndarray) -> None:
        for first in range(0, len(outcomes), 1024):  # images would not all fit as floats
            self.index.add(self._rows(outcomes[first : first + 1024]))

    def nearest(self, outcome: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Distances and numbers. One query at a time: FAISS answers batches by a less exact formula."""
        squares, numbers = self.index.search(self._rows(outcome), count)
        return np.sqrt(squares[0]), numbers[0]

    def within(self, outcome: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        _, squares, numbers = self.index.range_search(self._rows(outcome), (MARGIN * radius) ** 2 + 1e-30)
        return np.sqrt(squares), numbers.astype(np.int64)


class NeighbourGraph:
    """A new outcome changes only the rows of those that it is nearer to than their k-th neighbour."""

    def __init__(self, index: OutcomeIndex, neighbours: int, capacity: int) -> None:
        self.index, self.neighbours = index, neighbours
        self.distances = np.full((capacity, neighbours), np.inf, np.float32)
        """To each outcome's nearest others, ascending."""
        self.reach = np.full(capacity, np.inf, np.float32)
        self.isolation = np.zeros(capacity)

    def add(self, outcome: np.ndarray) -> np.ndarray:
        """Returns the outcomes whose isolation changed."""
        count, k = len(self.index), self.neighbours
        distances, others = self.index.within(outcome, float(self.reach[:count].max(initial=0)))
        own = distances if len(distances) >= min(k, count) else self.index.nearest(outcome, k)[0]
        if len(own) > k:
            own = np.partition(own, k)[:k]
        self.distances[count, : len(own)] = own
        nearer = distances < self.reach[others]
        self.distances[others[nearer], -1] = distances[nearer]
        self.index.add(outcome[None])
        changed = np.append(others[nearer], count)
        self.refresh(changed)
        return changed

    def refresh(self, numbers: np.ndarray) -> None:
        rows = self.distances[numbers] = np.sort(self.distances[numbers], axis=1)
        known = min(self.neighbours, len(self.index) - 1)
        self.reach[numbers] = rows[:, -1]
        self.isolation[numbers] = rows[:, :known].sum(axis=1, dtype=float) / max(known, 1)
