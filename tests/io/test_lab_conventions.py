"""Conventions of real laboratory certificates and ledgers that could be misparsed silently."""

import pytest
from helpers import get_reported_values, make_workbook, read_csv_text
from messages import list_codes

from minewater import read_samples
from minewater.core.diagnostics import make_finding


@pytest.mark.parametrize(
    ("name", "subheadings", "expected"),
    [
        ("铁(mg/L)", "二价,三价", {"Fe2+": [2], "Fe3+": [3], "Fe": [5]}),
        ("铁(μg/L)", "二价铁,三价铁", {"Fe2+": [0.002], "Fe3+": [0.003], "Fe": [0.005]}),
        ("铬(mg/L)", "总,六价", {"Cr": [2], "Cr6+": [3]}),
        ("Chromium (mg/L)", "Total,Hexavalent", {"Cr": [2], "Cr6+": [3]}),
        ("硬度(mg/L)", "永久,暂时", {"carbonate_hardness": [3]}),
        ("氯(mg/L)", "总,游离", {"total_chlorine": [2]}),
        ("锰(mg/L)", "实测,内控", {"Mn": [2]}),
    ],
)
def test_subheading_is_combined_with_merged_heading(name, subheadings, expected):
    left, right = subheadings.split(",")
    for text in (
        f"编号,pH,SO4,{name},\n,,,{subheadings}\nA,7,9,2,3",
        f"项目,,A\npH,,7\nSO4,,9\n{name},{left},2\n,{right},3",
    ):
        samples = read_csv_text(text, "utf-8-sig")
        assert {key: get_reported_values(samples, key) for key in samples.results} == {
            "pH": [7],
            "SO4": [9],
            **expected,
        }, text
        assert ("read.not_understood" in list_codes(samples.notes)) == (len(expected) < 2)


@pytest.mark.parametrize(
    "title",
    [
        "单位：mg/L（砷除外，为μg/L）",
        "单位：mg/L，砷除外，为μg/L",
        '"Units: mg/L (except As, in µg/L)"',
        "除砷为μg/L外，其余为mg/L",
    ],
)
def test_exception_in_title_takes_following_unit(title):
    samples = read_csv_text(f"{title}\n编号,SO4,Fe,As\nA,400,2.5,1", "utf-8-sig")
    assert [get_reported_values(samples, key) for key in ("SO4", "Fe", "As")] == [[400], [2.5], [0.001]]


@pytest.mark.parametrize(
    "text",
    [
        "项目,单位,检出限,A\nCl,mg/L,/,7\nPb,μg/L,0.2mg/L,ND",
        "项目,单位,检出限(μg/L),A\nCl,mg/L,/,7\nPb,mg/L,200,ND",
        "样品编号,项目,单位,检出限,结果\nA,Pb,μg/L,0.2mg/L,ND",
        "样品编号,项目,检出限(μg/L),结果\nA,Pb,200,ND",
        "编号,Cl,Pb,Pb检出限\nA,7,ND,200μg/L",
    ],
)
def test_detection_limit_uses_its_own_unit(text):
    assert get_reported_values(read_csv_text(text, "utf-8-sig"), "Pb") == ["<0.2"]


@pytest.mark.parametrize("cell", ["120①", "120¹", "0.3②", "②120", "110²"])
def test_footnote_marker_is_not_parsed_as_digit(cell):
    assert get_reported_values(read_csv_text(f"id,Cl,SO4\nA,1,{cell}", "utf-8-sig"), "SO4") == ["?"]


def test_monthly_sheets_give_one_sample_per_month():
    header = ["编号", "pH", "Fe", "Cl", "SO4"]
    months = {"1月": [header, ["J1", 7.1, "0.03L", 20, 100]], "2月": [header, ["J1", 7.1, "0.03L", 20, 103]]}
    assert get_reported_values(read_samples(make_workbook(**months)), "SO4") == [100, 103]


@pytest.mark.parametrize(
    "text",
    [
        "样品编号,项目,结果,数据状态\nA,As,1,作废\nB,As,2,有效\nC,As,3,待定",
        "样品编号,Cl,As,数据状态\nA,5,1,作废\nB,5,2,有效\nC,5,3,待定",
    ],
)
def test_voided_results_are_skipped_and_reported(text):
    samples = read_csv_text(text, "utf-8-sig")
    assert get_reported_values(samples, "As") == [2, "?"]
    assert make_finding("read.rows_skipped", labels=["数据状态 作废"]) in samples.notes


@pytest.mark.parametrize("label", ["执行标准", "排放标准", "技术要求", "国标", "许可浓度", "单因子指数"])
def test_limit_and_index_rows_are_skipped_and_reported_by_label(label):
    for text in (f"点位,项目,Fe,Mn\nJ1,监测值,1,2\nJ1,{label},6,4", f"项目,检测结果,{label}\nFe,1,6\nMn,2,4"):
        samples = read_csv_text(text, "utf-8-sig")
        assert get_reported_values(samples, "Fe") == [1]
        assert make_finding("read.rows_skipped", labels=[label]) in samples.notes


def test_sample_with_descriptive_id_and_no_number_is_retained():
    assert get_reported_values(read_csv_text("编号,Fe\nA,0.1\n2号井：水仓,痕量\nE,0.2", "utf-8-sig"), "Fe") == [
        0.1,
        "?",
        0.2,
    ]


@pytest.mark.parametrize("group", ["重金属(μg/L),,,", "Metals (ug/L),,,", "甲组(μg/L),甲组(μg/L),,"])
def test_group_unit_applies_only_to_group_columns(group):
    samples = read_csv_text(f"编号,{group}\n,As,Pb,SO4,Cl\nJ1,5,3,400,300", "utf-8-sig")
    assert [get_reported_values(samples, key) for key in ("Pb", "SO4", "Cl")] == [[0.003], [400], [300]]


@pytest.mark.parametrize("names", [("J1", "J2"), ("MW-1 ", "MW-2 "), ("奥灰水", "老空水")])
def test_well_headings_with_units_are_separate_samples(names):
    samples = read_csv_text("项目,{}(mg/L),{}(mg/L)\n铁,0.1,3\n硫酸盐,100,400".format(*names), "utf-8-sig")
    assert (samples.ids.tolist(), get_reported_values(samples, "SO4")) == ([name.strip() for name in names], [100, 400])


MAJOR_ION_ROWS = [["编号", "SO4", "Cl"], ["J1", 300, 20]]
METAL_ROWS = [["编号", "Fe", "Mn"], ["J1", 0.1, 0.01]]


def test_date_above_table_applies_to_its_samples():
    workbook = make_workbook(
        a=[["采样日期：2023年3月1日"], *MAJOR_ION_ROWS], b=[["采样日期：2023年9月1日"], *METAL_ROWS]
    )
    assert read_samples(workbook).date_texts() == ["2023-03-01", "2023-09-01"]


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("2023年3月", "2023年9月", 2),
        ("2023-03-01", "2023-09-01", 2),
        ("第一次", "第二次", 2),
        ("一矿", "二矿", 2),
        ("3月常规", "3月金属", 1),
        ("常规", "金属", 1),
        ("Table 1", "Table 2", 1),
    ],
)
def test_sheets_named_for_different_sampling_rounds_are_separate_samples(first, second, count):
    assert len(read_samples(make_workbook(**{first: MAJOR_ION_ROWS, second: METAL_ROWS}))) == count


def test_sampling_round_with_extra_analyte_is_separate_sample():
    workbook = make_workbook(a=MAJOR_ION_ROWS, b=[["编号", "SO4", "Cl", "Mn"], ["J1", 120, 20, 0.01]])
    assert get_reported_values(read_samples(workbook), "SO4") == [300, 120]


@pytest.mark.parametrize(
    "table", ["编号,铁,Cl\nJ1,3,9\nJ2,200,9", "项目,J1,J2\n铁,3,200\nCl,9,9", "编号,项目,结果\nJ1,铁,3\nJ2,铁,200"]
)
def test_unit_remark_for_one_sample_applies_only_to_it(table):
    assert get_reported_values(read_csv_text(f"{table}\n注：J2的铁单位为μg/L", "utf-8-sig"), "Fe") == [3, 0.2]


@pytest.mark.parametrize("note", ["Note: metals in ug/L and anions in mg/L", "单位：μg/L，常规离子为mg/L"])
def test_remark_sets_separate_unit_for_major_ions(note):
    samples = read_csv_text(f"Well,Fe,SO4,As\nW1,200,100,5\n{note}", "utf-8-sig")
    assert [get_reported_values(samples, key) for key in ("Fe", "SO4", "As")] == [[0.2], [100], [0.005]]
