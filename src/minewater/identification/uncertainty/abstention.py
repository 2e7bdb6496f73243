"""The reject option: decide for which samples the classifier abstains, and why."""

from dataclasses import dataclass

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT
from minewater.core.arrays import Floats, Mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.model import SourceModel
from minewater.identification.rules import Inference
from minewater.identification.uncertainty.hazard_indicators import find_precursors
from minewater.identification.uncertainty.novelty import compute_novelty, flag_extreme_inputs
from minewater.identification.uncertainty.transcription_errors import find_decisive_errors, find_transcription_errors
from minewater.samples.metadata import REMARK
from minewater.samples.readings import flag_gauge_readings
from minewater.samples.table import Samples

MIN_ASSIGNED_BELIEF = 1 / 3
MAX_IMBALANCE_PERCENT = 20.0


@dataclass(frozen=True, eq=False)
class AbstentionResult:
    """The abstention decision for a batch. `reasons` has, for each abstained row, the causes and then likely errors.

    `is_invalid` marks the analyses that cannot be correct as reported, so that nothing is estimated from them.
    `is_gauge` marks the gauge readings, which are abstained on with no `reasons`, as they hold nothing to identify.
    """

    novelty: Floats
    is_novel: Mask
    is_invalid: Mask
    has_transcription_error: Mask
    is_abstained: Mask
    is_gauge: Mask
    reasons: dict[int, list[Finding]]


def evaluate_abstention(model: SourceModel, samples: Samples, inference: Inference) -> AbstentionResult:
    """Return which samples are too novel, unbalanced, incomplete or ambiguous to classify, with the reasons."""
    imputation = inference.imputation
    is_incomplete = inference.combined.sum(1) < MIN_ASSIGNED_BELIEF
    is_ambiguous = inference.beliefs.sum(1) < MIN_ASSIGNED_BELIEF

    novelty_scores = compute_novelty(model.rules.sample_rules, inference.features)
    is_distant = (novelty_scores > model.calibration.novelty_threshold) & ~is_incomplete
    is_extreme = flag_extreme_inputs(model.rules, model.feature_ranges, inference.features)
    is_novel = is_distant | is_extreme.any(1)

    imbalance = imputation.compute_imbalance(imputation.balance)
    unbalanced = imbalance > BALANCE_FAIL_PERCENT
    errors_by_row = find_transcription_errors(model, samples, inference, np.flatnonzero(unbalanced | is_novel))
    has_error = np.isin(np.arange(len(samples)), list(errors_by_row))
    is_invalid = (imbalance > MAX_IMBALANCE_PERCENT) | has_error | (unbalanced & is_ambiguous)

    is_abstained = is_invalid | is_novel | is_ambiguous
    reasons_by_row = find_decisive_errors(model, samples, inference, np.flatnonzero(~is_abstained))
    is_gauge = flag_gauge_readings(samples) & is_incomplete
    is_gauge[is_gauge] = [not find_precursors(remark) for remark in samples.particular(REMARK)[is_gauge].tolist()]
    for row in np.flatnonzero(is_abstained & ~is_gauge).tolist():
        reasons = []
        if is_invalid[row] and unbalanced[row]:
            reasons.append(make_finding("verdict.unbalanced", balance=float(imputation.balance[row])))
        if is_novel[row]:
            reasons.append(make_finding("verdict.unknown"))
        if is_incomplete[row]:
            reasons.append(make_finding("verdict.too_little"))
        if not reasons:
            reasons.append(make_finding("verdict.disputed"))
        reasons_by_row[row] = reasons + errors_by_row.get(row, [])
    is_abstained[list(reasons_by_row)] = True
    return AbstentionResult(novelty_scores, is_novel, is_invalid, has_error, is_abstained, is_gauge, reasons_by_row)
