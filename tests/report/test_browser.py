"""The explanation page, used in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from explaining import AWKWARD_NAMES, taxi_run
from running import quick_fit

from vrail_pl.report.explanation import PAGE, write_explanation
from vrail_pl.runs.explaining import explain_run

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
  const state = (section) => ({
    caption: section.querySelector(".caption").textContent,
    frame: section.querySelector(".frame").src,
    rows: all(".story tbody tr", section).map((row) => [...row.cells].map((x) => x.textContent)),
  });
  const seen = { faults, broken: all("img").filter((x) => !x.naturalWidth).length, steps: [] };
  for (const next = taxi.querySelector(".next"); ; next.click()) {
    seen.steps.push(state(taxi));
    if (next.disabled) break;
  }
  const slider = taxi.querySelector("input");
  slider.value = 3;
  slider.dispatchEvent(new Event("input"));
  taxi.querySelector(".back").click();
  seen.back = state(taxi);
  const cell = taxi.querySelector(".heatmap tr").cells[6];
  cell.dispatchEvent(new Event("pointerover", { bubbles: true }));
  seen.readout = taxi.querySelector(".readout").textContent;
  seen.awkward = state(awkward);
  seen.injected = all("b").length;
  seen.opening = awkward.children[1].textContent;
  seen.overflow = document.documentElement.scrollWidth > innerWidth;
  document.body.innerHTML = "<pre></pre>";
  document.body.firstChild.textContent = JSON.stringify(seen);
});
</script>"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    awkward = quick_fit(tmp_path_factory.mktemp("run"), features={"names": AWKWARD_NAMES})
    return {"taxi": explain_run(taxi_run()), "<b>awkward": explain_run(awkward)}


@pytest.fixture(scope="module")
def seen(parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    write_explanation(folder, "<b>A title", parts)
    page = folder / PAGE
    text = page.read_text(encoding="utf-8").replace("<title>", f"{LISTENER}<title>", 1)
    page.write_text(text + READER, encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={folder}/profile", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180)
    return json.loads(html.unescape(re.search("<body><pre>(.*)</pre>", dom.stdout)[1]))


def test_it_needs_nothing_else_and_fits_the_window(seen):
    assert (seen["faults"], seen["broken"], seen["overflow"]) == ([], 0, False)


def test_stepping_shows_each_frame_beside_its_contributions(seen, parts):
    steps, episode = seen["steps"], parts["taxi"].story.episode
    potentials = [*taxi_run().potential_function(episode.values[:-1]), 0]
    totals = [step["rows"][-1] for step in steps]
    assert [float(row[2]) for row in totals] == pytest.approx(potentials, rel=0.01)
    assert float(totals[1][4]) == pytest.approx(0.99 * potentials[1] - potentials[0], rel=0.01)
    assert len({step["frame"] for step in steps}) == len(steps)
    assert steps[-2]["rows"][2][:2] == ["passenger", "in_taxi"]
    assert "reward +20" in steps[-1]["caption"]
    assert seen["back"] == steps[2]


def test_pointing_at_a_cell_gives_its_value(seen):
    name = "row=0 & col=0"
    assert seen["readout"].startswith(f"{name}: {taxi_run().effects()[name]:+.3g} (")


def test_names_stay_text_and_doubts_come_first(seen):
    assert seen["injected"] == 0
    assert [row[0] for row in seen["awkward"]["rows"][:3]] == AWKWARD_NAMES[:3]
    assert seen["opening"].startswith("The agent has not learned")
