"""Compares the built-in datasets with those in $REFERENCE_DATA, from the authors' collector."""

import os
from pathlib import Path

import numpy as np

from mgda_pl.mazes import MAZES
from mgda_pl.mazes.collect import maze_dataset

print(
    "| | Data | Mean steps | Median | One-step episodes | Mean speed | Cell visits differ by |\n" + "| --- " * 7 + "|"
)
for size in ("umaze", "medium", "large"):
    maze = MAZES[f"pointmaze-{size}"]
    theirs = np.load(Path(os.environ["REFERENCE_DATA"], f"{maze.name}-reference.npz"))
    visits = []
    for source, arrays in (("theirs", theirs), ("ours", maze_dataset(maze.name, 10**6, 0))):
        states, steps = arrays["observations"], np.diff(np.flatnonzero(arrays["terminals"]), prepend=-1) - 1
        visits.append(np.zeros(maze.layout.walls.shape))
        np.add.at(visits[-1], maze.layout.cells_at(states[:, :2]), 1 / len(states))
        difference = f"{np.abs(visits[0] - visits[1]).sum() / 2:.1%}" if source == "ours" else ""
        lengths = f"{steps.mean():.1f} | {np.median(steps):.0f} | {(steps == 1).mean():.0%}"
        print(f"| {size} | {source} | {lengths} | {np.linalg.norm(states[:, 2:], axis=1).mean():.2f} | {difference} |")
