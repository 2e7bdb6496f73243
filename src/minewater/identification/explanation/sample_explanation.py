"""Explain one sample's classification, contrast it with alternative sources, and suggest tracers to measure.

The explanation is exact: the beliefs can be recomputed from it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from minewater.brb.evidence import compute_unassigned_belief
from minewater.brb.explanation.activated_rules import (
    Beliefs,
    LayerActivation,
    WeightedEvidence,
    describe_activated_layers,
    describe_evidence,
    label_beliefs,
)
from minewater.brb.explanation.contributions import Contribution, compute_reference_range
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.reprs import format_short_repr
from minewater.identification.classification import Classifications
from minewater.identification.explanation.contributions import compute_contributions
from minewater.identification.explanation.similar_samples import PastSample, find_similar_samples
from minewater.identification.uncertainty.tracer_separation import find_best_tracer

MIN_COMPARED_SOURCES = 2
MIN_COMPARED_BELIEF = 0.15  # a further non-hazardous source is compared if it has this belief
MIN_REPORTED_ODDS = 1.1
MAX_SUPPORTING_FEATURES = 2
MAX_OPPOSING_FEATURES = 1


@dataclass(frozen=True)
class NextTest:
    """A tracer that separates `source` from `rival`. `separation` is its ROC AUC, with one sample for each site.

    `usual` and `rival_usual` are their reference ranges. `measured` is the sample's result, if it has an exact one.
    """

    analyte: str
    source: str
    rival: str
    separation: float
    usual: tuple[float, float]
    rival_usual: tuple[float, float]
    measured: float | None

    @property
    def points_to(self) -> str | None:
        """The source that `measured` supports, or None if it is missing or in the overlap or gap of the two ranges."""
        if self.measured is None:
            return None
        ranges = [(self.source, self.usual), (self.rival, self.rival_usual)]
        if sum(self.rival_usual) < sum(self.usual):
            ranges.reverse()
        [(lower, (_, lower_max)), (higher, (higher_min, _))] = ranges
        if self.measured < higher_min and self.measured <= lower_max:
            return lower
        if self.measured > lower_max and self.measured >= higher_min:
            return higher
        return None


def suggest_tracers(verdicts: Classifications, row: int, source: str, alternatives: list[str]) -> tuple[NextTest, ...]:
    """Return the best tracer between `source` and each of `alternatives`, where one separates them significantly."""
    model = verdicts.model
    tests = []
    for alternative in alternatives:
        separation = find_best_tracer(model, model.sources.index(source), model.sources.index(alternative))
        if separation is None:
            continue
        best = separation.tracer
        source_range, alternative_range = (_compute_censored_range(best.bounds[rows]) for rows in separation.masks)
        results = verdicts.samples.results.get(best.key)
        low, high = (np.nan, np.nan) if results is None else (bound[row] for bound in results.get_bounds())
        measured = float(low) if low == high else None
        tests.append(NextTest(best.key, source, alternative, separation.auc, source_range, alternative_range, measured))
    return tuple(tests)


def _compute_censored_range(bounds: Floats) -> tuple[float, float]:
    """Return the reference range of interval `bounds`. A non-detect extends it from its lower bound to its limit."""
    lower, upper = bounds.T
    lower_range = compute_reference_range(lower)
    upper_range = compute_reference_range(upper)
    assert lower_range is not None
    assert upper_range is not None
    return min(lower_range), max(upper_range)


@dataclass(frozen=True)
class Explanation:
    """The explanation of one sample. The changes in `reasons` sum to `beliefs`.

    `compared` lists the most likely and the hazardous sources. With no source ruled out, beliefs =
    combine_evidence(evidence) * (1 - doubt). The fitted evidence is scaled by `completeness`. `views` maps each kind of
    evidence to the source that it alone favours.
    """

    beliefs: Beliefs
    unassigned: float
    evidence: tuple[WeightedEvidence, ...]
    doubt: float
    completeness: float
    layers: tuple[LayerActivation, ...]
    similar: tuple[PastSample, ...]
    compared: tuple[str, ...]
    reasons: tuple[Contribution, ...]
    views: dict[str, str]
    next_tests: tuple[NextTest, ...]

    __repr__ = format_short_repr


def explain_sample(verdicts: Classifications, row: int) -> Explanation:
    model = verdicts.model
    rules = model.rules
    inference = verdicts.inference
    verdict = verdicts[row]
    features = inference.features[row : row + 1]
    beliefs = label_beliefs(rules, inference.beliefs[row])

    evidence_beliefs = inference.evidence.beliefs[row]
    is_allowed = ~np.isin(rules.sources, verdict.ruled_out)
    allowed_beliefs = np.where(is_allowed, evidence_beliefs, 0.0)
    predictions = {
        kind: rules.sources[allowed_beliefs[index].argmax()] for index, kind in enumerate(rules.evidence_kinds)
    }
    if in_mixture := [name for name, cause in verdict.candidates.items() if cause == "in_blend"]:
        predictions["blend"] = in_mixture[0]

    ranked = [
        rules.sources[index] for index in np.argsort(-inference.combined[row], kind="stable") if is_allowed[index]
    ]
    leading = [
        name for rank, name in enumerate(ranked) if rank < MIN_COMPARED_SOURCES or beliefs[name] >= MIN_COMPARED_BELIEF
    ]
    compared = list(dict.fromkeys([*leading, *filter(None, [verdict.by_chemistry]), *verdict.hazards]))
    alternatives = [name for name in verdict.candidates if name in compared[1:]]
    return Explanation(
        beliefs=beliefs,
        unassigned=float(compute_unassigned_belief(inference.beliefs[row])),
        evidence=describe_evidence(rules, inference.evidence, row),
        doubt=float(inference.uncertainty[row]),
        completeness=float(evidence_beliefs[0].sum()),
        layers=describe_activated_layers(rules, features),
        similar=find_similar_samples(model, features, verdicts.samples[row : row + 1]),
        compared=tuple(compared),
        reasons=compute_contributions(verdicts, row, compared),
        views=predictions,
        next_tests=suggest_tracers(verdicts, row, compared[0], alternatives),
    )


@dataclass(frozen=True)
class Contrast:
    """A contrastive explanation: the features for and against `source`, with their odds, strongest first.

    `total_odds` is the product over all features. `sample_beliefs` is the belief that the sample rules give each of the
    two sources, or None if they contribute no evidence.
    """

    source: str
    alternative_source: str
    supporting: tuple[tuple[Contribution, float], ...]
    opposing: tuple[tuple[Contribution, float], ...]
    total_odds: float
    sample_beliefs: tuple[float, float] | None


def build_contrast(explanation: Explanation, alternative_source: str) -> Contrast:
    """Return the contrast between the most likely source and `alternative_source`."""
    source = explanation.compared[0]
    odds = [
        (contribution, contribution.support[source] / contribution.support[alternative_source])
        for contribution in explanation.reasons
        if contribution.support and contribution.values
    ]
    odds.sort(key=lambda pair: -pair[1])
    supporting = [
        (contribution, ratio)
        for contribution, ratio in odds
        if ratio >= MIN_REPORTED_ODDS and _is_distinguishing(contribution, source, alternative_source)
    ]
    inverse_odds = [(contribution, 1 / ratio) for contribution, ratio in reversed(odds)]
    opposing = [
        (contribution, ratio)
        for contribution, ratio in inverse_odds
        if ratio >= MIN_REPORTED_ODDS and _is_distinguishing(contribution, alternative_source, source)
    ]
    sample_beliefs = None
    for evidence in explanation.evidence:
        if evidence.kind == "samples":
            total = sum(evidence.beliefs.values())
            sample_beliefs = evidence.beliefs[source] / total, evidence.beliefs[alternative_source] / total
    total_odds = math.prod(ratio for _, ratio in odds)
    return Contrast(
        source,
        alternative_source,
        tuple(supporting[:MAX_SUPPORTING_FEATURES]),
        tuple(opposing[:MAX_OPPOSING_FEATURES]),
        total_odds,
        sample_beliefs,
    )


def _is_distinguishing(contribution: Contribution, source: str, alternative_source: str) -> bool:
    """Return whether the value is in or near the reference range of `source`, and outside that of the alternative."""
    value = contribution.values[-1]

    def compute_excess(name: str) -> float:
        reference_range = value.usual[name]
        if reference_range is None:
            return math.nan
        lower, upper = reference_range
        return max(lower - value.value, value.value - upper, 0.0)

    low, high = value.usual[source] or (0.0, 0.0)
    return (
        compute_excess(source) < compute_excess(alternative_source) / 2 and compute_excess(source) <= (high - low) / 4
    )


def describe_disagreement(
    explanation: Explanation, hazardous: Collection[str], dominant_source: str | None = None
) -> Finding | None:
    """Return a finding if the chain, the sample rules and the mixing model favour different sources, else None.

    `dominant_source` has the largest mixing fraction. A hazardous source indicated in a mixture takes precedence.
    """
    predictions = ({"blend": dominant_source} if dominant_source else {}) | explanation.views
    sources = list(dict.fromkeys(predictions.values()))
    if len(sources) < 2:
        return None
    findings = [
        make_finding(f"reason.view_{kind}", source=predictions[kind])
        for kind in ("chain", "samples", "blend")
        if kind in predictions
    ]
    if hazardous_sources := [name for name in sources if name in hazardous]:
        return make_finding("reason.disagree_hazard", views=findings, sources=hazardous_sources)
    return make_finding("reason.disagree", views=findings, source=explanation.compared[0])
