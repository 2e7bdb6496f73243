"""Accuracy on real data, compared with standard methods. Requires --data, as simulated data cannot show accuracy."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit, StratifiedGroupKFold, cross_val_score

from benchmarks.timing import print_header, print_row
from minewater import MixingModel, QualityRegressor, SourceClassifier, read_samples
from minewater.chemistry.features import build_ion_features, compute_feature
from minewater.core.analytes import MAJOR_IONS
from minewater.identification.validation.cross_validation import BASELINES, predict_baseline

IONS = list(MAJOR_IONS)


def run_benchmark(temporary_directory, data_directory):
    if data_directory is None:
        return print("Skipped: pass a directory of real data with --data.")
    ledgers = {path.stem: read_samples(path).to_frame() for path in sorted(data_directory.glob("sources/*"))}
    for evaluator, repeats, decimals in ((compute_accuracies, 5, 1), (evaluate_uncertainty, 2, 2)):
        table = pd.DataFrame({name: compute_cv_means(evaluator, ledger, repeats) for name, ledger in ledgers.items()})
        print_header("", *table.columns, "Mean")
        for name, values in table.iterrows():
            print_row(name, *(f"{value:.{decimals}f}" for value in (*values, values.mean())))
        print()
    for path in sorted(data_directory.glob("*_quality.csv")):
        compare_score_regressors(path)
    return None


def compute_cv_means(evaluator, ledger, repeats):
    """Return the mean of `evaluator(train, test)` in repeated 3-fold cross-validation,
    stratified and grouped by site.
    """
    with warnings.catch_warnings(action="ignore"):
        splitters = (StratifiedGroupKFold(3, shuffle=True, random_state=seed) for seed in range(repeats))
        splits = [split for splitter in splitters for split in splitter.split(ledger, ledger["source"], ledger["site"])]
    return pd.DataFrame(
        Parallel(-1)(
            delayed(evaluator)(ledger.iloc[train_rows], ledger.iloc[test_rows]) for train_rows, test_rows in splits
        )
    ).mean()


def compute_features(table):
    """Return minewater's derived ion features, so that the tree ensembles have the same inputs as the rule base."""
    concentrations = table[IONS].to_numpy()
    return np.nan_to_num(
        np.column_stack(
            [
                feature.transform_values(compute_feature(feature.key, concentrations, False, None))
                for feature in build_ion_features(IONS, False)
            ]
        )
    )


def fit_classifier(train, **parameters):
    return SourceClassifier(**parameters).fit(train[IONS], train["source"], train["site"])


def compute_accuracies(train, test):
    names, codes = np.unique(train["source"], return_inverse=True)
    predictions = {
        f"Rule base, {method}": fit_classifier(train, method=method).predict(test[IONS])
        for method in ("default", "paper")
    }
    trees = ExtraTreesClassifier(random_state=0).fit(compute_features(train), train["source"])
    predictions["Extra trees, derived features"] = trees.predict(compute_features(test))
    for name in BASELINES:
        predictions[name] = names[
            predict_baseline(name, train[IONS].to_numpy(), codes, test[IONS].to_numpy(), 0, False)
        ]
    return {name: 100 * np.mean(predicted == test["source"].to_numpy()) for name, predicted in predictions.items()}


def evaluate_uncertainty(train, test):
    """Return metrics of prediction sets, missing-ion accuracy, novelty detection and mixing on one split."""
    model = fit_classifier(train)
    labels = test["source"].to_numpy()
    prediction_sets = model.predict_candidates(test[IONS])
    novelty_aucs = []
    forest_aucs = []
    for source in set(train["source"]) & set(labels):
        other_sources = train[train["source"] != source]
        novelty_aucs.append(roc_auc_score(labels == source, fit_classifier(other_sources).novelty(test[IONS])))
        isolation = IsolationForest(random_state=0).fit(compute_features(other_sources))
        forest_aucs.append(roc_auc_score(labels == source, -isolation.score_samples(compute_features(test))))
    return {
        "90% sets: coverage": (prediction_sets & (labels[:, None] == model.classes_)).any(1).mean(),
        "90% sets: sources listed": prediction_sets.sum(1).mean(),
        "Accuracy, one ion missing": np.mean([model.predict(test[IONS].drop(columns=ion)) == labels for ion in IONS]),
        "Own water called unknown": model.predict_unknown(test[IONS]).mean(),
        "Unsampled source: AUC": np.mean(novelty_aucs),
        "The same, isolation forest": np.mean(forest_aucs),
    } | evaluate_mixing(train, test)


def evaluate_mixing(train, test, mixture_count=90):
    """Return the errors and interval coverage for synthetic mixtures of held-out samples from one to three sources."""
    rng = np.random.default_rng(1)
    model = MixingModel().fit(train[IONS], train["source"], train["site"])
    fractions = pd.DataFrame(0.0, range(mixture_count), model.classes_)
    mixtures = []
    for index in range(mixture_count):
        end_members = test.sample(frac=1, random_state=rng).drop_duplicates("source").sample(frac=1, random_state=rng)
        end_members = end_members[end_members["source"].isin(model.classes_)].head(1 + index % 3)
        weights = rng.dirichlet(np.ones(len(end_members)))
        fractions.loc[index, end_members["source"]] = weights
        mixtures.append(weights @ end_members[IONS].to_numpy())
    low, high = model.predict_interval(pd.DataFrame(mixtures, columns=IONS))
    expected = fractions.to_numpy()
    scale = train[IONS].std().to_numpy()
    means = train.groupby("source")[IONS].mean().to_numpy()
    design_matrix = np.vstack([(means / scale).T, np.full(len(means), 1e3)])
    least_squares = [nnls(design_matrix, np.append(mixture / scale, 1e3))[0] for mixture in mixtures]
    return {
        "Blend shares: mean error": np.abs(model.predict(pd.DataFrame(mixtures, columns=IONS)) - expected).mean(),
        "The same, least squares": np.abs(least_squares - expected).mean(),
        "90% blend intervals: coverage": np.mean((low <= expected + 0.005) & (expected <= high + 0.005)),
        "90% blend intervals: width": np.mean(high - low),
    }


def compare_score_regressors(path):
    table = pd.read_csv(path).select_dtypes("number").drop(columns="sample", errors="ignore")
    X = table.drop(columns="score").to_numpy()
    y = table["score"].to_numpy()
    models = {
        "Default": QualityRegressor(),
        "Default without the swarm": QualityRegressor(swarm_iterations=0),
        "The paper's method": QualityRegressor("paper"),
        "Plain BP (the same without the swarm)": QualityRegressor("bp"),
        "Extra trees": ExtraTreesRegressor(random_state=0),
        "The mean": DummyRegressor(),
    }
    print_header(path.name, "RMSE", "Standard error")
    splits = ShuffleSplit(60, train_size=70, test_size=len(y) - 70, random_state=1)
    for name, model in models.items():
        errors = -cross_val_score(clone(model), X, y, cv=splits, scoring="neg_root_mean_squared_error", n_jobs=-1)
        print_row(name, f"{errors.mean():.2f}", f"{errors.std() / np.sqrt(len(errors)):.2f}")
