"""The spectral cap of CCIL (Ke et al. 2024)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize


class CappedLinear(nn.Linear):
    """Uses W / max(‖W‖₂ / cap, 1). Unlike torch's spectral norm, it leaves a layer under the cap alone."""

    left: Tensor
    right: Tensor

    def __init__(self, inputs: int, outputs: int, cap: float) -> None:
        super().__init__(inputs, outputs)
        self.cap = cap
        self.register_buffer("left", normalize(torch.randn(outputs), dim=0))
        self.register_buffer("right", normalize(torch.randn(inputs), dim=0))

    def capped_weight(self) -> Tensor:
        norm = self.left @ (self.weight @ self.right)
        return self.weight / (norm / self.cap).clamp(min=1)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training:
            with torch.no_grad():
                self.right = normalize(self.left @ self.weight, dim=0)
                self.left = normalize(self.weight @ self.right, dim=0)
        return linear(inputs, self.capped_weight(), self.bias)
