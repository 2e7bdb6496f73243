from dataclasses import replace

import pytest
from helpers import make_workbook
from messages import list_codes
from plans import make_plan, make_upload
from pytest import approx

from minewater.core.diagnostics import InputError, Translator
from minewater.core.storage import Upload
from minewater.quality.standard import USE_STANDARDS, load_bundled_standard
from minewater.report.views.plan_treatments import export_treatment_table
from minewater.reuse.plan_tables import parse_flow, read_demands, read_streams, read_treatments
from minewater.reuse.standard_names import resolve_standard_names
from minewater.reuse.trains import expand_trains, load_typical_treatments


@pytest.mark.parametrize(
    "text",
    [
        "use,flow (m3/h),Cl (mg/L)\n洒水,100,250",
        "用水需求表\n序号,用途,需水量（m³/d）,氯化物,备注\n1,洒水,2400,≤250,夏季\n,合计,2400,,",
        "单位：m3/d\n用水项目,用水量,Cl上限\n洒水,２４００,２５０",
        "用途,日需水量,氯化物\n洒水,2400,不大于250",
        "用途,需水量,氯化物\n,t/d,g/L\n洒水,2400,0.25",
        "用途,需水量,水质要求,水质要求\n用途,需水量,氯化物,硫酸盐\n洒水,2400吨/天,250 mg/L,/",
        "use;flow;Cl\n洒水;100,0;250,0",
        "用途,需水量(万m³/a),氯化物\n洒水,87.6,250\n注：按年平均计。",
        "用途,洒水\n需水量,100\n氯化物,250",
    ],
    ids=["plain", "report", "caption", "daily", "unit-row", "two-rows", "comma", "yearly", "transposed"],
)
def test_demands_are_read_as_typed(text):
    [demand], _ = read_demands(make_upload(text, "gb18030"))
    assert (demand.name, demand.flow, demand.maxima) == ("洒水", approx(100), approx({"Cl": 250}))


def test_one_workbook_can_hold_demands_and_treatments():
    workbook = make_workbook(uses=[["用途", "需水量"], ["绿化", 5]], steps=[["工艺", "成本", "SS"], ["沉淀", 1, 0.9]])
    assert read_demands(workbook)[0][0].flow == 5
    assert read_treatments(workbook)[0][0].removals == {"SS": 0.9}


def test_limits_can_be_ranges_minima_and_indices():
    [demand], _ = read_demands(make_upload("用途,需水量,pH,溶解氧,钠吸附比,总大肠菌群\nU,1,6～9,2,9,不得检出"))
    assert (demand.minima, demand.maxima) == ({"pH": 6, "DO": 2}, {"pH": 9, "sar": 9, "coliforms": 0})


@pytest.mark.parametrize(
    "text",
    [
        "treatment,cost,recovery,Cl\nRO,2.5,0.75,0.95",
        "处理工艺,吨水成本(元/m³),产水率,氯化物去除率\nRO,2.5元,75%,９５％",
        "工艺,运行费用,回收率(%),Cl去除率(%)\nRO,2.5,75,95~99",
    ],
    ids=["fractions", "percent-signs", "percent-headings"],
)
def test_treatments_are_read_as_typed(text):
    [treatment], _ = read_treatments(make_upload(text))
    assert (treatment.cost, treatment.recovery, treatment.removals) == (2.5, 0.75, {"Cl": 0.95})


def test_stream_table_gives_flows_costs_and_design_values():
    [stream], _ = read_streams(make_upload("水源,水量(m3/d),水价,按需取用,Cl,Fe\n自来水,240,4,否,30,<0.03"))
    assert (stream.flow, stream.cost, stream.is_optional) == (approx(10), 4, False)
    assert stream.results == {"Cl": 30, "Fe": 0.03}


@pytest.mark.parametrize(("language", "output_format"), [("en", "csv"), ("zh", "xlsx")])
def test_exported_table_reads_back_as_the_bundled_one(language, output_format):
    upload = Upload(f"table.{output_format}", export_treatment_table(Translator(language), output_format))
    treatments, notes = read_treatments(upload)

    def list_trains(rows):
        return [[replace(step, name="", pretreatment="") for step in train] for train in expand_trains(rows)]

    assert (list_trains(treatments), notes) == (list_trains(load_typical_treatments()), [])


@pytest.mark.parametrize(
    ("read", "text", "code"),
    [
        (read_demands, "用途,需水量,绿化物\nU,1,250", "plan.unknown_column_like"),
        (read_demands, "用途,需水量,Cl\nU,1O0,250", "plan.bad_cell"),
        (read_demands, "用途,需水量,Cl\nU,100~200,250", "plan.bad_cell"),
        (read_demands, "用途,需水量(m3/月),Cl\nU,100,250", "plan.bad_cell"),
        (read_demands, "用途,需水量,Cl\nU,1,25O", "plan.bad_cell"),
        (read_demands, "用途,需水量,硝酸盐\nU,1,10", "plan.bad_cell"),
        (read_demands, "用途,夏季水量,冬季水量\nU,1,2", "plan.repeated_column"),
        (read_demands, "a,b\n1,2", "plan.no_header"),
        (read_demands, "use,flow", "plan.no_records"),
        (read_treatments, "treatment,cost,Cl,SO4\nRO,1,95,0.9", "plan.bad_cell"),
        (read_treatments, "treatment,cost,Cl\nRO,1,150", "plan.out_of_range"),
        (read_treatments, "treatment,cost,Cl\nRO,,0.9", "plan.missing_cost"),
    ],
    ids=lambda value: value if str(value).startswith("plan.") else "",
)
def test_mistyped_tables_are_rejected(read, text, code):
    with pytest.raises(InputError) as error:
        read(make_upload(text))
    assert error.value.finding.code == code


@pytest.mark.parametrize(
    ("text", "code"),
    [("A,1,B", "plan.unknown_step"), ("A,1,B\nB,1,A", "plan.circular_train"), ("A,1,\na,2,", "plan.duplicate_name")],
    ids=["unknown", "circular", "duplicate"],
)
def test_invalid_trains_are_rejected(text, code):
    with pytest.raises(InputError) as error:
        expand_trains(read_treatments(make_upload(f"treatment,cost,pretreatment\n{text}"))[0])
    assert error.value.finding.code == code


@pytest.mark.parametrize(
    ("text", "expected"), [("120", 120), ("２４００ m³/d", 100), ("10L/s", 36), ("0.24万方/天", 100)]
)
def test_flow_units(text, expected):
    assert parse_flow(text) == approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gb5084", "gb5084:dryland"),
        ("GB5084:paddy", "gb5084:paddy"),
        ("农田灌溉（水田作物）", "gb5084:paddy"),
        ("《地表水环境质量标准》（GB3838-2002）Ⅳ类", "gb3838:IV"),
        ("地表水二类", "gb3838:II"),
        ("ＧＢ ５０３８３—２０１６", "gb50383"),
        ("GB/T 18920 冲厕", "gbt18920:flushing"),
        ("GB/T 19923-2005", "gbt19923:2005"),
        ("污水综合排放标准 二级", "gb8978:2"),
        ("GB 20426-2006；环环评〔2020〕63号", "gb20426:new mee2020-63"),
        ("mee2020-63:III", "mee2020-63:III"),
        ("GB 20426 和地表水Ⅳ类", "gb20426:new gb3838:IV"),
        ("无", ""),
    ],
)
def test_standards_are_found_by_their_common_names(text, expected):
    assert [level.key for level in resolve_standard_names(text)] == expected.split()


def test_every_bundled_title_names_its_own_level():
    for level in (level for name in USE_STANDARDS for level in load_bundled_standard(name)):
        for name in (level.key, *level.title.values()):
            assert [match.key for match in resolve_standard_names(name)] == [level.key]


@pytest.mark.parametrize("text", ["GB 50838", "地表水六类", "GB 5084-2005", "锅炉用水", "gb3838:VI"])
def test_unknown_standard_class_or_edition_is_rejected(text):
    with pytest.raises(InputError):
        resolve_standard_names(text)


def test_standard_is_inferred_from_the_use_only_if_it_has_no_limits():
    result = make_plan("site,flow,SS\nA,10,5", "用途,需水量,SS\n选煤厂补水,1,\n绿化,1,20\n黄泥灌浆,1,")
    assert [[level.key for level in use.requirement.levels] for use in result.plan.uses] == [["gb50359"], [], []]
    assert {"plan.standard_inferred", "plan.no_limits"} <= set(list_codes(result.notes))


def test_own_limit_replaces_a_disputed_limit_but_not_a_firm_one():
    uses = make_plan("site,flow,SS\nA,10,5", "use,flow,standard,SS\nU,1,gb50359,300\nV,1,gb20426,300").plan.uses
    assert [use.requirement.limits["SS"].high for use in uses] == [300, 50]
