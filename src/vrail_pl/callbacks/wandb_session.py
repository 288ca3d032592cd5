"""Opening W&B runs that never prompt, never hang, and never take another run's place.

Lightning's `WandbLogger` leaves all of that to its caller, and never closes its run.
"""

import atexit
import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.text import one_line
from vrail_pl.callbacks.optional import say
from vrail_pl.config.wandb import WandbSettings, split_project

NO_CREDENTIALS = "W&B has no credentials. Run `wandb login`, or set WANDB_API_KEY."

_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "finish_timeout": 60,
    # The system monitor probes the machine and a cloud metadata address, for a run of seconds.
    "x_disable_stats": True,
    # These would send local paths, the command line, and a script that may hold credentials.
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "disable_git": True,
    "save_code": False,
    "program": "vrail-pl",
    "program_relpath": "vrail-pl",
    "program_abspath": "vrail-pl",
}
_SECONDS_TO_CONNECT = 20
_SECONDS_BEFORE_RETRYING = 900
_LONGEST = {"job_type": 64, "group": 128, "name": 128}
_OFFLINE = ("offline", "dryrun")

# So that a server that is down costs a study's worker one wait, not one for each run.
_failed_at: dict[tuple[str | None, ...], float] = {}
# A sweep's agent offers one id for a trial, which may call `fit` more than once.
_used_ids: set[str] = set()


class OnlineRun(NamedTuple):
    """What a checkpoint keeps of an online run, in order to continue it."""

    online_id: str
    entity: str | None = None
    project: str | None = None
    folder: str | None = None
    inode: int | None = None

    @classmethod
    def of(cls, run: Any, folder: Path) -> Self:
        return cls(run.id, run.entity, run.project, str(folder), folder.stat().st_ino)

    def is_continued_by(self, folder: Path, settings: WandbSettings) -> bool:
        """False for a copy of its folder, and where the settings now name another project."""
        if self.folder is None:  # Format 1 kept only the id, but W&B's own log names the folder.
            logs = folder.glob(f"wandb/run-*-{self.online_id}/logs/debug.log")
            return any(os.fsencode(folder / "wandb") in log.read_bytes() for log in logs)
        entity, project = split_project(settings.project)
        is_redirected = (entity or settings.entity) not in (None, self.entity) or (
            "project" in settings.changed() and project != self.project
        )
        is_same_folder = str(folder) == self.folder or folder.stat().st_ino == self.inode
        return is_same_folder and not is_redirected


def is_disabled(settings: WandbSettings) -> bool:
    """As far as that can be told without importing W&B."""
    return (
        os.environ.get("WANDB_MODE") if settings.mode == "auto" else settings.mode
    ) == "disabled"


def has_credentials() -> bool:
    """Asks W&B where `wandb login` would find them, which contacts nobody."""
    from wandb.sdk.lib import wbauth

    # Not `wandb.login`, which rewrites the user's settings and calls the server.
    found = wbauth.authenticate_session(
        host=_session_settings().base_url, source="vrail-pl", prompt=False, update_session=False
    )
    return found is not None


def require_credentials(settings: WandbSettings) -> None:
    """Refuse `mode: online` before any training if W&B could not log in."""
    if settings.mode == "online" and not has_credentials():
        raise InputError(f"wandb.mode is online, but {NO_CREDENTIALS}")


def destination(settings: WandbSettings) -> tuple[str | None, str]:
    """The entity and the project. W&B's own variables and settings stand in for our defaults."""
    known = _session_settings()
    is_chosen = "project" in settings.changed()
    team, project = split_project(
        settings.project if is_chosen else known.project or settings.project
    )
    return team or settings.entity or known.entity, project


def prepare() -> None:
    """Do what is slow about a first run, short of opening one."""
    import wandb

    wandb.Table(["number"], [[0]])  # It imports pandas, where that is installed.
    if _has_home():
        _session_settings()  # It starts W&B's helper.


def open_runs(
    settings: WandbSettings, folder: Path, config: dict[str, Any], earlier: OnlineRun | None
) -> tuple[Any, Any]:
    """The user's active run and a new run of our own, either of which may be None.

    Inside the user's run there is one of our own only if `settings` describe one.

    Args:
        settings: A config's `wandb` group.
        folder: An absolute path, under which W&B keeps its files.
        config: What to show as the run's config.
        earlier: The online run that this folder logged to before.
    """
    if is_disabled(settings):
        return None, None
    import wandb

    users = wandb.run
    if users is not None:
        _used_ids.add(users.id)
        if settings.mode == "offline" and not users.offline:
            users = None  # What is asked to stay offline must not reach a server through it.
        else:
            users.config.update({"vrail": config}, allow_val_change=True)
        if not settings.changed():
            return users, None
    with environment(**{} if _has_home() else {"WANDB_CACHE_DIR": folder / "wandb"}):
        return users, _new_run(settings, folder, config, earlier)


def finish(run: Any, exit_code: int) -> None:
    """What is not uploaded is still on disk, so no fault here is worth losing the run's files."""
    with suppress(Exception):
        run.finish(exit_code)
    if exit_code:
        atexit.unregister(_tear_down_quietly)
        atexit.register(_tear_down_quietly)  # The last to be registered runs first.


def log_file(run: Any, kind: str, name: str, text: str) -> None:
    """Log `text` as the one file of an artifact of the type `kind`."""
    import wandb

    with staging_with(run):
        artifact = wandb.Artifact(re.sub(r"[^\w.-]", "-", f"{kind}-{run.id}"), type=kind)
        with artifact.new_file(name, encoding="utf-8") as file:
            file.write(text)
        run.log_artifact(artifact)


def staging_with(run: Any) -> AbstractContextManager[None]:
    """Tables and artifacts wait in files, which belong with the run until it is uploaded."""
    return environment(WANDB_DATA_DIR=Path(run.dir).parent)


@contextmanager
def environment(**folders: Path) -> Iterator[None]:
    """Default these variables for a while, and take back the one that W&B sets.

    That one advertises W&B's helper process, and would tie our child processes to it.
    """
    added = {*folders, "WANDB_SERVICE"} - os.environ.keys()
    for name, folder in folders.items():
        os.environ.setdefault(name, str(folder))
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _has_home() -> bool:
    """Without one, as in many containers, W&B's helper would write its log to the terminal."""
    return os.access(os.path.expanduser("~"), os.W_OK)


def _new_run(
    settings: WandbSettings, folder: Path, config: dict[str, Any], earlier: OnlineRun | None
) -> Any:
    known = _session_settings()
    # The second holds what `wandb offline` or `wandb disabled` has stored.
    mode = os.environ.get("WANDB_MODE") or known.mode if settings.mode == "auto" else settings.mode
    if mode == "disabled":
        return None
    entity, project = destination(settings)
    labels = {"group": settings.group, "job_type": settings.job_type}
    labels["name"] = settings.name or known.run_name or folder.name
    new = {name: text and _fitted(text, _LONGEST[name]) for name, text in labels.items()}
    new |= {"entity": entity, "project": project, "id": _unused_id(known.run_id)}
    target = known.base_url, entity, project
    has_just_failed = monotonic() < _failed_at.get(target, -1e18) + _SECONDS_BEFORE_RETRYING
    if mode not in _OFFLINE and not has_just_failed and has_credentials():
        continued = {}
        is_trial = known.sweep_id and new["id"] == known.run_id
        if earlier and not is_trial and earlier.is_continued_by(folder, settings):
            place = {"entity": earlier.entity or entity, "project": earlier.project or project}
            continued = {"id": earlier.online_id, "resume": "allow", **place}
        try:
            return _init(folder, config, mode="online", **new | continued)
        except Exception as error:
            _failed_at[target] = monotonic()
            say(f"warning: W&B did not connect, so it logs offline: {one_line(error)}")
            new["id"] = _unused_id(None)  # W&B's helper may still hold the first.
    return _init(folder, config, mode="offline", **new)


def _init(folder: Path, config: dict[str, Any], **arguments: Any) -> Any:
    import wandb

    known = _session_settings()
    sweep = known.sweep_id
    own = {**_SETTINGS, "init_timeout": known.init_timeout}
    if "WANDB_INIT_TIMEOUT" not in os.environ:
        own["init_timeout"] = _SECONDS_TO_CONNECT
    if arguments["id"] != known.run_id:
        known.sweep_id = None  # Within a sweep, W&B would use the trial's id instead.
    try:
        return wandb.init(dir=folder, config=config, reinit="create_new", settings=own, **arguments)
    finally:
        known.sweep_id = sweep


def _session_settings() -> Any:
    """W&B's settings for this process, from its variables and files."""
    import wandb

    with environment():
        return wandb.setup().settings


def _tear_down_quietly() -> None:
    """W&B's own exit hook prints a traceback if a signal to the whole job has ended its helper."""
    import wandb

    if wandb.run is None:
        with suppress(Exception, SystemExit):
            wandb.teardown()


def _unused_id(offered: str | None) -> str:
    chosen = offered if offered and offered not in _used_ids else secrets.token_hex(6)
    _used_ids.add(chosen)
    return chosen


def _fitted(text: str, most: int) -> str:
    """Within W&B's limit, and still different from any other."""
    if len(text) <= most:
        return text
    half = (most - 8) // 2
    return f"{text[:half]}~{hashlib.sha256(text.encode()).hexdigest()[:6]}~{text[-half:]}"
