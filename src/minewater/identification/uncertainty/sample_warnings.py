"""Warnings on a classification: out-of-range values, incomplete analyses and unused analytes."""

from collections.abc import Iterator

import numpy as np

from minewater.chemistry.features import PERCENT_FEATURES
from minewater.chemistry.ions import BALANCE_FAIL_PERCENT
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.model import SourceModel
from minewater.identification.rules import Inference
from minewater.identification.uncertainty.abstention import AbstentionResult
from minewater.identification.uncertainty.hazard_indicators import find_inconclusive_indicators, resolve_indicators
from minewater.identification.uncertainty.novelty import compute_range_excess, flag_extreme_inputs
from minewater.samples.table import Qualifier, Samples

MAX_REPORTED_FEATURES = 3  # for each novel sample
MIN_RELATIVE_DEVIATION = 0.4  # fraction of the sample's largest deviation
MIN_RANGE_WIDTH = 0.1  # lower bound of the scaled feature range that normalises a deviation
RowWarnings = Iterator[tuple[int, Finding]]


def find_sample_warnings(
    model: SourceModel, samples: Samples, inference: Inference, abstention: AbstentionResult
) -> dict[int, list[Finding]]:
    """Return the warnings by row index. Rows with no warning are omitted."""
    warnings_by_row: dict[int, list[Finding]] = {}
    for row, warning in (
        *_iter_range_warnings(model, samples, inference, abstention),
        *_iter_analysis_warnings(model, inference, abstention),
    ):
        warnings_by_row.setdefault(row, []).append(warning)
    for key, rows in find_inconclusive_indicators(samples, resolve_indicators(model.indicator_overrides)).items():
        for row in np.flatnonzero(rows).tolist():
            warnings_by_row.setdefault(row, []).append(make_finding("sample.coarse_limit", analyte=key))
    return warnings_by_row


def find_unused_analytes(model: SourceModel, samples: Samples, indicators: dict[int, list[Finding]]) -> dict[str, Mask]:
    """Return, by analyte, a mask of the rows where it was measured but used by no input, expert rule or indicator.

    Unrecognised columns are included, since they may hold any analyte.
    """
    used = {*model.rules.inputs, *(key for rule in model.rules.expert_rules for key in rule.when)}
    unused = {key: samples.results[key].is_measured for key in samples.analytes_beside(used)}
    for row, findings in indicators.items():
        keys = {finding.values["analyte"] for finding in findings}
        for key in unused.keys() - samples.analytes_beside(keys):
            unused[key][row] = False
    return unused | {heading: texts != "" for heading, texts in samples.unread_columns.items()}


def _mask_input_features(model: SourceModel, percent: bool) -> Mask:
    """Return a mask of the features that are the inputs themselves: meq% for data in meq%, else concentrations."""
    inputs = set(model.rules.inputs)
    if percent or model.ledger.percent:
        inputs |= set(PERCENT_FEATURES)
        inputs -= set(MAJOR_IONS)
    return np.array([feature.key in inputs for feature in model.rules.features])


def _iter_range_warnings(
    model: SourceModel, samples: Samples, inference: Inference, abstention: AbstentionResult
) -> RowWarnings:
    rules = model.rules
    ranges = model.feature_ranges
    features = np.where(_mask_input_features(model, inference.imputation.percent), inference.features, np.nan)

    def to_original_unit(column: int, scaled: float) -> float:
        return float(rules.features[column].restore_values(np.array([scaled]))[0])

    def make_range_warning(code: str, row: int, column: int, **values: float) -> Finding:
        feature = rules.features[column]
        ledger_range = {
            "feature": feature.key,
            "unit": feature.unit,
            "low": to_original_unit(column, ranges.low[column]),
            "high": to_original_unit(column, ranges.high[column]),
        }
        results = samples.results.get(feature.key)
        if results is not None and results.qualifiers[row] == Qualifier.BELOW:  # its substitute is no measurement
            return make_finding("sample.atypical_non_detect", **ledger_range)
        return make_finding(code, value=to_original_unit(column, features[row, column]), **ledger_range, **values)

    # A reported transcription error already explains the out-of-range values.
    features[abstention.has_transcription_error] = np.nan
    outside = compute_range_excess(ranges, features) > 0
    is_extreme = flag_extreme_inputs(rules, ranges, features)
    unknown_rows = np.flatnonzero(abstention.is_novel)
    activation = rules.sample_rules.activate_rules(inference.features[unknown_rows], len(rules.sources))
    nearest_rows = activation.rules[np.arange(len(unknown_rows)), activation.weights.argmax(1)]
    for row, nearest in zip(unknown_rows.tolist(), ranges.values[nearest_rows], strict=True):
        deviations = np.nan_to_num(np.abs(features[row] - nearest) / np.fmax(ranges.high - ranges.low, MIN_RANGE_WIDTH))
        deviations[is_extreme[row] & (deviations > 0)] += deviations.max()
        for column in np.argsort(-deviations)[:MAX_REPORTED_FEATURES].tolist():
            if deviations[column] >= MIN_RELATIVE_DEVIATION * deviations.max() > 0:
                nearest_value = to_original_unit(column, nearest[column])
                yield row, make_range_warning("sample.unlike", row, column, nearest=nearest_value)
                outside[row, column] = False
    for row, column in np.argwhere(outside).tolist():
        yield row, make_range_warning("sample.outside", row, column)


def _iter_analysis_warnings(model: SourceModel, inference: Inference, abstention: AbstentionResult) -> RowWarnings:
    imputation = inference.imputation
    if imputation.percent and not model.ledger.percent:
        for row in range(len(imputation.mg)):
            yield row, make_finding("sample.percent")
    for row, column in np.argwhere(imputation.is_imputed).tolist():
        yield row, make_finding("sample.estimated", feature=MAJOR_IONS[column])
    for row in np.flatnonzero(imputation.is_non_detect.any(1)).tolist():
        yield (
            row,
            make_finding("sample.undetected", features=np.array(MAJOR_IONS)[imputation.is_non_detect[row]].tolist()),
        )
    unbalanced = (np.abs(imputation.balance) > BALANCE_FAIL_PERCENT) & ~abstention.is_invalid
    for row in np.flatnonzero(unbalanced).tolist():
        yield row, make_finding("sample.unbalanced", balance=float(imputation.balance[row]))
    keys = np.array([feature.key for feature in model.rules.features])
    missing = np.isnan(inference.features) & _mask_input_features(model, imputation.percent)
    for row in np.flatnonzero(missing.any(1)).tolist():
        yield row, make_finding("sample.missing", features=keys[missing[row]].tolist())
