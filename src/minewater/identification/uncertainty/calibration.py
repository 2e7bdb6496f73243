"""Cross-conformal calibration by site: the belief threshold below which a source leaves the prediction set."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from minewater.brb.cma_es import limit_blas_threads
from minewater.brb.evidence import compute_unassigned_belief
from minewater.brb.methods import get_method
from minewater.core.arrays import Floats, Indices, Ints, Vector
from minewater.core.schema import stored_record
from minewater.identification.ledger import Ledger
from minewater.identification.rules import SourceRules
from minewater.identification.training import fit_rules
from minewater.identification.uncertainty.novelty import compute_novelty, compute_novelty_threshold
from minewater.identification.validation.holdout import (
    TemporalValidation,
    compute_wilson_interval,
    run_temporal_validation,
    split_site_folds,
)

THREADING_THRESHOLD_ROWS = 200
ROUNDING_TOLERANCE = 1e-9


@stored_record(novelty_threshold="novelty_limit", temporal_validation="forward", spatial_accuracy="placed_accuracy")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The out-of-fold result of each ledger row, from cross-validation by the groups of `Ledger`.

    `scores` is the plausibility of the true source, and `predicted` the predicted class. Only `spatial_accuracy` uses
    locations; it is None if no location has any weight.
    """

    classes: Indices
    sites: Indices
    groups: Indices
    predicted: Indices
    scores: Vector
    layer_accuracy: Vector
    novelty_threshold: float
    temporal_validation: TemporalValidation | None
    spatial_accuracy: float | None

    def __post_init__(self) -> None:
        lengths = [len(column) for column in (self.classes, self.sites, self.groups, self.predicted, self.scores)]
        if len(set(lengths)) > 1:
            raise ValueError(f"classes, sites, groups, predicted and scores must have equal lengths, got {lengths}")

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.classes))

    @property
    def site_count(self) -> int:
        return len(np.unique(self.sites))

    @property
    def has_split_sites(self) -> bool:
        return len(np.unique(self.groups)) > self.site_count

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.accuracy, self.site_count)

    @property
    def degraded_temporal_validation(self) -> TemporalValidation | None:
        """`temporal_validation` if it is significantly below `accuracy` and must be reported with it, else None."""
        return (
            self.temporal_validation
            if self.temporal_validation and self.temporal_validation.is_significantly_below(self.accuracy)
            else None
        )

    def count_sites(self, source: int) -> int:
        return len(np.unique(self.sites[self.classes == source]))


def get_hazard_confidence(confidence: float) -> float:
    """Return the confidence level for hazardous sources, which halves the error rate of `confidence`."""
    return 1 - (1 - confidence) / 2


def count_required_sites(confidence: float) -> int:
    """Return the minimum number of sites n for which n / (n + 1) >= `confidence`."""
    return int(np.ceil(confidence / (1 - confidence) - ROUNDING_TOLERANCE))


def compute_conformal_threshold(scores: Floats, sites: Ints, confidence: float) -> float:
    """Return the conformal threshold that the true source's score reaches at a new site with `confidence`.

    Sites have equal weight. The finite-sample correction allows for one more sample below all `scores`. With too few
    sites, the threshold is 0.
    """
    _, site_indices, site_sizes = np.unique(sites, return_inverse=True, return_counts=True)
    site_count = len(site_sizes)
    if site_count < count_required_sites(confidence):
        return 0.0
    sample_weight = site_count / len(scores)  # in units of sites
    max_miss_weight = (1 - confidence) * (site_count + sample_weight) - sample_weight
    order = np.argsort(scores)
    miss_weights = np.cumsum(1 / site_sizes[site_indices][order])
    index = min(int(np.searchsorted(miss_weights, max_miss_weight + ROUNDING_TOLERANCE)), len(scores) - 1)
    return float(scores[order][index])


def align_source_columns(table: Floats, sources: Sequence[str], target_sources: Sequence[str]) -> Floats:
    """Return `table` with its columns reordered from `sources` to `target_sources`, and 0 for an absent source."""
    aligned = np.zeros((len(table), len(target_sources)))
    for column, name in enumerate(target_sources):
        if name in sources:
            aligned[:, column] = table[:, sources.index(name)]
    return aligned


def calibrate_rules(ledger: Ledger, rules: SourceRules, seed: int | None, thresholds_only: bool = False) -> Calibration:
    """Return the calibration of `rules`, by refitting their method on each cross-validation fold of `ledger`.

    `thresholds_only` is for an outer cross-validation, whose folds already run in parallel. It omits the temporal and
    spatial accuracies, which no prediction set depends on.
    """
    if thresholds_only:
        ledger = ledger.without_place()
    folds = split_site_folds(ledger.classes, ledger.groups)
    # Threads help only on larger ledgers, where most time is spent in compiled code that releases the GIL.
    thread_count = os.cpu_count() if len(ledger) > THREADING_THRESHOLD_ROWS and not thresholds_only else 1
    # Set around the pool, since a fit that ends first would otherwise restore the limit while the others run.
    blas_limit = limit_blas_threads() if get_method(rules.method).is_slow else nullcontext()
    with blas_limit, ThreadPoolExecutor(thread_count) as pool:
        temporal_future = None if thresholds_only else pool.submit(run_temporal_validation, ledger, rules.method, seed)
        rules_by_fold = list(pool.map(lambda test_mask: fit_rules(ledger[~test_mask], rules.method, seed), folds))

    classes = np.array([rules.sources.index(name) for name in ledger.sources])[ledger.classes]
    beliefs = np.zeros((len(ledger), len(rules.sources)))
    novelty_scores = np.zeros(len(ledger))
    spatial_correct = np.zeros(len(ledger), dtype=bool)
    layer_correct = np.zeros((len(rules.chain.layers), len(ledger)))
    for test_mask, fold_rules in zip(folds, rules_by_fold, strict=True):
        spatial_inference = fold_rules.infer_beliefs(ledger.samples[test_mask])
        spatial_correct[test_mask] = (
            np.array(fold_rules.sources)[spatial_inference.combined.argmax(1)] == ledger.samples.sources[test_mask]
        )
        inference = spatial_inference.by_chemistry
        beliefs[test_mask] = align_source_columns(inference.combined, fold_rules.sources, rules.sources)
        novelty_scores[test_mask] = compute_novelty(fold_rules.sample_rules, inference.features)
        layer_outputs = fold_rules.compute_layer_beliefs(inference.features)
        for depth in range(len(layer_correct)):
            layer_beliefs = layer_outputs[min(depth, len(layer_outputs) - 1)]  # a fold's chain may be shorter
            predicted = align_source_columns(layer_beliefs, fold_rules.sources, rules.sources).argmax(1)
            layer_correct[depth, test_mask] = predicted == classes[test_mask]
    return Calibration(
        classes=classes,
        sites=ledger.sites,
        groups=ledger.groups,
        predicted=beliefs.argmax(1),
        scores=beliefs[np.arange(len(ledger)), classes] + compute_unassigned_belief(beliefs),
        layer_accuracy=layer_correct.mean(1),
        novelty_threshold=compute_novelty_threshold(novelty_scores),
        temporal_validation=temporal_future.result() if temporal_future else None,
        spatial_accuracy=float(spatial_correct.mean())
        if not thresholds_only and any(antecedent.weight for antecedent in rules.location_antecedents)
        else None,
    )
