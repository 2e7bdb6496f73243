"""Select the samples of each baseline: user-defined periods, and initial and rolling windows.

Sites are processed in batches, and the first axis of each buffer is the site.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Floats, Ints, Mask
from minewater.core.diagnostics import MAX_LISTED_ITEMS, InputError
from minewater.core.schema import stored_record
from minewater.io.parsing.dates import get_period_end, parse_dates
from minewater.io.parsing.normalization import make_label_key
from minewater.monitoring.series import Series
from minewater.monitoring.sites import find_sites
from minewater.samples.table import Samples

MIN_BASELINE_SAMPLES = 3
WINDOW_SIZE = 12
BASELINE_LAG = 3  # the newest samples are excluded, so that the baseline does not follow a drift
BATCH_SIZE = 128
MAX_PERIOD_SAMPLES = 500


@dataclass(frozen=True, eq=False)
class Segment:
    """Rows of one site that share a baseline, oldest first. The first `fixed_count` are a user-defined period."""

    rows: Ints
    fixed_count: int = 0


def iter_batches(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Yield `segments` in batches of similar length, longest first."""
    by_length = sorted(segments, key=lambda segment: -len(segment.rows))
    for start in range(0, len(segments), BATCH_SIZE):
        yield by_length[start : start + BATCH_SIZE]


def iter_steps(batch: Sequence[Segment]) -> Iterator[tuple[Ints, Mask]]:
    """Yield, for each time step, the row of every unfinished segment and a mask of those in a fixed period."""
    table = np.full((len(batch[0].rows), len(batch)), -1)
    for column, segment in enumerate(batch):
        table[: len(segment.rows), column] = segment.rows
    fixed_counts = np.array([segment.fixed_count for segment in batch])
    for step, step_rows in enumerate(table):
        rows = step_rows[step_rows >= 0]
        yield rows, step < fixed_counts[: len(rows)]


class InitialWindow:
    """Each site's first measurements that raised no alarm. A full window is never overwritten."""

    def __init__(self, batch: Sequence[Segment], column_count: int) -> None:
        self.is_fixed = np.array([segment.fixed_count > 0 for segment in batch])
        self.capacity = np.array([segment.fixed_count or WINDOW_SIZE for segment in batch])
        self.measurements = np.full((len(batch), self.capacity.max(), column_count), np.nan)
        self.accepted_counts = np.zeros((len(batch), column_count), dtype=np.int64)

    def add_measurements(self, measurements: Floats, is_normal: Mask, in_period: Mask) -> None:
        """Append the `measurements` that raised no alarm. `is_normal` has shape (sites,) or (sites, columns).

        A fixed period accepts all of its own measurements and no others. A column with too few measurements in the
        period is filled afterwards, as if there were no period.
        """
        count = len(measurements)
        stored_counts = np.count_nonzero(~np.isnan(self.measurements[:count]), axis=1)
        is_closed = self.is_fixed[:count, None] & (stored_counts >= MIN_BASELINE_SAMPLES)
        is_accepted = ~np.isnan(measurements) & (in_period[:, None] | (is_normal.reshape(count, -1) & ~is_closed))
        sites, columns = np.nonzero(is_accepted & (self.accepted_counts[:count] < self.capacity[:count, None]))
        self.measurements[sites, self.accepted_counts[sites, columns], columns] = measurements[sites, columns]
        self.accepted_counts[:count][is_accepted] += 1

    def discard_measurement(self, site: int, index: int) -> None:
        """Remove measurement `index` of `site`, so that a later one can replace it."""
        measurements = self.measurements[site]
        self.accepted_counts[site, ~np.isnan(measurements[index])] -= 1
        measurements[index:-1] = measurements[index + 1 :]
        measurements[-1] = np.nan

    def get_measurements(self, site_count: int) -> Floats:
        """Return the baseline measurements of the first `site_count` sites: (sites, samples, columns), NaN-padded."""
        accepted_counts = self.accepted_counts[:site_count]
        usable_counts = np.maximum(accepted_counts - BASELINE_LAG, np.minimum(accepted_counts, MIN_BASELINE_SAMPLES))
        usable_counts = np.where(self.is_fixed[:site_count, None], accepted_counts, usable_counts)
        position = np.arange(self.measurements.shape[1])[:, None]
        return np.where(position < usable_counts[:, None, :], self.measurements[:site_count], np.nan)


class RollingWindow:
    """Each site's latest `WINDOW_SIZE` measurements, newest last."""

    def __init__(self, site_count: int, column_count: int) -> None:
        self.measurements = np.full((site_count, WINDOW_SIZE, column_count), np.nan)

    def add_measurements(self, measurements: Floats, is_accepted: Mask) -> None:
        sites = np.flatnonzero(is_accepted)
        self.measurements[sites] = np.concatenate([self.measurements[sites, 1:], measurements[sites, None]], axis=1)

    def discard_measurement(self, site: int, measurement: Floats) -> None:
        """Set to NaN the samples of `site` whose measured columns all equal those of `measurement`.

        `InitialWindow` fills a sample's unmeasured columns from later samples, so those columns are not compared.
        """
        stored = self.measurements[site]
        stored[(np.isclose(stored, measurement) | np.isnan(stored)).all(1)] = np.nan

    def get_measurements(self, site_count: int) -> Floats:
        return self.measurements[:site_count]


@stored_record()
@dataclass(frozen=True)
class BaselinePeriod:
    """A user-defined baseline period. `start` and `end` are inclusive, and each is a date or a sample id.

    An empty `site` means every site, and an empty `start` the site's first sample. With an empty `end`, the baseline
    is re-estimated from `start`. The period of a site applies to each of its stages that has no period of its own.
    """

    start: str = ""
    end: str = ""
    site: str = ""

    def __str__(self) -> str:
        return f"{self.site}={self.start}..{self.end}".removeprefix("=")


def split_into_segments(
    samples: Samples, all_series: Sequence[Series], periods: Sequence[BaselinePeriod]
) -> list[Segment]:
    """Split each series at the start of its period, so that no sample is compared with later samples."""
    if periods:
        sites, _ = find_sites(samples)
        names = (name for series in all_series for name in (series.site, sites[series.rows[0]]) if name)
        _validate_periods(periods, list(dict.fromkeys(names)))
    segments = []
    for series, period in zip(all_series, find_periods(samples, all_series, periods), strict=True):
        if period is None:
            segments.append(Segment(series.rows))
            continue
        start, fixed_count = locate_period(samples, series, period)
        if start > 0:
            segments.append(Segment(series.rows[:start]))
        segments.append(Segment(series.rows[start:], fixed_count))
    return segments


def find_periods(
    samples: Samples, all_series: Sequence[Series], periods: Sequence[BaselinePeriod]
) -> list[BaselinePeriod | None]:
    """Return the period of each series: that of its sampling point, else of its site, else of every site, or None."""
    if not periods:
        return [None] * len(all_series)
    sites, _ = find_sites(samples)
    by_site = {make_label_key(period.site): period for period in periods}
    return [
        by_site.get(make_label_key(series.site))
        or by_site.get(make_label_key(sites[series.rows[0]]))
        or by_site.get("")
        for series in all_series
    ]


def _validate_periods(periods: Sequence[BaselinePeriod], sites: list[str]) -> None:
    site_keys = set(map(make_label_key, sites))
    by_site: dict[str, BaselinePeriod] = {}
    for period in periods:
        key = make_label_key(period.site)
        if not period.start and not period.end:
            raise InputError("error.period_form", given=str(period))
        if key and key not in site_keys:
            raise InputError("error.no_site", name=period.site, sites=sites[:MAX_LISTED_ITEMS])
        if key in by_site:
            raise InputError("error.two_periods", first=str(by_site[key]), second=str(period))
        by_site[key] = period
    if not sites:
        raise InputError("error.period_without_sites")


def locate_period(samples: Samples, series: Series, period: BaselinePeriod) -> tuple[int, int]:
    """Return the index in `series` at which `period` starts, and its sample count (0 if it has no end)."""
    in_period = np.ones(len(series.rows), dtype=bool)
    if period.start:
        in_period &= _mask_by_bound(samples, series, period.start, after=True)
    if period.end:
        in_period &= _mask_by_bound(samples, series, period.end, after=False)
    count = int(in_period.sum())
    min_count = MIN_BASELINE_SAMPLES if period.end else 1
    if count < min_count:
        raise InputError("error.period_short", period=str(period), site=series.site, count=count, least=min_count)
    if period.end and count > MAX_PERIOD_SAMPLES:
        raise InputError("error.period_long", period=str(period), site=series.site, limit=MAX_PERIOD_SAMPLES)
    return int(in_period.argmax()), count if period.end else 0


def _mask_by_bound(samples: Samples, series: Series, bound: str, after: bool) -> Mask:
    """Return a mask of the samples at or after `bound`, a sample id or a date; at or before it if not `after`."""
    positions = np.arange(len(series.rows))
    id_positions = positions[samples.ids[series.rows] == bound]
    if len(id_positions) == 1:
        return np.asarray(positions >= id_positions if after else positions <= id_positions)
    [timestamp], _, _ = parse_dates(np.array([bound], STRING_DTYPE), None)
    if np.isnat(timestamp) or not series.has_dates:
        raise InputError("error.period_end", given=bound, site=series.site)
    return np.asarray(
        series.timestamps >= timestamp if after else series.timestamps <= get_period_end(bound, timestamp)
    )
