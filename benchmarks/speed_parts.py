"""The cases of speed.py that time one part at a time, through the Python interface."""

import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from speed_commands import Case, Figures, command, machine, typical

METHODS = ("gcsl", "wgcsl", "gofar", "dwsl", "smore")
SMALL_ENCODER = "--model.encoder small"
NO_MODEL = "--augment.use_model false"


def once(work: Callable[[], object]) -> Figures:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    assert peak
    return {"seconds": seconds, "peak_gigabytes": int(peak[1]) * 1024 / 1e9}


def experiment(line: str) -> Any:
    from mgda_pl.cli.experiment import Experiment

    return Experiment("fit", f"{line} --trainer.enable_progress_bar false".split())


def update_rates(line: str, blocks: int, gflops: float) -> Figures:
    """Lightning's blocks take turns with bare ones, which have no sampling, logging or Trainer."""
    import torch
    from lightning import Callback
    from torch.utils.flop_counter import FlopCounterMode

    from mgda_pl.networks.matmul import fast_matmul
    from mgda_pl.runs.hardware import KeepFreedMemory

    run = experiment(line)
    method, data, size = run.model, run.datamodule, run.datamodule.block_updates
    whole, bare = [], []

    class Turns(Callback):
        def on_train_batch_end(self, trainer: Any, _: Any, outputs: Any, block: Any, number: int) -> None:
            if number:
                whole.append(time.perf_counter() - self.resumed)
            self.batches, optimizer = (
                method.complete(block.samples, block.generator).split(data.batch_size),
                trainer.optimizers[0],
            )
            started = time.perf_counter()
            for updates, samples in enumerate(self.batches, start=1):
                with fast_matmul(method.device), trainer.precision_plugin.forward_context():
                    loss = method.losses(samples)[0]
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                method.after_update(updates)
            self.resumed = time.perf_counter()
            bare.append(self.resumed - started)

    run.config_init.trainer.max_steps, turns = (blocks + 1) * size, Turns()
    run.make_trainer([run.augmentation, KeepFreedMemory(), turns], []).fit(method, datamodule=data)
    with FlopCounterMode(display=False) as counter, torch.enable_grad():
        counter.mod_tracker.__exit__()  # its hooks on modules break GoFar's gradient penalty
        method.losses(turns.batches[0])[0].backward()
    rate = size / statistics.median(whole)
    share = rate * counter.get_total_flops() / 1e9 / gflops
    return {
        "updates_per_second": rate,
        "share_of_bare": statistics.median(bare[1:]) / statistics.median(whole),
        "share_of_matmul_rate": share,
    }


def pipeline(transitions: int, scratch: Path) -> Case:
    import torch

    from mgda_pl.augment import MGDA, SGDA, TGDA, Chain
    from mgda_pl.mazes.collect import maze_dataset
    from mgda_pl.sampling.hindsight import HindsightSampler

    name, figures = machine()
    yield name, figures
    data = experiment(f"--config configs/state_umaze_dwsl.yaml --data.transitions {transitions}").datamodule
    yield "collection", once(lambda: maze_dataset(data.source.name, transitions, 0))
    yield "loading", once(lambda: data.trajectories.fingerprint)
    yield "indexing", once(lambda: data.index)
    sampler, generator = HindsightSampler(data.trajectories, data.draw), torch.Generator()
    for augmentation in (SGDA(), TGDA(), MGDA(), Chain()):
        prepared = once(partial(augmentation.prepare, data))
        block = typical(lambda one=augmentation: one.augment(sampler.sample(25_600, generator), generator))
        yield augmentation.name, prepared | {"milliseconds_per_update": 10 * block}
    size, gflops = f"--data.transitions {transitions} {NO_MODEL}", figures["matmul_gflops"]
    for method in METHODS:
        yield f"{method} from states", update_rates(f"--config configs/state_umaze_{method}.yaml {size}", 3, gflops)
        line = f"--config configs/vision_umaze_{method}.yaml {size} {SMALL_ENCODER}"
        yield f"{method} from pixels", update_rates(line, 4, gflops)


def pixels(scratch: Path) -> Case:
    import torch

    from mgda_pl.networks.matmul import cpu_has_bfloat16
    from mgda_pl.pixels.views import draw_views, sample_images
    from mgda_pl.sampling.hindsight import HindsightSampler

    name, figures = machine()
    yield name, figures
    precision = "bf16-mixed" if cpu_has_bfloat16() else "32-true"  # as `fit` chooses it
    line = f"--config configs/vision_large_smore.yaml {NO_MODEL} --trainer.precision {precision}"
    yield "the flagship update", update_rates(line, 1, figures["matmul_gflops"])
    data, generator = experiment(line).datamodule, torch.Generator()
    samples = draw_views(HindsightSampler(data.trajectories, "rows").sample(512, generator), data.pixels, generator)
    # SMORe draws three pairs a sample: the state's, the next state's, and a step that enters a goal.
    yield (
        "drawing its images",
        {"seconds": 3 * typical(lambda: sample_images(data.trajectories, samples.row, samples, data.pixels))},
    )


def interfaces(scratch: Path) -> Case:
    import onnxruntime

    from mgda_pl import load_policy
    from mgda_pl.data import GoalData

    for config in ("stitch", "stitch_vision"):
        brief = "--data.dataset pointmaze-umaze --data.transitions 1e5 --data.tasks none --trainer.max_steps 1"
        command(f"fit --config configs/{config}.yaml {brief} --trainer.default_root_dir {scratch / config}")
        (checkpoint,) = (scratch / config).glob("*/last.ckpt")
        yield f"export, {config}", command(f"export --ckpt_path {checkpoint}")
        policy, session = (
            load_policy(checkpoint),
            onnxruntime.InferenceSession(checkpoint.parent / "export/policy.onnx"),
        )
        kind, shapes = np.float32 if config == "stitch" else np.uint8, (policy.observation_shape, policy.goal_shape)
        inputs = {name: np.ones((1, *shape), kind) for name, shape in zip(("observation", "goal"), shapes, strict=True)}
        calls = {"load_policy": partial(policy, **inputs), "onnx": partial(session.run, None, inputs)}
        yield (
            f"one action, {config}",
            {f"{name}_microseconds": 1e6 * typical(call, 500) for name, call in calls.items()},
        )
    yield "writing 1e6 Large steps as Minari", command("collect --data.dataset pointmaze-large")
    time.sleep(2)  # a digest is remembered only once the file's timestamps have settled
    for load in ("first", "second"):
        yield f"{load} load of them", once(lambda: GoalData("mgda-pl/pointmaze-large-1000000-seed0-v0").trajectories)


def neighbour_graph(scratch: Path) -> Case:
    """One trial's choice of a basis goal, among 10,000 outcomes."""
    from sklearn.neighbors import NearestNeighbors

    from mgda_pl.agme.explorers import AGME
    from mgda_pl.agme.settings import SearchSettings

    rng = np.random.default_rng(0)
    outcomes = rng.normal(size=(10_200, 2)).astype(np.float32)
    explorer, waiting = AGME(SearchSettings(faithful=True), outcomes), iter(outcomes)
    for _ in range(10_000):
        explorer.add(next(waiting), -1)

    def rebuilt() -> int:
        return int(NearestNeighbors(n_neighbors=5).fit(outcomes[:10_000]).kneighbors()[0].mean(axis=1).argmax())

    assert rebuilt() == explorer.choose(rng)
    slow, fast = typical(rebuilt), typical(lambda: (explorer.add(next(waiting), -1), explorer.choose(rng)), 200)
    yield "a trial", {"incremental_milliseconds": 1e3 * fast, "scikit_learn_milliseconds": 1e3 * slow}


CASES: dict[str, Callable[[Path], Case]] = {
    "pipeline_1e6": partial(pipeline, 1_000_000),
    "pipeline_1e7": partial(pipeline, 10_000_000),
    **{case.__name__: case for case in (pixels, interfaces, neighbour_graph)},
}
