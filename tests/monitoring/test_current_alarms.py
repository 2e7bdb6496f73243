"""The alarms of sites with gauge readings or incomplete analyses, and each site's current alarm. All are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, SANDSTONE, format_csv, mix_waters, read_csv_text

from minewater.identification.classification import classify_samples
from minewater.monitoring.alarms import compute_alarms
from minewater.monitoring.series import group_by_site
from minewater.monitoring.site_evidence import raise_alarmed_hazards

DEEP = "Ordovician limestone"
HEADINGS = ["Na+K", "Ca", "Mg", "Cl", "SO4", "flow", "water level", "rainfall", "temperature", "source"]


def make_analysis(water=SANDSTONE, **cells):
    return dict(zip(HEADINGS[:5], water, strict=False)) | cells


def compute_daily_alarms(training, **cells_by_site):
    """Return the alarms of one row a day at each site, in the order of `cells_by_site`."""
    rows = [
        [site, f"2025-01-{day:02}", *(cells.get(heading, "") for heading in HEADINGS)]
        for site, site_cells in cells_by_site.items()
        for day, cells in enumerate(site_cells, 1)
    ]
    samples = read_csv_text(format_csv([["site", "date", *HEADINGS], *rows]))
    return compute_alarms(classify_samples(training.model, samples), group_by_site(samples).series)


@pytest.fixture(scope="module")
def shared_linked_alarms(training):
    """The flow at F doubles at row 2 and is read again at row 3. Borehole B falls on the next day, at row 8."""
    flows = [{"flow": flow} for flow in (30, 30, 90, 90)]
    heads = [{"water level": head, "source": DEEP} for head in (-120, -120, -120, -120, -121.7)]
    return compute_daily_alarms(training, F=flows, B=heads, G=[{"flow": 5}] * 2 + [{"source": "?"}])


@pytest.fixture
def linked_alarms(shared_linked_alarms):
    """A copy, so that tests do not share cached properties."""
    return replace(shared_linked_alarms)


def test_later_drawdown_raises_only_the_latest_row_of_the_face(linked_alarms):
    assert [linked_alarms[row].level for row in (2, 3)] == ["no_baseline", "none"]
    earlier, latest = map(linked_alarms.get_current_alarm, (2, 3))
    assert (earlier.level, earlier.flow_evidence) == ("no_baseline", None)
    assert (latest.level, latest.toward, latest.onset_row, latest.samples_needed) == ("hazard", DEEP, 3, 0)
    assert linked_alarms[3].flow_evidence is None


def test_borehole_holds_the_hazard_alarm_while_the_face_is_unread(linked_alarms):
    alarm = linked_alarms.get_current_alarm(8)
    assert (alarm.level, alarm.toward, [flow.site for flow in alarm.linked_flows]) == ("hazard", DEEP, ["F"])


def test_current_rows_are_each_sites_last_result_and_any_empty_rows_after_it(linked_alarms):
    assert np.flatnonzero(linked_alarms.may_be_raised).tolist() == [3, 8, 10, 11]
    assert [linked_alarms[row].samples_needed for row in (9, 10, 11)] == [3, 2, 0]


def test_drawdown_indicates_its_aquifer_with_no_bound_on_the_fraction(linked_alarms):
    verdicts = replace(linked_alarms.verdicts, max_fractions=np.zeros_like(linked_alarms.verdicts.max_fractions))
    raised = raise_alarmed_hazards(verdicts, linked_alarms, np.arange(len(linked_alarms)))
    column = verdicts.model.sources.index(DEEP)
    assert np.argwhere(raised.indicated).tolist() == [[3, column], [8, column]]
    assert raised.max_fractions[3, column] == 1


def test_face_that_is_read_again_takes_over_the_alarm(training):
    heads = [{"water level": head, "source": DEEP} for head in (-120, -120, -130)]
    alarms = compute_daily_alarms(training, F=[{"flow": flow} for flow in (30, 90, 90, 90)], B=heads)
    face = alarms.get_current_alarm(3)
    assert (face.level, face.onset_row, face.flow_evidence.hazards) == ("hazard", 2, (DEEP,))
    assert alarms[3].flow_evidence == face.flow_evidence
    assert (alarms.get_current_alarm(6).level, alarms.get_current_alarm(6).hazards) == ("change", ())


@pytest.fixture(scope="module")
def shared_sparse_alarms(training):
    """F has four flows and then two analyses. G has goaf water in its second sample, and R is a rain gauge."""
    return compute_daily_alarms(
        training,
        F=[{"flow": 30}] * 4 + [make_analysis(flow=30), make_analysis(Cl="", flow=30), {"temperature": 20}],
        G=[make_analysis(), make_analysis(mix_waters(GOAF, 0.9)), {"flow": 30}],
        R=[{"rainfall": 5}],
    )


@pytest.fixture
def sparse_alarms(shared_sparse_alarms):
    """A copy, so that tests do not share cached properties."""
    return replace(shared_sparse_alarms)


def test_each_row_needs_a_baseline_of_what_it_measures(sparse_alarms):
    alarms = [sparse_alarms[row] for row in (0, 1, 2, 3, 4, 5, 6, 10)]
    assert [alarm.samples_needed for alarm in alarms] == [3, 2, 1, 0, 3, 2, 3, 0]
    assert [alarm.level for alarm in alarms] == ["no_baseline"] * 3 + ["none"] + ["no_baseline"] * 3 + ["none"]
    assert np.flatnonzero(sparse_alarms.is_rainfall).tolist() == [10]


def test_hazard_before_a_full_baseline_is_early_also_when_carried_over(sparse_alarms):
    assert [(sparse_alarms[row].level, sparse_alarms[row].is_early) for row in (7, 8, 9)] == [
        ("no_baseline", False),
        ("hazard", True),
        ("hazard", True),
    ]


def test_only_measured_ions_have_a_chart(sparse_alarms):
    assert list(sparse_alarms.charts)[:5] == HEADINGS[:5]
    assert "HCO3" not in sparse_alarms.charts
    assert np.flatnonzero(sparse_alarms.has_analysis).tolist() == [4, 5, 7, 8]
