"""A short GIF of a run's final policy, from the run's own copy of the environment."""

import io
import sys
from contextlib import suppress
from time import monotonic

import numpy as np
from PIL import Image

from vrail_pl._utils.generators import borrowed_global_generators
from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE, Evaluator
from vrail_pl.callbacks.evaluation import GreedyEvaluation
from vrail_pl.training.allowance import MOST_SHARE

_MOST_STEPS = 300
_MOST_SHARE_OF_TRAINING = 0.02
_MOST_SECONDS = 2.0
_FRAMES_A_SECOND = 12
_SIDE = 320
# These draw with OpenGL, which can end the process where there is no display.
_NATIVE_RENDERERS = {"mujoco", "pybullet", "OpenGL", "panda3d"}


def film(evaluation: GreedyEvaluation) -> bytes | None:
    """The start of one episode as a GIF. None if it cannot be drawn, or not cheaply."""
    base, steps = evaluation.evaluator.env.unwrapped, evaluation.data.progress.steps
    spare = MOST_SHARE * steps - evaluation.results["evaluation_steps"]
    limit = int(min(_MOST_STEPS, _MOST_SHARE_OF_TRAINING * steps, spare))
    mode, offered = base.render_mode, base.metadata.get("render_modes") or ()
    can_switch = (
        mode is None and "rgb_array" in offered and not _NATIVE_RENDERERS & set(sys.modules)
    )
    if limit < 1 or not (mode == "rgb_array" or can_switch):
        return None
    rate = base.metadata.get("render_fps") or _FRAMES_A_SECOND
    stride = max(1, round(rate / _FRAMES_A_SECOND))
    frames = []
    # A second copy made to render could break a simulator that allows one. Most environments read
    # the mode only as they draw, and one that does not just goes without a video.
    with suppress(Exception), evaluation.holding_best() as evaluator:
        base.render_mode = "rgb_array"
        try:
            frames = _frames(evaluator, limit, stride)
        finally:
            base.render_mode = mode
    if len(frames) < 2:
        return None
    first, *rest = (frame.quantize(64, Image.Quantize.FASTOCTREE) for frame in frames)
    gif, milliseconds = io.BytesIO(), 1000 * stride / rate
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return gif.getvalue()


def _frames(evaluator: Evaluator, limit: int, stride: int) -> list[Image.Image]:
    frames, deadline = [], monotonic() + _MOST_SECONDS
    with borrowed_global_generators(evaluator.seed):
        for step, _ in enumerate(evaluator.steps(FIRST_HELD_OUT_EPISODE, limit=limit)):
            if step % stride == 0:
                frame = Image.fromarray(np.array(evaluator.env.render(), np.uint8)).convert("RGB")
                frames.append(frame.reduce(-(-max(frame.size) // _SIDE)))
            if monotonic() > deadline:
                break
    return frames
