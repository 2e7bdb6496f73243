"""Render blocks and sheets as an Excel workbook. Numbers are numeric cells, and text is never a formula."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import batched
from typing import Any

from rich.cells import cell_len
from xlsxwriter import Workbook

from minewater.core.analytes import load_analytes
from minewater.core.diagnostics import InputError, Translator, load_catalogue, to_printable
from minewater.quality.grading import CLASS_NAMES
from minewater.report.blocks import (
    ALARM_STYLES,
    FILLS,
    HAZARD_LEVEL_STYLES,
    ROLE_FILLS,
    Block,
    Bullets,
    Cell,
    CellGrid,
    DefinitionList,
    Fraction,
    Heading,
    Legend,
    Picture,
    Sheet,
    Signatures,
    Table,
    Term,
    Text,
)
from minewater.report.pictures import render_pictures

MAX_CELLS = 5_000_000
MIN_COLUMNS = 8
COLUMN_WIDTH = 15
ROW_NAME_WIDTH = 6
ROW_HEIGHT_POINTS = 15
A4_PAPER = 9  # Excel's paper size code
CM_PER_INCH = 2.54
POINTS_PER_INCH = 72
WIDTH_SAMPLE_ROWS = 50  # rows that are measured to set a column's width
MIN_COLUMN_WIDTH = 9
MAX_COLUMN_WIDTH = 50
SUPERSCRIPT = 1
SUBSCRIPT = 2
_PLAIN_NUMBER = re.compile(r"[-−]?(?P<integer>[\d,]+)(\.(?P<decimals>\d+))?(?P<exponent>e[-+]?\d+)?(?P<percent>%?)")
_CLASS_FILLS = {name: FILLS[f"class{code}"] for code, name in enumerate(CLASS_NAMES) if name}


def render_workbook(
    blocks: Sequence[Block], sheets: Sequence[Sheet], translator: Translator, appendix: Sequence[Block] = ()
) -> bytes:
    if sum(sheet.row_count * len(sheet.to_columns(slice(0, 1))) for sheet in sheets) > MAX_CELLS:
        raise InputError("error.workbook_output", cells=MAX_CELLS)
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        get_format = cache(lambda **properties: workbook.add_format(properties))
        if blocks:
            _write_blocks(workbook.add_worksheet(translator("word.summary")), blocks, get_format)
        for sheet in sheets:
            _write_sheet(workbook.add_worksheet(sheet.name), sheet, get_format, translator)
        if appendix:
            _write_blocks(workbook.add_worksheet(translator("reading.sheet")), appendix, get_format)
    return content.getvalue()


def _configure_printing(worksheet: Any) -> None:
    worksheet.set_landscape()
    worksheet.set_paper(A4_PAPER)
    worksheet.fit_to_pages(1, 0)
    worksheet.set_footer("&C&P / &N")


def _write_blocks(worksheet: Any, blocks: Sequence[Block], get_format: Any) -> None:
    worksheet.set_column(0, 40, COLUMN_WIDTH)
    worksheet.hide_gridlines(2)
    _configure_printing(worksheet)
    worksheet.set_portrait()
    worksheet.set_margins(0.4, 0.4, 0.5, 0.6)
    column_count = max([MIN_COLUMNS, *(len(block.header) for block in blocks if isinstance(block, Table))])
    images = render_pictures(blocks, "png")
    row = 0

    def write_paragraph(text: str, **properties: Any) -> None:
        nonlocal row
        cell_format = get_format(text_wrap=True, valign="top", **properties)
        worksheet.merge_range(row, 0, row, column_count - 1, "", cell_format)
        worksheet.write_string(row, 0, to_printable(text), cell_format)
        worksheet.set_row(
            row, (properties.get("font_size", 11) + 5) * (1 + cell_len(text) // (column_count * COLUMN_WIDTH))
        )
        row += 1

    for block in blocks:
        match block:
            case Heading():
                if row > 0:
                    row += 1
                write_paragraph(block.text, bold=True, font_size=17 - 2 * block.level, font_color="#0b5c8a")
            case Text():
                write_paragraph(
                    block.text,
                    bold=block.style in ("lead", "bad", "caption"),
                    **_to_fill_properties(FILLS.get(block.style)),
                )
            case Bullets():
                for item in block.items:
                    write_paragraph(f"• {item}")
            case DefinitionList():
                for pairs in block.group_rows():
                    write_paragraph("    ".join(f"{title}: {value}" for title, value in pairs))
            case Fraction():
                _write_fraction(worksheet, row, block, get_format)
                row += 2
            case Picture():
                row += _insert_picture(worksheet, row, block, next(images))
                write_paragraph(block.caption, italic=True)
            case Signatures():
                row += 1
                write_paragraph("    ".join(f"{role} {'_' * 16}" for role in block.roles))
            case Legend():
                for entries in batched(block.cells, MIN_COLUMNS - 1, strict=False):
                    _write_tagged_cells(worksheet, row, entries, get_format)
                    row += 1
                row += 1
            case CellGrid():
                _write_cell_grid(worksheet, row, block, get_format)
                row += len(block.rows) + 2
            case Table(is_centered=True):
                _write_centered_table(worksheet, row, block, get_format)
                row += len(block.rows) + 2
            case Table():
                for column, (title, is_numeric) in enumerate(
                    zip(block.header, block.flag_numeric_columns(), strict=True)
                ):
                    cell_format = get_format(
                        bold=True, bottom=1, indent=1, text_wrap=True, align="right" if is_numeric else "left"
                    )
                    worksheet.write_string(row, column, to_printable(title), cell_format)
                for cells in block.to_cells():
                    row += 1
                    worksheet.set_row(row, 16 * max(1 + cell_len(cell.text) // (COLUMN_WIDTH - 4) for cell in cells))
                    for column, cell in enumerate(cells):
                        cell_format = {
                            "valign": "top",
                            "text_wrap": True,
                            "indent": 1,
                            **_to_fill_properties(FILLS.get(cell.style)),
                        }
                        if cell.value is None:
                            worksheet.write_string(row, column, to_printable(cell.text), get_format(**cell_format))
                        else:
                            number_format = _infer_number_format(cell.text)
                            worksheet.write_number(
                                row,
                                column,
                                cell.value,
                                get_format(num_format=number_format, align="right", **cell_format),
                            )
                row += 2


def _write_centered_table(worksheet: Any, first_row: int, table: Table, get_format: Any) -> None:
    rows = [[Cell(title, style="total") for title in table.header], *table.to_cells()]
    for row, cells in enumerate(rows, first_row):
        worksheet.set_row(row, 16 * max(1 + cell_len(cell.text) // COLUMN_WIDTH for cell in cells))
        for column, cell in enumerate(cells):
            properties = {"align": "center", "valign": "vcenter", "text_wrap": True, "border": 1}
            properties |= _to_fill_properties(FILLS.get(cell.style))
            number_format = "@" if cell.value is None else _infer_number_format(cell.text)
            cell_format = get_format(bold=cell.style == "total", num_format=number_format, **properties)
            if cell.row_span > 1:
                worksheet.merge_range(row, column, row + cell.row_span - 1, column, "", cell_format)
            if cell.value is not None:
                worksheet.write_number(row, column, cell.value, cell_format)
            elif cell.row_span:
                worksheet.write_string(row, column, to_printable(cell.text), cell_format)


def _write_cell_grid(worksheet: Any, first_row: int, grid: CellGrid, get_format: Any) -> None:
    worksheet.set_landscape()
    worksheet.set_column(0, 0, ROW_NAME_WIDTH)
    name_format = get_format(bold=True, align="center", valign="top")
    for column, name in enumerate(grid.column_names, 1):
        worksheet.write_string(first_row, column, name, name_format)
    for row, (name, cells) in enumerate(zip(grid.row_names, grid.rows, strict=True), first_row + 1):
        if name:
            worksheet.write_number(row, 0, int(name), name_format)
        span = len(grid.column_names) if len(cells) == 1 else 1
        if span > 1:
            worksheet.merge_range(row, 1, row, span, "", get_format())
        _write_tagged_cells(worksheet, row, cells, get_format, span)


def _write_tagged_cells(worksheet: Any, row: int, cells: Sequence[Cell], get_format: Any, span: int = 1) -> None:
    """Write `cells` as text from the second column. A tag is part of the number format, so the value is unchanged."""
    line_count = max(1 + cell_len(f"[{cell.tag}] {cell.text}") // (span * COLUMN_WIDTH + 1) for cell in cells)
    worksheet.set_row(row, (ROW_HEIGHT_POINTS + 1) * line_count)
    for column, cell in enumerate(cells, 1):
        cell_format = get_format(
            num_format=f'"[{cell.tag}] "@' if cell.tag else "@",
            text_wrap=True,
            valign="top",
            border=1,
            border_color="#c3ccd3",
            **_to_fill_properties(ROLE_FILLS.get(cell.style)),
        )
        worksheet.write_string(row, column, to_printable(cell.text), cell_format)


def _infer_number_format(text: str) -> str:
    """Return the Excel number format that displays a value as `text` does. A bound such as ">99%" is a literal."""
    match = _PLAIN_NUMBER.fullmatch(text)
    if match is None:
        literal = '"' + text.replace('"', "") + '"'
        return f"{literal};{literal}"  # without a section for negative values, Excel adds a minus sign
    integer = "#,##0" if "," in match["integer"] else "0"
    decimals = "." + "0" * len(match["decimals"]) if match["decimals"] else ""
    return integer + decimals + ("E+00" if match["exponent"] else "") + match["percent"]


def _write_fraction(worksheet: Any, row: int, fraction: Fraction, get_format: Any) -> None:
    def write_terms(row_index: int, column: int, terms: Sequence[Term], cell_format: Any) -> None:
        parts: list[Any] = []
        for text, subscript, superscript in terms:
            parts.append(f" {text}")
            if superscript:
                parts += [get_format(font_script=SUPERSCRIPT), superscript]
            parts += [get_format(font_script=SUBSCRIPT), subscript]
        if parts:
            worksheet.write_rich_string(row_index, column, *parts, cell_format)

    for column, terms, align in ((0, (), "left"), (1, fraction.prefix, "right"), (3, fraction.suffix, "left")):
        cell_format = get_format(valign="vcenter", align=align)
        worksheet.merge_range(row, column, row + 1, column, "" if column else fraction.text, cell_format)
        write_terms(row, column, terms, cell_format)
    write_terms(row, 2, fraction.numerator, get_format(bottom=1, align="center"))
    write_terms(row + 1, 2, fraction.denominator, get_format(align="center"))


def _insert_picture(worksheet: Any, row: int, picture: Picture, content: bytes) -> int:
    """Insert `picture`, rendered as the PNG `content`, at `row`, and return the number of rows that it covers."""
    from matplotlib.image import imread

    from minewater.report.figures.canvas import DPI

    height, width = imread(io.BytesIO(content)).shape[:2]
    scale = picture.width / CM_PER_INCH * DPI / width
    options = {"image_data": io.BytesIO(content), "x_scale": scale, "y_scale": scale, "description": picture.caption}
    worksheet.insert_image(row, 0, "picture.png", options)
    return int(height * scale / DPI * POINTS_PER_INCH / ROW_HEIGHT_POINTS) + 1


def _write_sheet(worksheet: Any, sheet: Sheet, get_format: Any, translator: Translator) -> None:
    worksheet.freeze_panes(1, 1)
    _configure_printing(worksheet)
    worksheet.repeat_rows(0)
    row = 1
    for columns in replace(sheet, to_columns=sheet.to_display_columns or sheet.to_columns).iter_chunks():
        for column, (key, cells) in enumerate(columns.items()):
            title = _translate_column_key(key, translator)
            if row == 1:
                worksheet.write_string(
                    0, column, to_printable(title), get_format(bold=True, bottom=1, bg_color="#eef5f9")
                )
                max_width = max(cell_len(str(cell)) for cell in (title, *cells[:WIDTH_SAMPLE_ROWS]))
                worksheet.set_column(column, column, min(max(max_width + 3, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH))
            for row_index, cell in enumerate(cells, row):
                if isinstance(cell, str):
                    fill = _CLASS_FILLS.get(cell.rpartition("-")[2]) if key.startswith("class_") else None
                    text = to_printable(cell)
                    if fill:
                        text = translator.format_class(*map(CLASS_NAMES.index, cell.split("-")))
                    elif key.startswith("check_"):
                        text = translator(f"check.{cell}")
                    elif key == "alarm":
                        text = translator(f"watch.{cell}")
                        fill = FILLS.get(ALARM_STYLES[cell])
                    elif key.startswith("hazard_"):
                        text = translator(f"verdict.{cell}")
                        fill = FILLS.get(HAZARD_LEVEL_STYLES[cell])
                    worksheet.write_string(row_index, column, text, get_format(**_to_fill_properties(fill)))
                elif isinstance(cell, bool):
                    worksheet.write_string(row_index, column, translator("word.yes" if cell else "word.no"))
                elif cell is not None:
                    worksheet.write(row_index, column, cell)
        row += len(cells)
    worksheet.autofilter(0, 0, row - 1, len(columns) - 1)


def _translate_column_key(key: str, translator: Translator) -> str:
    """Return the translated workbook heading for the CSV column `key`."""
    titles = load_catalogue("column")
    prefix, _, subject = key.partition("_")
    head, _, suffix = key.rpartition(" ")
    if key in titles:
        return translator(f"column.{key}")
    if key.startswith("share_high_"):
        return translator("column.most_of", name=key.removeprefix("share_high_"))
    if key.startswith("likelihood_ratio_"):
        return translator("column.ratio_of", name=key.removeprefix("likelihood_ratio_"))
    if f"{prefix}_of" in titles and subject:
        names = {
            "class": translator.format_analyte(subject),
            "check": translator(f"check.{subject}") if prefix == "check" else "",
        }
        return translator(f"column.{prefix}_of", name=names.get(prefix, subject))
    if f"{suffix}_for" in titles:
        return translator(
            f"column.{suffix}_for", name=translator.format_feature(head) if head in load_analytes() else head
        )
    name, bracket, unit = key.partition(" (")
    return translator.format_feature(name) + bracket + unit if name in load_analytes() else key


def _to_fill_properties(colour: str | None) -> dict[str, str]:
    return {"bg_color": colour} if colour else {}
