"""`collect`: make a built-in dataset, and write it as a Minari dataset."""

from collections.abc import Sequence

from mgda_pl.cli.experiment import Experiment
from mgda_pl.data.minari_writer import write_maze_dataset
from mgda_pl.data.sources import USUAL_TRANSITIONS
from mgda_pl.errors import require
from mgda_pl.mazes import MAZES
from mgda_pl.mazes.collect import maze_dataset
from mgda_pl.mazes.ogbench import OGBenchMaze


def run(args: Sequence[str], started: float) -> None:
    data = Experiment("collect", args).datamodule
    require(data.source in MAZES, f"collect makes one of {', '.join(MAZES)}, not '{data.source}'")
    require(
        data.regenerate or not isinstance(MAZES[data.source], OGBenchMaze),
        "collect makes OGBench data by its recipe, not from the official file: confirm with --data.regenerate true",
    )
    transitions = data.transitions or USUAL_TRANSITIONS
    dataset_id = f"mgda-pl/{data.source}-{transitions}-seed{data.seed}-v0"
    folder = write_maze_dataset(dataset_id, data.source, maze_dataset(data.source, transitions, data.seed))
    print(f"Minari dataset: {dataset_id}\nFolder: {folder}")
