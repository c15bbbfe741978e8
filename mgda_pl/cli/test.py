"""`test`: evaluate a checkpoint. It needs neither the dataset nor the method's class."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from mgda_pl.checkpoint import KEY, read_checkpoint, restore_policy
from mgda_pl.cli.experiment import Experiment
from mgda_pl.errors import require
from mgda_pl.evaluation.callback import EvaluationSettings
from mgda_pl.evaluation.rollouts import Evaluator, Rollout, rates_by_task, success_rate
from mgda_pl.evaluation.tasks import find_tasks
from mgda_pl.run import RunFolder


def run(args: Sequence[str], started: float) -> None:
    experiment = Experiment("test", args)
    require(experiment.config.ckpt_path, "test needs --ckpt_path, such as runs/NAME/last.ckpt")
    checkpoint = read_checkpoint(experiment.config.ckpt_path)
    tasks = find_tasks(experiment.datamodule.requested_tasks or checkpoint[KEY]["dataset"]["tasks"])
    require(tasks, "the checkpoint's dataset has no evaluation tasks; name some with --data.tasks")
    assert tasks
    shape = checkpoint[KEY]["policy"]
    tasks.require_sizes(shape["observation_size"], len(shape["goal_columns"]), shape["action_size"])
    folder = experiment.name_folder(f"{tasks.name}-test")
    folder.create(experiment.dump_config())
    seconds = {"prepare": time.perf_counter() - started, "train": 0.0}
    evaluate_and_report(checkpoint, Evaluator(tasks), experiment.evaluation, folder, seconds)


def evaluate_and_report(
    checkpoint: Mapping[str, Any],
    evaluator: Evaluator | None,
    settings: EvaluationSettings,
    folder: RunFolder,
    seconds: Mapping[str, float],
) -> float | None:
    """Write results.json and the picture, print the result, and return the success rate."""
    about, started = checkpoint[KEY], time.perf_counter()
    rollouts: list[Rollout] = []
    if evaluator:
        episodes = settings.episodes or evaluator.tasks.maze.test_episodes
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
            "updates": checkpoint["global_step"],
            "seed": about["seed"],
            "method": about["method"],
            "dataset": about["dataset"],
            "seconds": {**seconds, "evaluate": time.perf_counter() - started},
        }
    )
    if evaluator:
        from mgda_pl.evaluation.plots import plot_rollouts

        plot_rollouts(rollouts, evaluator.tasks, folder.path / "rollouts.png")
        origin = about["dataset"]["origin"]
        print(f"Success rate: {rate:.1%} over {len(rollouts)} episodes of {evaluator.tasks.name} ({origin} data)")
    else:
        print("Not evaluated: there are no tasks for this dataset. Name some with --data.tasks.")
    print(f"Run folder: {folder.path}")
    return rate
