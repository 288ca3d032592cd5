"""The settings of the agent."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vrail_pl.config.fields import Code, Count, Fraction, Number, Positive, Share
from vrail_pl.config.schema import Schema

# A potential that is fitted to the values and then stands in for them feeds on its own errors.
GUIDANCE_NEEDS_FROZEN = "agent.guidance needs a frozen potential, not a learned one."


class AgentSettings(Schema):
    class_path: Code | None = None
    init_args: dict[str, Any] = Field(default_factory=dict)
    network: Code | None = None
    hidden: tuple[Count, ...] = (64, 64)
    dueling: bool = False
    backend: Literal["auto", "compiled", "autograd"] = "auto"

    gamma: Fraction = 0.99
    double: bool = True
    n_step: Count | None = None
    loss: Literal["mse", "huber"] = "mse"
    reward_scale: Positive | None = None

    learning_rate: Positive = 1e-3
    learning_rate_half_life_steps: Count | None = 40_000
    learning_rate_floor: Fraction = 0.02
    max_grad_norm: Positive | None = None
    batch_size: Annotated[Count, Field(le=65_536)] = 64
    updates_per_step: Annotated[Positive, Field(le=1024)] = 1.0
    warmup_steps: Count = 1000

    target_sync_steps: Count | None = None
    target_sync_episodes: Count | None = None
    target_tau: Share = 1.0

    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.01
    epsilon_decay_per_episode: Fraction = 1.0
    epsilon_half_life_steps: Count | None = 8000
    persistence: Annotated[Fraction, Field(lt=1)] = 0.0
    optimism: Number = 0.0
    novelty: Annotated[Number, Field(ge=0)] | None = None

    guidance: Fraction = 0.0
    guidance_half_life_steps: Count = 4000
    absorb: bool = True
    terminal_potential: Literal["zero", "kept"] = "zero"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.network is not None and (unused := self.changed() & {"hidden", "dueling"}):
            raise ValueError(f"{min(unused)} shapes the built-in network, but network replaces it.")
        if self.init_args and self.class_path is None:
            raise ValueError("init_args are for an agent of your own, named by class_path.")
        if self.epsilon_end > self.epsilon_start:
            raise ValueError("epsilon_end is above epsilon_start.")
        return self
