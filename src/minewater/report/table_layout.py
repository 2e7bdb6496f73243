"""Lay out an HTML table for a phone: as a table if it fits, else as one card of labelled values for each row."""

import re

from rich.cells import cell_len

from minewater.report.blocks import Table

# Widths are in half-width characters, for a viewport of 390 CSS pixels.
PHONE_WIDTH = 38
CELL_PADDING = 1
BAR_WIDTH = 5
MAX_SHORT_TEXT_WIDTH = 28  # longer text wraps at any character
MIN_LONG_TEXT_WIDTH = 14
MIN_CJK_HEADER_WIDTH = 4
CARD_COLUMN_COUNT = 4
CARD_COLUMN_WIDTH = 8
LABEL_WIDTH_RATIO = 0.45  # a label is in small print, and may take two lines
_ASCII_WORD = re.compile(r"[!-~]+")


def is_long_text(text: str) -> bool:
    return cell_len(text) > MAX_SHORT_TEXT_WIDTH


def compute_card_spans(table: Table) -> list[int]:
    """Return how many of a card's columns (1, 2 or 4) each column of `table` spans, or [] if `table` fits a phone."""
    rows = table.to_cells()
    table_width = 0
    spans = []
    for index, (title, is_numeric) in enumerate(zip(table.header, table.flag_numeric_columns(), strict=True)):
        cells = [row[index] for row in rows]
        bar_width = BAR_WIDTH * any(cell.has_bar for cell in cells)
        title_width = max([min(cell_len(title), MIN_CJK_HEADER_WIDTH), *map(len, _ASCII_WORD.findall(title))])
        min_width = max((_compute_min_width(cell.text, is_numeric) for cell in cells), default=0)
        table_width += CELL_PADDING + max(title_width, bar_width + min_width)
        text_width = bar_width + max((cell_len(cell.text) for cell in cells), default=0)
        width = max(text_width, title_width, LABEL_WIDTH_RATIO * cell_len(title))
        spans.append(1 if width <= CARD_COLUMN_WIDTH else 2 if width <= MAX_SHORT_TEXT_WIDTH else CARD_COLUMN_COUNT)
    return spans if table_width > PHONE_WIDTH else []


def _compute_min_width(text: str, is_numeric: bool) -> int:
    """Return the width of the narrowest column for `text`, which wraps at spaces unless it is long or numeric."""
    if is_long_text(text):
        return MIN_LONG_TEXT_WIDTH
    return cell_len(text) if is_numeric else max(map(cell_len, text.split()), default=0)
