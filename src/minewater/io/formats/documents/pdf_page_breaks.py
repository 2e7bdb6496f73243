"""Join the fragments of a PDF table across page breaks: repeated headers, divided rows and divided merged cells."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from minewater.io.formats.documents.pdf_ruled import RULE_TOLERANCE, Fragment
from minewater.io.formats.documents.pdf_text import Line, is_line_full, join_cell_lines
from minewater.io.formats.documents.tables import MAX_HEADER_ROWS, Cell, Table, count_repeated_header_rows
from minewater.io.formats.documents.text import is_number

MAX_CELL_PADDING = 11.5  # points, left and right together; Word's default is 10.8
_LABEL_SUFFIX = re.compile(r"[(（)）]|[mμµu]g/L")


@dataclass(slots=True)
class PdfCell(Cell):
    """A cell with its width in points. `lines` is retained only if a page break may divide the cell."""

    width: float
    lines: list[Line]


@dataclass
class PdfTable:
    """A table on one or more pages. `xs` are its column boundaries, measured from its left side."""

    name: str
    xs: list[float]
    cells: list[PdfCell]
    padding: float
    is_ruled: bool
    row_count: int = field(init=False)

    def __post_init__(self) -> None:
        self.row_count = max(cell.bottom for cell in self.cells)

    def to_table(self) -> Table:
        return Table(self.name, list(self.cells))

    def has_same_columns(self, other: PdfTable) -> bool:
        """Return whether `other` has the same boundaries, apart from any that merged cells hide in either table."""
        if not self.is_ruled or not other.is_ruled:
            has_same_width = abs(self.xs[-1] - other.xs[-1]) <= RULE_TOLERANCE
            return self.is_ruled == other.is_ruled and has_same_width and len(self.xs) == len(other.xs)
        shared_count = sum(_find_boundary(self.xs, x) is not None for x in other.xs)
        has_same_width = abs(self.xs[-1] - other.xs[-1]) <= RULE_TOLERANCE
        return has_same_width and shared_count >= 0.75 * min(len(self.xs), len(other.xs))

    def append_table(self, other: PdfTable) -> None:
        """Append `other`, which continues this table on the next page."""
        if self.is_ruled:
            self._align_columns(other)
        self.padding = min(self.padding, other.padding)
        header_count = count_repeated_header_rows(self.cells, other.cells)
        cells = [cell for cell in other.cells if cell.top >= header_count]
        last_cells = {(cell.left, cell.right): cell for cell in self.cells if cell.bottom == self.row_count}
        first_cells = [cell for cell in cells if cell.top == header_count]
        pairs = [(last_cells[key], cell) for cell in first_cells if (key := (cell.left, cell.right)) in last_cells]
        is_row_divided = self.is_ruled and len(pairs) == len(first_cells) and self._is_row_divided(pairs)
        if not is_row_divided:
            pairs = [pair for pair in pairs if self.is_ruled and self._is_merge_divided(*pair, cells)]
        offset = self.row_count - header_count - is_row_divided
        for cell in cells:
            cell.top += offset
            cell.bottom += offset
        for upper, lower in pairs:
            upper.bottom = lower.bottom
            upper.lines = upper.lines + lower.lines
            upper.text = join_cell_lines(upper.lines, upper.width - self.padding)
        joined_ids = {id(lower) for _, lower in pairs}
        self.cells += [cell for cell in cells if id(cell) not in joined_ids]
        self.row_count = other.row_count + offset

    def _align_columns(self, other: PdfTable) -> None:
        xs = sorted(self.xs + [x for x in other.xs if _find_boundary(self.xs, x) is None])
        for table in (self, other):
            indices = [min(range(len(xs)), key=lambda index: abs(xs[index] - x)) for x in table.xs]
            for cell in table.cells:
                cell.left, cell.right = indices[cell.left], indices[cell.right]
        self.xs = xs

    def _is_row_divided(self, pairs: list[tuple[PdfCell, PdfCell]]) -> bool:
        """Return whether the lower cells of `pairs` hold only the text that overflowed from the upper cells."""
        overflows = [(upper, lower) for upper, lower in pairs if upper.text and lower.text]
        if not all(self._is_overflow(upper, lower) for upper, lower in overflows):
            return False
        if any(not upper.text and is_number(lower.text) for upper, lower in pairs):
            return False
        has_result = any(is_number(upper.text) for upper, _ in pairs)
        has_wrapped_number = any(is_number(upper.text) for upper, _ in overflows)
        # An empty cell below a complete one shows that the lower cells are not a row of their own.
        return len(pairs) == 1 or any(
            upper.text and not lower.text and (is_number(upper.text) or has_wrapped_number or not has_result)
            for upper, lower in pairs
            if upper.bottom - upper.top == lower.bottom - lower.top == 1
        )

    def _is_overflow(self, upper: PdfCell, lower: PdfCell) -> bool:
        if is_number(upper.text) and is_number(lower.text):
            return is_number(join_cell_lines(upper.lines + lower.lines, upper.width - self.padding))
        is_suffix = _LABEL_SUFFIX.match(lower.text) and lower.text != upper.text
        return bool(is_suffix) or is_line_full(upper.lines[-1], lower.lines[0], upper.width - self.padding)

    def _is_merge_divided(self, upper: PdfCell, lower: PdfCell, following_cells: list[PdfCell]) -> bool:
        """Return whether `upper` and `lower` are the parts of one vertically merged cell."""
        upper_height, lower_height = upper.bottom - upper.top, lower.bottom - lower.top
        body_cells = [cell for cell in self.cells if cell.top > 0] + following_cells
        heights = Counter(cell.bottom - cell.top for cell in body_cells if cell.left == upper.left)
        modal_height = heights.most_common(1)[0][0]
        if upper.text and lower.text:
            return upper_height + lower_height == modal_height and self._is_overflow(upper, lower)
        if is_number(upper.text) or is_number(lower.text):  # a result must not be copied into an empty cell
            return upper_height + lower_height == modal_height or (not lower.text and lower_height > 1)
        return upper.top > 0 and (max(upper_height, lower_height) > 1 or modal_height > 1)


def build_pdf_table(name: str, fragment: Fragment) -> PdfTable:
    cells = [
        PdfCell(
            cell.top,
            cell.bottom,
            cell.left,
            cell.right,
            "",
            fragment.xs[cell.right] - fragment.xs[cell.left],
            cell.get_lines(),
        )
        for cell in fragment.cells
    ]
    margins = [cell.width - (line.right - line.left) for cell in cells for line in cell.lines]
    padding = min([MAX_CELL_PADDING, *(margin + 0.5 for margin in margins if margin > 0)])
    if not fragment.is_ruled:
        padding = -math.inf  # the cell widths are unknown, so no line counts as full
    for cell in cells:
        cell.text = join_cell_lines(cell.lines, cell.width - padding)
        if cell.top > MAX_HEADER_ROWS and cell.bottom < len(fragment.ys) - 1:
            cell.lines = []
    return PdfTable(name, [x - fragment.xs[0] for x in fragment.xs], cells, padding, fragment.is_ruled)


def _find_boundary(xs: list[float], x: float) -> int | None:
    return next((index for index, other in enumerate(xs) if abs(other - x) <= RULE_TOLERANCE), None)
