"""One step of the ion detector: which baseline decides, and when another explanation overrules a hazard alarm.

The test supplies the likelihoods. Source 0 is not hazardous, and sources 1 and 2 are.
"""

from dataclasses import dataclass, replace
from math import log, nan

import numpy as np
import pytest
from helpers import GOAF, ORDOVICIAN, SANDSTONE, SEA_WATER, mix_waters
from pytest import approx

from minewater.mixing.baseline_mixing import SourceEndMembers
from minewater.monitoring import ion_changes
from minewater.monitoring.baseline import Baseline, to_logs
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.hypotheses import BaselineComparison, ChangeHypothesis, HypothesisSelection
from minewater.monitoring.ion_changes import AlarmLevel, IonChangeDetector

NO_BASELINE, NONE, CHANGE, HAZARD = AlarmLevel
CENTRE = to_logs(np.array(SANDSTONE, dtype=float))
STD = 0.1
ROLLING_COUNT = 12
UNCHANGED, CHANGED = np.zeros(6), np.array([9, -9, 9, -9, 9, -9])  # z-scores
END_MEMBERS = SourceEndMembers(
    tuple(np.array([water], dtype=float) for water in (SEA_WATER, GOAF, ORDOVICIAN)),
    np.tile(1e-3 * np.eye(6), (3, 1, 1)),
    np.zeros(6, dtype=bool),
    False,
)


@dataclass(frozen=True, eq=False)
class StubDetector(IonChangeDetector):
    """A detector with the given log-likelihood ratio for each baseline, and for a sample with an ion excluded."""

    initial_evidence: float
    rolling_evidence: float
    reduced_evidence: float

    def compute_evidence(self, comparison):
        is_rolling = comparison.baseline.counts.max(1) == ROLLING_COUNT
        evidence = np.where(is_rolling, self.rolling_evidence, self.initial_evidence)
        return np.where(comparison.is_compared.all(1), evidence, self.reduced_evidence)[:, None].repeat(2, 1) * 1.0


def make_baseline(centre, std, count):
    return Baseline(np.tile(centre, (1, count, 1)), np.full((1, 6), count), centre[None], std**2 * np.eye(6)[None])


def evaluate_step(z_scores, evidence, previous_level=NONE, count=3, reduced_evidence=-9, rolling_shift=0.0):
    """Return the result of one sample at `z_scores` from the initial baseline. `evidence` is (initial, rolling)."""
    logs = (CENTRE + STD * np.array(z_scores))[None]
    initial = BaselineComparison(logs, make_baseline(CENTRE, STD, count))
    rolling = BaselineComparison(logs, make_baseline(CENTRE + rolling_shift, STD / 2, ROLLING_COUNT))
    detector = StubDetector(END_MEMBERS, [1, 2], 0.9, *evidence, reduced_evidence)
    return detector._evaluate_step(initial, rolling, np.array([previous_level]), np.zeros((1, 6), dtype=bool))


@pytest.fixture
def set_likelihoods(monkeypatch):
    def set_selection(sources=(1, 1, 1), dilution=1, hypothesis=ChangeHypothesis.MIXING):
        """Set the likelihood of each of the `sources` and of `dilution`, up to a common factor."""
        scores = np.log([[*sources, dilution]]) - 20
        selection = HypothesisSelection(np.array([hypothesis]), np.array([0]), scores[:, :3], scores[:, 3])
        monkeypatch.setattr(ion_changes, "select_hypotheses", lambda *_: selection)

    set_selection()
    return set_selection


@pytest.mark.parametrize("z_scores", [UNCHANGED, CHANGED], ids=["within-range", "changed"])
@pytest.mark.parametrize(
    ("likelihoods", "expected"),
    [
        ({"sources": (950, 1e-6, 1)}, HAZARD),
        ({"sources": (1050, 1e-6, 1)}, CHANGE),
        ({"dilution": 9.5}, HAZARD),
        ({"dilution": 10.5}, CHANGE),
        ({"sources": (1e9, 1, 1), "dilution": 1e9, "hypothesis": ChangeHypothesis.OTHER}, HAZARD),
    ],
    ids=["source-950", "source-1050", "dilution-9.5", "dilution-10.5", "nothing-fits"],
)
def test_new_hazard_is_a_change_only_if_a_plausible_cause_fits_much_better(
    set_likelihoods, z_scores, likelihoods, expected
):
    set_likelihoods(**likelihoods)
    assert evaluate_step(z_scores, (9, 9)).levels == [expected]


@pytest.mark.parametrize(("previous_level", "count"), [(HAZARD, 3), (NO_BASELINE, 2)], ids=["active", "early"])
def test_better_explanation_overrules_neither_an_active_nor_an_early_hazard(set_likelihoods, previous_level, count):
    set_likelihoods(dilution=1e9)
    assert evaluate_step(CHANGED, (9, 9), previous_level, count).levels == [HAZARD]


def test_source_fits_comparably_within_a_factor_of_three_of_the_best_hazardous_one(set_likelihoods):
    set_likelihoods(sources=(1 / 2.9, 1, 1 / 3.1))
    assert evaluate_step(CHANGED, (9, 9)).has_comparable_fit.tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    ("z_scores", "reduced_evidence", "expected"), [(CHANGED, 4.6, HAZARD), (CHANGED, 4.4, CHANGE), (UNCHANGED, 9, NONE)]
)
def test_changed_sample_is_retested_without_its_suspect_ion_at_a_penalty(
    set_likelihoods, z_scores, reduced_evidence, expected
):
    """The penalty is 3, so the threshold of 1.5 becomes 4.5."""
    assert evaluate_step(z_scores, (-9, -9), reduced_evidence=reduced_evidence).levels == [expected]


@pytest.mark.parametrize(
    ("z_scores", "previous_level", "expected"),
    [(UNCHANGED, CHANGE, NONE), (UNCHANGED, NONE, HAZARD), (CHANGED, CHANGE, HAZARD)],
    ids=["returned", "was-normal", "still-changed"],
)
def test_rolling_evidence_counts_except_on_a_return_to_the_initial_baseline(
    set_likelihoods, z_scores, previous_level, expected
):
    assert evaluate_step(z_scores, (-9, 9), previous_level).levels == [expected]


@pytest.mark.parametrize(
    ("evidence", "previous_level", "is_rolling"),
    [
        ((1.4, 9), NONE, True),
        ((1.6, 9), NONE, False),
        ((0, 2), HAZARD, True),
        ((1, 0), HAZARD, False),
        ((0, 2), NONE, False),
    ],
    ids=["raised-by-rolling", "raised-by-both", "held-by-rolling", "held-by-initial", "no-hazard"],
)
def test_rolling_baseline_is_reported_only_if_the_hazard_rests_on_it(
    set_likelihoods, evidence, previous_level, is_rolling
):
    result = evaluate_step(UNCHANGED, evidence, previous_level, rolling_shift=0.3)
    assert result.centre[0] == approx(CENTRE + 0.3 * is_rolling)
    assert result.std[0] == approx([STD / 2 if is_rolling else STD] * 6)


@pytest.mark.parametrize(
    ("z_scores", "rolling_shift", "expected"),
    [(CHANGED, 0.0, HAZARD), (CHANGED, STD * CHANGED, CHANGE), (UNCHANGED, 1.0, NONE)],
    ids=["both", "initial", "rolling"],
)
def test_hazard_without_evidence_is_held_only_if_it_differs_from_both_baselines(
    set_likelihoods, z_scores, rolling_shift, expected
):
    assert evaluate_step(z_scores, (-9, -9), HAZARD, rolling_shift=rolling_shift).levels == [expected]


@pytest.mark.parametrize(
    ("z_scores", "evidence", "expected"),
    [([0, 1.9, -2.1, 0, 9, 0], 9, [2, 4]), ([0, 1, -1.5, 0, 0, 0], 9, [2]), ([0, 2.1, 0, 0, 0, 0], -9, [])],
    ids=["outside-range", "largest", "no-alarm"],
)
def test_alarm_names_the_ions_outside_two_deviations_or_else_the_largest(set_likelihoods, z_scores, evidence, expected):
    assert np.flatnonzero(evaluate_step(z_scores, (evidence, evidence)).is_deviating).tolist() == expected


@pytest.mark.parametrize(
    ("hypothesis", "evidence", "is_excluded"),
    [
        (ChangeHypothesis.ENTRY_ERROR, -9, True),
        (ChangeHypothesis.ENTRY_ERROR, 9, False),
        (ChangeHypothesis.OTHER, -9, False),
    ],
    ids=["entry-error", "hazard", "other-change"],
)
def test_fraction_ignores_a_mistyped_ion_except_in_a_hazard_alarm(set_likelihoods, hypothesis, evidence, is_excluded):
    set_likelihoods(hypothesis=hypothesis)
    first, second = (evaluate_step([0, 0, 0, 0, z, 0], (evidence, evidence)).fractions for z in (12, 20))
    assert np.array_equal(first, second) == is_excluded


def detect_changes(logs, end_members=END_MEMBERS, hazards=(1, 2), segments=None):
    logs = np.array(logs)
    no_flags = np.zeros(logs.shape, dtype=bool)
    detector = IonChangeDetector(end_members, list(hazards), 0.9)
    return detector.detect_changes(logs, no_flags, no_flags[:, 0], segments or [Segment(np.arange(len(logs)))])


def test_ion_that_the_ledger_lacks_is_no_evidence_for_or_against_mixing():
    is_chloride = np.arange(6) == 3
    mg = tuple(np.where(is_chloride, nan, water) for water in END_MEMBERS.mg)
    end_members = replace(END_MEMBERS, mg=mg, is_unmeasured=is_chloride)
    mixture = to_logs(mix_waters(GOAF, 0.5))
    first, second = (detect_changes([*[CENTRE] * 3, mixture + shift * is_chloride], end_members) for shift in (0, 2))
    assert second.evidence[3] == approx(first.evidence[3])
    assert second.fractions[3] == approx(first.fractions[3])
    assert first.evidence[3, 0] > log(1000)


def test_sites_in_one_batch_get_the_results_that_they_get_alone():
    mixture, incomplete = to_logs(mix_waters(GOAF, 0.4)), np.where(np.arange(6) < 4, CENTRE, nan)
    sites = [
        [mixture, CENTRE, CENTRE, CENTRE, CENTRE, mixture],
        [CENTRE, CENTRE, CENTRE, mixture, incomplete],
        [CENTRE, CENTRE, CENTRE, CENTRE - 0.8, CENTRE],
    ]
    segments = [Segment(rows) for rows in np.split(np.arange(16), [6, 11])]
    together = detect_changes(np.concatenate(sites), segments=segments)
    for logs, segment in zip(sites, segments, strict=True):
        for name, expected in vars(detect_changes(logs)).items():
            assert getattr(together, name)[segment.rows] == approx(expected, nan_ok=True), name


def test_sample_with_no_site_has_no_result():
    changes = detect_changes([CENTRE] * 2, segments=[Segment(np.array([0]))])
    assert (changes.levels[1], changes.fractions[1].shape) == (NO_BASELINE, (2, 3))
    assert np.isnan(changes.fractions[1]).all()


def test_held_hazard_names_its_most_deviating_ion(set_likelihoods):
    result = evaluate_step([0, 0, 0, 0, 1, 0], (1, 1), HAZARD)
    assert (result.levels.tolist(), np.flatnonzero(result.is_deviating).tolist()) == ([HAZARD], [4])


def test_fraction_beside_a_mistyped_ion_comes_from_the_other_ions(set_likelihoods):
    set_likelihoods(hypothesis=ChangeHypothesis.ENTRY_ERROR)
    logs = to_logs(mix_waters(GOAF, 0.5) * [1, 1, 1, 100, 1, 1])
    assert evaluate_step((logs - CENTRE) / STD, (-9, -9)).fractions[0, 0, 0] == approx(0.5, abs=0.08)


def test_mistyped_ion_masks_no_mixture_beside_an_unchanged_site():
    mistyped = to_logs(mix_waters(GOAF, 0.3) * [1, 1, 1, 100, 1, 1])
    changes = detect_changes([*[CENTRE] * 7, mistyped], segments=[Segment(rows) for rows in np.arange(8).reshape(2, 4)])
    assert changes.levels[[3, 7]].tolist() == [NONE, HAZARD]
