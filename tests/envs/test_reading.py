import pickle

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_envs import Sampled

from vrail_pl import InputError
from vrail_pl.envs.describing import describe
from vrail_pl.features import feature as features
from vrail_pl.features.reading import Reader

shapes = st.sampled_from([(1,), (3,), (2, 2)])
sizes, starts = st.integers(1, 5), st.integers(-3, 3)
leaves = st.one_of(
    st.builds(spaces.Discrete, sizes, start=starts),
    st.builds(lambda n, s: spaces.MultiDiscrete([n, 2], start=[s, 0]), sizes, starts),
    st.builds(
        lambda shape, dtype: spaces.Box(-9, 9, shape, dtype),
        shapes | st.just(()),
        st.sampled_from([np.float32, np.float64, np.int16]),
    ),
)
trees = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)


def reader_of(space):
    return Reader(describe(Sampled(space), masks=False))


@settings(max_examples=60)
@given(trees, st.integers(0, 100))
def test_the_encoding_is_gymnasiums_flattening(space, seed):
    reader = reader_of(space)
    space.seed(seed)
    observations = [space.sample() for _ in range(3)]
    named = reader.task.features
    values = reader.read_all(observations).values
    x = features.encode(values, features.category_counts(named), *features.scaling_of(named))
    np.testing.assert_allclose(x, [spaces.flatten(space, o) for o in observations], rtol=1e-6)
    assert len(set(features.column_names(named))) == x.shape[1]


@settings(max_examples=40)
@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=30))
def test_scaled_data_is_of_moderate_size_whatever_its_units(column):
    values, counts = np.array(column, np.float32)[:, None], np.zeros(1, int)
    x = features.encode(values, counts, *features.measure_scaling(values, counts))
    assert np.abs(x).max() <= 6


@pytest.mark.parametrize("observation", [2, np.int8(2), np.array(2), np.array([2]), [2], (2,), 2.0])
def test_a_number_may_come_in_any_container(observation):
    assert reader_of(spaces.Discrete(3, start=1)).read(observation).tolist() == [1]


@pytest.mark.parametrize("observation", [0, 4, 1.5, None, "two", [1, 2], {}, 10**400])
def test_a_value_outside_a_discrete_space_is_refused(observation):
    with pytest.raises(InputError, match="space"):
        reader_of(spaces.Discrete(3, start=1)).read(observation)


@pytest.mark.parametrize("observation", [1.0, np.array([1.0]), np.zeros(3), (np.zeros(2), {})])
def test_an_array_of_another_size_is_not_stretched_to_fit(observation):
    with pytest.raises(InputError, match="does not fit its space"):
        reader_of(spaces.Box(0, 1, (2,))).read(observation)


@pytest.mark.parametrize(
    ("shape", "channels", "lit"),
    [
        ((8, 8), 1, np.s_[:2, 6:]),
        ((8, 8, 3), 3, np.s_[:2, 6:, 2]),
        ((3, 8, 8), 3, np.s_[2, :2, 6:]),
        ((2, 8, 8, 3), 6, np.s_[1, :2, 6:, 2]),
    ],
)
def test_images_are_stored_channels_first_with_a_mean_for_each_patch(shape, channels, lit):
    reader, image = reader_of(spaces.Box(0, 255, shape, np.uint8)), np.zeros(shape, np.uint8)
    image[lit] = 51
    means = dict(zip(reader.task.potential_names, reader.read(image), strict=True))
    bright = {name: mean for name, mean in means.items() if mean}
    assert bright == {f"obs[0:2,6:8,{channels - 1}]": pytest.approx(0.2)}
    assert reader.images[0].shape == (channels, 8, 8)
    assert reader.images[0].sum() == reader.images[0][-1, :2, 6:].sum() == 4 * 51
    with pytest.raises(InputError, match="does not fit its space"):
        reader.read(image[:1])


def test_a_nan_pixel_is_refused():
    with pytest.raises(InputError, match="NaN"):
        reader_of(spaces.Box(0, 1, (32, 32))).read(np.full((32, 32), np.nan))


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(np.array([0, 2]), [0, 1]), ([True, False], [1, 0]), ((0, 0), [1, 1]), (None, [1, 1])],
)
def test_an_absent_or_empty_mask_allows_everything(mask, expected):
    assert reader_of(spaces.Discrete(2)).read_mask(mask).tolist() == expected


def test_a_copied_reader_has_its_own_arrays():
    reader = reader_of(spaces.Discrete(3))
    reader.read(1)
    assert pickle.loads(pickle.dumps(reader)).read(2) == [2]
    assert reader.values == [1]
