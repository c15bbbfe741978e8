"""Multilayer perceptrons."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from mgda_pl.networks.matmul import spare_for_tensor_cores


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def mlp(
    sizes: Sequence[int],
    activation: Callable[[], nn.Module] = relu,
    gain: float | None = 1.0,
    layer_norm: bool = False,
    linear: Callable[[int, int], nn.Linear] = nn.Linear,
) -> nn.Sequential:
    """Layers of the given sizes, input first. Weights start orthogonal, or as torch's own if `gain` is None."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        if layers:
            layers += [nn.LayerNorm(inputs), activation()] if layer_norm else [activation()]
        layer = linear(inputs, outputs)
        if gain is not None:
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        layers.append(layer)
    return nn.Sequential(*layers)


def head(sizes: Sequence[int], bottleneck: int | None, extra_inputs: int = 0, **options: Any) -> nn.Sequential:
    """An MLP over features of `sizes[0]` columns, narrowed first if asked, and any columns that follow them."""
    network = mlp([(bottleneck or sizes[0]) + extra_inputs, *sizes[1:]], **options)
    return network.insert(0, Bottleneck(sizes[0], bottleneck)) if bottleneck else network


class Bottleneck(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.features = features
        self.narrow = mlp([features, width]).extend([nn.LayerNorm(width), nn.Tanh()])

    def forward(self, inputs: Tensor) -> Tensor:
        features, others = inputs[:, : self.features], inputs[:, self.features :]
        layer, norm, squash = self.narrow
        weight, bias = cast(Tensor, layer.weight), cast(Tensor, layer.bias)
        if spare := spare_for_tensor_cores(inputs, len(weight)):
            narrowed = linear(features, pad(weight.to(features.dtype), (0, 0, 0, spare)))[:, :-spare] + bias
        else:
            narrowed = layer(features)
        return torch.cat([squash(norm(narrowed)), others], dim=1)
