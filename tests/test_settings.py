import re
from pathlib import Path

import pytest

from vrail_pl import InputError
from vrail_pl.config.loading import as_plain, flattened, resolve_config
from vrail_pl.config.settings import Config


def test_every_setting_is_documented_under_its_own_group():
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text(encoding="utf-8")
    documented = set()
    for section in page.split("\n## ")[1:]:
        group = re.match(r"`(\w+)`", section)
        for keys in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
            prefix = f"{group[1]}." if group else ""
            documented |= {prefix + name for name in re.findall(r"`([\w.]+)`", keys)}
    groups = {key.partition(".")[0] for key in Config.dotted_keys() if "." in key}
    assert documented == {key for key in Config.dotted_keys() if key.count(".") < 2} - groups


def test_the_three_taxi_configs_differ_only_in_the_dl_stage():
    dqn, linear, quad = (
        dict(flattened(as_plain(resolve_config(x)))) for x in ("dqn", "linear", "quad")
    )
    assert [x.pop("potential.form") for x in (dqn, linear, quad)] == ["none", "linear", "quadratic"]
    assert (
        dqn.pop("agent.curiosity"),
        linear.pop("agent.curiosity"),
        quad.pop("agent.curiosity"),
    ) == (0, 0.5, 0.5)
    assert dqn == linear == quad


def test_a_count_may_be_written_with_an_exponent():
    assert Config.checked({"steps": 1e5}).steps == 100_000


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cycles": 1.5}, "cycles"),
        ({"seed": True}, "seed"),
        ({"potential": {"epochs": 9}}, "epochs does not apply to the ridge solver"),
        ({"potential": {"form": "none", "ridge": 1}}, "ridge does not apply"),
        ({"agent": {"network": "a:b", "dueling": False}}, "network replaces it"),
        ({"agent": {"warmup_steps": 100}, "data": {"capacity": 50}}, "below data.capacity"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Config.checked(settings)
