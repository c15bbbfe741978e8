"""Every method, augmentation, head and kind of input on a GPU or, without one, on a pretend card."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import table
import torch
from card_runs import FAULTS
from conftest import SMALL_MODEL

from mgda_pl import load_policy, methods
from mgda_pl.mazes import MAZES
from mgda_pl.mazes.collect import maze_dataset
from mgda_pl.pixels.renderers import render_function

TINY = "--model.hidden [8] --model.pilot.hidden [8] --data.batch_size 4 --evaluation.episodes 2"
MAZE = "--data.dataset pointmaze-umaze --data.transitions 600"
UNEVALUATED = f"{MAZE} --data.tasks none"
RUNS = {
    "GCSL, the recipe, evaluated": MAZE,
    "WGCSL with MGDA": f"--config configs/state_umaze_wgcsl.yaml {UNEVALUATED} {SMALL_MODEL}",
    "GoFar with TGDA": f"--config configs/state_umaze_gofar.yaml --augment TGDA {UNEVALUATED}",
    "DWSL on a grid": "--model DWSL --data.dataset gridworld --data.transitions 600 --data.tasks none",
    "GCIVL as HIQL": f"--config configs/hiql.yaml {UNEVALUATED} --data.regenerate false",
    "SMORe, the flagship": f"--config configs/vision_large_smore.yaml {UNEVALUATED} {SMALL_MODEL} "
    "--data.pixels.shift 2",
    "angles, far from zero": "--data.dataset FOLDER/poses.npz",
    "objects": "--data.dataset FOLDER/objects.npz --data.repair false --model.cuda_graph true",
    "stored frames with SGDA": "--data.dataset FOLDER/frames.npz --model.encoder small --augment SGDA",
    "a locator and a vector": "--data.dataset FOLDER/frames.npz --data.observations [observations,states]",
    "a ResNet in first person": "--data.dataset firstperson-umaze --data.transitions 600 --data.tasks none "
    "--model.encoder resnet --data.pixels.space learned --model.cuda_graph true",
}
IS_PRETEND = not torch.cuda.device_count()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, drives = tmp_path_factory.mktemp("card"), maze_dataset("firstperson-umaze", 600, 0)
    poses, steps = drives["observations"], {name: drives[name] for name in ("actions", "terminals")}
    np.savez(folder / "poses.npz", observations=poses + np.array([5e5, 5e6, 0]), **steps)
    frames = render_function(MAZES["firstperson-umaze"], "torch")(poses)[:, ::4, ::4]
    np.savez(folder / "frames.npz", observations=frames, states=poses, **steps)
    np.savez(
        folder / "objects.npz", **dict(zip(["observations", "actions", "terminals"], table.logs(200), strict=True))
    )

    lines = {name: (line, None) for name, line in RUNS.items()}
    lines |= {
        fault: (f"--config configs/state_umaze_gcsl.yaml --augment SGDA {UNEVALUATED}", fault)
        for fault in FAULTS
        if IS_PRETEND
    }
    commands = {
        name: ([word.replace("FOLDER", str(folder)) for word in f"{line} {TINY}".split()], fault)
        for name, (line, fault) in lines.items()
    }
    (folder / "commands.json").write_text(json.dumps(commands))
    script = Path(__file__).with_name("card_runs.py")
    subprocess.run([sys.executable, script, folder, *["--pretend"] * IS_PRETEND], check=True)
    return folder


def error_of(folder, name):
    return json.loads((folder / "errors.json").read_text())[name]


def test_no_method_is_left_out():
    kinds = {name for name in methods.__all__ if getattr(methods, name) in methods.Method.__subclasses__()}
    assert len(kinds) >= 6 and kinds <= {name.split()[0].rstrip(",") for name in RUNS}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_on_the_card_resumes_there_and_is_exported_without_one(cli, folder, name):
    assert not error_of(folder, name), error_of(folder, name)
    (file,), places = (folder / name).glob("resumed/*/last.ckpt"), set()
    checkpoint = torch.load(file, map_location=lambda values, place: places.add(place) or values, weights_only=True)
    assert checkpoint["global_step"] == 6 and "cuda:0" in places

    cli("export --ckpt_path", file)
    policy, rng = load_policy(file), np.random.default_rng(0)
    inputs = {
        key: (rng.uniform(0, 9, (3, *kind.shape)) + (getattr(kind, "origin", None) or 0)).astype(kind.dtype)
        for key, kind in policy.network.signature.inputs.items()
    }
    (exported,) = onnxruntime.InferenceSession(file.parent / "export" / "policy.onnx").run(None, inputs)
    with torch.no_grad():
        np.testing.assert_allclose(exported, policy.network(*map(torch.from_numpy, inputs.values())), atol=1e-3)


@pytest.mark.skipif(not IS_PRETEND, reason="tests the pretend card")
@pytest.mark.parametrize("fault", FAULTS)
def test_the_card_catches_a_planted_fault(folder, fault):
    assert fault in error_of(folder, fault)
