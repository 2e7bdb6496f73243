"""The bundled use standards: their defaults, conditional limits, salinity and verification."""

import json

import pytest
from helpers import FIXTURES, read_csv_text
from messages import contains_message

from minewater import InputError, grade
from minewater.core.diagnostics import Translator
from minewater.core.storage import Upload
from minewater.jobs.grade import grade_samples
from minewater.quality.permit_form import parse_permit_file
from minewater.quality.standard import USE_STANDARDS, load_bundled_standard, read_standard, resolve_level_choice
from minewater.report.views.grade import build_detail_blocks, build_grade_view


def list_statuses(text, key, standard):
    [use] = grade_samples(read_csv_text(text), [standard], uses=[]).uses
    return [use.get_status(key, row).name for row in range(len(use.measured_counts))]


def make_csv(header, *rows):
    return f"id,{header}\n" + "".join(f"S{index},{row}\n" for index, row in enumerate(rows))


def make_permit(text):
    return Upload("permit.toml", f'format = 2\nname = "Permit"\n{text}'.encode())


def render_text(text, *standards):
    return str(build_grade_view(grade_samples(read_csv_text(text), standards), Translator()).build_blocks())


@pytest.mark.parametrize(
    ("level", "heading", "key", "limit"),
    [
        ("gb20426:new", "总悬浮物", "SS", 50),
        ("gb20426:existing", "总铁", "Fe", 7),
        ("mee2020-63", "含盐量", "total_salt", 1000),
        ("mee2020-63:III", "氟化物", "F", 1),
        ("gb8978:1", "动植物油", "animal_vegetable_oil", 10),
        ("gb8978:2", "磷酸盐(以P计)", "PO4", 1),
        ("gb8978:3", "总氰化合物", "CN", 1),
        ("gbt18920:flushing", "锰", "Mn", 0.1),
        ("gbt19923:process", "总余氯", "total_chlorine", 0.2),
        ("gbt19923:2005", "化学需氧量", "COD", 60),
        ("gb50383", "浊度", "turbidity", 5),
        ("gb50359", "总硬度", "hardness", 500),
    ],
)
def test_limit_is_inclusive(level, heading, key, limit):
    assert list_statuses(make_csv(f"pH,{heading}", f"7,{limit}", f"7,{limit * 1.01}"), key, level) == ["MEETS", "FAILS"]


@pytest.mark.parametrize("name", USE_STANDARDS)
def test_bundled_standard_states_its_verification(name):
    assert all(set(level.verification) == {"en", "zh"} for level in load_bundled_standard(name))


def test_verification_and_omissions_are_in_json_and_documents(run, tmp_path):
    text = make_csv("pH,SS", *["7,60"] * 6)
    (tmp_path / "a.csv").write_text(text)
    standards = run("grade", tmp_path / "a.csv", "--format", "json").json["standards"]
    assert (standards["gb50383"]["partial"], standards["gbt18920:greening"]["partial"]) == (True, False)
    for rendered in (render_text(text), render_text(make_csv("pH,SS", "7,60"))):
        assert standards["gb50383"]["verification"] in rendered
    assert standards["gb20426:new"]["omitted"] in render_text(text)


def test_disputed_limit_cannot_be_judged_between_its_values():
    text = make_csv("pH,SS", "7,30", "7,50", "7,51", "7,400", "7,401")
    assert list_statuses(text, "SS", "gb50359") == ["MEETS", "MEETS", "UNCERTAIN", "UNCERTAIN", "FAILS"]
    assert list_statuses(text, "SS", "gb50383") == ["MEETS", *["UNCERTAIN"] * 4]
    [permit] = grade_samples(read_csv_text(text), ["gb50359"]).permits
    assert {comparison.cause for comparison in permit.possible_breaches} == {"limit_range"}


def test_site_dependent_minimum_cannot_be_judged_between_its_values():
    text = make_csv("pH,总氯", "7,1", "7,0.5", "7,0.1")
    assert list_statuses(text, "total_chlorine", "gbt18920:flushing") == ["MEETS", "UNCERTAIN", "FAILS"]


def test_manganese_fails_only_in_acid_drainage():
    text = make_csv("pH,Fe,Mn", "5.9,1,5", "7,10,5", "7,1,5", ",,5", "7,1,4", "3,1,4")
    expected = ["FAILS", "FAILS", "UNCERTAIN", "UNCERTAIN", "MEETS", "MEETS"]
    assert list_statuses(text, "Mn", "gb20426:new") == expected


@pytest.mark.parametrize(
    ("inlet", "expected"),
    [("3.5,2", ["FAILS", "FAILS"]), ("7.5,2", ["MEETS", "MEETS"]), ("7.5,", ["UNCERTAIN", "UNCERTAIN"])],
)
def test_inlet_determines_whether_manganese_limit_applies_at_outlet(inlet, expected):
    text = f"样品编号,pH,Fe,Mn\n处理站进口,{inlet},9\n处理站出口,7.5,0.1,5\n"
    assert list_statuses(text, "Mn", "gb20426:new") == expected


def test_class_one_oxygen_is_met_by_concentration_or_saturation():
    # Saturation is 7.56 mg/L at 30 °C, and 9.09 mg/L at 20 °C.
    text = make_csv("pH,DO,temperature", "7,7.5,5", "7,6.85,30", "7,6.75,30", "7,7.4,20", "7,7,", "7,5,")
    assert list_statuses(text, "DO", "gb3838:I") == ["MEETS", "MEETS", "FAILS", "FAILS", "UNCERTAIN", "FAILS"]
    assert list_statuses(make_csv("pH,DO,temperature", "7,5.9,40"), "DO", "gb3838:II") == ["FAILS"]


def test_total_salt_is_estimated_from_tds_only_if_not_measured():
    rows = ("7,1000,,", "7,1050,,", "7,1120,,", "7,1300,,800", "7,3400,900,", "7,900,1100,", "7,,,")
    expected = ["MEETS", "UNCERTAIN", "FAILS", "UNCERTAIN", "MEETS", "FAILS", "NOT_MEASURED"]
    assert list_statuses(make_csv("pH,TDS,全盐量,HCO3", *rows), "total_salt", "mee2020-63") == expected


def test_tds_is_estimated_from_total_salt():
    text = make_csv("pH,全盐量", "7,900", "7,950", "7,1001")
    assert list_statuses(text, "TDS", "gb5749:regular") == ["MEETS", "UNCERTAIN", "FAILS"]


def test_sulfate_alone_can_fail_but_not_meet_the_salt_limit():
    assert list_statuses(make_csv("pH,SO4", "7,1500", "7,50"), "total_salt", "mee2020-63") == ["FAILS", "NOT_MEASURED"]


@pytest.mark.parametrize(("tds", "is_flagged"), [(3400, True), (900, False)])
def test_saline_water_is_flagged_under_a_discharge_standard_with_no_salt_limit(tds, is_flagged):
    result = grade_samples(read_csv_text(make_csv("pH,COD,TDS", f"7.8,16,{tds}")), uses=["gb3838"])
    assert ("grade.salt_unregulated_note" in [note.code for note in result.notes]) == is_flagged
    blocks = str(build_grade_view(result, Translator()).build_blocks())
    assert contains_message(blocks, "grade.salt_unregulated") == is_flagged


def test_total_phosphorus_is_compared_as_phosphorus_with_the_phosphate_limit():
    assert list_statuses(make_csv("pH,TP", "7,0.5", "7,0.6"), "PO4", "gb8978:1") == ["NOT_MEASURED", "SUSPECTED"]


def test_us_standards_are_off_in_chinese_unless_named(run, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(make_csv("pH,SS", "7,60"))

    def list_uses(*options):
        return list(run("grade", path, "--format", "json", *options).json["samples"][0]["uses"])

    assert list_uses()[0] == list_uses("--lang", "zh")[0] == "gb20426:new"
    assert "epa:primary" in list_uses()
    assert not {"epa:primary", "40cfr434:acid-new-day"} & set(list_uses("--lang", "zh"))
    assert "epa:primary" in list_uses("--lang", "zh", "--standard", "epa")
    assert "epa" not in json.dumps(list(grade(path, lang="zh").to_frame().columns))
    run("report", path, "--lang", "zh", "-o", tmp_path / "memo.html")
    assert "EPA" not in (tmp_path / "memo.html").read_text(encoding="utf-8")


def test_notice_name_selects_only_the_salt_limit():
    [level] = resolve_level_choice("mee2020-63")
    assert list(level.limits) == ["total_salt"]


def test_format_1_standard_loads():
    daily, monthly = read_standard(FIXTURES / "standard_format_1.toml")
    assert (daily.limits["Fe"].high, monthly.limits["Fe"].high, daily.limits["Cr6+"].related) == (6, 3, "Cr")


def test_format_2_standard_overrides_included_limits_and_is_not_editable_in_the_form():
    path = FIXTURES / "standard_format_2.toml"
    [level] = read_standard(path)
    assert (level.limits["SS"].high, level.limits["SS"].relaxed[1], level.limits["COD"].high) == (30, 70, 50)
    assert level.limits["SS"].remark["zh"] == "70 during a storm"
    assert parse_permit_file(Upload(path.name, path.read_bytes())) is None


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("[limits]\nSS = { max = 50, relaxed_max = 30 }", "limits.SS"),
        ("[limits]\nSS = { max = 50, relaxed_max = nan }", "limits.SS"),
        ("[limits]\nSS = { max = 50, relaxed_max = [60, 70] }", "limits.SS"),
        ("[limits]\nSS = { max = 50, min_saturation = 90 }", "limits.SS.min_saturation"),
        ('includes = ["gb3838"]\n[limits]\nSS = 50', "includes"),
        ('includes = ["other.toml"]\n[limits]\nSS = 50', "includes"),
        ('includes = ["dust", "dust"]\n[limits]\nSS = 50', "includes"),
    ],
)
def test_invalid_condition_is_reported_with_its_key(text, key):
    with pytest.raises(InputError) as error:
        read_standard(make_permit(text))
    assert (error.value.finding.code, error.value.finding.values["key"]) == ("error.standard_entry", key)


def test_source_memo_names_failed_uses_without_their_table():
    result = grade_samples(read_csv_text(make_csv("pH,TDS", "7,3400")), uses=["mee2020-63", "dust"])
    *_, sentence = build_detail_blocks(result, 0, Translator(), min_class=3, includes_reuse=False)
    assert contains_message(sentence.text, "grade.failed_uses", names=[result.uses[0].level.title["en"]])
