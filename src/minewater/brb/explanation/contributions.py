"""Additive attribution: decompose the belief in each class into sequential contributions that sum to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from minewater.brb.evidence import combine_evidence
from minewater.brb.explanation.activated_rules import Beliefs, label_beliefs
from minewater.brb.fitted_rules import FittedRules
from minewater.brb.learning import Evidence
from minewater.brb.odds_chain import OddsChain
from minewater.core.arrays import Floats

REFERENCE_QUANTILES = (0.1, 0.9)  # bounds of a class's reference range
MIN_QUANTILE_SAMPLES = 6  # with fewer samples, the range is from the minimum to the maximum
BELIEF_SMOOTHING = 0.01  # added to both terms of a ratio, so that near-zero beliefs cannot give large odds
ValueBasis = Literal["measured", "estimated", "undetected"]


@dataclass(frozen=True)
class FeatureValue:
    """A feature value of the sample. `usual` has each class's reference range of measured values.

    `basis` states whether the value was measured, or depends on an imputed value or on a non-detect.
    """

    feature: str
    value: float
    unit: str
    basis: ValueBasis
    usual: dict[str, tuple[float, float] | None]


@dataclass(frozen=True)
class Contribution:
    """One step of the attribution. `change` is what it adds to the belief in each class.

    `kind` is "start" (the prior), "feature", "samples", "expert", "gaps" (missing values), or a step of the caller's.
    For a feature, the ratio of two classes' `support` is its likelihood ratio, regardless of the prior beliefs.
    """

    kind: str
    change: Beliefs
    values: tuple[FeatureValue, ...] = ()
    support: Beliefs | None = None


def decompose_beliefs(
    rules: FittedRules,
    features: Floats,
    compared: Sequence[str],
    describe_values: Callable[[tuple[int, ...]], tuple[FeatureValue, ...]],
    posteriors: Mapping[str, Floats],
) -> tuple[Contribution, ...]:
    """Return the contributions of the chain to the one row `features`, then those of the steps after it.

    An odds chain's features are sorted by their odds among the `compared` classes. `describe_values` returns the
    non-missing values of some columns. `posteriors` maps the kind of each later step to the beliefs after it.
    """
    contributions = []
    belief = np.zeros(len(rules.class_names))

    def add_contribution(
        kind: str, posterior: Floats, values: tuple[FeatureValue, ...] = (), support: Floats | None = None
    ) -> None:
        nonlocal belief
        if kind in ("start", "feature") or not np.allclose(posterior, belief, rtol=0, atol=1e-12):
            support_by_class = None if support is None else label_beliefs(rules, support)
            contributions.append(Contribution(kind, label_beliefs(rules, posterior - belief), values, support_by_class))
            belief = posterior

    if isinstance(rules.chain, OddsChain):
        add_contribution("start", rules.chain.prior)
        supports = np.array([activation.beliefs[0] for activation in rules.chain.activate_layers(features)])
        compared_supports = supports[:, np.isin(rules.class_names, compared)]
        for depth in np.argsort(compared_supports.min(1) / compared_supports.max(1), kind="stable"):
            if values := describe_values(rules.chain.layers[depth].columns):
                posterior = belief * supports[depth]
                add_contribution("feature", posterior / posterior.sum(), values, supports[depth])
    else:  # each layer depends on the previous one, so the order is fixed
        add_contribution("start", np.full(len(belief), 1 / len(belief)))
        for layer, [posterior] in zip(rules.chain.layers, rules.compute_layer_beliefs(features), strict=True):
            support = (posterior + BELIEF_SMOOTHING) / (belief + BELIEF_SMOOTHING)
            add_contribution("feature", posterior, describe_values(layer.columns), support / support.sum())
    for kind, posterior in posteriors.items():
        add_contribution(kind, posterior)
    return tuple(contributions)


def combine_complete_evidence(rules: FittedRules, evidence: Evidence, row: int, with_experts: bool = False) -> Floats:
    """Combine the fitted beliefs of `row`, rescaled to sum to 1, and the expert rules if `with_experts`."""
    fitted_count = len(rules.evidence_kinds)
    beliefs = evidence.beliefs[row].copy()
    beliefs[:fitted_count] /= beliefs[:fitted_count].sum(1, keepdims=True).clip(1e-300)
    count = len(beliefs) if with_experts else fitted_count
    return combine_evidence(evidence.weights[row, :count], beliefs[:count])


def compute_reference_range(values: Floats) -> tuple[float, float] | None:
    """Return the 10th and 90th percentiles of `values`, their extremes if there are few, or None if all are NaN."""
    measured = values[~np.isnan(values)]
    if not len(measured):
        return None
    low, high = np.quantile(measured, REFERENCE_QUANTILES if len(measured) >= MIN_QUANTILE_SAMPLES else (0, 1))
    return float(low), float(high)


def merge_minor_contributions(
    reasons: Sequence[Contribution], max_features: int | None
) -> list[tuple[Contribution, int]]:
    """Return (contribution, merged count) pairs, with the features after the first `max_features` merged into one."""
    features = [contribution for contribution in reasons if contribution.kind == "feature"]
    minor = features[max_features:] if max_features is not None and len(features) > max_features + 1 else []
    contributions = []
    for contribution in reasons:
        if minor and contribution is minor[0]:
            change = {name: sum(merged.change[name] for merged in minor) for name in contribution.change}
            contributions.append((Contribution("feature", change), len(minor)))
        elif not any(contribution is merged for merged in minor):
            contributions.append((contribution, 0))
    return contributions


def compute_class_ranges(rules: FittedRules, training_values: Floats) -> dict[str, tuple[float, float] | None]:
    """Return each class's reference range of `training_values`, which has one value for each training row."""
    classes = rules.sample_rules.classes
    return {
        name: compute_reference_range(training_values[classes == index]) for index, name in enumerate(rules.class_names)
    }
