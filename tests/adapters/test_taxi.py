import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from vrail_pl.envs.exact import transition_table
from vrail_pl.envs.making import time_limit
from vrail_pl.features.describing import describe
from vrail_pl.features.feature import column_names

SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
RED, GREEN, YELLOW, BLUE = range(4)
VARIANTS = ["vrail/SparseTaxi-v0", "vrail/WallTaxi-v0"]


def placed(name, *state):
    env = gym.make(name).unwrapped
    env.reset(seed=0)
    env.s = env.encode(*state)
    return env


@pytest.mark.parametrize("name", VARIANTS)
def test_is_a_gymnasium_environment_with_taxis_time_limit(name):
    env = gym.make(name)
    check_env(env.unwrapped, skip_render_check=True)
    assert time_limit(env) == 200


def test_sparse_taxi_pays_only_for_deliveries_and_illegal_actions():
    env = placed("vrail/SparseTaxi-v0", 0, 0, RED, YELLOW)
    actions = [DROP_OFF, PICK_UP, *[SOUTH] * 4, DROP_OFF]
    _, rewards, terminated, _, _ = zip(*map(env.step, actions), strict=True)
    assert rewards == (-10, 0, 0, 0, 0, 0, 20)
    assert terminated == (False,) * 6 + (True,)


def test_sparse_taxi_leaves_the_ordinary_one_alone():
    gym.make("vrail/SparseTaxi-v0")
    assert placed("Taxi-v4", 0, 0, RED, YELLOW).step(SOUTH)[1] == -1


@pytest.mark.parametrize(("name", "optimum"), list(zip(VARIANTS, [20, 7.93], strict=True)))
def test_the_optimal_return_is_the_known_one(name, optimum):
    table = transition_table(gym.make(name))
    assert table.expected_return(table.optimal_q(0.99).argmax(axis=1)) == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("row", "col", "walls"),
    [
        (0, 0, {"north", "west"}),
        (0, 1, {"north", "east"}),
        (2, 2, set()),
        (3, 3, {"west"}),
        (4, 0, {"south", "east", "west"}),
    ],
)
def test_wall_flags_follow_the_map(row, col, walls):
    observation, *_ = placed("vrail/WallTaxi-v0", row, col, GREEN, BLUE).step(DROP_OFF)
    flags = {f"blocked_{side}": side in walls for side in ("south", "north", "east", "west")}
    assert observation == {"row": row, "col": col, "passenger": GREEN, "destination": BLUE, **flags}


def test_the_variants_keep_the_papers_features():
    ordinary, sparse, walled = (
        column_names(describe(gym.make(name)).features) for name in ["Taxi-v4", *VARIANTS]
    )
    assert len(ordinary) == 19
    assert sparse == ordinary == walled[:19]
    assert walled[19:] == ["blocked_south", "blocked_north", "blocked_east", "blocked_west"]
