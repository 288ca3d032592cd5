import csv
import re

import numpy as np
import pytest

from vrail_pl import InputError
from vrail_pl._utils.averages import moving_average
from vrail_pl.study.curves import Curves
from vrail_pl.study.report import study_page
from vrail_pl.study.results import Study
from vrail_pl.study.terminal import print_tables


def cells(study, config):
    return {
        heading: cell.split(" [")[0]
        for table in study.tables
        for row in table.rows
        if row[0] == config
        for heading, cell in zip(table.header, row, strict=True)
    }


def test_the_tables_count_failed_and_stuck_seeds_as_the_worst(written_study):
    study = Study.load(
        written_study(
            slow=[20, 40, 60, 80, 100], fast=[10, 10, 10, 10, 30, 30, 30, 30, None, "oom"]
        )
    )
    assert cells(study, "fast") == {
        "Config": "fast",
        "Seeds": "10",
        "Failed": "1",
        "Converged": "8/10",
        "Greedy return": "-23.3",
        "Solved": "8/10",
        "Environment steps": "3,000",
        "Updates": "1,500",
        "Threshold": "5",
        "Trimmed mean": "23.3",
        "Interquartile mean": "23.3",
        "Never": "2/10",
        "P(higher return)": "0.72",
        "P(crosses sooner)": "0.72",
        "P(solves sooner)": "0.72",
        "Steps ratio": "0.50",
    }


def test_results_have_a_row_for_every_run_and_no_formulas(written_study):
    study = Study.load(written_study(**{"=a": [7, None, "=1+1\nTraceback"]}))
    rows = list(csv.DictReader(study.to_csv().splitlines()))
    columns = ("config", "seed", "status", "crossing_5", "greedy_return", "error")
    assert [[row[x] for x in columns] for row in rows] == [
        ["'=a", "0", "done", "7", "-7", ""],
        ["'=a", "1", "done", "inf", "-1000", ""],
        ["'=a", "2", "failed", "", "", "'=1+1"],
    ]


def test_the_page_stands_alone_names_stuck_seeds_and_keeps_text_as_text(written_study, capsys):
    name = "[red]$x^$"
    study = Study.load(written_study(**{name: [7, None, 9, None]}, broken=["<script>boom"]))
    page = study_page(study)
    assert f"<li>{name}: 1, 3</li>" in page
    assert "broken, seed 0: &lt;script&gt;boom" in page
    assert not re.findall('(?:src|href)="', page)
    print_tables(study.tables)
    assert f"Against {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("other", "headline"),
    [
        ([11, 25, 31, 39, 52, 58], "No measurable difference from base on 6 seeds."),
        (
            [1, 2],
            "No measurable difference from base on 2 to 6 seeds. That is too few to show one.",
        ),
        (
            [1, 2, 3, 4, 5, 6],
            "On 6 seeds, other solves sooner than base (a median of 350 against 3,500",
        ),
        (["oom"] * 6, "On 6 seeds, other solves later than base"),
    ],
)
def test_the_page_opens_with_its_conclusion_and_names_the_task(other, headline, written_study):
    page = study_page(Study.load(written_study(base=[10, 20, 30, 40, 50, 60], other=other)))
    opening = page[page.index("</h1>") : page.index("<h2>")]
    assert f"<strong>{headline}" in opening
    assert "Taxi-v4" in opening and "solved at a greedy return of 5" in opening


def test_a_large_grid_of_equal_configs_finds_no_winner_and_loses_none(written_study):
    draws = np.random.default_rng(0).integers(1, 1000, (30, 6)).tolist()
    configs = {f"quad,steps=9,agent.hidden=[8,{n}]": seeds for n, seeds in enumerate(draws)}
    study = Study.load(written_study(**configs, **{"quad,steps=9,agent.hidden=[]": []}))
    assert study.conclusion.headline.startswith("No measurable difference")
    page = study_page(study)
    overview = page[page.index("<h2>Learning curves") : page.index("<h2>Outcome")]
    assert all(f"agent.hidden=[8,{n}]" in overview for n in range(30)) and "quad" not in overview
    assert "agent.hidden=[] has no finished run" in page


def test_a_run_shorter_than_the_window_has_not_failed_to_cross(written_study):
    study = Study.load(written_study(window=3, a=[None, None], b=[None]))
    shown = cells(study, "b")
    assert shown["Too short"] == "1/1" and not {"Never", "P(crosses sooner)"} & shown.keys()
    assert study.rows[0]["crossing_5"] is None


def test_curves_follow_each_finished_seed(written_study):
    group = Study.load(written_study(a=[6, "failed", None])).groups["a"]
    curves = Curves.of(group, "env_steps")
    assert curves.x[-1] == 20
    assert curves.y[:, [0, -1]].tolist() == [[0, 3], [0, -4]]
    assert curves.stuck.tolist() == [False, True]


@pytest.mark.parametrize("window", [1, 3, 50])
def test_the_moving_average_is_the_mean_of_the_last_values(window):
    values = np.random.default_rng(window).normal(size=20)
    expected = [values[:end][-window:].mean() for end in range(1, 21)]
    assert moving_average(values, window) == pytest.approx(expected)


@pytest.mark.parametrize("file", ["study.json", "a/seed_0/summary.json", "a/seed_0/episodes.csv"])
def test_a_damaged_file_is_named(written_study, file):
    folder = written_study(a=[1])
    (folder / file).write_text("{\n{")
    with pytest.raises(InputError, match=file):
        study_page(Study.load(folder))
