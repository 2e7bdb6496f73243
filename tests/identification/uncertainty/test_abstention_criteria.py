"""Each criterion for abstention, on both sides of its threshold, with a model that needs no training."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, SANDSTONE
from messages import list_codes
from stub_models import build_model, build_samples, replace_ions

from minewater import Finding
from minewater.chemistry.ions import MG_PER_MEQ
from minewater.identification.uncertainty import abstention
from minewater.identification.uncertainty.abstention import evaluate_abstention

ERROR = Finding("slip.unit", {"unit": "g/L"})
UNBALANCED, UNKNOWN, DISPUTED, INCOMPLETE = (
    f"verdict.{name}" for name in ("unbalanced", "unknown", "disputed", "too_little")
)


def evaluate_samples(samples, model=None, **inference_fields):
    model = model or build_model()
    return evaluate_abstention(model, samples, replace(model.rules.infer_beliefs(samples), **inference_fields))


def make_unbalanced_water(balance):
    """Return a water like `GOAF` with a charge balance error of exactly `balance` percent."""
    return np.array([5.5, 9.5, 6, 1.5, 14.5, 5]) * MG_PER_MEQ * np.repeat([100 + balance, 100 - balance], 3) / 100


CASES = {
    "known": ({}, [], False),
    "moderate-imbalance": ({"balance": 19.9}, [], False),
    "severe-imbalance": ({"balance": -20.1}, [UNBALANCED], True),
    "imbalance-with-error": ({"balance": 10.1, "has_error": True}, [UNBALANCED, ERROR.code], True),
    "no-search-within-balance": ({"balance": 9.9, "has_error": True}, [], False),
    "novel": ({"is_novel": True}, [UNKNOWN], False),
    "novel-with-imbalance": ({"is_novel": True, "balance": 15}, [UNKNOWN], False),
    "novel-with-error": ({"is_novel": True, "has_error": True}, [UNKNOWN, ERROR.code], True),
    "one-third-undisputed": ({"uncertainty": 0.66}, [], False),
    "disputed": ({"uncertainty": 0.67}, [DISPUTED], False),
    "disputed-with-imbalance": ({"uncertainty": 0.67, "balance": 10.1}, [UNBALANCED], True),
    "one-third-assigned": ({"belief": 0.34}, [], False),
    "incomplete": ({"belief": 0.33}, [INCOMPLETE], False),
    "incomplete-and-distant": ({"belief": 0.33, "is_novel": True}, [INCOMPLETE], False),
}


@pytest.mark.parametrize("case", CASES)
def test_reasons_and_validity(monkeypatch, case):
    changes, expected_codes, is_invalid = CASES[case]
    sample = {"balance": 0, "has_error": False, "is_novel": False, "uncertainty": 0, "belief": 1} | changes

    def find_errors(_model, _samples, _inference, rows):
        return {row: [ERROR] for row in rows.tolist() if sample["has_error"]}

    monkeypatch.setattr(abstention, "find_transcription_errors", find_errors)
    result = evaluate_samples(
        build_samples(make_unbalanced_water(sample["balance"])),
        build_model(novelty_threshold=0 if sample["is_novel"] else 1),
        combined=np.array([[sample["belief"], 0]]),
        uncertainty=np.array([sample["uncertainty"]]),
    )
    assert list_codes(result.reasons.get(0, [])) == expected_codes
    assert (result.is_abstained[0], result.is_invalid[0]) == (bool(expected_codes), is_invalid)
    assert result.has_transcription_error[0] == (ERROR.code in expected_codes)


def test_one_extreme_ion_makes_a_sample_novel_whatever_its_distance():
    """The ledger's lowest Cl is 40 mg/L, and a factor of 3 beyond the range is extreme."""
    samples = build_samples(replace_ions(GOAF, Cl=13), replace_ions(GOAF, Cl=14))
    assert evaluate_samples(samples, build_model(novelty_threshold=1)).is_novel.tolist() == [True, False]


def test_decisive_error_withholds_a_verdict_but_replaces_no_other_reason(monkeypatch):
    monkeypatch.setattr(abstention, "find_decisive_errors", lambda *args: {row: [ERROR] for row in args[-1].tolist()})
    result = evaluate_samples(build_samples(SANDSTONE, [None] * 6))
    assert result.reasons == {0: [ERROR], 1: [Finding(INCOMPLETE)]}
    assert result.is_abstained.all()


def test_hydraulic_reading_has_no_reason_unless_its_remark_reports_a_precursor():
    samples = build_samples(flow=[20, 20, None], particulars={"remark": ["正常", "挂红", ""]})
    result = evaluate_samples(samples)
    assert (result.is_gauge.tolist(), list(result.reasons)) == ([True, False, False], [1, 2])
    assert result.is_abstained.all()


def test_reading_that_the_rules_can_classify_is_not_only_hydraulic():
    assert not evaluate_samples(build_samples(flow=[20]), combined=np.array([[0.9, 0]])).is_gauge[0]
