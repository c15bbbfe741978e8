"""Times what users wait for, through `train.py`. Run it on an idle machine.

    python benchmarks/speed.py [CASE ...]

The figures go to benchmarks/results/speed.json. It uses a temporary cache, and needs Linux for peak memory.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "benchmarks" / "results" / "speed.json"
REPEATS = 3

Figures = dict[str, float]


def matmul_gflops() -> float:
    matrix, seconds = torch.randn(2048, 2048), []
    for _ in range(12):
        started = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / statistics.median(seconds) / 1e9


def fit(arguments: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "train.py", "fit", *arguments.split(), "--trainer.default_root_dir", folder]
        started = time.perf_counter()
        process = subprocess.Popen(line, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if status:
            sys.exit(f"failed: {' '.join(line)}")
        results = json.loads(next(Path(folder).glob("*/results.json")).read_text())
    return {
        "wall_seconds": wall,
        **{f"{phase}_seconds": seconds for phase, seconds in results["seconds"].items()},
        "updates_per_second": results["updates"] / results["seconds"]["train"],
        "peak_gigabytes": usage.ru_maxrss * 1024 / 1e9,
    }


def cold_and_warm(arguments: str) -> dict[str, Figures]:
    """From an empty cache, then the median of warm runs."""
    cold, warm = fit(arguments), [fit(arguments) for _ in range(REPEATS)]
    return {"cold": cold, "warm": {name: statistics.median(run[name] for run in warm) for name in cold}}


def chain_at_scale() -> dict[str, Figures]:
    large = "--config configs/stitch.yaml --data.transitions 1e7 --data.tasks none --trainer.max_steps 500"
    chain = f"{large} --augment.clusters 10000"
    return {"data": fit(f"{large} --config configs/augment/none.yaml"), "cold": fit(chain), "warm": fit(chain)}


CASES = {
    "stitch_large": lambda: cold_and_warm("--config configs/stitch.yaml"),
    "dwsl_umaze": lambda: cold_and_warm("--config configs/state_umaze_dwsl.yaml --trainer.max_steps 1500"),
    "dwsl_large": lambda: cold_and_warm("--config configs/state_large_dwsl.yaml --trainer.max_steps 500"),
    "chain_at_scale": chain_at_scale,
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"unknown cases {sorted(unknown)}; choose from {list(CASES)}")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as os.environ["MGDA_PL_CACHE"]:
            measured = {"machine": {"matmul_gflops": matmul_gflops(), "cores": torch.get_num_threads()}} | CASES[case]()
        rounded = {run: {name: round(value, 2) for name, value in one.items()} for run, one in measured.items()}
        print(case, json.dumps(rounded, indent=1), flush=True)
        figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
        FIGURES.write_text(json.dumps(figures | {case: rounded}, indent=1) + "\n")


if __name__ == "__main__":
    main()
