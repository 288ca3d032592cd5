"""`optuna.log`: the trials, and whatever else a killed search needs in order to go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.distributions import distribution_to_json
from optuna.storages.journal import JournalFileBackend, JournalStorage

from vrail_pl._utils.errors import InputError, listing
from vrail_pl._utils.files import write_atomically
from vrail_pl.config.settings import Config
from vrail_pl.config.storing import same_setting
from vrail_pl.study.manifest import learning_settings
from vrail_pl.study.tuning.search import pruner, sampler
from vrail_pl.study.tuning.space import Space

JOURNAL = "optuna.log"
STUDY_NAME = "vrail-pl"


class _NoLock:
    """The folder is locked already, and Optuna's lock file would outlive a killed process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@contextmanager
def open_journal(folder: Path, config: Config, space: Space) -> Iterator[optuna.Study]:
    """The search in the locked `folder`, new or continued. Other settings are refused."""
    if (path := folder / JOURNAL).exists():
        if not (text := path.read_bytes()).endswith(b"\n"):  # It was killed in mid-line.
            write_atomically(path, text[: text.rfind(b"\n") + 1])
    elif others := [x.name for x in folder.iterdir() if not x.name.startswith(".")]:
        raise InputError(f"{folder} already holds {others[0]}. Choose another --out.")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        try:
            storage = JournalStorage(JournalFileBackend(str(path), _NoLock()))  # type: ignore[arg-type]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Choose another --out.") from error
        study = optuna.create_study(
            storage=storage,
            study_name=STUDY_NAME,
            direction="maximize",
            pruner=pruner(),
            load_if_exists=True,
        )
        # A continued search must not draw again what it drew at its start.
        study.sampler = sampler(space, (config.seed + len(study.trials)) % 2**32)
        _check_unchanged(study, folder, config, space)
        yield study
    finally:
        optuna.logging.set_verbosity(verbosity)


def _check_unchanged(study: optuna.Study, folder: Path, config: Config, space: Space) -> None:
    described = {key: distribution_to_json(x) for key, x in space.distributions.items()}
    today = learning_settings(config) | {"seed": config.seed, "the space": described}
    today["potential.file"] = config.potential.file and Path(config.potential.file).name
    stored = study.user_attrs.get("settings") if study.trials else None
    if stored is None:
        study.set_user_attr("settings", today)
    elif changes := [k for k, x in today.items() if not same_setting(k, stored.get(k), x)]:
        raise InputError(
            f"{folder} holds a search with other values of {listing(changes)}. Give the same "
            "ones to continue it, or choose another --out."
        )
