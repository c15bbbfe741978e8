import json
import re
import urllib.error
import urllib.request

import minari
import numpy as np
import pytest
import torch
from conftest import arrays_of, assert_same_weights, random_walks, results_of, weights_of

from mgda_pl.data import GoalData, from_arrays
from mgda_pl.errors import UserError
from mgda_pl.mazes.collect import maze_dataset

FIT = "fit --config configs/stitch.yaml --model.hidden [16] --trainer.max_steps 5 --evaluation.episodes 1"
CLEAN = arrays_of(random_walks([4, 1, 6]))


def load(folder, arrays, **options):
    np.savez(file := folder / "données 1.npz", **{key: value for key, value in arrays.items() if value is not None})
    return GoalData(str(file), **options).trajectories


def changed(key, index, value):
    array = CLEAN[key].astype(float)
    array[index] = value
    return {key: array}


def test_a_collected_minari_dataset_trains_like_the_built_in_one(cli):
    built_in = "--data.dataset pointmaze-umaze --data.transitions 1500 --data.seed 2"
    cli(f"collect {built_in}")
    dataset_id = re.search(r"Minari dataset: (\S+)", cli.output)[1]
    dataset = minari.load_dataset(dataset_id)
    assert dataset.total_steps == 1500 and dataset.env_spec.id == "PointMaze_UMaze-v3"
    assert dataset[0].terminations[-1] and dataset[0].rewards.sum() == 1
    assert len(dataset[0].observations["desired_goal"]) == len(dataset[0].actions) + 1

    from_minari = cli(f"{FIT} --data.dataset {dataset_id}")
    assert_same_weights(weights_of(from_minari), weights_of(cli(f"{FIT} {built_in}")))
    assert results_of(from_minari)["task_set"] == "pointmaze-umaze"


def test_a_missing_minari_dataset_is_named(cli):
    assert "no Minari dataset" in cli.fails(f"{FIT} --data.dataset someone/absent-v0")


def test_a_minari_dataset_cannot_have_its_environment_built(tmp_path):
    spec = {
        "id": "Any-v0",
        "entry_point": "os:mkdir",
        "kwargs": {"path": str(tmp_path / "ran")},
        "additional_wrappers": [],
    }
    (tmp_path / "metadata.json").write_text(json.dumps({"env_spec": json.dumps(spec), "data_format": "hdf5"}))
    with pytest.raises(UserError, match="does not state its spaces"):
        GoalData(str(tmp_path)).trajectories  # noqa: B018
    assert not (tmp_path / "ran").exists()


def test_a_file_trains_and_is_evaluated_on_named_tasks(cli, tmp_path):
    np.savez(file := tmp_path / "logs.npz", **maze_dataset("pointmaze-umaze", 5000, 0))
    assert results_of(cli(f"{FIT} --data.dataset", file))["success_rate"] is None
    on_umaze = f"{FIT} --data.tasks pointmaze-umaze"
    assert '--data.goal_columns "[0,1]"' in cli.fails(f"{on_umaze} --data.dataset", file)
    assert results_of(cli(f"{on_umaze} --data.goal_columns [0,1] --data.dataset", file))["episodes"] == 2
    assert "read as it is" in cli.fails(f"{FIT} --data.transitions 10 --data.dataset", file)


@pytest.mark.parametrize(
    "variant",
    [
        {"observations": np.asfortranarray(CLEAN["observations"].astype(">f4"))},
        {"terminals": CLEAN["terminals"].astype(float)[:, None]},
        {"terminals": None, "timeouts": CLEAN["terminals"].astype(int)},
        {"terminals": np.arange(14) == 4, "timeouts": np.arange(14) == 6},
        {"notes": np.array([{"ignored": True}])},
        changed("actions", CLEAN["terminals"], np.nan),
        {key: np.concatenate([rows, rows[-1:]]) for key, rows in CLEAN.items()},
    ],
)
def test_files_as_people_save_them(tmp_path, variant):
    assert load(tmp_path, CLEAN | variant).fingerprint == from_arrays(**CLEAN).fingerprint


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (changed("observations", (3, 1), np.nan), "'observations' is nan in row 3, column 1"),
        (changed("actions", (2, 0), -np.inf), "'actions' is -inf in row 2"),
        (changed("terminals", 2, 0.5), "row 2 is 0.5"),
        (changed("terminals", slice(None), 1), "no episode has a step"),
        (changed("observations", slice(None), 1), "never change"),
        ({"actions": CLEAN["actions"][:-1]}, "14 rows but 'actions' has 13"),
        ({"actions": np.arange(14)}, "discrete"),
        ({"actions": None}, "'actions' is missing"),
        ({"terminals": None}, "'terminals' is missing"),
        ({"observations": np.zeros((0, 2))}, "'observations' is empty"),
        ({"observations": np.array([[1], [1, 2]], dtype=object)}, "numpy.concatenate"),
    ],
)
def test_faulty_files(tmp_path, fault, message):
    with pytest.raises(UserError, match=f"données 1.npz: .*{message}"):
        load(tmp_path, CLEAN | fault)


def test_a_truncated_file(tmp_path):
    np.savez(file := tmp_path / "cut.npz", **CLEAN)
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(UserError, match=r"cut\.npz: not a whole"):
        GoalData(str(file)).trajectories  # noqa: B018


@pytest.mark.parametrize("columns", [[2], [-1], [0, 0], []])
def test_impossible_goal_columns(tmp_path, columns):
    with pytest.raises(UserError, match="from 0 to 1"):
        load(tmp_path, CLEAN, goal_columns=columns)


def test_goals_are_the_named_columns_or_the_achieved_goals():
    observations = torch.tensor(CLEAN["observations"]).float()
    assert torch.equal(from_arrays(**CLEAN, goal_columns=[1, 0]).goals, observations.flip(1))
    assert from_arrays(**CLEAN, achieved_goals=CLEAN["observations"][:, 1:]).goal_columns == (1,)
    apart = from_arrays(**CLEAN, achieved_goals=2 * CLEAN["observations"])
    assert torch.equal(apart.goals, 2 * observations) and torch.equal(apart.observations, observations)


def test_ogbench_takes_the_official_file_or_says_how_to_regenerate(cli, tmp_path, monkeypatch):
    def offline(url):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(urllib.request, "urlopen", offline)
    fit = f"{FIT} --data.dataset ogbench-pointmaze-medium-stitch"
    assert "--data.regenerate true" in cli.fails(fit)
    regenerated = results_of(cli(f"{fit} --data.regenerate true --data.transitions 20000"))
    assert (regenerated["dataset"]["origin"], len(regenerated["tasks"])) == ("regenerated", 5)
    assert "regenerated data" in cli.output

    np.savez(tmp_path / ".ogbench/data/pointmaze-medium-stitch-v0.npz", **arrays_of(random_walks([200] * 3)))
    dataset = results_of(cli(fit))["dataset"]
    assert (dataset["origin"], dataset["transitions"]) == ("official", 600)
