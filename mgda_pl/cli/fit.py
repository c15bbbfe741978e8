"""`fit`: prepare, train, evaluate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.utilities import rank_zero_only

from mgda_pl.cache import digest_of
from mgda_pl.checkpoint import read_checkpoint, restore_policy
from mgda_pl.cli.experiment import DERIVED_STEPS, Experiment
from mgda_pl.errors import UserError, require
from mgda_pl.evaluation.callback import PeriodicEvaluation
from mgda_pl.evaluation.choice import NotEvaluated, check_request, evaluator_for_data
from mgda_pl.evaluation.held_out_loss import held_out_losses
from mgda_pl.evaluation.outcome import evaluate_and_report
from mgda_pl.evaluation.rollouts import Evaluator
from mgda_pl.evaluation.stitching import stitching_score
from mgda_pl.methods import GCSL
from mgda_pl.methods.description import atlas_of, description, notes
from mgda_pl.metrics import log_metrics
from mgda_pl.networks.matmul import cpu_has_bfloat16, gpu_has_bfloat16
from mgda_pl.networks.numpy_policy import NumpyPolicy
from mgda_pl.progress import UpdateBar
from mgda_pl.runs import slurm
from mgda_pl.runs.clock import CpuForecast, Stopwatch
from mgda_pl.runs.folder import RunFolder, dataset_label
from mgda_pl.runs.hardware import KeepFreedMemory, freed_memory_kept
from mgda_pl.runs.metrics_file import MetricsFile
from mgda_pl.runs.ranks import process_group_left
from mgda_pl.runs.record import RunRecord, fingerprint_of
from mgda_pl.runs.saving import LastCheckpoint
from mgda_pl.runs.tracking import Tracker
from mgda_pl.study.identity import Checked

USUAL_HOLD_OUT = 0.05

say = rank_zero_only(print)


def run(args: Sequence[str], started: float) -> None:
    experiment, mark = Experiment("fit", args), slurm.job_mark(args)
    if saved := slurm.earlier_attempt(experiment.root, mark):
        say(f"SLURM started this job again. Going on from {saved}")
        experiment = Experiment("fit", [*args, f"--ckpt_path={saved}"])
    with process_group_left():
        trainer, tracker, folder, results = _fit(experiment, mark, started)
    if trainer.is_global_zero:
        losses = results["loss"]
        final = {"eval/success_rate": results["success_rate"], "eval/held_out_loss": losses and losses["held_out"]}
        final["eval/stitching_score"] = results["stitching_score"]
        log_metrics(trainer, {name: value for name, value in final.items() if value is not None})
        for logger in trainer.loggers:
            logger.save()
        if tracker:
            tracker.finish(folder.path, trainer.global_step, [("task", "success_rate"), *results["tasks"].items()])


def _fit(experiment: Experiment, mark: str, started: float) -> tuple[Trainer, Tracker | None, RunFolder, Any]:
    config, method, data = experiment.config, experiment.model, experiment.datamodule
    evaluator, record = _prepare(experiment)

    labels = _labels(experiment)
    folder = experiment.name_folder("-".join(labels.values()), mark)
    stopwatch, checkpoints = Stopwatch(), LastCheckpoint(folder, config.checkpoint_every)
    callbacks: list[Callback] = [experiment.augmentation, record, KeepFreedMemory(), stopwatch]
    callbacks.append(LambdaCallback(on_fit_start=lambda *_: _say_all(notes(method))))
    # Made now, so that a save on a signal need not wait for it.
    callbacks.append(LambdaCallback(on_fit_start=lambda *_: atlas_of(data)))
    callbacks += [CpuForecast()] * (config.trainer.accelerator == "cpu" and _convolves(experiment))
    if evaluator:
        callbacks.append(PeriodicEvaluation(evaluator, experiment.evaluation))
    if config.trainer.enable_progress_bar is not False:
        callbacks.append(UpdateBar())
    tracker = _tracker(experiment, folder, labels)
    callbacks += [*filter(None, [tracker]), checkpoints]
    # Lightning resumes any hpc_ckpt file in its root, so its root is the run's own, new folder.
    trainer = experiment.make_trainer(callbacks, [MetricsFile(folder.path)], default_root_dir=folder.path)
    _train(experiment, trainer, folder, tracker)
    checkpoints.save(trainer)

    seconds = {"prepare": stopwatch.started - started, "train": stopwatch.stopped - stopwatch.started}
    about = description(method) | {"updates": trainer.global_step, "init_from": record.init_from}
    losses, policy = held_out_losses(method), method.numpy_policy()
    if trainer.is_global_zero:
        about["stitching_score"] = None if evaluator else stitching_score(policy, data)
        _draw_headings(policy, folder)
    results = evaluate_and_report(about, policy, evaluator, experiment.evaluation, folder, seconds, losses)
    return trainer, tracker, folder, results


def _draw_headings(policy: NumpyPolicy, folder: RunFolder) -> None:
    if policy.atlas and policy.network.architecture.order == "heading":
        from mgda_pl.evaluation.route_plot import plot_route, remote_goal

        title = "The navigator's headings, for a remote goal"
        folder.write("headings.png", lambda file: plot_route(policy, None, remote_goal(policy), title, file))


def _prepare(experiment: Experiment) -> tuple[Evaluator | None, RunRecord]:
    """Read the data, settle what depends on it, and refuse whatever would make the run's record false."""
    config, data, resumed = experiment.config, experiment.datamodule, experiment.resumed
    check_request(data.requested_tasks, experiment.evaluation)
    if resumed:
        resumed.require_same_data(data)
    init_from = resumed.record.init_from if resumed else _start_from_policy(experiment)
    _say_all(data.dataset.repairs)
    evaluator = _evaluator(experiment)
    experiment.model.meet(data)
    if data.locates:
        data.trained_locator = restore_policy(resumed.checkpoint).network.locator if resumed else None
        with freed_memory_kept():
            _ = data.trajectories
    if config.trainer.max_steps == DERIVED_STEPS:
        experiment.settle("trainer.max_steps", experiment.model.updates_for(data))
    if config.trainer.precision is None and _gains_from_bfloat16(experiment):
        experiment.settle("trainer.precision", "bf16-mixed")
    record = RunRecord(experiment.settings, fingerprint_of(data), str(Path.cwd()), init_from)
    if resumed:
        require(
            resumed.updates <= config.trainer.max_steps,
            f"the checkpoint has had {resumed.updates:,} updates; raise trainer.max_steps to go on",
        )
        record.first_format = resumed.record.first_format
        if not resumed.record.is_whole:
            say("The checkpoint holds few of its run's settings. The rest are taken from this command.")
        if resumed.record.settings.get("wandb.enabled") and not experiment.wandb.enabled:
            say("The run logged to W&B. It goes on there only with --wandb.enabled true.")
    return evaluator, record


def _say_all(lines: Sequence[str]) -> None:
    for line in lines:
        say(line)


def check(args: Sequence[str]) -> Checked:
    """For a study: refuse bad settings without reading the data."""
    experiment = Experiment("fit", args)
    data, start = experiment.datamodule, experiment.config.init_from
    check_request(data.requested_tasks, experiment.evaluation)
    files = {"data": data.source.digest()}
    if start:
        read_checkpoint(start)
        files["init_from"] = digest_of(Path(start).expanduser())
    return Checked(experiment.settings, experiment.wandb, files)


def _start_from_policy(experiment: Experiment) -> dict[str, str] | None:
    """Returns the record of which checkpoint that was."""
    if not experiment.config.init_from:
        return None
    path = Path(experiment.config.init_from).expanduser().absolute()
    checkpoint = read_checkpoint(path)
    experiment.model.start_from(checkpoint)
    return {"path": str(path), "digest": digest_of(path)}


def _train(experiment: Experiment, trainer: Trainer, folder: RunFolder, tracker: Tracker | None) -> None:
    resume_from = experiment.resumed.file if experiment.resumed else None
    try:
        if trainer.is_global_zero:
            folder.create(experiment.dump_config())
            if tracker:
                trainer.loggers = [*trainer.loggers, tracker.start()]
        trainer.fit(experiment.model, datamodule=experiment.datamodule, ckpt_path=resume_from, weights_only=True)
    except UserError:
        if not trainer.global_step:  # refused while preparing: the folder holds only the config
            folder.discard()
        raise


def _evaluator(experiment: Experiment) -> Evaluator | None:
    data = experiment.datamodule
    try:
        return evaluator_for_data(data, experiment.evaluation)
    except NotEvaluated as reason:
        say(f"The policy will not be evaluated: {reason}.")
        # Turning evaluation off must not change what is learned.
        is_turned_off = data.requested_tasks and (data.dataset.tasks or data.dataset.environment)
        is_settled = experiment.resumed and experiment.resumed.record.fingerprint
        if data.hold_out is None and not (is_turned_off or is_settled):
            experiment.settle("data.hold_out", USUAL_HOLD_OUT)
        return None


def _labels(experiment: Experiment) -> dict[str, str]:
    return {
        "dataset": dataset_label(experiment.datamodule.source.name),
        "method": type(experiment.model).__name__.lower(),
        "augmentation": experiment.augmentation.name,
    }


def _convolves(experiment: Experiment) -> bool:
    return experiment.datamodule.feeds_pixels and experiment.model.encoder != "small"


def _gains_from_bfloat16(experiment: Experiment) -> bool:
    """Where it is native, faster, and measured to learn as well: convolutions and, on a CPU, the recipe's travel."""
    method, data = experiment.model, experiment.datamodule
    travels = type(method) is GCSL and method.levels == 2 and data.signature.observes_goal and not data.scene
    if experiment.config.trainer.accelerator == "cpu":
        return cpu_has_bfloat16() and (travels or _convolves(experiment))
    return data.feeds_pixels and method.encoder == "paper" and gpu_has_bfloat16()


def _tracker(experiment: Experiment, folder: RunFolder, labels: dict[str, str]) -> Tracker | None:
    if not experiment.wandb.enabled:
        return None
    config, resumed = yaml.safe_load(experiment.dump_config()), experiment.resumed
    return Tracker(
        experiment.wandb, folder.path, config, labels, Tracker.stored_id(resumed.checkpoint) if resumed else None
    )
