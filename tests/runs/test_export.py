"""Exported policies, run without this package, against the runs that they came from."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
import toy_envs
from gymnasium import spaces, wrappers
from running import TESTS, quick_fit
from torch import nn

from vrail_pl import InputError, fit, load_run
from vrail_pl.features.feature import FUNCTION
from vrail_pl.runs.export import export
from vrail_pl.runs.export_inputs import BatchReader

onnxruntime = pytest.importorskip("onnxruntime")

NOW = 1_700_000_000
VECTORS = spaces.Dict(
    arm=spaces.Dict(angle=spaces.Box(-9, 9, ()), joints=spaces.Box(-1, 1, (2, 2), np.float64)),
    bag=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]),
    dials=spaces.MultiDiscrete([2, 3], start=[-1, 5]),
    lit=spaces.Box(0, 1, (2,), bool),
    mask=spaces.Box(0, 4, (3, 3), np.uint8),
    time=spaces.Box(NOW, NOW + 60, (2,), np.int64),
)
PICTURES = spaces.Dict(
    eye=spaces.Box(0, 1, (32, 33)),
    first=spaces.Box(0, 255, (3, 8, 9), np.uint8),
    fuel=spaces.Discrete(3),
    stack=spaces.Box(0, 255, (2, 10, 8, 3), np.uint8),
)
COMPOUND = spaces.Dict(a=spaces.Discrete(2, start=4), b=spaces.MultiDiscrete([2, 2]))
OPTIONS = spaces.Dict(action_mask=spaces.MultiBinary(5), x=spaces.Box(-1, 1, (2,)))


def sampled(observations, actions=None):
    return lambda: toy_envs.Sampled(observations, actions or spaces.Discrete(4, start=-1))


def trained(folder, env, **settings):
    """A brief run whose network is then disturbed, so that its actions depend on every input."""
    run = quick_fit(folder, env, steps=60, **settings)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weights in run.agent.policy_network.parameters():
            weights += 0.3 * torch.randn(weights.shape, generator=generator) * (weights.ndim > 1)
        network, states = run.agent.policy_network, run.replay.states(run.replay.left_slots())
        typical = run.agent.values.inputs.outputs(network, states).median(dim=0).values
        weights[: len(typical)] -= typical  # The last bias, so that no action is always best.
    return run


def part(observation, leaf, run):
    for step in leaf.path:
        observation = run.function(observation) if step == FUNCTION else observation[step]
    return leaf.sentences.index(observation) if leaf.sentences else observation


def played(run, steps=60):
    """The inputs for some random steps, and the run's actions and values at them."""
    reader, rng = BatchReader(run.task), np.random.default_rng(0)
    rows, masks, actions, values = [], [], [], []
    with run.evaluator() as evaluator:
        player = evaluator.player
        for step in range(steps):
            if not player.running or step % 10 == 0:
                observation, info = player.env.reset(seed=step)
                player.running, seen = True, [observation] * run.task.history
                run.reset()
            mask = info.get("action_mask")
            values.append(run.q_values(observation, mask))
            actions.append(run.act(observation, mask))
            masks.append(mask)
            rows.append([[part(x, leaf, run) for x in seen] for leaf in reader.leaves])
            choice = int(rng.choice(np.flatnonzero(run.reader.mask)))
            observation, _, *ends, info = player.env.step(run.task.actions.for_env(choice))
            player.running, seen = not any(ends), [*seen[1:], observation]
    inputs = [
        np.array(column, leaf.dtype)[:, slice(None) if run.task.history > 1 else 0]
        for leaf, column in zip(reader.leaves, zip(*rows, strict=True), strict=True)
    ]
    if masks[0] is not None:
        inputs.append(np.array(masks, bool))
    if isinstance(actions[0], dict):
        actions = [np.hstack(list(action.values())) for action in actions]
    return inputs, np.array(actions), np.array(values)


def run_file(path, inputs):
    if path.suffix == ".pt2":
        return [x.numpy() for x in torch.export.load(path).module()(*map(torch.tensor, inputs))]
    session = onnxruntime.InferenceSession(path)
    names = [x.name for x in session.get_inputs()]
    return session.run(["action", "q_values"], dict(zip(names, inputs, strict=True)))


def assert_agrees(run, path):
    export(run, path)
    inputs, actions, values = played(run)
    found_actions, found_values = run_file(path, inputs)
    assert len(np.unique(actions, axis=0)) > 1
    assert found_actions.tolist() == actions.tolist()
    np.testing.assert_allclose(found_values, values, rtol=1e-3, atol=1e-4 * np.abs(values).max())
    assert run_file(path, [x[:1] for x in inputs])[0].tolist() == actions[:1].tolist()


def lean(observation):
    return {"lean": abs(observation[2]), "falling": observation[2] * observation[3] > 0}


def own_form(features):
    return nn.Sequential(nn.Linear(sum(x.width for x in features), 1), nn.Tanh(), nn.Flatten(0))


NORMALISED = {"id": "CartPole-v1", "wrappers": [wrappers.NormalizeObservation]}
CASES = {
    "digits and a mask": ("Taxi-v4", {"potential.form": "quadratic"}),
    "vectors with a history": (sampled(VECTORS, COMPOUND), {"features.history": 2}),
    "pictures with a history": (sampled(PICTURES), {"features.history": 2}),
    "an observed mask": (
        sampled(OPTIONS, spaces.MultiDiscrete([2, 3])),
        {"potential.form": "none"},
    ),
    "a normaliser and a function": (
        NORMALISED,
        {"features.function": lean, "potential.form": "additive"},
    ),
    "a form of the user's": ("Acrobot-v1", {"potential.form": own_form}),
    "a grid and a mission": ("minigrid:MiniGrid-Fetch-5x5-N2-v0", {"potential.form": "linear"}),
}


@pytest.mark.parametrize("case", CASES)
def test_onnx_acts_as_the_run_does(case, tmp_path):
    env, settings = CASES[case]
    if "mission" in case:
        pytest.importorskip("minigrid")
    assert_agrees(trained(tmp_path, env, **settings), tmp_path / "policy.onnx")


def test_a_torch_program_acts_as_the_run_does(tmp_path):
    env = sampled(spaces.Dict(vectors=VECTORS, picture=PICTURES["stack"]))
    assert_agrees(trained(tmp_path, env), path := tmp_path / "policy.pt2")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"vrail_pl/" in archive.read(name) for name in archive.namelist())


def test_a_table_is_exported(tmp_path):
    quiet = {"plots": 0, "wandb.mode": "disabled", "trainer.enable_progress_bar": False}
    agent = {"class_path": "vrail_pl.agents.tabular:TabularAgent"}
    run = fit(env="Taxi-v4", agent=agent, steps=3000, out=tmp_path, **quiet)
    assert_agrees(run, tmp_path / "policy.onnx")


def test_the_command_exports_a_stored_run_for_onnxruntime_alone(command, home):
    folder = TESTS / "fixtures" / "version_1" / "cartpole"
    status, said = command("export", folder, "--out", "shipped/policy.onnx", "--mask")
    assert (status, "float32 [batch, 4]" in said, "bool [batch, 2]" in said) == (0, True, True)
    assert b"vrail_pl/" not in (home / "shipped" / "policy.onnx").read_bytes()
    observations = np.random.default_rng(0).normal(0, 0.1, (30, 4)).astype(np.float32).tolist()
    masks = [[True, True], [False, False], [False, True]] * 10
    script = (
        "import sys, numpy as np, onnxruntime\n"
        "session = onnxruntime.InferenceSession('shipped/policy.onnx')\n"
        f"inputs = {{'obs': np.float32({observations}), 'mask': np.array({masks})}}\n"
        "print(session.run(['action'], inputs)[0].tolist())\n"
        "assert not {'torch', 'vrail_pl'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert json.loads(done.stdout) == list(map(load_run(folder).act, observations, masks))


def test_what_cannot_be_exported_is_refused(tmp_path):
    stack = [wrappers.NormalizeObservation, wrappers.FlattenObservation]
    run = quick_fit(tmp_path, {"id": "CartPole-v1", "wrappers": stack}, steps=40)
    with pytest.raises(InputError, match="statistics of NormalizeObservation"):
        export(run, tmp_path / "policy.onnx")
    with pytest.raises(InputError, match=r"\.onnx or \.pt2"):
        export(run, tmp_path / "last.ckpt")
    assert not list(tmp_path.glob("*policy*"))
