"""Classify samples: the most likely source, the prediction set, and the level of each hazardous source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS
from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.identification.knowledge import resolve_source_names
from minewater.identification.model import SourceModel, validate_confidence
from minewater.identification.rules import Inference, SourceRules
from minewater.identification.uncertainty.abstention import AbstentionResult, evaluate_abstention
from minewater.identification.uncertainty.calibration import compute_conformal_threshold, get_hazard_confidence
from minewater.identification.uncertainty.hazard_assessment import HazardAssessment, assess_hazards
from minewater.identification.uncertainty.hazard_indicators import find_triggered_indicators, resolve_indicators
from minewater.identification.uncertainty.hazard_levels import (
    HAZARD_LEVELS,
    HazardLevel,
    LedgerLimits,
    LevelRecord,
    select_level_indices,
)
from minewater.identification.uncertainty.sample_warnings import find_sample_warnings, find_unused_analytes
from minewater.mixing.model import DOMINANT_FRACTION
from minewater.samples.metadata import AREA_ROLES, LOCATION_ROLES
from minewater.samples.table import Samples

# Caps on the exclusion threshold. With well-separated sources, calibration alone would exclude a belief of nearly 0.5.
MAX_BELIEF_THRESHOLD = 1 / 3
MAX_HAZARD_BELIEF_THRESHOLD = 0.1
MAX_NEUTRAL_RATIO = 2.0  # a likelihood ratio within this factor of 1 favours neither hypothesis
FIELD_MEASUREMENTS = ("EC", "pH", "temperature", *HYDRAULIC_KEYS)


def describe_location_use(rules: SourceRules, samples: Samples) -> list[Finding | None]:
    """Return a note on how each sample's location was used, or None if the sample has none and the model uses none."""
    antecedents = [antecedent for antecedent in rules.location_antecedents if antecedent.weight > 0]
    known_masks = [antecedent.is_known(samples) for antecedent in antecedents]
    provided_masks = [antecedent.is_provided(samples) for antecedent in antecedents]
    roles = [role for role in LOCATION_ROLES if role in samples.particulars]
    notes: list[Finding | None] = []
    for row in range(len(samples)):
        used_roles = [
            antecedent.roles[-1] for antecedent, rows in zip(antecedents, known_masks, strict=True) if rows[row]
        ]
        new_roles = [
            antecedent.roles[-1] for antecedent, rows in zip(antecedents, provided_masks, strict=True) if rows[row]
        ]
        if used_roles:
            notes.append(make_finding("place.used", kinds=describe_location_roles(used_roles)))
        elif new_roles:
            hints = [antecedent.suggest_correction(samples[row : row + 1]) for antecedent in antecedents]
            notes.append(
                make_finding("place.new", kinds=describe_location_roles(new_roles), hint=next(filter(None, hints), ""))
            )
        elif antecedents:
            notes.append(
                make_finding(
                    "place.not_given",
                    kinds=describe_location_roles([antecedent.roles[-1] for antecedent in antecedents]),
                )
            )
        elif any(samples.particulars[role][row] for role in roles):
            notes.append(make_finding("place.tells_nothing" if rules.location_antecedents else "place.not_in_model"))
        else:
            notes.append(None)
    return notes


def describe_location_roles(roles: list[str]) -> list[Finding]:
    return [make_finding(f"role.{role}" if role in AREA_ROLES else f"place.pair_{role}") for role in roles]


class InclusionCause(IntEnum):
    """Why a source is in the prediction set. The first that applies is reported. Member names appear in the output."""

    ALARM = 1  # the site has a hazard alarm for this source
    LIKELIEST = 2
    BY_CHEMISTRY = 3  # most likely if the location is ignored
    IN_BLEND = 4  # the sample is estimated to be a mixture or dilution that contains this hazardous source
    NO_VERDICT = 5
    SIGN = 6
    BELIEF = 7
    UNBOUNDED = 8  # too few ions to bound this hazardous source's mixing fraction
    MAY_BE_MAIN = 9  # the sample is consistent with a mixture or dilution dominated by this hazardous source
    TOO_FEW_SITES = 10


EXCLUDED = 0


@dataclass(frozen=True)
class Hazard:
    """The level of a hazardous source, and its evidence.

    `share_high` is the upper bound (0 to 1) of its fraction before dilution. `likelihood_ratio` compares "at least half
    of the water" with "none of it", or is None if it cannot be calculated. `record` is how often held-out sites got
    this level, and `limit` says what the ledger lacks to decide a "possible" level.
    """

    level: HazardLevel
    share_high: float
    likelihood_ratio: float | None = None
    record: LevelRecord | None = None
    limit: Finding | None = None

    @property
    def direction(self) -> Literal["supports", "leans", "neutral", "opposes"] | None:
        """What `likelihood_ratio` says. It only "leans" toward a source if it is small or the source not indicated."""
        if self.likelihood_ratio is None:
            return None
        is_large = self.likelihood_ratio >= MAX_NEUTRAL_RATIO
        is_indicated = self.level == "indicated" and self.likelihood_ratio > 1
        if is_large or is_indicated:
            return "supports" if is_large and is_indicated else "leans"
        return "opposes" if self.likelihood_ratio <= 1 / MAX_NEUTRAL_RATIO or self.level == "unlikely" else "neutral"


@dataclass(frozen=True)
class SourceVerdict:
    """The classification of one sample, as every interface reports it.

    `source` is None if the classifier abstains, and `no_verdict` then gives the reasons. `candidates` maps each source
    in the prediction set to its cause, hazardous sources first. `hazards` has every hazardous source, most severe
    first. `signs` are the hazard indicators. `unused` lists the analytes and unrecognised columns that did not affect
    the result. `by_chemistry` is the most likely source if the location is ignored, and `place` describes how the
    location was used. `unclassified` lists the candidates whose hazard status is unknown, most likely first.
    """

    sample: str
    source: str | None
    candidates: dict[str, str]
    hazards: dict[str, Hazard]
    unknown: bool
    no_verdict: tuple[Finding, ...]
    signs: tuple[Finding, ...]
    cautions: tuple[Finding, ...]
    unused: tuple[str, ...]
    by_chemistry: str | None
    place: Finding | None
    ruled_out: tuple[str, ...]
    unclassified: tuple[str, ...]

    @property
    def is_gauge(self) -> bool:
        """Whether the row is only a flow, level, pressure or rainfall, so that there is no water to identify."""
        return self.source is None and not self.no_verdict


@dataclass(frozen=True, eq=False)
class Classifications:
    """The classifications of a batch. `causes`, `indicated` and `max_fractions` have shape (samples, sources).

    `unrestricted_inference` is the inference before the `ruled_out` sources are removed.
    """

    model: SourceModel
    samples: Samples
    inference: Inference
    abstention: AbstentionResult
    indicators: dict[int, list[Finding]]
    causes: Codes
    indicated: Mask
    max_fractions: Floats
    assessment: HazardAssessment
    confidence: float
    ruled_out: tuple[str, ...]
    unrestricted_inference: Inference

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def candidates(self) -> Mask:
        return np.asarray(self.causes != EXCLUDED)

    @property
    def is_abstained(self) -> Mask:
        """A mask of the samples for which no source is named."""
        return self.abstention.is_abstained

    @property
    def has_indicators(self) -> Mask:
        return np.isin(np.arange(len(self)), list(self.indicators))

    @property
    def has_unclassified(self) -> Mask:
        """A mask of the samples with a candidate whose hazard status is unknown."""
        return np.asarray(self.candidates[:, np.isin(self.model.sources, self.model.unclassified)].any(1))

    @cached_property
    def is_indicated(self) -> Mask:
        return self.has_hazard_level("indicated")

    def has_hazard_level(self, level: HazardLevel) -> Mask:
        """Return a mask of the samples in which some hazardous source has `level`."""
        return np.asarray((self._level_indices[:, self.model.is_hazardous] == HAZARD_LEVELS.index(level)).any(1))

    @cached_property
    def _level_indices(self) -> Ints:
        return select_level_indices(self.indicated, self.candidates)

    @cached_property
    def _ledger_limits(self) -> LedgerLimits:
        return LedgerLimits(self.model, self.assessment, get_hazard_confidence(self.confidence))

    def with_site_evidence(self, is_alarmed: Mask, max_fractions: Floats) -> Classifications:
        """Return a copy in which the sources in `is_alarmed` are indicated, and no bound is below `max_fractions`.

        A site's history can raise a level, but never lowers one.
        """
        return replace(
            self,
            causes=np.where(is_alarmed, InclusionCause.ALARM, self.causes).astype(np.int8),
            indicated=self.indicated | is_alarmed,
            max_fractions=np.where(is_alarmed, np.fmax(self.max_fractions, max_fractions), self.max_fractions),
        )

    def _build_hazard(self, row: int, source: int) -> Hazard:
        level = HAZARD_LEVELS[self._level_indices[row, source]]
        bound = float(self.max_fractions[row, source])
        ratio = float(self.assessment.likelihood_ratios[row, source])
        rounded_ratio = None if math.isnan(ratio) else float(f"{ratio:.3g}")
        is_decided_by_ledger = self.causes[row, source] != InclusionCause.ALARM and (
            level == "indicated" or not (self.is_abstained[row] or row in self.indicators)
        )
        if not is_decided_by_ledger:
            return Hazard(level, bound, rounded_ratio)
        limit = self._ledger_limits.describe_limit(row, source) if level == "possible" else None
        return Hazard(level, bound, rounded_ratio, self._ledger_limits.get_record(row, source, level), limit)

    @cached_property
    def priority(self) -> Ints:
        """0 for an indicator or indicated hazard, 1 for abstention, 2 for a possible or unclassified hazard, else 3."""
        conditions = [
            self.has_indicators | self.is_indicated,
            self.is_abstained,
            self.has_hazard_level("possible") | self.has_unclassified,
        ]
        return np.where(self.abstention.is_gauge, 3, np.select(conditions, [0, 1, 2], 3))

    def select_priority_rows(self, count: int, preferred_rows: Sequence[int] = ()) -> list[int]:
        """Return up to `count` row indices in ascending order,
        selected from `preferred_rows` and then by `priority`.
        """
        ranks = self.priority.copy()
        ranks[list(preferred_rows)] = np.arange(-len(preferred_rows), 0)
        return sorted(np.argsort(ranks, kind="stable")[:count].tolist())

    @cached_property
    def _warnings(self) -> dict[int, list[Finding]]:
        warnings = find_sample_warnings(self.model, self.samples, self.inference, self.abstention)
        top_sources = np.array(self.model.sources)[self.unrestricted_inference.combined.argmax(1)]
        for row in np.flatnonzero(np.isin(top_sources, self.ruled_out) & ~self.is_abstained).tolist():
            warnings.setdefault(row, []).insert(0, make_finding("sample.like_ruled_out", source=str(top_sources[row])))
        return warnings

    @cached_property
    def _location_notes(self) -> list[Finding | None]:
        return describe_location_use(self.model.rules, self.samples)

    @cached_property
    def _unused_analytes(self) -> dict[str, Mask]:
        return find_unused_analytes(self.model, self.samples, self.indicators)

    def __getitem__(self, row: int) -> SourceVerdict:
        sources = self.model.sources
        causes = dict(zip(sources, self.causes[row].tolist(), strict=True))
        by_belief = [sources[index] for index in np.argsort(-self.inference.combined[row], kind="stable").tolist()]
        hazards = {
            name: self._build_hazard(row, sources.index(name)) for name in by_belief if name in self.model.hazardous
        }
        hazardous = sorted(hazards, key=lambda name: HAZARD_LEVELS.index(hazards[name].level))
        unclassified = self.model.unclassified
        ranked = dict.fromkeys(hazardous + by_belief)
        by_chemistry = sources[self.inference.by_chemistry.combined[row].argmax()]
        return SourceVerdict(
            sample=self.samples.qualified_ids[row],
            source=None if self.is_abstained[row] else by_belief[0],
            candidates={name: InclusionCause(causes[name]).name.lower() for name in ranked if causes[name] != EXCLUDED},
            hazards={name: hazards[name] for name in hazardous},
            unknown=bool(self.abstention.is_novel[row]),
            no_verdict=tuple(self.abstention.reasons.get(row, ())),
            signs=tuple(self.indicators.get(row, ())),
            cautions=tuple(self._warnings.get(row, ())),
            unused=tuple(key for key, rows in self._unused_analytes.items() if rows[row]),
            by_chemistry=None if self.is_abstained[row] else by_chemistry,
            place=self._location_notes[row],
            ruled_out=self.ruled_out,
            unclassified=tuple(name for name in by_belief if name in unclassified and causes[name] != EXCLUDED),
        )


def classify_samples(
    model: SourceModel, samples: Samples, confidence: float = DEFAULT_CONFIDENCE, rule_out: Sequence[str] = ()
) -> Classifications:
    """Return the classifications of `samples`, with conformal prediction sets at `confidence`.

    The location may reorder the sources and add candidates, but never removes a candidate or lowers a hazard level.
    `rule_out` names non-hazardous sources that are impossible at the sampling location.
    """
    validate_confidence(confidence)
    ruled_out = _resolve_ruled_out(model, rule_out)
    is_ruled_out = np.isin(model.sources, ruled_out)
    unrestricted_inference = model.rules.infer_beliefs(samples)
    abstention = evaluate_abstention(model, samples, unrestricted_inference.by_chemistry)
    inference = unrestricted_inference.exclude_sources(is_ruled_out)
    by_chemistry = inference.by_chemistry
    indicators = find_triggered_indicators(samples, resolve_indicators(model.indicator_overrides))
    assessment = _assess_samples(model, samples, inference, abstention, get_hazard_confidence(confidence))

    rows = np.arange(len(samples))[:, None]
    may_be_hazardous = model.is_hazardous | np.isin(model.sources, model.unclassified)
    conformal_threshold = compute_conformal_threshold(model.calibration.scores, model.calibration.sites, confidence)
    max_threshold = np.where(may_be_hazardous, MAX_HAZARD_BELIEF_THRESHOLD, MAX_BELIEF_THRESHOLD)
    # A threshold of 0 only means that the ledger has too few sites for this confidence.
    threshold = np.minimum(max_threshold, conformal_threshold) if conformal_threshold > 0 else max_threshold
    columns = np.arange(len(model.sources))
    has_verdict = ~abstention.is_abstained[:, None]
    too_few_sites = np.isin(model.sources, list(model.find_undersampled_sources(confidence)))
    cause_masks = {
        InclusionCause.LIKELIEST: (columns == inference.combined.argmax(1)[:, None]) & has_verdict,
        InclusionCause.BY_CHEMISTRY: (columns == by_chemistry.combined.argmax(1)[:, None]) & has_verdict,
        InclusionCause.IN_BLEND: assessment.is_indicated,
        InclusionCause.NO_VERDICT: abstention.is_abstained[:, None],
        InclusionCause.SIGN: np.isin(rows, list(indicators)) & may_be_hazardous,
        InclusionCause.BELIEF: np.maximum(inference.plausibility, by_chemistry.plausibility) >= threshold,
        InclusionCause.UNBOUNDED: ~assessment.is_scored[:, None] & model.is_hazardous,
        InclusionCause.MAY_BE_MAIN: assessment.may_be_dominant & ~too_few_sites,
        InclusionCause.TOO_FEW_SITES: too_few_sites,
    }
    causes = np.select(list(cause_masks.values()), list(cause_masks), EXCLUDED).astype(np.int8)
    causes[:, is_ruled_out] = EXCLUDED

    # These causes do not rest on the mixing model, so its bound does not apply.
    is_unbounded = cause_masks[InclusionCause.SIGN] | (abstention.is_abstained[:, None] & ~assessment.is_indicated)
    may_be_dominant = assessment.may_be_dominant & ~assessment.is_indicated
    for cause in (InclusionCause.LIKELIEST, InclusionCause.BY_CHEMISTRY, InclusionCause.BELIEF):
        may_be_dominant |= cause_masks[cause]
    bounds = np.maximum(assessment.upper_bounds, DOMINANT_FRACTION * may_be_dominant)
    return Classifications(
        model=model,
        samples=samples,
        inference=inference,
        abstention=abstention,
        indicators=indicators,
        causes=causes,
        indicated=assessment.is_indicated,
        max_fractions=np.where(is_unbounded, 1.0, bounds),
        assessment=assessment,
        confidence=confidence,
        ruled_out=ruled_out,
        unrestricted_inference=unrestricted_inference,
    )


def has_evidence(model: SourceModel, samples: Samples) -> bool:
    """Return whether `samples` have an input of `model`, a hazard indicator, or a field measurement.

    Classification needs inputs, but hazard indicators and the comparison with a site's baseline do not.
    """
    indicators = resolve_indicators(model.indicator_overrides)
    has_field_data = len(samples) > 0 and any(key in samples.results for key in (*FIELD_MEASUREMENTS, *indicators))
    return model.rules.has_input(samples) or has_field_data or bool(find_triggered_indicators(samples, indicators))


def _resolve_ruled_out(model: SourceModel, names: Sequence[str]) -> tuple[str, ...]:
    ruled_out = tuple(dict.fromkeys(resolve_source_names(model.sources, names, "rule-out")))
    if hazardous := [name for name in ruled_out if name in model.hazardous]:
        raise InputError("error.rule_out_hazardous", sources=hazardous)
    if len(ruled_out) == len(model.sources):
        raise InputError("error.rule_out_all")
    return ruled_out


def _assess_samples(
    model: SourceModel, samples: Samples, inference: Inference, abstention: AbstentionResult, confidence: float
) -> HazardAssessment:
    """Return the hazard assessment, with no evidence from an invalid analysis or from a water that no mixture fits."""
    imputation = inference.imputation
    mixture_model, _ = model.get_mixture_model(percent=imputation.percent)
    values = mixture_model.assemble_values(imputation.mg, samples)
    # A sign or unit error in a tracer must not exclude a source, so the sample is scored without that tracer.
    values[:, ~mixture_model.end_members.columns.is_ion] += np.where(
        mixture_model.flag_out_of_range_tracers(samples), np.nan, 0.0
    )
    alternative_values = values[imputation.alternative_rows]
    columns = mixture_model.end_members.columns
    alternative_values[:, columns.is_ion] = columns.select_ions(imputation.alternative_mg)
    assessment = assess_hazards(
        model,
        values,
        imputation.percent,
        confidence,
        (imputation.alternative_rows, alternative_values),
        np.where(abstention.is_abstained, -1, inference.by_chemistry.combined.argmax(1)),
    )
    # A mixture of two dissimilar sources is novel to the rules, but the mixing model may fit it.
    is_valid = ~(abstention.is_invalid | (abstention.is_novel & ~assessment.has_fit))[:, None]
    return replace(
        assessment,
        is_indicated=assessment.is_indicated & is_valid,
        likelihood_ratios=np.where(is_valid, assessment.likelihood_ratios, np.nan),
    )
