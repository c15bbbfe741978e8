"""Replays an update as a CUDA graph: one launch in place of hundreds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from mgda_pl.data import Samples

# Eager updates come first, so that Adam's state and cuBLAS's workspaces exist before the capture.
WARM_UP_UPDATES = 3
# Fused Adam gives up to 65,536 values to one of the card's processors. Large tensors keep many busy as they are.
ADAM_SLICE, LARGEST_SLICED = 2**13, 2**18
HOOKS_WITHIN_AN_UPDATE = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")

Update = Callable[..., dict[str, Tensor]]


def watches_updates(trainer: Trainer) -> bool:
    """Whether Python must run within each update, which a replay would leave out."""
    callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    is_hooked = any(is_overridden(hook, one, Callback) for one in callbacks for hook in HOOKS_WITHIN_AN_UPDATE)
    return is_hooked or trainer._detect_anomaly


class GraphedUpdate:
    """Stands in for `update`. Each call is still exactly one gradient step, counted once by Lightning."""

    def __init__(self, update: Update, trainer: Trainer) -> None:
        self.update, (self.optimizer,) = update, trainer.optimizers
        self.progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        self.stream, self.side_stream = torch.cuda.Stream(), torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self, samples: Samples) -> dict[str, Tensor]:
        self.calls += 1
        if self.calls <= WARM_UP_UPDATES:
            with _on(self.stream):
                return self.update(samples)
        if self.calls == WARM_UP_UPDATES + 1:
            self._capture(samples)
        else:
            fresh = samples.tensors()
            for fixed, places in self.by_type:
                torch._foreach_copy_(fixed, [fresh[place] for place in places])
        self.graph.replay()
        # Lightning's own count of steps. A call of `step` only to be counted would take as long as the replay.
        self.progress.increment_ready()
        self.progress.increment_completed()
        return self.metrics

    @contextmanager
    def aside(self, *inputs: object) -> Iterator[None]:
        """What is computed within has its backward pass beside the rest's, since no one kernel fills the card."""
        self.in_use = inputs  # or the other stream could be given their memory meanwhile
        with _on(self.side_stream):
            yield

    def _capture(self, samples: Samples) -> None:
        fixed = [field.clone() for field in samples.tensors()]
        kinds = [[at for at, one in enumerate(fixed) if one.dtype == kind] for kind in {one.dtype for one in fixed}]
        self.by_type = [([fixed[place] for place in places], places) for places in kinds]  # one kernel copies each
        # Other threads, such as W&B's or a loader's, may go on using the card.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.metrics = self.update(samples.holding(fixed), self._step_in_slices)

    @torch.no_grad()
    def _step_in_slices(self) -> None:
        """The optimiser's own kernel and state."""
        for group in self.optimizer.param_groups:
            states = {one: self.optimizer.state[one] for one in group["params"] if one.grad is not None}
            slices = [
                (*parts, state["step"])
                for one, state in states.items()
                for parts in zip(*map(_sliced, (one, one.grad, state["exp_avg"], state["exp_avg_sq"])), strict=True)
            ]
            weights, gradients, means, squares, steps = map(list, zip(*slices, strict=True))
            torch._foreach_add_([state["step"] for state in states.values()], 1)
            settings = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
            settings["beta1"], settings["beta2"] = group["betas"]
            torch._fused_adam_(weights, gradients, means, squares, [], steps, **settings)


def _sliced(tensor: Tensor) -> tuple[Tensor, ...]:
    is_sliced = tensor.dim() == 2 and tensor.numel() <= LARGEST_SLICED
    return tensor.split(max(1, ADAM_SLICE // tensor.shape[1])) if is_sliced else (tensor,)


@contextmanager
def _on(stream: torch.cuda.Stream) -> Iterator[None]:
    """In its turn: after what came before, and before what follows."""
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream().wait_stream(stream)
