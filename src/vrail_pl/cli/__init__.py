"""The `vrail-pl` command. Each subcommand imports what it needs only when it runs."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError
from vrail_pl.cli._failures import report, show_warning
from vrail_pl.cli._overrides import parse_overrides, split_dotted

# Each public module here is a command, with `add_arguments(parser)` and `run(arguments)`.
# Its docstring is its help.
COMMANDS = {
    module.name.replace("_", "-"): import_module(f"{__name__}.{module.name}")
    for module in iter_modules(__path__)
    if not module.name.startswith("_")
}


class _ShowVersion(argparse.Action):
    """argparse's own would have every command look the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"vrail-pl {version('vrail-pl')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not end a command whose work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with redacted_errors(), warnings.catch_warnings():
            warnings.showwarning = show_warning
            arguments = _parse(sys.argv[1:] if argv is None else argv)
            return COMMANDS[arguments.command].run(arguments) or 0
    except (Exception, KeyboardInterrupt) as error:
        return report(error)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="vrail-pl",
        description="Learns a Gymnasium task with no tuning, and shows why it acts.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(
            subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    dotted, others = split_dotted(words)
    arguments, rest = parser.parse_known_args(others)
    if "overrides" in arguments:
        arguments.overrides = parse_overrides([*rest, *dotted])
    elif rest or dotted:
        unknown = (rest or dotted)[0]
        raise InputError(f"Unknown argument {unknown}. See vrail-pl {arguments.command} --help.")
    return arguments
