"""Rank the ledger's other analytes by the cross-validated accuracy that each adds as an input."""

from dataclasses import dataclass, replace
from itertools import combinations
from statistics import NormalDist

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.processes import create_process_pool
from minewater.identification.ledger import Ledger
from minewater.identification.ledger_record import MIN_TRACER_RESULTS, select_tracers
from minewater.identification.training import fit_rules
from minewater.identification.uncertainty.calibration import align_source_columns
from minewater.identification.validation.cross_validation import Plan
from minewater.identification.validation.holdout import split_site_folds

MAX_RANKED_TRACERS = 12
MAX_SOURCE_PAIRS = 4
MAX_TRACER_REPEATS = 3
MIN_CONFUSION_RATE = 0.1  # in either direction, for a pair of sources to be reported
MIN_PROMISING_GAIN = 0.05
ALPHA = 0.05  # family-wise error rate over all tracers


@dataclass(frozen=True)
class AccuracyGain:
    """The gain in accuracy over the accuracy `without` the tracer, with a Bonferroni-corrected interval."""

    samples: int
    without: float
    value: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        return self.low > 0

    @property
    def is_promising(self) -> bool:
        return self.value >= MIN_PROMISING_GAIN and not self.is_significant


@dataclass(frozen=True)
class TracerScore:
    """The gains of one tracer. `pairs` follows `TracerRanking.pairs`, with None where a source has too few results."""

    analyte: str
    overall: AccuracyGain
    pairs: tuple[AccuracyGain | None, ...]


@dataclass(frozen=True)
class TracerRanking:
    """Tracers by descending gain. `untested` analytes have too few results, are not tracers, or exceed the limit."""

    ranked: tuple[TracerScore, ...]
    pairs: tuple[tuple[str, str], ...]
    untested: tuple[str, ...]


def rank_tracers(ledger: Ledger, confusion: Ints, plan: Plan) -> TracerRanking:
    """Return the ranking. Each tracer is evaluated only on the rows that have it, so missingness cannot leak labels."""
    from joblib import delayed

    measured = {tracer.key: ~np.isnan(tracer.bounds[:, 0]) for tracer in select_tracers(ledger)}
    keys = [key for key in measured if len(np.unique(ledger.groups[measured[key]])) >= MIN_TRACER_RESULTS][
        :MAX_RANKED_TRACERS
    ]
    trials: dict[tuple[bytes, tuple[str, ...]], Mask] = {}
    for key in keys:
        # Tracers measured in the same rows share one trial without a tracer.
        trials[measured[key].tobytes(), ledger.inputs] = measured[key]
        trials[measured[key].tobytes(), (*ledger.inputs, key)] = measured[key]
    tasks = [delayed(_predict_out_of_fold)(ledger, rows, inputs, plan) for (_, inputs), rows in trials.items()]
    beliefs = dict(zip(trials, create_process_pool(plan.jobs)(tasks), strict=True))

    pairs = _find_confused_pairs(confusion)
    ranked = []
    for key in keys:
        rows = measured[key]
        base_beliefs = beliefs[rows.tobytes(), ledger.inputs]
        tracer_beliefs = beliefs[rows.tobytes(), (*ledger.inputs, key)]
        classes = ledger.classes[rows]
        groups = ledger.groups[rows]
        overall = _estimate_gain(base_beliefs, tracer_beliefs, classes, groups, np.unique(classes), len(keys))
        by_pair: list[AccuracyGain | None] = []
        for pair in pairs:
            if min(np.count_nonzero(classes == source) for source in pair) < MIN_TRACER_RESULTS:
                by_pair.append(None)
            else:
                by_pair.append(
                    _estimate_gain(
                        base_beliefs, tracer_beliefs, classes, groups, np.array(pair), len(keys) * len(pairs)
                    )
                )
        ranked.append(TracerScore(key, overall, tuple(by_pair)))
    ranked.sort(key=lambda score: -score.overall.value)
    pair_names = [(ledger.sources[first], ledger.sources[second]) for first, second in pairs]
    named_pairs = tuple((min(names), max(names)) for names in pair_names)
    untested = ledger.samples.analytes_beside((*ledger.inputs, *keys))
    return TracerRanking(tuple(ranked), named_pairs, tuple(untested))


def _predict_out_of_fold(ledger: Ledger, rows: Mask, inputs: tuple[str, ...], plan: Plan) -> Floats:
    """Return beliefs of shape (repeats, rows, sources). The same `rows` and seed give the same folds."""
    subset = replace(ledger[rows], inputs=inputs)
    rng = np.random.default_rng(plan.seed)
    beliefs = np.zeros((min(plan.repeats, MAX_TRACER_REPEATS), len(subset), len(ledger.sources)))
    for repeat_beliefs in beliefs:
        for test_mask in split_site_folds(subset.classes, subset.groups, rng):
            rules = fit_rules(subset[~test_mask], "default", plan.seed)
            repeat_beliefs[test_mask] = align_source_columns(
                rules.infer_beliefs(subset.samples[test_mask]).probabilities, rules.sources, ledger.sources
            )
    return beliefs


def _find_confused_pairs(confusion: Ints) -> list[tuple[int, int]]:
    """Return the class pairs with the most errors, or none for two classes,
    where the pair equals the overall result.
    """
    if len(confusion) == 2:
        return []
    rates = confusion / confusion.sum(1, keepdims=True).clip(1)
    error_counts = confusion + confusion.T
    max_rates = np.maximum(rates, rates.T)
    pairs = [pair for pair in combinations(range(len(confusion)), 2) if max_rates[pair] >= MIN_CONFUSION_RATE]
    return sorted(pairs, key=lambda pair: -error_counts[pair])[:MAX_SOURCE_PAIRS]


def _estimate_gain(
    base_beliefs: Floats, tracer_beliefs: Floats, classes: Ints, groups: Ints, class_subset: Ints, test_count: int
) -> AccuracyGain:
    """Return the accuracy gain when both the samples and the predictions are restricted to `class_subset`."""
    rows = np.isin(classes, class_subset)

    def compute_row_accuracy(beliefs: Floats) -> Floats:
        predicted = class_subset[beliefs[:, rows][:, :, class_subset].argmax(2)]
        return np.asarray((predicted == classes[rows]).mean(0))

    differences = compute_row_accuracy(tracer_beliefs) - compute_row_accuracy(base_beliefs)
    gain = float(differences.mean())
    # Cluster-robust standard error by site. One extra site, gained or lost, keeps it positive in a small trial.
    site_residuals = np.bincount(groups[rows], differences - gain)
    standard_error = float(
        np.sqrt((site_residuals**2).sum() + (rows.sum() / len(np.unique(groups[rows]))) ** 2) / rows.sum()
    )
    half_width = standard_error * NormalDist().inv_cdf(1 - ALPHA / max(test_count, 2))
    return AccuracyGain(
        int(rows.sum()),
        float(compute_row_accuracy(base_beliefs).mean()),
        gain,
        max(gain - half_width, -1),
        min(gain + half_width, 1),
    )
