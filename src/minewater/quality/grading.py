"""The groundwater class under GB/T 14848-2017, with the 0-10 score, the F score and the Nemerow index."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

import numpy as np

from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.quality.amounts import ION_DERIVED_ANALYTES, AnalyteAmounts, calculate_amounts, get_reported_amounts
from minewater.quality.intervals import (
    CensoredInterval,
    add_tolerance,
    can_meet_limit,
    get_max_detection_limit,
    is_within_limit,
    set_non_detects_to_zero,
)
from minewater.quality.standard import GROUNDWATER_STANDARD, Limit, load_bundled_standard
from minewater.samples.table import Qualifier, Samples

MAX_SCORE = 10
SCORE_BAND_WIDTH = 2
OPTIMAL_PH = 7.5  # midpoint of class I
NEUTRAL_PH = 7
F_POINTS = np.array([np.nan, 0, 1, 3, 6, 10])  # indexed by class
F_GRADE_BREAKS = (0.80, 2.50, 4.25, 7.20)
BACTERIA = ("coliforms", "colony_count")  # excluded from the F score
NO_CLASS, CLASS_I, CLASS_II, CLASS_III, CLASS_IV, CLASS_V = np.arange(6, dtype=np.int8)
CLASS_NAMES = (None, "I", "II", "III", "IV", "V")  # indexed by class code


class NemerowAccumulator:
    """Accumulates the Nemerow composite, sqrt((mean**2 + max**2) / 2), over each sample's indicators."""

    def __init__(self, row_count: int) -> None:
        self.total = np.zeros(row_count)
        self.count = np.zeros(row_count)
        self.maximum = np.full(row_count, np.nan)

    def add_values(self, values: Floats) -> None:
        has_value = ~np.isnan(values)
        self.total += np.where(has_value, values, 0)
        self.count += np.where(has_value, 1, 0)
        self.maximum = np.fmax(self.maximum, values)

    def compute_index(self) -> Floats:
        mean = self.total / self.count.clip(1)
        return np.asarray(np.hypot(mean, self.maximum) / np.sqrt(2))


def classify_f_score(score: float) -> int:
    """Return the 1993 edition's grade, 0 (excellent) to 4 (very poor). A boundary `score` gets the worse grade."""
    return int(np.searchsorted(F_GRADE_BREAKS, round(score, 9), side="right"))


def compute_limit_ratios(key: str, limit: Limit, values: Floats) -> Floats:
    """Return `values` divided by `limit`. For pH, both are distances from 7; a limit of 0 (odour) gives NaN."""
    if key == "pH":
        bound = np.where(values > NEUTRAL_PH, limit.high, limit.low)
        return np.asarray((values - NEUTRAL_PH) / (bound - NEUTRAL_PH))
    return values / (limit.high or np.nan)


def compute_score_bounds(key: str, limits: Sequence[Limit], interval: CensoredInterval) -> tuple[Floats, Floats]:
    """Return the minimum and maximum 0-10 score of each result in `interval`."""
    if key != "pH":
        edges = [limit.high for limit in limits]
        return _interpolate_score(interval.high, edges), _interpolate_score(interval.low, edges)
    lowest = np.minimum(_score_ph(interval.low, limits), _score_ph(interval.high, limits))
    nearest_to_optimum = np.clip(OPTIMAL_PH, interval.low, interval.high)
    return lowest, _score_ph(nearest_to_optimum, limits)


def _score_ph(values: Floats, limits: Sequence[Limit]) -> Floats:
    alkaline = _interpolate_score(values - OPTIMAL_PH, [limit.high - OPTIMAL_PH for limit in limits])
    acid = _interpolate_score(OPTIMAL_PH - values, [OPTIMAL_PH - limit.low for limit in limits])
    return np.where(values > OPTIMAL_PH, alkaline, acid)


def _interpolate_score(values: Floats, edges: list[float]) -> Floats:
    """Interpolate `values` linearly within their class's score band: 10 to 8 for class I, down to 2 to 0 for V.

    `edges` are the limits of classes I to IV. Class V ends at twice the class IV limit. If that limit is infinite,
    class IV ends at twice the class III limit.
    """
    first, second, third, fourth = edges
    if fourth == inf:
        knots = np.array([0, first, second, third, 2 * third, inf])
    else:
        knots = np.array([0, first, second, third, fourth, 2 * fourth])
    band = np.searchsorted([add_tolerance(edge) for edge in edges], values)  # number of limits exceeded
    start = knots[band]
    width = np.diff(knots)[band]
    with np.errstate(invalid="ignore", divide="ignore"):  # classes that share a limit give a band of zero width
        band_fraction = np.where(values <= start, 0.0, (values - start) / width).clip(0, 1)
    return np.asarray(MAX_SCORE - SCORE_BAND_WIDTH * (band + band_fraction))


@dataclass(frozen=True, eq=False)
class IndicatorClasses:
    """The best and worst class of one indicator in each sample (1 to 5; 0 if absent).

    The masks are those of its `CensoredInterval`.
    """

    best: Codes
    worst: Codes
    measured: Mask
    unreadable: Mask
    calculated: Mask
    partial: Mask
    no_detection_limit: Mask
    contradictory: Mask


@dataclass(frozen=True)
class Exceedance:
    """Counts of the samples in which one indicator certainly exceeds class III, was measured, and was calculated.

    `complying_count` counts those that certainly meet it, and `undecided_count` the other results, such as a lower
    bound below the limit.
    """

    key: str
    exceeding_count: int
    measured_count: int
    calculated_count: int
    complying_count: int
    undecided_count: int

    @property
    def fraction(self) -> float:
        """The exceedance rate among the results that can be judged."""
        return self.exceeding_count / (self.exceeding_count + self.complying_count)


@dataclass(frozen=True, eq=False)
class Grades:
    """The class range, from `best` to `worst`, and the quality indices of each sample.

    `score_low` and `score_high` bound the 0-10 score. `measured_counts` counts indicators, excluding calculated ones.
    `f_score` takes each indicator at its worst class, and `f_score_low` at its best.
    """

    amounts: AnalyteAmounts
    indicators: dict[str, IndicatorClasses]
    best: Codes
    worst: Codes
    measured_counts: Codes
    score_low: Floats
    score_high: Floats
    f_score_low: Floats
    f_score: Floats
    nemerow: Floats

    @cached_property
    def governing(self) -> dict[str, Mask]:
        """Masks of the samples whose class each indicator determines (clause 6.3), at either end of a class range."""
        is_certain = self.best == self.worst
        # If a range starts at class I, every class I indicator would otherwise be listed.
        best_governs = (self.best > CLASS_I) | (is_certain & (self.best == CLASS_I))
        return {
            key: (best_governs & (indicator.best == self.best)) | (~is_certain & (indicator.worst == self.worst))
            for key, indicator in self.indicators.items()
        }

    @property
    def is_above_class_three(self) -> Mask:
        return np.asarray(self.best > CLASS_III)

    @property
    def is_undecided(self) -> Mask:
        return contains_class_three_limit(self.best, self.worst)

    def rank_worst_first(self) -> Ints:
        """Return row indices in descending order of best class, then of Nemerow index."""
        return np.lexsort((-self.nemerow, -self.best))

    def compute_limit_multiples(self, key: str, rows: slice = slice(None)) -> Floats:
        """Return the lower bound of each result of `key`, divided by its class III limit. NaN for pH."""
        low = self.amounts.get_interval(key, rows).low
        if key == "pH":
            return np.full(len(low), np.nan)
        return compute_limit_ratios(key, get_class_three_limit(key), low)

    def compute_governing_multiple(self, rows: slice) -> Floats:
        """Return the maximum limit multiple among each sample's governing indicators."""
        max_multiple = np.full(len(self.best[rows]), np.nan)
        for key, governs in self.governing.items():
            max_multiple = np.fmax(
                max_multiple, np.where(governs[rows], self.compute_limit_multiples(key, rows), np.nan)
            )
        return max_multiple

    def get_range_cause(self, key: str, row: int) -> str | None:
        """Return the code of the reason why the class of indicator `key` in `row` is a range, or None if it is not."""
        indicator = self.indicators[key]
        if indicator.best[row] == indicator.worst[row]:
            return None
        if indicator.unreadable[row]:
            return "unreadable"
        if indicator.contradictory[row]:
            return "contradictory"
        if indicator.partial[row]:
            return "ions_incomplete"
        if indicator.calculated[row]:
            return "calculated_range"
        qualifier = self.amounts.samples.results[key].qualifiers[row]
        if qualifier == Qualifier.BELOW:
            return "detection_limit"
        if qualifier == Qualifier.ABOVE:
            return "above_range"
        return "no_basis"

    def get_range_causes(self, row: int) -> dict[str, str | None]:
        """Return the cause code of each indicator that may put `row` in a class worse than its best."""
        uncertain_keys = [key for key, indicator in self.indicators.items() if indicator.worst[row] > self.best[row]]
        return {key: self.get_range_cause(key, row) for key in uncertain_keys}

    def get_f_grade(self, row: int) -> int | None:
        """Return the grade of the F score in `row`, or None if its two bounds have different grades."""
        worst_grade = classify_f_score(self.f_score[row])
        return worst_grade if classify_f_score(self.f_score_low[row]) == worst_grade else None

    def get_use_class(self, row: int) -> int | None:
        """Return the class whose permitted uses apply to `row`, or None if its range spans the class III limit."""
        if self.best[row] > CLASS_III:
            return int(self.best[row])
        if self.worst[row] <= CLASS_III:
            return int(self.worst[row])
        return None

    def list_exceedances(self) -> list[Exceedance]:
        """Return the indicators that exceed class III, the most frequent first."""
        exceedances = []
        for key, indicator in self.indicators.items():
            if exceeding_count := int((indicator.best > CLASS_III).sum()):
                interval = self.amounts.get_interval(key)
                complying_count = int(((indicator.worst > NO_CLASS) & (indicator.worst <= CLASS_III)).sum())
                exceedances.append(
                    Exceedance(
                        key,
                        exceeding_count,
                        measured_count=int(interval.measured.sum()),
                        calculated_count=int(interval.calculated.sum()),
                        complying_count=complying_count,
                        undecided_count=int(interval.has_value.sum()) - exceeding_count - complying_count,
                    )
                )
        return sorted(exceedances, key=lambda exceedance: -exceedance.exceeding_count)


@cache
def load_class_limits() -> dict[str, tuple[Limit, ...]]:
    """Return the limits of classes I to IV, keyed by indicator."""
    levels = load_bundled_standard(GROUNDWATER_STANDARD)
    return {key: tuple(level.limits.get(key, Limit(-inf, inf)) for level in levels) for key in levels[0].limits}


def get_class_three_limit(key: str) -> Limit:
    _, _, third, _ = load_class_limits()[key]
    return third


def contains_class_three_limit(best: Codes, worst: Codes) -> Mask:
    """Return a mask of the class ranges that may or may not exceed class III."""
    return np.asarray((best <= CLASS_III) & (worst > CLASS_III))


def classify_scores(scores: Floats) -> Codes:
    """Return the class whose band contains each 0-10 score."""
    band_indices = np.floor(np.nan_to_num(scores) / SCORE_BAND_WIDTH)
    return np.asarray((CLASS_V - band_indices).clip(CLASS_I, CLASS_V), dtype=np.int8)


def grade_groundwater(samples: Samples) -> Grades:
    """Grade the measured results, with hardness and TDS calculated from the ions where they were not measured."""
    return _grade_amounts(calculate_amounts(samples))


def grade_reported_results(samples: Samples) -> Grades:
    """Grade the reported results only. Their score is the training target and the cap of score models."""
    return _grade_amounts(get_reported_amounts(samples))


def _grade_amounts(amounts: AnalyteAmounts) -> Grades:
    row_count = len(amounts.samples)
    keys = [key for key in load_class_limits() if key in amounts]
    indicators: dict[str, IndicatorClasses] = {}
    indices = _IndexAccumulator(row_count)
    # Whether a partial sum is conclusive depends on the other indicators, so those are graded first.
    for key in sorted(keys, key=lambda key: key in ION_DERIVED_ANALYTES):
        interval = _get_graded_interval(amounts, key)
        if interval.partial.any():
            best_of_others = _find_worst_classes(
                (other.best for name, other in indicators.items() if name not in ION_DERIVED_ANALYTES), row_count
            )
            interval = _drop_inconclusive_sums(key, interval, best_of_others)
        if interval.has_value.any() or key in get_reported_amounts(amounts.samples):
            indicators[key] = _classify_indicator(key, interval)
            indices.add_indicator(key, interval, indicators[key], amounts.samples)
    measured_counts = np.zeros(row_count, dtype=np.int8)
    for indicator in indicators.values():
        measured_counts[indicator.measured] += 1
    return Grades(
        amounts=amounts,
        indicators={key: indicators[key] for key in keys if key in indicators},
        best=_find_worst_classes((indicator.best for indicator in indicators.values()), row_count),
        worst=_find_worst_classes((indicator.worst for indicator in indicators.values()), row_count),
        measured_counts=measured_counts,
        score_low=indices.score_low,
        score_high=indices.score_high,
        f_score_low=indices.f_score_low.compute_index(),
        f_score=indices.f_score.compute_index(),
        nemerow=indices.nemerow.compute_index(),
    )


def _get_graded_interval(amounts: AnalyteAmounts, key: str) -> CensoredInterval:
    limits = load_class_limits()[key]
    if limits[0].high == 0:  # class I is "not detected"
        return set_non_detects_to_zero(amounts.get_interval(key), get_max_detection_limit(key, limits))
    return amounts.get_interval(key)


def _drop_inconclusive_sums(key: str, interval: CensoredInterval, best_of_others: Codes) -> CensoredInterval:
    """Clear each partial sum that proves neither an exceedance nor a class worse than `best_of_others`.

    Otherwise a single chloride result would widen the class range to V.
    """
    best_classes = _classify_indicator(key, interval).best
    is_conclusive = (best_classes > CLASS_III) | (best_classes > np.maximum(best_of_others, CLASS_I))
    return interval.clear_rows(interval.partial & ~is_conclusive)


def _classify_indicator(key: str, interval: CensoredInterval) -> IndicatorClasses:
    """Assign each result the first class whose limit it meets, so a shared limit gives the better class."""
    limits = load_class_limits()[key]
    classes = [NO_CLASS, CLASS_I, CLASS_II, CLASS_III, CLASS_IV]
    is_absent = ~interval.has_value
    best = np.select([is_absent, *(can_meet_limit(limit, interval) for limit in limits)], classes, CLASS_V)
    worst = np.select([is_absent, *(is_within_limit(limit, interval) for limit in limits)], classes, CLASS_V)
    return IndicatorClasses(
        best,
        worst,
        interval.measured,
        interval.is_unreadable,
        interval.calculated,
        interval.partial,
        interval.no_detection_limit,
        interval.contradictory,
    )


def _find_worst_classes(classes: Iterable[Codes], row_count: int) -> Codes:
    return np.asarray(np.max([np.full(row_count, NO_CLASS), *classes], axis=0))


class _IndexAccumulator:
    """Accumulates the indices one indicator at a time."""

    def __init__(self, row_count: int) -> None:
        self.score_low = np.full(row_count, np.nan)
        self.score_high = np.full(row_count, np.nan)
        self.f_score_low = NemerowAccumulator(row_count)
        self.f_score = NemerowAccumulator(row_count)
        self.nemerow = NemerowAccumulator(row_count)

    def add_indicator(
        self, key: str, interval: CensoredInterval, indicator: IndicatorClasses, samples: Samples
    ) -> None:
        lowest, highest = compute_score_bounds(key, load_class_limits()[key], interval)
        self.score_low = np.fmin(self.score_low, lowest)
        self.score_high = np.fmin(self.score_high, highest)
        if key not in BACTERIA:
            self.f_score_low.add_values(F_POINTS[indicator.best])
            self.f_score.add_values(F_POINTS[indicator.worst])
        values = np.select([interval.measured, interval.calculated], [samples.estimate(key), interval.low], np.nan)
        uses_upper_bound = interval.contradictory & interval.measured & np.isfinite(interval.high) & (key != "pH")
        values = np.where(uses_upper_bound, interval.high, values)
        self.nemerow.add_values(compute_limit_ratios(key, get_class_three_limit(key), values))
