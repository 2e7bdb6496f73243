import numpy as np
import pytest

from minewater import combine_evidence
from minewater.brb import compiler
from minewater.brb.references import compute_matching_degrees
from minewater.brb.rule_base import RuleBase
from minewater.brb.variants import VariantInference

REFERENCES = (np.array([0.0, 1, 3]), np.array([-1.0, 0, 2, 5]))


def make_random_rule_base(rng, has_belief_input=False):
    rule_count = 12 * (3 if has_belief_input else 1)
    return RuleBase(
        REFERENCES,
        rng.random(2 + has_belief_input),
        rng.random(rule_count),
        rng.dirichlet(np.ones(4), rule_count)[:, :3],
        has_belief_input,
    )


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("has_belief_input", [False, True])
def test_sparse_inference_equals_dense_equations(compiled, has_belief_input, monkeypatch):
    monkeypatch.setattr(compiler, "INTERPRETED_ROWS", -1 if compiled else np.inf)
    rng = np.random.default_rng(0)
    rules = make_random_rule_base(rng, has_belief_input)
    previous_beliefs = rng.dirichlet(np.ones(3), 40)
    X = np.vstack([rng.uniform(-2, 6, (37, 2)), [[1, 2], [3, -1], [np.nan, 0.5]]])
    degrees = [compute_matching_degrees(values, references) for values, references in zip(X.T, REFERENCES, strict=True)]
    if has_belief_input:
        degrees.insert(0, previous_beliefs)
    matching = np.ones((40, 1))
    for attribute_degrees, weight in zip(degrees, rules.attribute_weights / rules.attribute_weights.max(), strict=True):
        matching = (matching[:, :, None] * attribute_degrees[:, None] ** weight).reshape(40, -1)
    expected = [combine_evidence(row * rules.rule_weights, rules.beliefs) for row in matching]
    assert rules.infer_beliefs(X, previous_beliefs if has_belief_input else None) == pytest.approx(np.array(expected))
    assert rules.activate_rules(X, previous_beliefs if has_belief_input else None).beliefs == pytest.approx(
        np.array(expected)
    )


def test_zero_attribute_weight_activates_no_unmatched_rule():
    rules = RuleBase(REFERENCES, np.array([1.0, 0.0]), np.ones(12), np.full((12, 2), 0.5))
    activation = rules.activate_rules(np.array([[1.0, 2.0]]))
    assert activation.rules[activation.weights > 0].tolist() == [6]


def test_values_outside_the_references_are_clamped():
    rules = make_random_rule_base(np.random.default_rng(1))
    assert (rules.infer_beliefs(np.array([[99.0, -99.0]])) == rules.infer_beliefs(np.array([[3.0, -1.0]]))).all()


def test_invalid_shapes_are_rejected():
    with pytest.raises(ValueError, match="beliefs"):
        RuleBase(REFERENCES, np.ones(2), np.ones(11), np.full((11, 2), 0.5))
    with pytest.raises(ValueError, match="inputs"):
        make_random_rule_base(np.random.default_rng(0)).infer_beliefs(np.zeros((1, 3)))


def test_batched_variants_equal_separate_rule_bases():
    rng = np.random.default_rng(0)
    variants = [make_random_rule_base(rng, False) for _ in range(3)]
    X = rng.uniform(-1, 5, (20, len(REFERENCES)))
    X[0, 0] = np.nan
    attribute_weights = np.array([variant.attribute_weights for variant in variants])
    rule_weights = np.array([variant.rule_weights for variant in variants])
    beliefs = np.array([variant.beliefs for variant in variants])
    batch_beliefs = VariantInference(variants[0], X).infer_beliefs(attribute_weights, rule_weights, beliefs)
    assert batch_beliefs == pytest.approx(np.array([variant.infer_beliefs(X) for variant in variants]))
    for invalid in ((rule_weights[:, 1:], beliefs), (rule_weights, beliefs[:, 1:])):
        with pytest.raises(ValueError, match="variants"):
            VariantInference(variants[0], X).infer_beliefs(attribute_weights, *invalid)
