"""Combine the change detectors into one alarm per sample, with a control chart for each analyte."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.chemistry.ions import MG_PER_MEQ, extract_major_ions
from minewater.core.analytes import MAJOR_IONS, PERCENT, get_analyte
from minewater.core.arrays import Codes, Floats, Ints, Mask, Strings
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.classification import Classifications
from minewater.identification.uncertainty.hazard_indicators import MAX_QUOTE_CHARACTERS
from minewater.mixing.baseline_mixing import select_end_members
from minewater.mixing.mass_balance import to_concentrations
from minewater.monitoring.analyte_changes import (
    AnalyteChanges,
    NewIndicator,
    detect_analyte_changes,
    find_new_indicators,
)
from minewater.monitoring.baseline import RANGE_HALF_WIDTH, to_logs
from minewater.monitoring.baseline_windows import (
    MIN_BASELINE_SAMPLES,
    WINDOW_SIZE,
    BaselinePeriod,
    Segment,
    split_into_segments,
)
from minewater.monitoring.flow_links import FlowEvidence, FlowLinks, link_flow_to_heads
from minewater.monitoring.gauges import collect_gauges
from minewater.monitoring.hypotheses import ChangeHypothesis
from minewater.monitoring.ion_changes import AlarmLevel, IonChangeDetector, IonChanges
from minewater.monitoring.series import Series
from minewater.samples.readings import flag_gauge_readings
from minewater.samples.table import QUALIFIER_SYMBOLS, Qualifier, Samples

LEVEL_NAMES = tuple(level.name.lower() for level in AlarmLevel)
MIN_UNIT_RATIO = 15  # the equivalent weights of the major ions are 12 to 61 mg/meq


@dataclass(frozen=True, eq=False)
class ControlChart:
    """One analyte's results by sample, in `unit`. `centre`, `low` and `high` come from the earlier samples.

    The value of a non-detect is its detection limit, or 0 if none was reported.
    """

    unit: str
    values: Floats
    qualifiers: Codes
    centre: Floats
    low: Floats
    high: Floats
    is_deviating: Mask
    texts: Strings | None = None

    @property
    def ranges(self) -> tuple[Floats, Floats, Floats]:
        return self.centre, self.low, self.high

    def compute_deviation(self, row: int) -> float:
        """Return the distance of `row` from the centre, as a multiple of the control limit's distance on that side."""
        difference = self.values[row] - self.centre[row]
        limit = self.high[row] if difference > 0 else self.low[row]
        return float(np.nan_to_num(abs(difference) / max(abs(limit - self.centre[row]), 1e-9)))


def extract_monitored_ions(samples: Samples) -> tuple[Floats, Mask, bool]:
    """Return the major ions in mg/L, a mask of the right-censored results, and whether the input was in meq%."""
    ions = extract_major_ions(samples).mask_false_zeros()
    mg = ions.mg.copy()
    is_right_censored = np.zeros(mg.shape, dtype=bool)
    for column, ion in enumerate(MAJOR_IONS):
        if (results := samples.results.get(ion)) is None:
            continue
        if not ions.percent:  # ">500" is censored, but may indicate a breakthrough
            is_right_censored[:, column] = results.qualifiers == Qualifier.ABOVE
            mg[:, column] = np.where(is_right_censored[:, column], results.values, mg[:, column])
        mg[find_impossible_values(results), column] = np.nan
    return mg, is_right_censored, ions.percent


def build_ion_charts(samples: Samples, changes: IonChanges) -> dict[str, ControlChart]:
    mg, is_right_censored, percent = extract_monitored_ions(samples)
    unit_factor = MG_PER_MEQ if percent else 1.0
    centre, low, high = (
        to_concentrations(changes.centre + side * RANGE_HALF_WIDTH * changes.std) / unit_factor for side in (0, -1, 1)
    )
    at_limits = extract_major_ions(samples, share_of_limit=1)
    # Na+K from a detected K and an Na with no detection limit has no upper bound to show.
    is_non_detect = at_limits.is_non_detect & ((at_limits.mg > mg) | (mg == 0))
    values = np.where(is_non_detect, at_limits.mg, mg) / unit_factor
    qualifiers = np.select(
        [np.isnan(mg), is_right_censored, is_non_detect],
        [Qualifier.MISSING, Qualifier.ABOVE, Qualifier.BELOW],
        Qualifier.EXACT,
    )
    charts = {}
    for column, ion in enumerate(MAJOR_IONS):
        if not np.isnan(mg[:, column]).all():
            charts[ion] = ControlChart(
                unit=PERCENT if percent else "mg/L",
                values=values[:, column],
                qualifiers=qualifiers[:, column].astype(np.int8),
                centre=centre[:, column],
                low=low[:, column],
                high=high[:, column],
                is_deviating=changes.is_deviating[:, column],
            )
    return charts


def build_analyte_charts(samples: Samples, changes: AnalyteChanges) -> dict[str, ControlChart]:
    charts = {}
    for column, key in enumerate(changes.keys):
        results = samples.results[key]
        low = changes.low[:, column]
        charts[key] = ControlChart(
            unit=results.unit,
            values=changes.values[:, column],
            qualifiers=results.qualifiers,
            centre=changes.centre[:, column],
            low=low if get_analyte(key).is_signed else low.clip(0),
            high=changes.high[:, column],
            is_deviating=changes.is_deviating[:, column],
            texts=results.texts,
        )
    return charts


@dataclass(frozen=True)
class FractionInterval:
    """Mixing fraction from 0 to 1, in excess of the site's baseline. The field names are JSON keys."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Deviation:
    """A result outside its baseline range, at the last `row` that measured it. The field names are JSON keys.

    `usual` is the baseline value, or None with no earlier result. `text` is the cell of a qualitative result, such as
    an odour. With the `qualifier` "<", `value` is the detection limit, or 0 if none was reported.
    """

    analyte: str
    row: int
    value: float
    qualifier: str
    text: str
    unit: str
    usual: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Alarm:
    """The change-detection result of one sample, shared by all interfaces.

    `level` is "hazard", "change", "none" or "no_baseline". `source` is the hazardous source that the ions have
    shifted toward, and `alternative_sources` fit about equally well.
    `onset_row` is the row at which the alarm started. The alarm
    `is_carried_over` if the deviating analytes were not measured again, and `is_early` if there was no baseline yet.
    `samples_needed` counts the further samples that a baseline requires. `new_indicators` are the hazard indicators
    that are not part of the site's baseline.

    `flow_evidence` is what the boreholes show about a rise in this site's flow, and `linked_flows` are the rises at
    other sites that this borehole's drawdown accompanies. A hazard alarm from these alone has a `toward` and no
    `source`.

    `excluded_ions` are the major ions whose latest result at the site was not compared, as it is a false zero or
    impossible. The level says nothing about them.
    """

    row: int
    sample: str
    site: str
    level: str
    source: str | None
    alternative_sources: tuple[str, ...]
    fractions: dict[str, FractionInterval]
    onset_row: int | None
    moved: tuple[Deviation, ...]
    explanation: Finding | None
    is_carried_over: bool
    is_early: bool
    samples_needed: int
    new_indicators: tuple[NewIndicator, ...]
    flow_evidence: FlowEvidence | None = None
    linked_flows: tuple[FlowEvidence, ...] = ()
    excluded_ions: tuple[str, ...] = ()

    @property
    def mixing_hazards(self) -> tuple[str, ...]:
        """The hazardous sources that explain the change in the ions, most likely first."""
        return tuple(name for name in (self.source, *self.alternative_sources) if name and name in self.fractions)

    @property
    def drawdown_hazards(self) -> tuple[str, ...]:
        """The hazardous aquifers that flow and head point to, by decreasing drawdown."""
        own_hazards = self.flow_evidence.hazards if self.flow_evidence else ()
        if own_hazards or self.level != "hazard":
            return own_hazards
        return tuple(dict.fromkeys(name for evidence in self.linked_flows for name in evidence.hazards))

    @property
    def hazards(self) -> tuple[str, ...]:
        """The sources of a hazard alarm: those of the ions, then those of flow and head."""
        return tuple(dict.fromkeys((*self.mixing_hazards, *self.drawdown_hazards)))

    @property
    def toward(self) -> str | None:
        """The main source of a hazard alarm, or None at any other level."""
        return next(iter(self.hazards), None)

    @property
    def is_linked_borehole(self) -> bool:
        """Whether this is a drawdown that accompanies another site's rise in flow, with no hazard of its own."""
        return bool(self.linked_flows) and not self.flow_evidence and not self.source

    @property
    def is_partly_compared(self) -> bool:
        """Whether the level is "none" although an ion was excluded from the comparison."""
        return self.level == "none" and bool(self.excluded_ions)

    @property
    def has_flow_increase(self) -> bool:
        return any(one.analyte == "flow" and one.value > (one.usual or 0) for one in self.moved)


@dataclass(frozen=True, eq=False)
class Alarms:
    """The alarms of all samples: `alarms[row]` is an `Alarm`. `onset_rows` is -1 for a sample with no alarm."""

    verdicts: Classifications
    all_series: Sequence[Series]
    ions: IonChanges
    analytes: AnalyteChanges
    flow_links: FlowLinks
    levels: Codes
    onset_rows: Ints
    decision_rows: Ints  # the row whose ions decided the alarm; an earlier row if it is carried over
    new_indicators: dict[int, list[NewIndicator]]
    wrong_units: dict[int, str]
    periods: Sequence[BaselinePeriod]
    confidence: float

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def charts(self) -> dict[str, ControlChart]:
        samples = self.verdicts.samples
        return build_ion_charts(samples, self.ions) | build_analyte_charts(samples, self.analytes)

    @cached_property
    def sites(self) -> list[str]:
        sites = [""] * len(self)
        for series in self.all_series:
            for row in series.rows.tolist():
                sites[row] = series.site
        return sites

    @cached_property
    def previous_rows(self) -> Ints:
        """The preceding row of each sample at its site, or the sample's own row if it is the first."""
        previous = np.arange(len(self))
        for series in self.all_series:
            previous[series.rows[1:]] = series.rows[:-1]
        return previous

    @cached_property
    def has_results(self) -> Mask:
        values = [chart.values for chart in self.charts.values()]
        has_values = ~np.isnan([np.full(len(self), np.nan), *values]).all(0)
        return np.asarray(has_values | self.verdicts.has_indicators)

    @cached_property
    def is_false_zero(self) -> Mask:
        return extract_major_ions(self.verdicts.samples).false_zeros

    @cached_property
    def is_excluded(self) -> Mask:
        """A mask of the false zeros and impossible values, which are not compared. Its shape is (samples, ions)."""
        is_excluded = self.is_false_zero.copy()
        for column, ion in enumerate(MAJOR_IONS):
            if (results := self.verdicts.samples.results.get(ion)) is not None:
                is_excluded[:, column] |= find_impossible_values(results)
        return is_excluded

    @cached_property
    def excluded_rows(self) -> Ints:
        """For each sample and major ion, the row of the site's latest result if that `is_excluded`, or else -1."""
        excluded_rows = np.full(self.is_excluded.shape, -1)
        for series in self.all_series if self.is_excluded.any() else ():
            for column in np.flatnonzero(self.is_excluded[series.rows].any(0)).tolist():
                has_result = self.is_excluded[series.rows, column]
                if chart := self.charts.get(MAJOR_IONS[column]):
                    has_result |= ~np.isnan(chart.values[series.rows])
                latest_rows = _fill_forward(has_result, series.rows)
                excluded_rows[series.rows, column] = np.where(self.is_excluded[latest_rows, column], latest_rows, -1)
        return excluded_rows

    @cached_property
    def is_rainfall(self) -> Mask:
        """A mask of the rows that have rainfall and no other result."""
        return flag_gauge_readings(self.verdicts.samples, ("rainfall",))

    @cached_property
    def has_analysis(self) -> Mask:
        """A mask of the rows that have something to identify, and not only gauge readings or field measurements."""
        return np.asarray(~np.isnan(self.verdicts.inference.imputation.mg).all(1) | ~self.verdicts.is_abstained)

    @cached_property
    def _latest_rows(self) -> set[int]:
        """Each site's last row with a result, and the rows after it."""
        rows = set()
        for series in self.all_series:
            rows.update(series.rows[np.flatnonzero(np.r_[True, self.has_results[series.rows[1:]]])[-1] :].tolist())
        return rows

    @cached_property
    def may_be_raised(self) -> Mask:
        """A mask of the rows whose alarm `get_current_alarm` may raise."""
        return np.isin(np.arange(len(self)), list(self._latest_rows) if self.flow_links.gauges.boreholes else [])

    def get_current_alarm(self, row: int) -> Alarm:
        """Return the alarm of `row`, raised by any later borehole readings if `row` is its site's latest.

        A borehole holds a hazard alarm only until the face is read again, and the face then holds it.
        """
        alarm = self[row]
        if alarm.is_linked_borehole and self.flow_links.has_later_flow(row):
            return replace(alarm, level="change")
        evidence = self.flow_links.get_face_evidence(row, include_later=True) if row in self._latest_rows else None
        if evidence is None or (level := max(self.levels[row], evidence.level)) < AlarmLevel.CHANGE:
            return alarm
        onset_row = row if alarm.onset_row is None else alarm.onset_row
        return replace(alarm, level=LEVEL_NAMES[level], onset_row=onset_row, samples_needed=0, flow_evidence=evidence)

    def __getitem__(self, row: int) -> Alarm:
        model = self.verdicts.model
        level = self.levels[row]
        decision_row = int(self.decision_rows[row])
        source = None
        alternative_sources: tuple[str, ...] = ()
        if self.ions.levels[row] == AlarmLevel.HAZARD:
            source = model.hazardous[int(self.ions.evidence[decision_row].argmax())]
            fitting = [
                name
                for name, fits in zip(model.sources, self.ions.has_comparable_fit[decision_row], strict=True)
                if fits
            ]
            alternative_sources = tuple(name for name in fitting if name != source)
        intervals = self.ions.fractions[decision_row].round(3).tolist()
        fractions = {name: FractionInterval(*bounds) for name, bounds in zip(model.hazardous, intervals, strict=True)}
        samples_needed = 0
        if level == AlarmLevel.NO_BASELINE and self.has_results[row]:
            counts = self.ions.baseline_counts[row] if self.has_analysis[row] else self.analytes.baseline_counts[row]
            samples_needed = max(MIN_BASELINE_SAMPLES - int(np.max(counts, initial=0)), 1)
        return Alarm(
            row=row,
            sample=self.verdicts.samples.qualified_ids[row],
            site=self.sites[row],
            level=LEVEL_NAMES[level],
            source=source,
            alternative_sources=alternative_sources,
            fractions={name: fraction for name, fraction in fractions.items() if not np.isnan(fraction.estimate)},
            onset_row=int(self.onset_rows[row]) if level >= AlarmLevel.CHANGE else None,
            moved=self._list_deviations(row) if level >= AlarmLevel.CHANGE else (),
            explanation=self._describe_error(row) or self._describe_change(decision_row),
            is_carried_over=bool(self.ions.is_carried_over[row]),
            is_early=bool(source and self.ions.baseline_counts[decision_row] < MIN_BASELINE_SAMPLES),
            samples_needed=samples_needed,
            new_indicators=tuple(self.new_indicators.get(row, ())),
            flow_evidence=self.flow_links.get_face_evidence(row) if level >= AlarmLevel.CHANGE else None,
            linked_flows=tuple(self.flow_links.list_borehole_evidence(row, self.sites[row]))
            if level >= AlarmLevel.CHANGE
            else (),
            excluded_ions=tuple(compress(MAJOR_IONS, self.excluded_rows[row] >= 0)),
        )

    def _list_deviations(self, row: int) -> tuple[Deviation, ...]:
        """Return the deviations at `row`: major ions first, and each group by decreasing magnitude."""
        deviations = []
        for key, chart in self.charts.items():
            measured_row = int(self.decision_rows[row]) if key in MAJOR_IONS else row
            if not chart.is_deviating[measured_row]:
                continue
            while np.isnan(chart.values[measured_row]):
                measured_row = int(self.previous_rows[measured_row])
            centre, low, high = (
                None if np.isnan(values[measured_row]) else float(values[measured_row]) for values in chart.ranges
            )
            text = "" if chart.texts is None else chart.texts[measured_row].strip()[:MAX_QUOTE_CHARACTERS]
            deviation = Deviation(
                key,
                measured_row,
                float(chart.values[measured_row]),
                QUALIFIER_SYMBOLS[chart.qualifiers[measured_row]],
                text,
                chart.unit,
                centre,
                low,
                high,
            )
            deviations.append((key not in MAJOR_IONS, -chart.compute_deviation(measured_row), deviation))
        return tuple(deviation for *_, deviation in sorted(deviations, key=lambda ranked: ranked[:2]))

    def _describe_error(self, row: int) -> Finding | None:
        """Return why the ions of `row` were excluded from the comparison, or None."""
        if row in self.wrong_units:
            return make_finding("watch.like_wrong_unit", unit=self.wrong_units[row])
        if self.ions.is_carried_over[row] and self.verdicts.abstention.has_transcription_error[row]:
            return make_finding("watch.like_entry_error")
        return None

    def _describe_change(self, row: int) -> Finding | None:
        if self.ions.levels[row] != AlarmLevel.CHANGE:
            return None
        subject = int(self.ions.subject[row])
        match self.ions.hypothesis[row]:
            case ChangeHypothesis.ENTRY_ERROR:
                onset_row = self.onset_rows[row]
                is_repeated = onset_row != row and self.ions.is_deviating[onset_row, subject]
                return make_finding(
                    "watch.like_one_ion" if is_repeated else "watch.like_slip", feature=MAJOR_IONS[subject]
                )
            case ChangeHypothesis.DILUTION:
                return make_finding("watch.like_weaker")
            case ChangeHypothesis.CONCENTRATION:
                return make_finding("watch.like_stronger")
            case ChangeHypothesis.MIXING:
                return make_finding("watch.like_toward", source=self.verdicts.model.sources[subject])
        # The hypothesis of an entry error also requires the other ions to be stable, which a drifting site's are not.
        reasons = self.verdicts.abstention.reasons.get(row, ())
        errors = [reason for reason in reasons if reason.code.startswith("slip.")]
        if errors := errors or [reason for reason in reasons if reason.code == "verdict.unbalanced"]:
            return make_finding("watch.like_invalid_analysis", error=errors[0])
        return make_finding("watch.like_nothing")


def compute_alarms(
    verdicts: Classifications,
    all_series: Sequence[Series],
    periods: Sequence[BaselinePeriod] = (),
    confidence: float = DEFAULT_CONFIDENCE,
) -> Alarms:
    """Return the alarms of `all_series`.

    `periods` fix baselines, and `confidence` is that of the fraction intervals.
    """
    samples = verdicts.samples
    model = verdicts.model
    segments = split_into_segments(samples, all_series, periods)
    mg, is_right_censored, percent = extract_monitored_ions(samples)
    hazards = [model.sources.index(name) for name in model.hazardous]
    mixture_model, _ = model.get_mixture_model(percent=percent)
    end_members = select_end_members(mixture_model.end_members, mixture_model.is_relative)
    detector = IonChangeDetector(end_members, hazards, confidence)
    wrong_units = _find_wrong_units(verdicts, mg, segments)
    logs = to_logs(mg)
    logs[list(wrong_units)] = np.nan
    ions = detector.detect_changes(logs, is_right_censored, verdicts.abstention.has_transcription_error, segments)
    new_indicators = find_new_indicators(samples, verdicts.indicators, segments)
    analytes = detect_analyte_changes(samples, verdicts.indicators, segments)

    # A stable analyte such as flow does not give the level "none" while the ions have no baseline.
    has_only_analytes = np.isnan(mg).all(1) & analytes.has_baseline.any(1)
    has_only_analytes |= flag_gauge_readings(samples, ("rainfall",))  # rainfall needs no baseline
    analyte_levels = np.select(
        [analytes.is_deviating.any(1), has_only_analytes], [AlarmLevel.CHANGE, AlarmLevel.NONE], AlarmLevel.NO_BASELINE
    )
    flow_links = link_flow_to_heads(collect_gauges(samples, all_series, model), all_series, segments, len(samples))
    levels = np.max([ions.levels, analyte_levels, flow_links.levels], axis=0).astype(np.int8)
    unchecked_rows = [row for segment in segments for row in segment.rows[1:].tolist() if row in wrong_units]
    changed_rows = [*new_indicators, *unchecked_rows]
    levels[changed_rows] = np.maximum(levels[changed_rows], AlarmLevel.CHANGE)
    onsets = _find_onset_rows(levels, segments)
    decision_rows = _find_decision_rows(ions.is_carried_over, segments)
    return Alarms(
        verdicts,
        all_series,
        ions,
        analytes,
        flow_links,
        levels,
        onsets,
        decision_rows,
        new_indicators,
        wrong_units,
        periods,
        confidence,
    )


def _find_wrong_units(verdicts: Classifications, mg: Floats, segments: Sequence[Segment]) -> dict[int, str]:
    """Return the likely unit, by row, of each sample whose major ions are not in mg/L.

    The classification infers the unit by comparison with the ledger. An invalid analysis whose total is a small
    fraction of those of its site's earlier complete analyses is assumed to be in meq/L.
    """
    abstention = verdicts.abstention
    totals = mg.sum(1)
    units = {}
    for segment in segments:
        complete_rows = segment.rows[~np.isnan(totals[segment.rows])]
        for step in np.flatnonzero(abstention.is_invalid[complete_rows]).tolist():
            row = int(complete_rows[step])
            earlier_totals = totals[complete_rows[:step][-WINDOW_SIZE:]]
            if (MIN_UNIT_RATIO * totals[row] < earlier_totals).sum() > len(earlier_totals) / 2:
                units[row] = "meq/L"
    for row, reasons in abstention.reasons.items():
        for reason in reasons:
            if reason.code == "slip.unit":
                units[row] = reason.values["unit"]
    return units


def _find_onset_rows(levels: Codes, segments: Sequence[Segment]) -> Ints:
    """Return the first row of each sample's uninterrupted sequence of alarms, or -1 with no alarm."""
    onset_rows = np.full(len(levels), -1)
    for segment in segments:
        in_alarm = levels[segment.rows] >= AlarmLevel.CHANGE
        starts = in_alarm & ~np.r_[False, in_alarm[:-1]]
        onset_rows[segment.rows[in_alarm]] = _fill_forward(starts, segment.rows)[in_alarm]
    return onset_rows


def _find_decision_rows(is_carried_over: Mask, segments: Sequence[Segment]) -> Ints:
    decision_rows = np.arange(len(is_carried_over))
    for segment in segments:
        decision_rows[segment.rows] = _fill_forward(~is_carried_over[segment.rows], segment.rows)
    return decision_rows


def _fill_forward(mask: Mask, rows: Ints) -> Ints:
    """Return, at each position, the latest of `rows` for which `mask` is true."""
    return np.asarray(rows[np.maximum.accumulate(np.where(mask, np.arange(len(rows)), 0))])
