"""Invariants that prevent silent parsing errors, each with a seeded property test and examples."""

import io
import random
import re

import numpy as np
import pandas as pd
import pytest
from helpers import IONS, format_csv, get_reported_values, make_workbook, read_csv_text
from messages import contains_message
from openpyxl.utils import range_boundaries

from minewater import InputError, read_samples
from minewater.chemistry.ions import extract_major_ions
from minewater.core.diagnostics import make_finding

ANALYTE_KEYS = ["Ca", "SO4", "Cl", "Zn", "Fe", "Mn"]
UNKNOWN_NAMES = ["Zorbium", "Mangenese", "奇异元素", "Qx 7"]


def generate_layouts(ids, table):
    """Yield the rows of `table[name][sample]` in wide, transposed, long and single-sample layout."""
    yield [["Sample", *table], *([name, *(cells[n] for cells in table.values())] for n, name in enumerate(ids))]
    yield [["Parameter", *ids], *([name, *cells] for name, cells in table.items())]
    long_rows = ([sample, name, cells[n]] for n, sample in enumerate(ids) for name, cells in table.items())
    yield [["Sample", "Analyte", "Result"], *long_rows]
    if len(ids) == 1:
        yield [[f"样品编号：{ids[0]}"], ["项目", "检测结果"], *([name, *cells] for name, cells in table.items())]


def list_note_values(samples, code, key):
    """Return the concatenated `key` lists of all notes of `samples` that have `code`."""
    return [value for note in samples.notes if note.code == code for value in note.values[key]]


def map_skip_reasons(samples):
    reasons = {}
    for skipped_cells in samples.set_aside:
        for left, top, right, bottom in map(range_boundaries, skipped_cells.cells):
            reasons |= {
                (row - 1, col - 1): skipped_cells.reason
                for row in range(top, bottom + 1)
                for col in range(left, right + 1)
            }
    return reasons


# Every cell is either used or reported as skipped


@pytest.mark.parametrize("seed", range(40))
def test_every_number_is_parsed_or_reported_as_skipped(seed):
    rng = random.Random(seed)
    ids = [f"W{n}" for n in range(rng.randint(1, 4))]
    unknown_names = rng.sample(UNKNOWN_NAMES, rng.randint(0, 2))
    names = rng.sample(ANALYTE_KEYS, 4) + unknown_names
    rng.shuffle(names)
    numbers = iter(rng.sample(range(1000, 9999), 99))
    for rows in generate_layouts(ids, {name: [next(numbers) for _ in ids] for name in names}):
        if rng.random() < 0.5:
            rows = [["Quarterly report"], *rows, [], ["Note: sampled by the day shift."]]
        samples = read_csv_text(format_csv(rows), "utf-8-sig")
        parsed_values = {value for column in samples.results.values() for value in column.values.tolist()}
        reasons = map_skip_reasons(samples)
        assert samples.ids.tolist() == ids, rows
        for position, cell in (((r, c), cell) for r, row in enumerate(rows) for c, cell in enumerate(row)):
            if isinstance(cell, int):
                assert reasons.get(position) == (None if cell in parsed_values else "not_understood"), rows
        assert set(unknown_names) <= set(list_note_values(samples, "read.not_understood", "headings")), rows
        assert "unexplained" not in reasons.values(), rows


def test_skipped_cells_are_grouped_by_reason():
    text = "Title\nid,Ca,Cl,Colr,Skip\nA,1,2,x,y\nB,3,4,x,y\nMean,2,3,,\nBlank,0,0,,\n"
    cells_by_reason = {
        skipped_cells.reason: (skipped_cells.count, skipped_cells.cells)
        for skipped_cells in read_csv_text(text, columns={"Skip": "ignore"}).set_aside
    }
    assert cells_by_reason == {
        "remark": (1, ("A1",)),
        "heading": (5, ("A2:E2",)),
        "not_understood": (2, ("D3:D4",)),
        "ignored": (2, ("E3:E4",)),
        "no_sample": (3, ("A5:C5",)),
        "other_kind": (3, ("A6:C6",)),
    }


def test_result_without_analyte_is_reported_by_cell_address():
    samples = read_csv_text("Sample,Analyte,Result\nA,Cl,5\nA,,77\n")
    assert list_note_values(samples, "read.unexplained", "cells") == ["A3", "C3"]


def test_long_table_reports_unknown_columns_but_not_metadata_columns():
    samples = read_csv_text("Sample,Analyte,Result,Method,Whatsit\nA,Cl,5,IC,p\nA,SO4,6,IC,p\n")
    assert list_note_values(samples, "read.not_understood", "headings") == ["Whatsit"]
    assert not any("Method" in str(note.values) for note in samples.notes)


def test_check_command_lists_skipped_cells_and_columns(working_directory, run):
    (working_directory / "one.csv").write_text("id,Zn (ug/L),Colr\nA,1,x\n")
    output = run("check", "one.csv", "--format", "json").json
    assert {"reason": "not_understood", "count": 1, "cells": ["C2"]} in output["set_aside"]
    assert re.search(r"Zn \(ug/L\) +Zn +µg/L", run("check", "one.csv").out)


def test_check_command_reports_unreadable_result_count(working_directory, run):
    (working_directory / "one.csv").write_text("id,Cl,Zn\nA,1,trace\n")
    assert contains_message(run("check", "one.csv").out, "check.unreadable_results", count=1)


def test_sheet_without_header_is_rejected():
    with pytest.raises(InputError) as error:
        read_samples(make_workbook(Head=[["id", "Ca", "Mg"]], Data=[["T1", 70, 21]]))
    assert error.value.finding == make_finding("error.sheets_without_header", file="book.xlsx", sheets=["Data"])


# An unknown qualifier is never ignored


@pytest.mark.parametrize("heading", ["Qualifier", "ResultDetectionConditionText", "Fraction", "Matrix", "Sample type"])
@pytest.mark.parametrize("seed", range(4))
def test_unknown_qualifier_makes_result_unreadable_and_is_reported(heading, seed):
    word = "".join(random.Random(seed).choices("qxzvy", k=5))
    samples = read_csv_text(f"Sample,Analyte,Result,{heading}\nA,As,0.001,{word}\nB,As,0.002,\n")
    assert get_reported_values(samples, "As") == ["?", 0.002]
    assert list_note_values(samples, "read.unknown_words", "cells") == [f"D2 “{word}”"]


@pytest.mark.parametrize("text", ["id,As,As flag,Cl\nA,1,zzq,5\nB,2,,5", "id,Sample type,As\nA,zzq,1\nB,Groundwater,2"])
def test_unknown_qualifier_in_wide_table_is_reported(text):
    assert get_reported_values(read_csv_text(text), "As") == ["?", 2]
    [cell] = list_note_values(read_csv_text(text), "read.unknown_words", "cells")
    assert cell.endswith("“zzq”")


@pytest.mark.parametrize(
    ("value", "flag", "limit", "expected"),
    [
        (20, "BRL", "", "<20"),
        (20, "U;H", "", "<20"),
        (20, "UJ", "", "<20"),
        (20, "J", "", 20),
        (20, "E", "", 20),
        (20, "L", "", "?"),
        (20, "GT", "", ">20"),
        (0, "Not Detected", 20, "<20"),
        (10, "<", 20, "<20"),
        (15, "<", 20, "<15"),
        (0, "ND", "", "ND"),
        ("", "*Present <QL", 20, "<20"),
        ("", "Detected Not Quantified", "", "?"),
        ("", "Present Above Quantification Limit", 20, ">20"),
        ("", "*Present", 20, "?"),
        (20, "U;GT", "", "?"),
        ("trace", "", "", "?"),
        ("***", "", "", "?"),
    ],
)
def test_known_qualifier_codes_are_parsed(value, flag, limit, expected):
    assert get_reported_values(
        read_csv_text(f"Sample,Analyte,Result,Qualifier,RL\nA,Cd,{value},{flag},{limit}\n"), "Cd"
    ) == [expected]


@pytest.mark.parametrize(
    "sample_type", ["SRM", "NCP", "Trip_B", "Sediment", "Quality Control Sample-Reference Material", "底泥"]
)
def test_quality_controls_and_other_matrices_are_skipped(sample_type):
    samples = read_csv_text(f"Sample,Sample_Type,Analyte,Result\nA,Normal,As,1\nQ,{sample_type},As,9\n", "utf-8-sig")
    assert samples.ids.tolist() == ["A"]
    assert list_note_values(samples, "read.rows_skipped", "labels") == [sample_type]


def test_suspended_fraction_is_used_only_for_suspended_solids():
    rows = "A,Mn,Dissolved,4\nA,Mn,Non-filterable,90\nA,Total suspended solids,Suspended,30\n"
    samples = read_csv_text(f"Sample,Analyte,Fraction,Result\n{rows}")
    assert get_reported_values(samples, "Mn") + get_reported_values(samples, "SS") == [4, 30]


def test_column_roles_are_inferred_from_contents():
    rows = [
        "Weir,20190314093000,Fresh Water,Pb,<,5",
        "Weir,20190314093000,Sediment,Cu,,55",
        "Weir,20210922101500,Fresh Water,Fe,,2",
    ]
    samples = read_csv_text("\n".join(["Site,Aaa,Bbb,Parameter,Ccc,Result", *rows]))
    assert samples.date_texts() == ["2019-03-14 09:30", "2021-09-22 10:15"]
    assert {key: get_reported_values(samples, key) for key in samples.results} == {"Pb": ["<5", None], "Fe": [None, 2]}
    wide = read_csv_text("id,Aaa,Bbb,Pb\nA,2024-03-05,river,1\nB,2024-03-06,Field blank,2\n")
    assert (wide.ids.tolist(), wide.date_texts()) == (["A"], ["2024-03-05"])


# Rows are merged into one sample only if no unrecognised column distinguishes them


@pytest.mark.parametrize("seed", range(20))
def test_unknown_column_separates_sampling_events(seed):
    rng = random.Random(seed)
    events = {f"visit {n}": rng.sample(ANALYTE_KEYS, rng.randint(2, 3)) for n in range(rng.randint(2, 3))}
    rows = [["Adit", event, name, rng.randint(1, 99)] for event, names in events.items() for name in names]
    samples = read_csv_text(
        format_csv([["Site", rng.choice(UNKNOWN_NAMES), "Parameter", "Result"], *rows]), "utf-8-sig"
    )
    measured = [
        {key for key, column in samples.results.items() if column.is_measured[row]} for row in range(len(samples))
    ]
    assert measured == [set(names) for names in events.values()]


def test_result_metadata_columns_do_not_split_samples():
    rows = [
        [site, name, 5, method, n]
        for n, (site, (name, method)) in enumerate(
            (s, pair) for s in "AB" for pair in (("Cl", "p"), ("SO4", "p"), ("Fe", "q"))
        )
    ]
    assert read_csv_text(format_csv([["Site", "Parameter", "Result", "Technik", "Nr"], *rows])).ids.tolist() == [
        "A",
        "B",
    ]


def test_ignoring_distinguishing_column_merges_rows():
    text = "Site,Zz,Parameter,Result\nA,x,Cl,1\nA,x,SO4,2\nA,y,Fe,3\n"
    assert (len(read_csv_text(text)), len(read_csv_text(text, columns={"Zz": "ignore"}))) == (2, 1)
    assert make_finding("read.told_apart", heading="Zz") in read_csv_text(text).notes


def test_rows_are_merged_by_id_unless_analyte_repeats_or_mine_differs():
    assert len(read_csv_text("Sample,Zz,Analyte,Result\nA,x,Cl,1\nA,x,SO4,1\nA,y,Fe,3\n")) == 1
    samples = read_csv_text("Sample,Zz,Analyte,Result\nA,x,Cl,1\nA,y,Cl,3\n")
    assert (samples.ids.tolist(), samples.particular("round").tolist()) == (["A", "A"], ["x", "y"])
    assert read_csv_text("矿井,取样地点,项目,结果\n一矿,水仓,Cl,1\n二矿,水仓,SO4,3\n", "utf-8-sig").sites.tolist() == [
        "一矿 水仓",
        "二矿 水仓",
    ]


PAGE_HEADER = [["序号", "项目", "单位", "检测结果", "标准限值"]]
METADATA_ROWS = [
    ["某中心", None, None, None, "第 1 页"],
    ["委托单位", "某矿", "样品编号", "K1"],
    ["采样日期", "2025-04-12 08:30"],
]
FIRST_PAGE = [
    *PAGE_HEADER,
    [1, "二氧化氯", "mg/L", 0.15, 0.8],
    [2, "硫酸盐", "mg/L", 410, 250],
    [3, "氯化物", "mg/L", 38, 250],
]
SECOND_PAGE = [*PAGE_HEADER, [4, "铅", "mg/L", 0.02, 0.01], [5, "锌", "mg/L", 0.1, 1]]


@pytest.mark.parametrize(
    "sheets",
    [
        {"页1": METADATA_ROWS + FIRST_PAGE, "页2": METADATA_ROWS + SECOND_PAGE},
        {"页1": METADATA_ROWS + FIRST_PAGE, "页2": SECOND_PAGE},
        {"封面": METADATA_ROWS, "常规": FIRST_PAGE, "金属": SECOND_PAGE},
    ],
    ids=["named on each page", "named on the first", "named on a cover"],
)
def test_multi_sheet_certificate_is_one_sample(sheets):
    samples = read_samples(make_workbook(**sheets))
    assert (samples.ids.tolist(), samples.date_texts()) == (["K1"], ["2025-04-12 08:30"])
    assert get_reported_values(samples, "SO4") + get_reported_values(samples, "Pb") == [410, 0.02]
    assert any("二氧化氯" in heading for heading in list_note_values(samples, "read.not_understood", "headings"))


def test_unnamed_sheets_with_same_analytes_are_separate_samples():
    assert len(read_samples(make_workbook(Sheet1=SECOND_PAGE, Sheet2=SECOND_PAGE))) == 2


@pytest.mark.parametrize(
    "cells",
    [
        "2026-03-01 18:30",
        "2026/3/1 6:30 PM",
        "2026年3月1日18时30分",
        "2026年3月1日 下午6:30",
        "46082.770833",
        "2026-03-01T18:30:00Z",
        "2026-03-01,18:30",
    ],
)
def test_time_of_day_is_preserved(cells):
    heading = "取样日期,取样时间" if "," in cells else "取样时间"
    assert read_csv_text(f"工作面,{heading},Cl\n1402,{cells},20\n", "utf-8-sig").date_texts() == ["2026-03-01 18:30"]


def test_unlabelled_detection_limit_row_is_distinguished_from_unnamed_sample():
    limits = read_csv_text("Site,Cl,SO4,Na\n,0.04 mg/L,0.03mg/L,0.1 mg/L\nSpring,ND,31,44\n")
    assert (limits.ids.tolist(), get_reported_values(limits, "Cl")) == (["Spring"], ["<0.04"])
    assert read_csv_text("Site,Cl,SO4,Na\n,40,30,10\nSpring,43,31,44\n").ids.tolist() == ["#2", "Spring"]


# An analyte name must match in full, with a compatible unit


@pytest.mark.parametrize(
    "heading",
    ["氯(总)", "CO", "pH (mV)", "CO_-2", "mg/l O2", "三卤甲烷(μg/L)", "Odour (mg/L)", "EC (mg/L)", "总溴"],
)
def test_mismatched_name_or_unit_is_skipped_in_every_layout(heading):
    for rows in generate_layouts(["A"], {"Cl": [400], "pH": [7], "SO4": [5], heading: [0.6]}):
        samples = read_csv_text(format_csv(rows), "utf-8-sig")
        assert {key: get_reported_values(samples, key) for key in samples.results} == {
            "Cl": [400],
            "pH": [7],
            "SO4": [5],
        }
        assert list_note_values(samples, "read.not_understood", "headings") == [heading]


@pytest.mark.parametrize(
    ("name", "unit", "key", "value"),
    [
        ("Calcium", "mg/l CaCO3", "Ca", 40.04),
        ("Bicarbonate", "mg/l CaCO3", "HCO3", 121.9),
        ("Alkalinity", "as mg/L HCO3", "HCO3", 100),
        ("Ammonia and ammonium", "mg/l NH4", "NH4-N", 77.65),
        ("Nitrate", "mg/l as NO3", "NO3-N", 22.59),
        ("Sulfate", "mg/L S", "SO4", 299.6),
        ("COD", "mg/l O2", "COD", 100),
    ],
)
def test_reporting_basis_in_unit_applies_in_every_layout(name, unit, key, value):
    for text in (
        f"id,{name} ({unit}),Cl\nA,100,1",
        f"id,{name},Cl\n,{unit},mg/L\nA,100,1",
        f"Parameter,Unit,A\n{name},{unit},100\nCl,mg/L,1",
        f"Sample,Analyte,Result,Unit\nA,{name},100,{unit}",
    ):
        assert get_reported_values(read_csv_text(text), key) == [pytest.approx(value, rel=1e-3)], text


def test_analyte_is_inferred_from_unit_only_if_name_is_absent():
    assert get_reported_values(read_csv_text("id,mg/L Ca,mg/L SO4\nA,1,2\n"), "SO4") == [2]
    assert list(read_csv_text("Sample,,K1\nCl,mg/l,22\nSO4,mg/l,9\nZorbium,mg/l Ca,4\n").results) == ["Cl", "SO4"]


def test_unit_is_parsed_from_sheet_name():
    assert get_reported_values(
        read_samples(make_workbook(**{"2025 meq_L": [["id", "Ca", "Cl"], ["P", 3, 1]]})), "Ca"
    ) == [60.117]


FRENCH_CSV = """code;jour;parametre;texte;valeur;unite
P1;2023-05-22;pH;7,4;7.4;pH
P1;2023-05-22;Aluminium;<10;0;µg/L
P1;2023-05-22;Sodium;14;14;mg/L
"""


def test_unsupported_language_requires_column_mapping():
    with pytest.raises(InputError) as error:
        read_csv_text(FRENCH_CSV, "utf-8-sig")
    assert error.value.finding.code == "error.long_unlabelled"
    assert error.value.finding.values["headings"][:2] == ["code", "jour"]
    columns = {"code": "id", "parametre": "analyte", "texte": "result", "unite": "unit"}
    assert get_reported_values(read_csv_text(FRENCH_CSV, "utf-8-sig", columns=columns), "Al") == ["<0.01"]


# A column override is either applied or rejected


@pytest.mark.parametrize("seed", range(12))
def test_column_override_accepts_reported_heading(seed):
    rng = random.Random(seed)
    unknown_name = rng.choice(UNKNOWN_NAMES)
    for text in (
        f"id,Cl,SO4,Fe,{unknown_name}\n,mg/L,mg/L,mg/L,µg/L\nA,1,2,3,3000",
        f"Parameter,Unit,A\nCl,mg/L,1\nSO4,mg/L,2\nFe,mg/L,3\n{unknown_name},µg/L,3000",
        f"Sample,Analyte,Result,Unit\nA,Fe,3,mg/L\nA,{unknown_name},3000,µg/L",
    ):
        heading_by_meaning = {column.meaning: column.heading for column in read_csv_text(text, "utf-8-sig").columns}
        unit, factor = rng.choice([("µg/L", 0.001), ("g/L", 1000), ("mmol/L", 55.845)])
        samples = read_csv_text(
            text, "utf-8-sig", columns={heading_by_meaning[""]: "Mn", heading_by_meaning["Fe"]: unit}
        )
        assert get_reported_values(samples, "Mn") + get_reported_values(samples, "Fe") == pytest.approx(
            [3, 3 * factor]
        ), text
        assert {column.meaning: column.unit for column in samples.columns}["Fe"] == unit


@pytest.mark.parametrize(
    ("columns", "code", "values"),
    [
        ({"Fx": "Fe"}, "error.no_column", {"heading": "Fx"}),
        ({"F": "ignore"}, "error.no_column", {"heading": "F"}),
        ({"Fe": "mV"}, "error.correction_unused", {"meaning": "mV"}),
        ({"Zz": "µg/L"}, "error.correction_unused", {"meaning": "µg/L"}),
        ({"Zz": "pH mg/L"}, "error.correction_unused", {"meaning": "pH mg/L"}),
        ({"Zz": "whatever"}, "error.unknown_meaning", {"name": "whatever"}),
    ],
)
def test_inapplicable_column_override_is_rejected(columns, code, values):
    with pytest.raises(InputError) as error:
        read_csv_text("id,Fe,Cl,Zz\nA,1,2,3\n", columns=columns)
    assert error.value.finding.code == code
    assert values.items() <= error.value.finding.values.items()


def test_default_id_uses_sheet_name_and_row_number():
    rows = [["Title"], [], ["Ca", "Cl"], [1, 2]]
    assert read_samples(make_workbook(East=rows, West=[*rows[:3], [], [3, 4]])).ids.tolist() == ["East#4", "West#5"]
    assert read_csv_text("site,Cl\nW,1\n\nW,2\nX,3\n").names.tolist() == ["W (#2)", "W (#4)", "X"]


# A DataFrame and a file give the same samples


def summarize_samples(samples):
    labels = [samples.ids.tolist(), samples.sites.tolist(), samples.sources.tolist(), samples.date_texts()]
    return labels, {
        key: (get_reported_values(samples, key), column.unit, column.open_basis.tolist())
        for key, column in samples.results.items()
    }


@pytest.mark.parametrize("seed", range(25))
def test_dataframe_matches_file_and_round_trips(seed):
    rng = random.Random(seed)
    headings = ["Alkalinity (mmol/L)", "Nitrate", "Ca (meq/L)", "SO4", "Zn µg/L", "NH4", "Temp (°F)", "Na"]
    header = ["sample", "source", "site", "date", *rng.sample(headings, 5)]

    def generate_cell():
        return rng.choice(["{}", "{}", "{}", "<{}", ">{}", "ND", "", "oops"]).format(rng.randint(1, 400) / 4)

    rows = [[f"S{n}", "a", "P", f"2024-03-0{n + 1} 0{n}:00", *(generate_cell() for _ in range(5))] for n in range(4)]
    text = format_csv([header, ["S9", "b", "Q", "", *"12345"], *rows])
    samples = read_csv_text(text, "utf-8-sig")
    assert summarize_samples(read_samples(pd.read_csv(io.StringIO(text)))) == summarize_samples(samples)
    for qualifiers in (False, True):
        assert summarize_samples(read_samples(samples.to_frame(qualifiers))) == summarize_samples(samples)


def test_dataframe_ion_columns_match_model_inputs():
    samples = read_csv_text(format_csv([IONS, [126, 190, 73, "<50", ">100", 311]]))
    assert np.array_equal(samples.to_frame()[IONS].to_numpy(), extract_major_ions(samples).mg, equal_nan=True)


def test_dataframe_preserves_odour_text():
    samples = read_csv_text("id,Cl,气味\nA,1,土腥味\nB,1,无\n", "utf-8-sig")
    assert read_samples(samples.to_frame()).results["odour"].texts.tolist() == ["土腥味", "无"]


@pytest.mark.parametrize("seed", range(5))
def test_dataframe_matches_file_in_every_layout(seed):
    rng = random.Random(seed)
    table = {name: [rng.randint(1, 999) / 8, "<0.5"] for name in rng.sample(ANALYTE_KEYS, 4)}
    for text in map(format_csv, generate_layouts(["A", "B"], table)):
        assert summarize_samples(read_samples(pd.read_csv(io.StringIO(text)))) == summarize_samples(read_csv_text(text))


def test_dataframe_preserves_times_and_ids():
    text = "工作面,日期,时间,Ca,SO4\n3105,2023-05-01,8:00,100,150\n3105,2023-05-01,14:00,110,170\n"
    assert summarize_samples(read_samples(pd.read_csv(io.StringIO(text)))) == summarize_samples(
        read_csv_text(text, "utf-8-sig")
    )


def test_unsupported_input_type_is_rejected():
    with pytest.raises(InputError) as error:
        read_samples(b"Ca,Cl")
    assert error.value.finding == make_finding("error.not_a_frame", kind="bytes")
