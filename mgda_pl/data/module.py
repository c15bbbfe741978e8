"""The DataModule: it keeps the dataset on the training device and draws blocks of hindsight samples."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from mgda_pl.data.arrays import MAX_TRANSITIONS
from mgda_pl.data.hindsight import Draw, HindsightSampler
from mgda_pl.data.index import Groups, Space, cluster_index
from mgda_pl.data.samples import Block, Samples
from mgda_pl.data.sources import Dataset, load_dataset
from mgda_pl.data.swaps import VelocitySwaps
from mgda_pl.data.trajectories import Trajectories
from mgda_pl.errors import require, require_fraction, require_non_negative, require_positive

BLOCK_UPDATES = 100
MAX_BATCH_SIZE = 65_536
GOAL_RADIUS_IN_STEPS = 15


class GoalData(LightningDataModule):
    """Logged episodes, relabelled in hindsight."""

    def __init__(
        self,
        dataset: str = "pointmaze-umaze",
        transitions: int | None = None,
        seed: int = 0,
        regenerate: bool = False,
        goal_columns: list[int] | None = None,
        tasks: str | None = None,
        batch_size: int = 256,
        draw: Draw = "episodes",
        clusters: int | None = None,
        cluster_space: Space = "goal",
        goal_radius: float | None = None,
        velocity_swaps: float = 0.0,
    ) -> None:
        """
        Args:
            dataset: A built-in dataset's name, a Minari id or folder, or an .npz file.
            transitions: The size of a built-in dataset. Default: 1,000,000.
            seed: The seed of a built-in dataset, whatever the run's seed.
            regenerate: Make an OGBench dataset by its recipe, in place of using the official file.
            goal_columns: For flat observations, the columns that make the goal. Default: all.
            tasks: The evaluation tasks, or "none". Default: the dataset's own, if it has any.
            batch_size: Samples per update, on each device.
            draw: Draw states by episode, uniformly over rows, or over rows with crowded parts thinned out.
            clusters: The k-means clusters in which TGDA and MGDA join episodes. Default: √transitions.
            cluster_space: Cluster the goal columns or the whole state.
            goal_radius: The distance within which a goal counts as reached. Default: 15 mean steps.
            velocity_swaps: The share of samples shown to the policy at a nearby row's velocity, if the data has one.
        """
        super().__init__()
        require_positive(transitions=transitions, batch_size=batch_size, clusters=clusters, goal_radius=goal_radius)
        require_non_negative(seed=seed)
        require_fraction(velocity_swaps=velocity_swaps)
        require((transitions or 0) <= MAX_TRANSITIONS, f"transitions is past the limit of {MAX_TRANSITIONS:,}")
        require(batch_size <= MAX_BATCH_SIZE, f"batch_size is past the limit of {MAX_BATCH_SIZE:,}")
        self.source, self.transitions, self.seed, self.regenerate = dataset, transitions, seed, regenerate
        self.goal_columns, self.requested_tasks = goal_columns, tasks
        self.batch_size, self.draw = batch_size, draw
        self.clusters, self.cluster_space = clusters, cluster_space
        self._goal_radius, self.velocity_swaps = goal_radius, velocity_swaps
        self.device = torch.device("cpu")

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories, **settings: Any) -> GoalData:
        data = cls(dataset="arrays", **settings)
        data.dataset = Dataset(trajectories, "arrays")
        return data

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.source, self.transitions, self.seed, self.regenerate, self.goal_columns)

    @cached_property
    def trajectories(self) -> Trajectories:
        return self.dataset.trajectories.to(self.device)

    @cached_property
    def index(self) -> Groups:
        return cluster_index(self.trajectories, self.clusters, self.cluster_space)

    @cached_property
    def goal_radius(self) -> float:
        return self._goal_radius or GOAL_RADIUS_IN_STEPS * self.trajectories.mean_step

    @cached_property
    def swaps(self) -> VelocitySwaps | None:
        return VelocitySwaps.fit(self.trajectories, self.velocity_swaps) if self.velocity_swaps else None

    def describe(self) -> dict[str, Any]:
        """Which data this is, for results and checkpoints."""
        return {
            "name": self.source,
            "origin": self.dataset.origin,
            "transitions": self.dataset.trajectories.transitions,
            "seed": self.seed,
            "tasks": self.dataset.tasks if self.requested_tasks in (None, "none") else self.requested_tasks,
        }

    def setup(self, stage: str) -> None:
        assert self.trainer
        require(self.trainer.max_steps > 0, "trainer.max_steps must be positive: it is the number of updates")
        if self.device != self.trainer.strategy.root_device:
            self.device = self.trainer.strategy.root_device
            for held_on_device in ("trajectories", "index", "swaps"):
                vars(self).pop(held_on_device, None)
        self.sampler = HindsightSampler(
            self.trajectories, self.draw, getattr(self.trainer.lightning_module, "stride", 1)
        )
        self.sampling_seed = torch.initial_seed()
        self.draw_block(0, rank=0)  # builds whatever drawing needs before the clock starts

    def draw_block(self, number: int, rank: int) -> tuple[Samples, torch.Generator]:
        """A block depends on the seed, its number and the rank alone, so a resumed run draws the same ones."""
        seed = np.random.SeedSequence([self.sampling_seed, rank, number]).generate_state(1, np.uint64)
        generator = torch.Generator(self.device).manual_seed(int(seed[0]))
        samples = self.sampler.sample(BLOCK_UPDATES * self.batch_size, generator)
        return self.swaps.draw(samples, generator) if self.swaps else samples, generator

    def train_dataloader(self) -> Blocks:
        return Blocks(self)

    def transfer_batch_to_device(self, batch: Block, device: torch.device, dataloader_idx: int) -> Block:
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"sampling_seed": self.sampling_seed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sampling_seed = state_dict["sampling_seed"]


class Blocks:
    """The blocks from the trainer's present update to its last."""

    def __init__(self, data: GoalData) -> None:
        self.data = data

    def __iter__(self) -> Iterator[Block]:
        trainer = self.data.trainer
        assert trainer
        done = trainer.global_step
        while done < trainer.max_steps:
            number, first = divmod(done, BLOCK_UPDATES)
            count = min(BLOCK_UPDATES - first, trainer.max_steps - done)
            yield Block(*self.data.draw_block(number, trainer.global_rank), slice(first, first + count))
            done += count
