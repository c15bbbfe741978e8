"""Makes the missing runs of a table, and prints it.

    python benchmarks/run.py TABLE [--jobs N] [--only TEXT] [--print]

Each finished run is a line of benchmarks/results/TABLE.csv, so an interrupted table goes on where it stopped.
"""

import argparse
import csv
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from experiments import TABLES, Run
from filelock import FileLock

from mgda_pl.evaluation.intervals import mean_with_interval

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
FIELDS = ["row", "column", "seed", "success_rate", "episodes", "updates", "data", "tasks", "arguments"]


def train_py(command: str, arguments: list[str], folder: Path, threads: int | None = None) -> dict[str, Any]:
    """Run a command as a user would, and return its results.json."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    line = [sys.executable, "train.py", command, *arguments, "--trainer.default_root_dir", str(folder)]
    finished = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"{shlex.join(line)} failed:\n{finished.stderr[-2000:]}")
    return json.loads(next(folder.glob("*/results.json")).read_text())


def read_table(name: str) -> list[dict[str, str]]:
    file = RESULTS / f"{name}.csv"
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def make(name: str, run: Run) -> None:
    key = (run.row, run.column, str(run.seed))
    if any((line["row"], line["column"], line["seed"]) == key for line in read_table(name)):
        return
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [
            *map(os.path.expandvars, shlex.split(run.arguments)),
            "--seed_everything",
            str(run.seed),
            "--evaluation.every",
            "0",
        ]
        results = {run.row: train_py("fit", arguments, Path(scratch, "fit"), threads=1)}
        checkpoint = str(next(Path(scratch).glob("fit/*/last.ckpt")))
        for row, tasks in run.retests:
            results[row] = train_py("test", ["--ckpt_path", checkpoint, "--data.tasks", tasks], Path(scratch, tasks), 1)
    with (
        FileLock(Path(tempfile.gettempdir(), "mgda-pl-benchmarks.lock")),
        (RESULTS / f"{name}.csv").open("a", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        if not file.tell():
            writer.writerow(FIELDS)
        for row, result in results.items():
            figures = [round(result["success_rate"], 4), result["episodes"], result["updates"]]
            writer.writerow(
                [row, run.column, run.seed, *figures, result["dataset"]["origin"], result["task_set"], run.arguments]
            )
            print(name, row, run.column, run.seed, figures[0], flush=True)


def markdown(name: str) -> str:
    """Success in percent: the mean over seeds, its 95% bootstrap interval, and the number of seeds."""
    rates = defaultdict(list)
    for line in sorted(read_table(name), key=lambda line: int(line["seed"])):
        rates[line["row"], line["column"]].append(100 * float(line["success_rate"]))
    runs = TABLES[name]()
    rows = list(dict.fromkeys(row for run in runs for row in (run.row, *dict(run.retests))))
    columns = list(dict.fromkeys(run.column for run in runs))

    def cell(values: list[float]) -> str:
        if len(values) < 2:
            return f"{values[0]:.1f} (1)" if values else ""
        return "{:.1f} [{:.1f}, {:.1f}] ({})".format(*mean_with_interval(values), len(values))

    lines = [
        ["", *columns],
        ["---"] * (len(columns) + 1),
        *([row, *(cell(rates[row, c]) for c in columns)] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once, one thread each")
    parser.add_argument("--only", default="", help="a regular expression that 'ROW COLUMN SEED' must contain")
    parser.add_argument("--print", action="store_true", help="run nothing")
    options = parser.parse_args()
    runs = [run for run in TABLES[options.table]() if re.search(options.only, f"{run.row} {run.column} {run.seed}")]
    if not options.print:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda run: make(options.table, run), sorted(runs, key=lambda run: run.seed)))
    print(markdown(options.table))


if __name__ == "__main__":
    main()
