"""Process-wide settings that make training faster. The command line applies them; a library should not."""

import ctypes
import platform
from typing import Any

import torch
from lightning import Callback

# glibc's numbers for mallopt.
TRIM_THRESHOLD, TOP_PAD, MMAP_MAX = -1, -2, -4
KEPT_BYTES, GROWTH_BYTES = 2**31 - 1, 2**24
USUAL_TRIM_BYTES, USUAL_MMAP_MAX = 2**26, 65_536


def cpu_has_bfloat16() -> bool:
    """Where it is emulated, it is many times slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class KeepFreedMemory(Callback):
    """glibc hands large blocks back to the system, and every update then pays to have their pages cleared again."""

    def on_train_start(self, *_: Any) -> None:
        _mallopt({MMAP_MAX: 0, TRIM_THRESHOLD: KEPT_BYTES, TOP_PAD: GROWTH_BYTES})

    def teardown(self, *_: Any, **__: Any) -> None:
        _mallopt({MMAP_MAX: USUAL_MMAP_MAX, TRIM_THRESHOLD: USUAL_TRIM_BYTES})


def _mallopt(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
