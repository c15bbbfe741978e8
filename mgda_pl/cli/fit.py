"""`fit`: prepare, train, evaluate."""

from collections.abc import Sequence
from pathlib import Path

import yaml
from lightning import Callback
from lightning.pytorch.loggers import CSVLogger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from mgda_pl.checkpoint import read_checkpoint
from mgda_pl.cli.experiment import Experiment
from mgda_pl.cli.test import evaluate_and_report
from mgda_pl.errors import UserError, require
from mgda_pl.evaluation.callback import PeriodicEvaluation
from mgda_pl.evaluation.choice import NotEvaluated, evaluator_for_data
from mgda_pl.evaluation.held_out_loss import held_out_losses
from mgda_pl.evaluation.rollouts import Evaluator
from mgda_pl.methods import Method
from mgda_pl.metrics import log_metrics
from mgda_pl.progress import UpdateBar
from mgda_pl.run import LastCheckpoint, RunFolder, Stopwatch

USUAL_HOLD_OUT = 0.05


def run(args: Sequence[str], started: float) -> None:
    experiment = Experiment("fit", args)
    config, data, method = experiment.config, experiment.datamodule, experiment.model
    require(isinstance(method, Method), "fit needs a method: pass a config, such as --config configs/stitch.yaml")
    resume_from = _checked_resume_path(config.ckpt_path, config.trainer.max_steps)
    evaluator = _evaluator(experiment)

    augmentation = type(experiment.augmentation).__name__
    folder = experiment.name_folder(f"{Path(data.source).stem}-{type(method).__name__}-{augmentation}".lower())
    stopwatch, checkpoints = Stopwatch(), LastCheckpoint(folder, config.checkpoint_every)
    callbacks: list[Callback] = [experiment.augmentation, stopwatch, checkpoints]
    if evaluator:
        callbacks.append(PeriodicEvaluation(evaluator, experiment.evaluation))
    if config.trainer.enable_progress_bar is not False:
        callbacks.append(UpdateBar())
    wandb = _wandb_logger(experiment, folder)
    # Its usual interval looks for steps that end in 99, and would hold every row back until the end.
    csv = CSVLogger(folder.path, name="", version="", flush_logs_every_n_steps=1)
    trainer = experiment.make_trainer(callbacks, [csv, wandb] if wandb else [csv])
    if trainer.is_global_zero:
        folder.create(experiment.dump_config())

    try:
        if wandb:
            _start_wandb(wandb)
        trainer.fit(method, datamodule=data, ckpt_path=resume_from, weights_only=True)
    except UserError:
        if not trainer.global_step:  # refused while preparing: the folder holds only the config
            folder.discard()
        raise
    checkpoints.save(trainer)
    if not trainer.is_global_zero:
        return
    seconds = {"prepare": stopwatch.started - started, "train": stopwatch.stopped - stopwatch.started}
    # From the file, so that the result is exactly what `test` and `load_policy` give.
    checkpoint = read_checkpoint(folder.path / "last.ckpt")
    rate = evaluate_and_report(
        checkpoint, evaluator, experiment.evaluation, folder, seconds, held_out_losses(data, method.policy)
    )
    if rate is not None:
        log_metrics(trainer, {"eval/success_rate": rate})
    for logger in trainer.loggers:
        logger.save()
    if wandb:
        if rate is not None:
            wandb.log_image("eval/rollouts", [str(folder.path / "rollouts.png")], step=trainer.global_step)
        wandb.experiment.finish()


def _evaluator(experiment: Experiment) -> Evaluator | None:
    data = experiment.datamodule
    try:
        return evaluator_for_data(data, experiment.evaluation.trust_environment)
    except NotEvaluated as reason:
        rank_zero_only(print)(f"The policy will not be evaluated: {reason}.")
        if data.hold_out is None and not (data.requested_tasks and (data.dataset.tasks or data.dataset.environment)):
            data.hold_out = USUAL_HOLD_OUT
        return None


def _checked_resume_path(path: str | None, max_steps: int) -> Path | None:
    if path is None:
        return None
    done = read_checkpoint(path)["global_step"]
    require(done < max_steps, f"the checkpoint has had {done:,} updates already; raise trainer.max_steps to go on")
    return Path(path).expanduser()


def _wandb_logger(experiment: Experiment, folder: RunFolder) -> WandbLogger | None:
    settings = experiment.wandb
    if not settings.enabled:
        return None
    return WandbLogger(
        name=folder.path.name,
        save_dir=folder.path,
        project=settings.project,
        entity=settings.entity,
        offline=settings.offline,
        config=yaml.safe_load(experiment.dump_config()),
    )


def _start_wandb(logger: WandbLogger) -> None:
    import wandb

    try:
        logger.experiment  # noqa: B018 (the first use starts the run)
    except wandb.Error as error:
        raise UserError(
            f"W&B did not start ({error}). Log in with `wandb login`, or pass --wandb.offline true"
        ) from error
