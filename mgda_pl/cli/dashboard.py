"""`dashboard`: save the project's dashboard to a W&B project."""

import argparse
from collections.abc import Sequence

from mgda_pl.cli import COMMANDS
from mgda_pl.errors import UserError, require_extra


def run(args: Sequence[str], started: float) -> None:
    parser = argparse.ArgumentParser("mgda-pl dashboard", description=COMMANDS["dashboard"])
    parser.add_argument("--entity", required=True, help="the W&B user or team")
    parser.add_argument("--project", default="mgda-pl")
    options = parser.parse_args(args)
    require_extra("wandb_workspaces", "dashboard", "the dashboard")
    import wandb

    from mgda_pl.runs.dashboard import workspace

    try:
        print(workspace(options.entity, options.project).save().url)
    except wandb.Error as error:
        raise UserError(f"W&B did not save the dashboard ({' '.join(str(error).split())})") from error
