"""Compare results with the limits of a permit or standard, in the units that it states."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.core.arrays import Codes, Floats, Ints, Mask, Strings
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.intervals import CensoredInterval, get_concentration_results
from minewater.quality.standard import Limit, StandardLevel
from minewater.reuse.conditions import get_condition_cause
from minewater.reuse.monthly_means import MonthlyMeans, compute_monthly_means, list_averaged_keys
from minewater.reuse.screening import (
    Screening,
    ScreeningStatus,
    compute_required_removal,
    find_unproven_totals,
    get_regulated_interval,
    screen_samples,
)
from minewater.samples.table import Qualifier, Samples

_SIGNIFICANT_DIGITS = 8  # more than a laboratory reports, and few enough to remove floating-point error


@dataclass(frozen=True)
class DisplayLimit:
    """A limit in the standard's own unit. A missing bound is infinite."""

    low: float
    high: float
    unit: str
    basis: str


@dataclass(frozen=True, slots=True)
class LimitComparison:
    """One result that fails or may fail a limit, with bounds `low` and `high` in the limit's unit.

    Both are NaN for a suspected result, which was not measured. `removal` is NaN where removal does not apply. `cause`
    is the code of the reason for an uncertain result, and is empty for a failure. `averaged_count` is the number
    of results in a monthly mean, and 0 for a single result.
    """

    row: int
    key: str
    status: ScreeningStatus
    limit: DisplayLimit
    low: float
    high: float
    qualifier: Qualifier
    calculated: bool
    removal: float
    cause: str
    averaged_count: int = 0


@dataclass(frozen=True, eq=False)
class PermitScope:
    """The samples that a permit covers.

    `points` names each sample's sampling point, and `series` the point whose monthly mean it belongs to.
    `missing_outfalls` are named by the permit but have no sample.
    """

    is_covered: Mask
    points: Strings
    series: Strings
    missing_outfalls: tuple[str, ...] = ()

    def __getitem__(self, rows: Ints) -> PermitScope:
        return PermitScope(self.is_covered[rows], self.points[rows], self.series[rows], self.missing_outfalls)


@dataclass(frozen=True, eq=False)
class _PermitAmounts(AnalyteAmounts):
    """Amounts with no results outside the mask `is_covered`, and with `means` in place of the regulated results."""

    is_covered: Mask
    means: Mapping[str, MonthlyMeans]

    def get_interval(self, key: str, rows: slice = slice(None)) -> CensoredInterval:
        interval = super().get_interval(key, rows)
        return interval if self.is_covered[rows].all() else interval.clear_rows(~self.is_covered[rows])

    def get_interval_or_equivalent(self, key: str, rows: slice = slice(None)) -> CensoredInterval:
        interval = super().get_interval_or_equivalent(key, rows)
        if key not in self.means:
            return interval
        low, high = (
            np.where(interval.has_value, bound[rows], np.nan) for bound in (self.means[key].low, self.means[key].high)
        )
        return replace(interval, low=low, high=high)


@dataclass(frozen=True, eq=False)
class PermitCompliance:
    """The screening of the samples in `scope` against a user-selected standard, with every breach listed.

    Each sample has the status of its monthly mean for the analytes in `means`. That mean is listed once.
    """

    screening: Screening
    scope: PermitScope
    means: Mapping[str, MonthlyMeans]

    @property
    def is_breached(self) -> Mask:
        return np.asarray(self.screening.outcome == ScreeningStatus.FAILS)

    @cached_property
    def breaches(self) -> list[LimitComparison]:
        return self._list_distinct(ScreeningStatus.FAILS)

    @cached_property
    def possible_breaches(self) -> list[LimitComparison]:
        return self._list_distinct(ScreeningStatus.UNCERTAIN, ScreeningStatus.SUSPECTED)

    @cached_property
    def monthly_means(self) -> list[LimitComparison]:
        """Every monthly mean, whatever its status, with the row of its first sample."""
        statuses = (ScreeningStatus.MEETS, ScreeningStatus.UNCERTAIN, ScreeningStatus.FAILS)
        comparisons = self._list_distinct(*statuses) if self.means else []
        return [comparison for comparison in comparisons if comparison.averaged_count]

    def list_monthly_means(self, rows: Ints) -> list[LimitComparison]:
        """Return the monthly means that include a result in `rows`."""
        groups = {
            key: set(means.groups[rows[~np.isnan(means.low[rows])]].tolist()) for key, means in self.means.items()
        }
        return [mean for mean in self.monthly_means if self.means[mean.key].groups[mean.row] in groups[mean.key]]

    def _list_distinct(self, *statuses: ScreeningStatus) -> list[LimitComparison]:
        comparisons = []
        listed_means = set()
        for comparison in list_comparisons(self.screening, *statuses):
            if comparison.key not in self.means or comparison.status == ScreeningStatus.SUSPECTED:
                comparisons.append(comparison)
            elif (mean_id := (comparison.key, self.means[comparison.key].groups[comparison.row])) not in listed_means:
                listed_means.add(mean_id)
                comparisons.append(comparison)
        return comparisons

    @cached_property
    def unmeasured(self) -> dict[str, Mask]:
        """Masks of the covered samples that lack each indicator.

        A calculated value that meets its limit counts as unmeasured.
        """
        screening = self.screening
        false_mask = np.zeros(len(screening.measured_counts), dtype=bool)
        masks = {}
        for key in screening.level.limits:
            statuses = screening.statuses.get(key, np.full(len(false_mask), ScreeningStatus.NOT_MEASURED))
            met_by_calculation = (statuses == ScreeningStatus.MEETS) & screening.calculated.get(key, false_mask)
            rows = np.isin(statuses, (ScreeningStatus.NOT_MEASURED, ScreeningStatus.SUSPECTED)) | met_by_calculation
            rows &= self.scope.is_covered
            if rows.any():
                masks[key] = rows
        return masks


def average_results(amounts: AnalyteAmounts, level: StandardLevel, scope: PermitScope) -> dict[str, MonthlyMeans]:
    """Return the monthly means of the analytes whose limit in `level` applies to one."""
    return {
        key: compute_monthly_means(amounts.get_interval_or_equivalent(key), scope.series, amounts.samples.dates)
        for key in list_averaged_keys(level)
    }


def assess_permit(
    amounts: AnalyteAmounts, level: StandardLevel, scope: PermitScope, means: Mapping[str, MonthlyMeans] | None = None
) -> PermitCompliance:
    """Compare the samples in `scope` with `level`. Pass `means` if `amounts` lacks some samples of their months."""
    means = average_results(amounts, level, scope) if means is None else means
    permit_amounts = _PermitAmounts(amounts.samples, amounts.sums, scope.is_covered, means)
    return PermitCompliance(screen_samples(permit_amounts, level), scope, means)


def to_display_limit(limit: Limit) -> DisplayLimit:
    low, high = convert_to_limit_unit(limit, np.array([limit.low, limit.high])).tolist()
    return DisplayLimit(low, high, limit.unit.name, limit.unit.basis)


def convert_to_limit_unit(limit: Limit, values: Floats) -> Floats:
    """Return `values` in the unit of `limit`, rounded to remove floating-point error."""
    converted = limit.unit.convert_from_canonical(values)
    is_roundable = np.isfinite(converted) & (np.abs(converted) > 1e-30)
    magnitude = np.floor(np.log10(np.abs(np.where(is_roundable, converted, 1))))
    scale = 10.0 ** np.maximum(_SIGNIFICANT_DIGITS - 1 - magnitude, 0)
    return np.asarray(np.round(converted * scale) / scale)


def list_comparisons(
    screening: Screening, *statuses: ScreeningStatus, rows: slice = slice(None)
) -> list[LimitComparison]:
    """Return the results that have one of `statuses`, ordered by sample and then as in the standard."""
    comparisons = []
    for key, codes in screening.statuses.items():
        selected = np.isin(codes[rows], statuses)
        if selected.any():
            comparisons += _compare_analyte(screening, key, rows, selected)
    return sorted(comparisons, key=lambda comparison: comparison.row)


def _compare_analyte(screening: Screening, key: str, rows: slice, selected: Mask) -> list[LimitComparison]:
    limit = screening.level.limits[key]
    display_limit = to_display_limit(limit)
    interval = get_regulated_interval(screening.amounts, screening.level, key, rows)
    statuses = screening.statuses[key][rows]
    is_suspected = statuses == ScreeningStatus.SUSPECTED
    lows = convert_to_limit_unit(limit, np.where(is_suspected, np.nan, interval.low))
    highs = convert_to_limit_unit(limit, np.where(is_suspected, np.nan, interval.high))
    removals = compute_required_removal(key, limit, interval.low)
    qualifiers = resolve_qualifiers(screening.amounts.samples, key, rows, interval)
    means = screening.amounts.means.get(key) if isinstance(screening.amounts, _PermitAmounts) else None
    averaged_counts = np.zeros(len(statuses), np.int64) if means is None else means.counts[rows] * ~is_suspected
    # A mean is censored only if all its results are non-detects.
    is_mean = (averaged_counts > 1) & ~((qualifiers == Qualifier.BELOW) & (interval.low == 0))
    qualifiers[is_mean] = Qualifier.MISSING
    causes = _determine_causes(screening, key, rows, interval, qualifiers, is_mean)
    row_indices = range(len(screening.measured_counts))[rows]
    return [
        LimitComparison(
            row=row_indices[index],
            key=key,
            status=ScreeningStatus(statuses[index]),
            limit=display_limit,
            low=float(lows[index]),
            high=float(highs[index]),
            qualifier=Qualifier(qualifiers[index]),
            calculated=bool(interval.calculated[index] and not is_suspected[index]),
            removal=float(removals[index]),
            cause=causes[index],
            averaged_count=int(averaged_counts[index]),
        )
        for index in np.flatnonzero(selected).tolist()
    ]


def resolve_qualifiers(samples: Samples, key: str, rows: slice, interval: CensoredInterval) -> Codes:
    """Return the reported qualifiers, with UNREADABLE if impossible, and MISSING if calculated or contradictory."""
    results = get_concentration_results(samples, key)
    reported = Qualifier.MISSING if results is None else results.qualifiers[rows]
    conditions = [interval.calculated | interval.contradictory, interval.is_unreadable]
    return np.select(conditions, [Qualifier.MISSING, Qualifier.UNREADABLE], reported).astype(np.int8)


def _determine_causes(
    screening: Screening, key: str, rows: slice, interval: CensoredInterval, qualifiers: Codes, is_mean: Mask
) -> list[str]:
    """Return the first applicable cause code for each row."""
    statuses = screening.statuses[key][rows]
    results = get_concentration_results(screening.amounts.samples, key)
    false_mask = np.zeros(len(screening.measured_counts), dtype=bool)
    open_basis = false_mask if results is None else results.open_basis
    causes = {
        "": statuses == ScreeningStatus.FAILS,
        "related": statuses == ScreeningStatus.SUSPECTED,
        get_condition_cause(screening.level.limits[key]) or "limit_range": screening.conditional.get(key, false_mask)[
            rows
        ],
        "unreadable": interval.is_unreadable,
        "contradictory": interval.contradictory,
        "part_only": find_unproven_totals(screening.amounts, screening.level, key)[rows],
        "mean_range": is_mean,
        "detection_limit": qualifiers == Qualifier.BELOW,
        "above_range": qualifiers == Qualifier.ABOVE,
        "no_basis": open_basis[rows],
        "uranium": screening.with_uranium.get(key, false_mask)[rows],
    }
    return list(np.select(list(causes.values()), list(causes), "calculated_range").tolist())
