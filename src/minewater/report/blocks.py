"""Format-independent document model: the blocks that the terminal, HTML, Word and Excel writers render."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from minewater.core.diagnostics import Finding, Translator, format_number, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
# Fill colour by style. The class colours run from blue to red, and are colour-blind and greyscale safe.
FILLS = {
    "class1": "#9ecae1",
    "class2": "#d9ecf5",
    "class3": "#fff7c2",
    "class4": "#fdbf7a",
    "class5": "#ee7b6a",
    "warn": "#fff0c2",
    "bad": "#fbd9d3",
    "lead": "#eef5f9",
    "total": "#eef5f9",
}
# Fill colour by the role of a source cell, in legend order. Values that are not results are shades of purple.
ROLE_FILLS = {
    "role-result": "#cdeccf",
    "role-analyte": "#bcdcf5",
    "role-unit": "#e0f0fb",
    "role-id": "#fff3b0",
    "role-site": "#ffdf8e",
    "role-date": "#b5e8e3",
    "role-source": "#e6e6a8",
    "role-stage": "#f0d9bd",
    "role-round": "#f7ead9",
    "role-flag": "#e8f5e0",
    "role-detection_limit": "#dfe0fa",
    "role-limit": "#d3c2ec",
    "role-index": "#f3d5ef",
    "role-summary": "#ebe2f5",
    "role-metadata": "#f5f0dc",
    "role-heading": "#eef1f4",
    "role-skipped": "#d9d9d9",
    "role-unused": "#fbc4b8",
}
HAZARD_LEVEL_STYLES = {"indicated": "bad", "possible": "warn", "unlikely": ""}
MAX_INLINE_VALUE_LENGTH = 24  # half-width characters
MIN_DISPLAYED_P_VALUE = 0.001
ALARM_STYLES = {"hazard": "bad", "change": "warn", "no_baseline": "", "none": ""}


@dataclass(frozen=True)
class Cell:
    """A table cell: display `text`, and the numeric `value` that a workbook stores.

    With `has_bar`, `value` is a fraction from 0 to 1 and is also drawn as a bar. `link` is a URL in the web app.
    `tag` is an abbreviation shown before the text in a `CellGrid`, so that colour is not the only cue.
    In a `Table`, `row_span` is 2 for a cell that extends over the empty one below it, which has 0.
    """

    text: str
    value: float | None = None
    style: str = ""
    has_bar: bool = False
    link: str = ""
    tag: str = ""
    row_span: int = 1


Rows = list[list[Cell | str]]


@dataclass(frozen=True)
class Heading:
    """A section heading. With `is_figure_only`, formats that show no figures omit it."""

    text: str
    level: int = 2
    is_figure_only: bool = False
    starts_page: bool = False  # in Word and in printed HTML


@dataclass(frozen=True)
class Text:
    """A paragraph.

    `style` is "lead" for a conclusion, "warn" or "bad" for a warning, "aside" for small print, or "caption" for the
    title of the next table.
    """

    text: str
    style: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    style: str = ""


@dataclass(frozen=True)
class Table:
    """With `is_centered`, Word, Excel and HTML centre every cell in a ruled grid, as monitoring reports do."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    is_centered: bool = False

    @staticmethod
    def from_columns(columns: Mapping[str, Sequence[Cell | str]]) -> Table:
        return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])

    def to_cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in self.rows]

    def with_links(self, urls: Sequence[str]) -> Table:
        """Return a copy in which the first cell of each row links to the corresponding entry of `urls`."""
        rows = zip(self.to_cells(), urls, strict=True)
        return Table(self.header, [[replace(first, link=url), *rest] for (first, *rest), url in rows])

    def flag_numeric_columns(self) -> list[bool]:
        """Return, for each column, whether it holds numbers and is therefore right-aligned."""
        rows = self.to_cells()
        return [
            any(row[column].value is not None and not row[column].has_bar for row in rows)
            for column in range(len(self.header))
        ]


@dataclass(frozen=True)
class Picture:
    """A lazily drawn figure: only formats that show figures call `draw`. `width` is in centimetres.

    `draw_narrow` draws a variant at most 360 CSS pixels wide, which HTML shows on a phone. `cost` is the drawing time,
    relative to a typical figure's.
    """

    draw: Callable[[], Axes]
    caption: str
    width: float = 14.0
    draw_narrow: Callable[[], Axes] | None = None
    cost: float = 1.0


@dataclass(frozen=True)
class FirstPageEnd:
    """The end of a document's first page. In Word and in printed HTML, the figures before it shrink to fit that page.

    If the text alone is too long, the document continues without a page break. Other formats ignore this block.
    """


@dataclass(frozen=True)
class DefinitionList:
    """Label-value pairs, laid out side by side."""

    pairs: Sequence[tuple[str, str]]

    def group_rows(self, pairs_per_row: int = 3) -> list[list[tuple[str, str]]]:
        """Return the pairs in rows of `pairs_per_row`, followed by one row for each pair with a long value."""
        short_pairs = [pair for pair in self.pairs if cell_len(pair[1]) <= MAX_INLINE_VALUE_LENGTH]
        long_rows = [[pair] for pair in self.pairs if cell_len(pair[1]) > MAX_INLINE_VALUE_LENGTH]
        return [
            short_pairs[start : start + pairs_per_row] for start in range(0, len(short_pairs), pairs_per_row)
        ] + long_rows


# Base text, subscript and superscript, such as ("HCO", "3", "55").
Term = tuple[str, str, str]


@dataclass(frozen=True)
class Fraction:
    """A formula with one fraction, preceded by the label `text`. `plain_text` is the formula on one line."""

    text: str
    prefix: Sequence[Term]
    numerator: Sequence[Term]
    denominator: Sequence[Term]
    suffix: Sequence[Term]
    plain_text: str


@dataclass(frozen=True)
class Signatures:
    roles: Sequence[str]


@dataclass(frozen=True)
class CellGrid:
    """Cells of a source file, with its column letters and row numbers. A row of one cell spans all columns."""

    column_names: Sequence[str]
    row_names: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Legend:
    """One cell for each style of a `CellGrid`, whose text is the meaning of that style."""

    cells: Sequence[Cell]


Block = (
    Heading
    | Text
    | Bullets
    | Table
    | Picture
    | DefinitionList
    | Fraction
    | Signatures
    | CellGrid
    | Legend
    | FirstPageEnd
)


@dataclass(frozen=True)
class Sheet:
    """A flat table of any length. `to_columns` returns a slice of its rows, so it is never fully in memory."""

    name: str
    row_count: int
    to_columns: Callable[[slice], Mapping[str, Sequence[Any]]]
    to_display_columns: Callable[[slice], Mapping[str, Sequence[Any]]] | None = None  # translated values

    def iter_chunks(self, size: int = 25_000) -> Iterator[Mapping[str, Sequence[Any]]]:
        return (self.to_columns(slice(start, start + size)) for start in range(0, max(self.row_count, 1), size))


@dataclass(frozen=True)
class View:
    """One result for every output format.

    Documents use `build_blocks`. JSON uses `iter_records`, and `to_json_data` for the other top-level keys. Workbooks
    use `sheets`, and CSV uses the first of them.
    """

    title: str
    build_blocks: Callable[[], list[Block]]
    notes: Sequence[Finding]
    sheets: Sequence[Sheet] = ()
    iter_records: Callable[[], Iterable[dict[str, Any]]] = tuple
    to_json_data: Callable[[], dict[str, Any]] = field(default=dict)
    build_sheets: Callable[[], Sequence[Sheet]] = tuple  # extra workbook sheets, expensive to compute
    build_appendix: Callable[[], Sequence[Block]] = tuple  # only in HTML, Word and Excel
    has_appendix_sheet: bool = True  # False if `build_sheets` already has the appendix's content


def make_number_cell(value: float | None, digits: int = 3, style: str = "") -> Cell:
    return Cell(format_number(value, digits), to_finite(value), style)


def make_fixed_cell(value: float | None, decimals: int = 2, style: str = "") -> Cell:
    return Cell("–" if to_finite(value) is None else f"{value:z.{decimals}f}", to_finite(value), style)


def make_p_value_cell(p_value: float) -> Cell:
    return (
        make_fixed_cell(p_value, 3) if p_value >= MIN_DISPLAYED_P_VALUE else Cell(f"<{MIN_DISPLAYED_P_VALUE}", p_value)
    )


def make_count_cell(value: int, style: str = "") -> Cell:
    return Cell(f"{value:,}", int(value), style if value else "")


def make_percent_cell(value: float | None, bar: bool = False) -> Cell:
    return Cell(format_percent(value), to_finite(value), has_bar=bar and to_finite(value) is not None)


def make_class_cell(translator: Translator, best: int, worst: int) -> Cell:
    return Cell(translator.format_class(best, worst), style=f"class{worst}" if worst else "")


def to_finite(value: float | None) -> float | None:
    """Return `value` as a float, or None if it is None, NaN or infinite."""
    return float(value) if value is not None and math.isfinite(value) else None


def to_nullable_list(values: Any, decimals: int | None = None) -> list[Any]:
    """Return the array `values` as a list, rounded to `decimals`, with None for NaN."""
    numbers = (values if decimals is None else values.round(decimals)).astype(object)
    numbers[np.isnan(values)] = None
    return list(numbers.tolist())


def build_truncation_note(translator: Translator, displayed_count: int, total_count: int) -> list[Block]:
    return (
        [Text(translator("word.more_rows", shown=displayed_count, total=total_count), "aside")]
        if total_count > displayed_count
        else []
    )


class Numbering:
    """Section, table and figure counters. Read `next_table` or `next_figure` to make a forward reference."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self.next_section = 1
        self.next_table = 1
        self.next_figure = 1

    def make_heading(self, title: str) -> Heading:
        heading = Heading(f"{self.next_section}  {title}")
        self.next_section += 1
        return heading

    def make_table(self, title: str, table: Table) -> list[Block]:
        caption = self.translator("figure.numbered_table", number=self.next_table, title=title)
        self.next_table += 1
        return [Text(caption, "caption"), table]

    def make_figure(self, title: str, draw: Callable[[], Axes], width: float) -> Picture:
        caption = self.translator("figure.numbered_figure", number=self.next_figure, title=title)
        self.next_figure += 1
        return Picture(draw, caption, width)
