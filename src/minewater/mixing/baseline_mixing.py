"""The mixing model of a site with a history: its baseline is one end member, and each source in turn the other.

The baseline is known far more precisely than a source, so a small inflow that the ledger alone cannot resolve is
measurable. Concentrations are the six major ions, transformed to log(mg/L + `ION_LOG_OFFSET`), with NaN if unknown. The
first axis of each array is the site.
"""

from dataclasses import dataclass

import numpy as np

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, Mask
from minewater.mixing.end_members import EndMembers
from minewater.mixing.mass_balance import (
    ION_LOG_OFFSET,
    compute_t_log_likelihood,
    propagate_covariances,
    to_concentrations,
)

MAX_END_MEMBERS = 40  # per source
FRACTION_GRID = np.array([0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.26, 0.33, 0.41, 0.5, 0.6, 0.72, 0.85, 1])
KERNEL_VARIANCE_FACTOR = 0.5  # of a source's kernel, whose centres are not shrunk here
DILUTION_FACTORS = np.array([0.7, 0.5, 0.35, 0.2])
DILUTION_STD = 0.2  # of the log dilution factor, around each of `DILUTION_FACTORS`
DILUTION_ODDS = 0.02
SEEPAGE_PRIOR_RATE = 2.0  # exponential prior, as most inflows are small when first sampled
BREAKTHROUGH_PRIOR_WEIGHT = 1.0  # of a fraction of 1, in a sample that is far from its baseline
BREAKTHROUGH_EXPONENT = 6  # of the fraction
BREAKTHROUGH_DISTANCE = 50.0  # squared Mahalanobis distance from the baseline at which half of that weight applies
ALTERNATIVE_SOURCE_DISCOUNT = 3.0  # two sources that fit about equally well both keep their fractions
# Bin edges are the midpoints of the grid. The fractions 0 and 1 are point masses.
_BIN_EDGES = np.array([0, 0, *(FRACTION_GRID[1:-2] + FRACTION_GRID[2:-1]) / 2, 1, 1])


@dataclass(frozen=True, eq=False)
class SourceEndMembers:
    """Representative samples of each source in `mg`, and `covariances` around them. The ledger lacks `is_unmeasured`.

    `match_salinity` is set if the ledger or the samples are in meq%. Each source is then scaled to the site's salinity.
    """

    mg: tuple[Floats, ...]
    covariances: Floats
    is_unmeasured: Mask
    match_salinity: bool

    def get_concentrations(self, source: int, baseline_logs: Floats) -> Floats:
        """Return the end members of `source` in mg/L, with shape (sites, end members, ions)."""
        source_mg = self.mg[source]
        if not self.match_salinity:
            return np.broadcast_to(source_mg, (len(baseline_logs), *source_mg.shape))
        baseline_mg = to_concentrations(baseline_logs)[:, None]
        in_both = ~np.isnan(baseline_mg + source_mg)
        site_total = np.where(in_both, baseline_mg / MG_PER_MEQ, 0.0).sum(2, keepdims=True)
        source_total = np.where(in_both, source_mg / MG_PER_MEQ, 0.0).sum(2, keepdims=True)
        return np.asarray(source_mg * site_total / source_total.clip(1e-9))


def select_end_members(end_members: EndMembers, match_salinity: bool) -> SourceEndMembers:
    """Return up to `MAX_END_MEMBERS` samples of each source, evenly spaced over its range of salinity."""
    is_ion = end_members.columns.is_ion
    has_ion = np.isin(MAJOR_IONS, end_members.columns.keys)
    mg = np.full((len(end_members.values), len(MAJOR_IONS)), np.nan)
    mg[:, has_ion] = end_members.values[:, is_ion]
    selected = []
    covariances = np.zeros((end_members.source_count, len(MAJOR_IONS), len(MAJOR_IONS)))
    for source in range(end_members.source_count):
        rows = mg[end_members.classes == source]
        selected.append(rows[np.unique(np.linspace(0, len(rows) - 1, MAX_END_MEMBERS).round().astype(int))])
        covariances[source][np.ix_(has_ion, has_ion)] = end_members.covariances[source][np.ix_(is_ion, is_ion)]
    return SourceEndMembers(tuple(selected), covariances, ~has_ion, match_salinity)


def compute_mixing_shifts(baseline_logs: Floats, end_members: Floats, fractions: Floats) -> Floats:
    """Return the shifts in log concentration by mass balance, of shape (sites, fractions, end members, ions).

    `end_members` is in mg/L, with shape (sites, end members, ions).
    """
    baseline_mg = np.exp(np.nan_to_num(baseline_logs))[:, None]
    excess = np.nan_to_num((end_members + ION_LOG_OFFSET) / baseline_mg - 1)
    return np.asarray(np.log1p(fractions[:, None, None] * excess[:, None]))


def score_fractions(
    logs: Floats,
    baseline_logs: Floats,
    baseline_covariances: Floats,
    end_members: SourceEndMembers,
    source: int,
    may_be_diluted: Mask,
) -> Floats:
    """Return the log-likelihood of each fraction of `source` in `FRACTION_GRID`, with shape (sites, fractions)."""
    is_compared = ~np.isnan(logs - baseline_logs)
    centres = np.nan_to_num(baseline_logs)
    shifts = compute_mixing_shifts(baseline_logs, end_members.get_concentrations(source, baseline_logs), FRACTION_GRID)
    # The error is propagated at the source's mean, so that all its end members share one covariance.
    proportions = FRACTION_GRID[:, None] * np.exp(shifts[:, -1].mean(1))[:, None]
    proportions /= proportions + 1 - FRACTION_GRID[:, None]
    covariances = propagate_covariances(1 - proportions, baseline_covariances[:, None]) + propagate_covariances(
        proportions, KERNEL_VARIANCE_FACTOR * end_members.covariances[source]
    )
    likelihoods = _compute_likelihoods((logs - centres)[:, None, None] - shifts, covariances, is_compared)
    if may_be_diluted.any():
        mixtures_mg = to_concentrations(centres[may_be_diluted, None, None] + shifts[may_be_diluted])
        scaling = (1 - ION_LOG_OFFSET / np.exp(logs[may_be_diluted]))[:, None]
        covariances = covariances[may_be_diluted] + propagate_covariances(scaling, np.array(DILUTION_STD**2))
        diluted_logs = np.log(np.concatenate([factor * mixtures_mg for factor in DILUTION_FACTORS], 2) + ION_LOG_OFFSET)
        residuals = logs[may_be_diluted, None, None] - diluted_logs
        likelihoods[may_be_diluted] += DILUTION_ODDS * _compute_likelihoods(
            residuals, covariances, is_compared[may_be_diluted]
        )
    return np.log(likelihoods)


def _compute_likelihoods(residuals: Floats, covariances: Floats, is_compared: Mask) -> Floats:
    """Return the likelihoods of `residuals` (sites, fractions, end members, ions), averaged over the end members."""
    residuals = np.where(is_compared[:, None, None], residuals, 0.0)
    is_pair_compared = is_compared[:, None, :, None] & is_compared[:, None, None, :]
    covariances = np.where(is_pair_compared, covariances, np.eye(len(MAJOR_IONS)))
    distances = np.einsum("sfmi,sfmi->sfm", residuals @ np.linalg.inv(covariances), residuals)
    likelihoods = np.exp(compute_t_log_likelihood(distances, is_compared.sum(1)[:, None, None]))
    return np.asarray(likelihoods.mean(2) / np.sqrt(np.linalg.det(covariances)))


def compute_fraction_intervals(log_likelihoods: Floats, distances: Floats, confidence: float) -> Floats:
    """Return the posterior median, lower and upper bound of each fraction, of shape (sites, sources, 3).

    The prior favours small fractions near the baseline, and also large ones as the squared `distances` from it grow. A
    shift that another source explains much better counts as a fraction of zero. The upper bound is conservative and
    uses neither adjustment.
    """
    breakthrough_weights = BREAKTHROUGH_PRIOR_WEIGHT * distances**2 / (distances**2 + BREAKTHROUGH_DISTANCE**2)
    priors = (
        np.exp(-SEEPAGE_PRIOR_RATE * FRACTION_GRID)
        + breakthrough_weights[:, None, None] * FRACTION_GRID**BREAKTHROUGH_EXPONENT
    )
    weights = np.exp(log_likelihoods) * priors
    mixing_weights = weights[:, :, 1:].sum(2)
    weights[:, :, 0] += (mixing_weights.max(1, keepdims=True, initial=0) - mixing_weights) / ALTERNATIVE_SOURCE_DISCOUNT
    estimate = _compute_grid_quantile(weights, 0.5)
    low = _compute_grid_quantile(weights, (1 - confidence) / 2)
    high = _compute_grid_quantile(np.exp(log_likelihoods) * np.gradient(FRACTION_GRID), (1 + confidence) / 2)
    return np.stack([estimate, low, np.maximum(high, estimate)], axis=2)


def _compute_grid_quantile(weights: Floats, level: float) -> Floats:
    probabilities = weights / weights.sum(2, keepdims=True)
    cumulative = probabilities.cumsum(2) - probabilities
    bin_coverage = ((level - cumulative) / probabilities.clip(1e-300)).clip(0, 1)
    return np.asarray(bin_coverage @ np.diff(_BIN_EDGES))
