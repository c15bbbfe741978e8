"""How the dynamics model is trained. These values key its place in the cache."""

from dataclasses import dataclass, field
from typing import Literal

from mgda_pl.errors import require_non_negative, require_positive, require_widths


@dataclass
class DynamicsSettings:
    """The dynamics model with which MGDA checks its joins.

    Args:
        loss: "lipschitz" has the spectral cap and the slack loss; "mse" has neither.
        cap: L, the largest spectral norm of a layer.
        slack_weight: κ. The model may give up on transitions whose error exceeds it.
        slack_warm_up: Updates before it may, so that it does not give up on all of them untrained.
        hidden: The hidden layers' widths.
        learning_rate: Adam's.
        weight_decay: Adam's.
        batch_size: Transitions per update.
        updates: Gradient steps.
        seed: The model's own seed, so that runs with different seeds share it.
    """

    loss: Literal["lipschitz", "mse"] = "lipschitz"
    cap: float = 2.0
    slack_weight: float = 1.0
    slack_warm_up: int = 200
    hidden: list[int] = field(default_factory=lambda: [512, 512])
    learning_rate: float = 1e-3
    weight_decay: float = 1e-5
    batch_size: int = 512
    updates: int = 1500
    seed: int = 0

    def __post_init__(self) -> None:
        require_widths(self.hidden)
        require_positive(cap=self.cap, slack_weight=self.slack_weight, learning_rate=self.learning_rate)
        require_positive(batch_size=self.batch_size, updates=self.updates)
        require_non_negative(slack_warm_up=self.slack_warm_up, weight_decay=self.weight_decay, seed=self.seed)
