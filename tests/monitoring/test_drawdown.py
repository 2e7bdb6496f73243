"""The flow and drawdown tests on simulated arrays, with thresholds calculated by hand."""

from math import exp, hypot, log, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm, theilslopes

from minewater.monitoring.drawdown import (
    HeadReference,
    detect_drawdowns,
    find_flow_rises,
    fit_head_reference,
    infer_resolution,
    select_reference,
)


def find_rises(flows, fixed_count=0):
    return find_flow_rises(7.0 * np.arange(len(flows)), np.array(flows, dtype=float), fixed_count)


def fit_reference(days, heads, start_day=None, onset_day=None):
    start_day = days[-1] + 7 if start_day is None else start_day
    onset_day = start_day + 7 if onset_day is None else onset_day
    return fit_head_reference(np.array(days, dtype=float), np.array(heads, dtype=float), start_day, onset_day)


def detect_falls(falls, std=0.0, borehole_count=1, resolution=0.0, days=None, peak_days=(1,), slope=0.0):
    """Test heads that are `falls` below a reference level of 0, whose prediction error is always `std`."""
    reference = HeadReference(np.array([0]), 0.0, 0.0, slope, std, 1e12, 1e12)
    days = np.arange(len(falls) + 1.0) if days is None else np.array([0.0, *days])
    heads = -np.array([0.0, *falls])
    return detect_drawdowns(days, heads, reference, np.array(peak_days), borehole_count, np.full(len(days), resolution))


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (range(0, 201, 10), range(11, 21)),
        ([9, *range(10, 101, 10)], range(1, 11)),
        (range(0, 301, 30), range(5, 11)),
        ([99, 100, 300, 500], range(1, 4)),
        (range(13), range(13)),
        (range(14), range(1, 14, 2)),
        ([0, 1], range(2)),
    ],
    ids=["90-days", "91-days", "six-readings", "400-days", "13-readings", "thinned", "short"],
)
def test_reference_is_recent_and_bounded_in_size(days, expected):
    assert list(select_reference([*days, 9999], len(days))) == list(expected)


NOISY_STD = sqrt((3 * 0.2**2 / 2 + 3 * 0.1**2) / 6)


@pytest.mark.parametrize(
    ("logs", "threshold"),
    [
        ([0], 3.5 * 0.1 * sqrt(2)),
        ([0] * 4, 3.5 * sqrt(3 * 0.1**2 / 6) * sqrt(1 + 1 / 4)),
        ([0] * 12, log(1.3)),
        ([0.1, -0.1, 0.1, -0.1], 3.5 * NOISY_STD * sqrt(1 + 1 / 4)),
        ([0, 0, -3, 0, 0, 0], 3.5 * sqrt((2 * 0.3**2 + 3 * 0.1**2) / 8) * sqrt(1 + 1 / 6)),
        ([1, 0, 0, -1, -1], 3.5 * sqrt((1 + 3 * 0.1**2) / 7) * sqrt(1 + 1 / 5)),
        (
            [-2, 0.15, -0.15, 0.15, -0.15, 0.15],
            3.5 * sqrt((0.3**2 / 2 * (4 + (3 / norm.ppf(0.75)) ** 2) + 3 * 0.1**2) / 8) * sqrt(1 + 1 / 6),
        ),
    ],
    ids=["prior", "steady", "minimum", "noisy", "winsorised", "steps", "noisy-outlier"],
)
def test_rise_must_exceed_the_prediction_limit_of_the_logarithm(logs, threshold):
    flows = [10 * exp(value) - 1 for value in logs]
    assert find_rises([*flows, 10 * exp(0.99 * threshold) - 1], len(logs)) == []
    [rise] = find_rises([*flows, 10 * exp(1.01 * threshold) - 1], len(logs))
    assert (rise.onset, rise.baseline, rise.hold_level) == approx((len(logs), 9, log(10) + threshold / 2), rel=1e-4)


def test_small_flows_and_fixed_baselines_give_no_rise():
    assert find_rises([0.1] * 8 + [0.3]) == []
    assert find_rises([30] * 4 + [90], fixed_count=5) == []
    assert [rise.baseline for rise in find_rises([0] * 8 + [0.5])] == [0]


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        ([90, 90, 30, 30], [(11, 12, 14, [12])]),
        ([34, 36, 90], [(11, 14, 15, [14])]),
        ([31, 90], [(12, 13, 14, [13])]),
        ([90, 100, 200, 220], [(11, 12, 16, [12, 14])]),
        ([90, 200, 210, 30], [(11, 12, 15, [12, 13])]),
        ([90, 36, 33], [(11, 12, 14, [12])]),
        ([90, 25], [(11, 12, 13, [12])]),
        ([90, 22, 90], [(11, 12, 15, [12])]),
        ([90, 9, 9], [(11, 12, 14, [12])]),
        ([90, 30, 90], [(11, 12, 13, [12]), (13, 14, 15, [14])]),
        ([90] * 13 + [300], [(11, 12, 26, [12]), (24, 25, 26, [25])]),
    ],
    ids=str,
)
def test_rise_has_a_start_onset_end_and_peaks(flows, expected):
    assert [(rise.start, rise.onset, rise.end, rise.peaks) for rise in find_rises([30] * 12 + flows)] == expected


@pytest.mark.parametrize(
    ("days", "start_day", "onset_day", "expected"),
    [
        ([0, 1, 2, 3, 4, 10], 10, 11, [0, 1, 2, 3]),
        ([0, 1, 2, 9], 9, 11, [0, 1, 2]),
        ([0, 1, 9, 10, 11], 10, 20, [0, 1, 2, 3]),
        ([0, 10], 10, 10, [0]),
        ([0, 1, 1, 2], 20, 21, [0, 2, 3]),
        ([0, 900], 400, 401, [0]),
        ([0, 900], 401, 402, None),
        ([-900, 0, 900], 5, 6, [1]),
        ([11], 10, 11, None),
    ],
    ids=["lead", "three", "too-few", "same-day", "replicates", "400-days", "stale", "latest-counts", "later"],
)
def test_head_reference_ends_a_week_before_the_rise_if_it_can(days, start_day, onset_day, expected):
    reference = fit_reference(days, np.zeros(len(days)), start_day, onset_day)
    assert (reference and reference.indices.tolist()) == expected


def test_trend_is_robust_and_only_a_decline_is_continued():
    days = [100, 110, 120, 130, 140, 150]
    reference = fit_reference(days, [50, 49, 60, 47, 46, 45])
    assert (reference.slope, reference.level, reference.day) == approx((-0.1, 45, 150))
    assert (reference.interval, reference.span) == (10, 50)
    assert reference.step_std == approx(sqrt((2 * 0.45**2 + 3 * 0.15**2) / 8))
    assert reference.predict_head(np.array([170])) == approx([43])
    rising = fit_reference(days, [40, 42, 44, 46, 48, 47])
    assert rising.predict_head(np.array([170])) == approx([48])


def test_step_error_is_scaled_to_the_median_interval():
    reference = fit_reference([0, 4, 8, 12, 13, 29], [0, 0, 0, 0, 0, 0.4])
    assert reference.step_std == approx(sqrt(((0.4 / sqrt(16 / 4)) ** 2 + 3 * 0.15**2) / 8))


def test_prediction_error_grows_as_a_random_walk_with_uncertain_drift():
    reference = HeadReference(np.arange(3), 100, 0, 0, 0.2, 10, 40)
    assert reference.predict_std(np.array([105, 140])) == approx([0.2 * sqrt(1.125), 0.2 * sqrt(4 * 2)])


def test_two_readings_give_the_latest_level_and_the_prior_error():
    reference = fit_reference([0, 10], [5, 3])
    assert reference.predict_head(np.array([14])) == approx([3])
    assert reference.predict_std(np.array([14])) == approx([hypot(0.15, 0.1 * 4)])
    assert fit_reference([0, 10, 20], [5, 3, 1]).slope == approx(-0.2)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({}, 0.5),
        ({"std": 0.3}, 1.2),
        ({"std": 0.3, "borehole_count": 20}, 0.3 * (4 + log(20) / 2)),
        ({"std": 0.3, "resolution": 3}, 4 * sqrt(0.3**2 + 2 * 3**2 / 12)),
    ],
    ids=["minimum", "noise", "many-boreholes", "rounding"],
)
def test_drawdown_threshold_allows_for_noise_rounding_and_multiple_boreholes(options, threshold):
    assert detect_falls([0.99 * threshold, 1.01 * threshold], **options).is_drawn_down.tolist() == [False, True]


@pytest.mark.parametrize(
    ("falls", "drawn_down", "suspect"),
    [
        ([0.8, 0.45, 0.35, 0.45], [0, 1], []),
        ([0.6, 0.9, 0.35], [0, 1, 2], []),
        ([0.9, 0.6, 0.35], [0, 1, 2], []),
        ([0.3, 0.6, 0, 0.9, 0.4], [1, 3], []),
        ([0.8, -0.7], [0], []),
        ([0.8, -0.9, 0.45], [0, 1, 2], [1]),
        ([2, -3, -4], [0, 1], [1]),
        ([2, 0.2, -3], [0], []),
    ],
    ids=str,
)
def test_drawdown_lasts_until_half_recovered_despite_one_overshoot(falls, drawn_down, suspect):
    test = detect_falls(falls)
    assert [np.flatnonzero(mask).tolist() for mask in (test.is_drawn_down, test.is_suspect)] == [drawn_down, suspect]


def test_each_peak_opens_a_window_of_35_days_at_whose_end_the_trend_stops():
    test = detect_falls([0] * 6, days=[5, 45, 46, 100, 135, 136], peak_days=(10, 100), slope=-1)
    assert test.is_in_window.tolist() == [True, True, False, True, True, False]
    assert test.values.tolist() == [-5, -45, -45, -100, -135, -135]
    assert not detect_falls([9], days=[46], peak_days=(10,)).is_drawn_down.any()


def test_resolution_is_the_coarsest_step_of_all_readings_so_far():
    assert infer_resolution(np.array([3.0, 2.5, 2.3, 3.0, 2.31, 3.0]), (0.5, 0.1)).tolist() == [
        0.5,
        0.5,
        0.1,
        0.1,
        0,
        0,
    ]


def test_trend_is_the_theil_sen_slope():
    days, heads = 7.0 * np.arange(6), [50, 47, 48, 44, 45, 39]
    assert fit_reference(days, heads).slope == approx(theilslopes(heads, days).slope)


def test_level_is_the_median_of_the_last_three_readings():
    reference = fit_reference(7 * np.arange(12), [0] * 9 + [0.3, 0.4, 0.2])
    assert (reference.slope, reference.level) == approx((0, 0.3))
    assert reference.step_std == approx(sqrt((0.3**2 + 0.1**2 + 0.2**2 + 3 * 0.15**2) / 14))
