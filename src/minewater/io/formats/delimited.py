"""Read CSV and TSV files."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Strings
from minewater.core.diagnostics import InputError
from minewater.core.storage import Upload, decode_text
from minewater.io.formats.grid import MAX_CELLS, Grid, check_table_size, make_grid
from minewater.io.parsing.headings import parse_heading
from minewater.io.parsing.vocabulary import get_column_role

DELIMITERS = ",\t;|"
BATCH_ROW_COUNT = 128  # small enough to fit in the CPU cache
WIDTH_GROWTH_FACTOR = 1.25  # amortises reallocation when rows keep getting longer
# Limits on the sample used to detect the delimiter.
SAMPLED_CHARACTERS = 200_000
SAMPLED_LINES = 60
SAMPLED_FIELDS = 300


def read_delimited(upload: Upload, encoding: str | None) -> Grid:
    check_table_size(upload.name, max(map(upload.content.count, (b"\n", b"\r"))) - 1, 1)
    text = decode_text(upload, encoding)
    if "\0" in text:
        raise InputError("error.not_a_table", file=upload.name)
    first_lines = text[:SAMPLED_CHARACTERS].splitlines()[:SAMPLED_LINES]
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(first_lines, candidate))
    line_count = text.count("\n") + text.count("\r") - text.count("\r\n") + 1
    stream = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    del text
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells: Strings = np.zeros((0, 0), STRING_DTYPE)
    row_lengths: list[int] = []
    width = 1
    try:
        for rows in _iter_batches(reader):
            start = len(row_lengths)
            row_lengths += map(len, rows)
            width = max(width, *row_lengths[start:])
            check_table_size(upload.name, len(row_lengths) - 1, width)
            if min(row_lengths[start:]) < width:
                rows = [row + [""] * (width - len(row)) for row in rows]
            if width > cells.shape[1]:
                cells = _expand_cells(cells[:start], line_count, width)
            # Assigning the nested lists directly is slower, as NumPy would first inspect every cell.
            cells[start : len(row_lengths), :width] = np.fromiter(chain.from_iterable(rows), object).reshape(-1, width)
    except csv.Error as error:
        raise InputError("error.quotes", file=upload.name, line=reader.line_num) from error
    return make_grid(cells[: len(row_lengths), :width], delimiter=delimiter, row_lengths=np.array(row_lengths))


def _expand_cells(filled: Strings, line_count: int, width: int) -> Strings:
    """Return `filled` copied into an array of at least `width` columns, with all the rows allowed at that width."""
    height = min(line_count, MAX_CELLS // width + 1)
    capacity = max(width, int(filled.shape[1] * WIDTH_GROWTH_FACTOR))
    cells = np.zeros((height, capacity), STRING_DTYPE, order="F")  # column-major, as the parsers read by column
    cells[: len(filled), : filled.shape[1]] = filled
    return cells


def _iter_batches(rows: Iterator[list[str]]) -> Iterator[list[list[str]]]:
    while batch := list(islice(rows, BATCH_ROW_COUNT)):
        yield batch


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return the number of recognised headings that `delimiter` yields, and the number of `lines` that it splits."""
    rows = [line.split(delimiter)[:SAMPLED_FIELDS] for line in lines if delimiter in line]
    texts = {cell.strip('" ') for row in rows for cell in row}
    candidate_headings = (text for text in texts if text[:1].isalpha() and not set(text) & set("\t;|"))
    return sum(bool(parse_heading(text).analyte or get_column_role(text).name) for text in candidate_headings), len(
        rows
    )
