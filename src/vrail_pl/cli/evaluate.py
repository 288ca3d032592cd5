"""Play a trained run's greedy policy and report its return."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.importing import quick_imports

# With no --episodes. The steps keep an environment that never ends from taking hours.
_EPISODES, _STEPS = 100, 200_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Other code is named again as it was for fit: --agent.network file.py:Network."
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--episodes", type=int, metavar="N", help="how many to play (default: up to 100)")
    add("--seed", type=int, metavar="N", help="the episodes' seed (default: the run's)")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--best", action="store_const", const=True, help="use best.ckpt (the default)")
    which("--last", action="store_const", const=False, dest="best", help="use last.ckpt")
    add("--gif", type=Path, metavar="FILE", help="also record one episode")
    add("--env", help="the run's environment, named again")
    add("--trust-code", action="store_true", help="import the code that the run names")


def run(arguments: Namespace) -> None:
    if arguments.episodes is not None and arguments.episodes < 1:
        raise InputError("--episodes must be at least 1.")
    if arguments.seed is not None and not 0 <= arguments.seed < 2**32:
        raise InputError("--seed must be between 0 and 4294967295.")
    if not Path(arguments.run).is_dir():
        raise InputError(f"There is no run folder {arguments.run}.")
    if stray := [key for key in arguments.overrides if "." not in key]:
        raise InputError(f"Unknown argument --{stray[0]}. See vrail-pl evaluate --help.")
    with quick_imports():
        from vrail_pl.agents.evaluation import FIRST_HELD_OUT_EPISODE
        from vrail_pl.cli._results import print_table
        from vrail_pl.runs.filming import write_gif
        from vrail_pl.runs.run import load_run
        from vrail_pl.runs.signals import DeferredSignals
        from vrail_pl.runs.summary import describe_returns

    named = arguments.overrides | ({"env": arguments.env} if arguments.env else {})
    trained = load_run(arguments.run, best=arguments.best, trust_code=arguments.trust_code, **named)
    if arguments.gif:
        write_gif(trained, arguments.gif, arguments.seed)
    count, steps = (arguments.episodes, None) if arguments.episodes else (_EPISODES, _STEPS)
    # Ctrl-C ends the playing, and is raised again once the results so far are printed.
    with trained.evaluator(arguments.seed) as evaluator, DeferredSignals() as signals:
        evaluator.should_stop = lambda: signals.received
        returns = evaluator.play(count, steps, FIRST_HELD_OUT_EPISODE)
        rows = {
            "Policy": "that of step {env_steps:,}".format(**trained.moment),
            "Mean return": describe_returns(*returns),
            "Exact return": evaluator.exact_return(),
            "GIF": arguments.gif,
        }
        print_table(trained.config.env.name, rows)
