"""The trend test, the Mann-Kendall test, Sen's slope and the Holm correction."""

from itertools import permutations

import numpy as np
import pytest
from scipy.stats import kendalltau, theilslopes

from minewater.monitoring.trend import (
    apply_holm_correction,
    compute_mann_kendall_p_value,
    compute_sens_slope,
    estimate_fraction_trend,
    run_trend_test,
)
from minewater.monitoring.trend_regression import fit_trend_regression


def compute_p_value(values):
    values = np.array(values, dtype=float)
    return compute_mann_kendall_p_value(np.arange(len(values)), values, values)


def compute_kendall_s(values):
    return sum(np.sign(later - earlier) for index, earlier in enumerate(values) for later in values[index + 1 :])


@pytest.mark.parametrize(
    "values", [(0, 0, 0, 1), (0, 0, 1, 1, 2), (1, 0, 0, 2, 2, 3), (3, 1, 1, 0, 1, 2), (0, 1, 2, 3)]
)
def test_p_value_of_short_tied_series_matches_permutation_test(values):
    assert compute_p_value(values) == pytest.approx(
        np.mean([compute_kendall_s(order) >= compute_kendall_s(values) for order in permutations(values)])
    )


def test_p_value_and_slope_match_scipy():
    rng = np.random.default_rng(0)
    short_series = rng.normal(size=20) + np.arange(20) / 10
    assert compute_p_value(short_series) == pytest.approx(
        kendalltau(range(20), short_series, alternative="greater", method="exact").pvalue
    )
    tied_series = (rng.normal(size=90) + np.arange(90) / 150).round()
    assert compute_p_value(tied_series) == pytest.approx(
        kendalltau(range(90), tied_series, alternative="greater").pvalue, rel=0.03
    )
    times = np.sort(rng.uniform(size=20))
    assert compute_sens_slope(times, short_series) == pytest.approx(theilslopes(short_series, times).slope)


def test_rising_detection_limit_does_not_inflate_false_positive_rate():
    rng = np.random.default_rng(0)
    limits = np.repeat([0.5, 2.0], 12)
    p_values = []
    for values in rng.lognormal(size=(600, 24)):
        is_censored = values < limits
        p_values.append(
            compute_mann_kendall_p_value(np.arange(24), np.where(is_censored, 0, values), np.maximum(values, limits))
        )
    assert 0.02 < np.mean(np.array(p_values) <= 0.05) < 0.07


def test_holm_correction_matches_manual_calculation():
    # The thresholds are 0.05 / 4, 0.05 / 3 and 0.05 / 2. The step-down stops at 0.03, so 0.04 is not significant.
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.015])).tolist() == [False, True, False, True]


def simulate_autoregression(count, correlation, series_count=300):
    errors = np.random.default_rng(0).normal(size=(count, series_count))
    for index in range(1, count):
        errors[index] = correlation * errors[index - 1] + np.sqrt(1 - correlation**2) * errors[index]
    return errors.T


def compute_rejection_rate(days, all_values):
    return np.mean([run_trend_test(days, values, values).p_value <= 0.05 for values in all_values])


def test_regression_p_value_matches_statsmodels():
    # The expected value averages `statsmodels.api.GLS` over the 27 models, with dense covariance matrices.
    days = np.array([0, 35, 58, 97, 120, 160, 178, 215, 251, 270, 310, 333, 372, 400])
    values = np.array([3.1, 4.6, 5.2, 4.4, 5.9, 5.1, 4.8, 6.3, 6.0, 7.7, 7.1, 8.4, 8.0, 9.6]) - 4
    assert fit_trend_regression(days, values, is_seasonal=True).p_value == pytest.approx(0.0076085, rel=1e-3)


@pytest.mark.parametrize(("count", "correlation"), [(8, 0.8), (26, 0.8), (52, 0), (52, 0.9), (500, 0.9)])
def test_serial_correlation_does_not_inflate_false_positive_rate(count, correlation):
    assert compute_rejection_rate(np.arange(count) * 7.0, 20 + simulate_autoregression(count, correlation)) < 0.08


def test_one_annual_cycle_is_not_trend():
    days = np.arange(12) * 30.4
    assert compute_rejection_rate(days, 20 + simulate_autoregression(12, 0) - 8 * np.sin(days / 58.1)) < 0.05


def test_trend_and_slope_are_recovered_under_annual_cycle():
    months = np.arange(24.0)
    fractions = 0.3 + 0.005 * months + 0.15 * np.sin(np.pi * months / 6) + 0.003 * simulate_autoregression(24, 0, 1)[0]
    assert compute_mann_kendall_p_value(months, fractions, fractions) > 0.3
    trend = estimate_fraction_trend(months, fractions, has_dates=True)
    assert trend.p_value < 0.01
    assert trend.slope == pytest.approx(0.005, rel=0.1)


@pytest.mark.parametrize("count", [6, 8, 12])
def test_steady_quarterly_increase_is_detected(count):
    all_values = np.linspace(180, 300, count) + 10 * simulate_autoregression(count, 0, 100)
    assert compute_rejection_rate(np.arange(count) * 91.0, all_values) > 0.95


@pytest.mark.parametrize("index", [0, 4, 11])
@pytest.mark.parametrize("factor", [0.1, 10])
def test_misplaced_decimal_point_does_not_mask_trend(index, factor):
    values = np.linspace(180, 300, 12) + 3 * simulate_autoregression(12, 0, 1)[0]
    values[index] *= factor
    assert run_trend_test(np.arange(12) * 91.0, values, values).p_value < 0.01


def test_increase_over_decades_is_not_attributed_to_serial_correlation():
    values = np.linspace(15, 35, 20) + 2 * simulate_autoregression(20, 0, 1)[0]
    assert run_trend_test(np.arange(20) * 365.0, values, values).p_value < 1e-4


def test_p_value_is_never_below_that_of_exact_permutation_test():
    values = np.arange(1.0, 5)
    assert run_trend_test(values * 30, values, values).p_value == pytest.approx(1 / 24)


@pytest.mark.parametrize(
    ("count", "interval", "expected"),
    [(9, 30, "serial"), (4, 91, "serial_seasonal_short"), (7, 91, "serial_seasonal_short"), (8, 91, "serial_seasonal")],
)
def test_allowance_depends_on_record_length(count, interval, expected):
    values = np.arange(float(count))
    assert run_trend_test(values * interval, values, values).allowance == expected
    assert run_trend_test(values * interval, values, values, has_dates=False).allowance == "serial"


@pytest.mark.parametrize(
    "days",
    [np.repeat(np.arange(6.0), 2), np.r_[np.arange(11) / 86_400, 30_000], np.r_[0, 30_000 + np.arange(11) / 86_400]],
    ids=["duplicates", "late_outlier", "early_outlier"],
)
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_extreme_dates_and_magnitudes_give_valid_p_value(days, scale):
    for values in (np.arange(12.0), np.r_[np.zeros(11), 1], np.tile([1.0, 2.0], 6)):
        assert 0 <= run_trend_test(days, scale * values, scale * values).p_value <= 1
