"""Opening a W&B run that never prompts, never hangs, and leaves the user's own runs alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vrail_pl._utils.errors import InputError
from vrail_pl._utils.text import one_line
from vrail_pl.callbacks.optional import say
from vrail_pl.config.wandb import WandbSettings

NO_CREDENTIALS = "W&B has no credentials. Run `wandb login`, or set WANDB_API_KEY."

_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "init_timeout": 20,
    "finish_timeout": 60,
    # The system monitor probes the machine and a cloud metadata address, for a run of seconds.
    "x_disable_stats": True,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "disable_git": True,
}


def is_disabled(settings: WandbSettings) -> bool:
    return (
        os.environ.get("WANDB_MODE") if settings.mode == "auto" else settings.mode
    ) == "disabled"


def has_credentials() -> bool:
    """Looks where `wandb login` and the environment put them, and contacts nobody."""
    import wandb
    from requests.utils import get_netrc_auth

    with environment():
        known = wandb.setup().settings
    return bool(
        known.api_key
        or os.environ.get("WANDB_API_KEY")
        or known.identity_token_file
        or get_netrc_auth(known.base_url)
    )


def require_credentials(settings: WandbSettings) -> None:
    if settings.mode == "online" and not has_credentials():
        raise InputError(f"wandb.mode is online, but {NO_CREDENTIALS}")


def project_of(settings: WandbSettings) -> str:
    is_chosen = "project" in settings.changed()
    return settings.project if is_chosen else os.environ.get("WANDB_PROJECT", settings.project)


def open_run(
    settings: WandbSettings, folder: Path, config: dict[str, Any], online_id: str | None
) -> Any:
    """An online run continues the one called `online_id`. An offline one is always new."""
    import wandb

    name = settings.name or os.environ.get("WANDB_NAME") or folder.resolve().name
    arguments = {**dict(settings), "project": project_of(settings), "name": name}

    def init(**chosen: Any) -> Any:
        return wandb.init(
            **(arguments | chosen),
            dir=folder,
            config=config,
            reinit="create_new",
            settings=wandb.Settings(**_SETTINGS),
        )

    # Without a home, as in many containers, W&B's helper would write its log to the terminal.
    has_home = os.access(os.path.expanduser("~"), os.W_OK)
    with environment(**{} if has_home else {"WANDB_CACHE_DIR": folder.resolve() / "wandb"}):
        mode: str = settings.mode
        if mode == "auto":
            # The second holds what `wandb offline` or `wandb disabled` has stored.
            mode = os.environ.get("WANDB_MODE") or wandb.setup().settings.mode
        if mode == "disabled":
            return None
        if mode not in ("offline", "dryrun") and has_credentials():
            try:
                return init(mode="online", id=online_id, resume="allow" if online_id else None)
            except Exception as error:
                say(f"warning: W&B did not connect, so it logs offline: {one_line(error)}")
        return init(mode="offline")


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
