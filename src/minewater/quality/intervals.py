"""Interval bounds of censored results, and their comparison with a limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.core.analytes import PERCENT, get_analyte
from minewater.core.arrays import Floats, Mask
from minewater.quality.standard import Limit
from minewater.samples.fractions import DISSOLVED_PREFERRED_KEYS
from minewater.samples.table import Qualifier, Results, Samples

_RELATIVE_TOLERANCE = 1e-12  # relative; covers floating-point error in unit conversion
# Lowest detection limit of the standard microbiological methods, by unit. Five negative 10 mL tubes read "<2.2".
_MICROBIAL_DETECTION_LIMITS = {"MPN/100mL": 2.2, "MPN/L": 22.0, "CFU/mL": 1.0, "count/10L": 5.0}


@dataclass(frozen=True, eq=False)
class CensoredInterval:
    """Bounds `low` and `high` of one analyte in every sample. Both are NaN where there is no result.

    `partial` marks sums with a missing term, which can prove a failure but never a pass. `no_detection_limit` marks
    intervals based on a non-detect with no detection limit, which counts as 0. `contradictory` marks intervals that
    cover two inconsistent results for one sample.
    """

    low: Floats
    high: Floats
    measured: Mask
    calculated: Mask
    partial: Mask
    no_detection_limit: Mask
    contradictory: Mask

    def __getitem__(self, rows: slice) -> CensoredInterval:
        return CensoredInterval(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def has_value(self) -> Mask:
        return ~np.isnan(self.low)

    @property
    def is_unreadable(self) -> Mask:
        """Mask of the samples that have a result whose magnitude is unknown."""
        return np.isinf(self.high) & ~self.measured & ~self.partial

    def replace_rows(self, rows: Mask, other: CensoredInterval) -> CensoredInterval:
        """Return this interval with `rows` taken from `other`."""
        if not rows.any():
            return self
        return CensoredInterval(
            **{name: np.where(rows, getattr(other, name), column) for name, column in vars(self).items()}
        )

    def clear_rows(self, rows: Mask) -> CensoredInterval:
        return self.replace_rows(rows, make_missing_interval(len(rows)))

    def extend_to_include(self, other: CensoredInterval, rows: Mask) -> CensoredInterval:
        """Return a copy, widened in `rows` to include `other` where both have a value and do not overlap."""
        rows = rows & ((other.low > self.high) | (other.high < self.low))
        low = np.where(rows, np.minimum(self.low, other.low), self.low)
        high = np.where(rows, np.maximum(self.high, other.high), self.high)
        return replace(self, low=low, high=high, contradictory=self.contradictory | rows)

    def mark_partial(self, rows: Mask) -> CensoredInterval:
        """Return a copy whose `rows` are marked as partial sums, with an infinite upper bound."""
        rows = rows & self.has_value
        return replace(self, high=np.where(rows, inf, self.high), partial=self.partial | rows)


def make_missing_interval(row_count: int) -> CensoredInterval:
    nan_values = np.broadcast_to(np.nan, row_count)
    false_mask = np.zeros(row_count, dtype=bool)
    return CensoredInterval(
        nan_values,
        nan_values,
        measured=false_mask,
        calculated=false_mask,
        partial=false_mask,
        no_detection_limit=false_mask,
        contradictory=false_mask,
    )


def get_concentration_results(samples: Samples, key: str) -> Results | None:
    """Return the results of analyte `key`, or None if it is absent or in meq%, to which no limit applies."""
    results = samples.results.get(key)
    if results is None or results.unit == PERCENT:
        return None
    return results


def get_reported_interval(samples: Samples, key: str, rows: slice = slice(None)) -> CensoredInterval:
    """Return the reported interval of `key`, covering any second result and, for a major ion, its total."""
    results = get_concentration_results(samples, key)
    if results is None:
        return make_missing_interval(len(range(len(samples))[rows]))
    interval = _convert_to_interval(results[rows])
    total = samples.fractions[key][0] if key in samples.fractions and key in DISSOLVED_PREFERRED_KEYS else None
    for other in filter(None, (results.alternative, total)):
        other_interval = _convert_to_interval(other[rows])
        interval = interval.extend_to_include(other_interval, other_interval.measured)
    return interval


def _convert_to_interval(results: Results) -> CensoredInterval:
    """Return the bounds of `results`. An impossible value, like an unreadable one, spans 0 to infinity."""
    no_detection_limit = (results.qualifiers == Qualifier.BELOW) & np.isnan(results.values)
    is_invalid = find_impossible_values(results)
    if results.key == "pH":
        is_invalid = is_invalid | no_detection_limit  # pH cannot be a non-detect
    low, high = results.get_bounds()
    low[is_invalid] = 0
    high[is_invalid] = inf
    return replace(
        make_missing_interval(len(low)),
        low=low,
        high=high,
        measured=results.is_measured & ~is_invalid,
        no_detection_limit=no_detection_limit & ~is_invalid,
    )


def sum_intervals(parts: Mapping[str, CensoredInterval], weights: Mapping[str, float]) -> CensoredInterval:
    """Return the weighted sum of the `parts` named in `weights`: partial if any is missing, NaN if all are."""
    intervals = [parts[key] for key in weights]
    low = np.zeros(len(intervals[0].low))
    high = np.zeros(len(low))
    for interval, weight in zip(intervals, weights.values(), strict=True):
        low += weight * np.where(interval.has_value, interval.low, 0)
        high += weight * np.where(interval.has_value, interval.high, inf)
    has_value = combine_masks([interval.has_value for interval in intervals])
    return CensoredInterval(
        low=np.where(has_value, low, np.nan),
        high=np.where(has_value, high, np.nan),
        measured=np.zeros(len(low), dtype=bool),
        calculated=has_value,
        partial=has_value & combine_masks([~interval.has_value for interval in intervals]),
        no_detection_limit=combine_masks([interval.no_detection_limit for interval in intervals]),
        contradictory=combine_masks([interval.contradictory for interval in intervals]),
    )


def combine_masks(masks: Sequence[Mask]) -> Mask:
    """Return the element-wise logical OR of `masks`."""
    return np.asarray(np.logical_or.reduce(masks))


def can_meet_limit(limit: Limit, interval: CensoredInterval) -> Mask:
    """Return a mask of the rows where some value in `interval` meets `limit`."""
    return np.asarray((interval.low <= add_tolerance(limit.high)) & (interval.high >= subtract_tolerance(limit.low)))


def is_within_limit(limit: Limit, interval: CensoredInterval) -> Mask:
    """Return a mask of the rows where every value in `interval` meets `limit`."""
    return np.asarray((interval.high <= add_tolerance(limit.high)) & (interval.low >= subtract_tolerance(limit.low)))


def add_tolerance(bound: float) -> float:
    return bound + abs(bound) * _RELATIVE_TOLERANCE


def subtract_tolerance(bound: float) -> float:
    return bound - abs(bound) * _RELATIVE_TOLERANCE


def get_max_detection_limit(key: str, class_limits: Sequence[Limit]) -> float:
    """Return the highest detection limit at which a non-detect of analyte `key` meets "must not be detected".

    `class_limits` is empty for an analyte with no class. The analytical method of a chemical is unknown, so only a
    detection limit too high to demonstrate class III is rejected.
    """
    unit = get_analyte(key).unit
    if unit in _MICROBIAL_DETECTION_LIMITS:
        return _MICROBIAL_DETECTION_LIMITS[unit]
    if not class_limits:
        return inf
    class_i, class_ii, class_iii, _ = class_limits
    if class_i.high == 0:  # class I is "not detected", by any method sensitive enough for class II
        return class_ii.high
    return class_iii.high


def set_non_detects_to_zero(interval: CensoredInterval, max_detection_limit: float) -> CensoredInterval:
    """Return `interval` with each non-detect whose detection limit is at most `max_detection_limit` set to 0."""
    is_absent = interval.measured & (interval.low == 0) & (interval.high <= add_tolerance(max_detection_limit))
    return replace(interval, high=np.where(is_absent, 0, interval.high))
