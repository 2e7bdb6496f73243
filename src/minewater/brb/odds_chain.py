"""A deep belief rule base in which each layer reads one input, and layers combine as independent evidence.

The rules of a layer are combined by evidential reasoning. The result multiplies the accumulated belief, which is the ER
rule for fully reliable evidence (Yang and Xu 2013) and Dempster's rule. Each rule therefore states odds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minewater.brb.chain import Layer
from minewater.brb.references import compute_matching_degrees
from minewater.brb.rule_base import Activation, RuleBase
from minewater.core.arrays import Floats, Ints, Vector, compute_softmax
from minewater.core.schema import stored_record

PRIOR_EXPONENT = 0.4  # tempers the prior: sampling frequency only partly reflects frequency of occurrence
PRIOR_PSEUDOCOUNT = 1e-3  # keeps the belief positive in a grade that no row has
L2_PENALTY = 2.0  # on the log odds
TREND_SCALE = 5.0  # a linear trend along an input is penalised less by this factor squared, as it needs few rows
MAX_LOG_ODDS_STEP = 5.0
LOSS_EPSILON = 0.01  # bounds the log loss of a mislabelled row


@stored_record()
@dataclass(frozen=True, eq=False)
class OddsChain:
    """Single-input layers and the `prior` belief before the first. A NaN input leaves the belief unchanged."""

    layers: tuple[Layer, ...]
    prior: Vector

    def __post_init__(self) -> None:
        if not self.layers or self.prior.min() <= 0:
            raise ValueError(f"layers must be non-empty and prior > 0, got {len(self.layers)} layers and {self.prior}")
        for index, layer in enumerate(self.layers):
            rules = layer.rules
            sizes = (len(layer.columns), len(rules.shape), rules.grade_count)
            if sizes != (1, 1, len(self.prior)):
                raise ValueError(
                    f"layers[{index}] must have 1 column, 1 antecedent and {len(self.prior)} grades, got {sizes}"
                )
            if rules.beliefs.min() <= 0:
                raise ValueError(f"layers[{index}].rules.beliefs must be > 0, got minimum {rules.beliefs.min()}")

    @property
    def columns(self) -> list[int]:
        return [layer.columns[0] for layer in self.layers]

    @property
    def utilities(self) -> Floats:
        return np.arange(len(self.prior), dtype=float)

    def activate_layers(self, X: Floats) -> list[Activation]:
        """Return each layer's own evidence. A missing input activates no rule and gives uniform beliefs."""
        activations = []
        for layer in self.layers:
            values = X[:, layer.columns[0]]
            degrees = _compute_degrees(values, layer.rules.references[0])
            rules = np.where(degrees > 0, np.arange(degrees.shape[1]), -1)
            beliefs = _AdjacentRules(degrees).combine_beliefs(layer.rules.beliefs)
            activations.append(Activation(rules, degrees, beliefs / beliefs.sum(1, keepdims=True)))
        return activations

    def infer_layer_beliefs(self, X: Floats) -> list[Floats]:
        """Return the beliefs after each layer."""
        layer_beliefs = []
        beliefs = self.prior
        for activation in self.activate_layers(X):
            beliefs = beliefs * activation.beliefs
            beliefs = beliefs / beliefs.sum(1, keepdims=True)
            layer_beliefs.append(beliefs)
        return layer_beliefs


def compute_bin_edges(references: Floats) -> Floats:
    """Return the midpoints between `references`. Within each bin, one rule has the highest matching degree."""
    return (references[1:] + references[:-1]) / 2


def count_bin_classes(values: Floats, references: Floats, classes: Ints, grade_count: int) -> Ints:
    """Return the number of rows in each rule's bin, of shape (rules, grades)."""
    has_value = ~np.isnan(values)
    counts = np.zeros((len(references), grade_count), dtype=np.int64)
    np.add.at(counts, (np.searchsorted(compute_bin_edges(references), values[has_value]), classes[has_value]), 1)
    return counts


def compute_bin_fractions(counts: Ints) -> Floats:
    """Return the fraction of each grade's measured rows in each bin. A grade with none takes the pooled fraction."""
    sizes = counts.sum(0)
    pooled_fractions = counts.sum(1, keepdims=True) / max(int(sizes.sum()), 1)
    return np.where(sizes > 0, counts / sizes.clip(1), pooled_fractions)


def fit_odds_chain(
    X: Floats, classes: Ints, grade_count: int, order: Sequence[int], references: Sequence[Floats]
) -> OddsChain:
    """Train all layers jointly on log loss, under an order constraint.

    Inputs are correlated, so an unconstrained rule could favour a grade that is rare in its bin. Each rule must
    therefore rank the grades by `compute_bin_fractions`, and only the steps between ranks are fitted.
    """
    from scipy.linalg import block_diag
    from scipy.optimize import Bounds, minimize

    sizes = np.bincount(classes, minlength=grade_count)
    prior = (sizes + PRIOR_PSEUDOCOUNT) ** PRIOR_EXPONENT
    prior /= prior.sum()
    degrees = [_compute_degrees(X[:, column], references[column]) for column in order]
    split_indices = np.cumsum([len(references[column]) for column in order])[:-1]
    counts = (count_bin_classes(X[:, column], references[column], classes, grade_count) for column in order)
    bin_fractions = np.vstack(list(map(compute_bin_fractions, counts)))
    # Each step raises the log odds of one grade of a rule, and of all grades of equal or higher rank.
    step_basis = np.where(bin_fractions[:, None, :] >= bin_fractions[:, :, None], 1.0, 0.0)
    step_basis -= step_basis.mean(2, keepdims=True)
    penalty = L2_PENALTY * block_diag(*(_build_penalty_matrix(len(references[column])) for column in order))
    targets = np.eye(grade_count)[classes]
    combiners = list(map(_AdjacentRules, degrees))

    def compute_log_odds(steps: Floats) -> Floats:
        return np.asarray((steps.reshape(-1, 1, grade_count) @ step_basis)[:, 0])

    def compute_objective(vector: Floats) -> tuple[float, Floats]:
        log_odds = compute_log_odds(vector)
        rules = compute_softmax(log_odds)
        layers = list(zip(combiners, np.split(rules, split_indices), strict=True))
        evidence = [combiner.combine_beliefs(layer_rules) for combiner, layer_rules in layers]
        beliefs = compute_softmax(np.log(prior) + sum(map(np.log, evidence)))
        p_correct = (beliefs * targets).sum(1, keepdims=True)
        grad_logits = (beliefs - targets) * p_correct / (p_correct + LOSS_EPSILON)
        grad_rules = np.vstack(
            [
                combiner.propagate_gradient(layer_rules, grad_logits / layer_evidence)
                for (combiner, layer_rules), layer_evidence in zip(layers, evidence, strict=True)
            ]
        )
        grad_log_odds = rules * (grad_rules - (rules * grad_rules).sum(1, keepdims=True))
        penalty_term = penalty @ log_odds
        loss = -np.log(p_correct + LOSS_EPSILON).sum() + (penalty_term * log_odds).sum()
        grad_steps = step_basis @ (grad_log_odds + 2 * penalty_term)[:, :, None]
        return loss, grad_steps.ravel()

    settings = {"jac": True, "method": "L-BFGS-B", "bounds": Bounds(0, MAX_LOG_ODDS_STEP), "options": {"ftol": 1e-5}}
    best = minimize(compute_objective, np.zeros(bin_fractions.size), **settings).x
    layers = []
    trained = np.split(compute_softmax(compute_log_odds(best)), split_indices)
    for column, layer_degrees, beliefs in zip(order, degrees, trained, strict=True):
        rules = RuleBase((references[column],), np.ones(1), np.ones(len(beliefs)), beliefs)
        layers.append(Layer((column,), rules, layer_degrees.sum(0)))
    return OddsChain(tuple(layers), prior)


def _compute_degrees(values: Floats, references: Floats) -> Floats:
    return np.where(np.isnan(values)[:, None], 0.0, compute_matching_degrees(values, references))


class _AdjacentRules:
    """Analytic evidential reasoning in a layer with the matching `degrees`, where two adjacent rules can be active."""

    def __init__(self, degrees: Floats) -> None:
        self.squares = degrees**2
        self.products = degrees[:, :-1] * degrees[:, 1:]
        self.missing_rows = np.flatnonzero(~degrees.any(1))

    def combine_beliefs(self, beliefs: Floats) -> Floats:
        """Return the unnormalised result. With weights v and w, and beliefs a and b, it is v²a + w²b + vw·ab."""
        evidence = self.squares @ beliefs
        evidence += self.products @ (beliefs[:-1] * beliefs[1:])
        evidence[self.missing_rows] = 1.0
        return evidence

    def propagate_gradient(self, beliefs: Floats, grad_evidence: Floats) -> Floats:
        """Backpropagate `grad_evidence` through `combine_beliefs` to the rules' beliefs."""
        grad_pairs = self.products.T @ grad_evidence
        grad_beliefs = self.squares.T @ grad_evidence
        grad_beliefs[:-1] += grad_pairs * beliefs[1:]
        grad_beliefs[1:] += grad_pairs * beliefs[:-1]
        return grad_beliefs


def _build_penalty_matrix(count: int) -> Floats:
    slope = np.arange(count) - (count - 1) / 2
    trend_projection = np.outer(slope, slope) / (slope @ slope or 1.0)
    return np.asarray(np.eye(count) - (1 - TREND_SCALE**-2) * trend_projection)
