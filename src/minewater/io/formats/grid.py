"""Sheets as arrays of text with their original cell addresses, and the limits on their size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Ints, Mask, Strings, get_first_code_points
from minewater.core.diagnostics import InputError

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
DITTO_MARKS = ("同上", "同前", "同左", "〃", "″", '"', "''", "ditto", "Ditto")
MAX_SPARSE_CELLS = 2_000_000  # an area that is accepted however few cells are filled
MAX_AREA_PER_FILLED_CELL = 200


@dataclass(frozen=True, eq=False)
class Grid:
    """A table of text. `rows` and `columns` are the zero-based positions of `cells` in the sheet.

    `delimiter` is "" for a workbook. `row_lengths` counts the fields in each row of a text file. `tab_name` is the
    sheet's name. `sheet` is the prefix of cell addresses: the same name, or "" if the workbook has only one sheet.

    `is_document_table` marks a table of a Word or PDF file. Its caption and any header inherited from an earlier table
    have negative `rows`, so that the table's own first row is row 1 in addresses. `uses_1904_dates` marks a workbook
    whose date serial numbers count from 1904-01-01; cells with a date format are already converted.
    """

    cells: Strings
    rows: Ints
    columns: Ints
    sheet: str = ""
    delimiter: str = ""
    row_lengths: Ints | None = None
    is_transposed: bool = False
    tab_name: str = ""
    is_document_table: bool = False
    uses_1904_dates: bool = False

    def select_rows(self, rows: slice | Mask | Ints) -> Grid:
        row_lengths = None if self.row_lengths is None else self.row_lengths[rows]
        return replace(self, cells=self.cells[rows], rows=self.rows[rows], row_lengths=row_lengths)

    def drop_blank_rows(self) -> Grid:
        blank_rows = np.arange(len(self.cells))
        for column in self.cells.T:
            blank_rows = blank_rows[np.strings.strip(column[blank_rows]) == ""]
        return self.select_rows(~np.isin(np.arange(len(self.cells)), blank_rows)) if len(blank_rows) else self

    def get_row(self, index: int) -> list[str]:
        return [cell.strip() for cell in self.cells[index].tolist()]

    def get_labels(self, column: int | None) -> Strings:
        """Return the stripped cells of `column` with ditto marks forward-filled, or empty strings if it is None."""
        if column is None:
            return np.zeros(len(self.cells), STRING_DTYPE)
        cells = np.strings.strip(self.cells[:, column])
        is_ditto = np.isin(get_first_code_points(cells), [ord(mark[0]) for mark in DITTO_MARKS])
        is_ditto[is_ditto] = np.isin(cells[is_ditto], DITTO_MARKS)
        return fill_forward(cells, is_ditto)

    def to_sheet_indices(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Return `rows` and `columns` in the sheet's orientation, swapped if the grid is transposed."""
        if self.is_transposed:
            return columns, rows
        return rows, columns

    def get_address(self, row: int, column: int) -> str:
        """Return the cell's address in A1 notation, such as C2 or metals!C2. A caption has the table's name."""
        sheet_row, sheet_column = self.to_sheet_indices(self.rows[row], self.columns[column])
        if sheet_row < 0:
            return self.sheet
        address = format_cell_address(int(sheet_row), int(sheet_column))
        return f"{self.sheet}!{address}" if self.sheet else address

    def make_address_lookup(self, rows: Ints, column: int) -> Callable[[int], str]:
        """Return a function from an index into `rows` to that cell's address in `column`. It retains no cell text."""
        empty_grid = replace(self, cells=np.empty(0))
        return lambda index: empty_grid.get_address(rows[index], column)


def format_cell_address(row: int, column: int) -> str:
    """Return the A1 address, such as C2, of the zero-based `row` and `column`."""
    letters = ""
    remaining = column + 1
    while remaining:
        remaining, letter = divmod(remaining - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"


def make_grid(cells: Strings, sheet: str = "", delimiter: str = "", row_lengths: Ints | None = None) -> Grid:
    rows, columns = map(np.arange, cells.shape)
    return Grid(cells, rows, columns, sheet, delimiter, row_lengths).drop_blank_rows()


def check_table_size(file: str, row_count: int, column_count: int) -> None:
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise InputError("error.table_too_large", file=file, rows=MAX_ROWS, cells=MAX_CELLS)


def fill_forward(cells: Strings, is_gap: Mask) -> Strings:
    """Return `cells` with each cell marked by `is_gap` replaced by the nearest unmarked cell above it."""
    return cells[np.maximum.accumulate(np.where(is_gap, 0, np.arange(len(cells))))] if is_gap.any() else cells


class MergedRange(NamedTuple):
    """A range of merged cells. `bottom` and `right` are exclusive."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass(frozen=True, eq=False)
class RawSheet:
    """A sheet before merged cells are expanded. `rows`, `columns` and `merges` are zero-based sheet positions."""

    cells: Strings
    rows: Ints
    columns: Ints
    merges: Sequence[MergedRange]


@dataclass(frozen=True)
class LazySheet:
    """A sheet of a workbook, whose cells are loaded on demand."""

    name: str
    is_visible: bool
    load: Callable[[], RawSheet]
    uses_1904_dates: bool = False


@dataclass
class SheetBuilder:
    """Collect non-empty cells in sparse form, so that empty rows and columns use no memory."""

    file: str
    name: str
    rows: list[int] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    merges: list[MergedRange] = field(default_factory=list)

    def add_cell(self, row: int, column: int, text: str, height: int = 1, width: int = 1) -> None:
        if text:
            self.rows.append(row)
            self.columns.append(column)
            self.texts.append(text)
        if height > 1 or width > 1:
            self.merges.append(MergedRange(row, row + height, column, column + width))

    def build_sheet(self) -> RawSheet:
        rows, row_indices = np.unique(np.array(self.rows, np.int64), return_inverse=True)
        columns, column_indices = np.unique(np.array(self.columns, np.int64), return_inverse=True)
        check_density(self.file, self.name, len(rows), len(columns), len(self.texts))
        cells = np.zeros((len(rows), len(columns)), STRING_DTYPE)
        cells[row_indices, column_indices] = np.array(self.texts, STRING_DTYPE)
        return RawSheet(cells, rows, columns, self.merges)


def check_density(file: str, sheet: str, row_count: int, column_count: int, filled_count: int) -> None:
    """Raise `InputError` if the table is too large or too sparse, as with cells along a long diagonal."""
    check_table_size(file, row_count - 1, column_count)
    if row_count * column_count > max(MAX_SPARSE_CELLS, MAX_AREA_PER_FILLED_CELL * filled_count):
        raise InputError("file.scattered", file=file, sheet=sheet, rows=row_count, columns=column_count)


def make_distant_cell_error(file: str, sheet: str, row: int, column: int) -> InputError:
    return InputError("file.stray_cell", file=file, sheet=sheet, cell=format_cell_address(row, column))
