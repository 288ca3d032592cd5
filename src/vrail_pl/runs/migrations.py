"""Checkpoints of earlier format versions, brought to today's layout as they are read.

Each module migrates its own state dict as it loads it, and each settings group its own keys.
"""

import json
from typing import Any

# An own agent was given only the settings that differed from these.
_AGENT_DEFAULTS_OF_VERSION_1 = {
    **dict.fromkeys(["network", "n_step", "reward_scale", "max_grad_norm", "novelty"]),
    **dict.fromkeys(["target_sync_steps", "target_sync_episodes"]),
    "hidden": [64, 64],
    "dueling": False,
    "backend": "auto",
    "gamma": 0.99,
    "double": True,
    "loss": "mse",
    "learning_rate": 1e-3,
    "learning_rate_half_life_steps": 40_000,
    "learning_rate_floor": 0.02,
    "batch_size": 64,
    "updates_per_step": 1,
    "warmup_steps": 1000,
    "target_tau": 1,
    "epsilon_start": 1,
    "epsilon_end": 0.01,
    "epsilon_decay_per_episode": 1,
    "epsilon_half_life_steps": 8000,
    "persistence": 0,
    "optimism": 0,
    "guidance": 0,
    "guidance_half_life_steps": 4000,
    "absorb": True,
    "terminal_potential": "zero",
}


def migrate(checkpoint: dict[str, Any]) -> None:
    """Add what today's code reads. The header keeps the version that the file has."""
    if checkpoint["vrail"]["format_version"] == 1:
        _from_version_1(checkpoint)


def _from_version_1(checkpoint: dict[str, Any]) -> None:
    header = checkpoint["vrail"]
    agent = json.loads(header["config"])["agent"]
    if agent.get("class_path"):
        defaults = _AGENT_DEFAULTS_OF_VERSION_1.items()
        header["agent_settings"] = [name for name, x in defaults if agent.get(name, x) != x]
    if "ReplayDataModule" not in checkpoint:  # best.ckpt, whose potential is fitted on demand.
        checkpoint["greedy_return"] = checkpoint["mean"]
        return
    progress = checkpoint["ReplayDataModule"]["progress"]
    evaluation = checkpoint["callbacks"]["GreedyEvaluation"]
    checkpoint["cycle"], checkpoint["env_steps"] = progress["cycles"], progress["steps"]
    # What the run handed over, and so goes on doing: its last weights, and this potential.
    checkpoint["exported_potential"] = evaluation["exported_potential"]
    if best := evaluation["best"]:
        best["greedy_return"], best["returns"] = best["mean"], [best["mean"]] * best["episodes"]
