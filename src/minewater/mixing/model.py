"""The end-member mixing model: the posterior distribution of mixtures of a ledger's samples, given an analysis.

Each designed mixture is the centre of a multivariate Student's t kernel, whose covariance is propagated from its end
members. Mixing fractions, hazard bounds and likelihood ratios are all summaries of the weights of these kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from minewater.core.arrays import Floats, Ints, Mask, apply_log_transform, find_unique_rows, split_row_blocks
from minewater.mixing.design import MixtureDesign, design_mixtures
from minewater.mixing.end_members import EndMembers
from minewater.mixing.mass_balance import compute_t_log_likelihood, propagate_covariances
from minewater.mixing.tracers import get_tracer_values
from minewater.samples.table import Samples

MIXTURE_COUNT = 4096
FOLD_MIXTURE_COUNT = 2048
DENSE_MIXTURE_COUNT = 32_768  # for end members with about one analysis each, whose kernels are narrow
MIXTURES_PER_SOURCE = 400
MIN_COLUMNS = 3  # measured analytes; with fewer, most mixtures fit
ANALYTICAL_STD = 0.05  # relative to `EndMembers.scales`
DILUTION_STD = 0.3  # of the log dilution factor, around that of a diluted mixture
SALINITY_STD = 1.0  # of the log salinity, when only the proportions of the ions are known
DOMINANT_FRACTION = 0.5
# The misfit limit is this quantile of the held-out samples' distances, multiplied by the margin.
MISFIT_QUANTILE = 0.95
MISFIT_MARGIN = 1.25
MIN_MISFIT_LIMIT = 2.0  # root mean square of the standardised residuals
MAX_PROBES = 100  # in each fold
_MIN_LOG_WEIGHT = -60.0  # avoids denormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class Posterior:
    """The unnormalised `weights` (rows, mixtures) of some `rows`, and the `misfits` to their nearest mixtures."""

    rows: Ints
    weights: NDArray[np.float32]
    misfits: Floats


@dataclass(frozen=True, eq=False)
class SourceScores:
    """Posterior summaries of shape (samples, sources), and `misfits` by sample. NaN with too few analytes.

    `log_ratios` are uncalibrated log-likelihood ratios of a fraction of at least `DOMINANT_FRACTION` to one of 0.
    """

    mean_fractions: Floats
    log_ratios: Floats
    misfits: Floats


@dataclass(frozen=True, eq=False)
class MixtureModel:
    """Mixtures of `end_members`. If `is_relative`, only the proportions of the ions are compared, as for meq%."""

    end_members: EndMembers
    is_relative: bool = False
    min_mixture_count: int = MIXTURE_COUNT
    _kernel_cache: dict[bytes, tuple[Floats, NDArray[np.float32]]] = field(default_factory=dict, repr=False)

    @cached_property
    def design(self) -> MixtureDesign:
        members = self.end_members
        source_count = len(members.source_indices)
        is_dense = len(members.values) < 2 * source_count and self.min_mixture_count == MIXTURE_COUNT
        count = DENSE_MIXTURE_COUNT if is_dense else max(self.min_mixture_count, MIXTURES_PER_SOURCE * source_count)
        return design_mixtures(members, count)

    @cached_property
    def fractions(self) -> Floats:
        """The fraction of each source in each mixture, before dilution."""
        design = self.design
        fractions = np.zeros((len(design.rows), self.end_members.source_count))
        np.put_along_axis(fractions, self.end_members.classes[design.rows], design.fractions, axis=1)
        return fractions

    @cached_property
    def fold_models(self) -> list[tuple[Mask, MixtureModel]]:
        """The test mask of each cross-validation fold, with the model of the other folds."""
        members = self.end_members
        return [
            (test_mask, MixtureModel(members[~test_mask], self.is_relative, FOLD_MIXTURE_COUNT))
            for test_mask in members.split_folds()
            if not test_mask.all()
        ]

    @cached_property
    def misfit_limit(self) -> float:
        """The largest misfit of a sample that some mixture fits, from the misfits of held-out ledger samples."""
        members = self.end_members
        misfits = []
        for test_mask, model in self.fold_models:
            rows = np.flatnonzero(test_mask & np.isin(members.classes, model.end_members.source_indices))
            if len(rows):
                misfits.append(model.score_sources(members.values[rows[:: -(-len(rows) // MAX_PROBES)]]).misfits)
        held_out_limit = MISFIT_MARGIN * np.quantile(np.concatenate(misfits), MISFIT_QUANTILE) if misfits else 0.0
        return float(np.fmax(held_out_limit, MIN_MISFIT_LIMIT))

    def assemble_values(self, mg: Floats, samples: Samples) -> Floats:
        """Return the model's columns, from the six major ions `mg` and the tracers of `samples`."""
        columns = self.end_members.columns
        return np.column_stack([columns.select_ions(mg), get_tracer_values(samples, columns.tracers)])

    def flag_out_of_range_tracers(self, samples: Samples) -> Mask:
        """Return a (samples, tracers) mask of the results over three standard deviations beyond every mixture."""
        columns = self.end_members.columns
        is_tracer = ~columns.is_ion
        if not is_tracer.any():
            return np.zeros((len(samples), 0), dtype=bool)
        points = apply_log_transform(get_tracer_values(samples, columns.tracers), columns.offsets[is_tracer])
        means, covariances = self._moments
        margins = 3 * np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        return np.asarray(
            (points < (means - margins).min(0)[is_tracer]) | (points > (means + margins).max(0)[is_tracer])
        )

    def iter_posteriors(self, values: Floats) -> Iterator[Posterior]:
        """Yield the posterior of the rows of `values` that have `MIN_COLUMNS` results, in blocks."""
        columns = self.end_members.columns
        if self.is_relative:
            values = values * columns.compute_normalizing_factors(values)
        points = self._standardize_values(apply_log_transform(values, columns.offsets))
        is_measured = np.isfinite(points)
        first_rows, pattern_indices = find_unique_rows(is_measured)
        for index, pattern in enumerate(is_measured[first_rows]):
            column_count = int(pattern.sum())
            if column_count < MIN_COLUMNS:
                continue
            coefficients, log_scales = self._get_kernels(pattern)
            pattern_rows = np.flatnonzero(pattern_indices == index)
            for block in split_row_blocks(len(pattern_rows), len(log_scales)):
                rows = pattern_rows[block]
                distances = (_expand_quadratic(points[rows][:, pattern]) @ coefficients).astype(np.float32)
                misfits = np.sqrt(distances.min(1).clip(0).astype(float) / column_count)
                log_weights = compute_t_log_likelihood(distances, column_count)
                log_weights -= log_scales
                log_weights -= log_weights.max(1, keepdims=True)
                yield Posterior(rows, np.exp(np.maximum(log_weights, _MIN_LOG_WEIGHT, out=log_weights)), misfits)

    def score_sources(self, values: Floats) -> SourceScores:
        source_count = self.end_members.source_count
        totals = np.full((len(values), 3 * source_count), np.nan)
        misfits = np.full(len(values), np.nan)
        for posterior in self.iter_posteriors(values):
            totals[posterior.rows] = posterior.weights @ self._summary_weights
            misfits[posterior.rows] = posterior.misfits
        fraction_totals, dominant_means, absent_means = np.split(totals.clip(1e-30), 3, axis=1)
        return SourceScores(
            fraction_totals / fraction_totals.sum(1, keepdims=True), np.log(dominant_means / absent_means), misfits
        )

    @cached_property
    def _summary_weights(self) -> NDArray[np.float32]:
        hypotheses = np.hstack([self.fractions >= DOMINANT_FRACTION, self.fractions == 0])
        return np.hstack([self.fractions, hypotheses / hypotheses.sum(0).clip(1)]).astype(np.float32)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of each mixture's kernel, on the transformed scale."""
        members = self.end_members
        columns = members.columns
        design = self.design
        centres = members.centres[design.rows]
        values = columns.mix_members(design.fractions, centres, design.dilution_factors)
        factors = columns.compute_normalizing_factors(values) if self.is_relative else np.ones(values.shape)
        values = values * factors
        factors = factors * np.where(columns.is_concentration, design.dilution_factors[:, None], 1.0)
        shifted = np.where(columns.is_concentration, values + columns.offsets, 1.0)
        slopes = np.where(columns.is_concentration, centres + columns.offsets, 1.0)
        sensitivities = columns.compute_weights(design.fractions, centres) * slopes * (factors / shifted)[:, None]

        # The diluting water has no solutes, but its isotopes and temperature are unknown.
        is_linear = ~columns.is_concentration & ~np.isin(np.arange(len(columns.keys)), list(columns.carriers))
        relative_stds = np.hypot(ANALYTICAL_STD, np.outer(1 - design.dilution_factors, is_linear))
        covariances = (relative_stds * members.scales)[:, :, None] ** 2 * np.eye(len(columns.keys))
        for slot, sources in enumerate(members.classes[design.rows].T):
            covariances += propagate_covariances(sensitivities[:, slot], members.covariances[sources])
        scaling = np.where(columns.is_concentration, values / shifted, 0.0)
        covariances += propagate_covariances(
            scaling * (design.dilution_factors < 1)[:, None], np.array(DILUTION_STD**2)
        )
        if self.is_relative:
            covariances += propagate_covariances(scaling * columns.is_ion, np.array(SALINITY_STD**2))
        return apply_log_transform(values, columns.offsets), covariances

    def _standardize_values(self, transformed: Floats) -> Floats:
        """Centre and scale the columns, so that the expanded quadratic form does not lose precision."""
        return np.asarray((transformed - self.end_members.transformed.mean(0)) / self.end_members.scales)

    def _get_kernels(self, pattern: Mask) -> tuple[Floats, NDArray[np.float32]]:
        """Return, for the columns in `pattern`, the coefficients of each kernel's squared Mahalanobis distance in
        `_expand_quadratic`, and half the log determinant of its covariance.
        """
        if pattern.tobytes() not in self._kernel_cache:
            means, covariances = self._moments
            means = self._standardize_values(means)[:, pattern]
            covariances = propagate_covariances(1 / self.end_members.scales, covariances)[:, pattern][:, :, pattern]
            precisions = np.linalg.inv(covariances)
            linear_terms = np.einsum("mij,mj->mi", precisions, means)
            first, second = np.triu_indices(means.shape[1])
            quadratic_terms = precisions[:, first, second] * np.where(first == second, 1, 2)
            coefficients = np.column_stack([quadratic_terms, -2 * linear_terms, (linear_terms * means).sum(1)])
            log_scales = np.linalg.slogdet(covariances).logabsdet / 2
            self._kernel_cache[pattern.tobytes()] = (coefficients.T.copy(), log_scales.astype(np.float32))
        return self._kernel_cache[pattern.tobytes()]


def _expand_quadratic(points: Floats) -> Floats:
    """Return the monomials of `points` up to degree 2, which turn all the distances into one matrix product."""
    first, second = np.triu_indices(points.shape[1])
    return np.column_stack([points[:, first] * points[:, second], points, np.ones(len(points))])
