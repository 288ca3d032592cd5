"""The explanation page, used in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from explaining import AWKWARD_NAMES, hump_and_pair, taxi_explanation

from vrail_pl import explain_data
from vrail_pl.report.explanation import write_explanations

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1100,900",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
LISTENER = """<script>
const faults = [];
addEventListener("error", (event) => faults.push(event.message ?? "a resource"), true);
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
</script>"""
READER = """<script>
addEventListener("load", () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const [taxi, awkward] = all("section");
  const text = (selector, root = taxi) => root.querySelector(selector).textContent;
  const cells = (row) => [...row.cells].map((cell) => cell.textContent);
  const rows = (table) => all(`${table} tr`, taxi).map(cells);
  const state = () => ({
    caption: text(".caption"),
    why: text(".why"),
    frame: taxi.querySelector(".frame").src,
    reasons: rows(".reasons"),
    worth: rows(".worth"),
  });
  const seen = { faults, broken: all("img").filter((x) => !x.naturalWidth).length, steps: [] };
  for (const next = taxi.querySelector(".next"); ; next.click()) {
    seen.steps.push(state());
    if (next.ariaDisabled === "true") break;
  }
  const slider = taxi.querySelector("input");
  slider.value = 3;
  slider.dispatchEvent(new Event("input"));
  taxi.querySelector(".back").click();
  seen.back = state();
  const [bars, curve] = [taxi, awkward].map((x) => x.querySelector(".chart"));
  all("tr", bars)[4].dispatchEvent(new Event("pointermove", { bubbles: true }));
  for (const key of ["End", "ArrowLeft"])
    curve.dispatchEvent(new KeyboardEvent("keydown", { key }));
  seen.readouts = [text(".readout", bars), text(".readout", curve)];
  seen.captions = all("figcaption", awkward).map((x) => x.textContent);
  seen.injected = all("b").length;
  seen.overflows = [358, 1024].map((width) => {
    document.body.style.width = `${width}px`;
    return document.body.scrollWidth - document.body.clientWidth;
  });
  document.body.innerHTML = "<pre></pre>";
  document.body.firstChild.textContent = JSON.stringify(seen);
});
</script>"""


@pytest.fixture(scope="module")
def parts():
    awkward = explain_data(*hump_and_pair([AWKWARD_NAMES[0], "角度" * 40, *AWKWARD_NAMES[1:3]]))
    return {"taxi": taxi_explanation(), "<b>awkward": awkward}


@pytest.fixture(scope="module")
def seen(parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    page, _ = write_explanations(folder, "<b>A title", parts)
    text = page.read_text(encoding="utf-8").replace("<title>", f"{LISTENER}<title>", 1)
    page.write_text(text + READER, encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre></body>", dom.stdout)[1]))


def number(text):
    return float(text.replace("−", "-"))


def test_it_needs_nothing_else_and_fits_a_phone_and_a_desktop(seen):
    assert (seen["faults"], seen["broken"], seen["overflows"]) == ([], 0, [0, 0])


def test_each_step_has_its_frame_its_reasons_and_its_value(seen, parts):
    steps, found = seen["steps"], parts["taxi"]
    values = found.potential().over(found.features)(found.story.episode.values[:-1])
    for step, value in zip(steps, values, strict=True):
        parts = sum(number(row[2]) for row in step["worth"])
        assert found.baseline + parts == pytest.approx(value, abs=0.05)
        lead = number(re.search(r"by ([\d.]+):", step["why"])[1]) * (-1) ** (
            "trails" in step["why"]
        )
        assert sum(number(row[2]) for row in step["reasons"]) == pytest.approx(lead, abs=0.3)
    assert len({step["frame"] for step in steps}) == len(steps)
    assert steps[-1]["why"].startswith("Why “drop off” and not")
    assert any("passenger = in_taxi" in row[0] for row in steps[-1]["reasons"])
    assert "reward of 20. The episode ends" in steps[-1]["caption"]
    assert seen["back"] == steps[2]


def test_the_pointer_and_the_keys_read_out_values(seen, parts):
    pointed, keyed = (re.match(r"(.*): (\S+) \(", text).groups() for text in seen["readouts"])
    assert pointed[0] == "in_taxi"
    assert number(pointed[1]) == pytest.approx(parts["taxi"].curve("passenger")[1][4], rel=0.01)
    x, effect = parts["<b>awkward"].curve(AWKWARD_NAMES[0])
    assert list(map(number, keyed)) == pytest.approx([x[-2], effect[-2]], abs=0.01)


def test_names_stay_text_and_whole(seen):
    assert seen["injected"] == 0
    assert seen["captions"][:2] == [AWKWARD_NAMES[0], "角度" * 40]
