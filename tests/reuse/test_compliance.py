import io
import json

import openpyxl
import pytest
from helpers import GOAF, IONS, SANDSTONE, format_csv, read_csv_text
from messages import contains_message, format_message, list_codes

from minewater import InputError
from minewater.core.diagnostics import Translator
from minewater.core.storage import Upload
from minewater.jobs.grade import grade_samples
from minewater.jobs.memo import prepare_memo
from minewater.quality.standard import USE_STANDARDS, get_default_uses
from minewater.report.blocks import Table
from minewater.report.documents import write_view
from minewater.report.views.grade import (
    build_grade_view,
    build_overview_blocks,
    build_samples_table,
)
from minewater.report.views.grade_permits import build_breach_blocks
from minewater.report.views.memo import build_memo_view

ENGLISH_TRANSLATOR = Translator()


def make_permit(limits):
    return Upload("permit.toml", f'name = "Permit"\n[limits]\n{limits}'.encode())


OUTFALL_PERMIT = make_permit('SS = 50\nHg = { max = 1, unit = "µg/L" }\nCOD = 50')


def make_monthly_samples():
    """Return 24 monthly samples. Two breach the permit; the rest are class V on sulfate, which it does not limit."""
    rows = [
        [f"M{month + 1}", "Outfall", f"{2024 + month // 12}-{month % 12 + 1}-15", 900, 20, 0.0001]
        for month in range(24)
    ]
    rows[16][3:] = [40, 80, 0.0001]
    rows[21][3:] = [40, 20, 0.00125]
    return read_csv_text(format_csv([["id", "site", "date", "SO4", "SS", "Hg (mg/L)"], *rows]))


def render_view(view, output_format="table", translator=ENGLISH_TRANSLATOR):
    stream = io.BytesIO()
    write_view(view, output_format, translator, stream)
    return stream.getvalue()


def get_cell_texts(table):
    return [[cell.text for cell in row] for row in table.to_cells()]


def list_breach_rows(text, limits):
    blocks = build_breach_blocks(grade_samples(read_csv_text(text), [make_permit(limits)]), ENGLISH_TRANSLATOR)
    return [row for block in blocks if isinstance(block, Table) for row in get_cell_texts(block)]


def test_breaches_are_listed_first_in_permit_units():
    for view in (
        build_grade_view(grade_samples(make_monthly_samples(), [OUTFALL_PERMIT]), ENGLISH_TRANSLATOR),
        build_memo_view(prepare_memo(make_monthly_samples(), None, standards=[OUTFALL_PERMIT]), ENGLISH_TRANSLATOR),
    ):
        first_table = next(block for block in view.build_blocks() if isinstance(block, Table))
        assert get_cell_texts(first_table) == [
            ["M17", "Outfall", "2025-05-15", "SS", "80", "≤50", "mg/L", "38%"],
            ["M22", "Outfall", "2025-10-15", "Hg", "1.25", "≤1", "µg/L", "20%"],
        ]
        assert contains_message(view.build_blocks(), "permit.never_measured", analytes=["COD"])


@pytest.mark.parametrize("selection", [slice(16, 17), slice(15, 18)])
def test_short_report_and_memo_list_breaches_first(selection):
    samples = make_monthly_samples()[selection]
    for view in (
        build_grade_view(grade_samples(samples, [OUTFALL_PERMIT]), ENGLISH_TRANSLATOR),
        build_memo_view(prepare_memo(samples, None, standards=[OUTFALL_PERMIT]), ENGLISH_TRANSLATOR),
    ):
        text = render_view(view).decode()
        assert text.index("≤50") < text.index("GB/T 14848")


def test_breaching_samples_are_sorted_first():
    memo = prepare_memo(make_monthly_samples(), None, standards=[OUTFALL_PERMIT])
    result = memo.grading
    assert result.breach_mask.nonzero()[0].tolist() == [16, 21]
    assert result.rows_by_severity.tolist()[:3] == [21, 16, 0]
    assert memo.select_priority_rows(4) == [16, 21, 0, 1]
    assert [row[0] for row in get_cell_texts(build_overview_blocks(result, ENGLISH_TRANSLATOR)[1])[:3]] == [
        "M17",
        "M22",
        "M1",
    ]
    assert [(row[0], row[-1]) for row in get_cell_texts(build_samples_table(result, [3, 21], ENGLISH_TRANSLATOR))] == [
        ("M4", format_message("permit.cell_within", count=2, total=3)),
        ("M22", format_message("permit.cell_breach", analytes=["Hg"])),
    ]


def test_memo_includes_hazardous_sample_alongside_breaches(training):
    rows = [["A", *SANDSTONE, 20], ["G", *GOAF, 20], ["B", *SANDSTONE, 80], ["C", *SANDSTONE, 80]]
    memo = prepare_memo(read_csv_text(format_csv([["id", *IONS, "SS"], *rows])), training, standards=[OUTFALL_PERMIT])
    assert memo.select_priority_rows(1) == [2, 1]
    assert contains_message(
        build_memo_view(memo, ENGLISH_TRANSLATOR).build_blocks(), "permit.breached", count=2, total=4
    )


@pytest.mark.parametrize(
    ("header", "cell", "limit", "expected"),
    [
        # 12 × 62.004 / 14.007 = 53.12
        (
            "NO3-N",
            "12",
            'nitrate = { max = 50, unit = "mg/L as NO3" }',
            [
                format_message("grade.nitrate"),
                "53.12",
                "≤50",
                format_message("grade.unit_as", name="mg/L", basis="NO3"),
                "6%",
            ],
        ),
        ("temperature", "35", 'temperature = { max = 86, unit = "°F" }', ["water temperature", "95", "≤86", "°F", ""]),
        ("pH", "5.8", "pH = { min = 6, max = 9 }", ["pH", "5.8", "6–9", "", ""]),
        ("DO", "ND", "DO = { min = 5 }", ["DO", format_message("word.not_detected"), "≥5", "mg/L", ""]),
        ("SS", ">100", "SS = 50", ["SS", ">100", "≤50", "mg/L", format_message("grade.at_least", share="51%")]),
        ("SS", "50.00004", "SS = 50", ["SS", "50.00004", "≤50", "mg/L", "1%"]),
        (
            "Ca",
            "200",
            "hardness = 450",
            [
                format_message("grade.by_calculation", name="total hardness"),
                "≥499.5",
                "≤450",
                "mg/L",
                format_message("grade.at_least", share="10%"),
            ],
        ),
        (
            "Hg",
            "<0.002",
            'Hg = { max = 1, unit = "µg/L" }',
            ["Hg", "<2", "≤1", "µg/L", format_message("permit.why_detection_limit")],
        ),
        ("SS", ">10", "SS = 50", ["SS", ">10", "≤50", "mg/L", format_message("permit.why_above_range")]),
        (
            "pH",
            "71",
            "pH = { min = 6, max = 9 }",
            ["pH", format_message("word.unreadable"), "6–9", "", format_message("permit.why_unreadable")],
        ),
        ("nitrate", "30", "NO3-N = 10", ["NO3-N", "6.777–30", "≤10", "mg/L", format_message("permit.why_no_basis")]),
        (
            "Cr",
            "2",
            '"Cr6+" = { max = 0.5, related = "Cr" }',
            [
                "Cr6+",
                format_message("grade.no_measurement"),
                "≤0.5",
                "mg/L",
                format_message("permit.why_related", related="Cr"),
            ],
        ),
    ],
)
def test_breach_row_formats_result_and_limit(header, cell, limit, expected):
    assert list_breach_rows(f"id,Cl,{header}\nA,10,{cell}\n", limit) == [["A", *expected]]


@pytest.mark.parametrize(
    ("text", "code", "values"),
    [
        ("id,SS,Hg\nA,20,<0.002\n", "permit.none_proven", {"total": 1}),
        ("id,Cl\nA,20\n", "permit.none_measured", {}),
        ("id,SS,Cl\nA,20,5\nB,,5\n", "permit.sometimes_unmeasured", {"count": 1, "samples": ["B"], "analytes": ["SS"]}),
    ],
)
def test_uncertain_and_unmeasured_results_are_reported(text, code, values):
    result = grade_samples(read_csv_text(text), [OUTFALL_PERMIT])
    assert not result.breach_mask.any()
    assert contains_message(build_breach_blocks(result, ENGLISH_TRANSLATOR), code, **values)


def test_calculated_value_within_limit_counts_as_unmeasured():
    result = grade_samples(read_csv_text("id,Ca,Mg\nA,20,10\n"), [make_permit("hardness = 450")])
    assert list(result.permits[0].unmeasured) == ["hardness"]


def test_json_and_excel_list_all_breaches_when_table_is_truncated():
    samples = read_csv_text(format_csv([["id", "SS", "Hg"], *([f"S{number}", 60, 0.003] for number in range(150))]))
    view = build_grade_view(grade_samples(samples, [OUTFALL_PERMIT]), ENGLISH_TRANSLATOR)
    assert contains_message(view.build_blocks(), "permit.more", shown=200, total=300)
    document = json.loads(render_view(view, "json"))
    breaches = document["permits"]["permit"]["breaches"]
    assert len(breaches) == 300
    mercury = {"low": 3, "high": 3, "min": None, "max": 1, "unit": "µg/L", "basis": None, "removal": 0.666667}
    assert ({"sample": "S149", "indicator": "Hg"} | mercury).items() <= breaches[-1].items()
    assert document["samples"][0]["uses"]["permit"]["fails"]["Hg"] == mercury
    assert document["samples"][0]["breached"] is True
    workbook = openpyxl.load_workbook(io.BytesIO(render_view(view, "xlsx")))
    rows = list(workbook[format_message("permit.sheet")].values)
    assert len(rows) == 301
    assert rows[-1][:8] == ("S149", "Permit", format_message("grade.failing"), "Hg", 3, "≤1", "µg/L", "67%")
    failure = format_message("grade.result_with_removal", name="SS", result="60 mg/L", limit="≤30", removal="50%")
    assert failure in list(workbook[format_message("grade.sheet")].values)[1]


def test_bundled_use_reports_failure_in_limit_unit():
    # 0.37 Bq/L is 10 pCi/L.
    result = grade_samples(read_csv_text("id,radium (Bq/L)\nA,0.37\n"))
    blocks = build_grade_view(result, ENGLISH_TRANSLATOR).build_blocks()
    assert contains_message(blocks, "grade.result_with_removal", result="10 pCi/L", limit="≤5", removal="50%")
    assert build_breach_blocks(result, ENGLISH_TRANSLATOR) == []
    assert not result.breach_mask.any()


def test_uses_option_selects_screened_levels():
    def list_screened_levels(*standards, uses):
        return [
            use.level.key
            for use in prepare_memo(make_monthly_samples(), None, standards=standards, uses=uses).grading.uses
        ]

    assert set(USE_STANDARDS) - set(get_default_uses("en")) == {"gb8978"}
    assert list_screened_levels(uses=get_default_uses("zh")) == [
        *("gb20426:new", "mee2020-63", "gb3838:III", "gb50383", "dust", "gb50359"),
        *("gbt18920:greening", "gbt19923:process", "gb5084:dryland", "gb5749:regular"),
    ]
    assert list_screened_levels("epa:primary", "dust", uses=["dust"]) == ["epa:primary", "dust"]
    assert list_screened_levels(uses=()) == []
    with pytest.raises(InputError) as error:
        list_screened_levels(uses=["who"])
    assert (error.value.finding.code, error.value.finding.values["given"]) == ("error.choice", "who")


def list_dissolved_notes(notes):
    note_values = [note.values for note in notes if note.code == "grade.dissolved_only"]
    return [(list(values["analytes"]), list(values["samples"])) for values in note_values]


def test_dissolved_iron_can_fail_but_not_meet_total_limit():
    samples = read_csv_text(
        format_csv([["id", "溶解性铁", "Mn", "dissolved Cl"], ["low", 2, 1, 20], ["high", 8, 1, 20]])
    )
    outfall = make_permit('"总铁" = 6\nMn = 4\nCl = 250')
    result = grade_samples(samples, [outfall], uses=[])
    assert result.breach_mask.tolist() == [False, True]
    assert list_dissolved_notes(result.notes) == [(["Fe"], ["low"])]
    memo = prepare_memo(samples, None, standards=[outfall], uses=[])
    for view in (build_grade_view(result, ENGLISH_TRANSLATOR), build_memo_view(memo, ENGLISH_TRANSLATOR)):
        assert list_dissolved_notes(view.notes) == [(["Fe"], ["low"])]
    assert "read.fractions" not in list_codes(result.notes)


def test_dissolved_only_note_lists_only_samples_without_total():
    samples = read_csv_text(
        format_csv([["id", "total Fe", "dissolved Fe"], ["both", 3, 2], ["part", "", "<0.1"], ["none", "", ""]])
    )
    assert list_dissolved_notes(grade_samples(samples, [make_permit("Fe = 6")], uses=[]).notes) == [(["Fe"], ["part"])]


def test_dissolved_limit_does_not_require_total():
    samples = read_csv_text(format_csv([["id", "dissolved Fe"], ["W1", 2]]))
    assert list_dissolved_notes(grade_samples(samples, [make_permit('"dissolved Fe" = 6')], uses=[]).notes) == []
