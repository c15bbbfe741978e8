"""The cases of speed.py that go through train.py, as users type it."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
REPEATS = 3
GIANT = "ogbench-antmaze-giant-stitch"
Figures = dict[str, float]
Case = Iterator[tuple[str, Figures]]


def command(line: str, is_refused: bool = False) -> Figures:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        # Through a small process, since Linux counts a parent's size at the fork toward the child's peak.
        timer = "import os, sys; print(*os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, sys.argv[1:]), 0)[2][2:3])"
        subprocess.run(
            [sys.executable, "-c", timer, sys.executable, "train.py", *line.split()], cwd=ROOT, stdout=log, stderr=log
        )
        wall = time.perf_counter() - started
        log.seek(0)
        *output, peak = log.read().splitlines()
    has_refused, has_crashed = (any(text.startswith(word) for text in output) for word in ("error: ", "Traceback"))
    if has_crashed or has_refused != is_refused:
        sys.exit("\n".join([line, *output[-20:]]))
    return {"wall_seconds": wall, "peak_gigabytes": int(peak) * 1024 / 1e9}


def run(line: str, output_option: str = "--trainer.default_root_dir") -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        figures = command(f"{line} {output_option} {folder}")
        results = json.loads(next(Path(folder).rglob("results.json")).read_text())
    figures |= {f"{phase}_seconds": seconds for phase, seconds in results["seconds"].items()}
    if "updates" in results and figures["train_seconds"]:
        figures["updates_per_second"] = results["updates"] / figures["train_seconds"]
    return figures


def median(runs: list[Figures]) -> Figures:
    return {name: statistics.median(one[name] for one in runs) for name in runs[0]}


def typical(work: Callable[[], object], repeats: int = 9) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def machine() -> tuple[str, Figures]:
    import torch

    from mgda_pl.networks.matmul import fast_matmul

    def gflops() -> float:
        matrix = torch.randn(2048, 2048)
        return 2 * 2048**3 / typical(lambda: matrix @ matrix) / 1e9

    default = gflops()
    with fast_matmul(torch.device("cpu")):
        return "machine", {"torch_default_gflops": default, "matmul_gflops": gflops(), "cores": torch.get_num_threads()}


def recipes(scratch: Path) -> Case:
    yield machine()
    yield "--help", median([command("--help") for _ in range(REPEATS)])
    yield "stitch.yaml, first run", run("fit --config configs/stitch.yaml")
    yield "stitch.yaml, cached", run("fit --config configs/stitch.yaml")
    yield "a policy that fails throughout Large", run("fit --config configs/stitch.yaml --trainer.max_steps 1")


def starts(scratch: Path) -> Case:
    line = f"inspect --data.dataset pointmaze-large --trainer.default_root_dir {scratch}"
    command(line)
    yield "inspect, cached", median([command(line) for _ in range(REPEATS)])
    yield "a refused setting", median([command("fit --data.batch_size 0", is_refused=True) for _ in range(REPEATS)])


def wide_goals(scratch: Path) -> Case:
    """A ball's state, and noisy sensors of its position."""
    from mgda_pl.mazes.collect import maze_dataset

    for columns, rows in ((250, 50_000), (1000, 50_000), (1000, 200_000)):
        arrays, rng = maze_dataset("pointmaze-umaze", rows, 0), np.random.default_rng(0)
        states, file = arrays["observations"], scratch / f"{columns}x{rows}.npz"
        sensors = np.sin(3 * states[:, :2] @ rng.normal(size=(2, columns - 4)) + rng.uniform(0, 6, columns - 4))
        states = np.c_[states, rng.normal(sensors, 0.02)].astype(np.float32)
        np.savez(file, observations=states, actions=arrays["actions"], terminals=arrays["terminals"])
        yield f"{columns:,} columns, {rows:,} rows", run(f"fit --data.dataset {file} --trainer.max_steps 100")


def hiql(scratch: Path) -> Case:
    yield machine()
    data = "--data.regenerate true --data.transitions 20000 --data.tasks none"
    yield "at OGBench's sizes", run(f"fit --config configs/hiql.yaml {data} --trainer.max_steps 100")


def with_usual_datasets(scratch: Path, name: str, transitions: int | None) -> str:
    """Making the data takes minutes. All that is derived from it is made afresh. Returns the dataset's flags."""
    from platformdirs import user_cache_path

    from mgda_pl.mazes.collect import maze_dataset

    (scratch / "cache").mkdir()
    (datasets := user_cache_path("mgda-pl") / "datasets").mkdir(parents=True, exist_ok=True)
    (scratch / "cache" / "datasets").symlink_to(datasets)
    maze_dataset(name, transitions, 0)
    return f"--data.dataset {name} --data.regenerate true" + f" --data.transitions {transitions}" * bool(transitions)


def exported_action(checkpoint: Path) -> tuple[str, Figures]:
    import onnxruntime

    command(f"export --ckpt_path {checkpoint}")
    session = onnxruntime.InferenceSession(checkpoint.parent / "export/policy.onnx")
    inputs = {one.name: np.ones((1, one.shape[1]), "f4") for one in session.get_inputs()}
    return "one action through ONNX Runtime", {"microseconds": 1e6 * typical(lambda: session.run(None, inputs), 2000)}


def ants(scratch: Path) -> Case:
    data = with_usual_datasets(scratch, GIANT, None)
    yield "giant, to a saved policy", command(f"fit {data} --data.tasks none --trainer.default_root_dir {scratch}/run")
    (checkpoint,) = scratch.glob("run/*/last.ckpt")
    yield "its 250 episodes", run(f"test --ckpt_path {checkpoint}")
    yield exported_action(checkpoint)


def objects(scratch: Path) -> Case:
    """The slowest of OGBench's arms."""
    data = with_usual_datasets(scratch, "ogbench-puzzle-4x5-play", 400_000)
    yield "puzzle-4x5, with 250 episodes", command(f"fit {data} --trainer.default_root_dir {scratch}/run")
    yield exported_action(*scratch.glob("run/*/last.ckpt"))


def dwsl(scratch: Path) -> Case:
    from mgda_pl.networks.matmul import cpu_has_bfloat16

    yield machine()
    for maze, updates in (("umaze", 1500), ("large", 500)):
        line = f"fit --config configs/state_{maze}_dwsl.yaml --trainer.max_steps {updates} --data.tasks none"
        yield f"{maze}, first run", run(line)
        yield maze, median([run(line) for _ in range(REPEATS)])
        if cpu_has_bfloat16():
            yield f"{maze}, bfloat16", median([run(f"{line} --trainer.precision bf16-mixed") for _ in range(REPEATS)])
    settings = "{trainer.max_steps: 4000, data.tasks: none, evaluation.every: 0}"
    (scratch / "rate.yaml").write_text(
        f"{{configs: configs/state_umaze_dwsl.yaml, settings: {settings}, grid: {{data.seed: [0]}}, seeds: [0, 1]}}"
    )
    study = command(f"study --config {scratch}/rate.yaml --output {scratch}/study")
    training = max(
        json.loads(file.read_text())["seconds"]["train"] for file in scratch.glob("study/runs/*/*/results.json")
    )
    yield "a study of two Umaze runs", study | {"updates_per_second": 8000 / training}


def flagship(scratch: Path) -> Case:
    yield machine()
    line = "fit --config configs/vision_large_smore.yaml"
    yield "20 updates, first run", command(f"{line} --trainer.max_steps 20 --trainer.default_root_dir {scratch}/first")
    resumed = f"--ckpt_path {next(scratch.glob('first/*/last.ckpt'))} --trainer.default_root_dir {scratch}/second"
    yield "resumed to 30", command(f"{line} --trainer.max_steps 30 {resumed}")


def tiled(arrays: dict[str, np.ndarray], tiles: int, scratch: Path) -> Path:
    (folder := scratch / f"{tiles}").mkdir()
    for key in ("observations", "actions", "terminals"):
        np.save(folder / f"{key}.npy", np.concatenate([arrays[key]] * tiles))
    os.sync()
    return folder


def ten_million_ants(scratch: Path) -> Case:
    """The giant maze's 10⁶ transitions, tiled."""
    from mgda_pl.mazes.collect import maze_dataset

    with_usual_datasets(scratch, GIANT, None)
    for tiles in (1, 10):
        data = f"--data.dataset {tiled(maze_dataset(GIANT, None, 0), tiles, scratch)}"
        yield f"stitch.yaml, {tiles}e6", run(f"fit {data} --trainer.max_steps 2000")


def hundred_million(scratch: Path) -> Case:
    """10⁶ collected transitions, tiled. The small dynamics model saves minutes, and changes neither figure."""
    from mgda_pl.mazes.collect import maze_dataset

    arrays = maze_dataset("pointmaze-large", 1_000_000, 0)
    for tiles in (1, 100):
        folder = tiled(arrays, tiles, scratch)
        data = f"--data.dataset {folder} --data.goal_columns [0,1] --data.tasks pointmaze-large --evaluation.episodes 1"
        paper = "--config configs/state_large_dwsl.yaml --augment.dynamics.hidden [32] --trainer.max_steps 500"
        yield f"DWSL with MGDA, {tiles}e6", run(f"fit {paper} {data}")
        shutil.rmtree(os.environ["MGDA_PL_CACHE"])  # both build the graph of moves
        yield f"stitch.yaml, {tiles}e6", run(f"fit --config configs/stitch.yaml --trainer.max_steps 2000 {data}")


def exploration(scratch: Path) -> Case:
    line = "explore --config configs/agme/arm_{}.yaml --trials {}"
    yield "100,000 state trials", run(line.format("state", 100_000), "--output")
    yield "20,000 camera trials", run(line.format("camera", 20_000), "--output")


TIMED = recipes, starts, wide_goals, hiql, ants, objects, dwsl, flagship, ten_million_ants, hundred_million, exploration
CASES = {case.__name__: case for case in TIMED}
