"""The studies behind docs/results.md, on seeds that were not tuned on.

    python benchmarks/learning.py OUT [STUDY ...]

Each study keeps its finished runs in OUT, so the command can be stopped and run again.
"""

import sys
from pathlib import Path

from vrail_pl.config.loading import read_layers
from vrail_pl.study import comparison, statistics
from vrail_pl.study.running import run_study
from vrail_pl.study.terminal import print_tables

FORMS = {"dqn": "none", "linear": "linear", "quad": "quadratic"}
UNTIL_SOLVED = {"evaluation.stop_when_solved": True, "evaluation.final_episodes": 0}
CONTROLS = ("dqn", "constant", "transfer_without", "transfer_constant")


def flat(value):
    return {"potential.form": "constant", "potential.value": value}


def from_scratch(config, constant, whole=()):
    """A run that is not among the `whole` stops once it has solved its task."""
    potentials = {name: {"potential.form": form} for name, form in FORMS.items()}
    return {
        name: read_layers(config, potential, {} if name in whole else UNTIL_SOLVED)
        for name, potential in (potentials | {"constant": flat(constant)}).items()
    }


def transfer(config, source, constant):
    """With the controls that share its settings."""
    variants = {
        "transfer": {"potential": str(source / "seed_{seed}" / "potential.json")},
        "transfer_without": {"potential.form": "none", "agent.guidance": 0},
        "transfer_constant": flat(constant),
    }
    return {name: read_layers(config, x, UNTIL_SOLVED) for name, x in variants.items()}


def studies(out):
    """The seeds and configs of each. Transfers need `taxi` and `doorkey_source` to have run."""
    thirty = "1000-1029"
    return {
        "taxi": ("1000-1049", from_scratch("quad", 10, whole=FORMS)),
        "sparse_taxi": (
            thirty,
            from_scratch("sparse_taxi", 3)
            | transfer("sparse_taxi_transfer", out / "taxi" / "quad", 6),
        ),
        # Its ridge and step were chosen with the seeds up to 1059 in view.
        "doorkey": ("1060-1089", from_scratch("doorkey", 0.1, whole=["quad"])),
        "doorkey_source": (thirty, {"quad": "doorkey"}),
        "doorkey_large": (
            thirty,
            from_scratch("doorkey_large", 0.1)
            | transfer("doorkey_transfer", out / "doorkey_source" / "quad", 0.1),
        ),
        "mountain_car": (thirty, from_scratch("mountain_car", -50, whole=["quad"])),
        "lunar_lander": (thirty, from_scratch("lunar_lander", 50, whole=["quad"])),
    }


def against_controls(study):
    controls = [study.groups[name] for name in CONTROLS if name in study.groups]
    rows = [
        [
            name,
            comparison.solved(group),
            comparison.with_interval(statistics.median(group.column("steps_to_solve"))),
            *(comparison.steps_ratio(group, control) for control in controls),
        ]
        for name, group in study.groups.items()
    ]
    header = ["Config", "Solved", "Steps", *(f"÷ {control.name}" for control in controls)]
    return comparison.Table(study.folder.name, "Medians, with 95% intervals.", header, rows)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    for name, (seeds, configs) in studies(out).items():
        if name in sys.argv[2:] or not sys.argv[2:]:
            settings = {"wandb.mode": "disabled"}
            study = run_study(configs, seeds=seeds, out=out / name, settings=settings)
            print_tables([against_controls(study)])
