"""Fit the rules of a source model to a ledger."""

import numpy as np

from minewater.brb.features import Feature
from minewater.brb.methods import TrainingData, get_method
from minewater.chemistry.features import (
    DERIVED_FEATURES,
    PERCENT_FEATURES,
    build_analyte_feature,
    build_ion_features,
    compute_feature,
)
from minewater.core.analytes import MAJOR_IONS
from minewater.core.diagnostics import InputError
from minewater.identification.ledger import Ledger
from minewater.identification.rules import SourceRules, build_feature_matrix
from minewater.identification.spatial import LocationAntecedent, fit_location_antecedents
from minewater.identification.uncertainty.imputation import Imputation, compute_balance_quantiles, impute_ions


def fit_rules(
    ledger: Ledger, method: str = "default", seed: int | None = 0, diagonal_covariance: bool = False
) -> SourceRules:
    """Return the rules fitted to `ledger`. `diagonal_covariance` trains the paper's method by separable CMA-ES."""
    balance_quantiles = compute_balance_quantiles(ledger.ions)
    features, data = _build_training_data(ledger, impute_ions(ledger.samples, ledger.inputs, balance_quantiles))
    if method == "paper" and not data.paper_columns:
        raise InputError("error.paper_needs_shares")
    fit_result = get_method(method).fit_rules(data, np.random.default_rng(seed), diagonal_covariance)
    antecedents: tuple[LocationAntecedent, ...] = ()
    if "samples" in get_method(method).evidence_kinds:
        antecedents = fit_location_antecedents(ledger.samples, ledger.groups, fit_result.sample_rules)
    return SourceRules(
        method=method,
        sources=tuple(ledger.sources[index] for index in fit_result.class_order),
        inputs=ledger.inputs,
        features=features,
        importance=fit_result.importance,
        balance_quantiles=balance_quantiles,
        chain=fit_result.chain,
        chain_weight=fit_result.chain_weight,
        sample_rules=fit_result.sample_rules,
        expert_rules=ledger.knowledge.rules,
        location_antecedents=antecedents,
    )


def validate_training_data(ledger: Ledger) -> None:
    """Raise the `InputError` that fitting would raise for the knowledge of `ledger`, without fitting."""
    _build_training_data(ledger, impute_ions(ledger.samples, ledger.inputs, compute_balance_quantiles(ledger.ions)))


def _build_training_data(ledger: Ledger, imputation: Imputation) -> tuple[tuple[Feature, ...], TrainingData]:
    candidates = _list_candidate_features(ledger, imputation)
    references = ledger.knowledge.references
    if unknown_keys := set(references) - {feature.key for feature in candidates}:
        raise InputError("error.knowledge_input", key=f"references.{min(unknown_keys)}")
    X = build_feature_matrix(candidates, imputation.mg, imputation.percent, ledger.samples)
    # A constant ion is retained: it separates no sources, but it contributes to novelty detection.
    columns = np.flatnonzero(np.isfinite(X).any(0)).tolist() or [0]
    features = tuple(candidates[column] for column in columns)
    fixed_references = {
        column: np.unique(feature.transform_values(np.array(references[feature.key])))
        for column, feature in enumerate(features)
        if feature.key in references
    }
    X = np.ascontiguousarray(X[:, columns])
    # The paper's inputs are the major ions in meq%. The user's other analytes and fixed references are added.
    paper_columns = [
        column
        for column, feature in enumerate(features)
        if feature.key in PERCENT_FEATURES
        or feature.key not in (*MAJOR_IONS, *DERIVED_FEATURES)
        or column in fixed_references
    ]
    return features, TrainingData(
        X, ledger.classes, len(ledger.sources), ledger.groups, fixed_references, paper_columns
    )


def _list_candidate_features(ledger: Ledger, imputation: Imputation) -> tuple[Feature, ...]:
    features = build_ion_features([key for key in ledger.inputs if key in MAJOR_IONS], imputation.percent)
    for key in ledger.inputs:
        if key not in MAJOR_IONS:
            features.append(
                build_analyte_feature(key, compute_feature(key, imputation.mg, imputation.percent, ledger.samples))
            )
    return tuple(features)
