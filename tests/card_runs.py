"""Runs commands on a card, and writes how each ended: python card_runs.py FOLDER [--pretend].

FOLDER/commands.json has, for each name, the arguments of `fit` and the fault to plant, if any.
"""

import json
import sys
import traceback
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pretend_card
import torch

from mgda_pl.cli import main
from mgda_pl.locating import lessons
from mgda_pl.methods import GCSL, Weighting, imagining

# Weights that are made wrongly, by what the pretend card must say of them.
FAULTS = {
    "and on the host those of shapes [(4,)]": lambda steps: torch.ones(len(steps)),
    "is no NumPy array": lambda steps: steps.numpy(),
    "is on the other device": lambda steps: torch.rand(len(steps), generator=torch.Generator(), device=steps.device),
    "and on the host those of shapes [(1000,)]": lambda steps: torch.ones(1000)[steps],
    "writes the card's values": lambda steps: torch.zeros(()).add_(steps.sum()),
    "waits for the card while a graph is captured": lambda steps: steps / steps.max().item(),
}


def planted(fault):
    if not fault:
        return nullcontext()
    return patch.object(GCSL, "weigh", lambda _, batch: Weighting(FAULTS[fault](batch.samples.steps)))


def fit(arguments, root, *more):
    main(["fit", *arguments, f"--trainer.default_root_dir={root}", *more])
    return next(root.glob("*/last.ckpt"))


def outcome(arguments, fault, folder):
    try:
        with planted(fault):
            first = fit(arguments, folder / "first", "--trainer.max_steps=4")
            fit([], folder / "resumed", f"--ckpt_path={first}", "--trainer.max_steps=6")
    except (Exception, SystemExit):
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    lessons.VIEW_BUDGET = lessons.COMMAND_BUDGET = lessons.STATE_BUDGET = (1, 2)
    imagining.ODDS_UPDATES = imagining.VALUE_UPDATES = 2
    if "--pretend" in sys.argv:
        pretend_card.install()
    commands = json.loads((folder / "commands.json").read_text())
    errors = {name: outcome(*command, folder / name) for name, command in commands.items()}
    (folder / "errors.json").write_text(json.dumps(errors))
