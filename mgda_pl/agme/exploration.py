"""The loop of trials: choose, perturb, run, store."""

from typing import Any

import numpy as np

from mgda_pl.agme.explorers import EXPLORERS, NO_BASIS
from mgda_pl.agme.repertoire import Repertoire
from mgda_pl.agme.scenarios import Scenario
from mgda_pl.agme.settings import MOST_TRIALS, SearchSettings
from mgda_pl.errors import require, require_non_negative

MOST_OUTCOME_BYTES = 8 * 10**9


class Exploration:
    """Each trial is seeded by the run's seed and its own number, so resuming needs no generator state."""

    def __init__(self, scenario: Scenario, explorer: str, settings: SearchSettings, trials: int, seed: int) -> None:
        require(0 < trials <= MOST_TRIALS, f"trials must be between 1 and {MOST_TRIALS:,}, not {trials:,}")
        require_non_negative(seed=seed)
        self.scenario, self.kind, self.settings = scenario, EXPLORERS[explorer], settings
        self.trials, self.seed, self.done = trials, seed, 0
        self.arrays: dict[str, np.ndarray] = {}

    def step(self) -> None:
        """One trial. If it raises, nothing has changed."""
        rng = np.random.default_rng([self.seed, self.done])
        basis, parameters = self._propose(rng)
        seed = int(rng.integers(2**31))
        seen, true = self.scenario.run(parameters, seed)
        row = {"parameters": parameters, "outcomes": seen, "true_outcomes": true, "seeds": seed, "bases": basis}
        if not self.done:
            self._allocate(row)
        for name in ("outcomes", "true_outcomes"):
            new, old = np.asarray(row[name]), self.arrays[name][0]
            if (new.shape, new.dtype) != (old.shape, old.dtype):
                changed = f"from {old.dtype} of shape {old.shape} to {new.dtype} of shape {new.shape}"
                require(False, f"the outcome of {self.scenario.name} changed {changed}")
        for name, value in row.items():
            self.arrays[name][self.done] = value
        self.explorer.add(seen, basis)
        self.done += 1

    def _propose(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        settings, low, high = self.settings, self.scenario.low, self.scenario.high
        chance, size = rng.random(2)
        is_random = not self.done or (chance < settings.random_share and not settings.faithful)
        basis = NO_BASIS if is_random else self.explorer.choose(rng)
        if basis == NO_BASIS:
            return basis, rng.uniform(low, high)
        noise = (settings.noise or self.kind.noise) * (
            1 if settings.faithful else settings.noise_spread ** (2 * size - 1)
        )
        moved = self.arrays["parameters"][basis] + noise * (high - low) * rng.standard_normal(len(low))
        return basis, np.minimum(np.maximum(moved, low), high)

    def _allocate(self, row: dict[str, Any]) -> None:
        size = self.trials * row["outcomes"].nbytes
        require(
            size <= MOST_OUTCOME_BYTES,
            f"{self.trials:,} outcomes of shape {row['outcomes'].shape} would take {size / 1e9:.0f} GB, past the "
            f"limit of {MOST_OUTCOME_BYTES / 1e9:.0f}: make fewer trials, or render smaller images",
        )
        values = {name: np.asarray(value) for name, value in row.items()}
        self.arrays = {name: np.zeros((self.trials, *one.shape), one.dtype) for name, one in values.items()}
        self.explorer = self.kind(self.settings, self.arrays["outcomes"])

    def repertoire(self, about: dict[str, Any]) -> Repertoire:
        return Repertoire(
            {name: rows[: self.done] for name, rows in self.arrays.items()} | self.explorer.state(), about
        )

    def restore(self, stored: Repertoire) -> None:
        require(len(stored) <= self.trials, f"{len(stored):,} trials are made already; raise trials to go on")
        names = ("parameters", "outcomes", "true_outcomes", "seeds", "bases")
        self._allocate({name: stored.arrays[name][0] for name in names})
        self.done = len(stored)
        for name, rows in self.arrays.items():
            rows[: self.done] = stored.arrays[name]
        self.explorer.restore(stored.arrays)
