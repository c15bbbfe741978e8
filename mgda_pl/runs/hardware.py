"""What the machine can do, and process-wide settings for it. The command line applies them; a library should not."""

import ctypes
import os
import platform
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback

# glibc's numbers for mallopt.
TRIM_THRESHOLD, TOP_PAD, MMAP_MAX = -1, -2, -4
KEPT_BYTES, GROWTH_BYTES = 2**31 - 1, 2**24
USUAL_TRIM_BYTES, USUAL_MMAP_MAX = 2**26, 65_536


def usable_gpus() -> int:
    """How many cards, from the first on, this torch can use. If there are some and none will do, it says why."""
    # Once Lightning is imported this only counts cards, whatever their driver or their age.
    cards = torch.cuda.device_count()
    for card in range(cards):
        if reason := _why_unusable(card):
            if not card:
                print(f"Using the CPU, since torch cannot use the GPU: {reason}.", file=sys.stderr)
            cards = card
            break
    if not cards:  # or Lightning starts CUDA even in a run on the CPU, and Adam looks for a driver at every step
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return cards


def _why_unusable(card: int) -> str | None:
    """Without running anything on it, which would take memory on a card that belongs to another rank."""
    try:
        with warnings.catch_warnings(action="ignore"):
            major, minor = torch.cuda.get_device_capability(card)
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return " ".join(str(error).split()).partition(". ")[0].rstrip(".")
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Compiled code runs within its own generation. Intermediate code runs on every later one too.
    fits = [(int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built]
    return f"it has no code for compute capability {major}.{minor}" if built and not any(fits) else None


class KeepFreedMemory(Callback):
    """glibc hands large blocks back to the system, and every update then pays to have their pages cleared again."""

    def on_train_start(self, *_: Any) -> None:
        _mallopt({MMAP_MAX: 0, TRIM_THRESHOLD: KEPT_BYTES, TOP_PAD: GROWTH_BYTES})

    def teardown(self, *_: Any, **__: Any) -> None:
        _mallopt({MMAP_MAX: USUAL_MMAP_MAX, TRIM_THRESHOLD: USUAL_TRIM_BYTES})


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """For training that Lightning does not run."""
    callback = KeepFreedMemory()
    callback.on_train_start()
    try:
        yield
    finally:
        callback.teardown()


def _mallopt(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
