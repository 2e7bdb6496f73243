from types import SimpleNamespace

import numpy as np
import pytest

from minewater.brb.features import Feature
from minewater.brb.sample_rules import AttributeScale, SampleRules
from minewater.identification.ledger_record import FeatureRanges
from minewater.identification.uncertainty.novelty import (
    compute_novelty,
    compute_novelty_threshold,
    compute_range_excess,
    flag_extreme_inputs,
)

# Identity scale on the interval [0, 1].
IDENTITY_SCALE = AttributeScale(np.array([0.0, 1.0]), 1.0)


def make_sample_rules(rows, classes, weights=(1.0, 3.0)):
    return SampleRules(
        (IDENTITY_SCALE, IDENTITY_SCALE), np.array(weights), np.array(rows), np.array(classes), np.ones(len(rows))
    )


def test_novelty_is_mean_mismatch_to_two_nearest_samples_of_nearest_source():
    """The mismatch of a feature is the square root of its scaled distance."""
    values = [0.81, 0.04, 0.64, 0.16, 0.49, 0.01, 1.0, 0.36, 0.25]
    rules = make_sample_rules([[value, value] for value in values], [0, 0, 0, 0, 0, 1, 1, 2, 2])
    assert compute_novelty(rules, np.zeros((1, 2))) == pytest.approx([(0.2 + 0.4) / 2])


def test_novelty_uses_only_sample_of_single_sample_source():
    rules = make_sample_rules([[0.09, 0.09], [0.64, 0.64], [0.81, 0.81]], [0, 1, 1])
    assert compute_novelty(rules, np.zeros((1, 2))) == pytest.approx([0.3])


def test_novelty_is_weighted_and_ignores_missing_features():
    rules = make_sample_rules([[0.16, 0.64], [0.16, 0.64]], [0, 0])
    actual = compute_novelty(rules, np.array([[0, 0], [0, np.nan], [np.nan, 0]]))
    assert actual == pytest.approx([(0.4 + 3 * 0.8) / 4, 0.4, 0.8])


@pytest.mark.parametrize(
    ("offset", "width", "margin"),
    [(1.0, 3.0, 1.5), (1.0, 0.2, np.log10(3)), (None, 4.0, 4.0), (None, 0.2, 1.0)],
    ids=["log scale: half the range", "log scale: minimum factor 3", "linear: full range", "linear: minimum 1"],
)
def test_extreme_value_margin_depends_on_scale_and_range(offset, width, margin):
    rules = SimpleNamespace(features=(Feature("x", "", offset), Feature("derived", "", offset)), inputs=("x",))
    ranges = FeatureRanges(np.empty(0), np.full(2, 5.0), np.full(2, 5 + width), np.zeros(2, dtype=bool))
    values = np.array([5 + width + margin + 0.01, 5 + width + margin - 0.01, 5 - margin - 0.01, 5 - margin + 0.01])
    actual = flag_extreme_inputs(rules, ranges, np.column_stack([values, values]))
    assert actual.tolist() == [[True, False], [False, False], [True, False], [False, False]]


def test_novelty_is_zero_for_a_ledger_sample_and_with_no_feature():
    rules = make_sample_rules([[0.3, 0.6]] * 2, [0, 0])
    assert compute_novelty(rules, np.array([[0.3, 0.6], [np.nan, np.nan]])).tolist() == [0, 0]


def test_novelty_limit_follows_held_out_quantiles():
    assert compute_novelty_threshold(np.arange(101) / 1000) == pytest.approx(1.05 * 0.097)
    assert compute_novelty_threshold(np.r_[np.arange(91), [900] * 10] / 1000) == pytest.approx(0.075 + 3 * 0.05)
    assert (compute_novelty_threshold(np.full(9, 0.1)), compute_novelty_threshold(np.full(10, 0.1))) == (0.5, 0.1)


def test_range_has_no_lower_end_for_a_feature_with_non_detects():
    ranges = FeatureRanges(np.empty(0), np.full(2, 1.0), np.full(2, 2.0), np.array([False, True]))
    values = np.array([0.25, 1.5, 2 + 1e-12, 2.5, np.nan])
    excess = compute_range_excess(ranges, np.column_stack([values, values]))
    assert excess.T.tolist() == [[0.75, 0, 0, 0.5, 0], [0, 0, 0, 0.5, 0]]
