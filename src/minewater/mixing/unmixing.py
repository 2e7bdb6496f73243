"""Summarise the posterior of the mixing model as fractions, their intervals and the dilution."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from minewater.chemistry.ions import Ions, extract_major_ions
from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import InputError
from minewater.mixing.model import DOMINANT_FRACTION, MixtureModel, Posterior
from minewater.samples.table import Samples

MIN_POSTERIOR_DRAWS = 400
TAIL_DRAWS = 20  # draws outside an interval, so a higher confidence needs more draws
MAX_POSTERIOR_DRAWS = 3000
MIN_DILUTION_PROBABILITY = 0.8  # below this, a sample is reported as undiluted
MAX_INFORMATIVE_WIDTH = 0.6  # of the interval of a mixing fraction
# Two sources are confounded if their fractions are negatively correlated and both vary widely.
CONFOUNDED_CORRELATION = -0.3
CONFOUNDED_STD = 0.15


@dataclass(frozen=True, eq=False)
class MixingFractions:
    """Mixing fractions and their intervals, of shape (samples, sources). NaN where too few ions were measured.

    The fractions exclude `dilution`, the proportion of each sample that is solute-free water. `has_fit` marks the
    samples that are close to some mixture. `confounded_pairs` lists, by row, the pairs of sources whose sum is much
    more certain than either fraction.
    """

    estimate: Floats
    low: Floats
    high: Floats
    dilution: Floats
    has_fit: Mask
    confounded_pairs: dict[int, list[tuple[int, int]]]

    def flag_informative_sources(self, row: int) -> Mask:
        """Return a mask of the sources whose interval in `row` is at most `MAX_INFORMATIVE_WIDTH` wide."""
        return np.asarray(self.high[row] - self.low[row] <= MAX_INFORMATIVE_WIDTH)

    def find_dominant_source(self, row: int) -> int | None:
        """Return the index of the source above `DOMINANT_FRACTION` with an informative interval, or None."""
        source = int(np.nan_to_num(self.estimate[row]).argmax())
        return (
            source
            if self.estimate[row, source] > DOMINANT_FRACTION and self.flag_informative_sources(row)[source]
            else None
        )

    def mask_other_rows(self, rows: Mask) -> MixingFractions:
        """Return a copy with NaN fractions outside the mask `rows`."""
        estimate, low, high = (
            np.where(rows[:, None], values, np.nan) for values in (self.estimate, self.low, self.high)
        )
        confounded_pairs = {row: pairs for row, pairs in self.confounded_pairs.items() if rows[row]}
        dilution = np.where(rows, self.dilution, np.nan)
        return replace(
            self, estimate=estimate, low=low, high=high, dilution=dilution, confounded_pairs=confounded_pairs
        )


def estimate_fractions(model: MixtureModel, samples: Samples, confidence: float) -> MixingFractions:
    """Return the mixing fractions of `samples`, with equal-tailed intervals at `confidence`."""
    values = model.assemble_values(get_mixable_ions(extract_major_ions(samples)), samples)
    estimate, low, high = np.full((3, len(values), model.end_members.source_count), np.nan)
    dilution, misfits = np.full((2, len(values)), np.nan)
    confounded_pairs: dict[int, list[tuple[int, int]]] = {}
    draw_count = int(np.clip(TAIL_DRAWS / (1 - confidence), MIN_POSTERIOR_DRAWS, MAX_POSTERIOR_DRAWS))
    tail_count = int(draw_count * (1 - confidence) / 2)
    for posterior in model.iter_posteriors(values):
        rows = posterior.rows
        indices = _resample_mixtures(posterior, draw_count)
        draws = model.fractions[indices].transpose(0, 2, 1)
        sorted_draws = np.sort(draws, axis=2)
        estimate[rows] = _compute_point_estimate(sorted_draws)
        low[rows] = np.minimum(sorted_draws[:, :, tail_count], estimate[rows])
        high[rows] = np.maximum(sorted_draws[:, :, -1 - tail_count], estimate[rows])
        factors = model.design.dilution_factors[indices]
        is_diluted = (factors < 1).mean(1) >= MIN_DILUTION_PROBABILITY
        dilution[rows] = np.where(is_diluted, 1 - np.median(factors, axis=1), 0.0)
        misfits[rows] = posterior.misfits
        for row, pair in _find_confounded_pairs(draws):
            confounded_pairs.setdefault(int(rows[row]), []).append(pair)
    return MixingFractions(estimate, low, high, dilution, misfits <= model.misfit_limit, confounded_pairs)


def get_mixable_ions(ions: Ions) -> Floats:
    """Return the major ions in mg/L, with false zeros as NaN. Reject meq%, which does not mix linearly."""
    if ions.percent:
        raise InputError("error.mix_needs_concentrations")
    return ions.mask_false_zeros().mg


def _resample_mixtures(posterior: Posterior, draw_count: int) -> Ints:
    """Return the indices of `draw_count` mixtures for each row, by systematic resampling, which needs no seed."""
    quantiles = ((np.arange(draw_count) + 0.5) / draw_count).astype(np.float32)
    return np.array([totals.searchsorted(quantiles * totals[-1]) for totals in posterior.weights.cumsum(1)])


def _compute_point_estimate(sorted_draws: Floats) -> Floats:
    """Return the fractions that sum to 1 and minimise the absolute error: the same quantile of every source."""
    rank = (sorted_draws.sum(1) < 1).sum(1).clip(0, sorted_draws.shape[2] - 1)
    fractions = sorted_draws[np.arange(len(sorted_draws)), :, rank]
    return np.asarray(fractions / fractions.sum(1, keepdims=True))


def _find_confounded_pairs(draws: Floats) -> list[tuple[int, tuple[int, int]]]:
    centred = draws - draws.mean(2, keepdims=True)
    covariance = centred @ centred.transpose(0, 2, 1) / draws.shape[2]
    std = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    pairs = []
    for first, second in combinations(range(draws.shape[1]), 2):
        is_anticorrelated = covariance[:, first, second] < CONFOUNDED_CORRELATION * std[:, first] * std[:, second]
        both_vary = std[:, [first, second]].min(1) > CONFOUNDED_STD
        pairs += [(row, (first, second)) for row in np.flatnonzero(is_anticorrelated & both_vary).tolist()]
    return pairs
