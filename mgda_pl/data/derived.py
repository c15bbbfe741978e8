"""What is made of a dataset for training: its store, spaces and signature, each when it is first asked for."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Literal

import torch

from mgda_pl.errors import require
from mgda_pl.locating.located import located_store, taught_locator, through
from mgda_pl.locating.pretrained import Pretrained
from mgda_pl.locating.teaching import Taught
from mgda_pl.locating.vector import vector_tells_the_view
from mgda_pl.networks.encoders import ENCODERS
from mgda_pl.networks.locator import Locator
from mgda_pl.networks.scene import Scene
from mgda_pl.pixels.renderers import RENDERED_IMAGE, own_renderer, rendered_frames
from mgda_pl.pixels.settings import PixelSettings, Renderer
from mgda_pl.readers.source import Dataset, Source
from mgda_pl.sampling.held_out import HeldOut
from mgda_pl.sampling.hindsight import Draw, HindsightSampler
from mgda_pl.signature import Image, Signature
from mgda_pl.spaces.clusters import Groups, cluster_index
from mgda_pl.spaces.objects import find_scene
from mgda_pl.spaces.pauses import travel_only
from mgda_pl.spaces.position import position_columns
from mgda_pl.spaces.rests import Moves
from mgda_pl.spaces.space import Space
from mgda_pl.store.frames import StoredFrames
from mgda_pl.store.trajectories import Trajectories

GOAL_RADIUS_IN_STEPS = 15
# Where steps are long, as an arm's are, that many would cover most of goal space.
GOAL_RADIUS_IN_EXTENTS = 0.15
LOCATOR = "locator"
MADE_FROM_TRAJECTORIES = ("trajectories", "goal_space", "position_space", "index", "held_out", "moves", "sampler")


class DerivedData:
    """`GoalData` gives it its settings."""

    source: Source
    requested_tasks: str | None
    joins_achieved_goal: bool | None
    draw: Draw
    hold_out: float | None
    clusters: int | None
    cluster_space: Literal["goal", "state"]
    _goal_radius: float | None
    skip_pauses: bool
    pixels: PixelSettings

    device = torch.device("cpu")
    encoder: str | None = None
    trained_locator: Locator | None = None
    """A resumed run's."""

    @cached_property
    def dataset(self) -> Dataset:
        return self.source.load()

    @property
    def renderer(self) -> Renderer | None:
        return self.pixels.renderer or own_renderer(self.source.name)

    @property
    def has_images(self) -> bool:
        return bool(self.renderer or self.dataset.trajectories.frames)

    def see_through(self, encoder: str) -> None:
        """A method says how it takes images: as they are, or as the states that a locator tells from them."""
        if self.has_images and encoder != self.encoder:
            require(
                encoder not in ENCODERS or not self.signature.vector,
                f"the {encoder} encoder takes no vector beside its images: use model.encoder {LOCATOR}",
            )
            self.encoder = encoder
            self._forget("taught", "position_columns", *MADE_FROM_TRAJECTORIES)

    def _move_to(self, device: torch.device) -> None:
        if device != self.device:
            self.device = device
            self._forget(*MADE_FROM_TRAJECTORIES)

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    @property
    def locates(self) -> bool:
        return self.encoder not in (None, *ENCODERS)

    @property
    def feeds_pixels(self) -> bool:
        """Whether batches hold images."""
        return self.has_images and not self.locates

    @property
    def feeds_stored_frames(self) -> bool:
        """Those stay on the host. Drawn ones are made on the training device."""
        return isinstance(self.trajectories.frames, StoredFrames)

    @property
    def observes_position(self) -> bool:
        return self.locates or self.signature.observes_goal

    @cached_property
    def _logged(self) -> Trajectories:
        """With its frames, stored or rendered."""
        store = self.dataset.trajectories
        if not store.goal_columns and vector_tells_the_view(store):
            return replace(store, goal_columns=tuple(range(store.beside_frames)))
        if not self.renderer or store.frames:
            return store
        return replace(store, frames=rendered_frames(store, self.renderer, self.dataset.tasks, self.requested_tasks))

    @cached_property
    def taught(self) -> Taught:
        """The locator, with what it makes of each logged row."""
        pretrained = Pretrained.named(self.encoder) if self.locates and self.encoder not in (None, LOCATOR) else None
        taught = taught_locator(self._logged, self._stack, pretrained, sees_states=self.space_kind == "logged")
        return through(self.trained_locator, taught, self._logged, pretrained) if self.trained_locator else taught

    @property
    def space_kind(self) -> str:
        """Whether augmentation goes by the logged states, or by a learned embedding."""
        has_states = self.dataset.trajectories.goal_columns or self._logged.goal_columns
        return self.pixels.space or ("logged" if has_states else "learned")

    @property
    def _joins_goal(self) -> bool:
        store, wanted = self.dataset.trajectories, self.joins_achieved_goal
        is_apart = not self.has_images and store.observation_size < store.states.shape[1]
        return is_apart and (self.dataset.hides_position if wanted is None else wanted)

    @cached_property
    def scene(self) -> Scene | None:
        """The objects among the goal's columns, if the robot moves any."""
        return None if self.has_images else find_scene(self.dataset.trajectories)

    @cached_property
    def moves(self) -> Moves:
        assert self.scene
        return Moves(self.scene.recast().to(self.device), self.trajectories)

    @cached_property
    def position_columns(self) -> tuple[int, ...]:
        """The goal's columns that say where the robot is, or else its objects."""
        if self.locates:
            return self.taught.position
        return self.scene.cast.columns if self.scene else position_columns(self.dataset.trajectories)

    @cached_property
    def trajectories(self) -> Trajectories:
        """What is trained on."""
        require(self.has_images or self.pixels == PixelSettings(), "data.pixels needs images: set data.pixels.renderer")
        store, is_learned = self._logged, self.space_kind == "learned"
        require(store.goal_columns or is_learned, "the dataset has no 'states': learn data.pixels.space")
        if self.locates:
            store = located_store(store, self.taught, self._stack, self.skip_pauses)
        elif store.frames:
            require(self.pixels.shift < min(store.frames.image[:2]), "data.pixels.shift must be smaller than the image")
        elif self.skip_pauses:
            store = travel_only(Space(store, self.position_columns), cuts_jumps=not self.scene)
        if self._joins_goal:
            store = replace(store, observation_size=store.states.shape[1])
        return store.to(self.device)

    @cached_property
    def goal_space(self) -> Space:
        """Where rewards are measured, and TGDA and MGDA join episodes."""
        store, is_learned = self.trajectories, self.space_kind == "learned"
        columns = self.taught.position if is_learned else self._logged.goal_columns
        if self.locates:
            return Space(store, columns, store.states[:, store.observation_size :].contiguous())
        return Space(store, columns, self.taught.guide.to(self.device) if is_learned else None)

    @cached_property
    def position_space(self) -> Space:
        """Where chain's graph lies, and a navigator steers."""
        is_taught = self.locates or self.space_kind == "learned"
        space, columns = self.goal_space, self.taught.guide_position if is_taught else self.position_columns
        return space if columns == space.columns else replace(space, columns=columns)

    @cached_property
    def index(self) -> Groups:
        space = self.goal_space
        whole = replace(space, columns=tuple(range(space.states.shape[1])))
        return cluster_index(space if self.cluster_space == "goal" else whole, self.clusters)

    @cached_property
    def held_out(self) -> HeldOut | None:
        return HeldOut(self.trajectories, self.hold_out) if self.hold_out else None

    @cached_property
    def sampler(self) -> HindsightSampler:
        return HindsightSampler(self.trajectories, self.draw)

    @property
    def goal_radius(self) -> float:
        return self._goal_radius or self.radius_in(self.goal_space)  # a given one needs no data

    def radius_in(self, space: Space) -> float:
        return self._goal_radius or min(GOAL_RADIUS_IN_STEPS * space.mean_step, GOAL_RADIUS_IN_EXTENTS * space.extent)

    @property
    def _stack(self) -> Image:
        frames, pixels = self.dataset.trajectories.frames, self.pixels
        (height, width, channels), cameras = (frames.image, frames.cameras) if frames else (RENDERED_IMAGE, ())
        return Image(height, width, channels, pixels.frames, pixels.frame_spacing, cameras)

    @cached_property
    def signature(self) -> Signature:
        store = self.dataset.trajectories
        if self.has_images:
            frame = replace(self._stack, frames=1, frame_spacing=1)
            return Signature(self._stack, frame, store.action_kind, vector=store.vector_beside_frames)
        seen = range(store.states.shape[1] if self._joins_goal else store.observation_size)
        observation, goal = (store.state_vector.select(columns) for columns in (seen, store.goal_columns))
        return Signature(observation, goal, store.action_kind, store.goal_columns, self._joins_goal)
