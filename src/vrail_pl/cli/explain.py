"""Explain what an agent values and why it acts, and write explanation.html."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vrail_pl._utils.errors import InputError, listing
from vrail_pl._utils.importing import quick_imports

if TYPE_CHECKING:
    from vrail_pl.report.explanation import Explanation

Explained = tuple[list["Explanation"], list[Path]]  # and the files that were written


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="RUN|STUDY", help="a run folder or a study folder")
    add("--agent", help="in place of a folder: a Stable-Baselines3 zip file, or file.py:function")
    add("--env", help="the agent's environment, or the run's named again")
    add("--config", help="with --agent: a config whose env and features groups to use")
    add("--out", type=Path, metavar="DIR", help="where to write (default: the run or study folder)")
    add("--steps", type=int, help="about how many steps to play (default: 100,000)")
    add("--trust-code", action="store_true", help="run the code that the run or zip file holds")


def run(arguments: Namespace) -> None:
    if (arguments.folder is None) == (arguments.agent is None):
        raise InputError("Give either a run or study folder, or --agent.")
    if arguments.agent and not (arguments.out and (arguments.env or arguments.config)):
        raise InputError("--agent needs --out, and --env or --config.")
    if arguments.config and not arguments.agent:
        raise InputError("--config goes with --agent. A run has its own.")
    if arguments.folder and not arguments.folder.is_dir():
        raise InputError(f"There is no folder {arguments.folder}.")
    if arguments.out and arguments.out.exists() and not arguments.out.is_dir():
        raise InputError(f"--out {arguments.out} is a file, not a folder.")
    with quick_imports():
        from rich.console import Console

        from vrail_pl.report.terminal import print_explanation

    # Frames are drawn in memory, and pygame complains when it looks for a screen in vain.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    budget = {} if arguments.steps is None else {"steps": arguments.steps}
    explanations, paths = (_agent if arguments.agent else _folder)(arguments, budget)
    for explanation in explanations:
        print_explanation(explanation, Console())
    print(f"Wrote {listing(map(str, paths))}")


def _agent(arguments: Namespace, budget: dict[str, Any]) -> Explained:
    from vrail_pl.config import references
    from vrail_pl.config.loading import read_layers
    from vrail_pl.runs.explaining.other_agents import explain_agent
    from vrail_pl.runs.explaining.sb3_models import load_model

    named = {"env": arguments.env} if arguments.env else {}
    config = read_layers(arguments.config or {}, named)
    if ":" in Path(arguments.agent).name:
        agent = references.resolve(references.anchored(arguments.agent, Path.cwd()))
    else:
        agent = load_model(Path(arguments.agent), arguments.trust_code)
    found = explain_agent(agent, config.get("env", {}), features=config.get("features"), **budget)
    return [found], found.save(arguments.out)


def _folder(arguments: Namespace, budget: dict[str, Any]) -> Explained:
    from vrail_pl._utils.text import printable
    from vrail_pl.report.explanation import write_explanations
    from vrail_pl.runs.explaining.own_runs import explain_seeds
    from vrail_pl.runs.folder import LAST
    from vrail_pl.runs.run import Run, load_run
    from vrail_pl.study.manifest import MANIFEST
    from vrail_pl.study.results import Study

    folder: Path = arguments.folder
    out, named = arguments.out or folder, {"env": arguments.env} if arguments.env else {}

    def load(path: Path) -> Run:
        return load_run(path, trust_code=arguments.trust_code, **named)

    if (folder / LAST).exists():
        found = load(folder).explanation(**budget)
        if out.resolve() != folder.resolve():
            return [found], found.save(out)
        return [found], write_explanations(out, found.title, {"": found})
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} is neither a run with a checkpoint nor a study.")
    study = Study.load(folder)
    parts, omissions = {}, list(study.omissions)
    for name, group in study.groups.items():
        if seeds := [group.folder_of(row) for row in group.rows if row["status"] == "done"]:
            parts[name] = explain_seeds(name, seeds, load, **budget)
        if group.failed:
            omissions.append(f"{name}: {len(group.failed)} failed, and are left out.")
    if not parts:
        raise InputError("The study has no finished run.")
    for omission in omissions:
        print(printable(omission))
    title = f"study {folder.resolve().name}"
    return list(parts.values()), write_explanations(out, title, parts, omissions)
