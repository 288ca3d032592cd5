"""The settings of the agent."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vrail_pl.config.fields import Code, Count, Fraction, Number, Positive, Share
from vrail_pl.config.schema import Schema

# A potential that is fitted to the values and then stands in for them feeds on its own errors.
GUIDANCE_NEEDS_FROZEN = "agent.guidance needs a frozen potential, not a learned one."

# What `guidance: null` stands for under a potential from a file. Otherwise it is zero.
GUIDANCE_OF_A_FILE = 0.3

_BUILT_IN_NETWORK = {"hidden", "dueling", "layer_norm"}
# What a run that was stored before these settings existed behaves as.
_PLAIN_DQN = {
    "layer_norm": False,
    "cut_returns": False,
    "advantage_learning": 0.0,
    "adaptive": False,
    "weight_decay": 0.0,
    "average_steps": None,
    "curiosity": 0.0,
    "guidance": 0.0,
}

NonNegative = Annotated[Number, Field(ge=0)]
BelowOne = Annotated[Fraction, Field(lt=1)]


class AgentSettings(Schema):
    """A config's `agent` group. `DQNAgent` describes each setting."""

    class_path: Code | None = None
    init_args: dict[str, Any] = Field(default_factory=dict)
    network: Code | None = None
    hidden: tuple[Count, ...] = (64, 64)
    dueling: bool = True
    layer_norm: bool = True
    backend: Literal["auto", "compiled", "autograd"] = "auto"

    gamma: Fraction = 0.99
    double: bool = False
    n_step: Count | None = 5
    cut_returns: bool = True
    advantage_learning: BelowOne | None = None
    loss: Literal["mse", "huber"] = "mse"
    adaptive: bool = True
    reward_scale: Positive | None = None

    learning_rate: Positive = 7e-4
    learning_rate_half_life_steps: Count | None = 40_000
    learning_rate_floor: Fraction = 0.02
    weight_decay: NonNegative = 0.1
    max_grad_norm: Positive | None = None
    batch_size: Annotated[Count, Field(le=65_536)] = 64
    updates_per_step: Annotated[Positive, Field(le=1024)] | None = None
    warmup_steps: Count = 500

    target_sync_steps: Count | None = None
    target_sync_episodes: Count | None = None
    target_tau: Share | None = None
    average_steps: Count | None = 1000

    curiosity: Fraction = 0.5
    novelty: NonNegative | None = 5.0
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.03
    epsilon_decay_per_episode: Fraction = 1.0
    epsilon_half_life_steps: Count | None = 500
    persistence: BelowOne = 0.0
    optimism: Number = 0.0

    guidance: Fraction | None = None
    guidance_half_life_steps: Count = 4000
    absorb: bool = True
    terminal_potential: Literal["zero", "kept"] = "zero"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.network is not None and (unused := self.changed() & _BUILT_IN_NETWORK):
            raise ValueError(f"{min(unused)} shapes the built-in network, but network replaces it.")
        if self.init_args and self.class_path is None:
            raise ValueError("init_args are for an agent of your own, named by class_path.")
        if self.epsilon_end > self.epsilon_start:
            raise ValueError("epsilon_end is above epsilon_start.")
        return self

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if "curiosity" in stored:
            return stored
        current = _PLAIN_DQN | stored
        return {
            k: x
            for k, x in current.items()
            if not (stored.get("network") and k in _BUILT_IN_NETWORK)
        }
