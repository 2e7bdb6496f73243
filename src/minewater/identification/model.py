"""The fitted source model: its rules, its calibration and its training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Mask
from minewater.core.diagnostics import Finding, InputError
from minewater.core.reprs import format_short_repr
from minewater.core.schema import stored_record
from minewater.core.storage import File, FileFormat, parse_model, serialize_model
from minewater.identification.labels import HazardFlags
from minewater.identification.ledger import Ledger
from minewater.identification.ledger_record import (
    FeatureRanges,
    LedgerRecord,
    build_ledger_record,
    compute_feature_ranges,
)
from minewater.identification.migrations import migrate_format_1, migrate_format_2, migrate_format_3
from minewater.identification.rules import SourceRules
from minewater.identification.training import fit_rules
from minewater.identification.uncertainty.calibration import (
    Calibration,
    calibrate_rules,
    count_required_sites,
)
from minewater.identification.uncertainty.hazard_evidence import (
    FALSE_ALARM_RATE,
    MIN_SITES,
    HazardCalibration,
    calibrate_hazard,
)
from minewater.identification.uncertainty.hazard_indicators import HazardIndicator
from minewater.mixing.end_members import EndMemberData
from minewater.mixing.model import MixtureModel

MODEL_FILE_KIND = FileFormat(
    "minewater source model", migrations=(migrate_format_1, migrate_format_2, migrate_format_3)
)


@stored_record(hazard_flags="marks", indicator_overrides="signs")
@dataclass(frozen=True, eq=False)
class SourceModel:
    """A fitted and calibrated source classifier, as stored in a model file.

    `indicator_overrides` holds only the user's changes to the bundled hazard indicators. `feature_names` are the
    columns of the DataFrame that a `SourceClassifier` was fitted on, if any.
    """

    seed: int | None
    hazard_flags: HazardFlags
    indicator_overrides: dict[str, HazardIndicator]
    rules: SourceRules
    calibration: Calibration
    ledger: LedgerRecord
    use_place: bool = True
    feature_names: tuple[str, ...] = ()

    __repr__ = format_short_repr

    def __post_init__(self) -> None:
        rules = self.rules
        calibration = self.calibration
        shape = (len(calibration.classes), len(rules.inputs))
        if self.ledger.qualifiers.shape != shape:
            raise ValueError(f"ledger.qualifiers must have shape {shape}, got {self.ledger.qualifiers.shape}")
        if not np.array_equal(calibration.classes, rules.sample_rules.classes):
            raise ValueError(
                f"calibration.classes must equal {rules.sample_rules.classes} of sample_rules, "
                f"got {calibration.classes}"
            )
        if (count := len(calibration.layer_accuracy)) != len(rules.chain.layers):
            raise ValueError(f"calibration.layer_accuracy must have length {len(rules.chain.layers)}, got {count}")
        if (count := len(np.unique(calibration.classes))) != len(rules.sources):
            raise ValueError(f"calibration.classes must have {len(rules.sources)} distinct values, got {count}")

    @property
    def sources(self) -> tuple[str, ...]:
        return self.rules.sources

    @property
    def hazardous(self) -> tuple[str, ...]:
        return tuple(name for name in self.hazard_flags.sources if name in self.sources)

    @property
    def unclassified(self) -> tuple[str, ...]:
        """The sources whose hazard status is unknown."""
        return tuple(name for name in self.hazard_flags.unclassified if name in self.sources)

    @property
    def is_hazardous(self) -> Mask:
        """A mask over `sources`."""
        return np.isin(self.sources, self.hazardous)

    @cached_property
    def has_enough_sites(self) -> Mask:
        """A mask of the `sources` with at least `MIN_SITES` sites, which a bound on their fraction needs."""
        return np.array([self.calibration.count_sites(source) >= MIN_SITES for source in range(len(self.sources))])

    @property
    def has_single_samples(self) -> bool:
        """Whether each source has one sample, so that the model can unmix a water but not classify it."""
        return len(self.ledger.ids) == len(self.sources)

    @cached_property
    def feature_ranges(self) -> FeatureRanges:
        return compute_feature_ranges(self.ledger, self.rules)

    @cached_property
    def _mixture_cache(self) -> dict[tuple[frozenset[str], bool], tuple[MixtureModel, list[Finding]]]:
        return {}

    def get_mixture_model(
        self, sources: Sequence[str] = (), percent: bool = False
    ) -> tuple[MixtureModel, list[Finding]]:
        """Return the cached mixing model of `sources`, or of all; and notes on unused inputs and excluded outliers.

        `percent` selects the model for samples in meq%.
        """
        sources = sources or self.sources
        key = (frozenset(sources), percent or self.ledger.percent)
        if key not in self._mixture_cache:
            rules = self.rules
            data = EndMemberData(
                sources=self.sources,
                inputs=rules.inputs,
                ids=self.ledger.ids,
                classes=self.calibration.classes,
                sites=self.calibration.groups,
                mg=self.ledger.ions,
                other_results={
                    feature.key: feature.restore_values(column)
                    for feature, column in zip(rules.features, rules.sample_rules.rows.T, strict=True)
                    if feature.key in rules.inputs and feature.key not in MAJOR_IONS
                },
            )
            end_members, unused_notes, outlier_notes = data.build_end_members(sources)
            self._mixture_cache[key] = (MixtureModel(end_members, key[1]), unused_notes + outlier_notes)
        return self._mixture_cache[key]

    @cached_property
    def _hazard_cache(self) -> dict[tuple[int, bool, bytes], HazardCalibration]:
        return {}

    def get_hazard_calibration(self, source: int, percent: bool, is_measured: Mask) -> HazardCalibration:
        """Return the cached calibration of `source`, for samples with the mixing model's columns in `is_measured`."""
        key = (source, percent, is_measured.tobytes())
        if key not in self._hazard_cache:
            mixture_model, _ = self.get_mixture_model(percent=percent)
            self._hazard_cache[key] = calibrate_hazard(
                mixture_model,
                source,
                is_measured,
                self.calibration.predicted == source,
                bool(self.has_enough_sites[source]),
                FALSE_ALARM_RATE / len(self.hazardous),
            )
        return self._hazard_cache[key]

    def count_required_sites(self, source: str, confidence: float) -> int:
        """Return the minimum number of sites at which `source` can be excluded at `confidence`."""
        return MIN_SITES if source in self.hazardous else count_required_sites(confidence)

    def find_undersampled_sources(self, confidence: float) -> dict[str, int]:
        """Return the site count of each source that has too few sites to be excluded at `confidence`."""
        site_counts = {name: self.calibration.count_sites(index) for index, name in enumerate(self.sources)}
        return {
            name: count for name, count in site_counts.items() if count < self.count_required_sites(name, confidence)
        }

    def without_place(self) -> SourceModel:
        calibration = replace(self.calibration, spatial_accuracy=None)
        return replace(
            self, rules=replace(self.rules, location_antecedents=()), calibration=calibration, use_place=False
        )

    def to_json(self) -> bytes:
        return serialize_model(MODEL_FILE_KIND, self)


def train_model(ledger: Ledger, method: str = "default", seed: int | None = 0) -> SourceModel:
    return calibrate_model(fit_rules(ledger, method, seed), ledger, seed)


def calibrate_model(rules: SourceRules, ledger: Ledger, seed: int | None, thresholds_only: bool = False) -> SourceModel:
    """Return the model of `rules`, calibrated by cross-validation on `ledger`; see `calibrate_rules`."""
    calibration = calibrate_rules(ledger, rules, seed, thresholds_only)
    return SourceModel(
        seed,
        ledger.hazard_flags,
        ledger.knowledge.indicator_overrides,
        rules,
        calibration,
        build_ledger_record(ledger, rules),
    )


def load_model(file: File) -> SourceModel:
    return parse_model(file, MODEL_FILE_KIND, SourceModel)


def validate_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError("error.confidence", given=f"{confidence:g}")
