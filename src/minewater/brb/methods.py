"""The two training methods, "default" and "paper"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.brb.chain import Chain
from minewater.brb.cma_es import build_paper_chain, optimize_chain
from minewater.brb.evidence import compute_expected_utility
from minewater.brb.learning import (
    Evidence,
    compute_classifier_evidence,
    fit_classifier,
    fit_odds_classifier,
    fit_sample_classifier,
)
from minewater.brb.odds_chain import OddsChain
from minewater.brb.references import compute_kmeans_references, compute_matching_degrees
from minewater.brb.sample_rules import ExtraDistance, SampleRules
from minewater.core.arrays import Floats, Ints
from minewater.core.diagnostics import InputError

CHAIN_WEIGHT = 0.4
REFERENCE_COUNT = 4
MIN_RELATIVE_IMPORTANCE = 0.3  # fraction of the mean; the paper drops features "much smaller" than the rest


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The input of a training method. `X` has shape (samples, features).

    `fixed_references` maps a column index to the reference values that the user has set. The paper's method selects
    its inputs among `paper_columns`.
    """

    X: Floats
    classes: Ints
    class_count: int
    groups: Ints
    fixed_references: Mapping[int, Floats]
    paper_columns: Sequence[int]


@dataclass(frozen=True, eq=False)
class FitResult:
    """The fitted parameters. `class_order` has the training class index of each of the rules' beliefs."""

    class_order: Ints
    importance: Floats
    chain: Chain | OddsChain
    chain_weight: float
    sample_rules: SampleRules


class DefaultMethod:
    """A chain of rules, combined by evidential reasoning with one rule for each training sample.

    With `has_conditional_layers`, each layer also reads the previous one's conclusion. Otherwise its rules state odds.
    """

    evidence_kinds: tuple[str, ...] = ("chain", "samples")
    is_slow = False

    def __init__(self, has_conditional_layers: bool = False) -> None:
        self.has_conditional_layers = has_conditional_layers

    def fit_rules(self, data: TrainingData, rng: np.random.Generator, diagonal_covariance: bool = False) -> FitResult:
        fit = fit_classifier if self.has_conditional_layers else fit_odds_classifier
        chain, sample_rules = fit(data.X, data.classes, data.class_count, data.groups, rng, data.fixed_references)
        importance = sample_rules.attribute_weights / sample_rules.attribute_weights.sum()
        return FitResult(np.arange(data.class_count), importance, chain, CHAIN_WEIGHT, sample_rules)

    def compute_layer_beliefs(self, chain: Chain | OddsChain, features: Floats) -> list[Floats]:
        return chain.infer_layer_beliefs(features)

    def compute_evidence(
        self,
        chain: Chain | OddsChain,
        chain_weight: float,
        sample_rules: SampleRules,
        features: Floats,
        extra_distance: ExtraDistance | None,
    ) -> Evidence:
        return compute_classifier_evidence(chain, sample_rules, features, chain_weight, extra_distance)


class PaperMethod:
    """The published method: XGBoost ranks the features, and P-CMA-ES trains a chain that passes on one utility.

    The sample rules serve only to find similar samples and to detect novelty. They contribute no evidence.
    """

    evidence_kinds: tuple[str, ...] = ("chain",)
    is_slow = True

    def fit_rules(self, data: TrainingData, rng: np.random.Generator, diagonal_covariance: bool = False) -> FitResult:
        if data.class_count == 1:  # possible in a fold of a very small table; features cannot be ranked
            return DefaultMethod().fit_rules(data, rng)
        sample_rules = fit_sample_classifier(data.X, data.classes, data.groups, rng, data.fixed_references)
        importance, columns = _select_features(data, rng)
        class_order = _order_classes(data.X[:, columns[0]], data.classes)
        codes = np.argsort(class_order)[data.classes]
        references = [np.zeros(1)] * data.X.shape[1]
        for column in columns:
            if column in data.fixed_references:
                references[column] = data.fixed_references[column]
            else:
                references[column] = compute_kmeans_references(data.X[:, column], REFERENCE_COUNT, rng)
        structure = build_paper_chain(columns, references, data.class_count)
        return FitResult(
            class_order=class_order,
            importance=importance,
            chain=optimize_chain(structure, data.X, codes, rng, diagonal_covariance=diagonal_covariance),
            chain_weight=1.0,
            sample_rules=replace(sample_rules, classes=codes),
        )

    def compute_layer_beliefs(self, chain: Chain | OddsChain, features: Floats) -> list[Floats]:
        """Return each layer's beliefs, obtained by matching its expected utility to the class codes."""
        layer_outputs = chain.infer_layer_beliefs(features)
        if len(chain.utilities) == 1:
            return layer_outputs
        return [
            compute_matching_degrees(compute_expected_utility(beliefs, chain.utilities), chain.utilities)
            for beliefs in layer_outputs
        ]

    def compute_evidence(
        self,
        chain: Chain | OddsChain,
        chain_weight: float,
        sample_rules: SampleRules,
        features: Floats,
        extra_distance: ExtraDistance | None,
    ) -> Evidence:
        missing_count = np.count_nonzero(np.isnan(features[:, chain.columns]), axis=1)
        completeness = 1 - missing_count / len(chain.columns)
        beliefs = self.compute_layer_beliefs(chain, features)[-1] * completeness[:, None]
        return Evidence(np.ones((len(features), 1)), beliefs[:, None])


def _select_features(data: TrainingData, rng: np.random.Generator) -> tuple[Floats, list[int]]:
    """Return the importance of each feature, and the selected columns, most important first."""
    candidates = list(data.paper_columns)
    importance = np.zeros(data.X.shape[1])
    importance[candidates] = _compute_xgboost_importance(data.X[:, candidates], data.classes, rng)
    ranked = sorted(candidates, key=lambda column: -importance[column])
    min_importance = MIN_RELATIVE_IMPORTANCE * importance[candidates].mean()
    extra_columns = [
        column for column in ranked[2:] if importance[column] >= min_importance or column in data.fixed_references
    ]
    return importance, ranked[:2] + extra_columns


def _order_classes(best_feature: Floats, classes: Ints) -> Ints:
    """Return the class indices in ascending order of mean `best_feature`. The paper does not specify an order."""
    values = np.nan_to_num(best_feature, nan=float(np.nanmean(best_feature)))
    class_means = np.bincount(classes, values) / np.bincount(classes)
    return np.argsort(class_means, kind="stable")


def _compute_xgboost_importance(X: Floats, classes: Ints, rng: np.random.Generator) -> Floats:
    """Return each feature's normalised mean gain (Eq. 14), or equal values if no split has any gain."""
    from xgboost.sklearn import XGBClassifier

    ranker = XGBClassifier(importance_type="gain", n_jobs=1, random_state=int(rng.integers(2**31)))
    gains = np.nan_to_num(np.asarray(ranker.fit(X, classes).feature_importances_, dtype=float)) + 1e-12
    return np.asarray(gains / gains.sum())


TrainingMethod = DefaultMethod | PaperMethod
METHODS: dict[str, TrainingMethod] = {"default": DefaultMethod(), "paper": PaperMethod()}


def get_method(name: str) -> TrainingMethod:
    if name not in METHODS:
        raise InputError("error.choice", name="method", given=name, choices=list(METHODS))
    return METHODS[name]
