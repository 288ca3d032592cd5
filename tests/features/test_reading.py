import pickle

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_envs import Sampled

from vrail_pl import InputError
from vrail_pl.features import feature as features
from vrail_pl.features.describing import describe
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


def reader_of(space, **settings):
    return Reader(describe(Sampled(space), **settings))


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
    with pytest.raises(InputError, match="nan"):
        reader_of(spaces.Box(0, 1, (32, 32))).read(np.full((32, 32), np.nan))


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(np.array([0, 2]), [0, 1]), ([True, False], [1, 0]), ((0, 0), [1, 1]), (None, [1, 1])],
)
def test_an_absent_or_empty_mask_allows_everything(mask, expected):
    assert reader_of(spaces.Discrete(2)).read_mask(mask).tolist() == expected


def test_no_observations_are_an_empty_batch():
    states = reader_of(spaces.Box(0, 255, (8, 8), np.uint8)).read_all([])
    assert (states.values.shape, states.images[0].shape) == ((0, 16), (0, 1, 8, 8))


def test_a_copied_reader_has_its_own_arrays():
    reader = reader_of(spaces.Discrete(3))
    reader.read(1)
    assert pickle.loads(pickle.dumps(reader)).read(2) == [2]
    assert reader.values == [1]


TABLE, PAIR = spaces.Box(0, 1, (2, 3)), spaces.Box(0, 1, (2,))
BYTES, FLOATS = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Box(0, 1, (32, 32))


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (TABLE, np.zeros((3, 2)), r"shape is \(3, 2\), where the space has \(2, 3\)"),
        (TABLE, np.zeros(6), r"shape is \(6,\), where the space has \(2, 3\)"),
        (BYTES, np.zeros((3, 8, 8), np.uint8), r"\(3, 8, 8\), where the space has \(8, 8, 3\)"),
        (BYTES, np.full((8, 8, 3), 300), "from 300 to 300, where the space has bytes"),
        (BYTES, np.full((8, 8, 3), 0.5), "float64 from 0.5 to 0.5, where the space has bytes"),
        (FLOATS, np.full((32, 32), 9, np.uint8), "uint8 from 9 to 9, .* from 0 to 1"),
        (spaces.Discrete(3, start=1), 4, "value 4, where its space has whole numbers from 1 to 3"),
        (PAIR, ["1", "2"], "where the space has numbers"),
        (PAIR, [0.5, None], "None"),
        (PAIR, None, "observation is None"),
        (spaces.Dict(a=PAIR), None, "observation is None"),
        (spaces.Dict(a=PAIR), {"b": 1}, "at a: it was given a dict with the keys b"),
        (PAIR, (np.zeros(2), {}), r"obs, info = env\.reset"),
        (spaces.Discrete(2), (0, {}), r"obs, info = env\.reset"),
        (spaces.Dict(a=PAIR), ({"a": np.zeros(2)}, {}), r"obs, info = env\.reset"),
    ],
)
def test_a_disagreement_with_the_space_is_shown_from_both_sides(space, observation, message):
    with pytest.raises(InputError, match=message):
        reader_of(space).read(observation)


def test_harmless_disagreements_are_read_rightly():
    assert reader_of(PAIR).read(np.array([[7], [-9]])).tolist() == [7, -9]
    assert reader_of(spaces.Box(0, 9, (2,), int)).read([0.5, 1.5]).tolist() == [0.5, 1.5]
    assert reader_of(BYTES).read(np.full((1, 8, 8, 3), 51.0)) == pytest.approx(0.2)
    assert reader_of(FLOATS).read(np.ones((32, 32), np.uint8)) == pytest.approx(1)


def test_a_feature_function_must_keep_its_shape():
    task = describe(Sampled(), function=lambda n: {"ones": np.ones(n)}, observation=2)
    with pytest.raises(InputError, match=r"function's ones has changed: its shape is \(1,\)"):
        Reader(task, lambda n: {"ones": np.ones(n)}).read(1)


@pytest.mark.parametrize("shape", [(7, 7, 20), (9, 40, 3), (40, 9, 3), (20, 8, 8), (8, 30)])
def test_patches_cover_an_image_of_any_proportions(shape):
    reader = reader_of(spaces.Box(0, 255, shape, np.uint8))
    assert reader.read(np.full(shape, 255, np.uint8)).tolist() == [1] * len(reader.values)
    assert reader.images[0].shape[0] == {7: 20, 20: 20, 8: 1}.get(shape[0], 3)


def test_patches_of_format_version_1_are_read_as_they_were():
    space, name = spaces.Box(0, 255, (12, 8), np.uint8), "obs[6:8,0:2,0]"
    stored = features.Feature(name=name, source=features.Source(name=name, patch=(6, 8, 0, 2, 0)))
    reader = reader_of(space, like=[stored])
    values = reader.read(np.full(space.shape, 255, np.uint8))
    assert values[features.locate([stored], reader.task.features)] == [3]


@settings(max_examples=30)
@given(st.integers(-(10**15), 10**15), st.integers(-999, 999), st.sampled_from([int, float]))
def test_numbers_keep_their_differences_at_any_offset(offset, change, dtype):
    first = np.array([offset, 3], dtype)
    reader = reader_of(spaces.Box(-(10**16), 10**16, (2,), dtype), observation=first)
    values = reader.read(first + change) + features.origins(reader.task.features)
    assert values.tolist() == [offset + change, 3 + change]
    assert reader.task.features[1].origin == 0


def test_the_past_is_read_newest_first_and_starts_anew_with_each_episode():
    reader = reader_of(spaces.Dict(angle=spaces.Box(0, 9, ())), history=3)
    assert reader.task.potential_names == ("angle", "angle[t-1]", "angle[t-2]")
    episode = reader.read_all({"angle": x} for x in (1, 2, 3, 4)).values
    assert episode.tolist() == [[1, 1, 1], [2, 1, 1], [3, 2, 1], [4, 3, 2]]
    reader.read({"angle": 5})
    reader.remember()
    assert [reader.read({"angle": x}).tolist() for x in (6, 7)] == [[6, 5, 5], [7, 5, 5]]
    reader.forget()
    assert reader.read({"angle": 8}).tolist() == [8, 8, 8]


def test_past_images_are_further_channels():
    frames = [np.full((8, 8, 3), x, np.uint8) for x in (51, 102)]
    states = reader_of(BYTES, history=2).read_all(frames)
    assert states.images[0][1, :, 0, 0].tolist() == [102] * 3 + [51] * 3
    assert states.values[1, [0, -1]] == pytest.approx([0.4, 0.2])
