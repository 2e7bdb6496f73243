"""Belief rule bases as scikit-learn estimators."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from minewater.brb.arguments import (
    validate_expert_rules,
    validate_fixed_references,
    validate_increasing,
    validate_reference_lists,
)
from minewater.brb.evidence import compute_expected_utility
from minewater.brb.explanation.row_explanation import RowExplanation, explain_rows
from minewater.brb.explanation.rule_listing import build_rule_frame, format_rule_listing
from minewater.brb.explanation.rule_summary import RuleSummary, summarize_odds_rules
from minewater.brb.learning import fit_regressor
from minewater.brb.references import compute_quantile_references
from minewater.brb.table_model import MODEL_FILE_KIND, TABLE_METHODS, Label, TableModel, fit_table_model
from minewater.core.arguments import (
    validate_choice,
    validate_file,
    validate_fraction,
    validate_integer,
    validate_path,
    validate_seed,
)
from minewater.core.arrays import Floats
from minewater.core.diagnostics import InputError, Translator
from minewater.core.estimator_validation import require_fitted, translate_validation_errors
from minewater.core.storage import File, parse_model, serialize_model, write_file

DEFAULT_REFERENCE_COUNT = 5  # per column
DEFAULT_GRADE_COUNT = 5


class BeliefRuleClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for any numeric table, made of belief rules that can be read.

    Evidential reasoning combines a chain of rules, one rule for each training row, and any expert rules.

    Parameters
    ----------
    references : list of lists or dict, optional
        Fixed reference values, increasing and in the column's unit: one list for each column, or a dict from the
        names or indices of some columns to their lists. These columns always enter the chain.
    chain_weight : float
        The weight of the chain, from 0 to 1. The rest goes to the rules made from the training rows. The paper's
        method uses the chain alone.
    random_state : int, RandomState or None
        The random seed.
    method : {"default", "odds", "paper"}
        In the default chain, each layer also reads the previous one's conclusion. "odds" is the chain of
        `SourceClassifier`: its layers are independent, so each rule can be read alone as odds between classes.
        "paper" ranks the columns with XGBoost, and trains a chain of two-input rule bases by P-CMA-ES.
    expert_rules : list of dict, optional
        Rules such as `{"when": {"age": {"above": 60}}, "then": {"ill": 0.8}, "weight": 1, "note": ""}`. `when` maps a
        column name or index to exclusive bounds, `above`, `below` or both; a missing value meets no condition. `then`
        maps classes to beliefs that sum to at most 1. A `weight` of 1 equals that of all the fitted rules.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    feature_importances_ : ndarray
        Each column's attribute weight in the sample rules, or its XGBoost gain in the paper's method. They sum to 1.
    chain_, sample_rules_ : object
        The arrays of the chain, and of the rules made from the training rows. `format_rules` is the readable form.

    Examples
    --------
    >>> import minewater as mw
    >>> X = [[step / 20] for step in range(21)]
    >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
    >>> print(model.predict([[0.9]]))
    ['high']
    """

    def __init__(
        self,
        references: Sequence[Sequence[float]] | Mapping[Any, Sequence[float]] | None = None,
        chain_weight: float = 0.5,
        random_state: int | np.random.RandomState | None = 0,
        method: str = "default",
        expert_rules: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.references = references
        self.chain_weight = chain_weight
        self.random_state = random_state
        self.method = method
        self.expert_rules = expert_rules

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "chain_")

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the rules.

        Parameters
        ----------
        X : DataFrame or array of shape (samples, columns)
            Numbers in any units, with NaN for a missing value. The columns of an array are named x0, x1 and so on.
        y : array of shape (samples,)
            The class of each row.
        groups : array of shape (samples,), optional
            The subject or site of each row. Attribute weights are then fitted to predict across groups.

        Returns
        -------
        self

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> print(model.classes_)
        ['high' 'low']
        """
        self.__dict__.pop("chain_", None)  # validation resets the columns, so a failed fit must not leave the old rules
        chain_weight = validate_fraction(self.chain_weight, "chain_weight")
        method = validate_choice(self.method, "method", TABLE_METHODS)
        with translate_validation_errors():
            values, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
            check_classification_targets(labels)
            group_labels = np.arange(len(labels)) if groups is None else column_or_1d(groups)
            check_consistent_length(labels, group_labels)
            _, group_codes = np.unique(group_labels, return_inverse=True, equal_nan=False)
        if np.isnan(values).all():
            raise InputError("rule_library.no_values")
        classes, codes = np.unique(labels, return_inverse=True)
        has_column_names = hasattr(self, "feature_names_in_")
        names = list(self.feature_names_in_) if has_column_names else [f"x{index}" for index in range(values.shape[1])]
        class_labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
        model = fit_table_model(
            values,
            codes,
            group_codes,
            labels=class_labels,
            column_names=names,
            has_column_names=has_column_names,
            method=method,
            references=validate_fixed_references(self.references, names),
            chain_weight=chain_weight,
            expert_rules=validate_expert_rules(self.expert_rules, names, class_labels),
            seed=validate_seed(self.random_state),
        )
        if isinstance(X, pd.DataFrame) and not X.index.equals(pd.RangeIndex(len(X))):
            return self._set_model(model, classes, X.index.tolist())
        return self._set_model(model, classes)

    def predict_beliefs(self, X: ArrayLike) -> Floats:
        """Return the belief in each class. Missing values, and incomplete expert rules, leave some belief unassigned.

        Parameters
        ----------
        X : DataFrame or array of shape (samples, columns)
            The columns of `fit`, in the same units. NaN means missing.

        Returns
        -------
        ndarray of shape (samples, classes)
            In the order of `classes_`. 1 minus a row's sum is its unassigned belief.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> print(model.predict_beliefs([[0.1], [float("nan")]]).sum(axis=1).round(2))
        [1. 0.]
        """
        values = _validate_inputs(self, X, allow_nan=True)
        return self._model.infer_beliefs(values)[:, self._class_columns]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the belief in each class, with the unassigned belief divided equally among the classes.

        Parameters
        ----------
        X : DataFrame or array of shape (samples, columns)
            The columns of `fit`, in the same units. NaN means missing.

        Returns
        -------
        ndarray of shape (samples, classes)
            In the order of `classes_`. Each row sums to 1. A row with no usable value gets the training frequencies.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> model.predict_proba([[0.1]]).shape
        (1, 2)
        """
        values = _validate_inputs(self, X, allow_nan=True)
        return self._model.compute_probabilities(self._model.infer_beliefs(values))[:, self._class_columns]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the highest probability.

        Parameters
        ----------
        X : DataFrame or array of shape (samples, columns)
            The columns of `fit`, in the same units. NaN means missing.

        Returns
        -------
        ndarray of shape (samples,)

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> print(model.predict([[0.1]]))
        ['low']
        """
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def explain(self, X: ArrayLike) -> list[RowExplanation]:
        """Return the contribution of each feature and rule to the beliefs of each row.

        Parameters
        ----------
        X : DataFrame or array of shape (samples, columns)
            The columns of `fit`, in the same units. NaN means missing.

        Returns
        -------
        list of RowExplanation
            Each prints as text, and has `to_text(lang)` and `to_frame()`. The changes in `reasons` sum to `beliefs`.
            `layers` has the activated rules, `similar` the most similar training rows, `evidence` the inputs of the
            final combination, and `missing` the features without a value. Dicts are keyed by `str` of a label.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> [explanation] = model.explain([[0.1]])
        >>> explanation.predicted, explanation.similar[0].row
        ('low', 2)
        """
        values = _validate_inputs(self, X, allow_nan=True)
        labels = [self._model.labels[self._class_columns[best]] for best in self.predict_proba(X).argmax(1)]
        return explain_rows(self._model, values, labels, self._training_index)

    def format_rules(self, lang: str = "en") -> str:
        """Return the chain's rules and the expert rules as IF-THEN text, one rule on each line.

        Parameters
        ----------
        lang : {"en", "zh"}
            The language of the text.

        Returns
        -------
        str

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier(method="odds").fit(X, ["low"] * 10 + ["high"] * 11)
        >>> print(model.format_rules().splitlines()[4].strip())
        IF x0 below about 0.17 THEN low over high, 35.1 to 1 (4/10 against 0/11)
        """
        require_fitted(self, "chain_")
        return format_rule_listing(self._model, self._summarize_rules(), Translator(lang))

    def tabulate_rules(self, lang: str = "en") -> pd.DataFrame:
        """Return the rules of `format_rules` as a table, with unrounded numbers.

        Parameters
        ----------
        lang : {"en", "zh"}
            The language of the text.

        Returns
        -------
        DataFrame
            One row for each rule: `kind` ("chain" or "expert"), `layer`, its text `rule`, `weight`, `support` (its
            summed activation in training) and `belief_<class>`. The odds method adds `feature`, the range `low` to
            `high`, the `odds` of the class it `favours` `over` another, and the training rows `count_<class>`. The
            others add `feature_1`, `reference_1`, `feature_2` and `reference_2`; a missing feature name stands for
            the previous layer's output, and `after` is the previous layer's class.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier(method="odds").fit(X, ["low"] * 10 + ["high"] * 11)
        >>> model.tabulate_rules()["favours"].iloc[[0, -1]].tolist()
        ['low', 'high']
        """
        require_fitted(self, "chain_")
        return build_rule_frame(self._model, self._summarize_rules(), Translator(lang))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as JSON. The file contains the training rows, since each is a rule.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> model.save("model.json")
        """
        require_fitted(self, "chain_")
        for label in self._model.labels:
            if not isinstance(label, Label):
                raise InputError("rule_library.label_type", given=type(label).__name__)
        write_file(validate_path(path, "path"), serialize_model(MODEL_FILE_KIND, self._model))

    @classmethod
    def load(cls, path: File) -> Self:
        """Load a model file. Unlike a pickle, it runs no code, and later releases can read it.

        Parameters
        ----------
        path : str or path
            A file from `save`.

        Returns
        -------
        BeliefRuleClassifier
            Fitted, with the labels, column names and parameters of the saved one.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleClassifier().fit(X, ["low"] * 10 + ["high"] * 11)
        >>> model.save("model.json")
        >>> print(mw.BeliefRuleClassifier.load("model.json").predict([[0.9]]))
        ['high']
        """
        model = parse_model(validate_file(path, "path"), MODEL_FILE_KIND, TableModel)
        expert_rules = [asdict(rule) for rule in model.expert_rules]
        classifier = cls(
            model.references or None, model.chain_weight, model.seed, model.table_method, expert_rules or None
        )
        classifier.n_features_in_ = len(model.column_names)
        if model.has_column_names:
            classifier.feature_names_in_ = np.array(model.column_names, dtype=object)
        return classifier._set_model(model, np.unique(np.array(model.labels)))

    def _set_model(self, model: TableModel, classes: NDArray[Any], training_index: list[Any] | None = None) -> Self:
        self._model = model
        self._training_index = training_index
        self._class_columns = np.argsort(np.array(model.labels))  # the paper's method orders the classes by a feature
        self.classes_ = classes
        self.feature_importances_ = np.bincount(model.feature_columns, model.importance, len(model.column_names))
        self.chain_ = model.chain
        self.sample_rules_ = model.sample_rules
        return self

    def _summarize_rules(self) -> list[RuleSummary]:
        return summarize_odds_rules(self._model, self._model.sample_rules.rows)


class BeliefRuleRegressor(RegressorMixin, BaseEstimator):
    """A belief rule base whose output is the expected utility of its grades.

    Parameters
    ----------
    references : list of lists, optional
        One increasing list for each column, in its unit. Training adjusts the interior values. By default, five
        quantiles.
    utilities : list of float, optional
        The utility of each grade, in the target's unit; they bound the output. By default, five span the targets.
    max_iter : int
        The maximum number of training iterations.

    Attributes
    ----------
    chain_ : object
        The fitted rule base.

    Examples
    --------
    >>> import minewater as mw
    >>> X = [[step / 20] for step in range(21)]
    >>> model = mw.BeliefRuleRegressor(utilities=[0, 5, 10]).fit(X, [10 * x for [x] in X])
    >>> print(model.predict([[0.5]]).round())
    [5.]
    """

    def __init__(
        self,
        references: Sequence[Sequence[float]] | None = None,
        utilities: Sequence[float] | None = None,
        max_iter: int = 300,
    ) -> None:
        self.references = references
        self.utilities = utilities
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the rules.

        Parameters
        ----------
        X : array of shape (samples, columns)
            Finite numbers, in any units. Prediction must use the same units.
        y : array of shape (samples,)
            The target, in any unit.

        Returns
        -------
        self

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleRegressor(utilities=[0, 5, 10]).fit(X, [10 * x for [x] in X])
        >>> model.n_features_in_
        1
        """
        validate_integer(self.max_iter, "max_iter")
        with translate_validation_errors():
            values, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
            targets = targets.astype(float)
        if self.references is None:
            references = [compute_quantile_references(column, DEFAULT_REFERENCE_COUNT) for column in values.T]
        else:
            references = validate_reference_lists(self.references, values.shape[1])
        default_utilities = np.unique(np.linspace(targets.min(), targets.max(), DEFAULT_GRADE_COUNT))
        utilities = default_utilities if self.utilities is None else validate_increasing(self.utilities, "utilities")
        self.chain_ = fit_regressor(values, targets, references, utilities, self.max_iter)
        self.n_iter_ = self.max_iter
        return self

    def predict_beliefs(self, X: ArrayLike) -> Floats:
        """Return the belief in each grade.

        Parameters
        ----------
        X : array of shape (samples, columns)
            Finite numbers, in the units used in `fit`.

        Returns
        -------
        ndarray of shape (samples, grades)
            From 0 to 1.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleRegressor(utilities=[0, 5, 10]).fit(X, [10 * x for [x] in X])
        >>> model.predict_beliefs([[0.5]]).shape
        (1, 3)
        """
        values = _validate_inputs(self, X)
        return self.chain_.infer_layer_beliefs(values)[-1]

    def predict(self, X: ArrayLike) -> Floats:
        """Return the expected utility.

        Parameters
        ----------
        X : array of shape (samples, columns)
            Finite numbers, in the units used in `fit`.

        Returns
        -------
        ndarray of shape (samples,)
            In the target's unit.

        Examples
        --------
        >>> import minewater as mw
        >>> X = [[step / 20] for step in range(21)]
        >>> model = mw.BeliefRuleRegressor(utilities=[0, 5, 10]).fit(X, [10 * x for [x] in X])
        >>> print(model.predict([[0.8]]).round())
        [8.]
        """
        return compute_expected_utility(self.predict_beliefs(X), self.chain_.utilities)


def _validate_inputs(estimator: Any, X: ArrayLike, allow_nan: bool = False) -> Floats:
    # Fast path for a valid array: scikit-learn's validation costs more than inference on one row.
    if (
        type(X) is np.ndarray
        and hasattr(estimator, "chain_")
        and not hasattr(estimator, "feature_names_in_")
        and (X.dtype, X.shape[1:]) == (np.float64, (estimator.n_features_in_,))
        and len(X)
        and np.isfinite(X).all()
    ):
        return X
    require_fitted(estimator, "chain_")
    with translate_validation_errors():
        finite_rule = "allow-nan" if allow_nan else True
        return np.asarray(validate_data(estimator, X, dtype=np.float64, reset=False, ensure_all_finite=finite_rule))
