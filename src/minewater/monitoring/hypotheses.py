"""Likelihoods of the hypotheses for a sample: no change, an entry error, dilution, or mixing with a source.

Log-likelihoods use a multivariate Student's t distribution, whose heavy tails allow for laboratory error. The first
axis of each array is the site.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.mixing.baseline_mixing import FRACTION_GRID, SourceEndMembers, compute_mixing_shifts
from minewater.mixing.mass_balance import ION_LOG_OFFSET, T_DOF, compute_t_log_likelihood, to_concentrations
from minewater.monitoring.baseline import Baseline

IS_TESTED_FRACTION = FRACTION_GRID >= 0.1  # the fractions in the mixing hypothesis
CONCENTRATION_FACTORS = np.array(
    [0.02, 0.05, 0.1, 0.15, 0.2, 0.27, 0.35, 0.42, 0.5, 0.6, 0.7, 0.8, 1.25, 1.5, 2, 3, 10, 50]
)
# Prior odds of the other null hypotheses, relative to noise around the baseline centre.
RECURRENCE_ODDS = 0.5
ENTRY_ERROR_ODDS = 0.1
ENTRY_ERROR_STD = 1.0  # of the log concentration
MIN_FIT_P_VALUE = 0.05  # of the residual under a plausible hypothesis
MIN_COMPARED_IONS = 3  # with fewer, every hypothesis fits


@dataclass(frozen=True, eq=False)
class BaselineComparison:
    """One sample per site, as log concentrations, compared with that site's baseline in their common ions."""

    logs: Floats
    baseline: Baseline

    def __getitem__(self, sites: Mask) -> BaselineComparison:
        return BaselineComparison(self.logs[sites], self.baseline[sites])

    def exclude_ions(self, ions: Mask) -> BaselineComparison:
        return BaselineComparison(np.where(ions, np.nan, self.logs), self.baseline)

    @cached_property
    def is_compared(self) -> Mask:
        return ~np.isnan(self.logs - self.baseline.centre)

    @cached_property
    def shift(self) -> Floats:
        return np.nan_to_num(self.logs - self.baseline.centre)

    @cached_property
    def _whitening(self) -> Floats:
        """Whitening matrices of shape (sites, ions, ions), with zeros for the ions that are not compared."""
        is_pair_compared = self.is_compared[:, :, None] & self.is_compared[:, None, :]
        covariance = np.where(is_pair_compared, self.baseline.covariance, np.eye(is_pair_compared.shape[1]))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).transpose(0, 2, 1)
        return np.where(is_pair_compared, whitening, 0.0)

    def compute_distances(self, shifts: Floats) -> Floats:
        """Return the squared Mahalanobis distances of `shifts`, which has shape (sites, shifts, ions)."""
        whitened = shifts @ self._whitening
        return np.asarray(np.einsum("smi,smi->sm", whitened, whitened))

    @cached_property
    def distance(self) -> Floats:
        return self.compute_distances(self.shift[:, None])[:, 0]

    def compute_p_values(self, distances: Floats) -> Floats:
        """Return the p-values of squared `distances` under the baseline: the closed-form tail of F(ions, 4)."""
        half_dof = self.is_compared.sum(1) / 2
        ratio = T_DOF / (T_DOF + distances)
        return np.asarray(np.where(half_dof > 0, 1 - (1 - ratio) ** half_dof * (1 + half_dof * ratio), 1.0))

    def is_plausible(self, log_likelihoods: Floats) -> Mask:
        """Return a mask of the `log_likelihoods` whose residual has a p-value of at least `MIN_FIT_P_VALUE`."""
        distances = T_DOF * np.expm1(-2 * log_likelihoods / (T_DOF + self.is_compared.sum(1)))
        return self.compute_p_values(distances) >= MIN_FIT_P_VALUE

    def compute_log_likelihood(self, distances: Floats) -> Floats:
        """Return unnormalised log-likelihoods of squared `distances`, of shape (sites,) or (sites, n)."""
        ion_counts = np.count_nonzero(self.is_compared, axis=1, keepdims=distances.ndim > 1)
        return compute_t_log_likelihood(distances, ion_counts)

    @cached_property
    def _entry_error_terms(self) -> tuple[Floats, Floats]:
        """For an entry error in each ion: the residual squared distance, and the log-determinant penalty."""
        precision = self._whitening @ self._whitening.transpose(0, 2, 1)
        gradient = (self.shift[:, None] @ precision)[:, 0]
        inflation = 1 + ENTRY_ERROR_STD**2 * precision.diagonal(axis1=1, axis2=2)
        residual = self.distance[:, None] - ENTRY_ERROR_STD**2 * gradient**2 / inflation  # Sherman-Morrison formula
        return residual.clip(0), np.log(inflation) / 2

    @property
    def entry_error_log_likelihoods(self) -> Floats:
        residual, penalty = self._entry_error_terms
        return self.compute_log_likelihood(residual) - penalty

    @property
    def suspect_ion_mask(self) -> Mask:
        """Mask of the ion that is most likely to be an entry error, at each site."""
        suspect_index = np.where(self.is_compared, self.entry_error_log_likelihoods, -np.inf).argmax(1)
        return np.asarray(np.arange(self.logs.shape[1]) == suspect_index[:, None])

    @cached_property
    def null_log_likelihood(self) -> Floats:
        """Log-likelihood of no change, recurrence of an earlier sample, or an entry error in one ion."""
        earlier = self.baseline.measurements
        is_present = ~np.isnan(earlier).all(2)
        earlier_shifts = np.nan_to_num(earlier - self.baseline.centre[:, None])
        likelihoods = np.exp(self.compute_log_likelihood(self.compute_distances(self.shift[:, None] - earlier_shifts)))
        recurrence = np.where(is_present, likelihoods, 0.0).sum(1) / is_present.sum(1).clip(1)
        unchanged = np.exp(self.compute_log_likelihood(self.distance))
        entry_error = np.exp(self.entry_error_log_likelihoods).mean(1)
        total_odds = 1 + RECURRENCE_ODDS + ENTRY_ERROR_ODDS
        return np.asarray(
            np.log((unchanged + RECURRENCE_ODDS * recurrence + ENTRY_ERROR_ODDS * entry_error) / total_odds)
        )

    def score_dilutions(self) -> Floats:
        """Return the log-likelihood of the baseline scaled by each of `CONCENTRATION_FACTORS`."""
        centre = np.nan_to_num(self.baseline.centre)[:, None]
        baseline_mg = to_concentrations(centre)
        shifts = np.log(CONCENTRATION_FACTORS[:, None] * baseline_mg + ION_LOG_OFFSET) - centre
        return self.compute_log_likelihood(self.compute_distances(self.shift[:, None] - shifts))

    def score_mixtures(self, end_members: Floats, fractions: Floats) -> Floats:
        """Return the log-likelihoods of mixtures with the baseline, of shape (sites, fractions, end members)."""
        shifts = compute_mixing_shifts(self.baseline.centre, end_members, fractions)
        flat = shifts.reshape(len(shifts), -1, shifts.shape[-1])
        return self.compute_log_likelihood(self.compute_distances(self.shift[:, None] - flat)).reshape(
            shifts.shape[:-1]
        )

    def score_mixing(self, end_members: Floats) -> Floats:
        """Return the log-likelihood of mixing, averaged over `end_members` and the tested fractions."""
        return compute_log_mean_exp(self.score_mixtures(end_members, FRACTION_GRID[IS_TESTED_FRACTION]), (1, 2))

    def compute_evidence(self, end_members: Floats) -> Floats:
        """Return the log-likelihood ratio of mixing with `end_members` to the null hypotheses."""
        return self.score_mixing(end_members) - self.null_log_likelihood


def compute_log_mean_exp(log_likelihoods: Floats, axes: tuple[int, ...]) -> Floats:
    """Return the log-mean-exp of `log_likelihoods` over `axes`. The heavy tails of Student's t prevent underflow."""
    return np.asarray(np.log(np.exp(log_likelihoods).mean(axes)))


class ChangeHypothesis(IntEnum):
    OTHER = 0
    ENTRY_ERROR = 1  # only one ion changed, which is chemically impossible
    DILUTION = 2
    CONCENTRATION = 3
    MIXING = 4  # with a source in the ledger


@dataclass(frozen=True, eq=False)
class HypothesisSelection:
    """The best hypothesis at each site. `subject` indexes the erroneous ion or the mixing source.

    `source_scores` (sites, sources) and `dilution_score` are log-likelihoods.
    """

    hypothesis: Codes
    subject: Ints
    source_scores: Floats
    dilution_score: Floats


def select_hypotheses(comparison: BaselineComparison, end_members: SourceEndMembers) -> HypothesisSelection:
    """Return the most likely hypothesis at each site, among those with a plausible residual."""
    sites = np.arange(len(comparison.logs))
    mixture_scores = [
        comparison.score_mixtures(
            end_members.get_concentrations(source, comparison.baseline.centre), FRACTION_GRID[IS_TESTED_FRACTION]
        )
        for source in range(len(end_members.mg))
    ]
    source_scores = np.column_stack([compute_log_mean_exp(scores, (1, 2)) for scores in mixture_scores])
    source = source_scores.argmax(1)
    best_mixture_score = np.column_stack([scores.max((1, 2)) for scores in mixture_scores])[sites, source]

    factor_scores = comparison.score_dilutions()
    dilution_score = compute_log_mean_exp(factor_scores, (1,))
    is_diluted = CONCENTRATION_FACTORS[factor_scores.argmax(1)] < 1
    is_dilution_plausible = comparison.is_plausible(factor_scores.max(1))

    other_ions = comparison.exclude_ions(comparison.suspect_ion_mask)
    scores = {
        ChangeHypothesis.OTHER: np.full(len(sites), np.finfo(float).min),
        ChangeHypothesis.ENTRY_ERROR: _mask_implausible(
            other_ions.is_plausible(other_ions.compute_log_likelihood(other_ions.distance)),
            compute_log_mean_exp(comparison.entry_error_log_likelihoods, (1,)),
        ),
        ChangeHypothesis.DILUTION: _mask_implausible(is_dilution_plausible & is_diluted, dilution_score),
        ChangeHypothesis.CONCENTRATION: _mask_implausible(is_dilution_plausible & ~is_diluted, dilution_score),
        ChangeHypothesis.MIXING: _mask_implausible(
            comparison.is_plausible(best_mixture_score), source_scores[sites, source]
        ),
    }
    hypothesis = np.array(list(scores), dtype=np.int8)[np.argmax(list(scores.values()), axis=0)]
    hypothesis[comparison.is_compared.sum(1) < MIN_COMPARED_IONS] = ChangeHypothesis.OTHER
    subject = np.where(hypothesis == ChangeHypothesis.ENTRY_ERROR, comparison.suspect_ion_mask.argmax(1), source)
    return HypothesisSelection(hypothesis, subject, source_scores, dilution_score)


def _mask_implausible(is_plausible: Mask, log_likelihoods: Floats) -> Floats:
    return np.where(is_plausible, log_likelihoods, -np.inf)
