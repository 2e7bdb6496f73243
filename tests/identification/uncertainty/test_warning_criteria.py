"""Which warnings a sample gets, with a model that needs no training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import GOAF, IONS
from stub_models import ION_FEATURES, build_model, build_samples, build_texts, replace_ions

from minewater import Finding
from minewater.brb.features import Feature
from minewater.chemistry.features import PERCENT_FEATURES
from minewater.identification.uncertainty.sample_warnings import find_sample_warnings, find_unused_analytes

# Every ion ranges from 10 to 100 mg/L, so a deviation is a difference of base-10 logarithms.
DECADE_LEDGER = {"Dilute": [[10] * 6], "Saline": [[100] * 6]}
ALL_FEATURES = (*ION_FEATURES, *(Feature(key, "meq%", None) for key in PERCENT_FEATURES))


def find_warnings(samples, model=None, is_novel=False, is_invalid=False, has_error=False):
    model = model or build_model()
    abstention = SimpleNamespace(
        is_novel=np.full(len(samples), is_novel),
        is_invalid=np.full(len(samples), is_invalid),
        has_transcription_error=np.full(len(samples), has_error),
    )
    return find_sample_warnings(model, samples, model.rules.infer_beliefs(samples), abstention)


def list_flagged_ions(log_ratios, ledger=DECADE_LEDGER, **flags):
    """Return the ions that are unlike the nearest sample, and those out of range, at 10^`log_ratios` × 100 mg/L."""
    samples = build_samples(100 * 10.0 ** np.array(log_ratios))
    warnings = find_warnings(samples, build_model(ledger), is_invalid=True, **flags).get(0, [])
    return [
        [warning.values["feature"] for warning in warnings if warning.code == code]
        for code in ("sample.unlike", "sample.outside")
    ]


@pytest.mark.parametrize(
    ("log_ratios", "expected"),
    [
        ([0.17, 0.4, 0.15, 0, 0, 0], [["Ca", "Na+K"], ["Mg"]]),
        ([0.31, 0.32, 0.33, 0.34, 0, 0], [["Cl", "Mg", "Ca"], ["Na+K"]]),
        ([-0.9, 0.6, -0.61, 0, 0, 0], [["Ca", "Na+K", "Mg"], []]),
        ([-0.9, 0.6, -0.59, 0, 0, 0], [["Ca", "Na+K"], []]),
        ([0] * 6, [[], []]),
    ],
    ids=["two-fifths-of-the-largest", "at-most-three", "extreme-first", "extreme-raises-the-threshold", "identical"],
)
def test_novel_sample_names_the_ions_that_differ_most_from_the_nearest_sample(log_ratios, expected):
    assert list_flagged_ions(log_ratios, is_novel=True) == expected


def test_deviation_is_relative_to_the_range_of_the_ion_even_if_that_is_constant():
    """The deviations are 0.05 / 0.1 for the constant Na+K, 0.8 / 2 for Ca and 0.45 / 1 for Mg."""
    ledger = {"Dilute": [[100, 1, 10, 10, 10, 10]], "Saline": [[100] * 6]}
    assert list_flagged_ions([0.05, 0.8, 0.45, 0, 0, 0], ledger, is_novel=True)[0] == ["Na+K", "Mg", "Ca"]


def test_warning_gives_the_value_range_and_nearest_sample_in_the_unit_of_the_analysis():
    samples = build_samples([100, 100, 100, 200, 100, 100], [10, 10, 10, 5, 10, 10])
    warnings = find_warnings(samples, build_model(DECADE_LEDGER), is_novel=True, is_invalid=True)
    values = {"feature": "Cl", "unit": "mg/L", "low": 10, "high": 100}
    assert warnings == {
        0: [Finding("sample.unlike", values | {"value": 200, "nearest": 100})],
        1: [Finding("sample.unlike", values | {"value": 5, "nearest": 10})],
    }


def test_known_sample_names_every_ion_out_of_range():
    assert list_flagged_ions([0.01, 0, -0.5, -1.01, 0, 0]) == [[], ["Na+K", "Cl"]]


def test_transcription_error_replaces_the_range_warnings():
    assert list_flagged_ions([1, 0, 0, 0, 0, 0], is_novel=True, has_error=True) == [[], []]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"Ca": None}, [Finding("sample.estimated", {"feature": "Ca"})]),
        ({"Cl": "<100"}, [Finding("sample.undetected", {"features": ["Cl"]})]),
        ({"Ca": None, "Cl": None}, [Finding("sample.missing", {"features": ["Ca", "Cl"]})]),
        # Cations are 20.97 meq/L, and the anions other than SO4 6.51 meq/L.
        ({"SO4": 520}, []),
        ({"SO4": 500}, [Finding("sample.unbalanced", {"balance": pytest.approx(10.7, abs=0.05)})]),
    ],
    ids=["complete", "one-missing", "non-detect", "two-missing", "balance-9.5", "balance-10.7"],
)
def test_incomplete_or_unbalanced_analysis_is_flagged_in_its_own_row(changes, expected):
    warnings = find_warnings(build_samples(GOAF, replace_ions(GOAF, **changes)))
    assert warnings == ({1: expected} if expected else {})


def test_invalid_analysis_gets_no_second_message_on_its_balance():
    assert find_warnings(build_samples(replace_ions(GOAF, SO4=500)), is_invalid=True) == {}


@pytest.mark.parametrize(
    ("ion_unit", "is_percent_ledger", "expected"),
    [
        ("mg/L", False, [Finding("sample.missing", {"features": IONS[:3]})]),
        ("mg/L", True, [Finding("sample.missing", {"features": list(PERCENT_FEATURES[:3])})]),
        ("meq%", True, [Finding("sample.missing", {"features": list(PERCENT_FEATURES[:3])})]),
        (
            "meq%",
            False,
            [Finding("sample.percent"), Finding("sample.missing", {"features": list(PERCENT_FEATURES[:3])})],
        ),
    ],
    ids=["concentrations", "percent-ledger", "both-percent", "percent-sample"],
)
def test_warnings_are_in_percent_if_the_sample_or_the_ledger_is(ion_unit, is_percent_ledger, expected):
    model = build_model(features=ALL_FEATURES)
    model.ledger.percent = is_percent_ledger
    anions = [10, 50, 40] if ion_unit == "meq%" else [60, 400, 400]
    assert find_warnings(build_samples([None] * 3 + anions, ion_unit=ion_unit), model) == {0: expected}


def test_detection_limit_above_an_indicators_threshold_is_flagged():
    assert find_warnings(build_samples(GOAF, GOAF, sulfide=["<0.1", "<0.5"])) == {
        1: [Finding("sample.coarse_limit", {"analyte": "sulfide"})]
    }


def test_analyte_is_unused_unless_it_is_an_input_in_an_expert_rule_or_a_triggered_indicator():
    model = build_model()
    model.rules = replace(model.rules, expert_rules=(SimpleNamespace(when={"Sr": None}),))
    samples = build_samples(GOAF, GOAF, Sr=[1, 1], Fe=[1, 3], Zn=[None, 1])
    samples = replace(samples, unread_columns={"Colour": build_texts(["red", ""])})
    unused = find_unused_analytes(model, samples, {1: [Finding("sign.above", {"analyte": "Fe"})]})
    assert {key: np.flatnonzero(rows).tolist() for key, rows in unused.items()} == {"Fe": [0], "Zn": [1], "Colour": [0]}
