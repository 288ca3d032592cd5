"""Every setting and its default. Nothing here imports torch, so mistakes are reported at once."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vrail_pl.config.agent import GUIDANCE_NEEDS_FROZEN, AgentSettings
from vrail_pl.config.env import EnvSettings, FeatureSettings
from vrail_pl.config.fields import Component, Count, Number, Share, Whole
from vrail_pl.config.potential import PotentialSettings
from vrail_pl.config.schema import Schema
from vrail_pl.config.wandb import WandbSettings

DEFAULT_STEPS = 200_000
MAX_ENVS = 64
_NEVER = 2**31 - 1


class DataSettings(Schema):
    capacity: Annotated[Count, Field(ge=16)] = 200_000
    rollout_episodes: Count = 1
    rollout_steps: Count = 500
    split_episode_steps: Count | None = None
    rollouts_per_cycle: Count | None = None
    fit_states: Literal["distinct", "replayed"] = "distinct"
    fit_size: Count = 2048
    time_limits: Literal["bootstrap", "terminate"] = "bootstrap"

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {"split_episode_steps": _NEVER} | super().migrated(stored)


class LoopSettings(Schema):
    step: Share = 1.0
    fit_value: Literal["unshaped", "shaped"] = "unshaped"
    window: Count = 50
    thresholds: tuple[Number, ...] = ()


class EvaluationSettings(Schema):
    """Sizes that are left at `None` follow from the steps that training has taken."""

    every_cycles: Count | Literal["auto"] | None = "auto"
    episodes: Count | None = None
    steps: Count | None = None
    final_episodes: Whole | None = None
    final_steps: Count | None = None
    converged_return: Number | None = None
    solved_return: Number | None = None
    stop_when_solved: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stop_when_solved and self.solved_return is None:
            raise ValueError("stop_when_solved needs solved_return.")
        return self


class TrainerSettings(Schema):
    """The arguments of Lightning's `Trainer` that mean something for this loop."""

    accelerator: Literal["cpu", "cuda", "gpu", "auto"] = "cpu"
    devices: Literal[1] | tuple[Whole] = 1
    deterministic: bool | None = None
    enable_progress_bar: bool = True
    max_time: Annotated[str, Field(pattern=r"^\d+:\d+:\d+:\d+$")] | None = None
    profiler: Literal["simple", "advanced"] | None = None
    callbacks: tuple[Component, ...] = ()
    logger: tuple[Component, ...] = ()


class Config(Schema):
    seed: Annotated[Whole, Field(lt=2**32)] = 0
    cycles: Count | None = None
    steps: Annotated[Whole, Field(ge=1)] | None = None
    init: str | None = None
    envs: Annotated[Count, Field(le=MAX_ENVS)] = 1
    threads: Annotated[Count, Field(le=1024)] = 1
    checkpoint_seconds: Annotated[Number, Field(ge=0)] = 2.0
    plots: Whole = 4
    env: EnvSettings = Field(default_factory=EnvSettings)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    data: DataSettings = Field(default_factory=DataSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    potential: PotentialSettings = Field(default_factory=PotentialSettings)
    loop: LoopSettings = Field(default_factory=LoopSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    wandb: WandbSettings = Field(default_factory=WandbSettings)
    trainer: TrainerSettings = Field(default_factory=TrainerSettings)

    @property
    def step_cap(self) -> int | None:
        return DEFAULT_STEPS if self.steps is None and self.cycles is None else self.steps

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.agent.warmup_steps >= self.data.capacity:
            raise ValueError("agent.warmup_steps must be below data.capacity.")
        if self.agent.guidance and self.potential.is_learned:
            raise ValueError(f"{GUIDANCE_NEEDS_FROZEN} Give one with --potential FILE.")
        return self
