import numpy as np
import pytest
from helpers import format_csv, get_reported_values, read_csv_text

from minewater import InputError
from minewater.core.diagnostics import make_finding

MISTYPED_DIGITS = ["1.l", "1.L", "1l", "0.5l", "0.0l", "10.05l", "l.2", "1l.2", "１．ｌ", "1.l mg/L", "6O", "1.I"]
CELLS_BY_EXPECTED_VALUE = {
    "<0.02": ["<0.02", "＜０．０２", "0.02L", "0.02 (L)", "ND<0.02", "ND (0.02)", "0.02U", "<2×10⁻²", "<20 µg/L"],
    "<0.009": ["0.009L", "0.009l", "9e-3l", "9×10-3L"],
    "<4": ["4L", "4 l", "4(l)", "4.0L"],
    "ND": ["ND", "n.d.", "BDL", "未检出", "<LOD", "Not Detected"],
    ">1600": [">1600", "≥1600", "＞1,600"],
    0.0031: ["3.1×10-3", "3.1*10^-3", "3.1E-03", ".0031", "0,0031"],
    1234.5: ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "１２３４．５", " 1234.5 ", "1234.5*"],
    0: ["0", "0.0"],
    None: ["", "-", "/", "NA", "n/a", "#N/A", "未测", "-999", "-999999", "-99"],
    "?": ["1.2.3", "10-20", "12a", "-0.5", "1e400", "1e308 g/L", "inf", "5%", "3 µS/cm", "#DIV/0!", *MISTYPED_DIGITS],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cell", "expected"), [(cell, value) for value, cells in CELLS_BY_EXPECTED_VALUE.items() for cell in cells]
)
def test_cell_value_is_parsed(cell, expected):
    samples = read_csv_text(format_csv([["id", "Zn (mg/L)", "pH"], ["A", cell, 7], ["B", "7", 7]]))
    assert get_reported_values(samples, "Zn") == [expected, 7]
    addresses = [label.split()[0] for note in samples.notes for label in note.values.get("cells", ())]
    assert addresses == (["B2"] if expected == "?" else [])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("id;Cl;F\nA;1.250;0,5\n", {}, 1250),
        ("id;Cl;F\nA;1,250;0,5\n", {}, 1.25),
        ("id\tCl\tF\nA\t1,250\t0.5\n", {}, 1250),
        ('id,Cl,F\nA,"1,250",5\n', {}, 1250),
        ("id;Cl;F\nA;1,250;5\n", {}, "?"),
        ("id;Cl;F\nA;2.100;5\n", {}, "?"),
        ("id;Cl;F\nA;2.100;0.5\n", {}, 2.1),
        ("id;Cl;F\nA;2.100;5\n", {"decimal": ","}, 2100),
        ("id,Cl,F\nA,2.100,5\n", {}, 2.1),
        ("id;Cl;F\nA;1,250;5\n", {"decimal": ","}, 1.25),
    ],
)
def test_thousands_separator_is_inferred_from_other_cells(text, options, expected):
    assert get_reported_values(read_csv_text(text, **options), "Cl") == [expected]


def test_short_missing_value_code_is_valid_isotope_ratio():
    assert get_reported_values(read_csv_text("id,δD (‰),pH\nA,-99,7\nB,-9999,7\n"), "d2H") == [-99, None]


def read_dates(*cells, **options):
    samples = read_csv_text(format_csv([["id", "date", "Cl"], *(["A", cell, 1] for cell in cells)]), **options)
    return np.datetime_as_string(samples.dates).tolist(), samples.notes


@pytest.mark.parametrize(
    "cell",
    ["2024-03-05", "2024/3/5 0:00", "2024年3月5日", "20240305", "5 Mar 2024", "March 5, 2024", "05-Mar-24", "45356"],
)
def test_unambiguous_dates_are_parsed(cell):
    assert read_dates(cell)[0] == ["2024-03-05"]


def test_ambiguous_day_month_order_is_not_guessed():
    parsed_dates, notes = read_dates("05/03/2024", "04/04/2024", "31/02/2024")
    assert parsed_dates == ["NaT", "2024-04-04", "NaT"]
    assert make_finding("read.ambiguous_dates", count=1, cells=["B2 “05/03/2024”"]) in notes
    assert make_finding("read.invalid_dates", count=1, cells=["B4 “31/02/2024”"]) in notes
    assert (
        read_dates("05/03/2024", "25/03/2024")[0][0] == read_dates("05/03/2024", date_order="dmy")[0][0] == "2024-03-05"
    )
    assert read_dates("05/03/2024", "03/25/2024")[0][0] == "2024-05-03"
    assert read_dates("05/03/2024", "03/25/2024", "25/03/2024")[0][0] == "NaT"


def test_two_digit_year_may_come_first_or_last():
    assert read_dates("19.05.06", "19.06.20")[0] == ["NaT", "NaT"]
    assert read_dates("19.05.06", date_order="ymd")[0] == ["2019-05-06"]
    assert read_dates("06.05.19", "22.01.74")[0] == ["2019-05-06", "1974-01-22"]


def test_possibly_truncated_month_is_not_guessed():
    assert read_dates("2019.1", "2019.11")[0] == ["NaT", "2019-11-01"]


@pytest.mark.parametrize("option", [{"decimal": ";"}, {"date_order": "day"}])
def test_invalid_option_value_is_rejected(option):
    with pytest.raises(InputError) as error:
        read_csv_text("id,Cl\nA,1\n", **option)
    assert error.value.finding.code == "error.choice"
    assert error.value.finding.values["name"] in option


def test_dataframe_includes_qualifiers_on_request():
    samples = read_csv_text("id,Pb\nA,<0.01\n")
    assert samples.to_frame()["Pb"].tolist() == [0.005]
    assert samples.to_frame(qualifiers=True).iloc[0].tolist() == ["A", 0.01, "<"]
