"""The runs behind each table in docs/results.md."""

from collections.abc import Iterable
from dataclasses import dataclass

MAZES = ("umaze", "medium", "large")
METHODS = ("gcsl", "wgcsl", "gofar", "dwsl", "smore")
# Recipes are tuned with seeds from 100 up, on the -tune pairs.
SEEDS = (0, 1, 2, 3, 4)


@dataclass(frozen=True)
class Run:
    row: str
    column: str
    seed: int
    arguments: str
    """For `train.py fit`."""
    retests: tuple[tuple[str, str], ...] = ()
    """Other rows of the table that the same checkpoint fills, each with its tasks."""


def _runs(row: str, column: str, seeds: Iterable[int], arguments: str, **retests: str) -> list[Run]:
    return [Run(row, column, seed, arguments, tuple(retests.items())) for seed in seeds]


def _paper(maze: str, method: str, augmentation: str, updates: int) -> str:
    return (
        f"--config configs/state_{maze}_{method}.yaml --config configs/augment/{augmentation}.yaml "
        f"--trainer.max_steps {updates}"
    )


def dwsl() -> list[Run]:
    return [
        run
        for maze in MAZES
        for augmentation in ("mgda", "none")
        for run in _runs(augmentation, maze, SEEDS[:3], _paper(maze, "dwsl", augmentation, 15_000))
    ]


def methods() -> list[Run]:
    seen = "--data.tasks pointmaze-umaze-seen"
    return [
        run
        for method in METHODS
        for run in _runs(method, "umaze", SEEDS[:3], f"{_paper('umaze', method, 'mgda', 2000)} {seen}")
    ]


def _stitch(dataset: str) -> str:
    if dataset.startswith("ogbench-"):
        name = f"ogbench-pointmaze-{dataset.removeprefix('ogbench-')}-stitch --data.regenerate true"
        return f"--config configs/stitch.yaml --data.dataset {name}"
    return f"--config configs/stitch.yaml --data.dataset pointmaze-{dataset}"


def stitch() -> list[Run]:
    runs = []
    for maze in MAZES:
        far = {} if maze == "umaze" else {"1e6, far pairs": f"pointmaze-{maze}-far"}
        runs += _runs("1e6", maze, SEEDS, _stitch(maze), **far)
    return runs + [
        run for maze in MAZES for run in _runs("1e5", maze, SEEDS, f"{_stitch(maze)} --data.transitions 1e5")
    ]


def ogbench() -> list[Run]:
    return [
        run for size in ("medium", "large", "giant") for run in _runs("stitch", size, SEEDS, _stitch(f"ogbench-{size}"))
    ]


def ablation() -> list[Run]:
    """The whole recipe's row is in the stitch and ogbench tables."""
    both, pushed = ("large", "ogbench-medium"), ("large", "medium")
    changes = {
        "no augmentation": ("--config configs/augment/none.yaml", both),
        "MGDA in place of chain": ("--config configs/augment/mgda.yaml", both),
        "no landmarks": ("--model.landmarks 0", both),
        "uniform rows": ("--data.draw rows", both),
        "no near goals": ("--augment.near_goals 0 --augment.sight 0", both),
        "no velocity swaps": ("--data.velocity_swaps 0", pushed),
    }
    return [
        run
        for row, (change, datasets) in changes.items()
        for dataset in datasets
        for run in _runs(row, dataset, SEEDS, f"{_stitch(dataset)} {change}")
    ]


def reference() -> list[Run]:
    """Needs 10⁵ rows from the authors' collector, as pointmaze-MAZE-reference.npz in $REFERENCE_DATA."""

    def theirs(maze: str) -> str:
        file = f"$REFERENCE_DATA/pointmaze-{maze}-reference.npz"
        return f"--data.dataset {file} --data.goal_columns [0,1] --data.tasks pointmaze-{maze}"

    short_dwsl = _paper("umaze", "dwsl", "mgda", 3000)
    return [
        *(
            run
            for maze in MAZES
            for run in _runs("stitch, their data", maze, SEEDS[:3], f"--config configs/stitch.yaml {theirs(maze)}")
        ),
        *_runs("DWSL with MGDA, their data", "umaze", SEEDS[:3], f"{short_dwsl} {theirs('umaze')}"),
        *_runs("DWSL with MGDA, our data", "umaze", SEEDS[:3], f"{short_dwsl} --data.transitions 1e5"),
    ]


TABLES = {table.__name__: table for table in (stitch, ogbench, ablation, dwsl, methods, reference)}
