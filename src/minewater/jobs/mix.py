"""Estimate each source's mixing fraction in each sample, and its time series at each site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.reprs import format_short_repr
from minewater.identification.classification import Classifications, classify_samples
from minewater.identification.knowledge import resolve_source_names
from minewater.identification.mixing_fractions import estimate_mixing_fractions
from minewater.identification.model import SourceModel
from minewater.identification.uncertainty.hazard_evidence import MIN_SITES
from minewater.jobs.identify import TrainingResult, merge_notes
from minewater.jobs.watch import BaselinePeriod, MonitoringResult, detect_changes_in_selection
from minewater.mixing.tracers import get_tracer_values
from minewater.mixing.unmixing import MixingFractions
from minewater.monitoring.series import has_unparsed_dates
from minewater.monitoring.site_evidence import collect_site_inflows
from minewater.monitoring.trend import FractionSeries, build_fraction_series
from minewater.samples.table import Samples


@dataclass(frozen=True, eq=False)
class MixingResult:
    """Result of `estimate_mixtures`.

    `fractions` has a column for each source of `model`, which is 0 for those not in `sources`. `failures` gives the
    reasons for each row whose fractions are NaN; these rows are left out of `time_series`. `remarks` qualify the
    fractions of other rows. The warnings are those of `monitoring`, and `time_series` follows the order of its sites.
    """

    samples: Samples
    model: SourceModel
    sources: tuple[str, ...]
    tracers: tuple[str, ...]
    fractions: MixingFractions
    failures: dict[int, list[Finding]]
    remarks: dict[int, list[Finding]]
    verdicts: Classifications
    monitoring: MonitoringResult
    time_series: tuple[FractionSeries, ...]
    notes: tuple[Finding, ...]

    __repr__ = format_short_repr

    @property
    def confidence(self) -> float:
        return self.monitoring.confidence


def estimate_mixtures(
    samples: Samples,
    training: TrainingResult,
    confidence: float = DEFAULT_CONFIDENCE,
    selected: Mask | None = None,
    allowed_sources: Sequence[str] = (),
    baselines: Sequence[BaselinePeriod] = (),
) -> MixingResult:
    """Estimate mixing fractions for the `selected` samples, or for all. The others still serve as site history.

    `allowed_sources` restricts the end members. It does not affect hazard levels or alarms.
    """
    allowed_sources = resolve_source_names(training.model.sources, allowed_sources, "--only")
    verdicts = classify_samples(training.model, samples if selected is None else samples[selected], confidence)
    monitoring = detect_changes_in_selection(samples, selected, verdicts, confidence, baselines)
    return estimate_monitored_mixtures(monitoring, training, allowed_sources)


def estimate_monitored_mixtures(
    monitoring: MonitoringResult, training: TrainingResult, allowed_sources: Sequence[str] = ()
) -> MixingResult:
    """Do as `estimate_mixtures`, reusing the verdicts and alarms of `monitoring`."""
    verdicts = monitoring.selected_verdicts
    samples = verdicts.samples
    model = training.model
    sources = tuple(
        name for name in model.sources if name in (allowed_sources or model.sources) and name not in verdicts.ruled_out
    )
    inflows = collect_site_inflows(monitoring.alarms, monitoring.selected_rows)
    fractions, failures, remarks = estimate_mixing_fractions(verdicts, sources, inflows)
    mixture_model, unused_inputs = model.get_mixture_model(sources)
    tracers = mixture_model.end_members.columns.tracers
    notes = [*unused_inputs, *_report_missing_tracers(samples, tracers)]
    if sparse_sources := sorted(name for name in sources if not model.has_enough_sites[model.sources.index(name)]):
        notes.append(make_finding("mix.few_sites", sources=sparse_sources, least=MIN_SITES))
    all_series = [site.series.select_rows(monitoring.selected_rows) for site in monitoring.sites]
    # Row order is arbitrary, so it cannot replace dates that are present but could not be parsed.
    if has_unparsed_dates(samples) and not all(series.has_dates for series in all_series):
        all_series = [series for series in all_series if series.has_dates]
        notes.append(make_finding("mix.dates_unread"))
    time_series = tuple(
        filter(None, (build_fraction_series(series, model.sources, fractions.estimate) for series in all_series))
    )
    if unused_analytes := samples.analytes_beside(model.rules.inputs):
        notes.append(make_finding("mix.unused", analytes=unused_analytes))
    all_notes = merge_notes(samples.notes, monitoring.notes, notes, training.notes)
    return MixingResult(
        samples,
        model,
        tuple(sorted(sources)),
        tracers,
        fractions,
        failures,
        remarks,
        verdicts,
        monitoring,
        time_series,
        all_notes,
    )


def _report_missing_tracers(samples: Samples, tracers: tuple[str, ...]) -> list[Finding]:
    notes = []
    for key, values in zip(tracers, get_tracer_values(samples, tracers).T, strict=True):
        if sample_names := samples.names[np.isnan(values)].tolist():
            notes.append(make_finding("mix.tracer_gap", analytes=[key], count=len(sample_names), samples=sample_names))
    return notes
