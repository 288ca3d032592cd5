from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from toy_envs import Sampled

from vrail_pl import InputError
from vrail_pl.features.describing import describe
from vrail_pl.features.feature import Feature, column_names, locate
from vrail_pl.features.reading import Reader

CARTPOLE = ["cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"]
ARM = spaces.Dict(
    arm=spaces.Dict(angle=spaces.Box(-1, 1, ()), grip=spaces.Box(-1, 1, (1, 2))),
    bag=spaces.Tuple([spaces.Discrete(2, start=5), spaces.MultiBinary(1)]),
)


def names(env, **settings):
    return [feature.name for feature in describe(env, **settings).features]


def test_features_are_named_by_their_path():
    assert column_names(describe(Sampled(ARM)).features) == [
        *("arm.angle", "arm.grip[0,0]", "arm.grip[0,1]"),
        *("bag[0]=5", "bag[0]=6", "bag[1]=0", "bag[1]=1"),
    ]
    assert names(Sampled(spaces.Box(0, 1, (2,)))) == ["obs[0]", "obs[1]"]


@pytest.mark.parametrize(
    ("env_id", "expected"),
    [
        ("Taxi-v4", "row col passenger destination"),
        ("FrozenLake8x8-v1", "row col"),
        ("CliffWalking-v1", "row col"),
        ("Blackjack-v1", "player_sum dealer_card usable_ace"),
        ("CartPole-v1", " ".join(CARTPOLE)),
        ("Acrobot-v1", "cos_theta1 sin_theta1 cos_theta2 sin_theta2 theta1_velocity"),
        ("MountainCar-v0", "position velocity"),
        ("LunarLander-v3", "x y x_velocity y_velocity angle angular_velocity left_leg right_leg"),
    ],
)
def test_known_environments_have_real_names_behind_wrappers(env_id, expected):
    if "Lunar" in env_id:
        pytest.importorskip("Box2D")
    env = wrappers.RecordEpisodeStatistics(wrappers.ClipReward(gym.make(env_id), -1, 1))
    assert " ".join(names(env)).startswith(expected)


def test_taxis_features_are_its_own_decoding():
    env = gym.make("Taxi-v4")
    values = Reader(describe(env)).read_all(range(500)).values
    assert values.tolist() == [list(env.unwrapped.decode(state)) for state in range(500)]


def test_cliff_walking_starts_at_the_bottom_left():
    env = gym.make("CliffWalking-v1")
    assert Reader(describe(env)).read(env.reset()[0]).tolist() == [3, 0]


@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (wrappers.NormalizeObservation, CARTPOLE),
        (wrappers.TimeAwareObservation, [*CARTPOLE, "time"]),
        (
            partial(wrappers.FrameStackObservation, stack_size=2),
            [*(f"{name}[t-1]" for name in CARTPOLE), *CARTPOLE],
        ),
        (
            partial(wrappers.TransformObservation, func=np.flip, observation_space=None),
            ["obs[0]", "obs[1]", "obs[2]", "obs[3]"],
        ),
    ],
)
def test_real_names_survive_only_wrappers_that_keep_them_true(wrap, expected):
    assert names(wrap(gym.make("CartPole-v1"))) == expected


def test_users_name_features_and_choose_the_potentials():
    assert names(Sampled(ARM), names=list("abcde")) == list("abcde")
    task = describe(Sampled(ARM), names={"bag[1]": "has_key"}, potential=["arm.grip", "has_key"])
    assert task.potential_names == ("arm.grip[0,0]", "arm.grip[0,1]", "has_key")
    assert len(task.features) == 5


def test_a_function_may_return_an_unnamed_array():
    task = describe(Sampled(), function=lambda x: [x, x * x], names=["x", "square"], observation=1)
    assert task.potential_names == ("x", "square")
    assert Reader(task, lambda x: [x, x * x]).read(2).tolist() == [2, 2, 4]


def test_an_environment_may_label_its_categories():
    env = Sampled(spaces.Dict(door=spaces.Discrete(2)))
    env.feature_labels = {"door": ["shut", "open"]}
    assert column_names(describe(env).features) == ["door=shut", "door=open"]
    env.feature_labels = {"dor": ["shut", "open"]}
    with pytest.raises(InputError, match="no feature dor"):
        describe(env)


def test_only_a_plain_tables_columns_match_by_position():
    offered = describe(gym.make("CartPole-v1")).features
    assert locate([Feature(name="obs[2]")], offered).tolist() == [2]
    with pytest.raises(InputError, match="missing"):
        locate(describe(Sampled(spaces.Box(0, 1, (4,)))).features, offered)


def nested(depth):
    return spaces.Tuple([nested(depth - 1)]) if depth else spaces.Discrete(2)


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (ARM, {"names": ["a"]}, "1 names for 5 features"),
        (ARM, {"names": list("aacde")}, "these repeat: a"),
        (ARM, {"names": {"arm.angle": ""}}, "empty name"),
        (ARM, {"names": {"leg": "x"}}, "no feature leg. There are: arm.angle"),
        (ARM, {"potential": ["ar"]}, "no feature ar."),
        (ARM, {"function": lambda _: "text"}, "must return numbers"),
        (ARM, {"function": lambda x: x["leg"]}, r"KeyError: 'leg' .*test_describing.py, line"),
        (ARM, {"function": lambda _: {}}, "no features"),
        (spaces.Dict(said=spaces.Text(3)), {}, "said is a Text space.*FilterObservation"),
        (spaces.Sequence(spaces.Discrete(2)), {}, "Sequence space"),
        (spaces.Box(0, 1, (0,)), {}, "holds no numbers"),
        (spaces.Discrete(10**12), {}, "over the limit"),
        (spaces.Box(-1, 1, (200, 200)), {}, "40,000 features"),
        (nested(17), {}, "nested deeper"),
    ],
)
def test_what_cannot_be_described_is_refused(space, settings, message):
    with pytest.raises(InputError, match=message):
        describe(Sampled(space), observation={}, **settings)
