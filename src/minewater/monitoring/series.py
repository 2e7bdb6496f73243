"""Sort each site's samples chronologically, and report those whose position had to be inferred."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Dates, Floats, Ints, Mask, Strings, factorize_strings, split_rows_by_group
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.monitoring.sites import find_sampling_points, group_similar_names
from minewater.samples.readings import flag_gauge_readings
from minewater.samples.table import Samples

UNPARSED_DATE_CODES = ("read.invalid_dates", "read.ambiguous_dates")
MAX_DESCENT_FRACTION = 0.25  # of the date differences between consecutive rows
_LAST_NUMBER = re.compile(r"(?<![\d#])(\d{1,9})$")
MIN_SERIAL_NUMBERS = 3
MIN_DATES_IN_ORDER = 3  # excluding the date with the suspect year
MAX_MARGIN = np.timedelta64(120, "D")


@dataclass(frozen=True, eq=False)
class Series:
    """One site's rows, oldest first. An undated sample has a neighbour's timestamp, or NaT if all are undated."""

    site: str
    rows: Ints
    timestamps: Dates

    @property
    def has_dates(self) -> bool:
        return not np.isnat(self.timestamps[0])

    @property
    def elapsed_days(self) -> Floats:
        return np.asarray((self.timestamps - self.timestamps[0]) / np.timedelta64(1, "D"))

    def truncate_after(self, is_selected: Mask) -> Series:
        """Return the series up to and including its last sample in the mask `is_selected`."""
        count = np.flatnonzero(is_selected[self.rows])[-1] + 1
        return Series(self.site, self.rows[:count], self.timestamps[:count])

    def select_rows(self, rows: Ints) -> Series:
        """Return the series restricted to the ascending `rows`, and renumbered by position in `rows`."""
        indices = np.searchsorted(rows, self.rows).clip(None, len(rows) - 1)
        is_selected = rows[indices] == self.rows
        return Series(self.site, indices[is_selected], self.timestamps[is_selected])


@dataclass(frozen=True, eq=False)
class SiteGrouping:
    """Samples grouped into one series per sampling point. `sites` has each sample's point, or "" if it has none.

    `in_file_order` has, in row order, the sites where a few dates are out of order and may be entry errors.
    `alternatives` has another plausible order for some sites, each with its assumption.
    """

    sites: Strings
    series: tuple[Series, ...]
    in_file_order: tuple[Series, ...]
    alternatives: tuple[tuple[Series, Finding], ...]
    notes: tuple[Finding, ...]


def group_by_site(samples: Samples) -> SiteGrouping:
    """Return the chronological series of each site in `samples`, with notes on inferred sites and orders."""
    sites, notes = find_sampling_points(samples)
    names, site_of_row = factorize_strings(sites)
    groups = {name: rows for name, rows in zip(names, split_rows_by_group(site_of_row), strict=True) if name}
    tables_by_site = {name: _split_by_table(samples, rows) for name, rows in groups.items()}
    direction_votes: Counter[int] = Counter()
    for tables in tables_by_site.values():
        direction_votes.update({table: _infer_date_direction(samples.dates[rows]) for table, rows in tables.items()})
    all_series = []
    in_file_order = []
    alternatives = []
    is_date_inferred = np.zeros(len(samples), dtype=bool)
    unordered: dict[str, list[str]] = {}
    for name, tables in tables_by_site.items():
        parts = []
        for table, rows in tables.items():
            direction = _infer_date_direction(samples.dates[rows]) or _infer_id_direction(samples.ids[rows])
            direction = direction or (-1 if direction_votes[table] < 0 else 1)
            parts.append(rows[::direction])
        table_rows = np.concatenate(parts)
        dates = samples.dates[table_rows]
        series = _merge_series([sort_by_date(name, rows, samples.dates[rows]) for rows in parts])
        all_series.append(series)
        if series.has_dates:
            is_date_inferred[table_rows] = np.isnat(dates)
        if not _compute_step_signs(dates).any() and len(table_rows) > 1:
            unordered.setdefault("series.read_upward" if direction < 0 else "series.file_order", []).append(name)
        elif _is_nearly_sorted(dates):
            in_file_order.append(Series(name, table_rows, dates))
        appended_row = int(parts[-1][0]) if direction < 0 else None
        if alternative := _find_alternative_order(samples, series, table_rows, appended_row):
            alternatives.append(alternative)

    def add_row_note(code: str, rows: Mask) -> None:
        if rows.any():
            notes.append(
                make_finding(code, count=int(rows.sum()), samples=samples.names[rows][:MAX_LISTED_ITEMS].tolist())
            )

    if all_series:
        add_row_note("series.no_site", (sites == "") & ~flag_gauge_readings(samples, ("rainfall",)))
    add_row_note("series.no_date", is_date_inferred)
    if in_file_order:
        notes.append(
            make_finding("series.out_of_order", sites=[series.site for series in in_file_order[:MAX_LISTED_ITEMS]])
        )
    notes += [make_finding(code, sites=site_names[:MAX_LISTED_ITEMS]) for code, site_names in unordered.items()]
    if similar_names := group_similar_names(names):
        notes.append(make_finding("series.sites_alike", pairs=similar_names[:MAX_LISTED_ITEMS]))
    return SiteGrouping(sites, tuple(all_series), tuple(in_file_order), tuple(alternatives), tuple(notes))


def _split_by_table(samples: Samples, rows: Ints) -> dict[int, Ints]:
    """Return `rows` grouped by the index of their table, each group in table order."""
    if samples.entry_order is None:
        return {0: rows}
    rows_by_table: dict[int, list[int]] = {}
    for (table, _), row in sorted(zip(samples.entry_order[rows].tolist(), rows.tolist(), strict=True)):
        rows_by_table.setdefault(table, []).append(row)
    return {table: np.array(table_rows) for table, table_rows in rows_by_table.items()}


def _merge_series(parts: Sequence[Series]) -> Series:
    """Merge one site's `parts`, which are in entry order, into chronological order.

    An undated part follows everything entered before it, and equal dates keep the entry order.
    """
    if len(parts) == 1:
        return parts[0]
    timestamps = np.concatenate([part.timestamps for part in parts])
    latest_entered = np.fmax.accumulate(timestamps)
    latest_entered[np.isnat(latest_entered)] = np.fmin.reduce(timestamps)
    timestamps = np.where(np.isnat(timestamps), latest_entered, timestamps)
    order = np.argsort(timestamps, kind="stable")
    return Series(parts[0].site, np.concatenate([part.rows for part in parts])[order], timestamps[order])


def _find_alternative_order(
    samples: Samples, series: Series, table_rows: Ints, appended_row: int | None
) -> tuple[Series, Finding] | None:
    """Return another plausible order of `series` with its assumption, or None.

    `table_rows` has its rows in table order, oldest first. `appended_row` is the last row of a newest-first table.
    """
    if correction := _correct_year(samples.dates[table_rows]):
        index, dates = correction
        values = {"site": series.site, "sample": samples.title(table_rows[index]), "year": str(dates[index])[:4]}
        return sort_by_date(series.site, table_rows, dates), make_finding("watch.year_corrected", **values)
    if appended_row is not None and (reordered := _move_to_end(series, appended_row, samples.dates)):
        return reordered, make_finding("watch.taken_as_latest", site=series.site, sample=samples.title(appended_row))
    return None


def _move_to_end(series: Series, row: int, dates: Dates) -> Series | None:
    """Return `series` with `row` as its latest sample, if `row` has no date or the latest one, and otherwise None.

    A new sample is often appended to a table although that table has its newest sample on top.
    """
    if not series.has_dates or dates[row] < series.timestamps[-1] or series.rows[-1] == row:
        return None
    others = series.rows != row
    return Series(
        series.site, np.append(series.rows[others], row), np.append(series.timestamps[others], series.timestamps[-1])
    )


def _correct_year(dates: Dates) -> tuple[int, Dates] | None:
    """Return the index of the one date that breaks the order, and `dates` with the year that puts it in order.

    A first or last date must then lie within twice the longest interval of the others. With no such year, return None.
    """
    indices = np.flatnonzero(~np.isnat(dates))
    descents = np.flatnonzero(_compute_step_signs(dates) < 0)
    if len(descents) != 1 or len(indices) <= MIN_DATES_IN_ORDER:
        return None
    for position in (descents[0] + 1, descents[0]):
        others = np.delete(dates[indices], position)
        if (_compute_step_signs(others) < 0).any():
            continue
        margin = min(2 * np.diff(others).max(), MAX_MARGIN)
        earliest, latest = np.r_[others[0] - margin, others, others[-1] + margin][position : position + 2]
        suspect = dates[indices[position]]
        month = suspect.astype("datetime64[M]")
        for neighbour in (earliest, latest):
            years = neighbour.astype("datetime64[Y]") - suspect.astype("datetime64[Y]")
            shifted = month + years + (suspect - month)
            if earliest <= shifted <= latest:
                index = int(indices[position])
                return index, np.where(np.arange(len(dates)) == index, shifted, dates)
    return None


def has_unparsed_dates(samples: Samples) -> bool:
    return any(note.code in UNPARSED_DATE_CODES for note in samples.notes)


def sort_by_date(site: str, rows: Ints, dates: Dates) -> Series:
    """Return the series of `rows`, stably sorted by `dates`. An undated sample follows the preceding row.

    If `dates` are not ascending, undated samples come last, so that they are compared with all the others.
    """
    is_dated = ~np.isnat(dates)
    if not is_dated.any():
        return Series(site, rows, dates)
    if (_compute_step_signs(dates) < 0).any():
        timestamps = np.where(is_dated, dates, dates[is_dated].max())
        order = np.lexsort((~is_dated, timestamps))
        return Series(site, rows[order], timestamps[order])
    last_dated = np.maximum.accumulate(np.where(is_dated, np.arange(len(rows)), is_dated.argmax()))
    return Series(site, rows, dates[last_dated])


def _compute_step_signs(dates: Dates) -> Ints:
    """Return the sign of the difference between consecutive `dates`, ignoring NaT."""
    return np.asarray(np.sign(np.diff(dates[~np.isnat(dates)]).astype(np.int64)))


def _infer_date_direction(dates: Dates) -> int:
    """Return 1 if `dates` mostly ascend, -1 if they mostly descend, and 0 if none differ."""
    steps = _compute_step_signs(dates)
    if not steps.any():
        return 0
    return -1 if steps.sum() < 0 else 1


def _infer_id_direction(ids: Strings) -> int:
    """Return 1 or -1 if `ids` end in ascending or descending serial numbers (Y1, Y2, Y3), and otherwise 0."""
    matches = [_LAST_NUMBER.search(name) for name in ids.tolist()]
    numbers = [int(match[1]) for match in matches if match]
    if len(numbers) < max(len(ids), MIN_SERIAL_NUMBERS):
        return 0
    signs = set(np.sign(np.diff(numbers)).tolist())
    return int(signs.pop()) if len(signs) == 1 else 0


def _is_nearly_sorted(dates: Dates) -> bool:
    """Return whether only a few `dates` are out of order. An entry error could then misplace the newest sample."""
    steps = _compute_step_signs(dates)
    return bool(0 < (steps < 0).sum() <= MAX_DESCENT_FRACTION * len(steps))
