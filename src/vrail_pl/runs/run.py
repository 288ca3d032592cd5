"""A trained run, opened from its folder."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.protocol import greedy_policy
from vrail_pl.config import references
from vrail_pl.config.loading import CODE_KEYS, Tree, flattened, merged, read_tree
from vrail_pl.config.settings import Config
from vrail_pl.config.trust import ENV_KEYS, MODEL_KEYS, require_trust
from vrail_pl.envs.describing import describe
from vrail_pl.envs.making import make_env
from vrail_pl.explain.attribution import Account, Attribution
from vrail_pl.explain.reference import visited_slots
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import Task
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.runs import folder as names
from vrail_pl.runs.building import build_loop
from vrail_pl.runs.checkpoints import read_checkpoint
from vrail_pl.runs.masks import RememberedMasks
from vrail_pl.shaping.potential import Potential, PotentialFunction
from vrail_pl.training.evaluation import Evaluator


def load_run(
    folder: str | PathLike[str], *, best: bool = False, trust_code: bool = False, **code: Any
) -> "Run":
    """Open a run's last checkpoint, or its best one.

    Code that the run names is imported only with `trust_code`, or if it is named again as it was
    for `fit`: `load_run(folder, env=make_my_env, agent={"network": MyNetwork})`.
    """
    named = read_tree(code)
    for key, _ in flattened(named):
        if key not in CODE_KEYS and not key.startswith("env."):
            raise InputError(f"{key} cannot be changed in a trained run.")
    return Run(Path(folder), best=best, trust_code=trust_code, named=named)


class Run:
    """`obs` is always the environment's own observation, and values are in its reward units."""

    def __init__(
        self, folder: Path, *, named: Tree, best: bool = False, trust_code: bool = False
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no run folder {folder}.")
        self.folder = folder
        self.checkpoint = read_checkpoint(folder / (names.BEST if best else names.LAST))
        header = self.checkpoint["vrail"]
        stored = Config.migrated(json.loads(header["config"]))
        self._trust = stored, named, trust_code
        require_trust(*self._trust, MODEL_KEYS)
        self.config = Config.checked(merged(stored, named))
        self.task = Task.checked(json.loads(header["task"]))
        frozen = header["frozen_potential"]
        self.loop = build_loop(self.config, self.task, frozen and Potential.from_json(frozen))
        try:
            self.loop.load_state_dict(self.checkpoint["state_dict"])
        except RuntimeError as error:
            raise InputError(
                f"The weights in {folder} do not fit the network or form given."
            ) from error
        self.agent = self.loop.agent
        self.function = references.resolve(self.config.features.function)
        self.reader = Reader(self.task, self.function)
        self._is_masking = False

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action, ready for `env.step`.

        A run trained with masks uses `mask`, or else the one that training last saw in this state.
        """
        values = self.reader.read(obs)
        if mask is None and self.task.masked:
            mask = self._remembered_masks(values)
        if mask is not None or self._is_masking:
            self.reader.read_mask(mask)
            self._is_masking = mask is not None
        return self.task.actions.for_env(self._policy())

    def q_values(self, obs: Any) -> np.ndarray:
        """The unshaped value of each action, Q′ + Φ."""
        self.reader.read(obs)
        return self.agent.q_values(self.reader.current())[0]

    def potential(self, obs: Any) -> float:
        """Φ, as exported in potential.json."""
        return self.potential_function.at(self.reader.read(obs))

    def explain(self, obs: Any) -> Account[float]:
        """Each feature's Shapley value. With the baseline they sum to `potential(obs)`."""
        baseline, shares = self.attribution.baseline, self.explain_batch([obs]).contributions
        return Account(baseline, {name: float(share[0]) for name, share in shares.items()})

    def explain_batch(self, observations: Iterable[Any]) -> Account[np.ndarray]:
        """`explain` for many observations: each contribution is an array."""
        row = np.dtype((np.float32, (len(self.task.features),)))
        return self.attribution.account(np.fromiter(map(self.reader.read, observations), row))

    def effects(self) -> dict[str, float]:
        """Main effects and pairwise interactions by name, largest first."""
        return self.attribution.effects().as_dict()

    @cached_property
    def attribution(self) -> Attribution:
        """The potential's parts, measured against the distinct states in the replay."""
        visited = self.replay.values(visited_slots(self.replay))
        return Attribution(self.potential_function, self.task, visited)

    @cached_property
    def exported_potential(self) -> Potential | None:
        """The content of potential.json. A custom form has none."""
        state = self.checkpoint.get("callbacks", {}).get("GreedyEvaluation", {})
        exported = state.get("exported_potential")
        return Potential.from_json(exported) if exported else self.loop.potential()

    @cached_property
    def potential_function(self) -> PotentialFunction:
        exported = self.exported_potential
        return exported.over(self.task.features) if exported else self.loop.potential_function()

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """The content of summary.json, which an unfinished run does not have."""
        path = self.folder / names.SUMMARY
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    @cached_property
    def data_state(self) -> dict[str, Any]:
        """The episodes and the replay. Only the last checkpoint has them."""
        state = self.checkpoint.get("ReplayDataModule")
        return state or read_checkpoint(self.folder / names.LAST)["ReplayDataModule"]

    @cached_property
    def replay(self) -> ReplayBuffer:
        """The replay buffer as it was at the last checkpoint."""
        buffer = ReplayBuffer(Reader(self.task, self.function), self.config.data.capacity)
        buffer.load_state_dict({name: x.numpy() for name, x in self.data_state["buffer"].items()})
        return buffer

    def evaluator(self, seed: int | None = None, **env_kwargs: Any) -> Evaluator:
        """The agent in a new copy of its environment, which the caller closes."""
        require_trust(*self._trust, ENV_KEYS)
        env = make_env(self.config.env, **env_kwargs)
        offered = describe(
            env, names=self.config.features.names, function=self.function, masks=False
        )
        if (offered.features, offered.actions) != (self.task.features, self.task.actions):
            raise InputError(
                f"{self.config.env.name} has other features or actions than the run had."
            )
        return Evaluator(self.agent, env, self.function, self.config.seed if seed is None else seed)

    @cached_property
    def _remembered_masks(self) -> RememberedMasks:
        return RememberedMasks(self.replay)

    @cached_property
    def _policy(self) -> Callable[[], int]:
        return greedy_policy(self.agent, self.reader)
