"""Lexicographic linear programming by column generation, on SciPy's HiGHS solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csc_array

from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import InputError

MAX_DIRECT_COLUMNS = 600  # a smaller problem is solved whole
PROMISING_COLUMNS_PER_ROW = 4
MAX_PRUNING_ITERATIONS = 8  # after these no column is dropped, which guarantees termination
REDUCED_COST_TOLERANCE = 1e-6
DUAL_TOLERANCE = 1e-8
SPARSITY_ITERATIONS = 2
MIN_WEIGHTED_FLOW = 0.01  # fraction of a column's capacity


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """Minimise each of `objectives` in turn, subject to `matrix` @ x ≤ `bounds` and x ≥ 0. No bound is negative.

    Each round of column generation adds the best column of each of `groups`. `capacities` bounds each variable.
    """

    matrix: csc_array
    bounds: Floats
    objectives: Sequence[Floats]
    groups: Ints
    capacities: Floats


class Search:
    """The solution of `program` so far, and its optimal face: columns that may be non-zero, and rows that are tight.

    `is_promising` marks the columns with the least reduced costs, which are a good `initial` set for a similar problem.
    """

    def __init__(self, program: LinearProgram, is_allowed: Mask, initial: Mask) -> None:
        """Minimise the first objective over the columns in `is_allowed`."""
        self.program = program
        self.is_allowed = is_allowed
        self.is_free = is_allowed.copy()
        self.is_active = initial.copy()
        self.is_tight = np.zeros(len(program.bounds), dtype=bool)
        self.values: Floats = np.zeros(len(is_allowed))
        if (reduced_costs := self._minimize_objective(program.objectives[0])) is None:
            raise InputError("plan.solver_failed")
        self.is_promising = self._select_promising(reduced_costs) | (self.values > 0)

    def break_ties(self) -> Floats:
        """Minimise the remaining objectives, and return an optimum with few non-zero variables."""
        for objective in self.program.objectives[1:]:
            if self._has_ties() and objective[self.is_free].any():
                self._minimize_objective(objective)
        # Reweighted L1 minimisation, which approximates the fewest connections.
        solutions = [self.values]
        weights = 1 / self.program.capacities
        for _ in range(SPARSITY_ITERATIONS if self._has_ties() else 0):
            self._minimize_objective(weights / weights[self.is_free].mean(), restricts=False)
            solutions.append(self.values)
            weights = 1 / (self.values + MIN_WEIGHTED_FLOW * self.program.capacities)
        return min(solutions, key=np.count_nonzero)

    def _select_promising(self, reduced_costs: Floats) -> Mask:
        is_promising = np.zeros_like(self.is_free)
        order = np.argsort(np.where(self.is_allowed, reduced_costs, np.inf), kind="stable")
        is_promising[order[: PROMISING_COLUMNS_PER_ROW * len(self.is_tight)]] = True
        return is_promising

    def _has_ties(self) -> bool:
        return bool(self.is_free.sum() > min(self.is_tight.sum(), np.count_nonzero(self.values)))

    def _minimize_objective(self, objective: Floats, restricts: bool = True) -> Floats | None:
        """Minimise `objective` on the face, and if `restricts`, shrink the face to its optima.

        Return the reduced costs, or None if the solver fails, which leaves the solution unchanged.
        """
        if self.is_free.sum() <= MAX_DIRECT_COLUMNS:
            self.is_active = self.is_free.copy()
        is_pinned = np.zeros_like(self.is_free)
        for iteration in count():
            columns = np.flatnonzero(self.is_active & self.is_free)
            if (solution := self._solve_columns(objective, columns)) is None:
                return None
            values, duals = solution
            reduced_costs: Floats = objective - self.program.matrix.T @ duals
            candidates = np.flatnonzero(self.is_free & ~self.is_active & (reduced_costs < -REDUCED_COST_TOLERANCE))
            if not len(candidates):
                break
            if len(candidates) <= MAX_DIRECT_COLUMNS:
                is_pinned[candidates] = True
            if iteration < MAX_PRUNING_ITERATIONS and len(columns):
                # Each solution starts afresh, so columns that are out of contention are dropped.
                self.is_active = self._select_promising(reduced_costs) | is_pinned
                self.is_active[columns[values > 0]] = True
            candidates = candidates[np.argsort(reduced_costs[candidates], kind="stable")]
            self.is_active[candidates[np.unique(self.program.groups[candidates], return_index=True)[1]]] = True
            self.is_active |= is_pinned
        self.values = np.zeros(len(objective))
        self.values[columns] = np.where(values > 1e-9 * self.program.capacities[columns], values, 0.0)
        if restricts:
            # Complementary slackness fixes the optimum exactly. A bound on the objective would let trickles through.
            self.is_free &= (reduced_costs <= REDUCED_COST_TOLERANCE) | (self.values > 0)
            self.is_tight |= duals < -DUAL_TOLERANCE
        return reduced_costs

    def _solve_columns(self, objective: Floats, columns: Ints) -> tuple[Floats, Floats] | None:
        """Return the optimal values of `columns` and the dual value of each row, or None if the solver fails."""
        duals = np.zeros(len(self.is_tight))
        if not len(columns):
            return np.zeros(0), duals
        matrix, bounds, is_tight = self.program.matrix[:, columns].tocsr(), self.program.bounds, self.is_tight
        result = linprog(
            objective[columns],
            matrix[~is_tight],
            bounds[~is_tight],
            matrix[is_tight],
            bounds[is_tight],
            method="highs-ds",
            options={"presolve": False},
        )
        if not result.success:
            return None
        duals[~is_tight], duals[is_tight] = result.ineqlin.marginals, result.eqlin.marginals
        return result.x, duals
