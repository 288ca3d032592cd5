"""Writing plain data to W&B runs. It needs no torch, so a second process can do it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vrail_pl._utils.text import command_line
from vrail_pl.callbacks import wandb_session
from vrail_pl.callbacks.optional import OptionalJob, say, warns_on_failure
from vrail_pl.callbacks.wandb_session import OnlineRun
from vrail_pl.config.wandb import WandbSettings

_DEFAULT_AXES = {
    "episode": ("train/*",),
    "cycle": ("fit/*", "eval/*", "weights/*", "effects/*", "potential/*"),
}

Row = dict[str, Any]


class WandbWriter(OptionalJob):
    """Logs to a run of our own, to the user's active one, or to both.

    Args:
        settings: A config's `wandb` group.
        folder: An absolute path, under which W&B keeps its files.
        config: What to show as the run's config.
        quiet: Whether to leave out the line that says where the logs go.
    """

    job = "Logging to W&B"

    def __init__(
        self, settings: WandbSettings, folder: Path, config: dict[str, Any], *, quiet: bool
    ) -> None:
        self.settings, self.folder, self.config, self.quiet = settings, folder, config, quiet
        self._own: Any = None
        self._runs: list[Any] = []
        self._needing_metrics: list[Any] = []

    @warns_on_failure
    def open(
        self, earlier: OnlineRun | None, served: Sequence[str | None]
    ) -> tuple[bool, OnlineRun | None]:
        """Returns whether there is a run to log to, and the online one that a resume continues.

        Args:
            earlier: The online run that this folder logged to before.
            served: The ids of runs that get the loop's metrics from a logger of the Trainer's.
        """
        users, own = wandb_session.open_runs(self.settings, self.folder, self.config, earlier)
        self._own, self._runs = own, [run for run in (own, users) if run is not None]
        self._needing_metrics = [run for run in self._runs if run.id not in served]
        for run in self._needing_metrics:
            for axis, patterns in _DEFAULT_AXES.items():
                for pattern in patterns:
                    run.define_metric(pattern, step_metric=axis)
        if own is None:
            return bool(self._runs), earlier
        if own.offline:
            upload = command_line("wandb", "sync", Path(own.dir).parent)
            line = f"W&B is logging offline. To upload the run: {upload}"
        else:
            line = f"W&B is logging to {own.url}"
        if not self.quiet:
            say(line)
        return True, earlier if own.offline else OnlineRun.of(own, self.folder)

    @warns_on_failure
    def log_metrics(self, row: Row) -> None:
        for run in self._needing_metrics:
            run.log(dict(row))

    @warns_on_failure
    def log(self, row: Row, histograms: dict[str, Sequence[float]] | None = None) -> None:
        numbers = (histograms or {}).items()
        self._log(row, lambda wandb: {k: wandb.Histogram(x, num_bins=32) for k, x in numbers})

    @warns_on_failure
    def log_picture(self, axes: Row, name: str, path: Path) -> None:
        self._log(axes, lambda wandb: {f"plots/{name}": wandb.Image(str(path))})

    @warns_on_failure
    def log_table(self, axes: Row, name: str, columns: list[str], cells: list[list[Any]]) -> None:
        self._log(axes, lambda wandb: {name: wandb.Table(columns, cells)})

    @warns_on_failure
    def log_video(self, axes: Row, gif: bytes) -> None:
        with TemporaryDirectory() as scratch:
            (path := Path(scratch, "policy.gif")).write_bytes(gif)
            self._log(axes, lambda wandb: {"video": wandb.Video(str(path), format="gif")})

    @warns_on_failure
    def log_potential(self, text: str) -> None:
        for run in self._runs:
            wandb_session.log_file(run, "potential", "potential.json", text)

    def finish(self, exit_code: int) -> None:
        """Close our own run, even after a fault."""
        own, self._own, self._runs, self._needing_metrics = self._own, None, [], []
        if own is not None:
            wandb_session.finish(own, exit_code)

    def _log(self, row: Row, make_media: Callable[[Any], Row]) -> None:
        """`make_media` is given the wandb module, once for each run, since media belong to one."""
        for run in self._runs:
            import wandb

            with wandb_session.staging_with(run):
                run.log(row | make_media(wandb))
