"""The studies behind docs/results.md, on seeds that were not tuned on.

    python benchmarks/learning.py OUT [STUDY ...]

Each study keeps its finished runs in OUT, so the command can be stopped and run again.
"""

import sys
from pathlib import Path

from vrail_pl.runs.config import read_layers
from vrail_pl.study.running import run_study

FORMS = {"dqn": "none", "linear": "linear", "quad": "quadratic"}
UNTIL_SOLVED = {"evaluation.stop_when_solved": True, "evaluation.final_episodes": 0}
BEST_FOR_DQN = {"agent.epsilon_half_life_steps": 3000, "agent.epsilon_end": 0.2}


def learned(config, *layers, names=FORMS):
    return {x: read_layers(config, {"potential.form": FORMS[x]}, *layers) for x in names}


def constant(config, value):
    flat = {"potential.form": "constant", "potential.value": value}
    return {"constant": read_layers(config, flat, UNTIL_SOLVED)}


def transfer(config, source):
    frozen = {"potential": str(source / "seed_{seed}" / "potential.json")}
    return {"transfer": read_layers(config, frozen, UNTIL_SOLVED)}


def studies(out):
    """The seeds and configs of each. Transfers need `taxi` and `doorkey` to have run."""
    thirty = "1000-1029"
    return {
        "taxi": ("1000-1049", learned("quad") | constant("quad", 10)),
        "sparse_taxi": (
            thirty,
            constant("sparse_taxi", 15)
            | learned("sparse_taxi", UNTIL_SOLVED)
            | transfer("sparse_taxi", out / "taxi" / "quad"),
        ),
        "doorkey": (
            thirty,
            learned("doorkey", UNTIL_SOLVED, names=["dqn", "linear"])
            | learned("doorkey", names=["quad"])
            | constant("doorkey", 0.3),
        ),
        "doorkey_large": (
            thirty,
            constant("doorkey_large", 0.3)
            | learned("doorkey_large", UNTIL_SOLVED, names=["dqn"])
            | {"dqn_tuned": learned("doorkey_large", UNTIL_SOLVED, BEST_FOR_DQN)["dqn"]}
            | transfer("doorkey_large", out / "doorkey" / "quad"),
        ),
        "mountain_car": (thirty, learned("mountain_car", names=["quad"])),
        "lunar_lander": ("1000-1009", learned("lunar_lander", names=["quad"])),
    }


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    for name, (seeds, configs) in studies(out).items():
        if name in sys.argv[2:] or not sys.argv[2:]:
            settings = {"wandb.mode": "disabled"}
            run_study(configs, seeds=seeds, out=out / name, settings=settings)
