"""`inspect`: what was read from a dataset, what is derived from it, and where its logs have gaps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import yaml

from mgda_pl.augment import Chain
from mgda_pl.cli.experiment import Experiment
from mgda_pl.data import GoalData
from mgda_pl.evaluation.choice import NotEvaluated, evaluator_for_data
from mgda_pl.evaluation.coverage_plot import plot_coverage, position_origin, state_of
from mgda_pl.evaluation.judges import connectivity
from mgda_pl.graph import MoveGraph, move_graph
from mgda_pl.graph.gaps import Gap, find_gaps
from mgda_pl.methods import Method, description
from mgda_pl.spaces.clusters import derived_clusters
from mgda_pl.spaces.space import Space

PRINTED_COLUMNS = 30
ADVICE = {
    "apart": "No logged move joins {share:.0%} of the data to the rest. It comes nearest between {0} and {1}: "
    "record trips to it and back, there or wherever there is a way.",
    "one way": "Logs lead from {0} to {1} and never back, which cuts off {share:.0%} of the data in one direction. "
    "Record the way back, if there is one.",
    "flow": "{share:.0%} of the data lies where logs pass one way and never return, as from {0} to {1}. "
    "Record the way back, if there is one.",
    "thin": "Only {trips} of the logged trips go from {0} to {1}, and {share:.0%} of the data depends on them. "
    "Record more there.",
}


def run(args: Sequence[str], started: float) -> None:
    experiment = Experiment("inspect", args)
    data = experiment.datamodule
    try:
        evaluation = evaluator_for_data(data, experiment.evaluation).tasks.name
    except NotEvaluated as reason:
        evaluation = f"held-out loss only: {reason}"
    report: dict[str, Any] = {
        "read": _read(data),
        "derived": _planned(experiment.model, data),
        "evaluation": evaluation,
    }
    gaps = None if data.scene else _add_gaps(report, experiment)
    folder = experiment.name_folder("inspect")
    folder.create(experiment.dump_config())
    folder.write_results(report, "inspect.json")
    if gaps is not None:
        filmed = data.dataset.trajectories if data.dataset.trajectories.frames else data.trajectories
        folder.write("coverage.png", lambda file: plot_coverage(data.position_space, gaps, filmed, file))
    shown = _brief(report | {"gaps": None})
    print(yaml.safe_dump(shown, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200))
    lines = description.notes(experiment.model) if data.scene else _verdict(report)
    print(*lines, f"Run folder: {folder.path}", sep="\n")


def _add_gaps(report: dict[str, Any], experiment: Experiment) -> list[Gap]:
    data, space = experiment.datamodule, experiment.datamodule.position_space
    chain = experiment.augmentation if isinstance(experiment.augmentation, Chain) else Chain()
    graph = move_graph(space, chain.clusters, chain.look_ahead)
    gaps = find_gaps(space, graph)
    report.update(derived=_derived(data, graph) | report["derived"], gaps=[_described(gap, space) for gap in gaps])
    return gaps


def _verdict(report: dict[str, Any]) -> list[str]:
    share, gaps = report["derived"]["chain"]["connected_pairs"], report["gaps"]
    joined = f"Chains of logged moves join {share:.1%} of all pairs of positions."
    return [
        *(f"Gap {number}: {gap['advice']}" for number, gap in enumerate(gaps, start=1)),
        joined + " No gap between large parts was found." * (not gaps),
    ]


def _read(data: GoalData) -> dict[str, Any]:
    store = data.dataset.trajectories
    steps, cameras = store.last_rows - store.first_rows, store.frames.cameras if store.frames else ()
    lows, highs = (one.double().numpy() + (store.origin or 0) for one in store.states.aminmax(dim=0))
    return {
        "dataset": data.source.name,
        "origin": data.dataset.origin,
        "episodes": len(steps),
        "transitions": store.transitions,
        "episode_steps": {"least": int(steps.min()), "median": int(steps.median()), "most": int(steps.max())},
        "image": store.frames.image if store.frames else None,
        "cameras": {camera.name: [camera.height, camera.width, camera.channels] for camera in cameras} or None,
        "columns_beside_cameras": list(range(store.beside_frames)),
        "observation_columns": store.observation_size if data.has_images else data.signature.observation.shape[0],
        "column_names": list(store.state_names or ()),
        "action_names": list(store.action_names or ()),
        "goal_columns": list(store.goal_columns),
        "constant_columns": [column for column, (low, high) in enumerate(zip(lows, highs, strict=True)) if low == high],
        "state_ranges": _ranges(lows, highs),
        "offset": list(store.origin or ()),
        "action_ranges": [] if store.action_classes else _ranges(store.action_low, store.action_high),
        "discrete_actions": [list(values) for values in store.action_classes or ()],
        "repairs": list(data.dataset.repairs),
    }


def _derived(data: GoalData, graph: MoveGraph) -> dict[str, Any]:
    space, names = data.position_space, state_of(data.position_space).names
    return {
        "space": data.space_kind,
        "position_columns": list(space.columns),
        "position_names": [names[column] for column in space.columns] if names else [],
        "mean_step": space.mean_step,
        "longest_step": space.longest_step,
        "goal_radius": data.goal_radius,
        "clusters": data.clusters or derived_clusters(data.trajectories),
        "chain": connectivity(graph),
    }


def _planned(method: Method, data: GoalData) -> dict[str, Any]:
    """What `fit` would derive with the same settings."""
    method.attach(data)
    return description.derived(method) | {"updates": method.updates_for(data)}


def _described(gap: Gap, space: Space) -> dict[str, Any]:
    ends = gap.ends + position_origin(space)
    decimals = max(0, -int(np.floor(np.log10(space.mean_step))))
    shown = ["(" + ", ".join(f"{value:.{decimals}f}" for value in end) + ")" for end in ends]
    facts = gap._asdict() | {"ends": ends.tolist()}
    return facts | {"advice": ADVICE[gap.kind].format(*shown, **facts)}


def _ranges(lows: Any, highs: Any) -> list[list[float]]:
    return [[float(low), float(high)] for low, high in zip(lows, highs, strict=True)]


def _brief(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _brief(one) for key, one in value.items() if one not in (None, [])}
    if isinstance(value, list):
        return [*map(_brief, value[:PRINTED_COLUMNS]), *["... in inspect.json"] * (len(value) > PRINTED_COLUMNS)]
    if isinstance(value, float):  # coordinates far from zero keep their last metres
        return round(value, 2) if abs(value) >= 1000 else float(f"{value:.5g}")
    return value
