"""The quarterly report, against values calculated by hand."""

import io
import json
from math import inf

import docx
import numpy as np
import openpyxl
import pytest
from helpers import read_csv_text
from messages import contains_message, format_message, list_codes

import minewater as mw
from minewater.core.diagnostics import Translator
from minewater.core.storage import Upload
from minewater.jobs.quarterly import prepare_report
from minewater.monitoring.assessment import ComplianceCounts
from minewater.quality.standard import Limit
from minewater.quality.standard_index import compute_standard_indices
from minewater.report import figures
from minewater.report.documents import write_view
from minewater.report.views.quarterly import build_quarterly_view
from minewater.report.views.quarterly_cells import make_index_cell, make_rate_cell, make_rounded_cell

MINE_TABLE = """site,date,pH,SS,Fe,SO4,flow
处理站进口,2024-01-10,7.5,200,8,,
处理站出口,2024-01-10,6.5,20,<0.2,,100
处理站进口,2024-03-31,7.5,300,8,,
处理站出口,2024-03-31,8.0,80,0.5,,300
处理站出口,2023-12-31,8.0,10,0.5,,100
处理站出口,2024-04-01,8.0,999,0.5,,100
1#监测井,2024-02-01,7.9,,0.1,300,
"""


def prepare_from_text(text=MINE_TABLE, period="2024Q1", standards=(), **options):
    return prepare_report(read_csv_text(text), standards, period, **options)


def render_report(report, output_format="table", language="en"):
    stream = io.BytesIO()
    translator = Translator(language, on_terminal=output_format in ("table", "json"))
    write_view(build_quarterly_view(report, translator), output_format, translator, stream)
    return stream.getvalue()


def summarize_report(report):
    return json.loads(render_report(report, "json"))


def index_records(records):
    return {(record["site"], record["indicator"]): record for record in records}


@pytest.mark.parametrize(
    ("key", "bounds", "value", "temperature", "expected"),
    [
        ("SO4", (-inf, 250), 500, np.nan, 2),
        ("pH", (6.5, 8.5), 7.9, np.nan, 0.6),
        ("pH", (6.5, 8.5), 6.25, np.nan, 1.5),
        ("pH", (7.5, 9), 7.2, np.nan, np.nan),
        ("DO", (5, inf), 4, 20, 1.25),
        ("DO", (5, inf), 10, np.nan, 0.5),
        ("DO", (5, inf), 10, 20.4, 0.25),  # saturation is 468 / 52 = 9 mg/L
        ("DO", (5, inf), 0, 20, np.nan),
        ("coliforms", (-inf, 0), 2, np.nan, np.nan),
    ],
    ids=str,
)
def test_standard_index(key, bounds, value, temperature, expected):
    [index] = compute_standard_indices(key, Limit(*bounds), np.array([value], float), np.array([temperature], float))
    assert index == pytest.approx(expected, nan_ok=True)


def test_points_get_the_standard_of_their_type():
    sites = {site["site"]: site["standards"] for site in summarize_report(prepare_from_text())["sites"]}
    assert sites == {"处理站进口": [], "处理站出口": ["gb20426:new"], "1#监测井": ["gbt14848:III"]}


@pytest.mark.parametrize(
    ("standard", "expected"),
    [("gb3838", ["gb3838:III", "gbt14848:III"]), ("gbt14848:IV", ["gb20426:new", "gbt14848:IV"])],
    ids=["outfall", "well"],
)
def test_given_standard_replaces_the_default_of_its_own_kind_of_point(standard, expected):
    assert [level.key for point in prepare_from_text(standards=[standard]).points for level in point.levels] == expected


def test_well_analysed_for_cod_is_not_judged_as_an_outfall():
    [point] = prepare_from_text("site,COD,SO4\nSB01,10,400\n").points
    assert point.failing_keys == ["SO4"]


def test_numbered_wells_are_separate_points_with_their_classes():
    sites = summarize_report(prepare_from_text("sample,SO4\n1,400\n2,200\n"))["sites"]
    assert [(site["site"], site["class_worst"]) for site in sites] == [("1", "V"), ("2", "III")]


def test_statistics_cover_only_the_period():
    summary = summarize_report(prepare_from_text())
    statistics = index_records(summary["statistics"])
    solids = statistics["处理站出口", "SS"]
    assert [solids[key] for key in ("samples", "mean", "max_index", "compliance_rate")] == [2, 50, 1.6, 0.5]
    assert statistics["处理站出口", "Fe"]["mean"] == 0.3  # the non-detect counts as 0.1
    assert statistics["处理站出口", "pH"]["mean"] is None
    assert statistics["处理站进口", "SS"]["fails"] == 0
    assert summary["summary"] == {"meets": 7, "fails": 2, "uncertain": 0, "compliance_rate": pytest.approx(7 / 9, 1e-5)}


def test_default_period_is_the_latest_quarter():
    report = prepare_from_text(period=None)
    assert (report.period.code, list_codes(report.notes)[-1]) == ("2024Q2", "quarterly.other_periods")


def test_strictest_of_several_limits_is_used_in_its_own_unit():
    permit = Upload("permit.toml", 'name = "P"\n[limits]\nFe = { max = 400, unit = "µg/L" }'.encode())
    iron = index_records(summarize_report(prepare_from_text(standards=["gb20426", permit]))["statistics"])[
        "处理站出口", "Fe"
    ]
    assert [iron[key] for key in ("mean", "max", "max_index", "fails")] == [300, 400, 1.25, 1]


def test_detection_limit_above_the_limit_is_not_compliance():
    report = prepare_from_text("site,Cd\n1#井,<0.05\n")
    assert report.counts == ComplianceCounts(uncertain=1)
    assert not contains_message(render_report(report).decode(), "quarterly.finding_meets")


def test_removal_across_the_plant():
    removals = {record["indicator"]: record for record in summarize_report(prepare_from_text())["removals"]}
    assert (removals["SS"]["removal"], removals["SS"]["lower_bound"]) == (0.8, False)
    assert (removals["Fe"]["removal"], removals["Fe"]["lower_bound"]) == (1 - 0.35 / 8, True)


def test_load_is_the_mean_of_concentration_times_flow():
    load = index_records(summarize_report(prepare_from_text())["loads"])["处理站出口", "SS"]
    expected = (20 * 100 + 80 * 300) / 2 * 24 / 1000
    assert (load["kg_per_day"], load["tonnes"]) == pytest.approx((expected, expected * 91 / 1000))


@pytest.mark.parametrize(
    "flows", [{"排口1": "100"}, {"": "2400 m³/d"}, {"排口 1": "１００"}], ids=["site", "daily", "wide"]
)
def test_stated_flow(flows):
    [discharge] = prepare_from_text("site,date,SS\n排口1,2024-01-10,20\n", flows=flows).discharges
    assert discharge.loads[0].daily_kilograms == pytest.approx(48)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"period": "2022"}, "quarterly.empty_period"),
        ({"flows": {"1#监测井": "5"}}, "quarterly.flow_site"),
        ({"flows": {"": "-5"}}, "quarterly.flow_value"),
    ],
    ids=["period", "site", "flow"],
)
def test_invalid_options_are_rejected(options, code):
    with pytest.raises(mw.InputError) as error:
        prepare_from_text(**options)
    assert error.value.finding.code == code


def test_monthly_means_count_towards_compliance():
    permit = Upload("permit.toml", b'name = "P"\noutfalls = ["A", "B"]\n[limits]\nFe = { max = 6, monthly_max = 3 }')
    report = prepare_from_text("site,date,Fe\nA,2024-01-05,5\nA,2024-01-20,2\nA,2024-02-05,1\n", standards=[permit])
    summary = summarize_report(report)
    assert [(mean["month"], mean["low"], mean["outcome"]) for mean in summary["monthly_means"]] == [
        ("2024-01", 3.5, "fails"),
        ("2024-02", 1, "meets"),
    ]
    assert (report.counts, summary["missing_outfalls"]) == (ComplianceCounts(4, 1), ["B"])


def make_salt_permit(limit="max"):
    return Upload("permit.toml", f'name = "P"\n[limits]\ntotal_salt = {{ {limit} = 1000 }}\nSS = 50'.encode())


@pytest.mark.parametrize("limit", ["max", "monthly_max"])
@pytest.mark.parametrize(("tds", "expected"), [(400, set()), (1050, {"uncertain"}), (3000, {"fails"})], ids=str)
def test_calculated_value_can_warn_but_is_never_a_result(limit, tds, expected):
    table = f"site,date,TDS,SS,flow\n排口1,2024-01-05,{tds},20,9\n排口1,2024-01-20,{tds},20,9\n"
    report = prepare_from_text(table, standards=[make_salt_permit(limit)])
    summary = summarize_report(report)
    assert (report.counts, summary["sites"][0]["not_measured"]) == (ComplianceCounts(meets=2), ["total_salt"])
    for key in ("statistics", "monthly_means", "loads"):
        assert "total_salt" not in [record["indicator"] for record in summary[key]]
    assert report.list_chart_keys(report.points[0]) == ["SS"]
    assert {record["outcome"] for record in summary["calculated_breaches"]} == expected
    text = render_report(report).decode()
    assert contains_message(text, "quarterly.summary_calculated", analytes=["total_salt"]) == bool(expected)
    assert contains_message(text, "quarterly.advice_calculated") == bool(expected)


def test_monthly_mean_omits_calculated_values():
    table = "site,date,TDS,total_salt\n排口1,2024-01-05,100,\n排口1,2024-01-20,,1200\n"
    [mean] = summarize_report(prepare_from_text(table, standards=[make_salt_permit("monthly_max")]))["monthly_means"]
    assert (mean["samples"], mean["low"], mean["outcome"]) == (1, 1200, "fails")


def test_conclusion_and_recommendations_name_unmeasured_analytes():
    report = prepare_from_text("site,SS\n排口1,20\n1#监测井,20\n", standards=[make_salt_permit()])
    text = render_report(report).decode()
    for code in ("quarterly.finding_unmeasured", "quarterly.advice_unmeasured"):
        assert contains_message(text, code, sites=["排口1"], analytes=["total_salt"])


def test_shared_table_names_the_points_that_exceed():
    report = prepare_from_text("site,SS,Fe\n排口1,20,1\n排口2,90,1\n排口3,<60,1\n")
    table = docx.Document(io.BytesIO(render_report(report, "docx", "zh"))).tables[1]
    outcomes = {row.cells[0].text: row.cells[-1].text for row in table.rows}
    assert (outcomes["悬浮物"], outcomes["铁"]) == ("超标：排口2；待定：排口3", "达标")


def test_mistyped_digit_is_not_compliance():
    report = prepare_from_text("site,F\n排口1,1.l\n", standards=["gb3838:III"])
    assert report.counts == ComplianceCounts(uncertain=1)
    assert "read.unreadable" in list_codes(report.notes)


@pytest.mark.parametrize("dates", ["2024.01.01~2024.01.02", "2024年1月1日至2日"], ids=["dotted", "chinese"])
def test_range_of_days_keeps_its_first_day_with_a_note(dates):
    report = prepare_from_text(f"site,date,SS\n排口1,{dates},20\n")
    assert (report.date_unit, "read.date_ranges" in list_codes(report.notes)) == ("D", True)


def test_footnote_is_quoted_on_screen_and_omitted_from_a_document():
    report = prepare_from_text(
        "序号,项目,单位,出口1,出口2\n1,pH,,7,7\n2,SS,mg/L,5,6\n3,COD,mg/L,5,6\n备注,,,检出限加L表示未检出,检出限加L表示未检出\n"
    )
    [note] = [note for note in report.notes if note.code == "read.not_understood"]
    assert list(note.values["headings"]) == ["D5 “检出限加L表示未检出”"]
    assert note not in build_quarterly_view(report, Translator("zh", on_terminal=False)).notes


def test_report_states_the_source_of_each_standard():
    report = prepare_from_text()
    text = " ".join(paragraph.text for paragraph in docx.Document(io.BytesIO(render_report(report, "docx"))).paragraphs)
    assert [level.verification["en"] in text for point in report.points for level in point.levels] == [True, True]


@pytest.mark.parametrize("command", ["grade", "quarterly"])
@pytest.mark.parametrize(
    ("name", "key"),
    [("GB20426", "gb20426"), ("GB 3838-2002", "gb3838"), ("地表水Ⅲ类", "gb3838:III"), ("GB/T 14848 IV", "gbt14848:IV")],
    ids=["number", "edition", "title", "class"],
)
def test_standard_is_named_as_in_a_plan(tmp_path, monkeypatch, run, command, name, key):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "water.csv").write_text("site,SS,Fe\n排口1,60,0.5\n1#监测井,,0.5\n", encoding="utf-8")
    outputs = [run(command, "water.csv", "--standard", text, "--format", "json").json for text in (name, key)]
    assert outputs[0] == outputs[1]


def test_undated_exceedance_is_reported_but_not_counted():
    report = prepare_from_text("id,site,date,SS\nS1,排口1,2024-01-10,20\nS2,排口1,,80\n")
    text = render_report(report).decode()
    assert report.counts == ComplianceCounts(meets=1)
    assert contains_message(text, "quarterly.undated", samples=["S2"])
    assert contains_message(text, "quarterly.summary_undated", analytes=["SS"])


def test_table_without_dates_is_reported_whole():
    report = prepare_from_text("site,SS\n排口1,20\n排口1,80\n")
    assert (report.counts, list_codes(report.notes)[-1]) == (ComplianceCounts(1, 1), "quarterly.no_dates")


def test_rounding_never_hides_an_exceedance():
    assert [make_index_cell(index).text for index in (1.0004, 1, 0.001)] == ["1.0004", "1.00", "<0.01"]
    assert make_rate_cell(ComplianceCounts(9999, 1)).text == "99.9%"
    assert [make_rounded_cell(value).text for value in (0.1775, 0.1785, 2276.5)] == ["0.178", "0.178", "2276"]


def test_word_table_has_results_over_indices_with_merged_labels():
    document = docx.Document(io.BytesIO(render_report(prepare_from_text(), "docx", "zh")))
    rows = [[cell.text for cell in row.cells] for row in document.tables[2].rows]
    assert ["悬浮物", "mg/L", "监测值", "20", "80", "50", "≤50", "超标"] in rows
    assert ["悬浮物", "mg/L", "标准指数", "0.40", "1.60", "50", "≤50", "超标"] in rows
    assert ["铁", "mg/L", "监测值", "0.2L", "0.5", "0.3", "≤6", "达标"] in rows
    assert len(document.inline_shapes) == 1


def test_workbook_has_every_result_of_a_long_series():
    days = np.arange("2024-01-01", "2024-06-01", dtype="datetime64[D]")
    report = prepare_from_text("site,date,SS\n" + "".join(f"=排口1,{day},20\n" for day in days), "2024")
    sheet = openpyxl.load_workbook(io.BytesIO(render_report(report, "xlsx")))[format_message("quarterly.sheet_results")]
    assert (sheet.max_row, sheet["A2"].data_type) == (1 + len(days), "s")


def test_chart_draws_the_limit_and_stops_at_the_end_of_the_period():
    [panel] = figures.limit_trends(prepare_from_text(), "处理站出口", "悬浮物").child_axes
    assert [list(line.get_ydata()) for line in panel.lines] == [[10, 20, 80], [10, 20], [80], [50, 50]]


def test_mine_file_gives_the_same_report_as_its_spreadsheet(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "water.csv").write_text(MINE_TABLE, encoding="utf-8")
    run("ledger", "import", "our.mine", "water.csv", "--book", "quality")
    outputs = [
        run("quarterly", name, "--period", "2024Q1", "--format", "json").json for name in ("water.csv", "our.mine")
    ]
    for key in ("sites", "statistics", "removals", "loads"):
        assert outputs[0][key] == outputs[1][key] != []
    assert mw.quarterly("our.mine", period="2024Q1").to_frame("loads").to_dict("records") == outputs[0]["loads"]


@pytest.mark.parametrize("kind", ["limits", "watch"])
def test_outfall_is_charted_without_a_ledger(tmp_path, monkeypatch, run, kind):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "water.csv").write_text(MINE_TABLE, encoding="utf-8")
    run("plot", kind, "water.csv", "--site", "处理站出口", "-o", "chart.svg")
    assert "stroke-dasharray" in (tmp_path / "chart.svg").read_text(encoding="utf-8")
