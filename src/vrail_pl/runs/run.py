"""A trained run, opened from its folder."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError
from vrail_pl.agents.evaluation import Evaluator
from vrail_pl.callbacks.effects import visited_slots
from vrail_pl.config import references
from vrail_pl.config.loading import CODE_KEYS, Tree, flattened, merged, read_tree
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import from_stored
from vrail_pl.config.trust import ENV_KEYS, MODEL_KEYS, require_trust
from vrail_pl.explain.attribution import Account, Attribution
from vrail_pl.explain.playing import DEFAULT_STEPS
from vrail_pl.features.reading import Reader
from vrail_pl.features.task import Task
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Episode
from vrail_pl.replay.datamodule import states_to_fit, stored_episodes
from vrail_pl.runs import folder as names
from vrail_pl.runs.checkpoints import Checkpoint, read_checkpoint
from vrail_pl.runs.modules import build_loop
from vrail_pl.runs.policy import Policy
from vrail_pl.runs.preflight import open_player, replay_capacity
from vrail_pl.shaping.potential import Potential, PotentialFunction
from vrail_pl.training.moments import Moment

if TYPE_CHECKING:
    from vrail_pl.report.explanation import Explanation


@redacted_errors()
def load_run(
    folder: str | PathLike[str], *, best: bool | None = None, trust_code: bool = False, **code: Any
) -> "Run":
    """Open a run, with the policy that it hands over.

    Args:
        folder: The run folder.
        best: True opens best.ckpt and False last.ckpt. By default it is best.ckpt, but for a run of
            format version 1, whose summary describes its last policy.
        trust_code: Import the code that the run names.
        **code: That code named again, as it was for `fit`:
            `load_run(folder, env=make_my_env, agent={"network": MyNetwork})`.
    """
    named = read_tree(code)
    for key, _ in flattened(named):
        if key not in CODE_KEYS and not key.startswith("env."):
            raise InputError(f"{key} cannot be changed in a trained run.")
    return Run(Path(folder), best=best, trust_code=trust_code, named=named)


class Run(Policy):
    """A policy, its potential and their explanation, all of one moment of a run.

    `load_run` and `fit` make one.

    Attributes:
        moment: The `cycle` and `env_steps` at which the policy was taken.
    """

    def __init__(
        self, folder: Path, *, named: Tree, best: bool | None = None, trust_code: bool = False
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no run folder {folder}.")
        self.folder = folder
        self.checkpoint = _chosen_checkpoint(folder, best)
        self._moment = Moment.stored_in(self.checkpoint)
        self.moment = {"cycle": self._moment.cycle, "env_steps": self._moment.env_steps}
        header = self.checkpoint["vrail"]
        stored = from_stored(json.loads(header["config"]), folder / names.LAST)
        self._trust = stored, named, trust_code
        require_trust(*self._trust, MODEL_KEYS)
        self.config = Config.checked(merged(stored, named))
        task = Task.checked(json.loads(header["task"]))
        frozen = header["frozen_potential"] and Potential.from_json(header["frozen_potential"])
        self.loop = build_loop(self.config, task, frozen, header.get("agent_settings"))
        try:
            self.loop.load_state_dict(self.checkpoint["state_dict"])
        except RuntimeError as error:
            raise InputError(
                f"The weights in {folder} do not fit the network or form given."
            ) from error
        function = references.resolve(self.config.features.function)
        super().__init__(self.loop.agent, function, lambda: self.replay)

    def potential(self, obs: Any) -> float:
        """Φ, as exported in potential.json."""
        return self.potential_function.at(self.reader.read(obs))

    def explain(self, obs: Any) -> Account[float]:
        """Each feature's share of the potential. With the baseline they sum to `potential(obs)`."""
        account = self.attribution.account(self.reader.read(obs)[None])
        shares = {name: float(share[0]) for name, share in account.contributions.items()}
        return Account(account.baseline, shares)

    def explain_batch(self, observations: Iterable[Any]) -> Account[np.ndarray]:
        """`explain` for many observations: each contribution is an array."""
        return self.attribution.account(self.reader.read_all(observations).values)

    def effects(self) -> dict[str, float]:
        """The potential's main effects and pairwise interactions by name, largest first."""
        return self.attribution.effects()

    def explanation(self, *, steps: int = DEFAULT_STEPS) -> "Explanation":
        """The policy's values as curves and its choices as preferences, with their page.

        Args:
            steps: About how many steps of the environment to play.
        """
        from vrail_pl.runs.explaining.own_runs import explain_run  # It imports all of `report`.

        return explain_run(self, steps)

    @cached_property
    def attribution(self) -> Attribution:
        """The potential's parts, measured against the distinct states in the replay."""
        visited = self.replay.values(visited_slots(self.replay))
        return Attribution(self.potential_function, self.task, visited)

    @cached_property
    def exported_potential(self) -> Potential | None:
        """The fit to this policy's values, as in potential.json. A custom form has none."""
        if exported := self.checkpoint.get("exported_potential"):
            return Potential.from_json(exported)
        return self._fitted_moment.potential(self.loop, self.config.env.name)

    @cached_property
    def potential_function(self) -> PotentialFunction:
        """`exported_potential`, or the fit of a custom form, over the task's features."""
        source: Any = self.exported_potential or self._fitted_moment.estimator(self.loop)
        return source.over(self.task.features) if source else self.loop.potential_function()

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        """The content of summary.json, which an unfinished run does not have."""
        path = self.folder / names.SUMMARY
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    @cached_property
    def episodes(self) -> list[Episode]:
        """The training episodes, up to the last checkpoint."""
        return stored_episodes(self.data_state)

    def callback_state(self, name: str) -> dict[str, Any] | None:
        """What the callback class of this name saved in the last checkpoint."""
        return self._last_checkpoint["callbacks"].get(name)

    @property
    def data_state(self) -> dict[str, Any]:
        """The data module's state in the last checkpoint, less the replay."""
        return self._last_checkpoint["ReplayDataModule"]

    @cached_property
    def replay(self) -> ReplayBuffer:
        """The replay buffer as it was at the last checkpoint."""
        last = read_checkpoint(self.folder / names.LAST)
        stored = last["ReplayDataModule"]["buffer"]
        # The run may have been extended since this moment was written.
        extended = self.config.model_copy(update={"steps": max(1, last["env_steps"])})
        buffer = ReplayBuffer(
            Reader(self.task, self.function), replay_capacity(extended, self.task)
        )
        buffer.load_state_dict({name: x.numpy() for name, x in stored.items()})
        return buffer

    def make_env(self, **env_kwargs: Any) -> gym.Env:
        """A new copy of the environment, with its wrappers' statistics frozen as trained."""
        return self.evaluator(**env_kwargs).env

    @redacted_errors()
    def evaluator(self, seed: int | None = None, **env_kwargs: Any) -> Evaluator:
        """The agent in a new copy of its environment, which a `with` block closes.

        Args:
            seed: Decides the episodes. By default it is the run's.
            **env_kwargs: Further arguments of the environment, such as `render_mode`.
        """
        require_trust(*self._trust, ENV_KEYS)
        with ExitStack() as stack:
            player = stack.enter_context(open_player(self.config, self.task, **env_kwargs))
            player.load_state_dict(self._moment.player)
            player.freeze()
            stack.pop_all()
        return Evaluator(self.agent, player, self.config.seed if seed is None else seed)

    @cached_property
    def _last_checkpoint(self) -> Checkpoint:
        is_last = "ReplayDataModule" in self.checkpoint
        path = self.folder / names.LAST
        return self.checkpoint if is_last else read_checkpoint(path, replay=False)

    @cached_property
    def _fitted_moment(self) -> Moment:
        """Only best.ckpt holds its fit, and only since format version 2."""
        config, moment = self.config, self._moment
        if moment.env_steps:
            moment.make_fit(
                self.loop,
                lambda: states_to_fit(self.replay, config.data, config.seed, moment.cycle),
            )
        return moment


def _chosen_checkpoint(folder: Path, best: bool | None) -> Checkpoint:
    if best or (best is None and (folder / names.BEST).exists()):
        checkpoint = read_checkpoint(folder / names.BEST)
        if best or checkpoint["vrail"]["format_version"] > 1:
            return checkpoint
    return read_checkpoint(folder / names.LAST, replay=False)
