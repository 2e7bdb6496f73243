"""Screen samples against the limits of a water use."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from minewater.core.analytes import REUSE_INDICES, get_analyte, get_basis_factor
from minewater.core.arrays import Codes, Floats, Mask
from minewater.quality.amounts import EQUIVALENT_ANALYTES, ION_DERIVED_ANALYTES, AnalyteAmounts, fill_missing_rows
from minewater.quality.categories import MAX_FRESH_TDS
from minewater.quality.grading import load_class_limits
from minewater.quality.intervals import (
    CensoredInterval,
    can_meet_limit,
    combine_masks,
    get_max_detection_limit,
    is_within_limit,
    make_missing_interval,
    set_non_detects_to_zero,
    sum_intervals,
)
from minewater.quality.standard import DISCHARGE_STANDARDS, Limit, StandardLevel
from minewater.reuse.conditions import find_waivers, get_condition_cause
from minewater.reuse.index_intervals import compute_index_interval
from minewater.samples.fractions import find_partial_results

BQ_PER_PCI = 0.037
# The alpha activity of uranium, in Bq/mg, depends on its U-234 content. US rules subtract the lower value.
URANIUM_ACTIVITY_LOW = 670 * BQ_PER_PCI
URANIUM_ACTIVITY_HIGH = 1500 * BQ_PER_PCI
_NON_REMOVABLE_ANALYTES = ("pH", "temperature", "particle_size", *REUSE_INDICES)


class ScreeningStatus(IntEnum):
    NOT_MEASURED = 0
    MEETS = 1
    UNCERTAIN = 2
    FAILS = 3
    SUSPECTED = 4  # not measured, but a surrogate analyte exceeds the limit


@dataclass(frozen=True, eq=False)
class Screening:
    """The status of each analyte against one `level`. `statuses` omits analytes that no sample has.

    `max_removal` is the largest removal fraction that any failure requires. Five dictionaries mark the statuses that
    need a note, and contain only analytes that have one: `calculated`, based on a calculated value;
    `no_detection_limit`, based on a non-detect with no detection limit; `with_uranium`, a gross alpha that may
    exceed a limit which excludes uranium; `conditional`, uncertain because the limit is disputed or conditional; and
    `waived`, outside the limit but allowed by its condition.
    """

    amounts: AnalyteAmounts
    level: StandardLevel
    statuses: dict[str, Codes]
    calculated: dict[str, Mask]
    no_detection_limit: dict[str, Mask]
    with_uranium: dict[str, Mask]
    conditional: dict[str, Mask]
    waived: dict[str, Mask]
    measured_counts: Codes
    max_removal: Floats

    @cached_property
    def outcome(self) -> Codes:
        """Each sample's most severe status. MEETS requires a measured result, or salinity that meets its limit."""
        by_severity = [ScreeningStatus.FAILS, ScreeningStatus.UNCERTAIN, ScreeningStatus.SUSPECTED]
        is_assessed = self.measured_counts > 0
        for key in EQUIVALENT_ANALYTES.keys() & self.statuses.keys():
            is_assessed |= self.statuses[key] == ScreeningStatus.MEETS
        conditions = [*map(self.has_status, by_severity), is_assessed]
        return np.select(conditions, [*by_severity, ScreeningStatus.MEETS], ScreeningStatus.NOT_MEASURED).astype(
            np.int8
        )

    @cached_property
    def unregulated_salinity(self) -> Mask:
        """Mask of the saline samples that do not fail a bundled discharge standard, which sets no limit on salt."""
        if (
            self.level.key.partition(":")[0] not in DISCHARGE_STANDARDS
            or EQUIVALENT_ANALYTES.keys() & self.level.limits
        ):
            return np.zeros(len(self.measured_counts), dtype=bool)
        is_saline = self.amounts.get_interval_or_equivalent("TDS").low > MAX_FRESH_TDS
        return np.asarray(is_saline & ~np.isin(self.outcome, (ScreeningStatus.FAILS, ScreeningStatus.NOT_MEASURED)))

    def has_status(self, status: ScreeningStatus) -> Mask:
        """Return a mask of the samples in which any analyte has `status`."""
        false_mask = np.zeros(len(self.measured_counts), dtype=bool)
        return combine_masks([false_mask, *(statuses == status for statuses in self.statuses.values())])

    def get_status(self, key: str, row: int) -> ScreeningStatus:
        return ScreeningStatus(self.statuses[key][row]) if key in self.statuses else ScreeningStatus.NOT_MEASURED

    def compute_removals(self, key: str, rows: slice) -> Floats:
        interval = get_regulated_interval(self.amounts, self.level, key, rows)
        return compute_required_removal(key, self.level.limits[key], interval.low)


def screen_samples(amounts: AnalyteAmounts, level: StandardLevel) -> Screening:
    """Compare `amounts` with every limit of `level`."""
    row_count = len(amounts.samples)
    statuses = {}
    calculated = {}
    no_detection_limit = {}
    with_uranium = {}
    conditional = {}
    waived = {}
    measured_counts = np.zeros(row_count, dtype=np.int8)
    max_removal = np.full(row_count, np.nan)
    for key, limit in level.limits.items():
        input_keys = (key, limit.related, EQUIVALENT_ANALYTES.get(key, ""), *limit.ratio_of)
        if key not in REUSE_INDICES and not any(name in amounts for name in input_keys):
            continue
        interval = get_regulated_interval(amounts, level, key)
        surrogate = check_surrogate(amounts, key, limit)
        status = _determine_statuses(limit, interval, surrogate.exceeds)
        is_outside = (status == ScreeningStatus.FAILS) | (status == ScreeningStatus.UNCERTAIN)
        if get_condition_cause(limit) and is_outside.any():
            waivers = find_waivers(amounts, limit, interval)
            conditional[key] = (status == ScreeningStatus.FAILS) & waivers.possible & ~waivers.certain
            status[conditional[key]] = ScreeningStatus.UNCERTAIN
            waived[key] = is_outside & waivers.certain
            status[waived[key]] = ScreeningStatus.MEETS
        status[(status == ScreeningStatus.MEETS) & find_unproven_totals(amounts, level, key)] = (
            ScreeningStatus.UNCERTAIN
        )
        if not status.any():
            continue
        statuses[key] = status
        is_suspected = status == ScreeningStatus.SUSPECTED
        is_assessed = (status != ScreeningStatus.NOT_MEASURED) & ~is_suspected
        calculated[key] = (is_assessed & interval.calculated) | (is_suspected & surrogate.calculated)
        no_detection_limit[key] = is_assessed & interval.no_detection_limit & ~interval.partial
        if limit.excludes:
            gross = amounts.get_interval(key)
            with_uranium[key] = gross.measured & ~is_within_limit(limit, gross)
        measured_counts += interval.measured
        fails = np.flatnonzero(status == ScreeningStatus.FAILS)
        max_removal[fails] = np.fmax(max_removal[fails], compute_required_removal(key, limit, interval.low[fails]))
    return Screening(
        amounts,
        level,
        statuses,
        _drop_empty_masks(calculated),
        _drop_empty_masks(no_detection_limit),
        _drop_empty_masks(with_uranium),
        _drop_empty_masks(conditional),
        _drop_empty_masks(waived),
        measured_counts,
        max_removal,
    )


def find_unproven_totals(amounts: AnalyteAmounts, level: StandardLevel, key: str) -> Mask:
    """Return a mask of the samples with only a fraction of `key`, where `level` sets a maximum on its total."""
    limit = level.limits[key]
    return find_partial_results(amounts.samples, key) & (not limit.dissolved and limit.high < np.inf)


def _determine_statuses(limit: Limit, interval: CensoredInterval, surrogate_exceeds: Mask) -> Codes:
    has_value = interval.has_value
    fails = has_value & ~can_meet_limit(limit, interval)
    # A partial sum that does not fail is inconclusive.
    unknown = ~has_value | interval.partial
    conditions = [fails, unknown & surrogate_exceeds, unknown, is_within_limit(limit, interval)]
    statuses = np.array(
        [ScreeningStatus.FAILS, ScreeningStatus.SUSPECTED, ScreeningStatus.NOT_MEASURED, ScreeningStatus.MEETS],
        dtype=np.int8,
    )
    return np.select(conditions, list(statuses), np.int8(ScreeningStatus.UNCERTAIN))


def _drop_empty_masks(masks: dict[str, Mask]) -> dict[str, Mask]:
    return {key: rows for key, rows in masks.items() if rows.any()}


def get_regulated_interval(
    amounts: AnalyteAmounts, level: StandardLevel, key: str, rows: slice = slice(None)
) -> CensoredInterval:
    """Return the interval of the quantity that the limit on `key` applies to, which may differ from the result."""
    limit = level.limits[key]
    if key in REUSE_INDICES:
        return compute_index_interval(amounts, key, rows)
    interval = amounts.get_interval_or_equivalent(key, rows)
    if limit.ratio_of:
        interval = fill_missing_rows(interval, _sum_limit_ratios(amounts, level, limit, rows))
    if limit.excludes:
        interval = _subtract_uranium_activity(interval, amounts.get_interval(limit.excludes, rows))
    if limit.high == 0:
        interval = set_non_detects_to_zero(interval, get_max_detection_limit(key, load_class_limits().get(key, ())))
    return interval


def _sum_limit_ratios(amounts: AnalyteAmounts, level: StandardLevel, limit: Limit, rows: slice) -> CensoredInterval:
    members = {key: amounts.get_interval(key, rows) for key in limit.ratio_of}
    # A member with a limit of "not detected" is assessed separately, and has no ratio.
    weights = {key: 1 / level.limits[key].high for key in members if 0 < level.limits[key].high < np.inf}
    if not weights:
        return make_missing_interval(len(amounts.samples))[rows]
    total = sum_intervals(members, weights)
    # The index counts as measured only if every member was measured.
    is_complete = ~combine_masks([~member.measured for member in members.values()])
    return replace(total, measured=is_complete, calculated=total.calculated & ~is_complete)


def _subtract_uranium_activity(gross: CensoredInterval, uranium: CensoredInterval) -> CensoredInterval:
    """Return `gross` alpha minus uranium activity. Unmeasured uranium may account for none or all of it."""
    max_activity = np.where(uranium.has_value, uranium.high * URANIUM_ACTIVITY_HIGH, np.inf)
    min_activity = np.where(uranium.has_value, uranium.low * URANIUM_ACTIVITY_LOW, 0)
    return replace(gross, low=(gross.low - max_activity).clip(0), high=(gross.high - min_activity).clip(0))


def compute_required_removal(key: str, limit: Limit, values: Floats) -> Floats:
    """Return the fraction that treatment must remove to meet `limit`; NaN if not applicable (pH, low oxygen)."""
    if key in _NON_REMOVABLE_ANALYTES:
        return np.full(len(values), np.nan)
    exceeds_limit = values > max(limit.high, 0)
    return 1 - limit.high / np.where(exceeds_limit, values, np.nan)


@dataclass(frozen=True, eq=False)
class SurrogateCheck:
    """Masks of the samples where a limit's `related` analyte `exceeds` that limit, and where it was `calculated`."""

    exceeds: Mask
    calculated: Mask


def check_surrogate(amounts: AnalyteAmounts, key: str, limit: Limit) -> SurrogateCheck:
    if limit.related not in amounts:
        false_mask = np.zeros(len(amounts.samples), dtype=bool)
        return SurrogateCheck(false_mask, false_mask)
    related = amounts.get_interval(limit.related)
    # Use the point estimate, so that nitrogen with no stated basis takes its higher interpretation.
    factor = get_basis_factor(get_analyte(limit.related).basis, get_analyte(key).basis) or 1.0
    exceeds = related.measured & (related.low > 0) & (amounts.samples.estimate(limit.related) * factor > limit.high)
    # Calculated nitrate + nitrite is excluded: the sum lacks the analyte that it would stand in for.
    if limit.related in ION_DERIVED_ANALYTES:
        exceeds |= related.calculated & (related.low > limit.high)
    return SurrogateCheck(exceeds, related.calculated)
