"""The DQN agent at work: acting and learning, step by step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.jit import bind, handle
from vrail_pl.agents import acting_kernels, ceiling_kernels, counts_kernels, schedules
from vrail_pl.agents.exploration import DISCOVERY_STEPS, STRETCH_STEPS
from vrail_pl.agents.random_kernels import happens
from vrail_pl.agents.td_kernels import LARGEST_REWARD, SQUARED_ERROR, UNIT
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Collector
from vrail_pl.replay.turns import TurnCollector

if TYPE_CHECKING:
    from vrail_pl.agents.dqn import DQNAgent

# Schedules move this often. All that happens depends on the agent's own count of steps, so a
# rollout may be paused at any step without changing the run.
_SCHEDULE_STEPS = 64
_ENOUGH_REPLAY = 4000
_CEILING_STEPS, _FRAMES_A_STEP = 512, 64  # Reviews of the ceiling thin out as the replay grows.
_CURIOSITY_UPDATES = 0.5  # for each update of the task's values
# Each step brings up to this many stored curiosity rewards up to date, or fewer with many terms.
_MOST_RENEWED, _TERMS_RENEWED = 32, 2000
_RECOUNTED_A_STEP = 50  # Counting again costs no more than this many transitions a step.


@dataclass
class Counters:
    steps: int = 0
    episodes: int = 0
    recounted_at: int = 0  # the step


class Rollouts:
    """An agent's back ends and kernels, bound to one replay."""

    def __init__(self, agent: "DQNAgent", buffer: ReplayBuffer) -> None:
        self.agent, self.buffer, self.settings = agent, buffer, agent.settings
        self.backends = [function.backend(buffer, agent.rng) for function in agent.q_functions]
        self._rate = schedules.updates_per_step(self.settings, agent.task)
        self._tables = handle(agent.counts.tables())
        outputs = [backend.parts.learning.q_newest for backend in self.backends]
        counted = buffer.handle, self._tables
        acting = acting_kernels.Acting(
            *counted,
            agent.rng,
            float(self.settings.persistence),
            outputs[0],
            outputs[-1],
            squared_error=agent.values.scale[SQUARED_ERROR:],
            # Advantage learning widens the gaps that the bonus has to bridge.
            confidence=self.settings.adaptive / (1 - agent.values.rule.advantage_learning),
        )
        self._random_action = bind(acting_kernels.random_action, (handle(acting),), 0.0)
        self._best_action = bind(acting_kernels.best_action, (handle(acting),), 0.0, 0.0)
        self._happens = bind(happens, (agent.rng,), 0.0)
        self._observe = agent.scaling.observer(buffer)
        self._count = bind(counts_kernels.count_newest, (*counted, agent.rng), 0)
        self._renewed = min(_MOST_RENEWED, _TERMS_RENEWED // (agent.counts.n_terms + 1) + 1)
        self.updates = 0

    def play(self, collector: Collector) -> None:
        """One rollout, inside the back ends' `holding_weights`."""
        counters, every = self.agent.counters, self.settings.target_sync_episodes
        loss = self.backends[0].parts.learning.loss_sum
        self.updates = loss[0] = 0
        while collector.begin_episode():
            finished = len(collector.episodes)
            while collector.running:
                self._play_piece(collector)
                if not math.isfinite(loss[0]):
                    raise TrainingError(
                        f"The loss became {loss[0]} in episode {counters.episodes + 1}. "
                        "Try a lower agent.learning_rate, or agent.max_grad_norm."
                    )
            if isinstance(collector, TurnCollector):
                self._change_stretch(collector)
            if len(collector.episodes) > finished:
                counters.episodes += 1
                self.agent.exploration.stretch_end = 0
                if every and counters.episodes % every == 0:
                    self.backends[0].learn(0, self.settings.target_tau or 1.0, 0.0)

    def recount(self) -> None:
        counts_kernels.recount(self.buffer.handle, self._tables)
        self.agent.counters.recounted_at = self.agent.counters.steps

    def _change_stretch(self, collector: TurnCollector) -> None:
        """Each copy keeps to its own way of acting."""
        exploration = self.agent.exploration
        stretch = collector.swap_note((exploration.is_curious, exploration.stretch_end))
        exploration.is_curious, exploration.stretch_end = stretch or (False, 0)

    def _play_piece(self, collector: Collector) -> None:
        """Up to the next step at which a schedule or the way of acting may change."""
        agent, settings = self.agent, self.settings
        exploration, first = agent.exploration, agent.counters.steps
        scheduled = first - first % _SCHEDULE_STEPS
        end = scheduled + _SCHEDULE_STEPS
        # A copy's reset takes a turn but no step, and must not bring a second review.
        if first == scheduled and collector.has_new_transition:
            self._review(first)
        if settings.curiosity:
            if first >= exploration.stretch_end:
                exploration.stretch_end = first + STRETCH_STEPS * self.buffer.copies
                exploration.is_curious = self._happens(settings.curiosity * exploration.interest)
            end = min(end, exploration.stretch_end)
        epsilon = schedules.epsilon(settings, agent.counters.episodes, scheduled)
        collector.epsilon = epsilon
        if first < settings.warmup_steps:
            self._play_steps(collector, min(end, settings.warmup_steps), 1.0, None)
        elif len(self.buffer) < min(first, _ENOUGH_REPLAY, self.buffer.capacity):
            # A trained agent on a new replay acts as it has learned to, but waits to learn more:
            # it would forget every state that the replay lacks.
            self._play_steps(collector, first + 1, epsilon, None)
        else:
            self._play_steps(collector, end, epsilon, self._learning(scheduled))

    def _play_steps(
        self, collector: Collector, end: int, epsilon: float, learn: Callable[[int], None] | None
    ) -> None:
        agent, settings, exploration = self.agent, self.settings, self.agent.exploration
        values, curious, scale = self.backends[0], self.backends[-1], agent.values.scale
        curiosity, novelty = exploration.weights(settings.curiosity, agent.novelty)
        steps, warmup, counts = agent.counters.steps, settings.warmup_steps, self._is_counting()
        rescales = settings.adaptive or steps < warmup
        observes = agent.scaling.has_numbers and (rescales or counts)
        largest, has_unit = float(scale[LARGEST_REWARD]), bool(scale[UNIT])
        random_action = self._random_action
        step: Callable[[int], float | None] = collector.step
        while steps < end and collector.running:
            action = random_action(epsilon)
            if action < 0:
                values.evaluate()
                if curiosity:
                    curious.evaluate()
                action = self._best_action(curiosity, novelty)
            if (reward := step(action)) is None:
                break
            steps += 1
            if observes:
                self._observe(rescales)
            if counts and self._count(self._renewed if curiosity else 0):
                exploration.has_found = True
            if abs(reward) > largest:
                largest = scale[LARGEST_REWARD] = abs(reward)
            if not has_unit and (steps == warmup or (steps > warmup and reward)):
                scale[UNIT] = self.buffer.typical_reward(settings.gamma)
                has_unit = bool(scale[UNIT])
            if learn:
                learn(steps)
        agent.counters.steps = steps

    def _learning(self, scheduled: int) -> Callable[[int], None]:
        """Set the schedules as of step `scheduled`. Returns what is to follow each step."""
        settings, exploration = self.settings, self.agent.exploration
        values, curious, scale = self.backends[0], self.backends[-1], self.agent.values.scale
        values.set_learning_rate(schedules.learning_rate(settings, scheduled))
        values.parts.learning.guidance[0] = schedules.guidance(settings, scheduled)
        values.parts.learning.most_gap[0] = schedules.most_gap(settings, scheduled)
        rate, warmup = self._rate, settings.warmup_steps
        every, tau = schedules.target_moves(settings, rate, slow=exploration.rewards_guide)
        average_rate = schedules.average_rate(settings, scheduled - warmup)
        curious_rate = rate * _CURIOSITY_UPDATES * exploration.is_curious

        def learn(steps: int) -> None:
            if scale[UNIT]:  # Before any reward there is nothing to learn.
                updates = int((steps - warmup) * rate) - int((steps - warmup - 1) * rate)
                values.learn(updates, tau if every and steps % every == 0 else 0.0, average_rate)
                self.updates += updates
            if curious_rate:
                updates = int(steps * curious_rate) - int((steps - 1) * curious_rate)
                curious.learn(updates, schedules.target_rate(rate), 0.0)

        return learn

    def _review(self, steps: int) -> None:
        agent, settings = self.agent, self.settings
        was_counting = self._is_counting()
        if settings.adaptive:
            agent.exploration.judge_rewards(self.buffer, steps, settings.curiosity)
        # Optimism and guidance lift the values on purpose.
        is_lifted = settings.optimism or settings.guidance
        every = (
            _CEILING_STEPS << (len(self.buffer) // _FRAMES_A_STEP // _CEILING_STEPS).bit_length()
        )
        if settings.adaptive and not is_lifted and steps % every == 0:
            ceiling_kernels.review(self.buffer.handle, agent.values.scale, agent.values.rule.gamma)
        if settings.curiosity and steps % DISCOVERY_STEPS == 0:
            agent.exploration.note_discovery(self.buffer)
        is_due = (steps - agent.counters.recounted_at) * _RECOUNTED_A_STEP >= len(self.buffer)
        if (
            self._is_counting()
            and is_due
            and (agent.counts.fit_bins(agent.scaling) or not was_counting)
        ):
            self.recount()

    def _is_counting(self) -> bool:
        return len(self.agent.counts.tries) > 0 and not self.agent.exploration.is_resting
