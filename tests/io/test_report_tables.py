"""Tables as environmental reports print them. All values are invented."""

import io

import numpy as np
import openpyxl
import pytest
from helpers import format_csv, get_reported_values, read_csv_text
from messages import list_codes
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from minewater import InputError, read_samples
from minewater.core.storage import Upload
from minewater.io.options import ReadOptions
from minewater.io.parsing.dates import get_period_end
from minewater.io.reader import read_cell_roles, read_file

NAMES = ["pH", "总硬度", "溶解性总固体", "硫酸盐", "氯化物", "氟化物", "铁", "锰"]
LIMITS = ["6.5~8.5", 450, 1000, 250, 250, 1, 0.3, 0.1]
WELLS = {
    "1#": [7.6, 312, 684, 173, 88.4, 0.62, 0.11, 0.043],
    "2#": [8.1, 527, 1410, 402, 131, 1.35, 0.27, 0.081],
    "3#": [7.3, 198, 455, 96.5, 41.2, 0.48, 0.19, 0.122],
}


def compute_indices(values):
    return [
        round((values[0] - 7) / 1.5, 2),
        *(round(v / limit, 2) for v, limit in zip(values[1:], LIMITS[1:], strict=True)),
    ]


def transpose_rows(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def read_rows(rows, **options):
    return read_csv_text(format_csv(rows), "utf-8-sig", **options)


def assert_wells(samples):
    assert samples.ids.tolist() == list(WELLS)
    for key, index in (("pH", 0), ("SO4", 3), ("F", 5)):
        assert get_reported_values(samples, key) == [values[index] for values in WELLS.values()]


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("kinds_divide_analytes", [False, True])
@pytest.mark.parametrize(("result", "index"), [("监测值", "标准指数"), ("甲", "乙")], ids=["known", "unknown"])
def test_standard_indices_are_not_results_in_any_layout(result, index, kinds_divide_analytes, is_transposed):
    if kinds_divide_analytes:
        rows = [["项目", *np.repeat(NAMES, 2)], ["", *[result, index] * len(NAMES)]]
        rows += [[name, *np.column_stack([values, compute_indices(values)]).ravel()] for name, values in WELLS.items()]
    else:
        rows = [["项目", "项目", *NAMES]]
        for name, values in WELLS.items():
            rows += [[name, result, *values], [name, index, *compute_indices(values)]]
    samples = read_rows(transpose_rows(rows) if is_transposed else rows)
    assert_wells(samples)
    assert ("read.numbers_index" in list_codes(samples.notes)) == (index == "乙")


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("ph_limit", ["6.5~8.5", "/"])
@pytest.mark.parametrize("label", ["93Ⅲ标准", "《煤矿井下消防、洒水设计规范》", "DB61/224-2018", "丙"])
def test_limits_are_not_a_sample(label, ph_limit, is_transposed):
    rows = [["项目", *NAMES], *([name, *values] for name, values in WELLS.items()), [label, ph_limit, *LIMITS[1:]]]
    assert_wells(read_rows(transpose_rows(rows) if is_transposed else rows))


@pytest.mark.parametrize("statistic", [np.mean, np.max, np.min])
def test_summary_with_an_unknown_label_is_not_a_sample(statistic):
    fourth = [7.9, 401, 902, 88.1, 150, 0.91, 0.05, 0.066]
    summary = statistic([*WELLS.values(), fourth], axis=0).round(3)
    rows = [["编号", *NAMES], *([name, *values] for name, values in WELLS.items()), ["4#", *fourth]]
    assert read_rows([*rows, ["丁", *summary]]).ids.tolist() == [*WELLS, "4#"]
    assert read_rows([*rows, ["5#", *summary]]).ids.tolist() == [*WELLS, "4#", "5#"]


def test_mixture_dilution_and_acid_water_remain_samples():
    first, second = np.array(WELLS["1#"]), np.array(WELLS["2#"])
    acid = [2.1, 2400, 9100, 6200, 20, 1.1, 900, 40]
    waters = {"A": first, "B": second, "mix": (first + second) / 2, "C": [7.4, *second[1:] / 2], "D": acid}
    assert read_rows([["编号", *NAMES], *([name, *values] for name, values in waters.items())]).ids.tolist() == list(
        waters
    )


@pytest.mark.parametrize("title", ["地下水评价结果", "地下水标准指数表"])
def test_table_of_indices_alone_is_refused(title):
    with pytest.raises(InputError) as error:
        read_rows([[title], ["编号", *NAMES], *([name, *compute_indices(values)] for name, values in WELLS.items())])
    assert error.value.finding.code == "error.only_other_rows"


@pytest.mark.parametrize(
    ("title", "is_water"),
    [("矸石浸出试验结果", False), ("土壤监测结果", False), ("Soil results", False), ("矸石场地下水监测结果", True)],
)
def test_title_excludes_other_materials(title, is_water):
    rows = [[title], ["编号", *NAMES], *([name, *values] for name, values in WELLS.items())]
    if is_water:
        assert_wells(read_rows(rows))
    else:
        with pytest.raises(InputError):
            read_rows(rows)


def test_site_date_stage_and_round_are_separate_labels():
    samples = read_csv_text(
        "地点,日期,项目,进口-1,出口-1,进口-2,出口-2\n处理站,2022.5.25~2022.5.26,pH,7.1,7.2,7.3,7.4\n,,悬浮物,90,9,80,8\n"
    )
    assert (set(samples.ids), set(samples.sites), set(samples.date_texts())) == ({"处理站"}, {"处理站"}, {"2022-05-25"})
    assert samples.particular("stage").tolist() == ["进口", "出口"] * 2
    assert samples.particular("round").tolist() == ["1", "1", "2", "2"]


@pytest.mark.parametrize(
    ("title", "expected"), [("2009年监测结果", ["2009-04-11", "2009-04-12"]), ("2009年至2011年监测结果", [None, None])]
)
def test_year_comes_from_the_title_only_if_it_is_unique(title, expected):
    samples = read_csv_text(f"{title}\n监测点,1#,1#\n评价因子,4月11日,4月12日\npH,7.1,7.2\n硫酸盐,90,95\n")
    assert (samples.sites.tolist(), samples.date_texts()) == (["1#", "1#"], expected)


@pytest.mark.parametrize("text", ["编号,SO4,Cl,SO4,Cl\nA,1,2,3,4", "项目,A\nSO4,1\nCl,2\nSO4,3\nCl,4"])
def test_repeated_analytes_with_no_label_become_rounds(text):
    samples = read_csv_text(text, "utf-8-sig")
    assert (get_reported_values(samples, "SO4"), samples.particular("round").tolist()) == ([1, 3], ["1", "2"])
    assert "read.repeats_split" in list_codes(samples.notes)


def test_row_with_no_result_is_reported_and_is_not_a_sample():
    samples = read_csv_text("id,SO4,Cl\nA,1,2\nB,/,/\nC,,\n")
    assert samples.ids.tolist() == ["A", "C"]  # the results of C are pending
    assert [note.values for note in samples.notes if note.code == "read.empty_samples"] == [{"samples": ["B"]}]


def test_notes_are_grouped_by_cause_with_the_most_serious_first():
    notes = read_csv_text("id,SO4,Cl,Fe,Zz\nA,x1,x2,x3,1\nB,1,2,3,4\nMean,1,2,3,4\nMax,1,2,3,4\n").notes
    assert list_codes(notes) == ["read.unreadable", "read.not_understood", "read.unit_assumed", "read.rows_skipped"]
    assert (notes[0].values["count"], notes[-1].values["labels"]) == (3, ["Mean", "Max"])


@pytest.mark.parametrize(("cell", "expected"), [("1.28×10³", 1280), ("1.28×103", 1280), ("1.6×10-2", 0.016)])
def test_flattened_superscript_is_an_exponent(cell, expected):
    assert get_reported_values(read_csv_text(f"id,TDS\nA,{cell}", "utf-8-sig"), "TDS") == [expected]


def test_empty_row_of_an_unknown_analyte_does_not_lend_its_unit():
    samples = read_csv_text("样品编号,A1\npH,7.2\n土臭素类(μg/L),\n铁,1.8\n", "utf-8-sig")
    assert get_reported_values(samples, "Fe") == [1.8]


def test_lookup_table_beside_the_results_is_not_joined_by_row():
    text = "Well,Analyte,Result,,Well,Aquifer\nP1,SO4,210,,P2,Gravel\nP1,Cl,33,,P1,Sandstone\nP2,SO4,45,,,\n"
    samples = read_csv_text(text)
    assert (samples.ids.tolist(), samples.sources.tolist()) == (["P1", "P2"], ["", ""])
    assert "read.unexplained" in list_codes(samples.notes)


def test_untitled_column_of_units_is_used():
    samples = read_csv_text("site,constituent,xyz,value\nR5,zinc,ug/L,420\nR5,copper,ug/L,7\n")
    assert get_reported_values(samples, "Zn") == [0.42]


def test_zero_beside_a_detection_limit_is_a_non_detect():
    assert get_reported_values(read_csv_text("Site,Analyte,Result,RL\nV3,Lead,0,0.05\n"), "Pb") == ["<0.05"]


def test_no_data_code_is_not_a_water_level():
    samples = read_csv_text("id,Water level (m),Cl\nA,-9998,4\nB,-998,4\n")
    assert get_reported_values(samples, "water_level") == [None, -998]


def test_shifted_row_of_a_transposed_table_is_not_misread():
    samples = read_csv_text("Analyte,A,B\nCl,1,250,30\nSO4,5,6\n")
    assert (samples.ids.tolist(), get_reported_values(samples, "Cl")) == (["A", "B"], ["?", "?"])


@pytest.mark.parametrize(
    "text", ["采样日期：2024年1月5日\n项目,W1,W2\npH,7,8\nSO4,1,2", "采样日期,2024-01-05,\n井号,pH,SO4\nW1,7,1\nW2,8,2"]
)
def test_date_above_a_table_dates_every_sample(text):
    assert read_csv_text(text, "utf-8-sig").date_texts() == ["2024-01-05"] * 2


def test_date_serial_follows_the_1904_epoch():
    workbook = openpyxl.Workbook()
    workbook.epoch = CALENDAR_MAC_1904
    for row in (["id", "date", "Cl"], ["A", 43834, 5]):
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    assert read_samples(Upload("a.xlsx", content.getvalue())).date_texts() == ["2024-01-05"]


def test_units_per_kilogram_are_read_only_for_an_ion_analysis():
    samples = read_csv_text("id,Ca (mg/kg),Cl (mg/kg),Zn (ug/kg)\nA,48,20,35\n")
    assert (get_reported_values(samples, "Zn"), "read.per_kilogram" in list_codes(samples.notes)) == ([0.035], True)
    with pytest.raises(InputError) as error:
        read_csv_text("id,Pb (mg/kg),Zn (mg/kg)\nA,48,20\n")
    assert error.value.finding.code == "error.per_kilogram"


@pytest.mark.parametrize(("text", "end"), [("2020Q1", "2020-03-31"), ("2020年上半年", "2020-06-30")])
def test_quarter_and_half_year_end_with_their_last_month(text, end):
    assert str(get_period_end(text, np.datetime64("2020-01-01"))) == f"{end}T23:59:59"


OVERRIDDEN_TABLE = Upload("a.csv", "项目,甲,乙,丙\n批,x,y,z\nSO4,1,2,3\nCl,4,5,6\n".encode("utf-8-sig"))


@pytest.mark.parametrize("columns", [{"@D": "limit", "@2": "site"}, {"丙": "limit", "批": "site"}])
def test_user_sets_the_role_of_a_row_or_column(columns):
    samples = read_file(OVERRIDDEN_TABLE, ReadOptions(columns=columns, date="2024-03-05"))
    assert (get_reported_values(samples, "SO4"), samples.date_texts()) == ([1, 2], ["2024-03-05"] * 2)
    assert [site[0] for site in samples.sites] == ["x", "y"]


def test_each_cell_has_a_role():
    content = "标题\n井号,日期,SO4\nA,2024-01-05,1\n标准值,,250\n".encode("utf-8-sig")
    [sheet] = read_cell_roles(Upload("a.csv", content), ReadOptions())
    assert sheet.roles[0, 0] == "caption"
    assert sheet.roles[1:].tolist() == [["heading", "heading", "analyte"], ["site", "date", "result"], ["limit"] * 3]


@pytest.mark.parametrize(
    "text",
    [
        "项目,A\n监测日期,2020.1.5\npH,7.5\nSO4,100\n监测日期,2020.6.5\npH,7.7\nSO4,120",
        "项目,A\n2020年1月5日,\npH,7.5\nSO4,100\n2020年6月5日,\npH,7.7\nSO4,120",
        "点位,pH,SO4\n2020年1月5日,,\nA,7.5,100\n2020年6月5日,2020年6月5日,2020年6月5日\nA,7.7,120",
    ],
)
def test_date_between_blocks_dates_the_block_below(text):
    samples = read_csv_text(text, "utf-8-sig")
    assert (samples.ids.tolist(), samples.date_texts()) == (["A", "A"], ["2020-01-05", "2020-06-05"])
    assert get_reported_values(samples, "SO4") == [100, 120]


def test_means_are_samples_only_in_a_table_without_individual_results():
    samples = read_csv_text(
        "项目,进口,进口,出口,出口\n项目,范围,均值,范围,均值\nSO4,1~3,2,3~5,4\nCl,1~3,2,3~5,4", "utf-8-sig"
    )
    assert (get_reported_values(samples, "SO4"), samples.particular("stage").tolist()) == ([2, 4], ["进口", "出口"])
    assert "read.means_used" in list_codes(samples.notes)


def test_category_of_analytes_does_not_split_a_sample():
    assert len(read_csv_text("类别,项目,1#,2#\n常规,pH,7.5,7.6\n常规,SO4,1,2\n毒理,F,0.5,0.6", "utf-8-sig")) == 2


def test_quality_class_is_not_a_sample_id():
    assert read_csv_text("日期,水质类别,pH\n2025-03-02,Ⅱ,7.6\n2025-03-09,Ⅲ,7.9\n", "utf-8-sig").ids.tolist() == [
        "#2",
        "#3",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "点位,项目,Cl-,SO42-\nQ1,浓度(mg/L),35.5,96\nQ1,毫克当量(meq/L),1,2\nQ1,毫克当量百分数(%),33,67",
        "点位,项目,Cl-,SO42-\nQ1,质量浓度,35.5,96\n,当量浓度,1,2\n,当量百分比,33,67",
        "点位,pH,,硫酸盐,\n,C,I,C,I\nQ1,7.2,0.13,96,0.38",
        "点位,pH（6.5~8.5）,硫酸盐（≤250）\nQ1,7.2,96",
        "项目,Q1,日均值或范围,脱除率,排放量(t/a),某某要求值\npH,7.2,7.2,1,/,6-9\n硫酸盐,96,97,60,12,820",
        "点位,pH,硫酸盐,氟化物\nQ1,7.2,96,0.5\n评价结果\n点位,pH,硫酸盐,氟化物\nQ1,0.13,0.38,0.5",
    ],
)
def test_derived_quantities_beside_one_sample_are_not_results(text):
    samples = read_csv_text(text, "utf-8-sig")
    assert (samples.ids.tolist(), get_reported_values(samples, "SO4"), "I" in samples.results) == (["Q1"], [96], False)


@pytest.mark.parametrize(
    "text",
    [
        "点位,日期,SO4,F\nA,2020.7.1,1,1\n,2020.7.2,2,1\nB,2020.7.1,3,1\n,2020.7.2,4,1",
        "项目,日期,A,B\nSO4,2020.7.1,1,3\n,2020.7.2,2,4\nF,2020.7.1,1,1\n,2020.7.2,1,1",
    ],
)
def test_blank_cells_of_a_merged_label_are_filled(text):
    samples = read_csv_text(text, "utf-8-sig")
    actual = sorted(zip(samples.sites.tolist(), get_reported_values(samples, "SO4"), strict=True))
    assert actual == [("A", 1), ("A", 2), ("B", 3), ("B", 4)]


def test_occasional_blank_site_in_a_ledger_stays_blank():
    rows = "".join(f"{site},2020.7.{day},1\n" for day, site in enumerate(["A", "B", "", "C"], 1))
    assert read_csv_text("site,date,SO4\n" + rows).sites.tolist() == ["A", "B", "", "C"]


@pytest.mark.parametrize("text", ["id,pH,SO4 (g/L),TDS (g/L),Fe (g/L)", "Results in g/L\nid,pH,SO4,TDS,Fe"])
def test_acid_water_in_grams_per_litre_is_not_a_row_of_indices(text):
    assert get_reported_values(read_csv_text(f"{text}\nA,2.1,2.2,3.1,0.4"), "SO4") == [2200]


def test_blank_stage_of_another_site_stays_blank():
    samples = read_csv_text("site,stage,SO4\nplant,inlet,1\nplant,outlet,2\nwell,,3\nspring,/,4\n")
    assert samples.particular("stage").tolist() == ["inlet", "outlet", "", ""]


def test_row_with_two_names_is_not_read_as_one_of_them():
    samples = read_csv_text("点号,点号,A,A\n水位,井深,45,35\npH,pH,7.1,7.2\nSO4,SO4,1,2\nCl,Cl,3,4", "utf-8-sig")
    assert list(samples.results) == ["pH", "SO4", "Cl"]


def test_whole_file_labels_fill_only_what_the_table_does_not_state():
    upload = Upload(
        "a.csv", "日期,处理阶段,SO4\n10月12日,进口,1\n,出口,2\n2020.1.1,进口,3\n2020.1.1,出口,4".encode("utf-8-sig")
    )
    samples = read_file(upload, ReadOptions(date="2023-04-11", site="二号站"))
    assert samples.date_texts() == [None, "2023-04-11", "2020-01-01", "2020-01-01"]
    assert samples.sites.tolist() == ["二号站"] * 4


@pytest.mark.parametrize(
    ("names", "first", "retest"),
    [
        ("Na+K,Ca,Mg,Cl,SO4,HCO3", "14.19,8196,24.41,25.81,40.99,315.08", "14.19,81.96,24.41,25.81,40.99,315.08"),
        ("Na+K,Ca,Mg,Cl,SO4,HCO3", "14.19,8196,24.41,25.81,40.99,315.08", "14.19,81.96,24.41,,40.99,315.08"),
        ("Na+K,Ca,Mg,Cl,SO4,HCO3", "14.19,8196,2441,25.81,40.99,315.08", "14.19,81.96,24.41,25.81,40.99,315.08"),
        ("F,Cu,Zn,SO4", "0.62,0.11,0.43,4099", "0.62,0.11,0.43,40.99"),
    ],
    ids=["one_correction", "missing_value", "two_corrections", "limits_of_1"],
)
def test_retest_with_a_corrected_decimal_point_is_not_a_standard_index(names, first, retest):
    samples = read_rows([line.split(",") for line in (f"编号,{names}", f"A1,{first}", f"A2,{retest}")])
    assert samples.names.tolist() == ["A1", "A2"]
