"""The end members of mixtures: a ledger's samples, each with a covariance for the variation around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.chemistry.features import build_analyte_feature
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, Ints, Mask, apply_inverse_log_transform, apply_log_transform
from minewater.core.diagnostics import Finding
from minewater.mixing.mass_balance import ION_LOG_OFFSET, AnalyteColumns
from minewater.mixing.tracers import CARRIERS, limit_tracer_count, mask_tracer_outliers, select_tracers

FOLD_COUNT = 5
BANDWIDTH = 0.8  # of the kernel around each sample, in its source's standard deviations
BANDWIDTH_SITES = 10  # site count at which `BANDWIDTH` applies unscaled
BANDWIDTH_EXPONENT = -0.1  # of the site count, as in Scott's rule for six dimensions
SHRINKAGE = 0.3  # of each sample toward its source's mean, to offset the variance that the kernel adds
POOLED_WEIGHT = 3  # of the pooled covariance in a source's covariance, in sites
PRIOR_STD = 0.08  # of an end member with one analysis, relative to `EndMembers.scales`


@dataclass(frozen=True, eq=False)
class EndMembers:
    """A ledger's samples, in an order that depends on their values and not on any name.

    `values` has a column for each of `columns.keys`, and `is_measured` is False where it was imputed. `classes` indexes
    the ledger's sources. `sites` are numbered from 0 in row order, and `ledger_rows` is each row's index in the ledger.
    """

    columns: AnalyteColumns
    values: Floats
    is_measured: Mask
    classes: Ints
    sites: Ints
    ledger_rows: Ints
    source_count: int

    def __getitem__(self, rows: Mask) -> EndMembers:
        fields = ("values", "is_measured", "classes", "sites", "ledger_rows")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    @cached_property
    def source_indices(self) -> Ints:
        """The sources that have a sample, in row order."""
        return np.array(list(dict.fromkeys(self.classes.tolist())))

    @cached_property
    def site_counts(self) -> Ints:
        """The number of sites of each source."""
        return np.array([len(np.unique(self.sites[self.classes == source])) for source in range(self.source_count)])

    @cached_property
    def transformed(self) -> Floats:
        return apply_log_transform(self.values, self.columns.offsets)

    @cached_property
    def scales(self) -> Floats:
        """The unit of relative error in each column: 1 on a log scale, otherwise the ledger's standard deviation."""
        return np.where(self.columns.offsets > 0, 1.0, self.transformed.std(0).clip(1e-6))

    @cached_property
    def _residuals(self) -> Floats:
        residuals = self.transformed.copy()
        for source in self.source_indices:
            residuals[self.classes == source] -= residuals[self.classes == source].mean(0)
        return residuals

    @cached_property
    def centres(self) -> Floats:
        """The centre of each sample's kernel, in the units of `values`."""
        return apply_inverse_log_transform(self.transformed - SHRINKAGE * self._residuals, self.columns.offsets)

    @cached_property
    def covariances(self) -> Floats:
        """The covariance of each source's kernel on the transformed scale, of shape (sources, columns, columns)."""
        residuals = self._residuals
        pooled = (residuals.T @ residuals + np.diag((PRIOR_STD * self.scales) ** 2)) / (
            len(residuals) - len(self.source_indices) + 1
        )
        covariances = np.zeros((self.source_count, *pooled.shape))
        for source in self.source_indices:
            rows = residuals[self.classes == source]
            site_count = self.site_counts[source]
            shrunk = (site_count * rows.T @ rows / len(rows) + POOLED_WEIGHT * pooled) / (site_count + POOLED_WEIGHT)
            covariances[source] = shrunk * (BANDWIDTH * (site_count / BANDWIDTH_SITES) ** BANDWIDTH_EXPONENT) ** 2
        return covariances

    def select_rows(self, rows: Mask, quantiles: Floats) -> Ints:
        """Return the index of the sample at each of `quantiles` of the mask `rows`, with sites weighted equally."""
        indices = np.flatnonzero(rows)
        weights = 1 / np.bincount(self.sites[indices])[self.sites[indices]]
        positions = np.searchsorted(weights.cumsum() / weights.sum(), quantiles)
        return np.asarray(indices[positions.clip(max=len(indices) - 1)])

    def split_folds(self) -> list[Mask]:
        """Return the test mask of each fold. Sites are assigned in turn, so each fold spans every source's range."""
        folds = self.sites % FOLD_COUNT
        return [folds == fold for fold in np.unique(folds)]


@dataclass(frozen=True, eq=False)
class EndMemberData:
    """A ledger's results. `mg` has the major ions in mg/L, and `other_results` every other input.

    `classes` indexes `sources`. Rows with the same value in `sites` are held out together.
    """

    sources: tuple[str, ...]
    inputs: tuple[str, ...]
    ids: Sequence[str]
    classes: Ints
    sites: Ints
    mg: Floats
    other_results: dict[str, Floats]

    def build_end_members(self, selected_sources: Sequence[str]) -> tuple[EndMembers, list[Finding], list[Finding]]:
        """Return the end members of `selected_sources`, notes on unused inputs, and notes on excluded outliers."""
        labels = [self.sources[index] for index in self.classes]
        tracers, unused_notes = select_tracers(self.inputs, self.other_results, labels, selected_sources)
        tracers, outlier_notes = mask_tracer_outliers(tracers, self.classes, self.ids)
        tracers, limit_notes = limit_tracer_count(tracers, self.classes)
        has_ion = ~np.isnan(self.mg).all(0)
        keys = (*np.array(MAJOR_IONS)[has_ion].tolist(), *tracers)
        offsets = [build_analyte_feature(key, values).log_offset or 0.0 for key, values in tracers.items()]
        carriers = {keys.index(key): keys.index(CARRIERS[key]) for key in tracers if key in CARRIERS}
        columns = AnalyteColumns(keys, np.r_[ION_LOG_OFFSET[has_ion], offsets], carriers)

        values = np.column_stack([self.mg[:, has_ion], *tracers.values()])
        rows = _sort_rows(values, self.classes, np.nansum(self.mg, axis=1))
        rows = rows[np.isin(labels, selected_sources)[rows]]
        _, first_rows, site_indices = np.unique(self.sites[rows], return_index=True, return_inverse=True)
        end_members = EndMembers(
            columns=columns,
            values=_impute_values(values[rows], self.classes[rows]),
            is_measured=~np.isnan(values[rows]),
            classes=self.classes[rows],
            sites=first_rows.argsort().argsort()[site_indices],
            ledger_rows=rows,
            source_count=len(self.sources),
        )
        return end_members, unused_notes + limit_notes, outlier_notes


def _sort_rows(values: Floats, classes: Ints, salinity: Floats) -> Ints:
    """Return the row indices by source and then by `salinity`. Sources are in the order of their median rows."""
    ranks = np.lexsort([*values.T, salinity]).argsort()
    median_ranks = np.zeros(classes.max() + 1)
    for source in np.unique(classes):
        source_ranks = np.sort(ranks[classes == source])
        median_ranks[source] = source_ranks[len(source_ranks) // 2]
    return np.lexsort([ranks, median_ranks[classes]])


def _impute_values(values: Floats, classes: Ints) -> Floats:
    """Fill each missing value with one of its source's measured values, as the mean would shrink the variance."""
    filled = values.copy()
    for column in np.flatnonzero(np.isnan(values).any(0)):
        is_missing = np.isnan(values[:, column])
        for source in np.unique(classes[is_missing]):
            in_source = classes == source
            donors = np.flatnonzero(~is_missing & (in_source if (in_source & ~is_missing).any() else True))
            gaps = np.flatnonzero(in_source & is_missing)
            # Rows are sorted by salinity, so the donors at the same quantiles are also the most similar.
            positions = (np.arange(len(gaps)) + 0.5) * len(donors) / len(gaps)
            filled[gaps, column] = values[donors[positions.astype(int)], column] if len(donors) else 0.0
    return np.asarray(filled)
