"""The deterministic policy, with its input and action scaling inside."""

from typing import Any

import torch
from torch import Tensor, nn

from mgda_pl.networks.encoders import PixelFeatures, make_encoder
from mgda_pl.networks.features import StateFeatures
from mgda_pl.networks.mlp import head


class Policy(nn.Module):
    features: StateFeatures | PixelFeatures
    action_centre: Tensor
    action_reach: Tensor

    def __init__(self, action_size: int, hidden: list[int], landmarks: int, gain: float = 1.0, **sees: Any) -> None:
        """`sees` holds `observation_size` and `goal_columns`, or `image`, `frames`, `frame_spacing` and `encoder`."""
        super().__init__()
        self.shape = {"action_size": action_size, "hidden": hidden, "landmarks": landmarks, **sees}
        """Plain values that rebuild this network, so that a checkpoint need name no code."""
        self.action_size = action_size
        if "image" in sees:
            self.features = make_encoder(sees["encoder"], sees["image"], sees["frames"], landmarks)
        else:
            self.features = StateFeatures(sees["observation_size"], sees["goal_columns"], landmarks)
        sizes = [self.features.size, *hidden, action_size]
        self.head = head(sizes, self.features.bottleneck, gain=gain).append(nn.Tanh())
        self.register_buffer("action_centre", torch.zeros(action_size))
        self.register_buffer("action_reach", torch.ones(action_size))

    def bound_actions(self, low: Tensor, high: Tensor) -> None:
        self.action_centre.copy_((high + low) / 2)
        self.action_reach.copy_(((high - low) / 2).clamp(min=torch.finfo(torch.float32).tiny))

    def to_unit_range(self, action: Tensor) -> Tensor:
        return (action - self.action_centre) / self.action_reach

    def forward(self, observation: Tensor, goal: Tensor) -> Tensor:
        """Batches in raw units in, raw units out."""
        return self.action_centre + self.action_reach * self.head(self.features(observation, goal))


def input_shapes(shape: dict[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of one observation and one goal, for a policy of this `shape`."""
    if "image" not in shape:
        return (shape["observation_size"],), (len(shape["goal_columns"]),)
    height, width, channels = shape["image"]
    return (height, width, channels * shape["frames"]), (height, width, channels)
