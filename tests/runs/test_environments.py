"""Users' environments from end to end, with the faults that other libraries have had."""

import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from running import outcome, quick_fit

from vrail_pl import InputError, load_run
from vrail_pl.envs.playing import FIRST_CUT_OFF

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
        (spaces.Box(0, 5, (4, 4, 2), np.uint8), None),
        (spaces.Box(0, 255, (7, 7, 20), np.uint8), None),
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
    has_convolutions = any("Conv2d" in type(x).__name__ for x in run.agent.policy_network.modules())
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


def test_a_mask_in_the_observation_serves_training_and_acting(tmp_path):
    run = quick_fit(tmp_path, toy_envs.GatesObserved)
    for allowed, mask in enumerate(np.eye(3, dtype=np.int8)):
        assert run.act({"gate": 0, "action_mask": mask}) == allowed


def test_masks_can_be_turned_off(tmp_path):
    with pytest.raises(ValueError, match="a forbidden action"):
        quick_fit(tmp_path, {"id": toy_envs.Gates, "masks": False})


def test_an_environment_with_no_time_limit_is_cut_off(tmp_path):
    run = quick_fit(tmp_path, toy_envs.Endless, steps=100, **{"evaluation.final_episodes": 1})
    greedy = run.summary["greedy_return"]
    assert (run.summary["env_steps"], greedy["mean"], greedy["cut_off"]) == (100, FIRST_CUT_OFF, 1)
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


def test_an_environment_instance_trains_and_stays_open(tmp_path):
    env = toy_envs.Counting()
    assert quick_fit(tmp_path, env).summary["greedy_return"]["mean"] == 5
    assert "close" not in env.calls


def test_a_run_keeps_its_wrappers_statistics(tmp_path):
    stack = [{"class_path": "gymnasium.wrappers:NormalizeObservation"}]
    stack += [
        {"class_path": "gymnasium.wrappers:FrameStackObservation", "init_args": {"stack_size": 2}}
    ]
    stack += [{"class_path": "gymnasium.wrappers:NormalizeReward"}]
    env = {"id": "CartPole-v1", "wrappers": stack}
    quick_fit(tmp_path / "whole", env, steps=250)
    quick_fit(tmp_path / "parts", env, steps=133)
    quick_fit(tmp_path / "parts", env, steps=250, resume=True)
    whole, parts = (load_run(tmp_path / name, best=False) for name in ("whole", "parts"))
    assert whole.episodes == parts.episodes
    assert all(episode.total_reward == episode.length for episode in whole.episodes)
    first, second = (run.make_env().get_wrapper_attr("obs_rms") for run in (whole, parts))
    assert first.count == second.count > 250
    assert np.array_equal(first.mean, second.mean)


class Recalling(toy_envs.Sampled):
    """Shows 0 or 1, and then 2. Repeating what it showed first pays 1."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        self.steps += 1
        return 2, float(self.steps == 2 and action == self.shown), self.steps == 2, False, {}


def test_an_agent_acts_on_its_history(tmp_path):
    run = quick_fit(tmp_path, Recalling, cycles=8, features={"history": 2}, **THOROUGH)
    assert run.summary["greedy_return"]["mean"] == 1
    for shown in 0, 1, 1, 0:
        run.reset()
        run.act(shown)
        assert run.q_values(2).argmax() == run.act(2) == shown


def test_timestamps_keep_their_origin_when_a_run_is_resumed(tmp_path):
    def clock(start):
        return lambda: toy_envs.Sampled(spaces.Box(start, start + 60, (1,), np.int64))

    now = 1_700_000_000
    (feature,) = quick_fit(tmp_path, clock(now), cycles=1).task.features
    run = quick_fit(tmp_path, clock(now + 1000), cycles=2, resume=True)
    assert now <= run.task.features[0].origin == feature.origin <= now + 60
    assert run.q_values([now + 1]).tolist() != run.q_values([now + 2]).tolist()
