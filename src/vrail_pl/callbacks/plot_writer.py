"""Drawing pictures into files. It needs no torch, so a second process can do it."""

from pathlib import Path

from vrail_pl._utils.files import write_atomically
from vrail_pl.callbacks.optional import OptionalJob, warns_on_failure
from vrail_pl.callbacks.wandb_writer import Row, WandbWriter
from vrail_pl.report.figures import Picture, png


class PlotWriter(OptionalJob):
    """Saves each picture as a PNG in `folder`, and hands it to `logger`."""

    job = "Plotting"

    def __init__(self, folder: Path, logger: WandbWriter | None) -> None:
        self.folder, self.logger = folder, logger

    @warns_on_failure
    def draw(self, picture: Picture, stem: str, name: str, axes: Row) -> None:
        """Write `<stem>.png`, and log it as `plots/<name>` in a row with these `axes`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path := self.folder / f"{stem}.png", png(picture()))
        if self.logger:
            self.logger.log_picture(axes, name, path)
