"""The warehouse, the ants, the teleport maze and the gridworld."""

import math
import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from conftest import ROOT, results_of
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit
from PIL import Image

from mgda_pl.environments.building import DOORS, ROBOT_RADIUS, WALLS, fits, lidar_ranges, room_at
from mgda_pl.environments.wheels import FULL_LOCK, TURNING_RADIUS, move_car, move_drive
from mgda_pl.errors import UserError
from mgda_pl.evaluation.animation import animate
from mgda_pl.evaluation.choice import find_tasks
from mgda_pl.evaluation.plots import plot_rollouts
from mgda_pl.evaluation.rollouts import Evaluator, success_rate
from mgda_pl.mazes import WORLDS
from mgda_pl.mazes.collect import collect, maze_dataset
from mgda_pl.mazes.worlds import ogbench_ant
from mgda_pl.readers.source import Source
from mgda_pl.signature import Classes, Signature, Vector

ANT, TELEPORT = WORLDS["ogbench-antmaze-medium-stitch"], WORLDS["ogbench-pointmaze-teleport-stitch"]


def recorded(world, episodes, monkeypatch):
    """Recordings, each with a function that starts its episode again in a fresh environment."""
    reset, resets = world.reset, []
    monkeypatch.setattr(world, "reset", lambda env, *rest: resets.append(rest) or reset(env, *rest))
    recordings = world.record(world.make_env(), range(episodes), np.random.default_rng(0))
    return [(one, lambda env, rest=rest: reset(env, *rest)) for one, rest in zip(recordings, resets, strict=True)]


@pytest.mark.parametrize("name", ["warehouse-drive", "warehouse-car-lidar", ANT.name, "gridworld"])
def test_recordings_replay_in_the_environment(name, monkeypatch):
    world = WORLDS[name]
    env = world.make_env()
    for recording, reset in recorded(world, 3, monkeypatch):
        first = reset(env)[0]
        seen, _, terminated, *_ = zip(*map(env.step, recording.actions[:-1]), strict=True)
        np.testing.assert_allclose([first, *seen], recording.observations, atol=1e-4)
        assert not world.recordings_end_at_goal or terminated.index(True) == len(seen) - 1


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["warehouse-drive-lidar", "warehouse-car", "gridworld"])
def test_own_environments_follow_gymnasiums_rules(name):
    check_env(WORLDS[name].make_env().unwrapped, skip_render_check=True)


@pytest.mark.parametrize("robot", ["drive", "car"])
def test_warehouse_logs_are_finished_trips_to_a_neighbouring_room_with_waits(robot):
    arrays = maze_dataset(f"warehouse-{robot}", None, 0)
    states, ends = arrays["observations"], arrays["terminals"]
    assert ends.sum() == 2000
    assert np.linalg.norm(states[ends, :2] - arrays["commanded_goals"], axis=1).max() < 0.5001
    trips = zip(states[np.roll(ends, 1), :2], arrays["commanded_goals"], strict=True)
    assert {(room_at(*start), room_at(*goal)) for start, goal in trips} == set(DOORS)
    assert (arrays["actions"][~ends] == 0).all(axis=1).mean() == pytest.approx(1 / 3, abs=0.02)
    assert np.abs(states[:, 2]).max() == pytest.approx(math.pi, abs=1e-3)
    assert ((arrays["actions"][:, 0] < -0.3).mean() > 0.1) == (robot == "car")


@pytest.mark.parametrize("robot", ["drive", "car"])
def test_the_step_limit_is_about_three_times_what_the_driver_needs(robot):
    world, rng = WORLDS[f"warehouse-{robot}"], np.random.default_rng(0)
    env = world.make_env()
    steps = [world.trip(env, pair, rng).actions.any(axis=1).sum() for pair in world.pair_sets[""]]
    assert env.spec.max_episode_steps / np.mean(steps) == pytest.approx(3, abs=0.25)


def test_robots_stop_dead_at_a_wall_and_only_the_drive_turns_there():
    facing_wall = (3.75, 3.0, 0.0)
    assert move_car(facing_wall, 1, 0.5) == facing_wall
    assert move_drive(facing_wall, 1, 2) == pytest.approx((3.75, 3.0, 0.2))
    assert move_car(facing_wall, -1, 0) == pytest.approx((3.65, 3.0, 0.0))
    assert move_car((2.0, 2.0, 0.0), 0, FULL_LOCK) == (2.0, 2.0, 0.0)
    circle = [(2.0, 1.0, 0.0)]
    for _ in range(60):
        circle.append(move_car(circle[-1], 1, FULL_LOCK))
    np.testing.assert_allclose(np.hypot(*(np.array(circle)[:, :2] - (2, 1 + TURNING_RADIUS)).T), TURNING_RADIUS, 2e-3)


def test_a_robot_fits_wherever_it_is_clear_of_every_wall():
    points = np.random.default_rng(0).uniform((0, 0), (16, 12), (5000, 2))
    gaps = np.linalg.norm(points[:, None] - points[:, None].clip(WALLS[:, :2], WALLS[:, 2:]), axis=2).min(axis=1)
    assert [fits(x, y) for x, y in points] == (gaps >= ROBOT_RADIUS).tolist()


def test_lidar_turns_with_the_robot_and_sees_through_doors():
    east, north = lidar_ranges(np.array([[3, 1.2, 0], [3, 1.2, math.pi / 2]]))
    np.testing.assert_allclose(east[[0, 1, 2, 4, 6]], [5, math.sqrt(2), 2.8, 3, 1.2])
    np.testing.assert_allclose(north, np.roll(east, -2))


@pytest.mark.parametrize("name", WORLDS)
def test_far_and_tuning_pairs_are_apart_and_need_stitching(name):
    world = WORLDS[name]
    test, far, tune, seen = (set(find_tasks(name + ending).pairs) for ending in ("", "-far", "-tune", "-seen"))
    assert test and far and tune and seen
    assert not (tune & (test | far) or seen & (far | tune) or far & set(world.test_pairs))
    fewest = 10 if name == "gridworld" else 4 if "warehouse" in name or "umaze" in name else 6
    assert min(world.layout.moves[pair] for pair in far | tune) == fewest
    assert not {cell for pair in far | tune for cell in pair} & set(world.layout.inlets)


def guided_ant(states, goals):
    ends = list(zip(*(part.tolist() for part in ANT.layout.cells_at(goals[:, :2])), strict=True))
    subgoals = np.array([ANT.subgoal(x, y, end) for (x, y), end in zip(states[:, :2], ends, strict=True)])
    is_near = np.abs(states[:, :2] - goals[:, :2]).max(axis=1, keepdims=True) < 3
    return ANT.teach(states, np.where(is_near, goals[:, :2], subgoals) - states[:, :2])


def test_the_teacher_walks_to_goals_and_threaded_evaluation_is_the_environments_step_bit_for_bit(monkeypatch):
    torch_threads = [2]
    monkeypatch.setattr(torch, "get_num_threads", lambda: torch_threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", torch_threads.append)
    tasks, actions, resets = find_tasks(f"{ANT.name}-seen"), {}, []
    reset = tasks.reset
    monkeypatch.setattr(tasks, "reset", lambda env, *rest: resets.append(rest) or reset(env, *rest))

    def policy(states, goals):
        chosen = guided_ant(states, goals)
        actions.update(zip(map(bytes, states), chosen, strict=True))
        return chosen

    rollouts, env = Evaluator(tasks, environments=3).run(policy, 4, 0), tasks.make_env()
    assert success_rate(rollouts) >= 0.75 and torch_threads == [2, 1, 2]
    for rollout, started in zip(rollouts, resets, strict=True):
        assert rollout.goal.shape == (29,)
        states, is_over = [reset(env, *started)[0]], False
        while not is_over:
            state, _, terminated, truncated, info = env.step(actions[bytes(states[-1])])
            states.append(state)
            is_over = terminated or truncated
        assert np.array_equal(states, rollout.observations) and rollout.success == info["success"]
    assert env.spec.max_episode_steps == ogbench_ant.STEP_LIMIT


def test_exploring_ants_get_a_new_direction_every_ten_steps(monkeypatch):
    world, directions = WORLDS["ogbench-antmaze-large-explore"], []
    teach = world.teach
    monkeypatch.setattr(world, "teach", lambda states, wanted: directions.append(wanted[0]) or teach(states, wanted))
    (recording,) = world.record(world.make_env(), range(1), np.random.default_rng(0))
    assert recording.observations.shape == (501, 29) and world.usual_transitions == 10_000 * 500
    assert np.flatnonzero(np.diff(directions, axis=0).any(axis=1)).tolist() == list(range(9, 499, 10))


def test_another_teacher_makes_another_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(ANT, "chunk_episodes", 1)
    monkeypatch.setattr(ogbench_ant, "TEACHER", shutil.copy(ogbench_ant.TEACHER, tmp_path / "teacher.npz"))
    before = maze_dataset(ANT.name, 150, 7)["actions"]
    np.savez(ogbench_ant.TEACHER, **{name: -array for name, array in np.load(ogbench_ant.TEACHER).items()})
    monkeypatch.delattr(ANT, "_teacher")
    assert not np.array_equal(before, maze_dataset(ANT.name, 150, 7)["actions"])


def test_teleports_are_logged_as_jumps_to_any_outlet():
    arrays = collect(TELEPORT.name, 24_000, 0)
    states = arrays["observations"]
    jumps = np.flatnonzero((np.linalg.norm(np.diff(states, axis=0), axis=1) > 1) & ~arrays["terminals"][:-1])
    before, after = (set(zip(*TELEPORT.layout.cells_at(states[rows]), strict=True)) for rows in (jumps, jumps + 1))
    assert (before, after) == (set(TELEPORT.layout.inlets), set(TELEPORT.layout.outlets))


def test_teleports_repeat_under_a_seed_whatever_runs_beside_them(monkeypatch):
    tasks = find_tasks(TELEPORT.name)
    tasks.pairs, make_env = [((5, 6), (7, 10))], tasks.make_env
    monkeypatch.setattr(tasks, "make_env", lambda: TimeLimit(make_env(), 30))
    ends = [
        [rollout.observations[-1] for rollout in Evaluator(tasks, None, count).run(lambda s, g: 0 * s - (0, 1), 8, 0)]
        for count in (1, 3)
    ]
    assert np.array_equal(*ends) and np.ptp(ends[0], axis=0).max() > 10


@pytest.mark.parametrize(
    ("name", "columns", "goal"),
    [("pointmaze-umaze", [0, 1, 2, 3], [5, 6, 0, 0]), ("pointmaze-umaze", [4, 5], [5, 6]), (ANT.name, [1, 0], [6, 5])],
)
def test_the_policy_is_told_the_goal_in_its_own_columns(name, columns, goal):
    tasks, world = find_tasks(name, columns), WORLDS[name]
    tasks.require_fits(
        Signature(Vector(world.observation_size), Vector(len(goal)), Vector(*world.action_shape), columns)
    )
    assert tasks.policy_goal(np.array([5, 6])).tolist() == goal


def test_a_policy_that_cannot_do_a_worlds_tasks_is_refused():
    with pytest.raises(UserError, match=r"judged by \(x, y\)"):
        find_tasks("warehouse-car").require_fits(Signature(Vector(3), Vector(2), Vector(2), (0, 2)))
    with pytest.raises(UserError, match="whole numbers as actions, not 2 action columns"):
        find_tasks("gridworld").require_fits(Signature(Vector(2), Vector(2), Vector(2), (0, 1)))
    with pytest.raises(UserError, match="2 action columns, not whole numbers"):
        find_tasks("warehouse-car").require_fits(Signature(Vector(3), Vector(2), Classes(((0,), (1,))), (0, 1)))


@pytest.mark.parametrize("name", ["warehouse-car-lidar", ANT.name, TELEPORT.name, "gridworld"])
def test_every_kind_of_world_is_drawn_and_animated(name, tmp_path, monkeypatch):
    tasks = find_tasks(f"{name}-tune")
    step, rng, shape = tasks.step, np.random.default_rng(0), tasks.world.action_shape
    monkeypatch.setattr(tasks, "step", lambda *args: step(*args)._replace(is_over=args[2] == 12))
    evaluator = Evaluator(tasks)
    rollouts = evaluator.run(lambda seen, goals: rng.integers(2, size=(len(seen), *shape)), 2, 0)
    plot_rollouts(rollouts, tasks, tmp_path / "rollouts.png")
    animate(rollouts, evaluator, tmp_path / "rollouts.gif")
    assert Image.open(tmp_path / "rollouts.gif").n_frames > 3
    for file in tmp_path.iterdir():
        assert (np.array(Image.open(file).convert("RGB")) == (0xE6, 0x9F, 0)).all(axis=2).any(), "no goal is drawn"


@pytest.mark.parametrize("name", ["warehouse-car-lidar", ANT.name, "gridworld"])
def test_collected_minari_datasets_hold_the_same_rows_and_tasks(cli, monkeypatch, name):
    monkeypatch.setattr(WORLDS[name], "chunk_episodes", 4)
    regenerate = WORLDS[name].has_official_data
    cli(f"collect --data.dataset {name} --data.transitions 600 --data.regenerate {regenerate}")
    made, read = Source(name, 600, regenerate=regenerate).load(), Source(f"mgda-pl/{name}-600-seed0-v0").load()
    assert read.tasks == name and read.trajectories.fingerprint == made.trajectories.fingerprint


def test_the_gridworld_trains_and_is_evaluated_with_numbered_actions(cli):
    folder = cli("fit --data.dataset gridworld --data.transitions 2000 --trainer.max_steps 2 --evaluation.episodes 3")
    assert (results_of(folder)["task_set"], results_of(folder)["episodes"]) == ("gridworld", 3)


def test_goal_columns_are_chosen_by_name():
    assert Source("warehouse-drive", 500, goal_columns=["y", "x"]).load().trajectories.goal_columns == (1, 0)


def test_the_example_writes_a_table_for_each_trip(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["record_warehouse.py", str(tmp_path / "logs"), "--trips", "3"])
    trips = runpy.run_path(str(ROOT / "examples/record_warehouse.py"))["trips"]
    for file, trip in zip(sorted((tmp_path / "logs").iterdir()), trips, strict=True):
        table = np.genfromtxt(file, np.float32, delimiter=",", names=True)
        assert table.dtype.names == ("time", "x", "y", "heading", *(f"range{i}" for i in range(8)), "speed", "turn")
        assert np.array_equal(np.array(table.tolist())[:, 1:], np.c_[trip.observations, trip.actions])
        np.testing.assert_allclose(np.diff(table["time"]), 0.1, atol=1e-5)
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "examples/record_warehouse.py"))
