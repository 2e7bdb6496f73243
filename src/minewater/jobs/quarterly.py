"""Assess the samples of one reporting period, for the quarterly report and the charts against limits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.core.arrays import Ints, Mask
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.io.parsing.normalization import normalize_text
from minewater.jobs.grade import Grading, grade_samples
from minewater.monitoring.assessment import (
    HOURS_PER_DAY,
    AnalyteSeries,
    ComplianceCounts,
    Load,
    PointAssessment,
    build_analyte_columns,
    compute_loads,
    exclude_calculated_from_means,
    list_calculated_breaches,
)
from minewater.monitoring.periods import (
    MONTHS_PER_QUARTER,
    MONTHS_PER_YEAR,
    ReportingPeriod,
    list_calendar_periods,
    parse_period,
)
from minewater.monitoring.point_types import (
    DISCHARGE_TYPES,
    PointType,
    SamplingPoints,
    find_permit_scope,
    infer_point_type,
    locate_samples,
)
from minewater.monitoring.quality_trends import IndicatorChange
from minewater.monitoring.sites import group_similar_names
from minewater.quality.amounts import AnalyteAmounts, calculate_amounts
from minewater.quality.grading import CLASS_III, Grades, grade_groundwater
from minewater.quality.standard import (
    GROUNDWATER_STANDARD,
    USE_STANDARDS,
    StandardLevel,
    resolve_level_choice,
    resolve_level_choices,
)
from minewater.reuse.compliance import PermitCompliance, PermitScope, assess_permit
from minewater.reuse.removal import Removal, TreatmentPlant, compute_removals, find_treatment_plants
from minewater.samples.table import Samples

# The standard of a point that no permit covers. A plant's inlet has none.
DEFAULT_STANDARDS = {
    PointType.OUTFALL: "gb20426:new",
    PointType.MINE_WATER: "gb20426:new",
    PointType.SURFACE: "gb3838:III",
    PointType.GROUNDWATER: "gbt14848:III",
    PointType.UNKNOWN: "gbt14848:III",
}
GROUNDWATER_TYPES = (PointType.GROUNDWATER, PointType.UNKNOWN)
_FLOW = re.compile(r"(?P<number>\d{1,9}(?:\.\d+)?) ?(?:(?:m3|t|方|吨|立方米)/(?:(?P<daily>d|天|日)|h|小?时))?")


@dataclass(frozen=True, eq=False)
class Discharge:
    """The mean `flow` of an outfall in m³/h, and its loads. `is_measured` is false if the user gave the flow."""

    point: PointAssessment
    flow: float
    is_measured: bool
    loads: list[Load]


@dataclass(frozen=True, eq=False)
class QuarterlyReport:
    """Result of `prepare_report`. Every row index refers to `samples`, which also has the samples of other periods.

    `period` is None if it is unknown, or if the result covers all dates. `undated_points` assesses the samples that
    could not be assigned to a period. `missing_outfalls` are named by a permit but have no sample in the period.
    """

    samples: Samples
    mine: str
    period: ReportingPeriod | None
    locations: SamplingPoints
    points: tuple[PointAssessment, ...]
    undated_points: tuple[PointAssessment, ...]
    plants: tuple[tuple[TreatmentPlant, dict[str, Removal]], ...]
    discharges: tuple[Discharge, ...]
    missing_outfalls: tuple[str, ...]
    notes: tuple[Finding, ...]

    __repr__ = format_short_repr

    @cached_property
    def rows(self) -> Ints:
        """The rows of the samples in the period."""
        return np.sort(np.concatenate([point.rows for point in self.points]))

    @property
    def counts(self) -> ComplianceCounts:
        return sum((point.counts for point in self.points), ComplianceCounts())

    @cached_property
    def date_unit(self) -> str:
        """The resolution of the period's dates: "Y", "Q", "M" or "D". A table's quarter is stored as its first day."""
        dates = self.samples.dates[self.rows]
        months = dates[~np.isnat(dates)].astype("datetime64[M]")
        has_day_ranges = any(note.code == "read.date_ranges" for note in self.samples.notes)
        if has_day_ranges or (months != dates[~np.isnat(dates)]).any():
            return "D"
        month_count = self.period.month_count if self.period else 0
        if self.samples.date_unit == "Y" and month_count == MONTHS_PER_YEAR:
            return "Y"
        return "Q" if month_count > 1 and not (months.astype(np.int64) % MONTHS_PER_QUARTER).any() else "M"

    @cached_property
    def groundwater_history(self) -> Grading | None:
        """The grading of the period's wells from their first sample to the period's end, for its `trends`."""
        rows = [self.get_history_rows(point) for point in self.points if point.point_type in GROUNDWATER_TYPES]
        return grade_samples(self.samples[np.sort(np.concatenate(rows))], uses=()) if any(map(len, rows)) else None

    @property
    def outfalls(self) -> list[PointAssessment]:
        return [point for point in self.points if point.point_type in DISCHARGE_TYPES]

    @property
    def undated_failing_keys(self) -> list[str]:
        return list(dict.fromkeys(key for point in self.undated_points for key in point.failing_keys))

    @property
    def points_with_calculated_breaches(self) -> list[PointAssessment]:
        return [point for point in (*self.points, *self.undated_points) if point.calculated_breaches]

    @property
    def priority_point(self) -> PointAssessment:
        """The first point with an exceedance, or else with a standard."""
        return min(self.points, key=lambda point: (not point.counts.fails, not point.levels))

    @cached_property
    def deteriorations(self) -> list[IndicatorChange]:
        """The wells' indicators that are worsening or in a worse class, and are now in class III or worse."""
        trends = self.groundwater_history.trends if self.groundwater_history else None
        return [
            change
            for change in (trends.changes if trends else ())
            if (change.is_worsening or change.has_worse_class) and change.class_now >= CLASS_III
        ]

    def list_chart_keys(self, point: PointAssessment) -> list[str]:
        """Return the limited analytes that `point` has on several days, with exceedances and deteriorations first."""
        history = point.select_series(self.get_history_rows(point))
        worsening_keys = [change.key for change in self.deteriorations if change.site == point.name]
        keys = [
            key
            for key in point.rank_keys()
            if point.counts_by_key[key].total
            and key in history
            and len(np.unique(self.samples.dates[history[key].rows])) > 1
        ]
        return sorted(keys, key=lambda key: not point.counts_by_key[key].fails and key not in worsening_keys)

    def get_history_rows(self, point: PointAssessment) -> Ints:
        """Return the dated rows of `point` up to the end of the period, oldest first."""
        rows = _sort_by_date(self.samples, self.locations.rows[point.name])
        days = self.samples.dates[rows].astype("datetime64[D]")
        return rows[days <= np.datetime64(self.period.end) if self.period else ~np.isnat(days)]

    def list_undated_notes(self, point: PointAssessment) -> list[Finding]:
        """Return a note on the samples of `point` that a chart omits, or [] if all have a date."""
        names = self.samples.names[point.rows[np.isnat(self.samples.dates[point.rows])]].tolist()
        return (
            [make_finding("quarterly.not_charted", count=len(names), samples=names[:MAX_LISTED_ITEMS])] if names else []
        )

    def get_class_range(self, point: PointAssessment) -> tuple[int, int]:
        """Return the best and worst possible GB/T 14848 class of a well's worst sample, or zeros for another point."""
        if point.point_type not in GROUNDWATER_TYPES:
            return 0, 0
        return int(self._grades.best[point.rows].max()), int(self._grades.worst[point.rows].max())

    @cached_property
    def _grades(self) -> Grades:
        return grade_groundwater(self.samples)

    def get_point(self, name: str) -> PointAssessment:
        return next(point for point in self.points if point.name == name)

    def select_point(self, name: str | None) -> PointAssessment:
        """Return the point `name`, or the outlet of the plant `name`. None selects the only point that is no inlet."""
        points = list(self.points)
        if name is not None:
            is_named = self.locations.match_name(name)
            points = [point for point in points if is_named[point.rows[0]]]
        points = [point for point in points if point.point_type != PointType.INLET] or points
        names = [point.name for point in self.points[:MAX_LISTED_ITEMS]]
        if not points:
            raise InputError("error.no_site", name=name, sites=names)
        if len(points) > 1:
            raise InputError("quarterly.one_site", sites=names)
        return points[0]


class _Assessor:
    """Assigns each sampling point its standards. Points with the same standards share their columns of results."""

    def __init__(self, samples: Samples, standards: Sequence[File]) -> None:
        self.amounts = calculate_amounts(samples)
        self.locations = locate_samples(samples)
        levels = _resolve_levels(standards)
        if any(level.is_monthly_mean and not level.outfalls for level in levels):
            self.locations = replace(self.locations, names=self.locations.series)  # a mean belongs to one point
        self.permits = [
            assess_permit(self.amounts, level, find_permit_scope(self.locations, level)) for level in levels
        ]
        self._measured_permits = {
            permit: exclude_calculated_from_means(self.amounts, permit) for permit in self.permits
        }
        self._default_permits: dict[str, PermitCompliance] = {}
        self._columns: dict[tuple[PermitCompliance, ...], dict[str, AnalyteSeries]] = {}

    def assess_points(self, is_selected: Mask) -> tuple[PointAssessment, ...]:
        """Return the points that have a selected sample, by type and then in table order."""
        selections = {name: rows[is_selected[rows]] for name, rows in self.locations.rows.items()}
        points = [self._assess_point(name, rows) for name, rows in selections.items() if len(rows)]
        return tuple(sorted(points, key=lambda point: _SECTION_ORDER[point.point_type]))

    def _assess_point(self, name: str, rows: Ints) -> PointAssessment:
        samples = self.amounts.samples
        point_type = infer_point_type(samples, self.locations, name)
        permits = tuple(permit for permit in self.permits if permit.scope.is_covered[rows[0]])
        if point_type == PointType.UNKNOWN and any(permit.screening.level.outfalls for permit in permits):
            point_type = PointType.OUTFALL
        is_default = not permits and point_type in DEFAULT_STANDARDS
        if is_default:
            permits = (self._get_default_permit(DEFAULT_STANDARDS[point_type]),)
        if permits not in self._columns:
            self._columns[permits] = build_analyte_columns(self.amounts, permits)
        levels = tuple(permit.screening.level for permit in permits)
        limits = [(key, permit.screening.level.limits[key]) for permit in permits for key in permit.means]
        monthly_limits = dict(sorted(limits, key=lambda entry: -entry[1].high))
        measured_permits = [self._measured_permits.get(permit, permit) for permit in permits]
        monthly_means = tuple(mean for permit in measured_permits for mean in permit.list_monthly_means(rows))
        rows = _sort_by_date(samples, rows)
        columns = self._columns[permits]
        calculated_breaches = list_calculated_breaches(columns, permits, rows)
        return PointAssessment(
            name, point_type, levels, is_default, rows, columns, monthly_limits, monthly_means, calculated_breaches
        )

    def _get_default_permit(self, standard: str) -> PermitCompliance:
        if standard not in self._default_permits:
            [level] = resolve_level_choice(standard)
            names = self.locations.names
            scope = PermitScope(np.ones(len(names), dtype=bool), names, names, ())
            self._default_permits[standard] = assess_permit(self.amounts, level, scope)
        return self._default_permits[standard]


_SECTION_ORDER = {
    PointType.INLET: 0,
    PointType.OUTFALL: 0,
    PointType.MINE_WATER: 0,
    PointType.SURFACE: 1,
    PointType.GROUNDWATER: 2,
    PointType.UNKNOWN: 2,
}


def prepare_report(
    samples: Samples,
    standards: Sequence[File] = (),
    period: str | None = None,
    flows: Mapping[str, str] | None = None,
    mine: str = "",
) -> QuarterlyReport:
    """Return the report on `period`, which is by default the latest quarter that has samples.

    `flows` has the mean discharge of any outfall as text, in m³/h unless it states m³/d. If no sample has a date, all
    are taken to belong to `period`.
    """
    notes = list(samples.notes)
    selected_period = _resolve_period(samples, period)
    is_selected = np.ones(len(samples), dtype=bool)
    is_undated = ~is_selected
    if not samples.has_dates:
        notes.append(make_finding("quarterly.no_dates"))
    elif selected_period:
        is_selected, is_undated = selected_period.contains_dates(samples.dates), np.isnat(samples.dates)
        if not is_selected.any():
            available = [other.name for other in list_report_periods(samples)]
            raise InputError("quarterly.empty_period", period=selected_period.name, periods=available)
        if other_count := int((~is_selected & ~is_undated).sum()):
            notes.append(make_finding("quarterly.other_periods", count=other_count, period=selected_period.name))
    assessor = _Assessor(samples, standards)
    points = assessor.assess_points(is_selected)
    if not any(point.series for point in points):
        raise InputError("quarterly.no_results", file=samples.name)
    if similar_names := group_similar_names([point.name for point in points]):
        notes.append(make_finding("series.sites_alike", pairs=similar_names[:MAX_LISTED_ITEMS]))
    outfalls = dict.fromkeys(name for permit in assessor.permits for name in permit.screening.level.outfalls)
    mines = set(samples.particular("mine")[is_selected].tolist())
    return QuarterlyReport(
        samples=samples,
        mine=mine.strip() or (mines.pop() if len(mines) == 1 else ""),
        period=selected_period,
        locations=assessor.locations,
        points=points,
        undated_points=assessor.assess_points(is_undated),
        plants=_assess_plants(assessor.locations, samples, is_selected),
        discharges=_assess_discharges(assessor, points, flows or {}, selected_period),
        missing_outfalls=tuple(name for name in outfalls if not is_selected[assessor.locations.match_name(name)].any()),
        notes=tuple(notes),
    )


def assess_all_dates(samples: Samples, standards: Sequence[File] = ()) -> QuarterlyReport:
    """Return the assessment of every sample, without plants or loads, for a chart of a point's whole record."""
    assessor = _Assessor(samples, standards)
    points = assessor.assess_points(np.ones(len(samples), dtype=bool))
    return QuarterlyReport(samples, "", None, assessor.locations, points, (), (), (), (), samples.notes)


def list_report_periods(samples: Samples) -> list[ReportingPeriod]:
    """Return the quarters that have samples, latest first, or the years if a table of several gives only years."""
    years = list_calendar_periods(samples.dates, MONTHS_PER_YEAR)
    return years if samples.date_unit == "Y" else list_calendar_periods(samples.dates)


def list_standard_choices(names: Sequence[str]) -> list[StandardLevel]:
    """Return every level of the bundled standards `names`."""
    return [level for name in names for level in resolve_level_choice(name)]


def parse_flow_options(entries: Sequence[str]) -> dict[str, str]:
    """Return the flow by site of each SITE=FLOW in `entries`. A flow without a site is under ""."""
    pairs = (entry.replace("＝", "=").rpartition("=") for entry in entries)
    return {site.strip(): flow for site, _, flow in pairs}


def _resolve_levels(standards: Sequence[File]) -> list[StandardLevel]:
    """Return the levels of `standards`. The bare name of a bundled standard stands for its default level."""
    bare_names = {name for name in standards if name in (*USE_STANDARDS, GROUNDWATER_STANDARD)}
    levels = resolve_level_choices(standards)
    return [
        level
        for level in levels
        if level.default or level.key in standards or level.key.partition(":")[0] not in bare_names
    ]


def _resolve_period(samples: Samples, text: str | None) -> ReportingPeriod | None:
    return parse_period(text) if text and text.strip() else next(iter(list_report_periods(samples)), None)


def _sort_by_date(samples: Samples, rows: Ints) -> Ints:
    return rows[np.argsort(samples.dates[rows], kind="stable")]


def _assess_plants(
    locations: SamplingPoints, samples: Samples, is_selected: Mask
) -> tuple[tuple[TreatmentPlant, dict[str, Removal]], ...]:
    amounts = AnalyteAmounts(samples, {})
    plants = find_treatment_plants(np.where(is_selected, locations.names, ""))
    return tuple((plant, compute_removals(amounts, plant)) for plant in plants)


def _assess_discharges(
    assessor: _Assessor, points: Sequence[PointAssessment], flows: Mapping[str, str], period: ReportingPeriod | None
) -> tuple[Discharge, ...]:
    """Return the loads of each outfall that has a flow, in `flows` or else in its samples."""
    outfalls = [point for point in points if point.point_type in DISCHARGE_TYPES]
    stated_flows = {}
    for site, text in flows.items():
        if not text.strip():
            continue
        is_named = assessor.locations.match_name(site)
        matches = [point.name for point in outfalls if is_named[point.rows[0]] or not site]
        if len(matches) != 1:
            raise InputError("quarterly.flow_site", given=site or text, sites=[point.name for point in outfalls])
        stated_flows[matches[0]] = _parse_flow(text)
    sample_flows = assessor.amounts.samples.estimate("flow")
    discharges = []
    for point in outfalls:
        measured = sample_flows[point.rows][sample_flows[point.rows] >= 0]
        if point.name in stated_flows or len(measured):
            is_measured = point.name not in stated_flows
            flow = float(measured.mean()) if is_measured else stated_flows[point.name]
            loads = compute_loads(point, sample_flows, flow, period.day_count if period else None)
            discharges.append(Discharge(point, flow, is_measured, loads))
    return tuple(discharges)


def _parse_flow(text: str) -> float:
    """Return the flow in `text` in m³/h."""
    match = _FLOW.fullmatch(normalize_text(text).lower())
    if match is None:
        raise InputError("quarterly.flow_value", given=text)
    return float(match["number"]) / (HOURS_PER_DAY if match["daily"] else 1)
