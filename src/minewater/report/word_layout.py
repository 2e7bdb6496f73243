"""Estimate the height of a Word document's content, and fit it to whole pages.

The layout depends on the reader's fonts. The metrics here are those of DejaVu Sans and Noto CJK, which LibreOffice
substitutes on Linux, and which take more space than Calibri and SimSun.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from docx.enum.style import WD_STYLE_TYPE
from docx.shared import Cm, Length
from docx.table import Table
from rich.cells import cell_len

MIN_FIGURE_HEIGHT = Cm(5.5)
# In multiples of the font size. A character width includes the space that is lost at line breaks.
LATIN_WIDTH = 0.54
BOLD_LATIN_WIDTH = 0.61
CJK_WIDTH = 1.02
LATIN_LINE_HEIGHT = 1.18
CJK_LINE_HEIGHT = 1.46
CELL_MARGIN = Cm(0.1)
ROW_BORDER = Cm(0.02)
BULLET_INDENT = Cm(0.65)
SAFETY_MARGIN = Cm(0.3)
MIN_LAST_PAGE_FILL = 0.3  # fraction of the page height


def fit_to_one_page(document: Any) -> bool:
    """Shrink the figures of `document` so that its content fits on one page, and return whether it does.

    No figure is made smaller than `MIN_FIGURE_HEIGHT`.
    """
    free_height = _get_page_height(document) - sum(height for _, height in _estimate_text_heights(document))
    shapes = list(document.inline_shapes)
    for shape in shapes:
        scale = min(1, max(free_height / len(shapes), MIN_FIGURE_HEIGHT) / shape.height)
        shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
    return bool(sum(shape.height for shape in shapes) <= free_height)


def avoid_short_last_page(document: Any) -> bool:
    """Remove the page break of `document` if the text after it would overflow onto a nearly empty page.

    Return whether the last page is then filled to `MIN_LAST_PAGE_FILL`.
    """
    page_break = None
    page_counts = [0.0]  # before and after the break
    page_height = _get_page_height(document)
    for item, height in _estimate_text_heights(document):
        if not isinstance(item, Table) and item.paragraph_format.page_break_before:
            page_break = item.paragraph_format
            page_counts.append(0.0)
        page_counts[-1] += (height + sum(map(int, item._element.xpath(".//wp:extent/@cy")))) / page_height

    def is_short(page_count: float) -> bool:
        return page_count > 1 and page_count % 1 < MIN_LAST_PAGE_FILL

    if page_break and is_short(page_counts[-1]):
        page_break.page_break_before = None
        return not is_short(sum(page_counts))
    return not is_short(page_counts[-1])


def _get_page_height(document: Any) -> int:
    section = document.sections[0]
    return int(section.page_height - section.top_margin - section.bottom_margin - SAFETY_MARGIN)


def _estimate_text_heights(document: Any) -> Iterator[tuple[Any, float]]:
    """Yield each paragraph and table of `document` with its height in EMU, without figures."""
    section = document.sections[0]
    text_width = section.page_width - section.left_margin - section.right_margin

    @cache  # python-docx searches all styles for each paragraph
    def get_style(style_id: str | None) -> Any:
        return document.part.get_style(style_id, WD_STYLE_TYPE.PARAGRAPH)

    def estimate_height(paragraph: Any, width: float) -> float:
        return _estimate_paragraph_height(paragraph, get_style(paragraph._p.style), width)

    def estimate_row_height(row: Any) -> float:
        return ROW_BORDER + max(estimate_height(cell.paragraphs[0], cell.width - 2 * CELL_MARGIN) for cell in row.cells)

    for item in document.iter_inner_content():
        is_table = isinstance(item, Table)
        yield item, sum(map(estimate_row_height, item.rows)) if is_table else estimate_height(item, text_width)


def _estimate_paragraph_height(paragraph: Any, style: Any, width: float) -> float:
    """Return the height in EMU of `paragraph` in `style`, without its figures, when wrapped to `width` EMU."""
    styles = [style]
    while styles[-1].base_style is not None:
        styles.append(styles[-1].base_style)
    formats = [item.paragraph_format for item in (paragraph, *styles)]
    fonts = [item.font for item in (*paragraph.runs[:1], *styles)]
    spacing = _get_inherited(formats, "space_before") + _get_inherited(formats, "space_after")
    if isinstance(exact_height := paragraph.paragraph_format.line_spacing, Length):
        return spacing + exact_height
    text = paragraph.text
    font_size = _get_inherited(fonts, "size")
    cjk_count = max(cell_len(text) - len(text), 0)
    latin_width = BOLD_LATIN_WIDTH if _get_inherited(fonts, "bold") else LATIN_WIDTH
    length = font_size * (cjk_count * CJK_WIDTH + (len(text) - cjk_count) * latin_width)
    indent = BULLET_INDENT if styles[0].name == "List Bullet" else 0
    line_count = math.ceil(length / max(width - indent, font_size))
    return spacing + line_count * font_size * (CJK_LINE_HEIGHT if cjk_count else LATIN_LINE_HEIGHT)


def _get_inherited(formats: list[Any], attribute: str) -> int:
    """Return the first value of `attribute` that is set in `formats`, or 0."""
    return next((value for item in formats if (value := getattr(item, attribute)) is not None), 0)
