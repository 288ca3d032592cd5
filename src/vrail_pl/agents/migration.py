"""The DQN agent's state as format version 1 stored it, turned into today's."""

from typing import TYPE_CHECKING, Any

from vrail_pl.agents.td_kernels import UNIT

if TYPE_CHECKING:
    from vrail_pl.agents.dqn import DQNAgent

# That format kept the counters with the replay, from where they are taken when training goes on.
UNKNOWN_STEPS = -1


def migrate_state(agent: "DQNAgent", state: dict[str, Any], prefix: str) -> None:
    """Change the entries of `state` under `prefix` in place, if they are of that format."""
    if f"{prefix}unit" not in state:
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
