"""Validate the reference values and expert rules that are passed to an estimator."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from minewater.brb.expert_rules import ExpertRule
from minewater.core.arguments import make_type_error, validate_float_array
from minewater.core.arrays import Floats
from minewater.core.diagnostics import InputError


def validate_increasing(values: Sequence[float], name: str) -> Floats:
    array = validate_float_array(values, name).copy()
    if array.ndim != 1 or len(array) < 2 or not (np.isfinite(array).all() and (np.diff(array) > 0).all()):
        raise InputError("python.rising", name=name)
    return array


def validate_reference_lists(references: Any, column_count: int) -> list[Floats]:
    if not isinstance(references, Collection):
        raise make_type_error("references", references, "python.numbers")
    if len(references) != column_count:
        raise InputError("python.reference_lists", count=len(references), columns=column_count)
    return [validate_increasing(values, "references") for values in references]


def validate_fixed_references(references: object, column_names: Sequence[str]) -> dict[int, Floats]:
    """Return `references` by column index. It is None, one list for each column, or a mapping from some columns."""
    if references is None:
        return {}
    if not isinstance(references, Mapping):
        return dict(enumerate(validate_reference_lists(references, len(column_names))))
    columns = _resolve_columns(references, column_names, "references")
    return {
        column: validate_increasing(values, f"references[{key!r}]")
        for column, (key, values) in zip(columns, references.items(), strict=True)
    }


def validate_expert_rules(
    rules: object, column_names: Sequence[str], labels: Sequence[object]
) -> tuple[ExpertRule, ...]:
    """Return the mappings in `rules` as rules that are keyed by column name, and by `str` of a class label."""
    if rules is None:
        return ()
    if not isinstance(rules, list | tuple):
        raise make_type_error("expert_rules", rules, "rule_library.rule_list")
    return tuple(
        _parse_expert_rule(rule, f"expert_rules[{index}]", column_names, labels) for index, rule in enumerate(rules)
    )


def _parse_expert_rule(rule: object, name: str, column_names: Sequence[str], labels: Sequence[object]) -> ExpertRule:
    from pydantic import TypeAdapter, ValidationError

    if not (isinstance(rule, Mapping) and all(isinstance(rule.get(key), Mapping) for key in ("when", "then"))):
        raise InputError("rule_library.rule_form", name=name)
    columns = _resolve_columns(rule["when"], column_names, name)
    when = dict(zip((column_names[column] for column in columns), rule["when"].values(), strict=True))
    class_names = list(map(str, labels))
    name_by_label = dict(zip([*class_names, *labels], class_names * 2, strict=True))
    then: dict[str, object] = {}
    for label, belief in rule["then"].items():
        if label not in name_by_label or name_by_label[label] in then:
            raise InputError("rule_library.unknown_class", name=name, given=str(label), choices=class_names)
        then[name_by_label[label]] = belief
    try:
        parsed = TypeAdapter(ExpertRule).validate_python({**rule, "when": when, "then": then})
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError("rule_library.rule_field", name=name, key=key) from error
    if invalid := parsed.find_invalid_field():
        key, code = invalid
        raise InputError(f"error.knowledge_{code}", file=name, key=key)
    return parsed


def _resolve_columns(keys: Collection[object], column_names: Sequence[str], name: str) -> list[int]:
    """Return the index of each of `keys`, which are column names or indices. The error cites the parameter `name`."""
    columns: list[int] = []
    for key in keys:
        is_index = isinstance(key, Integral) and 0 <= int(key) < len(column_names)
        column_name = column_names[int(key)] if isinstance(key, Integral) and is_index else key
        matches = [column for column, candidate in enumerate(column_names) if candidate == column_name]
        if len(matches) != 1 or matches[0] in columns:
            raise InputError("rule_library.unknown_column", name=name, given=str(key), choices=list(column_names))
        columns += matches
    return columns
