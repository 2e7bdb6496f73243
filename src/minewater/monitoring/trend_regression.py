"""Test a linear trend by generalised least squares, with AR(1) errors and an annual cycle.

A short series cannot determine its own serial correlation, and a test that substitutes an estimate rejects too often.
The t-test is therefore averaged over a grid of error models, each weighted by its restricted likelihood and its prior.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from minewater.core.arrays import Floats
from minewater.core.student_t import compute_t_survival

DAYS_PER_YEAR = 365.25
MAX_BLOCK_COUNT = 40  # the cost is cubic, so longer series are averaged in blocks of consecutive results
# The correlation time ranges between two multiples of the sampling interval.
MIN_CORRELATION_INTERVALS = 0.25  # lag-one correlation 0.02
MAX_CORRELATION_INTERVALS = 20.0  # lag-one correlation 0.95
# Bounds on the upper end. Daily results may be correlated for longer, and a change that outlasts 3 years is a trend.
MIN_LONGEST_CORRELATION_DAYS = 120.0
MAX_LONGEST_CORRELATION_DAYS = 3 * DAYS_PER_YEAR
# The error models: AR(1) at logarithmic positions in that range, then AR(1) plus white noise, such as analytical error.
CORRELATION_POSITIONS = np.array([0, 0.2, 0.36, 0.52, 0.68, 0.84, 1])
NOISY_POSITION_INDEX = 5
NOISE_FRACTIONS = np.array([0.1, 0.4])  # of the variance
# These favour strong correlation, which a short series cannot rule out. `benchmarks/trends.py` measures their effect.
ERROR_MODEL_PRIORS = np.array([1, 1, 1, 1, 1, 2, 8, 1, 1])
# Each row is a seasonal model: variance of the annual harmonic relative to that of the errors, and prior weight.
SEASONAL_MODELS = np.array([(1e-9, 0.7), (1.0, 0.15), (20.0, 0.15)])
HARMONIC_VARIANCES = np.array([1, 1, 0.1, 0.1])  # annual sine and cosine, then semiannual sine and cosine
MIN_RESIDUAL_VARIANCE = 1e-10  # of values scaled to a range of 1; keeps an exactly linear series positive definite


@dataclass(frozen=True, eq=False)
class TrendRegression:
    """The one-sided `p_value` of an increase, and the `cycle_coefficients`, or None if no annual cycle is evident."""

    p_value: float
    cycle_coefficients: Floats | None = None

    def remove_cycle(self, days: Floats, values: Floats) -> Floats:
        """Return `values` less the annual cycle at `days`, which must have the same origin as in the fit."""
        if self.cycle_coefficients is None:
            return values
        return values - _build_harmonics(days) @ self.cycle_coefficients


@dataclass(frozen=True, eq=False)
class _Design:
    """The terms that depend on the times alone, which the indicators or sources of one site share."""

    averaging: Floats  # (blocks, results)
    whitening: Floats  # (error models, blocks, blocks): inverse Cholesky factors of the correlation matrices
    contrasts: Floats  # (seasonal models, error models, regressors, blocks): whitened values -> orthogonal effects
    factors: Floats  # (seasonal models, error models, regressors, regressors): Cholesky factors of the normal equations
    log_weights: Floats  # (seasonal models, error models): log prior and the determinant terms of the likelihood


def fit_trend_regression(days: Floats, values: Floats, *, is_seasonal: bool) -> TrendRegression:
    """Return the regression of `values` on ascending `days`, which must have three or more distinct values.

    Positive `values` are also fitted as logarithms (Box-Cox), so that linear and exponential increases both fit.
    """
    design = _build_design(days.astype(float).tobytes(), is_seasonal)
    means = design.averaging @ values
    scale = means.max() - means.min()
    if scale <= 1e-12 * abs(means[0]):
        return TrendRegression(1.0)
    responses = [means]
    if means.min() > 0:
        logarithms = np.log(means)
        responses.append(logarithms * np.exp(logarithms.sum() / len(means)))  # the geometric mean makes the Jacobian 1
    stacked = np.array(responses).T
    whitened = design.whitening @ ((stacked - stacked[0]) / scale)
    effects = design.contrasts @ whitened
    degrees_of_freedom = len(means) - 2
    residual_sums = np.maximum((whitened**2).sum(-2) - (effects**2).sum(-2), MIN_RESIDUAL_VARIANCE)
    t_statistics = effects[..., -1, :] * np.sqrt(degrees_of_freedom / residual_sums)
    log_weights = design.log_weights[..., None] - degrees_of_freedom / 2 * np.log(residual_sums)
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    p_value = float((weights * compute_t_survival(t_statistics, degrees_of_freedom)).sum())
    if weights[0].sum() >= 0.5:
        return TrendRegression(p_value)
    model = np.unravel_index(log_weights[..., 0].argmax(), design.log_weights.shape)
    coefficients = np.linalg.solve(design.factors[model].T, effects[model][:, 0])
    return TrendRegression(p_value, scale * coefficients[1:-1])


@lru_cache(maxsize=8)
def _build_design(day_bytes: bytes, is_seasonal: bool) -> _Design:
    days = np.frombuffer(day_bytes)
    time_indices = np.concatenate([[0], (days[1:] > days[:-1]).cumsum()])  # results with equal times share a block
    time_count = time_indices[-1] + 1
    block_indices = time_indices // -(-time_count // MAX_BLOCK_COUNT)
    membership = block_indices == np.arange(block_indices[-1] + 1)[:, None]
    averaging = membership / membership.sum(1, keepdims=True)
    block_days = averaging @ days

    span = days[-1] - days[0]
    block_interval = span / (len(block_days) - 1)
    shortest = MIN_CORRELATION_INTERVALS * block_interval
    longest = max(MAX_CORRELATION_INTERVALS * span / (time_count - 1), min(span, MIN_LONGEST_CORRELATION_DAYS))
    longest = max(min(longest, MAX_LONGEST_CORRELATION_DAYS), block_interval)
    whitening = _build_whitening(block_days, shortest * (longest / shortest) ** CORRELATION_POSITIONS)

    columns = np.column_stack([np.ones(len(days)), _build_harmonics(days), (days - days[0]) / span])
    regressors = whitening @ (averaging @ columns)
    # The harmonics are random effects, so their precisions are added to the normal equations.
    seasonal_variances, seasonal_priors = SEASONAL_MODELS[: None if is_seasonal else 1].T
    variances = seasonal_variances[:, None] * HARMONIC_VARIANCES
    precisions = np.zeros((len(variances), 1, 1, regressors.shape[-1]))
    precisions[:, 0, 0, 1:-1] = 1 / variances
    factors = np.linalg.cholesky(regressors.mT @ regressors + precisions * np.eye(regressors.shape[-1]))
    log_weights = (
        (np.log(seasonal_priors) - np.log(variances).sum(1) / 2)[:, None]
        + np.log(ERROR_MODEL_PRIORS)
        + _sum_log_diagonal(whitening)
        - _sum_log_diagonal(factors)
    )
    return _Design(averaging, whitening, np.linalg.inv(factors) @ regressors.mT, factors, log_weights)


def _build_whitening(days: Floats, correlation_days: Floats) -> Floats:
    """Return the inverse Cholesky factor of each error model's correlation matrix, in closed form for AR(1)."""
    indices = np.arange(1, len(days))
    correlations = np.exp((days[:-1] - days[1:]) / correlation_days[:, None])
    scales = (1 - correlations**2) ** -0.5
    autoregressive = np.zeros((len(correlation_days), len(days), len(days)))
    autoregressive[:, 0, 0] = 1
    autoregressive[:, indices, indices] = scales
    autoregressive[:, indices, indices - 1] = -correlations * scales
    noise = NOISE_FRACTIONS[:, None, None]
    signal = np.exp(-np.abs(days[:, None] - days) / correlation_days[NOISY_POSITION_INDEX])
    noisy = np.linalg.inv(np.linalg.cholesky((1 - noise) * signal + noise * np.eye(len(days))))
    return np.concatenate([autoregressive, noisy])


def _build_harmonics(days: Floats) -> Floats:
    phases = 2 * np.pi * days / DAYS_PER_YEAR
    return np.array([np.sin(phases), np.cos(phases), np.sin(2 * phases), np.cos(2 * phases)]).T


def _sum_log_diagonal(matrices: Floats) -> Floats:
    return np.asarray(np.log(matrices.diagonal(axis1=-2, axis2=-1)).sum(-1))
