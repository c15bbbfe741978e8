"""Chain augmentation: any goal that the logged move brings closer, along a shortest chain of logged moves."""

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from mgda_pl.augment.base import Augmentation, Proposal
from mgda_pl.data import GoalData, Samples
from mgda_pl.data.balance import even_weights
from mgda_pl.errors import require_fraction, require_non_negative, require_positive
from mgda_pl.graph.moves import LINK_ALIGNMENT, move_graph
from mgda_pl.graph.postures import goal_follows_posture

CANDIDATES = 8
WHY_OFF = "the goal follows from the rest of the state, as an arm's does. --augment.with_postures true overrides this"


class Chain(Augmentation):
    """Chain augmentation. It stitches any number of episodes."""

    def __init__(
        self,
        probability: float = 0.8,
        progress: float = 0.7,
        near_goals: float = 0.5,
        sight: float = 1.5,
        clusters: int | None = None,
        look_ahead: float | None = None,
        with_postures: bool = False,
    ) -> None:
        """
        Args:
            probability: The share of samples for which a new goal is tried.
            progress: The share of its length that a move must spend on getting closer to the goal.
            near_goals: The share of candidate goals drawn with a bias to near ones. The rest are spread evenly.
            sight: Within this many look-aheads, one step straight toward a goal earns it too.
            clusters: The k-means clusters that the graph starts from. Default: √transitions, at most 2,000.
            look_ahead: The length of the move by which a row is judged, in goal units. Default: about 20 steps.
            with_postures: Stay on even where the goal follows from a posture, as an arm's fingertip does.
        """
        super().__init__(probability)
        require_fraction(progress=progress, near_goals=near_goals)
        require_positive(progress=progress, clusters=clusters, look_ahead=look_ahead)
        require_non_negative(sight=sight)
        self.sight, self.with_postures = sight, with_postures
        self.progress, self.near_goals, self.clusters, self.look_ahead = (progress, near_goals, clusters, look_ahead)

    def suits(self, data: GoalData) -> bool:
        return self.with_postures or not goal_follows_posture(data.trajectories)

    def prepare(self, data: GoalData) -> None:
        super().prepare(data)
        self.is_on = self.suits(data)
        if not self.is_on:
            rank_zero_only(print)(f"Chain is off: {WHY_OFF}.")
            return
        self.graph = move_graph(data.trajectories, self.clusters, self.look_ahead)
        self.nearest_first = torch.cat(
            [part.argsort(dim=1, stable=True).short() for part in self.graph.steps.split(1024)]
        )
        self.reachable = self.graph.steps.isfinite().sum(dim=1)
        self.goal_weights = even_weights(self.graph.places)[self.graph.destinations]

    def propose(self, samples: Samples, generator: torch.Generator) -> Proposal:
        if not self.is_on:
            return Proposal(torch.zeros_like(samples.augmented), samples.goal_row, samples.steps)
        graph, goals, row = self.graph, self.trajectories.goals, samples.row[:, None]
        centres = graph.places.centres
        here, ahead = graph.places.of(row), graph.ahead[row].long()
        candidates = self._draw_destinations(here, generator)
        there = graph.destinations[candidates]
        goal_rows = graph.places.draw_rows(there, generator)
        steps = graph.steps[here, candidates]

        move = _apart(centres[here], centres[ahead]) / graph.pace
        along_chain = self._progresses(steps, graph.steps[ahead, candidates], move)

        # Places are too coarse for the last stretch, and logs may hold no long move toward that very spot.
        position, next_position, goal = goals[row], goals[row + 1], goals[goal_rows]
        gap = _apart(position, goal)
        bearing = torch.cosine_similarity(goal - position, centres[there] - centres[here], -1, eps=1e-18)
        in_sight = (steps * graph.pace <= self.sight * graph.look_ahead) & (bearing > LINK_ALIGNMENT)
        straight_on = in_sight & self._progresses(gap, _apart(next_position, goal), _apart(position, next_position))

        accepted, chosen = (steps.isfinite() & (along_chain | straight_on)).max(dim=1, keepdim=True)
        steps = torch.where(straight_on, gap / graph.pace, steps).gather(1, chosen).nan_to_num(posinf=1)
        return Proposal(accepted[:, 0], goal_rows.gather(1, chosen)[:, 0], steps[:, 0].round().clamp(min=1).long())

    def joins(self, samples: Samples, proposal: Proposal, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """A chain may change episodes in every place that it passes, between any two rows there."""
        if not self.is_on:
            return super().joins(samples, proposal, generator)
        (owners,), groups = samples.augmented.nonzero(as_tuple=True), self.graph.places
        places, chains = self.graph.places_along(groups.of(samples.row[owners]), groups.of(samples.goal_row[owners]))
        return groups.draw_rows(places[:, None].expand(-1, 2), generator), owners[chains]

    def _draw_destinations(self, places: Tensor, generator: torch.Generator) -> Tensor:
        uniform, coin = torch.rand(2, len(places), CANDIDATES, generator=generator, device=places.device)
        anywhere = torch.multinomial(self.goal_weights, coin.numel(), replacement=True, generator=generator)
        # Log-uniform ranks give each scale of distance the same attention.
        ranks = (self.reachable[places] ** uniform).long().clamp(max=len(self.goal_weights) - 1)
        return torch.where(coin < self.near_goals, self.nearest_first[places, ranks], anywhere.view_as(coin))

    def _progresses(self, before: Tensor, after: Tensor, move: Tensor) -> Tensor:
        return (move > 0) & (before - after >= self.progress * move)


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).norm(dim=-1)
