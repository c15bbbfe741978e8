"""GCIVL (Park et al. 2025): weights from an expectile value. With two levels and a coded order it is HIQL."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mgda_pl.data import Batch, Samples
from mgda_pl.errors import require, require_fraction, require_positive
from mgda_pl.methods.base import Method, Weighting
from mgda_pl.methods.critics import capped_exp, frozen_copy, polyak_update, score
from mgda_pl.networks.mlp import head
from mgda_pl.networks.policy import Level
from mgda_pl.networks.subgoals import Codes

OWN_GOALS, FUTURE_GOALS = 0.2, 0.5


class GCIVL(Method):
    """Goal-conditioned implicit V-learning."""

    learns_codes = True

    def __init__(
        self,
        discount: float = 0.99,
        expectile: float = 0.9,
        inverse_temperature: float = 10.0,
        max_weight: float = 100.0,
        target_rate: float = 0.005,
        **kwargs: Any,
    ) -> None:
        """
        Args:
            discount: γ.
            expectile: τ, of the value's regression.
            inverse_temperature: The factor in exp(factor · A).
            max_weight: The cap on that exponential.
            target_rate: How far the target values move toward the online ones, every update.
        """
        super().__init__(**kwargs)
        require(0 < discount < 1, f"discount must be above 0 and below 1, not {discount}")
        require_fraction(expectile=expectile, target_rate=target_rate)
        require_positive(inverse_temperature=inverse_temperature, max_weight=max_weight)
        self.discount, self.expectile, self.target_rate = discount, expectile, target_rate
        self.inverse_temperature, self.max_weight = inverse_temperature, max_weight

    @property
    def value_features(self) -> Any:
        return self.policy.subgoals if self.policy.architecture.order == "code" else self.policy.features

    def build(self) -> None:
        features = self.value_features
        sizes = [features.size, *self.hidden, 1]
        self.values = nn.ModuleList(head(sizes, features.bottleneck, layer_norm=True) for _ in range(2))
        self.target_values, self.target_features = frozen_copy(self.values), frozen_copy(features)

    def draw(self, samples: Samples, generator: torch.Generator) -> dict[str, Tensor]:
        """The value's goal is the row itself, a geometric future, or any row."""
        store, row = self.data.trajectories, samples.row
        coin, uniform = torch.rand(2, len(row), generator=generator, device=row.device)
        future = torch.minimum(row + 1 + ((-uniform).log1p() / math.log(self.discount)).long(), store.last_row_of(row))
        anywhere = torch.randint(len(store), row.shape, generator=generator, device=row.device)
        others = torch.where(coin < OWN_GOALS + FUTURE_GOALS, future, anywhere)
        return {"value_goal_row": torch.where(coin < OWN_GOALS, row, others)}

    def weigh(self, batch: Batch) -> Weighting:
        samples, features = batch.samples, self.value_features
        row, goal_row = samples.row, samples.extra["value_goal_row"]
        own, goes_on = self.data.batch(samples._replace(goal_row=goal_row)), (goal_row != row).float()
        before, after = (
            _both(self.target_values, self.inputs_at(own, at, self.target_features)) for at in (row, row + 1)
        )
        targets = goes_on * (self.discount * after - 1)
        side = torch.where(targets.amin(dim=0) >= before.mean(dim=0), self.expectile, 1 - self.expectile)
        inputs = features.with_gradient(*own.seen) if isinstance(features, Codes) else self.inputs_at(own, row)
        values = _both(self.values, inputs)
        loss = (side * (targets - values).square()).mean(dim=1).sum()
        weight = self._weight(self.policy, batch, samples.extra.get("waypoint_row", row + 1))
        return Weighting(weight, {"value_loss": loss}, {"value": values})

    def weigh_pilot(self, batch: Batch) -> Tensor:
        assert self.policy.pilot
        return self._weight(self.policy.pilot, batch, batch.samples.row + 1)

    @torch.no_grad()
    def _weight(self, level: Level, batch: Batch, later: Tensor) -> Tensor:
        features = self.value_features
        now = batch.inputs if features is level.features else self.inputs_at(batch, batch.samples.row, features)
        before, after = (_both(self.values, one).mean(dim=0) for one in (now, self.inputs_at(batch, later, features)))
        return capped_exp(self.inverse_temperature * (after - before), self.max_weight)

    def after_update(self, updates: int) -> None:
        polyak_update(self.target_values, self.values, self.target_rate)
        polyak_update(self.target_features, self.value_features, self.target_rate)


def _both(networks: nn.ModuleList, inputs: Tensor) -> Tensor:
    return torch.stack([score(network, inputs) for network in networks])
