"""Play a trained run's greedy policy and report its return."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Other code is named again as it was for fit: --agent.network file.py:Network."
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--episodes", type=int, default=100, metavar="N", help="how many to play (default: 100)")
    add("--seed", type=int, metavar="N", help="the episodes' seed (default: the run's)")
    add("--best", action="store_true", help="use the best checkpoint, not the last")
    add("--gif", type=Path, metavar="FILE", help="also record one episode")
    add("--env", help="the run's environment, named again")
    add("--trust-code", action="store_true", help="import the code that the run names")


def run(arguments: Namespace) -> None:
    if arguments.episodes < 1:
        raise InputError("--episodes must be at least 1.")
    if arguments.seed is not None and not 0 <= arguments.seed < 2**32:
        raise InputError("--seed must be between 0 and 4294967295.")
    if not Path(arguments.run).is_dir():
        raise InputError(f"There is no run folder {arguments.run}.")
    if stray := [key for key in arguments.overrides if "." not in key]:
        raise InputError(f"Unknown argument --{stray[0]}. See vrail-pl evaluate --help.")
    with quick_imports():
        from vrail_pl.cli._results import describe_returns, print_table
        from vrail_pl.runs.filming import write_gif
        from vrail_pl.runs.run import load_run
        from vrail_pl.training.evaluation import FIRST_HELD_OUT_EPISODE

    named = arguments.overrides | ({"env": arguments.env} if arguments.env else {})
    trained = load_run(arguments.run, best=arguments.best, trust_code=arguments.trust_code, **named)
    if arguments.gif:
        write_gif(trained, arguments.gif, arguments.seed)
    evaluator = trained.evaluator(arguments.seed)
    with closing(evaluator.env):
        returns = evaluator.play(arguments.episodes, first_episode=FIRST_HELD_OUT_EPISODE)
        rows = {
            "Mean return": describe_returns(*returns),
            "Exact return": evaluator.exact_return(),
            "GIF": arguments.gif,
        }
    print_table(trained.config.env.name, rows)
