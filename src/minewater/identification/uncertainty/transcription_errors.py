"""Detect transcription errors: a wrong unit, a shifted decimal point, or two swapped ions.

Each candidate error is reversed in turn, and reported if the corrected analysis balances and has a lower novelty score.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, BALANCE_PASS_PERCENT, MG_PER_MEQ, Ions, extract_major_ions
from minewater.core.analytes import ANIONS, CATIONS, MAJOR_IONS, get_analyte
from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.identification.model import SourceModel
from minewater.identification.rules import Inference, build_feature_matrix
from minewater.identification.uncertainty.novelty import compute_novelty, compute_range_excess, flag_extreme_inputs
from minewater.samples.table import Samples

MG_PER_UNIT = {
    "meq/L": MG_PER_MEQ,
    "mmol/L": np.array([get_analyte(ion).molar_mass for ion in MAJOR_IONS]),
    "g/L": np.full(len(MAJOR_IONS), 1000.0),
    "µg/L": np.full(len(MAJOR_IONS), 0.001),
}
DECIMAL_SHIFT_FACTORS = {
    "slip.tenth": 0.1,
    "slip.tenfold": 10.0,
    "slip.hundredth": 0.01,
    "slip.hundredfold": 100.0,
}
MAX_REPORTED_ERRORS = 2
PERCENT_SUM_TOLERANCE = 2  # maximum deviation of a percentage sum from 100 that rounding can cause


@dataclass(frozen=True, eq=False)
class _Correction:
    """Analyses with one kind of error reversed. `ions` lists the changed ions, and is empty if all changed."""

    code: str
    mg: Floats
    ions: tuple[str, ...] = ()
    unit: str = ""


def find_transcription_errors(
    model: SourceModel, samples: Samples, inference: Inference, rows: Ints
) -> dict[int, list[Finding]]:
    """Return, for each index in `rows`, the transcription errors that would explain the analysis, most likely first."""
    suspects = samples[rows]
    imputation = inference.imputation
    ions = extract_major_ions(suspects).mask_false_zeros()
    unbalanced = imputation.compute_imbalance(ions.balance) > BALANCE_FAIL_PERCENT
    novelty_scores = compute_novelty(model.rules.sample_rules, inference.features[rows])
    corrections_by_index: dict[int, list[tuple[float, _Correction]]] = {}
    for correction in _generate_corrections(ions):
        imbalance = imputation.compute_imbalance(ions.with_concentrations(correction.mg).balance)
        if correction.unit:
            candidate_rows = np.flatnonzero(
                ~(imbalance > BALANCE_FAIL_PERCENT)
            )  # an incomplete analysis has a NaN balance, and passes
        else:
            candidate_rows = np.flatnonzero(unbalanced & (imbalance <= BALANCE_PASS_PERCENT))
        if len(candidate_rows) == 0:
            continue
        features = build_feature_matrix(
            model.rules.features, correction.mg[candidate_rows], ions.percent, suspects[candidate_rows]
        )
        corrected_scores = compute_novelty(model.rules.sample_rules, features)
        # Without a failed charge balance, a correction counts only if it brings the novelty score below the threshold.
        limit = np.where(unbalanced[candidate_rows], np.inf, model.calibration.novelty_threshold)
        is_improved = corrected_scores < np.minimum(novelty_scores[candidate_rows], limit)
        is_improved &= ~flag_extreme_inputs(model.rules, model.feature_ranges, features).any(1)
        for index, score in zip(
            candidate_rows[is_improved].tolist(), corrected_scores[is_improved].tolist(), strict=True
        ):
            corrections_by_index.setdefault(index, []).append((score, correction))

    errors_by_row = {
        int(rows[index]): _select_best_corrections(corrections, index, ions.percent)
        for index, corrections in corrections_by_index.items()
    }
    for index in np.flatnonzero(unbalanced & _is_percent_composition(ions)):
        errors_by_row[int(rows[index])] = [make_finding("slip.unit", unit="meq%")]
    return errors_by_row


def find_decisive_errors(
    model: SourceModel, samples: Samples, inference: Inference, rows: Ints
) -> dict[int, list[Finding]]:
    """Return, by row, the out-of-range inputs whose likely decimal error determines the most likely source.

    An error in a minor ion or a tracer leaves the charge balance within its limit. It is reported if shifting the
    decimal point brings the input nearer to the ledger's range, leaves the balance no worse, and makes another source
    the most likely. `inference` must not use locations.
    """
    rules = model.rules
    imputation = inference.imputation
    excess = compute_range_excess(model.feature_ranges, inference.features[rows])
    is_outside = excess > 0
    errors: dict[int, list[Finding]] = {}
    for column, feature in enumerate(rules.features):
        suspect_rows = rows[is_outside[:, column]]
        if feature.key not in rules.inputs or feature.log_offset is None or len(suspect_rows) == 0:
            continue
        suspects = samples[suspect_rows].without_place()
        ions = extract_major_ions(suspects)
        max_imbalance = np.fmax(imputation.compute_imbalance(imputation.balance[suspect_rows]), BALANCE_PASS_PERCENT)
        for factor in DECIMAL_SHIFT_FACTORS.values():
            mg = imputation.mg[suspect_rows] * np.where(np.equal(MAJOR_IONS, feature.key), factor, 1.0)
            shifted = suspects if feature.key in MAJOR_IONS else _scale_results(suspects, feature.key, factor)
            features, beliefs = rules.combine_beliefs(mg, imputation.percent, shifted)
            is_decisive = (
                (
                    compute_range_excess(model.feature_ranges, features)[:, column]
                    < excess[is_outside[:, column], column]
                )
                & ~(imputation.compute_imbalance(ions.with_concentrations(mg).balance) > max_imbalance)
                & (beliefs.argmax(1) != inference.combined[suspect_rows].argmax(1))
            )
            for index in np.flatnonzero(is_decisive).tolist():
                value = float(feature.restore_values(features[index, [column]])[0])
                source = rules.sources[beliefs[index].argmax()]
                error = make_finding("slip.decisive", feature=feature.key, value=value, source=source)
                errors.setdefault(int(suspect_rows[index]), [error])
    return errors


def _scale_results(samples: Samples, key: str, factor: float) -> Samples:
    scaled = replace(samples.results[key], values=samples.results[key].values * factor)
    return replace(samples, results={**samples.results, key: scaled})


def _generate_corrections(ions: Ions) -> Iterator[_Correction]:
    if not ions.percent:
        for unit, mg_per_unit in MG_PER_UNIT.items():
            yield _Correction("slip.unit", ions.mg * mg_per_unit, unit=unit)
    for column, ion in enumerate(MAJOR_IONS):
        for code, factor in DECIMAL_SHIFT_FACTORS.items():
            mg = ions.mg.copy()
            # The substitute for a non-detect was never typed, so it has no decimal point to shift.
            mg[:, column] *= np.where(ions.is_non_detect[..., column], 1.0, factor)
            yield _Correction(code, mg, (ion,))
    if not ions.percent:
        for first, second in combinations(range(len(MAJOR_IONS)), 2):
            mg = ions.mg.copy()
            mg[:, [first, second]] = ions.mg[:, [second, first]]
            yield _Correction("slip.swapped", mg, (MAJOR_IONS[first], MAJOR_IONS[second]))


def _select_best_corrections(corrections: list[tuple[float, _Correction]], index: int, percent: bool) -> list[Finding]:
    """Return the errors with the lowest novelty scores: at most one for each ion or ion pair, and one wrong unit."""
    best: dict[tuple[str, ...], Finding] = {}
    for _, correction in sorted(corrections, key=lambda error: error[0]):
        if correction.unit:
            error = make_finding(correction.code, unit=correction.unit)
        elif len(correction.ions) == 2:
            first, second = correction.ions
            error = make_finding(correction.code, first=first, second=second)
        else:
            [ion] = correction.ions
            values = correction.mg[index] / MG_PER_MEQ if percent else correction.mg[index]
            error = make_finding(correction.code, feature=ion, value=float(values[MAJOR_IONS.index(ion)]))
        best.setdefault(correction.ions, error)
    return list(best.values())[:MAX_REPORTED_ERRORS]


def _is_percent_composition(ions: Ions) -> Mask:
    sums = np.array([ions.mg[:, np.isin(MAJOR_IONS, ion_group)].sum(1) for ion_group in (CATIONS, ANIONS)])
    return np.asarray((np.abs(sums - 100) < PERCENT_SUM_TOLERANCE).all(0))
