"""Evidential reasoning over weighted belief distributions."""

import numpy as np
from numpy.typing import ArrayLike

from minewater.brb import compiler, kernel
from minewater.core.arguments import validate_float_array
from minewater.core.arrays import Floats, Ints
from minewater.core.diagnostics import InputError

BELIEF_SUM_TOLERANCE = 1e-9


def combine_evidence(weights: ArrayLike, beliefs: ArrayLike) -> Floats:
    """Combine pieces of evidence by analytic evidential reasoning (Wang, Yang and Xu 2006).

    If both arguments have one more leading axis, each entry along it is combined separately.

    Parameters
    ----------
    weights : array of shape (pieces,)
        Non-negative. They are normalised to sum to 1.
    beliefs : array of shape (pieces, grades)
        From 0 to 1. A row may sum to less than 1.

    Returns
    -------
    ndarray of shape (grades,)
        The combined beliefs. 1 minus their sum is the unassigned belief.

    Examples
    --------
    >>> import minewater as mw
    >>> print(mw.combine_evidence([0.6, 0.4], [[1, 0], [0, 1]]).round(2))
    [0.69 0.31]
    """
    weight_array = validate_float_array(weights, "weights")
    belief_array = validate_float_array(beliefs, "beliefs")
    if weight_array.ndim not in (1, 2) or belief_array.shape[:-1] != weight_array.shape or belief_array.shape[-1] == 0:
        raise InputError("python.belief_rows")
    if not (np.isfinite(weight_array).all() and (weight_array >= 0).all() and (weight_array.sum(-1) > 0).all()):
        raise InputError("python.weights")
    check_beliefs(belief_array)
    weight_rows = np.atleast_2d(weight_array / weight_array.max(-1, keepdims=True))  # so that their sum cannot overflow
    combined = combine_rules(
        np.arange(weight_rows.size).reshape(weight_rows.shape),
        weight_rows,
        belief_array.reshape(-1, belief_array.shape[-1]),
    )
    return combined if weight_array.ndim == 2 else combined[0]


def combine_rules(rules: Ints, weights: Floats, beliefs: Floats) -> Floats:
    """For each row of `rules`, combine the rows of `beliefs` that it indexes, in proportion to `weights`."""
    out = np.empty((len(rules), beliefs.shape[1]))
    arrays = (rules, weights.copy(), beliefs, beliefs.sum(1))  # the kernel normalises the weights in place
    compiler.select_kernel(kernel.combine_rows, len(out))(*map(np.ascontiguousarray, arrays), out)
    return out


def check_beliefs(beliefs: Floats) -> None:
    if beliefs.size and not (beliefs.min() >= 0 and beliefs.sum(-1).max() <= 1 + BELIEF_SUM_TOLERANCE):
        raise InputError("python.belief_sums")


def compute_expected_utility(beliefs: Floats, utilities: Floats) -> Floats:
    """Return the expected utility (Eq. 22). Unassigned belief takes the midpoint of the first and last utility."""
    midpoint = (utilities[0] + utilities[-1]) / 2
    result: Floats = beliefs @ (utilities - midpoint) + midpoint
    return result


def compute_unassigned_belief(beliefs: Floats) -> Floats:
    remainder = 1 - beliefs.sum(-1)
    return np.where(remainder > 1e-9, remainder, 0.0)


def compute_pignistic_probabilities(beliefs: Floats) -> Floats:
    """Return `beliefs`, of shape (rows, grades), with each row's unassigned belief divided equally among the grades."""
    return np.asarray(beliefs + compute_unassigned_belief(beliefs)[:, None] / beliefs.shape[1])
