"""Create a W&B dashboard of learning curves, crossings and attributions."""

from argparse import ArgumentParser, Namespace

from vrail_pl._utils.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", help="the W&B user or team (default: the config's, or your own)")
    add("--project", help="the W&B project (default: the config's)")
    add(
        "--config",
        "-c",
        default="quad",
        metavar="FILE|NAME",
        help="take the thresholds and W&B settings from here (default: quad)",
    )


def run(arguments: Namespace) -> None:
    from vrail_pl.config.loading import resolve_config

    config = resolve_config(arguments.config)

    import wandb

    from vrail_pl._utils.text import one_line
    from vrail_pl.callbacks import wandb_session
    from vrail_pl.report.dashboard import build_dashboard

    if not wandb_session.has_credentials():
        raise InputError(wandb_session.NO_CREDENTIALS)
    chosen = {x: vars(arguments)[x] for x in ("entity", "project") if vars(arguments)[x]}
    entity, project = wandb_session.destination(config.wandb.checked(dict(config.wandb) | chosen))
    try:
        if not (entity := entity or wandb.Api().default_entity):
            raise InputError("Your W&B account has no default entity. Give --entity.")
        saved = build_dashboard(entity, project, config.loop.thresholds).save()
    except InputError:
        raise
    except Exception as error:  # W&B's errors have no common base.
        raise InputError(f"W&B did not create the dashboard: {one_line(error)}") from error
    print(f"The dashboard is at {saved.url}")
