"""Assess each sampling point's results against its limits: standard indices, statistics and loads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS, PERCENT, PRESENCE, get_analyte, load_analytes
from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.monitoring.point_types import DISCHARGE_TYPES, PointType
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.intervals import get_reported_interval
from minewater.quality.standard import Limit, LimitUnit, StandardLevel, is_bundled_level
from minewater.quality.standard_index import compute_standard_indices
from minewater.reuse.compliance import (
    DisplayLimit,
    LimitComparison,
    PermitCompliance,
    assess_permit,
    convert_to_limit_unit,
    resolve_qualifiers,
    to_display_limit,
)
from minewater.reuse.monthly_means import compute_monthly_means
from minewater.reuse.screening import Screening, ScreeningStatus, get_regulated_interval
from minewater.samples.table import Qualifier

NON_DETECT_FRACTION = 0.5  # of the detection limit, in means and loads
HOURS_PER_DAY = 24
GRAMS_PER_KILOGRAM = 1e3
KILOGRAMS_PER_TONNE = 1e3
# Loads are reported for the limited analytes, and for these even without a limit.
_LOAD_KEYS = ("COD", "NH4-N", "TN", "TP", "SS", "TDS", "total_salt")
_LEADING_KEYS = (
    *("temperature", "pH", "DO", "SS", "COD", "CODMn", "BOD5", "NH4-N", "TN", "TP", "petroleum"),
    *("hardness", "TDS", "total_salt", "SO4", "Cl", "F", "Fe", "Mn"),
)
_NON_POLLUTANT_KEYS = ("DO", "alkalinity", "hardness")


@dataclass(frozen=True)
class ComplianceCounts:
    """Numbers of comparisons with a limit, by outcome."""

    meets: int = 0
    fails: int = 0
    uncertain: int = 0

    def __add__(self, other: ComplianceCounts) -> ComplianceCounts:
        return ComplianceCounts(self.meets + other.meets, self.fails + other.fails, self.uncertain + other.uncertain)

    @property
    def total(self) -> int:
        return self.meets + self.fails + self.uncertain

    @property
    def rate(self) -> float:
        """The fraction of the conclusive comparisons that meet their limit, or NaN if there are none."""
        return self.meets / (self.meets + self.fails) if self.meets + self.fails else np.nan


def count_statuses(statuses: Sequence[int]) -> ComplianceCounts:
    outcomes = (ScreeningStatus.MEETS, ScreeningStatus.FAILS, ScreeningStatus.UNCERTAIN)
    return ComplianceCounts(*map(statuses.count, outcomes))


@dataclass(frozen=True, eq=False)
class AnalyteSeries:
    """The results of one analyte in `rows`, in the unit of `limit`, whose bounds are infinite if no limit applies.

    `low` and `high` bound each result. `values` has a non-detect at half its detection limit and ">x" at x, and is NaN
    for an unreadable result. `indices` is NaN for a non-detect. `is_reported` is false for a value that was only
    calculated from other analytes.
    """

    key: str
    limit: Limit
    rows: Ints
    low: Floats
    high: Floats
    values: Floats
    indices: Floats
    qualifiers: Codes
    calculated: Mask
    is_reported: Mask
    statuses: Codes

    def __getitem__(self, positions: Ints | Mask) -> AnalyteSeries:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self, **{name: value[positions] for name, value in arrays.items() if name not in ("key", "limit")}
        )

    @cached_property
    def display_limit(self) -> DisplayLimit:
        return to_display_limit(self.limit)

    @property
    def has_limit(self) -> bool:
        return (self.limit.low, self.limit.high) != (-inf, inf)

    @property
    def is_undetected(self) -> bool:
        return bool((self.qualifiers == Qualifier.BELOW).all())

    @property
    def is_lower_bound(self) -> bool:
        """Whether the mean is a lower bound, because a result is above the method's range or is a calculated range."""
        return bool(((self.qualifiers == Qualifier.ABOVE) | (self.calculated & (self.low < self.high))).any())

    @property
    def mean(self) -> float:
        """The arithmetic mean. NaN for pH, which is a logarithm, and if there is no detected numeric result."""
        values = self.values[~np.isnan(self.values)]
        if self.key == "pH" or get_analyte(self.key).unit == PRESENCE or self.is_undetected or not len(values):
            return np.nan
        return float(values.mean())

    @property
    def max_index(self) -> float:
        return float(np.fmax.reduce(self.indices, initial=np.nan))

    @property
    def counts(self) -> ComplianceCounts:
        return count_statuses(self.statuses.tolist())

    def get_comparison(self, position: int) -> LimitComparison:
        return LimitComparison(
            row=int(self.rows[position]),
            key=self.key,
            status=ScreeningStatus(self.statuses[position]),
            limit=self.display_limit,
            low=float(self.low[position]),
            high=float(self.high[position]),
            qualifier=Qualifier(self.qualifiers[position]),
            calculated=bool(self.calculated[position]),
            removal=np.nan,
            cause="",
        )

    def find_extremes(self) -> list[int]:
        """Return the positions of the lowest and the highest result, or [] if none is numeric."""
        values = np.where(self.qualifiers == Qualifier.BELOW, -inf, self.values)
        return [] if np.isnan(values).all() else [int(np.nanargmin(values)), int(np.nanargmax(values))]


@dataclass(frozen=True)
class LimitExceedance:
    """A result or monthly mean that fails its limit."""

    comparison: LimitComparison

    @property
    def multiple(self) -> float:
        """The excess as a multiple of the limit (超标倍数). NaN for pH, a minimum and "must not be detected"."""
        value, limit = self.comparison.low, self.comparison.limit.high
        is_defined = value > limit > 0 and not get_analyte(self.comparison.key).is_signed
        return value / limit - 1 if is_defined else np.nan


@dataclass(frozen=True)
class Load:
    """The discharge of one analyte: its flow-weighted `concentration` in mg/L, at a mean `flow` in m³/h."""

    key: str
    concentration: float
    flow: float
    day_count: int | None
    is_lower_bound: bool

    @property
    def daily_kilograms(self) -> float:
        return self.concentration * self.flow * HOURS_PER_DAY / GRAMS_PER_KILOGRAM

    @property
    def total_tonnes(self) -> float:
        """The load over `day_count` days of continuous discharge, or NaN without a period."""
        return np.nan if self.day_count is None else self.daily_kilograms * self.day_count / KILOGRAMS_PER_TONNE


@dataclass(frozen=True, eq=False)
class PointAssessment:
    """The samples of one sampling point in `rows`, oldest first, against its `levels`.

    `is_default` is whether the levels follow from the point's type. `columns` has each analyte in every sample of the
    table, so `select_series` can also return the point's history. `monthly_means` has one comparison for each analyte
    and month. Calculated values are in no series or count. `calculated_breaches` has those that fail or span a limit.
    """

    name: str
    point_type: PointType
    levels: tuple[StandardLevel, ...]
    is_default: bool
    rows: Ints
    columns: Mapping[str, AnalyteSeries]
    monthly_limits: Mapping[str, Limit]
    monthly_means: tuple[LimitComparison, ...]
    calculated_breaches: tuple[LimitComparison, ...]

    @cached_property
    def series(self) -> dict[str, AnalyteSeries]:
        return self.select_series(self.rows)

    def select_series(self, rows: Ints) -> dict[str, AnalyteSeries]:
        """Return the analytes that have a reported result in `rows`."""
        rows_by_key = {
            key: rows[column.is_reported[rows] & ~np.isnan(column.low[rows])] for key, column in self.columns.items()
        }
        return {key: self.columns[key][measured] for key, measured in rows_by_key.items() if len(measured)}

    @cached_property
    def counts_by_key(self) -> dict[str, ComplianceCounts]:
        """The outcomes of each analyte's single results and monthly means together."""
        return {
            key: series.counts + count_statuses([mean.status for mean in self.monthly_means if mean.key == key])
            for key, series in self.series.items()
        }

    @property
    def counts(self) -> ComplianceCounts:
        return sum(self.counts_by_key.values(), ComplianceCounts())

    @cached_property
    def exceedances(self) -> list[LimitExceedance]:
        comparisons = [
            series.get_comparison(position)
            for series in self.series.values()
            for position in np.flatnonzero(series.statuses == ScreeningStatus.FAILS).tolist()
        ]
        comparisons += [mean for mean in self.monthly_means if mean.status == ScreeningStatus.FAILS]
        return list(map(LimitExceedance, comparisons))

    @property
    def failing_keys(self) -> list[str]:
        return [key for key, counts in self.counts_by_key.items() if counts.fails]

    @property
    def uncertain_keys(self) -> list[str]:
        return [key for key, counts in self.counts_by_key.items() if counts.uncertain]

    @property
    def unmeasured_keys(self) -> list[str]:
        keys = dict.fromkeys(key for level in self.levels for key in level.limits)
        return [key for key in keys if key not in self.series]

    @property
    def missing_required_keys(self) -> list[str]:
        """The unmeasured analytes of an outfall's standards, or of another point's permits."""
        levels = [level for level in self.levels if self.point_type in DISCHARGE_TYPES or not is_bundled_level(level)]
        return [key for key in self.unmeasured_keys if any(key in level.limits for level in levels)]

    def rank_keys(self) -> list[str]:
        """Return the analytes for a chart: exceedances first, then by standard index. Non-detects are omitted."""
        keys = [
            key
            for key, series in self.series.items()
            if self.counts_by_key[key].fails or not (series.is_undetected or get_analyte(key).unit == PRESENCE)
        ]
        return sorted(
            keys,
            key=lambda key: (
                not self.counts_by_key[key].fails,
                key not in self.monthly_limits,
                -np.nan_to_num(self.series[key].max_index, nan=-1),
            ),
        )


def sort_analytes(keys: Iterable[str]) -> list[str]:
    """Return the distinct `keys` in the customary order of a report, which does not depend on the source file."""
    ranks = {key: rank for rank, key in enumerate(dict.fromkeys([*_LEADING_KEYS, *load_analytes()]))}
    return sorted(set(keys), key=lambda key: (ranks.get(key, len(ranks)), key))


def build_analyte_columns(amounts: AnalyteAmounts, permits: Sequence[PermitCompliance]) -> dict[str, AnalyteSeries]:
    """Return each measured or limited analyte in every sample, against the strictest single-sample limit."""
    samples = amounts.samples
    keys = [key for key, results in samples.results.items() if results.unit != PERCENT and key not in HYDRAULIC_KEYS]
    keys += [key for permit in permits for key in permit.screening.statuses]
    columns = {}
    for key in sort_analytes(keys):
        limiting = [permit for permit in permits if key in permit.screening.level.limits]
        screenings = [permit.screening for permit in limiting if key not in permit.means]
        # A result is shown in the unit of its monthly limit if it has no other.
        unit = (
            limiting[0].screening.level.limits[key].unit
            if limiting
            else LimitUnit(samples.results[key].unit.replace(PRESENCE, ""))
        )
        columns[key] = _build_column(amounts, key, screenings, unit)
    return columns


def _build_column(amounts: AnalyteAmounts, key: str, screenings: Sequence[Screening], unit: LimitUnit) -> AnalyteSeries:
    samples = amounts.samples
    limit = Limit(-inf, inf, unit=unit)
    interval = amounts.get_interval_or_equivalent(key)
    statuses = np.zeros(len(samples), dtype=np.int8)
    if screenings:
        strictest = min((screening.level for screening in screenings), key=lambda level: level.limits[key].high)
        limit = replace(strictest.limits[key], low=max(screening.level.limits[key].low for screening in screenings))
        if limit.high:  # "must not be detected" would replace a detection limit by 0
            interval = get_regulated_interval(amounts, strictest, key)
        # The codes are in order of severity, apart from SUSPECTED, which is for an analyte without a result.
        for codes in (screening.statuses[key] for screening in screenings if key in screening.statuses):
            statuses = np.maximum(statuses, np.where(codes == ScreeningStatus.SUSPECTED, 0, codes))
    qualifiers = resolve_qualifiers(samples, key, slice(None), interval)
    is_below = qualifiers == Qualifier.BELOW
    values = np.select(
        [is_below, interval.measured & interval.contradictory, interval.is_unreadable, qualifiers == Qualifier.EXACT],
        [NON_DETECT_FRACTION * interval.high, samples.estimate(key), np.nan, interval.high],
        interval.low,
    )
    indices = compute_standard_indices(key, limit, np.where(is_below, np.nan, values), samples.estimate("temperature"))
    is_reported = ~interval.calculated | get_reported_interval(samples, key).is_unreadable
    low, high, values = (convert_to_limit_unit(limit, bound) for bound in (interval.low, interval.high, values))
    rows = np.arange(len(samples))
    return AnalyteSeries(
        key, limit, rows, low, high, values, indices, qualifiers, interval.calculated, is_reported, statuses
    )


def exclude_calculated_from_means(amounts: AnalyteAmounts, permit: PermitCompliance) -> PermitCompliance:
    """Return `permit` with monthly means of the reported results alone."""
    intervals = {key: amounts.get_interval_or_equivalent(key) for key in permit.means}
    if not any(interval.calculated.any() for interval in intervals.values()):
        return permit
    means = {
        key: compute_monthly_means(interval.clear_rows(interval.calculated), permit.scope.series, amounts.samples.dates)
        for key, interval in intervals.items()
    }
    return assess_permit(amounts, permit.screening.level, permit.scope, means)


def list_calculated_breaches(
    columns: Mapping[str, AnalyteSeries], permits: Sequence[PermitCompliance], rows: Ints
) -> tuple[LimitComparison, ...]:
    """Return the calculated values in `rows`, and the monthly means that include one, that fail or span a limit."""
    comparisons: list[LimitComparison] = []
    for key, column in columns.items():
        calculated_rows = rows[~column.is_reported[rows]]
        comparisons += map(column.get_comparison, calculated_rows[column.statuses[calculated_rows] != 0].tolist())
        for permit in (permit for permit in permits if key in permit.means and len(calculated_rows)):
            means = permit.list_monthly_means(calculated_rows)
            comparisons += [replace(mean, calculated=True) for mean in means if mean.key == key]
    # A partial sum has no upper bound, so it spans every limit above it and is no evidence of a breach.
    return tuple(
        comparison
        for comparison in comparisons
        if comparison.status == ScreeningStatus.FAILS
        or (comparison.status == ScreeningStatus.UNCERTAIN and comparison.high < inf)
    )


def compute_loads(point: PointAssessment, flows: Floats, mean_flow: float, day_count: int | None) -> list[Load]:
    """Return the load of each pollutant that was detected at `point`.

    `flows` has the flow at each sample of the table in m³/h. A sample without one is weighted by `mean_flow`.
    """
    loads = []
    for key, series in point.series.items():
        is_pollutant = key in _LOAD_KEYS or series.has_limit or key in point.monthly_limits
        if not is_pollutant or key in _NON_POLLUTANT_KEYS or get_analyte(key).unit != "mg/L" or np.isnan(series.mean):
            continue
        numeric = series[~np.isnan(series.values)]
        weights = np.where(flows[numeric.rows] >= 0, flows[numeric.rows], mean_flow)
        mean = float(np.average(numeric.values, weights=weights if weights.any() else None))
        concentration = mean * series.limit.unit.factor
        loads.append(Load(key, concentration, mean_flow, day_count, series.is_lower_bound))
    return loads
