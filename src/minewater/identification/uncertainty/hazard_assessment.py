"""Apply the calibrated evidence of each hazardous source to a batch of samples."""

from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask, find_unique_rows
from minewater.identification.model import SourceModel
from minewater.identification.uncertainty.hazard_evidence import HazardCalibration
from minewater.mixing.model import DOMINANT_FRACTION, MIN_COLUMNS


@dataclass(frozen=True, eq=False)
class HazardAssessment:
    """The evidence by sample and source. Only the columns of hazardous sources are set, except in `mean_fractions`.

    `is_scored` marks the samples with enough ions, and `has_fit` those that some mixture of known sources fits.
    `needs_sites` marks a source that the same scores would exclude if the ledger had many sites. The calibration of a
    sample is `calibrations[pattern_indices[row], source]`, as it depends on which tracers were measured.
    """

    is_scored: Mask
    has_fit: Mask
    mean_fractions: Floats
    upper_bounds: Floats
    likelihood_ratios: Floats
    is_indicated: Mask
    may_be_dominant: Mask
    needs_sites: Mask
    pattern_indices: Ints
    calibrations: dict[tuple[int, int], HazardCalibration]


def assess_hazards(
    model: SourceModel,
    values: Floats,
    percent: bool,
    confidence: float,
    alternatives: tuple[Ints, Floats] | None = None,
    likeliest_sources: Ints | None = None,
) -> HazardAssessment:
    """Return the assessment of `values`, which has the columns of `model.get_mixture_model()`.

    `alternatives` are row indices and other plausible values of those rows. A source is excluded only if it is excluded
    for every alternative. `likeliest_sources` has the rules' source for each row, or -1 where they name none.
    """
    shape = (len(values), len(model.sources))
    result = HazardAssessment(
        is_scored=np.zeros(len(values), dtype=bool),
        has_fit=np.zeros(len(values), dtype=bool),
        mean_fractions=np.zeros(shape),
        upper_bounds=np.ones(shape),
        likelihood_ratios=np.full(shape, np.nan),
        is_indicated=np.zeros(shape, dtype=bool),
        may_be_dominant=np.zeros(shape, dtype=bool),
        needs_sites=np.zeros(shape, dtype=bool),
        pattern_indices=np.full(len(values), -1),
        calibrations={},
    )
    if not model.hazardous:
        return result
    mixture_model, _ = model.get_mixture_model(percent=percent)
    is_measured = ~np.isnan(values)
    is_ion = mixture_model.end_members.columns.is_ion
    result.is_scored[:] = is_measured[:, is_ion].all(1) & (is_measured.sum(1) >= MIN_COLUMNS)
    scored_rows = np.flatnonzero(result.is_scored)
    if len(scored_rows) == 0:
        return result

    scores = mixture_model.score_sources(np.where(result.is_scored[:, None], values, np.nan))
    result.mean_fractions[scored_rows] = scores.mean_fractions[scored_rows]
    result.has_fit[:] = scores.misfits <= mixture_model.misfit_limit
    max_fractions = scores.mean_fractions.copy()
    max_log_ratios = scores.log_ratios.copy()
    if alternatives is not None and len(alternatives[0]):
        alternative_scores = mixture_model.score_sources(alternatives[1])
        np.fmax.at(max_fractions, alternatives[0], alternative_scores.mean_fractions)
        np.fmax.at(max_log_ratios, alternatives[0], alternative_scores.log_ratios)

    if likeliest_sources is None:
        likeliest_sources = np.full(len(values), -1)
    first_rows, result.pattern_indices[scored_rows] = find_unique_rows(is_measured[scored_rows])
    for pattern_index, pattern in enumerate(is_measured[scored_rows[first_rows]]):
        rows = np.flatnonzero(result.pattern_indices == pattern_index)
        for source in np.flatnonzero(model.is_hazardous).tolist():
            calibration = model.get_hazard_calibration(source, percent, pattern)
            result.calibrations[pattern_index, source] = calibration
            fractions = max_fractions[rows, source]
            log_ratios = scores.log_ratios[rows, source]
            result.upper_bounds[rows, source] = calibration.compute_upper_bounds(fractions, confidence)
            result.likelihood_ratios[rows, source] = calibration.compute_ratios(log_ratios)
            result.is_indicated[rows, source] = calibration.is_indicated(log_ratios, likeliest_sources[rows] == source)
            result.may_be_dominant[rows, source] = calibration.may_be_dominant(
                fractions, max_log_ratios[rows, source], confidence
            )
            result.needs_sites[rows, source] = (result.upper_bounds[rows, source] >= DOMINANT_FRACTION) & (
                calibration.compute_upper_bounds(fractions, confidence, many_sites=True) < DOMINANT_FRACTION
            )
    return result
