import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vrail_pl._utils.text import csv_text, printable, shortened


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1"])
def test_a_formula_stays_text_and_a_number_a_number(formula):
    assert csv_text([formula], [[-1.5, None]]) == f"'{formula}\n-1.5,\n"


@given(st.text(min_size=1))
def test_any_name_is_one_harmless_cell(name):
    [[cell]] = csv.reader(io.StringIO(csv_text([name], [])))
    assert cell.isprintable()
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_control_characters_are_spelled_out_and_others_kept():
    assert printable("é→\x1b[2J\n") == "é→\\x1b[2J\\n"


def test_a_shortened_name_keeps_both_ends():
    assert shortened("arm.joints.angle[12]", 10) == "arm.…e[12]"
