"""A permit covers its outfalls, and a limit on a monthly mean is tested on the mean."""

import numpy as np
import pytest
from helpers import read_csv_text
from messages import contains_message

from minewater import InputError
from minewater.core.diagnostics import Translator
from minewater.core.storage import Upload
from minewater.jobs.grade import grade_samples, grade_selection
from minewater.jobs.quarterly import prepare_report
from minewater.monitoring.point_types import classify_point
from minewater.quality.permit_form import PermitFormRow, build_permit_file, parse_permit_file
from minewater.quality.standard import read_standard
from minewater.report.views.grade_permits import build_breach_blocks

SITES = ["排口1", "排口10", "处理站进口", "处理站出口", "1#监测井"]
MINE_TABLE = "site,date,SS\n" + "".join(f"{site},2024-01-10,80\n" for site in SITES)


def make_permit(limits="SS = 50", header=""):
    return Upload("permit.toml", f'name = "Permit"\n{header}\n[limits]\n{limits}'.encode())


MONTHLY_PERMIT = make_permit("Fe = { monthly_max = 3 }")


def list_breaching_sites(result):
    return result.samples.sites[result.breach_mask].tolist()


def grade_iron(*rows, permit=MONTHLY_PERMIT):
    return grade_samples(read_csv_text("\n".join(["site,date,Fe", *rows])), [permit], ())


@pytest.mark.parametrize(
    ("outfalls", "expected"),
    [('"排口1"', ["排口1"]), ('"排口 一"', ["排口1"]), ('"处理站进口", "1#监测井"', ["处理站进口", "1#监测井"])],
    ids=["exact", "respelt", "named inlet and well"],
)
def test_permit_covers_only_its_outfalls(outfalls, expected):
    result = grade_samples(read_csv_text(MINE_TABLE), [make_permit(header=f"outfalls = [{outfalls}]")], ())
    assert list_breaching_sites(result) == expected
    assert result.uses[0].measured_counts.sum() == len(expected)


@pytest.mark.parametrize("standard", [make_permit(), "gb20426:new"], ids=["file", "bundled"])
def test_inlets_and_wells_do_not_breach_a_discharge_permit(standard):
    result = grade_samples(read_csv_text(MINE_TABLE), [standard], ())
    assert list_breaching_sites(result) == ["排口1", "排口10", "处理站出口"]
    blocks = build_breach_blocks(result, Translator())
    assert contains_message(blocks, "permit.exempt_by_type", sites=["处理站进口", "1#监测井"])


def test_permit_covers_wells_if_there_is_no_outfall():
    assert grade_samples(read_csv_text("site,SS\n1#监测井,80\n"), [make_permit()], ()).breach_mask.all()


def test_plant_name_stands_for_its_outlet():
    samples = read_csv_text("site,stage,SS\n处理站,进口,200\n处理站,出口,80\n")
    result = grade_samples(samples, [make_permit(header='outfalls = ["处理站"]')], ())
    assert result.breach_mask.tolist() == [False, True]


def test_outfall_without_samples_is_reported():
    result = grade_samples(read_csv_text(MINE_TABLE), [make_permit(header='outfalls = ["排扣1"]')], ())
    assert contains_message(build_breach_blocks(result, Translator()), "permit.missing_outfalls", sites=["排扣1"])


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("inlet", "矿井水处理站进口|原水|Plant influent"),
        ("outfall", "总排口|DW001|风井排放口|矿井水深度处理系统出水口|Outfall 2"),
        ("mine_water", "矿井水|矿坑水水池|中央水仓"),
        ("groundwater", "G1井|排口下游监测井|1# 风井场地水井|水源井出水|SW1孔|奥灰观测孔|监测孔|长观孔|1号孔|Well 3"),
        ("surface", "排污口下游500m|乌兰木伦河下游|入河断面"),
        ("unknown", "1#|灵北井田工业场地|主井|条湖"),
    ],
    ids=lambda value: value if "|" not in value else "",
)
def test_point_type_follows_from_its_name(expected, names):
    assert {name: classify_point(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), expected)


def test_monthly_limit_is_tested_on_each_sites_mean():
    january = ["A,2024-01-05,4", "A,2024-01-20,1", "B,2024-01-06,9"]
    result = grade_iron(*january, "A,2024-02-05,5", "A,2024-02-20,2", "A,2025-02-20,1")
    assert [(breach.row, breach.low, breach.averaged_count) for breach in result.permits[0].breaches] == [
        (2, 9, 1),
        (3, 3.5, 2),
    ]


def test_replicates_count_as_one_day():
    result = grade_iron("A,2024-01-05,1", "A,2024-01-05,1.2", "A,2024-01-05,0.8", "A,2024-01-20,6")
    assert [breach.low for breach in result.permits[0].breaches] == [3.5]


@pytest.mark.parametrize(("result", "bounds"), [("<2", (2.5, 3.5)), ("abc", (2.5, np.inf))], ids=["censored", "unread"])
def test_mean_that_spans_the_limit_is_uncertain(result, bounds):
    [permit] = grade_iron("A,2024-01-05,5", f"A,2024-01-20,{result}").permits
    assert permit.breaches == []
    assert [(breach.low, breach.high, breach.cause) for breach in permit.possible_breaches] == [(*bounds, "mean_range")]


def test_selected_sample_keeps_the_mean_of_its_whole_month():
    samples = read_csv_text("site,date,Fe\nA,2024-01-05,4\nA,2024-01-20,1\n")
    assert not grade_selection(samples, np.array([True, False]), [MONTHLY_PERMIT], ()).breach_mask.any()


def test_undated_samples_are_not_averaged():
    result = grade_iron("A,,4", "A,,1")
    assert result.breach_mask.tolist() == [True, False]
    assert contains_message(build_breach_blocks(result, Translator()), "permit.means_undated", count=2)


def test_bundled_monthly_level_averages_metals_but_not_ph():
    samples = read_csv_text("site,date,Fe,pH\nA,2024-01-05,4,5\nA,2024-01-20,1,8\n")
    [permit] = grade_samples(samples, ["40cfr434:acid-new-month"], ()).permits
    assert [(breach.key, breach.row) for breach in permit.breaches] == [("pH", 0)]


@pytest.mark.parametrize(
    ("title", "expected"),
    [("monthly mean", True), ("月平均值", True), ("30日均值", True), ("日均值", False), ("monthly sampling", False)],
    ids=["monthly", "monthly zh", "30 days", "daily zh", "frequency"],
)
def test_level_title_marks_a_monthly_mean(title, expected):
    [level] = read_standard(make_permit(header=f'format = 1\n[levels]\na = "{title}"'))
    assert level.is_monthly_mean == expected


def test_form_keeps_outfalls_and_monthly_limits():
    rows = [PermitFormRow("总铁", "", "6", "", "3"), PermitFormRow("总汞", "", "", "μg/L", "1")]
    file = build_permit_file("许可", rows, [" 排口1", ""])
    single, monthly = read_standard(file)
    assert parse_permit_file(file) == ("许可", rows)
    assert (single.outfalls, monthly.outfalls, list(single.limits)) == (("排口1",), ("排口1",), ["Fe"])
    assert {key: limit.high for key, limit in monthly.limits.items()} == {"Fe": 3, "Hg": 0.001}


@pytest.mark.parametrize(("analyte", "text", "code"), [("pH", "8", "monthly_ph"), ("Fe", "1~3", "not_a_number")])
def test_form_rejects_an_invalid_monthly_limit(analyte, text, code):
    with pytest.raises(InputError) as error:
        build_permit_file("许可", [PermitFormRow(analyte, "", "", "", text)])
    assert error.value.finding.code == f"permit.{code}"


@pytest.mark.parametrize(
    ("ids", "second_date", "expected"),
    [("M1 M2", "20", False), ("排口1 排口2", "20", True), ("A B", "05", True)],
    ids=["one series", "named outfalls", "same day"],
)
def test_samples_without_sites_are_averaged_only_if_they_form_one_series(ids, second_date, expected):
    first, second = ids.split()
    samples = read_csv_text(f"id,date,Fe\n{first},2024-01-05,4\n{second},2024-01-{second_date},1\n")
    assert grade_samples(samples, [MONTHLY_PERMIT], ()).breach_mask.any() == expected
    assert bool(prepare_report(samples, [MONTHLY_PERMIT]).counts.fails) == expected
