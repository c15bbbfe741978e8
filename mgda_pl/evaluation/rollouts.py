"""Runs a policy in the real environments, one forward pass per step for all running episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mgda_pl.evaluation.arm_film import Take
from mgda_pl.evaluation.observations import policy_input, vector_input
from mgda_pl.evaluation.tasks import ArmTasks, Tasks
from mgda_pl.networks.camera_inputs import Seen
from mgda_pl.networks.numpy_policy import FrameStack, NumpyPolicy
from mgda_pl.pixels.renderers import Render

# Each environment takes as long to make as some hundreds of steps, so finished ones are reused.
ENVIRONMENTS = 32
# The episodes whose frames are kept, for the animation.
FILMED = 8
MOMENTS = 10**9

Act = Callable[[Any, np.ndarray], np.ndarray]


@dataclass
class Rollout:
    task: str
    goal: np.ndarray
    observations: list[np.ndarray]
    """The environment's own. Where they are images, only the latest unless the episode is filmed."""
    success: bool = False
    steps: int = 0
    discounted_return: float = 0.0
    take: Take | None = None
    """Where an arm's episode is filmed."""
    first_moment: int = 0
    goal_moment: int = 0
    """In steps: when the episode starts and when its goal was pictured, for a rendered scene that changes."""


@dataclass
class _Episode:
    env: Any
    rollout: Rollout
    goal: np.ndarray
    """As the policy takes it."""
    stack: FrameStack
    keeps_all: bool
    vector: np.ndarray | None
    """The latest that the policy sees beside its cameras."""
    is_over: bool = False


class Evaluator:
    def __init__(self, tasks: Tasks, render: Render | None = None, environments: int = ENVIRONMENTS) -> None:
        """`render` turns a maze's states into the images that a pixel policy sees."""
        self.tasks, self.render, self.environments = tasks, render, environments
        self.idle_envs: list[Any] = []

    def run(self, policy: Act, episodes: int, seed: int, share: slice = slice(None)) -> list[Rollout]:
        """`share` picks some of the episodes. Each is the same whichever others run beside it."""
        rng = np.random.default_rng(seed)
        schedule = self.tasks.schedule(episodes, rng)
        waiting = [(number, task, int(rng.integers(2**62))) for number, task in enumerate(schedule)][share][::-1]
        rollouts: list[Rollout] = []
        running: list[_Episode] = []
        threads = torch.get_num_threads() if self.tasks.world and self.tasks.world.steps_in_threads else 1
        with ThreadPoolExecutor(threads) as pool, _torch_on_one_thread() if threads > 1 else nullcontext():
            while waiting or running:
                while waiting and len(running) < self.environments:
                    running.append(self._start(policy, *waiting.pop()))
                    rollouts.append(running[-1].rollout)
                moves = list(zip(running, self._actions(policy, running), strict=True))
                others = [
                    pool.submit(self._step, moves[first::threads]) for first in range(1, min(threads, len(moves)))
                ]
                self._step(moves[::threads])
                for other in others:
                    other.result()
                self.idle_envs += [episode.env for episode in running if episode.is_over]
                running = [episode for episode in running if not episode.is_over]
        return rollouts

    def close(self) -> None:
        """A user's simulator may hold processes or devices."""
        while self.idle_envs:
            self.idle_envs.pop().close()

    def _actions(self, policy: Act, running: list[_Episode]) -> np.ndarray:
        rollouts = [episode.rollout for episode in running]
        moments = [rollout.first_moment + rollout.steps for rollout in rollouts]
        seen = self._seen(np.array([rollout.observations[-1] for rollout in rollouts]), moments)
        if seen.ndim > 2:
            seen = np.array([episode.stack(frame) for episode, frame in zip(running, seen, strict=True)])
        goals = np.array([episode.goal for episode in running])
        if running[0].vector is None:
            return policy(seen, goals)
        return policy(Seen(seen, np.array([episode.vector for episode in running])), goals)

    def _seen(self, observations: np.ndarray, moments: list[int]) -> np.ndarray:
        return self.render(observations, moments) if self.render else observations

    def _start(self, policy: Act, number: int, task: Any, seed: int) -> _Episode:
        env = self.idle_envs.pop() if self.idle_envs else self.tasks.make_env()
        observation, goal = self.tasks.reset(env, task, seed)
        rollout = Rollout(self.tasks.task_name(task), goal, [policy_input(observation)])
        rollout.first_moment, rollout.goal_moment = divmod(seed % MOMENTS**2, MOMENTS)
        if isinstance(self.tasks, ArmTasks) and number < self.tasks.filmed:
            rollout.take = Take(task, seed, [])
            rollout.take.add(env)
        stack = policy.frame_stack() if isinstance(policy, NumpyPolicy) else FrameStack(1, 1)
        told = self._seen(self.tasks.policy_goal(goal)[None], [rollout.goal_moment])[0]
        keeps_all = goal.ndim == 1 or number < FILMED
        return _Episode(env, rollout, told, stack, keeps_all, vector_input(observation))

    def _step(self, moves: list[tuple[_Episode, np.ndarray]]) -> None:
        for episode, action in moves:
            rollout = episode.rollout
            rollout.steps += 1
            step = self.tasks.step(episode.env, action, rollout.steps, rollout.goal)
            if rollout.take:
                rollout.take.add(episode.env)
            if not episode.keeps_all:
                rollout.observations.clear()
            rollout.observations.append(policy_input(step.observation))
            episode.vector = vector_input(step.observation)
            episode.is_over, rollout.success = step.is_over, step.success
            if step.success and self.tasks.discount:
                rollout.discounted_return += self.tasks.discount ** (rollout.steps - 1)


@contextmanager
def _torch_on_one_thread() -> Iterator[None]:
    """After each product torch's other threads spin, on the cores that the simulator's threads need."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def rates_by_task(rollouts: list[Rollout]) -> dict[str, float]:
    outcomes = defaultdict(list)
    for rollout in rollouts:
        outcomes[rollout.task].append(rollout.success)
    return {name: float(np.mean(successes)) for name, successes in outcomes.items()}


def success_rate(rollouts: list[Rollout]) -> float:
    """The mean over tasks."""
    return float(np.mean(list(rates_by_task(rollouts).values())))
