"""Multilayer perceptrons."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn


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
