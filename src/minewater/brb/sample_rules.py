"""The extended belief rule base (EBRB): each training row is a rule, activated by its similarity to the input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.brb.evidence import combine_rules
from minewater.brb.rule_base import Activation
from minewater.core.arrays import Floats, Indices, Ints, NullableMatrix, Vector, compute_softmax, split_row_blocks
from minewater.core.schema import stored_record

MAX_ACTIVE_RULES = 40
MISSING_VALUE_DISTANCE = 0.5  # approximately that between two random rows
CLASS_BALANCE_EXPONENT = 0.3  # rule weight is proportional to class size ** -exponent, to offset class imbalance
WEIGHT_SHRINKAGE = 3.0
ATTRIBUTE_WEIGHT_SCALE = 0.8  # weights are fitted for a mean of rules, and evidential reasoning is sharper
SINGLE_ANTECEDENT_SCALE = 2.0  # distance multiplier for an antecedent that is used alone
PRIOR_WEIGHT_SUM = 17  # the sum of the attribute weights is shrunk toward this, for any attribute count
MAX_LOG_WEIGHT = 12
LOSS_EPSILON = 0.02  # bounds the loss of a mislabelled row
EXCLUDED_LOG_WEIGHT = -1e9  # for a rule from the row's own group
ODDS_SMOOTHING = 0.15  # the odds of a class that no nearby rule has
# Attribute weights are fitted on at most this many rows and neighbours per row, to bound memory.
MAX_ANCHORS = 600
MAX_NEIGHBOURS = 150
BLOCK_CELLS = 50_000
# Maps a block of rows to their weighted distances to every rule, in an antecedent that is not a numeric column.
ExtraDistance = Callable[[slice], Floats]


@stored_record(width="spread")
@dataclass(frozen=True, eq=False)
class AttributeScale:
    """Maps an attribute to the mean of its interpolated rank among `references` and its linearly scaled value."""

    references: Vector
    width: float

    def __post_init__(self) -> None:
        if not len(self.references) or (np.diff(self.references) <= 0).any() or self.width <= 0:
            raise ValueError(
                f"references must be non-empty and increasing, and width > 0, got {self.references} and {self.width}"
            )

    def __call__(self, values: Floats) -> Floats:
        rank = np.interp(values, self.references, np.linspace(0, 1, len(self.references)))
        result: Floats = (rank + (values - self.references[0]) / self.width) / 2
        return result


@stored_record()
@dataclass(frozen=True, eq=False)
class SampleRules:
    """Rules of the form: IF the input is similar to this training row THEN its class.

    A rule's matching degree is exp(-sum(attribute weight * sqrt(distance on the attribute's scale))). The
    `MAX_ACTIVE_RULES` strongest rules are activated.
    """

    scales: tuple[AttributeScale, ...]
    attribute_weights: Vector
    rows: NullableMatrix
    classes: Indices
    rule_weights: Vector

    def __post_init__(self) -> None:
        expected = ((len(self.classes), len(self.scales)), self.classes.shape, (len(self.scales),))
        shapes = (self.rows.shape, self.rule_weights.shape, self.attribute_weights.shape)
        if shapes != expected:
            raise ValueError(f"rows, rule_weights and attribute_weights must have shapes {expected}, got {shapes}")
        if self.classes.min() < 0:
            raise ValueError(f"classes must be >= 0, got minimum {self.classes.min()}")
        if self.rule_weights.min() <= 0 or self.attribute_weights.min() <= 0:
            minima = f"{self.rule_weights.min()} and {self.attribute_weights.min()}"
            raise ValueError(f"rule_weights and attribute_weights must be > 0, got minima {minima}")

    @cached_property
    def scaled_rows(self) -> Floats:
        return self.scale_inputs(self.rows)

    def scale_inputs(self, X: Floats) -> Floats:
        return np.array([scale(values) for scale, values in zip(self.scales, X.T, strict=True)]).T

    def iter_distances(self, scaled: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield each block of rows of `scaled` with its weighted distances to every rule."""
        for block in split_row_blocks(len(scaled), len(self.rows), BLOCK_CELLS):
            total = np.zeros((len(scaled[block]), len(self.rows)))
            for weight, inputs, rule_values in zip(
                self.attribute_weights, scaled[block].T, self.scaled_rows.T, strict=True
            ):
                total += _compute_root_distances(inputs[:, None] * weight**2, rule_values * weight**2, weight)
            yield block, total

    def activate_rules(self, X: Floats, grade_count: int, extra_distance: ExtraDistance | None = None) -> Activation:
        active_count = min(MAX_ACTIVE_RULES, len(self.rows))
        rules = np.empty((len(X), active_count), dtype=np.int64)
        weights = np.empty((len(X), active_count))
        for block, distance in self.iter_distances(self.scale_inputs(X)):
            distance -= np.log(self.rule_weights)
            if extra_distance:
                distance += extra_distance(block)
            rules[block] = np.sort(distance.argpartition(active_count - 1, axis=1)[:, :active_count])
            weights[block] = compute_softmax(-np.take_along_axis(distance, rules[block], axis=1))
        return Activation(rules, weights, combine_rules(rules, weights, np.eye(grade_count)[self.classes]))

    def compute_class_odds(self, extra_distance: ExtraDistance, row_count: int, grade_count: int) -> Floats:
        """Return each class's frequency among the rules near in `extra_distance` alone, relative to that among all
        rules.
        """
        one_hot = np.eye(grade_count)[self.classes]
        class_frequencies = one_hot.mean(0).clip(1e-9)
        odds = np.empty((row_count, grade_count))
        for block in split_row_blocks(row_count, len(self.rows), BLOCK_CELLS):
            odds[block] = (
                compute_softmax(-SINGLE_ANTECEDENT_SCALE * extra_distance(block)) @ one_hot / class_frequencies
                + ODDS_SMOOTHING
            )
        return odds

    def compute_completeness(self, X: Floats) -> Floats:
        """Return the fraction of the total attribute weight that the non-missing values of each row carry."""
        missing_weight = np.where(np.isnan(X), self.attribute_weights, 0.0).sum(1)
        result: Floats = 1 - missing_weight / self.attribute_weights.sum()
        return result.clip(0, 1)


def fit_sample_rules(
    X: Floats, classes: Ints, groups: Ints, references: Sequence[Floats], rng: np.random.Generator
) -> SampleRules:
    """Fit the attribute weights by neighbourhood components analysis, predicting each class from other `groups`."""
    from scipy.optimize import minimize

    stds = np.ma.masked_invalid(X).std(0).filled(0)
    # A uniform variable spans sqrt(12) standard deviations, as the ranks span 0 to 1.
    widths = np.sqrt(12) * stds
    scales = tuple(
        AttributeScale(values, float(width) or 1.0) for values, width in zip(references, widths, strict=True)
    )
    sizes = np.bincount(classes)[classes]
    rules = SampleRules(scales, np.ones(X.shape[1]), X, classes, (sizes.min() / sizes) ** CLASS_BALANCE_EXPONENT)

    anchors = np.sort(rng.permutation(len(X))[:MAX_ANCHORS])
    neighbour_count = min(MAX_NEIGHBOURS, len(X))
    neighbours = np.empty((len(anchors), neighbour_count), dtype=np.int64)
    for block, distance in rules.iter_distances(rules.scaled_rows[anchors]):
        distance[groups[anchors[block], None] == groups] = np.inf
        neighbours[block] = distance.argpartition(neighbour_count - 1, axis=1)[:, :neighbour_count]
    pair_distances = _compute_root_distances(rules.scaled_rows[anchors, None], rules.scaled_rows[neighbours]).reshape(
        -1, X.shape[1]
    )
    is_other_group = groups[anchors, None] != groups[neighbours]
    log_rule_weights = np.where(is_other_group, np.log(rules.rule_weights)[neighbours], EXCLUDED_LOG_WEIGHT)
    is_same_class = (classes[anchors, None] == classes[neighbours]) & is_other_group
    prior_log_weight = np.log(PRIOR_WEIGHT_SUM / X.shape[1])

    def compute_objective(log_weights: Floats) -> tuple[float, Floats]:
        weights = np.exp(log_weights.clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
        activation = compute_softmax(log_rule_weights - (pair_distances @ weights).reshape(is_same_class.shape))
        p_correct = np.where(is_same_class, activation, 0.0).sum(1, keepdims=True)
        grad_distance = activation * np.where(is_same_class, 1 - p_correct, -p_correct) / (p_correct + LOSS_EPSILON)
        centred = log_weights - log_weights.mean()
        mean_offset = log_weights.mean() - prior_log_weight
        loss = -np.log(p_correct + LOSS_EPSILON).sum() + WEIGHT_SHRINKAGE * centred @ centred + mean_offset**2 / 2
        return (
            loss,
            grad_distance.ravel() @ pair_distances * weights
            + 2 * WEIGHT_SHRINKAGE * centred
            + mean_offset / len(log_weights),
        )

    options = {"maxiter": 25, "ftol": 1e-5}
    best = minimize(
        compute_objective, np.full(X.shape[1], prior_log_weight), jac=True, method="L-BFGS-B", options=options
    ).x
    return replace(rules, attribute_weights=ATTRIBUTE_WEIGHT_SCALE * np.exp(best))


def _compute_root_distances(inputs: Floats, rule_values: Floats, weight: float = 1.0) -> Floats:
    distances = inputs - rule_values
    np.sqrt(np.abs(distances, out=distances), out=distances)
    if np.isnan(inputs).any() or np.isnan(rule_values).any():
        distances[np.isnan(distances)] = MISSING_VALUE_DISTANCE * weight
    return distances
