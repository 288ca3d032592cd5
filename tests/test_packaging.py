import ast
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import chdir
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.build import build_wheel
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "vrail_pl"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PROJECT = PYPROJECT["project"]
EXTRAS = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]


def by_name(lines):
    return {canonicalize_name(x.name): x for x in map(Requirement, lines)}


def pins(file):
    lines = (ROOT / file).read_text(encoding="utf-8").splitlines()
    pinned = by_name(line for line in lines if not line.startswith("#"))
    return {name: str(x.specifier).removeprefix("==") for name, x in pinned.items()}


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {x.relative_to(folder).as_posix() for x in found if "__pycache__" not in x.parts}


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with chdir(ROOT), zipfile.ZipFile(folder / build_wheel(str(folder))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_package_the_configs_and_the_licence(unpacked_wheel):
    configs = {f"configs/{name}" for name in files_in(ROOT / "configs")}
    assert files_in(unpacked_wheel / "vrail_pl") == files_in(PACKAGE) | configs
    assert list(unpacked_wheel.glob("*.dist-info/licenses/LICENSE"))


def test_the_wheel_finds_its_configs_outside_the_checkout(unpacked_wheel):
    # Its parent has no configs folder to fall back on, and the working folder comes first.
    command = [sys.executable, "-m", "vrail_pl", "fit", "--config", "quad", "--print_config"]
    config = unpacked_wheel / "vrail_pl" / "configs" / "quad.yaml"
    config.write_text("# The wheel's own copy.\nenv: {id: OnlyInTheWheel-v0}\n")
    assert "OnlyInTheWheel-v0" in subprocess.check_output(command, cwd=unpacked_wheel, text=True)


@pytest.mark.parametrize(
    ("file", "ranges"),
    [
        ("requirements.txt", PROJECT["dependencies"]),
        ("requirements-test.txt", [*EXTRAS, *PYPROJECT["dependency-groups"]["test"]]),
    ],
)
def test_the_pins_are_within_the_ranges(file, ranges):
    pinned = pins(file)
    for name, requirement in by_name(ranges).items():
        assert ">=" in str(requirement.specifier)
        assert pinned[name] in requirement.specifier


def test_tests_run_on_the_versions_that_users_get():
    assert pins("requirements.txt").items() <= pins("requirements-test.txt").items()


def test_every_import_is_a_declared_dependency():
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared, providers = by_name([*PROJECT["dependencies"], *EXTRAS]), packages_distributions()
    assert not [
        name
        for name in imported - sys.stdlib_module_names - {"vrail_pl"}
        if not declared.keys() & map(canonicalize_name, providers.get(name, []))
    ]


def test_the_citation_is_of_this_version():
    citation = YAML(typ="safe").load(ROOT / "CITATION.cff")
    assert (citation["version"], citation["license"]) == (PROJECT["version"], PROJECT["license"])


@pytest.fixture
def checkout(tmp_path):
    """A copy of `run`, whose environment only notes how it is called."""
    root = tmp_path / "a checkout"
    (root / ".venv" / "bin").mkdir(parents=True)
    for name in "run", "pyproject.toml", "requirements.txt", "requirements-test.txt":
        shutil.copy(ROOT / name, root)
    programs = {
        "python": '[ "$3" != install ] || { echo install | tee -a calls; [ ! -e offline ]; }',
        "vrail-pl": 'printf "%s|" "$@"; echo ran >> calls; exit 7',
    }
    for name, body in programs.items():
        (root / ".venv" / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (root / ".venv" / "bin" / name).chmod(0o755)
    return root


def run(checkout, *arguments):
    """Call it from the folder above, where `calls` is then written."""
    environment = {"PATH": os.environ["PATH"]}
    command = [checkout / "run", *arguments]
    return subprocess.run(
        command, cwd=checkout.parent, env=environment, capture_output=True, text=True
    )


def calls(checkout):
    return (checkout.parent / "calls").read_text().split()


def test_run_passes_on_arguments_output_and_status(checkout):
    result = run(checkout, "fit", "--out", "two words", "")
    assert (result.stdout, result.returncode) == ("fit|--out|two words||", 7)


def test_run_installs_once_and_again_when_the_pins_change(checkout):
    run(checkout)
    run(checkout)
    (checkout / "requirements.txt").write_text("torch==2.13.0\n")
    run(checkout)
    assert calls(checkout) == ["install", "ran", "ran", "install", "ran"]


def test_run_repeats_an_install_that_failed(checkout):
    (checkout.parent / "offline").touch()
    assert run(checkout).returncode == 1
    (checkout.parent / "offline").unlink()
    run(checkout)
    assert calls(checkout) == ["install", "install", "ran"]
