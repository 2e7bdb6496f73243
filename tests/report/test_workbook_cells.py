"""A workbook displays each number as the other formats do, and `grade` exports each sample's stage and round."""

import io
from pathlib import Path

import openpyxl
import pytest
from messages import format_message

from minewater.core.diagnostics import Translator
from minewater.report.blocks import Cell, Table
from minewater.report.workbook import render_workbook

PLANT_TABLE = "site,treatment stage,round,SO4,Fe\nP,inlet,1,900,20\nP,outlet,2,100,0.1\n"


@pytest.mark.parametrize(
    ("text", "value", "number_format"),
    [
        (">99%", 0.998, '">99%";">99%"'),
        ("<0.001", 2e-5, '"<0.001";"<0.001"'),
        ("1e-08", 1e-8, "0E+00"),
        ("1.25e+09", 1.25e9, "0.00E+00"),
        ("1,234", 1234, "#,##0"),
        ("12%", 0.12, "0%"),
        ("-0.25", -0.25, "0.00"),
    ],
)
def test_number_format_displays_the_cell_text(text, value, number_format):
    content = render_workbook([Table(["value"], [[Cell(text, value)]])], [], Translator("en"))
    cell = openpyxl.load_workbook(io.BytesIO(content)).active["A2"]
    assert (cell.value, cell.number_format) == (value, number_format)


def test_grade_exports_stage_and_round(run, working_directory):
    file = "plant.csv"
    Path(file).write_text(PLANT_TABLE, encoding="utf-8")
    Path("permit.toml").write_text('name = "Permit"\n[limits]\nFe = 0.001', encoding="utf-8")
    result = run("grade", file, "--standard", "permit.toml", "--format", "json").json
    assert [(sample["stage"], sample["round"]) for sample in result["samples"]] == [("inlet", "1"), ("outlet", "2")]
    breaches = [breach for permit in result["permits"].values() for breach in permit["breaches"]]
    assert {(breach["stage"], breach["round"]) for breach in breaches} == {("outlet", "2")}
    assert run("grade", file, "--format", "csv").out.splitlines()[1].startswith("P,P,inlet,1,")
    run("grade", file, "-o", "classes.xlsx")
    header, inlet, _ = openpyxl.load_workbook("classes.xlsx")[format_message("grade.sheet")].values
    assert (header[2:4], inlet[2:4]) == (
        (format_message("column.stage"), format_message("column.round")),
        ("inlet", "1"),
    )
