"""Samples and source models that need no parsing or training, and whose results can be calculated by hand."""

from types import SimpleNamespace

import numpy as np
from helpers import GOAF, IONS, SANDSTONE

from minewater.brb.features import Feature
from minewater.brb.learning import Evidence
from minewater.brb.sample_rules import AttributeScale, SampleRules
from minewater.core.analytes import get_analyte
from minewater.core.arrays import STRING_DTYPE
from minewater.identification.ledger_record import FeatureRanges
from minewater.identification.rules import SourceRules, build_feature_matrix
from minewater.samples.table import Qualifier, Results, Samples

# With no offset, a feature is the base-10 logarithm of the concentration.
ION_FEATURES = tuple(Feature(ion, "mg/L", 0.0) for ion in IONS)
TWO_SOURCE_LEDGER = {
    name: [factor * np.array(water) for factor in (0.8, 1, 1.25)]
    for name, water in (("Goaf", GOAF), ("Sandstone", SANDSTONE))
}


def build_texts(texts):
    return np.array(texts, STRING_DTYPE)


def build_results(key, cells, unit=None):
    """Return the results of `cells`: numbers, None if not measured, or a non-detect such as "<5"."""
    values = np.array([float(cell[1:]) if isinstance(cell, str) else cell for cell in cells], dtype=float)
    is_non_detect = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
    qualifiers = np.select([np.isnan(values), is_non_detect], [Qualifier.MISSING, Qualifier.BELOW], Qualifier.EXACT)
    return Results(key, unit or get_analyte(key).unit, values, qualifiers.astype(np.int8), np.zeros(len(cells), bool))


def build_samples(*waters, ion_unit="mg/L", particulars=None, **columns):
    """Return samples W1, W2, ... of `waters`, in the order of `IONS`. `columns` has the cells of other analytes."""
    results = {
        ion: build_results(ion, cells, ion_unit) for ion, cells in zip(IONS, zip(*waters, strict=True), strict=False)
    }
    results |= {key: build_results(key, cells) for key, cells in columns.items()}
    particulars = {role: build_texts(texts) for role, texts in (particulars or {}).items()}
    row_count = max(map(len, (waters, *columns.values(), *particulars.values())))
    ids, blanks = build_texts([f"W{row + 1}" for row in range(row_count)]), build_texts([""] * row_count)
    dates = np.full(row_count, "NaT", "datetime64[s]")
    return Samples("samples", ids, blanks, blanks, dates, results, particulars=particulars)


class NearestSampleRules(SourceRules):
    """Rules that give all their belief to the source of the nearest ledger sample, less that of missing features."""

    def __post_init__(self):
        pass

    def compute_evidence(self, features, _get_values, _extra_distance):
        distances = np.nansum(np.abs(features[:, None] - self.sample_rules.rows), axis=2)
        beliefs = np.eye(len(self.sources))[self.sample_rules.classes[distances.argmin(1)]]
        beliefs *= self.sample_rules.compute_completeness(features)[:, None]
        return Evidence(np.ones((len(features), 1)), beliefs[:, None])


def build_model(waters_by_source=TWO_SOURCE_LEDGER, features=ION_FEATURES, novelty_threshold=0.15, **tracers):
    """Return a nearest-sample model. The mismatch of a feature that differs by d is sqrt(d / 10).

    `tracers` has the results of each further input, for every ledger row.
    """
    waters = [water for waters in waters_by_source.values() for water in waters]
    classes = np.repeat(np.arange(len(waters_by_source)), list(map(len, waters_by_source.values())))
    rows = build_feature_matrix(features, np.array(waters, dtype=float), False, build_samples(*waters, **tracers))
    scales = (AttributeScale(np.array([-5.0, 5.0]), 10.0),) * len(features)
    rules = NearestSampleRules(
        method="default",
        sources=tuple(waters_by_source),
        inputs=(*IONS, *tracers),
        features=features,
        importance=None,
        balance_quantiles=(-2.0, 0.0, 2.0),
        chain=None,
        chain_weight=0.0,
        sample_rules=SampleRules(scales, np.ones(len(features)), rows, classes, np.ones(len(rows))),
        expert_rules=(),
        location_antecedents=(),
    )
    return SimpleNamespace(
        rules=rules,
        feature_ranges=FeatureRanges(rows, rows.min(0), rows.max(0), np.zeros(len(features), dtype=bool)),
        calibration=SimpleNamespace(novelty_threshold=novelty_threshold),
        ledger=SimpleNamespace(percent=False),
        indicator_overrides={},
    )


def replace_ions(water, **overrides):
    """Return `water` with the concentrations in `overrides`, where `Na` stands for Na+K."""
    return [overrides.get(ion.removesuffix("+K"), value) for ion, value in zip(IONS, water, strict=True)]
