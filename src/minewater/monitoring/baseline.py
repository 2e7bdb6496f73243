"""Estimate a site's baseline centre and covariance from a few earlier samples.

The covariance is shrunk toward a prior for typical site and laboratory variation. The first axis of each array is
the site.
"""

from dataclasses import dataclass, replace

import numpy as np

from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, Ints, Mask
from minewater.mixing.mass_balance import ION_LOG_OFFSET

# Prior relative standard deviations: independent for each ion, and the loadings of three common factors.
_INDEPENDENT_STD = {"Na+K": 0.06, "Ca": 0.04, "Mg": 0.04, "Cl": 0.06, "SO4": 0.07, "HCO3": 0.05}
_SALINITY_LOADINGS = dict.fromkeys(MAJOR_IONS, 0.02)
_HARDNESS_LOADINGS = {"Ca": 0.04, "Mg": 0.04, "SO4": 0.02, "HCO3": 0.02}
_HALITE_LOADINGS = {"Na+K": 0.05, "Cl": 0.05}
_LOADINGS = np.array(
    [
        [factor.get(ion, 0.0) for ion in MAJOR_IONS]
        for factor in (_SALINITY_LOADINGS, _HARDNESS_LOADINGS, _HALITE_LOADINGS)
    ]
)
PRIOR_COVARIANCE = np.diag(np.square([_INDEPENDENT_STD[ion] for ion in MAJOR_IONS])) + _LOADINGS.T @ _LOADINGS
PRIOR_STD = np.sqrt(np.diag(PRIOR_COVARIANCE))
# Weights of the prior, in samples.
SCALE_PRIOR_WEIGHT = 2
ION_PRIOR_WEIGHT = 3
CORRELATION_PRIOR_WEIGHT = 6
WINSOR_LIMIT = 2.5  # standard deviations
MEAN_ABSOLUTE_DEVIATION = 0.8  # of a normal distribution, in standard deviations
DECAY_FACTOR = 0.6  # per sample, in the exponentially weighted centre of the rolling baseline
DRIFT_VARIANCE_FACTOR = 1.4  # multiple of the prior covariance
RANGE_HALF_WIDTH = 2.0  # of the baseline range, in standard deviations


@dataclass(frozen=True, eq=False)
class Baseline:
    """Baseline of log concentrations. `covariance` is predictive, and `centre` is NaN for an unmeasured ion."""

    measurements: Floats
    counts: Ints
    centre: Floats
    covariance: Floats

    def __getitem__(self, sites: Ints | Mask | slice) -> Baseline:
        return Baseline(self.measurements[sites], self.counts[sites], self.centre[sites], self.covariance[sites])

    @property
    def std(self) -> Floats:
        return np.asarray(np.sqrt(self.covariance.diagonal(axis1=1, axis2=2)))


def to_logs(mg: Floats) -> Floats:
    return np.asarray(np.log(mg + ION_LOG_OFFSET))


def compute_robust_centre(measurements: Floats, prior_std: Floats) -> tuple[Ints, Floats, Floats]:
    """Return the count and winsorised mean of `measurements` (sites, samples, columns), and deviations from it."""
    is_measured = ~np.isnan(measurements)
    counts = is_measured.sum(1)
    divisor = counts.clip(1)
    median_indices = np.stack([(counts - 1) // 2, counts // 2], axis=1).clip(0)
    median = np.take_along_axis(np.sort(measurements, axis=1), median_indices, axis=1).mean(1)
    deviations = np.where(is_measured, measurements - median[:, None], 0.0)
    initial_std = np.abs(deviations).sum(1) / divisor / MEAN_ABSOLUTE_DEVIATION
    clip_limit = WINSOR_LIMIT * np.sqrt(
        estimate_shrunk_variance(counts * initial_std**2, counts, prior_std**2, SCALE_PRIOR_WEIGHT)
    )
    deviations = deviations.clip(-clip_limit[:, None], clip_limit[:, None])
    shift = deviations.sum(1) / divisor
    return counts, median + shift, np.where(is_measured, deviations - shift[:, None], 0.0)


def estimate_shrunk_variance(sum_of_squares: Floats, dof: Ints, prior_variance: Floats, weight: float) -> Floats:
    """Return the variance shrunk toward `prior_variance`, which counts as `weight` samples."""
    return np.asarray((sum_of_squares + weight * prior_variance) / (dof + weight))


def remove_linear_trend(measurements: Floats, deviations: Floats) -> tuple[Floats, Ints]:
    """Return the residuals of `deviations` from a linear trend in sample order, and their degrees of freedom.

    A drift that starts at the first sample would otherwise inflate the variance and go undetected.
    """
    is_measured = ~np.isnan(measurements)
    counts = is_measured.sum(1)
    positions = np.where(is_measured, is_measured.cumsum(1) - (counts[:, None] + 1) / 2, 0.0)
    slopes = (positions * deviations).sum(1) / (positions**2).sum(1).clip(1e-9)
    return deviations - slopes[:, None] * positions, (counts - 2).clip(0)


def fit_ion_baseline(measurements: Floats, detrend: bool = False) -> Baseline:
    """Return the baseline of log `measurements` (sites, samples, ions), with a shrinkage covariance estimate."""
    counts, centre, deviations = compute_robust_centre(measurements, PRIOR_STD)
    dof = (counts - 1).clip(0)
    if detrend:
        deviations, dof = remove_linear_trend(measurements, deviations)
    sum_of_squares = (deviations**2).sum(1)

    # Scale the prior by the site's geometric mean variance ratio over all ions.
    ratios = estimate_shrunk_variance(sum_of_squares, dof, PRIOR_STD**2, SCALE_PRIOR_WEIGHT) / PRIOR_STD**2
    variance_scale = np.exp(np.log(ratios).mean(1, keepdims=True))
    variance = estimate_shrunk_variance(sum_of_squares, dof, variance_scale * PRIOR_STD**2, ION_PRIOR_WEIGHT)

    standardized = deviations / np.sqrt(variance)[:, None]
    prior_correlation = PRIOR_COVARIANCE / np.outer(PRIOR_STD, PRIOR_STD)
    products = standardized.transpose(0, 2, 1) @ standardized + CORRELATION_PRIOR_WEIGHT * prior_correlation
    # The uncertainty of the centre multiplies the variance by 1 + 1/n.
    scale = np.sqrt(variance * (1 + 1 / counts.clip(1)) / (dof + CORRELATION_PRIOR_WEIGHT))
    return Baseline(measurements, counts, centre, products * scale[:, :, None] * scale[:, None, :])


def fit_initial_baseline(measurements: Floats) -> Baseline:
    """Return the baseline of a site's first samples, with extra variance for the long-term drift of a stable site."""
    baseline = fit_ion_baseline(measurements, detrend=True)
    return replace(baseline, covariance=baseline.covariance + DRIFT_VARIANCE_FACTOR * PRIOR_COVARIANCE)


def fit_rolling_baseline(measurements: Floats) -> Baseline:
    """Return the baseline of a site's latest samples, with an exponentially weighted centre."""
    baseline = fit_ion_baseline(measurements)
    age = np.arange(measurements.shape[1])[::-1, None]
    weights = np.where(np.isnan(measurements), 0.0, DECAY_FACTOR**age)
    clip_limit = WINSOR_LIMIT * baseline.std[:, None]
    deviations = np.nan_to_num(measurements - baseline.centre[:, None]).clip(-clip_limit, clip_limit)
    shift = (weights * deviations).sum(1) / weights.sum(1).clip(1e-12)
    return replace(baseline, centre=baseline.centre + shift)
