"""From an environment's spaces to a `Task` with named features."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vrail_pl._utils.errors import InputError, located
from vrail_pl.features import grids, images, known, naming
from vrail_pl.features.actions import Actions
from vrail_pl.features.feature import (
    FUNCTION,
    Feature,
    ObservationPath,
    Source,
    check_size,
    check_unique,
    path_name,
    select,
)
from vrail_pl.features.history import with_history
from vrail_pl.features.task import Image, Leaf, Task

MAX_NESTING = 16
_MOST_SENTENCES = 16_384
# Beyond these sizes float32 starts to lose the differences between nearby values.
_LARGE_FLOAT, _LARGE_INTEGER = 1 << 12, 1 << 20


def describe(
    env: gym.Env,
    *,
    names: Sequence[str] | Mapping[str, str] | None = None,
    function: Callable[[Any], Any] | None = None,
    potential: Sequence[str] | None = None,
    history: int = 1,
    codes: int | None = None,
    actions: Actions | None = None,
    observation: Any = None,
    like: Sequence[Feature] = (),
) -> Task:
    """Name the features of an environment, without playing it.

    Args:
        env: The environment, with its wrappers.
        names: A name for every feature, or a mapping from old names to new.
        function: Computes further features from an observation.
        potential: The names or paths of the features that the potential sees.
        history: How many observations make a state, counting the current one.
        codes: How many codes a grid's cells take. Zero reads no grid as codes.
        actions: The actions, if they are not those of `env`.
        observation: One observation, which `function` needs. It also tells a grid of codes from a
            picture, and shows which numbers have a large offset.
        like: Stored features. Their parts of the observation are read as they were then.
    """
    actions = actions or Actions.of(env.action_space)
    found = _Description(env, codes, like)
    for path, space, example in _leaves(env.observation_space, (), observation):
        found.add(path, space, example)
    features = naming.named_by_env(found.features, env)
    added = found.add_computed(_computed(function, observation)) if function else []
    features = (
        [*features, *naming.renamed(added, names)] if added else naming.renamed(features, names)
    )
    if not features:
        raise InputError(f"The observation space {env.observation_space} holds no numbers.")
    check_size(history * len(features), history * found.columns)
    features = with_history(features, history)
    check_unique(features)
    if potential is None:
        seen: Sequence[Feature] = [f for f in features if f.is_computed or not added]
    else:
        seen = select(features, potential)
    return Task(
        features=tuple(features),
        potential_names=tuple(feature.name for feature in seen),
        actions=actions,
        images=tuple(image.stacked(history) for image in found.images),
        leaves=tuple(found.leaves),
    )


class _Description:
    """Collects the features of one leaf of the observation after another."""

    def __init__(self, env: gym.Env, codes: int | None, like: Sequence[Feature]) -> None:
        self.env, self.codes = env, codes
        self.features: list[Feature] = []
        self.images: list[Image] = []
        self.leaves: list[Leaf] = []
        self.columns = 0
        self._stored: dict[ObservationPath, list[Feature]] = {}
        for feature in like:
            if feature.source:
                self._stored.setdefault(feature.source.path, []).append(feature)

    def add(self, path: ObservationPath, space: gym.Space, example: Any) -> None:
        stored, digits = self._stored.get(path, []), known.digits(self.env)
        leaf = Leaf(path=path, shape=space.shape or (), dtype=np.dtype(space.dtype).name)
        if hasattr(space, "mission_func"):
            sentences, digits = _sentences(path, space, example)
            leaf = leaf.model_copy(update={"sentences": sentences, "dtype": "int64"})
            found = _digit_features(path, digits)
        elif digits and space == spaces.Discrete(math.prod(map(len, digits.values()))):
            found = _digit_features(path, digits)
        elif codes := grids.codes_of(space, example, self.codes, stored):
            found = grids.code_features(self.env, path, space, codes)
        elif picture := images.as_image(path, space, stored):
            image, found = picture
            self.images.append(image)
        else:
            # Format version 1 knew no cells, and named no channels.
            by_channel = all(f.cell for f in stored) and self.codes != 0
            found = _entry_features(path, space)
            found = grids.with_cells(self.env, found, leaf.shape, by_channel=by_channel)
        self._keep(leaf, found, example)

    def add_computed(self, results: dict[Any, np.ndarray]) -> list[Feature]:
        first = len(self.features)
        for key, array in results.items():
            dtype: Any = np.dtype(bool if array.dtype == bool else np.float32)
            path = (FUNCTION,) if key is None else (FUNCTION, key)
            space = spaces.Box(0, 1, array.shape, dtype)
            found = _entry_features(("features" if key is None else key,), space)
            moved = [feature.with_source(path=path) for feature in found]
            self._keep(Leaf(path=path, shape=array.shape, dtype=dtype.name), moved, array)
        if len(self.features) == first:
            raise InputError("The feature function returned no features.")
        return self.features[first:]

    def _keep(self, leaf: Leaf, features: list[Feature], example: Any) -> None:
        for index, origin in _origins(example, len(features)).items():
            source = features[index].source
            if source and not (source.span or source.patch):
                features[index] = features[index].with_source(origin=origin)
        self.leaves.append(leaf)
        self.features = [*self.features, *features]
        self.columns += sum(feature.width for feature in features)
        check_size(len(self.features), self.columns)


def _leaves(
    space: gym.Space, path: ObservationPath, example: Any
) -> Iterator[tuple[ObservationPath, gym.Space, Any]]:
    if len(path) > MAX_NESTING:
        raise InputError(f"The observation is nested deeper than the limit of {MAX_NESTING}.")
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space, example
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        try:
            inner = example[key]
        except (LookupError, TypeError):
            inner = None  # The reader says what is wrong with it.
        yield from _leaves(part, (*path, key), inner)


def _entry_features(path: ObservationPath, space: gym.Space) -> list[Feature]:
    counts: Any
    starts: Any
    match space:
        case spaces.Discrete():
            counts, starts = space.n, space.start
        case spaces.MultiDiscrete():
            counts, starts = space.nvec, space.start
        case spaces.MultiBinary():
            counts, starts = 2, 0
        case spaces.Box():
            counts, starts = 2 * (space.dtype == bool), 0
        case _:
            raise InputError(
                f"{path_name(path)} is a {type(space).__name__} space, which has no fixed set of "
                "numbers. Drop it with the wrapper gymnasium.wrappers:FilterObservation, or turn "
                "it into numbers with a wrapper of your own."
            )
    shape = space.shape or ()
    counts, starts = np.broadcast_to(counts, shape), np.broadcast_to(starts, shape)
    check_size(counts.size, int(counts.sum()))
    features = []
    for index, position in enumerate(np.ndindex(shape)):
        name = path_name(path, position if counts.size > 1 else ())
        count, start = int(counts[position]), int(starts[position])
        source = Source(
            name=name, path=path, index=index, size=counts.size, start=start, span=count
        )
        if count:
            features.append(Feature.categorical(name, range(start, start + count), source))
        else:
            features.append(Feature(name=name, source=source))
    return features


def _digit_features(path: ObservationPath, digits: Mapping[str, Sequence[object]]) -> list[Feature]:
    span = stride = math.prod(map(len, digits.values()))
    features = []
    for name, labels in digits.items():
        stride //= len(labels)
        source = Source(name=name, path=path, stride=stride, span=span)
        features.append(Feature.categorical(name, labels, source))
    return features


def _sentences(
    path: ObservationPath, space: Any, example: Any
) -> tuple[tuple[str, ...], dict[str, Sequence[object]]]:
    """The sentences of MiniGrid's `MissionSpace`, and the blanks in them that vary as digits."""
    blanks = space.ordered_placeholders or []
    if math.prod(map(len, blanks)) > _MOST_SENTENCES:
        raise InputError(f"{path_name(path)} has more than {_MOST_SENTENCES:,} sentences.")
    sentences = tuple(space.mission_func(*words) for words in product(*blanks))
    if not blanks and isinstance(example, str):
        sentences = (example,)
    return sentences, {path_name(path, (n,)): x for n, x in enumerate(blanks) if len(x) > 1}


def _computed(function: Callable[[Any], Any], observation: Any) -> dict[Any, np.ndarray]:
    try:
        example = function(observation)
    except Exception as error:
        raise InputError(f"The feature function failed: {located(error)}") from error
    results = example if isinstance(example, Mapping) else {None: example}
    for value in results.values():
        if np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"The feature function must return numbers, but it gave {value!r}.")
    return {key: np.asarray(value) for key, value in results.items()}


def _origins(example: Any, size: int) -> dict[int, float]:
    """By index, a round number near each entry that is too large for float32 to hold in full."""
    try:
        entries = np.ravel(example)
    except ValueError:
        return {}
    if entries.size != size or entries.dtype.kind not in "iuf" or entries.dtype == np.float32:
        return {}
    large = _LARGE_FLOAT if entries.dtype.kind == "f" else _LARGE_INTEGER
    sizes = np.abs(entries.astype(float))
    indices = np.flatnonzero((sizes >= large) & (sizes < 1e30)).tolist()
    return {index: float(round(entries[index].item())) for index in indices}
