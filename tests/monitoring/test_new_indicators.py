"""When a hazard indicator is new at a site, and when it lowers the threshold of its analyte."""

import numpy as np
import pytest
from helpers import read_csv_text

from minewater.core.diagnostics import Finding
from minewater.monitoring.analyte_changes import detect_analyte_changes, find_new_indicators
from minewater.monitoring.baseline_windows import Segment

SULFIDE_CELLS = {"+": "3", "-": "0.01", ".": "", "?": "1~2"}


def read_series(heading, cells):
    rows = "".join(f"S{index},50,{cell}\n" for index, cell in enumerate(cells))
    return read_csv_text(f"id,Cl,{heading}\n{rows}", "utf-8-sig")


def make_indicators(rows, **values):
    return {row: [Finding("indicator", values)] for row in rows}


def format_alarms(rows, count):
    return "".join("!" if row in rows else "_" for row in range(count))


@pytest.mark.parametrize(
    ("results", "fixed_count", "expected"),
    [
        ("++", 0, "__"),
        (".+", 0, "_!"),
        ("-+.?-", 0, "_!!!_"),
        ("+-+", 0, "___"),
        ("+--+", 0, "___!"),
        ("+++--+", 0, "______"),
        ("+++---+", 0, "______!"),
        ("+++---+++-+", 0, "______!!!_!"),
        ("-++++-+", 0, "_!!!!_!"),
        ("-+++", 3, "_!__"),
        ("---+.", 4, "___!_"),
        ("+" * 12 + "-" * 13 + "+-+", 0, "_" * 25 + "!__"),
        ("+" * 6 + "-" * 6 + "+-+", 0, "_" * 12 + "!__"),
    ],
    ids=str,
)
def test_indicator_is_new_unless_in_half_the_baseline_and_one_of_the_latest_three(results, fixed_count, expected):
    """In `results`, + is an indicator, - a normal result, . none and ? unreadable. In `expected`, ! is an alarm."""
    samples = read_series("H2S", [SULFIDE_CELLS[symbol] for symbol in results])
    indicators = make_indicators((row for row, symbol in enumerate(results) if symbol == "+"), analyte="sulfide")
    new_indicators = find_new_indicators(samples, indicators, [Segment(np.arange(len(results)), fixed_count)])
    assert format_alarms(new_indicators, len(results)) == expected


@pytest.mark.parametrize(
    ("remarks", "expected"),
    [
        (["挂红", "", "无挂红"], "!!_"),
        (["", "挂红", "无水叫", "正常", "挂红"], "_!!_!"),
        (["挂红", "正常", "挂红"], "!_!"),
    ],
    ids=["first", "other-negation", "frequent"],
)
def test_precursor_is_always_new_and_lasts_until_negated(remarks, expected):
    rows = [row for row, remark in enumerate(remarks) if remark == "挂红"]
    indicators = make_indicators(rows, analyte="remark", omens=["挂红"])
    new_indicators = find_new_indicators(read_series("备注", remarks), indicators, [Segment(np.arange(len(remarks)))])
    assert format_alarms(new_indicators, len(remarks)) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "indicator_rows", "expected"),
    [
        ("temperature", [28, 28, 28, 31], [3], "___!"),
        ("temperature", [28, 28, 28, 31], [], "____"),
        ("temperature", [28, 28, 28, 30.1], [3], "____"),
        ("temperature", [20, 40], [1], "_!"),
        ("temperature", [10, 20, 20], [], "___"),
        ("temperature", [40, 40], [0, 1], "__"),
        ("temperature", ["", 40], [1], "_!"),
        ("temperature", ["", 20], [], "__"),
        ("odour", ["无", "无", "无", "臭鸡蛋味", "", "无"], [3], "___!!_"),
        ("odour", ["无", "无", "无", "柴油味"], [], "____"),
        ("odour", ["无", "无", "无", ""], [3], "___!"),
        ("肉眼可见物", ["无", "无", "无", "有", "", "无"], [], "___!!_"),
    ],
    ids=str,
)
def test_indicator_deviates_at_three_deviations_and_needs_no_baseline(heading, cells, indicator_rows, expected):
    """Three equal temperatures have a predictive standard deviation of 0.8 °C."""
    indicators = make_indicators(indicator_rows, analyte=heading)
    changes = detect_analyte_changes(read_series(heading, cells), indicators, [Segment(np.arange(len(cells)))])
    assert format_alarms(np.flatnonzero(changes.is_deviating), len(cells)) == expected
