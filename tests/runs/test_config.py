import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vrail_pl import InputError, load_run
from vrail_pl.config.arguments import from_plain, to_plain
from vrail_pl.config.loading import dump_yaml, read_tree, resolve_config, shipped_names
from vrail_pl.config.trust import require_trust
from vrail_pl.config.yaml_text import format_yaml, parse_yaml


def config_of(text, path, **saving):
    path.write_text(text, **{"encoding": "utf-8", **saving})
    return resolve_config(path)


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_config_reads_back_the_same_and_needs_no_trust(name, tmp_path):
    frozen = {"potential": "source.json"} if name.endswith("_transfer") else None
    config = resolve_config(name, frozen)
    assert config_of(dump_yaml(config), tmp_path / "config.yaml") == config
    require_trust(read_tree(config), {}, trust_code=False)


@pytest.mark.parametrize(
    "control",
    [
        {"form": "none"},
        {"form": "constant", "value": 1},
        {"solver": "gradient"},
        {"form": "my:Form"},
    ],
)
def test_another_fit_sets_aside_unused_settings_below_it_but_not_its_own(control, tmp_path):
    (base := tmp_path / "base.yaml").write_text("potential: {ridge: 0.1}")
    assert resolve_config(base, {"potential.form": "linear"}).potential.ridge == 0.1
    assert resolve_config(base).potential.changed() == {"ridge"}
    extending = config_of(f"extends: base.yaml\npotential: {control}", tmp_path / "control.yaml")
    assert extending == resolve_config(base, {"potential": control})
    assert extending.potential.changed() - {"form"} == set(control) - {"form"}
    with pytest.raises(InputError, match="ridge does not apply"):
        resolve_config(base, {"potential": {**control, "ridge": 0.1}})


@pytest.mark.parametrize("name", ["cartpole", "taxi", "paper_quad", "study/plain/seed_0"])
def test_a_version_1_config_yaml_gives_the_settings_that_its_run_had(name):
    folder = Path(__file__).parents[1] / "fixtures/version_1" / name
    config = resolve_config(folder / "config.yaml")
    assert config == load_run(folder).config
    assert config.agent.curiosity == 0 != resolve_config().agent.curiosity


def test_configs_as_people_write_and_save_them(tmp_path):
    text = (
        "agent.learning_rate: 1e-3\n"
        "env: {id: FrozenLake-v1, kwargs: {is_slippery: no, name: 'no'}}\n"
        "wandb: {name: 2026-01-31, group: Zoë}\n"
        "data:\n"
        "#  capacity: 100\n"
        "trainer: {max_epochs: 7}\n"
    )
    config = config_of(text, tmp_path / "mon réglage.yaml", encoding="utf-8-sig", newline="\r\n")
    assert (config.agent.learning_rate, config.cycles) == (0.001, 7)
    assert config.env.kwargs == {"is_slippery": False, "name": "no"}
    assert (config.wandb.name, config.wandb.group) == ("2026-01-31", "Zoë")


def test_later_layers_win_and_paths_start_from_their_file(home):
    (home / "sub").mkdir()
    (home / "sub/base.yaml").write_text("seed: 1\ncycles: 2\nenv: e.py:E\npotential: p.json")
    (home / "top.yaml").write_text("extends: sub/base.yaml\nseed: 3\nenv.kwargs.a: 1")
    config = resolve_config("top.yaml", {"cycles": 4, "env.kwargs.b": 2})
    assert (config.seed, config.cycles, config.env.kwargs) == (3, 4, {"a": 1, "b": 2})
    assert config.env.id == f"{home}/sub/e.py:E"
    assert config.potential.file == f"{home}/sub/p.json"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("# nothing", "holds no settings"),
        ("seed: 1\nseed: 2", 'line 2: found duplicate key "seed"'),
        ("env.kwargs.a: 1\nenv: {kwargs: {a: 2}}", "env.kwargs.a is set twice"),
        ("cycles: 1\ntrainer.max_epochs: 2", "cycles is set twice"),
        ("agent:\n\tgamma: 1", "line 2"),
        ("agent: {gama: 1}", "Did you mean agent.gamma"),
        ("agent: {gamma: 0,9}", "9"),
        ("agent: {gamma: .nan}", "agent.gamma"),
        ("seed: true", "seed"),
        ("seed: !!python/object/apply:os.getpid []", "constructor"),
        ("extends: c.yaml", "extends itself"),
        ("extends: qaud", "Did you mean quad"),
        ("env.kwargs.a: &a [*a]", "contains itself"),
        ("seed: " + "[" * 5000, "32 levels"),
        ("a: &a 1\nb: [" + "*a, " * 17 + "]", "16 aliases"),
        ("#" * (1 << 20) + "\n", "limit of 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_configs_name_their_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        config_of(text, tmp_path / "c.yaml")


def test_utf16_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        config_of("seed: 1", tmp_path / "c.yaml", encoding="utf-16")


words = st.sampled_from(["no", "On", "1e3", "null", "2026-01-31", "a: b", "é", "", "1:30", "="])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda parts: (
        st.lists(parts, max_size=3)
        | st.tuples(parts, parts)
        | st.dictionaries(words | st.integers(), parts, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=100)
@given(values)
def test_arguments_come_back_from_yaml_and_json_unchanged(value):
    plain = to_plain({"x": value})
    for stored in parse_yaml(format_yaml(plain), "config"), json.loads(json.dumps(plain)):
        assert repr(from_plain(stored, "env.kwargs")) == repr({"x": value})


def test_arrays_come_back_and_other_objects_are_asked_for():
    array = from_plain(to_plain(np.eye(2, dtype=np.int8)), "env.kwargs")
    assert (array.dtype, array.tolist()) == (np.int8, [[1, 0], [0, 1]])
    with pytest.raises(InputError, match=r"env\.kwargs\.f was passed from Python"):
        from_plain(to_plain({"f": len}), "env.kwargs")


def test_objects_pass_through_a_config_untouched():
    @dataclass
    class Rules:
        size: int

    rules = Rules(3)
    tree = read_tree(resolve_config({"env": {"id": Rules, "kwargs": {"rules": rules}}}))
    assert tree["env"]["id"] is Rules
    assert tree["env"]["kwargs"]["rules"] is rules
