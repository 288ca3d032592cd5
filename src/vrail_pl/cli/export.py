"""Write a run's policy as an ONNX model or a torch.export program."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Other code is named again as it was for fit: --agent.network file.py:Network."
    parser.set_defaults(overrides={})
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add("--out", type=Path, required=True, metavar="FILE", help="policy.onnx or policy.pt2")
    add(
        "--mask",
        action=BooleanOptionalAction,
        help="whether it takes an action mask (default: if the run was trained with masks)",
    )
    add("--last", action="store_const", const=False, dest="best", help="use last.ckpt")
    add("--trust-code", action="store_true", help="import the code that the run names")


def run(arguments: Namespace) -> None:
    if stray := [key for key in arguments.overrides if "." not in key]:
        raise InputError(f"Unknown argument --{stray[0]}. See vrail-pl export --help.")
    with quick_imports():
        from vrail_pl.cli._results import print_table
        from vrail_pl.runs.export import export
        from vrail_pl.runs.run import load_run

    trained = load_run(
        arguments.run, best=arguments.best, trust_code=arguments.trust_code, **arguments.overrides
    )
    print_table(str(arguments.out), export(trained, arguments.out, mask=arguments.mask))
