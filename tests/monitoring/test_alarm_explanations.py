"""How an alarm is explained, and how a sample in the wrong unit is recognised. All series are simulated."""

from dataclasses import replace
from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import GOAF, IONS, SANDSTONE, format_records, make_site_series, mix_waters, read_csv_text
from pytest import approx

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.diagnostics import Finding
from minewater.identification.classification import classify_samples
from minewater.monitoring.alarms import _find_wrong_units, build_ion_charts, compute_alarms
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.series import group_by_site
from minewater.monitoring.site_evidence import collect_site_inflows
from minewater.samples.table import Qualifier


def compute_site_alarms(training, rows):
    samples = read_csv_text(format_records(rows), "utf-8-sig")
    return compute_alarms(classify_samples(training.model, samples), group_by_site(samples).series)


def find_wrong_units(totals, invalid_rows, reasons=None):
    abstention = SimpleNamespace(is_invalid=np.isin(range(len(totals)), invalid_rows), reasons=reasons or {})
    mg = np.outer(totals, np.full(6, 1 / 6))
    return _find_wrong_units(SimpleNamespace(abstention=abstention), mg, [Segment(np.arange(len(totals)))])


@pytest.mark.parametrize(
    ("earlier_totals", "is_wrong"),
    [
        ([], False),
        ([151], True),
        ([149], False),
        ([900, 20], False),
        ([900, 900, 20], True),
        ([900, nan, nan], True),
        ([20] * 20 + [900] * 7, True),
        ([900] * 20 + [20] * 6, False),
    ],
    ids=["first", "15-times", "less", "half", "majority", "incomplete", "recent-majority", "recent-half"],
)
def test_invalid_analysis_far_below_most_recent_totals_is_in_meq(earlier_totals, is_wrong):
    row = len(earlier_totals)
    assert find_wrong_units([*earlier_totals, 10], [row]) == ({row: "meq/L"} if is_wrong else {})


def test_valid_analysis_is_in_another_unit_only_if_the_classification_says_so():
    reasons = {1: [Finding("verdict.unknown", {})], 2: [Finding("slip.unit", {"unit": "mmol/L"})]}
    assert find_wrong_units([900, 10, 10], [], reasons) == {2: "mmol/L"}


def test_wrong_unit_is_a_change_from_the_second_sample(training):
    alarms = compute_site_alarms(training, make_site_series([SANDSTONE / MG_PER_MEQ] * 2, noise=0))
    assert [alarms[row].level for row in (0, 1)] == ["no_baseline", "change"]
    assert (alarms[1].explanation.code, alarms[1].explanation.values) == ("watch.like_wrong_unit", {"unit": "meq/L"})


def test_explanation_names_the_hypothesis_and_tells_a_repeated_ion_from_an_entry_error(training):
    factors = [[1] * 6] * 3 + [[1, 1, 1, 10, 1, 1]] * 2 + [[1, 10, 1, 1, 1, 1], [2] * 6, [0.4] * 6]
    alarms = compute_site_alarms(training, make_site_series(np.multiply(factors, SANDSTONE), noise=0))
    assert [(alarms[row].explanation.code, alarms[row].explanation.values) for row in range(3, 8)] == [
        ("watch.like_slip", {"feature": "Cl"}),
        ("watch.like_one_ion", {"feature": "Cl"}),
        ("watch.like_slip", {"feature": "Ca"}),
        ("watch.like_stronger", {}),
        ("watch.like_weaker", {}),
    ]


@pytest.fixture(scope="module")
def shared_alarms(training):
    """Row 3 has goaf water, row 4 the same with a mistyped Ca, and row 5 no ions."""
    waters = [*[SANDSTONE] * 3, *[mix_waters(GOAF, 0.4)] * 3]
    extra_columns = {"flow": [30] * 3 + [90, "", ""], "ORP (mV)": [20] * 6, "Sr": [0.001] * 6}
    rows = make_site_series(waters, noise=0, 气味=["无"] * 3 + ["臭鸡蛋味", "", ""], **extra_columns)
    rows[3]["SO4"] = ">350"
    rows[4]["Ca"] *= 10
    rows[5] |= dict.fromkeys(IONS, "")
    return compute_site_alarms(training, rows)


@pytest.fixture
def alarms(shared_alarms):
    """A copy, so that tests do not share cached properties."""
    return replace(shared_alarms)


def test_mistyped_analysis_is_explained_and_keeps_the_earlier_fractions(alarms):
    assert [alarms[row].explanation and alarms[row].explanation.code for row in (3, 4, 5)] == [
        None,
        "watch.like_entry_error",
        None,
    ]
    assert (alarms[4].level, alarms[4].fractions) == ("hazard", alarms[3].fractions)


def test_deviation_quotes_the_last_result_with_its_qualifier_or_text(alarms):
    deviations = {one.analyte: (one.row, one.qualifier, one.value, one.text) for one in alarms[5].moved}
    assert deviations["SO4"] == (3, ">", 350, "")
    assert deviations["flow"] == (3, "=", 90, "")
    assert deviations["odour"][::3] == (3, "臭鸡蛋味")


def test_lower_control_limit_is_negative_only_for_a_signed_analyte(alarms):
    """Three equal results have limits of three prior standard deviations, which is 60 mV for ORP."""
    assert (alarms.charts["ORP"].low[3], alarms.charts["Sr"].low[3]) == (approx(20 - 180), 0)


def test_ion_chart_spans_two_standard_deviations_of_the_logarithm(alarms):
    offset, std = 0.5 * MG_PER_MEQ[1], alarms.ions.std[3, 1]
    expected = (SANDSTONE[1] + offset) * np.exp([0, -2 * std, 2 * std]) - offset
    assert [values[3] for values in alarms.charts["Ca"].ranges] == approx(expected)


def test_site_inflows_have_the_baseline_and_the_fractions_of_the_alarm(alarms):
    inflows = collect_site_inflows(alarms, np.array([2, 5]))
    assert inflows.alarm_sources.tolist() == [-1, alarms.verdicts.model.sources.index("Goaf water")]
    assert inflows.baseline_mg[1] == approx(SANDSTONE)
    for source, fractions in zip(alarms.verdicts.model.sources, inflows.fractions[1], strict=True):
        expected = vars(alarms[5].fractions[source]).values() if source in alarms[5].fractions else [nan] * 3
        assert fractions == approx(list(expected), nan_ok=True)


def test_chart_shows_a_detection_limit_only_where_it_bounds_the_result():
    text = "Na,K,Ca,Mg,Cl,SO4,HCO3\nND,3,<4,ND,0,20,30\n<10,<2,40,10,5,20,30\n"
    zeros = np.zeros((2, len(IONS)))
    changes = SimpleNamespace(centre=zeros, std=zeros, is_deviating=zeros > 0)
    charts = build_ion_charts(read_csv_text(text), changes)
    actual = [(charts[ion].values[0], charts[ion].qualifiers[0]) for ion in ("Na+K", "Ca", "Mg", "Cl")]
    assert actual == [(3, Qualifier.EXACT), (4, Qualifier.BELOW), (0, Qualifier.BELOW), (0, Qualifier.EXACT)]
    assert (charts["Na+K"].values[1], charts["Na+K"].qualifiers[1]) == (12, Qualifier.BELOW)
