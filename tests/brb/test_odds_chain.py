import numpy as np
import pytest
from scipy.optimize import approx_fprime

from minewater.brb.odds_chain import _AdjacentRules, _compute_degrees, fit_odds_chain

REFERENCES = np.array([-1.0, 0, 0.5, 2])


def test_layer_matches_rule_base_inference():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    chain = fit_odds_chain(X, np.digitize(X.sum(1), [-0.5, 0.5]), 3, [1, 0], [REFERENCES] * 2)
    for layer, activation in zip(chain.layers, chain.activate_layers(X), strict=True):
        assert activation.beliefs == pytest.approx(layer.rules.infer_beliefs(X[:, layer.columns]))
    assert np.mean(chain.infer_layer_beliefs(X)[-1].argmax(1) == np.digitize(X.sum(1), [-0.5, 0.5])) > 0.8
    assert chain.infer_layer_beliefs(np.full((1, 2), np.nan))[-1][0] == pytest.approx(chain.prior)


def test_gradient_equals_finite_differences():
    rng = np.random.default_rng(1)
    degrees = _compute_degrees(rng.normal(size=20), REFERENCES)
    beliefs = rng.uniform(0.1, 1, (4, 3))
    output_gradient = rng.normal(size=(20, 3))
    numerical_gradient = approx_fprime(
        beliefs.ravel(),
        lambda flat_beliefs: (
            _AdjacentRules(degrees).combine_beliefs(flat_beliefs.reshape(4, 3)) * output_gradient
        ).sum(),
    )
    assert _AdjacentRules(degrees).propagate_gradient(beliefs, output_gradient).ravel() == pytest.approx(
        numerical_gradient, abs=1e-5
    )


def test_rule_ranks_classes_by_their_measured_rows():
    # The value is high in all 6 measured rows of class 0, and in half of the 40 rows of class 1.
    X = np.r_[np.ones(6), np.full(34, np.nan), np.ones(20), np.zeros(20)][:, None]
    chain = fit_odds_chain(X, np.repeat([0, 1], 40), 2, [0], [np.array([0.0, 1.0])])
    low_rule, high_rule = chain.layers[0].rules.beliefs
    assert high_rule[0] >= high_rule[1]
    assert low_rule[0] < low_rule[1]
