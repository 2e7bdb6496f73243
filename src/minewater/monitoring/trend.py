"""Trend analysis: the trend test, Sen's slope, the Holm correction, and trends in mixing fractions."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import erfc, sqrt
from typing import Literal

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask
from minewater.monitoring.series import Series
from minewater.monitoring.trend_regression import DAYS_PER_YEAR, TrendRegression, fit_trend_regression

MIN_TREND_POINTS = 4  # with fewer, even a monotonic increase is not significant
MAX_TREND_POINTS = 200  # the test is quadratic, so longer series are subsampled evenly
MAX_EXACT_POINTS = 20  # 20! is the largest factorial that fits in int64
ALPHA = 0.05
MONTH_DAYS = 30.4375
MIN_FRACTION_INCREASE = 0.03  # over the whole series; a smaller change is within the estimation noise
# A record includes one sampling interval after its last result. Both bounds have a tolerance for irregular dates.
MIN_SEASONAL_YEARS = 0.9
MIN_REPEATED_CYCLE_YEARS = 1.9
MAX_MASKING_YEARS = 3.0  # in a longer record, an annual cycle rarely makes an increase look like a decrease
SPIKE_THRESHOLD = 4.0  # in median absolute differences between consecutive results

# What a test allows for besides non-detects: serial correlation alone (no dates, or a record of under one year), or
# also an annual cycle, which a short record (under two years) determines poorly. The values are JSON values.
type Allowance = Literal["serial", "serial_seasonal_short", "serial_seasonal"]


@dataclass(frozen=True, eq=False)
class TrendTest:
    """The one-sided `p_value` of an increasing trend, the `allowance` made in it, and the fitted `regression`."""

    p_value: float
    allowance: Allowance
    regression: TrendRegression


def run_trend_test(days: Floats, low: Floats, high: Floats, *, has_dates: bool = True) -> TrendTest:
    """Test for an increasing trend, allowing for serial correlation, an annual cycle and censoring.

    `days` are ascending, or sample indices if not `has_dates`. Each result is censored to the interval from `low` to
    `high`. The p-value is the larger of two: the regression's, which allows for serial correlation, and the
    Mann-Kendall test's, which assumes no distribution and no value for a non-detect.
    """
    allowance = _select_allowance(days) if has_dates else "serial"
    indices = _select_evenly(len(days))
    days, low, high = days[indices], low[indices], high[indices]
    if count_distinct_times(days) < MIN_TREND_POINTS or low.max() <= high.min():
        return TrendTest(1.0, allowance, TrendRegression(1.0))
    rank_p_value = compute_mann_kendall_p_value(days, low, high)
    if rank_p_value > 0.5 and days[-1] - days[0] > MAX_MASKING_YEARS * DAYS_PER_YEAR:
        return TrendTest(rank_p_value, allowance, TrendRegression(1.0))  # a decrease needs no regression
    values = _remove_spikes(_impute_censored(low, high))
    regression = fit_trend_regression(days, values, is_seasonal=allowance != "serial")
    if regression.cycle_coefficients is not None:
        rank_p_value = compute_mann_kendall_p_value(
            days, regression.remove_cycle(days, low), regression.remove_cycle(days, high)
        )
    return TrendTest(max(regression.p_value, rank_p_value), allowance, regression)


def count_distinct_times(times: Floats) -> int:
    """Return the number of distinct values in the ascending `times`."""
    return int(np.count_nonzero(times[1:] > times[:-1])) + min(len(times), 1)


def _select_allowance(days: Floats) -> Allowance:
    interval_count = max(count_distinct_times(days) - 1, 1)
    record_years = (days[-1] - days[0]) * (1 + 1 / interval_count) / DAYS_PER_YEAR
    if record_years < MIN_SEASONAL_YEARS:
        return "serial"
    return "serial_seasonal_short" if record_years < MIN_REPEATED_CYCLE_YEARS else "serial_seasonal"


def _impute_censored(low: Floats, high: Floats) -> Floats:
    """Return for each result the mean midpoint of the results within its interval, at any time.

    Unlike half the detection limit, this follows the series' own distribution when the limit changes.
    """
    if (low == high).all():
        return low
    midpoints = np.where(np.isfinite(high), (low + high) / 2, low)
    is_within = (low >= low[:, None]) & (high <= high[:, None])
    return np.asarray(is_within @ midpoints / is_within.sum(1))


def _remove_spikes(values: Floats) -> Floats:
    """Return `values` with each isolated outlier, such as a misplaced decimal point, set to its nearer neighbour."""
    differences = np.sort(np.abs(values[1:] - values[:-1]))
    differences = differences[differences > 0]
    if not len(differences):
        return values
    padded = np.concatenate([values[2:3], values, values[-3:-2]])  # an end is compared with its two nearest results
    medians = values.clip(np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:]))
    threshold = SPIKE_THRESHOLD * differences[(len(differences) - 1) // 2]
    return np.where(np.abs(values - medians) > threshold, medians, values)


def compute_mann_kendall_p_value(times: Floats, low: Floats, high: Floats) -> float:
    """Return the one-sided p-value of the Mann-Kendall test for an increase in independent results.

    `times` are ascending, and each result is censored to the interval from `low` to `high`. Results with overlapping
    intervals are tied, so a change of detection limit causes no trend.
    """
    indices = _select_evenly(len(times))
    times = times[indices]
    is_greater = low[indices, None] > high[indices]
    signs = is_greater.astype(np.int64) - is_greater.T
    score = int(signs[times[:, None] > times].sum())
    net_ranks = signs.sum(1)  # count of smaller results minus count of larger results
    if not is_greater.any():
        return 1.0
    is_short = len(times) <= MAX_EXACT_POINTS and (np.diff(times) > 0).all()
    if is_short and np.array_equal(signs, np.sign(net_ranks[:, None] - net_ranks)):
        permutation_counts = _count_permutations_by_inversions(tuple(sorted(Counter(net_ranks.tolist()).values())))
        inversion_count = (int(is_greater.sum()) - score) // 2
        return float(permutation_counts[: inversion_count + 1].sum() / permutation_counts.sum())
    variance = (
        is_greater.sum() + (net_ranks**2).sum()
    ) / 3  # permutation variance; Kendall's formula for ordinary ties
    return erfc((score - 1) / sqrt(2 * variance)) / 2


def compute_sens_slope(times: Floats, values: Floats) -> float:
    """Return Sen's slope (the Theil-Sen estimator): the median pairwise slope, per unit of `times`."""
    indices = _select_evenly(len(times))
    time_deltas = times[indices, None] - times[indices]
    value_deltas = values[indices, None] - values[indices]
    is_later = time_deltas > 0
    return float(np.median(value_deltas[is_later] / time_deltas[is_later]))


def apply_holm_correction(p_values: Floats) -> Mask:
    """Return a mask of the `p_values` significant at a family-wise error rate of `ALPHA` (Holm correction)."""
    order = np.argsort(p_values, kind="stable")
    remaining_counts = np.arange(len(p_values), 0, -1)
    is_significant = np.zeros(len(p_values), dtype=bool)
    is_significant[order] = np.logical_and.accumulate(p_values[order] * remaining_counts <= ALPHA)
    return is_significant


def _select_evenly(count: int) -> Ints:
    if count <= MAX_TREND_POINTS:
        return np.arange(count)
    return np.linspace(0, count - 1, MAX_TREND_POINTS).round().astype(np.int64)


@cache
def _count_permutations_by_inversions(tie_sizes: tuple[int, ...]) -> Ints:
    """Return the number of permutations with 0, 1, 2, ... inversions, for tie groups of `tie_sizes`.

    These are the coefficients of the Gaussian multinomial. Each result multiplies it by
    (1 - q^total) / (1 - q^tied), where `total` counts all results so far and `tied` those in the same group.
    """
    count = sum(tie_sizes)
    coefficients = np.zeros(count * (count - 1) // 2 + 1, dtype=np.int64)
    coefficients[0] = 1
    total = 0
    for size in tie_sizes:
        for tied in range(1, size + 1):
            total += 1
            coefficients[total:] -= coefficients[: len(coefficients) - total].copy()
            for start in range(tied):
                coefficients[start::tied] = coefficients[start::tied].cumsum()
    return coefficients


@dataclass(frozen=True)
class Trend:
    """Sen's `slope` per unit of time, and the `p_value` and `allowance` of its test. The field names are JSON keys."""

    slope: float
    p_value: float
    rising: bool
    allowance: Allowance


@dataclass(frozen=True, eq=False)
class FractionSeries:
    """One site's rows in time order, with each source's trend. `times` are months if `has_dates`, else indices."""

    site: str
    rows: Ints
    times: Floats
    has_dates: bool
    trends: dict[str, Trend]

    @property
    def allowance(self) -> Allowance:
        """The allowance in every source's test, which depends only on `times`."""
        return next(iter(self.trends.values())).allowance


def build_fraction_series(series: Series, sources: tuple[str, ...], fractions: Floats) -> FractionSeries | None:
    """Return the trends of `fractions` (samples, sources) at one site, or None with under `MIN_TREND_POINTS` rows."""
    has_fractions = ~np.isnan(fractions[series.rows]).any(1)
    rows = series.rows[has_fractions]
    if len(rows) < MIN_TREND_POINTS:
        return None
    # With too few distinct timestamps, use the sample order as the time axis.
    has_dates = series.has_dates and len(np.unique(series.timestamps[has_fractions])) >= MIN_TREND_POINTS
    times = series.elapsed_days[has_fractions] / MONTH_DAYS if has_dates else np.arange(len(rows), dtype=float)
    trends = {
        name: estimate_fraction_trend(times, fractions[rows, column], has_dates=has_dates)
        for column, name in enumerate(sources)
    }
    return FractionSeries(series.site, rows, times, has_dates, trends)


def estimate_fraction_trend(times: Floats, fractions: Floats, *, has_dates: bool = False) -> Trend:
    """Return the trend of one source's `fractions`. `times` are months if `has_dates`, else indices."""
    days = times * MONTH_DAYS if has_dates else times
    test = run_trend_test(days, fractions, fractions, has_dates=has_dates)
    # A fraction that stays at zero and then increases has a Sen's slope of zero, so compare the outer thirds.
    third = max(len(fractions) // 3, 1)
    increase = fractions[-third:].mean() - fractions[:third].mean()
    is_rising = bool(test.p_value <= ALPHA and increase >= MIN_FRACTION_INCREASE)
    slope = compute_sens_slope(times, test.regression.remove_cycle(days, fractions))
    return Trend(slope, test.p_value, is_rising, test.allowance)
