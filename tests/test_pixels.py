from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from conftest import (
    AUGMENTATIONS,
    METHODS,
    SMALL_MODEL,
    assert_same_weights,
    draw,
    needs_opengl,
    results_of,
    start,
    train,
    weights_of,
)
from PIL import Image

from mgda_pl import load_policy
from mgda_pl.augment import Chain
from mgda_pl.data import GoalData, from_arrays
from mgda_pl.errors import UserError
from mgda_pl.evaluation.callback import EvaluationSettings
from mgda_pl.evaluation.choice import evaluator_for_data
from mgda_pl.evaluation.rollouts import success_rate
from mgda_pl.mazes import MAZES
from mgda_pl.mazes.collect import maze_dataset
from mgda_pl.methods import DWSL, GCIVL, GCSL, WGCSL, GoFar, SMORe
from mgda_pl.networks.encoders import PaperEncoder
from mgda_pl.networks.numpy_policy import FrameStack
from mgda_pl.pixels.renderers import render_function
from mgda_pl.pixels.settings import PixelSettings
from mgda_pl.pixels.views import draw_views, image_rows, shifted

UMAZE = MAZES["pointmaze-umaze"]
TINY = "--data.batch_size 8 --model.hidden [16] --trainer.max_steps 3 --evaluation.episodes 1"
RECIPE = f"fit --config configs/stitch_vision.yaml {TINY}"
pytestmark = pytest.mark.usefixtures("brief_lessons")


def drawn(transitions=2000, batch_size=8, **pixels):
    settings = PixelSettings(renderer="torch", **pixels)
    return GoalData("pointmaze-umaze", transitions, batch_size=batch_size, draw="rows", pixels=settings)


@pytest.fixture(scope="module")
def log():
    arrays = maze_dataset(UMAZE.name, 2000, 0)
    frames = render_function(UMAZE, "torch")(arrays["observations"][:, :2])
    return {
        "observations": frames,
        "actions": arrays["actions"],
        "terminals": arrays["terminals"],
        "states": arrays["observations"],
    }


def ball_centres(images):
    """(column, row), from how red each pixel is."""
    redness = (images[..., 0].astype(float) - images[..., 2]).clip(20) - 20
    return np.stack([redness.sum(axis) @ np.arange(64) for axis in (1, 2)], axis=1) / redness.sum((1, 2))[:, None]


def test_the_ball_is_drawn_where_it_is_and_a_step_in_large_shows():
    positions = np.array([[-4.5, 3.0], [-4.47, 3.0], [0.5, -1.3]])
    images = render_function(MAZES["pointmaze-large"], "torch")(positions)
    # Twelve cells span 64 pixels, and the maze's middle is the image's.
    centres = ball_centres(images)
    np.testing.assert_allclose(centres, 31.5 + positions * [64 / 12, -64 / 12], atol=0.2)
    assert 0.1 < centres[1, 0] - centres[0, 0] < 0.22
    assert images[2, 15, 7].tolist() == [225] * 3 and images[2, 21, 15].tolist() == [58, 63, 71]


@needs_opengl
@pytest.mark.parametrize("name", ["pointmaze-umaze", "pointmaze-large", "ogbench-pointmaze-medium-stitch"])
def test_the_two_renderers_agree(name):
    maze, rng = MAZES[name], np.random.default_rng(0)
    cells = np.array([maze.layout.centre(cell) for cell in maze.layout.free_cells])[:20]
    positions = cells + rng.uniform(-0.4, 0.4, cells.shape) * abs(maze.layout.pitch[0])
    in_torch, in_mujoco = (render_function(maze, renderer)(positions) for renderer in ("torch", "mujoco"))
    assert np.linalg.norm(ball_centres(in_torch) - ball_centres(in_mujoco), axis=1).max() < 0.5
    assert np.abs(in_torch.astype(int) - in_mujoco).mean() < 3


def photograph_two_goals(name):
    from mgda_pl.mazes.camera import Camera

    maze, images = MAZES[name], []
    env = maze.make_env()
    camera = Camera(maze, env)
    for goal in maze.layout.free_cells[1:3]:
        maze.reset(env, (maze.layout.free_cells[0], goal), 0)
        images.append(camera(np.array([maze.layout.centre(maze.layout.free_cells[0])])))
    camera.shown.sitegroup, camera.model.geom_rgba[:, 3] = 1, 1
    with_markers = camera(np.array([maze.layout.centre(maze.layout.free_cells[0])]))
    camera.close()
    return *images, with_markers


@needs_opengl
@pytest.mark.parametrize("name", ["pointmaze-umaze", "ogbench-pointmaze-medium-stitch"])
def test_the_environments_goal_changes_no_pixel(name):
    import cloudpickle

    from mgda_pl.pixels.renderers import _camera_processes

    # By value, since the camera's process must not import this module, and torch with it.
    job = cloudpickle.loads(
        cloudpickle.dumps(
            type(photograph_two_goals)(photograph_two_goals.__code__, {"MAZES": MAZES, "np": np, "__name__": "job"})
        )
    )
    first, second, with_markers = _camera_processes().submit(job, name).result()
    assert np.array_equal(first, second)
    assert not np.array_equal(second, with_markers)


@needs_opengl
def test_a_run_on_mujocos_frames(cli):
    folder = cli(f"{RECIPE} --data.transitions 300 --data.pixels.renderer mujoco")
    assert results_of(folder)["dataset"]["pixels"] == {"frames": "rendered", "renderer": "mujoco", "space": "logged"}
    assert Image.open(folder / "rollouts.gif").n_frames > 10


def test_a_missing_opengl_library_is_named_with_its_cure(tmp_path, monkeypatch):
    (tmp_path / "OpenGL.py").write_text("raise ImportError('Unable to load OpenGL library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    output = start(f"{RECIPE} --data.transitions 200 --data.pixels.renderer mujoco", cwd=tmp_path).communicate()[0]
    assert "Traceback" not in output
    assert "no working OpenGL library" in output and "libosmesa6" in output


def test_shifts_are_edge_padded_crops_shared_by_a_samples_images():
    images = torch.randint(255, (3, 2, 9, 7, 3), dtype=torch.uint8)
    shifts = torch.tensor([[0, 0], [-2, 1], [2, -2]])
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), (2, 2), (2, 2), (0, 0)], "edge")
    wanted = [
        one[:, 2 + down : 11 + down, 2 + across : 9 + across]
        for one, (down, across) in zip(padded, shifts, strict=True)
    ]
    np.testing.assert_array_equal(shifted(images, shifts, 2), wanted)


def test_stacks_are_spaced_stay_in_their_episode_and_match_a_rollouts():
    data = drawn(frames=3, frame_spacing=5)
    store, (samples, _) = data.trajectories, draw(data, 200)
    rows = image_rows(store, samples.row, samples, data.pixels)
    assert (store.episode_of(rows) == store.episode_of(samples.row)[:, None]).all()
    still = image_rows(store, samples.row, samples.adding(frozen_stack=torch.ones(200, dtype=torch.bool)), data.pixels)
    assert (still[:, :3] == samples.row[:, None]).all()

    method = GCSL(hidden=[8], encoder="small")
    method.attach(data)
    trained = method.imitate(method.policy, samples)[0].outputs
    policy = method.numpy_policy()
    for number, (row, goal_row) in enumerate(zip(samples.row[:20], samples.goal_row, strict=False)):
        stack = policy.frame_stack()
        observation = [
            stack(frame) for frame in store.frames.at(torch.arange(store.first_row_of(row), row + 1)).numpy()
        ][-1]
        action = policy(observation, store.frames.at(goal_row[None])[0].numpy())
        np.testing.assert_allclose(action, trained[number].detach(), atol=1e-4)
    stack = FrameStack(3, 5)
    assert [stack([step]) for step in range(13)][-1].tolist() == [2, 7, 12]


def test_the_papers_encoder_and_heads_have_the_papers_sizes():
    encoder = PaperEncoder([64, 64, 3], frames=1)
    assert encoder.size == encoder.encode(torch.zeros(1, 2, 64, 64, 3, dtype=torch.uint8)).shape[1] == 20_000
    assert sum(map(torch.numel, encoder.parameters())) == (6 * 9 + 1) * 32 + 3 * (32 * 9 + 1) * 32
    method = WGCSL(hidden=[16], encoder="paper")
    method.attach(drawn(frames=1))
    assert [tuple(weight.shape) for weight in method.critic.parameters() if weight.ndim == 2] == [
        (50, 20_000),
        (16, 52),
        (1, 16),
    ]


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_the_papers_encoder_sees_the_frames_as_centred_channels(precision):
    encoder, frames = PaperEncoder([16, 20, 3], frames=2), torch.randint(256, (2, 3, 16, 20, 3), dtype=torch.uint8)
    encoder.network = torch.nn.Identity()
    with torch.autocast("cpu", enabled=precision == torch.bfloat16):
        seen = encoder.encode(frames)
    torch.testing.assert_close(seen, (torch.cat(frames.unbind(dim=1), dim=3) / 255 - 0.5).flatten(1).to(precision))


@pytest.mark.parametrize("kind", [WGCSL, GoFar, DWSL, SMORe, GCIVL])
def test_only_the_policys_loss_trains_the_encoder_and_no_loss_reads_states(kind):
    data, method = drawn(shift=2), kind(hidden=[8], encoder="paper")
    method.attach(data)
    samples, generator = draw(data, 4, method.stride)
    samples = method.complete(draw_views(samples, data.pixels, generator), generator)
    before = deepcopy(method, {id(data): data}).losses(samples)[0]
    data.trajectories.frames.poses = data.trajectories.frames.poses.clone()
    object.__setattr__(data.trajectories, "states", torch.full_like(data.trajectories.states, torch.nan))
    vars(data.trajectories).pop("goals", None)
    del vars(data.goal_space)["points"]
    assert method.losses(samples)[0] == before

    (batch, error), encoder = method.imitate(method.policy, samples), list(method.policy.features.parameters())
    sum(method.weigh(batch).losses.values()).backward()
    assert all(parameter.grad is None for parameter in encoder)
    error.sum().backward()
    assert all(parameter.grad.any() for parameter in encoder)


@pytest.mark.parametrize("kind", [WGCSL, GoFar])
def test_the_next_frame_goes_through_a_target_encoder_that_follows(kind):
    data, method = drawn(), kind(hidden=[8], target_rate=1.0, encoder="small")
    method.attach(data)
    samples = method.complete(*draw(data, 32))
    losses = []
    for _ in range(2):
        losses.append(sum(method.weigh(method.imitate(method.policy, samples)[0]).losses.values()).item())
        method.target_features.keypoints.mix.neg_()
    method.target_features.keypoints.mix.zero_()
    method.after_update(20)
    assert losses[0] != losses[1]
    assert torch.equal(method.target_features.keypoints.mix, method.policy.features.keypoints.mix)


def test_the_pixel_reward_is_zero_only_one_known_step_from_the_goal():
    data = drawn()
    samples = draw(data, 3)[0]._replace(steps=torch.tensor([1, 1, 2]), steps_known=torch.tensor([True, False, True]))
    assert data.batch(samples).reward.tolist() == [0, -1, -1]


@pytest.mark.parametrize(("method", "augmentation"), list(product(METHODS, AUGMENTATIONS)))
def test_every_pairing_trains_from_images_alone(cli, method, augmentation):
    configs = f"--config configs/vision_umaze_{method}.yaml --config configs/augment/{augmentation}.yaml"
    settings = f"{TINY} --data.transitions 2000 --model.encoder small --data.pixels.space learned --data.tasks none"
    folder = cli(f"fit {configs} {settings} {SMALL_MODEL * (augmentation == 'mgda')}")
    assert results_of(folder)["dataset"]["pixels"]["space"] == "learned"
    assert all(weight.isfinite().all() for name, weight in weights_of(folder).items() if name.startswith("policy"))


@pytest.mark.parametrize("encoder", ["paper", "resnet"])
def test_the_flagship_forecasts_checkpoints_and_resumes(cli, encoder):
    fit = f"fit --config configs/vision_large_smore.yaml {TINY} --data.transitions 2000 {SMALL_MODEL} --data.tasks none"
    fit += f" --model.encoder {encoder} --model.cosine_decay false --data.batch_size 2 --trainer.precision 32-true"
    first = cli(f"{fit} --trainer.max_steps 2")
    assert "GPU job" in cli.output and "these 2 will take about" in cli.output and "stitch_vision.yaml" in cli.output
    assert_same_weights(weights_of(cli(f"{fit} --ckpt_path", first / "last.ckpt")), weights_of(cli(fit)))


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("--config configs/stitch_vision.yaml --model.encoder paper", True),
        ("", True),
        ("--trainer.precision 32-true", False),
        ("--model DWSL", False),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_native_and_known_to_hold(cli, monkeypatch, line, holds):
    fit = f"fit {line} --data.dataset pointmaze-umaze --data.transitions 2000 --data.tasks none --data.batch_size 4"
    fit += " --trainer.max_steps 1 --trainer.accelerator cpu"
    for is_native in (False, True):
        monkeypatch.setattr("mgda_pl.cli.fit.cpu_has_bfloat16", lambda is_native=is_native: is_native)
        assert ("bf16-mixed" in (cli(fit) / "config.yaml").read_text()) == (is_native and holds)


def test_the_small_encoder_stitches_umaze():
    data = drawn(20_000, 64)
    method = GCSL(hidden=[128, 128], learning_rate=3e-3, cosine_decay=True, landmarks=100, encoder="small")
    train(method, data, Chain(), updates=1000)
    assert success_rate(evaluator_for_data(data, EvaluationSettings()).run(method.numpy_policy(), 20, seed=0)) >= 0.7


def save(folder, kind, arrays):
    if kind == "npy":
        (path := folder / "frames é").mkdir()
        for key, array in arrays.items():
            np.save(path / f"{key}.npy", array)
    elif kind == "hdf5":
        import h5py

        with h5py.File(path := folder / "frames.h5", "w") as file:
            file.update(arrays)
    else:
        getattr(np, kind)(path := folder / "frames.npz", **arrays)
    return path


@pytest.mark.parametrize("kind", ["savez", "savez_compressed", "npy", "hdf5"])
def test_stored_frames_stay_on_disk_and_train_like_drawn_ones(cli, tmp_path, log, kind):
    path = save(tmp_path, kind, log)
    assert isinstance(GoalData(str(path)).trajectories.frames.array, np.memmap)
    stored = cli(f"{RECIPE} --data.goal_columns [0,1] --data.hold_out 0 --data.dataset", path)
    assert_same_weights(weights_of(stored), weights_of(cli(f"{RECIPE} --data.transitions 2000 --data.tasks none")))


def test_a_learned_space_ignores_logged_states_and_says_so(cli, tmp_path, log):
    path = save(tmp_path, "savez", {key: array for key, array in log.items() if key != "states"})
    alone = cli(f"{RECIPE} --data.tasks pointmaze-umaze --data.dataset", path)
    assert "augmented in learned space" in cli.output
    assert results_of(alone)["dataset"]["pixels"]["frames"] == "stored"
    rendered = cli(f"{RECIPE} --data.transitions 2000 --data.pixels.space learned --data.tasks none")
    assert_same_weights(weights_of(alone), weights_of(rendered))
    assert "no 'states'" in cli.fails(f"{RECIPE} --data.pixels.space logged --data.dataset", path)


def test_frames_keep_their_rows_when_stepless_episodes_are_dropped():
    images = np.arange(5, dtype=np.uint8)[:, None, None] * np.ones((16, 16), np.uint8)
    store = from_arrays(images, np.zeros((5, 1)), [0, 1, 1, 0, 1])
    assert store.frames.at(torch.arange(4))[:, 0, 0, 0].tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames / 255, "float64 images; convert them to uint8"),
        (lambda frames: frames.transpose(0, 3, 1, 2), "transpose(0, 2, 3, 1)"),
        (lambda frames: frames[:, ::2, ::2], "32×32×3, but pointmaze-umaze is rendered as 64×64×3"),
        (lambda frames: frames[:, ::8, ::8], "8×8 images; resize"),
        (lambda frames: frames[..., ::-1], "BGR"),
        (lambda frames: frames[:, :, ::-1], "do not show pointmaze-umaze"),
        (lambda frames: frames[:, None], "store one image a row"),
    ],
)
def test_wrong_frames_are_named_with_their_cure(cli, tmp_path, log, change, message):
    some = {key: array[:300] for key, array in log.items()}
    path = save(tmp_path, "savez", some | {"observations": change(some["observations"])})
    assert message in cli.fails(f"{RECIPE} --data.tasks pointmaze-umaze --data.dataset", path)
    assert not list(cli.root.glob("*"))


def test_a_pixel_policy_names_what_is_wrong_with_its_input(cli, log):
    policy = load_policy(cli(f"{RECIPE} --data.transitions 2000 --data.tasks none") / "last.ckpt")
    frame = log["observations"][0]
    stack = policy.frame_stack()(frame)
    assert policy(np.stack([stack] * 3), frame).shape == (3, 2)
    with pytest.warns(UserWarning, match="frame_stack"):
        assert np.array_equal(policy(frame, frame), policy(stack, frame))
    for observation, goal, cure in [
        (stack, frame / 255, "uint8"),
        (stack, frame.transpose(2, 0, 1), "channels last"),
        (stack, frame[::2], "resize"),
    ]:
        with pytest.raises(UserError, match=cure):
            policy(observation, goal)
