"""Read a table with one named record in each row, such as a list of demands, from any supported file format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import File
from minewater.io.formats.grid import Grid
from minewater.io.options import ReadOptions
from minewater.io.parse_report import ParseReport
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.values import detect_decimal_separators
from minewater.io.parsing.vocabulary import get_column_role, is_remark
from minewater.io.reader import load_grids

SEARCHED_ROWS = 20
MAX_RECORD_CELLS = 100_000
NAME_FIELD = "name"
_TOTAL_LABELS = ("合计", "总计", "小计", "共计", "total", "sum", "subtotal")


@dataclass(frozen=True)
class RecordCell:
    """The `text` of one cell, with its column's heading and field. The field is "" if the heading is not recognised."""

    file: str
    address: str
    heading: str
    field: str
    text: str

    def make_error(self, expected: Finding) -> InputError:
        return InputError(
            "plan.bad_cell",
            file=self.file,
            cell=self.address,
            heading=self.heading,
            text=self.text[:60],
            expected=expected,
        )


@dataclass(frozen=True)
class RecordTable:
    """The non-blank cells of each record by its name. `captions` is the text above and below the records."""

    file: str
    records: list[tuple[str, list[RecordCell]]]
    captions: str
    decimal: str
    notes: list[Finding]


def read_records(file: File, classify_heading: Callable[[str], str], expected: Finding) -> RecordTable:
    """Return the first table in `file` that has a `NAME_FIELD` heading and another recognised one.

    Records may be in rows or in columns. `expected` describes the headings, for the error if there is no such table.
    """
    name, grids = load_grids(file, ReadOptions(), ParseReport())
    for grid in grids:
        if grid.cells.size > MAX_RECORD_CELLS:
            raise InputError("plan.table_too_large", file=name, limit=MAX_RECORD_CELLS)
    for grid in _iter_orientations(grids):
        for row in range(min(len(grid.cells), SEARCHED_ROWS)):
            fields = set(map(classify_heading, grid.get_row(row)))
            if NAME_FIELD in fields and fields - {NAME_FIELD, ""}:
                return _read_grid(name, grid, row, classify_heading)
    headings = [text[:40] for grid in grids[:1] if len(grid.cells) for text in grid.get_row(0) if text]
    raise InputError("plan.no_header", file=name, headings=headings, expected=expected)


def _iter_orientations(grids: Sequence[Grid]) -> Iterator[Grid]:
    yield from grids
    for grid in grids:
        yield Grid(grid.cells.T, grid.columns, grid.rows, grid.sheet, is_transposed=True)


def _read_grid(file: str, grid: Grid, header_row: int, classify_heading: Callable[[str], str]) -> RecordTable:
    headings = grid.get_row(header_row)
    name_column = [classify_heading(heading) for heading in headings].index(NAME_FIELD)
    first_row = header_row + 1
    while first_row < len(grid.cells) and _continues_header(grid.get_row(first_row), headings, name_column):
        headings = [
            _join_headings(upper, lower, classify_heading) if column != name_column else upper
            for column, (upper, lower) in enumerate(zip(headings, grid.get_row(first_row), strict=True))
        ]
        first_row += 1
    fields = [classify_heading(heading) for heading in headings]
    columns = [grid.get_labels(column).tolist() for column in range(len(headings))]
    captions = [text for row in range(header_row) for text in grid.get_row(row)]
    records, skipped_rows = [], []
    for row in range(first_row, len(grid.cells)):
        texts = [column[row] for column in columns]
        filled = set(texts) - {""}
        if texts == grid.get_row(header_row) or not filled:
            continue
        is_total = any(
            normalize_text(text).replace(" ", "").lower() in _TOTAL_LABELS for text in texts[: name_column + 1]
        )
        if is_total or (len(filled) == 1 and is_remark(text := next(iter(filled))) and "+" not in normalize_text(text)):
            skipped_rows.append(next(text for text in texts if text)[:40])
            captions += [] if is_total else filled
            continue
        cells = [
            RecordCell(file, grid.get_address(row, column), headings[column], fields[column], text)
            for column, text in enumerate(texts)
            if text and column != name_column and not (fields[column] == "" and _is_annotation(headings[column]))
        ]
        if texts[name_column] or cells:
            records.append((" ".join(texts[name_column].split()), cells))
    if not records:
        raise InputError("plan.no_records", file=file)
    separators = detect_decimal_separators(
        cell.text for _, cells in records for cell in cells if cell.text[0].isdigit()
    )
    notes = [make_finding("plan.rows_skipped", file=file, labels=skipped_rows)] if skipped_rows else []
    return RecordTable(file, records, " ".join(captions), "," if separators == {","} else ".", notes)


def _continues_header(texts: Sequence[str], headings: Sequence[str], name_column: int) -> bool:
    """Return whether `texts` is a row of units or of subheadings."""
    name = texts[name_column]
    is_unnamed = name in ("", "-", "/", "—", headings[name_column]) or get_column_role(name).name == "unit"
    return is_unnamed and not any(text[:1].isdigit() for text in texts)


def _join_headings(upper: str, lower: str, classify_heading: Callable[[str], str]) -> str:
    if lower in ("", "-", "/", "—", upper):
        return upper
    return lower if classify_heading(lower) or not upper else f"{upper} ({lower.strip('()（）')})"


def _is_annotation(heading: str) -> bool:
    return get_column_role(heading).name in ("serial", "remark") or heading in ("说明", "编号")
