"""Render blocks as an A4 Word document."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from functools import cache
from typing import Any

from docx import Document
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.table import CT_Tc
from docx.shared import Cm, Pt, RGBColor
from docx.table import _Cell
from rich.cells import cell_len

from minewater.core.diagnostics import Translator, to_printable
from minewater.report.blocks import (
    FILLS,
    ROLE_FILLS,
    Block,
    Bullets,
    Cell,
    CellGrid,
    DefinitionList,
    FirstPageEnd,
    Fraction,
    Heading,
    Legend,
    Picture,
    Signatures,
    Table,
    Term,
    Text,
)
from minewater.report.pictures import render_pictures
from minewater.report.word_layout import CELL_MARGIN, avoid_short_last_page, fit_to_one_page

TEXT_WIDTH_CM = 17.4
PAGE_WIDTH_CM = 21
PAGE_HEIGHT_CM = 29.7
VERTICAL_MARGIN_CM = 1.5
CHARACTER_WIDTH_CM = 0.19  # in a table
CELL_PADDING_CM = 0.5
MAX_WORD_LENGTH = 12  # longer words may wrap inside a column
MAX_UNWRAPPED_LENGTH = 14  # shorter cells stay on one line if the table has room
MAX_TEXT_LENGTH = 70  # longer text does not widen a column further
MAX_TITLE_LENGTH = 255  # limit of the document's title property
BODY_POINTS = 9.5
COMPACT_BODY_POINTS = 9  # in a document whose first page has a fixed content
SMALL_FONT_SIZE = Pt(8.5)
GREY = RGBColor(0x55, 0x63, 0x6F)
MIN_ROWS_WITH_HEADER = 3  # rows of a longer table that stay on the same page as its header
MAX_UNSPLIT_ROWS = 14  # a table with at most this many rows stays on one page
PAIRS_PER_ROW = 3
MIN_LABEL_WIDTH_CM = 2.1
MAX_GRID_COLUMNS = 9  # a wider grid is split into several tables
ROW_NAME_WIDTH_CM = 0.9
TAG_FONT_SIZE = Pt(6)
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=[mµ]?(g|eq|mol)/L|m³/|°C|MPa|m\b)")


def render_word_document(title: str, blocks: Sequence[Block], translator: Translator) -> bytes:
    images = render_pictures(blocks, "png")
    is_compact = FirstPageEnd() in blocks
    document = _create_document(title, translator, COMPACT_BODY_POINTS if is_compact else BODY_POINTS)
    has_short_last_page = False
    for block in blocks:
        match block:
            case Heading():
                heading = document.add_heading(to_printable(block.text), block.level)
                heading.paragraph_format.page_break_before = (block.starts_page and not has_short_last_page) or None
            case Text():
                _add_text(document.add_paragraph(), block.text, block.style)
            case Bullets():
                for item in block.items:
                    _add_text(document.add_paragraph(style="List Bullet"), item, block.style)
            case Table():
                _add_table(document, block)
            case Legend():
                _add_legend(document.add_paragraph(), block)
            case CellGrid():
                part_count = math.ceil(len(block.column_names) / MAX_GRID_COLUMNS)
                column_count = math.ceil(len(block.column_names) / part_count)
                for start in range(0, len(block.column_names), column_count):
                    _add_cell_grid(document, block, slice(start, start + column_count))
            case Picture():
                picture = document.add_paragraph()
                picture.add_run().add_picture(io.BytesIO(next(images)), width=Cm(block.width))
                caption = document.add_paragraph()
                _add_text(caption, block.caption, "aside")
                picture.alignment = WD_ALIGN_PARAGRAPH.CENTER
                caption.alignment = WD_ALIGN_PARAGRAPH.CENTER
                picture.paragraph_format.keep_with_next = True
            case DefinitionList():
                _add_definition_list(document, block)
            case Fraction():
                _add_fraction(document, block)
            case FirstPageEnd():
                if fit_to_one_page(document):
                    _add_spacer(document).page_break_before = True
            case Signatures():
                for previous in document.paragraphs[-1:]:  # signatures never stand alone on a page
                    previous.paragraph_format.keep_with_next = True
                paragraph = document.add_paragraph("    ".join(f"{role} {'_' * 12}" for role in block.roles))
                paragraph.paragraph_format.space_before = Pt(20)
                has_short_last_page = is_compact and not avoid_short_last_page(document)
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def _create_document(title: str, translator: Translator, body_points: float) -> Any:
    document: Any = Document()
    properties = document.core_properties
    properties.title = to_printable(title)[:MAX_TITLE_LENGTH]
    properties.author = "minewater"
    properties.comments = ""
    now = datetime.now(UTC)
    properties.created = now
    properties.modified = now
    page_setup = document.sections[0]
    page_setup.page_width = Cm(PAGE_WIDTH_CM)
    page_setup.page_height = Cm(PAGE_HEIGHT_CM)
    side_margin = Cm((PAGE_WIDTH_CM - TEXT_WIDTH_CM) / 2)
    page_setup.left_margin = side_margin
    page_setup.right_margin = side_margin
    page_setup.top_margin = Cm(VERTICAL_MARGIN_CM)
    page_setup.bottom_margin = Cm(VERTICAL_MARGIN_CM)
    for name, size, space_before in (
        ("Normal", body_points, 0),
        ("Heading 1", 16, 0),
        ("Heading 2", 11.5, 8),
        ("Heading 3", 10, 6),
    ):
        style = document.styles[name]
        style.element.get_or_add_rPr()._remove_rFonts()  # the template's theme fonts would override ours
        style.font.name = "Calibri"
        style.font.size = Pt(size)
        style.element.rPr.rFonts.set(qn("w:eastAsia"), "SimSun" if name == "Normal" else "SimHei")
        # Word breaks Latin text at any character if its language is set to Chinese.
        style.element.rPr.append(_make_element("w:lang", val="en-GB", eastAsia="zh-CN"))
        spacing = style.paragraph_format
        spacing.space_before = Pt(space_before)
        spacing.space_after = Pt(3)
        spacing.line_spacing = 1.0
    for margin in document.styles["Table Grid"].element.xpath(".//w:tblCellMar/w:left | .//w:tblCellMar/w:right"):
        margin.set(qn("w:w"), str(CELL_MARGIN.twips))
    page_setup.footer_distance = Cm(0.7)
    _add_page_numbers(page_setup.footer.paragraphs[0], translator)
    return document


def _add_page_numbers(paragraph: Any, translator: Translator) -> None:
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    for part in re.split("(PAGE|NUMPAGES)", translator("word.page", page="PAGE", pages="NUMPAGES")):
        run = paragraph.add_run("1" if part.endswith(("PAGE", "PAGES")) else part)
        run.font.size = Pt(8)
        if part in ("PAGE", "NUMPAGES"):
            field = _make_element("w:fldSimple", instr=part)
            field.append(run._r)
            paragraph._p.append(field)


def _insert_nonbreaking_spaces(text: str) -> str:
    """Return printable `text` with a non-breaking space between each number and its unit."""
    return _SPACE_BEFORE_UNIT.sub("\u00a0", to_printable(text))


def _add_definition_list(document: Any, definitions: DefinitionList) -> None:
    docx_table = document.add_table(0, 2 * PAIRS_PER_ROW, "Table Grid")
    docx_table.autofit = False
    word_length = _measure_longest_word(title for title, _ in definitions.pairs)
    label_width = max(MIN_LABEL_WIDTH_CM, CELL_PADDING_CM + CHARACTER_WIDTH_CM * word_length)
    for index, column in enumerate(docx_table.columns):
        column.width = Cm(TEXT_WIDTH_CM / PAIRS_PER_ROW - label_width if index % 2 else label_width)
    for pairs in definitions.group_rows(PAIRS_PER_ROW):
        cells = docx_table.add_row().cells
        cells[2 * len(pairs) - 1].merge(cells[-1])
        for index, (title, value) in enumerate(pairs):
            _fill_cell(cells[2 * index], title, FILLS["lead"], bold=True)
            _fill_cell(cells[2 * index + 1], value)
    _add_spacer(document)


def _add_fraction(document: Any, fraction: Fraction) -> None:
    """Add `fraction` as a table, which Word, WPS and LibreOffice all render the same."""

    def estimate_width(terms: Sequence[Term]) -> float:
        return 0.45 + sum(
            0.24 * len(text) + 0.14 * (len(subscript) + len(superscript)) + 0.1
            for text, subscript, superscript in terms
        )

    docx_table = document.add_table(2, 4)
    docx_table.autofit = False
    widths = [CELL_PADDING_CM + CHARACTER_WIDTH_CM * cell_len(fraction.text), estimate_width(fraction.prefix)]
    widths += [
        max(estimate_width(fraction.numerator), estimate_width(fraction.denominator)),
        estimate_width(fraction.suffix),
    ]
    for column, width in zip(docx_table.columns, widths, strict=True):
        column.width = Cm(width)
        for cell in column.cells:
            cell.width = Cm(width)
    for column, terms in ((0, [(fraction.text, "", "")]), (1, fraction.prefix), (3, fraction.suffix)):
        cell = docx_table.cell(0, column).merge(docx_table.cell(1, column))
        cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER
        _add_terms(cell, terms)
    _add_terms(docx_table.cell(0, 2), fraction.numerator)
    _add_terms(docx_table.cell(1, 2), fraction.denominator)
    borders = _make_element("w:tcBorders")
    borders.append(_make_element("w:bottom", val="single", sz="6", color="000000"))
    docx_table.cell(0, 2)._tc.get_or_add_tcPr().append(borders)
    for cell in docx_table.rows[0].cells:
        cell.paragraphs[0].paragraph_format.keep_with_next = True
    _add_spacer(document)


def _add_terms(cell: Any, terms: Sequence[Term]) -> None:
    paragraph = cell.paragraphs[0]
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.paragraph_format.space_after = Pt(0)
    for index, (text, subscript, superscript) in enumerate(terms):
        paragraph.add_run(f"\u00a0{text}" if index else text)
        paragraph.add_run(superscript).font.superscript = True
        paragraph.add_run(subscript).font.subscript = True


def _fill_cell(cell: Any, text: str, fill: str | None = None, bold: bool = False) -> Any:
    paragraph = cell.paragraphs[0]
    paragraph.paragraph_format.space_after = Pt(0)
    run = paragraph.add_run(_insert_nonbreaking_spaces(text))
    run.font.size = SMALL_FONT_SIZE
    run.bold = bold
    if fill:
        cell._tc.get_or_add_tcPr().append(_make_shading(fill))
    return paragraph


def _add_spacer(document: Any) -> Any:
    """Add a short empty paragraph, and return its format."""
    spacing = document.add_paragraph().paragraph_format
    spacing.space_after = Pt(0)
    spacing.line_spacing = Pt(5)
    return spacing


def _add_text(paragraph: Any, text: str, style: str) -> None:
    run = paragraph.add_run(_insert_nonbreaking_spaces(text))
    run.bold = style in ("lead", "bad") or None
    if style == "aside":
        run.font.size = SMALL_FONT_SIZE
        run.font.color.rgb = GREY
    elif style == "caption":
        run.bold = True
        run.font.size = SMALL_FONT_SIZE
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        paragraph.paragraph_format.keep_with_next = True
    elif style:
        paragraph._p.get_or_add_pPr().append(_make_shading(FILLS[style]))


def _add_table(document: Any, table: Table) -> None:
    rows = table.to_cells()
    is_numeric = table.flag_numeric_columns()
    unsplit_row_count = len(rows) if len(rows) <= MAX_UNSPLIT_ROWS else MIN_ROWS_WITH_HEADER
    docx_table = document.add_table(0, len(table.header), "Table Grid")
    docx_table.autofit = False
    texts = [list(table.header), *([cell.text for cell in row] for row in rows)]
    widths = list(map(Cm, _compute_column_widths(texts)))
    for column, width in zip(docx_table.columns, widths, strict=True):
        column.width = width
    # python-docx takes a millisecond to format a cell, so each kind of cell and row is formatted once and then copied.
    templates: dict[tuple[object, ...], Any] = {}
    for index, cells in enumerate([[Cell(text, style="total") for text in table.header], *rows]):
        keep_with_next = index < unsplit_row_count or cells[0].row_span > 1
        key = (index == 0, keep_with_next, *((cell.style, cell.row_span) for cell in cells))
        if key not in templates:
            templates[key] = _make_element("w:tr")
            templates[key].get_or_add_trPr().append(_make_element("w:cantSplit" if index else "w:tblHeader"))
            for cell, is_number, width in zip(cells, is_numeric, widths, strict=True):
                template = _build_cell_template(cell.style, cell.row_span, is_number, table.is_centered, keep_with_next)
                templates[key].append(deepcopy(template))
                templates[key][-1].width = width
        element = deepcopy(templates[key])
        docx_table._tbl.append(element)
        for text_element, cell in zip(element.iter(qn("w:t")), cells, strict=True):
            text_element.text = _insert_nonbreaking_spaces(cell.text)
    _add_spacer(document)


@cache
def _build_cell_template(style: str, row_span: int, is_numeric: bool, is_centered: bool, keep_with_next: bool) -> Any:
    """Return a cell element to copy. Its placeholder text is a space, which makes Word preserve white space in it."""
    target = _Cell(CT_Tc.new(), None)  # type: ignore[arg-type]
    target.width = Cm(0)
    paragraph = _fill_cell(target, " ", FILLS.get(style), bold=style == "total")
    paragraph.paragraph_format.keep_with_next = keep_with_next
    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if is_numeric else None
    if row_span != 1:
        target._tc.vMerge = "restart" if row_span else "continue"
    if is_centered:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        target.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER
    return target._tc


def _add_legend(paragraph: Any, legend: Legend) -> None:
    paragraph.paragraph_format.keep_with_next = True
    for cell in legend.cells:
        for run in _add_tagged_text(paragraph, cell):
            run._r.get_or_add_rPr().append(_make_shading(ROLE_FILLS[cell.style]))
        paragraph.add_run("   ")


def _add_cell_grid(document: Any, grid: CellGrid, columns: slice) -> None:
    names = grid.column_names[columns]
    docx_table = document.add_table(0, 1 + len(names), "Table Grid")
    docx_table.autofit = False
    for index, column in enumerate(docx_table.columns):
        column.width = Cm((TEXT_WIDTH_CM - ROW_NAME_WIDTH_CM) / len(names) if index else ROW_NAME_WIDTH_CM)
    header = docx_table.add_row()
    header._tr.get_or_add_trPr().append(_make_element("w:tblHeader"))
    for target, name in zip(header.cells, ["", *names], strict=True):
        _fill_cell(target, name, bold=True).paragraph_format.keep_with_next = True
    for name, cells in zip(grid.row_names, grid.rows, strict=True):
        docx_row = docx_table.add_row()
        docx_row._tr.get_or_add_trPr().append(_make_element("w:cantSplit"))
        name_cell, *targets = docx_row.cells
        _fill_cell(name_cell, name, bold=True)
        if len(cells) == 1:
            targets = [targets[0].merge(targets[-1])]
        for target, cell in zip(targets, cells if len(cells) == 1 else cells[columns], strict=True):
            paragraph = target.paragraphs[0]
            paragraph.paragraph_format.space_after = Pt(0)
            _add_tagged_text(paragraph, cell)
            if cell.style:
                target._tc.get_or_add_tcPr().append(_make_shading(ROLE_FILLS[cell.style]))
    _add_spacer(document)


def _add_tagged_text(paragraph: Any, cell: Cell) -> list[Any]:
    """Add the tag and the text of `cell` to `paragraph`, and return their runs."""
    runs = []
    for text, size in ((cell.tag and f"[{cell.tag}]", TAG_FONT_SIZE), (to_printable(cell.text), SMALL_FONT_SIZE)):
        if text:
            runs.append(paragraph.add_run(text))
            runs[-1].font.size = size
    return runs


def _compute_column_widths(texts: list[list[str]]) -> list[float]:
    """Return column widths in cm: enough for the longest word, plus the remainder weighted by text length."""
    columns = list(zip(*texts, strict=True))
    min_widths = [CELL_PADDING_CM + CHARACTER_WIDTH_CM * _measure_longest_word(column) for column in columns]
    unwrapped_widths = [
        max(min_width, _compute_unwrapped_width(cells))
        for min_width, (_, *cells) in zip(min_widths, columns, strict=True)
    ]
    if sum(unwrapped_widths) <= TEXT_WIDTH_CM:
        min_widths = unwrapped_widths
    weights = [min(max(map(cell_len, column)), MAX_TEXT_LENGTH) ** 1.5 + 1 for column in columns]
    remaining_width = TEXT_WIDTH_CM - sum(min_widths)
    if remaining_width < 0:
        return [width * TEXT_WIDTH_CM / sum(min_widths) for width in min_widths]
    return [width + remaining_width * weight / sum(weights) for width, weight in zip(min_widths, weights, strict=True)]


def _compute_unwrapped_width(cells: Sequence[str]) -> float:
    """Return the width in cm that wraps none of the short `cells`."""
    length = max((length for length in map(cell_len, cells) if length <= MAX_UNWRAPPED_LENGTH), default=0)
    return CELL_PADDING_CM + CHARACTER_WIDTH_CM * length


def _measure_longest_word(texts: Iterable[str]) -> int:
    """Return the length of the longest word in `texts`, in half-width characters, up to `MAX_WORD_LENGTH`."""
    return min(max(map(cell_len, " ".join(texts).split()), default=0), MAX_WORD_LENGTH)


def _make_shading(fill: str) -> Any:
    return _make_element("w:shd", val="clear", color="auto", fill=fill.lstrip("#"))


def _make_element(tag: str, **attributes: str) -> Any:
    return OxmlElement(tag, {qn(f"w:{name}"): value for name, value in attributes.items()})
