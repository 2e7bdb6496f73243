"""Export a project dataset as a spreadsheet: cleaned for re-import, or complete with invalid cells marked."""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from rich.cells import cell_len
from xlsxwriter import Workbook

from minewater.core.analytes import MAJOR_IONS, PERCENT, PRESENCE, UNSPECIFIED_BASIS, get_analyte
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Translator, to_printable
from minewater.core.storage import UTF8_BOM
from minewater.project.analysis import (
    ALTERNATIVE,
    DISSOLVED,
    METADATA_COLUMNS,
    UNKNOWN_BASIS,
    UNREADABLE_PREFIX,
    Cells,
    format_column,
    list_columns,
    split_column,
)
from minewater.project.review import ACTIVE, DatasetReview
from minewater.project.snapshot import ProjectSnapshot
from minewater.report.blocks import FILLS, Sheet
from minewater.report.exports import write_csv
from minewater.samples.metadata import COORDINATE_ROLES, OCCASION_ROLES

_UNUSED_FONT_COLOUR = "#8796a3"
_EXCEL_MAX_DIGITS = 16  # a workbook rounds numbers with more significant digits


def format_column_heading(column: str, translator: Translator) -> str:
    """Return a translated heading that the table parser maps back to `column`."""
    if column in METADATA_COLUMNS:
        return translator(f"heading.{column}")
    key, variant = split_column(column)
    definition = get_analyte(key)
    name = translator.format_feature(key) if translator.language == "zh" or key in MAJOR_IONS else key.replace("_", " ")
    if variant == ALTERNATIVE:
        return (
            format_column_heading(key, translator) + " "
        )  # the trailing space makes the duplicate heading a distinct dict key
    if variant == UNKNOWN_BASIS:
        name = next(alias for alias in definition.aliases if alias.endswith(f"={UNSPECIFIED_BASIS}")).rpartition("=")[0]
    elif variant and variant != PERCENT:
        name = f"{name}, {variant}"
    unit = PERCENT if variant == PERCENT else definition.unit.replace(PRESENCE, "")
    return f"{name} ({unit})" if unit else name


def _to_cell_value(column: str, text: str, translator: Translator) -> str | float | None:
    if not text:
        return None
    if text == "<":
        return translator("word.not_detected")
    is_label = column in METADATA_COLUMNS and column not in COORDINATE_ROLES
    if is_label or text[0] in f"<>{UNREADABLE_PREFIX}" or get_analyte(column).unit == PRESENCE:
        return text
    if column in COORDINATE_ROLES and len(text.strip("-0.").replace(".", "")) > _EXCEL_MAX_DIGITS:
        return text
    return float(text)


def _drop_derived_results(cells: Cells) -> Cells:
    """Drop each result that is derived from a total and a dissolved value, as it would re-import as a third."""
    return {column: text for column, text in cells.items() if format_column(column, DISSOLVED) not in cells}


def _build_clean_table(
    snapshot: ProjectSnapshot, analysis_ids: Sequence[int], translator: Translator
) -> dict[str, list[Any]]:
    rows = [_drop_derived_results(snapshot.get_resolved_cells(analysis_id)) for analysis_id in analysis_ids]

    def is_sparse_occasion(column: str) -> bool:
        return column in OCCASION_ROLES and not all(column in cells for cells in rows)

    # Left of the results, a blank stage or round would be read as a merged cell, and filled from the row above.
    return {
        format_column_heading(column, translator): [
            _to_cell_value(column, cells.get(column, ""), translator) for cells in rows
        ]
        for column in sorted(list_columns(rows), key=is_sparse_occasion)
    }


def _get_banner(review: DatasetReview, translator: Translator) -> str:
    is_simulated = review.active_numbers and review.snapshot.get_samples(review.dataset).simulated
    return translator(SIMULATED_DATA_CODE) if is_simulated else ""


def export_clean_csv(review: DatasetReview, translator: Translator) -> bytes:
    table = _build_clean_table(review.snapshot, sorted(review.active_numbers), translator)
    stream = io.BytesIO()
    stream.write(UTF8_BOM)
    if banner := _get_banner(review, translator):
        stream.write(f'"{banner}"\n'.encode())
    write_csv(
        Sheet("", len(review.active_numbers), lambda rows: {key: cells[rows] for key, cells in table.items()}), stream
    )
    return stream.getvalue()


def export_clean_workbook(review: DatasetReview, translator: Translator) -> bytes:
    """Return a workbook of the rows in use, with corrections applied and source names merged."""
    table = _build_clean_table(review.snapshot, sorted(review.active_numbers), translator)
    return _build_workbook(translator(f"mine.{review.dataset}"), _get_banner(review, translator), table, {}, {})


def build_records_workbook(
    name: str, records: Sequence[Mapping[str, Any]], is_simulated: bool, translator: Translator
) -> bytes:
    """Return a workbook with one row for each of `records`, which map headings to values."""
    headings = dict.fromkeys(heading for record in records for heading in record)
    table = {heading: [record.get(heading) for record in records] for heading in headings}
    return _build_workbook(name, translator(SIMULATED_DATA_CODE) if is_simulated else "", table, {}, {})


def export_annotated_workbook(review: DatasetReview, translator: Translator) -> bytes:
    """Return a workbook of every row, with its spreadsheet origin and its validation issues."""
    snapshot = review.snapshot
    analyses = [snapshot.analyses[analysis_id] for analysis_id in review.numbers]
    table: dict[str, list[Any]] = {}
    for column in review.columns:
        texts = [analysis.cells.get(column, "") for analysis in analyses]
        table[format_column_heading(column, translator)] = [_to_cell_value(column, text, translator) for text in texts]
    cell_formats: dict[tuple[int, int], dict[str, str]] = {}
    comments = {}
    for row, analysis_id in enumerate(review.numbers):
        issues_by_column = review.group_issues_by_column(analysis_id)
        for column_index, column in enumerate(review.columns):
            if review.get_state(analysis_id) != ACTIVE:
                cell_formats[row, column_index] = {"font_color": _UNUSED_FONT_COLOUR}
            elif column in issues_by_column:
                cell_formats[row, column_index] = {"bg_color": FILLS["bad"]}
                comments[row, column_index] = translator.join_clauses(
                    translator(f"correction.{kind}") for kind in issues_by_column[column]
                )
    table[translator("heading.faults")] = [
        describe_row_issues(review, analysis_id, translator) or None for analysis_id in review.numbers
    ]
    table[translator("heading.origin")] = [
        describe_row_origin(snapshot, analysis_id, translator) for analysis_id in review.numbers
    ]
    return _build_workbook(
        translator(f"mine.{review.dataset}"), _get_banner(review, translator), table, cell_formats, comments
    )


def describe_row_issues(review: DatasetReview, analysis_id: int, translator: Translator) -> str:
    analyses = review.snapshot.analyses
    if review.get_state(analysis_id) != ACTIVE:
        return translator(
            f"mine.row_{review.get_state(analysis_id)}", reason=analyses[analysis_id].exclusion_reason or ""
        )
    parts = []
    for kind in review.issues.get(analysis_id, ()):
        text = translator(f"correction.{kind}")
        if kind in ("conflicting", "repeated"):
            duplicate_names = [
                analyses[duplicate_id].name
                for duplicate_id in review.duplicates[analysis_id]
                if duplicate_id != analysis_id
            ]
            text = translator("correction.twin_of", fault=text, samples=duplicate_names)
        parts.append(text)
    if analysis_id in review.omitted_numbers:
        parts.append(translator("review.not_trained_on"))
    return translator.join_clauses(parts)


def describe_row_origin(snapshot: ProjectSnapshot, analysis_id: int, translator: Translator) -> str:
    analysis = snapshot.analyses[analysis_id]
    if analysis.spreadsheet is None:
        return translator("mine.added_by_hand")
    sheet, _, line = analysis.address.rpartition("#")
    file = " ".join(filter(None, [snapshot.config.spreadsheets[analysis.spreadsheet].file.name, sheet]))
    if analysis.is_removed_from_source:
        return translator("mine.origin_removed", file=file)
    return translator("mine.origin_row" if line.isdecimal() else "mine.origin_column", file=file, line=line)


def build_template_workbook(columns: Sequence[str], translator: Translator) -> bytes:
    return _build_workbook(
        translator("mine.ledger"), "", {format_column_heading(column, translator): [] for column in columns}, {}, {}
    )


def _build_workbook(
    name: str,
    banner: str,
    table: dict[str, list[Any]],
    cell_formats: dict[tuple[int, int], dict[str, str]],
    comments: dict[tuple[int, int], str],
) -> bytes:
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        get_format = cache(lambda **properties: workbook.add_format(properties))
        worksheet = workbook.add_worksheet(name)
        header_row = 1 if banner else 0
        if banner:
            worksheet.write_string(0, 0, banner, get_format(bg_color=FILLS["warn"]))
        for column, (text, cells) in enumerate(table.items()):
            # Right-align the heading of a numeric column, indented past the filter button.
            alignment = {"align": "right", "indent": 2} if any(isinstance(cell, float) for cell in cells) else {}
            worksheet.write_string(
                header_row,
                column,
                to_printable(text),
                get_format(bold=True, bottom=1, bg_color=FILLS["lead"], **alignment),
            )
            max_width = max(cell_len(str(cell)) for cell in (text, *cells[:200]))
            worksheet.set_column(column, column, min(max(max_width + 4, 9), 50))
            for row, cell in enumerate(cells):
                cell_format = get_format(**cell_formats.get((row, column), {}))
                if isinstance(cell, str):
                    worksheet.write_string(header_row + 1 + row, column, to_printable(cell), cell_format)
                else:
                    worksheet.write(header_row + 1 + row, column, cell, cell_format)
        for (row, column), text in comments.items():
            worksheet.write_comment(header_row + 1 + row, column, text)
        worksheet.freeze_panes(header_row + 1, 1)
        worksheet.autofilter(header_row, 0, header_row + max(map(len, table.values()), default=0), len(table) - 1)
        worksheet.set_landscape()
        worksheet.fit_to_pages(1, 0)
        worksheet.repeat_rows(header_row)
    return content.getvalue()
