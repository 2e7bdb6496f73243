"""Detect changes at each sampling site, relative to the site's own baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.core.arrays import Ints, Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.identification.classification import Classifications, classify_samples
from minewater.identification.model import SourceModel
from minewater.identification.response_actions import (
    Recommendation,
    ResponseActions,
    load_bundled_actions,
    read_actions,
)
from minewater.jobs.identify import TrainingResult, merge_notes
from minewater.monitoring.alarm_actions import select_alarm_recommendations
from minewater.monitoring.alarms import LEVEL_NAMES, Alarm, Alarms
from minewater.monitoring.baseline_windows import MIN_BASELINE_SAMPLES, BaselinePeriod
from minewater.monitoring.data_quality_warnings import (
    compute_worst_case_alarms,
    find_data_quality_warnings,
    list_unused_row_notes,
)
from minewater.monitoring.gauges import Gauges
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.monitoring.series import Series, group_by_site
from minewater.monitoring.site_evidence import raise_alarmed_hazards
from minewater.samples.metadata import REMARK
from minewater.samples.table import Samples

__all__ = [
    "BaselinePeriod",
    "MonitoringResult",
    "PastAlarm",
    "SiteStatus",
    "detect_changes",
    "detect_changes_in_selection",
]


@dataclass(frozen=True)
class PastAlarm:
    """The rows at which an ended alarm started, was most severe, and was last active."""

    first: int
    worst: int
    last: int


@dataclass(frozen=True, eq=False)
class SiteStatus:
    """The status of a site at its latest sample. `alarm` also counts the boreholes that were read after it.

    `latest_ion_row` is its latest row with a major ion. `min_detectable_fractions` gives, for each hazardous source,
    the smallest fraction that the next sample could reveal, or None if none could; it is empty without a baseline.
    `remark` is the last row's remark, unless there is no earlier row or most earlier rows have the same one.
    """

    series: Series
    alarm: Alarm
    latest_ion_row: int
    past_alarms: tuple[PastAlarm, ...]
    min_detectable_fractions: dict[str, float | None]
    remark: str
    is_rain_gauge: bool

    @property
    def name(self) -> str:
        return self.series.site

    @property
    def latest_row(self) -> int:
        return int(self.series.rows[-1])

    @property
    def is_in_alarm(self) -> bool:
        return self.alarm.onset_row is not None


@dataclass(frozen=True, eq=False)
class MonitoringResult:
    """Result of `detect_changes`. `alarms` and `verdicts` are indexed by row. `sites` has the most severe first.

    `warnings` are data problems that may mask an alarm, such as a sample with no site. `selected_rows` are the
    requested rows, by default all, and `selected_verdicts` their verdicts. In every verdict, the sources of a hazard
    alarm are indicated. Each site's status is that at its last selected row. `response_actions` is None unless the mine
    defines its own.
    """

    samples: Samples
    model: SourceModel
    confidence: float
    verdicts: Classifications
    alarms: Alarms
    selected_rows: Ints
    selected_verdicts: Classifications
    sites: tuple[SiteStatus, ...]
    warnings: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    response_actions: ResponseActions | None = None

    __repr__ = format_short_repr

    def get_alarm(self, index: int) -> Alarm:
        """Return the current alarm of `selected_rows[index]`."""
        return self.alarms.get_current_alarm(int(self.selected_rows[index]))

    def has_fractions(self, site: SiteStatus) -> bool:
        """Return whether a mixing fraction was estimated for any sample of `site`. That needs a baseline."""
        return not np.isnan(self.alarms.ions.fractions[site.series.rows]).all()

    def select_gauges(self, site: SiteStatus) -> Gauges:
        """Return the records to plot for `site`: its flow and its mine's heads, or else the flows it is linked to."""
        gauges = self.alarms.flow_links.gauges
        flows = [record for record in gauges.flows if record.site == site.name]
        own_boreholes = [record for record in gauges.boreholes if record.site == site.name]
        if flows:
            boreholes = gauges.list_boreholes(flows[0])
        else:
            linked_sites = [evidence.site for evidence in site.alarm.linked_flows]
            flows = [record for record in gauges.flows if record.site in linked_sites]
            boreholes = own_boreholes
        mine = self.samples.particular("mine")[site.latest_row]
        rainfall = [record for record in gauges.rainfall if record.is_in_mine(mine)]
        return Gauges(tuple(flows), tuple(boreholes), tuple(rainfall))

    def select_actions(self, alarm: Alarm, language: str) -> list[Recommendation]:
        """Return the response actions for `alarm`: the mine's own, or else the bundled ones in `language`."""
        return select_alarm_recommendations(self.response_actions or load_bundled_actions(language), alarm)

    @property
    def alarm_sites_to_detail(self) -> list[SiteStatus]:
        """The sites in alarm, except each borehole that is already part of the evidence at one of them."""
        evidence = [site.alarm.flow_evidence for site in self.sites if site.alarm.flow_evidence]
        covered = {borehole.site for one in evidence for borehole in one.drawdowns}
        return [
            site
            for site in self.sites
            if site.is_in_alarm
            and not (site.name in covered and site.alarm.is_linked_borehole and len(site.alarm.moved) <= 1)
        ]

    @property
    def has_history(self) -> bool:
        """Whether any site has more than one sample."""
        return any(len(site.series.rows) > 1 for site in self.sites)


def detect_changes(
    samples: Samples,
    training: TrainingResult,
    confidence: float = DEFAULT_CONFIDENCE,
    baselines: Sequence[BaselinePeriod] = (),
    actions_file: File | None = None,
) -> MonitoringResult:
    """Compare each sample with the earlier samples from its site.

    `baselines` sets fixed baseline periods, and `actions_file` holds the mine's response actions.
    """
    result = _build_monitoring_result(classify_samples(training.model, samples, confidence), confidence, baselines)
    data_warnings = result.warnings if result.sites else (make_finding("watch.no_sites"), *result.warnings)
    actions = read_actions(actions_file) if actions_file else None
    try:
        actions = actions and actions.resolve_sources(training.model.hazardous)
    except InputError as error:  # outdated actions must not withhold an alarm
        actions = None
        data_warnings += (make_finding("mine.steps_unused", reason=error.finding),)
    notes = merge_notes(samples.notes, result.notes, training.notes)
    return replace(result, warnings=data_warnings, notes=notes, response_actions=actions)


def detect_changes_in_selection(
    samples: Samples,
    selected: Mask | None,
    verdicts: Classifications,
    confidence: float,
    baselines: Sequence[BaselinePeriod] = (),
) -> MonitoringResult:
    """Detect changes in the `selected` samples, with the unselected ones as history.

    `verdicts` are another job's, of the `selected` samples. Unless that is None, their model classifies all `samples`.
    """
    if selected is None:
        return _build_monitoring_result(verdicts, confidence, baselines)
    all_verdicts = classify_samples(verdicts.model, samples, confidence)
    result = _build_monitoring_result(all_verdicts, confidence, baselines, selected)
    return replace(result, selected_verdicts=raise_alarmed_hazards(verdicts, result.alarms, result.selected_rows))


def _build_monitoring_result(
    verdicts: Classifications, confidence: float, baselines: Sequence[BaselinePeriod] = (), selected: Mask | None = None
) -> MonitoringResult:
    """Return a result that has only the change-detection notes, without those of the samples or the model."""
    samples = verdicts.samples
    model = verdicts.model
    arrangement = group_by_site(samples)
    arrangement, alarms, assumptions = compute_worst_case_alarms(verdicts, arrangement, baselines, confidence)
    verdicts = raise_alarmed_hazards(verdicts, alarms, np.arange(len(samples)))
    selected_mask = np.ones(len(samples), dtype=bool) if selected is None else selected
    sites = [
        _build_site_status(series.truncate_after(selected_mask), alarms)
        for series in arrangement.series
        if selected_mask[series.rows].any()
    ]
    sites.sort(key=lambda site: _compute_sort_key(site, alarms))
    notes = [*arrangement.notes, *list_unused_row_notes(alarms, selected_mask)]
    if baselines:
        notes.append(make_finding("watch.periods", periods=list(map(str, baselines))))
    if (model.ledger.percent or verdicts.inference.imputation.percent) and (
        alarms.levels != AlarmLevel.NO_BASELINE
    ).any():
        notes.append(make_finding("watch.same_salinity"))
    unselected_sites = {series.site for series in arrangement.series} - {site.name for site in sites}
    data_warnings = [
        warning
        for warning in (*assumptions, *find_data_quality_warnings(alarms, arrangement))
        if warning.values.get("site") not in unselected_sites
    ]
    return MonitoringResult(
        samples=samples,
        model=model,
        confidence=confidence,
        verdicts=verdicts,
        alarms=alarms,
        selected_rows=np.flatnonzero(selected_mask),
        selected_verdicts=verdicts,
        sites=tuple(sites),
        warnings=tuple(data_warnings),
        notes=tuple(note for note in notes if note not in data_warnings),
    )


def _build_site_status(series: Series, alarms: Alarms) -> SiteStatus:
    *earlier_remarks, remark = alarms.verdicts.samples.particular(REMARK)[series.rows].tolist()
    if not earlier_remarks or earlier_remarks.count(remark) > len(earlier_remarks) / 2:
        remark = ""
    last_row = series.rows[-1]  # has the detectable fractions, even if it has no results yet
    if alarms.has_results[series.rows].any():
        series = series.truncate_after(alarms.has_results)
    rows = series.rows
    alarm_starts = alarms.onset_rows[rows]
    runs = np.split(rows, np.flatnonzero(np.diff(alarm_starts)) + 1)
    past_alarms = [
        PastAlarm(int(run[0]), int(run[alarms.levels[run].argmax()]), int(run[-1]))
        for run in runs[:-1]
        if alarms.onset_rows[run[0]] >= 0
    ]
    ion_rows = rows[~np.isnan(alarms.verdicts.inference.imputation.mg[rows]).all(1)]
    min_fractions = {}
    if alarms.ions.window_counts[last_row] >= MIN_BASELINE_SAMPLES:
        limits = alarms.ions.detectable_fractions[last_row].tolist()
        hazardous = alarms.verdicts.model.hazardous
        min_fractions = {
            name: None if np.isnan(limit) else limit for name, limit in zip(hazardous, limits, strict=True)
        }
    latest_ion_row = ion_rows[-1] if len(ion_rows) else rows[-1]
    alarm = alarms.get_current_alarm(int(rows[-1]))
    is_rain_gauge = bool(alarms.is_rainfall[rows].any() and not alarms.has_results[rows].any())
    return SiteStatus(series, alarm, int(latest_ion_row), tuple(past_alarms), min_fractions, remark, is_rain_gauge)


def _compute_sort_key(site: SiteStatus, alarms: Alarms) -> tuple[float, ...]:
    """Sort hazard alarms first: those with a drawdown, then by descending fraction. Hazard evidence breaks ties."""
    verdicts = alarms.verdicts
    alarm = site.alarm
    level = LEVEL_NAMES.index(alarm.level)
    fraction = alarm.fractions[alarm.source].estimate if alarm.source else 0.0
    has_hazard_evidence = site.latest_row in verdicts.indicators or verdicts.is_indicated[site.latest_ion_row]
    severity = level != AlarmLevel.HAZARD, level != AlarmLevel.CHANGE
    return (*severity, alarm.is_linked_borehole, not alarm.drawdown_hazards, -fraction, not has_hazard_evidence, level)
