"""Train a whole chain by L-BFGS-B, with an L2 penalty toward its initial parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from minewater.brb import compiler, kernel
from minewater.brb.chain import Chain
from minewater.brb.evidence import compute_expected_utility
from minewater.brb.rule_base import RuleBase
from minewater.core.arrays import Floats

Loss = Callable[[Floats], tuple[float, Floats]]
LOSS_EPSILON = 0.01
MAX_LOG_CHANGE = 12.0  # keeps beliefs positive and reference values distinct during the line search


@dataclass(frozen=True)
class Shrinkage:
    """The L2 penalty on the change in the logarithm of each parameter group. None holds that group fixed.

    A linear trend in rule weights along an attribute is amplified by `trend`, and so penalised less than any other
    pattern, because it can be estimated from few rows.
    """

    beliefs: float
    rule_weights: float
    attribute_weights: float | None = None
    references: float | None = None
    trend: float = 1.0


def make_log_loss(targets: Floats) -> Loss:
    """Return a function for the summed log loss and its gradient, smoothed to bound the loss of a mislabelled row."""

    def compute_loss(beliefs: Floats) -> tuple[float, Floats]:
        smoothed = beliefs + LOSS_EPSILON
        return float(-(targets * np.log(smoothed)).sum()), -targets / smoothed

    return compute_loss


def make_squared_error_loss(targets: Floats, utilities: Floats) -> Loss:
    """Return a function for the summed squared error of the utility, over the variance of `targets`,
    and its gradient.
    """
    variance = float(targets.var()) or 1.0

    def compute_loss(beliefs: Floats) -> tuple[float, Floats]:
        residuals = compute_expected_utility(beliefs, utilities) - targets
        return float(residuals @ residuals) / variance, np.outer(residuals, 2 * utilities / variance)

    return compute_loss


class _Parameterization:
    """Maps unconstrained parameters to a valid rule base, and gradients in the opposite direction."""

    def __init__(self, initial: RuleBase, shrinkage: Shrinkage) -> None:
        self.initial = initial
        self.shrinkage = shrinkage
        groups = [(initial.beliefs.size, shrinkage.beliefs), (len(initial.rule_weights), shrinkage.rule_weights)]
        if shrinkage.attribute_weights is not None:
            groups.append((len(initial.attribute_weights), shrinkage.attribute_weights))
        if shrinkage.references is not None:
            groups += [(len(values) - 1, shrinkage.references) for values in initial.references]
        self.penalties = np.concatenate([np.full(size, penalty) for size, penalty in groups])
        self.slices = _build_slices([size for size, _ in groups])
        _, self.rule_weight_slice, *_ = self.slices
        slope = np.arange(initial.shape[-1]) - (initial.shape[-1] - 1) / 2
        self.trend_matrix = np.eye(len(slope)) + (shrinkage.trend - 1) * np.outer(slope, slope) / (slope @ slope or 1.0)

    def scale_trend(self, rule_values: Floats) -> Floats:
        return (rule_values.reshape(-1, len(self.trend_matrix)) @ self.trend_matrix).ravel()

    def build_rule_base(self, parameters: Floats) -> RuleBase:
        initial = self.initial
        multipliers = np.exp(parameters)
        multipliers[self.rule_weight_slice] = np.exp(self.scale_trend(parameters[self.rule_weight_slice]))
        factors = (multipliers[part] for part in self.slices)
        beliefs = initial.beliefs * next(factors).reshape(initial.beliefs.shape)
        beliefs /= beliefs.sum(1, keepdims=True)
        rule_weights = initial.rule_weights * next(factors)
        attribute_weights = initial.attribute_weights
        references = initial.references
        if self.shrinkage.attribute_weights is not None:
            attribute_weights = attribute_weights * next(factors)
            attribute_weights /= attribute_weights.max()
        if self.shrinkage.references is not None:
            references = tuple(_scale_reference_gaps(values, next(factors)) for values in references)
        return RuleBase(
            references, attribute_weights, rule_weights / rule_weights.max(), beliefs, initial.has_belief_input
        )

    def transform_gradients(
        self,
        rules: RuleBase,
        grad_beliefs: Floats,
        grad_log_weights: Floats,
        grad_exponents: Floats,
        grad_references: Floats,
    ) -> list[Floats]:
        scaled = rules.beliefs * grad_beliefs
        parts = [(scaled - rules.beliefs * scaled.sum(1, keepdims=True)).ravel(), self.scale_trend(grad_log_weights)]
        if self.shrinkage.attribute_weights is not None:
            grad_log = grad_exponents * rules.attribute_weights
            grad_log[rules.attribute_weights.argmax()] -= grad_log.sum()
            parts.append(grad_log)
        if self.shrinkage.references is not None:
            for values, grad_values in zip(rules.references, grad_references, strict=True):
                gaps = values[1:] - values[:-1]
                grad_gaps = grad_values[len(gaps) : 0 : -1].cumsum()[::-1]
                parts.append(gaps * (grad_gaps - gaps @ grad_gaps / (gaps.sum() or 1.0)))
        return parts


def _scale_reference_gaps(values: Floats, factors: Floats) -> Floats:
    """Scale the gaps between reference `values` by `factors`, with both ends fixed and every gap positive."""
    if len(values) < 3:
        return values
    offsets = ((values[1:] - values[:-1]) * factors).cumsum()
    scaled = np.concatenate(
        [values[:1], values[0] + offsets[:-1] / offsets[-1] * (values[-1] - values[0]), values[-1:]]
    )
    return scaled if (scaled[1:] > scaled[:-1]).all() else values


def _build_slices(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]


class ChainObjective:
    """The penalised loss and gradient of a chain with belief inputs, as a function of its unconstrained parameters."""

    def __init__(self, initial: Chain, X: Floats, loss: Loss, shrinkage: Shrinkage) -> None:
        self.initial = initial
        self.loss = loss
        self.inputs = [X.take(layer.columns, axis=1) for layer in initial.layers]
        self.mappings = [_Parameterization(layer.rules, shrinkage) for layer in initial.layers]
        self.slices = _build_slices([len(mapping.penalties) for mapping in self.mappings])
        self.penalties = np.concatenate([mapping.penalties for mapping in self.mappings])

    def build_rule_bases(self, vector: Floats) -> list[RuleBase]:
        bounded = vector.clip(-MAX_LOG_CHANGE, MAX_LOG_CHANGE)
        return [
            mapping.build_rule_base(bounded[part]) for mapping, part in zip(self.mappings, self.slices, strict=True)
        ]

    def __call__(self, vector: Floats) -> tuple[float, Floats]:
        beliefs = np.empty((len(self.inputs[0]), 0))
        forward_pass = []
        for mapping, rules, inputs in zip(self.mappings, self.build_rule_bases(vector), self.inputs, strict=True):
            activation = rules.activate_rules(inputs, beliefs)
            forward_pass.append((mapping, rules, inputs, beliefs, activation))
            beliefs = activation.beliefs
        loss, grad_out = self.loss(beliefs)
        parts: list[Floats] = []
        for mapping, rules, inputs, previous, activation in reversed(forward_pass):
            table, sizes, exponents = rules.kernel_arrays
            grad_beliefs = np.zeros(rules.beliefs.shape)
            grad_log_weights = np.zeros(rules.rule_weights.shape)
            grad_exponents = np.zeros(exponents.shape)
            grad_references = np.zeros(table.shape)
            grad_previous = np.zeros(previous.shape)
            inference = (inputs, previous, table, sizes, exponents, rules.beliefs, activation.rules, activation.weights)
            propagate = compiler.select_kernel(kernel.propagate_gradients, len(inputs))
            propagate(
                *inference, grad_out, grad_beliefs, grad_log_weights, grad_exponents, grad_references, grad_previous
            )
            grad_out = grad_previous
            parts = (
                mapping.transform_gradients(rules, grad_beliefs, grad_log_weights, grad_exponents, grad_references)
                + parts
            )
        penalty_term = self.penalties * vector
        return loss + float((penalty_term * vector).sum()), np.concatenate(parts) + 2 * penalty_term


def train_chain(initial: Chain, X: Floats, loss: Loss, shrinkage: Shrinkage, iterations: int) -> Chain:
    from scipy.optimize import minimize

    compiler.require_compilation()
    objective = ChainObjective(initial, X, loss, shrinkage)
    origin = np.zeros(len(objective.penalties))
    best = minimize(objective, origin, jac=True, method="L-BFGS-B", options={"maxiter": iterations}).x
    layers = (
        replace(layer, rules=rules)
        for layer, rules in zip(initial.layers, objective.build_rule_bases(best), strict=True)
    )
    return replace(initial, layers=tuple(layers)).with_support(X)
