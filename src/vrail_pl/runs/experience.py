"""What a run that starts from another does with that one's experience."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.schedules import epsilon
from vrail_pl.config.loading import as_plain, flattened
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import same_setting
from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Trajectory
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.runs.run import Run

_DECIDE_THE_REPLAY = ("env.", "envs", "features.", "data.capacity", "data.time_limits")
_CHECKED_EPISODES, _CHECKED_STEPS = 10, 1000
_RESTART_STEP = 4096


def carry_over(source: Run, config: Config, agent: object, data: ReplayDataModule) -> None:
    """Take the source's replay if it still holds. Otherwise the agent explores afresh."""
    if _has_same_settings(source.config, config) and _still_plays_alike(source, data.player):
        data.buffer.load_state_dict(source.replay.state_dict())
        note = "The environment is as it was, so the replay is carried over."
    else:
        if isinstance(agent, DQNAgent):
            _explore_afresh(agent)
        note = "The environment may have changed, so learning waits until a new replay has filled."
    if config.trainer.enable_progress_bar:
        print(note, file=sys.stderr)


def _has_same_settings(old: Config, new: Config) -> bool:
    before = dict(flattened(as_plain(old)))
    return all(
        same_setting(key, before[key], value)
        for key, value in flattened(as_plain(new))
        if key.startswith(_DECIDE_THE_REPLAY)
    )


def _still_plays_alike(source: Run, player: Player) -> bool:
    """Whether stored episodes repeat. The settings do not show an edit to the user's code."""
    config, count = source.config, len(source.episodes)
    if not (count and (stored := source.replay.trajectories(count))):
        return False
    # An episode's place tells its seed only roughly: copies end in another order than they start.
    offsets = sorted(range(-3 * config.envs, 3 * config.envs), key=abs)
    limits_terminate = config.data.time_limits == "terminate"

    def repeats(place: int) -> bool:
        numbers = (count - len(stored) + place + offset for offset in offsets)
        seeds = (episode_seed(config.seed, number) for number in numbers if number >= 0)
        return any(_repeats(stored[place], player, seed, limits_terminate) for seed in seeds)

    with player.frozen():
        return all(map(repeats, _places_to_check(stored)))


def _places_to_check(stored: Sequence[Trajectory]) -> Iterator[int]:
    """The extreme rewards are the rarest, and the likeliest to have been edited. Then any."""
    highest = int(np.argmax([episode.rewards.max() for episode in stored]))
    lowest = int(np.argmin([episode.rewards.min() for episode in stored]))
    yield from {highest, lowest}
    others = np.random.default_rng(0).permutation(len(stored))[:_CHECKED_EPISODES]
    steps = np.cumsum([len(stored[place].actions) for place in others])
    yield from others[steps <= _CHECKED_STEPS].tolist()


def _repeats(trajectory: Trajectory, player: Player, seed: int, limits_terminate: bool) -> bool:
    player.reset(seed)
    steps = zip(trajectory.values, trajectory.actions.tolist(), trajectory.rewards, strict=False)
    for values, action, reward in steps:
        if not (player.running and np.array_equal(player.reader.values, values)):
            return False
        if np.float32(player.step(action)) != reward:
            return False
    return trajectory.terminated == (player.terminated or (limits_terminate and player.truncated))


def _explore_afresh(agent: DQNAgent) -> None:
    """Forget what is familiar, and wind the learning rate back for as long as ε stays as it is."""
    counters, settings = agent.counters, agent.settings
    settled, step = epsilon(settings, counters.episodes, counters.steps), _RESTART_STEP
    while step < settings.warmup_steps or epsilon(settings, counters.episodes, step) > settled:
        step *= 2
    counters.steps = counters.recounted_at = min(step, counters.steps)
    agent.counts.counts[:] = agent.counts.tries[:] = agent.counts.owners[:] = 0
    agent.exploration.discovery, agent.exploration.stretch_end = 1.0, 0
