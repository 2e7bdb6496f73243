"""How the ledger's fractions, hazard bounds and a site's inflows, each chosen by hand, become one reported fraction."""

from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import GOAF as GOAF_WATER
from helpers import IONS
from pytest import approx

from minewater import Finding, InputError
from minewater.identification import mixing_fractions
from minewater.identification.classification import EXCLUDED, InclusionCause
from minewater.identification.mixing_fractions import SiteInflows, estimate_mixing_fractions
from minewater.mixing.mass_balance import AnalyteColumns
from minewater.mixing.unmixing import MixingFractions

SOURCES = ("Sandstone", "Goaf", "Ordovician", "Taiyuan")
SANDSTONE, GOAF, ORDOVICIAN, TAIYUAN = range(4)
# The estimate, low and high of each source.
LEDGER_INTERVALS = [(0.6, 0.4, 0.9), (0.1, 0.02, 0.3), (0.1, 0.0, 0.4), (0.2, 0.05, 0.5)]
NO_INTERVALS = [(nan, nan, nan)] * 4
DEFAULT_SAMPLE = {
    "intervals": LEDGER_INTERVALS,
    "has_fit": True,
    "confounded_pairs": [],
    "unrestricted_lows": [0] * 4,
    "has_unrestricted_fit": True,
    "is_tracer_out_of_range": [False, False],
    "bounds": [1, 0.3, 0.4, 1],
    "has_indicator": False,
    "is_gauge": False,
    "is_invalid": False,
    "inflows": {},
    "alarmed": [],  # the source of the ions' alarm first
    "has_ion_alarm": True,
    "baseline_may_contain": [],
    "baseline_indicates": [],
    "baseline_has_fit": True,
    "baseline_fractions": [1, 0, 0, 0],
}
INVALID_REASON = Finding("verdict.unbalanced", {"balance": 30})


def build_source_masks(indices_by_row):
    return np.array([np.isin(range(len(SOURCES)), indices) for indices in indices_by_row])


def build_verdicts(columns, undersampled, is_percent):
    def get_mixture_model(selection=()):
        end_members = SimpleNamespace(columns=AnalyteColumns((*IONS, "Sr", "Br"), None, {}))
        return SimpleNamespace(
            selection=selection,
            end_members=end_members,
            flag_out_of_range_tracers=lambda _: np.array(columns["is_tracer_out_of_range"]),
        ), []

    model = SimpleNamespace(
        sources=SOURCES,
        is_hazardous=np.isin(range(4), [GOAF, ORDOVICIAN]),
        has_enough_sites=~np.isin(range(4), undersampled),
        ledger=SimpleNamespace(percent=is_percent),
        get_mixture_model=get_mixture_model,
    )
    is_gauge, is_invalid = np.array(columns["is_gauge"]), np.array(columns["is_invalid"])
    return SimpleNamespace(
        model=model,
        samples=None,
        confidence=0.9,
        abstention=SimpleNamespace(
            is_gauge=is_gauge, is_invalid=is_invalid, reasons=[[INVALID_REASON]] * len(is_gauge)
        ),
        causes=np.where(build_source_masks(columns["alarmed"]), InclusionCause.ALARM, EXCLUDED),
        has_indicators=np.array(columns["has_indicator"]),
        max_fractions=np.array(columns["bounds"]),
    )


def build_inflows(columns):
    fractions = [[inflows.get(source, (nan,) * 3) for source in range(4)] for inflows in columns["inflows"]]
    alarm_sources = np.where(columns["has_ion_alarm"], [next(iter(alarmed), -1) for alarmed in columns["alarmed"]], -1)
    return SiteInflows(np.tile(GOAF_WATER, (len(fractions), 1)), np.array(fractions, dtype=float), alarm_sources)


@pytest.fixture
def estimate(monkeypatch):
    """A function that reports the fractions of one sample for each dict of changes to `DEFAULT_SAMPLE`."""

    def estimate_samples(*changes, sources=SOURCES, undersampled=(), is_percent=False):
        columns = {key: [row.get(key, default) for row in changes] for key, default in DEFAULT_SAMPLE.items()}

        def estimate_fractions(mixture_model, _samples, _confidence):
            if not mixture_model.selection:
                has_fit = np.array(columns["has_unrestricted_fit"])
                return SimpleNamespace(low=np.array(columns["unrestricted_lows"]), has_fit=has_fit)
            intervals = np.array(columns["intervals"], dtype=float).transpose(2, 0, 1)
            pairs = {row: pairs for row, pairs in enumerate(columns["confounded_pairs"]) if pairs}
            return MixingFractions(*intervals, np.zeros(len(changes)), np.array(columns["has_fit"]), pairs)

        def assess_baselines(_model, values, percent, confidence):
            assert (percent, confidence) == (False, approx(0.95))
            is_scored = (values[:, :6] == GOAF_WATER).all(1) & np.isnan(values[:, 6:]).all(1)
            return SimpleNamespace(
                mean_fractions=np.array(columns["baseline_fractions"]),
                may_be_dominant=build_source_masks(columns["baseline_may_contain"]),
                is_indicated=build_source_masks(columns["baseline_indicates"]),
                has_fit=is_scored & columns["baseline_has_fit"],
            )

        monkeypatch.setattr(mixing_fractions, "estimate_fractions", estimate_fractions)
        monkeypatch.setattr(mixing_fractions, "assess_hazards", assess_baselines)
        verdicts = build_verdicts(columns, undersampled, is_percent)
        fractions, reasons, remarks = estimate_mixing_fractions(verdicts, sources, build_inflows(columns))
        intervals = np.stack([fractions.estimate, fractions.low, fractions.high], axis=2)
        return SimpleNamespace(intervals=intervals, pairs=fractions.confounded_pairs, reasons=reasons, remarks=remarks)

    return estimate_samples


def assert_intervals(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_sample_without_a_baseline_keeps_the_fractions_of_the_ledger(estimate):
    result = estimate({"confounded_pairs": [(0, 3)]})
    assert result.intervals[0].tolist() == list(map(list, LEDGER_INTERVALS))
    assert (result.pairs, result.reasons, result.remarks) == ({0: [(0, 3)]}, {}, {})


def test_hazardous_interval_ends_at_its_bound_and_the_others_leave_room_for_it(estimate):
    result = estimate({"bounds": [1, 0.99, 0.05, 1]}, {"bounds": [1, 0.2, 0.7, 1]})
    assert_intervals(result.intervals[0], [(0.6, 0.01, 0.9), (0.1, 0.02, 0.99), (0.1, 0, 0.1), (0.2, 0.01, 0.5)])
    assert_intervals(result.intervals[1], [(0.6, 0.3, 0.9), (0.1, 0.02, 0.2), (0.1, 0, 0.7), (0.2, 0.05, 0.5)])


def test_source_with_too_few_sites_keeps_its_interval_unless_there_is_a_hazard_indicator(estimate):
    result = estimate({"bounds": [1] * 4}, {"bounds": [1] * 4, "has_indicator": True}, undersampled=[GOAF])
    assert result.intervals[:, GOAF, 2].tolist() == [0.3, 1]


def test_unselected_hazardous_source_gets_no_bound_and_no_inflow(estimate):
    intervals = [(0.8, 0.7, 1), (0, 0, 0), (0, 0, 0), (0.2, 0, 0.3)]
    sample = {"intervals": intervals, "inflows": {GOAF: (0.4, 0.3, 0.5)}, "alarmed": [GOAF]}
    assert_intervals(estimate(sample, sources=("Sandstone", "Taiyuan")).intervals[0], intervals)


SELECTION = ("Sandstone", "Ordovician")
FAILURE_CASES = {
    "gauge": ({"is_gauge": True, "has_fit": False}, SOURCES, Finding("flow.gauge_reading")),
    "invalid": ({"is_invalid": True}, SOURCES, INVALID_REASON),
    "too-few-ions": ({"intervals": NO_INTERVALS, "has_fit": False}, SOURCES, Finding("mix.too_few_ions")),
    "needs-others": (
        {"unrestricted_lows": [0.5, 0.05, 0, 0.04]},
        SELECTION,
        Finding("mix.needs_others", {"sources": list(SELECTION), "others": ["Goaf"]}),
    ),
    "tracer": ({"is_tracer_out_of_range": [False, True]}, SOURCES, Finding("mix.tracer_beyond", {"analytes": ["Br"]})),
    "no-fit-of-selection": ({"has_fit": False}, SELECTION, Finding("mix.no_fit_of", {"sources": list(SELECTION)})),
    "no-fit": ({"has_fit": False}, SOURCES, Finding("mix.no_fit")),
}


@pytest.mark.parametrize("case", FAILURE_CASES)
def test_fractions_are_withheld_with_the_reason_even_during_an_alarm(estimate, case):
    changes, sources, expected = FAILURE_CASES[case]
    result = estimate(
        {}, changes | {"inflows": {ORDOVICIAN: (0.4, 0.3, 0.5)}, "alarmed": [ORDOVICIAN]}, sources=sources
    )
    assert (result.reasons, result.remarks) == ({1: [expected]}, {})
    assert np.isfinite(result.intervals[0]).all()
    assert np.isnan(result.intervals[1]).all()


def test_unselected_source_is_not_required_by_a_mixture_that_does_not_fit(estimate):
    assert (
        estimate({"unrestricted_lows": [0, 0.5, 0, 0], "has_unrestricted_fit": False}, sources=SELECTION).reasons == {}
    )


@pytest.mark.parametrize(
    ("changes", "is_percent", "code"),
    [({}, True, "error.mix_needs_concentrations"), ({"intervals": NO_INTERVALS}, False, "error.mix_needs_ions")],
    ids=["percent-ledger", "too-few-ions"],
)
def test_table_that_cannot_be_unmixed_is_rejected(estimate, changes, is_percent, code):
    with pytest.raises(InputError) as error:
        estimate(changes, is_percent=is_percent)
    assert error.value.finding.code == code


ALARM = {"inflows": {GOAF: (0.55, 0.45, 0.75)}, "alarmed": [GOAF]}


def test_alarmed_inflow_is_kept_and_the_other_sources_divide_the_remainder(estimate):
    """The others shrink from 0.9 to 0.45 in all. None can exceed 1 - 0.45, and each may be as low as 1 - 0.75."""
    result = estimate(ALARM | {"confounded_pairs": [(0, 3)]}, {})
    assert_intervals(result.intervals[0], [(0.3, 0.25, 0.55), (0.55, 0.45, 0.75), (0.05, 0, 0.4), (0.1, 0.05, 0.5)])
    assert_intervals(result.intervals[1], LEDGER_INTERVALS)
    assert (result.remarks, result.pairs) == ({0: [Finding("mix.from_baseline", {"source": "Goaf"})]}, {})


@pytest.mark.parametrize(
    "changes", [{"alarmed": []}, {"has_ion_alarm": False}], ids=["no-alarm", "alarm-of-flow-and-head"]
)
def test_inflow_without_an_alarm_of_the_ions_keeps_the_upper_bound_of_the_ledger(estimate, changes):
    result = estimate({"inflows": {GOAF: (0.01, 0.005, 0.03)}, "alarmed": [GOAF]} | changes)
    assert_intervals(result.intervals[0], [(0.66, 0.4, 0.9), (0.01, 0.005, 0.3), (0.11, 0, 0.4), (0.22, 0.05, 0.5)])
    assert result.remarks == {}


def test_alarm_for_one_source_does_not_narrow_the_interval_of_another(estimate):
    result = estimate(ALARM | {"inflows": {GOAF: (0.55, 0.45, 0.75), ORDOVICIAN: (0.01, 0, 0.02)}})
    assert_intervals(result.intervals[0, ORDOVICIAN], (0.01, 0, 0.4))
    assert len(result.remarks[0]) == 1


@pytest.mark.parametrize(
    "baseline",
    [{"baseline_may_contain": [GOAF]}, {"baseline_indicates": [GOAF]}, {"baseline_has_fit": False}],
    ids=["possible", "indicated", "no-fit"],
)
def test_inflow_is_only_a_lower_limit_if_the_baseline_may_contain_the_source(estimate, baseline):
    inflows = [(0.04, 0.01, 0.06), (0.04, 0.03, 0.06), (0.55, 0.45, 0.75)]
    result = estimate(*(baseline | {"inflows": {GOAF: inflow}, "confounded_pairs": [(0, 1)]} for inflow in inflows))
    assert_intervals(result.intervals[:, GOAF], [(0.1, 0.02, 0.3), (0.1, 0.03, 0.3), (0.55, 0.45, 0.55)])
    assert_intervals(result.intervals[2, SANDSTONE], (0.3, 0.3, 0.9))
    assert result.pairs == {row: [(0, 1)] for row in range(3)}


@pytest.mark.parametrize(
    ("baseline_fraction", "expected", "code"),
    [(0.49, (0.04, 0.01, 0.06), "mix.baseline_may_contain"), (0.5, (0.1, 0.02, 0.3), "mix.baseline_is_hazardous")],
    ids=["minor", "dominant"],
)
def test_alarm_keeps_its_fraction_unless_the_baseline_is_mostly_that_source(
    estimate, baseline_fraction, expected, code
):
    baseline = {"baseline_may_contain": [GOAF], "baseline_fractions": [0, baseline_fraction, 0, 0]}
    result = estimate(baseline | {"inflows": {GOAF: (0.04, 0.01, 0.06)}, "alarmed": [GOAF]})
    assert_intervals(result.intervals[0, GOAF], expected)
    assert result.remarks == {0: [Finding(code, {"source": "Goaf"})]}


@pytest.mark.parametrize(
    ("alarmed", "expected"),
    [
        ([ORDOVICIAN, GOAF], [(0, 0, 0.15), (0.3, 0, 0.5)]),
        ([GOAF, ORDOVICIAN], [(0.05, 0, 0.15), (0, 0, 0.5)]),
        ([GOAF], [(0.05, 0, 0.15), (0, 0, 0.4)]),
        ([], [(0, 0, 0.3), (0.3, 0, 0.4)]),
    ],
    ids=["larger-first", "smaller-first", "smaller-alone", "no-alarm"],
)
def test_of_two_large_inflows_only_that_of_the_alarm_or_else_the_larger_is_reported(estimate, alarmed, expected):
    result = estimate({}, {"inflows": {GOAF: (0.05, 0.02, 0.15), ORDOVICIAN: (0.3, 0.2, 0.5)}, "alarmed": alarmed})
    assert_intervals(result.intervals[1, [GOAF, ORDOVICIAN]], expected)
    assert result.intervals[1, :, 0].sum() == approx(1)
    assert result.pairs == {1: [(GOAF, ORDOVICIAN)]}


def test_inflow_of_an_unselected_source_is_no_alternative(estimate):
    result = estimate({"inflows": {GOAF: (0.5, 0.4, 0.6), ORDOVICIAN: (0.3, 0.2, 0.5)}}, sources=SELECTION)
    assert (result.intervals[0, ORDOVICIAN, :2].tolist(), result.pairs) == ([0.3, 0.2], {})


def test_alarm_can_be_for_the_first_source():
    assert SiteInflows(None, None, np.array([-1, 0, 2])).is_alarmed.tolist() == [False, True, True]


def test_inflow_under_5_percent_is_added_to_the_other(estimate):
    result = estimate({"inflows": {GOAF: (0.049, 0.02, 0.15), ORDOVICIAN: (0.3, 0.2, 0.5)}})
    assert_intervals(result.intervals[0, [GOAF, ORDOVICIAN], :2], [(0.049, 0.02), (0.3, 0.2)])
    assert result.pairs == {}


def test_minor_inflow_is_reduced_if_the_inflows_exceed_the_whole_sample(estimate):
    result = estimate({"inflows": {GOAF: (0.99, 0.9, 1), ORDOVICIAN: (0.04, 0.02, 1)}, "alarmed": [GOAF]}, {})
    assert_intervals(result.intervals[0, :, :2], [(0, 0), (0.99, 0.9), (0.01, 0.01), (0, 0)])


@pytest.mark.parametrize(
    ("sandstone", "taiyuan", "expected"),
    [((0, 0, 0.6), (0, 0, 0.2), [0.45, 0.15]), ((0, 0, 0), (0, 0, 0), [0.3, 0.3])],
    ids=["by-midpoint", "equally"],
)
def test_remainder_goes_to_the_other_selected_sources_even_if_the_ledger_gave_them_none(
    estimate, sandstone, taiyuan, expected
):
    sample = {"intervals": [sandstone, (1, 0.5, 1), (0, 0, 0), taiyuan], "inflows": {GOAF: (0.4, 0.3, 0.5)}}
    estimates = estimate(sample, sources=("Sandstone", "Goaf", "Taiyuan")).intervals[0, :, 0]
    assert estimates[[SANDSTONE, TAIYUAN]] == approx(expected, abs=0.001)
    assert estimates[ORDOVICIAN] == 0
