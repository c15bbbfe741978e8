"""`test`: evaluate a checkpoint. It needs neither the dataset nor the method's class."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mgda_pl.checkpoint import KEY, read_checkpoint, restore_policy
from mgda_pl.cli.experiment import Experiment
from mgda_pl.errors import require
from mgda_pl.evaluation.callback import EvaluationSettings
from mgda_pl.evaluation.choice import evaluator_for
from mgda_pl.evaluation.rollouts import Evaluator, Rollout, rates_by_task, success_rate
from mgda_pl.evaluation.tasks import MazeTasks
from mgda_pl.run import RunFolder


def run(args: Sequence[str], started: float) -> None:
    experiment = Experiment("test", args)
    require(experiment.config.ckpt_path, "test needs --ckpt_path, such as runs/NAME/last.ckpt")
    checkpoint = read_checkpoint(experiment.config.ckpt_path)
    settings = experiment.evaluation
    evaluator = evaluator_for(checkpoint[KEY], experiment.datamodule.requested_tasks, settings.trust_environment)
    folder = experiment.name_folder(f"{Path(checkpoint[KEY]['dataset']['name']).stem}-test")
    folder.create(experiment.dump_config())
    seconds = {"prepare": time.perf_counter() - started, "train": 0.0}
    evaluate_and_report(checkpoint, evaluator, settings, folder, seconds)


def evaluate_and_report(
    checkpoint: Mapping[str, Any],
    evaluator: Evaluator | None,
    settings: EvaluationSettings,
    folder: RunFolder,
    seconds: Mapping[str, float],
    losses: Mapping[str, float] | None = None,
) -> float | None:
    """Write results.json and the picture, print the result, and return the success rate."""
    about, started = checkpoint[KEY], time.perf_counter()
    rollouts: list[Rollout] = []
    if evaluator:
        episodes = settings.episodes or evaluator.tasks.episodes
        rollouts = evaluator.run(
            restore_policy(checkpoint), episodes, about["seed"] if settings.seed is None else settings.seed
        )
    rate = success_rate(rollouts) if rollouts else None
    folder.write_results(
        {
            "success_rate": rate,
            "tasks": rates_by_task(rollouts),
            "task_set": evaluator.tasks.name if evaluator else None,
            "episodes": len(rollouts),
            "loss": losses,
            "updates": checkpoint["global_step"],
            "seed": about["seed"],
            "method": about["method"],
            "dataset": about["dataset"],
            "seconds": {**seconds, "evaluate": time.perf_counter() - started},
        }
    )
    if evaluator:
        _draw(rollouts, evaluator, folder)
        origin, pixels = about["dataset"]["origin"], about["dataset"].get("pixels")
        seen = f"; from pixels, augmented in {pixels['space']} space" if pixels else ""
        print(f"Success rate: {rate:.1%} over {len(rollouts)} episodes of {evaluator.tasks.name} ({origin} data{seen})")
    if losses:
        print(
            "Held-out loss: {held_out:.4f} (training: {training:.4f}, mean action: {mean_action:.4f})".format(**losses)
        )
    print(f"Run folder: {folder.path}")
    return rate


def _draw(rollouts: list[Rollout], evaluator: Evaluator, folder: RunFolder) -> None:
    from mgda_pl.evaluation.animation import animate
    from mgda_pl.evaluation.plots import plot_rollouts

    if isinstance(evaluator.tasks, MazeTasks):
        plot_rollouts(rollouts, evaluator.tasks, folder.path / "rollouts.png")
    animate(rollouts, evaluator, folder.path / "rollouts.gif")
