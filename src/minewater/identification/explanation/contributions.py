"""Attribute a sample's beliefs to its hydrochemical features, its location and the sources that were ruled out."""

from functools import partial

import numpy as np

from minewater.brb.explanation.contributions import (
    Contribution,
    FeatureValue,
    ValueBasis,
    combine_complete_evidence,
    compute_class_ranges,
    decompose_beliefs,
)
from minewater.chemistry.features import DERIVED_FEATURES, get_required_ions
from minewater.chemistry.ions import MG_PER_MEQ
from minewater.chemistry.water_types import RATIOS, compute_ion_ratio
from minewater.identification.classification import Classifications
from minewater.samples.table import Qualifier


def compute_contributions(verdicts: Classifications, row: int, compared: list[str]) -> tuple[Contribution, ...]:
    """Return the contributions for sample `row`. An odds chain's features are sorted by odds among `compared`."""
    rules = verdicts.model.rules
    inference = verdicts.unrestricted_inference
    posteriors = {}
    if "samples" in rules.evidence_kinds:
        posteriors["samples"] = combine_complete_evidence(rules, inference.by_chemistry.evidence, row)
        posteriors["place"] = combine_complete_evidence(rules, inference.evidence, row)
    posteriors["expert"] = combine_complete_evidence(rules, inference.evidence, row, with_experts=True)
    posteriors["gaps"] = inference.beliefs[row]
    posteriors["ruled_out"] = verdicts.inference.beliefs[row]
    describe_values = partial(_describe_feature_values, verdicts, row)
    return decompose_beliefs(rules, inference.features[row : row + 1], compared, describe_values, posteriors)


def _describe_feature_values(verdicts: Classifications, row: int, columns: tuple[int, ...]) -> tuple[FeatureValue, ...]:
    model = verdicts.model
    values = []
    for column in columns:
        feature = model.rules.features[column]
        [value] = feature.restore_values(verdicts.inference.features[row, [column]])
        if np.isnan(value):
            continue
        ledger_values = feature.restore_values(model.feature_ranges.values[:, column])
        if feature.key in RATIOS:  # report the raw ratio, without the floor that the rules apply
            [raw_ratio] = compute_ion_ratio(feature.key, verdicts.inference.imputation.mg[[row]] / MG_PER_MEQ)
            value = np.nan_to_num(raw_ratio, nan=value)
            ledger_values = np.where(
                np.isnan(ledger_values), np.nan, compute_ion_ratio(feature.key, model.ledger.ions / MG_PER_MEQ)
            )
        reference_ranges = compute_class_ranges(model.rules, ledger_values)
        values.append(
            FeatureValue(
                feature.key, float(value), feature.unit, _get_value_basis(verdicts, row, feature.key), reference_ranges
            )
        )
    return tuple(values)


def _get_value_basis(verdicts: Classifications, row: int, key: str) -> ValueBasis:
    analyte_keys = get_required_ions(key) if key in DERIVED_FEATURES else (key,)
    qualifiers = {
        int(verdicts.inference.imputation.get_qualifiers(analyte_key, verdicts.samples)[row])
        for analyte_key in analyte_keys
    }
    reported = [
        verdicts.samples.results[analyte_key] for analyte_key in analyte_keys if analyte_key in verdicts.samples.results
    ]
    qualifiers |= {int(Qualifier.BELOW) for results in reported if results.qualifiers[row] == Qualifier.BELOW}
    if qualifiers & {Qualifier.MISSING, Qualifier.ABOVE}:
        return "estimated"
    return "undetected" if Qualifier.BELOW in qualifiers else "measured"
