from itertools import product
from pathlib import Path

import pytest

from mgda_pl.cli.experiment import Experiment
from mgda_pl.config_files import SHIPPED_CONFIGS, read_config
from mgda_pl.errors import UserError

# MGDA's Table 3, in thousands of updates for Umaze, Medium and Large.
UPDATES = {
    "gcsl": (30, 50, 80),
    "wgcsl": (30, 50, 80),
    "gofar": (30, 45, 24),
    "dwsl": (80, 50, 64),
    "smore": (20, 50, 80),
}
MAZES = ("umaze", "medium", "large")


def experiment(line):
    return Experiment("fit", line.split())


@pytest.mark.parametrize(("maze", "method"), list(product(MAZES, UPDATES)))
def test_paper_configs(maze, method):
    run, size = experiment(f"--config configs/state_{maze}_{method}.yaml"), MAZES.index(maze)
    model, data, augmentation = run.model, run.datamodule, run.augmentation
    assert type(model).__name__.lower() == method
    assert run.config.trainer.max_steps == 1000 * UPDATES[method][size]
    assert model.hidden == ([512, 512] if size else [256, 256, 256])
    assert (model.learning_rate, model.cosine_decay) == ((3e-4, True) if method == "smore" else (5e-4, False))
    assert not (model.standardise or model.landmarks or data.pixels.renderer)
    assert data.batch_size == (512 if size and (maze, method) != ("large", "gofar") else 256)
    assert (data.source.name, data.clusters, data.goal_radius, data.draw) == (
        f"pointmaze-{maze}",
        20 * 2**size,
        0.5,
        "rows",
    )
    assert (type(augmentation).__name__, augmentation.probability, augmentation.delta) == ("MGDA", 0.5, 0.5)
    assert (augmentation.dynamics.cap, augmentation.dynamics.slack_weight) == (2, 1)
    if method == "dwsl":
        assert (model.bins, model.stride) == (100 + 50 * size, 3)


@pytest.mark.parametrize(("maze", "method"), list(product(MAZES, UPDATES)))
def test_paper_configs_for_images(maze, method):
    run = experiment(f"--config configs/vision_{maze}_{method}.yaml")
    model, data, is_small = run.model, run.datamodule, maze == "umaze" or method == "wgcsl"
    assert (type(model).__name__.lower(), model.encoder, model.learning_rate) == (method, "paper", 3e-4)
    assert run.config.trainer.max_steps == (45_000 if (maze, method) == ("umaze", "wgcsl") else 80_000)
    assert model.hidden == ([256, 256, 256] if is_small else [512, 512])
    assert data.batch_size == (256 if is_small or (maze, method) == ("large", "gofar") else 512)
    assert (data.source.name, data.pixels.renderer, data.pixels.frames, data.pixels.shift) == (
        f"pointmaze-{maze}",
        "torch",
        2,
        0,
    )
    assert (run.augmentation.name, run.augmentation.delta) == ("mgda", 0.5)


def test_the_recipe_lies_under_settings_that_name_no_method():
    run = experiment("--model.hidden [7] --config configs/augment/sgda.yaml")
    assert (run.model.hidden, run.model.landmarks, run.augmentation.name) == ([7], None, "sgda")


def test_the_example_sweep_makes_valid_command_lines():
    sweep = read_config(SHIPPED_CONFIGS / "sweep.yaml")
    values = [f"--{name}={one.get('min') or one['values'][0]}" for name, one in sweep["parameters"].items()]
    run = Experiment("fit", [*sweep["command"][3:-1], *values])
    assert (run.model.landmarks, run.augmentation.progress, run.wandb.enabled) == (48, 0.5, True)


@pytest.mark.parametrize(
    ("overlay", "kind", "probability"),
    [
        ("none", "NoAugmentation", 0),
        ("sgda", "SGDA", 0.5),
        ("tgda", "TGDA", 0.5),
        ("mgda", "MGDA", 0.5),
        ("chain", "Chain", 0.8),
    ],
)
@pytest.mark.parametrize("base", ["state_large_smore", "stitch"])
def test_an_overlay_swaps_the_augmentation_and_inherits_none_of_its_settings(base, overlay, kind, probability):
    run = experiment(
        f"--config configs/{base}.yaml --config configs/augment/{overlay}.yaml --config configs/wandb.yaml"
    )
    assert (type(run.augmentation).__name__, run.augmentation.probability) == (kind, probability)
    assert run.datamodule.source.name == "pointmaze-large" and run.wandb.enabled


def test_configs_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(
        "config: [configs/state_large_dwsl.yaml, configs/augment/chain.yaml]\nseed_everything: 4"
    )
    run = experiment("--config=mine.yaml --data.transitions 1e5")
    assert (run.model.bins, run.augmentation.probability, run.datamodule.source.transitions) == (200, 0.8, 100_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    file = tmp_path / "réglages 1.yaml"
    text = "model:\n  class_path: DWSL\n  init_args: {learning_rate: 1e-3}\n"
    text += "data:\n  transitions: 1e6\n  dataset: données 🙂.npz\n"
    file.write_text(text + "trainer: {max_steps: 1.5E+4}\n", encoding=encoding, newline="\r\n")
    run = Experiment("fit", ["--config", str(file)])
    assert (run.model.learning_rate, run.datamodule.source.transitions, run.config.trainer.max_steps) == (
        1e-3,
        10**6,
        15_000,
    )
    assert run.datamodule.source.name == "données 🙂.npz"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {seed: 1}\ndata: {clusters: 2}", "'data' appears twice .* line 2"),
        ("data:\n\tseed: 1", "not valid YAML.* line 2"),
        ("", "must hold settings"),
        ("config: bad.yaml", "includes itself"),
        ("config: absent.yaml", "cannot read the config absent.yaml"),
        ("data: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_bad_config_files(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "bad.yaml")


def test_an_empty_section_sets_nothing_and_an_empty_value_is_refused(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("config: configs/stitch.yaml\ndata:\n  # draw: episodes\n")
    assert experiment(f"--config {file}").datamodule.draw == "rows"
    file.write_text("config: configs/stitch.yaml\ndata:\n  draw:\n")
    with pytest.raises(UserError, match=r"data\.draw"):
        experiment(f"--config {file}")
