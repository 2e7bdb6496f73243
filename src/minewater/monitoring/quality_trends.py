"""Detect worsening trends (with the Holm correction) and class changes, by site and indicator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.ions import MAX_PH
from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.monitoring.series import Series, group_by_site
from minewater.monitoring.trend import (
    ALPHA,
    MIN_TREND_POINTS,
    Allowance,
    TrendTest,
    apply_holm_correction,
    compute_sens_slope,
    count_distinct_times,
    run_trend_test,
)
from minewater.monitoring.trend_regression import DAYS_PER_YEAR
from minewater.quality.grading import CLASS_III, Grades, IndicatorClasses, get_class_three_limit
from minewater.quality.intervals import CensoredInterval

MAX_BASELINE_SAMPLES = 12  # the baseline is the first half of a series, up to this length
INITIAL_CLASS_SAMPLES = 3  # their median class is the site's initial class
RECOVERY_SAMPLES = 3  # length of the recovery period that must precede a relapse
MIN_RELAPSE_CLASSES = 2  # minimum class difference between the recovery period and the relapse
MIN_UNCENSORED_FRACTION = 0.7  # below this, a slope would mostly reflect detection limits
MIN_SLOPE_DAYS = 30


@dataclass(frozen=True)
class IndicatorChange:
    """A trend or class change of one indicator at one site, from `first_row` to `latest_row`.

    `class_before` is the initial class. If the class has changed, it has held since `change_row`, for `run_length`
    samples. `p_value` is that of a worsening trend, and `slope` is Sen's slope, in the indicator's unit per year.
    `allowance` is what the trend test allowed for, or None if the series could not be tested.
    `is_unconfirmed` means that the trend is significant only before the Holm correction.
    `has_improved` means that the latest result is below the median, regardless of the trend.
    """

    site: str
    key: str
    first_row: int
    latest_row: int
    sample_count: int
    class_before: int
    class_now: int
    change_row: int | None
    run_length: int
    is_worsening: bool
    is_unconfirmed: bool
    has_improved: bool
    p_value: float | None
    slope: float | None
    allowance: Allowance | None

    @property
    def has_worse_class(self) -> bool:
        return self.change_row is not None and self.class_now > self.class_before


@dataclass(frozen=True)
class QualityTrends:
    """The `changes`, most severe first, from `test_count` trend tests at `site_count` sites with dated series.

    `unconfirmed` has the series with `is_unconfirmed`, whether or not their class changed, by ascending p-value.
    """

    site_count: int
    test_count: int
    changes: tuple[IndicatorChange, ...]
    notes: tuple[Finding, ...]
    unconfirmed: tuple[IndicatorChange, ...] = ()


@dataclass(frozen=True, eq=False)
class _IndicatorSeries:
    site: str
    key: str
    rows: Ints
    days: Floats


def detect_quality_trends(grades: Grades) -> QualityTrends | None:
    """Return the trends and class changes in `grades`, or None if no site has two dated samples."""
    samples = grades.amounts.samples
    if not samples.has_dates:
        return None
    grouping = group_by_site(samples)
    all_series = [series for series in grouping.series if (~np.isnat(samples.dates[series.rows])).sum() > 1]
    if not all_series:
        return None
    intervals = {key: grades.amounts.get_interval(key) for key in grades.indicators}
    series_list = _build_indicator_series(grades, intervals, all_series)
    tests = [_run_worsening_test(series, intervals[series.key]) for series in series_list]
    p_values = np.array([test.p_value if test else np.nan for test in tests])
    is_tested = ~np.isnan(p_values)
    is_significant = np.zeros(len(series_list), dtype=bool)
    is_significant[is_tested] = apply_holm_correction(p_values[is_tested])

    changes = []
    unconfirmed = []
    for indicator_series, test, is_worsening in zip(series_list, tests, is_significant.tolist(), strict=True):
        class_before, class_now, run_length = _detect_class_change(
            grades.indicators[indicator_series.key], indicator_series.rows
        )
        is_unconfirmed = test is not None and test.p_value <= ALPHA and not is_worsening
        if is_worsening or run_length or is_unconfirmed:
            change = IndicatorChange(
                site=indicator_series.site,
                key=indicator_series.key,
                first_row=int(indicator_series.rows[0]),
                latest_row=int(indicator_series.rows[-1]),
                sample_count=len(indicator_series.rows),
                class_before=class_before,
                class_now=class_now,
                change_row=int(indicator_series.rows[-run_length]) if run_length else None,
                run_length=run_length,
                is_worsening=is_worsening,
                is_unconfirmed=is_unconfirmed,
                has_improved=_has_improved(indicator_series, intervals[indicator_series.key]),
                p_value=test.p_value if test else None,
                slope=_estimate_slope(indicator_series, intervals[indicator_series.key], test),
                allowance=test.allowance if test else None,
            )
            if is_worsening or run_length:
                changes.append(change)
            if is_unconfirmed:
                unconfirmed.append(change)
    changes.sort(key=_get_severity_key)
    unconfirmed.sort(key=lambda change: change.p_value or 0.0)
    allowance_counts = Counter(test.allowance for test in tests if test)
    notes = [
        make_finding("trend.allowance_count", count=count, allowance=make_finding(f"trend.{allowance}"))
        for allowance, count in allowance_counts.most_common()
    ]
    if unconfirmed:
        names = [make_finding("trend.series", site=change.site, analyte=change.key) for change in unconfirmed]
        notes.append(make_finding("trend.unconfirmed", count=len(names), series=names[:MAX_LISTED_ITEMS]))
    notes += [
        note
        for note in grouping.notes
        if note.code not in ("series.no_date", "series.file_order", "series.read_upward")
    ]
    if (is_undated := np.isnat(samples.dates)).any():
        names = samples.names[is_undated][:MAX_LISTED_ITEMS].tolist()
        notes.append(make_finding("course.undated", count=int(is_undated.sum()), samples=names))
    return QualityTrends(len(all_series), int(is_tested.sum()), tuple(changes), tuple(notes), tuple(unconfirmed))


def _build_indicator_series(
    grades: Grades, intervals: dict[str, CensoredInterval], all_series: Sequence[Series]
) -> list[_IndicatorSeries]:
    """Return the series site by site, because consecutive tests at the same dates share their cached matrices."""
    is_dated = ~np.isnat(grades.amounts.samples.dates)
    usable_masks = {
        key: interval.has_value & ~interval.is_unreadable & ~interval.partial & is_dated
        for key, interval in intervals.items()
    }
    series_list = []
    for series in all_series:
        days = series.elapsed_days
        for key, is_usable in usable_masks.items():
            mask = is_usable[series.rows]
            if mask.sum() > 1:
                series_list.append(_IndicatorSeries(series.site, key, series.rows[mask], days[mask]))
    return series_list


def _run_worsening_test(series: _IndicatorSeries, interval: CensoredInterval) -> TrendTest | None:
    """Return the one-sided test for worsening, or None if the series cannot be tested.

    A constant series gives None, so that it does not count in the multiple-testing correction.
    """
    # A non-detect with no detection limit cannot be ranked against other results.
    comparable = ~(interval.no_detection_limit & interval.measured)[series.rows]
    if (
        interval.no_detection_limit[series.rows].any()
        and not (interval.low[series.rows] < interval.high[series.rows]).any()
    ):
        comparable[:] = True  # if no detection limit is reported anywhere, assume that all are equal
    rows = series.rows[comparable]
    days = series.days[comparable]
    low = interval.low[rows]
    high = interval.high[rows]
    if series.key == "pH":  # a deviation in either direction is a worsening
        limit = get_class_three_limit("pH")
        ph = (low + np.minimum(high, MAX_PH)) / 2
        optimal_ph = (limit.low + limit.high) / 2
        low = np.abs(ph - optimal_ph).round(6)
        high = low
    if count_distinct_times(days) < MIN_TREND_POINTS or low.max() <= high.min():
        return None
    return run_trend_test(days, low, high)


def _detect_class_change(indicator: IndicatorClasses, rows: Ints) -> tuple[int, int, int]:
    """Return the class before, the class now, and the run length of the change (0 if there is none)."""
    best = indicator.best[rows]
    worst = indicator.worst[rows]
    baseline_count = min(len(rows) // 2, MAX_BASELINE_SAMPLES)
    initial_count = min(baseline_count, INITIAL_CLASS_SAMPLES)
    initial_best = int(np.sort(best[:initial_count])[initial_count // 2])
    initial_worst = int(np.sort(worst[:initial_count])[initial_count // 2])
    # To ignore results that fluctuate around a limit, the new class must be absent from the baseline.
    is_worse = best > best[:baseline_count].max(initial=initial_worst)
    is_better = worst < worst[:baseline_count].min(initial=initial_best)
    if is_worse[-1]:
        return initial_worst, int(best[-1]), _count_trailing_true(best >= best[-1])
    if (relapse := _detect_relapse(best, worst)) is not None:
        return relapse
    if is_better[-1]:
        return initial_best, int(worst[-1]), _count_trailing_true(worst <= worst[-1])
    return initial_best, int(best[-1]), 0


def _detect_relapse(best: Codes, worst: Codes) -> tuple[int, int, int] | None:
    """As `_detect_class_change`, for a return above class III after a recovery period; None if there is none."""
    class_now = int(best[-1])
    if class_now <= CLASS_III or (best >= class_now).all():
        return None
    run_length = _count_trailing_true(best >= class_now)
    recovery = worst[:-run_length][-RECOVERY_SAMPLES:]
    if len(recovery) < RECOVERY_SAMPLES or recovery.max() > class_now - MIN_RELAPSE_CLASSES:
        return None
    return int(recovery.max()), class_now, run_length


def _count_trailing_true(mask: Mask) -> int:
    return int(np.argmin(mask[::-1]))


def _has_improved(series: _IndicatorSeries, interval: CensoredInterval) -> bool:
    latest = series.rows[-1]
    return series.key != "pH" and bool(interval.high[latest] < np.median(interval.low[series.rows]))


def _estimate_slope(series: _IndicatorSeries, interval: CensoredInterval, test: TrendTest | None) -> float | None:
    low = interval.low[series.rows]
    high = interval.high[series.rows]
    is_number = (low == high) | interval.calculated[series.rows]
    is_number &= ~interval.no_detection_limit[series.rows]
    if (
        len(low) < MIN_TREND_POINTS
        or is_number.mean() < MIN_UNCENSORED_FRACTION
        or np.ptp(series.days) < MIN_SLOPE_DAYS
    ):
        return None
    values = np.where(np.isfinite(high), (low + high) / 2, low)
    if test and series.key != "pH":  # the cycle of pH is fitted to its deviation, not to its value
        values = test.regression.remove_cycle(series.days, values)
    return compute_sens_slope(series.days / DAYS_PER_YEAR, values)


def _get_severity_key(change: IndicatorChange) -> tuple[float, ...]:
    """Return a sort key: deteriorations first, then by worse class, then by stronger evidence."""
    is_worse = change.is_worsening or change.has_worse_class
    return (not is_worse, -change.class_now, not change.has_worse_class, not change.is_worsening, change.p_value or 1.0)
