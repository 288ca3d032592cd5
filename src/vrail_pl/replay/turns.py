"""Collecting from several copies of the environment, which take strict turns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vrail_pl._utils.errors import InputError
from vrail_pl.config.settings import DataSettings
from vrail_pl.envs.copies import Copies
from vrail_pl.envs.copy_worker import Outcome
from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.buffer_kernels import OPEN, TERMINAL
from vrail_pl.replay.collector import Collector, warn_of_inexact_resume

_NEEDS_ONE_COPY = (
    "{} plays one episode at a time, so it cannot use several copies of the environment. Set "
    "envs to 1."
)


@dataclass
class Stream:
    """What it takes to bring one copy back to where training left it."""

    player: dict[str, Any]  # its `Player.state_dict` after its last finished episode
    episode: int | None = None  # The number that seeded the episode. None once that has ended.
    actions: list[int] = field(default_factory=list)  # The last may be unanswered.
    note: Any = None  # the agent's


class TurnCollector(Collector):
    """`step` sends its action to one copy and waits for the next, so the others step meanwhile.

    The order is fixed, so nothing depends on which copy is quickest. An agent sees these changes:

    - `running` turns false after each step, since the next state is of another episode.
    - The transition that `step` stores is the one that led that next copy to its state.
    - An action at the end of an episode only resets the copy. When its first observation arrives,
      `step` returns None in place of a reward.

    Args:
        player: The environment in this process. It is left for evaluation, and follows the
            wrappers' statistics of the first copy.
        buffer: Where transitions go. It says how many copies there are, and has its own reader.
        seed: The run's seed, from which each episode's is derived.
        settings: A config's `data` group.
    """

    def __init__(
        self, player: Player, buffer: ReplayBuffer, seed: int, settings: DataSettings
    ) -> None:
        super().__init__(player, buffer, seed, settings)
        self.copies = Copies(player, buffer.copies, seed)
        self.streams: list[Stream] = []
        self.turn = 0  # The copy whose state the reader holds. All the others are at work.
        self.is_displaced, self._has_agent = True, False
        self._episodes_begun = self._retraced_steps = 0

    @property
    def episode_steps(self) -> int:
        return len(self.streams[self.turn].actions) if self.streams else 0

    @property
    def holds_player(self) -> bool:
        return False

    @property
    def retraced_steps(self) -> int:
        return self._retraced_steps

    @property
    def has_new_transition(self) -> bool:
        stream = self.streams[self.turn]
        return stream.episode is None or bool(stream.actions)

    def prepare_for(self, agent: Any) -> None:
        # A subclass with a `play` of its own must say so again.
        names = {"play", "can_take_turns"}
        decisive = next((vars(x) for x in type(agent).__mro__ if names & vars(x).keys()), None)
        if not (decisive and decisive.get("can_take_turns")):
            raise InputError(_NEEDS_ONE_COPY.format(type(agent).__name__))
        super().prepare_for(agent)
        self._has_agent = True
        self.copies.open()

    def lend_copies(self) -> Copies:
        self.is_displaced = True
        return self.copies

    def close(self) -> None:
        self.lend_copies().close()

    def swap_note(self, note: Any) -> Any:
        """Leave plain values with the copy that was last stepped, and take the current copy's."""
        self.streams[self.turn - 1].note = note
        return self.streams[self.turn].note

    def step(self, action: int) -> float | None:  # type: ignore[override]
        stream, following = self.streams[self.turn], (self.turn + 1) % len(self.streams)
        # Nothing is noted before the answer has come, so a failure leaves a state that can resume.
        self.running, self.is_displaced = False, True
        if stream.episode is None:
            self._reset(self.turn, self._episodes_begun, stream)
        else:
            self.copies.step(self.turn, action)
        outcome = self.copies.receive(following, self.reader)
        if stream.episode is None:
            self._number_episode(stream)
        else:
            stream.actions.append(action)
        self.turn, self.is_displaced = following, False
        return self._store(outcome)

    def state_dict(self) -> dict[str, Any]:
        return {
            "copies": self.copies.count,
            "streams": [vars(x) | {"actions": list(x.actions)} for x in self.streams],
            "turn": self.turn,
            "episodes_begun": self._episodes_begun,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.streams = [Stream(**x | {"actions": list(x["actions"])}) for x in state["streams"]]
        self.turn, self._episodes_begun = state["turn"], state["episodes_begun"]

    def _reset(self, copy: int, episode: int, stream: Stream) -> None:
        self.copies.reset(copy, episode_seed(self.seed, episode), stream.player)

    def _number_episode(self, stream: Stream) -> None:
        stream.episode, stream.actions = self._episodes_begun, []
        self._episodes_begun += 1

    def _store(self, outcome: Outcome) -> float | None:
        stream = self.streams[self.turn]
        self.terminated = outcome.terminated or (self._limits_terminate and outcome.truncated)
        if outcome.state_dict and self.turn == 0:
            self.player.load_state_dict(outcome.state_dict)
        if not stream.actions:
            self.buffer.append(-1, 0.0, OPEN)
            return None
        self.buffer.append(
            stream.actions[-1], outcome.reward, TERMINAL if self.terminated else OPEN
        )
        self.progress.steps += 1
        if not outcome.running:
            self._record_episode(outcome)
            stream.player, stream.episode, stream.actions = outcome.state_dict or {}, None, []
        return outcome.reward

    def _enter_episode(self) -> None:
        if self.streams:
            return
        streams = [Stream(self.player.state_dict(), copy) for copy in range(self.copies.count)]
        for copy, stream in enumerate(streams):
            self._reset(copy, copy, stream)
        outcome = self.copies.receive(0, self.reader)
        self.streams, self._episodes_begun = streams, len(streams)
        self._store(outcome)

    @property
    def _steps_since_episode_end(self) -> int:
        return self.progress.steps - (self.episodes[-1].env_steps if self.episodes else 0)

    def _return_to_place(self) -> None:
        if not self._has_agent:
            raise InputError(_NEEDS_ONE_COPY.format("The agent"))
        self.is_retracing = True
        try:
            strays = self._retrace()
        finally:
            self.is_retracing = False
        if self._is_interrupted:
            return
        if strays:
            warn_of_inexact_resume()
        for copy, stream in enumerate(self.streams):
            if copy == self.turn:
                self.buffer.recall_newest()
                if copy in strays:
                    stream.episode, stream.actions = None, []
            elif copy in strays:
                self._reset(copy, self._episodes_begun, stream)
                self._number_episode(stream)
            elif stream.actions:
                self.copies.step(copy, stream.actions[-1])
        self.is_displaced = False

    def _retrace(self) -> set[int]:
        """Play each episode again, as far as it is stored. Returns the copies that strayed."""
        routes: dict[int, tuple[list[int], np.ndarray]] = {}
        for copy, stream in enumerate(self.streams):
            if stream.episode is None:
                continue
            self._reset(copy, stream.episode, stream)
            turns_ago = (self.turn - copy) % len(self.streams)
            if stream.actions or not turns_ago:  # Otherwise that reset is what it was at.
                answered = stream.actions[:-1] if turns_ago else stream.actions
                routes[copy] = answered, self.buffer.latest_values(len(answered) + 1, turns_ago)
        strays = set()
        while routes and not self._is_interrupted:
            for copy, (actions, stored) in list(routes.items()):
                outcome = self.copies.receive(copy, self.reader)
                self._retraced_steps = outcome.episode_length
                left = len(actions) - outcome.episode_length
                # The replay may be shorter than the episode.
                if not outcome.running or (
                    left < len(stored) and not np.array_equal(self.reader.values, stored[-1 - left])
                ):
                    strays.add(copy)
                if left and copy not in strays:
                    self.copies.step(copy, actions[outcome.episode_length])
                else:
                    del routes[copy]
        return strays

    def _ended_split_episode(self) -> bool:
        return False
