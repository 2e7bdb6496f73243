"""What an alarm says beside its level: its sources, onset, deviations and control limits. All series are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, IONS, SANDSTONE, format_records, make_site_series, mix_waters, read_csv_text
from pytest import approx

from minewater.identification.classification import classify_samples
from minewater.monitoring.alarms import Alarm, Deviation, _find_onset_rows, compute_alarms, extract_monitored_ions
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.flow_links import BoreholeEvidence, FlowEvidence
from minewater.monitoring.series import group_by_site
from minewater.monitoring.site_evidence import raise_alarmed_hazards

BLANK_ALARM = Alarm(0, "S", "F", "hazard", None, (), {}, 0, (), None, False, False, 0, ())


def make_evidence(aquifer):
    borehole = BoreholeEvidence("B", (aquifer,), (aquifer,), "source", "water_level", "m", "drawdown")
    return FlowEvidence("F", "", 30, 180, (borehole,))


@pytest.fixture(scope="module")
def shared_alarms(training):
    """Rows 4 and 5 have goaf water, row 6 only a flow, row 7 only a precursor, and row 8 nothing."""
    waters = np.array([SANDSTONE] * 4 + [mix_waters(GOAF, 0.3)] * 5)
    flows, remarks = [30] * 4 + [90, 30, 30, "", ""], [""] * 7 + ["顶板淋水加大，挂红", ""]
    rows = make_site_series(waters, noise=0, flow=flows, remark=remarks)
    for row in rows[6:]:
        row |= dict.fromkeys(IONS, "")
    samples = read_csv_text(format_records(rows), "utf-8-sig")
    return compute_alarms(classify_samples(training.model, samples), group_by_site(samples).series)


@pytest.fixture
def alarms(shared_alarms):
    """A copy, so that tests do not share cached properties."""
    return replace(shared_alarms)


def test_alarm_keeps_its_onset_and_source_through_rows_without_ions(alarms):
    records = [alarms[row] for row in range(8)]
    assert [alarm.level for alarm in records] == ["no_baseline"] * 3 + ["none"] + ["hazard"] * 4
    assert [alarm.samples_needed for alarm in records] == [3, 2, 1, 0, 0, 0, 0, 0]
    assert [(alarm.onset_row, alarm.source) for alarm in records] == [(None, None)] * 4 + [(4, "Goaf water")] * 4
    assert [alarm.is_carried_over for alarm in records] == [False] * 6 + [True] * 2
    assert not any(alarm.is_early or alarm.explanation or alarm.linked_flows for alarm in records)
    assert records[7].fractions == records[5].fractions
    assert alarms.onset_rows[:5].tolist() == [-1, -1, -1, -1, 4]


def test_rows_are_classified_by_what_they_hold(alarms):
    assert alarms.has_results[:8].all()
    assert alarms.has_analysis[:8].tolist() == [True] * 6 + [False] * 2
    assert alarms.previous_rows[:4].tolist() == [0, 0, 1, 2]
    assert not alarms.may_be_raised.any()


def test_deviations_list_ions_by_size_and_then_other_analytes(alarms):
    *ions, flow = alarms[4].moved
    sizes = [
        abs((one.value - one.usual) / ((one.high if one.value > one.usual else one.low) - one.usual)) for one in ions
    ]
    assert (sizes, {one.analyte for one in ions}) == (sorted(sizes, reverse=True), {"Ca", "Mg", "SO4"})
    assert (flow.analyte, flow.row, flow.value, flow.usual) == ("flow", 4, 90, approx(30))
    assert {one.row for one in alarms[6].moved} == {5}
    assert alarms[3].moved == ()


def test_ion_chart_is_centred_on_the_baseline_in_mg_per_litre(alarms):
    for ion, expected in zip(IONS, SANDSTONE, strict=True):
        chart = alarms.charts[ion]
        assert (chart.unit, chart.values[3], chart.centre[3]) == ("mg/L", expected, approx(expected))
        assert 0.5 * expected < chart.low[3] < 0.9 * expected < 1.1 * expected < chart.high[3] < 1.6 * expected


def test_alarm_raises_only_its_own_source_and_rounds_its_bound_up(alarms):
    verdicts = replace(alarms.verdicts, max_fractions=np.zeros_like(alarms.verdicts.max_fractions))
    raised = raise_alarmed_hazards(verdicts, alarms, np.arange(len(alarms)))
    hazard, high = raised[4].hazards["Goaf water"], alarms[4].fractions["Goaf water"].high
    assert (hazard.level, hazard.record, hazard.share_high) == ("indicated", None, round(hazard.share_high, 2))
    assert high <= hazard.share_high < high + 0.01
    assert (np.count_nonzero(raised.max_fractions[:6], axis=1)).tolist() == [0, 0, 0, 0, 1, 1]


def test_monitored_ions_keep_lower_bounds_and_drop_impossible_values():
    samples = read_csv_text(f"id,{','.join(IONS)}\nA,218,32,12,67,>500,451\nB,218,-32,12,67,134,451")
    mg, is_right_censored, is_percent = extract_monitored_ions(samples)
    assert (mg[0, 4], np.argwhere(is_right_censored).tolist(), is_percent) == (500, [[0, 4]], False)
    assert np.argwhere(np.isnan(mg)).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("fields", "hazards", "is_linked_borehole"),
    [
        ({}, (), False),
        ({"source": "A", "alternative_sources": ("X", "B"), "fractions": {"A": 0, "B": 0}}, ("A", "B"), False),
        ({"source": "A", "fractions": {"A": 0}, "linked_flows": (make_evidence("C"),)}, ("A", "C"), False),
        ({"flow_evidence": make_evidence("B"), "linked_flows": (make_evidence("C"),)}, ("B",), False),
        ({"linked_flows": (make_evidence("C"),)}, ("C",), True),
        ({"linked_flows": (make_evidence("C"),), "level": "change"}, (), True),
    ],
    ids=["none", "ions", "ions-and-link", "own-flow", "borehole", "handed-over"],
)
def test_hazards_come_from_the_ions_and_then_from_flow_and_head(fields, hazards, is_linked_borehole):
    alarm = replace(BLANK_ALARM, **fields)
    assert (alarm.hazards, alarm.is_linked_borehole) == (hazards, is_linked_borehole)


@pytest.mark.parametrize(
    ("analyte", "baseline", "expected"),
    [("flow", 0.2, True), ("flow", None, True), ("flow", 3, False), ("F", 0.2, False)],
)
def test_flow_increase_is_a_deviation_of_flow_above_its_baseline(analyte, baseline, expected):
    deviations = [Deviation(key, 0, 0.5, "", "", "", baseline, None, None) for key in (analyte, "Sr")]
    assert replace(BLANK_ALARM, moved=deviations).has_flow_increase == expected


def test_onset_is_the_first_row_of_each_run_of_alarms_in_a_segment():
    segments = [Segment(np.arange(6)), Segment(np.array([7, 6]))]
    assert _find_onset_rows(np.array([2, 3, 1, 0, 3, 2, 2, 2]), segments).tolist() == [0, 0, -1, -1, 4, 4, 7, 7]


@pytest.mark.parametrize(("high", "expected"), [(0.5, 0.5), (0.501, 0.51)])
def test_bound_of_an_alarm_is_rounded_up_to_a_whole_percentage(alarms, high, expected):
    alarms = replace(alarms, ions=replace(alarms.ions, fractions=np.full_like(alarms.ions.fractions, high)))
    verdicts = replace(alarms.verdicts, max_fractions=np.zeros_like(alarms.verdicts.max_fractions))
    assert raise_alarmed_hazards(verdicts, alarms, np.arange(len(alarms))).max_fractions.max() == expected
