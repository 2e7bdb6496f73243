"""Statistics of censored results: summaries, outliers, rank correlation, group separation and clustering."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from minewater.core.analytes import get_analyte
from minewater.core.arrays import Floats, Ints, Mask
from minewater.samples.table import Qualifier, Results

MIN_CLUSTERING_SAMPLES = 4
MAX_CLUSTERING_SAMPLES = 2_000  # the distance matrix is quadratic in the sample count
MAX_CLUSTERS = 4
SAMPLES_PER_CLUSTER = 5
LOG_OFFSET_MEQ = 0.01  # added so that the logarithm of zero is finite
MIN_CORRELATION_PAIRS = 10
STRONG_CORRELATION = 0.7
CORRELATION_ALPHA = 0.05
MIN_SEPARATION_AUC = 0.75
SEPARATION_ALPHA = 0.05  # family-wise error rate over all indicators tested
OUTLIER_FACTOR = 8  # multiple of the upper quartile of absolute deviations from the group median
MIN_OUTLIER_GROUP_SIZE = 5
MIN_DETECTS = 3  # to fit the regression line
MAX_CENSORED_FOR_MEAN = 0.8
MAX_CENSORED_FOR_MEDIAN = 0.5  # above this fraction, the median is itself a non-detect


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """SciPy's `linkage` matrix of the samples in `rows`, and their `clusters`, numbered from 1.

    `eligible_count` counts the samples with all major ions. If there are too many, `rows` is a seeded random subset.
    """

    rows: Ints
    linkage: Floats
    clusters: Ints
    eligible_count: int


def cluster_samples(meq: Floats) -> Dendrogram | None:
    """Cluster the standardised logarithms of `meq` by Ward's method. Return None if rows are too few or identical."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow import

    rows = np.flatnonzero(~np.isnan(meq).any(1))
    eligible_count = len(rows)
    if eligible_count < MIN_CLUSTERING_SAMPLES:
        return None
    if eligible_count > MAX_CLUSTERING_SAMPLES:
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_CLUSTERING_SAMPLES, replace=False))
    logarithms = np.log10(meq[rows] + LOG_OFFSET_MEQ)
    varying = logarithms[:, np.ptp(logarithms, axis=0) > 0]
    if varying.size == 0:
        return None
    linkage_matrix = linkage((varying - varying.mean(0)) / varying.std(0), "ward")
    cluster_count = int(np.clip(len(rows) // SAMPLES_PER_CLUSTER, 2, MAX_CLUSTERS))
    return Dendrogram(rows, linkage_matrix, fcluster(linkage_matrix, cluster_count, "maxclust"), eligible_count)


@dataclass(frozen=True)
class Correlation:
    first: str
    second: str
    count: int
    coefficient: float
    p_value: float


def compute_correlations(analytes: Sequence[Results]) -> list[Correlation]:
    """Return Spearman's rank correlation of each pair of `analytes`, over the samples that have both.

    A pair is omitted if it has too few samples or a constant member.
    """
    from scipy.special import stdtr  # scipy.stats takes three times as long to import

    values = {results.key: _clip_censored_values(results) for results in analytes}
    correlations = []
    for first, second in combinations(values, 2):
        has_both = ~np.isnan(values[first] + values[second])
        x = values[first][has_both]
        y = values[second][has_both]
        if len(x) >= MIN_CORRELATION_PAIRS and np.ptp(x) > 0 and np.ptp(y) > 0:
            coefficient = float(np.corrcoef(_compute_midranks(x), _compute_midranks(y))[0, 1])
            with np.errstate(divide="ignore"):
                t_statistic = abs(coefficient) * np.sqrt(np.divide(len(x) - 2, 1 - coefficient**2))
            p_value = float(2 * stdtr(len(x) - 2, -t_statistic))
            correlations.append(Correlation(first, second, len(x), coefficient, p_value))
    return correlations


def _compute_midranks(values: Floats) -> Floats:
    """Return the rank of each of `values`, from 1. Tied values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[inverse])


def _clip_censored_values(results: Results) -> Floats:
    """Return values for ranking, in which all results beyond the most restrictive censoring limit are tied."""
    values = np.where(results.is_measured, results.values, np.nan)
    is_below = results.qualifiers == Qualifier.BELOW
    is_above = results.qualifiers == Qualifier.ABOVE
    if is_above.any():
        values = np.minimum(values, values[is_above].min())
    if is_below.any():
        highest_limit = np.fmax.reduce(values[is_below])
        lowest = np.fmin.reduce(values, initial=0) - 1
        values[is_below | (values < highest_limit)] = lowest
    return values


@dataclass(frozen=True)
class Separation:
    """How well one indicator separates two groups. `auc` is the area under the ROC curve, from 0.5 to 1."""

    auc: float
    is_first_higher: bool
    is_significant: bool


def measure_separation(first: Floats, second: Floats, test_count: int, min_results: int) -> Separation | None:
    """Compare two groups by a Mann-Whitney U test, with a Bonferroni correction for `test_count` tests.

    `first` and `second` have shape (n, 2): each result's lower and upper bound, or NaN. Overlapping results are tied.
    Return None if either group has fewer than `min_results`.
    """
    first_low, first_high = _drop_missing_bounds(first)
    second_low, second_high = _drop_missing_bounds(second)
    if min(len(first_low), len(second_low)) < min_results:
        return None
    pair_count = len(first_low) * len(second_low)
    above_count = np.searchsorted(np.sort(second_high), first_low).sum()
    below_count = np.searchsorted(np.sort(first_high), second_low).sum()
    auc_excess = abs(above_count - below_count) / pair_count / 2
    is_significant = 0.5 + auc_excess > compute_critical_auc(len(first_low), len(second_low), test_count)
    return Separation(float(0.5 + auc_excess), bool(above_count > below_count), bool(is_significant))


def compute_critical_auc(first_count: int, second_count: int, test_count: int) -> float:
    """Return the AUC above which `measure_separation` is significant. If it is 1 or more, no result can be."""
    standard_error = np.sqrt((first_count + second_count + 1) / (12 * first_count * second_count))
    return float(0.5 + standard_error * NormalDist().inv_cdf(1 - SEPARATION_ALPHA / 2 / test_count))


def _drop_missing_bounds(bounds: Floats) -> tuple[Floats, Floats]:
    low, high = bounds.T
    has_value = ~np.isnan(low)
    return low[has_value], high[has_value]


def find_outliers(values: Floats, groups: Ints) -> Mask:
    """Return a mask of the `values` so far from the median of their group that they are probably data errors."""
    deviations = np.full(len(values), np.nan)
    scales = np.full(len(values), np.nan)
    for group in np.unique(groups):
        rows = (groups == group) & ~np.isnan(values)
        if rows.sum() >= MIN_OUTLIER_GROUP_SIZE:
            deviations[rows] = np.abs(values[rows] - np.median(values[rows]))
            # Use the upper quartile, because over half of a group's results can equal one detection limit.
            scales[rows] = np.quantile(deviations[rows], 0.75)
    # The mean scale is a lower bound, because a group's scale can be small by chance.
    thresholds = OUTLIER_FACTOR * np.maximum(scales, np.nan_to_num(scales).mean())
    return np.asarray((scales > 0) & (deviations > thresholds))


@dataclass(frozen=True)
class Extremum:
    """A minimum or maximum result. `sign` is "<" or ">" if it is censored; `value` is NaN if no limit was reported."""

    value: float
    sign: str = ""


@dataclass(frozen=True, eq=False)
class SummaryStatistics:
    """Statistics of one analyte in one group; NaN where a statistic cannot be estimated.

    `cv` is the coefficient of variation. `values` includes an imputed value for each non-detect, and is empty if there
    are too many non-detects to impute.
    """

    count: int
    non_detect_count: int
    minimum: Extremum
    maximum: Extremum
    median: float
    mean: float
    std: float
    cv: float
    values: Floats


def summarize_results(results: Results) -> SummaryStatistics | None:
    """Return the statistics of `results`, with non-detects imputed, or None if the analyte was not measured."""
    results = results[results.is_measured]
    count = len(results.values)
    if count == 0:
        return None
    is_below = results.qualifiers == Qualifier.BELOW
    is_above = results.qualifiers == Qualifier.ABOVE
    values = _impute_censored_values(results.values, is_below)

    median = np.nan
    mean = np.nan
    std = np.nan
    cv = np.nan
    if len(values) and is_below.mean() <= MAX_CENSORED_FOR_MEDIAN:
        sample_median = float(np.median(values))
        # The median is known only if every right-censored result, such as >500, is above it.
        if (results.values[is_above] > sample_median).all():
            median = sample_median
    if len(values) and not is_above.any():
        mean = float(values.mean())
        if count > 1:
            std = float(values.std(ddof=1))
        # The coefficient of variation is meaningless on a scale with no true zero, such as pH or °C.
        if mean > 0 and (results.unit == "mg/L" or not get_analyte(results.key).is_signed):
            cv = std / mean
    minimum = _find_minimum(results.values, is_below, is_above)
    maximum = _find_maximum(results.values, is_below, is_above)
    return SummaryStatistics(count, int(is_below.sum()), minimum, maximum, median, mean, std, cv, values)


def _find_minimum(values: Floats, is_below: Mask, is_above: Mask) -> Extremum:
    if not is_below.any():
        row = values.argmin()
        return Extremum(float(values[row]), ">" if is_above[row] else "")
    if np.isnan(values[is_below]).all():
        return Extremum(float("nan"), "<")
    lowest = float(np.nanmin(values))
    return Extremum(lowest, "<" if lowest > 0 else "")


def _find_maximum(values: Floats, is_below: Mask, is_above: Mask) -> Extremum:
    if is_below.all():
        return Extremum(float(np.fmax.reduce(values)), "<")
    return Extremum(float(values[~is_below].max()), ">" if is_above.any() else "")


def _impute_censored_values(values: Floats, is_below: Mask) -> Floats:
    if not is_below.any():
        return values
    if (values < 0).any():
        return np.empty(0)
    # If there are non-detects, a zero is treated as another one.
    is_below = is_below | (values == 0)
    detected = values[~is_below]
    if len(detected) < MIN_DETECTS or is_below.mean() > MAX_CENSORED_FOR_MEAN:
        return np.empty(0)
    limits = np.where(values[is_below] > 0, values[is_below], detected.min())
    return np.concatenate([detected, estimate_non_detects(detected, limits)])


def estimate_non_detects(detected: Floats, limits: Floats) -> Floats:
    """Impute one value per detection limit by robust regression on order statistics (ROS; Helsel and Cohn, 1988).

    The regression of log(`detected`) on normal scores is extrapolated to the non-detects. The estimates are valid for
    group statistics, not for individual samples.
    """
    detected = np.sort(detected)
    detected_positions, undetected_positions = _compute_plotting_positions(detected, np.sort(limits))
    normal_score = np.vectorize(NormalDist().inv_cdf)
    slope, intercept = np.polyfit(normal_score(detected_positions), np.log(detected), 1)
    return np.asarray(np.exp(intercept + slope * normal_score(undetected_positions)))


def _compute_plotting_positions(detected: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """Return the cumulative probabilities of the sorted `detected` values and `limits`, from the highest limit down."""
    detected_positions = np.empty(len(detected))
    censored_positions = np.empty(len(limits))
    upper_probability = 1.0
    end = len(detected)
    for limit in [*np.unique(limits)[::-1], 0.0]:
        start = int(np.searchsorted(detected, limit))
        first_at_limit = int(np.searchsorted(limits, limit, "left"))
        last_at_limit = int(np.searchsorted(limits, limit, "right"))
        band_count = end - start
        below_count = start + last_at_limit
        limit_probability = upper_probability * below_count / max(below_count + band_count, 1)
        detected_positions[start:end] = _interpolate_positions(limit_probability, upper_probability, band_count)
        limit_count = last_at_limit - first_at_limit
        censored_positions[first_at_limit:last_at_limit] = _interpolate_positions(0, limit_probability, limit_count)
        upper_probability = limit_probability
        end = start
    return detected_positions, censored_positions


def _interpolate_positions(low: float, high: float, count: int) -> Floats:
    return np.linspace(low, high, count + 2)[1:-1]
