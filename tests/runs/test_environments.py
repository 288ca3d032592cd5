"""Users' environments from end to end, with the faults that other libraries have had."""

import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from running import outcome, quick_fit

from vrail_pl import InputError, load_run
from vrail_pl.envs.making import DEFAULT_TIME_LIMIT

THOROUGH = {
    "agent.learning_rate": 0.005,
    "agent.target_sync_steps": 20,
    "agent.novelty": 0,
    "agent.optimism": 0,
    "agent.n_step": 1,
    "agent.epsilon_start": 1,
    "agent.epsilon_end": 1,
    "loop.step": 1,
}
IMAGE = spaces.Box(0, 255, (12, 10, 3), np.uint8)
NESTED = spaces.Dict(
    arm=spaces.Dict(angle=spaces.Box(-np.inf, np.inf, ()), joints=spaces.Box(-1, 1, (2, 2))),
    bag=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]),
)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Box(-np.inf, np.inf, (3,), np.float64), spaces.MultiDiscrete([2, 3], start=[1, 5])),
        (spaces.MultiDiscrete([[2, 3], [4, 2]]), spaces.MultiBinary(2)),
        (spaces.MultiBinary((2, 2)), spaces.Box(-1, 1, (2,), np.int32)),
        (NESTED, spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.Discrete(2, start=4)]))),
        (spaces.Discrete(1), spaces.Discrete(1)),
        (IMAGE, None),
        (spaces.Box(0, 255, (2, 8, 8, 3), np.uint8), None),
        (spaces.Dict(eye=spaces.Box(0, 1, (36, 36)), map=IMAGE, fuel=spaces.Discrete(3)), None),
    ],
)
def test_every_kind_of_space_trains_and_reloads(observations, actions, tmp_path):
    def make():
        return toy_envs.Sampled(observations, actions)

    trained = quick_fit(tmp_path, make, steps=45)
    run, env = load_run(tmp_path), make()
    observation, _ = env.reset(seed=0)
    assert run.act(observation) in env.action_space
    assert np.array_equal(run.q_values(observation), trained.q_values(observation))
    assert np.isfinite(run.potential(observation))
    assert run.summary["greedy_return"]["mean"] == 5
    has_convolutions = any("Conv2d" in type(x).__name__ for x in run.agent.online.modules())
    assert has_convolutions == bool(run.task.images)


@pytest.mark.parametrize("also_truncated", [False, True])
def test_offset_spaces_are_learned_and_termination_wins(also_truncated, tmp_path):
    env = {"id": toy_envs.Matching, "kwargs": {"also_truncated": also_truncated}}
    run = quick_fit(tmp_path, env, cycles=8, **THOROUGH)
    assert [run.act(shown) for shown in (-3, -2, -1)] == [10, 11, 12]
    # Bootstrapping past the end would drive these towards 100.
    np.testing.assert_allclose([run.q_values(x) for x in (-3, -2, -1)], np.eye(3), atol=0.05)
    assert run.task.features[0].column_names == ["obs=-3", "obs=-2", "obs=-1"]


def test_a_reused_array_and_info_change_nothing(tmp_path):
    for reuse in False, True:
        quick_fit(tmp_path / str(reuse), {"id": toy_envs.Drifting, "kwargs": {"reuse": reuse}})
    assert outcome(tmp_path / "True") == outcome(tmp_path / "False")


@pytest.mark.parametrize(
    ("env", "backend", "double"),
    [
        (toy_envs.Gates, "compiled", False),
        (toy_envs.GatesByMethod, "compiled", True),
        (toy_envs.Gates, "autograd", True),
    ],
)
def test_masks_reach_acting_target_evaluation_and_fit(env, backend, double, tmp_path):
    """The environment raises at a forbidden action, and its last mask is empty."""
    agent = {"gamma": 1, "backend": backend, "double": double}
    run = quick_fit(tmp_path, env, cycles=8, agent=agent, **THOROUGH)
    assert run.summary["greedy_return"]["mean"] == -3
    best = [run.q_values(gate)[(gate + 1) % 3] for gate in range(3)]
    np.testing.assert_allclose(best, [-3, -2, -1], atol=0.1)
    np.testing.assert_allclose([run.potential(gate) for gate in range(3)], [-3, -2, -1], atol=0.1)
    assert [run.act(gate) for gate in range(3)] == [1, 2, 0]
    assert run.act(0, [0, 0, 1]) == 2


def test_acting_with_no_mask_in_an_unknown_state_warns(tmp_path):
    run = quick_fit(tmp_path, toy_envs.Drifting)
    with pytest.warns(UserWarning, match="trained with action masks"):
        run.act(np.array([0.123, 4.56], np.float32))


def test_masks_can_be_turned_off(tmp_path):
    with pytest.raises(ValueError, match="a forbidden action"):
        quick_fit(tmp_path, {"id": toy_envs.Gates, "masks": False})


def test_an_environment_with_no_time_limit_is_given_one(tmp_path):
    run = quick_fit(tmp_path, toy_envs.Endless, steps=100)
    assert run.summary["env_steps"] == 100
    assert run.summary["greedy_return"]["mean"] == DEFAULT_TIME_LIMIT
    run = quick_fit(tmp_path / "short", {"id": toy_envs.Endless, "max_episode_steps": 10})
    assert run.summary["recent_return"] == run.summary["greedy_return"]["mean"] == 10


@pytest.mark.parametrize("env", [toy_envs.Drifting, toy_envs.GloballyRandom])
def test_evaluation_does_not_disturb_training(env, tmp_path):
    for every in None, 1:
        quick_fit(tmp_path / str(every), env, cycles=3, evaluation={"every_cycles": every})
    never, always = outcome(tmp_path / "None"), outcome(tmp_path / "1")
    assert len(always["summary.json"]["evaluations"]) == 3
    assert [never[x] == always[x] for x in ("episodes.csv", "last.ckpt")] == [True, True]


@pytest.mark.parametrize(
    ("spoiling", "message"),
    [
        ({"observation": [0.0, float("nan")]}, r"obs\[1\] the value nan"),
        ({"observation": [1e39, 0.0]}, r"obs\[0\] the value 1e\+39"),
        ({"observation": [1.0]}, "does not fit its space"),
        ({"reward": float("nan")}, "reward nan"),
        ({"reward": float("-inf")}, "reward -inf"),
        ({"reward": [1.0, 2.0]}, "one number"),
    ],
)
def test_bad_numbers_in_mid_run_are_named_and_the_checkpoint_kept(spoiling, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick_fit(tmp_path, {"id": toy_envs.Spoiled, "kwargs": {"after": 80, **spoiling}})
    assert np.isfinite(load_run(tmp_path).q_values(np.zeros(2))).all()


def test_a_feature_function_feeds_the_potential(tmp_path):
    def lean(observation):
        return {"lean": abs(observation[2]), "falling": observation[2] * observation[3] > 0}

    run = quick_fit(tmp_path, features={"function": lean})
    assert [x.name for x in run.exported_potential.features] == ["lean", "falling"]
    assert len(run.task.features) == 6
    with pytest.raises(InputError, match=r"features\.function was passed from Python"):
        load_run(tmp_path, trust_code=True)
    observation = np.array([0, 0, 0.1, 0.2], np.float32)
    reloaded = load_run(tmp_path, features={"function": lean})
    assert reloaded.potential(observation) == run.potential(observation)
