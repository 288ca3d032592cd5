"""Pictures of the greedy policy at work."""

import io
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import replacing
from vrail_pl.explain.trajectories import Trajectory, played
from vrail_pl.runs.run import Run
from vrail_pl.training.evaluation import (
    FIRST_HELD_OUT_EPISODE,
    Evaluator,
    Step,
    borrowed_global_generators,
)

MAX_FRAMES = 1000
_STILL_SIDE = 440


def rendering_evaluator(run: Run, seed: int | None = None) -> Evaluator:
    """An evaluator whose environment renders to arrays. The caller closes it."""
    evaluator = run.evaluator(seed)
    if evaluator.env.render_mode == "rgb_array":
        return evaluator
    evaluator.env.close()
    if "rgb_array" not in evaluator.env.metadata.get("render_modes", ()):
        raise InputError(f"{run.config.env.name} cannot be drawn: it has no rgb_array render mode.")
    return run.evaluator(seed, render_mode="rgb_array")


def frame(evaluator: Evaluator) -> Image.Image:
    return Image.fromarray(np.array(evaluator.env.render(), np.uint8))


def stills(run: Run, most: int) -> tuple[Trajectory, list[bytes]]:
    """One greedy episode, with a small JPEG of each of its first `most` states."""
    evaluator, jpegs = rendering_evaluator(run), list[bytes]()

    def filmed() -> Iterator[Step]:
        for step in evaluator.steps(FIRST_HELD_OUT_EPISODE):
            if len(jpegs) < most:
                image, out = frame(evaluator).convert("RGB"), io.BytesIO()
                image.thumbnail((_STILL_SIDE, _STILL_SIDE))
                image.save(out, "JPEG", quality=80)
                jpegs.append(out.getvalue())
            yield step

    with closing(evaluator.env), borrowed_global_generators(evaluator.seed):
        return played(filmed(), evaluator.reader), jpegs


def write_gif(run: Run, path: Path, seed: int | None = None) -> None:
    if path.exists() and path.suffix.lower() != ".gif":
        raise InputError(f"{path} exists and is not a GIF.")
    evaluator = rendering_evaluator(run, seed)
    with closing(evaluator.env), replacing(path) as partial:
        frames = (
            frame(evaluator) for _ in islice(evaluator.steps(FIRST_HELD_OUT_EPISODE), MAX_FRAMES)
        )
        # Viewers slow down a GIF that asks for more than 50 frames a second.
        milliseconds = 1000 / min(evaluator.env.metadata.get("render_fps") or 10, 50)
        next(frames).save(
            partial, "GIF", save_all=True, append_images=frames, duration=milliseconds, loop=0
        )
