"""Abstention from classification: the reported reason and the likely transcription error."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    GOAF,
    INTERMEDIATE_LIMESTONE,
    IONS,
    ORDOVICIAN,
    SANDSTONE,
    SEA_WATER,
    format_csv,
    identify_sample,
    make_samples,
    read_csv_text,
)
from messages import list_codes
from stub_models import replace_ions

from minewater import Finding
from minewater.chemistry.ions import MG_PER_MEQ
from minewater.identification.uncertainty.abstention import evaluate_abstention
from minewater.jobs.identify import identify_samples, open_ledger, train_from_ledger, wrap_loaded_model

BALANCE_CORRECTION_CODES = {"slip.tenth", "slip.tenfold", "slip.hundredth", "slip.hundredfold", "slip.swapped"}
BALANCE_CODES = {"verdict.unbalanced", *BALANCE_CORRECTION_CODES}


def make_decimal_error(code, feature, value):
    return Finding(code, {"feature": feature, "value": pytest.approx(value)})


def make_unit_error(unit):
    return Finding("slip.unit", {"unit": unit})


def list_abstention_codes(training, ions):
    verdict = identify_sample(training, ions)
    assert (verdict.source is None) == bool(verdict.no_verdict)
    return list_codes(verdict.no_verdict)


@pytest.mark.parametrize("ions", [["", "", "", 60, "", ""], ["", 190, "", "", 696, ""]])
def test_one_or_two_ions_are_insufficient(training, ions):
    assert list_abstention_codes(training, ions) == ["verdict.too_little"]
    assert not identify_sample(training, ions).unknown


def test_row_without_ions_does_not_affect_other_rows(training):
    result = identify_samples(make_samples(GOAF, [""] * 6), training)
    assert [result.get_source(0), result.get_source(1)] == ["Goaf water", None]


def test_failed_balance_invalidates_analysis_only_if_imputations_disagree(training):
    samples = make_samples(replace_ions(GOAF, SO4=1000))
    inference = training.model.rules.infer_beliefs(samples)
    assert 10 < abs(inference.imputation.balance[0]) < 20
    for uncertainty, expected_invalid in ((0.0, False), (0.9, True)):
        abstention = evaluate_abstention(
            training.model, samples, replace(inference, uncertainty=np.array([uncertainty]))
        )
        assert abstention.is_invalid.tolist() == [expected_invalid]


def test_disagreeing_imputations_cause_abstention(training):
    assert "verdict.disputed" in list_abstention_codes(training, replace_ions(INTERMEDIATE_LIMESTONE, Na="<150"))


@pytest.mark.parametrize("ions", [SEA_WATER, [60, 900, 400, 30, 3800, 20], [2.3, 2, 0.6, 1.8, 2.4, 9.2]])
def test_novel_water_is_unknown_without_transcription_error(training, ions):
    assert list_abstention_codes(training, ions) == ["verdict.unknown"]
    assert identify_sample(training, ions).unknown


def test_novel_ion_pattern_is_unknown_with_all_ions_in_range(training):
    ions = [15, 22, 130, 125, 60, 480]
    verdict = identify_sample(training, ions)
    assert verdict.unknown
    assert "sample.outside" not in list_codes(verdict.cautions)


def test_single_extreme_ion_makes_sample_unknown(training):
    result = identify_samples(make_samples(replace_ions(GOAF, Cl=2), replace_ions(GOAF, Cl=6)), training)
    assert result.verdicts.abstention.novelty[0] < training.model.calibration.novelty_threshold
    assert result.verdicts.abstention.is_novel.tolist() == [True, False]


@pytest.mark.parametrize(
    ("ions", "expected"),
    [
        (replace_ions(SANDSTONE, Na=2180), [make_decimal_error("slip.tenth", "Na+K", 218)]),
        (replace_ions(ORDOVICIAN, Na=300), [make_decimal_error("slip.tenth", "Na+K", 30)]),
        (replace_ions(GOAF, SO4=69.6), [make_decimal_error("slip.tenfold", "SO4", 696)]),
        (replace_ions(GOAF, Mg=7.3), [make_decimal_error("slip.tenfold", "Mg", 73)]),
        (replace_ions(GOAF, Cl=5000), [make_decimal_error("slip.hundredth", "Cl", 50)]),
        (replace_ions(GOAF, Ca=1.9), [make_decimal_error("slip.hundredfold", "Ca", 190)]),
        (replace_ions(ORDOVICIAN, Ca=28, Mg=100), [Finding("slip.swapped", {"first": "Ca", "second": "Mg"})]),
        (np.array(ORDOVICIAN) / MG_PER_MEQ, [make_unit_error("meq/L")]),
        (np.array(GOAF) / MG_PER_MEQ / [1, 2, 2, 1, 2, 1], [make_unit_error("mmol/L")]),
        (np.array(GOAF) / 1000, [make_unit_error("g/L")]),
        (np.array(GOAF) * 100, []),
        (np.array(GOAF) * 1000, [make_unit_error("µg/L")]),
        (replace_ions(np.array(GOAF) / MG_PER_MEQ, Na=""), [make_unit_error("meq/L")]),
    ],
)
def test_most_likely_transcription_error_is_reported_first(training, ions, expected):
    verdict = identify_sample(training, ions)
    assert verdict.source is None
    assert [reason for reason in verdict.no_verdict if reason.code.startswith("slip.")][:1] == expected


def test_percent_row_among_concentrations_is_reported_as_unit_error(training):
    verdicts = identify_samples(make_samples(GOAF, [26, 45, 29, 7, 69, 24], [2180, *SANDSTONE[1:]]), training).verdicts
    assert [verdicts[row].no_verdict[-1:] for row in range(3)] == [
        (),
        (make_unit_error("meq%"),),
        (make_decimal_error("slip.tenth", "Na+K", 218),),
    ]


def test_transcription_error_suppresses_range_warnings(training):
    assert identify_sample(training, replace_ions(SANDSTONE, Na=2180)).cautions == ()


def test_moderate_imbalance_warns_and_severe_imbalance_abstains(training):
    def scale_cations(balance):
        return np.array(GOAF) * np.repeat([(100 + balance) / (100 - balance), 1], 3)

    moderate_verdict = identify_sample(training, scale_cations(13))
    assert moderate_verdict.source == "Goaf water"
    assert moderate_verdict.cautions[0] == Finding("sample.unbalanced", {"balance": pytest.approx(12.9, abs=0.05)})
    severe_verdict = identify_sample(training, scale_cations(-22))
    assert severe_verdict.no_verdict[0] == Finding("verdict.unbalanced", {"balance": pytest.approx(-22, abs=0.5)})
    assert {"sample.unbalanced", "sample.estimated"}.isdisjoint(list_codes(severe_verdict.cautions))


def test_imbalance_is_reported_when_missing_ion_cannot_explain_it(training):
    assert "verdict.unbalanced" in list_abstention_codes(training, replace_ions(SANDSTONE, Na="", Ca=420))


def test_imbalance_common_to_ledger_is_accepted(ledger):
    frame = ledger.to_frame()
    scale_factors = np.repeat([0.6, 1], 3)  # simulates an unmeasured cation
    frame[IONS] *= scale_factors
    training = train_from_ledger(open_ledger(read_csv_text(format_csv([frame.columns, *frame.to_numpy()]))))
    assert identify_sample(training, np.array(GOAF) * scale_factors).source == "Goaf water"


def test_novelty_is_not_assessed_with_too_few_ions(training):
    strict_model = replace(training.model, calibration=replace(training.model.calibration, novelty_threshold=0.01))
    result = identify_samples(make_samples(["", 22, "", 125, "", ""]), wrap_loaded_model(strict_model))
    assert result.verdicts.abstention.novelty[0] > 0.01
    assert list_codes(result.verdicts[0].no_verdict) == ["verdict.too_little"]


def test_only_imbalance_or_transcription_error_invalidates_analysis(training):
    rows = [
        replace_ions(INTERMEDIATE_LIMESTONE, Na="<150"),
        SEA_WATER,
        np.array(GOAF) / 1000,
        replace_ions(SANDSTONE, Na=2180),
    ]
    verdicts = identify_samples(make_samples(*rows), training).verdicts
    assert verdicts.abstention.is_invalid.tolist() == [False, False, True, True]
    assert BALANCE_CODES.isdisjoint(list_codes(verdicts[2].no_verdict))


def test_corrections_exclude_extreme_values_and_are_limited_to_two(training):
    assert BALANCE_CORRECTION_CODES.isdisjoint(
        list_abstention_codes(training, replace_ions(SANDSTONE, Na=2180, Cl=0.5, SO4=224))
    )
    assert (
        sum(code in BALANCE_CODES for code in list_abstention_codes(training, replace_ions(ORDOVICIAN, Ca=28, Mg=100)))
        <= 3
    )


@pytest.mark.parametrize(("ions", "expected"), [([26, 45, 27.5, 7, 69, 24], True), ([26, 45, 31.5, 7, 69, 24], False)])
def test_percent_detection_requires_cations_and_anions_to_sum_to_100(training, ions, expected):
    assert (
        make_unit_error("meq%") in identify_samples(make_samples(ions, GOAF), training).verdicts[0].no_verdict
    ) == expected
