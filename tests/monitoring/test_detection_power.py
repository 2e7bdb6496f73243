"""The Monte Carlo estimate of the smallest detectable fraction. All waters are simulated."""

from math import log, nan

import numpy as np
import pytest
from helpers import GOAF, ORDOVICIAN, SANDSTONE, mix_waters
from pytest import approx

from minewater.mixing.baseline_mixing import SourceEndMembers
from minewater.monitoring import ion_changes
from minewater.monitoring.baseline import fit_rolling_baseline, to_logs
from minewater.monitoring.baseline_windows import InitialWindow, RollingWindow, Segment
from minewater.monitoring.hypotheses import BaselineComparison
from minewater.monitoring.ion_changes import (
    CANDIDATE_FRACTIONS,
    TRIAL_COUNT,
    AlarmLevel,
    IonChangeDetector,
    estimate_detectable_fractions,
)

BASELINE = to_logs(np.array(SANDSTONE, dtype=float))


def make_end_members(*sources):
    mg = tuple(np.array(waters, dtype=float).reshape(-1, 6) for waters in sources)
    return SourceEndMembers(mg, np.tile(1e-3 * np.eye(6), (len(mg), 1, 1)), np.zeros(6, dtype=bool), False)


def estimate_fractions(sample_counts, *sources, logs=BASELINE):
    """Return the detectable fractions of the hazardous `sources` at sites with `sample_counts` equal samples."""
    site_count = len(sample_counts)
    initial, rolling = InitialWindow([Segment(np.arange(3))] * site_count, 6), RollingWindow(site_count, 6)
    for step in range(max(sample_counts)):
        is_sampled = step < np.array(sample_counts)
        initial.add_measurements(np.tile(logs, (site_count, 1)), is_sampled, np.zeros(site_count, dtype=bool))
        rolling.add_measurements(np.tile(logs, (site_count, 1)), is_sampled)
    return estimate_detectable_fractions(initial, rolling, make_end_members(*sources), range(len(sources)))


def record_trials(monkeypatch, waters, fractions):
    """Return the baseline, and each trial's simulated logs and remaining end members, for one site per fraction."""
    trials = []

    def record_trial(comparison, end_members):
        trials.append((comparison.logs, end_members[0]))
        return np.zeros(len(fractions))

    monkeypatch.setattr(BaselineComparison, "compute_evidence", record_trial)
    baseline = fit_rolling_baseline(np.tile(BASELINE, (len(fractions), 3, 1)))
    ion_changes._simulate_power(baseline, baseline, make_end_members(waters), 0, np.array(fractions), 1)
    return baseline, trials[::2]  # each trial is compared with two baselines


def test_search_returns_the_smallest_candidate_with_80_percent_power(monkeypatch):
    min_fractions = np.linspace(0.005, 0.995, 100)
    monkeypatch.setattr(
        ion_changes, "_simulate_power", lambda *arguments: np.where(arguments[4] >= min_fractions, 0.8, 0.79)
    )
    candidates = CANDIDATE_FRACTIONS[:-1].tolist()
    assert candidates == sorted(set(candidates))
    assert 0 < candidates[0] < candidates[-1] < 1
    expected = [min((value for value in candidates if value >= minimum), default=nan) for minimum in min_fractions]
    assert estimate_fractions([3] * 100, GOAF)[:, 0] == approx(expected, nan_ok=True)


@pytest.mark.parametrize("source_count", [1, 3])
@pytest.mark.parametrize("statistic", [1.45, 1.55])
def test_trial_alarms_if_one_source_alone_takes_the_mean_ratio_over_the_threshold(monkeypatch, source_count, statistic):
    evidence = np.array([statistic + log(source_count)])
    monkeypatch.setattr(BaselineComparison, "compute_evidence", lambda *_: evidence)
    expected = CANDIDATE_FRACTIONS[0] if statistic > 1.5 else nan
    assert estimate_fractions([3], *[GOAF] * source_count)[0] == approx([expected] * source_count, nan_ok=True)


def test_power_is_the_proportion_of_trials_that_alarm(monkeypatch):
    waters = np.outer([1, 2], GOAF)
    # Only a trial whose remaining end member is the first water has any evidence.
    monkeypatch.setattr(BaselineComparison, "compute_evidence", lambda _, others: 9.0 * (others[:, 0, 0] == GOAF[0]))
    baseline = fit_rolling_baseline(np.tile(BASELINE, (1, 3, 1)))
    assert ion_changes._simulate_power(baseline, baseline, make_end_members(waters), 0, np.array([0.5]), 1) == [0.5]


def test_simulated_samples_scatter_around_the_mass_balance_with_the_sites_covariance(monkeypatch):
    monkeypatch.setattr(ion_changes, "TRIAL_COUNT", 400)
    baseline, trials = record_trials(monkeypatch, ORDOVICIAN, [0.1, 0.7])
    for site, fraction in enumerate([0.1, 0.7]):
        logs = np.array([trial_logs[site] for trial_logs, _ in trials])
        assert logs.mean(0) == approx(to_logs(mix_waters(ORDOVICIAN, fraction)), abs=0.015)
        assert np.cov(logs.T) == approx(baseline.covariance[site], abs=0.25 * baseline.covariance.max())


@pytest.mark.parametrize("members_per_trial", [1, 3])
def test_trials_are_spread_over_the_end_members_and_hold_out_their_own(monkeypatch, members_per_trial):
    waters = np.outer(2.0 ** np.arange(members_per_trial * TRIAL_COUNT), GOAF)
    _, trials = record_trials(monkeypatch, waters, [1.0])
    members = [int(np.abs(to_logs(waters) - logs).sum(1).argmin()) for logs, _ in trials]
    assert members == list(range(members_per_trial // 2, len(waters), members_per_trial))
    for member, (_, others) in zip(members, trials, strict=True):
        assert others.tolist() == [*waters[:member].tolist(), *waters[member + 1 :].tolist()]


def test_only_end_member_is_not_held_out(monkeypatch):
    _, trials = record_trials(monkeypatch, GOAF, [0.5])
    assert [others.tolist() for _, others in trials] == [[GOAF]] * TRIAL_COUNT


def test_each_site_needs_its_own_baseline_and_each_source_its_own_contrast():
    assert np.isnan(estimate_fractions([3, 2], GOAF, SANDSTONE)).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize("water", [GOAF, ORDOVICIAN], ids=["goaf", "limestone"])
def test_detectable_fraction_raises_an_alarm_and_a_quarter_of_it_does_not(water):
    fraction = estimate_fractions([3], water)[0, 0]
    mixtures = [to_logs(mix_waters(water, factor * fraction)) for factor in (1, 0.25)]
    logs = np.array([row for mixture in mixtures for row in (*[BASELINE] * 3, mixture)] + [BASELINE] * 3)
    no_flags = np.zeros(logs.shape, dtype=bool)
    segments = [Segment(rows) for rows in np.split(np.arange(11), [4, 8])]
    detector = IonChangeDetector(make_end_members(water), [0], 0.9)
    changes = detector.detect_changes(logs, no_flags, no_flags[:, 0], segments)
    assert changes.levels[[3, 7]].tolist() == [AlarmLevel.HAZARD, AlarmLevel.NONE]
    assert changes.detectable_fractions[-1, 0] == fraction


def test_site_that_lacks_an_ion_has_a_detectable_fraction():
    assert estimate_fractions([3], GOAF, logs=[nan, *BASELINE[1:]]) < 0.5
