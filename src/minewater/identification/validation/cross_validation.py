"""Cross-validate the rule methods and the baseline classifiers, in parallel processes."""

import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from minewater.brb.methods import METHODS
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import InputError
from minewater.core.processes import create_process_pool
from minewater.identification.classification import classify_samples
from minewater.identification.ledger import Ledger
from minewater.identification.model import calibrate_model, validate_confidence
from minewater.identification.rules import SourceRules
from minewater.identification.training import fit_rules
from minewater.identification.uncertainty.calibration import align_source_columns
from minewater.identification.uncertainty.imputation import compute_balance_quantiles, impute_ions
from minewater.identification.validation.holdout import split_by_date, split_randomly, split_site_folds

BASELINES = ("fisher", "bpnn", "knn", "random_forest", "xgboost")
PAPER_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "fisher": {},
    "bpnn": {"hidden_layer_sizes": (10, 4), "learning_rate_init": 0.001, "max_iter": 1000},
    "knn": {"n_neighbors": 4, "leaf_size": 30},
    "random_forest": {"n_estimators": 100, "max_depth": 10},
    "xgboost": {"n_estimators": 100, "max_depth": 2, "colsample_bytree": 0.6, "subsample": 0.7},
}
SEARCH_GRIDS: dict[str, dict[str, list[Any]]] = {
    "bpnn": {"hidden_layer_sizes": [(5,), (10,), (20,)], "learning_rate_init": [0.001, 0.005, 0.01]},
    "knn": {"n_neighbors": [3, 5, 7]},
    "random_forest": {"max_depth": [2, 4, 6, 10]},
    "xgboost": {"max_depth": [2, 4, 6, 10]},
}
SCHEMES = ("site", "loo", "split", "time")
ALL_METHODS = (*METHODS, *BASELINES)
MAX_LEAVE_ONE_OUT_ROWS = 200
MAX_REPEATS = 100
ProgressCallback = Callable[[int, int], None]


def predict_baseline(name: str, X: Floats, classes: Ints, X_test: Floats, seed: int, tune: bool) -> Ints:
    """Fit the baseline `name` to `X` and `classes`, with a grid search if `tune`,
    and predict the classes of `X_test`.
    """
    return fit_predict_baseline(name, select_hyperparameters(name, X, classes, seed, tune), X, classes, X_test, seed)


def select_hyperparameters(name: str, X: Floats, classes: Ints, seed: int, tune: bool) -> dict[str, Any]:
    """Return the paper's hyperparameters (its Table 2) or, if `tune`,
    the best of a leave-one-out grid search on `X`.
    """
    from sklearn.model_selection import GridSearchCV, LeaveOneOut, ParameterGrid

    from minewater.identification.validation.baseline_classifier import BaselineClassifier

    if not tune or name not in SEARCH_GRIDS or len(X) < 2:
        return PAPER_HYPERPARAMETERS[name]
    candidates: list[dict[str, Any]] = [
        PAPER_HYPERPARAMETERS[name] | grid_point for grid_point in ParameterGrid(SEARCH_GRIDS[name])
    ]
    baseline = BaselineClassifier(name, PAPER_HYPERPARAMETERS[name], seed)
    search = GridSearchCV(baseline, {"hyperparameters": candidates}, cv=LeaveOneOut(), refit=False, error_score="raise")
    return dict(search.fit(X, classes).best_params_["hyperparameters"])


def fit_predict_baseline(
    name: str, hyperparameters: dict[str, Any], X: Floats, classes: Ints, X_test: Floats, seed: int
) -> Ints:
    from minewater.identification.validation.baseline_classifier import BaselineClassifier

    return BaselineClassifier(name, hyperparameters, seed).fit(X, classes).predict(X_test)


@dataclass(frozen=True)
class Plan:
    scheme: str = "site"
    repeats: int = 2
    methods: Sequence[str] = ALL_METHODS
    tune: bool = False
    confidence: float = DEFAULT_CONFIDENCE
    seed: int = 0
    jobs: int = -1

    def __post_init__(self) -> None:
        for name, values, choices in (("scheme", [self.scheme], SCHEMES), ("methods", self.methods, ALL_METHODS)):
            if invalid := [value for value in values if value not in choices]:
                raise InputError("error.choice", name=name, given=invalid[0], choices=list(choices))
        validate_confidence(self.confidence)
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError("error.between", name="repeats", least=1, most=MAX_REPEATS)

    @property
    def is_repeated(self) -> bool:
        return self.scheme in ("site", "split")

    @property
    def uses_diagonal_covariance(self) -> bool:
        """Whether the paper's method is fitted more than once, and therefore by the faster separable CMA-ES."""
        is_single_fit = self.scheme == "time" or (self.scheme == "split" and self.repeats == 1)
        return "paper" in self.methods and not is_single_fit

    @property
    def has_tuning(self) -> bool:
        return any(method in SEARCH_GRIDS for method in self.methods)

    @property
    def has_candidates(self) -> bool:
        return any(map(_has_prediction_sets, self.methods))


@dataclass(frozen=True, eq=False)
class FoldPrediction:
    """One method's predictions for the held-out ledger `rows`.

    Only rule methods have beliefs, candidates and layers.
    """

    method: str
    rows: Ints
    predicted: Ints
    beliefs: Floats | None = None
    candidates: Mask | None = None
    layers: tuple[Ints, ...] = ()


def split_rows(ledger: Ledger, plan: Plan) -> list[tuple[Mask, Mask]]:
    """Return the training mask and the test mask of each fold."""
    rng = np.random.default_rng(plan.seed)
    if (plan.scheme == "loo" or plan.tune) and len(ledger) > MAX_LEAVE_ONE_OUT_ROWS:
        raise InputError("error.too_large_for_loo", limit=MAX_LEAVE_ONE_OUT_ROWS)
    if plan.scheme == "time":
        if (split := split_by_date(ledger)) is None:
            raise InputError("error.needs_dates", file=ledger.samples.name)
        return [split]
    if plan.scheme == "site":
        folds = [
            test_mask for _ in range(plan.repeats) for test_mask in split_site_folds(ledger.classes, ledger.groups, rng)
        ]
    elif plan.scheme == "split":
        folds = [split_randomly(ledger.classes, rng) for _ in range(plan.repeats)]
    else:
        folds = list(np.eye(len(ledger), dtype=bool))
    return [(~test_mask, test_mask) for test_mask in folds]


def run_cross_validation(ledger: Ledger, plan: Plan, progress: ProgressCallback) -> list[FoldPrediction]:
    """Return the predictions for each method and fold of `plan`. `progress` receives (completed, total) tasks."""
    from joblib import delayed

    folds = split_rows(ledger, plan)
    if not all(train_mask.any() and test_mask.any() for train_mask, test_mask in folds):
        raise InputError("error.nothing_to_test")
    tasks = [
        delayed(_run_task)(os.getpid(), ledger, train_mask, test_mask, method, plan)
        for method in plan.methods
        for train_mask, test_mask in folds
    ]
    results = []
    progress(0, len(tasks))
    for result in create_process_pool(plan.jobs)(tasks):
        results.append(result)
        progress(len(results), len(tasks))
    return results


def _has_prediction_sets(method: str) -> bool:
    """Return whether prediction sets are computed for `method`.

    They need five more fits a fold, so slow ones skip them.
    """
    return method in METHODS and not METHODS[method].is_slow


def build_baseline_inputs(ledger: Ledger, train_mask: Mask) -> Floats:
    """Return the unscaled inputs of every row, with a missing ion imputed from the training rows' charge balance."""
    mg = impute_ions(ledger.samples, ledger.inputs, compute_balance_quantiles(ledger[train_mask].ions)).mg
    return np.column_stack(
        [mg[:, MAJOR_IONS.index(key)] if key in MAJOR_IONS else ledger.samples.estimate(key) for key in ledger.inputs]
    )


def predict_with_rules(rules: SourceRules, ledger: Ledger, test_mask: Mask) -> FoldPrediction:
    inference = rules.infer_beliefs(ledger.samples[test_mask])
    beliefs, *layer_beliefs = (
        align_source_columns(table, rules.sources, ledger.sources)
        for table in (inference.probabilities, *rules.compute_layer_beliefs(inference.features))
    )
    layers = tuple(layer.argmax(1) for layer in layer_beliefs)
    return FoldPrediction(rules.method, np.flatnonzero(test_mask), beliefs.argmax(1), beliefs, layers=layers)


def _run_task(
    parent_pid: int, ledger: Ledger, train_mask: Mask, test_mask: Mask, method: str, plan: Plan
) -> FoldPrediction:
    prediction = _predict_fold(ledger, train_mask, test_mask, method, plan)
    if os.getpid() != parent_pid:  # never freeze the caller's garbage collector
        _exclude_imports_from_gc(method)
    return prediction


@cache
def _exclude_imports_from_gc(method: str) -> None:
    """Call `gc.freeze` once for each `method`, so that joblib's collection each second skips the imported modules."""
    gc.freeze()


def _predict_fold(ledger: Ledger, train_mask: Mask, test_mask: Mask, method: str, plan: Plan) -> FoldPrediction:
    if method in BASELINES:
        X = build_baseline_inputs(ledger, train_mask)
        predicted = predict_baseline(
            method, X[train_mask], ledger.classes[train_mask], X[test_mask], plan.seed, plan.tune
        )
        return FoldPrediction(method, np.flatnonzero(test_mask), predicted)

    train_ledger = ledger[train_mask]
    rules = fit_rules(train_ledger, method, plan.seed, plan.uses_diagonal_covariance)
    prediction = predict_with_rules(rules, ledger, test_mask)
    if _has_prediction_sets(method) and len(np.unique(train_ledger.groups)) > 1:
        model = calibrate_model(rules, train_ledger, plan.seed, thresholds_only=True)
        prediction_sets = classify_samples(model, ledger.samples[test_mask], plan.confidence).candidates
        return replace(
            prediction,
            candidates=align_source_columns(prediction_sets.astype(float), rules.sources, ledger.sources) > 0,
        )
    return prediction
