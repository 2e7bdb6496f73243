from dataclasses import replace

import cmaes
import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, load_wine, make_friedman1
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from minewater import BeliefRuleClassifier, BeliefRuleRegressor
from minewater.brb import learning
from minewater.brb.chain import initialize_chain
from minewater.brb.cma_es import build_paper_chain, optimize_chain, optimize_rule_base, project_onto_simplex
from minewater.brb.evidence import compute_expected_utility
from minewater.brb.gradient import ChainObjective, Shrinkage, make_log_loss, make_squared_error_loss
from minewater.brb.references import compute_kmeans_references

# The paper's Table 1: HCO3, SO4, Cl, Mg and Ca.
TABLE_1 = [
    [13, 25.13, 71.87, 79.58],
    [10.86, 15.41, 71.14, 85.55],
    [1.44, 2.68, 9.4, 13.77],
    [21.06, 29.12, 38.6, 48.09],
    [40.9, 50.51, 60.87, 67.79],
]


def test_table_1_gives_four_layers_of_sixteen_rules():
    chain = build_paper_chain(range(5), list(np.array(TABLE_1)), grade_count=4)
    assert [layer.rules.shape for layer in chain.layers] == [(4, 4)] * 4
    assert sum(len(layer.rules.beliefs) for layer in chain.layers) == 64
    assert [layer.columns for layer in chain.layers] == [(0, 1), (2,), (3,), (4,)]
    activation = chain.activate_layers(np.array([[25.13, 43.275, 2.68, 38.6, 50.51]]))[0]
    assert dict(zip(activation.rules[0, :2].tolist(), activation.weights[0, :2], strict=True)) == pytest.approx(
        {5: 0.5, 6: 0.5}
    )


@pytest.mark.parametrize("regression", [False, True])
def test_gradient_equals_finite_differences(regression):
    rng = np.random.default_rng(0)
    utilities = np.array([0.0, 1, 3])
    X = rng.random((30, 4))
    targets = np.eye(3)[rng.integers(3, size=30)]
    X[0, 2] = np.nan
    initial_chain = initialize_chain(X, targets, [2, 0, 1, 3], [np.linspace(0.05, 0.95, 4)] * 4, utilities, 2, 1.0)
    loss = make_squared_error_loss(targets @ utilities, utilities) if regression else make_log_loss(targets)
    objective = ChainObjective(initial_chain, X, loss, Shrinkage(0.1, 0.2, 0.3, 0.4, trend=3))
    point = rng.normal(0, 0.2, len(objective.penalties))
    assert objective(point)[1] == pytest.approx(approx_fprime(point, lambda v: objective(v)[0], 1e-7), abs=1e-4)


def test_projection_finds_the_nearest_point_of_the_simplex():
    for row in np.random.default_rng(0).normal(size=(5, 4)):
        sum_constraint = {"type": "eq", "fun": lambda p: p.sum() - 1}
        nearest = minimize(
            lambda p, row=row: ((p - row) ** 2).sum(), np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=sum_constraint
        )
        assert project_onto_simplex(row) == pytest.approx(nearest.x, abs=1e-3)


def test_sse_kpp_agrees_with_scikit_learn():
    values = np.random.default_rng(0).lognormal(size=80)
    centres = np.sort(KMeans(3, n_init=50, tol=0, random_state=0).fit(values[:, None]).cluster_centers_.ravel())
    assert compute_kmeans_references(values, 5, np.random.default_rng(0)) == pytest.approx(
        [values.min(), *centres, values.max()]
    )


def test_sse_kpp_merges_ties():
    assert compute_kmeans_references(np.array([2.0, 2, 2, 5]), 4, np.random.default_rng(0)).tolist() == [2, 5]


def test_p_cma_es_learns_separable_classes():
    rng = np.random.default_rng(0)
    codes = np.arange(60) % 3
    X = np.column_stack([codes + rng.normal(0, 0.1, 60), rng.random(60), rng.random(60)])
    initial_chain = build_paper_chain([0, 1, 2], [compute_kmeans_references(values, 4, rng) for values in X.T], 3)
    chain = optimize_chain(initial_chain, X, codes, rng, generations=60)
    assert (compute_expected_utility(chain.infer_layer_beliefs(X)[-1], chain.utilities).round() == codes).mean() > 0.95
    assert chain.layers[0].rules.beliefs.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(("diagonal_covariance", "optimizer_name"), [(False, "CMA"), (True, "SepCMA")])
def test_p_cma_es_equals_a_direct_search_with_the_cmaes_library(diagonal_covariance, optimizer_name):
    X = np.random.default_rng(0).random((20, 2))
    targets = (X.sum(1) > 1).astype(float)
    initial = build_paper_chain([0, 1], [np.array([0.0, 1])] * 2, 2).layers[0].rules

    def compute_error(rules):
        return ((rules.infer_beliefs(X)[:, 1] - targets) ** 2).mean()

    optimizer_type = getattr(cmaes, optimizer_name)
    optimizer = optimizer_type(np.r_[np.ones(6), np.full(8, 0.5)], 0.2, seed=np.random.default_rng(1).integers(2**31))
    errors = []
    for _ in range(15):
        solutions = []
        for _ in range(optimizer.population_size):
            point = optimizer.ask()
            weights, beliefs = point[:6].clip(1e-6, 1), project_onto_simplex(point[6:].reshape(4, 2))
            errors.append(
                compute_error(
                    replace(initial, rule_weights=weights[:4], attribute_weights=weights[4:], beliefs=beliefs)
                )
            )
            solutions.append((np.r_[weights, beliefs.ravel()], errors[-1]))
        optimizer.tell(solutions)
    options = {"diagonal_covariance": True} if diagonal_covariance else {}
    fitted = optimize_rule_base(initial, X, targets, np.array([0.0, 1]), np.random.default_rng(1), 15, **options)
    assert compute_error(fitted) == pytest.approx(min(errors), rel=1e-6)
    assert min(errors) < compute_error(initial) / 1.5


def test_trainable_references_fit_breakpoint_better_than_fixed(monkeypatch):
    X = np.linspace(0, 1, 101)[:, None]
    y = np.abs(X[:, 0] - 0.3)
    trainable_model = BeliefRuleRegressor(references=[[0, 0.42, 1]]).fit(X, y)
    monkeypatch.setattr(learning, "REGRESSOR_SHRINKAGE", replace(learning.REGRESSOR_SHRINKAGE, references=None))
    fixed_model = BeliefRuleRegressor(references=[[0, 0.42, 1]]).fit(X, y)
    assert fixed_model.chain_.layers[0].rules.references[0].tolist() == [0, 0.42, 1]
    assert 1 - trainable_model.score(X, y) < (1 - fixed_model.score(X, y)) / 2


def test_many_inputs_give_multiple_layers():
    X, y = make_friedman1(300, random_state=0)
    model = BeliefRuleRegressor().fit(X[:200], y[:200])
    assert len(model.chain_.layers) > 1
    assert model.score(X[200:], y[200:]) > 0.6


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_accuracy_on_iris_and_wine(load):
    assert cross_val_score(BeliefRuleClassifier(), *load(return_X_y=True)).mean() > 0.94


@parametrize_with_checks([BeliefRuleClassifier(), BeliefRuleClassifier(method="odds"), BeliefRuleRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
