"""Scores a finished exploration, and writes its results, curves and pictures."""

import time

from mgda_pl.agme.performance import Goals, cells_covered, goals_reached
from mgda_pl.agme.plots import plot_gallery, plot_outcomes
from mgda_pl.agme.repertoire import Repertoire
from mgda_pl.agme.scenarios import Scenario
from mgda_pl.runs.folder import RunFolder
from mgda_pl.runs.metrics_file import MetricsFile
from mgda_pl.runs.tracking import Tracker


def report(
    scenario: Scenario,
    repertoire: Repertoire,
    goals: Goals | None,
    folder: RunFolder,
    seconds: dict[str, float],
    tracker: Tracker | None,
) -> None:
    started, trials = time.perf_counter(), len(repertoire)
    reached = goals_reached(scenario, repertoire, goals) if goals else {}
    cells = cells_covered(repertoire, goals.threshold if goals else None)
    curves = {step: {"explore/cells": float(count)} for step, count in cells.items()}
    for step, hits in reached.items():
        curves[step]["eval/success_rate"] = float(hits.mean())
    metrics = MetricsFile(folder.path)
    metrics.file.unlink(missing_ok=True)
    for logger in [metrics, *([tracker.start()] if tracker else [])]:
        for step, values in curves.items():
            logger.log_metrics(values, step)

    folder.write("outcomes.png", lambda file: plot_outcomes(repertoire, cells, goals, reached, file))
    if repertoire.arrays["outcomes"].dtype == "uint8":
        folder.write("gallery.png", lambda file: plot_gallery(repertoire, file))
    rate = curves[trials].get("eval/success_rate")
    results = {
        "success_rate": rate,
        "goals": len(goals.true) if goals else 0,
        "threshold": goals.threshold if goals else None,
        "trials": trials,
        "cells": cells[trials],
        **{name: repertoire.about[name] for name in ("explorer", "seed")},
    }
    folder.write_results(results | {"seconds": seconds | {"evaluate": time.perf_counter() - started}})
    if goals:
        print(f"Success rate: {rate:.1%} of {len(goals.true)} goals, after {trials:,} trials")
    else:
        print(
            f"{cells[trials]:,} cells reached. For a success rate, pass --goals.threshold, and --goals.file if need be."
        )
    print(f"Run folder: {folder.path}")
    if tracker:
        tracker.finish(folder.path, trials, [list(results), list(results.values())])
