"""What the docs and past releases promise."""

import re
from pathlib import Path

import numpy as np

from mgda_pl import load_policy

TESTS = Path(__file__).parent


def test_the_extension_example_runs(tmp_path, monkeypatch):
    page = (TESTS.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    example = {"__name__": "example"}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    assert abs(example["trainer"].callback_metrics["augment/rate"] - 0.5) < 0.02
    assert load_policy("policy.ckpt")([-1, 1, 0, 0], [0, 1])[0] > 0.2


def test_a_version_1_checkpoint_gives_the_same_actions_and_resumes(cli):
    checkpoint = TESTS / "stored" / "version1.ckpt"
    np.testing.assert_allclose(load_policy(checkpoint)([-1, 1, 0.5, 0], [-1, -1]), [0.038362, 0.336536], atol=1e-5)
    settings = "--data.dataset pointmaze-umaze --data.transitions 5000 --model.hidden [8] --model.landmarks 4"
    assert cli(
        f"fit --config configs/stitch.yaml {settings} --data.tasks none --trainer.max_steps 101 --ckpt_path", checkpoint
    )
