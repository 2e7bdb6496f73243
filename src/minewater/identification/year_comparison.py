"""Compare each source's chemistry between years."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.statistics import (
    MIN_SEPARATION_AUC,
    compute_critical_auc,
    measure_separation,
    summarize_results,
)
from minewater.core.arrays import Floats, Ints
from minewater.identification.description import YearRange, compute_years, get_measured_bounds, select_first_per_site
from minewater.identification.ledger_record import MIN_TRACER_RESULTS
from minewater.samples.table import Results, Samples

MAX_PERIODS = 6
PERIOD_LENGTHS_YEARS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


@dataclass(frozen=True)
class IndicatorChange:
    """A significant difference between two periods. A median is NaN if too many results are censored."""

    indicator: str
    is_higher: bool
    earlier_median: float
    later_median: float
    separation: float


@dataclass(frozen=True)
class PeriodComparison:
    """The earlier against the later years of one source, with one sample from each site in each period.

    `is_tested` is False if no indicator has enough sites in both to reach the corrected significance level.
    `shared_sites` counts the sites sampled in both.
    """

    source: str
    earlier: YearRange
    later: YearRange
    earlier_sites: int
    later_sites: int
    shared_sites: int
    is_tested: bool
    changes: tuple[IndicatorChange, ...]


def split_into_periods(samples: Samples) -> dict[YearRange, Ints]:
    """Return the dated rows by period: single years if there are few, or else the shortest round periods that fit."""
    years = compute_years(samples)
    rows = np.flatnonzero(~np.isnat(samples.dates))
    length = next(length for length in PERIOD_LENGTHS_YEARS if len(np.unique(years[rows] // length)) <= MAX_PERIODS)
    bins = years[rows] // length
    groups = [rows[bins == index] for index in np.unique(bins)]
    return {_get_year_range(years[group]): group for group in groups}


def compare_periods(
    samples: Samples, analytes: Mapping[str, Results], rows_by_source: Mapping[str, Ints]
) -> list[PeriodComparison]:
    """Compare the two halves of each source that was sampled in several years, by Mann-Whitney tests.

    The Bonferroni correction covers every test of every source. The split depends on the dates alone.
    """
    years = compute_years(samples)
    bounds = {key: get_measured_bounds(results) for key, results in analytes.items()}
    halves = {
        source: split
        for source, rows in rows_by_source.items()
        if (split := _split_at_median_year(rows[~np.isnat(samples.dates[rows])], years))
    }
    site_rows = {
        source: [select_first_per_site(samples, rows[np.argsort(samples.dates[rows], kind="stable")]) for rows in split]
        for source, split in halves.items()
    }
    tested_keys = {
        source: [
            key for key in bounds if min(_count_results(bounds[key][rows]) for rows in split) >= MIN_TRACER_RESULTS
        ]
        for source, split in site_rows.items()
    }
    test_count = sum(map(len, tested_keys.values()))

    comparisons = []
    for source, (earlier, later) in site_rows.items():
        testable_keys = [
            key
            for key in tested_keys[source]
            if compute_critical_auc(
                _count_results(bounds[key][earlier]), _count_results(bounds[key][later]), test_count
            )
            < 1
        ]
        changes = []
        for key in testable_keys:
            test = measure_separation(bounds[key][later], bounds[key][earlier], test_count, MIN_TRACER_RESULTS)
            if test and test.is_significant and test.auc >= MIN_SEPARATION_AUC:
                summaries = [summarize_results(analytes[key][rows]) for rows in (earlier, later)]
                earlier_median, later_median = (summary.median if summary else np.nan for summary in summaries)
                changes.append(IndicatorChange(key, test.is_first_higher, earlier_median, later_median, test.auc))
        comparisons.append(
            PeriodComparison(
                source=source,
                earlier=_get_year_range(years[halves[source][0]]),
                later=_get_year_range(years[halves[source][1]]),
                earlier_sites=len(earlier),
                later_sites=len(later),
                shared_sites=len(set(samples.sites[earlier].tolist()) & set(samples.sites[later].tolist()) - {""}),
                is_tested=bool(testable_keys),
                changes=tuple(sorted(changes, key=lambda change: -change.separation)),
            )
        )
    return comparisons


def _split_at_median_year(rows: Ints, years: Ints) -> tuple[Ints, Ints] | None:
    """Return the earlier and later `rows`, as equal in number as whole years allow, or None if they span one year."""
    distinct_years, counts = np.unique(years[rows], return_counts=True)
    if len(distinct_years) < 2:
        return None
    last_earlier_year = distinct_years[np.abs(counts.cumsum()[:-1] - len(rows) / 2).argmin()]
    return rows[years[rows] <= last_earlier_year], rows[years[rows] > last_earlier_year]


def _count_results(bounds: Floats) -> int:
    return int((~np.isnan(bounds[:, 0])).sum())


def _get_year_range(years: Ints) -> YearRange:
    return int(years.min()), int(years.max())
