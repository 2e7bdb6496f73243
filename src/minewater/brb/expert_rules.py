"""Belief rules that the user states, with crisp conditions on named features."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from minewater.core.arrays import Floats, Mask
from minewater.core.schema import stored_record

MAX_RULE_WEIGHT = 100


@stored_record()
@dataclass(frozen=True)
class Range:
    """An open interval, in the unit of its feature."""

    above: float | None = None
    below: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -inf if self.above is None else self.above, inf if self.below is None else self.below


@stored_record()
@dataclass(frozen=True)
class ExpertRule:
    """A user-defined belief rule. A `weight` of 1 equals that of all the evidence fitted to the training data."""

    when: dict[str, Range]
    then: dict[str, float]
    weight: float = 1.0
    note: str = ""

    def match_rows(self, get_values: Callable[[str], Floats], row_count: int) -> Mask:
        """Return a mask of the rows that meet every condition. `get_values` returns a feature; NaN meets none."""
        is_match = np.ones(row_count, dtype=bool)
        for key, interval in self.when.items():
            values = get_values(key)
            low, high = interval.bounds
            is_match &= (low < values) & (values < high)
        return is_match

    def find_invalid_field(self) -> tuple[str, str] | None:
        """Return the path of the first invalid field and its kind ("range", "beliefs" or "weight"), or None."""
        if not self.when:
            return "when", "range"
        for name, interval in self.when.items():
            low, high = interval.bounds
            if interval == Range() or not low < high:
                return f"when.{name}", "range"
        if not (0 < sum(self.then.values()) <= 1 + 1e-9 and min(self.then.values()) >= 0):
            return "then", "beliefs"
        return None if 0 < self.weight <= MAX_RULE_WEIGHT else ("weight", "weight")
