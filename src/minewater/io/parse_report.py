"""Record how each non-empty cell of a file was used, or why it was skipped.

Each table parser marks the cells that it accounts for. Unmarked cells are reported to the user, so no cell is dropped
silently.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Codes, Ints, Mask, Strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.io.formats.grid import Grid
from minewater.io.options import IGNORE
from minewater.samples.table import ColumnMapping, SkippedCells

Selection = slice | Ints | Mask | Sequence[int]
ALL = slice(None)
MAX_QUOTED_LENGTH = 60  # characters of a cell quoted in a note


class CellStatus(IntEnum):
    UNEXPLAINED = 0
    USED = 1
    HEADING = 2
    REMARK = 3
    NO_SAMPLE = 4  # limits, guidelines and statistics
    OTHER_KIND = 5  # quality-control samples and matrices other than water
    NOT_UNDERSTOOD = 6
    DETAIL = 7  # methods, laboratories and the like
    IGNORED = 8
    OTHER_SHEET = 9


@dataclass(frozen=True, eq=False)
class _SheetState:
    grid: Grid
    statuses: Codes


@dataclass(frozen=True, eq=False)
class SheetRoles:
    """The role of each cell of `grid`, such as "result", "site" or "limit". It is "" for a cell that was not used."""

    grid: Grid
    roles: Strings


@dataclass(eq=False)
class ParseReport:
    """The column mappings, notes and cell statuses collected while reading one file.

    Analytes whose heading has no unit are listed in `assumed_units`, by assumed unit, or in `remark_units`, by the
    remark that states the unit. The role of each cell is recorded only if `sheet_roles` is a list.
    A line without a heading is named by a cell's address, and `untitled_labels` maps that name to its text in a note.
    """

    columns: dict[ColumnMapping, None] = field(default_factory=dict)
    notes: list[Finding] = field(default_factory=list)
    assumed_units: dict[str, dict[str, None]] = field(default_factory=dict)
    remark_units: dict[str, dict[str, None]] = field(default_factory=dict)
    untitled_labels: dict[str, str] = field(default_factory=dict)
    sheet_roles: list[SheetRoles] | None = None
    _open_sheets: dict[str, _SheetState] = field(default_factory=dict)
    _counts: dict[CellStatus, int] = field(default_factory=dict)
    _ranges: dict[CellStatus, list[str]] = field(default_factory=dict)

    def open_sheet(self, grid: Grid) -> None:
        self._open_sheets[grid.sheet] = _SheetState(grid, np.zeros(grid.cells.shape, np.int8, order="F"))
        if self.sheet_roles is not None:
            self.sheet_roles.append(SheetRoles(grid, np.zeros(grid.cells.shape, STRING_DTYPE)))

    def mark_cells(
        self, grid: Grid, status: CellStatus, rows: Selection = ALL, columns: Selection = ALL, role: str = ""
    ) -> None:
        """Set the status of cells in `grid`, a part of an open sheet.

        `USED` overrides; otherwise the first status stays.
        """
        sheet = self._open_sheets[grid.sheet]
        rows, columns = (
            np.array([], np.int64) if isinstance(part, list) and not part else part for part in (rows, columns)
        )
        sheet_rows, sheet_columns = grid.to_sheet_indices(grid.rows[rows], grid.columns[columns])
        sheet_columns = sheet_columns[sheet_columns >= 0]  # a column added by a table parser is not in the sheet
        if not len(sheet_rows) or not len(sheet_columns):
            return
        row_indices = _find_row_indices(sheet.grid.rows, sheet_rows)
        for column in np.searchsorted(sheet.grid.columns, sheet_columns).tolist():
            statuses = sheet.statuses[:, column]
            if self.sheet_roles is not None and role:
                roles = self.sheet_roles[-1].roles[:, column]
                is_replaced = (
                    (statuses[row_indices] == CellStatus.UNEXPLAINED)
                    | (status == CellStatus.USED)
                    | (roles[row_indices] == "heading")
                )
                roles[row_indices[is_replaced]] = role
            if status == CellStatus.USED:
                statuses[row_indices] = status
            else:
                is_unexplained = statuses[row_indices] == CellStatus.UNEXPLAINED
                statuses[row_indices[is_unexplained]] = status

    def close_sheet(self, grid: Grid) -> None:
        """Record the count and ranges of the unused cells of `grid`, by status."""
        statuses = self._open_sheets.pop(grid.sheet).statuses
        runs_by_status: dict[CellStatus, list[tuple[int, list[tuple[int, int]]]]] = {}
        for column in range(statuses.shape[1]):
            unused_rows = np.flatnonzero(statuses[:, column] != CellStatus.USED)
            unused_rows = unused_rows[np.strings.strip(grid.cells[unused_rows, column]) != ""]
            used_counts = np.cumsum(statuses[:, column] == CellStatus.USED)
            for code in np.unique(statuses[unused_rows, column]).tolist():
                indices = np.flatnonzero(statuses[unused_rows, column] == code)
                self._counts[CellStatus(code)] = self._counts.get(CellStatus(code), 0) + len(indices)
                runs_by_status.setdefault(CellStatus(code), []).append(
                    (column, _find_runs(unused_rows[indices], indices + used_counts[unused_rows[indices]]))
                )
        for status, runs_by_column in runs_by_status.items():
            self._ranges.setdefault(status, []).extend(_format_ranges(grid, runs_by_column))

    def list_skipped_cells(self) -> tuple[SkippedCells, ...]:
        return tuple(
            SkippedCells(status.name.lower(), count, tuple(self._ranges[status][:MAX_LISTED_ITEMS]))
            for status, count in sorted(self._counts.items())
        )

    def report_unexplained_cells(self) -> list[Finding]:
        if CellStatus.UNEXPLAINED not in self._counts:
            return []
        cells = self._ranges[CellStatus.UNEXPLAINED][:MAX_LISTED_ITEMS]
        return [make_finding("read.unexplained", count=self._counts[CellStatus.UNEXPLAINED], cells=cells)]

    def record_column(self, heading: str, meaning: str, unit: str = "", parts: Sequence[str] = ()) -> None:
        self.columns[ColumnMapping(heading, meaning, unit, tuple(dict.fromkeys(filter(None, parts))))] = None

    def report_skipped(self, labels: Sequence[str]) -> None:
        """Add a note that the lines or tables with these `labels` are not samples."""
        if labels:
            quoted_labels = [label[:MAX_QUOTED_LENGTH] for label in labels[:MAX_LISTED_ITEMS]]
            self.notes.append(make_finding("read.rows_skipped", labels=quoted_labels))

    def quote_untitled_line(self, name: str, cells: Strings) -> None:
        """Record the first text in `cells`, which identifies the line `name` in a note."""
        text = next(filter(None, cells), "")
        self.untitled_labels[name] = f"{name} “{text[:MAX_QUOTED_LENGTH]}”"

    def report_cells(
        self, code: str, mask: Mask, cells: Strings, get_address: Callable[[int], str], **values: object
    ) -> None:
        """Add a note `code` that quotes the `cells` selected by `mask`, if there are any."""
        if len(rows := np.flatnonzero(mask)):
            quoted_cells = [
                f"{get_address(row)} “{cells[row][:MAX_QUOTED_LENGTH]}”" for row in rows[:MAX_LISTED_ITEMS].tolist()
            ]
            self.notes.append(make_finding(code, count=len(rows), cells=quoted_cells, **values))


def _find_row_indices(rows: Ints, selected_rows: Ints) -> Ints:
    """Return the indices of `selected_rows` in the sorted `rows`. A contiguous run needs only one search."""
    start = int(np.searchsorted(rows, selected_rows[0]))
    end = start + len(selected_rows)
    if np.array_equal(rows[start:end], selected_rows):
        return np.arange(start, end)
    return np.searchsorted(rows, selected_rows)


def _find_runs(rows: Ints, ranks: Ints) -> list[tuple[int, int]]:
    """Return the first and last row of each run of consecutive `ranks`. Empty cells have no rank, so end no run."""
    breaks = np.flatnonzero(np.diff(ranks) > 1)[:MAX_LISTED_ITEMS]
    first_rows = rows[np.r_[0, breaks + 1]]
    last_rows = rows[np.r_[breaks, len(rows) - 1]]
    return list(zip(first_rows.tolist(), last_rows.tolist(), strict=True))[:MAX_LISTED_ITEMS]


def _format_ranges(grid: Grid, runs_by_column: list[tuple[int, list[tuple[int, int]]]]) -> list[str]:
    """Return ranges such as C2:D9, joining runs that cover the same rows in adjacent columns."""
    runs = sorted((first, last, column) for column, column_runs in runs_by_column for first, last in column_runs)
    ranges = []

    def get_range_key(numbered_run: tuple[int, tuple[int, int, int]]) -> tuple[int, int, int]:
        number, (first, last, column) = numbered_run
        return first, last, column - number  # constant across adjacent columns

    for (first, last, _), members in groupby(enumerate(runs), key=get_range_key):
        columns = [column for _, (_, _, column) in members]
        start = grid.get_address(first, columns[0])
        end = grid.get_address(last, columns[-1])
        ranges.append(start if start == end else f"{start}:{end.rpartition('!')[2]}")
        if len(ranges) == MAX_LISTED_ITEMS:
            break
    return ranges


def get_cell_status(meaning: str) -> CellStatus:
    """Return the status of the cells in a column with this `meaning`."""
    return {"": CellStatus.NOT_UNDERSTOOD, IGNORE: CellStatus.IGNORED, "detail": CellStatus.DETAIL}.get(
        meaning, CellStatus.USED
    )
