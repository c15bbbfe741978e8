"""`test`: evaluate a checkpoint. It needs neither the dataset nor the method's class."""

import time
from collections.abc import Sequence
from pathlib import Path

from mgda_pl.checkpoint import KEY, read_checkpoint, restore_policy
from mgda_pl.cli.experiment import Experiment
from mgda_pl.errors import require
from mgda_pl.evaluation.choice import evaluator_for
from mgda_pl.evaluation.outcome import evaluate_and_report


def run(args: Sequence[str], started: float) -> None:
    experiment = Experiment("test", args)
    require(experiment.config.ckpt_path, "test needs --ckpt_path, such as runs/NAME/last.ckpt")
    checkpoint, settings = read_checkpoint(experiment.config.ckpt_path), experiment.evaluation
    about = checkpoint[KEY] | {"updates": checkpoint["global_step"]}
    evaluator = evaluator_for(about, experiment.datamodule.requested_tasks, settings.trust_environment)
    folder = experiment.name_folder(f"{Path(about['dataset']['name']).stem[:80]}-test")
    folder.create(experiment.dump_config())
    seconds = {"prepare": time.perf_counter() - started, "train": 0.0}
    evaluate_and_report(about, restore_policy(checkpoint), evaluator, settings, folder, seconds)
