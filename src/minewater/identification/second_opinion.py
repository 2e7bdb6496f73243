"""Fisher's discriminant on the rows stored in a source model, as a second opinion that no decision depends on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.chemistry.features import compute_feature
from minewater.chemistry.ions import MG_PER_MEQ, compute_meq_percentages
from minewater.core.analytes import MAJOR_IONS, PERCENT, get_analyte
from minewater.core.arrays import Floats, Ints, Mask, find_unique_rows, split_rows_by_group
from minewater.identification.classification import Classifications
from minewater.identification.discriminant import Discriminant, fit_discriminant
from minewater.identification.model import SourceModel
from minewater.identification.validation.holdout import compute_wilson_interval, split_site_folds

NO_SOURCE = -1


@dataclass(frozen=True, eq=False)
class LedgerDiscriminant:
    """The discriminant of a model's ledger. `values` has a column for each of `inputs`, with NaN if not measured."""

    model: SourceModel
    inputs: tuple[str, ...]
    units: tuple[str, ...]
    values: Floats
    functions: Discriminant

    @cached_property
    def scores(self) -> Floats:
        """The canonical scores of the ledger's rows."""
        return self.functions.compute_canonical_scores(_fill_with_medians(self.values, self.values))

    @cached_property
    def accuracy(self) -> float:
        """The cross-validated accuracy, on the folds that give the model's own accuracy."""
        classes = self.model.calibration.classes
        predicted = np.full(len(classes), NO_SOURCE)
        for test_mask in split_site_folds(classes, self.model.calibration.groups):
            if functions := _fit_to_rows(self.model, self.values, ~test_mask):
                X_test = _fill_with_medians(self.values[test_mask], self.values[~test_mask])
                predicted[test_mask] = functions.compute_class_scores(X_test).argmax(1)
        return float(np.mean(predicted == classes))

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.accuracy, self.model.calibration.site_count)

    @property
    def resubstitution_accuracy(self) -> float:
        """The accuracy on the training rows, which is optimistic."""
        predicted = self.functions.compute_class_scores(_fill_with_medians(self.values, self.values)).argmax(1)
        return float(np.mean(predicted == self.model.calibration.classes))


@dataclass(frozen=True)
class SecondOpinion:
    """The source that Fisher's discriminant gives one sample, and whether it is the verdict's source.

    `scores` are the values of the canonical functions. They are empty if there are `missing_inputs`, because the
    source is then that of a discriminant refitted without those inputs.
    """

    source: str
    agrees: bool
    scores: tuple[float, ...]
    missing_inputs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SecondOpinions:
    """The second opinions on a batch. `predicted` and `verdict_sources` are source indices, or `NO_SOURCE`.

    `discriminant` is None if the ledger has no discriminant function. `values` has a column for each of its inputs.
    """

    discriminant: LedgerDiscriminant | None
    values: Floats
    predicted: Ints
    verdict_sources: Ints

    @property
    def has_opinion(self) -> Mask:
        return np.asarray(self.predicted != NO_SOURCE)

    @property
    def disagrees(self) -> Mask:
        return np.asarray(self.has_opinion & (self.predicted != self.verdict_sources))

    @cached_property
    def scores(self) -> Floats:
        """The canonical scores of each sample, or NaN if it has no opinion or lacks an input."""
        if self.discriminant is None:
            return self.values
        scores = self.discriminant.functions.compute_canonical_scores(self.values)
        return np.where(self.has_opinion[:, None], scores, np.nan)

    def __getitem__(self, row: int) -> SecondOpinion | None:
        if self.discriminant is None or self.predicted[row] == NO_SOURCE:
            return None
        is_missing = np.isnan(self.values[row]).tolist()
        missing_inputs = tuple(key for key, flag in zip(self.discriminant.inputs, is_missing, strict=True) if flag)
        return SecondOpinion(
            source=self.discriminant.model.sources[self.predicted[row]],
            agrees=bool(self.predicted[row] == self.verdict_sources[row]),
            scores=() if missing_inputs else tuple(self.scores[row].tolist()),
            missing_inputs=missing_inputs,
        )


def fit_ledger_discriminant(model: SourceModel, percent: bool = False) -> LedgerDiscriminant | None:
    """Fit the discriminant to the untransformed inputs of `model`, with the major ions in meq% if `percent`."""
    percent = percent or model.ledger.percent
    rules = model.rules
    ions = _convert_ions(model.ledger.ions, model.ledger.percent, percent)
    columns = {key: ions[:, MAJOR_IONS.index(key)] for key in MAJOR_IONS if key in rules.inputs}
    for feature, column in zip(rules.features, rules.sample_rules.rows.T, strict=True):
        if feature.key in rules.inputs and feature.key not in MAJOR_IONS:
            columns[feature.key] = feature.restore_values(column)
    columns = {key: column for key, column in columns.items() if not np.isnan(column).all()}
    if not columns:
        return None
    values = np.column_stack(list(columns.values()))
    if (functions := _fit_to_rows(model, values, np.ones(len(values), dtype=bool))) is None:
        return None
    units = tuple(PERCENT if percent and key in MAJOR_IONS else get_analyte(key).unit for key in columns)
    return LedgerDiscriminant(model, tuple(columns), units, values, functions)


def compute_second_opinions(verdicts: Classifications) -> SecondOpinions:
    """Classify the samples of `verdicts` by Fisher's discriminant, among the sources that are not ruled out.

    A sample with no verdict gets no opinion: the discriminant assigns a source even to an invalid or novel analysis.
    """
    model, imputation = verdicts.model, verdicts.inference.imputation
    predicted = np.full(len(verdicts), NO_SOURCE)
    verdict_sources = np.where(verdicts.is_abstained, NO_SOURCE, verdicts.inference.combined.argmax(1))
    discriminant = fit_ledger_discriminant(model, imputation.percent)
    if discriminant is None:
        return SecondOpinions(None, np.empty((len(verdicts), 0)), predicted, verdict_sources)

    ions = _convert_ions(imputation.mg, imputation.percent, PERCENT in discriminant.units)
    values = np.column_stack(
        [
            ions[:, MAJOR_IONS.index(key)]
            if key in MAJOR_IONS
            else compute_feature(key, imputation.mg, imputation.percent, verdicts.samples)
            for key in discriminant.inputs
        ]
    )
    is_measured = ~np.isnan(values) & ~verdicts.is_abstained[:, None]
    is_ruled_out = np.isin(model.sources, verdicts.ruled_out)
    all_rows = np.ones(len(discriminant.values), dtype=bool)
    _, pattern_indices = find_unique_rows(is_measured.astype(float))
    for rows in split_rows_by_group(pattern_indices):
        columns = is_measured[rows[0]]
        if columns.any() and (functions := _fit_to_rows(model, discriminant.values[:, columns], all_rows)):
            class_scores = functions.compute_class_scores(values[rows][:, columns])
            predicted[rows] = np.where(is_ruled_out, -np.inf, class_scores).argmax(1)
    return SecondOpinions(discriminant, values, predicted, verdict_sources)


def _convert_ions(mg: Floats, is_percent: bool, to_percent: bool) -> Floats:
    """Return the major ions `mg` in meq% if `to_percent`. If `is_percent`, `mg` is already scaled to 100 meq/L."""
    if not to_percent:
        return mg
    return mg / MG_PER_MEQ if is_percent else compute_meq_percentages(mg / MG_PER_MEQ)


def _fit_to_rows(model: SourceModel, values: Floats, mask: Mask) -> Discriminant | None:
    X = _fill_with_medians(values[mask], values[mask])
    return fit_discriminant(X, model.calibration.classes[mask], len(model.sources))


def _fill_with_medians(values: Floats, training_values: Floats) -> Floats:
    """Return `values` with NaN replaced by the column's median in `training_values`, or by 0 if it has none."""
    filled = values.copy()
    for column in np.flatnonzero(np.isnan(values).any(0)):
        measured = training_values[~np.isnan(training_values[:, column]), column]
        filled[np.isnan(values[:, column]), column] = np.median(measured) if len(measured) else 0.0
    return filled
