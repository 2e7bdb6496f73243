"""Monthly means of censored results, for limits that apply to a mean."""

from dataclasses import dataclass

import numpy as np

from minewater.core.analytes import REUSE_INDICES
from minewater.core.arrays import Dates, Floats, Ints, Strings, factorize_strings, find_unique_rows
from minewater.quality.intervals import CensoredInterval
from minewater.quality.standard import StandardLevel


@dataclass(frozen=True, eq=False)
class MonthlyMeans:
    """For each sample, the bounds of one analyte's mean at its sampling point in its calendar month.

    `groups` numbers the combinations of point and month, and `counts` has the number of results in the mean. The bounds
    are NaN for a sample without a result.
    """

    groups: Ints
    counts: Ints
    low: Floats
    high: Floats

    def __getitem__(self, rows: Ints) -> MonthlyMeans:
        return MonthlyMeans(self.groups[rows], self.counts[rows], self.low[rows], self.high[rows])


def list_averaged_keys(level: StandardLevel) -> list[str]:
    """Return the analytes whose limit in `level` applies to a monthly mean.

    A limit on pH or on an index, and "must not be detected", apply to every sample even in a level of monthly means.
    """
    if not level.is_monthly_mean:
        return []
    return [key for key, limit in level.limits.items() if key not in ("pH", *REUSE_INDICES) and limit.high != 0]


def compute_monthly_means(interval: CensoredInterval, points: Strings, dates: Dates) -> MonthlyMeans:
    """Return the mean of the daily means of `interval`, by sampling point and calendar month.

    Daily means keep replicates from outweighing other days. An undated sample is a group of its own. A partial sum is
    only a lower bound, so it is compared on its own too.
    """
    is_pooled = ~np.isnat(dates) & ~interval.partial
    point_codes = np.where(is_pooled, factorize_strings(points)[1], -1 - np.arange(len(points)))
    _, months = find_unique_rows(np.column_stack([point_codes, dates.astype("datetime64[M]").astype(np.int64)]))
    _, days = find_unique_rows(np.column_stack([point_codes, dates.astype("datetime64[D]").astype(np.int64)]))
    has_value = interval.has_value
    weights = has_value / np.bincount(days, has_value)[days].clip(1)
    day_counts = np.bincount(months, weights).round().clip(1)

    def compute_mean(values: Floats) -> Floats:
        totals = np.bincount(months, weights * np.where(has_value, values, 0))
        return np.where(has_value, (totals / day_counts)[months], np.nan)

    counts = np.bincount(months, has_value).astype(np.int64)[months]
    return MonthlyMeans(months, counts, compute_mean(interval.low), compute_mean(interval.high))
