"""One set of metric names, for every logger and against environment steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from vrail_pl._utils.averages import moving_average
from vrail_pl.replay.collector import Collector, Episode

MOST_ROWS_A_ROLLOUT = 10
# Callbacks and Lightning's loggers also get these metrics under a short name, which may stand in a
# checkpoint's file name.
SHORT_NAMES = {
    "train/moving_average": "moving_average",
    "train/loss": "loss",
    "fit/r2": "fit_r2",
    "fit/rmse": "fit_rmse",
    "eval/greedy_return": "greedy_return",
    "test/greedy_return": "greedy_return",
}

Row = dict[str, float]


def moving_averages(episodes: Sequence[Episode], window: int, first: int = 0) -> np.ndarray:
    """The mean return of the last `window` episodes, after each of `episodes[first:]`."""
    start = max(0, first - window + 1)
    returns = np.array([episode.total_reward for episode in episodes[start:]])
    return moving_average(returns, window)[first - start :]


class Crossings:
    """For each threshold, the first episode (from 1) at which a full window's mean exceeds it."""

    def __init__(self, thresholds: Sequence[float], window: int) -> None:
        self.window, self._seen = window, window - 1
        self._episodes: dict[float, int | None] = dict.fromkeys(thresholds)

    def update(self, episodes: Sequence[Episode]) -> Row:
        """Take in what is new among all of a run's `episodes`. Returns the new crossings."""
        waiting = [level for level, episode in self._episodes.items() if episode is None]
        if not waiting or len(episodes) <= self._seen:
            return {}
        averages, new = moving_averages(episodes, self.window, self._seen), Row()
        for level in waiting:
            if (above := averages > level).any():
                episode = self._seen + 1 + int(above.argmax())
                self._episodes[level] = new[f"crossing/{level:g}"] = episode
        self._seen = len(episodes)
        return new

    def by_threshold(self) -> dict[str, int | None]:
        return {f"{level:g}": episode for level, episode in self._episodes.items()}


def rollout_rows(
    collector: Collector, first: int, averages: Sequence[float], closing: Row
) -> list[Row]:
    """Rows for evenly spaced episodes from `first` on. `closing` goes with the last step."""
    episodes, cycle = collector.episodes[first:], collector.progress.cycles + 1
    stride = math.ceil(len(episodes) / MOST_ROWS_A_ROLLOUT) or 1
    rows: list[Row] = [
        {
            "episode": episodes[index].number,
            "env_steps": episodes[index].env_steps,
            "cycle": cycle,
            "train/return": episodes[index].total_reward,
            "train/moving_average": averages[index],
            "train/length": episodes[index].length,
            "train/epsilon": episodes[index].epsilon,
        }
        for index in range((len(episodes) - 1) % stride, len(episodes), stride)
    ]
    if closing and (not rows or rows[-1]["env_steps"] < collector.progress.steps):
        rows.append(axes(collector) | {"cycle": cycle})
    if closing:
        rows[-1] |= closing
    return rows


def axes(collector: Collector) -> Row:
    """Where the run is now."""
    progress = collector.progress
    return {
        "episode": len(collector.episodes),
        "env_steps": progress.steps,
        "cycle": progress.cycles,
    }


def log_rows(trainer: Any, rows: Sequence[Row]) -> None:
    """Hand `rows` to the loggers and to `on_metrics`, and let callbacks monitor the latest.

    `self.log` would keep one value a batch, against the optimiser's steps.
    """
    latest: Row = {}
    listeners = [x.on_metrics for x in trainer.callbacks if hasattr(x, "on_metrics")]
    for row in rows:
        named = with_short_names(row)
        latest |= named
        for logger in trainer.loggers:
            logger.log_metrics(named | {"epoch": trainer.current_epoch}, step=row["env_steps"])
        for listener in listeners:
            listener(row)
    for logger in trainer.loggers:
        logger.save()
    values = torch.tensor(list(latest.values()), dtype=torch.float64)
    trainer.callback_metrics.update(zip(latest, values.unbind(), strict=True))


def with_short_names(row: Mapping[str, float]) -> Row:
    """`row`, and its metrics under their `SHORT_NAMES`."""
    return {**row, **{short: row[name] for name, short in SHORT_NAMES.items() if name in row}}
