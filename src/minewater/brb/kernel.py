"""The inference kernel: scalar loops over the activated rules only.

Numba compiles these functions (see `compiler`), so they use only scalars and preallocated arrays. Rules are indexed
row-major over (previous conclusion, first attribute, second attribute, ...). `exponents` holds the normalised attribute
weights, starting with that of the previous conclusion if there is one. A row of `rules` lists the activated rules,
padded with -1. Equation numbers refer to the paper.
"""

import math

import numpy as np

from minewater.core.arrays import Floats, Ints

MIN_DIVISOR = 1e-300


def locate_reference(value: float, references: Floats, attribute: int, size: int) -> tuple[int, float]:
    """Return the index of the reference at or below `value`, and the matching degree of the next one (Eq. 15)."""
    if size == 1:
        return 0, 0.0
    lower = 0
    for index in range(1, size - 1):
        if value >= references[attribute, index]:
            lower = index
    start = references[attribute, lower]
    end = references[attribute, lower + 1]
    return lower, min(max((value - start) / (end - start), 0.0), 1.0)


def weight_degree(degree: float, exponent: float) -> float:
    return degree if exponent == 1.0 else degree**exponent


def aggregate_beliefs(
    rules: Ints, weights: Floats, slot: int, count: int, beliefs: Floats, belief_sums: Floats, out: Floats, row: int
) -> None:
    """Normalise one row's `weights` (Eq. 18), and combine its rules by analytic evidential reasoning (Eq. 19-20)."""
    total = 0.0
    for active in range(count):
        total += weights[slot, active]
    scale = 1.0 / total if total > 0.0 else 0.0
    grade_count = beliefs.shape[1]
    for grade in range(grade_count):
        out[row, grade] = 1.0
    uncommitted = 1.0
    unweighted = 1.0
    for active in range(count):
        rule = rules[slot, active]
        weight = weights[slot, active] * scale
        weights[slot, active] = weight
        residual_mass = 1.0 - weight * belief_sums[rule]
        for grade in range(grade_count):
            out[row, grade] *= weight * beliefs[rule, grade] + residual_mass
        uncommitted *= residual_mass
        unweighted *= 1.0 - weight
    total = uncommitted - unweighted
    for grade in range(grade_count):
        out[row, grade] -= uncommitted
        total += out[row, grade]
    scale = 1.0 / total if total > 0.0 else 0.0
    for grade in range(grade_count):
        out[row, grade] *= scale


def combine_rows(rules: Ints, weights: Floats, beliefs: Floats, belief_sums: Floats, out: Floats) -> None:
    for row in range(len(out)):
        aggregate_beliefs(rules, weights, row, rules.shape[1], beliefs, belief_sums, out, row)


def infer_rows(
    inputs: Floats,
    previous: Floats,
    references: Floats,
    sizes: Ints,
    exponents: Floats,
    rule_weights: Floats,
    beliefs: Floats,
    belief_sums: Floats,
    rules: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """Fill `out` with beliefs. `rules` and `weights` retain the activations if they have one row per input."""
    has_belief_input = previous.shape[1] > 0
    offset = 1 if has_belief_input else 0  # index of the first attribute in `exponents`
    for row in range(len(out)):
        slot = row if len(rules) == len(out) else 0
        rules[slot, 0] = 0
        weights[slot, 0] = 1.0
        count = 0 if has_belief_input else 1
        for grade in range(previous.shape[1]):
            if previous[row, grade] > 0.0:
                rules[slot, count] = grade
                weights[slot, count] = weight_degree(previous[row, grade], exponents[0])
                count += 1

        # Eq. 16. An unmatched reference is skipped, so a zero exponent cannot activate it.
        for attribute in range(len(sizes)):
            size = sizes[attribute]
            value = inputs[row, attribute]
            exponent = exponents[offset + attribute]
            # A missing value matches all references equally.
            first = 0
            match_count = size
            lower_degree = 1.0
            upper_degree = 1.0
            if not math.isnan(value):
                first, fraction = locate_reference(value, references, attribute, size)
                if 0.0 < fraction < 1.0:
                    match_count = 2
                    lower_degree = weight_degree(1.0 - fraction, exponent)
                    upper_degree = weight_degree(fraction, exponent)
                else:
                    match_count = 1
                    if fraction == 1.0:
                        first += 1
            for active in range(count):
                rule = rules[slot, active] * size + first
                weight = weights[slot, active]
                rules[slot, active] = rule
                weights[slot, active] = weight * lower_degree
                for step in range(1, match_count):
                    rules[slot, step * count + active] = rule + step
                    weights[slot, step * count + active] = weight * upper_degree
            count *= match_count

        for active in range(count):
            weights[slot, active] *= rule_weights[rules[slot, active]]
        aggregate_beliefs(rules, weights, slot, count, beliefs, belief_sums, out, row)


def propagate_gradients(
    inputs: Floats,
    previous: Floats,
    references: Floats,
    sizes: Ints,
    exponents: Floats,
    beliefs: Floats,
    rules: Ints,
    weights: Floats,
    grad_out: Floats,
    grad_beliefs: Floats,
    grad_log_rule_weights: Floats,
    grad_exponents: Floats,
    grad_references: Floats,
    grad_previous: Floats,
) -> None:
    """Backpropagate the loss gradient `grad_out` through `infer_rows`, accumulating into the other `grad_` arrays.

    The rules' beliefs must be complete and positive. Then out = (A - B) / sum(A - B), with A = prod(1 - w + w *
    beliefs) and B = prod(1 - w).
    """
    grade_count = beliefs.shape[1]
    has_belief_input = previous.shape[1] > 0
    offset = 1 if has_belief_input else 0  # index of the first attribute in `exponents`
    products = np.empty(grade_count)
    grad_mass = np.empty(grade_count)
    grad_match = np.empty(rules.shape[1])
    for row in range(len(rules)):
        count = 0
        unweighted = 1.0
        products[:] = 1.0
        while count < rules.shape[1] and rules[row, count] >= 0:
            rule = rules[row, count]
            weight = weights[row, count]
            for grade in range(grade_count):
                products[grade] *= 1.0 - weight + weight * beliefs[rule, grade]
            unweighted *= 1.0 - weight
            count += 1
        total = 0.0
        mean = 0.0
        grad_unweighted = 0.0
        for grade in range(grade_count):
            total += products[grade] - unweighted
            mean += grad_out[row, grade] * (products[grade] - unweighted)
        for grade in range(grade_count):
            grad_mass[grade] = (grad_out[row, grade] - mean / total) / total
            grad_unweighted += grad_mass[grade]

        mean = 0.0
        for active in range(count):
            rule = rules[row, active]
            weight = weights[row, active]
            grad_weight = grad_unweighted * unweighted / max(1.0 - weight, MIN_DIVISOR)
            for grade in range(grade_count):
                grad_factor = grad_mass[grade] * products[grade] / (1.0 - weight + weight * beliefs[rule, grade])
                grad_beliefs[rule, grade] += grad_factor * weight
                grad_weight += grad_factor * (beliefs[rule, grade] - 1.0)
            grad_match[active] = grad_weight
            mean += weight * grad_weight
        for active in range(count):
            grad_match[active] = weights[row, active] * (grad_match[active] - mean)  # with respect to the log degree
            grad_log_rule_weights[rules[row, active]] += grad_match[active]

        stride = 1
        for attribute in range(len(sizes) - 1, -1, -1):
            size = sizes[attribute]
            value = inputs[row, attribute]
            lower = 0
            fraction = 0.0
            if not math.isnan(value):
                lower, fraction = locate_reference(value, references, attribute, size)
            if 0.0 < fraction < 1.0:
                grad_upper = 0.0  # the lower reference's gradient is its negative, as the weights are normalised
                for active in range(count):
                    if rules[row, active] // stride % size != lower:
                        grad_upper += grad_match[active]
                grad_exponents[offset + attribute] += grad_upper * math.log(fraction / (1.0 - fraction))
                gap = references[attribute, lower + 1] - references[attribute, lower]
                grad_scale = grad_upper * exponents[offset + attribute] / gap
                grad_references[attribute, lower] -= grad_scale / fraction
                grad_references[attribute, lower + 1] -= grad_scale / (1.0 - fraction)
            stride *= size
        if has_belief_input:
            for active in range(count):
                grade = rules[row, active] // stride
                grad_exponents[0] += grad_match[active] * math.log(previous[row, grade])
                grad_previous[row, grade] += grad_match[active] * exponents[0] / previous[row, grade]
