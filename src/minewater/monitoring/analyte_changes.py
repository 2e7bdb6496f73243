"""Change detection outside the major ions: temperature, flow, water level, tracers and hazard indicators.

Each analyte is compared with its own initial baseline at the site. These changes identify no source. Rainfall is not
monitored, as it is a cause of change and not a property of the site.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.core.analytes import MAJOR_IONS, PERCENT, PRESENCE
from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import Finding
from minewater.identification.uncertainty.hazard_indicators import has_negation
from minewater.monitoring.baseline import compute_robust_centre, estimate_shrunk_variance, remove_linear_trend
from minewater.monitoring.baseline_windows import (
    MIN_BASELINE_SAMPLES,
    WINDOW_SIZE,
    InitialWindow,
    Segment,
    iter_batches,
    iter_steps,
)
from minewater.samples.metadata import REMARK
from minewater.samples.table import Qualifier, Results, Samples

# Prior standard deviations at a stable site, in each analyte's unit.
_ABSOLUTE_STD = {"temperature": 0.8, "pH": 0.2, "water_level": 0.5, "water_depth": 0.5, "ORP": 60.0}
_ABSOLUTE_STD |= {"d18O": 0.2, "d2H": 1.5, "d34S": 1.0, "d13C": 0.7, "87Sr/86Sr": 0.0002}
_PRESENCE_STD = 0.1
# Prior standard deviations of all other analytes, relative to the value.
_RELATIVE_STD = {"flow": 0.1, "water_pressure": 0.05, "TDS": 0.08, "EC": 0.08, "hardness": 0.08}
_DEFAULT_RELATIVE_STD = 0.35
ARCSINH_SCALE = 0.02  # values below this are treated as similar, whatever their ratio
PRIOR_WEIGHT = 3  # in samples
# Z-scores that raise an alarm, and that hold one. The hold threshold also raises one for a hazard indicator.
RAISE_Z_SCORE = 4.5
HOLD_Z_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class AnalyteChanges:
    """Arrays of shape (samples, keys) in each analyte's unit. `is_deviating` persists until the next measurement."""

    keys: tuple[str, ...]
    baseline_counts: Ints
    has_baseline: Mask
    is_deviating: Mask
    values: Floats
    centre: Floats
    low: Floats
    high: Floats


def detect_analyte_changes(
    samples: Samples, indicators: Mapping[int, Sequence[Finding]], segments: Sequence[Segment]
) -> AnalyteChanges:
    """Return the deviations from the initial baseline of every analyte except the major ions."""
    monitored = [samples.results[key] for key in samples.analytes_beside(MAJOR_IONS)]
    monitored = [results for results in monitored if results.unit != PERCENT and results.key != "rainfall"]
    keys = tuple(results.key for results in monitored)
    shape = (len(samples), len(keys))
    is_indicator = np.zeros(shape, dtype=bool)
    for row, row_indicators in indicators.items():
        is_indicator[row] = np.isin(keys, [indicator.values["analyte"] for indicator in row_indicators])
    measurements = np.full(shape, np.nan)
    qualifiers = np.zeros(shape, dtype=np.int8)
    for column, results in enumerate(monitored):
        measurements[:, column] = _transform_results(results, is_indicator[:, column])
        qualifiers[:, column] = results.qualifiers
    prior_std = np.array([_get_prior_std(results) for results in monitored])

    counts = np.zeros(shape, dtype=np.int64)
    is_deviating = np.zeros(shape, dtype=bool)
    centre = np.full(shape, np.nan)
    std = np.full(shape, np.nan)
    for batch in iter_batches(segments) if keys else ():
        window = InitialWindow(batch, len(keys))
        was_deviating = np.zeros((len(batch), len(keys)), dtype=bool)
        had_non_detect = np.zeros((len(batch), len(keys)), dtype=bool)
        for step, (rows, in_period) in enumerate(iter_steps(batch)):
            count = len(rows)
            counts[rows], centre[rows], std[rows] = _fit_baseline(window.get_measurements(count), prior_std)
            z_scores = (measurements[rows] - centre[rows]) / std[rows]
            is_non_detect = qualifiers[rows] == Qualifier.BELOW
            # A censored result is evidence in one direction only, and a lower value after a non-detect is no decrease.
            z_scores[is_non_detect & (z_scores > 0)] = 0
            z_scores[((qualifiers[rows] == Qualifier.ABOVE) | had_non_detect[:count]) & (z_scores < 0)] = 0
            is_measured = ~np.isnan(measurements[rows])
            # Raise the threshold with the number of analytes, to correct for multiple comparisons.
            raise_threshold = RAISE_Z_SCORE + np.log(is_measured.sum(1, keepdims=True).clip(1)) / 2
            use_hold_threshold = was_deviating[:count] | is_indicator[rows]
            is_outlier = np.abs(z_scores) > np.where(use_hold_threshold, HOLD_Z_SCORE, raise_threshold)
            is_first_indicator = is_indicator[rows] & (counts[rows] == 0) & (step > 0)
            is_alarm = is_first_indicator | (is_outlier & ((counts[rows] >= MIN_BASELINE_SAMPLES) | is_indicator[rows]))
            is_deviating[rows] = np.where(is_measured, is_alarm, was_deviating[:count])

            window.add_measurements(measurements[rows], ~is_deviating[rows], in_period)
            had_non_detect[:count] |= is_non_detect & ~is_deviating[rows]
            was_deviating = is_deviating[rows] & ~in_period[:, None]

    is_linear = np.array([_has_linear_scale(results) for results in monitored], dtype=bool)
    centre_values, low, high = (_revert_transform(centre + side * HOLD_Z_SCORE * std, is_linear) for side in (0, -1, 1))
    counts[np.isnan(measurements)] = 0
    return AnalyteChanges(
        keys,
        counts,
        counts >= MIN_BASELINE_SAMPLES,
        is_deviating,
        _revert_transform(measurements, is_linear).round(9),
        centre_values,
        low,
        high,
    )


def _fit_baseline(measurements: Floats, prior_std: Floats) -> tuple[Ints, Floats, Floats]:
    """Return the count, centre and predictive standard deviation of `measurements` (sites, samples, analytes)."""
    counts, centre, deviations = compute_robust_centre(measurements, prior_std)
    deviations, dof = remove_linear_trend(measurements, deviations)
    variance = estimate_shrunk_variance((deviations**2).sum(1), dof, prior_std**2, PRIOR_WEIGHT)
    return counts, centre, np.sqrt(variance * (1 + 1 / counts.clip(1)))


def _has_linear_scale(results: Results) -> bool:
    return results.key in _ABSOLUTE_STD or results.unit == PRESENCE


def _get_prior_std(results: Results) -> float:
    if results.unit == PRESENCE:
        return _PRESENCE_STD
    return (_ABSOLUTE_STD | _RELATIVE_STD).get(results.key, _DEFAULT_RELATIVE_STD)


def _transform_results(results: Results, is_indicator: Mask) -> Floats:
    """Return `results` on a variance-stabilising scale, with each non-detect at its detection limit."""
    if results.unit == PRESENCE:
        # other odours, such as diesel, do not count
        present = is_indicator if results.key == "odour" else results.values > 0
        return np.where(results.is_measured | is_indicator, present, np.nan)
    values = np.where(
        results.is_measured & ~find_impossible_values(results), results.estimate(share_of_limit=1), np.nan
    )
    if _has_linear_scale(results):
        return values
    return np.asarray(np.arcsinh(values / ARCSINH_SCALE))  # log-like, but defined at 0


def _revert_transform(measurements: Floats, is_linear: Mask) -> Floats:
    relative = np.where(is_linear, 0.0, measurements)
    return np.where(is_linear, measurements, ARCSINH_SCALE * np.sinh(relative))


@dataclass(frozen=True)
class NewIndicator:
    """A hazard `indicator` that is new at a site, and the `row` of the latest sample that showed it."""

    indicator: Finding
    row: int


def find_new_indicators(
    samples: Samples, indicators: Mapping[int, Sequence[Finding]], segments: Sequence[Segment]
) -> dict[int, list[NewIndicator]]:
    """Return the new hazard indicators active at each row. Each raises an alarm, however small the change.

    An indicator is active until a later sample is measured without it, and an inrush precursor until a remark negates
    it.
    """
    indicators_by_key: dict[str, dict[int, Finding]] = {}
    for row, row_indicators in indicators.items():
        for indicator in row_indicators:
            indicators_by_key.setdefault(indicator.values["analyte"], {})[row] = indicator
    new_indicators: dict[int, list[NewIndicator]] = {}
    for key, indicator_by_row in indicators_by_key.items():
        for segment in segments:
            for row, new_indicator in _find_alarm_rows(samples, key, segment, indicator_by_row):
                new_indicators.setdefault(row, []).append(new_indicator)
    return new_indicators


def _find_alarm_rows(
    samples: Samples, key: str, segment: Segment, indicator_by_row: Mapping[int, Finding]
) -> Iterator[tuple[int, NewIndicator]]:
    """Yield each row of `segment` at which the indicator for `key` is new.

    An indicator is not new if at least half of the baseline samples and one of the latest three showed it. The first
    sample only starts the baseline. An inrush precursor is an event, and is new even in the first sample.
    """
    baseline: list[bool] = []
    latest: deque[bool] = deque(maxlen=MIN_BASELINE_SAMPLES)
    remarks = samples.particular(REMARK)
    active: NewIndicator | None = None
    for step, row in enumerate(segment.rows.tolist()):
        indicator = indicator_by_row.get(row)
        in_period = step < segment.fixed_count
        if key != REMARK:
            is_observed = samples.results[key].qualifiers[row] not in (Qualifier.MISSING, Qualifier.UNREADABLE)
        else:
            is_observed = active is not None and has_negation(remarks[row], active.indicator.values["omens"])
        if indicator or is_observed:
            is_in_baseline = not active and 2 * sum(baseline) >= len(baseline) and any(latest)
            is_new = key == REMARK or (step > 0 and not is_in_baseline)
            active = NewIndicator(indicator, row) if indicator and is_new else None
            if in_period or (not active and len(baseline) < WINDOW_SIZE):
                baseline.append(indicator is not None)
            latest.append(indicator is not None)
        if active:
            yield row, active
        if in_period:
            active = None
