"""Calibration of hazard bounds, likelihood ratios and false alarms, on simulated data only."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    GOAF,
    INTERMEDIATE_LIMESTONE,
    IONS,
    ORDOVICIAN,
    SANDSTONE,
    SEA_WATER,
    identify_sample,
    make_spatial_ledger,
)
from scipy import stats
from sklearn.linear_model import LogisticRegression

from minewater import SourceClassifier, read_samples
from minewater.identification.classification import classify_samples
from minewater.identification.uncertainty.hazard_assessment import assess_hazards
from minewater.identification.uncertainty.hazard_evidence import (
    CALIBRATION_FRACTIONS,
    FALSE_ALARM_RATE,
    PredictionLimits,
    compute_indication_threshold,
    fit_prediction_limits,
    fit_ratio_calibration,
)
from minewater.jobs.simulation import SOURCES, simulate_mine


@pytest.fixture(scope="module")
def unseen_compositions():
    """Major-ion concentrations at unseen sites, by source."""
    names = {key: key for key in SOURCES}
    frames = [read_samples(simulate_mine(names, seed).ledger).to_frame() for seed in range(4)]
    return {key: np.vstack([frame.loc[frame["source"] == key, IONS] for frame in frames]) for key in SOURCES}


@pytest.fixture(scope="module")
def classifier(ledger):
    return SourceClassifier().fit(ledger, ledger.sources)


def simulate_mixtures(unseen_compositions, key, fraction):
    rng = np.random.default_rng(0)
    background = np.vstack([compositions for name, compositions in unseen_compositions.items() if name != key])
    return fraction * rng.choice(unseen_compositions[key], 200) + (1 - fraction) * rng.choice(background, 200)


def fit_classifier(site_counts, centres, noise=0.15, seed=0, **extra_columns):
    """Return a classifier of the sources "hazard" and "other", with log-normal `noise` around `centres`."""
    values = np.repeat(centres, site_counts, axis=0) * np.random.default_rng(seed).lognormal(
        0, noise, (sum(site_counts), 6)
    )
    frame = pd.DataFrame(values, columns=IONS).assign(**extra_columns)
    labels = np.repeat(["hazard", "other"], site_counts)
    return SourceClassifier(hazardous="hazard", inputs=list(extra_columns)).fit(frame, labels)


def list_hazards(classifier, values, source="hazard", **extra_columns):
    frame = pd.DataFrame(values, columns=IONS).assign(**extra_columns)
    return [verdict.hazards[source] for verdict in classifier.verdicts(frame)]


@pytest.mark.parametrize(("source", "key"), [("Goaf water", "goaf"), ("Ordovician limestone", "ordovician")])
@pytest.mark.parametrize(("fraction", "dilution_factor"), [(1, 1), (0.7, 1), (0.5, 1), (0.25, 1), (1, 0.3)])
def test_upper_bound_covers_mixtures_and_dilutions_at_unseen_sites(
    classifier, unseen_compositions, source, key, fraction, dilution_factor
):
    hazards = list_hazards(classifier, dilution_factor * simulate_mixtures(unseen_compositions, key, fraction), source)
    # The 95% coverage is marginal over ledgers. With 20 sites per source, one ledger can be several points lower.
    assert np.mean([hazard.share_high >= min(fraction, 0.9) for hazard in hazards]) >= 0.87


def test_distinct_source_is_excluded_from_background_and_indicated_in_mixtures(classifier, unseen_compositions):
    background, mixtures = (
        list_hazards(classifier, simulate_mixtures(unseen_compositions, "goaf", fraction), "Goaf water")
        for fraction in (0, 0.5)
    )
    assert np.mean([hazard.level == "unlikely" for hazard in background]) > 0.9
    assert np.mean([hazard.level == "indicated" for hazard in mixtures]) > 0.75


def test_small_ledger_excludes_a_dissimilar_source():
    own, other = list_hazards(fit_classifier([5, 12], [ORDOVICIAN, SANDSTONE]), [ORDOVICIAN, SANDSTONE])
    assert (own.level, other.level) == ("indicated", "unlikely")
    assert other.likelihood_ratio < 1 / 3 < 3 < own.likelihood_ratio
    assert (own.record.source_sites, own.record.other_sites) == (5, 12)
    assert (other.record.source_sites_at_level, own.record.source_sites_at_level) == (0, 5)


@pytest.mark.parametrize("site_count", [1, 2])
def test_source_with_one_or_two_sites_is_indicated_but_never_excluded(site_count):
    own, other = list_hazards(fit_classifier([site_count, 15], [GOAF, SANDSTONE], noise=0.05), [GOAF, SANDSTONE])
    assert (own.level, other.level, other.share_high, other.likelihood_ratio) == ("indicated", "possible", 1, None)
    assert (other.limit.code, other.limit.values["sites"]) == ("evidence.too_few_sites", site_count)


def test_commonest_source_is_not_indicated_without_evidence():
    """Both sources have the same distribution, so the hazardous one is usually the most likely by its count alone."""
    waters = ORDOVICIAN * np.random.default_rng(9).lognormal(0, 0.1, (100, 6))
    classifiers = [fit_classifier([60, 20], [ORDOVICIAN] * 2, 0.1, seed) for seed in range(3)]
    hazards = [hazard for classifier in classifiers for hazard in list_hazards(classifier, waters)]
    assert np.mean(classifiers[0].predict(pd.DataFrame(waters, columns=IONS)) == "hazard") > 0.7
    assert np.mean([hazard.level == "indicated" for hazard in hazards]) < 1.5 * FALSE_ALARM_RATE
    assert np.mean([hazard.level == "unlikely" for hazard in hazards]) < 0.05
    assert np.mean([hazard.direction == "neutral" for hazard in hazards]) > 0.75


def test_repeated_samples_of_a_site_do_not_count_as_evidence():
    """Labels are independent of the chemistry, so only site leakage could make the ratios informative."""
    rng = np.random.default_rng(0)
    values = np.repeat(ORDOVICIAN * rng.lognormal(0, 0.1, (20, 6)), 3, axis=0) * rng.lognormal(0, 0.005, (60, 6))
    sites = np.repeat(np.arange(20), 3)
    classifier = SourceClassifier(hazardous="a").fit(
        pd.DataFrame(values, columns=IONS), np.where(sites % 2, "a", "b"), sites
    )
    ratios = np.array([hazard.likelihood_ratio or 1 for hazard in list_hazards(classifier, values, "a")])
    assert np.abs(np.log(ratios)).mean() < np.log(2)


def test_tracer_decides_between_sources_with_the_same_ions():
    d18O = np.repeat([-10, -6], 15) + np.random.default_rng(1).normal(0, 0.15, 30)
    classifier = fit_classifier([15, 15], [ORDOVICIAN] * 2, 0.05, d18O=d18O)
    tracer_values = [-10, -8.8, -6, np.nan, 10]
    pure, mixed, absent, unmeasured, sign_error = list_hazards(classifier, [ORDOVICIAN] * 5, d18O=tracer_values)
    assert (pure.level, mixed.level, absent.level) == ("indicated", "indicated", "unlikely")
    assert 0.7 <= mixed.share_high < 0.95
    assert (unmeasured.level, unmeasured.direction) == ("possible", "neutral")
    assert (sign_error.level, sign_error.likelihood_ratio) == ("possible", unmeasured.likelihood_ratio)


def test_limit_names_the_overlapping_source_and_a_tracer_that_separates_them():
    ledger = make_spatial_ledger(is_informative=False)
    classifier = SourceClassifier(hazardous="Deep").fit(ledger, ledger.sources)
    limits = [verdict.hazards["Deep"].limit for verdict in classifier.verdicts(ledger[ledger.sources == "Shallow"])]
    advice = next(limit for limit in limits if limit and limit.code == "evidence.overlap_with_tracer")
    assert (advice.values["other"], advice.values["analytes"]) == ("Shallow", ["Sr"])


def test_limit_asks_for_sites_where_only_their_number_prevents_exclusion():
    classifier = fit_classifier([4, 6], [ORDOVICIAN, SANDSTONE], noise=0.35)
    fractions = np.linspace(0, 0.5, 26)[:, None]
    hazards = list_hazards(classifier, fractions * ORDOVICIAN + (1 - fractions) * SANDSTONE)
    assert "evidence.more_sites" in {hazard.limit.code for hazard in hazards if hazard.limit}


def test_water_unlike_any_mixture_has_no_ratio(training):
    hazards = identify_sample(training, SEA_WATER).hazards.values()
    assert {(hazard.level, hazard.share_high, hazard.likelihood_ratio) for hazard in hazards} == {("possible", 1, None)}


def test_limits_of_one_value_per_site_are_the_normal_prediction_interval():
    values = np.array([1.2, 0.4, 2.0, 1.5, 0.9])
    limits = fit_prediction_limits(np.tile(values, (len(CALIBRATION_FRACTIONS), 1)), np.arange(5), 30)
    assert limits.stds == pytest.approx(values.std(ddof=1) * np.sqrt(1 + 1 / 5))
    assert limits.degrees_of_freedom == pytest.approx(4)


def test_upper_bound_is_the_largest_fraction_that_is_not_rejected():
    ones = np.ones(len(CALIBRATION_FRACTIONS))
    limits = PredictionLimits(4 * CALIBRATION_FRACTIONS, ones / 2, 4 * ones, ones / 2)
    bounds = limits.compute_upper_bounds(np.array([0.5, 1e-4, 0.9999, np.nan]), 0.95)
    assert bounds == pytest.approx([stats.t.ppf(0.95, 4) / 8, 0.1, 1, 1])
    assert limits.compute_upper_bounds(np.array([0.5]), 0.95, many_sites=True) == pytest.approx(
        stats.norm.ppf(0.95) / 8
    )
    falling = PredictionLimits(np.array([-3, -2, 1, 2, 3, -1.0]), 0 * ones, ones, ones)
    assert falling.compute_upper_bounds(np.array([0.5]), 0.95) == pytest.approx(1)


@pytest.mark.parametrize("site_count", [3, 8, 9, 40])
def test_false_alarm_rate_is_at_most_one_in_ten_for_any_number_of_sites(site_count):
    ledgers = np.random.default_rng(0).normal(size=(1000, site_count))
    thresholds = [
        compute_indication_threshold(scores, np.ones(site_count), np.ones(site_count, bool), FALSE_ALARM_RATE)
        for scores in ledgers
    ]
    assert 0.05 < stats.norm.sf(thresholds).mean() < 0.11


def test_ratio_calibration_matches_scikit_learn_and_the_normal_likelihood_ratio():
    rng = np.random.default_rng(0)
    own, other = rng.normal(1, 1, 9000), rng.normal(-1, 1, 3000)
    calibration = fit_ratio_calibration(own, other, 10**6, 10**6)
    expected = LogisticRegression(alpha=0, class_weight="balanced").fit(
        np.r_[own, other][:, None], np.repeat([1, 0], [9000, 3000])
    )
    assert (calibration.intercept, calibration.slope) == pytest.approx(
        (*expected.intercept_, *expected.coef_[0]), abs=0.01
    )
    assert calibration.slope == pytest.approx(2, abs=0.1)


def test_ratio_is_limited_by_the_site_counts_and_never_reversed():
    scores = np.linspace(5, 6, 50)
    assert fit_ratio_calibration(scores, -scores, 4, 10).compute_ratios(np.array([-99.0, 99])) == pytest.approx(
        [1 / 11, 23]
    )
    assert fit_ratio_calibration(-scores, scores, 4, 10).compute_ratios(np.array([-99.0, 99])).tolist() == [1, 1]


def test_false_alarm_rate_is_shared_among_the_hazardous_sources():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(ORDOVICIAN * rng.lognormal(0, 0.1, (160, 6)), columns=IONS)
    classifier = SourceClassifier(hazardous=list("abc")).fit(frame, np.tile(list("abcd"), 40))
    calibrations = classify_samples(classifier.model_, read_samples(frame[:1])).assessment.calibrations
    assert sum(calibration.false_alarm_rate for calibration in calibrations.values()) == pytest.approx(FALSE_ALARM_RATE)


def test_weak_odds_indicate_only_the_source_that_the_rules_favour():
    model = fit_classifier([30, 30], [ORDOVICIAN, INTERMEDIATE_LIMESTONE], noise=0.25).model_
    source = model.sources.index("hazard")
    waters = ORDOVICIAN * np.random.default_rng(1).lognormal(0, 0.25, (200, 6))
    favoured, other = (
        assess_hazards(model, waters, False, 0.95, likeliest_sources=np.full(200, index))
        for index in (source, 1 - source)
    )
    is_weak = favoured.likelihood_ratios[:, source] < 3
    assert favoured.is_indicated[is_weak, source].any()
    assert not other.is_indicated[is_weak, source].any()
