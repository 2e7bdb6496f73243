import csv
import io

import numpy as np
import pytest

from minewater.report.blocks import Sheet
from minewater.report.coded_column import CodedColumn, encode_flags, encode_numbers
from minewater.report.exports import write_csv


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a,b", 'a "b"', "a\nb", "a\rb", None, "水"], ["a,b", 'a "b"', "a\nb", "a\rb", "", "水"]),
        ([0, 0.0, -0.0, None, 1e-9], ["0", "0.0", "-0.0", "", "1e-09"]),
        (["=1,2", 1, 1.0, True, -2, np.float64(0.5)], ["'=1,2", "1", "1.0", "True", "-2", "0.5"]),
        ([0.1 + 0.2, None, -3, 1e15, 0.0001], ["0.30000000000000004", "", "-3", "1000000000000000.0", "0.0001"]),
        ([1.5, 0.00002], ["1.5", "2e-05"]),
        ([1.5, 1e16, float("inf")], ["1.5", "1e+16", "inf"]),
        ([1, True, "null"], ["1", "True", "null"]),
        (["", None], ["", ""]),
    ],
)
def test_column_round_trips(cells, expected):
    stream = io.BytesIO()
    write_csv(Sheet("", len(cells), lambda rows: {"x, y": cells[rows]}), stream)
    rows = list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))
    assert rows == [["x, y"], *([text] for text in expected)]


@pytest.mark.parametrize("seed", range(5))
def test_coded_columns_give_the_rows_of_the_csv_module(seed):
    rng = np.random.default_rng(seed)
    row_count = 300
    choices = [["only"], [None], ["a,b", 'a "b"', None, "水\n"], [None, 0.5, 2], list(range(120))]
    columns = {}
    for index in range(25):
        values = choices[rng.integers(len(choices))]
        column = CodedColumn(values, rng.integers(len(values), size=row_count, dtype=np.int8))
        columns[f"column {index}"] = list(column) if rng.random() < 0.2 else column
    stream = io.BytesIO()
    write_csv(Sheet("", row_count, lambda rows: {name: cells[rows] for name, cells in columns.items()}), stream)
    expected = io.StringIO()
    rows = ([cells[row] for cells in columns.values()] for row in range(row_count))
    csv.writer(expected, lineterminator="\n").writerows([list(columns), *rows])
    assert stream.getvalue().decode() == expected.getvalue()


def test_coded_text_is_not_a_formula():
    stream = io.BytesIO()
    column = CodedColumn(["=1+1"], np.zeros(1, dtype=int))
    write_csv(Sheet("", 1, lambda rows: {"first": column, "second": column}), stream)
    assert stream.getvalue() == b"first,second\n'=1+1,'=1+1\n"


def test_encoded_numbers_are_rounded_with_no_negative_zero():
    cells = encode_numbers(np.array([1.26, np.nan, -0.01, 1.3, np.inf]), 1)
    assert list(map(repr, cells)) == ["1.3", "None", "0.0", "1.3", "inf"]


@pytest.mark.parametrize("key_count", [0, 3, 16, 17, 64, 70])
def test_encoded_flags_list_the_keys_set_in_each_row(key_count):
    masks = np.random.default_rng(0).random((key_count, 50)) < 0.3
    flags = {f"key {index}": mask for index, mask in enumerate(masks)}
    assert list(encode_flags(flags, 50)) == [[key for key, mask in flags.items() if mask[row]] for row in range(50)]
