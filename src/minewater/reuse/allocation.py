"""Allocate sources to uses: the linear programme, and its correction for limits that are not linear.

The objectives, in order, are: the most demand met; the least flow with an unverified limit; the least cost, with a
penalty on water that is neither used nor discharged. Ties go to earlier uses, then to fewer steps and connections.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import inf, nan
from operator import itemgetter

import numpy as np
from scipy.sparse import csc_array

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.core.arrays import Floats, Ints, Mask
from minewater.quality.standard import Limit
from minewater.reuse.blend_chemistry import blend_waters, compute_index_range, compute_ph_range
from minewater.reuse.constraints import NONLINEAR_KEYS, LimitRow, SourceTable, UseConstraints
from minewater.reuse.linear_program import LinearProgram, Search

# For each m³, relative to the cost of the dearest route.
PRIORITY_WEIGHT = 1e3
DISPOSAL_WEIGHT = 10.0  # of water that is neither used nor discharged
MAX_CORRECTION_ROUNDS = 5
MAX_RELAXATION_ROUNDS = 1
MIN_RELAXED_MARGIN = 0.05  # in pH or index units; a smaller margin is not worth another solution
TARGET_MARGIN = 0.005
BISECTION_STEPS = 14
TIGHT_TOLERANCE = 1e-6
TRICKLE_FRACTION = 0.02  # of a use's flow
MAX_TRICKLE_COST_FRACTION = 5e-4  # of the plan's cost, for the removal of all trickles
MAX_TRICKLE_ATTEMPTS = 4


@dataclass(frozen=True, eq=False)
class AllocationProblem:
    """`supply_flows` is by stream. `costs` is by source, for each m³ delivered. An infinite demand is the outfall."""

    table: SourceTable
    supply_flows: Floats
    costs: Floats
    uses: Sequence[UseConstraints]


def solve_allocation(engine: PhreeqcEngine, problem: AllocationProblem) -> tuple[Floats, Sequence[UseConstraints]]:
    """Return the flow from each source to each use, with shape (uses, sources), and the corrected constraints."""
    is_promising = np.zeros(len(problem.uses) * len(problem.table.sources), dtype=bool)
    for round_index in count():
        program, is_allowed, goals = _build_program(problem)
        search = Search(program, is_allowed.ravel(), is_promising)
        flows = search.break_ties().reshape(is_allowed.shape)
        if round_index == MAX_CORRECTION_ROUNDS or not (uses := _correct_uses(engine, problem, flows, round_index)):
            break
        problem, is_promising = replace(problem, uses=uses), search.is_promising
    simplified = _remove_trickles(program, flows, goals)
    if simplified is flows or _correct_uses(engine, problem, simplified, MAX_CORRECTION_ROUNDS):
        return flows, problem.uses
    return simplified, problem.uses


def _correct_uses(
    engine: PhreeqcEngine, problem: AllocationProblem, flows: Floats, round_index: int
) -> list[UseConstraints]:
    """Return the corrected constraints of every use, or [] if none needs a correction."""
    pairs = list(zip(problem.uses, flows, strict=True))
    uses = [_correct_constraints(engine, problem.table, use, use_flows, round_index) for use, use_flows in pairs]
    if uses == list(problem.uses):
        uses = [_exclude_incompatible_sources(engine, problem.table, use, use_flows) for use, use_flows in pairs]
    return [] if uses == list(problem.uses) else uses


def is_binding(row: LimitRow, flows: Floats) -> bool:
    """Return whether `row` is tight, and holds back a source that fails it alone."""
    loads = flows * row.coefficients
    return bool((loads > 0).any() and loads.sum() >= -TIGHT_TOLERANCE * loads[loads > 0].sum())


def _build_program(problem: AllocationProblem) -> tuple[LinearProgram, Mask, Floats]:
    """Return the programme, a mask of its permitted variables by use and source, and its goals, ending with cost."""
    table, uses = problem.table, problem.uses
    demands = np.array([use.requirement.flow for use in uses])
    is_outfall = np.isinf(demands)[:, None]
    capacities = np.minimum(demands[:, None], problem.supply_flows[table.stream_indices])
    is_allowed = np.array([use.is_allowed for use in uses]) & (capacities > 0)
    is_allowed &= np.where(is_outfall, ~table.is_optional | table.is_concentrate, ~table.is_concentrate)
    variables = np.arange(is_allowed.size).reshape(is_allowed.shape)
    matrix, bounds = _build_matrix(problem, variables, is_allowed)
    objectives, goals = _build_objectives(problem, is_outfall, is_allowed)
    groups = np.arange(len(uses))[:, None] * len(problem.supply_flows) + table.stream_indices
    groups = np.where(is_outfall, -1 - variables, groups)  # every source of the outfall is priced on its own
    capacities = np.where(is_allowed, capacities, 1.0)
    return LinearProgram(matrix, bounds, objectives, groups.ravel(), capacities.ravel()), is_allowed, goals


def _build_matrix(problem: AllocationProblem, variables: Ints, is_allowed: Mask) -> tuple[csc_array, Floats]:
    """Return the rows for supply, demand, limits and concentrates, and their upper bounds."""
    table = problem.table
    entries: list[tuple[Ints, Ints, Floats]] = []
    bounds: list[float] = []

    def add_rows(row_bounds: Sequence[float], rows: Ints | int, columns: Ints, values: Floats | float) -> None:
        arrays = np.broadcast_arrays(len(bounds) + np.asarray(rows), columns, values)
        is_kept = is_allowed.ravel()[arrays[1]] & (arrays[2] != 0)
        entries.append((arrays[0][is_kept], arrays[1][is_kept], arrays[2][is_kept]))
        bounds.extend(row_bounds)

    add_rows(problem.supply_flows.tolist(), table.stream_indices, variables, table.feed_factors)
    for use, columns in zip(problem.uses, variables, strict=True):
        if use.requirement.flow < inf:
            add_rows([use.requirement.flow], 0, columns, 1.0)
        for row in use.rows:
            add_rows([0.0], 0, columns, row.coefficients)
    if len(concentrates := np.flatnonzero(table.is_concentrate)):
        # No more of a concentrate is discharged than its route produces.
        product_by_route = {source.route: i for i, source in enumerate(table.sources) if not source.is_concentrate}
        products = np.array([product_by_route[table.sources[index].route] for index in concentrates.tolist()])
        columns = np.stack([variables[:, concentrates], variables[:, products]])
        values = np.stack([np.ones(len(products)), 1 - table.feed_factors[products]])[:, None, :]
        add_rows([0.0] * len(products), np.arange(len(products)), columns, values)
    row_indices, column_indices, values = map(np.concatenate, zip(*entries, strict=True))
    return csc_array((values, (row_indices, column_indices)), shape=(len(bounds), variables.size)), np.array(bounds)


def _build_objectives(problem: AllocationProblem, is_outfall: Mask, is_allowed: Mask) -> tuple[list[Floats], Floats]:
    """Return the objectives in order of priority, and the goals of which the first is a weighted sum."""
    table, uses = problem.table, problem.uses
    is_use = np.broadcast_to(~is_outfall, is_allowed.shape)
    is_unverified = is_use & np.array([use.is_unverified for use in uses]) & is_allowed
    costs = np.broadcast_to(problem.costs / (problem.costs.max() or 1.0), is_allowed.shape)
    retained = np.where(is_use & table.is_optional, table.feed_factors - 1, -1.0) * is_outfall.any()
    goals = np.array([goal.ravel() for goal in (-1.0 * is_use, is_unverified, retained, costs)])
    # One weighted objective gives the order of priority of a solution for each goal, in a fraction of the time.
    weights = [PRIORITY_WEIGHT**2 if is_unverified.any() else 10 * PRIORITY_WEIGHT, PRIORITY_WEIGHT, DISPOSAL_WEIGHT, 1]
    step_counts = np.array([len(source.route.new_steps) for source in table.sources])
    needs_blending = np.array([use.fails_alone for use in uses])
    use_ranks = np.where(is_use, np.arange(len(uses), dtype=float)[:, None], 0.0)
    complexities = step_counts * table.feed_factors + 0.5 * table.is_optional + 0.25 * needs_blending
    return [np.array(weights) @ goals, use_ranks.ravel(), complexities.ravel()], goals


def _remove_trickles(program: LinearProgram, flows: Floats, goals: Floats) -> Floats:
    """Return `flows` without those very small connections that save almost nothing."""
    optimum = goals @ flows.ravel()
    limits = optimum + 1e-9 * flows.sum()
    limits[-1] += MAX_TRICKLE_COST_FRACTION * optimum[-1]
    fractions = (flows / np.maximum(flows.sum(1, keepdims=True), 1e-300)).ravel()
    trickles = np.flatnonzero((fractions > 0) & (fractions < TRICKLE_FRACTION))
    for variable in trickles[np.argsort(fractions[trickles])][:MAX_TRICKLE_ATTEMPTS]:
        is_kept = flows.ravel() > 0
        is_kept[variable] = False
        values = Search(program, is_kept, is_kept).values
        if (goals @ values <= limits).all():
            flows = values.reshape(flows.shape)
    return flows


def _correct_constraints(
    engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, flows: Floats, round_index: int
) -> UseConstraints:
    """Return `use` with each pH or index row rescaled to agree with the actual blend, or `use` itself if all do."""
    rows, exclusions = list(use.rows), dict(use.exclusions)
    for index, row in enumerate(use.rows):
        is_failing = row.coefficients > 0
        if row.key not in NONLINEAR_KEYS or not flows[is_failing].any():
            continue
        margin = _compute_margin(engine, table, use, row, flows)
        can_relax = round_index < MAX_RELAXATION_ROUNDS and margin > MIN_RELAXED_MARGIN and is_binding(row, flows)
        if margin >= 0 and not can_relax:
            continue
        scale = _find_row_scale(engine, table, use, row, flows) if round_index < MAX_CORRECTION_ROUNDS - 1 else None
        if scale is not None:
            rows[index] = replace(row, coefficients=np.where(is_failing, scale, 1.0) * row.coefficients)
        elif margin < 0:
            exclusions[row.key] = exclusions.get(row.key, False) | is_failing
    if tuple(rows) == use.rows and all(mask is use.exclusions.get(key) for key, mask in exclusions.items()):
        return use
    return replace(use, rows=tuple(rows), exclusions=exclusions)


def _exclude_incompatible_sources(
    engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, flows: Floats
) -> UseConstraints:
    """Return `use` without one component, if the blend `flows` fails a limit that each component meets alone.

    A hard and a soda water scale when they are mixed, and dissolved iron releases acid.
    """
    if np.count_nonzero(flows) < 2:
        return use
    for key in NONLINEAR_KEYS:
        if key in use.requirement.limits and _fails_limit(engine, table, use, key, flows):
            is_excluded = _select_incompatible_sources(engine, table, use, key, flows)
            return replace(use, exclusions=use.exclusions | {key: use.exclusions.get(key, False) | is_excluded})
    return use


def _select_incompatible_sources(
    engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, key: str, flows: Floats
) -> Mask:
    """Return a mask of one component of `flows`, and of the other routes of its stream that fail as its substitute.

    The component is the smallest one that has an acceptable substitute, or else whose removal meets the limit on `key`.
    """
    candidates: list[tuple[tuple[bool, bool, float], Mask]] = []
    for index in np.flatnonzero(flows):
        others = np.where(np.arange(len(flows)) == index, 0.0, flows)
        is_substitute = (table.stream_indices == table.stream_indices[index]) & use.is_allowed
        is_substitute &= table.is_concentrate == table.is_concentrate[index]
        is_failing = np.zeros_like(is_substitute)
        for substitute in np.flatnonzero(is_substitute):
            trial = others.copy()
            trial[substitute] += flows[index]
            is_failing[substitute] = _fails_limit(engine, table, use, key, trial)
        rank = bool(is_failing[is_substitute].all()), _fails_limit(engine, table, use, key, others), flows[index]
        candidates.append((rank, is_failing))
    return min(candidates, key=itemgetter(0))[1]


def _fails_limit(engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, key: str, flows: Floats) -> bool:
    limit = use.requirement.limits[key]
    low, high = _compute_blend_range(engine, table, key, limit, flows)
    return low < limit.low - TIGHT_TOLERANCE or high > limit.high + TIGHT_TOLERANCE


def _compute_margin(
    engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, row: LimitRow, flows: Floats
) -> float:
    """Return how far the blend `flows` is inside the bound of `row`."""
    limit = use.requirement.limits[row.key]
    low, high = _compute_blend_range(engine, table, row.key, limit, flows)
    return limit.high - high if row.is_maximum else low - limit.low


def _compute_blend_range(
    engine: PhreeqcEngine, table: SourceTable, key: str, limit: Limit, flows: Floats
) -> tuple[float, float]:
    """Return the range of the pH or index `key` in the blend of those `flows` that have a value, or NaN if none has."""
    has_value = ~np.isnan(table.get_column(key, limit).highs)
    parts = [(float(flows[index]), table.waters[index]) for index in np.flatnonzero((flows > 0) & has_value)]
    if key == "pH":
        buffered = [(flow, water) for flow, water in parts if water.to_solution().has_buffer_capacity]
        return compute_ph_range(engine, buffered)
    if not parts:
        return nan, nan
    [low], [high] = compute_index_range(key, [blend_waters(engine, parts)])
    return float(low), float(high)


def _find_row_scale(
    engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, row: LimitRow, flows: Floats
) -> float | None:
    """Return the factor on the positive coefficients of `row` that makes it tight where the blend is at its bound.

    The sources that fail alone are varied together, by bisection. Return None if no amount of them meets the bound.
    """
    failing = np.where(row.coefficients > 0, flows, 0.0)
    others = flows - failing
    if (capacity := -float(others @ row.coefficients)) <= 0:
        return None
    low, high = -8.0, 4.0  # natural logarithm of the factor on the flows of the failing sources
    is_met = False
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if _compute_margin(engine, table, use, row, others + np.exp(middle) * failing) >= TARGET_MARGIN:
            low, is_met = middle, True
        else:
            high = middle
    return capacity / float(np.exp(low) * failing @ row.coefficients) if is_met else None
