"""The fastest way to multiply matrices on this CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

# A GPU's tensor cores take 16-bit values in such groups. Other widths fall back on far slower kernels.
GROUP = 8


def spare_for_tensor_cores(inputs: Tensor, width: int) -> int:
    """How many zeros make a product with these inputs faster, if they are added to one of its widths."""
    return -width % GROUP if inputs.is_cuda and torch.is_autocast_enabled("cuda") else 0


def cpu_has_bfloat16() -> bool:
    """Where it is emulated, it is many times slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def gpu_has_bfloat16() -> bool:
    return torch.cuda.device_count() > 0 and torch.cuda.get_device_capability(0) >= (8, 0)


def fast_matmul(device: torch.device) -> AbstractContextManager[None]:
    """On AMD processors MKL leaves AVX-512 unused, and oneDNN is twice as fast for all but tiny matrices."""
    return _through_onednn() if device.type == "cpu" and _onednn_pays() else nullcontext()


@contextmanager
def _through_onednn() -> Iterator[None]:
    # torch's only switch for it. It allows bfloat16, which oneDNN takes up only on Intel's matrix units.
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = before


@cache
def _onednn_pays() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or "AMD" not in torch.cpu.get_capabilities()["cpu_name"]:
        return False
    needs_every_bit = torch.full((256, 256), 1 + 2**-23, device="cpu")
    with _through_onednn(), torch.autocast("cpu", enabled=False):
        return torch.equal(needs_every_bit @ torch.eye(256, device="cpu"), needs_every_bit)
