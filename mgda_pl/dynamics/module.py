"""The locally Lipschitz dynamics model of CCIL (Ke et al. 2024), as MGDA uses it."""

from functools import partial

import torch
from lightning import LightningModule
from torch import Tensor, nn

from mgda_pl.dynamics.settings import DynamicsSettings
from mgda_pl.dynamics.spectral import CappedLinear
from mgda_pl.networks.mlp import mlp

TINY = 1e-8


class Scaler(nn.Module):
    """Standardises by the mean and the mean absolute deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        mean = values.double().mean(dim=0).float()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", (values - mean).abs().mean(dim=0))

    def forward(self, values: Tensor) -> Tensor:
        return torch.where(self.deviation < TINY, 0.0, (values - self.mean) / (self.deviation + TINY))

    def undo(self, standardised: Tensor) -> Tensor:
        return self.mean + torch.where(self.deviation < TINY, 0.0, standardised * (self.deviation + TINY))


class Dynamics(LightningModule):
    """Predicts the next state. Its batches are (state, action, next state)."""

    def __init__(self, settings: DynamicsSettings, examples: tuple[Tensor, Tensor, Tensor]) -> None:
        """`examples` is a large batch of transitions, which sets the sizes and the scaling."""
        super().__init__()
        self.settings = settings
        state, action, next_state = examples
        self.input_scaler, self.change_scaler = (Scaler(torch.cat([state, action], dim=1)), Scaler(next_state - state))
        sizes = [state.shape[1] + action.shape[1], *settings.hidden]
        lipschitz = settings.loss == "lipschitz"
        self.network = mlp(
            [*sizes, state.shape[1]],
            gain=None,
            linear=partial(CappedLinear, cap=settings.cap) if lipschitz else nn.Linear,
        )
        self.slack = mlp([*sizes, 1], gain=None) if lipschitz else None

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return state + self.change_scaler.undo(self.network(self.input_scaler(torch.cat([state, action], dim=1))))

    def loss(self, state: Tensor, action: Tensor, next_state: Tensor, may_give_up: bool = True) -> dict[str, Tensor]:
        raw = torch.cat([state, action], dim=1)
        squares = (self.network(self.input_scaler(raw)) - self.change_scaler(next_state - state)).square()
        if self.slack is None:
            return {"loss": squares.mean()}
        error = squares.norm(dim=1)
        trust = self.slack(raw).squeeze(1).sigmoid() if may_give_up else torch.ones_like(error)
        # MGDA's Eq. 4 prints a plus, which trusting nothing would minimise. CCIL's code subtracts.
        return {"loss": (trust * (error - self.settings.slack_weight)).mean(), "mean_trust": trust.detach().mean()}

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor], batch_idx: int) -> Tensor:
        return self.loss(*batch, may_give_up=self.global_step >= self.settings.slack_warm_up)["loss"]

    def configure_optimizers(self) -> torch.optim.Adam:
        settings = self.settings
        return torch.optim.Adam(
            self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def lipschitz_ratio(self, state: Tensor, action: Tensor) -> Tensor:
        """The steepest slope of the standardised network at these points: its Jacobians' largest norm."""
        inputs = self.input_scaler(torch.cat([state, action], dim=1))
        jacobians = torch.func.vmap(torch.func.jacrev(self.network))(inputs)
        return torch.linalg.matrix_norm(jacobians.detach(), ord=2).max()
