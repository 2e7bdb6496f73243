"""Which samples each note of a grading names."""

from math import inf, nan

import numpy as np
from helpers import read_csv_text

from minewater.jobs.grading_notes import build_estimate_notes, build_grading_notes
from minewater.quality.grading import grade_groundwater
from minewater.quality.standard import Limit, StandardLevel
from minewater.reuse.screening import screen_samples


def list_noted_samples(text, level_key="permit", **limits):
    """Return the samples of each note, by its code."""
    grades = grade_groundwater(read_csv_text(text))
    screening = screen_samples(grades.amounts, StandardLevel(level_key, {}, limits, True))
    return {note.code: list(note.values.get("samples", ())) for note in build_grading_notes(grades, [screening])}


def test_contradiction_is_noted_only_for_a_measured_total_whose_class_it_affects():
    text = "id,hardness,Ca,Mg\nContradicted,35,230,14\nCensored,>400,,\nHarmless,35,40,1\nConsistent,630,230,14"
    assert list_noted_samples(text)["grade.contradicted"] == ["Contradicted"]


def test_non_detects_without_a_limit_are_noted_separately_for_results_and_sums():
    text = "id,NOx-N,NO3-N,NO2-N\nReported,ND,,\nSummed,,4,ND\nExact,4,,\nExactSum,,4,1"
    notes = list_noted_samples(text, **{"NOx-N": Limit(-inf, 10)})
    assert (notes["grade.uses_no_limit"], notes["grade.sums_no_limit"]) == (["Reported"], ["Summed"])


def test_saline_sample_under_a_discharge_standard_is_noted():
    notes = list_noted_samples("id,SS,TDS\nSaline,5,3000\nFresh,5,300", "gb20426:new", SS=Limit(-inf, 50))
    assert notes["grade.salt_unregulated_note"] == ["Saline"]


def test_sample_with_no_estimate_is_not_worse_than_its_estimate():
    grades = grade_groundwater(read_csv_text("id,Ca,Mg\nEstimated,300,14\nUnestimated,300,14"))
    [note] = build_estimate_notes(grades, np.array([9, nan]))
    assert list(note.values["samples"]) == ["Estimated"]
