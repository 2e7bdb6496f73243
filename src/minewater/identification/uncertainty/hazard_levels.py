"""The hazard levels, their record on the ledger's held-out sites, and what the ledger lacks to decide one."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from minewater.core.arrays import Ints, Mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.model import SourceModel
from minewater.identification.uncertainty.hazard_assessment import HazardAssessment
from minewater.identification.uncertainty.hazard_evidence import MIN_SITES
from minewater.identification.uncertainty.tracer_separation import find_best_tracer

HazardLevel = Literal["indicated", "possible", "unlikely"]
HAZARD_LEVELS: tuple[HazardLevel, ...] = ("indicated", "possible", "unlikely")  # most severe first
FEW_SITES = 10  # with fewer, more sites are recommended even where sources overlap


@dataclass(frozen=True)
class LevelRecord:
    """How many held-out sites of a source, and of the other sources, got a level. The field names are JSON keys."""

    source_sites_at_level: int
    source_sites: int
    other_sites_at_level: int
    other_sites: int


def select_level_indices(is_indicated: Mask, is_candidate: Mask) -> Ints:
    """Return indices into `HAZARD_LEVELS`."""
    return np.select([is_indicated, is_candidate], [0, 1], 2)


@dataclass(frozen=True, eq=False)
class LedgerLimits:
    """What the ledger can and cannot decide, for the samples of `assessment`. `confidence` is that of the bounds."""

    model: SourceModel
    assessment: HazardAssessment
    confidence: float
    _records: dict[tuple[int, int, HazardLevel], LevelRecord | None] = field(default_factory=dict)
    _overlaps: dict[tuple[int, int], Finding] = field(default_factory=dict)

    def get_record(self, row: int, source: int, level: HazardLevel) -> LevelRecord | None:
        """Return the record of `level` for samples with the same analytes as `row`, or None if there is none."""
        key = (int(self.assessment.pattern_indices[row]), source, level)
        if key not in self._records:
            self._records[key] = self._count_sites(*key)
        return self._records[key]

    def describe_limit(self, row: int, source: int) -> Finding | None:
        """Return why the ledger leaves `source` possible in `row`, or None if the analysis is incomplete."""
        assessment = self.assessment
        name = self.model.sources[source]
        site_count = self.model.calibration.count_sites(source)
        if not self.model.has_enough_sites[source]:
            return make_finding("evidence.too_few_sites", source=name, sites=site_count, needed=MIN_SITES)
        if not assessment.is_scored[row]:
            return None
        if assessment.needs_sites[row, source]:
            return make_finding("evidence.more_sites", source=name, sites=site_count)
        fractions = assessment.mean_fractions[row].copy()
        fractions[source] = -1
        key = (source, int(fractions.argmax()))
        if key not in self._overlaps:
            self._overlaps[key] = self._describe_overlap(*key)
        return self._overlaps[key]

    def _describe_overlap(self, source: int, other_source: int) -> Finding:
        model = self.model
        names = {"source": model.sources[source], "other": model.sources[other_source]}
        sparser_source = min(source, other_source, key=model.calibration.count_sites)  # `source` wins a tie
        name, site_count = model.sources[sparser_source], model.calibration.count_sites(sparser_source)
        sites = make_finding("evidence.few_sites", source=name, sites=site_count) if site_count < FEW_SITES else ""
        if best := find_best_tracer(model, source, other_source):
            return make_finding("evidence.overlap_with_tracer", **names, analytes=[best.tracer.key], sites=sites)
        return make_finding("evidence.overlap", **names, sites=sites)

    def _count_sites(self, pattern_index: int, source: int, level: HazardLevel) -> LevelRecord | None:
        calibration = self.assessment.calibrations.get((pattern_index, source))
        if calibration is None or not calibration.held_out.is_source.any():
            return None
        held_out = calibration.held_out
        is_candidate = calibration.may_be_dominant(held_out.mean_fractions, held_out.log_ratios, self.confidence)
        is_likeliest = held_out.is_likeliest
        level_indices = select_level_indices(
            calibration.is_indicated(held_out.log_ratios, is_likeliest), is_candidate | is_likeliest
        )
        at_level = level_indices == HAZARD_LEVELS.index(level)
        masks = (held_out.is_source & at_level, held_out.is_source, ~held_out.is_source & at_level, ~held_out.is_source)
        return LevelRecord(*(round(held_out.weights[mask].sum()) for mask in masks))
