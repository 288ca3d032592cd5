"""A W&B workspace for the metrics that a run logs."""

from collections.abc import Sequence
from typing import Any

from vrail_pl._utils.errors import InputError

PICTURES = ("curves", "effects", "interactions", "effects_by_cycle", "weights")


def build_dashboard(entity: str, project: str, thresholds: Sequence[float]) -> Any:
    """Builds it with no network. Its `save()` creates it in the project."""
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as panels
    except ImportError as error:
        raise InputError(
            "The dashboard needs wandb-workspaces: install vrail-pl[dashboard]."
        ) from error

    def line(title: str, y: str, x: str) -> Any:
        return panels.LinePlot(title=title, x=x, y=[y])

    sections = {
        "Learning": [
            line("Mean return by episode", "train/moving_average", "episode"),
            line("Mean return by environment step", "train/moving_average", "env_steps"),
            line("Return", "train/return", "episode"),
            line("Greedy return", "eval/greedy_return", "env_steps"),
            line("Exploration rate", "train/epsilon", "episode"),
            line("TD loss", "train/loss", "env_steps"),
        ],
        "Results": [
            panels.BarPlot(title="Final greedy return", metrics=["final/greedy_return"]),
            panels.MediaBrowser(title="The final policy", media_keys=["video"]),
        ],
        "Crossings": [
            panels.BarPlot(title=f"First episode above {x:g}", metrics=[f"crossing/{x:g}"])
            for x in thresholds
        ],
        "Attribution": [
            *(panels.MediaBrowser(title=x, media_keys=[f"plots/{x}"]) for x in PICTURES),
            panels.WeavePanelSummaryTable(table_name="effects_table"),
            panels.LinePlot(title="Main effects", x="cycle", metric_regex="^effects/.*"),
            line("The estimator's R²", "fit/r2", "cycle"),
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="VRAIL",
        sections=[
            workspaces.Section(name=name, panels=content, is_open=True)
            for name, content in sections.items()
            if content
        ],
    )
