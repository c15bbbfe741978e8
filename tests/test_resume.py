import os
import resource
import signal
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import (
    AUGMENTATIONS,
    METHODS,
    SMALL_MODEL,
    UNEVALUATED,
    assert_same_weights,
    logged,
    results_of,
    start,
    weights_of,
)

from mgda_pl.mazes import collect
from mgda_pl.methods import GCSL


class Signalled(GCSL):
    number = signal.SIGTERM

    def after_update(self, updates):
        if updates == 150:
            assert list(logged(Path(self.logger.log_dir), "train/loss")) == [100], "metrics are on disk as they come"
            signal.raise_signal(self.number)


@pytest.mark.parametrize(("method", "augmentation"), list(product(METHODS, AUGMENTATIONS)))
def test_a_resumed_run_ends_like_an_unbroken_one(cli, monkeypatch, method, augmentation):
    monkeypatch.setattr("mgda_pl.data.module.BLOCK_UPDATES", 16)
    fit = (
        f"fit --config configs/state_umaze_{method}.yaml --config configs/augment/{augmentation}.yaml --data.tasks none"
    )
    fit += " --data.transitions 5000 --data.batch_size 8 --model.hidden [8] --model.cosine_decay false"
    fit += f" {SMALL_MODEL}" * (augmentation == "mgda")
    first = cli(f"{fit} --trainer.max_steps 23 --seed_everything 5")
    before = {file: file.read_bytes() for file in first.iterdir()}
    resumed = cli(f"{fit} --trainer.max_steps 43 --ckpt_path", first / "last.ckpt")
    assert_same_weights(weights_of(resumed), weights_of(cli(f"{fit} --trainer.max_steps 43 --seed_everything 5")))
    assert (results_of(resumed)["updates"], results_of(resumed)["seed"]) == (43, 5)
    assert before == {file: file.read_bytes() for file in first.iterdir()}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_first_and_the_schedule_goes_on(cli, monkeypatch, number):
    fit = f"{UNEVALUATED} --model test_resume.Signalled --model.cosine_decay true --trainer.max_steps 300"
    monkeypatch.setattr(Signalled, "number", number)
    handler = signal.getsignal(number)
    with pytest.raises(SystemExit) as stop:
        cli(fit)
    assert stop.value.code == 128 + number and signal.getsignal(number) == handler
    (checkpoint,) = cli.root.glob("*/last.ckpt")
    assert torch.load(checkpoint)["global_step"] == 200
    resumed = cli(f"{fit} --ckpt_path", checkpoint)
    monkeypatch.setattr(Signalled, "number", signal.SIGCONT)
    assert_same_weights(weights_of(resumed), weights_of(cli(fit)))


def test_a_run_that_was_killed_while_evaluating_only_evaluates(cli):
    first = cli(UNEVALUATED)
    again = cli(f"{UNEVALUATED} --data.tasks pointmaze-umaze --ckpt_path", first / "last.ckpt")
    assert_same_weights(weights_of(first), weights_of(again))
    assert (results_of(again)["updates"], results_of(again)["episodes"]) == (20, 2)


def test_a_kill_loses_one_interval_at_most(cli, tmp_path):
    fit = f"{UNEVALUATED} --checkpoint_every 100 --trainer.log_every_n_steps 10"
    process = start(f"{fit} --trainer.max_steps 1e6 --trainer.default_root_dir", tmp_path / "killed")
    while not list(tmp_path.glob("killed/*/last.ckpt")):
        assert process.poll() is None
        time.sleep(0.3)
    process.kill()
    process.communicate()
    (checkpoint,) = tmp_path.glob("killed/*/last.ckpt")
    saved = torch.load(checkpoint)["global_step"]
    assert max(logged(checkpoint.parent, "train/loss")) - saved <= 100
    fit += f" --trainer.max_steps {saved + 30}"
    assert_same_weights(weights_of(cli(f"{fit} --ckpt_path", checkpoint)), weights_of(cli(fit)))


def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(cli, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(self, updates):
        if updates == 150:
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))

    monkeypatch.setattr(Signalled, "after_update", fill_disk)
    try:
        message = cli.fails(
            f"{UNEVALUATED} --model test_resume.Signalled --trainer.max_steps 300 --checkpoint_every 100"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (folder,) = cli.root.iterdir()
    assert "last.ckpt" in message
    assert sorted(os.listdir(folder)) == ["config.yaml", "last.ckpt", "metrics.csv"]  # noqa: PTH208
    assert torch.load(folder / "last.ckpt")["global_step"] == 100


def test_a_stopped_collection_goes_on_to_the_same_data(fresh_cache, monkeypatch):
    make, made = collect._collect_chunk, []

    def stop_once(name, seed, number):
        made.append(number)
        if made == [0, 1, 2]:
            raise KeyboardInterrupt
        return make(name, seed, number)

    wanted = collect.collect("pointmaze-umaze", 8000, 1)
    monkeypatch.setattr(collect, "_collect_chunk", stop_once)
    with pytest.raises(KeyboardInterrupt):
        collect.maze_dataset("pointmaze-umaze", 8000, 1)
    np.testing.assert_equal(collect.maze_dataset("pointmaze-umaze", 8000, 1), wanted)
    assert made[:5] == [0, 1, 2, 2, 3]
    assert not list(fresh_cache.rglob(".chunks*"))
