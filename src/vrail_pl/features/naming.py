"""Giving features the names and labels that the environment or the user has for them."""

from collections.abc import Mapping, Sequence

import gymnasium as gym

from vrail_pl._utils.errors import InputError, listing
from vrail_pl.features import known
from vrail_pl.features.feature import Feature, no_such_feature


def named_by_env(features: list[Feature], env: gym.Env) -> list[Feature]:
    """With a well-known environment's names, and the labels of its `feature_labels`."""
    names = known.entry_names(env)
    if names and len(names) == len(features):
        features = [
            feature.with_source(name=name).model_copy(update={"name": name})
            for feature, name in zip(features, names, strict=True)
        ]
    labels = {}
    if env.has_wrapper_attr("feature_labels"):
        labels = env.get_wrapper_attr("feature_labels")
    unknown = set(labels) - {feature.name for feature in features}
    # A wrapper may drop a labelled feature, but the environment itself must have it.
    if unknown and env.observation_space == env.unwrapped.observation_space:
        raise no_such_feature(sorted(unknown), features)
    labels = {**known.labels(env), **labels}
    return [_labelled(f, labels[f.name]) if f.name in labels else f for f in features]


def _labelled(feature: Feature, labels: Sequence[object]) -> Feature:
    if len(labels) != len(feature.labels):
        raise InputError(
            f"feature_labels gives {feature.name} {len(labels)} labels, but it has "
            f"{len(feature.labels)} categories."
        )
    return Feature.categorical(feature.name, labels, feature.source)


def renamed(
    features: list[Feature], names: Sequence[str] | Mapping[str, str] | None
) -> list[Feature]:
    """With the names of the setting `features.names`."""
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
