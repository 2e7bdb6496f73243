"""The raise and hold thresholds of the ion detector, with the evidence of each simulated sample given by the test."""

from dataclasses import dataclass
from math import nan

import numpy as np
import pytest
from helpers import GOAF, ORDOVICIAN, SANDSTONE, SEA_WATER, mix_waters
from scipy import stats

from minewater.mixing.baseline_mixing import SourceEndMembers
from minewater.monitoring import ion_changes
from minewater.monitoring.baseline import fit_initial_baseline, to_logs
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.ion_changes import AlarmLevel, IonChangeDetector

NO_BASELINE, NONE, CHANGE, HAZARD = AlarmLevel
BASELINE = to_logs(np.array(SANDSTONE, dtype=float))


@dataclass(frozen=True, eq=False)
class StubDetector(IonChangeDetector):
    """A detector whose log-likelihood ratio for each row of `logs` is that row of `evidence`."""

    logs: np.ndarray
    evidence: np.ndarray

    def compute_evidence(self, comparison):
        distances = np.nansum(np.abs(np.nan_to_num(self.logs) - comparison.logs[:, None]), axis=2)
        return np.where(comparison.is_compared.any(1), self.evidence[distances.argmin(1)], 0.0)[:, None]


@pytest.fixture(autouse=True)
def rolling_windows(monkeypatch):
    """The final rolling window of each run. The slow power simulation, which receives it, is skipped."""
    windows = []

    def record_window(_initial_window, rolling_window, *_):
        windows.append(rolling_window)
        return nan

    monkeypatch.setattr(ion_changes, "estimate_detectable_fractions", record_window)
    return windows


def detect_changes(logs, evidence=None, waters=(SANDSTONE,), fixed_count=0, erroneous_row=None):
    """Return the `IonChanges` of one site. The first of `waters` is the hazardous source."""
    rows = np.arange(len(logs))
    logs = np.array(logs) + 1e-4 * rows[:, None]  # distinct, so that the stub can identify each row
    mg = tuple(np.array(water, dtype=float).reshape(-1, 6) for water in waters)
    end_members = SourceEndMembers(mg, np.tile(1e-3 * np.eye(6), (len(mg), 1, 1)), np.zeros(6, dtype=bool), False)
    arguments = end_members, [0], 0.9
    detector = IonChangeDetector(*arguments) if evidence is None else StubDetector(*arguments, logs, np.array(evidence))
    is_censored = np.zeros(logs.shape, dtype=bool)
    return detector.detect_changes(logs, is_censored, rows == erroneous_row, [Segment(rows, fixed_count)])


def shift_baseline(p_value, direction=(1, -1, 1, -1, 1, -1)):
    """Return logs at `p_value` from a baseline of three equal samples, under a t distribution with 4 degrees."""
    direction = np.array(direction)
    covariance = fit_initial_baseline(np.tile(BASELINE, (1, 3, 1))).covariance[0]
    distance = direction @ np.linalg.solve(covariance, direction)
    return BASELINE + direction * np.sqrt(6 * stats.f.isf(p_value, 6, 4) / distance)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ([0, 0, 0, 1.4, 1.6, 0.45, 0.35], [*[NO_BASELINE] * 3, NONE, HAZARD, HAZARD, NONE]),
        ([0, 5.4], [NO_BASELINE, NO_BASELINE]),
        ([0, 5.6, 0.35], [NO_BASELINE, HAZARD, NO_BASELINE]),
    ],
    ids=["hysteresis", "early-weak", "early-strong"],
)
def test_hazard_thresholds_depend_on_the_baseline_and_the_previous_level(evidence, expected):
    changes = detect_changes([BASELINE] * len(evidence), evidence)
    assert changes.levels.tolist() == expected
    assert np.isnan(changes.fractions[:, 0, 0]).tolist() == [level == NO_BASELINE for level in expected]


@pytest.mark.parametrize(
    ("p_values", "expected"), [([0.013], [NONE]), ([0.011, 0.024, 0.026], [CHANGE, CHANGE, NONE])], ids=str
)
def test_change_is_raised_and_held_at_its_significance_levels(p_values, expected):
    logs = [BASELINE] * 3 + [shift_baseline(p_value) for p_value in p_values]
    changes = detect_changes(logs, [-5] * len(logs))
    assert changes.levels[3:].tolist() == expected
    assert changes.is_deviating[3:].any(1).tolist() == [level == CHANGE for level in expected]


def test_hazard_is_held_without_evidence_while_the_water_is_still_changed():
    logs = [BASELINE] * 4 + [shift_baseline(1e-4), shift_baseline(0.03)]
    assert detect_changes(logs, [0, 0, 0, 2, -5, -5]).levels[3:].tolist() == [HAZARD, HAZARD, NONE]


def test_alarm_is_carried_over_until_the_deviating_ion_is_measured_again():
    without_calcium, without_chloride = (np.where(np.arange(6) == index, nan, BASELINE) for index in (1, 3))
    logs = [*[BASELINE] * 3, shift_baseline(1e-4, (0, 1, 0, 0, 0, 0)), without_calcium, without_calcium]
    changes = detect_changes([*logs, without_chloride], [-5] * 7)
    assert changes.levels[3:].tolist() == [CHANGE, CHANGE, CHANGE, NONE]
    assert changes.is_carried_over[3:].tolist() == [False, True, True, False]
    assert np.flatnonzero(changes.is_deviating[3]).tolist() == [1]


@pytest.mark.parametrize(("evidence", "expected"), [(2, HAZARD), (0, NONE)])
def test_erroneous_analysis_cannot_clear_a_hazard_alarm(evidence, expected):
    changes = detect_changes([BASELINE] * 5, [0, 0, 0, evidence, -5], erroneous_row=4)
    assert (changes.levels[4], changes.is_carried_over[4]) == (expected, expected == HAZARD)


def test_hazard_in_a_fixed_period_is_not_held_after_it():
    assert detect_changes([BASELINE] * 5, [0, 0, 0, 2, 1], fixed_count=4).levels[3:].tolist() == [HAZARD, NONE]


@pytest.mark.parametrize(
    ("evidence", "fixed_count", "expected"),
    [([5.6, 0, 0], 0, 2), ([5.4, 0, 0], 0, 3), ([0, 1.6, 0, 0], 0, 3), ([1.4, 0, 0, 0], 0, 4), ([5.6, 0, 0], 3, 3)],
    ids=str,
)
def test_untested_first_sample_leaves_the_baseline_if_it_would_have_alarmed(evidence, fixed_count, expected):
    assert detect_changes([BASELINE] * len(evidence), evidence, fixed_count=fixed_count).window_counts[-1] == expected


@pytest.mark.parametrize(
    ("water", "expected"),
    [
        (mix_waters(GOAF, 0.5), HAZARD),
        (0.35 * np.array(SANDSTONE), CHANGE),
        (mix_waters(SEA_WATER, 0.2), CHANGE),
        (np.array([218, 32, 900, 67, 2, 451]), HAZARD),
    ],
    ids=["hazardous", "dilution", "other-source", "unexplained"],
)
def test_evidence_is_overruled_only_by_a_much_better_explanation(water, expected):
    changes = detect_changes([*[BASELINE] * 3, to_logs(water)], [0, 0, 0, 9], (GOAF, SEA_WATER))
    assert changes.levels[3] == expected


def test_only_sources_that_fit_about_as_well_are_alternatives():
    changes = detect_changes([*[BASELINE] * 3, to_logs(mix_waters(GOAF, 0.5))], None, (GOAF, GOAF, ORDOVICIAN))
    assert (changes.levels[3], changes.has_comparable_fit[3].tolist()) == (HAZARD, [True, True, False])


def test_erroneous_analysis_can_raise_a_hazard_alarm():
    assert detect_changes([BASELINE] * 4, [0, 0, 0, 2], erroneous_row=3).levels[3] == HAZARD


@pytest.mark.parametrize(("evidence", "expected"), [(2, HAZARD), (-5, CHANGE)])
def test_sample_without_the_deviating_ion_is_judged_itself_unless_it_would_lower_the_alarm(evidence, expected):
    without_calcium = np.where(np.arange(6) == 1, nan, shift_baseline(1e-4, (0, 0, 0, 1, 0, 0)))
    logs = [*[BASELINE] * 3, shift_baseline(1e-4, (0, 1, 0, 0, 0, 0)), without_calcium]
    changes = detect_changes(logs, [-5, -5, -5, -5, evidence])
    assert (changes.levels[3:].tolist(), changes.is_carried_over[4]) == ([CHANGE, expected], False)


def test_row_without_ions_carries_over_only_an_alarm():
    changes = detect_changes([*[BASELINE] * 4, [nan] * 6], [0] * 5)
    assert (changes.levels[4], changes.is_carried_over[4]) == (NO_BASELINE, False)


@pytest.mark.parametrize(
    ("latest", "evidence", "fixed_count", "is_accepted"),
    [
        (BASELINE + np.array([9, -9] * 3), -9, 0, True),
        (BASELINE, 2, 0, False),
        (BASELINE, 2, 4, True),
        ([nan, *BASELINE[1:]], 0, 0, True),
        ([nan] * 6, 0, 0, False),
    ],
    ids=["change", "hazard", "hazard-in-period", "incomplete", "empty"],
)
def test_rolling_baseline_takes_every_analysis_but_a_hazard_outside_a_period(
    rolling_windows, latest, evidence, fixed_count, is_accepted
):
    detect_changes([*[BASELINE] * 3, latest], [0, 0, 0, evidence], fixed_count=fixed_count)
    assert rolling_windows[0].measurements[0, -1] == pytest.approx(
        latest if is_accepted else BASELINE, abs=1e-3, nan_ok=True
    )
    assert (~np.isnan(rolling_windows[0].measurements[0]).all(1)).sum() == 3 + is_accepted


def test_baseline_size_is_that_of_the_most_measured_ion():
    changes = detect_changes([[nan, *BASELINE[1:]]] * 3 + [BASELINE], [0] * 4)
    assert (changes.baseline_counts[3], changes.window_counts[3], changes.levels[3]) == (3, 4, NONE)


@pytest.mark.parametrize(("other_count", "is_discarded"), [(1, False), (2, True), (5, True), (6, False)])
def test_first_samples_are_retested_against_two_to_five_others(monkeypatch, other_count, is_discarded):
    def compute_evidence(detector, comparison):
        is_first = (comparison.logs == detector.logs[0]).all(1)
        return 9.0 * (is_first & (comparison.baseline.counts.max(1) == other_count))[:, None]

    monkeypatch.setattr(StubDetector, "compute_evidence", compute_evidence)
    assert detect_changes([BASELINE] * 7, [0] * 7).window_counts[-1] == 7 - is_discarded


def test_first_samples_are_retested_at_a_site_that_lacks_an_ion():
    assert detect_changes([[nan, *BASELINE[1:]]] * 3, [5.6, 0, 0]).window_counts[-1] == 2
