"""What the methods' critics share: target copies, scores and capped weights."""

import math
from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

from mgda_pl.networks.matmul import spare_for_tensor_cores

Network = TypeVar("Network", bound=nn.Module)


def frozen_copy(network: Network) -> Network:
    return deepcopy(network).requires_grad_(False)


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, rate: float) -> None:
    """θ̄ ← (1 - rate)·θ̄ + rate·θ"""
    if parameters := tuple(target.parameters()):  # the features of states have none
        torch._foreach_lerp_(parameters, list(online.parameters()), rate)


def joined(features: Tensor, *others: Tensor) -> Tensor:
    """A head's input, in the features' precision, so that a few columns do not widen 20,000 to float32."""
    if not others:
        return features
    parts = [features, *(one.to(features.dtype) for one in others)]
    width = sum(part.shape[1] for part in parts)
    if spare := spare_for_tensor_cores(features, width):  # out of sight, but each row then starts a group
        return torch.cat([*parts, features.new_zeros(len(features), spare)], dim=1)[:, :width]
    return torch.cat(parts, dim=1)


def score(network: nn.Module, *parts: Tensor) -> Tensor:
    """A one-output MLP on the joined parts. Its last layer is in float32: near 200, bfloat16 has whole numbers only."""
    values, (*layers, last) = joined(*parts), network.children()
    for layer in layers:
        values = layer(values)
    with torch.autocast(values.device.type, enabled=False):
        return last(values.float()).squeeze(1)


def capped_exp(exponent: Tensor, cap: float) -> Tensor:
    """min(exp(x), cap), without overflowing on the way."""
    return exponent.clamp(max=math.log(cap)).exp()
