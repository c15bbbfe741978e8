"""Makes the runs that a study still lacks."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from tqdm.auto import tqdm

from mgda_pl.config_files import expand_arguments
from mgda_pl.errors import UserError, require
from mgda_pl.runs.tracking import WandbSettings
from mgda_pl.study.ledger import Ledger, Run
from mgda_pl.study.plan import Study
from mgda_pl.study.workers import LOG, Workers

SEED_OPTION = {"fit": "--seed_everything", "explore": "--seed"}


def plan_runs(study: Study, extra: Sequence[str], group: str) -> tuple[list[Run], dict[str, Any], WandbSettings]:
    """Every run, seed by seed so that tables fill evenly, the plan that the report reads, and where runs log.

    Each cell's settings are checked here, so a misspelt one stops the study before any run starts.
    """
    check = import_module(f"mgda_pl.cli.{study.command}").check
    runs, cells = [], []
    require(study.cells(), f"{study.title} excludes all of its runs")
    for cell in study.cells():
        try:
            arguments = expand_arguments([*cell.arguments, *extra])
            data_digest, wandb = check(arguments)
        except UserError as error:
            raise UserError(f"{study.title}, for {' '.join(cell.labels.values())}: {error}") from error
        keys = [_key(cell.labels, seed, [study.command, data_digest, *arguments]) for seed in study.seeds]
        for key, seed in zip(keys, study.seeds, strict=True):
            own = [*arguments, f"{SEED_OPTION[study.command]}={seed}", f"--wandb.group={group}"]
            runs.append(Run(key, cell.labels, seed, study.command, own))
        cells.append({"labels": cell.labels, "published": study.published_success(cell.labels), "runs": keys})
    about = {"title": study.title, "budget": study.budget, "command": study.command, "axes": study.axes}
    return (
        sorted(runs, key=lambda run: study.seeds.index(run.seed)),
        about | {"seeds": study.seeds, "cells": cells},
        replace(wandb, group=group),
    )


def _key(labels: dict[str, str], seed: int, settings: list[str]) -> str:
    """Configs count by their contents. Where a run is logged does not change it."""
    settings = [one for one in map(_without_wandb, settings) if one is not None]
    name = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(labels.values())).strip("-").lower()[:60]
    return f"{name}-seed{seed}-{hashlib.sha256(json.dumps([seed, *settings]).encode()).hexdigest()[:10]}"


def _without_wandb(argument: str) -> str | None:
    if not argument.startswith("--config="):
        return None if argument.startswith("--wandb.") else argument
    config = {key: value for key, value in json.loads(argument.removeprefix("--config=")).items() if key != "wandb"}
    return f"--config={json.dumps(config, ensure_ascii=False)}" if config else None


def make_runs(runs: Sequence[Run], ledger: Ledger, open_workers: Callable[[Sequence[Run]], Workers]) -> list[Run]:
    """Returns those that failed. They cost the others nothing."""
    waiting = [run for run in runs if not ledger.collect(run)]
    print(f"{len(runs) - len(waiting)} of {len(runs)} runs are finished already.", flush=True)
    if not waiting:
        return []
    workers, failed, running = open_workers(waiting), [], 0
    try:
        with tqdm(total=len(waiting), desc="Study", unit="run", smoothing=0) as bar:
            while waiting or running:
                while waiting and running < workers.slots:
                    _start(waiting.pop(0), ledger, workers)
                    running += 1
                run, ending = workers.next_ended()
                running -= 1
                bar.update()
                if ledger.collect(run):
                    rate = ledger.finished[run.key].get("success_rate")
                    bar.write(f"{run.name}: {'not evaluated' if rate is None else f'{rate:.1%}'}")
                else:
                    failed.append(run)
                    bar.write(f"{run.name} failed: {_note_failure(run, ledger, ending)}")
    finally:
        workers.stop()
    return failed


def _start(run: Run, ledger: Ledger, workers: Workers) -> None:
    root = ledger.root_of(run.key)
    root.mkdir(parents=True, exist_ok=True)
    # A run that was only interrupted goes on. One that failed may have its checkpoint to blame.
    saved = None if ledger.failure_of(run.key) else ledger.latest(run.key, "last.ckpt")
    (root / "failed.txt").unlink(missing_ok=True)
    workers.start(run, root, [f"--ckpt_path={saved}"] if saved else [])


def _note_failure(run: Run, ledger: Ledger, ending: str) -> str:
    log = ledger.root_of(run.key) / LOG
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines() if log.exists() else []
    reason = f"{lines[-1] if lines else 'no output'} ({ending})"
    log.with_name("failed.txt").write_text(reason, encoding="utf-8")
    return reason
