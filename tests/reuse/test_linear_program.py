"""The lexicographic solver against SciPy on the whole programme, and the work that column generation saves."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog
from scipy.sparse import csc_array

from minewater.core.diagnostics import InputError
from minewater.reuse import linear_program
from minewater.reuse.linear_program import LinearProgram, Search


@pytest.fixture
def solver_calls(monkeypatch):
    """The objective coefficients of each call to the solver, which identify the columns that it received."""
    calls = []

    def record_call(objective, *arguments, **options):
        calls.append(objective)
        return linprog(objective, *arguments, **options)

    monkeypatch.setattr(linear_program, "linprog", record_call)
    return calls


@pytest.fixture
def small_direct_limit(monkeypatch):
    monkeypatch.setattr(linear_program, "MAX_DIRECT_COLUMNS", 10)


def search_program(matrix, bounds, *objectives, groups=None, capacities=None, is_allowed=None, initial=None):
    matrix, objectives = np.array(matrix, dtype=float), np.array(objectives, dtype=float)
    count = matrix.shape[1]
    groups = np.arange(count) if groups is None else groups
    capacities = np.ones(count) if capacities is None else np.array(capacities, dtype=float)
    program = LinearProgram(csc_array(matrix), np.array(bounds, dtype=float), objectives, groups, capacities)
    is_allowed = np.ones(count, dtype=bool) if is_allowed is None else np.array(is_allowed, dtype=bool)
    return Search(program, is_allowed, np.zeros(count, dtype=bool) if initial is None else initial)


def make_packing_program(row_count, column_count, seed=0):
    """Return the matrix, bounds and objective of a random programme with a unique optimum."""
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(0.1, 1, (row_count, column_count))
    return matrix, rng.uniform(1, 2, row_count), -rng.uniform(0.5, 1, column_count)


def test_later_objectives_only_break_the_ties_of_earlier_ones():
    objectives = [-1, -1, -1, -0.999], [1, 0, 0, -9], [-9, 2, 1, -9]
    assert search_program([[1, 1, 1, 1]], [5], *objectives).break_ties().tolist() == [0, 0, 5, 0]


def test_unbounded_program_is_reported():
    with pytest.raises(InputError) as error:
        search_program([[-1]], [1], [-1])
    assert error.value.finding.code == "plan.solver_failed"


def test_column_generation_reaches_the_optimum_with_a_fraction_of_the_columns(solver_calls):
    matrix, bounds, objective = make_packing_program(12, 1500)
    values = search_program(matrix, bounds, objective, groups=np.arange(1500) % 50).break_ties()
    assert values == approx(linprog(objective, matrix, bounds).x, abs=1e-7)
    assert len(solver_calls) <= 4
    assert max(map(len, solver_calls)) < 1500 / 2


def test_small_program_with_a_unique_optimum_is_solved_in_one_call(solver_calls):
    matrix, bounds, objective = make_packing_program(5, 40)
    search_program(matrix, bounds, objective, np.ones(40), groups=np.zeros(40, dtype=int)).break_ties()
    assert [len(call) for call in solver_calls] == [40]


def test_first_round_takes_the_best_column_of_each_group(solver_calls, small_direct_limit):
    matrix, bounds, objective = make_packing_program(3, 60)
    search_program(matrix, bounds, objective, groups=np.arange(60) % 4)
    assert sorted(solver_calls[0]) == sorted(objective.reshape(-1, 4).min(axis=0))


def test_few_improving_columns_are_all_added_in_one_round(solver_calls, small_direct_limit):
    matrix, bounds, objective = make_packing_program(3, 60)
    objective[8:] *= -1
    search_program(matrix, bounds, objective, groups=np.zeros(60, dtype=int))
    assert [call.tolist() for call in solver_calls] == [objective[:8].tolist()]


def test_columns_out_of_contention_are_dropped_between_rounds(solver_calls, small_direct_limit):
    matrix, bounds, objective = make_packing_program(3, 300)
    is_poor = objective > -0.7
    search = search_program(matrix, bounds, objective, groups=np.arange(300) % 4, initial=is_poor)
    assert search.values == approx(linprog(objective, matrix, bounds).x, abs=1e-7)
    assert len(solver_calls[0]) == is_poor.sum()
    assert max(map(len, solver_calls[1:])) < is_poor.sum() / 3


@pytest.mark.parametrize("seed", range(3))
def test_no_round_is_worse_than_the_last_even_if_only_the_solution_is_kept(monkeypatch, small_direct_limit, seed):
    optima = []

    def record_optimum(*arguments, **options):
        optima.append((result := linprog(*arguments, **options)).fun)
        return result

    monkeypatch.setattr(linear_program, "linprog", record_optimum)
    monkeypatch.setattr(linear_program, "PROMISING_COLUMNS_PER_ROW", 0)
    matrix, bounds, objective = make_packing_program(6, 200, seed)
    search = search_program(matrix, bounds / 10, objective, groups=np.arange(200) % 2)
    assert (np.diff(optima) < 1e-12).all()
    assert optima[-1] == approx(linprog(objective, matrix, bounds / 10).fun)
    assert (search.is_promising == (search.values > 0)).all()


def test_keeping_the_promising_columns_saves_rounds(solver_calls, small_direct_limit, monkeypatch):
    matrix, bounds, objective = make_packing_program(20, 1000)
    search_program(matrix, bounds, objective, groups=np.arange(1000) % 20)
    round_count = len(solver_calls)
    solver_calls.clear()
    monkeypatch.setattr(linear_program, "PROMISING_COLUMNS_PER_ROW", 0)
    search_program(matrix, bounds, objective, groups=np.arange(1000) % 20)
    assert round_count < len(solver_calls)


def test_promising_columns_solve_a_similar_program_in_one_call(solver_calls, small_direct_limit):
    matrix, bounds, objective = make_packing_program(5, 200)
    is_promising = search_program(matrix, bounds, objective, groups=np.arange(200) % 4).is_promising
    solver_calls.clear()
    new_bounds = bounds * [0.7, 1.2, 1, 0.8, 1.1]
    expected = linprog(objective, matrix, new_bounds).x
    assert expected[linprog(objective, matrix, bounds).x == 0].any()
    assert search_program(matrix, new_bounds, objective, initial=is_promising).values == approx(expected, abs=1e-7)
    assert len(solver_calls) == 1
    assert len(solver_calls[0]) < 200 / 4


def test_forbidden_columns_are_neither_used_nor_promising(small_direct_limit):
    matrix, bounds, objective = make_packing_program(3, 100)
    is_allowed = objective > -0.8
    search = search_program(matrix, bounds, objective, is_allowed=is_allowed, initial=objective < -0.9)
    assert objective @ search.values == approx(linprog(objective[is_allowed], matrix[:, is_allowed], bounds).fun)
    assert not (search.is_promising & ~is_allowed).any()


@pytest.mark.parametrize("seed", range(3))
def test_three_objectives_match_sequential_solutions_with_each_optimum_fixed(small_direct_limit, seed):
    rng = np.random.default_rng(seed)
    supplier, consumer = (index.ravel() for index in np.indices((6, 5)))
    matrix = np.array([*(supplier == i for i in range(6)), *(consumer == i for i in range(5))], dtype=float)
    bounds = rng.integers(1, 9, 11) / 10
    objectives = np.array([-np.ones(30), rng.integers(0, 2, 30), rng.uniform(0, 1, 30)])
    optima = []
    for index, objective in enumerate(objectives):
        optima.append(linprog(objective, [*matrix, *objectives[:index]], [*bounds, *optima]).fun)
    values = search_program(matrix, bounds, *objectives, groups=supplier).break_ties()
    assert objectives @ values == approx(optima, abs=1e-7)


def test_objective_that_is_zero_on_every_optimum_needs_no_solution(solver_calls):
    values = search_program([[1, 1, 1]], [5], [-1, -1, 0], [0, 0, 7], [2, 1, 0]).break_ties()
    assert (values.tolist(), len(solver_calls)) == ([0, 5, 0], 2)


@pytest.mark.parametrize(("objective", "expected"), [([1, 2], [3, 2]), ([2, 1], [2, 3])], ids=["first", "second"])
def test_tie_is_broken_among_optima_that_use_the_same_columns(objective, expected):
    assert search_program([[1, 1], [1, 0], [0, 1]], [5, 3, 3], [-1, -1], objective).break_ties().tolist() == expected


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]], ids=str)
@pytest.mark.parametrize("scale", [1e-3, 1e5])
def test_remaining_tie_goes_to_the_fewest_non_zero_columns_in_any_unit(order, scale):
    capacities = scale * np.array([3, 4, 10, 5])[order]
    search = search_program([np.ones(4), *np.eye(4)], [10 * scale, *capacities], -np.ones(4), capacities=capacities)
    assert search.break_ties() == approx(scale * np.array([0, 0, 10, 0])[order])


@pytest.mark.parametrize("scale", [0.01, 100])
@pytest.mark.parametrize(
    ("supplies", "demands"), [([9, 5, 3], [5, 7]), ([7, 8, 1, 8], [5, 5, 6])], ids=["two", "three"]
)
def test_reweighting_gives_each_demand_one_supplier_if_that_is_possible(supplies, demands, scale):
    supplier, consumer = (index.ravel() for index in np.indices((len(supplies), len(demands))))
    matrix = [*(supplier == i for i in range(len(supplies))), *(consumer == i for i in range(len(demands)))]
    capacities = scale * np.minimum.outer(supplies, demands).ravel()
    bounds = scale * np.array([*supplies, *demands])
    values = search_program(matrix, bounds, -np.ones(len(supplier)), capacities=capacities).break_ties()
    assert sorted(values[values > 0]) == approx(scale * np.array(demands))


def test_solver_failure_in_a_tie_break_keeps_the_first_optimum(monkeypatch):
    search = search_program([[1, 1]], [5], [-1, -1], [1, 2])
    first_optimum = search.values.tolist()
    monkeypatch.setattr(linear_program, "linprog", lambda *_, **__: SimpleNamespace(success=False))
    assert search.break_ties().tolist() == first_optimum


@pytest.mark.parametrize(("bound", "expected"), [(1e-5, 0), (1e-2, 1e-2)])
def test_value_that_is_rounding_error_for_its_capacity_becomes_zero(bound, expected):
    assert search_program([[1]], [bound], [-1], capacities=[1e6]).values.tolist() == [expected]
