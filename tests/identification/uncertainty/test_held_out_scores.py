"""Cross-validation scores each site with a model that has not seen it. The fold models are stubs with known scores."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from stub_models import build_samples, build_texts

from minewater.identification.ledger import Ledger
from minewater.identification.uncertainty import calibration as calibration_module
from minewater.identification.uncertainty import hazard_evidence
from minewater.identification.uncertainty.calibration import Calibration, calibrate_rules
from minewater.identification.uncertainty.hazard_evidence import (
    CALIBRATION_FRACTIONS,
    TEST_MIXTURE_COUNT,
    calibrate_hazard,
)
from minewater.identification.validation.holdout import TemporalValidation
from minewater.mixing.end_members import EndMembers
from minewater.mixing.mass_balance import AnalyteColumns
from minewater.mixing.model import SourceScores

HAZARD = 1


def calibrate_sites(
    hazard_sites, other_sites, can_exclude=True, likeliest_rows=(), score_function=None, folds=None, tracer=None
):
    """Return the calibration of a ledger with these site numbers, and the first tracer in each scoring call.

    By default that is 1 in the hazardous source and 0 in the other, so in a mixture it is the true fraction. The
    second is not measured in the samples to calibrate for. The ledger has the rows in reverse order.
    """
    classes = np.repeat([HAZARD, 0], [len(hazard_sites), len(other_sites)])
    values = np.column_stack([classes if tracer is None else tracer, classes]).astype(float)
    sites, ledger_rows = np.array([*hazard_sites, *other_sites]), np.arange(len(classes))[::-1]
    members = EndMembers(
        AnalyteColumns(("a", "b"), np.zeros(2), {}), values, values >= 0, classes, sites, ledger_rows, 2
    )
    scored_tracers = []

    def score_sources(mixtures):
        assert np.isnan(mixtures[:, 1]).all()
        scored_tracers.append(fractions := mixtures[:, 0])
        logits = score_function(fractions) if score_function else 8 * fractions - 8
        log_ratios = np.select([fractions >= 0.5, fractions > 0], [2.0, 50.0], -2.0)
        return SourceScores(*(np.column_stack([0 * logits, score]) for score in (expit(logits), log_ratios)), None)

    test_masks = [np.isin(sites, fold) for fold in folds] if folds else members.split_folds()
    fold_models = [
        (mask, SimpleNamespace(end_members=members[~mask], score_sources=score_sources)) for mask in test_masks
    ]
    model = SimpleNamespace(end_members=members, fold_models=fold_models)
    is_likeliest = np.isin(np.arange(len(classes)), likeliest_rows)
    return calibrate_hazard(model, HAZARD, np.array([True, False]), is_likeliest, can_exclude, 0.1), scored_tracers


def test_exact_scores_give_the_true_fraction_as_the_bound():
    """The score is not linear in the fraction, so the bound is exact only where there are test mixtures."""

    def score_function(fractions):
        return 8 * np.sqrt(fractions) - 9

    calibration, _ = calibrate_sites(range(4), range(4, 10), score_function=score_function)
    fractions = np.array([0.1, 0.25, 0.5, 0.75, 1])
    assert calibration.limits.compute_upper_bounds(expit(score_function(fractions)), 0.95) == approx(
        fractions, abs=1e-4
    )


def test_ratio_compares_at_least_half_with_none_and_is_limited_by_the_site_counts():
    """With 4 and 6 sites, smoothing gives odds of 2 × 4 + 3, and the limits are 1 / 11 and 2 × 6 + 3."""
    calibration, _ = calibrate_sites([0, 0, 1, 2, 3], [4, 4, 5, 6, 7, 8, 9])
    assert calibration.compute_ratios(np.array([-9.0, 0, 2, 9])) == approx([1 / 11, 1, 11, 15])


@pytest.mark.parametrize(
    ("hazard_sites", "other_sites", "options", "expected"),
    [
        (range(3), [3, 4], {}, True),
        (range(2), [3, 4], {}, False),
        (range(3), [3], {}, False),
        (range(3), [3, 4], {"can_exclude": False}, False),
        (range(3), [3, 4], {"folds": [[0, 1, 2], [3], [4]]}, False),
        (range(3), [3, 4], {"folds": [[0, 3, 4], [1], [2]]}, False),
        (range(3), [3, 4], {"folds": [[0, 1, 3], [2, 4]]}, True),
    ],
    ids=["three-sites", "two-sites", "one-other-site", "repeated-samples", "one-fold", "two-scored", "two-folds"],
)
def test_bound_needs_three_scored_sites_of_the_source_and_two_of_others(hazard_sites, other_sites, options, expected):
    calibration, _ = calibrate_sites(hazard_sites, other_sites, **options)
    assert calibration.compute_upper_bounds(expit(np.array([-6.4])), 0.95) == approx(
        [0.2 if expected else 1], abs=0.011
    )
    assert np.isnan(calibration.compute_ratios(np.zeros(1))).tolist() == [not expected]


def test_test_mixtures_are_divided_among_the_folds_by_their_sites_of_the_source():
    _, scored_tracers = calibrate_sites(range(3), [3, 4], folds=[[0, 1, 3], [2, 4]])
    first_count, second_count = map(len, scored_tracers[2:])
    assert first_count == 2 * second_count
    assert first_count + second_count == TEST_MIXTURE_COUNT * len(CALIBRATION_FRACTIONS)


def test_test_mixtures_contain_only_the_sites_of_their_fold():
    _, scored_tracers = calibrate_sites(range(3), [3, 4], folds=[[0, 1, 3], [2, 4]], tracer=[0, 0, 1, 0, 1])
    assert [np.unique(tracers.round(9)).tolist() for tracers in scored_tracers[2:]] == [[0], [1]]


def test_mean_fractions_of_exactly_0_and_1_still_give_bounds():
    calibration, _ = calibrate_sites(range(3), [3, 4], score_function=lambda fractions: 4000 * (fractions - 0.5))
    assert calibration.compute_upper_bounds(np.array([0.5]), 0.95) == approx([0.5], abs=0.011)


def test_variance_between_sites_has_one_degree_of_freedom_fewer_than_their_number():
    """A fold's scores are offset by its number, so the three sites' scores have a standard deviation of 1."""
    offsets = iter([0] * 5 + [-1, 0, 1])
    calibration, _ = calibrate_sites(range(3), range(3, 10), score_function=lambda fractions: fractions + next(offsets))
    margin = stats.t.ppf(0.95, 2) * np.sqrt(1 + 1 / 3)
    assert calibration.limits.compute_upper_bounds(expit(np.array([0.5 - margin])), 0.95) == approx([0.5])


def test_held_out_samples_weight_each_site_of_each_source_equally():
    calibration, _ = calibrate_sites([0, 0, 1], [1, 1, 1, 1, 2], likeliest_rows=[7, 0])
    held_out = calibration.held_out
    assert held_out.is_source.tolist() == [True] * 3 + [False] * 5
    assert held_out.weights.tolist() == [0.5, 0.5, 1, 0.25, 0.25, 0.25, 0.25, 1]
    assert np.flatnonzero(held_out.is_likeliest).tolist() == [0, 7]
    assert held_out.log_ratios.tolist() == [2] * 3 + [-2] * 5
    assert held_out.mean_fractions == approx([0.5] * 3 + [expit(-8)] * 5)


@pytest.mark.parametrize(
    ("hazard_sites", "other_sites", "expected"),
    [([0], [1, 2], [False] * 2), ([0, 1], [2], [True] * 2)],
    ids=["one-site-of-source", "one-other-site"],
)
def test_site_is_not_scored_by_a_model_that_lacks_the_source_or_every_other(hazard_sites, other_sites, expected):
    assert calibrate_sites(hazard_sites, other_sites)[0].held_out.is_source.tolist() == expected


@pytest.mark.parametrize(("row_count", "expected"), [(4, 4), (5, 3), (9, 3)])
def test_large_fold_is_subsampled_evenly(monkeypatch, row_count, expected):
    monkeypatch.setattr(hazard_evidence, "MAX_HELD_OUT_SAMPLES", 4)
    _, scored_tracers = calibrate_sites([0, 1], [2] * row_count + [3])
    assert list(map(len, scored_tracers[:4])) == [1, 1, expected, 1]


# By row: the true source, the beliefs in A and B by chemistry, and the belief in A with the location.
RULE_ROWS = [("A", 0.7, 0.2, 1), ("A", 0.3, 0.6, 1), ("B", 0.1, 0.9, 0), ("B", 0.0, 0.5, 0), ("B", 0.6, 0.4, 1)]


def fit_stub_rules(ledger, _method, _seed):
    """Return rules that read their beliefs from the samples. Their first layer always predicts B."""

    def infer_beliefs(samples):
        assert set(samples.ids.tolist()).isdisjoint(ledger.samples.ids.tolist())
        beliefs = np.column_stack([samples.estimate("Sr"), samples.estimate("Br")])
        with_location = np.column_stack([samples.estimate("Li"), 1 - samples.estimate("Li")])
        return SimpleNamespace(combined=with_location, by_chemistry=SimpleNamespace(combined=beliefs, features=beliefs))

    return SimpleNamespace(
        sources=("A", "B"),
        sample_rules=None,
        infer_beliefs=infer_beliefs,
        compute_layer_beliefs=lambda beliefs: [0 * beliefs + [0, 1], beliefs * [9, 1]],
    )


@pytest.mark.parametrize(("weights", "spatial_accuracy"), [([0, 3], 0.8), ([0], None), ([], None)], ids=str)
def test_rules_are_calibrated_on_held_out_sites_in_the_order_of_their_sources(monkeypatch, weights, spatial_accuracy):
    monkeypatch.setattr(calibration_module, "fit_rules", fit_stub_rules)
    monkeypatch.setattr(calibration_module, "run_temporal_validation", lambda *_: None)
    monkeypatch.setattr(calibration_module, "compute_novelty", lambda _rules, features: np.ones(len(features)))
    sources, *columns = zip(*RULE_ROWS, strict=True)
    samples = replace(
        build_samples(**dict(zip(("Sr", "Br", "Li"), columns, strict=True))), sources=build_texts(sources)
    )
    rules = SimpleNamespace(
        sources=("B", "A"),
        method="default",
        chain=SimpleNamespace(layers=[None] * 3),
        location_antecedents=[SimpleNamespace(weight=weight) for weight in weights],
    )
    calibration = calibrate_rules(Ledger(samples, (), np.arange(5), np.arange(5), None, None), rules, 0)
    assert (calibration.classes.tolist(), calibration.predicted.tolist()) == ([1, 1, 0, 0, 0], [1, 0, 0, 0, 1])
    assert calibration.scores == approx([0.8, 0.4, 0.9, 1, 0.4])  # 1 minus the belief in the wrong source
    assert calibration.layer_accuracy == approx([0.6, 0.8, 0.8])  # the folds' chains end after two layers
    assert (calibration.spatial_accuracy, calibration.novelty_threshold) == (spatial_accuracy, 1)


def build_calibration(sites, groups, temporal_validation=None):
    classes, predicted = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    return Calibration(
        classes, np.array(sites), np.array(groups), predicted, np.ones(4), np.ones(1), 1, temporal_validation, None
    )


def test_accuracy_is_by_sample_and_its_interval_by_site():
    calibration = build_calibration([0, 0, 1, 2], [0, 0, 1, 2])
    assert (calibration.accuracy, calibration.site_count, calibration.has_split_sites) == (0.75, 3, False)
    assert [calibration.count_sites(source) for source in range(2)] == [2, 1]
    assert build_calibration([0, 0, 0, 1], range(4)).has_split_sites
    expected = tuple(stats.binomtest(3, 4).proportion_ci(method="wilson"))
    assert build_calibration(range(4), range(4)).accuracy_interval == approx(expected, abs=1e-4)


def test_temporal_validation_is_reported_as_degraded_only_if_significantly_lower():
    lower, similar = TemporalValidation(0.4, 100, "2020-01-01"), TemporalValidation(0.7, 100, "2020-01-01")
    calibrations = [build_calibration(range(4), range(4), validation) for validation in (lower, similar, None)]
    assert [calibration.degraded_temporal_validation for calibration in calibrations] == [lower, None, None]


def test_calibration_rejects_columns_of_unequal_length():
    with pytest.raises(ValueError, match="equal lengths"):
        build_calibration(range(3), range(4))
