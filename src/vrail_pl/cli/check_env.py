"""Report what an environment offers, and whether it can be trained on."""

from argparse import ArgumentParser, Namespace
from contextlib import closing


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Settings such as --steps 5000, --env.kwargs.size 8 or --features.function work as in fit."
    )
    parser.set_defaults(overrides={})
    parser.add_argument(
        "env", nargs="?", metavar="ENV", help="a Gymnasium id, module:id or file.py:Class"
    )
    parser.add_argument("--env", dest="env_flag", metavar="ENV", help="the same, as fit takes it")
    parser.add_argument("--config", metavar="FILE|NAME", help="a config, as for fit")


def run(arguments: Namespace) -> None:
    from vrail_pl.cli._results import print_table
    from vrail_pl.config.loading import resolve_config
    from vrail_pl.envs.checking import check_env
    from vrail_pl.envs.copies import Copies
    from vrail_pl.runs.preflight import open_checked

    env = arguments.env or arguments.env_flag
    config = resolve_config(arguments.config, {"env": env} if env else {}, arguments.overrides)
    with open_checked(config) as player:
        if config.envs > 1:
            with closing(Copies(player, config.envs, config.seed)) as copies:
                copies.open()
        print_table(config.env.name, check_env(player))
