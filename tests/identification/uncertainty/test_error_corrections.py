"""Each kind of transcription error is named with its correction. The waters are simulated."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, IONS, SANDSTONE
from stub_models import ION_FEATURES, build_model, build_samples, replace_ions

from minewater.brb.features import Feature
from minewater.chemistry.features import PERCENT_FEATURES
from minewater.identification.uncertainty.transcription_errors import find_decisive_errors, find_transcription_errors

MG_PER_MEQ = np.array([22.99, 20.04, 12.15, 35.45, 48.03, 61.02])
MG_PER_MMOL = MG_PER_MEQ * [1, 2, 2, 1, 2, 1]


def find_errors(water, model=None, finder=find_transcription_errors, ion_unit="mg/L", **tracers):
    """Return the errors of `water`, as the second of two samples."""
    model = model or build_model()
    samples = build_samples(
        SANDSTONE, water, ion_unit=ion_unit, **{key: [None, value] for key, value in tracers.items()}
    )
    errors = finder(model, samples, model.rules.infer_beliefs(samples), np.array([1]))
    return [(error.code, dict(error.values)) for error in errors.get(1, [])]


def make_decimal_error(code, ion, value):
    return f"slip.{code}", {"feature": ion, "value": pytest.approx(value)}


@pytest.mark.parametrize(
    ("unit", "mg_per_unit"),
    [("meq/L", MG_PER_MEQ), ("mmol/L", MG_PER_MMOL), ("g/L", 1000), ("µg/L", 0.001)],
    ids=["meq", "mmol", "g", "ug"],
)
def test_wrong_unit_is_named(unit, mg_per_unit):
    assert find_errors(np.array(GOAF) / mg_per_unit) == [("slip.unit", {"unit": unit})]


def test_wrong_unit_is_named_for_an_incomplete_analysis():
    assert find_errors(replace_ions(np.array(GOAF) / 1000, Na=None)) == [("slip.unit", {"unit": "g/L"})]


def test_unit_is_not_blamed_if_the_converted_analysis_fails_the_balance():
    assert find_errors(np.array(replace_ions(GOAF, SO4=1000)) / 1000) == []


@pytest.mark.parametrize(("threshold", "error_count"), [(0.05, 1), (0.048, 0)])
def test_balanced_analysis_has_an_error_only_if_its_correction_is_not_novel(threshold, error_count):
    """The two nearest samples are `GOAF` and 1.25 times it, so the novelty is sqrt(log10(1.25) / 10) / 2 = 0.049."""
    assert len(find_errors(np.array(GOAF) / 1000, build_model(novelty_threshold=threshold))) == error_count


@pytest.mark.parametrize(
    ("code", "factor"), [("tenth", 10), ("tenfold", 0.1), ("hundredth", 100), ("hundredfold", 0.01)]
)
def test_shifted_decimal_point_is_named_with_the_true_value(code, factor):
    errors = find_errors(GOAF * np.where(np.equal(IONS, "SO4"), factor, 1), build_model(novelty_threshold=0))
    assert errors == [make_decimal_error(code, "SO4", 696)]


@pytest.mark.parametrize(("sulfate", "expected"), [(79, [make_decimal_error("tenfold", "SO4", 790)]), (81, [])])
def test_correction_must_restore_the_balance_to_within_5_percent(sulfate, expected):
    """With 20.97 meq/L of cations and 6.51 meq/L of other anions, the balance is -5% at 800 mg/L of SO4."""
    assert find_errors(replace_ions(GOAF, SO4=sulfate)) == expected


def test_ion_is_not_blamed_if_the_balance_passes():
    assert find_errors(replace_ions(GOAF, Cl=5)) == []


def test_correction_that_leaves_another_ion_extreme_is_not_reported():
    assert find_errors(replace_ions(GOAF, SO4=69.6, Cl=13)) == []


def test_correction_that_leads_away_from_the_ledger_is_not_reported():
    water = replace_ions(GOAF, SO4=69.6)
    assert find_errors(water, build_model({"A": [water] * 2, "B": [2 * np.array(GOAF), 0.5 * np.array(GOAF)]})) == []


def test_swapped_ions_are_named():
    assert find_errors(replace_ions(GOAF, Cl=696, SO4=50))[0] == ("slip.swapped", {"first": "Cl", "second": "SO4"})


def test_only_the_two_corrections_nearest_to_the_ledger_are_reported():
    """The cations are 9 meq/L short, which a tenfold Na+K, Ca or Mg would each make up."""
    water = np.array([1, 1, 1, 4, 4, 4]) * MG_PER_MEQ
    ledger = {
        ion: [water * np.where(np.equal(IONS, ion), factor, 1)] * 2
        for ion, factor in (("Na+K", 8), ("Ca", 9), ("Mg", 10))
    }
    assert find_errors(water, build_model(ledger)) == [
        make_decimal_error("tenfold", "Mg", 121.5),
        make_decimal_error("tenfold", "Ca", 200.4),
    ]


@pytest.mark.parametrize(
    ("sodium", "bicarbonate", "expected"), [(21.5, 30, True), (22.5, 30, False), (20, 27.5, False), (18.1, 30, True)]
)
def test_percentages_are_recognised_if_cations_and_anions_each_sum_to_100(sodium, bicarbonate, expected):
    assert (find_errors([sodium, 50, 30, 10, 60, bicarbonate]) == [("slip.unit", {"unit": "meq%"})]) == expected


def test_concentrations_that_sum_to_100_are_not_percentages_if_their_balance_is_that_of_the_ledger():
    water, model = [98, 1, 1, 98, 1, 1], build_model()  # 4.39 meq/L of cations and 2.80 of anions: a balance of 22%
    model.rules = replace(model.rules, balance_quantiles=(19, 21, 23))
    assert ("slip.unit", {"unit": "meq%"}) not in find_errors(water, model)


def test_table_in_percent_can_have_a_decimal_error():
    model = build_model(features=tuple(Feature(key, "meq%", None) for key in PERCENT_FEATURES))
    [(code, values)] = find_errors([26, 45, 29, 7, 6.9, 24], model, ion_unit="meq%")
    assert (code, values["feature"], values["value"]) == ("slip.tenfold", "SO4", pytest.approx(69))


def test_correct_analysis_has_no_error():
    assert find_errors(GOAF) == []


CHLORIDE_POOR = [40, 100, 30, 8, 100, 400]  # a balance of 2%, or -1.5% with 30 mg/L of Cl
CHLORIDE_LEDGER = {"Poor": [CHLORIDE_POOR], "Rich": [replace_ions(CHLORIDE_POOR, Cl=30)]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"Cl": 3}, (30, "Rich")),
        ({"Cl": 0.3}, (30, "Rich")),
        ({"Cl": 80}, (8, "Poor")),
        ({"Cl": 3, "SO4": 115}, (30, "Rich")),
        ({"Cl": 8.1}, None),
        ({"Cl": 7, "SO4": 70}, None),
        ({"Cl": 3, "SO4": 140}, None),
        ({"Mg": 25}, None),
    ],
    ids=["tenth", "hundredth", "tenfold", "balance-passes", "in-range", "no-nearer", "worse-balance", "same-source"],
)
def test_decimal_error_is_decisive_if_it_explains_the_range_and_changes_the_source(changes, expected):
    errors = find_errors(replace_ions(CHLORIDE_POOR, **changes), build_model(CHLORIDE_LEDGER), find_decisive_errors)
    assert [(values["value"], values["source"]) for _, values in errors] == ([expected] if expected else [])


@pytest.mark.parametrize(("log_offset", "expected"), [(0.0, [("Sr", 3, "Rich")]), (None, [])], ids=["log", "linear"])
def test_decisive_error_in_a_tracer_is_found_only_for_a_concentration(log_offset, expected):
    features = (*ION_FEATURES, Feature("Sr", "mg/L", log_offset))
    model = build_model(dict.fromkeys(("Poor", "Rich"), (GOAF,)), features, Sr=[1, 3])
    errors = find_errors(GOAF, model, find_decisive_errors, Sr=0.3)
    assert [(values["feature"], values["value"], values["source"]) for _, values in errors] == expected
