"""scikit-learn estimators for source identification and end-member mixing."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from minewater.brb.explanation.rule_listing import build_rule_frame, format_rule_listing
from minewater.core.analytes import MAJOR_IONS, PERCENT
from minewater.core.arguments import (
    validate_bool,
    validate_choice,
    validate_file,
    validate_names,
    validate_number,
    validate_path,
    validate_seed,
)
from minewater.core.arrays import Floats, Mask
from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import MAX_LISTED_ITEMS, InputError, Translator, make_finding
from minewater.core.estimator_validation import require_fitted, translate_validation_errors
from minewater.core.storage import File, write_file
from minewater.identification.classification import SourceVerdict, classify_samples, has_evidence
from minewater.identification.explanation.rule_summary import summarize_rules
from minewater.identification.explanation.sample_explanation import Explanation, explain_sample
from minewater.identification.knowledge import Knowledge, load_knowledge, resolve_source_names
from minewater.identification.ledger import Ledger, prepare_ledger
from minewater.identification.model import SourceModel, calibrate_model, load_model, validate_confidence
from minewater.identification.training import fit_rules
from minewater.identification.uncertainty.abstention import evaluate_abstention
from minewater.identification.uncertainty.calibration import align_source_columns
from minewater.identification.uncertainty.novelty import compute_novelty
from minewater.io.dataframes import to_samples, to_text_array
from minewater.io.parsing.headings import resolve_column_key
from minewater.io.parsing.normalization import standardize_labels
from minewater.mixing.end_members import EndMemberData
from minewater.mixing.model import MixtureModel
from minewater.mixing.tracers import reject_unmixable
from minewater.mixing.unmixing import MixingFractions, estimate_fractions, get_mixable_ions
from minewater.samples.table import Samples


class SourceClassifier(ClassifierMixin, BaseEstimator):
    """Classify the source of a water sample with belief rules fitted to a ledger of labelled analyses.

    Parameters
    ----------
    method : {"default", "paper"}
        The training method.
    inputs : str or list of str
        Analytes added to the six major ions or, if they include a major ion, used instead of them.
    units : {"mg/L", "meq%"}
        The unit of the major ions, for column headings that give none.
    knowledge : path, optional
        A knowledge file: labels to merge, expert rules and hazard indicators.
    hazardous : str or list of str, optional
        The hazardous sources. By default they are inferred from the source names; an empty list flags none.
    random_state : int, RandomState or None
        The random seed.
    use_place : bool
        Whether to use the location columns: mine, district, panel and coordinates.

    Attributes
    ----------
    classes_ : ndarray
        The sources, sorted.
    notes_ : tuple of Finding
        The excluded rows, with the reasons.
    n_features_in_ : int
        The number of columns passed to `fit`. Later tables may have others, since columns are matched by name.
    feature_names_in_ : ndarray of str
        The columns of the DataFrame passed to `fit`. A later array of that width is read in the same order.
    rules_ : object
        The fitted rules.
    model_ : object
        The rules with their conformal calibration by site, which is computed on first access.

    Examples
    --------
    >>> import minewater as mw
    >>> ledger = mw.simulated_samples("ledger")
    >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
    >>> model.verdicts(mw.simulated_samples("inrush"))[2].source
    'Goaf water'
    """

    def __init__(
        self,
        method: str = "default",
        inputs: Sequence[str] = (),
        units: str = "mg/L",
        knowledge: File | None = None,
        hazardous: Sequence[str] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        use_place: bool = True,
    ) -> None:
        self.method = method
        self.inputs = inputs
        self.units = units
        self.knowledge = knowledge
        self.hazardous = hazardous
        self.use_place = use_place
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the rules to a ledger.

        Parameters
        ----------
        X : DataFrame, Samples or array of shape (samples, 6)
            Analyses in mg/L, with columns matched by name. An array holds Na+K, Ca, Mg, Cl, SO4 and HCO3 or, after a
            fit on a DataFrame, that frame's columns. NaN means not measured.
        y : array of shape (samples,)
            The source of each row. Unlabelled rows are excluded, and labels that differ only in case or spacing are
            merged.
        groups : array of shape (samples,), optional
            The sampling site of each row, if `X` has no site column. Cross-validation never splits a site.

        Returns
        -------
        self

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> len(model.classes_)
        4
        """
        method = validate_choice(self.method, "method", ("default", "paper"))
        knowledge_file = None if self.knowledge is None else validate_file(self.knowledge, "knowledge")
        hazardous = None if self.hazardous is None else validate_names(self.hazardous, "hazardous")
        knowledge = load_knowledge(knowledge_file, hazardous)
        ledger, classes = _build_ledger(
            self._parse_samples(X), y, groups, validate_names(self.inputs, "inputs"), knowledge
        )
        # Attributes are set only after fitting succeeds, so that a failure leaves the previous fit intact.
        seed = validate_seed(self.random_state)
        self.rules_ = fit_rules(ledger, method, seed)
        self._seed = seed
        _record_feature_names(self, X)
        self.ledger_ = ledger
        self.classes_ = classes
        self.n_features_in_ = _count_columns(X)
        self.notes_ = (*self.ledger_.notes, *self.ledger_.hazard_flags.list_notes())
        self.__dict__.pop("model_", None)
        return self

    @cached_property
    def model_(self) -> SourceModel:
        require_fitted(self, "rules_")
        feature_names = tuple(getattr(self, "feature_names_in_", ()))
        model = calibrate_model(self.rules_, self.ledger_, self._seed)
        return replace(model, use_place=bool(self.use_place), feature_names=feature_names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = True
        return tags

    def predict_proba(self, X: Any) -> Floats:
        """Return the belief in each source. Unassigned belief is divided equally among the sources.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of shape (samples, sources)
            From 0 to 1, in the order of `classes_`. Each row sums to 1.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.predict_proba(mw.simulated_samples("inrush")).shape
        (3, 4)
        """
        require_fitted(self, "rules_")
        return self._align_to_classes(self.rules_.infer_beliefs(self._parse_prediction_input(X)).probabilities)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most likely source, even where `verdicts` abstains. A row with no inputs raises `InputError`.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of shape (samples,)

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> print(model.predict([[218, 32, 12, 67, 134, 452]]))
        ['Roof sandstone']
        """
        require_fitted(self, "rules_")
        samples = self._parse_prediction_input(X)
        inference = self.rules_.infer_beliefs(samples)
        if not inference.has_belief.all():
            rows = samples.ids[~inference.has_belief][:MAX_LISTED_ITEMS].tolist()
            raise InputError("error.rows_without_inputs", samples=rows, analytes=list(self.rules_.inputs))
        # A tie is broken in the order of the rules' sources, since that of `classes_` depends on their names.
        is_predicted = np.eye(len(self.rules_.sources))[inference.probabilities.argmax(1)]
        return np.asarray(self.classes_[self._align_to_classes(is_predicted).argmax(1)])

    def verdicts(
        self, X: Any, confidence: float = DEFAULT_CONFIDENCE, rule_out: Sequence[str] = ()
    ) -> list[SourceVerdict]:
        """Classify each sample, with the prediction set and hazard levels that the command line reports.

        Base decisions on this result, not on `predict`.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.
        confidence : float
            The target coverage, between 0 and 1: the probability that the candidates include the true source.
        rule_out : str or list of str
            Non-hazardous sources that are geologically impossible at the sampling location.

        Returns
        -------
        list of SourceVerdict
            `source` is None if the classifier abstains, and `no_verdict` then gives the reasons. `candidates` maps each
            source that is not excluded to the cause. `hazards` gives each hazardous source a `level` ("indicated",
            "possible" or "unlikely"); `share_high`, the upper bound of its mixing fraction, from 0 to 1; its
            `likelihood_ratio`, for at least half of the water against none of it, or None; the level's `record` on
            held-out sites; and the ledger's `limit`, if that leaves the source possible. `signs`
            (hazard indicators) and `cautions` are findings. `unused` lists the analytes that did not affect the result,
            and `unclassified` the candidates whose hazard status is unknown.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.verdicts(mw.simulated_samples("inrush"))[2].hazards["Goaf water"].level
        'indicated'
        """
        samples = self._parse_prediction_input(X, allow_field_data=True)
        verdicts = classify_samples(
            self.model_, samples, validate_number(confidence, "confidence"), validate_names(rule_out, "rule_out")
        )
        return [verdicts[row] for row in range(len(verdicts))]

    def predict_candidates(self, X: Any, confidence: float = DEFAULT_CONFIDENCE) -> Mask:
        """Return the conformal prediction set of each sample: a mask of the sources that cannot be excluded.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.
        confidence : float
            The target coverage, between 0 and 1: the probability that the candidates include the true source.

        Returns
        -------
        ndarray of bool, of shape (samples, sources)
            In the order of `classes_`.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.predict_candidates(mw.simulated_samples("inrush"), confidence=0.95).shape
        (3, 4)
        """
        excluded = ~classify_samples(
            self.model_, self._parse_prediction_input(X), validate_number(confidence, "confidence")
        ).candidates
        # A class with no training rows gets 0 here, so it is never excluded.
        return np.asarray(self._align_to_classes(excluded.astype(float)) == 0)

    def predict_unknown(self, X: Any) -> Mask:
        """Return whether each sample matches no known source (novelty detection).

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of bool, of shape (samples,)

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> sea_water = [11180, 412, 1290, 19350, 2710, 142]
        >>> print(model.predict_unknown([sea_water]))
        [ True]
        """
        samples = self._parse_prediction_input(X)
        return evaluate_abstention(self.model_, samples, self.model_.rules.infer_beliefs(samples).by_chemistry).is_novel

    def novelty(self, X: Any) -> Floats:
        """Return the novelty score: the distance from each sample to the nearest source's training samples.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of shape (samples,)
            Dimensionless. A higher score means a sample less similar to the ledger.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.novelty(mw.simulated_samples("inrush")).shape
        (3,)
        """
        require_fitted(self, "rules_")
        return compute_novelty(
            self.rules_.sample_rules, self.rules_.infer_beliefs(self._parse_prediction_input(X)).features
        )

    def explain(self, X: Any) -> list[Explanation]:
        """Return the contribution of each feature and rule to the beliefs of each sample.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        list of Explanation
            The changes in `reasons` sum to `beliefs`, which range from 0 to 1. `layers` has the activated rules,
            `similar` the most similar ledger samples, and `next_tests` the tracers to measure next.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> why = model.explain(mw.simulated_samples("inrush"))[2]
        >>> max(why.beliefs, key=why.beliefs.get)
        'Goaf water'
        """
        verdicts = classify_samples(self.model_, self._parse_prediction_input(X))
        return [explain_sample(verdicts, row) for row in range(len(verdicts))]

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
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.format_rules().splitlines()[3]
        'Layer 1'
        """
        return format_rule_listing(self.model_.rules, summarize_rules(self.model_), Translator(lang))

    def tabulate_rules(self, lang: str = "en") -> pd.DataFrame:
        """Return the rules of `format_rules` as a table, with unrounded numbers.

        Parameters
        ----------
        lang : {"en", "zh"}
            The language of the text.

        Returns
        -------
        DataFrame
            As for `BeliefRuleClassifier.tabulate_rules`, in each feature's unit.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.tabulate_rules().columns[:6].tolist()
        ['kind', 'layer', 'rule', 'feature', 'low', 'high']
        """
        return build_rule_frame(self.model_.rules, summarize_rules(self.model_), Translator(lang))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that `minewater identify --model` reads.

        Parameters
        ----------
        path : str or path
            The JSON file to write.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.save("model.json")
        """
        write_file(validate_path(path, "path"), self.model_.to_json())

    @classmethod
    def load(cls, path: File) -> Self:
        """Load a model file.

        Parameters
        ----------
        path : str or path
            A file from `save` or from `minewater train`.

        Returns
        -------
        SourceClassifier
            A fitted classifier whose `classes_` are strings.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> model = mw.SourceClassifier().fit(ledger, ledger.sources)
        >>> model.save("model.json")
        >>> mw.SourceClassifier.load("model.json").classes_[0]
        'Goaf water'
        """
        model = load_model(validate_file(path, "path"))
        units = PERCENT if model.ledger.percent else "mg/L"
        classifier = cls(
            model.rules.method, model.rules.inputs, units, None, model.hazard_flags.listed, model.seed, model.use_place
        )
        classifier.rules_ = model.rules
        classifier.model_ = model
        classifier.classes_ = np.array(sorted(model.sources), dtype=object)
        classifier.n_features_in_ = len(model.feature_names or model.rules.inputs)
        if model.feature_names:
            classifier.feature_names_in_ = np.array(model.feature_names, dtype=object)
        classifier.notes_ = tuple(model.hazard_flags.list_notes())
        return classifier

    def _parse_samples(self, X: Any) -> Samples:
        validate_choice(self.units, "units", ("mg/L", PERCENT))
        samples = _convert_to_samples(X, validate_names(self.inputs, "inputs"), self.units == PERCENT)
        return samples if validate_bool(self.use_place, "use_place") else samples.without_place()

    def _parse_prediction_input(self, X: Any, allow_field_data: bool = False) -> Samples:
        require_fitted(self, "rules_")
        samples = self._parse_samples(_apply_feature_names(self, X))
        if not (has_evidence(self.model_, samples) if allow_field_data else self.rules_.has_input(samples)):
            raise InputError("error.no_inputs", file=samples.name, analytes=list(self.rules_.inputs))
        return samples

    def _align_to_classes(self, table: Floats) -> Floats:
        return align_source_columns(table, self.rules_.sources, [str(label) for label in self.classes_])


class MixingModel(BaseEstimator):
    """Estimate the mixing fraction of each source, allowing for the variability within each end member.

    Parameters
    ----------
    random_state : int, RandomState or None
        Has no effect: the model is deterministic.
    inputs : str or list of str
        Conservative tracers to use in addition to the major ions.
    only : str or list of str
        The sources that a mixture may contain. By default, all.

    Attributes
    ----------
    classes_ : ndarray
        The sources, in the order of every result's columns.
    notes_ : tuple of Finding
        The tracer results that were excluded as outliers.

    Examples
    --------
    >>> import minewater as mw
    >>> ledger = mw.simulated_samples("ledger")
    >>> blends = mw.MixingModel().fit(ledger, ledger.sources)
    >>> print(blends.classes_[blends.predict(mw.simulated_samples("inrush"))[2].argmax()])
    Goaf water
    """

    def __init__(
        self, random_state: int | np.random.RandomState | None = 0, inputs: Sequence[str] = (), only: Sequence[str] = ()
    ) -> None:
        self.random_state = random_state
        self.inputs = inputs
        self.only = only

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the end-member compositions to a ledger.

        Parameters
        ----------
        X : DataFrame, Samples or array of shape (samples, 6)
            Analyses in mg/L, with columns matched by name. An array holds Na+K, Ca, Mg, Cl, SO4 and HCO3 or, after a
            fit on a DataFrame, that frame's columns. NaN means not measured.
        y : array of shape (samples,)
            The source of each row. Unlabelled rows are excluded, and labels that differ only in case or spacing are
            merged.
        groups : array of shape (samples,), optional
            The sampling site of each row, if `X` has no site column. Cross-validation never splits a site.

        Returns
        -------
        self

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> blends = mw.MixingModel().fit(ledger, ledger.sources)
        >>> len(blends.classes_)
        4
        """
        inputs = validate_names(self.inputs, "inputs")
        reject_unmixable(inputs)
        validate_seed(self.random_state)
        ledger, classes = _build_ledger(
            _convert_to_samples(X), y, groups, inputs, Knowledge(), allow_single_samples=True
        )
        sources = resolve_source_names(ledger.sources, validate_names(self.only, "only"), "only") or ledger.sources
        data = EndMemberData(
            sources=ledger.sources,
            inputs=ledger.inputs,
            ids=ledger.samples.names.tolist(),
            classes=ledger.classes,
            sites=ledger.groups,
            mg=np.where(np.isin(MAJOR_IONS, ledger.inputs), get_mixable_ions(ledger.ions), np.nan),
            other_results={key: ledger.samples.estimate(key) for key in ledger.inputs if key not in MAJOR_IONS},
        )
        end_members, unused_notes, outlier_notes = data.build_end_members(sources)
        if unused_notes:
            raise InputError("error.mix_input", **unused_notes[0].values)
        self.mixtures_ = MixtureModel(end_members)
        _record_feature_names(self, X)
        self.classes_ = classes
        self.sources_ = ledger.sources
        self.notes_ = outlier_notes
        return self

    def predict(self, X: Any) -> Floats:
        """Return the mixing fractions before any dilution, even if no mixture fits; see `predict_fits`.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of shape (samples, sources)
            From 0 to 1. Each row sums to 1, or is NaN if fewer than three major ions were measured.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> blends = mw.MixingModel().fit(ledger, ledger.sources)
        >>> print(blends.predict(mw.simulated_samples("inrush")).sum(axis=1).round(2))
        [1. 1. 1.]
        """
        return self._align_to_classes(self._estimate_fractions(X, DEFAULT_CONFIDENCE).estimate)

    def predict_interval(self, X: Any, confidence: float = DEFAULT_CONFIDENCE) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each mixing fraction.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.
        confidence : float
            The level of the intervals, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (samples, sources)
            From 0 to 1.

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> blends = mw.MixingModel().fit(ledger, ledger.sources)
        >>> low, high = blends.predict_interval(mw.simulated_samples("inrush"))
        >>> print((low <= high).all())
        True
        """
        fractions = self._estimate_fractions(X, confidence)
        return self._align_to_classes(fractions.low), self._align_to_classes(fractions.high)

    def predict_fits(self, X: Any) -> Mask:
        """Return whether some mixture of the known sources fits each sample.

        Parameters
        ----------
        X : DataFrame, Samples or array
            As for `fit`.

        Returns
        -------
        ndarray of bool, of shape (samples,)

        Examples
        --------
        >>> import minewater as mw
        >>> ledger = mw.simulated_samples("ledger")
        >>> blends = mw.MixingModel().fit(ledger, ledger.sources)
        >>> sea_water = [11180, 412, 1290, 19350, 2710, 142]
        >>> print(blends.predict_fits([sea_water]))
        [False]
        """
        return self._estimate_fractions(X, DEFAULT_CONFIDENCE).has_fit

    def _estimate_fractions(self, X: Any, confidence: float) -> MixingFractions:
        require_fitted(self, "mixtures_")
        validate_confidence(validate_number(confidence, "confidence"))
        samples = _convert_to_samples(_apply_feature_names(self, X))
        if not {*MAJOR_IONS, "Na"} & set(samples.results):
            raise InputError("error.no_major_ions", file=samples.name)
        return estimate_fractions(self.mixtures_, samples, confidence)

    def _align_to_classes(self, table: Floats) -> Floats:
        return align_source_columns(table, self.sources_, [str(label) for label in self.classes_])


def _convert_to_samples(X: Any, extra_inputs: Sequence[str] = (), percent: bool = False) -> Samples:
    if not isinstance(X, Samples | pd.DataFrame):
        with translate_validation_errors():
            X = check_array(X, dtype=None, ensure_all_finite=False)  # a cell may be text, such as "<0.1"
    return to_samples(X, extra_inputs, percent)


def _record_feature_names(estimator: BaseEstimator, X: Any) -> None:
    """Set `feature_names_in_` if `X` is a DataFrame whose column names are all strings, and otherwise remove it."""
    vars(estimator).pop("feature_names_in_", None)
    if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
        estimator.feature_names_in_ = np.asarray(X.columns, dtype=object)


def _apply_feature_names(estimator: BaseEstimator, X: Any) -> Any:
    """Return an array `X` under the column names that `estimator` was fitted on, with scikit-learn's warning.

    An array of another width holds the six major ions. It is rejected if the fitted frame had them in another order.
    """
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or isinstance(X, Samples | pd.DataFrame):
        return X
    with translate_validation_errors():
        X = check_array(X, dtype=None, ensure_all_finite=False)
    if X.shape[1] == len(names):
        message = f"X does not have valid feature names, but {type(estimator).__name__} was fitted with feature names"
        warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
        return pd.DataFrame(X, columns=names).infer_objects()
    ions = [key for key in map(resolve_column_key, names) if key in MAJOR_IONS]
    if ions != sorted(ions, key=MAJOR_IONS.index):
        raise InputError("python.column_order", count=X.shape[1], names=list(names))
    return X


def _count_columns(X: Any) -> int:
    if isinstance(X, Samples):
        return len(X.results)
    return len(X.columns) if isinstance(X, pd.DataFrame) else np.asarray(X).shape[1]


def _build_ledger(
    samples: Samples,
    y: ArrayLike,
    groups: ArrayLike | None,
    inputs: Sequence[str],
    knowledge: Knowledge,
    allow_single_samples: bool = False,
) -> tuple[Ledger, NDArray[Any]]:
    """Return the ledger, and its classes with the type and spelling of `y`. Unlabelled rows are excluded."""
    with translate_validation_errors():
        raw_labels = column_or_1d(np.asarray(y, dtype=object), warn=True)
        raw_sites = samples.sites if groups is None else column_or_1d(np.asarray(groups, dtype=object))
        check_consistent_length(samples.ids, raw_labels, raw_sites)
    if any(isinstance(label, float) and not (label.is_integer() or np.isnan(label)) for label in raw_labels):
        raise InputError("python.continuous")
    labels, merged_labels = standardize_labels(to_text_array(raw_labels))
    sites, _ = standardize_labels(to_text_array(raw_sites))
    ledger = prepare_ledger(replace(samples, sources=labels, sites=sites), inputs, knowledge, allow_single_samples)
    if merged_labels:
        ledger = replace(ledger, notes=(make_finding("read.labels_merged", changes=merged_labels), *ledger.notes))
    if knowledge.merge or knowledge.ignore:
        return ledger, np.array(sorted(ledger.sources), dtype=object)
    is_canonical = (labels != "") & (labels == to_text_array(raw_labels))
    with translate_validation_errors():  # sorting fails if the labels mix numbers and strings
        return ledger, np.unique(np.asarray(y).ravel()[is_canonical])
