"""How beliefs, abstention and mixing evidence, each chosen by hand, become candidates, levels and bounds."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import GOAF, IONS
from messages import list_codes
from stub_models import build_model, build_samples, replace_ions

from minewater import Finding, InputError
from minewater.identification import classification
from minewater.identification.classification import classify_samples, has_evidence
from minewater.identification.rules import Inference
from minewater.identification.uncertainty.abstention import AbstentionResult
from minewater.identification.uncertainty.hazard_assessment import HazardAssessment
from minewater.identification.uncertainty.imputation import impute_ions
from minewater.mixing.mass_balance import AnalyteColumns

SOURCES = ("Sandstone", "Goaf", "Ordovician", "Taiyuan", "LK")
HAZARDOUS = ("Goaf", "Ordovician")
NO_VERDICT = Finding("verdict.unknown")
# A sandstone water from which the rules and the mixing model exclude every other source.
DEFAULT_EVIDENCE = {
    "beliefs": {"Sandstone": 1},
    "chemistry_beliefs": None,
    "is_abstained": False,
    "is_novel": False,
    "is_invalid": False,
    "is_gauge": False,
    "is_scored": True,
    "has_fit": True,
    "indicated": (),
    "may_be_dominant": (),
    "bound": 0.2,
    "ratio": 0.25,
    "water": GOAF,
    "Fe": None,
    "Sr": None,
}


class StubLedgerLimits:
    def __init__(self, _model, _assessment, confidence):
        self.confidence = confidence

    def get_record(self, _row, source, level):
        return SOURCES[source], level

    def describe_limit(self, _row, source):
        return SOURCES[source], self.confidence


def build_inference(samples, beliefs_by_row, chemistry_only=None):
    beliefs = np.array([[beliefs.get(name, 0.0) for name in SOURCES] for beliefs in beliefs_by_row])
    imputation = impute_ions(samples, tuple(IONS), (-2, 0, 2))
    return Inference(imputation, None, None, beliefs, np.zeros(len(beliefs)), beliefs, chemistry_only)


def build_stub_model(inference, conformal_threshold, undersampled):
    mixture_model = SimpleNamespace(
        end_members=SimpleNamespace(columns=AnalyteColumns((*IONS, "Sr"), None, {})),
        assemble_values=lambda mg, samples: np.column_stack([mg, samples.estimate("Sr")]),
        flag_out_of_range_tracers=lambda samples: samples.estimate("Sr")[:, None] > 5,
    )
    return SimpleNamespace(
        sources=SOURCES,
        hazardous=HAZARDOUS,
        unclassified=("LK",),
        is_hazardous=np.isin(SOURCES, HAZARDOUS),
        indicator_overrides={},
        rules=SimpleNamespace(infer_beliefs=lambda _: inference, inputs=IONS, expert_rules=(), location_antecedents=()),
        calibration=SimpleNamespace(scores=np.full(20, conformal_threshold), sites=np.arange(20)),
        find_undersampled_sources=lambda _: undersampled,
        get_mixture_model=lambda percent: (mixture_model, []),
    )


@pytest.fixture
def assessment_calls():
    return []


@pytest.fixture
def classify(monkeypatch, assessment_calls):
    """A function that classifies one sample for each dict of changes to `DEFAULT_EVIDENCE`."""

    def classify_evidence(*changes, conformal_threshold=0.9, undersampled=(), **options):
        columns = {key: [row.get(key, default) for row in changes] for key, default in DEFAULT_EVIDENCE.items()}
        masks = {key: np.array(cells) for key, cells in columns.items() if isinstance(cells[0], bool)}
        samples = build_samples(*columns["water"], Fe=columns["Fe"], Sr=columns["Sr"])
        chemistry_beliefs = columns["chemistry_beliefs"]
        chemistry_only = build_inference(samples, chemistry_beliefs) if all(chemistry_beliefs) else None
        inference = build_inference(samples, columns["beliefs"], chemistry_only)
        reasons = {row: [NO_VERDICT] for row in np.flatnonzero(masks["is_abstained"] & ~masks["is_gauge"]).tolist()}
        abstention = AbstentionResult(
            None, masks["is_novel"], masks["is_invalid"], None, masks["is_abstained"], masks["is_gauge"], reasons
        )
        bounds, ratios = (np.outer(columns[key], np.ones(len(SOURCES))) for key in ("bound", "ratio"))
        indicated, may_be_dominant = (
            np.array([np.isin(SOURCES, names) for names in columns[key]]) for key in ("indicated", "may_be_dominant")
        )
        assessment = HazardAssessment(
            masks["is_scored"], masks["has_fit"], None, bounds, ratios, indicated, may_be_dominant, None, None, {}
        )

        def assess_hazards(_model, values, _percent, confidence, alternatives, likeliest_sources):
            assessment_calls.append((values, confidence, alternatives, likeliest_sources))
            return assessment

        monkeypatch.setattr(classification, "assess_hazards", assess_hazards)
        monkeypatch.setattr(classification, "evaluate_abstention", lambda *_: abstention)
        monkeypatch.setattr(classification, "find_sample_warnings", lambda *_: {0: [Finding("sample.percent")]})
        monkeypatch.setattr(classification, "LedgerLimits", StubLedgerLimits)
        return classify_samples(build_stub_model(inference, conformal_threshold, undersampled), samples, **options)

    return classify_evidence


def summarize_source(verdict, name="Goaf"):
    return verdict.candidates.get(name), verdict.hazards[name].level, verdict.hazards[name].share_high


def test_excluded_hazards_keep_the_bound_and_ratio_of_the_mixing_model(classify):
    verdict = classify({"ratio": 0.123456})[0]
    assert (verdict.sample, verdict.source, verdict.by_chemistry) == ("W1", "Sandstone", "Sandstone")
    assert (verdict.candidates, verdict.unclassified, verdict.is_gauge) == ({"Sandstone": "likeliest"}, (), False)
    assert {name: (one.level, one.share_high, one.likelihood_ratio) for name, one in verdict.hazards.items()} == (
        dict.fromkeys(HAZARDOUS, ("unlikely", 0.2, 0.123))
    )


CAUSE_CASES = {
    "likeliest": ({"beliefs": {"Goaf": 0.09}}, "possible", 0.5),
    "by_chemistry": ({"chemistry_beliefs": {"Goaf": 0.09}}, "possible", 0.5),
    "in_blend": ({"indicated": ["Goaf"], "may_be_dominant": ["Goaf"]}, "indicated", 0.2),
    "no_verdict": ({"is_abstained": True}, "possible", 1),
    "sign": ({"Fe": 3}, "possible", 1),
    "belief": ({"beliefs": {"Sandstone": 0.9, "Goaf": 0.1}}, "possible", 0.5),
    "unbounded": ({"is_scored": False, "bound": 1}, "possible", 1),
    "may_be_main": ({"may_be_dominant": ["Goaf"]}, "possible", 0.5),
}


@pytest.mark.parametrize("cause", CAUSE_CASES)
def test_each_cause_alone_keeps_a_hazardous_source_in_its_own_sample(classify, cause):
    evidence, level, bound = CAUSE_CASES[cause]
    verdicts = classify({"chemistry_beliefs": {"Sandstone": 1}}, {"chemistry_beliefs": {"Sandstone": 1}} | evidence)
    assert summarize_source(verdicts[0]) == (None, "unlikely", 0.2)
    assert summarize_source(verdicts[1]) == (cause, level, bound)


def test_undersampled_source_is_a_candidate_for_that_reason(classify):
    verdict = classify({"may_be_dominant": ["Goaf"], "bound": 1}, undersampled={"Goaf": 2, "Taiyuan": 8})[0]
    assert verdict.candidates == {"Goaf": "too_few_sites", "Sandstone": "likeliest", "Taiyuan": "too_few_sites"}


def test_indicator_keeps_the_hazardous_and_unclassified_sources(classify):
    verdict = classify({"Fe": 3, "Sr": 1})[0]
    assert verdict.candidates == {"Sandstone": "likeliest"} | dict.fromkeys((*HAZARDOUS, "LK"), "sign")
    assert (list_codes(verdict.signs), verdict.unclassified, verdict.unused) == (["sign.above"], ("LK",), ("Sr",))


def test_too_few_ions_keep_only_the_hazardous_sources(classify):
    assert set(classify({"is_scored": False})[0].candidates) == {"Sandstone", *HAZARDOUS}


def test_abstention_names_no_source_and_excludes_none(classify):
    verdict = classify({"is_abstained": True, "is_novel": True})[0]
    assert (verdict.source, verdict.by_chemistry, verdict.unknown, verdict.is_gauge) == (None, None, True, False)
    assert (verdict.candidates, verdict.no_verdict) == (dict.fromkeys(SOURCES, "no_verdict"), (NO_VERDICT,))


@pytest.mark.parametrize(
    ("source", "conformal_threshold", "min_belief"),
    [
        ("Taiyuan", 0.9, 1 / 3),
        ("Goaf", 0.9, 0.1),
        ("LK", 0.9, 0.1),
        ("Taiyuan", 0.2, 0.2),
        ("Goaf", 0.05, 0.05),
        ("Taiyuan", 0, 1 / 3),
        ("Goaf", 0, 0.1),
    ],
)
def test_belief_threshold_is_the_conformal_one_up_to_a_cap(classify, source, conformal_threshold, min_belief):
    rows = [{"beliefs": {"Sandstone": 0.6, source: belief}} for belief in (min_belief - 0.001, min_belief)]
    verdicts = classify(*rows, conformal_threshold=conformal_threshold)
    assert [verdicts[row].candidates.get(source) for row in range(2)] == [None, "belief"]


def test_location_reorders_the_sources_but_removes_no_candidate(classify):
    beliefs, chemistry_beliefs = {"Taiyuan": 0.85, "Ordovician": 0.15}, {"Sandstone": 0.8, "Goaf": 0.2}
    verdict = classify({"beliefs": beliefs, "chemistry_beliefs": chemistry_beliefs})[0]
    assert (verdict.source, verdict.by_chemistry) == ("Taiyuan", "Sandstone")
    assert list(verdict.candidates.items()) == [
        ("Ordovician", "belief"),
        ("Goaf", "belief"),
        ("Taiyuan", "likeliest"),
        ("Sandstone", "by_chemistry"),
    ]


def test_hazards_are_ordered_by_level_before_belief(classify):
    verdict = classify({"beliefs": {"Goaf": 0.9}, "indicated": ["Ordovician"]})[0]
    assert list(verdict.hazards) == list(verdict.candidates) == ["Ordovician", "Goaf"]


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"is_invalid": True}, ("possible", 1, None)),
        ({"is_novel": True, "has_fit": False}, ("possible", 1, None)),
        ({"is_novel": True}, ("indicated", 0.2, 8)),
        ({"has_fit": False}, ("indicated", 0.2, 8)),
    ],
    ids=["invalid", "novel-without-fit", "novel-mixture", "known-without-fit"],
)
def test_mixing_evidence_needs_a_valid_analysis_that_is_known_or_fits_a_mixture(classify, evidence, expected):
    hazard = classify({"is_abstained": True, "indicated": ["Goaf"], "ratio": 8} | evidence)[0].hazards["Goaf"]
    assert (hazard.level, hazard.share_high, hazard.likelihood_ratio) == expected


def test_mixing_model_gets_the_source_by_chemistry_unless_there_is_no_verdict(classify, assessment_calls):
    evidence = {"chemistry_beliefs": {"Ordovician": 1}}
    classify(evidence, evidence | {"is_abstained": True}, confidence=0.8)
    [(_, confidence, _, likeliest_sources)] = assessment_calls
    assert (confidence, likeliest_sources.tolist()) == (pytest.approx(0.9), [SOURCES.index("Ordovician"), -1])


def test_mixing_model_gets_both_bounds_of_a_non_detect_and_no_out_of_range_tracer(classify, assessment_calls):
    classify({"Sr": 6}, {"water": replace_ions(GOAF, Cl="<100"), "Sr": 2})
    [(values, _, (rows, alternatives), _)] = assessment_calls
    np.testing.assert_array_equal(values, [[*GOAF, np.nan], [*replace_ions(GOAF, Cl=50), 2]])
    assert rows.tolist() == [1, 1]
    assert alternatives.tolist() == [[*replace_ions(GOAF, Cl=chloride), 2] for chloride in (0, 100)]


@pytest.mark.parametrize(
    ("evidence", "record", "limit"),
    [
        ({}, ("Goaf", "unlikely"), None),
        ({"may_be_dominant": ["Goaf"]}, ("Goaf", "possible"), ("Goaf", pytest.approx(0.95))),
        ({"indicated": ["Goaf"], "Fe": 3}, ("Goaf", "indicated"), None),
        ({"Fe": 3}, None, None),
        ({"is_abstained": True}, None, None),
    ],
    ids=["unlikely", "possible", "indicated", "indicator", "no-verdict"],
)
def test_record_is_given_only_for_a_level_that_the_ledger_decided(classify, evidence, record, limit):
    hazard = classify(evidence)[0].hazards["Goaf"]
    assert (hazard.record, hazard.limit) == (record, limit)


def test_alarm_raises_the_level_and_bound_of_its_source_and_lowers_nothing(classify):
    verdicts = classify({"indicated": ["Ordovician"]}, {"bound": 0.45})
    raised = verdicts.with_site_evidence(np.tile(np.equal(SOURCES, "Goaf"), (2, 1)), np.full((2, len(SOURCES)), 0.3))
    assert summarize_source(raised[0]) == ("alarm", "indicated", 0.3)
    assert summarize_source(raised[1]) == ("alarm", "indicated", 0.45)
    assert summarize_source(raised[0], "Ordovician") == ("in_blend", "indicated", 0.2)
    assert raised[0].hazards["Goaf"].record is None


def test_ruled_out_source_is_no_candidate_and_a_resemblance_to_it_is_the_first_warning(classify):
    beliefs = {"Taiyuan": 0.6, "Sandstone": 0.4}
    verdicts = classify({"beliefs": beliefs}, {"beliefs": beliefs, "is_abstained": True}, {}, rule_out=["taiyuan"] * 2)
    assert (verdicts[0].candidates, verdicts[0].ruled_out) == ({"Sandstone": "likeliest"}, ("Taiyuan",))
    assert verdicts[0].cautions == (Finding("sample.like_ruled_out", {"source": "Taiyuan"}), Finding("sample.percent"))
    assert "Taiyuan" not in verdicts[1].candidates
    assert verdicts[1].cautions == verdicts[2].cautions == ()


def test_hazardous_source_cannot_be_ruled_out(classify):
    with pytest.raises(InputError) as error:
        classify({}, rule_out=["Taiyuan", "Goaf"])
    assert error.value.finding == Finding("error.rule_out_hazardous", {"sources": ["Goaf"]})


def test_every_source_cannot_be_ruled_out():
    with pytest.raises(InputError) as error:
        classify_samples(SimpleNamespace(sources=("A", "B"), hazardous=()), build_samples(GOAF), rule_out=["A", "B"])
    assert error.value.finding.code == "error.rule_out_all"


PRIORITY_CASES = [
    ({}, 3),
    ({"is_abstained": True, "is_gauge": True}, 3),
    ({"may_be_dominant": ["Goaf"]}, 2),
    ({"beliefs": {"LK": 1}}, 2),
    ({"is_abstained": True}, 1),
    ({"Fe": 3, "is_abstained": True}, 0),
    ({"indicated": ["Goaf"]}, 0),
]


def test_priority_ranks_hazard_evidence_before_abstention_before_a_possible_hazard(classify):
    rows, expected = zip(*PRIORITY_CASES, strict=True)
    verdicts = classify(*rows)
    assert verdicts.priority.tolist() == list(expected)
    assert [row for row in range(len(verdicts)) if verdicts[row].is_gauge] == [1]
    assert np.flatnonzero(verdicts.has_hazard_level("unlikely")).tolist() == [0, 2, 3, 6]


@pytest.mark.parametrize(
    ("count", "preferred_rows", "expected"),
    [(2, [], [5, 6]), (4, [], [2, 4, 5, 6]), (1, [2, 0], [2]), (2, [0, 6], [0, 6]), (3, [1, 0], [0, 1, 5])],
    ids=str,
)
def test_preferred_rows_are_selected_first_in_their_order(classify, count, preferred_rows, expected):
    verdicts = classify(*(evidence for evidence, _ in PRIORITY_CASES))
    assert verdicts.select_priority_rows(count, preferred_rows) == expected


def test_one_unclassified_candidate_among_several_unclassified_sources_is_flagged(classify):
    verdicts = classify({"beliefs": {"LK": 1}}, {})
    model = SimpleNamespace(sources=SOURCES, unclassified=("Taiyuan", "LK"))
    assert replace(verdicts, model=model).has_unclassified.tolist() == [True, False]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Cl": [50]}, True),
        ({"EC": [900]}, True),
        ({"flow": [20]}, True),
        ({"Fe": [0.1]}, True),
        ({"Zn": [1], "particulars": {"remark": ["挂红"]}}, True),
        ({"Zn": [1], "particulars": {"remark": ["正常"]}}, False),
        ({"EC": []}, False),
    ],
    ids=["input", "field-measurement", "gauge", "indicator-analyte", "precursor", "other-analyte", "no-rows"],
)
def test_evidence_is_an_input_a_field_measurement_or_an_indicator(columns, expected):
    assert has_evidence(build_model(), build_samples(**columns)) == expected
