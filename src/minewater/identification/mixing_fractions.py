"""The one mixing fraction of each source in each identified sample, and the reasons for withholding it."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.identification.classification import Classifications, InclusionCause
from minewater.identification.uncertainty.calibration import get_hazard_confidence
from minewater.identification.uncertainty.hazard_assessment import assess_hazards
from minewater.mixing.model import DOMINANT_FRACTION, MIN_COLUMNS
from minewater.mixing.unmixing import MixingFractions, estimate_fractions

MIN_REQUIRED_FRACTION = 0.05  # an unselected source is required if its lower bound reaches this


@dataclass(frozen=True, eq=False)
class SiteInflows:
    """Each sample's `baseline_mg`, and the hazardous `fractions` (samples, sources, 3) that are mixed in with it.

    The last axis has the estimate, low and high, which are NaN without a baseline. `alarm_sources` has the index of
    the source that each sample's ions raise a hazard alarm for, or -1 if they raise none.
    """

    baseline_mg: Floats
    fractions: Floats
    alarm_sources: Ints

    @property
    def is_alarmed(self) -> Mask:
        return self.alarm_sources >= 0


def estimate_mixing_fractions(
    verdicts: Classifications, sources: tuple[str, ...], inflows: SiteInflows
) -> tuple[MixingFractions, dict[int, list[Finding]], dict[int, list[Finding]]]:
    """Return the fractions of `sources` and, by row, why any are withheld and what qualifies the others."""
    confidence = verdicts.confidence
    model = verdicts.model
    abstention = verdicts.abstention
    if model.ledger.percent:
        raise InputError("error.mix_needs_concentrations")
    fractions = estimate_fractions(model.get_mixture_model(sources)[0], verdicts.samples, confidence)
    too_few_ions = np.asarray(np.isnan(fractions.estimate).any(1))
    if too_few_ions.all():
        raise InputError("error.mix_needs_ions", least=MIN_COLUMNS)
    all_mixtures, _ = model.get_mixture_model()
    is_unselected = ~np.isin(model.sources, sources)
    is_required = np.zeros(fractions.estimate.shape, dtype=bool)
    if is_unselected.any():
        # The selected sources can fit a sample that another source explains much better.
        unrestricted = estimate_fractions(all_mixtures, verdicts.samples, confidence)
        is_required = (unrestricted.low >= MIN_REQUIRED_FRACTION) & unrestricted.has_fit[:, None] & is_unselected
        fractions = replace(fractions, has_fit=fractions.has_fit & ~is_required.any(1))
    is_out_of_range = all_mixtures.flag_out_of_range_tracers(verdicts.samples)
    fractions = replace(fractions, has_fit=fractions.has_fit & ~is_out_of_range.any(1))
    is_reported = fractions.has_fit & ~abstention.is_invalid
    reasons = {}
    for row in np.flatnonzero(~is_reported).tolist():
        if abstention.is_gauge[row]:
            reasons[row] = [make_finding("flow.gauge_reading")]
        elif abstention.is_invalid[row]:
            reasons[row] = abstention.reasons[row]
        elif too_few_ions[row]:
            reasons[row] = [make_finding("mix.too_few_ions")]
        elif is_required[row].any():
            others = list(compress(model.sources, is_required[row]))
            reasons[row] = [make_finding("mix.needs_others", sources=list(sources), others=others)]
        elif is_out_of_range[row].any():
            tracers = all_mixtures.end_members.columns.tracers
            reasons[row] = [make_finding("mix.tracer_beyond", analytes=list(compress(tracers, is_out_of_range[row])))]
        elif is_unselected.any():
            reasons[row] = [make_finding("mix.no_fit_of", sources=list(sources))]
        else:
            reasons[row] = [make_finding("mix.no_fit")]
    is_hazardous = model.is_hazardous & ~is_unselected
    fractions = _apply_hazard_bounds(fractions, verdicts, is_hazardous).mask_other_rows(is_reported)
    fractions, remarks = _apply_site_inflows(fractions, verdicts, inflows, is_hazardous, ~is_unselected)
    return fractions, reasons, remarks


def _apply_hazard_bounds(fractions: MixingFractions, verdicts: Classifications, is_hazardous: Mask) -> MixingFractions:
    """End each hazardous source's interval at its calibrated bound, unless it has too few sites to have one."""
    has_bound = is_hazardous & (verdicts.model.has_enough_sites | verdicts.has_indicators[:, None])
    high = np.where(has_bound, np.maximum(verdicts.max_fractions, fractions.estimate), fractions.high)
    low = fractions.low.copy()
    for source in np.flatnonzero(is_hazardous):
        others = np.arange(len(is_hazardous)) != source
        low[:, others] = np.minimum(low[:, others], 1 - high[:, [source]])
    return replace(fractions, low=np.minimum(low, fractions.estimate), high=high)


def _apply_site_inflows(
    fractions: MixingFractions, verdicts: Classifications, inflows: SiteInflows, is_hazardous: Mask, is_selected: Mask
) -> tuple[MixingFractions, dict[int, list[Finding]]]:
    """Take the hazardous fractions from the site's baseline, and divide the remainder as the ledger does.

    If the ledger does not exclude a source from the baseline water itself, its inflow is only a lower limit. A
    hazard alarm's fraction is still reported as it is, unless the baseline water is mostly from that source.
    """
    has_inflow = is_hazardous & ~np.isnan(inflows.fractions[:, :, 0] + fractions.estimate)
    may_be_in_baseline, dominates_baseline = _assess_baselines(verdicts, inflows.baseline_mg, has_inflow.any(1))
    is_alarmed = has_inflow & inflows.is_alarmed[:, None] & (verdicts.causes == InclusionCause.ALARM)
    is_measured = is_alarmed & ~dominates_baseline
    is_cleared = is_measured | (has_inflow & ~may_be_in_baseline)
    (new_estimate, new_low, new_high), alternative_pairs = _resolve_alternatives(inflows, has_inflow)

    is_replaced = is_cleared | (has_inflow & (new_estimate > fractions.estimate))
    is_rescaled = is_selected & ~is_replaced
    estimate = _replace_estimates(fractions, new_estimate, is_replaced, is_rescaled)
    low = np.where(is_cleared, new_low, np.where(has_inflow, np.fmax(fractions.low, new_low), fractions.low))
    high = np.where(is_measured, new_high, fractions.high)
    high = np.where(is_rescaled, np.minimum(high, 1 - (low * is_measured).sum(1, keepdims=True)), high)
    low = np.where(is_rescaled, np.minimum(low, 1 - (high * is_measured).max(1, keepdims=True)), low)
    low, high = np.minimum(low, estimate), np.maximum(high, estimate)

    confounded_pairs = {row: pairs for row, pairs in fractions.confounded_pairs.items() if not is_cleared[row].any()}
    for row, pair in alternative_pairs:
        confounded_pairs[row] = list(dict.fromkeys([*confounded_pairs.get(row, []), pair]))
    remarks = _describe_alarms(verdicts.model.sources, is_alarmed, may_be_in_baseline, dominates_baseline)
    return replace(fractions, estimate=estimate, low=low, high=high, confounded_pairs=confounded_pairs), remarks


def _resolve_alternatives(inflows: SiteInflows, has_inflow: Mask) -> tuple[Floats, list[tuple[int, tuple[int, int]]]]:
    """Return the estimate, low and high of the inflows, and each row's pairs of sources that are alternatives.

    Each inflow is estimated as if it were the only one, so two large ones must not be added. Only the alarm's source,
    or else the largest, keeps its estimate, and either may be 0. The others are reduced to a total of at most 1.
    """
    intervals = inflows.fractions.transpose(2, 0, 1).copy()
    estimate, low, _ = intervals
    sources = np.arange(has_inflow.shape[1])
    is_alarm_source = sources == inflows.alarm_sources[:, None]
    main_sources = np.select([~has_inflow, is_alarm_source], [-np.inf, np.inf], estimate).argmax(1)
    pairs = []
    for row, source in np.argwhere(has_inflow & (estimate >= MIN_REQUIRED_FRACTION)).tolist():
        if source != (main_source := int(main_sources[row])):
            estimate[row, source] = low[row, source] = low[row, main_source] = 0
            pairs.append((row, (min(source, main_source), max(source, main_source))))
    minor_estimates = np.where(has_inflow & (sources != main_sources[:, None]), estimate, 0.0)
    excess = (np.where(has_inflow, estimate, 0.0).sum(1, keepdims=True) - 1).clip(0)
    estimate -= excess * minor_estimates / minor_estimates.sum(1, keepdims=True).clip(1e-300)
    return intervals, pairs


def _replace_estimates(
    fractions: MixingFractions, new_estimate: Floats, is_replaced: Mask, is_rescaled: Mask
) -> Floats:
    """Return `new_estimate` where `is_replaced`, with the remainder divided in proportion among `is_rescaled`."""
    replaced = np.where(is_replaced, new_estimate, 0.0)
    # The midpoint of the interval decides only if the ledger gave the whole sample to the replaced sources.
    weights = np.where(is_rescaled, fractions.estimate + 1e-9 * (fractions.low + fractions.high + 1e-3), 0.0)
    remainder = (1 - replaced.sum(1, keepdims=True)).clip(0) * weights / weights.sum(1, keepdims=True).clip(1e-300)
    return np.where(is_replaced.any(1, keepdims=True), replaced + remainder, fractions.estimate)


def _describe_alarms(
    sources: tuple[str, ...], is_alarmed: Mask, may_be_in_baseline: Mask, dominates_baseline: Mask
) -> dict[int, list[Finding]]:
    """Return, by row, a remark on how the fraction of each source in `is_alarmed` relates to the site's baseline."""
    remarks: dict[int, list[Finding]] = {}
    for row, source in np.argwhere(is_alarmed).tolist():
        if dominates_baseline[row, source]:
            code = "mix.baseline_is_hazardous"
        else:
            code = "mix.baseline_may_contain" if may_be_in_baseline[row, source] else "mix.from_baseline"
        remarks.setdefault(row, []).append(make_finding(code, source=sources[source]))
    return remarks


def _assess_baselines(verdicts: Classifications, baseline_mg: Floats, rows: Mask) -> tuple[Mask, Mask]:
    """Return (samples, sources) masks of the sources that each baseline may contain, and that make up most of it."""
    model = verdicts.model
    columns = model.get_mixture_model()[0].end_members.columns
    values = np.full((len(baseline_mg), len(columns.keys)), np.nan)
    values[np.ix_(rows, columns.is_ion)] = columns.select_ions(baseline_mg[rows])
    assessment = assess_hazards(model, values, False, get_hazard_confidence(verdicts.confidence))
    is_dominant = assessment.mean_fractions >= DOMINANT_FRACTION
    return assessment.may_be_dominant | assessment.is_indicated | ~assessment.has_fit[:, None], is_dominant
