import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import assert_same_weights, data_of, draw, random_walks, train
from lightning import Callback
from torch.fx.experimental.proxy_tensor import make_fx

from mgda_pl.augment import MGDA, SGDA, TGDA, Chain, NoAugmentation
from mgda_pl.data import GoalData
from mgda_pl.dynamics import DynamicsSettings
from mgda_pl.evaluation.choice import find_tasks
from mgda_pl.evaluation.rollouts import Evaluator, success_rate
from mgda_pl.methods import DWSL, GCIVL, GCSL, WGCSL, GoFar, SMORe, critics
from mgda_pl.methods.pilot import PilotSettings
from mgda_pl.networks.matmul import fast_matmul
from mgda_pl.networks.numpy_policy import NumpyPolicy
from mgda_pl.pixels.settings import PixelSettings
from mgda_pl.runs.hardware import usable_gpus
from mgda_pl.spaces.space import Space

METHODS = [GCSL, WGCSL, GoFar, DWSL, SMORe, GCIVL]
TWO_LEVELS = {"levels": 2, "modes": 3, "pilot": PilotSettings([8])}
AUGMENTATIONS = {
    "none": NoAugmentation,
    "sgda": SGDA,
    "tgda": TGDA,
    "mgda": lambda: MGDA(dynamics=DynamicsSettings(hidden=[16], updates=5)),
    "chain": Chain,
}


def score(method, tasks, episodes):
    return success_rate(Evaluator(find_tasks(tasks)).run(NumpyPolicy(method.policy), episodes, seed=0))


@pytest.mark.parametrize(("kind", "augmentation"), list(product(METHODS, AUGMENTATIONS)))
def test_every_pairing_trains_and_repeats_under_a_seed(kind, augmentation):
    def weights(seed, augment):
        method = kind(hidden=[16])
        assert train(method, GoalData("pointmaze-umaze", 5000, batch_size=32), augment(), 5, seed).global_step == 5
        return method.state_dict()

    augment, layer = AUGMENTATIONS[augmentation], "policy.head.0.weight"
    first = weights(0, augment)
    assert_same_weights(first, weights(0, augment))
    assert not torch.equal(first[layer], weights(1, augment)[layer])
    assert torch.equal(first[layer], weights(0, NoAugmentation)[layer]) == (augmentation == "none")


@pytest.mark.parametrize("kind", METHODS)
def test_every_method_reaches_goals_inside_a_region(kind):
    method = kind(hidden=[64, 64], learning_rate=2e-3)
    train(method, GoalData("pointmaze-umaze", 100_000, goal_radius=0.5), updates=800)
    assert score(method, "pointmaze-umaze-seen", 32) >= 0.9


def test_chain_stitches_medium_where_hindsight_does_not():
    def rate(augmentation):
        method = GCSL(hidden=[128, 128], learning_rate=4e-3, cosine_decay=True, standardise=True, landmarks=48)
        train(method, GoalData("pointmaze-medium", 100_000, draw="rows"), augmentation, 3000)
        return score(method, "pointmaze-medium", 24)

    assert rate(Chain()) >= 0.9
    assert rate(NoAugmentation()) <= 0.4


def test_the_policy_rate_follows_a_cosine_and_the_critics_stays():
    trainer = train(SMORe(hidden=[8], learning_rate=1e-2), data_of(random_walks([20])), updates=3)
    assert [group["lr"] for group in trainer.optimizers[0].param_groups] == pytest.approx([0.25e-2, 1e-2])


def test_mixed_precision_sees_each_updates_new_weights():
    def loss(precision):
        data, method = GoalData("pointmaze-umaze", 5000, batch_size=64), GCSL(hidden=[16], learning_rate=1e-2)
        train(method, data, updates=100, precision=precision)
        return method.losses(draw(data, 2000)[0])[0].item()

    assert loss("bf16-mixed") == pytest.approx(loss("32-true"), rel=0.05)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (PixelSettings(), {}),
        (PixelSettings(), TWO_LEVELS),
        (PixelSettings(renderer="torch", shift=2), {"encoder": "small"}),
    ],
    ids=["states", "two levels", "pixels"],
)
@pytest.mark.parametrize("kind", METHODS)
def test_an_update_is_one_graph_that_never_reads_a_value_on_the_host(kind, pixels, options, monkeypatch):
    # Tensors on the meta device have no values, so any such read raises.
    data, method = GoalData("pointmaze-umaze", 5000, goal_radius=0.5, pixels=pixels), kind(hidden=[8], **options)
    method.attach(data)
    data.sampling_seed = 0
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which knows no meta device
    drawn = method.complete(*data.draw_block(0, 0)).select(slice(16))
    samples = [field.to("meta") for field in drawn.tensors()]
    data.trajectories = data.trajectories.to(torch.device("meta"))
    data.goal_space = data.position_space = Space(data.trajectories, (0, 1))
    trained = [parameter for parameter in method.to("meta").parameters() if parameter.requires_grad]
    graph = make_fx(lambda *fields: torch.autograd.grad(method.losses(drawn.holding(fields))[0], trained))(*samples)
    assert [gradient.shape for gradient in graph(*samples)] == [parameter.shape for parameter in trained]
    # Copying a number from the host would stop a CUDA graph's capture too.
    assert not [name for name, constant in graph.named_buffers() if not constant.is_meta]


@pytest.fixture
def graphs(monkeypatch):
    """Those that a run on one card would make."""
    made = []
    monkeypatch.setattr(GCSL, "_has_one_card", True)
    monkeypatch.setattr("mgda_pl.methods.base.GraphedUpdate", lambda *arguments: made.append(arguments))
    return made


class OwnWeighting(GCSL):
    pass


class WatchesGradients(Callback):
    def on_after_backward(self, trainer, method):
        pass


@pytest.mark.parametrize(
    ("make", "options", "is_replayed"),
    [
        (GCSL, {}, True),
        (partial(GCSL, cuda_graph=False), {}, False),
        (OwnWeighting, {}, False),
        (partial(OwnWeighting, cuda_graph=True), {}, True),
        (GCSL, {"augmentation": SGDA()}, True),
        (GCSL, {"augmentation": WatchesGradients()}, False),
        (GCSL, {"detect_anomaly": True}, False),
    ],
)
def test_a_graph_is_the_default_only_where_it_leaves_out_no_python(graphs, make, options, is_replayed):
    train(make(hidden=[8]), data_of(random_walks([200])), updates=1, **options)
    assert bool(graphs) == is_replayed


@pytest.mark.parametrize(("encoder", "is_replayed"), [("paper", True), ("small", False)])
def test_from_pixels_a_graph_is_the_default_for_the_papers_encoder_alone(graphs, encoder, is_replayed):
    data = GoalData("pointmaze-umaze", 5000, batch_size=2, pixels=PixelSettings(renderer="torch"))
    train(GCSL(hidden=[8], encoder=encoder), data, updates=1)
    assert bool(graphs) == is_replayed


def test_a_large_score_keeps_its_fractions_in_mixed_precision():
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    for parameter, value in zip(network.parameters(), (1, 0, 1, 200), strict=True):
        torch.nn.init.constant_(parameter, value)
    with torch.autocast("cpu"):
        assert critics.score(network, torch.tensor([[0.25]])).item() == 200.25


def test_units_and_action_bounds_do_not_matter():
    store = GoalData("pointmaze-umaze", 5000).trajectories
    other_units = replace(
        store,
        states=store.states * 1000 + 500,
        actions=store.actions * 10 + 3,
        action_low=store.action_low * 10 + 3,
        action_high=store.action_high * 10 + 3,
    )
    actions = []
    for trajectories in (store, other_units):
        method = GCSL(hidden=[16], standardise=True, landmarks=4)
        train(method, GoalData.from_trajectories(trajectories), updates=20)
        actions.append(NumpyPolicy(method.policy)(trajectories.states[:50].numpy(), trajectories.goals[-1].numpy()))
    np.testing.assert_allclose(actions[0] * 10 + 3, actions[1], atol=0.01)


def test_the_core_trains_from_a_prepared_cache_without_faiss_or_mujoco():
    train(DWSL(hidden=[8]), GoalData("pointmaze-umaze", 5000), Chain(), updates=1)
    script = """
import sys
absent = "faiss mujoco gymnasium minari wandb jsonargparse joblib h5py platformdirs"
sys.modules.update(dict.fromkeys(absent.split()))
from lightning import Trainer
from lightning import Callback
from torch.fx.experimental.proxy_tensor import make_fx

from mgda_pl.pixels.settings import PixelSettings
from mgda_pl.augment import Chain
from mgda_pl.data import GoalData
from mgda_pl.methods import DWSL
trainer = Trainer(max_steps=2, callbacks=[Chain()], logger=False, enable_checkpointing=False, accelerator="cpu")
trainer.fit(DWSL(hidden=[8]), datamodule=GoalData("pointmaze-umaze", 5000))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_gpu_checks_pass_as_far_as_this_machine_can_run_them():
    script, options = Path(__file__).parents[1] / "benchmarks" / "gpu.py", ["--on-cpu"] * (not usable_gpus())
    assert subprocess.check_output([sys.executable, script, "--quick", *options], text=True).count(": passed on ") >= 4


def test_the_faster_matrix_library_keeps_float32_and_leaves_no_setting_behind():
    first, second = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    before = torch.backends.mkldnn.matmul.fp32_precision
    with fast_matmul(first.device):
        product = first @ second
    # bfloat16 would be wrong by about 0.1.
    assert (product - first.double() @ second.double()).abs().max() < 1e-3
    assert torch.backends.mkldnn.matmul.fp32_precision == before
