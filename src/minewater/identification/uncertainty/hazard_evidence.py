"""Calibrate the mixing model's evidence for one hazardous source on the ledger's held-out sites.

The rules are fitted to pure sources, but inrush water is mixed and diluted. The mixing model therefore scores each
sample, and mixtures of held-out sites show what those scores mean: an upper bound on the source's fraction, a
likelihood ratio, and a threshold with a controlled false-alarm rate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.student_t import compute_t_quantile
from minewater.mixing.design import design_test_mixtures
from minewater.mixing.model import DOMINANT_FRACTION, MixtureModel

CALIBRATION_FRACTIONS = np.array([0, 0.1, 0.25, 0.5, 0.75, 1])
TEST_MIXTURE_COUNT = 300  # over all folds, at each calibration fraction
MAX_HELD_OUT_SAMPLES = 400  # in each fold
MIN_SITES = 3  # of a source, to estimate the variance between them
FALSE_ALARM_RATE = 0.1  # of the level "indicated", divided equally among the hazardous sources
# Likelihood ratios that a source must exceed to be indicated, by whether the rules make it the likeliest.
MIN_LIKELIEST_RATIO = 2.0  # before calibration, which draws the ratios of a small ledger toward 1
MIN_OTHER_RATIO = 3.0
_NEWTON_STEPS = 20


@dataclass(frozen=True, eq=False)
class HeldOutSamples:
    """The scores of ledger samples under the model of the other folds. Each site has a total of 1 in `weights`."""

    is_source: Mask
    is_likeliest: Mask
    weights: Floats
    mean_fractions: Floats
    log_ratios: Floats


@dataclass(frozen=True, eq=False)
class PredictionLimits:
    """The mean, predictive standard deviation and degrees of freedom of a score at each of `CALIBRATION_FRACTIONS`.

    `sample_stds` do not allow for the small number of sites.
    """

    means: Floats
    stds: Floats
    degrees_of_freedom: Floats
    sample_stds: Floats

    def compute_upper_bounds(self, mean_fractions: Floats, confidence: float, many_sites: bool = False) -> Floats:
        """Return the largest fraction whose lower prediction limit at `confidence` each score reaches; 1 for NaN.

        With `many_sites`, return the bound that the same means and variances would give from a large ledger.
        """
        if many_sites:
            limits = self.means - compute_t_quantile(confidence, np.inf) * self.sample_stds
        else:
            quantiles = np.array([compute_t_quantile(confidence, value) for value in self.degrees_of_freedom])
            limits = self.means - quantiles * self.stds
        # A fraction is rejected only if every larger one is rejected too.
        limits = np.minimum.accumulate(limits[::-1])[::-1] + 1e-9 * CALIBRATION_FRACTIONS
        bounds = np.interp(_compute_logits(mean_fractions), limits, CALIBRATION_FRACTIONS)
        # The calibration grid is too coarse for a bound below its first non-zero fraction.
        return np.asarray(np.nan_to_num(bounds.clip(CALIBRATION_FRACTIONS[1]), nan=1.0))


@dataclass(frozen=True)
class RatioCalibration:
    """A linear map from the model's log-likelihood ratio to a calibrated one, limited to what the sites can show."""

    intercept: float
    slope: float
    min_ratio: float
    max_ratio: float

    def compute_ratios(self, log_ratios: Floats) -> Floats:
        calibrated = self.intercept + self.slope * log_ratios
        return np.asarray(np.exp(calibrated.clip(np.log(self.min_ratio), np.log(self.max_ratio))))


@dataclass(frozen=True, eq=False)
class HazardCalibration:
    """The calibration of one source. `limits` and `ratio_calibration` are None with fewer than `MIN_SITES` sites."""

    limits: PredictionLimits | None
    ratio_calibration: RatioCalibration | None
    held_out: HeldOutSamples
    false_alarm_rate: float

    def compute_ratios(self, log_ratios: Floats) -> Floats:
        if self.ratio_calibration is None:
            return np.full(len(log_ratios), np.nan)
        return self.ratio_calibration.compute_ratios(log_ratios)

    def compute_upper_bounds(self, mean_fractions: Floats, confidence: float, many_sites: bool = False) -> Floats:
        """Return the upper bounds, rounded up to the displayed whole percentage so that they agree with the level."""
        if self.limits is None:
            return np.ones(len(mean_fractions))
        bounds = np.fmax(self.limits.compute_upper_bounds(mean_fractions, confidence, many_sites), mean_fractions)
        return np.asarray(np.ceil((100 * bounds).round(4)) / 100)

    def is_supported(self, log_ratios: Floats, is_likeliest: Mask) -> Mask:
        """Return a mask of the `log_ratios` that favour the source, strongly unless it `is_likeliest` by the rules."""
        ratios = np.exp(log_ratios) if self.ratio_calibration is None else self.compute_ratios(log_ratios)
        is_favoured = (ratios > 1) & (log_ratios > np.log(MIN_LIKELIEST_RATIO))
        return np.asarray((ratios > MIN_OTHER_RATIO) | (is_likeliest & is_favoured))

    def is_indicated(self, log_ratios: Floats, is_likeliest: Mask) -> Mask:
        return self.is_supported(log_ratios, is_likeliest) & (log_ratios > self.indication_threshold)

    @cached_property
    def indication_threshold(self) -> float:
        """The log ratio above which a supported source is a false alarm at `false_alarm_rate` of other sites."""
        held_out = self.held_out
        is_other = ~held_out.is_source
        is_supported = self.is_supported(held_out.log_ratios, held_out.is_likeliest)
        return compute_indication_threshold(
            held_out.log_ratios[is_other], held_out.weights[is_other], is_supported[is_other], self.false_alarm_rate
        )

    def may_be_dominant(self, mean_fractions: Floats, log_ratios: Floats, confidence: float) -> Mask:
        """Return a mask of the samples in which the evidence does not exclude a `DOMINANT_FRACTION` of the source."""
        is_bounded = self.compute_upper_bounds(mean_fractions, confidence) < DOMINANT_FRACTION
        return np.asarray(~(is_bounded & (self.compute_ratios(log_ratios) < 1)))


def calibrate_hazard(
    model: MixtureModel, source: int, is_measured: Mask, is_likeliest: Mask, can_exclude: bool, false_alarm_rate: float
) -> HazardCalibration:
    """Return the calibration of `source` for samples that have the columns in `is_measured`.

    `is_likeliest` marks the ledger rows that the rules assign to `source` in cross-validation. `can_exclude` is False
    if the sites of `model` are repeated samples of too few real sites.
    """
    held_out = _score_held_out_samples(model, source, is_measured, is_likeliest)
    members = model.end_members
    site_count = int(members.site_counts[source])
    other_site_count = len(np.unique(members.sites[members.classes != source]))
    scores = _score_test_mixtures(model, source, is_measured) if can_exclude and other_site_count > 1 else None
    if scores is None or len(np.unique(scores[2])) < MIN_SITES:
        return HazardCalibration(None, None, held_out, false_alarm_rate)
    mean_fractions, log_ratios, sites = scores
    return HazardCalibration(
        fit_prediction_limits(_compute_logits(mean_fractions), sites, other_site_count),
        fit_ratio_calibration(
            log_ratios[CALIBRATION_FRACTIONS >= DOMINANT_FRACTION].ravel(), log_ratios[0], site_count, other_site_count
        ),
        held_out,
        false_alarm_rate,
    )


def compute_indication_threshold(scores: Floats, weights: Floats, is_eligible: Mask, rate: float) -> float:
    """Return the score that a new site exceeds, and `is_eligible`, with a probability of at most `rate`.

    Each site has a total of 1 in `weights`. This is the conformal quantile or, with too few sites for one, a normal
    prediction limit that is at least the largest of `scores`.
    """
    site_count = round(weights.sum())
    if site_count < 2:
        return np.inf
    rank = (1 - rate) * (site_count + 1)
    if rank <= site_count:
        eligible_scores = np.where(is_eligible, scores, scores.min())
        order = np.argsort(eligible_scores)
        return float(np.interp(rank, weights[order].cumsum(), eligible_scores[order]))
    mean = np.average(scores, weights=weights)
    variance = np.average((scores - mean) ** 2, weights=weights) * (site_count + 1) / (site_count - 1)
    quantile = compute_t_quantile(1 - rate, site_count - 1)
    return float(max(scores.max(), mean + quantile * np.sqrt(variance)))


def fit_prediction_limits(scores: Floats, sites: Ints, other_site_count: int) -> PredictionLimits:
    """Return the limits for `scores` (fractions, mixtures). `sites` has the hazardous site of each mixture.

    The variance between the source's n sites is multiplied by (n + 1)/(n - 1), as in a normal prediction interval, and
    the rest likewise for the other sites. Satterthwaite's approximation combines their degrees of freedom.
    """
    _, site_indices, mixture_counts = np.unique(sites, return_inverse=True, return_counts=True)
    site_means = np.array([np.bincount(site_indices, row) / mixture_counts for row in scores])[:, site_indices]
    site_counts = np.array([[len(mixture_counts)], [other_site_count]])
    variances = np.stack([site_means.var(1), (scores - site_means).var(1)]) + 1e-12
    variances *= (site_counts + 1) / (site_counts - 1)
    degrees_of_freedom = variances.sum(0) ** 2 / (variances**2 / (site_counts - 1)).sum(0)
    return PredictionLimits(scores.mean(1), np.sqrt(variances.sum(0)), degrees_of_freedom, scores.std(1))


def fit_ratio_calibration(
    source_scores: Floats, other_scores: Floats, site_count: int, other_site_count: int
) -> RatioCalibration:
    """Fit a logistic regression with equal class weights, whose log odds are then a log-likelihood ratio.

    The labels are smoothed by 1/(2n + 4) for n sites, so that a few well-separated sites do not give extreme ratios.
    """
    # Not scikit-learn, whose import would double the time of `identify`.
    counts = [len(source_scores), len(other_scores)]
    smoothing = 1 / (2 * min(site_count, other_site_count) + 4)
    targets = np.repeat([1 - smoothing, smoothing], counts)
    weights = np.repeat(1 / np.array(counts), counts)
    X = np.column_stack([np.ones(len(targets)), np.r_[source_scores, other_scores]])
    coefficients = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        probabilities = (1 + np.tanh(X @ coefficients / 2)) / 2
        hessian = (X.T * weights * probabilities * (1 - probabilities)) @ X + 1e-9 * np.eye(2)
        coefficients += np.linalg.solve(hessian, X.T @ (weights * (targets - probabilities)))
    # A negative slope means that the scores say nothing at new sites.
    intercept, slope = coefficients.tolist() if coefficients[1] > 0 else (0.0, 0.0)
    return RatioCalibration(intercept, slope, 1 / (2 * site_count + 3), 2 * other_site_count + 3)


def _compute_logits(fractions: Floats) -> Floats:
    clipped = fractions.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _score_held_out_samples(model: MixtureModel, source: int, is_measured: Mask, is_likeliest: Mask) -> HeldOutSamples:
    members = model.end_members
    mean_fractions, log_ratios = np.full((2, len(members.values)), np.nan)
    for test_mask, fold_model in model.fold_models:
        site_counts = fold_model.end_members.site_counts
        if 0 < site_counts[source] < site_counts.sum():
            rows = np.flatnonzero(test_mask)
            rows = rows[:: -(-len(rows) // MAX_HELD_OUT_SAMPLES)]
            scores = fold_model.score_sources(np.where(is_measured, members.values[rows], np.nan))
            mean_fractions[rows] = scores.mean_fractions[:, source]
            log_ratios[rows] = scores.log_ratios[:, source]
    rows = np.flatnonzero(~np.isnan(log_ratios))
    is_source = members.classes[rows] == source
    site_codes = 2 * members.sites[rows] + is_source
    weights = 1 / np.bincount(site_codes)[site_codes]
    return HeldOutSamples(
        is_source, is_likeliest[members.ledger_rows[rows]], weights, mean_fractions[rows], log_ratios[rows]
    )


def _score_test_mixtures(model: MixtureModel, source: int, is_measured: Mask) -> tuple[Floats, Floats, Ints] | None:
    """Return the mean fractions and log ratios (fractions, mixtures) of held-out mixtures, and their sites."""
    members = model.end_members
    results = []
    for test_mask, fold_model in model.fold_models:
        site_counts = fold_model.end_members.site_counts
        is_source = members.classes == source
        if not (test_mask & is_source).any() or not 0 < site_counts[source] < site_counts.sum():
            continue
        # A fold of a very small ledger may have no other source, and then borrows the training samples.
        test_members = members[test_mask if (test_mask & ~is_source).any() else test_mask | ~is_source]
        count = int(np.ceil(TEST_MIXTURE_COUNT * test_members.site_counts[source] / members.site_counts[source]))
        designs = [design_test_mixtures(test_members, source, fraction, count) for fraction in CALIBRATION_FRACTIONS]
        mixtures = np.concatenate([design.mix_samples(test_members) for design in designs])
        scores = fold_model.score_sources(np.where(is_measured, mixtures, np.nan))
        results.append(
            (
                scores.mean_fractions[:, source].reshape(-1, count),
                scores.log_ratios[:, source].reshape(-1, count),
                test_members.sites[designs[-1].rows[:, 0]],
            )
        )
    if not results:
        return None
    mean_fractions, log_ratios, sites = map(np.hstack, zip(*results, strict=True))
    return mean_fractions, log_ratios, sites
