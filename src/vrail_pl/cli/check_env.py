"""Report what an environment offers, and whether it can be trained on."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Settings such as --env.kwargs.size 8 or --features.function apply as in fit."
    parser.set_defaults(overrides={})
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, module:id or file.py:Class")
    parser.add_argument(
        "--config", metavar="FILE|NAME", help="take wrappers and features from here"
    )


def run(arguments: Namespace) -> None:
    from vrail_pl.cli._results import print_table
    from vrail_pl.config.loading import resolve_config
    from vrail_pl.envs.checking import check_env
    from vrail_pl.envs.playing import Player
    from vrail_pl.runs.potentials import check_potential

    config = resolve_config(arguments.config, {"env": arguments.env}, arguments.overrides)
    with Player(config.env, config.features) as player:
        print_table(config.env.name, check_env(player))
    check_potential(config, player.task)
