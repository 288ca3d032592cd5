import json
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vrail_pl import Feature, InputError, Potential
from vrail_pl.features.feature import Source
from vrail_pl.shaping import potential_file
from vrail_pl.shaping.formula import shaped_reward

KEY, SPEED = Feature.categorical("clé", ["no", "yes"]), Feature(name="speed", center=1, scale=2)
EXAMPLE = Potential((KEY, SPEED), 0.5, np.array([0.0, 10, 1]), np.diag([0.0, 0, 3]), gamma=0.9)


def renamed(name, original):
    return Feature(name=name, source=Source(name=original))


def test_the_formula():
    assert shaped_reward(1.0, 0.5, 3.0, 10.0, False) == 3
    assert shaped_reward(1.0, 0.5, 3.0, 10.0, True) == -2


def test_features_are_matched_by_name_not_position():
    function = EXAMPLE.over([Feature(name="speed"), Feature(name="other"), KEY])
    assert function(np.array([[5, 99, 1], [1, 99, 0]])).tolist() == [0.5 + 10 + 2 + 3 * 4, 0.5]
    assert function.at(np.array([5, 99, 1], np.float32)) == 24.5


def test_a_renamed_feature_matches_what_the_environment_calls_it():
    potential = Potential((renamed("a", "b"), renamed("b", "c")), 0, np.array([1.0, 10]))
    unrenamed = [renamed("b", "b"), renamed("c", "c")]
    assert potential.over(unrenamed)(np.array([[1, 2]])) == [21]
    assert potential.over([renamed("b", "x"), renamed("a", "y")])(np.array([[1, 2]])) == [12]


def test_a_mismatch_is_refused_with_the_names():
    with pytest.raises(InputError, match=r"clé \(is no, yes .* a number here\), speed \(missing\)"):
        EXAMPLE.over([Feature(name="clé")])


def test_nothing_is_read_outside_the_weights():
    with pytest.raises(InputError, match="shape"):
        Potential((KEY,), 0, np.zeros(1))
    with pytest.raises(InputError, match="from 0 to 1"):
        EXAMPLE.over([KEY, SPEED])(np.array([[2, 0]]))


@st.composite
def potentials(draw):
    names = draw(st.lists(st.text(min_size=1, max_size=5), min_size=1, max_size=4, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    features = tuple(
        Feature.categorical(name, range(count))
        if (count := draw(st.integers(0, 3)))
        else Feature(name=name, center=rng.normal(), scale=rng.uniform(0.1, 9))
        for name in names
    )
    n = sum(feature.width for feature in features)
    quadratic = rng.normal(size=(n, n)) if draw(st.booleans()) else None
    return Potential(features, rng.normal(), rng.normal(size=n), quadratic)


@settings(max_examples=50)
@given(potentials())
def test_the_file_alone_gives_the_value(potential):
    text = potential.to_json()
    assert Potential.from_json(text).to_json() == text
    content, x = json.loads(text), []
    values = [len(f["labels"]) - 1 if f["labels"] else 2.5 for f in content["features"]]
    for f, value in zip(content["features"], values, strict=True):
        one_hot = [index == value for index in range(len(f["labels"]))]
        x += one_hot or [(value - f["center"]) / f["scale"]]
    weights, x = content["weights"], np.array(x, float)
    expected = weights["constant"] + x @ weights["linear"]
    expected += x @ weights["quadratic"] @ x if weights["quadratic"] else 0
    found = Potential.from_json(text).over(potential.features)(np.array([values]))
    assert found == pytest.approx([expected])


def paths_in(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield *path, key
        if isinstance(child, dict | list):
            yield from paths_in(child, (*path, key))


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(st.text(max_size=2), parts),
    max_leaves=3,
)


@settings(max_examples=200)
@given(st.sampled_from(list(paths_in(json.loads(EXAMPLE.to_json())))), junk)
def test_a_damaged_file_is_refused_or_usable(path, value):
    content = json.loads(EXAMPLE.to_json())
    reduce(getitem, path[:-1], content)[path[-1]] = value
    try:
        potential = Potential.from_json(json.dumps(content), "p.json")
    except InputError as error:
        assert len(str(error).splitlines()) <= 5
        assert str(error).startswith("p.json")
    else:
        values = np.zeros((1, len(potential.features)))
        assert potential.over(potential.features)(values).shape == (1,)
        assert Potential.from_json(potential.to_json()).form == potential.form


def test_a_file_from_windows_reads_the_same(tmp_path):
    path = tmp_path / "mes données.json"
    path.write_text(EXAMPLE.to_json(), encoding="utf-8-sig", newline="\r\n")
    assert Potential.load(path).to_json() == EXAMPLE.to_json()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: '{"weights": []}', "not a vrail-pl potential"),
        (lambda text: "[" * 100_000, "nested too deeply|not valid JSON"),
        (lambda text: text.replace('version": 1', 'version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"form"', '"gamma": 1, "form"'), "'gamma' is repeated"),
        (lambda text: text.replace("10.0", "NaN"), r"weights\.linear\.1"),
        (lambda text: text.replace("10.0", "1e300"), r"weights\.linear\.1"),
        (lambda text: text.replace("10.0,", ""), "must have 3 entries"),
        (lambda text: text.replace('"quadratic",', '"os:system",'), "form is 'os:system'"),
    ],
)
def test_bad_files_are_refused_by_name(damage, message, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(damage(EXAMPLE.to_json()), encoding="utf-8")
    with pytest.raises(InputError, match=rf"bad\.json.*({message})"):
        Potential.load(path)


def test_there_is_a_limit_to_the_size_of_a_file(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(potential_file.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 128 MiB"):
        Potential.load(tmp_path / "huge.json")
