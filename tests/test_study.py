import csv
import json
import os
import time
from html.parser import HTMLParser

import pytest
from conftest import ROOT, start

from mgda_pl.methods import GCSL
from mgda_pl.study.intervals import mean_with_interval
from mgda_pl.study.ledger import Ledger
from mgda_pl.study.plan import Study
from mgda_pl.study.runner import plan_runs

STUDY = """
configs: [configs/stitch.yaml, "configs/augment/{augmentation}.yaml"]
settings:
  data: {dataset: pointmaze-umaze, transitions: 2000, batch_size: 8}
  model.hidden: [8]
  trainer.max_steps: 200
  evaluation: {episodes: 2, every: 100, episodes_during: 2}
grid:
  augmentation: [none, sgda]
published:
  - {augmentation: none, success: 50.6}
"""
STUDIES = sorted(file.stem for file in (ROOT / "configs/studies").glob("*.yaml"))


class Crashes(GCSL):
    def after_update(self, updates):
        os._exit(9)


@pytest.fixture
def study(tmp_path):
    def write(text=STUDY):
        (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        return f"study --config {tmp_path}/mine.yaml --output {tmp_path}/out"

    return write


def table_of(folder):
    return list(csv.DictReader((folder / "table.csv").read_text(encoding="utf-8").splitlines()))


def attempts(folder):
    return sorted(folder.glob("runs/*/*/config.yaml"))


def test_a_study_reports_skips_finished_runs_and_reruns_changed_ones(cli, study, tmp_path):
    out = tmp_path / "out"
    cli(f"{study()} --only none")
    assert [(row["seeds"], row["missing"], row["published"]) for row in table_of(out)] == [
        ("1", "0", "50.6"),
        ("0", "1", ""),
    ]
    assert "missing" in (out / "table.md").read_text() and "missing" in (out / "table.tex").read_text()
    cli(study())
    assert "1 of 2 runs are finished already" in cli.output and len(attempts(out)) == 2
    (results,) = out.glob("runs/sgda*/*/results.json")
    assert float(table_of(out)[1]["success"]) == 100 * json.loads(results.read_text())["success_rate"]
    assert {"success.png", "curves_success_rate.png", "report.html"} <= {file.name for file in out.iterdir()}
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 5 and "http" not in page.replace("base64", " ").split("data:image")[0]

    cli(study(STUDY.replace("[none, sgda]", "[none]").replace("[8]", "[9]")))
    assert len(attempts(out)) == 3 and len(table_of(out)) == 1
    cli(study())
    assert len(attempts(out)) == 3


def test_a_failed_run_costs_no_other_and_users_text_stays_text(cli, study, tmp_path):
    name = "=1+1 <b>$x_1$ & 50% | é"
    grid = f'grid:\n  kind:\n    "{name}": {{model: test_study.Crashes}}\n    sound:\n  augmentation: [none]'
    assert "1 of 2 runs failed" in cli.fails(study(STUDY.replace("grid:\n  augmentation: [none, sgda]", grid)))
    out, texts = tmp_path / "out", []
    assert [(row["kind"], row["seeds"]) for row in table_of(out)] == [(f"'{name}", "0"), ("sound", "1")]
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text(encoding="utf-8"))
    assert name in texts and any("exit status 9" in text for text in texts)
    assert r"\$x\_1\$ \& 50\% \textbar{}" in (out / "table.tex").read_text(encoding="utf-8")
    assert r"\<b\>" in (out / "table.md").read_text(encoding="utf-8")


def test_a_killed_study_goes_on_and_repeats_no_finished_run(cli, study, tmp_path):
    line, out = f"{study(STUDY + 'seeds: [0, 1]')} --jobs 1", tmp_path / "out"
    process = start(line)
    while not (out / "runs.jsonl").exists():
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    process.communicate()  # returns once its orphans have gone too
    finished = {file: file.stat().st_mtime_ns for file in out.glob("runs/*/*/results.json")}
    assert 0 < len(finished) < 4
    cli(line)
    assert len(list(out.glob("runs/*/*/results.json"))) == len(Ledger(out).finished) == 4
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in finished.items())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grid:\n  augmentation", "grid:\n  augmentaton", "did you mean 'augmentaton'"),
        ("grid:", "grid:\n  data.transitons: [5]", "data.transitons"),
        ("grid:", "grid:\n  maze: [umaze]", "--maze"),
        ("sgda]", "sdga]", "sdga.yaml"),
        ("settings:", "setings:", "did you mean 'settings'"),
        ("{augmentation: none,", "{augment: none,", "no axis 'augment'"),
        ("pointmaze-umaze", "pointmaze-umase", "unknown dataset"),
        ("grid:", "seeds: [1, 1]\ngrid:", "distinct"),
    ],
)
def test_a_mistake_stops_the_study_before_any_run(cli, study, tmp_path, old, new, message):
    assert message in cli.fails(study(STUDY.replace(old, new)))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", sorted(set(STUDIES) - {"arm", "reference"}))  # which need datasets of their own
def test_shipped_studies_are_valid_at_each_budget(name):
    path = f"configs/studies/{name}.yaml"
    for budget in ("short", "paper") if Study.read(path).budget else [None]:
        study = Study.read(path, budget)
        cells = study.cells()
        study.cells = lambda cells=cells: [cells[0], cells[-1]]
        assert len({run.key for run in plan_runs(study, [], name)[0]}) == 2 * len(study.seeds)


def test_where_a_run_is_logged_is_no_change_of_its_settings(study, tmp_path):
    def keys(*extra):
        study()
        return [run.key for run in plan_runs(Study.read(f"{tmp_path}/mine.yaml"), extra, "mine")[0]]

    assert keys() == keys("--config=configs/wandb.yaml", "--wandb.project=other")
    assert keys() != keys('--config={"wandb": {"enabled": true}, "data": {"seed": 1}}')


def test_recorded_results_open_and_report(cli, tmp_path):
    for name in ("study.json", "runs.jsonl"):
        (tmp_path / name).write_bytes((ROOT / "tests/stored/study1" / name).read_bytes())
    cli("report", tmp_path)
    assert [(row["augmentation"], row["seeds"]) for row in table_of(tmp_path)] == [("none", "2"), ("chain", "2")]


def test_the_interval_is_the_percentile_bootstraps():
    # Resampling three values gives one of the extremes throughout with probability 1/27, which is over 2.5%.
    assert mean_with_interval([10, 20, 60]) == (30, 10, 60)
    assert mean_with_interval([0] * 50 + [100] * 50) == pytest.approx((50, 40, 60), abs=1)


def test_a_ray_cluster_of_two_nodes_shares_the_runs(cli, study, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # which keeps Ray on loopback
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or the tests that run beside this one starve it
    # Without this file Ray's head asks cloud providers' metadata services where it is, even with statistics off.
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80_000_000, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        cli(f"{study()} --ray {cluster.address}")
    finally:
        cluster.shutdown()
    logs = list(tmp_path.glob("out/runs/*/log.txt"))
    assert len({log.read_text().splitlines()[0] for log in logs}) == 2
    assert [row["seeds"] for row in table_of(tmp_path / "out")] == ["1", "1"]
    assert len(list(tmp_path.glob("out/runs/*/*/last.ckpt"))) == 2
