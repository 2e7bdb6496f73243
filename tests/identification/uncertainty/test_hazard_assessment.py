"""Calibrations are applied to the right samples, and explain a "possible" level. All scores are chosen by hand."""

from math import log, nan
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit

from minewater import Finding
from minewater.identification.uncertainty import hazard_levels
from minewater.identification.uncertainty.hazard_assessment import assess_hazards
from minewater.identification.uncertainty.hazard_evidence import (
    CALIBRATION_FRACTIONS,
    HazardCalibration,
    HeldOutSamples,
    PredictionLimits,
    RatioCalibration,
)
from minewater.identification.uncertainty.hazard_levels import LedgerLimits, LevelRecord
from minewater.mixing.mass_balance import AnalyteColumns
from minewater.mixing.model import SourceScores

SOURCES = ("Sandstone", "Goaf", "Alluvium")
GOAF = SOURCES.index("Goaf")
CONFIDENCE = 0.95


def to_mean_fraction(bound):
    """Return the mean fraction that a ledger with many sites turns into `bound`."""
    return expit(8 * np.asarray(bound) - 8)


def build_held_out(*rows):
    """Return held-out samples from `rows` of (is_source, is_likeliest, weight, bound, ratio)."""
    is_source, is_likeliest, weights, bounds, ratios = map(np.array, zip(*rows, strict=True))
    return HeldOutSamples(is_source, is_likeliest, weights, to_mean_fraction(bounds), np.log(ratios))


def build_calibration(ratio_factor=1.0, bound_margin=0.0, held_out=None):
    """Return a calibration that multiplies ratios by `ratio_factor`, and adds `bound_margin` for its few sites."""
    ones = np.ones(len(CALIBRATION_FRACTIONS))
    stds = 8 * bound_margin / stats.t.ppf(CONFIDENCE, 1) * ones
    limits = PredictionLimits(8 * CALIBRATION_FRACTIONS - 8, stds, ones, 0 * ones)
    held_out = held_out or build_held_out(*[(False, False, 1.0, 0.1, 0.1)] * 20)
    return HazardCalibration(limits, RatioCalibration(log(ratio_factor), 1, 0.01, 100), held_out, 0.1)


def score_sources(values):
    """Read the scores of the goaf water from `values`, whose columns are those of `build_values`."""
    fractions, log_ratios, misfits = values[:, :3].T
    return SourceScores(
        np.column_stack([1 - fractions, fractions, 0 * fractions]), np.tile(log_ratios[:, None], len(SOURCES)), misfits
    )


def build_values(bound=0.2, ratio=0.5, misfit=1.0, tracer=nan):
    return [to_mean_fraction(bound), log(ratio), misfit, tracer]


def assess_rows(*rows, hazardous=("Goaf",), keys=("Ca", "Cl", "SO4", "Sr"), bound_margin=0.0, **options):
    """Assess `rows` with a calibration that doubles the ratios of the samples with a result in their last column."""
    mixture_model = SimpleNamespace(
        end_members=SimpleNamespace(columns=AnalyteColumns(keys, None, {})), score_sources=score_sources, misfit_limit=2
    )
    model = SimpleNamespace(
        sources=SOURCES,
        hazardous=hazardous,
        is_hazardous=np.isin(SOURCES, hazardous),
        get_mixture_model=lambda percent: (mixture_model, []),
        get_hazard_calibration=lambda _source, _percent, pattern: build_calibration(1 + pattern[-1], bound_margin),
    )
    return assess_hazards(model, np.array(rows), False, CONFIDENCE, **options)


def test_each_sample_uses_the_calibration_of_its_measured_tracers():
    result = assess_rows(build_values(0.2, 0.4), build_values(0.7, 4, tracer=1), build_values(0.3, 0.8, misfit=2.1))
    assert result.upper_bounds == approx(np.array([[1, 0.2, 1], [1, 0.7, 1], [1, 0.3, 1]]))
    assert result.likelihood_ratios[:, GOAF] == approx([0.4, 8, 0.8])
    assert np.argwhere(result.is_indicated).tolist() == np.argwhere(result.may_be_dominant).tolist() == [[1, GOAF]]
    assert result.mean_fractions[:, GOAF] == approx(to_mean_fraction([0.2, 0.7, 0.3]))
    assert result.has_fit.tolist() == [True, True, False]
    ratios = [result.calibrations[index, GOAF].compute_ratios(np.zeros(1))[0] for index in result.pattern_indices]
    assert ratios == approx([1, 2, 1])


@pytest.mark.parametrize("other_rows", [[], [build_values()]], ids=["alone", "in-a-batch"])
def test_sample_with_a_missing_ion_gets_no_evidence(other_rows):
    result = assess_rows(build_values(ratio=9, misfit=nan, tracer=1), *other_rows)
    assert result.is_scored.tolist() == [False, *[True] * len(other_rows)]
    assert (result.upper_bounds[0].tolist(), result.pattern_indices[0]) == ([1, 1, 1], -1)
    assert result.upper_bounds[1:, GOAF] == approx([0.2] * len(other_rows))
    assert np.isnan(result.likelihood_ratios[0]).all()
    assert not (result.is_indicated[0].any() or result.has_fit[0] or result.mean_fractions[0].any())


def test_two_ions_are_scored_only_with_a_tracer():
    result = assess_rows(build_values(), build_values(misfit=nan), keys=("Ca", "Cl", "Br", "Sr"))
    assert result.is_scored.tolist() == [True, False]


def test_model_without_hazardous_sources_scores_nothing():
    assert not assess_rows(build_values(), hazardous=()).is_scored.any()


def test_source_is_excluded_only_if_every_alternative_excludes_it():
    alternatives = np.array([build_values(0.1, 0.1), build_values(0.6), build_values(0.1, 9), build_values(0.1, 0.1)])
    result = assess_rows(*[build_values()] * 3, alternatives=(np.array([0, 1, 2, 2]), alternatives))
    assert result.upper_bounds[:, GOAF] == approx([0.2, 0.6, 0.2])
    assert result.may_be_dominant[:, GOAF].tolist() == [False, True, True]
    assert result.likelihood_ratios[:, GOAF] == approx([0.5] * 3)
    assert not result.is_indicated.any()


def test_weak_ratio_indicates_only_the_likeliest_source():
    rows = [build_values(ratio=2.5)] * 3
    result = assess_rows(*rows, likeliest_sources=np.array([GOAF, 0, -1]))
    assert result.is_indicated[:, GOAF].tolist() == [True, False, False]
    assert not assess_rows(*rows).is_indicated.any()


def test_more_sites_are_needed_where_only_their_number_keeps_the_bound_at_half():
    result = assess_rows(*(build_values(bound) for bound in (0.29, 0.3, 0.49, 0.5)), bound_margin=0.2)
    assert result.upper_bounds[:, GOAF] == approx([0.49, 0.5, 0.69, 0.7])
    assert result.needs_sites[:, GOAF].tolist() == [False, True, True, False]


def build_limits(site_counts=(20, 20, 20), mean_fractions=((0.3, 0.6, 0.1),), **assessment_fields):
    model = SimpleNamespace(
        sources=SOURCES,
        has_enough_sites=np.array(site_counts) >= 3,
        calibration=SimpleNamespace(count_sites=site_counts.__getitem__),
    )
    mean_fractions = np.array(mean_fractions)
    fields = {
        "is_scored": np.ones(len(mean_fractions), dtype=bool),
        "needs_sites": np.zeros(mean_fractions.shape, dtype=bool),
        "mean_fractions": mean_fractions,
    }
    return LedgerLimits(model, SimpleNamespace(**fields | assessment_fields), CONFIDENCE)


@pytest.fixture
def no_tracer(monkeypatch):
    monkeypatch.setattr(hazard_levels, "find_best_tracer", lambda *_: None)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"site_counts": (20, 2, 20)}, Finding("evidence.too_few_sites", {"source": "Goaf", "sites": 2, "needed": 3})),
        ({"is_scored": [False]}, None),
        ({"needs_sites": np.array([[0, 1, 0]])}, Finding("evidence.more_sites", {"source": "Goaf", "sites": 20})),
    ],
    ids=["two-sites", "incomplete-analysis", "more-sites"],
)
def test_limit_asks_for_the_sites_that_the_ledger_lacks(fields, expected):
    assert build_limits(**fields).describe_limit(0, GOAF) == expected


def test_limit_names_the_largest_other_source_of_each_sample(no_tracer):
    limits = build_limits(mean_fractions=[(0.3, 0.6, 0.1), (0.0, 0.99, 0.01), (0.5, 0.3, 0.2)])
    assert [limits.describe_limit(row, GOAF) for row in range(3)] == [
        Finding("evidence.overlap", {"source": "Goaf", "other": other, "sites": ""})
        for other in ("Sandstone", "Alluvium", "Sandstone")
    ]


@pytest.mark.parametrize(
    ("site_counts", "expected"),
    [((3, 10, 10), None), ((3, 9, 20), "Goaf"), ((3, 20, 9), "Alluvium"), ((3, 9, 9), "Goaf")],
    ids=["ten-each", "few-of-source", "few-of-other", "tie"],
)
def test_overlap_also_asks_for_sites_of_the_sparser_source(no_tracer, site_counts, expected):
    sites = build_limits(site_counts, [(0.1, 0.6, 0.3)]).describe_limit(0, GOAF).values["sites"]
    assert sites == (Finding("evidence.few_sites", {"source": expected, "sites": 9}) if expected else "")


def test_overlap_names_the_tracer_that_separates_the_pair(monkeypatch):
    separation = SimpleNamespace(tracer=SimpleNamespace(key="Sr"))
    monkeypatch.setattr(hazard_levels, "find_best_tracer", lambda *_: separation)
    limit = build_limits().describe_limit(0, GOAF)
    assert (limit.code, limit.values["analytes"]) == ("evidence.overlap_with_tracer", ["Sr"])


def test_record_counts_the_held_out_sites_at_each_level():
    held_out = build_held_out(
        *[(True, True, 1.0, 0.9, 20)] * 4,  # indicated
        (True, False, 1.0, 0.7, 1.5),  # possible by the mixing model
        (True, True, 1.0, 0.2, 0.5),  # possible by the rules
        *[(True, False, 0.5, 0.2, 0.5)] * 2,  # one site, sampled twice: unlikely
        *[(False, False, 1.0, 0.7, 0.5)] * 3,  # possible
        *[(False, False, 1.0, 0.2, 0.5)] * 17,  # unlikely
    )
    limits = build_limits(pattern_indices=[0], calibrations={(0, GOAF): build_calibration(held_out=held_out)})
    assert [limits.get_record(0, GOAF, level) for level in ("indicated", "possible", "unlikely")] == [
        LevelRecord(4, 7, 0, 20),
        LevelRecord(2, 7, 3, 20),
        LevelRecord(1, 7, 17, 20),
    ]


def test_there_is_no_record_for_an_unscored_sample_or_without_a_held_out_site_of_the_source():
    limits = build_limits(pattern_indices=[-1, 0], calibrations={(0, GOAF): build_calibration()})
    assert [limits.get_record(row, GOAF, "possible") for row in range(2)] == [None, None]
