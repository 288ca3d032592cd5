"""The DQN agent at work: acting and learning, step by step."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vrail_pl._utils.errors import TrainingError
from vrail_pl._utils.jit import bind, handle
from vrail_pl.agents import acting_kernels, counts_kernels, schedules
from vrail_pl.agents.exploration import STRETCH_STEPS, rewards_guide
from vrail_pl.agents.random_kernels import happens
from vrail_pl.agents.td_kernels import LEAST_UNIT, UNIT
from vrail_pl.replay.buffer import ReplayBuffer
from vrail_pl.replay.collector import Collector

if TYPE_CHECKING:
    from vrail_pl.agents.dqn import DQNAgent

# Schedules move this often. All that happens depends on the agent's own count of steps, so a
# rollout may be paused at any step without changing the run.
_SCHEDULE_STEPS = 64
_DISCOVERY_STEPS = 4 * _SCHEDULE_STEPS
_REWARDS_JUDGED = (512, 1024, 2048)
# The unit of values is at least this share of the largest reward, which bounds the errors.
_LEAST_UNIT = 0.02
_CURIOSITY_UPDATES = 0.5  # for each update of the task's values
_GUIDED_TARGET = 0.16
_MOST_RENEWED, _TERMS_RENEWED = 32, 2000
_RECOUNTED_A_STEP = 50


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
        self._sync_steps, self._tau = schedules.target_moves(self.settings, self._rate)
        self._tables = handle(agent.counts.tables())
        outputs = [backend.parts.learning.q_newest for backend in self.backends]
        counted = buffer.handle, self._tables
        acting = acting_kernels.Acting(
            *counted, agent.rng, float(self.settings.persistence), outputs[0], outputs[-1]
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
            while collector.running:
                self._play_piece(collector)
                if not math.isfinite(loss[0]):
                    raise TrainingError(
                        f"The loss became {loss[0]} in episode {counters.episodes + 1}. "
                        "Try a lower agent.learning_rate, or agent.max_grad_norm."
                    )
            if not collector.episode_steps:
                counters.episodes += 1
                self.agent.exploration.stretch_end = 0
                if every and counters.episodes % every == 0:
                    self.backends[0].learn(0, self._tau, 0.0)

    def recount(self) -> None:
        counts_kernels.recount(self.buffer.handle, self._tables)
        self.agent.counters.recounted_at = self.agent.counters.steps

    def _play_piece(self, collector: Collector) -> None:
        """Up to the next step at which a schedule or the way of acting may change."""
        agent, settings = self.agent, self.settings
        counters, exploration, first = agent.counters, agent.exploration, agent.counters.steps
        if first % _SCHEDULE_STEPS == 0:
            self._review()
        if settings.curiosity and first >= exploration.stretch_end:
            exploration.stretch_end = first + STRETCH_STEPS
            exploration.is_curious = self._happens(exploration.curious_share(settings.curiosity))
        scheduled = first - first % _SCHEDULE_STEPS
        end = scheduled + _SCHEDULE_STEPS
        if settings.curiosity:
            end = min(end, exploration.stretch_end)
        # A trained agent on an empty replay acts as it has learned to, but waits to learn more.
        unfilled = min(settings.warmup_steps, self.buffer.capacity) - len(self.buffer)
        waiting = max(settings.warmup_steps - first, unfilled)
        is_warming = first < settings.warmup_steps
        if waiting > 0:
            end = min(end, settings.warmup_steps if is_warming else first + 1)
        epsilon = schedules.epsilon(settings, counters.episodes, scheduled)
        collector.epsilon = epsilon
        self._schedule_learning(scheduled)
        self._play_steps(collector, end, 1.0 if is_warming else epsilon, learns=waiting <= 0)

    def _play_steps(self, collector: Collector, end: int, epsilon: float, *, learns: bool) -> None:
        agent, settings, exploration = self.agent, self.settings, self.agent.exploration
        values, curious, scale = self.backends[0], self.backends[-1], agent.values.scale
        curiosity, novelty = exploration.weights(settings.curiosity, agent.novelty)
        counts, renewed = len(agent.counts.tries) and not exploration.rewards_guide, self._renewed
        steps, warmup, rate = agent.counters.steps, settings.warmup_steps, self._rate
        rescales = settings.adaptive_scaling or steps < warmup
        observes = agent.scaling.has_numbers and (rescales or counts)
        largest, has_unit = float(scale[LEAST_UNIT]) / _LEAST_UNIT, bool(scale[UNIT])
        average_rate = schedules.average_rate(settings, steps - steps % _SCHEDULE_STEPS - warmup)
        sync_steps, tau = self._sync_steps, self._tau
        if exploration.rewards_guide and settings.target_tau is None and sync_steps == 1:
            tau = schedules.target_rate(rate * _GUIDED_TARGET)
        curious_rate = rate * _CURIOSITY_UPDATES * (exploration.is_curious and learns)
        curious_tau = schedules.target_rate(rate)
        random_action, step, learn = self._random_action, collector.step, values.learn
        while steps < end and collector.running:
            action = random_action(epsilon)
            if action < 0:
                values.evaluate()
                if curiosity:
                    curious.evaluate()
                action = self._best_action(curiosity, novelty)
            reward = abs(step(action))
            steps += 1
            if observes:
                self._observe(rescales)
            if counts and self._count(renewed if curiosity else 0):
                exploration.has_found = True
            if reward > largest:
                largest, scale[LEAST_UNIT] = reward, _LEAST_UNIT * reward
            if not has_unit and (steps == warmup or (steps > warmup and reward)):
                scale[UNIT] = self.buffer.typical_reward(settings.gamma)
                has_unit = bool(scale[UNIT])
            # Before any reward there is nothing to learn.
            if learns and has_unit:
                updates = int((steps - warmup) * rate) - int((steps - 1 - warmup) * rate)
                learn(updates, tau if sync_steps and steps % sync_steps == 0 else 0.0, average_rate)
                self.updates += updates
            if curious_rate:
                updates = int(steps * curious_rate) - int((steps - 1) * curious_rate)
                curious.learn(updates, curious_tau, 0.0)
        agent.counters.steps = steps

    def _review(self) -> None:
        """Bring the bins, and the judgement of the rewards, up to date."""
        agent, steps = self.agent, self.agent.counters.steps
        if self.settings.adaptive_scaling and steps in _REWARDS_JUDGED:
            agent.exploration.rewards_guide = rewards_guide(self.buffer)
        # Until the first reward, there is nothing else to go by.
        if steps % _DISCOVERY_STEPS == 0 and agent.unit:
            agent.exploration.note_discovery()
        is_affordable = (steps - agent.counters.recounted_at) * _RECOUNTED_A_STEP >= len(
            self.buffer
        )
        is_used = len(agent.counts.tries) and not agent.exploration.rewards_guide
        if is_used and is_affordable and agent.counts.fit_bins(agent.scaling):
            self.recount()

    def _schedule_learning(self, steps: int) -> None:
        rate = self.settings.learning_rate * schedules.learning_rate_share(self.settings, steps)
        self.backends[0].set_learning_rate(rate)
        self.backends[0].parts.learning.guidance[0] = schedules.guidance(self.settings, steps)
