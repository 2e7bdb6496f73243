"""Run the experiments of the two papers on the user's data, each on a single train-test split.

The first compares a belief rule base with baseline classifiers on a 7:3 split. The second compares a PCA-PSO-BP network
with plain BP on a 70:10 split.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from minewater.brb.evidence import compute_expected_utility
from minewater.core.arrays import Floats, Ints, Mask, find_unique_rows
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.identification.ledger import Ledger
from minewater.identification.rules import SourceRules
from minewater.identification.training import fit_rules
from minewater.identification.validation.cross_validation import (
    BASELINES,
    FoldPrediction,
    Plan,
    ProgressCallback,
    build_baseline_inputs,
    fit_predict_baseline,
    predict_with_rules,
    select_hyperparameters,
    split_rows,
)
from minewater.identification.validation.metrics import (
    MethodScore,
    compute_class_metrics,
    compute_confusion_matrix,
    compute_weighted_metrics,
    score_method,
)
from minewater.io.parsing.headings import resolve_column_key
from minewater.jobs.identify import collect_ledger_notes
from minewater.jobs.inputs import InputLoader, TableSource, reject_options, split_names
from minewater.network.training import NetworkSettings, fit_network
from minewater.quality.scoring import ScoreDataset, ScoreModel, build_score_dataset
from minewater.samples.metadata import LOCATION_ROLES
from minewater.samples.table import Samples

MAX_SCORE = 10
TEST_FRACTION = 10 / 80
TIMED_FRACTIONS = (30 / 80, 50 / 80, 1.0)  # fractions of all rows at which the paper measures training time
MIN_RULES_STUDY_SAMPLES = 10


@dataclass(frozen=True, eq=False)
class TrainTestSplit:
    """A train-test split. `leaked_count` is the number of test samples whose site is also in the training set."""

    seed: int
    test_mask: Mask
    shared_sites: list[str]
    leaked_count: int
    missing_site_count: int

    @property
    def test_count(self) -> int:
        return int(self.test_mask.sum())

    @property
    def train_count(self) -> int:
        return len(self.test_mask) - self.test_count


def describe_split(samples: Samples, test_mask: Mask, seed: int) -> TrainTestSplit:
    test_sites = samples.sites[test_mask].tolist()
    train_sites = set(samples.sites[~test_mask].tolist()) - {""}
    leaked_sites = [site for site in test_sites if site in train_sites]
    return TrainTestSplit(
        seed, test_mask, sorted(set(leaked_sites)), len(leaked_sites), int(np.sum(samples.sites == ""))
    )


@dataclass(frozen=True, eq=False)
class NetworkStudy:
    """Result of `run_network_study`. `model` is fitted on the training rows, and has the test rows' errors.

    `predictions` holds every row's prediction by "network", plain "bp" and the training "mean". `correlations` are
    between the inputs, over the training rows. `training_seconds` is keyed by row count.
    """

    table: ScoreDataset
    split: TrainTestSplit
    model: ScoreModel
    predictions: dict[str, Floats]
    correlations: Floats
    training_seconds: dict[int, float]
    notes: tuple[Finding, ...]

    @property
    def coefficients(self) -> Floats:
        """Eq. 5: the coefficients that map standardised inputs to component scores with unit variance."""
        components = self.model.network.components
        return components.vectors / np.sqrt(components.eigenvalues[: components.retained_count])

    @property
    def out_of_range_ids(self) -> list[str]:
        """Ids of the test samples that the network scores outside 0 to 10. Empty for any other scale."""
        if not self.model.is_capped:
            return []
        predicted = self.predictions["network"]
        is_outside = (predicted < 0) | (predicted > MAX_SCORE)
        return list(self.table.samples.ids[is_outside & self.split.test_mask])

    def compute_errors(self, method: str) -> Floats:
        """Return the predicted minus the actual score of each test row, for `method`."""
        return (self.predictions[method] - self.table.y)[self.split.test_mask]


def run_network_study(
    samples: Samples,
    target: str = "",
    inputs: Sequence[str] = (),
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> NetworkStudy:
    table = build_score_dataset(samples, target, inputs)
    if table.target in map(resolve_column_key, inputs):
        raise InputError("study.target_is_input", analyte=table.target)
    permutation = np.random.default_rng(seed).permutation(len(table.y))
    test_mask = _select_test_rows(table.X, permutation)
    if test_mask.all():
        raise InputError("study.nothing_varies", file=samples.name)
    X_train = table.X[~test_mask]
    y_train = table.y[~test_mask]
    is_variable = np.ptp(X_train, axis=0) > 0
    if np.ptp(y_train) == 0 or not is_variable.any():
        raise InputError("study.nothing_varies", file=samples.name)

    progress(0, 2)
    settings = NetworkSettings("paper", seed=seed)
    network = fit_network(X_train, y_train, settings)
    bp_network = fit_network(X_train, y_train, NetworkSettings("bp", seed=seed))
    predictions = {
        "network": network.predict(table.X),
        "bp": bp_network.predict(table.X),
        "mean": np.full(len(table.y), y_train.mean()),
    }
    test_predictions = {name: predicted[test_mask] for name, predicted in predictions.items()}
    progress(1, 2)

    correlations = np.full((len(is_variable), len(is_variable)), np.nan)  # a constant has no correlation
    correlations[np.ix_(is_variable, is_variable)] = np.corrcoef(X_train[:, is_variable], rowvar=False)
    notes = [*samples.notes, *table.notes]
    if duplicate_count := len(table.X) - len(find_unique_rows(table.X)[0]):
        notes.append(make_finding("study.copies", count=duplicate_count))
    if constant_inputs := [table.inputs[column] for column in np.flatnonzero(~is_variable)]:
        notes.append(make_finding("study.constant", analytes=constant_inputs))
    if unused_analytes := samples.analytes_beside((*table.inputs, table.target)):
        notes.append(make_finding("study.not_inputs", analytes=unused_analytes))
    return NetworkStudy(
        table=table,
        split=describe_split(table.samples, test_mask, seed),
        model=table.build_model(settings, network, table.y[test_mask], test_predictions),
        predictions=predictions,
        correlations=correlations,
        training_seconds=_measure_training_times(table, permutation, settings),
        notes=tuple(notes),
    )


def _select_test_rows(X: Floats, permutation: Ints) -> Mask:
    """Return a mask of the last rows of `permutation`. Duplicate rows stay together, to prevent data leakage."""
    first_rows, group_of_row = find_unique_rows(X)
    positions = permutation.argsort()[first_rows][group_of_row]
    return np.asarray(positions >= np.sort(positions)[-round(TEST_FRACTION * len(X))])


def _measure_training_times(table: ScoreDataset, permutation: Ints, settings: NetworkSettings) -> dict[int, float]:
    seconds = {}
    for fraction in TIMED_FRACTIONS:
        rows = permutation[: round(fraction * len(permutation))]
        start = time.perf_counter()
        fit_network(table.X[rows], table.y[rows], settings)
        seconds[len(rows)] = time.perf_counter() - start
    return seconds


@dataclass(frozen=True, eq=False)
class LayerResult:
    """Metrics of the chain truncated at one layer. Sources are in the order of their codes, as in the rules.

    `utilities` is the layer's output for each test sample. All metrics but `training_accuracy` are on the test set.
    """

    training_accuracy: float
    accuracy: float
    weighted: dict[str, float]
    by_source: dict[str, Floats]
    confusion: Ints
    utilities: Floats


@dataclass(frozen=True, eq=False)
class RulesStudy:
    """Result of `run_rules_study`. `codes` holds the true source code of each row.

    `predictions` and `scores` have one entry for each method, with the paper's method first.
    """

    ledger: Ledger
    split: TrainTestSplit
    rules: SourceRules
    codes: Ints
    layers: tuple[LayerResult, ...]
    predictions: tuple[FoldPrediction, ...]
    scores: tuple[MethodScore, ...]
    settings: dict[str, dict[str, Any]]
    is_tuned: bool
    notes: tuple[Finding, ...]

    @property
    def reference_values(self) -> dict[int, Floats]:
        """The reference values of each feature column in the chain, in its physical unit."""
        values_by_column = {}
        for layer in self.rules.chain.layers:
            feature_references = layer.rules.references[
                -len(layer.columns) :
            ]  # the previous layer's output comes first
            for column, values in zip(layer.columns, feature_references, strict=True):
                values_by_column[column] = self.rules.features[column].restore_values(values)
        return values_by_column

    @property
    def single_layer_rule_count(self) -> int:
        """The number of rules that a single rule base over all the chain's features would need."""
        total = 1
        for values in self.reference_values.values():
            total *= len(values)
        return total


def run_rules_study(
    ledger: Ledger, seed: int = 0, tune: bool = False, progress: ProgressCallback = lambda done, total: None
) -> RulesStudy:
    if len(ledger) < MIN_RULES_STUDY_SAMPLES:
        raise InputError("study.too_few", file=ledger.samples.name, count=len(ledger), least=MIN_RULES_STUDY_SAMPLES)
    # Hazard flags are irrelevant to a study.
    notes = [note for note in collect_ledger_notes(ledger) if note not in ledger.hazard_flags.list_notes()]
    if set(LOCATION_ROLES) & set(ledger.samples.particulars):
        notes.append(make_finding("study.place_unused"))
    ledger = ledger.without_place()
    [(train_mask, test_mask)] = split_rows(ledger, Plan("split", repeats=1, tune=tune, seed=seed))

    step_count = len(BASELINES) + 2
    progress(0, step_count)
    rules = fit_rules(ledger[train_mask], "paper", seed)
    predictions = [predict_with_rules(rules, ledger, test_mask)]
    inputs = build_baseline_inputs(ledger, train_mask)
    train_classes = ledger.classes[train_mask]
    settings = {}
    for name in BASELINES:
        progress(len(predictions), step_count)
        settings[name] = select_hyperparameters(name, inputs[train_mask], train_classes, seed, tune)
        predicted = fit_predict_baseline(
            name, settings[name], inputs[train_mask], train_classes, inputs[test_mask], seed
        )
        predictions.append(FoldPrediction(name, np.flatnonzero(test_mask), predicted))
    predictions.append(predict_with_rules(fit_rules(ledger[train_mask], "default", seed), ledger, test_mask))

    codes = np.array([rules.sources.index(name) for name in ledger.sources])[ledger.classes]
    return RulesStudy(
        ledger=ledger,
        split=describe_split(ledger.samples, test_mask, seed),
        rules=rules,
        codes=codes,
        layers=_evaluate_layers(rules, ledger, codes, test_mask),
        predictions=tuple(predictions),
        scores=tuple(score_method(ledger, [prediction], np.random.default_rng(seed)) for prediction in predictions),
        settings=settings,
        is_tuned=tune,
        notes=tuple(notes),
    )


def _evaluate_layers(rules: SourceRules, ledger: Ledger, codes: Ints, test_mask: Mask) -> tuple[LayerResult, ...]:
    features = rules.infer_beliefs(ledger.samples).features
    results = []
    for beliefs, source_beliefs in zip(
        rules.chain.infer_layer_beliefs(features), rules.compute_layer_beliefs(features), strict=True
    ):
        predicted = source_beliefs.argmax(1)
        is_correct = predicted == codes
        confusion = compute_confusion_matrix(codes[test_mask], predicted[test_mask], len(rules.sources))
        results.append(
            LayerResult(
                training_accuracy=float(is_correct[~test_mask].mean()),
                accuracy=float(is_correct[test_mask].mean()),
                weighted=compute_weighted_metrics(confusion),
                by_source=_compute_defined_metrics(confusion),
                confusion=confusion.astype(np.int64),
                utilities=compute_expected_utility(beliefs[test_mask], rules.chain.utilities),
            )
        )
    return tuple(results)


def _compute_defined_metrics(confusion: Floats) -> dict[str, Floats]:
    """Return precision, recall and F1 by source, with NaN instead of 0 where a metric is undefined."""
    metrics = compute_class_metrics(confusion)
    has_predictions = confusion.sum(0) > 0
    has_test_samples = confusion.sum(1) > 0
    return {
        "precision": np.where(has_predictions, metrics["precision"], np.nan),
        "recall": np.where(has_test_samples, metrics["recall"], np.nan),
        "f1": np.where(has_test_samples, metrics["f1"], np.nan),
    }


def run_study(
    paper: Literal["rules", "network"],
    loader: InputLoader,
    file: TableSource,
    tune: bool = False,
    target: str = "",
    progress: ProgressCallback = lambda done, total: None,
) -> RulesStudy | NetworkStudy:
    """Run the study of `paper` on `file`, with the options of `loader`. An option of the other study is rejected."""
    options = loader.training_options
    unused_options = {"target": target} if paper == "rules" else {"knowledge": options.knowledge, "tune": tune}
    reject_options(filter(unused_options.get, unused_options), "error.not_with", other=f"study {paper}")
    if paper == "rules":
        return run_rules_study(loader.load_ledger(file), options.seed, tune, progress)
    names = split_names(options.inputs)
    samples = loader.load_quality_samples(file, [*names, target] if target else names)
    return run_network_study(samples, target, names, options.seed, progress)
