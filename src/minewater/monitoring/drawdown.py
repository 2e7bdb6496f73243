"""The two tests that link flow and head: a rise in a face's flow, and a drawdown in a borehole at the same time.

Times are in days and heads in metres. Each test of a reading uses no later reading.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask

# The reference readings: at most 13, spread over the last 90 days, or else the last 6 within 400 days.
REFERENCE_DAYS = 90
MAX_REFERENCE_DAYS = 400
MIN_REFERENCE_COUNT = 6
MAX_REFERENCE_COUNT = 13
PRIOR_WEIGHT = 3  # in readings
MEDIAN_ABSOLUTE_DEVIATION = 0.6745  # of a normal distribution, in standard deviations

FLOW_OFFSET = 1.0  # m³/h, added before taking logarithms, so that a rise from 0.1 to 0.3 m³/h is not large
FLOW_PRIOR_STD = 0.1  # of the logarithm
FLOW_Z_SCORE = 3.5
MIN_LOG_RISE = math.log(1.3)

MAX_LEAD_DAYS = 7  # by which a drawdown may precede the last normal flow
MAX_LAG_DAYS = 35  # by which it may follow a rise; this covers a borehole that is read monthly
MIN_TREND_READINGS = 3
HEAD_PRIOR_STD = 0.15  # m, of the difference between consecutive readings
TREND_PRIOR_STD = 0.1  # m/day, for a borehole with too few readings to fit a trend
WINSOR_LIMIT = 3.0  # standard deviations
HEAD_Z_SCORE = 4.0
MIN_DRAWDOWN = 0.5  # m


@dataclass(eq=False)
class FlowRise:
    """A rise in flow, as indices of readings: `start` is the last normal one, and `onset` the first significant one.

    `end` is the first reading back at `baseline` (m³/h), or the reading count. `peaks` are `onset` and each
    further rise. The rise ends when the logarithm of the flow is at most `hold_level`.
    """

    start: int
    onset: int
    end: int
    baseline: float
    hold_level: float
    peaks: list[int] = field(default_factory=list)


def select_reference(days: Sequence[float], end: int) -> range:
    """Return the indices of the reference readings among the first `end` of the ascending `days`."""
    latest = days[end - 1]
    first = min(bisect_left(days, latest - REFERENCE_DAYS), max(end - MIN_REFERENCE_COUNT, 0))
    first = max(first, bisect_left(days, latest - MAX_REFERENCE_DAYS))
    return range(end - 1, first - 1, -math.ceil((end - first) / MAX_REFERENCE_COUNT))[::-1]


def find_flow_rises(days: Floats, flows: Floats, fixed_count: int = 0) -> list[FlowRise]:
    """Return the rises of `flows` above the median of their reference readings. The first `fixed_count` are normal."""
    logs = np.log(flows.clip(0) + FLOW_OFFSET).tolist()
    day_list = days.tolist()
    rises: list[FlowRise] = []
    active: list[FlowRise] = []
    for index in range(max(fixed_count, 1), len(logs)):
        for rise in active:
            # One reading far below the flow before the rise is more likely a data-entry error than a recovery.
            is_far_below = logs[index] < math.log(rise.baseline + FLOW_OFFSET) - MIN_LOG_RISE
            if logs[index] <= rise.hold_level and not (is_far_below and logs[index - 1] > rise.hold_level):
                rise.end = index
        active = [rise for rise in active if rise.end > index]
        if active and logs[index] < logs[active[-1].peaks[-1]] + MIN_LOG_RISE:
            continue
        reference = [logs[position] for position in select_reference(day_list, index)]
        centre = median(reference)
        if logs[index] < centre + MIN_LOG_RISE:
            continue
        std = _estimate_flow_std(reference)
        threshold = max(MIN_LOG_RISE, FLOW_Z_SCORE * std * math.sqrt(1 + 1 / len(reference)))
        if logs[index] < centre + threshold:
            continue
        start = next(position for position in range(index - 1, -1, -1) if logs[position] <= centre + std)
        if not active or start >= active[-1].onset:
            active.append(FlowRise(start, index, len(logs), math.exp(centre) - FLOW_OFFSET, centre + threshold / 2))
            rises.append(active[-1])
        active[-1].peaks.append(index)
    return rises


def _estimate_flow_std(logs: Sequence[float]) -> float:
    """Return the standard deviation of `logs` from their successive differences, which a trend hardly inflates."""
    differences = np.array([second - first for first, second in pairwise(logs)])
    return _estimate_robust_std(differences / math.sqrt(2), FLOW_PRIOR_STD)


def _estimate_robust_std(deviations: Floats, prior_std: float) -> float:
    """Return the winsorised root mean square of `deviations`, shrunk toward `prior_std`."""
    if not len(deviations):
        return prior_std
    limit = WINSOR_LIMIT * max(median(np.abs(deviations).tolist()) / MEDIAN_ABSOLUTE_DEVIATION, prior_std)
    sum_of_squares = float((deviations.clip(-limit, limit) ** 2).sum())
    return math.sqrt((sum_of_squares + PRIOR_WEIGHT * prior_std**2) / (len(deviations) + PRIOR_WEIGHT))


@dataclass(frozen=True, eq=False)
class HeadReference:
    """A borehole's head before a rise in flow, fitted to `indices`: `level` on `day`, and its `slope` in m/day.

    `step_std` is the standard deviation of the detrended change over `interval` days. It is None with too few readings.
    """

    indices: Ints
    day: float
    level: float
    slope: float
    step_std: float | None
    interval: float
    span: float

    def predict_head(self, days: Floats) -> Floats:
        """Continue a decline, but not a rise: a head that merely stops rising has not been drawn down."""
        return self.level + min(self.slope, 0) * (days - self.day)

    def predict_std(self, days: Floats) -> Floats:
        """Return the error of a random walk whose drift was estimated over `span` days."""
        horizon = days - self.day
        if self.step_std is None:
            return np.asarray(np.hypot(HEAD_PRIOR_STD, TREND_PRIOR_STD * horizon))
        return np.asarray(self.step_std * np.sqrt((horizon / self.interval).clip(1) * (1 + horizon / self.span)))


def fit_head_reference(days: Floats, heads: Floats, start_day: float, onset_day: float) -> HeadReference | None:
    """Return the reference for a rise in flow between `start_day` and `onset_day`, or None with no earlier reading."""
    end = int(np.searchsorted(days, start_day - MAX_LEAD_DAYS, "right"))
    if end < MIN_TREND_READINGS:
        end = int(min(np.searchsorted(days, start_day, "right"), np.searchsorted(days, onset_day)))
    if not end or days[end - 1] < start_day - MAX_REFERENCE_DAYS:
        return None
    indices = np.array(select_reference(days[:end].tolist(), end))
    indices = indices[np.r_[np.diff(days[indices]) > 0, True]]
    times, levels = days[indices], heads[indices]
    if len(indices) < MIN_TREND_READINGS:
        return HeadReference(indices, times[-1], levels[-1], 0.0, None, 0.0, 0.0)
    first, second = np.triu_indices(len(indices), 1)
    slope = float(np.median((levels[second] - levels[first]) / (times[second] - times[first])))  # Theil-Sen
    detrended = levels - slope * (times - times[-1])
    intervals = np.diff(times)
    interval = float(np.median(intervals))
    step_std = _estimate_robust_std(np.diff(detrended) / np.sqrt((intervals / interval).clip(1)), HEAD_PRIOR_STD)
    # After the peak of a rising limb, the extrapolated level would exceed every reading.
    level = min(np.median(detrended[-MIN_TREND_READINGS:]), levels[-MIN_TREND_READINGS:].max())
    return HeadReference(indices, times[-1], float(level), slope, step_std, interval, times[-1] - times[0])


@dataclass(frozen=True, eq=False)
class Drawdowns:
    """The test of each reading after the reference, from index `first`. `values` is expected minus actual head."""

    first: int
    values: Floats
    is_in_window: Mask
    is_drawn_down: Mask
    is_suspect: Mask


def detect_drawdowns(
    days: Floats, heads: Floats, reference: HeadReference, peak_days: Floats, borehole_count: int, resolution: Floats
) -> Drawdowns:
    """Test the readings after `reference` for a drawdown at the time of the rises in flow on `peak_days`.

    The threshold grows with `borehole_count`, to correct for multiple comparisons. `resolution` is the step of the
    gauge's scale at each reading, in metres. A drawdown lasts until the head has recovered by half. One reading
    that overshoots the earlier head by more than the drawdown is a suspected data-entry error, and does not end it.
    """
    first = int(reference.indices[-1]) + 1
    days, heads = days[first:], heads[first:]
    latest_peak = peak_days[(np.searchsorted(peak_days, days, "right") - 1).clip(0)]
    window_days = np.minimum(days, latest_peak + MAX_LAG_DAYS)
    is_in_window = window_days == days
    drawdowns = reference.predict_head(window_days) - heads
    std = np.sqrt(reference.predict_std(window_days) ** 2 + resolution[first:] ** 2 / 6)  # two rounding errors
    thresholds = ((HEAD_Z_SCORE + math.log(borehole_count) / 2) * std).clip(MIN_DRAWDOWN)
    is_significant = is_in_window & (drawdowns > thresholds)
    is_drawn_down = np.zeros(len(days), dtype=bool)
    is_suspect = np.zeros(len(days), dtype=bool)
    hold_threshold = math.inf
    for index in range(int(is_significant.argmax()), len(days)) if is_significant.any() else ():
        if is_significant[index]:
            hold_threshold = min(hold_threshold, drawdowns[index] / 2)
        is_drawn_down[index] = is_significant[index] or drawdowns[index] > hold_threshold
        if index and is_drawn_down[index - 1] and -drawdowns[index] > drawdowns[index - 1] > 0:
            is_drawn_down[index] = is_suspect[index] = True
        if not is_drawn_down[index]:
            hold_threshold = math.inf
    return Drawdowns(first, drawdowns, is_in_window, is_drawn_down, is_suspect)


def infer_resolution(values: Floats, steps: Sequence[float]) -> Floats:
    """Return, for each of `values`, the largest of `steps` that divides it and every earlier value, or else 0."""
    quotients = values[:, None] / np.array(steps)
    divides_all = np.logical_and.accumulate(np.abs(quotients - quotients.round()) < 1e-6)
    return np.asarray((divides_all * np.array(steps)).max(1))
