"""A convolution, its bias and a ReLU in one pass over a GPU's memory. Apart, the last two take as long as the first."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


def convolve_and_rectify(images: Tensor, layer: nn.Conv2d) -> Tensor:
    """In the images' precision. Channels beyond the layer's are ignored."""
    assert layer.bias is not None
    weight = layer.weight.to(images.dtype)
    if spare := images.shape[1] - layer.in_channels:
        weight = pad(weight, (0, 0, 0, 0, 0, spare)).contiguous(memory_format=torch.channels_last)
    return _Fused.apply(images, weight, layer.bias.to(images.dtype), (layer.stride, layer.padding, layer.dilation))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor, geometry: Any) -> Tensor:
        stride, padding, dilation = geometry
        output = torch.cudnn_convolution_relu(images, weight, bias, stride, padding, dilation, 1)
        ctx.geometry = geometry
        ctx.save_for_backward(images, weight, output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, weight, output = ctx.saved_tensors
        gradient = torch.ops.aten.threshold_backward(gradient, output, 0)
        of_images, of_weight, _ = torch.ops.aten.convolution_backward(
            gradient, images, weight, None, *ctx.geometry, False, [0, 0], 1, [*ctx.needs_input_grad[:2], False]
        )
        # Over the samples first: one sum over all three axes reads memory out of order.
        return of_images, of_weight, gradient.movedim(1, 3).sum(dim=0).sum(dim=(0, 1)), None
