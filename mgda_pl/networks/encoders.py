"""Image encoders. Each takes uint8 frames, shaped samples × frames × height × width × channels.

A sample's frames are its observation's stack, oldest first, and then its goal.
"""

import math

import torch
from torch import Tensor, nn

from mgda_pl.networks.features import NEARNESS_GAIN
from mgda_pl.networks.fused_convolution import convolve_and_rectify
from mgda_pl.networks.matmul import spare_for_tensor_cores

# The policy's own loss trains these. Any other name is a locator's.
ENCODERS = ("small", "paper", "resnet")

HEAT_MAP_SIDE = 16
KEYPOINTS = 4
COLOUR_FILTERS = 8
# A grid landmark's reach, over the grid's pitch.
GRID_OVERLAP = 0.75


class PixelFeatures(nn.Module):
    """What the networks see of an observation and a goal that are images."""

    size: int
    bottleneck: int | None = 50
    """The width to which each head first narrows the features."""

    def __init__(self, image: list[int], frames: int) -> None:
        super().__init__()
        self.image, self.frames = image, frames

    @property
    def pair_size(self) -> int:
        return self.size

    def calibrate(self, frames: Tensor) -> None:
        """Take what is needed from typical samples, before training."""

    def encode(self, frames: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, observation: Tensor, goal: Tensor) -> Tensor:
        """For batches as users hold them, with the observation's stack along the channels."""
        stack = observation.unflatten(3, (self.frames, -1)).movedim(3, 1)
        return self.encode(torch.cat([stack, goal[:, None]], dim=1))


class JointEncoder(PixelFeatures):
    """One network over all of a sample's frames, stacked as channels."""

    network: nn.Module

    @property
    def channels(self) -> int:
        return (self.frames + 1) * self.image[2]

    def encode(self, frames: Tensor) -> Tensor:
        # Plane by plane: one reshape would copy three bytes at a time, several times slower.
        planes = [plane for frame in frames.unbind(dim=1) for plane in frame.unbind(dim=3)]
        channels_last = torch.stack(planes, dim=3).permute(0, 3, 1, 2)
        # Straight to the convolutions' precision. Even bfloat16 holds a centred grey level exactly.
        device = frames.device.type
        precision = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        features = self.network(channels_last.to(precision).sub_(127.5).div_(255))
        # In the order in which they lie in memory, which needs no copy.
        return features.movedim(1, -1).flatten(1)


class PaperEncoder(JointEncoder):
    """DrQ-v2's four convolutions (Yarats et al. 2022), as the DWSL code uses them."""

    def __init__(self, image: list[int], frames: int) -> None:
        super().__init__(image, frames)
        layers: list[nn.Module] = []
        for inputs, stride in ((self.channels, 2), (32, 1), (32, 1), (32, 1)):
            convolution = nn.Conv2d(inputs, 32, 3, stride)
            nn.init.orthogonal_(convolution.weight, math.sqrt(2))
            assert convolution.bias is not None
            nn.init.zeros_(convolution.bias)
            layers += [convolution, nn.ReLU(inplace=True)]
        self.network = _channels_last(nn.Sequential(*layers))
        self.size = 32 * math.prod((side - 1) // 2 - 6 for side in image[:2])

    def encode(self, frames: Tensor) -> Tensor:
        if not (frames.is_cuda and torch.is_autocast_enabled("cuda")):
            return super().encode(frames)
        grouped = self.channels + spare_for_tensor_cores(frames, self.channels)
        planes = frames.new_zeros((len(frames), *self.image[:2], grouped), dtype=torch.get_autocast_dtype("cuda"))
        used = planes[..., : self.channels].unflatten(3, (self.frames + 1, -1))
        torch.add(frames.new_full((), -0.5, dtype=torch.float32), frames.movedim(1, 3), alpha=1 / 255, out=used)
        features = planes.permute(0, 3, 1, 2)
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                features = convolve_and_rectify(features, layer)
        return features.movedim(1, -1).flatten(1)


class ResNetEncoder(JointEncoder):
    """torchvision's ResNet-18, untrained, without the final pooling that would lose where things are."""

    def __init__(self, image: list[int], frames: int) -> None:
        from torchvision.models import resnet18

        super().__init__(image, frames)
        # Batch statistics would differ between ranks, between goals of different kinds, and from target copies.
        resnet = resnet18(norm_layer=lambda channels: nn.GroupNorm(channels // 16, channels))
        resnet.conv1 = nn.Conv2d(self.channels, 64, 7, stride=2, padding=3, bias=False)
        self.network = _channels_last(nn.Sequential(*list(resnet.children())[:-2]))
        self.size = 512 * math.prod(math.ceil(side / 32) for side in image[:2])


def _channels_last(network: nn.Module) -> nn.Module:
    return network.to(memory_format=torch.channels_last)


class Keypoints(nn.Module):
    """Heat maps of how each patch's colour differs from the usual scene, and their centres of mass.

    A centre of mass moves smoothly with what it marks, so it resolves far less than a pixel.
    """

    background: Tensor
    coordinates: Tensor

    def __init__(self, image: list[int]) -> None:
        super().__init__()
        self.patch = [side // HEAT_MAP_SIDE for side in image[:2]]
        self.sides = [side // patch for side, patch in zip(image[:2], self.patch, strict=True)]
        # In opposite pairs, and mixed positively, so that from the start any change gives heat.
        colours = torch.randn(COLOUR_FILTERS // 2, image[2])
        self.colours = nn.Parameter(torch.cat([colours, -colours]))
        self.mix = nn.Parameter(torch.rand(KEYPOINTS, COLOUR_FILTERS))
        self.register_buffer("background", torch.zeros(1, *image, dtype=torch.uint8))
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in self.sides))
        self.register_buffer("coordinates", math.sqrt(3) * grid, persistent=False)

    def calibrate(self, frames: Tensor) -> None:
        self.background.copy_(frames.median(dim=0).values)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """For frames × height × width × channels: the points' coordinates, and their mean heat map."""
        change = self._sum_rows(frames).sub_(self._sum_rows(self.background)).float()
        # Repeating each filter adds up a patch's columns in the same product.
        filters = self.colours.repeat(1, self.patch[1]) / math.prod(self.patch)
        responses = (filters @ change.reshape(-1, filters.shape[1]).T).relu_()
        heat = (self.mix @ responses).relu_().view(KEYPOINTS, -1, len(self.coordinates))
        # One grey level more: a frame in which nothing differs gives the centre, not NaN.
        heat = heat * (heat.sum(dim=2, keepdim=True) + 1).reciprocal()
        return (heat @ self.coordinates).transpose(0, 1).flatten(1), heat.mean(dim=0).view(-1, *self.sides)

    def _sum_rows(self, frames: Tensor) -> Tensor:
        """In integers, so that a whole frame never becomes floats: that would take longer than all the rest."""
        height, width = (side * patch for side, patch in zip(self.sides, self.patch, strict=True))
        first, *others = frames[:, :height, :width].flatten(2).unflatten(1, (-1, self.patch[0])).unbind(dim=2)
        total = first.short()
        for rows in others:
            total += rows.short()
        return total


class KeypointEncoder(PixelFeatures):
    """The keypoints of the observation and the goal, their motion, and their nearness to a grid of landmarks."""

    bottleneck = None
    motion_scale: Tensor
    row_nearness: Tensor
    column_nearness: Tensor

    def __init__(self, image: list[int], frames: int, landmarks: int) -> None:
        super().__init__(image, frames)
        self.keypoints = Keypoints(image)
        grid = math.isqrt(landmarks)
        for name, side in zip(("row_nearness", "column_nearness"), self.keypoints.sides, strict=True):
            gaps = torch.linspace(0, grid - 1, side) - torch.arange(grid)[:, None]
            self.register_buffer(name, (-((gaps / GRID_OVERLAP) ** 2) / 2).softmax(dim=0), persistent=False)
        self.register_buffer("motion_scale", torch.ones(frames - 1, 1))
        self.size = (frames + 1) * 2 * KEYPOINTS + 2 * grid**2

    @torch.no_grad()
    def calibrate(self, frames: Tensor) -> None:
        frames = frames.to(self.motion_scale.device)
        self.keypoints.calibrate(frames[:, -1])
        motion = self._locate(frames)[1].square().mean(dim=(0, 2)).sqrt()[:, None]
        self.motion_scale.copy_(torch.where(motion > 0, motion, 1.0))

    def encode(self, frames: Tensor) -> Tensor:
        with torch.autocast(frames.device.type, enabled=False):  # bfloat16 is too coarse for positions
            points, motion, heat = self._locate(frames)
            nearness = NEARNESS_GAIN * self.row_nearness @ heat @ self.column_nearness.T
            return torch.cat([part.flatten(1) for part in (points, motion / self.motion_scale, nearness)], dim=1)

    def _locate(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The newest frame's and the goal's points, the motion since each older frame, and those two's heat."""
        points, heat = (part.unflatten(0, (-1, self.frames + 1)) for part in self.keypoints(frames.flatten(0, 1)))
        return points[:, -2:], points[:, -2:-1] - points[:, :-2], heat[:, -2:]


def make_encoder(name: str, image: list[int], frames: int, landmarks: int) -> PixelFeatures:
    if name == "small":
        return KeypointEncoder(image, frames, landmarks)
    return {"paper": PaperEncoder, "resnet": ResNetEncoder}[name](image, frames)
