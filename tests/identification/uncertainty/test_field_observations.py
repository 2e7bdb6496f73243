"""Hazard indicators are detected without a laboratory analysis, in their common spellings."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import read_csv_text
from stub_models import build_samples, build_texts

from minewater import Finding, InputError
from minewater.identification.uncertainty.hazard_indicators import (
    find_precursors,
    find_triggered_indicators,
    has_negation,
)
from minewater.io.parsing.values import has_rotten_egg_odour
from minewater.jobs.identify import identify_samples
from minewater.project.form_input import parse_sample_fields


@pytest.mark.parametrize(
    "text",
    [
        "编号,电导率(μS/cm),pH,气味\nA,2600,5.2,臭鸡蛋味\n",
        "编号,备注\nA,煤壁挂红\n",
        "编号,备注\nA,有臭皮蛋味\n",
        "编号,水温,现象\nA,19,底臌\n",
    ],
)
def test_sample_without_ions_gets_indicators_and_no_source(training, text):
    verdict = identify_samples(read_csv_text(text, "utf-8-sig"), training).verdicts[0]
    assert verdict.signs
    assert verdict.source is None
    assert {hazard.level for hazard in verdict.hazards.values()} == {"possible"}


def test_sample_without_ions_gets_memo(working_directory, run):
    Path("face.csv").write_text("编号,pH,备注\nA,5.2,挂红\n", encoding="utf-8-sig")
    run("report", "face.csv", "--model", "model.json", "-o", "memo.html")
    assert "挂红" in Path("memo.html").read_text(encoding="utf-8")


def test_ph_only_sample_is_not_treated_as_zero_bicarbonate(training):
    verdict = identify_samples(read_csv_text("id,pH\nA,4.2\n"), training).verdicts[0]
    assert [reason.code for reason in verdict.no_verdict] == ["verdict.too_little"]


def test_table_without_inputs_or_indicators_is_rejected(training):
    with pytest.raises(InputError) as error:
        identify_samples(read_csv_text("id,Zn\nA,1\n"), training)
    assert error.value.finding.code == "error.no_inputs"


def test_manual_entry_with_precursor_requires_no_result():
    assert parse_sample_fields({"remark": "挂红"}) == {"remark": "挂红"}
    with pytest.raises(InputError):
        parse_sample_fields({"remark": "正常"})


@pytest.mark.parametrize(
    ("remark", "expected"),
    [
        ("底臌", ["底臌"]),
        ("Floor heaving", ["floor heaving"]),
        ("heaving of the floor", ["heaving of the floor"]),
        ("无水叫、挂红明显", ["挂红"]),
        ("煤壁挂 红", ["挂红"]),
        ("挂红无变化", ["挂红"]),
        ("硫化氢超限", ["硫化氢"]),
        ("水色发红，有酸味", ["水色发红", "酸味"]),
        ("无水叫、挂红", []),
        ("无挂红挂汗现象", []),
        ("无色无臭味，硫化氢未检出", []),
        ("未见挂红、挂汗等现象。", []),
        ("挂红：无；水叫：无", []),
        ("no hissing or floor heave observed", []),
    ],
)
def test_precursor_detection_handles_negation(remark, expected):
    assert find_precursors(remark) == expected


@pytest.mark.parametrize(
    ("remark", "expected"),
    [
        ("有臭皮蛋味", True),
        ("无水叫有臭鸡蛋味", True),
        ("臭鸡蛋味无减弱", True),
        ("smells of sulphur", True),
        ("没有闻到臭鸡蛋味", False),
        ("臭鸡蛋味：无", False),
        ("no smell of rotten eggs", False),
    ],
)
def test_rotten_egg_odour_detection_handles_negation(remark, expected):
    assert has_rotten_egg_odour(remark) == expected


@pytest.mark.parametrize(
    ("remark", "expected"),
    [
        ("无挂红，无水叫", True),
        ("挂红已消失；水叫：无", True),
        ("一切正常", True),
        ("无挂红", False),
        ("挂红：正常", False),
        ("不正常", False),
        ("挂红，水叫", False),
        ("", False),
    ],
)
def test_remark_clears_precursors_only_if_it_negates_each_or_reports_normal_conditions(remark, expected):
    assert has_negation(remark, ["挂红", "水叫"]) == expected


def test_precursors_in_the_remark_and_unrecognised_columns_are_listed_once():
    samples = build_samples(particulars={"remark": ["正常", "挂红"]})
    samples = replace(samples, unread_columns={"现象": build_texts(["", "水叫，挂红"])})
    assert find_triggered_indicators(samples, {}) == {
        1: [Finding("sign.omens", {"analyte": "remark", "omens": ["挂红", "水叫"]})]
    }
