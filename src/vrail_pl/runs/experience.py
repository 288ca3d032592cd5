"""What a run that starts from another does with that one's experience."""

import sys
from collections.abc import Sequence

import numpy as np

from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.schedules import epsilon
from vrail_pl.config.loading import as_plain, flattened
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import same_setting
from vrail_pl.envs.making import episode_seed
from vrail_pl.envs.playing import Player
from vrail_pl.features.task import Trajectory
from vrail_pl.replay.collector import Episode
from vrail_pl.replay.datamodule import ReplayDataModule
from vrail_pl.runs.run import Run

_DECIDE_THE_REPLAY = ("env.", "envs", "features.", "data.capacity", "data.time_limits")
_CHECKED_STEPS, _CHECKED_SHARE = 2000, 0.1
_RESTART_STEP = 4096


def carry_over(source: Run, config: Config, agent: object, data: ReplayDataModule) -> None:
    """Take the source's replay if it still holds. Otherwise the agent explores afresh."""
    if _has_same_settings(source.config, config) and _still_plays_alike(source, data.player):
        data.buffer.load_state_dict(source.replay.state_dict())
        note = "The environment is as it was, so the replay is carried over."
    else:
        if isinstance(agent, DQNAgent):
            _explore_afresh(agent)
        note = "The environment may have changed, so the agent fills a new replay before it learns."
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
    episodes = source.episodes
    stored = source.replay.trajectories(len(episodes)) if episodes else []
    with player.frozen():
        # The replay leaves its latest episode out, unless that one terminated.
        return any(_sample_repeats(source, player, stored, x) for x in (episodes, episodes[:-1]))


def _sample_repeats(
    source: Run, player: Player, stored: Sequence[Trajectory], episodes: Sequence[Episode]
) -> bool:
    """The last of `stored` is taken to be the last of `episodes`."""
    if not (pairs := list(zip(reversed(stored), reversed(episodes), strict=False))):
        return False
    # The extreme rewards come first, since they are the rarest and the likeliest to be edited.
    highest = np.argmax([trajectory.rewards.max() for trajectory, _ in pairs])
    lowest = np.argmin([trajectory.rewards.min() for trajectory, _ in pairs])
    others = np.random.default_rng(0).permutation(len(pairs))
    steps_left = min(_CHECKED_STEPS, _CHECKED_SHARE * episodes[-1].env_steps)
    for place in dict.fromkeys([highest, lowest, *others]):
        if steps_left <= 0 and place != lowest:
            break
        trajectory, episode = pairs[place]
        player.reset(episode_seed(source.config.seed, episode.number - 1))
        if not _repeats(trajectory, player, source.config.data.time_limits == "terminate"):
            return False
        steps_left -= episode.length
    return True


def _repeats(trajectory: Trajectory, player: Player, limits_terminate: bool) -> bool:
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
    agent.counts.counts[:] = agent.counts.tries[:] = 0
    agent.exploration.discovery, agent.exploration.stretch_end = 1.0, 0
