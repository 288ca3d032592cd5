"""From an environment's spaces to a `Task` with named features."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl._utils.errors import InputError, listing, located
from vrail_pl.features import known
from vrail_pl.features.actions import Actions
from vrail_pl.features.feature import (
    FUNCTION,
    Feature,
    ObservationPath,
    Source,
    check_size,
    check_unique,
    no_such_feature,
    select,
)
from vrail_pl.features.task import Image, Task

MAX_NESTING = 16
_PATCHES_A_SIDE = 4
_SMALLEST_IMAGE_SIDE = 7
_MOST_CHANNELS = 32


def describe(
    env: gym.Env,
    *,
    names: Sequence[str] | Mapping[str, str] | None = None,
    function: Callable[[Any], Any] | None = None,
    potential: Sequence[str] | None = None,
    actions: Actions | None = None,
    observation: Any = None,
    like: Task | None = None,
) -> Task:
    """Name the features of `env`, without playing it."""
    actions = actions or Actions.of(env.action_space)
    features, images = _observation_features(env)
    added = _function_features(function, observation) if function else []
    features = [*features, *_renamed(added, names)] if added else _renamed(features, names)
    if not features:
        raise InputError(f"The observation space {env.observation_space} holds no numbers.")
    check_size(len(features), sum(feature.width for feature in features))
    check_unique(features)
    seen = features[-len(added) :] if potential is None else select(features, potential)
    return Task(
        features=tuple(features),
        potential_names=tuple(feature.name for feature in seen),
        actions=actions,
        images=tuple(images),
    )


def _observation_features(env: gym.Env) -> tuple[list[Feature], list[Image]]:
    space = env.observation_space
    digits = known.digits(env)
    if digits and space == spaces.Discrete(math.prod(map(len, digits.values()))):
        return _digit_features(digits), []

    features: list[Feature] = []
    images, columns = [], 0
    for path, leaf in _leaves(space, ()):
        if image := _as_image(path, leaf):
            images.append(image)
        found = _patch_features(image) if image else _leaf_features(path, leaf)
        features += found
        columns += sum(feature.width for feature in found)
        check_size(len(features), columns)

    real_names = known.entry_names(env)
    if real_names and len(real_names) == len(features):
        features = [_christened(f, name) for f, name in zip(features, real_names, strict=True)]
    labels = (
        env.get_wrapper_attr("feature_labels") if env.has_wrapper_attr("feature_labels") else {}
    )
    unknown = set(labels) - {feature.name for feature in features}
    # A wrapper may drop a labelled feature, but the environment itself must have it.
    if unknown and space == env.unwrapped.observation_space:
        raise no_such_feature(sorted(unknown), features)
    return [_labelled(f, labels[f.name]) if f.name in labels else f for f in features], images


def _leaves(space: gym.Space, path: ObservationPath) -> Iterator[tuple[ObservationPath, gym.Space]]:
    if len(path) > MAX_NESTING:
        raise InputError(f"The observation is nested deeper than the limit of {MAX_NESTING}.")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _path_name(path: ObservationPath) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return steps[1:] if steps.startswith(".") else f"obs{steps}"


def _leaf_features(path: ObservationPath, leaf: gym.Space) -> list[Feature]:
    counts: Any
    starts: Any
    match leaf:
        case spaces.Discrete():
            counts, starts = leaf.n, leaf.start
        case spaces.MultiDiscrete():
            counts, starts = leaf.nvec, leaf.start
        case spaces.MultiBinary():
            counts, starts = 2, 0
        case spaces.Box():
            counts, starts = 2 * (leaf.dtype == bool), 0
        case _:
            raise InputError(
                f"{_path_name(path)} is a {type(leaf).__name__} space, which has no fixed set of "
                "numbers. Drop it with the wrapper gymnasium.wrappers:FilterObservation, or turn "
                "it into numbers with a wrapper of your own."
            )
    shape = leaf.shape or ()
    counts, starts = np.broadcast_to(counts, shape), np.broadcast_to(starts, shape)
    check_size(counts.size, int(counts.sum()))
    features = []
    for index, position in enumerate(np.ndindex(shape)):
        name = _path_name(path)
        if counts.size > 1:
            name += f"[{','.join(map(str, position))}]"
        count, start = int(counts[position]), int(starts[position])
        source = Source(
            name=name, path=path, index=index, size=counts.size, start=start, span=count
        )
        if count:
            features.append(Feature.categorical(name, range(start, start + count), source))
        else:
            features.append(Feature(name=name, source=source))
    return features


def _digit_features(digits: Mapping[str, Sequence[object]]) -> list[Feature]:
    span = stride = math.prod(map(len, digits.values()))
    features = []
    for name, labels in digits.items():
        stride //= len(labels)
        source = Source(name=name, stride=stride, span=span)
        features.append(Feature.categorical(name, labels, source))
    return features


def _as_image(path: ObservationPath, leaf: gym.Space) -> Image | None:
    if not isinstance(leaf, spaces.Box) or len(leaf.shape) not in (2, 3, 4) or 0 in leaf.shape:
        return None
    is_unit_range = leaf.low.min() >= 0 and leaf.high.max() <= 1 and leaf.dtype.kind == "f"
    is_bytes = leaf.dtype == np.uint8 and leaf.high.max() == 255
    frames, *shape = (1, 1, *leaf.shape)[-4:]
    channels_last = shape[2] <= shape[0]
    channels, height, width = (shape[2], *shape[:2]) if channels_last else shape
    channels *= frames
    # A small grid of floats is a table of numbers, which rounding to bytes would damage.
    smallest = _SMALLEST_IMAGE_SIDE if is_bytes else 32
    if (
        (is_bytes or is_unit_range)
        and min(height, width) >= smallest
        and channels <= _MOST_CHANNELS
    ):
        return Image(path=path, shape=(channels, height, width), channels_last=channels_last)
    return None


def _patch_features(image: Image) -> list[Feature]:
    channels, height, width = image.shape
    rows, cols = (
        pairwise(side * part // _PATCHES_A_SIDE for part in range(_PATCHES_A_SIDE + 1))
        for side in (height, width)
    )
    features = []
    for channel, (top, bottom), (left, right) in product(range(channels), rows, cols):
        name = f"{_path_name(image.path)}[{top}:{bottom},{left}:{right},{channel}]"
        source = Source(name=name, path=image.path, patch=(top, bottom, left, right, channel))
        features.append(Feature(name=name, source=source))
    return features


def _function_features(function: Callable[[Any], Any], observation: Any) -> list[Feature]:
    try:
        example = function(observation)
    except Exception as error:
        raise InputError(f"The feature function failed: {located(error)}") from error
    features = []
    for key, value in example.items() if isinstance(example, Mapping) else [(None, example)]:
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise InputError(f"The feature function must return numbers, but it gave {value!r}.")
        flags = array.dtype == bool
        leaf = spaces.Box(0, 1, array.shape, np.bool_ if flags else np.float32)  # type: ignore[arg-type]
        for feature in _leaf_features(("features" if key is None else key,), leaf):
            assert feature.source is not None
            path = (FUNCTION,) if key is None else (FUNCTION, key)
            source = feature.source.model_copy(update={"path": path})
            features.append(feature.model_copy(update={"source": source}))
    if not features:
        raise InputError("The feature function returned no features.")
    return features


def _christened(feature: Feature, name: str) -> Feature:
    assert feature.source is not None
    source = feature.source.model_copy(update={"name": name})
    return feature.model_copy(update={"name": name, "source": source})


def _labelled(feature: Feature, labels: Sequence[object]) -> Feature:
    if len(labels) != len(feature.labels):
        raise InputError(
            f"feature_labels gives {feature.name} {len(labels)} labels, but it has "
            f"{len(feature.labels)} categories."
        )
    return Feature.categorical(feature.name, labels, feature.source)


def _renamed(
    features: list[Feature], names: Sequence[str] | Mapping[str, str] | None
) -> list[Feature]:
    if names is None:
        return features
    current = [feature.name for feature in features]
    if not isinstance(names, Mapping):
        if len(names) != len(features):
            raise InputError(
                f"features.names has {len(names)} names for {len(features)} features: "
                f"{listing(current)}."
            )
        names = dict(zip(current, names, strict=True))
    if unknown := sorted(set(names) - set(current)):
        raise no_such_feature(unknown, features)
    if not all(names.values()):
        raise InputError("features.names has an empty name.")
    return [f.model_copy(update={"name": names.get(f.name, f.name)}) for f in features]
