"""The DQN agent's state as earlier checkpoints stored it, turned into today's."""

from typing import TYPE_CHECKING, Any

import torch

from vrail_pl.agents.td_kernels import UNIT, new_scale

if TYPE_CHECKING:
    from vrail_pl.agents.dqn import DQNAgent

# Format version 1 kept the counters with the replay. They are taken from there on resuming.
UNKNOWN_STEPS = -1


def migrate_state(agent: "DQNAgent", state: dict[str, Any], prefix: str) -> None:
    """Change the entries of `state` under `prefix` in place, if they are of an earlier kind."""
    for key in {f"{prefix}values.scale", f"{prefix}curiosity.scale"} & state.keys():
        state[key] = torch.cat([state[key], state[key].new_tensor(new_scale()[len(state[key]) :])])
    if f"{prefix}unit" not in state:
        state.setdefault(f"{prefix}counts.owners", torch.tensor(agent.counts.owners * 0))
        return
    old = {key[len(prefix) :]: state.pop(key) for key in list(state) if key.startswith(prefix)}
    new = agent.state_dict()
    new["values.scale"][UNIT] = old.pop("unit")
    new["rng"] = old.pop("_extra_state").view(new["rng"].dtype)
    new["_extra_state"][0] = UNKNOWN_STEPS
    for name in "center", "scale":
        new[f"scaling.{name}"][agent.values.inputs.positions] = old.pop(f"inputs.{name}").cpu()
    for key, value in old.items():
        new[f"values.{key}" if key.startswith(("online.", "target.")) else key] = value
    state.update({prefix + key: value for key, value in new.items()})
