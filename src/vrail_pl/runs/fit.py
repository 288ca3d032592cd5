"""`fit`: what the command does. Settings are checked before torch is imported."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vrail_pl._utils.credentials import redacted_errors
from vrail_pl._utils.errors import InputError, Interrupted
from vrail_pl._utils.files import write_atomically
from vrail_pl._utils.importing import quick_imports
from vrail_pl._utils.worker import Worker
from vrail_pl.callbacks.background import reporting_worker
from vrail_pl.config.loading import ConfigSource, Tree, read_layers, read_tree, resolve_config
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import read_stored, stored_yaml
from vrail_pl.config.trust import require_trust
from vrail_pl.runs import folder as names
from vrail_pl.runs.preflight import open_checked
from vrail_pl.runs.resuming import how_to_resume
from vrail_pl.runs.signals import DeferredSignals

if TYPE_CHECKING:
    from vrail_pl.runs.run import Run

_INHERITED_GROUPS = "env", "features", "data", "agent", "potential", "loop"


def fit(
    config: ConfigSource = None,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    trust_code: bool = False,
    callbacks: Sequence[Any] = (),
    **settings: Any,
) -> "Run":
    """Train, write the run folder, and return the run with its best policy.

    Args:
        config: A shipped config's name, a file or a mapping.
        out: The run folder. By default a new one under `runs/`.
        resume: Continue or extend the run in `out`.
        trust_code: Let a resumed run, or the one that `init` names, import the code that it names.
        callbacks: Lightning callbacks.
        **settings: Laid over `config`, as in `fit("quad", seed=1, agent={"n_step": 3})` or
            `fit(env=make_my_env, potential="potential.json")`.
    """
    resolved = plan(config, settings, out=out, resume=resume, trust_code=trust_code)
    folder = train_in_folder(resolved, out, resume=resume, callbacks=callbacks)
    from vrail_pl.runs.run import Run

    return Run(folder, named=read_tree(resolved))


def plan(
    config: ConfigSource,
    settings: dict[str, Any],
    *,
    out: str | PathLike[str] | None,
    resume: bool,
    trust_code: bool,
) -> Config:
    """Every setting: the stored ones if the run is resumed, then `config`, then `settings`."""
    named = read_layers(config, settings)
    if isinstance(named.get("init"), str | PathLike):
        named["init"] = str(Path(named["init"]).expanduser().resolve())
    if not resume:
        return _new_config(named, trust_code)
    if out is None:
        raise InputError("--resume needs --out, the folder of the run to continue.")
    if (Path(out) / names.CONFIG).exists():
        stored = read_stored(Path(out) / names.CONFIG)
        require_trust(stored, named, trust_code)
        return resolve_config(stored, named)
    # A run that was killed before it wrote anything starts over from the same command.
    if not named.keys() & {"env", "init"}:
        raise InputError(f"There is no run to resume in {out}.")
    return _new_config(named, trust_code)


def _new_config(named: Tree, trust_code: bool) -> Config:
    """With `init`, the settings that are not named are those of the run that it starts from."""
    if not isinstance(named.get("init"), str):
        return resolve_config(named)
    if not (file := Path(named["init"], names.CONFIG)).is_file():
        raise InputError(f"There is no run to start from in {named['init']}.")
    stored = read_stored(file)
    inherited = {group: stored[group] for group in _INHERITED_GROUPS}
    if named.get("env", {}).get("id", stored["env"]["id"]) != stored["env"]["id"]:
        inherited["env"] = {"masks": stored["env"]["masks"]}  # Its arguments were the old one's.
    if named.get("potential", {}).keys() & {"form", "file"}:
        del inherited["potential"]
    require_trust(inherited, named, trust_code)
    return resolve_config(inherited, named)


@redacted_errors()
def train_in_folder(
    config: Config,
    out: str | PathLike[str] | None,
    *,
    resume: bool = False,
    callbacks: Sequence[Any] = (),
    is_command: bool = False,
) -> Path:
    """Train under a config that `plan` gave, and return the run folder.

    A command owns its process, so it may import faster, and report from a second one.
    """
    if config.env.id is None:
        raise InputError("There is no environment to train on. Give --env or --config.")
    if out is not None:
        names.check_unused(Path(out), resume=resume)
    is_new = out is None or not Path(out, names.LAST).exists()
    # The copy that is checked also trains and evaluates, since a simulator may allow only one.
    with open_checked(config) if is_new else nullcontext() as player:
        short_name = re.sub(r"\W+", "-", re.split("[:/]", config.env.name)[-1]).strip("-")
        folder = Path(out) if out is not None else names.new_folder(short_name)
        with (
            _tidying_after_failure(config, folder, is_ours=out is None),
            DeferredSignals(announce=config.trainer.enable_progress_bar) as signals,
            _opened(folder, config, resume=resume),
            reporting_worker(config) if is_command else Worker() as worker,
        ):
            with quick_imports() if is_command else nullcontext():
                from vrail_pl.runs.trainer import train

            if not signals.received:
                train(config, folder, player, signals, callbacks, worker)
    return folder


@contextmanager
def _tidying_after_failure(config: Config, folder: Path, *, is_ours: bool) -> Iterator[None]:
    try:
        yield
    except (Exception, Interrupted) as error:
        if is_ours:
            with suppress(OSError):
                folder.rmdir()  # Only if it is empty.
        if isinstance(error, Interrupted) and (folder / names.CONFIG).exists():
            error.add_note(how_to_resume(config, folder))
        raise


@contextmanager
def _opened(folder: Path, config: Config, *, resume: bool) -> Iterator[None]:
    with names.claimed(folder):
        names.check_unused(folder, resume=resume)
        is_fresh = not any((folder / name).exists() for name in (names.CONFIG, names.LAST))
        try:
            if is_fresh:
                # Before the slow imports, so that a run killed during them can be resumed.
                write_atomically(folder / names.CONFIG, stored_yaml(config, folder))
            yield
        except Exception:
            if is_fresh and not (folder / names.LAST).exists():
                names.abandon(folder)
            raise
