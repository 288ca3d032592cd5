import importlib.util
import subprocess
import sys
from pathlib import Path

import crafter
import gymnasium as gym
import numpy as np
import pytest
from crafter import objects
from gymnasium.utils.env_checker import check_env, data_equivalence

from vrail_pl import fit
from vrail_pl.envs.adapters.crafter import CELLS, Crafter

ACTIONS = crafter.constants.actions
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "crafter.py"


def started(**kwargs):
    env = Crafter(**kwargs)
    env.reset(seed=0)
    return env, env.game._world, env.game._player


def act(env, name):
    return env.step(ACTIONS.index(name))


class Original(crafter.Env):
    """Crafter itself, less the two things that keep a seed from repeating its game."""

    def _obs(self):
        return None

    def _balance_chunk(self, chunk, objs):
        super()._balance_chunk(chunk, sorted(objs, key=lambda thing: tuple(thing.pos)))


def twins(seed):
    original, env = Original(seed=seed), Crafter()
    original.reset()
    env.game.start(hash((seed, 1)) % (2**31 - 1))
    return original, env


def test_is_a_gymnasium_environment():
    check_env(gym.make("vrail/Crafter-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("seed", range(20))
def test_worlds_are_crafters_own(seed):
    original, env = twins(seed)
    theirs, ours = original._world, env.game._world
    assert np.array_equal(ours._mat_map, theirs._mat_map)
    assert [(type(x), *x.pos) for x in ours.objects[1:]] == [
        (type(x), *x.pos) for x in theirs.objects[1:]
    ]
    assert ours.random.uniform() == theirs.random.uniform()


@pytest.mark.parametrize("seed", range(3))
def test_a_whole_game_is_crafters_own(seed):
    original, env = twins(seed)
    names = [None, *crafter.constants.materials, "player", *CELLS[-6:-1]]
    rng, done = np.random.default_rng(seed), False
    while not done:
        action = rng.integers(len(ACTIONS))
        _, their_reward, done, info = original.step(action)
        observation, reward, terminated, truncated, _ = env.step(action)
        assert (reward, terminated, truncated) == (their_reward, done, False)
        assert observation in env.observation_space
        assert observation["inventory"] == info["inventory"]
        assert observation["achievements"] == {k: n > 0 for k, n in info["achievements"].items()}
        x, y = info["player_pos"]
        theirs = np.array(names)[info["semantic"][x - 4 : x + 5, y - 3 : y + 4].T]
        assert np.argwhere(np.array(CELLS)[observation["map"]] != theirs).tolist() == [[3, 4]]


def test_felling_a_tree_pays_once():
    env, world, player = started()
    for wood, expected in (1, 1), (2, 0):
        world[player.pos + player.facing] = "tree"
        assert CELLS[act(env, "noop")[0]["ahead"]] == "tree"
        observation, reward, *_ = act(env, "do")
        assert CELLS[observation["ahead"]] == "grass"
        assert (observation["inventory"]["wood"], reward) == (wood, expected)
        assert observation["achievements"]["collect_wood"] == 1


@pytest.mark.parametrize(("corner", "seen"), [(0, np.s_[3:, 4:]), (63, np.s_[:4, :5])])
def test_the_map_shows_the_edge_of_the_world(corner, seen):
    env, world, player = started()
    world.move(player, (corner, corner))
    inside = np.zeros((7, 9), bool)
    inside[seen] = True
    assert np.array_equal(act(env, "noop")[0]["map"] != CELLS.index("edge"), inside)


def test_a_plant_is_seen_to_ripen():
    env, world, player = started()
    world.add(plant := objects.Plant(world, player.pos + player.facing))
    plant.grown = 299
    assert [CELLS[act(env, "noop")[0]["ahead"]] for _ in range(2)] == ["plant", "ripe_plant"]


def test_death_terminates_and_the_time_limit_truncates():
    env, world, player = started()
    env.game._step = 9_999
    assert act(env, "noop")[2:4] == (False, True)
    world[player.pos + player.facing] = "lava"
    assert act(env, "move_down")[1:4] == (-0.9, True, False)


def test_rendering_at_night_does_not_change_the_game():
    watched, unwatched = started(render_mode="rgb_array")[0], started()[0]
    watched.game._step = unwatched.game._step = 200
    for _ in range(20):
        assert data_equivalence(act(watched, "noop"), act(unwatched, "noop"))
        assert watched.render().shape == (288, 288, 3)
    assert watched.game._world.random.uniform() == unwatched.game._world.random.uniform()


def test_seeds_repeat_in_another_process():
    program = """
import hashlib, numpy as np
from vrail_pl.envs.adapters.crafter import Crafter
env, digest = Crafter(), hashlib.sha256()
for seed in range(5):
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(17, size=400):
        digest.update(env.step(action)[0]["map"])
    digest.update(env.game._world._obj_map)
"""
    exec(program, here := {})
    command = [sys.executable, "-c", f"{program}print(digest.hexdigest())"]
    assert subprocess.check_output(command, text=True).strip() == here["digest"].hexdigest()


def test_the_config_trains_compiled_with_a_potential_over_items(tmp_path):
    run = fit(
        "crafter",
        out=tmp_path / "run",
        steps=600,
        plots=0,
        agent={"warmup_steps": 300, "backend": "compiled"},
        evaluation={"final_episodes": 1},
        wandb={"mode": "disabled"},
    )
    names = [feature.name for feature in run.exported_potential.features]
    assert len(names) == 16 + 22
    assert {"inventory.wood", "achievements.place_table"} <= set(names)
    assert run.summary["updates"] > 0


@pytest.fixture(scope="module")
def benchmark_script():
    spec = importlib.util.spec_from_file_location("crafter_benchmark", BENCHMARK)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_the_score_is_a_geometric_mean_of_success_rates(benchmark_script):
    episodes = [{"achievements": {"easy": 1, "hard": 0, "even": won}} for won in (0, 1)]
    assert benchmark_script.crafter_score(episodes) == pytest.approx((101 * 1 * 51) ** (1 / 3) - 1)


def test_the_benchmark_reports_every_method(benchmark_script, tmp_path, capsys):
    benchmark_script.main(["--out", str(tmp_path), "--steps", "500", "--seeds", "0"])
    rows = [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()]
    assert {"| random", "| dqn", "| constant", "| vrail", "| inventory.health"} <= set(rows)
