"""Compute and apply structural differences between JSON values. The journal stores the configuration this way.

A patch is an object with one of three forms:

- `{"value": v}` replaces the value.
- `{"members": {key: patch}, "removed": [key]}` edits an object. It also has `"order": [key]` if the keys are not in
  the order that these edits leave.
- `{"start": i, "stop": j, "items": [v]}` replaces a slice of an array.
"""

import json
from itertools import takewhile
from typing import Any

type Patch = dict[str, Any]


def dump_json(value: object) -> str:
    """Return `value` as compact JSON. Equal texts mean equal values, types and key orders."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def compute_patch(source: Any, target: Any) -> Patch:
    """Return the patch for which `apply_patch(source, patch)` is `target`."""
    if isinstance(source, dict) and isinstance(target, dict):
        patch: Patch = {
            "members": {
                key: compute_patch(source.get(key), value)
                for key, value in target.items()
                if key not in source or not _is_identical(source[key], value)
            },
            "removed": [key for key in source if key not in target],
        }
        if [key for key in source | target if key in target] != list(target):
            patch["order"] = list(target)
        return patch
    if isinstance(source, list) and isinstance(target, list):
        start = _count_common_items(source, target)
        suffix_length = _count_common_items(source[start:][::-1], target[start:][::-1])
        items = target[start : len(target) - suffix_length]
        return {"start": start, "stop": len(source) - suffix_length, "items": items}
    return {"value": target}


def apply_patch(source: Any, patch: Patch) -> Any:
    """Return `source` with `patch` applied. `source` is not modified."""
    if "value" in patch:
        return patch["value"]
    if "items" in patch:
        return [*source[: patch["start"]], *patch["items"], *source[patch["stop"] :]]
    result = source | {key: apply_patch(source.get(key), member) for key, member in patch["members"].items()}
    for key in patch["removed"]:
        del result[key]
    return {key: result[key] for key in patch["order"]} if "order" in patch else result


def _is_identical(first: object, second: object) -> bool:
    """Return whether two values are equal, including their key order, which `==` ignores."""
    return repr(first) == repr(second)


def _count_common_items(first: list[Any], second: list[Any]) -> int:
    return len(list(takewhile(bool, map(_is_identical, first, second, strict=False))))
