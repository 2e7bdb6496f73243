"""The entry point for reading analyses, used by every command, the web app and `read_samples`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from minewater.core.analytes import ANIONS, CATIONS
from minewater.core.arguments import validate_column_mapping, validate_name, validate_names
from minewater.core.arrays import STRING_DTYPE
from minewater.core.diagnostics import SIMULATED_DATA_CODE, InputError, make_finding
from minewater.core.storage import File, Upload, is_project_file, load_file
from minewater.io.assembly import assemble_samples
from minewater.io.formats.delimited import read_delimited
from minewater.io.formats.grid import Grid
from minewater.io.formats.signatures import is_workbook
from minewater.io.merge import merge_blocks
from minewater.io.notes import group_notes
from minewater.io.options import LABEL_ROLES, ReadOptions
from minewater.io.parse_report import MAX_QUOTED_LENGTH, CellStatus, ParseReport, SheetRoles
from minewater.io.parsing.dates import DateOrder, parse_single_date
from minewater.io.parsing.remarks import has_unit_statement
from minewater.io.parsing.vocabulary import is_non_sample_sheet
from minewater.io.series import UNPARSED_DATE_KEY, SampleBlock
from minewater.io.tables.captions import find_excluding_title, list_footnotes, list_row_texts, parse_fields
from minewater.io.tables.model import SAMPLED_LINES, map_texts
from minewater.io.tables.parser import parse_tables
from minewater.io.tables.roles import has_results
from minewater.io.tables.segmentation import SEARCHED_ROWS, find_anchor
from minewater.samples.metadata import METADATA_ROLES, REMARK
from minewater.samples.table import Samples

if TYPE_CHECKING:
    import pandas as pd

# A type alias is evaluated lazily, so `inspect.signature` works without importing pandas.
type FileOrFrame = File | pd.DataFrame

PER_KILOGRAM = re.compile(r"(?<=g) ?/ ?kg\b|(?<=g)[ ·]kg ?(-1|⁻¹)", re.IGNORECASE)
MAX_QUOTED_HEADING_LENGTH = 80  # characters, in an error message


def read_samples(
    file: FileOrFrame,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    extra: Sequence[str] = (),
    decimal: str | None = None,
    date_order: DateOrder | None = None,
) -> Samples:
    """Read a table of water analyses, in any supported layout.

    Parameters
    ----------
    file : path or DataFrame
        A CSV, TSV, xlsx, xls, ods, docx or text PDF file. A DataFrame is read as the same table in a file would be.
    sheet : str, optional
        The only sheet of a workbook to read, or the only table of a document, such as "T3".
    encoding : str, optional
        The encoding of a text file. By default it is detected.
    columns : dict, optional
        Overrides, by heading: `{"Cond.": "EC mS/cm", "Fe": "µg/L", "Horizon": "source", "B": "ignore"}`.
    extra : str or list of str
        Numeric columns to read although they are not analytes.
    decimal : {".", ","}, optional
        The decimal separator, if it is ambiguous in the file.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year, if it is ambiguous in the file.

    Returns
    -------
    Samples
        Each analyte is converted to its canonical unit, which is mg/L for concentrations. `notes` lists the
        assumptions made and each cell that could not be parsed.

    Raises
    ------
    InputError
        If the file cannot be read, or an entry of `columns` cannot be applied.

    Examples
    --------
    >>> import minewater as mw
    >>> import pandas as pd
    >>> samples = mw.read_samples(pd.DataFrame({"sample": ["W1"], "Ca": [80], "Fe (µg/L)": [250]}))
    >>> print(samples.estimate("Fe"))
    [0.25]
    """
    options = ReadOptions(
        sheet=validate_name(sheet, "sheet"),
        encoding=validate_name(encoding, "encoding"),
        columns=validate_column_mapping(columns, "columns"),
        extra=validate_names(extra, "extra"),
        decimal=validate_name(decimal, "decimal"),
        date_order=cast(DateOrder | None, validate_name(date_order, "date_order")),
    )
    samples = (
        read_file(file, options) if isinstance(file, str | os.PathLike | Upload) else read_dataframe(file, options)
    )
    options.validate_overrides(samples.columns, samples.name)
    return samples


def read_dataframe(frame: object, options: ReadOptions, name: str = "X") -> Samples:
    """Return the samples in the DataFrame `frame`, as `read_file` does. Messages refer to it by `name`."""
    import pandas as pd

    from minewater.io.dataframes import read_frame_columns, to_csv_upload

    if not isinstance(frame, pd.DataFrame):
        raise InputError("error.not_a_frame", kind=type(frame).__name__)
    if options.sheet or options.encoding:
        raise InputError("error.frame_options")
    if len(frame) == 0:
        raise InputError("python.empty", name=name)
    if "units" in frame.attrs:  # written by `Samples.to_frame`, with information that CSV cannot hold
        return read_frame_columns(frame, options, name=name)
    return read_file(to_csv_upload(frame, options, name), options)


def read_file(file: File, options: ReadOptions) -> Samples:
    """Return the samples in `file`. The caller validates `options.columns`, which may apply to another file."""
    return _parse_file(file, options, ParseReport())


def read_cell_roles(file: File, options: ReadOptions) -> list[SheetRoles]:
    """Return each sheet of `file` with the role of each cell, even if no sample can be read from it."""
    sheets: list[SheetRoles] = []
    try:
        _parse_file(file, options, ParseReport(sheet_roles=sheets))
    except InputError:
        if not sheets:
            raise
    return sheets


def _parse_file(file: File, options: ReadOptions, parse_report: ParseReport) -> Samples:
    name, grids = load_grids(file, options, parse_report)
    titles = " ".join(_get_first_row(grids[0])).lower() if grids else ""
    if "simulated data" in titles or "模拟数据" in titles:
        parse_report.notes.insert(0, make_finding(SIMULATED_DATA_CODE))
    blocks: list[SampleBlock] = []
    cover_remarks: list[str] = []
    grids = [_add_result_column(grid, options) for grid in grids] if len(grids) == 1 else grids
    for grid in grids:
        parse_report.open_sheet(grid)
        note_count, column_count = len(parse_report.notes), len(parse_report.columns)
        if len(grids) > 1 and is_non_sample_sheet(grid.sheet):
            parse_report.notes.append(make_finding("read.sheet_of_controls", sheet=grid.sheet))
            parse_report.mark_cells(grid, CellStatus.OTHER_SHEET)
        elif sheet_blocks := [
            block for block in _parse_blocks(grid, cover_remarks, options, parse_report) if block.series
        ]:
            blocks += sheet_blocks
        elif grid.is_document_table:
            title = next(iter(list_row_texts(grid, np.flatnonzero(grid.rows < 0).tolist())), "")
            del parse_report.notes[note_count:]
            parse_report.columns = dict(list(parse_report.columns.items())[:column_count])
            parse_report.notes.append(
                make_finding("read.tables_skipped", tables=[f"{grid.sheet} {title[:MAX_QUOTED_LENGTH]}".strip()])
            )
            parse_report.mark_cells(grid, CellStatus.OTHER_SHEET)
        elif len(grid.cells) and grid.sheet:
            parse_report.notes.append(make_finding("read.sheet_skipped", sheet=grid.sheet))
            parse_report.mark_cells(grid, CellStatus.OTHER_SHEET)
            cover_remarks = _parse_cover_page(grid, options) or cover_remarks
        parse_report.close_sheet(grid)
    if not blocks:
        raise _build_no_samples_error(name, grids, options, parse_report)
    del grids
    samples = assemble_samples(name, _apply_defaults(merge_blocks(blocks, parse_report.notes), options), parse_report)
    return replace(samples, notes=group_notes(samples.notes))


def _apply_defaults(block: SampleBlock, options: ReadOptions) -> SampleBlock:
    """Return `block` with the user's date and site for the whole file, for the samples that have none."""
    if options.date:
        date = parse_single_date(options.date, options.date_order)
        is_undated = np.isnat(block.dates) & (block.metadata.get(UNPARSED_DATE_KEY, "") == "")
        block = replace(block, dates=np.where(is_undated, date, block.dates))
    # A stage stands in for the site in a table that names none.
    has_no_site = (block.sites == "") | (block.sites == block.metadata.get("stage", ""))
    return replace(block, sites=np.where(has_no_site, options.site, block.sites)) if options.site else block


def _add_result_column(grid: Grid, options: ReadOptions) -> Grid:
    """Return `grid`, with a blank odour column if its first row has only label and remark headings.

    The table parsers locate a header by its analytes, but field observations may be recorded before any result.
    """
    roles = [options.resolve_role(text).name for text in _get_first_row(grid)]
    if REMARK not in roles or not set(roles) <= {*LABEL_ROLES, *METADATA_ROLES, "serial"}:
        return grid
    if find_anchor(grid, options):
        return grid
    odours = np.zeros(len(grid.cells), STRING_DTYPE)
    odours[0] = "odour"
    columns = np.append(grid.columns, grid.columns[-1] + 1)
    return replace(grid, cells=np.column_stack([grid.cells, odours]), columns=columns, row_lengths=None)


def _get_first_row(grid: Grid) -> list[str]:
    return list_row_texts(grid, range(min(len(grid.cells), 1)))


def load_grids(file: File, options: ReadOptions, parse_report: ParseReport) -> tuple[str, list[Grid]]:
    upload = load_file(file)
    if is_project_file(upload):
        raise InputError("mine.not_a_spreadsheet", file=upload.name)
    if not upload.content.strip():
        raise InputError("error.empty_file", file=upload.name)
    if is_workbook(upload):
        from minewater.io.formats.workbooks import read_workbook  # slow import

        return upload.name, read_workbook(upload, options.sheet, parse_report.notes, options.encoding)
    if options.sheet:
        raise InputError("error.no_sheets", file=upload.name, sheet=options.sheet)
    return upload.name, [read_delimited(upload, options.encoding)]


def _parse_blocks(
    grid: Grid, cover_remarks: list[str], options: ReadOptions, parse_report: ParseReport
) -> Iterator[SampleBlock]:
    remarks = [*cover_remarks, *list_footnotes(grid)]
    if has_unit_statement(
        sheet_name := grid.tab_name.replace("_", " ")
    ):  # a sheet name cannot contain a slash, hence "meq_L"
        remarks.append(sheet_name)
    return parse_tables(_convert_per_kilogram(grid, options, parse_report), remarks, options, parse_report)


def _convert_per_kilogram(grid: Grid, options: ReadOptions, parse_report: ParseReport) -> Grid:
    """Return `grid` with units per kilogram as per litre, if it is a water analysis with cations and anions."""
    texts = set(grid.cells[:SAMPLED_LINES].ravel().tolist())
    if not any(map(PER_KILOGRAM.search, texts)) or any("g/l" in text.lower() for text in texts):
        return grid
    analytes = (options.resolve_heading(PER_KILOGRAM.sub("/L", text)).analyte for text in texts)
    keys = {analyte.key for analyte in analytes if analyte}
    if not (keys & {*CATIONS, "Na", "K"} and keys & set(ANIONS)) or find_excluding_title(list(texts), options):
        return grid
    parse_report.notes.append(make_finding("read.per_kilogram"))
    cells = map_texts(grid.cells.ravel(), lambda text: PER_KILOGRAM.sub("/L", text))
    return replace(grid, cells=cells.reshape(grid.cells.shape))


def _parse_cover_page(grid: Grid, options: ReadOptions) -> list[str]:
    """Return "label: value" remarks from a sheet with no results, which describe the sample on the following sheet."""
    texts = list_row_texts(grid, range(min(len(grid.cells), SEARCHED_ROWS)))
    return [f"{label}: {value}" for label, value in parse_fields(texts, options).values()]


def _build_no_samples_error(
    name: str, grids: list[Grid], options: ReadOptions, parse_report: ParseReport
) -> InputError:
    def has_header(grid: Grid) -> bool:
        is_header_only = len(grid.cells) == 1 and any(
            options.resolve_role(text)[0] == "analyte" for text in grid.get_row(0)
        )
        return bool(is_header_only or find_anchor(grid, options))

    if tables := [table for note in parse_report.notes for table in note.values.get("tables", ())]:
        return InputError("error.no_water_tables", file=name, tables=tables)
    grids_with_header = [grid for grid in grids if has_header(grid)]
    grids_without_header = [
        grid for grid in grids if grid not in grids_with_header and len(grid.cells) and has_results(grid.get_row(0))
    ]
    if grids_with_header and grids_without_header:
        return InputError(
            "error.sheets_without_header", file=name, sheets=[grid.sheet for grid in grids_without_header]
        )
    if skipped_labels := [label for note in parse_report.notes for label in note.values.get("labels", ())]:
        return InputError("error.only_other_rows", file=name, labels=skipped_labels)
    if grids_with_header and not any(column.meaning == "" for column in parse_report.columns):
        return InputError("error.no_samples", file=name)
    first_rows = [text[:MAX_QUOTED_HEADING_LENGTH] for grid in grids for text in _get_first_row(grid)]
    headings = [column.heading for column in parse_report.columns] or first_rows
    if per_kilogram := [heading for heading in (*headings, *first_rows) if PER_KILOGRAM.search(heading)]:
        return InputError("error.per_kilogram", file=name, headings=list(dict.fromkeys(per_kilogram)))
    return InputError("error.no_analytes", file=name, headings=headings)
