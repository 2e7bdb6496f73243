"""What each borehole reports about a rise in flow, and the alarm level of each reading. All series are simulated."""

from dataclasses import replace

import numpy as np
import pytest

from minewater.monitoring.aquifers import AquiferMatch
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.flow_links import BoreholeEvidence, link_flow_to_heads
from minewater.monitoring.gauges import GaugeRecord, Gauges
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.monitoring.series import Series

HAZARDOUS = AquiferMatch(("Deep",), ("Deep",), "source")
ORDINARY = AquiferMatch(("Thin",), (), "source")
WEEKS = range(0, 70, 7)  # the flow is normal until day 63, and rises on day 70
STEADY_FLOWS = dict.fromkeys(WEEKS, 30)
STEADY_HEADS = dict.fromkeys(WEEKS, -120.01)


def make_record(site, key, values_by_day, first_row, match=HAZARDOUS):
    """Return a record whose reading on day n is in row `first_row` + n."""
    days = np.array(list(values_by_day))
    timestamps = (np.datetime64("2025-01-01") + days.astype("timedelta64[D]")).astype("datetime64[s]")
    return GaugeRecord(site, "", key, timestamps, np.array([*values_by_day.values()], float), first_row + days, match)


def link_records(flows, *boreholes, new_baseline_day=None):
    face = make_record("F", "flow", STEADY_FLOWS | flows, 0)
    series = [Series(record.site, record.rows, record.timestamps) for record in (face, *boreholes)]
    parts = [face.rows] if new_baseline_day is None else np.split(face.rows, [face.rows.searchsorted(new_baseline_day)])
    return link_flow_to_heads(Gauges((face,), boreholes), series, [Segment(rows) for rows in parts], 1000)


def make_borehole(heads, site="B", first_row=200, match=HAZARDOUS):
    return make_record(site, "water_level", STEADY_HEADS | heads, first_row, match)


@pytest.mark.parametrize(
    ("heads", "expected"),
    [
        ({}, ("not_read", "2025-03-05", -120.01, None, False, None)),
        ({70: -120.13}, ("no_drawdown", "2025-03-12", -120.13, 0.12, False, None)),
        ({70: -125.126}, ("drawdown", "2025-03-12", -125.126, 5.12, False, None)),
        ({70: -125.01, 77: -126.01}, ("drawdown", "2025-03-19", -126.01, 6, True, None)),
        ({70: -125.01, 77: -120.01}, ("no_drawdown", "2025-03-19", -120.01, 0, False, None)),
        ({70: -125.01, 77: -12.01}, ("drawdown", "2025-03-12", -125.01, 5, False, -12.01)),
        ({70: -120.01, 120: -150}, ("no_drawdown", "2025-03-12", -120.01, 0, False, None)),
        ({120: -150}, ("not_read", "2025-05-01", -150, None, False, None)),
    ],
    ids=["unread", "steady", "fall", "confirmed", "recovered", "mistyped", "late-fall", "late-reading"],
)
def test_borehole_reports_its_latest_valid_reading(heads, expected):
    links = link_records({70: 180, 130: 180}, make_borehole(heads))
    [one] = links.get_face_evidence(130).boreholes
    assert (one.status, one.date, one.value, one.drawdown, one.is_confirmed, one.suspect_value) == expected


@pytest.mark.parametrize(
    ("heads", "expected"),
    [
        ({70: -125}, [("no_reference", None)]),
        ({77: -125}, None),
        ({0: -120, 70: -150}, [("drawdown", False)]),
        ({0: -120, 65: -150, 70: -150}, [("drawdown", True)]),
        ({0: -120}, [("not_read", None)]),
        ({0: -120, 70: -120.1}, [("no_drawdown", False)]),
    ],
    ids=["new", "later", "first-reading", "second-reading", "old", "steady"],
)
def test_borehole_with_few_readings_claims_no_more_than_they_show(heads, expected):
    links = link_records({70: 180}, make_record("B", "water_level", heads, 200))
    evidence = links.get_face_evidence(70)
    actual = evidence and [(one.status, one.drawdown and one.is_confirmed) for one in evidence.boreholes]
    assert (actual, links.levels[70]) == (expected, 3 if expected and expected[0][0] == "drawdown" else 0)


@pytest.mark.parametrize(("fall", "expected"), [(10, 1.42), (20, 0)])
def test_earlier_decline_is_reported_if_it_is_a_tenth_of_the_drawdown(fall, expected):
    heads = {day: -120 - 0.1012 * day - fall * (day == 70) for day in (*WEEKS, 70)}
    [one] = link_records({70: 180}, make_borehole(heads)).get_face_evidence(70).boreholes
    assert (one.before, one.drawdown, one.decline) == (-125.667, fall, expected)


def test_boreholes_are_ordered_by_status_hazard_and_drawdown():
    links = link_records(
        {70: 180},
        make_borehole({70: -120.01}, "A", 200),
        make_borehole({}, "B", 300),
        make_borehole({70: -150}, "C", 400, ORDINARY),
        make_borehole({70: -125}, "D", 500),
        make_borehole({70: -130}, "E", 600),
    )
    evidence = links.get_face_evidence(70)
    assert "".join(one.site for one in evidence.boreholes) == "EDCBA"
    assert (evidence.since, evidence.before, evidence.flow) == ("2025-03-12", 30, 180)


@pytest.mark.parametrize(
    ("match", "face_levels", "borehole_levels"),
    [(HAZARDOUS, [0, 3, 3, 0, 0], [0, 3, 2, 0]), (ORDINARY, [0, 2, 2, 0, 0], [0, 2, 2, 0])],
    ids=["hazardous", "ordinary"],
)
def test_levels_last_from_the_first_evidence_until_the_flow_recovers(match, face_levels, borehole_levels):
    flows = {70: 180, 77: 190, 84: 200, 91: 30, 98: 30}
    links = link_records(flows, make_borehole({70: -120.01, 72: -130, 79: -130, 93: -130}, match=match))
    assert links.levels[list(flows)].tolist() == face_levels
    assert links.levels[[270, 272, 279, 293]].tolist() == borehole_levels
    assert [links.get_face_evidence(row).flow for row in (70, 77, 84)] == [180, 190, 200]
    assert [[one.flow for one in links.list_borehole_evidence(row, "B")] for row in (272, 279, 293)] == [
        [180],
        [190],
        [],
    ]


def test_flow_that_recovers_at_the_last_reading_ends_the_link():
    links = link_records({70: 180, 77: 30}, make_borehole({65: -130, 70: -130, 79: -130}))
    assert (links.levels[[70, 77]].tolist(), links.levels[[265, 270, 279]].tolist()) == ([3, 0], [0, 2, 0])


def test_rise_after_a_new_baseline_is_located_in_the_whole_series():
    links = link_records({70: 180, 77: 30}, make_borehole({70: -130}), new_baseline_day=28)
    assert (np.flatnonzero(links.levels).tolist(), links.get_face_evidence(70).since) == ([70, 270], "2025-03-12")


def test_persisting_drawdown_stays_linked_but_is_no_new_alarm_after_the_window():
    links = link_records({70: 180}, make_borehole({72: -130, 120: -130}))
    assert (links.levels[[272, 320]].tolist(), list(links.borehole_episodes)) == ([3, 0], [272, 320])
    assert not links.has_later_flow(272)


@pytest.mark.parametrize(
    ("analyte", "before", "drawdown", "expected"),
    [
        ("water_level", 0.5, -2, True),
        ("water_level", 85, -1.9, False),
        ("water_level", -85, -9, False),
        ("water_level", None, -9, False),
        ("water_level", 85, None, False),
        ("water_depth", 85, -9, False),
    ],
)
def test_positive_level_that_rises_two_metres_may_be_a_depth(analyte, before, drawdown, expected):
    evidence = BoreholeEvidence("B", (), (), None, analyte, "m", "no_drawdown", before=before, drawdown=drawdown)
    assert evidence.may_be_depth == expected


@pytest.mark.parametrize(
    ("key", "value", "step"),
    [
        ("water_level", -120.5, -0.5),
        ("water_depth", 85.5, 0.5),
        ("water_pressure", 3.02, -0.02),
        ("water_pressure", 3.01, -0.01),
        ("water_pressure", 3.05, -0.05),
    ],
)
def test_one_scale_division_is_no_drawdown_but_three_are(key, value, step):
    for division_count, expected in ((1, 0), (3, 3)):
        readings = dict.fromkeys(WEEKS, value) | {70: value + division_count * step}
        assert link_records({70: 180}, make_record("B", key, readings, 200)).levels[70] == expected


@pytest.mark.parametrize(
    ("head", "match", "expected"), [(-120.01, HAZARDOUS, 0), (-130, ORDINARY, 2), (-130, HAZARDOUS, 3)], ids=str
)
def test_evidence_requires_an_alarm_only_with_a_drawdown(head, match, expected):
    assert link_records({70: 180}, make_borehole({70: head}, match=match)).get_face_evidence(70).level == expected


@pytest.mark.parametrize(
    ("heads", "expected"),
    [({72: -130}, -130), ({70: -130, 72: -120.01}, -130), ({70: -130, 72: -131}, -131)],
    ids=["falls", "recovers", "falls-further"],
)
def test_later_reading_updates_the_evidence_but_never_weakens_it(heads, expected):
    evidence = link_records({70: 180}, make_borehole(heads)).get_face_evidence(70, include_later=True)
    assert [borehole.value for borehole in evidence.drawdowns] == [expected]


@pytest.mark.parametrize(("last_day", "expected"), [(71, False), (72, True)])
def test_borehole_keeps_its_alarm_until_every_linked_face_is_read_again(last_day, expected):
    faces = [
        make_record(site, "flow", STEADY_FLOWS | {70: 180, day: 180}, first_row)
        for site, day, first_row in (("F", 77, 0), ("G", last_day, 100))
    ]
    borehole = make_borehole({72: -130})
    series = [Series(record.site, record.rows, record.timestamps) for record in (*faces, borehole)]
    links = link_flow_to_heads(Gauges(tuple(faces), (borehole,)), series, [Segment(one.rows) for one in series], 300)
    assert [evidence.site for evidence in links.list_borehole_evidence(272, "B")] == ["F", "G"]
    assert links.has_later_flow(272) == expected


@pytest.mark.parametrize(("selected", "expected"), [(0, [70]), (1, [270])], ids=["face", "borehole"])
def test_unselected_site_gives_evidence_but_gets_no_level(selected, expected):
    records = [make_record("F", "flow", STEADY_FLOWS | {70: 180}, 0), make_borehole({70: -130})]
    record, other = records[selected], records[1 - selected]
    records[1 - selected] = replace(other, rows=np.full(len(other.rows), -1))
    series = [Series(record.site, record.rows, record.timestamps)]
    links = link_flow_to_heads(Gauges(*zip(records)), series, [Segment(record.rows)], expected[0] + 1)
    assert np.flatnonzero(links.levels).tolist() == expected
    assert [*links.face_episodes, *links.borehole_episodes] == expected


def test_evidence_dated_before_a_later_reading_in_the_window_does_not_use_it():
    links = link_records({70: 180}, make_borehole({70: -120.11, 72: -120.21}))
    assert [(one.value, one.status) for one in links.get_face_evidence(70).boreholes] == [(-120.11, "no_drawdown")]


@pytest.mark.parametrize(("other_count", "expected"), [(0, 3), (7, 0)])
def test_marginal_drawdown_is_not_significant_among_many_boreholes(other_count, expected):
    """The prediction error is 0.15 √(3/11) √(2 × 1.25) = 0.124 m: the threshold is 0.5 m for one, and 0.62 m for 8."""
    others = [make_borehole({}, f"B{index}", 200) for index in range(other_count)]
    assert link_records({70: 180}, make_borehole({70: -120.57}), *others).levels[70] == expected


def test_pressure_is_reported_in_its_own_unit_and_its_drawdown_in_metres():
    borehole = make_record("B", "water_pressure", dict.fromkeys(WEEKS, 3.2) | {70: 3.0}, 200)
    [one] = link_records({70: 180}, borehole).get_face_evidence(70).boreholes
    assert (one.unit, one.before, one.value) == ("MPa", 3.2, 3.0)
    assert one.drawdown == pytest.approx(0.2e6 / (1000 * 9.80665), abs=0.005)


def test_borehole_is_linked_to_the_latest_flow_of_the_rise():
    links = link_records({70: 180, 77: 190, 84: 200}, make_borehole({86: -130}))
    assert [evidence.flow for evidence in links.list_borehole_evidence(286, "B")] == [200]


@pytest.mark.parametrize("other_heads", [{70: -120.01}, {70: -140}], ids=["steady", "falling"])
def test_hazardous_drawdown_sets_the_level_whatever_an_ordinary_borehole_shows(other_heads):
    other = make_borehole(other_heads, site="C", first_row=400, match=ORDINARY)
    assert link_records({70: 180}, other, make_borehole({70: -125})).levels[70] == AlarmLevel.HAZARD
