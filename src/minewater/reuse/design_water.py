"""The design quality of a stream: the worst of its results, and the analytes for which that is not known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from minewater.chemistry.solutions import Solution
from minewater.core.analytes import HYDRAULIC_KEYS, get_analyte, load_analytes
from minewater.core.arrays import STRING_DTYPE, Ints, Mask
from minewater.quality.amounts import EQUIVALENT_ANALYTES, calculate_amounts
from minewater.samples.fractions import find_partial_results
from minewater.samples.table import Qualifier, Results, Samples

NOT_MEASURED = "not_measured"
# With these causes, the design value is only a lower bound on the concentration.
LOWER_BOUND_CAUSES = (NOT_MEASURED, "above_range", "part_only")
SALINITY_KEYS = ("TDS", "total_salt")
_SOLUTION_KEYS = ("pH", "alkalinity", "temperature", "Na", "K", "Na+K", "Ca", "Mg", "Cl", "SO4")


@dataclass(frozen=True, eq=False)
class Water:
    """The highest and lowest value of each analyte, in canonical units. A non-detect's highest value is its limit.

    `gaps` gives the cause for each analyte whose highest value is not verified. `non_detects` were never detected.
    The highest value of each of `estimates` was calculated from other analytes, and not measured.
    """

    highs: Mapping[str, float]
    lows: Mapping[str, float]
    gaps: Mapping[str, str] = field(default_factory=dict)
    non_detects: frozenset[str] = frozenset()
    estimates: frozenset[str] = frozenset()

    def get_gap(self, key: str) -> str:
        """Return the cause for which `key` is not verified, or ""."""
        return self.gaps.get(key, "" if key in self.highs else NOT_MEASURED)

    def is_known(self, key: str) -> bool:
        return key in self.highs and self.gaps.get(key) not in LOWER_BOUND_CAUSES

    @property
    def salinity(self) -> float:
        """TDS, or else total salt, or NaN."""
        return next((self.highs[key] for key in SALINITY_KEYS if self.is_known(key)), math.nan)

    @property
    def highest_salinity(self) -> float:
        """The higher of TDS and total salt, even if it is only a lower bound, or 0 if there is neither."""
        return max(self.highs.get(key, 0.0) for key in SALINITY_KEYS)

    def to_solution(self, is_low_side: bool = False) -> Solution:
        """Return the highest results, with the lowest pH and alkalinity if `is_low_side`."""
        results = {key: self.highs[key] for key in _SOLUTION_KEYS if self.is_known(key)}
        results |= {key: self.highs[key] for key in ("Fe", "Mn", "Al") if key in self.highs}
        if is_low_side:
            results |= {key: self.lows[key] for key in ("pH", "alkalinity") if key in results}
        return Solution(results, results.get("pH", math.nan))


def mix_waters(parts: Sequence[tuple[float, Water]]) -> Water:
    """Return the mixture of `parts`, which are (volume, water). Its pH spans the pH of all parts.

    An analyte that any part lacks gets a gap, so that its value is only a lower bound.
    """
    total_volume = sum(volume for volume, _ in parts)
    highs, lows, gaps = {}, {}, {}
    for key in dict.fromkeys(key for _, water in parts for key in water.highs):
        highs[key] = sum(volume * water.highs.get(key, 0.0) for volume, water in parts) / total_volume
        lows[key] = sum(volume * water.lows.get(key, 0.0) for volume, water in parts) / total_volume
        if causes := [cause for _, water in parts if (cause := water.get_gap(key))]:
            gaps[key] = max(causes, key=LOWER_BOUND_CAUSES.__contains__)
    if "pH" in highs:
        highs["pH"] = max(water.highs.get("pH", -math.inf) for _, water in parts)
        lows["pH"] = min(water.lows.get("pH", math.inf) for _, water in parts)
    non_detects = frozenset.intersection(*(water.non_detects for _, water in parts))
    return Water(highs, lows, gaps, non_detects, frozenset.union(*(water.estimates for _, water in parts)))


class DesignBasis:
    """The results of `samples`, from which the design water of any group of rows is taken."""

    def __init__(self, samples: Samples) -> None:
        self.amounts = calculate_amounts(samples)
        keys = [
            key for key in load_analytes() if key in self.amounts or EQUIVALENT_ANALYTES.get(key) in samples.results
        ]
        keys += ["total_salt"] if "TDS" in keys else []
        self._intervals = {
            key: self.amounts.get_interval_or_equivalent(key) for key in keys if key not in HYDRAULIC_KEYS
        }
        self._is_partial = {key: find_partial_results(samples, key) for key in self._intervals}

    def build_water(self, rows: Ints) -> Water:
        highs, lows, gaps, non_detects, estimates = {}, {}, {}, set(), set()
        for key, interval in self._intervals.items():
            selected = rows[~np.isnan(interval.low[rows])]
            if not len(selected):
                continue
            low, high = interval.low[selected], interval.high[selected]
            has_no_limit = interval.no_detection_limit[selected] & (high == 0)
            is_bounded = np.isfinite(high) & ~has_no_limit & ~self._is_partial[key][selected]
            if is_bounded.any() or (low > 0).any():
                values = np.where(np.isfinite(high), high, low)
                highs[key] = float(values[~has_no_limit].max())
                lows[key] = float(low[is_bounded].min()) if is_bounded.any() else 0.0
                if interval.calculated[selected][values == highs[key]].all():
                    estimates.add(key)
            # A lower bound matters only if no complete result is as high.
            is_open = low > high[is_bounded].max(initial=-math.inf)
            causes: dict[str, Mask] = {
                "above_range": np.isinf(high) & interval.measured[selected],
                NOT_MEASURED: is_open & interval.partial[selected],
                "part_only": is_open & self._is_partial[key][selected],
                "unreadable": interval.is_unreadable[selected],
                "no_detection_limit": has_no_limit & ~is_bounded.any(),
            }
            if cause := next((name for name, mask in causes.items() if mask.any()), ""):
                gaps[key] = cause
            if (low == 0).all() and np.isfinite(high).all():
                non_detects.add(key)
        return Water(highs, lows, gaps, frozenset(non_detects), frozenset(estimates))


def override_results(water: Water, results: Mapping[str, float]) -> Water:
    """Return `water` with the design values `results`, and with any missing totals that follow from them."""
    exact, false_mask = np.array([Qualifier.EXACT], np.int8), np.zeros(1, dtype=bool)
    columns = {
        key: Results(key, get_analyte(key).unit, np.array([float(value)]), exact, false_mask)
        for key, value in results.items()
    }
    blank = np.zeros(1, STRING_DTYPE)
    samples = Samples("", blank, blank, blank, np.array(["NaT"], "datetime64[s]"), columns)
    typed = DesignBasis(samples).build_water(np.arange(1))
    return overlay_water(water, typed, [key for key in typed.highs if key in results or key not in water.highs])


def overlay_water(base: Water, other: Water, keys: Sequence[str]) -> Water:
    """Return `base` with everything about `keys` taken from `other`."""

    def merge_values[T](old: Mapping[str, T], new: Mapping[str, T]) -> dict[str, T]:
        return {key: value for key, value in old.items() if key not in keys} | {k: new[k] for k in keys if k in new}

    non_detects = base.non_detects.difference(keys) | other.non_detects.intersection(keys)
    return Water(
        merge_values(base.highs, other.highs),
        merge_values(base.lows, other.lows),
        merge_values(base.gaps, other.gaps),
        non_detects,
        base.estimates.difference(keys) | other.estimates.intersection(keys),
    )
