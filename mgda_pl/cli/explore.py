"""`explore`: discover the goals that a simulator can reach."""

import json
import re
import time
from argparse import ArgumentError
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import faiss
import yaml
from jsonargparse import ArgumentParser
from tqdm.auto import tqdm

from mgda_pl.agme.exploration import Exploration
from mgda_pl.agme.performance import Goals, cells_covered, draw_goals, goals_reached
from mgda_pl.agme.plots import plot_gallery, plot_outcomes
from mgda_pl.agme.repertoire import FILE, Repertoire
from mgda_pl.agme.rollouts import save_rollouts
from mgda_pl.agme.scenarios import EnvironmentScenario, Scenario, make_scenario
from mgda_pl.agme.settings import GoalSettings, ScenarioSettings, SearchSettings
from mgda_pl.cli import COMMANDS
from mgda_pl.cli.parsing import plainest_message, refuse_empty_values
from mgda_pl.config_files import expand_arguments
from mgda_pl.errors import UserError, require, require_non_negative
from mgda_pl.runs.folder import RunFolder, sole_use
from mgda_pl.runs.metrics_file import MetricsFile
from mgda_pl.runs.saving import StopRequest
from mgda_pl.runs.tracking import Tracker, WandbSettings

SAVE_SECONDS = 30
# What decides the trials. The rest may change when an exploration goes on.
DECIDING = ("explorer", "seed", "scenario", "search")


def _parse(args: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The settings as objects, and as plain values."""
    parser = ArgumentParser(prog="mgda-pl explore", description=COMMANDS["explore"], exit_on_error=False)
    parser.add_argument("--config", action="config", help="Such as configs/agme/arm_state.yaml.")
    parser.add_argument("--explorer", type=Literal["agme", "babbling", "random"], default="agme")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--rollouts", type=int, default=1000, help="The most trials saved as a Minari dataset.")
    parser.add_argument(
        "--output", type=str | None, help="The folder; the same one resumes. Default: a new one in runs."
    )
    groups = {"scenario": ScenarioSettings, "search": SearchSettings, "goals": GoalSettings, "wandb": WandbSettings}
    for name, kind in groups.items():
        parser.add_argument(f"--{name}", type=kind, default=kind())
    try:
        parsed = parser.parse_args(expand_arguments(args))
        refuse_empty_values(parser, parsed)
        return parser.instantiate(parsed), yaml.safe_load(parser.dump(parsed, skip_unset=False))
    except (ArgumentError, ValueError) as error:
        raise UserError(plainest_message(error)) from error


def check(args: Sequence[str]) -> tuple[str, WandbSettings]:
    """For a study: refuse bad settings."""
    settings = _parse(args)[0]
    Exploration(make_scenario(settings.scenario), settings.explorer, settings.search, settings.trials, settings.seed)
    return "", settings.wandb


def run(args: Sequence[str], started: float) -> None:
    settings, plain = _parse(args)
    require_non_negative(rollouts=settings.rollouts)
    faiss.omp_set_num_threads(1)  # a single query cannot use more, and waking them costs more than it does
    scenario = make_scenario(settings.scenario)
    exploration = Exploration(scenario, settings.explorer, settings.search, settings.trials, settings.seed)
    goals = draw_goals(scenario, settings.goals, settings.seed)
    labels = {"scenario": f"{scenario.name} {settings.scenario.outcome}", "explorer": settings.explorer}
    folder = RunFolder(Path("runs"), re.sub(r"\W+", "-", "-".join(labels.values())).lower())
    if settings.output:
        folder.path = Path(settings.output).expanduser().absolute()

    with sole_use(folder.path):
        about = {name: plain[name] for name in DECIDING}
        _resume(exploration, folder, about)
        folder.write_text("config.yaml", yaml.safe_dump(plain | {"output": None}, sort_keys=False))
        began = time.perf_counter()
        _explore(exploration, folder, about, goals)
        seconds = {"prepare": began - started, "explore": time.perf_counter() - began}
        tracker = Tracker(settings.wandb, folder.path, plain, labels) if settings.wandb.enabled else None
        repertoire = exploration.repertoire(about)
        if settings.rollouts and isinstance(scenario, EnvironmentScenario):
            save_rollouts(scenario, repertoire, settings.rollouts, folder.path / "rollouts")
            print(f"To learn a closed-loop policy: fit --data.dataset {folder.path / 'rollouts'}")
        _report(scenario, repertoire, goals, folder, seconds, tracker)


def _resume(exploration: Exploration, folder: RunFolder, about: dict[str, Any]) -> None:
    if not (folder.path / FILE).exists():
        others = [file.name for file in folder.path.iterdir() if not file.name.startswith(".")]
        # A run that was stopped before its first trial leaves its config alone.
        is_unused = not others or (others == ["config.yaml"] and (folder.path / ".exploring").exists())
        require(is_unused, f"{folder.path} holds other files; name a new folder with --output")
        (folder.path / ".exploring").touch()
        return
    stored = Repertoire.load(folder.path)
    for name, value in json.loads(json.dumps(about)).items():
        require(stored.about[name] == value, f"{folder.path} was explored with another {name}; name a new --output")
    exploration.restore(stored)


def _explore(exploration: Exploration, folder: RunFolder, about: dict[str, Any], goals: Goals | None) -> None:
    stop, saved_at = StopRequest(), time.monotonic()
    stop.listen()
    try:
        for _ in tqdm(range(exploration.done, exploration.trials), "Exploring", unit="trial", mininterval=1):
            exploration.step()
            if goals and exploration.done == 1:
                shapes = goals.seen.shape[1:], exploration.arrays["outcomes"].shape[1:]
                require(shapes[0] == shapes[1], "the goals have shape {}, and the outcomes {}".format(*shapes))
            if stop.signal_number:
                print(f"\nStopped after {exploration.done:,} trials. To go on, use --output {folder.path}")
                raise SystemExit(128 + stop.signal_number)
            if time.monotonic() - saved_at > SAVE_SECONDS:
                exploration.repertoire(about).save(folder.path / FILE)
                saved_at = time.monotonic()
    except UserError as error:
        kept = f". The {exploration.done:,} trials so far are kept in {folder.path}" * bool(exploration.done)
        raise UserError(f"{error}, at trial {exploration.done + 1:,}{kept}") from error
    finally:
        if exploration.done:
            exploration.repertoire(about).save(folder.path / FILE)
            (folder.path / ".exploring").unlink(missing_ok=True)
        stop.close()


def _report(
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
