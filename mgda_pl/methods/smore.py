"""SMORe (Sikchi et al. 2024): weights from scores that lift the steps which enter a goal."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mgda_pl.data import Batch, Samples
from mgda_pl.errors import require, require_fraction, require_positive
from mgda_pl.methods.base import Method, Weighting
from mgda_pl.methods.critics import capped_exp, frozen_copy, joined, polyak_update, score

STEP_COST = 2.0
SHRINKAGE = 1e-4
BELLMAN_WEIGHT = 0.5


class SMORe(Method):
    """Score models for offline goal-conditioned RL, with the official code's stable loss."""

    gain = math.sqrt(2)

    def __init__(
        self,
        discount: float = 0.99,
        expectile: float = 0.8,
        inverse_temperature: float = 3.0,
        max_weight: float = 100.0,
        target_rate: float = 0.005,
        learning_rate: float = 3e-4,
        cosine_decay: bool = True,
        **kwargs: Any,
    ) -> None:
        """
        Args:
            discount: γ.
            expectile: τ, of the state score's regression.
            inverse_temperature: The factor in exp(factor · A).
            max_weight: The cap on that exponential.
            target_rate: How far the target scores move toward the online ones, every update.
            learning_rate: Adam's.
            cosine_decay: Take the policy's learning rate to zero along a cosine.
        """
        super().__init__(learning_rate=learning_rate, cosine_decay=cosine_decay, **kwargs)
        require(0 <= discount < 1, f"discount must be at least 0 and below 1, not {discount}")
        require_fraction(expectile=expectile, target_rate=target_rate)
        require_positive(inverse_temperature=inverse_temperature, max_weight=max_weight)
        self.discount, self.expectile, self.target_rate = discount, expectile, target_rate
        self.inverse_temperature, self.max_weight = inverse_temperature, max_weight

    def build(self) -> None:
        self.scores = nn.ModuleList(self.network(takes_action=True) for _ in range(2))
        self.target_scores = frozen_copy(self.scores)
        self.state_score = self.network(layer_norm=True)

    def draw(self, samples: Samples, generator: torch.Generator) -> dict[str, Tensor]:
        """Independent hindsight goals. The step before each enters it, and its action may not be a held-out one."""
        others, held_out = self.data.sample(len(samples.row), generator), self.data.held_out
        entry = others.goal_row
        return {"entry_row": torch.where(held_out.holds(entry - 1), others.row + 1, entry) if held_out else entry}

    def weigh(self, batch: Batch) -> Weighting:
        logged = joined(batch.inputs, batch.action)
        target_score = torch.minimum(*(score(network, logged) for network in self.target_scores))
        advantage = target_score - score(self.state_score, batch.inputs)
        side = torch.where(advantage < 0, 1 - self.expectile, self.expectile)
        return Weighting(
            capped_exp(self.inverse_temperature * advantage.detach(), self.max_weight),
            {"state_score_loss": (side * advantage.square()).mean(), "score_loss": self.score_loss(batch)},
            {"advantage": advantage, "score": target_score},
        )

    def score_loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            target = -STEP_COST + self.discount * score(self.state_score, self.inputs_at(batch, batch.samples.row + 1))
        entry = batch.samples.extra["entry_row"]
        steps = self.batch(batch.samples._replace(row=entry - 1).toward(entry).adding(waypoint_row=entry))
        inputs = torch.cat([batch.inputs, self.inputs_at(steps, entry - 1)])
        both = joined(inputs, torch.cat([batch.action, steps.action]))
        of_logged, of_entering = torch.stack([score(network, both) for network in self.scores]).chunk(2, dim=1)
        per_sample = (
            (of_entering - STEP_COST / (1 - self.discount)).square()
            + SHRINKAGE * (1 - self.discount) * of_logged.square()
            + BELLMAN_WEIGHT * (of_logged - target).square()
        )
        return per_sample.mean(dim=1).sum()

    def after_update(self, updates: int) -> None:
        polyak_update(self.target_scores, self.scores, self.target_rate)
