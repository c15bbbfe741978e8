"""Boils the logs and their graph of moves down to an atlas that is small enough for every checkpoint."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mgda_pl.cache import cached_arrays
from mgda_pl.geometry import distance
from mgda_pl.graph.moves import GRAPH_VERSION, MoveGraph, move_graph
from mgda_pl.graph.odometer import Stretch, over_stretches
from mgda_pl.networks.atlas import Atlas, search_tree
from mgda_pl.spaces.space import Space
from mgda_pl.store.trajectories import Trajectories

ATLAS_VERSION = 3
SURVEYED_ROWS, MOST_SPOTS, MOST_SPOT_VALUES, MOST_LINKS = 1_000_000, 60_000, 400_000, 200_000
# In mean steps: the finest spacing of spots, and the least margin.
FINEST = 0.5
# The margin would have taken in this share of the logged positions, had their own trip not been logged.
COVERED, PROBES, NEIGHBOURS = 0.99, 2000, 32
# Goals lie in corners more often than paths do, so it is doubled, but not past this many mean steps.
WIDENED_TO = 3
TRIP_STEPS = 200
# Fewer places than this that lead to each other are no region, but its fringe.
CORE_PLACES = 5


def survey(space: Space, widest_margin: float) -> Atlas:
    key = {"space": space.fingerprint, "widest_margin": widest_margin, "versions": [ATLAS_VERSION, GRAPH_VERSION]}
    return Atlas(**cached_arrays("atlases", key, lambda: _arrays(space, widest_margin)))


def trips_of(store: Trajectories, rows: np.ndarray) -> np.ndarray:
    """For each row, the first row of its trip: its episode or, of a long one, a piece."""
    first_rows = store.first_row_of(torch.from_numpy(rows).to(store.device)).cpu().numpy()
    return rows - (rows - first_rows) % TRIP_STEPS


def crossings(space: Space, graph: MoveGraph) -> np.ndarray:
    """A row for each logged step into another place: from, to, and its trip."""
    place_of = graph.places.labels.cpu().numpy()

    def leaving(stretch: Stretch) -> np.ndarray:
        rows = stretch.span.start + np.flatnonzero(stretch.has_step)
        return rows[place_of[rows] != place_of[rows + 1]]

    parts, store = over_stretches(leaving, space), space.trajectories
    return np.concatenate([np.c_[place_of[rows], place_of[rows + 1], trips_of(store, rows)] for rows in parts])


def regions(graph: MoveGraph, connection: str = "strong") -> np.ndarray:
    """A label for each place. Within a strong region, chains lead from every place to every other."""
    links = coo_array((np.ones(len(graph.links)), graph.links.cpu().numpy().T), shape=(len(graph.places),) * 2)
    return connected_components(links, connection=connection)[1]


def _fringes_joined(space: Space, graph: MoveGraph) -> np.ndarray:
    """The place that stands for each place.

    In a corner, trips may only begin, or only end. Such a place counts as the nearest one that is a logged step away
    and lies in a region. No link is added, so no way opens between regions.
    """
    region, centres = regions(graph), graph.places.centres.cpu().numpy()
    is_core, pairs = np.bincount(region)[region] >= CORE_PLACES, crossings(space, graph)[:, :2]
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    fringe, core = pairs[~is_core[pairs[:, 0]] & is_core[pairs[:, 1]]].T
    order = np.argsort(distance(centres[fringe] - centres[core]), kind="stable")
    joined, nearest = np.unique(fringe[order], return_index=True)
    stand_ins = np.arange(len(centres))
    stand_ins[joined] = core[order[nearest]]
    return stand_ins


def _arrays(space: Space, widest_margin: float) -> dict[str, np.ndarray]:
    graph, points = move_graph(space, None, None), space.points.cpu().numpy()
    rows, last_rows = _evenly_thinned(points, FINEST * space.mean_step)
    centres = graph.places.centres.cpu().numpy()
    gap = _usual_gap(space.trajectories, points, rows, last_rows)
    margin = max(FINEST * space.mean_step, gap, min(2 * gap, WIDENED_TO * space.mean_step))
    return {
        "columns": np.array(space.columns),
        "spots": points[rows],
        "spot_places": _fringes_joined(space, graph)[graph.places.labels.cpu().numpy()[rows]].astype(np.int32),
        "margin": np.array(min(margin, widest_margin)),
        "centres": centres,
        "links": _shortest_links(graph.links.cpu().numpy(), centres).astype(np.int32),
        "pace": np.array(graph.pace),
    }


def _evenly_thinned(points: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row in each visited cell of a grid, which is coarsened until they are few enough."""
    rows, size = np.arange(0, len(points), 1 + len(points) // SURVEYED_ROWS), points.shape[1]
    hashing = np.random.default_rng(0).integers(2**62, size=size)
    last_rows = rows
    while True:
        codes = np.floor(points[rows] / cell).astype(np.int64) @ hashing
        order = np.argsort(codes, kind="stable")
        firsts = np.flatnonzero(np.r_[True, np.diff(codes[order]) != 0])
        rows, last_rows = np.minimum.reduceat(rows[order], firsts), np.maximum.reduceat(last_rows[order], firsts)
        if len(rows) <= min(MOST_SPOTS, MOST_SPOT_VALUES // size):
            return rows, last_rows
        cell *= 1.25


def _usual_gap(store: Trajectories, points: np.ndarray, spot_rows: np.ndarray, last_rows: np.ndarray) -> float:
    """Episodes' ends are probed too: robots are sent to corners that few paths cross."""
    ends = torch.cat([store.first_rows, store.last_rows])
    probes = np.concatenate([one[:: 1 + len(one) // PROBES].cpu().numpy() for one in (store.typical_rows, ends)])
    gaps, nearest = search_tree(points[spot_rows]).query(
        points[probes], k=range(1, 1 + min(NEIGHBOURS, len(spot_rows)))
    )
    trips = trips_of(store, spot_rows)
    sole_visitors = np.where(trips == trips_of(store, last_rows), trips, -1)
    is_own = sole_visitors[nearest] == trips_of(store, probes)[:, None]
    return float(np.quantile(np.where(is_own, gaps[:, -1:], gaps).min(axis=1), COVERED))


def _shortest_links(links: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """If there are too many, each place keeps its shortest ones, in and out."""
    if len(links) <= MOST_LINKS:
        return links
    lengths, ranks = distance(centres[links[:, 1]] - centres[links[:, 0]]), np.empty(links.T.shape, np.int64)
    for places, rank in zip(links.T, ranks, strict=True):
        order = np.lexsort((lengths, places))
        rank[order] = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return links[np.argsort(ranks.min(axis=0), kind="stable")[:MOST_LINKS]]
