"""Convert a DataFrame, or an array of the six major ions, to `Samples`, preserving its rows and their order."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from minewater.core.analytes import MAJOR_IONS, PERCENT, PRESENCE, UNSPECIFIED_BASIS, load_analytes
from minewater.core.arrays import STRING_DTYPE, Strings, build_mask
from minewater.core.diagnostics import InputError
from minewater.core.storage import Upload
from minewater.io.assembly import assemble_samples
from minewater.io.formats.grid import Grid
from minewater.io.options import IGNORE, LABEL_ROLES, ReadOptions
from minewater.io.parse_report import ParseReport
from minewater.io.parsing.headings import ParsedHeading, parse_heading, resolve_column_key
from minewater.io.parsing.values import MAX_VALUE, ParsedColumn, has_rotten_egg_odour, parse_column
from minewater.io.series import UNPARSED_COLUMN_PREFIX, RawResultColumn, ResultSeries, convert_column, convert_limits
from minewater.io.tables.labels import Label, build_block, format_line_addresses
from minewater.io.tables.qualifiers import apply_flags, find_flag_columns, find_limit_columns
from minewater.io.tables.results import build_odour_series
from minewater.samples.metadata import METADATA_ROLES, REMARK
from minewater.samples.table import Qualifier, Samples

DEFAULT_FRAME_NAME = "X"
_UNNAMED_COLUMN = re.compile(r"^Unnamed: \d+$")  # what pandas calls a column with no heading
_PERCENT_ION_KEYS = (*MAJOR_IONS, "Na", "K", "CO3")


def to_samples(table: Any, extra: Sequence[str] = (), percent: bool = False) -> Samples:
    """Return an estimator's input as `Samples`.

    Estimators show no notes, so an unreadable result raises `InputError`.
    """
    if not isinstance(table, Samples | pd.DataFrame):
        if np.shape(table)[1:] != (len(MAJOR_IONS),):
            raise InputError("error.array_shape", analytes=list(MAJOR_IONS))
        table = pd.DataFrame(table, columns=list(MAJOR_IONS))
    if len(table) == 0:
        raise InputError("python.empty", name=DEFAULT_FRAME_NAME)
    if isinstance(table, Samples):
        return table
    samples = read_frame_columns(table, ReadOptions(extra=extra), percent)
    for note in samples.notes:
        # Unrecognised odour descriptions are retained, and count as a hazard indicator.
        if (
            note.code in ("read.unreadable", "read.ambiguous_numbers")
            and resolve_column_key(note.values["heading"]) != "odour"
        ):
            raise InputError("error.frame_column", heading=note.values["heading"], cells=note.values["cells"])
    return samples


def read_frame_columns(
    frame: pd.DataFrame, options: ReadOptions, percent: bool = False, name: str = DEFAULT_FRAME_NAME
) -> Samples:
    """Return a sample for each row of `frame`.

    Values are in canonical units unless a heading gives one; NaN is missing.
    """
    parse_report = ParseReport()
    titles = [str(title) for title in frame.columns]
    headings = [_parse_frame_heading(title, frame, options, percent) for title in titles]
    candidates = options.find_role_columns(
        [[] if heading.analyte else [title] for title, heading in zip(titles, headings, strict=True)], lambda _: True
    )
    roles = {
        role: candidates[role][0] for role in (*LABEL_ROLES, *METADATA_ROLES, "month", "day") if role in candidates
    }
    limits = find_limit_columns(titles, headings)
    flags = find_flag_columns(
        titles, headings, lambda column: to_text_array(frame.iloc[:, column]), [*roles.values(), *limits.values()]
    )

    converted_series = (
        _read_result_series(frame, column, heading, flags.get(column, []), limits.get(column), options, parse_report)
        for column, heading in enumerate(headings)
        if heading.analyte
    )
    series = list(filter(None, converted_series))
    meanings = {column: "flag" for flag_indices in flags.values() for column in flag_indices}
    meanings |= dict.fromkeys(limits.values(), "detection_limit") | dict.fromkeys(candidates.get(IGNORE, ()), IGNORE)
    meanings |= {column: "date" if role in ("month", "day") else role for role, column in roles.items()}
    unrecognized_cells = {}
    for column, title in enumerate(titles):
        if headings[column].analyte:
            continue
        meaning = meanings.get(column, "")
        parse_report.record_column(title, meaning)
        # Free text is searched for hazard indicators, as in a file.
        if meaning in ("", REMARK) and not pd.api.types.is_numeric_dtype(frame.iloc[:, column]):
            cells = np.strings.strip(to_text_array(frame.iloc[:, column]))
            if len(odour_rows := np.flatnonzero(build_mask(cells, has_rotten_egg_odour))):
                series += filter(None, [build_odour_series(title, cells[odour_rows], odour_rows, str, parse_report)])
            if not meaning:
                unrecognized_cells[UNPARSED_COLUMN_PREFIX + title] = cells

    rows = np.arange(len(frame))
    grid = Grid(np.empty(0), rows, np.arange(len(titles)))
    labels = [
        Label(role, np.strings.strip(to_text_array(frame.iloc[:, column])), grid.make_address_lookup(rows, column))
        for role, column in roles.items()
    ]
    labels.append(Label("id", to_text_array(frame.index), str))
    block = build_block(labels, format_line_addresses(grid, rows), (), options, parse_report)
    metadata = {**block.metadata, **unrecognized_cells}
    block = replace(block, series=series, metadata=metadata, has_sample_ids="id" in roles)
    return assemble_samples(name, block, parse_report)


def to_csv_upload(frame: pd.DataFrame, options: ReadOptions, name: str = DEFAULT_FRAME_NAME) -> Upload:
    """Return `frame` as an in-memory CSV file. A named or non-integer index becomes the first column."""
    if frame.columns.nlevels == 1:
        frame = frame.set_axis([_UNNAMED_COLUMN.sub("", str(title)) for title in frame.columns], axis="columns")
    has_labels = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
    text = frame.to_csv(index=has_labels, decimal=options.decimal or ".")
    return Upload(name, text.encode("utf-8-sig"))


def to_text_array(cells: Iterable[Any]) -> Strings:
    """Return `cells` as an array of strings, with "" for every missing value."""
    values = np.asarray(cells, dtype=object)
    texts = np.array([str(value) for value in values.tolist()], STRING_DTYPE)
    texts[pd.isna(values)] = ""
    return texts


def _parse_frame_heading(title: str, frame: pd.DataFrame, options: ReadOptions, percent: bool) -> ParsedHeading:
    """Parse `title`, with the meq% unit or unspecified basis that `Samples.to_frame` stores in `frame.attrs`."""
    analyte = load_analytes().get(title)
    heading = (
        options.apply_override(title, ParsedHeading(analyte, is_recognized=True))
        if analyte
        else options.resolve_heading(title)
    )
    if heading.analyte is None or heading.unit:
        return heading
    if frame.attrs.get("units", {}).get(title) == PERCENT or (percent and heading.analyte.key in _PERCENT_ION_KEYS):
        return replace(heading, unit=parse_heading(PERCENT).unit)
    if title in frame.attrs.get("open_basis", ()):
        return replace(heading, implied_basis=UNSPECIFIED_BASIS)
    return heading


def _read_result_series(
    frame: pd.DataFrame,
    column: int,
    heading: ParsedHeading,
    flag_indices: list[int],
    limit_column: int | None,
    options: ReadOptions,
    parse_report: ParseReport,
) -> ResultSeries | None:
    def get_address(row: int) -> str:
        return str(frame.index[row])

    is_presence = heading.analyte is not None and heading.analyte.unit == PRESENCE
    cells, results = _parse_frame_column(frame.iloc[:, column], options, is_presence)
    limits = None
    if limit_column is not None:
        _, reported_limits = _parse_frame_column(frame.iloc[:, limit_column], options, is_presence=False)
        limits = convert_limits(heading, reported_limits)
    for flag_index in flag_indices:
        texts = to_text_array(frame.iloc[:, flag_index])
        title = str(frame.columns[flag_index])
        results, is_unknown = apply_flags(results, texts, title, limits)
        parse_report.report_cells("read.unknown_words", is_unknown, texts, get_address, heading=title)
        results = results.mark_unreadable(texts == "?")  # already reported when the original file was read
    title = str(frame.columns[column])
    return convert_column(
        RawResultColumn(title, (), heading, cells, results, limits, np.arange(len(frame)), get_address), parse_report
    )


def _parse_frame_column(
    column: pd.Series[Any], options: ReadOptions, is_presence: bool
) -> tuple[Strings, ParsedColumn]:
    """Return the cells as text and as results. In a numeric column, only negative and out-of-range values get text."""
    if is_presence or not pd.api.types.is_any_real_numeric_dtype(column):
        cells = to_text_array(column)
        return cells, parse_column(cells, options.decimal or ".", is_presence)
    values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    is_out_of_range = np.abs(values) > MAX_VALUE
    qualifiers = np.select(
        [np.isnan(values), is_out_of_range], [Qualifier.MISSING, Qualifier.UNREADABLE], Qualifier.EXACT
    )
    cells = np.zeros(len(values), STRING_DTYPE)
    cells[is_out_of_range | (values < 0)] = values[is_out_of_range | (values < 0)].astype(STRING_DTYPE)
    values[is_out_of_range] = np.nan
    return cells, ParsedColumn(values, qualifiers.astype(np.int8), [], {}, np.zeros(len(values), dtype=bool))
