"""What a run says of itself is true: when it is resumed, started again by SLURM, or given a setting it cannot use."""

import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from conftest import ROOT, arrays_of, assert_same_weights, random_walks, results_of, weights_of

from mgda_pl import load_policy
from mgda_pl.cache import digest_of
from mgda_pl.cli import main
from mgda_pl.cli.experiment import Experiment
from mgda_pl.methods import GCSL
from mgda_pl.runs.folder import dataset_label
from mgda_pl.runs.hardware import usable_gpus

TINY = "--model.hidden [8] --model.cosine_decay false --data.batch_size 8 --augment SGDA --trainer.max_steps 4"
OWN = f"fit {TINY} --data.dataset logs.npz --data.goal_columns [0,1] --seed_everything 3"
MAZE = "--data.dataset pointmaze-umaze --data.transitions 5000"
RUN_1 = ROOT / "tests/stored/run1"


class Requeued(GCSL):
    def after_update(self, updates):
        if updates == 2 and "SLURM_RESTART_COUNT" not in os.environ:
            signal.raise_signal(signal.SIGUSR1)


def save_logs(file, seed=0):
    np.savez(file, **arrays_of(random_walks([30] * 30, seed, size=3)))


def config_of(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def fitted(folder, line):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        main(line.split())
    (checkpoint,) = folder.glob("runs/*/last.ckpt")
    return checkpoint.rename(folder / "alone.ckpt")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A checkpoint without its config.yaml, trained from a relative path in another working folder."""
    folder = tmp_path_factory.mktemp("own")
    save_logs(folder / "logs.npz")
    return fitted(folder, OWN)


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("maze"), f"fit {TINY} {MAZE} --data.tasks none --seed_everything 3")


def test_a_checkpoint_alone_resumes_its_own_run_also_on_moved_data(cli, own, tmp_path):
    resumed = cli("fit --trainer.max_steps 9 --ckpt_path", own)
    unbroken = cli(f"{OWN} --trainer.max_steps 9 --data.dataset", own.with_name("logs.npz"))
    assert_same_weights(weights_of(resumed), weights_of(unbroken))
    assert config_of(resumed) == config_of(unbroken) | {"ckpt_path": str(own)}
    assert config_of(resumed)["data"]["hold_out"] == 0.05

    moved = shutil.copy(own.with_name("logs.npz"), tmp_path / "moved.npz")
    results = results_of(cli("fit --data.dataset", moved, "--ckpt_path", resumed / "last.ckpt"))
    assert (results["updates"], results["seed"], results["dataset"]["name"]) == (9, 3, str(moved))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("--data.dataset other.npz", "other.npz holds other data"),
        ("--config configs/augment/none.yaml", "trained with SGDA, not NoAugmentation"),
        ("--data.dataset pointmaze-large", "pointmaze-large holds other data"),
        ("--data.goal_columns [1,2]", "goal columns [0, 1], not [1, 2]"),
        ("--data.hold_out 0", "data.hold_out 0.05, not 0"),
        ("--model.learning_rate 0.1", "model.learning_rate 0.002, not 0.1"),
        ("--seed_everything 0", "seed_everything 3, not 0"),
        ("--init_from other.ckpt", "init_from null, not other.ckpt"),
    ],
)
def test_resuming_refuses_what_the_run_was_not_trained_with(cli, own, tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    save_logs("other.npz", seed=1)
    assert cause in cli.fails(f"fit {change} --ckpt_path", own)
    assert not cli.root.exists()


def test_a_run_from_a_trained_policy_says_which_also_once_resumed(cli, own, monkeypatch):
    monkeypatch.chdir(own.parent)
    monkeypatch.setattr("mgda_pl.cli.fit.notes", lambda _: ["A note."])
    started = cli(f"{OWN} --seed_everything 8 --model.learning_rate 1e-9 --init_from", own.name)
    assert cli.output.count("A note.") == 1
    seen = np.random.default_rng(0).normal(size=(9, 3))
    old, new = (load_policy(file)(seen, seen[::-1, :2]) for file in (own, started / "last.ckpt"))
    assert np.abs(new - old).max() < 0.05 * old.std()

    monkeypatch.setattr(GCSL, "start_from", None)
    resumed = cli("fit --trainer.max_steps 5 --ckpt_path", started / "last.ckpt")
    assert results_of(resumed)["init_from"] == {"path": str(own), "digest": digest_of(own)}


PLANTED = {"class_path": "planted.Thing"}


@pytest.mark.parametrize(
    ("settings", "must_be_named"),
    [
        ({"model": "planted.Thing"}, True),
        ({"augment": "mgda_pl.augment.planted.Thing"}, True),
        ({"trainer.callbacks": [PLANTED]}, True),
        ({"trainer.logger": "planted.Thing"}, True),
        ({"evaluation.env": "planted:Thing-v0"}, True),
        ({"evaluation.trust_environment": True}, True),
        ({"trainer.strategy": "planted.Thing", "trainer.profiler": PLANTED, "data.pixels": "planted.Thing"}, False),
        ({"config": "planted.yaml", "model.class_path": "planted.Thing", "wandb.enabled": True}, False),
    ],
)
def test_a_checkpoint_cannot_have_code_imported(cli, own, tmp_path, monkeypatch, settings, must_be_named):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "planted", raising=False)  # another test imports one
    Path("planted.py").touch()
    Path("planted.yaml").write_text("model: planted.Thing")
    checkpoint = torch.load(own)
    checkpoint["callbacks"]["RunRecord"]["settings"] |= settings
    torch.save(checkpoint, "foreign.ckpt")
    if must_be_named:
        assert f"Pass --{next(iter(settings))} again" in cli.fails("fit --ckpt_path foreign.ckpt")
    else:
        assert not config_of(cli("fit --ckpt_path foreign.ckpt"))["wandb"]["enabled"]
    assert "planted" not in sys.modules


def test_a_version_1_run_goes_on_as_it_was(cli, tmp_path):
    was = config_of(RUN_1)
    del was["augment"]["init_args"]["with_postures"], was["model"]["init_args"]["cuda_graph"]  # gone; free to change
    alone = shutil.copy(RUN_1 / "last.ckpt", tmp_path)
    same_command = f"fit --config configs/stitch.yaml {MAZE} --data.tasks none --trainer.max_steps 102 --ckpt_path"
    runs = [
        cli("fit --trainer.max_steps 102 --ckpt_path", RUN_1 / "last.ckpt"),
        cli("fit --config", RUN_1 / "config.yaml", "--trainer.max_steps=102", "--ckpt_path", alone),
        cli(same_command, alone),
    ]
    runs.append(cli(same_command, runs[0] / "last.ckpt"))
    for run in runs:
        assert_same_weights(weights_of(run), weights_of(runs[0]))
        config = config_of(run)
        assert config["format_version"] == 2 and was["data"].items() <= config["data"].items()
        assert was["model"]["init_args"].items() <= config["model"]["init_args"].items()
    assert "data.seed 0" in cli.fails("fit --data.seed 1 --ckpt_path", alone)
    assert "model.hidden [8], not [9]" in cli.fails("fit --model.hidden [9] --ckpt_path", alone)
    assert "data.batch_size 256" in cli.fails("fit --data.batch_size 9 --ckpt_path", RUN_1 / "last.ckpt")


def test_a_version_1_policy_does_not_go_on_in_shifted_coordinates(cli, tmp_path):
    logs = arrays_of(random_walks([100] * 50, size=4))
    shifted = logs["observations"] + np.array([5e5, 5e6, 0, 0])
    np.savez(file := tmp_path / "utm.npz", **logs | {"observations": shifted, "actions": logs["actions"][:, :2]})
    checkpoint = torch.load(RUN_1 / "last.ckpt")
    checkpoint["mgda_pl"]["dataset"] |= {"name": str(file), "origin": "file"}
    torch.save(checkpoint, tmp_path / "old.ckpt")
    assert "their offset" in cli.fails("fit --ckpt_path", tmp_path / "old.ckpt")


def test_a_version_1_policy_goes_on_with_logs_of_a_wrapped_heading(cli, tmp_path):
    logs = arrays_of(random_walks([100] * 50, size=4))
    logs["observations"][:, 2] = 0.1 * np.arange(len(logs["actions"])) % (2 * np.pi)
    np.savez(file := tmp_path / "turns.npz", **logs | {"actions": logs["actions"][:, :2]})
    checkpoint = torch.load(RUN_1 / "last.ckpt")
    checkpoint["mgda_pl"]["dataset"] |= {"name": str(file), "origin": "file", "tasks": None}
    torch.save(checkpoint, tmp_path / "old.ckpt")
    resumed = cli("fit --trainer.max_steps 102 --ckpt_path", tmp_path / "old.ckpt")
    policy = load_policy(resumed / "last.ckpt")
    assert policy.signature.observation.periods[2] and results_of(resumed)["updates"] == 102 and policy.atlas


def test_a_pattern_names_its_run_by_its_folder():
    assert [dataset_label(name) for name in ("a/Logs/*.csv, b.npz", "*.csv", "x/y.npz")] == ["logs", "data", "y"]


def test_a_later_config_format_is_refused(cli, tmp_path):
    (tmp_path / "config.yaml").write_text("format_version: 3")
    assert "upgrade mgda-pl" in cli.fails("fit --config", tmp_path / "config.yaml")


def test_a_requeued_job_goes_on_with_its_own_run_and_no_other_job_does(cli, own, tmp_path, monkeypatch):
    (scontrol := tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, value in {"JOB_ID": "7", "NTASKS": "4", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr("mgda_pl.data.module.BLOCK_UPDATES", 2)
    monkeypatch.chdir(own.parent)
    cli.root.mkdir()
    shutil.copy(own, cli.root / "hpc_ckpt_1.ckpt")
    fit = f"{OWN} --model test_records.Requeued"
    with pytest.raises(SystemExit):
        cli(fit)
    (stopped,) = cli.root.glob("*/last.ckpt")
    assert (tmp_path / "asked").read_text() == "requeue 7\n" and torch.load(stopped)["global_step"] == 2

    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    restarted = cli(fit)
    monkeypatch.setenv("SLURM_JOB_ID", "8")
    other = cli(fit)
    assert (config_of(restarted)["ckpt_path"], config_of(other)["ckpt_path"]) == (str(stopped), None)
    assert_same_weights(weights_of(restarted), weights_of(other))


def test_test_takes_the_seed_and_records_only_what_it_used(cli, maze, monkeypatch):
    seeds = []
    monkeypatch.setattr("mgda_pl.evaluation.outcome.run_on_all_ranks", lambda *given: seeds.append(given[3]) or [])
    monkeypatch.setattr("mgda_pl.evaluation.outcome._draw", lambda *_: None)
    monkeypatch.setattr("mgda_pl.evaluation.outcome._summary", lambda *_: [])
    first = cli(f"test {MAZE} --trainer.accelerator cpu --ckpt_path", maze)
    second = cli("test --config configs/stitch.yaml --seed_everything 0 --ckpt_path", maze)
    cli("test --config", second / "config.yaml")
    assert seeds == [3, 0, 0]
    assert config_of(first)["evaluation"]["seed"] == 3 and config_of(second)["data"] == {
        "tasks": None,
        "goal_radius": None,
    }
    assert not {"model", "augment"} & config_of(second).keys()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("test --data.dataset pointmaze-large", "trained with pointmaze-umaze. Name other tasks with --data.tasks"),
        ("test --data.goal_radius 3", "pointmaze-umaze has its own measure of success"),
        ("test --evaluation.seed 1 --seed_everything 2", "evaluation.seed is 1"),
        ("test --model.hidden [9]", "--model.hidden"),
        ("test --wandb.enabled true", "--wandb.enabled"),
        ("audit --trainer.max_steps 5", "audit does not use --trainer.max_steps"),
        ("inspect --ckpt_path last.ckpt", "inspect does not use --ckpt_path"),
        ("inspect --augment.probability 0.1", "--augment.probability"),
        ("collect --seed_everything 4", "collect does not use --seed_everything"),
        ("dynamics --augment.delta 2", "dynamics does not use --augment.delta"),
        ("dynamics --augment Chain", "dynamics does not use --augment"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(cli, maze, line, cause):
    assert cause in cli.fails(line, *["--ckpt_path", maze] * line.startswith("test"))


def test_what_a_config_holds_for_other_commands_is_named(maze, capsys):
    Experiment("test", f"--config configs/stitch.yaml --config configs/wandb.yaml --ckpt_path {maze}".split())
    assert "of the config: model, augment, data.dataset, wandb.enabled." in capsys.readouterr().err


def test_a_runs_config_serves_the_other_commands(cli):
    folder = cli("inspect --config", RUN_1 / "config.yaml")
    assert config_of(folder)["data"]["transitions"] == 5000 and "max_steps" not in config_of(folder)["trainer"]


@pytest.mark.skipif(not torch.version.cuda or torch.cuda.is_available(), reason="needs CUDA's torch and no driver")
def test_a_card_without_a_usable_driver_means_the_cpu(cli, own, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "_raw_device_count_nvml", lambda: 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.chdir(own.parent)
    assert torch.cuda.is_available()
    main([*OWN.split(), f"--trainer.default_root_dir={cli.root}"])
    assert capsys.readouterr().err.count("Using the CPU, since torch cannot use the GPU: ") == 1
    assert config_of(next(cli.root.iterdir()))["trainer"]["accelerator"] == "cpu"
    assert "no usable GPU" in cli.fails(f"{OWN} --trainer.accelerator cuda")


@pytest.mark.parametrize(
    ("cards", "usable"), [([(6, 1)], 0), ([(8, 6), (7, 0)], 1), ([(7, 5), (13, 0)], 2), ([(9, 0)], 0)]
)
def test_a_card_needs_code_of_its_generation(monkeypatch, cards, usable):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_120", "compute_120"])
    assert usable_gpus() == usable
