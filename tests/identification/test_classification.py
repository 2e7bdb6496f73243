from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    GOAF,
    IONS,
    ORDOVICIAN,
    SANDSTONE,
    SEA_WATER,
    format_csv,
    identify_sample,
    make_samples,
    read_csv_text,
)

from minewater import read_samples
from minewater.core.diagnostics import Translator
from minewater.identification.classification import classify_samples
from minewater.jobs.identify import identify_samples, open_ledger, train_from_ledger, wrap_loaded_model
from minewater.jobs.simulation import SOURCES, simulate_mine

HAZARDOUS_SOURCES = {"Goaf water", "Ordovician limestone"}
TAIYUAN_LIKE_MIXTURE = [96.4, 72.0, 21.9, 64.6, 176.4, 252.9]


def get_level_and_bound(hazard):
    return hazard.level, hazard.share_high


def replace_calibration_scores(training, score, hazardous=None):
    """Return `training` with every held-out conformity score set to `score`."""
    calibration = training.model.calibration
    scores = np.full_like(calibration.scores, score)
    return wrap_loaded_model(replace(training.model, calibration=replace(calibration, scores=scores)), hazardous)


@pytest.fixture(scope="module")
def unseen_ledgers():
    """Three ledgers of unseen sites from the same simulated mine."""
    names = {key: Translator()(f"demo.{key}") for key in SOURCES}
    return [read_samples(simulate_mine(names, seed).ledger) for seed in range(3)]


def test_pure_hazardous_water_is_indicated_with_upper_bound_one(training):
    verdict = identify_sample(training, GOAF)
    assert (verdict.sample, verdict.source, verdict.candidates) == ("W", "Goaf water", {"Goaf water": "likeliest"})
    assert get_level_and_bound(verdict.hazards["Goaf water"]) == ("indicated", 1.0)
    assert (verdict.unknown, verdict.no_verdict, verdict.signs, verdict.cautions) == (False, (), (), ())


def test_unlikely_hazard_has_nonzero_upper_bound(training):
    verdict = identify_sample(training, SANDSTONE)
    assert list(verdict.candidates) == ["Roof sandstone"]
    assert set(verdict.hazards) == HAZARDOUS_SOURCES
    for hazard in verdict.hazards.values():
        assert hazard.level == "unlikely"
        assert 0.1 <= hazard.share_high < 0.3
        assert hazard.share_high == round(hazard.share_high, 2)


def test_hazardous_sources_are_ordered_first_by_level(training):
    verdict = identify_sample(training, TAIYUAN_LIKE_MIXTURE)
    assert list(verdict.candidates) == ["Ordovician limestone", "Taiyuan limestone"]
    assert verdict.hazards["Ordovician limestone"].level == "possible"
    diluted = identify_sample(training, 0.3 * np.array(GOAF))
    assert list(diluted.hazards) == ["Goaf water", "Ordovician limestone"]


def test_mixture_resembling_third_source_keeps_hazardous_candidate(training):
    verdict = identify_sample(training, TAIYUAN_LIKE_MIXTURE)
    assert verdict.source == "Taiyuan limestone"
    assert verdict.candidates["Ordovician limestone"] == "may_be_main"
    assert verdict.hazards["Ordovician limestone"].level == "possible"
    assert 0.5 <= verdict.hazards["Ordovician limestone"].share_high < 1


def test_diluted_goaf_water_is_indicated_despite_misclassification(training):
    verdict = identify_sample(training, 0.3 * np.array(GOAF))
    assert verdict.source != "Goaf water"
    assert (verdict.candidates["Goaf water"], verdict.hazards["Goaf water"].level) == ("in_blend", "indicated")


@pytest.mark.parametrize(("fraction", "level"), [(0.1, "unlikely"), (0.2, "unlikely"), (0.35, "indicated")])
def test_minor_fraction_is_below_upper_bound_and_indicated_when_large(training, fraction, level):
    hazard = identify_sample(training, fraction * np.array(GOAF) + (1 - fraction) * np.array(SANDSTONE)).hazards[
        "Goaf water"
    ]
    assert hazard.level == level
    assert hazard.share_high > fraction


def test_novel_dilution_still_indicates_hazard(training):
    verdict = identify_sample(training, 0.2 * np.array(GOAF))
    assert (verdict.source, verdict.unknown) == (None, True)
    assert get_level_and_bound(verdict.hazards["Goaf water"]) == ("indicated", 1.0)


def test_levels_bounds_and_candidates_are_consistent(training, unseen_ledgers):
    verdicts = identify_samples(unseen_ledgers[0], training).verdicts
    for row in range(len(verdicts)):
        verdict = verdicts[row]
        for name, hazard in verdict.hazards.items():
            assert (hazard.level == "unlikely") == (name not in verdict.candidates)
            assert hazard.level == "indicated" or (hazard.level == "unlikely") == (hazard.share_high < 0.5)
        for level in ("indicated", "possible", "unlikely"):
            assert verdicts.has_hazard_level(level)[row] == any(
                hazard.level == level for hazard in verdict.hazards.values()
            )


def test_prediction_sets_cover_unseen_sites_with_low_abstention_rate(training, unseen_ledgers):
    results = [identify_samples(samples, wrap_loaded_model(training.model, [])) for samples in unseen_ledgers]
    covered = [
        source in result.get_candidates(row) for result in results for row, source in enumerate(result.samples.sources)
    ]
    assert np.mean(covered) >= 0.9
    assert np.mean([result.verdicts.is_abstained for result in results]) < 0.06
    assert np.mean([result.verdicts.candidates.sum(1) for result in results]) < 1.5


def test_prediction_sets_grow_with_confidence(training, ledger):
    low_confidence, default_confidence, high_confidence = (
        identify_samples(ledger, training, confidence).verdicts for confidence in (0.7, 0.9, 0.995)
    )
    assert (low_confidence.candidates <= default_confidence.candidates).all()
    assert (low_confidence.max_fractions <= default_confidence.max_fractions).all()
    assert (low_confidence.max_fractions < default_confidence.max_fractions).any()
    assert (default_confidence.candidates <= high_confidence.candidates).all()
    assert high_confidence.candidates[:, ~training.model.is_hazardous].all()


def test_source_with_one_third_belief_is_always_a_candidate(training, unseen_ledgers):
    verdicts = identify_samples(unseen_ledgers[0], replace_calibration_scores(training, 0.99, [])).verdicts
    beliefs = verdicts.inference.beliefs
    runner_up = (beliefs < beliefs.max(1, keepdims=True)) & ~verdicts.is_abstained[:, None]
    assert (beliefs[runner_up] > 1 / 3).any()
    assert np.array_equal(verdicts.candidates[runner_up], beliefs[runner_up] >= 1 / 3)


def test_hazardous_source_with_one_tenth_belief_is_always_a_candidate(training, unseen_ledgers):
    verdicts = identify_samples(unseen_ledgers[0], replace_calibration_scores(training, 0.99)).verdicts
    column = training.model.sources.index("Ordovician limestone")
    beliefs = verdicts.inference.beliefs[:, column]
    assert ((beliefs > 0.1) & (beliefs < 0.15)).any()
    for row in np.flatnonzero(~verdicts.is_abstained):
        is_belief_candidate = verdicts[row].candidates.get("Ordovician limestone") in (
            "belief",
            "likeliest",
            "in_blend",
        )
        assert (
            is_belief_candidate == (beliefs[row] >= 0.1)
            or verdicts[row].hazards["Ordovician limestone"].level == "indicated"
        )
        assert beliefs[row] < 0.1 or verdicts.max_fractions[row, column] >= 0.5


def test_low_calibration_scores_keep_all_candidates(training):
    assert len(identify_sample(replace_calibration_scores(training, 1e-9), SANDSTONE).candidates) == 4


@pytest.mark.parametrize(("hazardous", "min_site_count"), [([], 9), (["Goaf water"], 3)])
def test_source_with_too_few_sites_is_always_a_candidate(ledger, hazardous, min_site_count):
    def classify_with_site_count(site_count):
        selected_mask = (ledger.sources != "Goaf water") | np.isin(
            ledger.sites, [f"G{n + 1}" for n in range(site_count)]
        )
        return identify_sample(train_from_ledger(open_ledger(ledger[selected_mask], hazardous=hazardous)), SANDSTONE)

    assert "Goaf water" not in classify_with_site_count(min_site_count).candidates
    few_site_verdict = classify_with_site_count(min_site_count - 1)
    assert few_site_verdict.candidates == {"Goaf water": "too_few_sites", "Roof sandstone": "likeliest"}
    assert list(map(get_level_and_bound, few_site_verdict.hazards.values())) == [("possible", 1.0)] * len(hazardous)


@pytest.mark.parametrize(
    "ions", [SEA_WATER, ["", "", "", 60, "", ""], [2180, *SANDSTONE[1:]], [*GOAF[:4], 1400, GOAF[5]]]
)
def test_abstention_keeps_all_candidates(training, ions):
    verdict = identify_sample(training, ions)
    assert verdict.source is None
    assert verdict.candidates == dict.fromkeys(training.model.sources, "no_verdict")
    assert list(map(get_level_and_bound, verdict.hazards.values())) == [("possible", 1.0)] * 2


def test_hazard_indicator_adds_only_hazardous_candidates(training):
    verdict = identify_sample(training, SANDSTONE, H2S=8)
    assert verdict.candidates == {"Roof sandstone": "likeliest"} | dict.fromkeys(HAZARDOUS_SOURCES, "sign")
    assert list(map(get_level_and_bound, verdict.hazards.values())) == [("possible", 1.0)] * 2


def test_two_missing_ions_leave_fractions_unbounded(training):
    verdict = identify_sample(training, ["", "", *SANDSTONE[2:]])
    assert verdict.source == "Roof sandstone"
    assert list(map(get_level_and_bound, verdict.hazards.values())) == [("possible", 1.0)] * 2


def test_model_with_too_few_ions_leaves_fractions_unbounded(ledger):
    verdict = identify_sample(train_from_ledger(open_ledger(ledger, ["Ca", "SO4"])), SANDSTONE)
    assert verdict.candidates["Goaf water"] == "unbounded"
    assert get_level_and_bound(verdict.hazards["Goaf water"]) == ("possible", 1.0)


def test_upper_bound_covers_all_imputations_of_non_detect(training):
    def compute_upper_bound(sulfate):
        return identify_sample(training, [*SANDSTONE[:4], sulfate, SANDSTONE[5]]).hazards["Goaf water"].share_high

    assert compute_upper_bound("<260") >= compute_upper_bound(260) > compute_upper_bound(130)


def test_percent_input_is_assessed_by_its_proportions(training):
    percentages = [[78, 14, 8, 16, 23, 61], [26, 45, 29, 7, 69, 24]]
    verdicts = identify_samples(
        read_csv_text(format_csv([[f"{ion} meq%" for ion in IONS], *percentages])), training
    ).verdicts
    assert [verdicts[row].hazards["Goaf water"].level for row in (0, 1)] == ["possible", "indicated"]
    assert verdicts[0].candidates["Goaf water"] == "belief"  # the unassigned belief may belong to this source
    assert verdicts[0].hazards["Goaf water"].likelihood_ratio < 0.2


def test_samples_are_selected_by_urgency(training):
    verdicts = identify_samples(make_samples(SANDSTONE, TAIYUAN_LIKE_MIXTURE, SEA_WATER, ORDOVICIAN), training).verdicts
    assert [verdicts.select_priority_rows(count) for count in (1, 2, 3, 9)] == [[3], [2, 3], [1, 2, 3], [0, 1, 2, 3]]
    warm_samples = read_csv_text(format_csv([[*IONS, "水温"], [*SEA_WATER, 20], [*SANDSTONE, 48]]), "utf-8-sig")
    assert identify_samples(warm_samples, training).verdicts.select_priority_rows(1) == [1]


def test_upper_bound_is_rounded_up_at_default_confidence(training, unseen_ledgers):
    verdicts = classify_samples(training.model, unseen_ledgers[0])
    goaf = training.model.sources.index("Goaf water")
    limits = verdicts.assessment.calibrations[0, goaf].limits
    unrounded_bounds = limits.compute_upper_bounds(verdicts.assessment.mean_fractions[:, goaf], 0.95)
    rounding_errors = (verdicts.max_fractions[:, goaf] - unrounded_bounds)[~verdicts.candidates[:, goaf]]
    assert -1e-6 < rounding_errors.min() < rounding_errors.max() < 0.01
