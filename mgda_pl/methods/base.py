"""Weighted supervised learning: every method minimises E[w·loss(π(s,g), a)] and differs in w alone."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import torch
from lightning import LightningModule
from torch import Tensor, nn

from mgda_pl.checkpoint import KEY, require_resumable, restore_policy
from mgda_pl.data import Batch, Block, GoalData, Samples
from mgda_pl.errors import UserError, require, require_non_negative, require_positive, require_widths
from mgda_pl.methods.arm_pilot import toward_next_rests
from mgda_pl.methods.cuda_graph import GraphedUpdate, watches_updates
from mgda_pl.methods.description import atlas_of, description
from mgda_pl.methods.imagining import teach
from mgda_pl.methods.pilot import PilotSettings, draw_waypoints
from mgda_pl.methods.shaping import calibrate, derived_landmarks, derived_updates, typical_pairs
from mgda_pl.methods.warm_start import inherit, require_same_map
from mgda_pl.metrics import log_metrics
from mgda_pl.networks.matmul import fast_matmul
from mgda_pl.networks.mlp import head
from mgda_pl.networks.numpy_policy import NumpyPolicy
from mgda_pl.networks.policy import Architecture, Level, Policy
from mgda_pl.sampling.samples import pick
from mgda_pl.spaces.motion import measure_pace

USUAL_UPDATES, ARM_UPDATES = 10_000, 20_000


@dataclass
class Weighting:
    weight: Tensor
    """One per sample. No gradient flows through it."""
    losses: dict[str, Tensor] = field(default_factory=dict)
    """What trains the method's own networks. They are added to the policy's loss."""
    metrics: dict[str, Tensor] = field(default_factory=dict)
    """Logged as their means."""


class Method(LightningModule, ABC):
    """A policy and its loss. A subclass makes its networks in `build` and its weights in `weigh`.

    Both are about a flat policy, or a traveller's navigator, whose action is its order, or an arm's pilot.
    """

    stride = 1
    """Samples leave at least this many steps between state and goal."""
    gain = 1.0
    """Of the orthogonal initialisation."""
    learns_codes = False

    def __init__(
        self,
        hidden: list[int] = [256, 256, 256],  # noqa: B006 (copied below; a list reads well in YAML and --help)
        learning_rate: float = 5e-4,
        cosine_decay: bool = False,
        standardise: bool = False,
        landmarks: int | None = 0,
        encoder: str = "locator",
        modes: int = 1,
        levels: Literal[1, 2] = 1,
        pilot: PilotSettings = PilotSettings(),  # noqa: B008 (never changed; shows its fields in --help)
        cuda_graph: bool | None = None,
    ) -> None:
        """
        Args:
            hidden: The hidden layers' widths, in every network but the pilot.
            learning_rate: Adam's.
            cosine_decay: Take the policy's learning rate to zero along a cosine.
            standardise: Shift and scale the inputs by the dataset's mean and deviation.
            landmarks: Add the position's and the goal's nearness to this many points, spread over the logged goals
                or, with the small encoder, over the image. null takes as many as the size of the space needs.
            encoder: For images. A locator tells from them where the robot is, with a small network of its own or over
                a pretrained one: timm/resnet18.a1_in1k, facebook/dinov2-small, or a folder. The policy's own loss
                trains the others: small (keypoints), paper (its CNN) and resnet.
            modes: With more than one, continuous actions are learned as a mixture, and the likeliest mode acts.
            levels: With 2, the goals and weights teach a navigator, and hindsight teaches a pilot to obey it. A policy
                that neither observes nor locates its position stays flat. Where objects are moved, the navigator
                chains their moves by itself, and the weights are the pilot's.
            pilot: The second level.
            cuda_graph: On one GPU, replay the update as a CUDA graph. By default it is replayed where that has been
                checked: see docs/gpus.md.
        """
        super().__init__()
        require_widths(hidden)
        require_non_negative(landmarks=landmarks)
        require_positive(learning_rate=learning_rate, modes=modes)
        self.hidden = list(hidden)
        self.learning_rate, self.cosine_decay = learning_rate, cosine_decay
        self.standardise, self.landmarks, self.cuda_graph = standardise, landmarks, cuda_graph
        self.encoder, self.modes, self.levels, self.pilot = encoder, modes, levels, pilot
        require(pilot.order != "code" or self.learns_codes, "pilot.order code needs GCIVL, whose value learns the code")
        self.automatic_optimization = False
        self._trained: Mapping[str, Any] | None = None
        self._graph: GraphedUpdate | None = None

    def meet(self, data: GoalData) -> None:
        """Before anything is derived from the data."""
        data.see_through(self.encoder)
        if self._trained and data.locates:
            require_same_map(self._trained, data)

    def rearranges(self, data: GoalData) -> bool:
        """Whether its navigator orders objects' moves."""
        return self.levels == 2 and self.pilot.order == "heading" and bool(data.scene)

    def takes_augmentation(self, data: GoalData) -> bool:
        """An arm's navigator chains moves by itself. And where one is wanted but cannot see the position, its goals
        would go to the actions, which they mislead if the robot has many postures for one position."""
        is_blind = self.levels == 2 and not (data.has_images or data.signature.observes_goal)
        return not (self.rearranges(data) or is_blind)

    def updates_for(self, data: GoalData) -> int:
        """The budget, where nothing sets `trainer.max_steps`."""
        self.meet(data)
        if self.rearranges(data):
            return ARM_UPDATES
        return derived_updates(derived_landmarks(data)) if self.landmarks is None else USUAL_UPDATES

    def build(self) -> None:
        """Make the method's own networks. `self.policy` exists by now."""

    def draw(self, samples: Samples, generator: torch.Generator) -> dict[str, Tensor]:
        """Whatever else `weigh` needs drawn for a block's samples. It finds them in `batch.samples.extra`."""
        return {}

    @abstractmethod
    def weigh(self, batch: Batch) -> Weighting: ...

    def weigh_pilot(self, batch: Batch) -> Tensor:
        return batch.samples.extra["pilot_weight"]

    def after_update(self, updates: int) -> None:
        """Move target networks. It runs outside any CUDA graph, so it may branch on the count."""

    def network(self, outputs: int = 1, takes_action: bool = False, layer_norm: bool = False) -> nn.Sequential:
        """An MLP over `batch.inputs`, followed by the action if asked."""
        features, action = self.policy.features, takes_action * self.action_size
        sizes = [features.size, *self.hidden, outputs]
        return head(sizes, features.bottleneck, action, gain=self.gain, layer_norm=layer_norm)

    @property
    def action_size(self) -> int:
        return self.policy.subgoals.order_size if self.policy.pilot else self.policy.signature.action.size

    @torch.no_grad()
    def inputs_at(self, batch: Batch, rows: Tensor, features: Any = None) -> Tensor:
        """Other rows' observations with the batch's goals, through the policy's features or a target copy."""
        return (features or self.policy.features).encode(*batch.seen_at(rows))

    def start_from(self, checkpoint: Mapping[str, Any]) -> None:
        """Begin with that checkpoint's policy, on any data of the same columns. Other networks begin afresh."""
        self._trained = checkpoint

    def attach(self, data: GoalData) -> None:
        """Train on `data`. The first call shapes the networks to it."""
        self.meet(data)
        self.data = data
        cast = data.scene.cast if data.scene and self.rearranges(data) else None
        order = self.pilot.order if self.levels == 2 and data.observes_position and not cast else None
        self.pace = measure_pace(data.position_space, self.pilot.horizon) if order else None
        if hasattr(self, "policy"):
            return
        hidden, pilot_hidden = tuple(self.hidden), tuple(self.pilot.hidden)
        if cast:
            architecture = Architecture(hidden, landmarks=0, pilot_hidden=pilot_hidden, cast=cast)
        else:
            architecture = Architecture(
                hidden,
                derived_landmarks(data) if self.landmarks is None else self.landmarks,
                self.encoder if data.has_images else "small",
                self.modes if not self.pace or self.pace.travels else 1,  # to arrive, the mean is the more precise
                order,
                pilot_hidden if order else (),
                data.position_columns if order == "heading" else (),
                located=data.taught.locator.located if data.locates else None,
            )
        self.policy = Policy(data.signature, architecture, self.gain)
        calibrate(self.policy, data, self.standardise, self.pace)
        if self._trained:
            inherit(self.policy, restore_policy(self._trained).network, typical_pairs(data, self.pace, bool(cast)))
        self.build()

    def complete(self, samples: Samples, generator: torch.Generator) -> Samples:
        """With all that an update needs drawn, once their goals are settled."""
        if self.policy.rearranger:
            samples = toward_next_rests(self.data, len(samples.row), generator)
        elif order := self.policy.architecture.order:
            assert self.pace
            samples = samples.adding(**draw_waypoints(self.data.position_space, samples, order, self.pace, generator))
        return samples.adding(**self.draw(samples, generator))

    def batch(self, samples: Samples, level: Level | None = None) -> Batch:
        """With what that level, by default the one that sees the goal, is to imitate."""
        policy, store = self.policy, self.data.trajectories
        plans = policy.architecture.position_columns or policy.rearranger
        batch = self.data.batch(samples, self.data.position_space if plans else None)
        if policy.pilot and level is not policy.pilot:
            waypoint = samples.extra["waypoint_row"]
            batch.action = policy.subgoals.order(batch.seen[0], pick(store.goals, waypoint), waypoint - samples.row)
        else:
            batch.action = policy.to_unit_range(pick(store.actions, samples.row))
        return batch

    def imitate(self, level: Level, samples: Samples) -> tuple[Batch, Tensor]:
        """The level's batch, and each sample's loss. Only this loss trains its features."""
        batch = self.batch(samples, level)
        inputs = level.features.encode(*batch.seen)
        outputs = level.head(inputs)
        batch.inputs, batch.outputs = inputs.detach(), outputs.detach()
        target = self._ahead(samples.row, level.head.steps) if level.head.steps > 1 else batch.action
        return batch, level.head.loss(outputs, target)

    def _ahead(self, row: Tensor, steps: int) -> Tensor:
        """The actions from each row on. An episode's last is repeated."""
        store = self.data.trajectories
        rows = torch.minimum(row[:, None] + torch.arange(steps, device=row.device), store.last_row_of(row)[:, None] - 1)
        return self.policy.to_unit_range(pick(store.actions, rows)).flatten(1)

    def losses(self, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        """The update's total loss, all from the weights before it, and its unreduced metrics."""
        batch, error = self.imitate(self.policy, samples)
        with self._graph.aside(batch) if self._graph else nullcontext():
            weighting = self.weigh(batch)
            losses = dict(weighting.losses)
            if self.policy.pilot:
                batch, pilot_error = self.imitate(self.policy.pilot, samples.toward(samples.extra["subgoal_row"]))
                losses["pilot_loss"] = (self.weigh_pilot(batch).detach() * pilot_error).mean()
        weight = weighting.weight.detach()
        losses = {"policy_loss": (weight * error).mean()} | losses
        first, *others = losses.values()
        loss = sum(others, first)
        metrics = {"loss": loss, "action_error": error, "weight": weight} | losses | weighting.metrics
        return loss, {name: value.detach() for name, value in metrics.items()}

    def numpy_policy(self) -> NumpyPolicy:
        """A copy of the policy as it is now, on the CPU: what `load_policy` would give from a checkpoint."""
        return NumpyPolicy(deepcopy(self.policy).cpu().eval(), atlas_of(self.data))

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        data = trainer.datamodule  # type: ignore[attr-defined]
        require(isinstance(data, GoalData), "a Method trains with trainer.fit(method, datamodule=GoalData(...))")
        require(trainer.precision in ("32-true", "bf16-mixed"), "trainer.precision must be 32-true or bf16-mixed")
        require(not self.cuda_graph or self._has_one_card, "cuda_graph needs exactly one CUDA GPU")
        require(
            not (self.cuda_graph and data.feeds_stored_frames),
            "cuda_graph cannot read stored frames, which stay on the host",
        )
        self.attach(data)

    @property
    def _has_one_card(self) -> bool:
        return self.trainer.strategy.root_device.type == "cuda" and self.trainer.world_size == 1

    def _replays(self) -> bool:
        if self.cuda_graph is not None:
            return self.cuda_graph
        # Another's `weigh` may depend on Python's state, which a graph would freeze without a word.
        is_built_in = type(self).__module__.startswith(f"{__package__}.")
        is_drawn_for_paper = self.encoder == "paper" and not self.data.feeds_stored_frames
        is_proven_on_a_card = is_drawn_for_paper if self.data.feeds_pixels else not self.policy.rearranger
        return self._has_one_card and is_built_in and is_proven_on_a_card and not watches_updates(self.trainer)

    def on_fit_start(self) -> None:
        if self.policy.rearranger and not self.policy.rearranger.is_taught:
            teach(self.policy.rearranger, self.data.moves, self.data.sampling_seed)

    def configure_optimizers(self) -> torch.optim.Adam:
        policy = set(self.policy.parameters())
        others = [parameter for parameter in self.parameters() if parameter.requires_grad and parameter not in policy]
        groups = [{"params": group} for group in (list(self.policy.parameters()), others) if group]
        return torch.optim.Adam(groups, lr=self.learning_rate, fused=True)

    def on_train_start(self) -> None:
        self._optimizer = cast(torch.optim.Optimizer, self.optimizers())
        self._graph = GraphedUpdate(self.update, self.trainer) if self._replays() else None
        # Set here, after any checkpoint is restored, so that the command line wins. A graph reads a tensor.
        for group in self._optimizer.param_groups:
            group["lr"] = torch.tensor(self.learning_rate, device=self.device) if self._graph else self.learning_rate
            group["capturable"] = bool(self._graph)

    def on_train_end(self) -> None:
        self._graph = None

    def update(self, samples: Samples, step: Callable[[], None] | None = None) -> dict[str, Tensor]:
        """One gradient step. Nothing in it waits for the device."""
        loss, metrics = self.losses(samples)
        self._optimizer.zero_grad()
        self.manual_backward(loss)
        (step or self._optimizer.step)()
        # One autocast context spans the whole block; its casts of the weights are now stale.
        torch.clear_autocast_cache()
        return metrics

    def training_step(self, block: Block, batch_idx: int) -> None:
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        batches = self.complete(block.samples, block.generator).split(self.data.batch_size)
        batches = [batches[update % len(batches)] for update in block.updates]
        self.data.prefetch(batches)
        with fast_matmul(self.device):
            for samples in batches:
                if self.cosine_decay:
                    self._decay_policy_rate()
                metrics = (self._graph or self.update)(samples)
                updates = self.global_step
                self.after_update(updates)
                if interval and (updates % interval == 0 or updates == self.trainer.max_steps):
                    self._log(metrics, samples)
        self.latest_weights = metrics["weight"]
        self._require_finite(metrics["loss"])

    def _decay_policy_rate(self) -> None:
        rate = self.learning_rate * (1 + math.cos(math.pi * self.global_step / self.trainer.max_steps)) / 2
        group = self._optimizer.param_groups[0]
        group["lr"] = group["lr"].fill_(rate) if self._graph else rate

    def _log(self, metrics: dict[str, Tensor], samples: Samples) -> None:
        if samples.augmented.any():
            metrics = metrics | {"augmented_weight": metrics["weight"][samples.augmented]}
        log_metrics(self.trainer, {f"train/{name}": value.float().mean() for name, value in metrics.items()})

    def _require_finite(self, loss: Tensor) -> None:
        # Once a block is enough: a NaN gradient stays in the weights.
        total = sum((parameter.detach().sum() for parameter in self.parameters()), loss)
        if not total.isfinite():
            raise UserError(
                f"the loss became NaN or infinite by update {self.global_step}. "
                "Try a lower model.learning_rate, or model.standardise true"
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = description(self)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        require_resumable(checkpoint, type(self).__name__, self.state_dict())
        if self.policy.locator and self.data.space_kind == "learned":
            require(
                self.policy.locator.is_same(restore_policy(checkpoint).network.locator),  # type: ignore[arg-type]
                "the checkpoint's locator is not the one in the cache: resume it with `fit --ckpt_path`",
            )
