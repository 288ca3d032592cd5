"""Train an agent and its potential."""

import io
import sys
from argparse import ArgumentParser, Namespace

from vrail_pl._utils.importing import quick_imports
from vrail_pl.cli._overrides import parse_value

_NUMBERS = "seed", "cycles", "steps", "envs"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Any other setting is a dotted override, such as --agent.n_step 3."
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add(
        "--config",
        "-c",
        action="append",
        metavar="FILE|NAME",
        help="a YAML file, or a shipped config such as quad",
    )
    add("--env", help="a Gymnasium id, module:id or file.py:Class")
    add("--seed", metavar="N", help="the seed of everything random")
    add("--cycles", metavar="N", help="stop after this many cycles")
    add("--steps", metavar="N", help="stop after this many environment steps")
    add("--envs", metavar="N", help="step this many copies of a slow environment at once")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    add("--potential", metavar="FILE", help="train under this frozen potential.json")
    add("--init", metavar="RUN", help="start from this run's agent and settings")
    add("--resume", action="store_true", help="continue or extend the run in --out")
    add("--trust-code", action="store_true", help="import the code that a stored run names")
    add(
        "--print_config", "--print-config", action="store_true", help="print every setting and exit"
    )


def run(arguments: Namespace) -> None:
    with quick_imports():
        from vrail_pl.cli._results import print_results
        from vrail_pl.config.loading import dump_yaml, read_layers
        from vrail_pl.runs.fit import plan, train_in_folder

    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    settings = {
        **arguments.overrides,
        **{name: flags[name] for name in ("env", "potential", "init") if name in flags},
        **{x: parse_value(flags[x], f"--{x}") for x in _NUMBERS if x in flags},
    }
    if flags.get("potential") == "None":  # How a W&B sweep writes null.
        settings["potential"] = {"file": None}
    out, resume = arguments.out, arguments.resume
    layers = read_layers(*arguments.config or ())
    config = plan(layers, settings, out=out, resume=resume, trust_code=arguments.trust_code)
    if arguments.print_config:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # As configs are read, whatever the locale.
        print(dump_yaml(config), end="")
    else:
        print_results(train_in_folder(config, out, resume=resume, is_command=True))
