"""New hazard indicators raise an alarm, and errors in dates and units do not clear or distort one."""

import numpy as np
import pytest
from helpers import IONS, ORDOVICIAN, SANDSTONE, make_site_series, mix_waters, run_watch

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.monitoring.baseline_windows import BaselinePeriod

STABLE_SERIES = [SANDSTONE] * 5
BREAKTHROUGH_SERIES = [*STABLE_SERIES, *[mix_waters(ORDOVICIAN, 0.3)] * 3]


def list_levels(result):
    return [result.alarms[row].level for row in range(len(result.samples))]


def add_years(row, years):
    return row | {"date": f"{int(str(row['date'])[:4]) + years}{str(row['date'])[4:]}"}


@pytest.mark.parametrize(
    ("heading", "normal_value", "hazardous_value"),
    [
        ("sulfide", "<0.1", 0.2),
        ("pH", 6.7, 6.4),
        ("Fe", 1.8, 2.2),
        ("temperature", 29.5, 30.5),
        ("备注", "正常", "挂红"),
    ],
)
def test_new_indicator_persists_until_remeasured(training, heading, normal_value, hazardous_value):
    result = run_watch(
        training,
        make_site_series([SANDSTONE] * 7, **{heading: [normal_value] * 4 + [hazardous_value, "", normal_value]}),
    )
    assert list_levels(result)[3:] == ["none", "change", "change", "none"]
    assert [indicator.row for indicator in result.alarms[5].new_indicators] == [4]


def test_precursor_in_first_sample_raises_alarm_until_negated(training):
    result = run_watch(training, make_site_series(STABLE_SERIES, 备注=["挂红", "", "", "", "无挂红"]))
    assert list_levels(result) == ["change"] * 4 + ["none"]


def test_precursor_without_results_raises_alarm(training):
    rows = make_site_series(STABLE_SERIES, 备注=[""] * 4 + ["底臌"])
    rows[-1] |= dict.fromkeys(IONS, "")
    assert run_watch(training, rows).sites[0].alarm.level == "change"


@pytest.mark.parametrize(
    ("remark", "level"),
    [
        ("同前，范围扩大", "change"),
        ("不正常", "change"),
        ("无色无臭味", "change"),
        ("硫化氢正常", "change"),
        ("无挂红", "none"),
    ],
)
def test_only_explicit_negation_clears_precursor(training, remark, level):
    assert (
        run_watch(training, make_site_series(STABLE_SERIES, 备注=["", "", "", "挂红", remark])).sites[0].alarm.level
        == level
    )


@pytest.mark.parametrize("has_date", [False, True], ids=["undated", "same day"])
def test_sample_appended_to_descending_table_raises_alarm(training, has_date):
    *history, latest = make_site_series(BREAKTHROUGH_SERIES[:6])
    result = run_watch(training, [*history[::-1], latest | {"date": history[-1]["date"] if has_date else ""}])
    assert (result.sites[0].alarm.sample, result.sites[0].alarm.level) == ("F-6", "hazard")
    assert "watch.taken_as_latest" in [warning.code for warning in result.warnings]


def test_preexisting_indicator_raises_no_alarm(training):
    assert list_levels(run_watch(training, make_site_series(STABLE_SERIES, pH=[6.3, 6.4, 6.2, 6.6, 6.3])))[3:] == [
        "none",
        "none",
    ]


def test_indicator_in_baseline_period_raises_no_alarm(training):
    rows = make_site_series(STABLE_SERIES, pH=[6.6, 6.4, 6.4, 6.4, 6.4])
    assert run_watch(training, rows).sites[0].alarm.level == "change"
    assert run_watch(training, rows, baselines=[BaselinePeriod("F-1", "F-4")]).sites[0].alarm.level == "none"


@pytest.mark.parametrize("steady_count", [3, 5, 14])
@pytest.mark.parametrize("seed", range(3))
def test_backdated_abnormal_sample_is_excluded_from_baseline(training, steady_count, seed):
    *stable_rows, first, second, third = make_site_series(
        [SANDSTONE] * steady_count + BREAKTHROUGH_SERIES[-3:], seed=seed
    )
    expected = run_watch(training, [*stable_rows, first, third]).sites[0].alarm
    actual = run_watch(training, [add_years(second, -1), *stable_rows, first, third]).sites[0].alarm
    assert actual.level == "hazard"
    assert actual.fractions[actual.source].estimate == pytest.approx(
        expected.fractions[actual.source].estimate, abs=0.02
    )


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(("index", "years"), [(5, -1), (2, 1)], ids=["abnormal in the past", "normal in the future"])
def test_out_of_order_year_does_not_mask_alarm(training, index, years, newest_first):
    rows = make_site_series(BREAKTHROUGH_SERIES[:6])
    rows[index] = add_years(rows[index], years)
    result = run_watch(training, rows[::-1] if newest_first else rows)
    assert (result.sites[0].alarm.sample, result.sites[0].alarm.level) == ("F-6", "hazard")
    assert [(warning.code, warning.values["year"]) for warning in result.warnings] == [("watch.year_corrected", "2025")]


def test_wrong_unit_preserves_active_alarm(training):
    rows = make_site_series(BREAKTHROUGH_SERIES)
    rows[-1] |= zip(IONS, np.round([rows[-1][ion] for ion in IONS] / MG_PER_MEQ, 2), strict=True)
    alarms = run_watch(training, rows).alarms
    assert (alarms[7].level, alarms[7].source, alarms[7].fractions) == ("hazard", alarms[6].source, alarms[6].fractions)
    assert alarms[7].explanation.code == "watch.like_wrong_unit"


@pytest.mark.parametrize("sodium_factor", [1, 0.6], ids=["balanced in meq/L", "unbalanced in either unit"])
def test_wrong_unit_at_stable_site_is_change(training, sodium_factor):
    milliequivalents = SANDSTONE / MG_PER_MEQ * [sodium_factor, 1, 1, 1, 1, 1]
    alarm = run_watch(training, make_site_series([*STABLE_SERIES, milliequivalents])).sites[0].alarm
    assert (alarm.level, alarm.explanation.code) == ("change", "watch.like_wrong_unit")


@pytest.mark.parametrize(
    ("period", "latest_water", "is_masked"),
    [
        (BaselinePeriod("2025-02-10", "2025-03-10", "23010"), mix_waters(ORDOVICIAN, 0.3), False),
        (BaselinePeriod("2025-02-10", "2025-03-10", "23010"), mix_waters(ORDOVICIAN, 0.7), True),
    ],
)
def test_site_name_check_uses_the_baseline_period(training, period, latest_water, is_masked):
    history = make_site_series([*STABLE_SERIES, *[mix_waters(ORDOVICIAN, 0.3)] * 6], site="23010")
    mistyped = make_site_series([latest_water], site="23001", start="2025-06-01", noise=0)
    result = run_watch(training, history, mistyped, baselines=[period])
    assert ("watch.if_misnamed" in [warning.code for warning in result.warnings]) == is_masked


def test_wrong_unit_is_recognised_among_hydraulic_readings(training):
    rows = make_site_series([*[SANDSTONE] * 12, SANDSTONE / MG_PER_MEQ * [0.6, 1, 1, 1, 1, 1]], flow=[30] * 13)
    rows = [row | dict.fromkeys(IONS, "") if index % 3 else row for index, row in enumerate(rows)]
    assert run_watch(training, rows).sites[0].alarm.explanation.code == "watch.like_wrong_unit"


def test_backdated_sample_that_lacks_an_ion_leaves_both_baselines(training):
    rows = make_site_series([BREAKTHROUGH_SERIES[-1], *STABLE_SERIES, BREAKTHROUGH_SERIES[-1]])
    expected = run_watch(training, rows[1:]).alarms.ions.evidence[-1]
    rows[0]["Cl"] = ""
    assert run_watch(training, rows).alarms.ions.evidence[-1] == pytest.approx(expected, abs=1)


def test_date_check_uses_the_baseline_period(training):
    rows = make_site_series([*STABLE_SERIES, *[mix_waters(ORDOVICIAN, 0.3)] * 8])
    rows[-1]["date"], rows[-2]["date"] = rows[-2]["date"], rows[-1]["date"]
    result = run_watch(training, rows, baselines=[BaselinePeriod("2025-02-10", "2025-03-10")])
    assert (result.sites[0].alarm.level, result.warnings) == ("none", ())
