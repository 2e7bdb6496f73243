"""Explain the predictions of a `TableModel`. The beliefs can be recomputed from an explanation."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from minewater.brb.evidence import combine_evidence, compute_unassigned_belief
from minewater.brb.explanation.activated_rules import (
    Beliefs,
    LayerActivation,
    WeightedEvidence,
    describe_activated_layers,
    describe_evidence,
    label_beliefs,
    rank_sample_rules,
)
from minewater.brb.explanation.contributions import (
    Contribution,
    FeatureValue,
    combine_complete_evidence,
    compute_class_ranges,
    decompose_beliefs,
    merge_minor_contributions,
)
from minewater.brb.explanation.rule_listing import format_beliefs, format_class, format_table_expert_rule
from minewater.brb.table_model import MIN_ASSIGNED_BELIEF, Label, TableModel
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator, format_number

COMPARED_CLASS_COUNT = 2
MAX_PRINTED_FEATURES = 5
MAX_PRINTED_ROWS = 3
VALUE_DIGITS = 6


@dataclass(frozen=True)
class SimilarRow:
    """A training row whose rule is activated. `row` is its zero-based position in the table passed to `fit`.

    `index` is its label in that DataFrame's index. It is None for an array, a default index or a loaded model.
    """

    row: int
    label: Label
    weight: float
    index: Hashable = None


@dataclass(frozen=True, repr=False)
class RowExplanation:
    """The explanation of one row. The changes in `reasons` sum to `beliefs`, which equal the combined `evidence`.

    Dictionaries are keyed by `str` of a class label. `missing` lists the model's features that the row lacks.
    """

    predicted: Label
    beliefs: Beliefs
    unassigned: float
    missing: tuple[str, ...]
    evidence: tuple[WeightedEvidence, ...]
    layers: tuple[LayerActivation, ...]
    similar: tuple[SimilarRow, ...]
    reasons: tuple[Contribution, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return `reasons` as a DataFrame: `kind`, `feature`, `value`, and `change_<class>`, which sums to its belief.

        For a layer with two inputs, `feature` has both names, and `value` is missing.
        """
        return pd.DataFrame(
            {
                "kind": reason.kind,
                "feature": ", ".join(value.feature for value in reason.values) or None,
                "value": reason.values[0].value if len(reason.values) == 1 else np.nan,
                **{f"change_{name}": change for name, change in reason.change.items()},
            }
            for reason in self.reasons
        )

    def to_text(self, lang: str = "en") -> str:
        """Return the prediction and each step's change of the belief in it, in the language `lang`."""
        translator = Translator(lang)
        name = str(self.predicted)
        if self.unassigned >= 1 - MIN_ASSIGNED_BELIEF:
            return translator("rule_library.no_belief", name=format_class(name, translator))
        lines = [
            translator(
                "rule_library.predicted",
                name=format_class(name, translator),
                beliefs=format_beliefs(self.beliefs, translator),
            )
        ]
        if self.missing:
            lines.append(translator("rule_library.missing", names=list(self.missing), unassigned=self.unassigned))
        for reason, merged_count in merge_minor_contributions(self.reasons, MAX_PRINTED_FEATURES):
            if merged_count:
                step = translator("rule_library.other_features", count=merged_count)
            elif reason.values:
                step = translator.join_items(
                    f"{item.feature} = {format_number(item.value, VALUE_DIGITS)}" for item in reason.values
                )
            else:
                step = translator(f"rule_library.step_{reason.kind}")
            lines.append(f"  {reason.change[name]:+z.2f}  {step}")
        lines += [format_table_expert_rule(item.rule, translator, {}) for item in self.evidence if item.rule]
        if any(item.kind == "samples" and any(item.beliefs.values()) for item in self.evidence):
            rows = [
                f"{item.row if item.index is None else item.index} ({format_class(str(item.label), translator)})"
                for item in self.similar[:MAX_PRINTED_ROWS]
            ]
            has_index = any(item.index is not None for item in self.similar)
            lines.append(
                translator("rule_library.similar" if has_index else "rule_library.similar_positions", rows=rows)
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.to_text()


def explain_rows(
    model: TableModel, X: Floats, predicted: list[Label], training_index: Sequence[Hashable] | None = None
) -> list[RowExplanation]:
    """Return the explanation of each row of `X`, whose predicted labels are `predicted`."""
    features = model.select_features(X)
    evidence = model.compute_table_evidence(X)
    beliefs = combine_evidence(evidence.weights, evidence.beliefs)
    class_ranges = [compute_class_ranges(model, values) for values in model.sample_rules.rows.T]

    def describe_values(row: int, columns: tuple[int, ...]) -> tuple[FeatureValue, ...]:
        return tuple(
            FeatureValue(model.features[column].key, float(features[row, column]), "", "measured", class_ranges[column])
            for column in columns
            if not np.isnan(features[row, column])
        )

    def explain_row(row: int) -> RowExplanation:
        row_features = features[row : row + 1]
        compared = [model.class_names[index] for index in np.argsort(-beliefs[row])[:COMPARED_CLASS_COUNT]]
        posteriors = {}
        if evidence.beliefs[row, 0].any():  # false if the row has none of the model's inputs
            if "samples" in model.evidence_kinds:
                posteriors["samples"] = combine_complete_evidence(model, evidence, row)
            posteriors["expert"] = combine_complete_evidence(model, evidence, row, with_experts=True)
        posteriors["gaps"] = beliefs[row]
        used_columns = range(features.shape[1]) if "samples" in model.evidence_kinds else model.chain.columns
        return RowExplanation(
            predicted=predicted[row],
            beliefs=label_beliefs(model, beliefs[row]),
            unassigned=float(compute_unassigned_belief(beliefs[row])),
            missing=tuple(model.features[column].key for column in used_columns if np.isnan(features[row, column])),
            evidence=describe_evidence(model, evidence, row),
            layers=describe_activated_layers(model, row_features),
            similar=tuple(
                SimilarRow(
                    position,
                    model.labels[model.sample_rules.classes[position]],
                    weight,
                    training_index[position] if training_index else None,
                )
                for weight, position in rank_sample_rules(model, row_features)
            ),
            reasons=decompose_beliefs(model, row_features, compared, partial(describe_values, row), posteriors),
        )

    return [explain_row(row) for row in range(len(X))]
