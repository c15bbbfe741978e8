"""Checks and times every CUDA path. It needs neither MuJoCo nor FAISS, and names each check that it skips.

    python benchmarks/gpu.py [--quick] [--on-cpu]

--on-cpu runs the checks that need no card, which tests this script and says nothing about a GPU.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer, seed_everything

sys.path.insert(0, str(Path(__file__).parents[1]))  # a GPU node may have the clone and not the install

from mgda_pl.augment import SGDA
from mgda_pl.data import GoalData, from_arrays
from mgda_pl.mazes.layout import Layout
from mgda_pl.methods import DWSL, GCIVL, GCSL, WGCSL, GoFar, Method, SMORe
from mgda_pl.networks.encoders import JointEncoder, PaperEncoder
from mgda_pl.pixels.drawn import DrawnFrames
from mgda_pl.pixels.settings import PixelSettings
from mgda_pl.pixels.top_view import TopView
from mgda_pl.runs.hardware import usable_gpus
from mgda_pl.spaces.kmeans import kmeans_labels

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--quick", action="store_true", help="check, but time only a few updates")
parser.add_argument("--on-cpu", action="store_true")
OPTIONS = parser.parse_args()
DEVICE = "cpu" if OPTIONS.on_cpu else "cuda"
ROOM = Layout(np.pad(np.zeros((7, 10), bool), 1, constant_values=True), (-5.5, 4.0), (1.0, -1.0))


class Skipped(Exception):
    pass


def needs(condition: object, what: str) -> None:
    if not condition:
        raise Skipped(what)


def straight_trips(pixels: PixelSettings | None = None, stored: bool = False, **settings: Any) -> GoalData:
    """Each action points at its episode's end, so the loss can fall to nearly nothing."""

    rng = np.random.default_rng(0)
    headings = np.exp(2j * np.pi * rng.random((50 if stored else 2000, 1)))
    paths = rng.uniform(-1.5, 1.5, (len(headings), 2)).view(complex) + 0.04 * headings * np.arange(50)
    positions, actions = (part.reshape(-1, 1).view(float) for part in (paths, headings.repeat(50, axis=1)))
    ends = np.arange(len(positions)) % 50 == 49
    store = from_arrays(positions, actions, ends)
    if stored:
        store = from_arrays(
            DrawnFrames(TopView(ROOM), store.goals).at(torch.arange(len(store))).numpy(),
            actions,
            ends,
            states=positions,
        )
    elif pixels:
        store = replace(store, frames=DrawnFrames(TopView(ROOM), store.goals))
    return GoalData.from_trajectories(store, pixels=pixels or PixelSettings(), **settings)


class Rate(Callback):
    """Updates a second, after the first block."""

    def __init__(self) -> None:
        self.marks: list[tuple[int, float]] = []

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.marks.append((trainer.global_step, time.perf_counter()))  # the NaN check has just waited for the device


def fit(method: Method, data: GoalData, updates: int, augment: bool = True, **options: Any) -> tuple[float, float]:
    """The rate, and the last batch's action error."""
    seed_everything(0, verbose=False)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    rate = Rate()
    callbacks = [rate, SGDA()] if augment else [rate]
    trainer = Trainer(max_steps=updates, accelerator=DEVICE, devices=1, callbacks=callbacks, **quiet, **options)
    trainer.fit(method, datamodule=data)
    (first, began), (last, ended) = rate.marks[0], rate.marks[-1]
    return (last - first) / (ended - began), float(trainer.callback_metrics["train/action_error"])


def graph_replay(kind: Callable[..., Method]) -> str:
    needs(DEVICE == "cuda", "no CUDA GPU")
    eager, graphed = (kind(hidden=[32], cuda_graph=cuda_graph) for cuda_graph in (False, True))
    for method in (eager, graphed):
        fit(method, straight_trips(), 130)
    torch.testing.assert_close(eager.state_dict(), graphed.state_dict(), rtol=1e-3, atol=1e-4, equal_nan=True)
    slow = fit(kind(cuda_graph=False), straight_trips(), 200)[0]
    fast = fit(kind(), straight_trips(), 200 if OPTIONS.quick else 3000)[0]
    return f"{fast:,.0f} updates/s, {fast / slow:.1f} times eager"


def learns(precision: str, encoder: str | None = None, stored: bool = False) -> str:
    data = straight_trips(PixelSettings(frames=1) if encoder else None, stored, batch_size=64)
    method = GCSL(learning_rate=1e-3, standardise=True, encoder=encoder or "small")
    rate, error = fit(method, data, 500, augment=False, precision=precision)
    assert error < 0.5, f"the action error is {error:.2f}; ignoring the goal gives about 1"
    return f"action error {error:.3f}, {rate:,.0f} updates/s"


def convolutions_learn() -> str:
    needs(DEVICE == "cuda", "no CUDA GPU")
    return learns("bf16-mixed", "paper")


def fused_convolutions_agree() -> str:
    """With plain float32 ones, as nearly as plain bfloat16 ones do."""
    needs(DEVICE == "cuda", "no CUDA GPU")
    seed_everything(0, verbose=False)
    encoder = PaperEncoder([64, 64, 3], frames=2).cuda()
    frames = torch.randint(256, (32, 3, 64, 64, 3), dtype=torch.uint8, device="cuda")
    weights = torch.rand(encoder.size, device="cuda")

    def features_and_gradients(kind: type[JointEncoder], in_bfloat16: bool) -> list[torch.Tensor]:
        with torch.autocast("cuda", torch.bfloat16, in_bfloat16):
            features = kind.encode(encoder, frames).float()
        return [features.detach(), *torch.autograd.grad((weights * features.square()).sum(), [*encoder.parameters()])]

    exact = features_and_gradients(JointEncoder, False)
    plain, fused = (
        max(float((one - wanted).norm() / wanted.norm()) for one, wanted in zip(found, exact, strict=True))
        for found in (features_and_gradients(JointEncoder, True), features_and_gradients(PaperEncoder, True))
    )
    assert fused < 2 * plain, f"they are off by {fused:.1%}, and plain ones by {plain:.1%}"
    return f"off by {fused:.1%}, and plain ones by {plain:.1%}"


def faiss_agrees() -> str:
    needs(DEVICE == "cuda", "no CUDA GPU")
    needs(find_spec("faiss") and __import__("faiss").get_num_gpus(), "no faiss-gpu that sees the card")
    points, spreads, seconds = straight_trips().trajectories.goals.numpy(), [], []
    for gpu in (None, 0):
        started = time.perf_counter()
        labels = kmeans_labels(points, 300, gpu)
        seconds.append(time.perf_counter() - started)
        spreads.append(
            sum(points[labels == label].var(axis=0).sum() * (labels == label).sum() for label in set(labels))
        )
    np.testing.assert_allclose(*spreads, rtol=0.02)
    return f"{seconds[1]:.2f} s, against {seconds[0]:.2f} s on the CPU"


def renderer_agrees() -> str:
    frames, rows = DrawnFrames(TopView(ROOM), straight_trips().trajectories.goals), torch.arange(5000)
    difference = frames.at(rows).int() - frames.to(torch.device(DEVICE)).at(rows.to(DEVICE)).cpu()
    assert difference.abs().max() <= 1
    return "within one grey level"


def flagship(precision: str, cuda_graph: bool) -> str:
    needs(DEVICE == "cuda", "no CUDA GPU")
    data = straight_trips(PixelSettings(frames=2, shift=0), batch_size=512)
    method = SMORe(hidden=[512, 512], encoder="paper", cuda_graph=cuda_graph)
    return (
        f"{fit(method, data, 200 if OPTIONS.quick or not cuda_graph else 600, precision=precision)[0]:,.0f} updates/s"
    )


def two_cards() -> str:
    needs(DEVICE == "cuda", "no CUDA GPU")
    needs(torch.cuda.device_count() > 1, "only one card")
    needs(find_spec("jsonargparse"), "no jsonargparse")
    store, folder = straight_trips().trajectories, Path(os.environ["MGDA_PL_CACHE"])
    np.savez(
        folder / "trips.npz",
        observations=store.states,
        actions=store.actions,
        terminals=np.arange(len(store)) % 50 == 49,
    )
    line = f"fit --model WGCSL --trainer.devices 2 --trainer.max_steps 300 --trainer.default_root_dir {folder}"
    train_py = Path(__file__).parents[1] / "train.py"
    subprocess.run([sys.executable, train_py, *line.split(), f"--data.dataset={folder}/trips.npz"], check=True)
    return "trained over NCCL"


CHECKS: dict[str, Callable[[], str]] = {
    **{
        f"{kind.__name__}'s graph replay equals eager": partial(graph_replay, kind)
        for kind in (GCSL, WGCSL, GoFar, DWSL, SMORe, GCIVL)
    },
    "two levels' graph replay equals eager": partial(graph_replay, partial(GCSL, levels=2, modes=3)),
    "FAISS agrees with the CPU": faiss_agrees,
    "float32 learns": partial(learns, "32-true"),
    "bfloat16 learns": partial(learns, "bf16-mixed"),
    "bfloat16 learns from pixels": convolutions_learn,
    "fused convolutions agree": fused_convolutions_agree,
    "stored frames learn": partial(learns, "32-true", "small", stored=True),
    "the renderer agrees with the CPU": renderer_agrees,
    "the flagship update in float32, eager": partial(flagship, "32-true", cuda_graph=False),
    "the flagship update in bfloat16, as a graph": partial(flagship, "bf16-mixed", cuda_graph=True),
    "two cards train together": two_cards,
}


def main() -> None:
    if not (OPTIONS.on_cpu or usable_gpus()):
        sys.exit("error: there is no CUDA GPU to check")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    failures = 0
    with tempfile.TemporaryDirectory() as os.environ["MGDA_PL_CACHE"]:
        for name, check in CHECKS.items():
            try:
                outcome = f"passed on {DEVICE}: {check()}"
            except Skipped as reason:
                outcome = f"skipped: {reason}"
            except Exception as error:
                outcome, failures = f"FAILED: {type(error).__name__}: {error}", failures + 1
            print(f"{name}: {outcome}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
