"""Input selection and training of the default classifier and regressor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from minewater.brb.chain import Chain, initialize_chain
from minewater.brb.gradient import Shrinkage, make_log_loss, make_squared_error_loss, train_chain
from minewater.brb.odds_chain import PRIOR_PSEUDOCOUNT, OddsChain, fit_odds_chain
from minewater.brb.references import compute_matching_degrees, compute_quantile_references
from minewater.brb.sample_rules import ExtraDistance, SampleRules, fit_sample_rules
from minewater.core.arrays import Floats, Ints

MAX_CHAIN_INPUTS = 10
MAX_ODDS_INPUTS = 20
ODDS_REFERENCE_COUNT = 5
ODDS_QUANTILE_MARGIN = 0.06  # prevents a single outlier from setting a reference value
CHAIN_REFERENCE_COUNT = 4
SAMPLE_REFERENCE_COUNT = 7
CLASSIFIER_SHRINKAGE = Shrinkage(beliefs=0.5, rule_weights=1.5, trend=3.0)
REGRESSOR_SHRINKAGE = Shrinkage(beliefs=0.05, rule_weights=0.3, attribute_weights=0.5, references=0.1)
MAX_GRID_RULES = 1_000
FIRST_LAYER_INPUTS = 2
CLASSIFIER_ITERATIONS = 30
CLASSIFIER_PSEUDOCOUNT = 10.0
REGRESSOR_PSEUDOCOUNT = 0.1
LIKELIHOOD_EXPONENT = 0.6  # tempers each input's likelihood, because inputs are correlated
SELECTION_LOSS_EPSILON = 0.02  # bounds the log loss of a mislabelled row


@dataclass(frozen=True, eq=False)
class Evidence:
    """Uncombined belief distributions of shape (rows, pieces, grades), and their weights of shape (rows, pieces)."""

    weights: Floats
    beliefs: Floats


def compute_classifier_evidence(
    chain: Chain | OddsChain,
    sample_rules: SampleRules,
    X: Floats,
    chain_weight: float,
    extra_distance: ExtraDistance | None = None,
) -> Evidence:
    """Return the beliefs of `chain` and `sample_rules`, each discounted by the missing fraction of the input."""
    chain_beliefs = chain.infer_layer_beliefs(X)[-1]
    if extra_distance:  # acts as the chain's last layer
        chain_beliefs = chain_beliefs * sample_rules.compute_class_odds(extra_distance, len(X), len(chain.utilities))
        chain_beliefs /= chain_beliefs.sum(1, keepdims=True)
    beliefs = np.stack(
        [chain_beliefs, sample_rules.activate_rules(X, len(chain.utilities), extra_distance).beliefs], axis=1
    )
    weights = np.tile([chain_weight, 1 - chain_weight], (len(X), 1))
    return Evidence(weights, beliefs * sample_rules.compute_completeness(X)[:, None, None])


def fit_classifier(
    X: Floats,
    classes: Ints,
    grade_count: int,
    groups: Ints,
    rng: np.random.Generator,
    fixed_references: Mapping[int, Floats],
) -> tuple[Chain, SampleRules]:
    """Fit the chain and the sample rules. Columns in `fixed_references` always enter the chain, with those values."""
    targets = np.eye(grade_count)[classes]
    references = _resolve_references(X, fixed_references, CHAIN_REFERENCE_COUNT)
    order = select_inputs(X, targets, references, list(fixed_references))
    utilities = np.arange(grade_count, dtype=float)
    initial = initialize_chain(X, targets, order, references, utilities, FIRST_LAYER_INPUTS, CLASSIFIER_PSEUDOCOUNT)
    chain = train_chain(initial, X, make_log_loss(targets), CLASSIFIER_SHRINKAGE, CLASSIFIER_ITERATIONS)
    return chain, fit_sample_classifier(X, classes, groups, rng, fixed_references)


def fit_odds_classifier(
    X: Floats,
    classes: Ints,
    grade_count: int,
    groups: Ints,
    rng: np.random.Generator,
    fixed_references: Mapping[int, Floats],
) -> tuple[OddsChain, SampleRules]:
    """As `fit_classifier`, with an `OddsChain`."""
    references = _resolve_references(X, fixed_references, ODDS_REFERENCE_COUNT, ODDS_QUANTILE_MARGIN)
    order = select_inputs(X, np.eye(grade_count)[classes], references, list(fixed_references), MAX_ODDS_INPUTS)
    chain = fit_odds_chain(X, classes, grade_count, order, references)
    return chain, fit_sample_classifier(X, classes, groups, rng, fixed_references)


def fit_sample_classifier(
    X: Floats, classes: Ints, groups: Ints, rng: np.random.Generator, fixed_references: Mapping[int, Floats]
) -> SampleRules:
    """Fit only the sample rules."""
    return fit_sample_rules(X, classes, groups, _resolve_references(X, fixed_references, SAMPLE_REFERENCE_COUNT), rng)


def _resolve_references(
    X: Floats, fixed_references: Mapping[int, Floats], count: int, margin: float = 0.0
) -> list[Floats]:
    return [
        fixed_references[column] if column in fixed_references else compute_quantile_references(values, count, margin)
        for column, values in enumerate(X.T)
    ]


def fit_regressor(X: Floats, y: Floats, references: Sequence[Floats], utilities: Floats, iterations: int) -> Chain:
    """Fit one rule base over all inputs or, above `MAX_GRID_RULES` rules, a chain over the most informative inputs."""
    targets = compute_matching_degrees(y, utilities)
    if np.prod([float(len(values)) for values in references]) <= MAX_GRID_RULES:
        order = list(range(X.shape[1]))
        width = X.shape[1]
    else:
        order = select_inputs(X, targets, references, [])
        width = FIRST_LAYER_INPUTS
    initial = initialize_chain(X, targets, order, references, utilities, width, REGRESSOR_PSEUDOCOUNT)
    return train_chain(initial, X, make_squared_error_loss(y, utilities), REGRESSOR_SHRINKAGE, iterations)


def select_inputs(
    X: Floats,
    targets: Floats,
    references: Sequence[Floats],
    required: Sequence[int],
    max_inputs: int = MAX_CHAIN_INPUTS,
) -> list[int]:
    """Return input columns by greedy forward selection on the leave-one-out log loss of a naive Bayes classifier."""
    prior = (targets.sum(0) + PRIOR_PSEUDOCOUNT) / len(targets)
    likelihoods = []
    for values, column_references in zip(X.T, references, strict=True):
        degrees = compute_matching_degrees(values, column_references)
        held_out_counts = degrees @ (degrees.T @ targets + prior) - (degrees**2).sum(1, keepdims=True) * targets
        class_sizes = targets.sum(0) + len(column_references) * prior - targets
        likelihoods.append((held_out_counts / class_sizes) ** LIKELIHOOD_EXPONENT)

    def compute_loss(column: int) -> float:
        joint = beliefs * likelihoods[column]
        return float(-np.log((joint * targets).sum(1) / joint.sum(1) + SELECTION_LOSS_EPSILON).sum())

    beliefs = np.tile(prior, (len(X), 1))
    order = list[int]()
    size = max(min(max_inputs, X.shape[1]), len(required))
    while len(order) < size:
        pending = [column for column in required if column not in order]
        candidates = [column for column in range(X.shape[1]) if column not in order]
        order.append(min(pending if len(pending) == size - len(order) else candidates, key=compute_loss))
        beliefs = beliefs * likelihoods[order[-1]]
    return order
