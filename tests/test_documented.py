"""What the docs and past releases promise."""

import ast
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import results_of

from mgda_pl import load_policy
from mgda_pl.cli import fit
from mgda_pl.environments import make_env
from mgda_pl.mazes.collect import maze_dataset
from mgda_pl.study.plan import Study
from mgda_pl.study.runner import plan_runs

TESTS = Path(__file__).parent


def test_the_extension_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = {"__name__": "example"}
    exec(python_in("architecture.md"), example)
    assert abs(example["trainer"].callback_metrics["augment/rate"] - 0.5) < 0.02
    assert load_policy("policy.ckpt")([-1, 1, 0, 0], [0, 1])[0] > 0.2


def test_a_version_1_checkpoint_gives_the_same_actions_and_resumes(cli):
    checkpoint = TESTS / "stored" / "version1.ckpt"
    np.testing.assert_allclose(load_policy(checkpoint)([-1, 1, 0.5, 0], [-1, -1]), [0.038362, 0.336536], atol=1e-5)
    settings = "--data.dataset pointmaze-umaze --data.transitions 5000 --model.hidden [8] --model.landmarks 4"
    assert cli(
        f"fit --config configs/stitch.yaml {settings} --data.tasks none --trainer.max_steps 101 --ckpt_path", checkpoint
    )


@pytest.mark.parametrize(
    ("name", "columns", "action"),
    [("travel", 3, [0.732456, -0.122738]), ("objects", 13, [0.22853, 0.557243, -0.31764])],
)
def test_a_version_2_checkpoint_gives_the_same_actions(name, columns, action):
    policy = load_policy(TESTS / "stored" / f"{name}2.ckpt")
    np.testing.assert_allclose(
        policy(np.linspace(0.2, 0.9, columns), np.linspace(0.8, 0.1, columns)), action, atol=1e-5
    )


def python_in(page):
    return re.search(r"```python\n(.*?)```", (TESTS.parent / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    links = [
        (page.parent / (file or page.name), heading)
        for page in [*TESTS.parent.glob("*.md"), *TESTS.parent.glob("docs/*.md")]
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 50
    for file, heading in links:
        assert file.exists(), file
        titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], file


def test_the_benchmarks_import_only_names_that_exist():
    """They are too slow to run here, and many import within a function."""
    imports = [
        (script.name, node.module, alias.name)
        for script in TESTS.parent.glob("benchmarks/*.py")
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mgda_pl")
        for alias in node.names
    ]
    assert len(imports) > 30
    for script, module, name in imports:
        assert hasattr(__import__(module, fromlist=[name]), name), f"{script} imports {name} from {module}"


def test_arrays_in_and_a_policy_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("logs.npz", **maze_dataset("pointmaze-umaze", 20_000, 0))
    example = {}
    exec(python_in("data.md").replace("8000", "400"), example)
    # From the far end of the lower arm, the way to the upper one starts to the right.
    assert example["policy"]([-1, -1, 0, 0], [-1, 1])[0] > 0.3


def test_the_arm_tutorial_goes_from_recording_to_an_exported_policy(cli, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["record_arm.py", "600"])
    dataset = runpy.run_path(str(TESTS.parent / "examples" / "record_arm.py"))["name"]
    cli(f"inspect --data.dataset {dataset}")
    assert "position_columns: [8, 9, 10]" in cli.output
    run = cli(
        f"fit --data.dataset {dataset} --model.hidden [128,128] --trainer.max_steps 1000 --evaluation.episodes 40"
    )
    assert results_of(run)["success_rate"] >= 0.5
    cli("export --ckpt_path", run / "last.ckpt")
    example = {}
    exec(python_in("arm.md").replace("runs/NAME", str(run)), example)
    assert np.linalg.norm(example["seen"]["achieved_goal"] - example["seen"]["desired_goal"]) < 0.15


def test_the_example_study_file_is_valid(tmp_path):
    page = (TESTS.parent / "docs" / "studies.md").read_text(encoding="utf-8")
    (tmp_path / "rates.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert len(plan_runs(Study.read(str(tmp_path / "rates.yaml")), [], "rates", fit.check)[0]) == 6


def test_the_tutorial_goes_from_csv_files_to_an_onnx_policy_that_crosses_the_warehouse(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (TESTS.parent / "docs" / "tutorial.md").read_text(encoding="utf-8")
    record, *commands = (
        shlex.split(line)[1:] for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    )
    monkeypatch.setattr(sys, "argv", [*record, "--trips", "600"])
    runpy.run_path(str(TESTS.parent / record[0]))
    small = "--model.hidden [64,64] --model.pilot.hidden [64,64]"
    brief = {
        "fit": f"{small} --model.learning_rate 6e-3 --trainer.max_steps 1200",
        "test": "--evaluation.episodes 20",
    }
    folders = {"fit": "runs/NAME"}
    for _, name, *arguments in commands:
        arguments = [one.replace("runs/NAME", str(folders["fit"])) for one in arguments]
        folders[name] = cli(name, *arguments, *brief.get(name, "").split())
    assert results_of(folders["fit"])["stitching_score"] > 0.5 and results_of(folders["test"])["success_rate"] >= 0.7

    example, env = {}, make_env("mgda_pl/WarehouseDriveLidar-v0")
    exec(python_in("tutorial.md").replace("runs/NAME", str(folders["fit"])), example)
    successes = 0
    for seed in range(5):
        (state, info), is_over = env.reset(seed=seed, options={"rooms": ((1, 1), (3, 4))}), False
        while not is_over:
            state, _, reached, timed_out, _ = env.step(example["command"](state, info["goal"][:2]))
            is_over, successes = reached or timed_out, successes + reached
    assert successes >= 3
