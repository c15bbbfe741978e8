"""The DataModule: it keeps the dataset on the training device and draws blocks of hindsight samples."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from lightning import LightningDataModule
from numpy.typing import ArrayLike
from torch import Tensor

from mgda_pl.data.batch import Batch, PixelBatch
from mgda_pl.data.derived import DerivedData
from mgda_pl.errors import require, require_positive
from mgda_pl.pixels.settings import PixelSettings
from mgda_pl.pixels.views import draw_views, image_rows, sample_images
from mgda_pl.readers.arrays import read_arrays
from mgda_pl.readers.source import Dataset, Source
from mgda_pl.sampling.hindsight import Draw, HindsightSampler
from mgda_pl.sampling.samples import Block, Samples
from mgda_pl.signature import Vector
from mgda_pl.spaces.space import Space
from mgda_pl.store.trajectories import Trajectories

# Signals, checkpoints and the progress bar wait for a block's end, and an update from pixels can take a CPU a second.
BLOCK_UPDATES, PIXEL_BLOCK_UPDATES = 100, 10
MAX_BATCH_SIZE = 65_536
TYPICAL_IMAGES = 128
LOGGED_GOALS = 200


class GoalData(LightningDataModule, DerivedData):
    """Logged episodes, relabelled in hindsight."""

    def __init__(
        self,
        dataset: str | list[str] = "pointmaze-umaze",
        transitions: int | None = None,
        joins_achieved_goal: bool | None = None,
        tasks: str | None = None,
        batch_size: int = 256,
        draw: Draw = "rows",
        clusters: int | None = None,
        cluster_space: Literal["goal", "state"] = "goal",
        goal_radius: float | None = None,
        hold_out: float | None = None,
        skip_pauses: bool = False,
        pixels: PixelSettings = PixelSettings(),  # noqa: B008 (never changed; shows its fields in --help)
        **source: Any,
    ) -> None:
        """
        Args:
            dataset: A built-in or OGBench dataset's name, a Minari id, or the path of arrays (.npz, HDF5, Zarr), tables
                (CSV, TSV, Parquet), a LeRobot dataset or a ROS 2 bag. Also a folder, a glob or a list of those.
            transitions: The size of a built-in dataset. Default: its usual one.
            joins_achieved_goal: Append a dictionary's achieved_goal to the observation, if that leaves out where the
                agent is. Default: in Gymnasium-Robotics' AntMaze, which does.
            tasks: The evaluation tasks, or "none". Default: the dataset's own, if it has any.
            batch_size: Samples per update, on each device.
            draw: Draw states uniformly over rows, or an episode first.
            clusters: The k-means clusters in which TGDA and MGDA join episodes. Default: √transitions.
            cluster_space: Cluster the goal columns or the whole state.
            goal_radius: The distance within which a goal counts as reached. Default: 15 mean steps, or 15% of
                goal space's diagonal if that is less.
            hold_out: The share of episodes whose actions are kept for a held-out loss. Default: 0.05 on the
                command line if nothing can evaluate the policy, else 0.
            skip_pauses: Train without the rows in which the robot waits, and on nothing across a jump of its position.
            pixels: Learning from images.
        """
        super().__init__()
        require_positive(batch_size=batch_size, clusters=clusters, goal_radius=goal_radius)
        require(0 <= (hold_out or 0) <= 0.5, f"hold_out must be between 0 and 0.5, not {hold_out}")
        require(batch_size <= MAX_BATCH_SIZE, f"batch_size is past the limit of {MAX_BATCH_SIZE:,}")
        self.source = Source(dataset, transitions, **source)
        self.requested_tasks = tasks
        self.joins_achieved_goal = joins_achieved_goal
        self.batch_size, self.draw, self.hold_out = batch_size, draw, hold_out
        self.clusters, self.cluster_space = clusters, cluster_space
        self._goal_radius, self.skip_pauses, self.pixels = goal_radius, skip_pauses, pixels

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike | Mapping[str, ArrayLike],
        actions: ArrayLike,
        terminals: ArrayLike,
        goal_columns: Sequence[int] | None = None,
        achieved_goals: ArrayLike | None = None,
        states: ArrayLike | None = None,
        **settings: Any,
    ) -> GoalData:
        """The arrays are those of `mgda_pl.data.from_arrays`, and the settings those of this class."""
        data = cls(dataset="arrays", **settings)
        data.dataset = read_arrays(
            observations, actions, terminals, goal_columns, achieved_goals, states, image_size=data.source.image_size
        )
        return data

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories, **settings: Any) -> GoalData:
        data = cls(dataset="arrays", **settings)
        data.dataset = Dataset(trajectories, "arrays")
        return data

    def describe(self) -> dict[str, Any]:
        """Which data this is, for results and checkpoints."""
        pixels = {
            "frames": "stored" if self.dataset.trajectories.frames else "rendered",
            "renderer": self.renderer,
            "space": self.space_kind,
        }
        return {
            "name": self.source.name,
            "origin": self.dataset.origin,
            "episodes": len(self.dataset.trajectories.last_rows),
            "transitions": self.dataset.trajectories.transitions,
            "seed": self.source.seed,
            "repairs": list(self.dataset.repairs),
            "tasks": self.dataset.tasks if self.requested_tasks in (None, "none") else self.requested_tasks,
            "pixels": pixels if self.has_images else None,
        }

    def describe_environment(self) -> dict[str, Any]:
        """The dataset's environment if it has one, and logged goals in case that sets none: `test` needs no data."""
        described = (self.dataset.environment or {}) | {"radius_is_named": bool(self._goal_radius)}
        if not isinstance(self.signature.goal, Vector):
            return described | {"goals": [], "radius": 0.0}
        store = self.trajectories
        rows = store.typical_rows[:: 1 + len(store.typical_rows) // LOGGED_GOALS]
        goals = store.goals[rows + 1].cpu().double().numpy() + (self.signature.goal.origin or 0)
        return described | {"goals": goals.tolist(), "radius": self.goal_radius}

    def typical_images(self) -> Tensor:
        """Unshifted samples, the same for every seed and rank."""
        generator = torch.Generator(self.device).manual_seed(0)
        samples = HindsightSampler(self.trajectories, "rows").sample(TYPICAL_IMAGES, generator)
        return sample_images(self.trajectories, samples.row, samples, self.pixels)

    def batch(self, samples: Samples, space: Space | None = None) -> Batch:
        """Its reward is measured in `space`, by default the goal's."""
        space = space or self.goal_space
        parts = self.trajectories, samples, space, self.radius_in(space)
        return PixelBatch(*parts, settings=self.pixels) if self.feeds_pixels else Batch(*parts)

    def prefetch(self, batches: Sequence[Samples]) -> None:
        if frames := self.trajectories.frames:
            frames.prefetch(image_rows(self.trajectories, one.row, one, self.pixels) for one in batches)

    def setup(self, stage: str) -> None:
        assert self.trainer
        require(self.trainer.max_steps > 0, "trainer.max_steps must be positive: it is the number of updates")
        self._move_to(self.trainer.strategy.root_device)
        method: Any = self.trainer.lightning_module
        method.meet(self)
        self.sampler = HindsightSampler(self.trajectories, self.draw, method.stride)
        self.sampling_seed = torch.initial_seed()

    @property
    def block_updates(self) -> int:
        is_drawn_on_card = self.device.type == "cuda" and not self.feeds_stored_frames
        return PIXEL_BLOCK_UPDATES if self.feeds_pixels and not is_drawn_on_card else BLOCK_UPDATES

    def sample(self, count: int, generator: torch.Generator) -> Samples:
        """Hindsight samples whose actions may be trained on."""
        samples = self.sampler.sample(count, generator)
        return self.held_out.replace(samples, generator) if self.held_out else samples

    def draw_block(self, number: int, rank: int) -> tuple[Samples, torch.Generator]:
        """A block depends on the seed, its number and the rank alone, so a resumed run draws the same ones."""
        seed = np.random.SeedSequence([self.sampling_seed, rank, number]).generate_state(1, np.uint64)
        generator = torch.Generator(self.device).manual_seed(int(seed[0]))
        samples = self.sample(self.block_updates * self.batch_size, generator)
        return draw_views(samples, self.pixels, generator) if self.feeds_pixels else samples, generator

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
        trainer, size = self.data.trainer, self.data.block_updates
        assert trainer
        done = trainer.global_step
        while done < trainer.max_steps:
            updates = range(done, min((done // size + 1) * size, trainer.max_steps))
            yield Block(
                *self.data.draw_block(done // size, trainer.global_rank), updates, updates.stop == trainer.max_steps
            )
            done = updates.stop
