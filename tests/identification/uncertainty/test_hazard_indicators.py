from dataclasses import replace

import pytest
from helpers import IONS, SANDSTONE, format_csv, identify_sample, read_csv_text

from minewater import Finding, InputError
from minewater.core.storage import Upload
from minewater.identification.knowledge import read_knowledge
from minewater.identification.model import load_model
from minewater.identification.uncertainty.hazard_indicators import (
    HazardIndicator,
    find_triggered_indicators,
    resolve_indicators,
)
from minewater.jobs.identify import open_ledger, train_from_ledger, wrap_loaded_model


def find_indicators_in_csv(text, **overrides):
    return find_triggered_indicators(read_csv_text(text, "utf-8-sig"), resolve_indicators(overrides)).get(0, [])


def find_indicators_in_cell(heading, cell, **overrides):
    return find_indicators_in_csv(format_csv([["id", "Cl", heading], ["A", 60, cell]]), **overrides)


def make_threshold_finding(side, analyte, value, unit, level, qualifier=""):
    values = {"analyte": analyte, "qualifier": qualifier, "unit": unit, "level": level}
    return Finding(f"sign.{side}", values | {"value": pytest.approx(value, rel=1e-3)})


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("H2S", 8, [make_threshold_finding("above", "sulfide", 7.53, "mg/L", 0.1)]),
        ("硫化物(μg/L)", 101, [make_threshold_finding("above", "sulfide", 0.101, "mg/L", 0.1)]),
        ("sulfide", ">0.05", [make_threshold_finding("above", "sulfide", 0.05, "mg/L", 0.1, ">")]),
        ("Fe", 2.1, [make_threshold_finding("above", "Fe", 2.1, "mg/L", 2)]),
        ("Fe2+", 25, [make_threshold_finding("above", "Fe", 25, "mg/L", 2)]),
        ("pH", 6.4, [make_threshold_finding("below", "pH", 6.4, "", 6.5)]),
        ("pH", "<7", [make_threshold_finding("below", "pH", 7, "", 6.5, "<")]),
        ("酸度", 101, [make_threshold_finding("above", "acidity", 101, "mg/L", 100)]),
        ("水温", "48℃", [make_threshold_finding("above", "temperature", 48, "°C", 30)]),
        ("Temp (°F)", 104, [make_threshold_finding("above", "temperature", 40, "°C", 30)]),
        ("H2S", "有", [Finding("sign.unreadable", {"analyte": "sulfide"})]),
        ("pH", 74, [Finding("sign.unreadable", {"analyte": "pH"})]),
    ],
)
def test_indicator_reports_value_and_threshold(heading, cell, expected):
    assert find_indicators_in_cell(heading, cell) == expected


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("sulfide", 0.1), ("H2S", "<1"), ("H2S", "ND"), ("Fe", 2), ("pH", 6.5), ("pH", ">6"), ("水温", 30), ("Fe", "")],
)
def test_normal_results_trigger_no_indicator(heading, cell):
    assert find_indicators_in_cell(heading, cell) == []


@pytest.mark.parametrize(
    "odour_text",
    [
        "臭鸡蛋味",
        "有",
        "明显",
        "无色，有臭鸡蛋气味",
        "无色臭鸡蛋味",
        "无异味，但有硫化氢味",
        "土腥味、臭鸡蛋味",
        "刺鼻",
        "Rotten eggs",
        "sulphurous",
        "like H2S",
        "earthy, eggy",
        "3",
    ],
)
@pytest.mark.parametrize("heading", ["气味", "Odour"])
def test_odour_descriptions_trigger_indicator(heading, odour_text):
    assert Finding("sign.described", {"analyte": "odour", "text": odour_text}) in find_indicators_in_cell(
        heading, odour_text
    )


@pytest.mark.parametrize(
    "odour_text",
    [
        "无",
        "无味",
        "无臭",
        "无色无味",
        "无臭鸡蛋味",
        "无明显异味",
        "正常",
        "/",
        "",
        "none",
        "no smell",
        "No rotten egg odour",
        "0",
        "略有土腥味",
        "Slightly earthy",
    ],
)
def test_absent_or_harmless_odour_triggers_no_indicator(odour_text):
    assert find_indicators_in_cell("气味", odour_text) == []


@pytest.mark.parametrize(
    "text",
    [
        "检测项目,检测结果,单位\nCl,60,mg/L\nSO4,70,mg/L\n气味,臭鸡蛋味,\n",
        "样品编号,检测项目,检测结果\nA,Cl,60\nA,气味,臭鸡蛋味\nB,Cl,50\nB,气味,无\n",
        "项目,A,B\nCl,60,50\nSO4,70,60\n气味,臭鸡蛋味,无\n",
        "编号,Cl,嗅和味,气味\nA,60,无,臭鸡蛋味\n",
    ],
)
def test_odour_text_is_preserved_in_every_layout(text):
    assert Finding("sign.described", {"analyte": "odour", "text": "臭鸡蛋味"}) in find_indicators_in_csv(text)


def test_indicator_supports_upper_and_lower_thresholds():
    overrides = {"pH": HazardIndicator(above=9, below=6)}
    findings = [find_indicators_in_cell("pH", cell, **overrides) for cell in (5.9, 7, 9.5, ">9", "<5")]
    assert findings == [
        [make_threshold_finding("below", "pH", 5.9, "", 6)],
        [],
        [make_threshold_finding("above", "pH", 9.5, "", 9)],
        [make_threshold_finding("above", "pH", 9, "", 9, ">")],
        [make_threshold_finding("below", "pH", 5, "", 6, "<")],
    ]


def test_percentage_is_not_compared_with_concentration_threshold():
    table = format_csv([[f"{ion} meq%" for ion in IONS], [26, 45, 29, 7, 69, 24]])
    assert find_indicators_in_csv(table, SO4=HazardIndicator(above=50)) == []


def test_indicator_overrides_are_saved_with_model(ledger):
    text = (
        '[signs]\n"水温" = { above = 40 }\nFe = { off = true }\nMn = { above = 1.5 }\nodour = { apart_from = ["霉"] }'
    )
    original_training = train_from_ledger(open_ledger(ledger, knowledge=Upload("mine.toml", text.encode("utf-8-sig"))))
    training = wrap_loaded_model(load_model(Upload("model.json", original_training.model.to_json())))
    assert identify_sample(training, SANDSTONE, temperature=39, Fe=25, odour="霉味").signs == ()
    findings = identify_sample(training, SANDSTONE, temperature=41, Mn=2, H2S=8).signs
    assert {entry.values["analyte"] for entry in findings} == {"temperature", "Mn", "sulfide"}


@pytest.mark.parametrize(
    "entry",
    [
        "Fe = {}",
        "Fe = { above = 1, off = true }",
        "Fe = { above = -1 }",
        "Fe = { over = 1 }",
        "odour = { above = 1 }",
        "pH = { above = 6, below = 9 }",
        'Fe = { above = 1, apart_from = ["x"] }',
        "salinity = { above = 1 }",
        'odour = { off = true, apart_from = ["x"] }',
        "Kryptonite = { above = 1 }",
    ],
)
def test_invalid_indicator_error_reports_key(entry):
    with pytest.raises(InputError) as error:
        read_knowledge(Upload("mine.toml", f"[signs]\n{entry}".encode()))
    assert error.value.finding.values["key"].startswith(f"signs.{entry.split()[0]}")


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("气味", "微量"),
        ("硫化氢", "微量"),
        ("出水温度", 42),
        ("孔口水温", "约38"),
        ("水温", "38℃左右"),
        ("气味描述", "臭鸡蛋味"),
        ("备注", "挂红，有臭鸡蛋味"),
        ("备注", "煤壁挂红，水发涩"),
        ("备注", "无色、挂汗"),
        ("备注", "未见挂红，但底板鼓起"),
        ("remarks", "Floor heave at the face"),
    ],
)
def test_free_text_entries_trigger_indicator(heading, cell):
    assert find_indicators_in_cell(heading, cell)


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("水温", "常温"), ("水温", "18℃左右"), ("气味", "没有"), ("气味", "未闻到"), ("备注", "无色，无臭鸡蛋味")],
)
def test_harmless_free_text_entries_trigger_no_indicator(heading, cell):
    assert find_indicators_in_cell(heading, cell) == []


def test_detection_limit_above_threshold_gets_warning(training):
    assert identify_sample(training, SANDSTONE, H2S="<0.5").cautions[0] == Finding(
        "sample.coarse_limit", {"analyte": "sulfide"}
    )
    assert identify_sample(training, SANDSTONE, H2S="<0.02", pH=7, Fe=1).cautions == ()


def test_overriding_one_threshold_preserves_the_other():
    assert find_indicators_in_cell("pH", 4.8, pH=HazardIndicator(above=9)) == [
        make_threshold_finding("below", "pH", 4.8, "", 6.5)
    ]
    assert find_indicators_in_cell("Fe", 3, Fe=HazardIndicator(below=0.01)) == [
        make_threshold_finding("above", "Fe", 3, "mg/L", 2)
    ]
    assert find_indicators_in_cell("pH", 6, pH=HazardIndicator(below=5)) == []


def test_threshold_is_converted_from_unit_and_basis_of_its_key():
    text = '[signs]\nH2S = { above = 3.4076 }\n"Fe (ug/L)" = { above = 500 }\n"Temp (°F)" = { above = 104 }'
    thresholds = {
        key: entry.above
        for key, entry in read_knowledge(Upload("k.toml", text.encode("utf-8-sig"))).indicator_overrides.items()
    }
    assert thresholds == pytest.approx({"sulfide": 3.206, "Fe": 0.5, "temperature": 40})


def test_odour_without_text_triggers_indicator():
    samples = read_csv_text("id,Cl,odour\nA,1,yes\nB,1,no\n")
    samples_without_text = replace(samples, results={"odour": replace(samples.results["odour"], texts=None)})
    assert find_triggered_indicators(samples_without_text, resolve_indicators({})) == {
        0: [Finding("sign.present", {"analyte": "odour"})]
    }


@pytest.mark.parametrize(
    "remark", ["无挂红、挂汗", "未见明显底鼓", "水不发涩", "no floor heave or sweating", "顶板淋水"]
)
def test_negated_precursor_triggers_no_indicator(remark):
    assert find_indicators_in_cell("备注", remark) == []


@pytest.mark.parametrize(
    ("key", "fields", "expected"),
    [
        ("Fe", {"above": 1}, True),
        ("Fe", {"below": 1}, True),
        ("pH", {"above": 9, "below": 6}, True),
        ("pH", {"above": 6, "below": 9}, False),
        ("Fe", {}, False),
        ("Fe", {"above": 1, "ignored_odours": ("oily",)}, False),
        ("Fe", {"is_disabled": True}, True),
        ("Fe", {"is_disabled": True, "below": 1}, False),
        ("odour", {"ignored_odours": ("oily",)}, True),
        ("odour", {"above": 1}, False),
        ("odour", {"is_disabled": True, "ignored_odours": ("oily",)}, False),
    ],
    ids=str,
)
def test_indicator_has_a_threshold_or_odours_or_is_disabled(key, fields, expected):
    assert HazardIndicator(**fields).is_valid_for(key) == expected


def test_override_can_add_or_disable_an_indicator():
    indicators = resolve_indicators({"Fe": HazardIndicator(is_disabled=True), "Mn": HazardIndicator(above=1.5)})
    assert ("Fe" in indicators, "sulfide" in indicators, indicators["Mn"]) == (False, True, HazardIndicator(above=1.5))


def test_threshold_of_zero_reports_any_detection():
    assert find_indicators_in_cell("Mn", 0.01, Mn=HazardIndicator(above=0)) == [
        make_threshold_finding("above", "Mn", 0.01, "mg/L", 0)
    ]


def test_odour_that_is_only_a_modifier_triggers_indicator():
    assert find_indicators_in_cell("气味", "强")
