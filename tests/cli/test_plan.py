import io
import zipfile

import pandas as pd
import pytest
from messages import contains_message
from pytest import approx

import minewater as mw

STREAMS = "点位,pH,溶解性总固体,悬浮物\n1#处理站进口,7.8,3100,300\n2#处理站出口,7.6,3000,12\n"
DEMANDS = "用途,需水量(m³/d),标准,溶解性总固体\n井下洒水,1200,GB 50383,\n=<b>电厂,600,,1000\n"
PLAN = ("plan", "streams.csv", "--demands", "demands.csv", "--flow", "处理站＝2400m3/d")


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    (tmp_path / "streams.csv").write_text(STREAMS, encoding="gb18030")
    (tmp_path / "demands.csv").write_text(DEMANDS, encoding="gb18030")
    monkeypatch.chdir(tmp_path)


def test_json_and_api_give_the_same_plan(run):
    data = run(*PLAN, "--format", "json").json
    assert data["unmet_flow"] == {"井下洒水": 0, "=<b>电厂": 0}
    assert data["reuse_rate"] == approx(0.75)
    frame = mw.plan("streams.csv", pd.read_csv(io.StringIO(DEMANDS)), flow=100).to_frame()
    assert frame["flow"].tolist() == approx([item["flow"] for item in data["allocations"]], rel=1e-5)


def test_terminal_shows_flows_in_the_unit_of_the_demands(run):
    out = run(*PLAN, "--lang", "zh").out
    assert contains_message(out, "plan.summary", lang="zh", demand="1,800 m³/d", rate="75.0%")
    assert contains_message(out, "plan.measured_removal", lang="zh", name="处理站")


def test_ratio_is_rounded_towards_the_permeate(run, tmp_path):
    # (1000 - 90) / (3000 - 1000) is 0.455, and 999.9 gives 0.4549.
    (tmp_path / "permit.toml").write_text('format = 1\nname = "Permit"\n[limits]\nTDS = 999.9\n')
    assert "= 1 : 0.454." in run("plan", "streams.csv", "--standard", "permit.toml").out


def test_ratio_answer_names_the_limits_that_were_not_checked(run):
    assert contains_message(
        run("plan", "streams.csv", "--standard", "gb50359").out, "plan.ratio_gaps", analytes=["hardness"]
    )


def test_documents_hold_the_diagram_and_keep_names_as_text(run, tmp_path):
    for suffix in ("html", "docx", "xlsx", "csv"):
        run(*PLAN, "--discharge", "mee2020-63", "--lang", "zh", "-o", f"plan.{suffix}")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert "<b>电厂" not in page
    assert contains_message(page, "plan.diagram", lang="zh")
    for suffix in ("docx", "xlsx"):
        assert any("media/" in name for name in zipfile.ZipFile(f"plan.{suffix}").namelist())
    assert ",'=<b>电厂," in (tmp_path / "plan.csv").read_text(encoding="utf-8")


def test_exported_treatments_give_the_same_plan_and_are_not_overwritten(run):
    run("treatments", "-o", "treatments.xlsx", "--lang", "zh")
    costs = [
        run(*PLAN, *options, "--format", "json").json["cost"] for options in ((), ("--treatments", "treatments.xlsx"))
    ]
    assert costs[0] == approx(costs[1])
    assert contains_message(run("treatments", "-o", "treatments.xlsx", status=2).err, "plan.table_exists")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (PLAN[:2], "plan.no_demands"),
        ((*PLAN, "--no-treatment", "--treatments", "x.csv"), "plan.exclusive_options"),
        ((*PLAN[:4], "--flow", "-5"), "plan.bad_flow"),
        ((*PLAN, "--period", "2024Q1"), "plan.empty_period"),
        ((*PLAN, "-o", "demands.csv"), "error.overwrite"),
    ],
    ids=["no-demands", "exclusive", "flow", "period", "overwrite"],
)
def test_invalid_options_are_rejected(run, arguments, code):
    assert contains_message(run(*arguments, status=2).err, code)
