"""The rules that a row activates, exactly as the model stores them."""

from dataclasses import dataclass

import numpy as np

from minewater.brb.chain import Layer
from minewater.brb.expert_rules import ExpertRule
from minewater.brb.features import Feature
from minewater.brb.fitted_rules import FittedRules
from minewater.brb.learning import Evidence
from minewater.brb.odds_chain import OddsChain
from minewater.brb.sample_rules import ExtraDistance
from minewater.core.arrays import Floats

Beliefs = dict[str, float]


@dataclass(frozen=True)
class Condition:
    """A feature at reference value index `level` of `levels`. The feature "" is the previous layer's utility."""

    feature: str
    level: int
    levels: int
    value: float
    unit: str


@dataclass(frozen=True)
class ChainRule:
    """One rule of a layer. `after` is its antecedent class from the previous layer, if any.

    `support` is its activation weight summed over the training rows.
    """

    after: str | None
    conditions: tuple[Condition, ...]
    beliefs: Beliefs
    rule_weight: float
    support: float


@dataclass(frozen=True)
class LayerActivation:
    """The activated rules of one layer, strongest first, with their activation weights and the resulting beliefs.

    `favours` is the class that this layer's features support, regardless of the prior beliefs.
    """

    features: tuple[str, ...]
    favours: str
    rules: tuple[ChainRule, ...]
    weights: tuple[float, ...]
    beliefs: Beliefs


def describe_chain_rule(rules: FittedRules, layer: Layer, index: int) -> ChainRule:
    rule_base = layer.rules
    levels = [int(level) for level in np.unravel_index(index, rule_base.shape)]
    after = rules.class_names[levels.pop(0)] if rule_base.has_belief_input else None
    features: list[Feature | None] = [rules.features[column] for column in layer.columns]
    if len(levels) > len(features):
        features.insert(0, None)  # the previous layer's utility
    conditions = tuple(
        _build_condition(feature, level, references)
        for feature, level, references in zip(features, levels, rule_base.references, strict=True)
    )
    beliefs = label_beliefs(rules, rule_base.beliefs[index])
    return ChainRule(after, conditions, beliefs, float(rule_base.rule_weights[index]), float(layer.support[index]))


def _build_condition(feature: Feature | None, level: int, references: Floats) -> Condition:
    if feature is None:
        return Condition("", level, len(references), float(references[level]), "")
    return Condition(
        feature.key, level, len(references), float(feature.restore_values(references)[level]), feature.unit
    )


def label_beliefs(rules: FittedRules, beliefs: Floats) -> Beliefs:
    return dict(zip(rules.class_names, beliefs.tolist(), strict=True))


def describe_activated_layers(rules: FittedRules, features: Floats) -> tuple[LayerActivation, ...]:
    """Return the activation of each layer for `features`, of shape (1, features)."""
    activations = []
    layer_outputs = zip(
        rules.chain.layers, rules.chain.activate_layers(features), rules.compute_layer_beliefs(features), strict=True
    )
    for layer, activation, beliefs in layer_outputs:
        order = [
            position
            for position in np.argsort(-activation.weights[0], kind="stable")
            if activation.rules[0, position] >= 0
        ]
        marginal_beliefs = activation.beliefs if isinstance(rules.chain, OddsChain) else beliefs
        if layer.rules.has_belief_input:
            marginal_beliefs = layer.rules.infer_beliefs(
                features[:, layer.columns], np.full(beliefs.shape, 1 / len(rules.class_names))
            )
        layer_activation = LayerActivation(
            features=tuple(rules.features[column].key for column in layer.columns),
            favours=rules.class_names[marginal_beliefs.argmax()],
            rules=tuple(describe_chain_rule(rules, layer, index) for index in activation.rules[0, order]),
            weights=tuple(activation.weights[0, order].tolist()),
            beliefs=label_beliefs(rules, beliefs[0]),
        )
        activations.append(layer_activation)
    return tuple(activations)


def rank_sample_rules(
    rules: FittedRules, features: Floats, extra_distance: ExtraDistance | None = None
) -> list[tuple[float, int]]:
    """Return the weight and training row of each sample rule that the one row `features` activates, strongest first."""
    activation = rules.sample_rules.activate_rules(features, len(rules.class_names), extra_distance)
    return sorted(zip(activation.weights[0].tolist(), activation.rules[0].tolist(), strict=True), reverse=True)


@dataclass(frozen=True)
class WeightedEvidence:
    """One input of the final evidence combination. `kind` is "chain", "samples" or "expert"."""

    kind: str
    weight: float
    beliefs: Beliefs
    rule: ExpertRule | None = None


def describe_evidence(rules: FittedRules, evidence: Evidence, row: int) -> tuple[WeightedEvidence, ...]:
    """Return the pieces of `evidence` that have a positive weight in `row`, with weights that sum to 1."""
    kinds: list[tuple[str, ExpertRule | None]] = [(kind, None) for kind in rules.evidence_kinds]
    kinds += [("expert", rule) for rule in rules.expert_rules]
    weights = evidence.weights[row]
    return tuple(
        WeightedEvidence(kind, float(weight / weights.sum()), label_beliefs(rules, beliefs), rule)
        for (kind, rule), weight, beliefs in zip(kinds, weights, evidence.beliefs[row], strict=True)
        if weight > 0
    )
