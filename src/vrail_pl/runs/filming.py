"""Pictures of a policy at work."""

import io
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
from PIL import Image

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.files import replacing
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator

if TYPE_CHECKING:
    from vrail_pl.runs.run import Run

MAX_FRAMES = 1000
_STILL_SIDE, _MOST_STILLS, _MOST_STILL_BYTES = 400, 256, 1_200_000


class Stills:
    """Small JPEGs from all of an episode. When they take too much room, every other one goes.

    Attributes:
        jpegs: By step.
    """

    def __init__(self, env: gym.Env) -> None:
        self.env, self.jpegs = env, dict[int, bytes]()
        self._step, self._stride = 0, 1

    def take(self, is_last: bool) -> None:
        """Call this in each state."""
        if self._step % self._stride == 0 or is_last:
            image, out = frame(self.env).convert("RGB"), io.BytesIO()
            image.thumbnail((_STILL_SIDE, _STILL_SIDE), Image.Resampling.HAMMING)
            image.save(out, "JPEG", quality=70)
            self.jpegs[self._step] = out.getvalue()
            size = sum(map(len, self.jpegs.values()))
            if not is_last and (len(self.jpegs) > _MOST_STILLS or size > _MOST_STILL_BYTES):
                self._stride *= 2
                self.jpegs = {at: x for at, x in self.jpegs.items() if at % self._stride == 0}
        self._step += 1


def frame(env: gym.Env) -> Image.Image:
    return Image.fromarray(np.array(env.render(), np.uint8))


def rendering_evaluator(run: "Run", seed: int | None = None) -> Evaluator:
    """An evaluator whose environment renders to arrays, for a `with` block."""
    evaluator = run.evaluator(seed)
    if evaluator.env.render_mode == "rgb_array":
        return evaluator
    evaluator.player.close()
    if "rgb_array" not in evaluator.env.metadata.get("render_modes", ()):
        raise InputError(f"{run.config.env.name} cannot be drawn: it has no rgb_array render mode.")
    return run.evaluator(seed, render_mode="rgb_array")


def write_gif(run: "Run", path: Path, seed: int | None = None) -> None:
    if path.exists() and path.suffix.lower() != ".gif":
        raise InputError(f"{path} exists and is not a GIF.")
    with rendering_evaluator(run, seed) as evaluator, replacing(path) as partial:
        frames = (
            frame(evaluator.env)
            for _ in islice(evaluator.steps(FIRST_HELD_OUT_EPISODE), MAX_FRAMES)
        )
        # Viewers slow down a GIF that asks for more than 50 frames a second.
        milliseconds = 1000 / min(evaluator.env.metadata.get("render_fps") or 10, 50)
        next(frames).save(
            partial, "GIF", save_all=True, append_images=frames, duration=milliseconds, loop=0
        )
