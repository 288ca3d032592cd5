"""Imports run one way, and the lower packages stay free of torch."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import vrail_pl

PACKAGE = Path(vrail_pl.__file__).parent
# Each imports only from those after it.
LAYERS = [
    *("cli", "study", "runs", "callbacks", "report", "explain", "training", "agents"),
    *("estimators", "replay", "shaping", "envs", "features", "config", "_utils"),
]
WITHOUT_TORCH = ["shaping", "envs", "features", "config"]
TORCH = {"torch", "torchmetrics", "pytorch_lightning", "lightning", "lightning_fabric"}
# An explanation is of any agent, so it knows neither ours nor its replay.
UNKNOWN_TO = {"explain": {"training", "agents", "replay"}}


def imported_names(source, package):
    """Every dotted name that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join([*parents, *filter(None, [node.module])])
            yield from (f"{module}.{alias.name}" for alias in node.names)


def violations(source, package):
    layer = package[1]
    allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"} - UNKNOWN_TO.get(layer, set())
    for name in imported_names(source, package):
        top, below = [*name.split("."), ""][:2]
        goes_up = top == "vrail_pl" and below not in allowed
        if goes_up or (top in TORCH and layer in WITHOUT_TORCH):
            yield name


def test_every_module_is_in_a_layer():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*LAYERS, "__init__.py", "__main__.py"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in sorted((PACKAGE / layer).rglob("*.py"))
        for name in violations(path.read_text("utf-8"), path.relative_to(PACKAGE.parent).parts[:-1])
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    from vrail_pl.runs import run",
        "from vrail_pl import fit",
        "import vrail_pl.envs.making",
        "from ..envs import making",
        "import torch.nn",
    ],
)
def test_each_way_of_breaking_the_rule_is_noticed(source):
    allowed = "\nfrom vrail_pl.config import env\nfrom . import task"
    assert len(list(violations(source + allowed, ("vrail_pl", "features")))) == 1


def test_the_lower_packages_load_without_torch():
    modules = [
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for layer in WITHOUT_TORCH
        for path in (PACKAGE / layer).glob("[!_]*.py")
    ]
    script = (
        f"import sys, {', '.join(modules)}; sys.exit(' '.join({TORCH} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
