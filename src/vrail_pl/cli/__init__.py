"""The `vrail-pl` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from vrail_pl.errors import InputError, Interrupted, TrainingError

# Each public module here is a command, with `add_arguments(parser)` and `run(arguments)`.
# Its docstring is its help.
COMMANDS = {
    module.name.replace("_", "-"): import_module(f"{__name__}.{module.name}")
    for module in iter_modules(__path__)
    if not module.name.startswith("_")
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="vrail-pl", description="DQN with learned, interpretable reward shaping."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(
            subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    argv = list(sys.argv[1:] if argv is None else argv)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # So that module:name finds a module in this folder.
    try:
        arguments, rest = parser.parse_known_args(argv)
        if "overrides" in arguments:
            from vrail_pl.cli._overrides import parse_overrides

            arguments.overrides = parse_overrides(rest)
        elif rest:
            raise InputError(
                f"Unknown argument {rest[0]}. See vrail-pl {arguments.command} --help."
            )
        return COMMANDS[arguments.command].run(arguments) or 0
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except TrainingError as error:
        return _fail(f"error: {error} The last checkpoint is intact.", 1)
    except OSError as error:
        if error.filename is None:
            raise
        return _fail(
            f"error: {error.filename}: {error.strerror}. Files already saved are intact.", 1
        )
    except Interrupted as stop:
        return _fail("Interrupted. Add --resume and --out to continue.", stop.exit_status)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
