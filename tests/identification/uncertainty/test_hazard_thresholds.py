"""The thresholds that turn scores into hazard levels, on scores chosen by hand."""

from math import exp, inf, log, nan, sqrt

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from minewater.identification.classification import Hazard
from minewater.identification.uncertainty.hazard_evidence import (
    CALIBRATION_FRACTIONS,
    HazardCalibration,
    HeldOutSamples,
    PredictionLimits,
    RatioCalibration,
    compute_indication_threshold,
    fit_prediction_limits,
    fit_ratio_calibration,
)


def make_calibration(intercept=0.0, held_out=None):
    """Return a calibration in which the lower prediction limit of the logit rises from -8 to 0 with the fraction."""
    ones = np.ones(len(CALIBRATION_FRACTIONS))
    limits = PredictionLimits(8 * CALIBRATION_FRACTIONS - 8, 0 * ones, ones, 0 * ones)
    return HazardCalibration(limits, RatioCalibration(intercept, 1, 0.01, 100), held_out, 0.1)


def invert_bound(fraction):
    return 1 / (1 + exp(8 - 8 * fraction))


@pytest.mark.parametrize(
    ("level", "ratio", "expected"),
    [
        ("indicated", 2, "supports"),
        ("indicated", 1.5, "leans"),
        ("indicated", 0.9, "neutral"),
        ("possible", 2, "leans"),
        ("possible", 1.9, "neutral"),
        ("possible", 0.55, "neutral"),
        ("possible", 0.5, "opposes"),
        ("unlikely", 0.9, "opposes"),
        ("possible", None, None),
    ],
)
def test_direction_needs_a_factor_of_two_or_a_decided_level(level, ratio, expected):
    assert Hazard(level, 1, ratio).direction == expected


@pytest.mark.parametrize(
    ("ratio", "calibrated", "expected"),
    [(1.9, 1.9, []), (2.1, 1.1, [0]), (2.1, 0.9, []), (9, 2.9, [0]), (1.5, 3.1, [0, 1])],
)
def test_likeliest_source_needs_less_support_than_another(ratio, calibrated, expected):
    is_supported = make_calibration(log(calibrated / ratio)).is_supported(np.log([ratio] * 2), np.array([True, False]))
    assert np.flatnonzero(is_supported).tolist() == expected


@pytest.mark.parametrize(("fraction", "expected"), [(0.301, 0.31), (0.3, 0.3), (0.3001, 0.31), (0.01, 0.1)])
def test_upper_bound_is_rounded_up_to_a_whole_percentage(fraction, expected):
    assert make_calibration().compute_upper_bounds(np.array([invert_bound(fraction)]), 0.95) == approx([expected])


@pytest.mark.parametrize(("bound", "ratio", "expected"), [(0.49, 0.9, False), (0.5, 0.9, True), (0.2, 1.1, True)])
def test_exclusion_needs_both_a_bound_below_half_and_opposing_evidence(bound, ratio, expected):
    assert make_calibration().may_be_dominant(np.array([invert_bound(bound)]), np.log([ratio]), 0.95) == [expected]


def test_indication_threshold_is_set_by_the_other_sources_alone():
    is_source = np.arange(25) >= 19
    held_out = HeldOutSamples(is_source, is_source, np.ones(25), np.full(25, nan), np.arange(25.0))
    calibration = make_calibration(held_out=held_out)
    assert calibration.indication_threshold == approx(17)  # the 18th of 19 scores, as 0.9 × 20 = 18
    assert calibration.is_indicated(np.array([16.9, 17.1]), np.zeros(2, dtype=bool)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([3], inf),
        ([1, 3], 2 + stats.t.ppf(0.9, 1) * sqrt(2) * sqrt(1 + 1 / 2)),
        ([1, 2, 6], 3 + stats.t.ppf(0.9, 2) * sqrt(7) * sqrt(1 + 1 / 3)),
        ([0] * 7 + [8], 8),
    ],
    ids=["one-site", "two-sites", "three-sites", "outlier"],
)
def test_threshold_of_few_sites_is_the_normal_prediction_limit(scores, expected):
    weights = np.ones(len(scores))
    assert compute_indication_threshold(np.array(scores, float), weights, weights > 0, 0.1) == approx(expected)


def test_unsupported_scores_are_no_false_alarms():
    scores = np.arange(19.0)
    assert compute_indication_threshold(scores, np.ones(19), scores < 10, 0.1) == approx(8)


def test_prediction_limits_combine_both_variances_by_satterthwaite():
    limits = fit_prediction_limits(np.array([[-4.0, -2, -1, 1, 2, 4]]), np.repeat([7, 8, 9], 2), 5)
    between, within = 6 * 4 / 2, 1 * 6 / 4
    assert (limits.means[0], limits.sample_stds[0], limits.stds[0]) == approx((0, sqrt(7), sqrt(between + within)))
    assert limits.degrees_of_freedom == approx([(between + within) ** 2 / (between**2 / 2 + within**2 / 4)])


def test_separated_scores_give_the_smoothed_ratio_of_the_smaller_class():
    calibration = fit_ratio_calibration(np.full(6, 9.0), np.full(4, -1.0), 3, 50)
    assert calibration.compute_ratios(np.array([9.0, 4.0, -1.0])) == approx([9, 1, 1 / 9], rel=1e-6)
