"""The fitted and stored form of `BeliefRuleClassifier`: rules over the columns of any numeric table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.brb.chain import Chain
from minewater.brb.evidence import combine_evidence, compute_pignistic_probabilities
from minewater.brb.expert_rules import ExpertRule
from minewater.brb.features import Feature
from minewater.brb.fitted_rules import FittedRules
from minewater.brb.learning import Evidence
from minewater.brb.methods import METHODS, DefaultMethod, TrainingData, TrainingMethod
from minewater.brb.odds_chain import OddsChain
from minewater.brb.sample_rules import SampleRules
from minewater.core.arrays import Floats, Ints, Vector
from minewater.core.reprs import format_short_repr
from minewater.core.schema import stored_record
from minewater.core.storage import FileFormat

MODEL_FILE_KIND = FileFormat("minewater belief rule classifier")
MIN_ASSIGNED_BELIEF = 1e-9
# "odds" is the default method of a source model. It is stored as "default", and told apart by the type of its chain.
TABLE_METHODS: dict[str, TrainingMethod] = {
    "default": DefaultMethod(has_conditional_layers=True),
    "odds": METHODS["default"],
    "paper": METHODS["paper"],
}
Label = bool | int | float | str


@stored_record()
@dataclass(frozen=True, eq=False)
class TableModel(FittedRules):
    """Rules over a table with `column_names`, which are "x0", "x1", ... unless `has_column_names`.

    `labels` are in the order of the rules' beliefs. `features` are the `feature_columns` of the table: those that had
    a training value. `references` are the reference values that the user fixed, by column name.
    """

    method: str
    seed: int | None
    labels: tuple[Label, ...]
    column_names: tuple[str, ...]
    has_column_names: bool
    references: dict[str, tuple[float, ...]]
    feature_columns: tuple[int, ...]
    features: tuple[Feature, ...]
    importance: Vector
    chain: Chain | OddsChain
    chain_weight: float
    sample_rules: SampleRules
    expert_rules: tuple[ExpertRule, ...]

    __repr__ = format_short_repr

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = self.feature_columns
        if len(columns) != len(self.features) or not set(columns) <= set(range(len(self.column_names))):
            raise ValueError(f"feature_columns must be {len(self.features)} indices of column_names, got {columns}")
        if (count := len(np.unique(self.sample_rules.classes))) != len(self.labels):
            raise ValueError(f"sample_rules.classes must have {len(self.labels)} distinct values, got {count}")
        if len({type(label) for label in self.labels}) > 1:
            raise ValueError(f"labels must have one type, got {self.labels}")
        for rule in self.expert_rules:
            is_known = set(rule.when) <= set(self.column_names) and set(rule.then) <= set(self.class_names)
            if not is_known or rule.find_invalid_field():
                raise ValueError(f"expert_rules must be valid rules over column_names and labels, got {rule}")

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    @property
    def table_method(self) -> str:
        """The key in `TABLE_METHODS` of the method that fitted this model."""
        return "odds" if self.method == "default" and isinstance(self.chain, OddsChain) else self.method

    def select_features(self, X: Floats) -> Floats:
        return X.take(self.feature_columns, axis=1)

    def compute_table_evidence(self, X: Floats) -> Evidence:
        """Return the uncombined evidence for `X`, which has all of `column_names`."""
        return self.compute_evidence(self.select_features(X), lambda name: X[:, self.column_names.index(name)])

    def infer_beliefs(self, X: Floats) -> Floats:
        """Return the beliefs, of shape (rows, labels). Missing values leave part of the belief unassigned."""
        evidence = self.compute_table_evidence(X)
        return combine_evidence(evidence.weights, evidence.beliefs)

    def compute_probabilities(self, beliefs: Floats) -> Floats:
        """Return `beliefs` scaled to sum to 1 by sharing the unassigned belief equally.

        A row with no assigned belief gets the training frequencies, so that its prediction is not an arbitrary class.
        """
        frequencies = np.bincount(self.sample_rules.classes) / len(self.sample_rules.classes)
        has_belief = beliefs.sum(1, keepdims=True) > MIN_ASSIGNED_BELIEF
        return np.where(has_belief, compute_pignistic_probabilities(beliefs), frequencies)


def fit_table_model(
    X: Floats,
    classes: Ints,
    groups: Ints,
    *,
    labels: Sequence[Label],
    column_names: Sequence[str],
    has_column_names: bool,
    method: str,
    references: Mapping[int, Floats],
    chain_weight: float,
    expert_rules: tuple[ExpertRule, ...],
    seed: int | None,
) -> TableModel:
    """Return the model fitted to `X`. `classes` indexes `labels`, and `references` is keyed by column of `X`."""
    columns = np.flatnonzero(~np.isnan(X).all(0)).tolist()
    fixed_references = {index: references[column] for index, column in enumerate(columns) if column in references}
    data = TrainingData(X.take(columns, axis=1), classes, len(labels), groups, fixed_references, range(len(columns)))
    training_method = TABLE_METHODS[method]
    fit_result = training_method.fit_rules(data, np.random.default_rng(seed))
    return TableModel(
        method="default" if method == "odds" else method,
        seed=seed,
        labels=tuple(labels[index] for index in fit_result.class_order),
        column_names=tuple(column_names),
        has_column_names=has_column_names,
        references={column_names[column]: tuple(values.tolist()) for column, values in references.items()},
        feature_columns=tuple(columns),
        features=tuple(Feature(column_names[column], "", None) for column in columns),
        importance=fit_result.importance,
        chain=fit_result.chain,
        chain_weight=chain_weight if "samples" in training_method.evidence_kinds else fit_result.chain_weight,
        sample_rules=fit_result.sample_rules,
        expert_rules=expert_rules,
    )
