"""The directed graph of logged moves between places, and the shortest chains along it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from mgda_pl.cache import cached_arrays
from mgda_pl.geometry import between, distance
from mgda_pl.graph.odometer import Stretch, over_stretches
from mgda_pl.graph.places import split_into_places
from mgda_pl.spaces.clusters import Groups, cluster_index
from mgda_pl.spaces.space import Space

GRAPH_VERSION = 6
# Chains are measured to this many places at most, so the table grows with the places, not their square.
DESTINATIONS = 2048
SEARCHED_AT_ONCE = 128
# A row is judged by the move of this many mean steps that follows it: long enough for its action to show
# through inertia and noise. In place radii, the move must clear its place, and stay local.
LOOK_AHEAD_STEPS = 20
LOOK_AHEAD_RADII = (6, 16)
# Moves of these shares of the look-ahead make links. Short ones reach neighbours; long ones keep chains straight.
LINK_SHARES = (1 / 3, 1)
# A link points within 30° of the move that made it. Otherwise sideways drift between neighbouring places
# would add up to a chain against a one-way flow.
LINK_ALIGNMENT = 0.866


@dataclass(eq=False)
class MoveGraph:
    places: Groups
    links: Tensor
    """Pairs of places, from and to."""
    ahead: Tensor
    """For each row, the place that its move leads to; its own place if it does not travel."""
    destinations: Tensor
    steps: Tensor
    """From each place to each destination along the shortest chain; infinite where there is none."""
    look_ahead: float
    pace: float
    """The distance that a travelling step covers."""

    def places_along(self, origins: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """The places on the shortest chains from `origins` to the destinations `ends`, and each one's chain."""
        wanted, columns = ends.unique(return_inverse=True)
        backwards = _backwards(self.links.numpy(), self.places.centres.numpy())
        onward = torch.from_numpy(dijkstra(backwards, indices=wanted.numpy(), return_predecessors=True)[1])
        places, chains = [origins], [torch.arange(len(origins))]
        while len(chains[-1]):
            following = onward[columns[chains[-1]], places[-1]].long()
            places.append(following[following >= 0])
            chains.append(chains[-1][following >= 0])
        return torch.cat(places), torch.cat(chains)


def move_graph(space: Space, clusters: int | None, look_ahead: float | None) -> MoveGraph:
    def make() -> dict[str, np.ndarray]:
        return _build(space, cluster_index(space, clusters), look_ahead)

    key = {"space": space.fingerprint, "clusters": clusters, "look_ahead": look_ahead, "version": GRAPH_VERSION}
    arrays, device = cached_arrays("graphs", key, make), space.points.device
    tensors = {name: torch.from_numpy(arrays[name]).to(device) for name in ("links", "ahead", "destinations", "steps")}
    places = Groups.from_arrays(arrays, device)
    return MoveGraph(places, **tensors, look_ahead=float(arrays["look_ahead"]), pace=float(arrays["pace"]))


def _build(space: Space, index: Groups, look_ahead: float | None) -> dict[str, np.ndarray]:
    points = space.points.cpu().numpy()
    places = Groups.arrays(split_into_places(space, index), points)
    place_of, centres = places["labels"], places["centres"]
    typical = space.trajectories.typical_rows.cpu().numpy()
    radius = float(np.sqrt(np.mean(distance(points[typical] - centres[place_of[typical]]) ** 2)))
    look_ahead = look_ahead or _derived_look_ahead(space, radius)

    links, ahead, pace = _follow_moves(space, place_of, centres, look_ahead)
    destinations = np.sort(np.random.default_rng(0).permutation(len(centres))[:DESTINATIONS])
    return {
        **places,
        "links": links,
        "ahead": ahead,
        "destinations": destinations,
        "steps": _shortest_chains(_backwards(links, centres) / pace, destinations),
        "look_ahead": np.array(look_ahead),
        "pace": np.array(pace),
    }


def _derived_look_ahead(space: Space, radius: float) -> float:
    usual = np.clip(LOOK_AHEAD_STEPS * space.mean_step, *np.multiply(LOOK_AHEAD_RADII, radius))
    return min(float(usual), space.trajectories.typical_episode_steps * space.mean_step)


def _follow_moves(
    space: Space, place_of: np.ndarray, centres: np.ndarray, look_ahead: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The links, the place that each row is heading for, and the distance that a travelling step covers."""
    ahead = place_of.copy()

    def follow(stretch: Stretch) -> tuple[np.ndarray, float, int]:
        places, codes = place_of[stretch.span], []
        for share in LINK_SHARES:
            starts, ends = stretch.moves(share * look_ahead)
            moved, linked = between(stretch.points, starts, ends), between(centres, places[starts], places[ends])
            lengths = distance(moved)
            aligned = np.einsum("ij,ij->i", moved, linked) > LINK_ALIGNMENT * lengths * distance(linked)
            starts, ends = starts[aligned], ends[aligned]
            codes.append(places[starts].astype(np.int64) * len(centres) + places[ends])
        ahead[stretch.span][starts] = places[ends]  # of the last moves, which go the whole look-ahead
        return _distinct(codes), lengths[aligned].sum(dtype=np.float64), (ends - starts).sum()

    codes, covered, steps = zip(*over_stretches(follow, space), strict=True)
    links = np.stack(np.divmod(_distinct(codes), len(centres)), axis=1)
    return links, ahead, sum(covered) / sum(steps) if any(steps) else space.mean_step


def _distinct(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Asked for counts too, NumPy sorts, which is faster than its hashing and lets other threads run."""
    return np.unique(np.concatenate(parts), return_counts=True)[0]


def _backwards(links: np.ndarray, centres: np.ndarray) -> csr_array:
    """The links reversed, since one search from a destination serves every origin."""
    origin, target = links.T
    return csr_array((distance(centres[target] - centres[origin]), (target, origin)), shape=(len(centres),) * 2)


def _shortest_chains(backwards: csr_array, destinations: np.ndarray) -> np.ndarray:
    steps = np.empty((backwards.shape[0], len(destinations)), np.float32)
    for first in range(0, len(destinations), SEARCHED_AT_ONCE):
        some = slice(first, first + SEARCHED_AT_ONCE)
        steps[:, some] = dijkstra(backwards, indices=destinations[some]).T
    return steps
