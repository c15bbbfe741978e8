"""Writes a policy, with its scaling inside, in formats that run without this package."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from mgda_pl.cache import write_whole
from mgda_pl.errors import require
from mgda_pl.networks.policy import Policy, input_shapes

FORMAT_VERSION = 1
INPUTS = ("observation", "goal")
DESCRIBED = ("goal_columns", "joins_achieved_goal", "frames", "frame_spacing")


def export_policy(policy: Policy, folder: Path) -> None:
    """Make `folder`, with policy.pt2, policy.onnx, and policy.json, which describes their inputs."""
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
    require(not folder.exists(), f"{folder} exists already; name a new folder with --output")
    dtype = torch.uint8 if "image" in policy.shape else torch.float32
    shapes = dict(zip(INPUTS, input_shapes(policy.shape), strict=True))
    # A batch of two, since sizes of one are taken for constants.
    examples = tuple(torch.zeros(2, *shape, dtype=dtype) for shape in shapes.values())
    batch: dict[str, Any] = {name: {0: torch.export.Dim.DYNAMIC} for name in INPUTS}
    about: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "inputs": {name: {"shape": ["batch", *shape], "type": str(dtype)[6:]} for name, shape in shapes.items()},
        "outputs": {"action": {"shape": ["batch", policy.action_size], "type": "float32"}},
        **{key: policy.shape[key] for key in DESCRIBED if key in policy.shape},
    }

    def write(partial: Path) -> None:
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.export(policy.eval().requires_grad_(False), examples, dynamic_shapes=batch)
            graphs = (part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule))
            for node in (node for graph in graphs for node in graph.nodes):
                node.meta.pop("stack_trace", None)  # it holds this machine's paths, as ONNX's copy of it does
            with (partial / "policy.pt2").open("wb") as stream:
                torch.export.save(program, stream)
            onnx = torch.onnx.export(program, input_names=INPUTS, output_names=["action"], verbose=False)
        assert onnx
        for step in onnx.model.graph.all_nodes():
            step.metadata_props.clear()
        onnx.save(partial / "policy.onnx", external_data=False)
        (partial / "policy.json").write_text(json.dumps(about, indent=2) + "\n")

    write_whole(folder, write)
    folder.with_name(f".{folder.name}.lock").unlink(missing_ok=True)
