"""Rules that keep a hazard from being understated, and the record that is reported with its level."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GOAF, SANDSTONE, make_samples, read_csv_text

from minewater.identification import classification
from minewater.identification.labels import is_non_hazardous
from minewater.identification.uncertainty.hazard_indicators import HazardIndicator, find_inconclusive_indicators


def test_only_a_detection_limit_above_the_threshold_is_inconclusive():
    samples = read_csv_text("id,Fe\nA,<2\nB,<1\nC,2\nD,0.5")
    masks = find_inconclusive_indicators(samples, {"Fe": HazardIndicator(above=1)})
    assert masks["Fe"].tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("labels", "expected"), [(["sandstone", "砂岩水"], True), (["sandstone", "X9"], False)], ids=str
)
def test_merged_source_is_non_hazardous_only_if_every_label_is(labels, expected):
    assert is_non_hazardous("X9", labels) == expected


def test_likeliest_source_may_be_half_of_the_water_whatever_the_mixing_model_says(training, monkeypatch):
    assess_hazards = classification.assess_hazards

    def exclude_every_source(*arguments):
        assessment = assess_hazards(*arguments)
        false_mask = np.zeros_like(assessment.is_indicated)
        bounds = np.full(false_mask.shape, 0.1)
        return replace(assessment, is_indicated=false_mask, may_be_dominant=false_mask, upper_bounds=bounds)

    monkeypatch.setattr(classification, "assess_hazards", exclude_every_source)
    verdicts = classification.classify_samples(training.model, make_samples(GOAF, SANDSTONE))
    hazards = [verdicts[row].hazards["Goaf water"] for row in range(2)]
    assert [(hazard.level, hazard.share_high) for hazard in hazards] == [("possible", 0.5), ("unlikely", 0.1)]


def test_record_counts_the_other_sources_sites_at_the_same_level(training):
    verdicts = classification.classify_samples(training.model, make_samples(GOAF, SANDSTONE))
    indicated, unlikely = (verdicts[row].hazards["Goaf water"].record for row in range(2))
    assert indicated.other_sites_at_level <= 0.1 * indicated.other_sites
    assert unlikely.other_sites_at_level >= 0.9 * unlikely.other_sites
