"""The W&B dashboard, as code."""

from typing import Any

from mgda_pl.runs.tracking import STEP

CURVES = {
    "Results": ["eval/success_rate"],
    "Training": ["train/action_error", "train/policy_loss", "train/weight", "train/augmented_weight"],
    "Augmentation": ["augment/acceptance", "augment/rate", "augment/steps_to_goal"],
    "Exploration": ["explore/cells"],
}
MEDIA = {
    "Results": ["eval/rollouts", "eval/rollouts_video"],
    "Exploration": ["eval/outcomes", "eval/gallery"],
}
GROUPED_BY = ("dataset", "method", "augmentation")


def workspace(entity: str, project: str) -> Any:
    """Building it sends nothing; its `save` does."""
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    sections: dict[str, list[Any]] = {
        name: [panels.LinePlot(x=STEP, y=[metric], title=metric, groupby_rangefunc="minmax") for metric in metrics]
        + [panels.MediaBrowser(media_keys=[key], title=key) for key in MEDIA.get(name, [])]
        for name, metrics in CURVES.items()
    }
    sections["Results"] += [
        panels.BarPlot(metrics=["eval/success_rate"], title="Final success", range_x=(0, 1)),
        panels.WeavePanelSummaryTable(table_name="eval/results"),
    ]
    sections["Training"].append(panels.LinePlot(x=STEP, y=["train/weights"], title="Weights of samples"))
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="mgda-pl",
        sections=[workspaces.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
        settings=workspaces.WorkspaceSettings(x_axis=STEP, max_runs=30),
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Config(key) for key in GROUPED_BY]),
    )
