"""`init`: starting a run from the agent that another run hands over."""

from pathlib import Path

from vrail_pl._utils.errors import InputError
from vrail_pl.agents.dqn import DQNAgent
from vrail_pl.agents.migration import UNKNOWN_STEPS
from vrail_pl.agents.rollout import Counters, Rollouts
from vrail_pl.config.loading import Tree
from vrail_pl.config.settings import Config
from vrail_pl.envs.playing import Player
from vrail_pl.replay.datamodule import states_to_fit
from vrail_pl.runs.preflight import open_player
from vrail_pl.runs.run import Run
from vrail_pl.training.loop import BiLevelLoop


def open_source(config: Config) -> Run:
    """The run that `config.init` names, with the code that `config` names."""
    agent, form = config.agent, config.potential.form
    named: Tree = {
        "features": {"function": config.features.function},
        "agent": {"class_path": agent.class_path, "network": agent.network},
        "potential": {"form": form if not isinstance(form, str) or ":" in form else None},
    }
    named = {group: {k: x for k, x in keys.items() if x} for group, keys in named.items()}
    named["agent"]["init_args"] = agent.init_args
    return Run(Path(str(config.init)), named=named)


def reading_like(source: Run, config: Config, player: Player) -> Player:
    """`player`, or another in its place, that gives the features that `source` was trained on."""
    task, stored = player.task, source.task
    if (task.features, task.images, task.actions) == (
        stored.features,
        stored.images,
        stored.actions,
    ):
        return player
    player.close()
    return open_player(config, stored.model_copy(update={"masked": task.masked}))


def start_from(source: Run, config: Config, loop: BiLevelLoop, player: Player) -> None:
    """Give `loop` the source's agent and wrapper statistics, and keep its values Q′ + Φ."""
    try:
        loop.agent.load_state_dict(source.agent.state_dict())  # type: ignore[attr-defined]
    except RuntimeError as error:
        old, new = dict(source.config.agent), dict(config.agent)
        changed = ", ".join(f"agent.{name}" for name in old if old[name] != new[name])
        raise InputError(
            f"The agent in {source.folder} does not fit the new one. Of the settings that changed "
            f"({changed or 'none'}), those that shape its networks must stay."
        ) from error
    if isinstance(loop.agent, DQNAgent):
        # Training acts with the online network, but the policy that was chosen is its average.
        for network in loop.agent.values.networks:
            network.load_state_dict(loop.agent.policy_network.state_dict())
        if loop.agent.counters.steps == UNKNOWN_STEPS:
            _recover_counters(loop.agent, source)
    player.load_state_dict(source.checkpoint.get("player", {}))

    old_estimator = source.loop.estimator
    if loop.estimator and old_estimator and loop.estimator.hparams == old_estimator.hparams:
        loop.estimator.load_state_dict(old_estimator.state_dict())
    elif not (isinstance(loop.agent, DQNAgent) and loop.agent.settings.guidance):
        # The network holds what the old potential left over, so it takes up the difference.
        loop.agent.set_potential(source.loop.potential_function())
        states = states_to_fit(source.replay, config.data, config.seed, 0)
        loop.agent.set_potential(loop.potential_function(), states)
    loop.hand_over_potential()


def _recover_counters(agent: DQNAgent, source: Run) -> None:
    """Format version 1 kept them with the replay. Without them, play would be random again."""
    replay = source.replay
    agent.counters = Counters(source.moment["env_steps"], len(source.episodes))
    agent.scaling.measure(replay.values(replay.left_slots()))
    Rollouts(agent, replay).recount()
