import vrail_pl.runs.trainer  # noqa: F401
