"""Each page's marked blocks are run, in order.

"```python runnable" is code, "```sh runnable" holds `vrail-pl` commands, and "```python file=NAME"
is saved under that name.
"""

import re
import shlex
from pathlib import Path

import pytest

from vrail_pl.config import references

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```(?P<info>.*)\n(?P<code>(?s:.*?))^```$", re.MULTILINE)


def script_of(text):
    """The marked blocks as Python, on the lines that they have in the page."""
    script = ""
    for block in FENCED.finditer(text):
        if code := python_of(block["info"], block["code"]):
            first_line = text.count("\n", 0, block.start("code"))
            script += "\n" * (first_line - script.count("\n")) + code
    return script


def python_of(info, code):
    match info.replace("=", " ").split():
        case ["python", "runnable"]:
            return code
        case ["python", "file", name]:
            return f"import pathlib; pathlib.Path({name!r}).write_text({code!r}, 'utf-8')\n"
        case ["sh", "runnable"]:
            commands = (shlex.split(x.removeprefix("vrail-pl "), True) for x in code.splitlines())
            return "".join(f"import vrail_pl.cli as _; assert _.main({x}) == 0\n" for x in commands)
    return ""


def prose_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


SCRIPTS = {
    page.stem: script for page in PAGES if (script := script_of(page.read_text(encoding="utf-8")))
}


def test_only_marked_blocks_are_taken_and_keep_their_lines():
    page = "Text\n```python runnable\na = 1\n```\n```python\nb\n```\n```python runnable\nc = a\n```"
    assert script_of(page) == "\n\na = 1\n\n\n\n\n\nc = a\n"
    assert "reuse" in SCRIPTS
    assert "main(['check-env', 'greenhouse.py:Greenhouse']) == 0" in SCRIPTS["tutorial"]


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_examples_run(name, home, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")  # It is slow to start, and has tests of its own.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Each worker of a study would import torch.
    monkeypatch.syspath_prepend(home)
    script = home / f"{name.replace('-', '_')}_examples.py"
    script.write_text(SCRIPTS[name], encoding="utf-8")
    references.import_module(str(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or target.suffix != ".md" or anchor in anchors_of(target)
