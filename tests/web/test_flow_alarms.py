"""The link between flow and head, gauges and response actions, in every interface. All data is simulated."""

import csv
import io

import docx
import openpyxl
import pytest
from apps import DEMO_PATH, get_text, has_message
from messages import contains_message, format_message

import minewater as mw
from minewater.core.storage import Upload
from minewater.identification.response_actions import load_bundled_actions
from minewater.jobs.ledger import import_spreadsheet
from minewater.project import config_edits, label_edits
from minewater.report import figures

DEEP = "Ordovician limestone"
WITHDRAW = load_bundled_actions("en").indicated[0]
OWN_ACTIONS = b'format = 1\nindicated = ["Leave by the north drift"]\npossible = []\nunlikely = []\n'
MODEL = ("--model", "model.json")


def assert_flow_alarm(text, action=WITHDRAW):
    assert contains_message(text, "flow.points_to", sources=[DEEP])
    assert "".join(action.split()) in "".join(text.split())
    assert not contains_message(text, "verdict.none")
    assert format_message("identify.no_verdict") not in text


def test_terminal_json_and_csv_show_the_alarm(working_directory, run):
    assert_flow_alarm(run("watch", "gauges.csv", *MODEL).out)
    document = run("watch", "gauges.csv", *MODEL, "--format", "json").json
    site = document["sites"][0]
    assert (site["site"], site["alarm"], site["toward"]) == ("F3205", "hazard", DEEP)
    assert site["flow_evidence"]["boreholes"][0]["drawdown"] == pytest.approx(12, abs=0.5)
    assert all(one["gauge"] and not one["no_verdict"] and not one["hazards"] for one in document["samples"])
    *_, row = csv.DictReader(io.StringIO(run("watch", "gauges.csv", *MODEL, "--format", "csv").out))
    assert (row["alarm"], row["toward"], row["drawdown_aquifers"], row[f"hazard_{DEEP}"]) == ("hazard", DEEP, DEEP, "")


def test_workbook_has_the_mines_own_actions(working_directory, run):
    (working_directory / "steps.toml").write_bytes(OWN_ACTIONS)
    run("watch", "gauges.csv", *MODEL, "--steps", "steps.toml", "-o", "watch.xlsx")
    sheets = openpyxl.load_workbook("watch.xlsx")
    text = " ".join(str(cell) for sheet in sheets for row in sheet.values for cell in row)
    assert_flow_alarm(text, "Leave by the north drift")


def test_memo_on_one_site_has_the_alarm_and_actions(working_directory, run):
    run("report", "gauges.csv", *MODEL, "--site", "F3205", "-o", "memo.docx")
    document = docx.Document("memo.docx")
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    assert_flow_alarm(" ".join([*(paragraph.text for paragraph in document.paragraphs), *cells]))


def test_identify_gives_a_gauge_no_verdict_lines(working_directory, run):
    text = run("identify", "gauges.csv", *MODEL).out
    assert contains_message(text, "flow.gauge_reading")
    assert not any(contains_message(text, code) for code in ("verdict.none", "verdict.tally_withheld"))


def test_flow_with_an_inrush_precursor_is_not_a_gauge(working_directory, run):
    (working_directory / "face.csv").write_text("site,flow,remark\nF,30,挂红\n", encoding="utf-8-sig")
    [sample] = run("identify", "face.csv", *MODEL, "--format", "json").json["samples"]
    assert sample["signs"]
    assert sample["hazards"][DEEP]["level"] == "possible"


def test_hydrograph_has_one_time_axis_and_draws_a_greater_depth_downward(working_directory):
    rainfall, flow, heads = figures.hydrograph(mw.watch("gauges.csv", model="model.json")).child_axes
    assert rainfall.get_xlim() == flow.get_xlim() == heads.get_xlim()
    level, _, depth, _ = (line.get_ydata() for line in heads.lines)
    assert (level[-1], depth[-1]) == (pytest.approx(-12, abs=0.5), pytest.approx(-2, abs=0.5))


def test_app_pages_show_the_alarm_with_the_mines_actions(app, client, demo_mine):
    project = app.open_project()
    import_spreadsheet(project, demo_mine.gauges, "monitoring")
    project.apply_change(lambda snapshot: config_edits.set_response_actions(snapshot, Upload("a.toml", OWN_ACTIONS)))
    assert_flow_alarm(get_text(client.load_page(DEMO_PATH)), "Leave by the north drift")
    page = client.load_page(f"{DEMO_PATH}watch/site", site="F3205")
    assert_flow_alarm(get_text(page), "Leave by the north drift")
    assert has_message(page, "flow.figure", site="F3205")
    fields = {"cell:site": "F3205", "cell:date": "2025-06-10", "cell:flow": "190"}
    assert_flow_alarm(get_text(client.submit_form(f"{DEMO_PATH}identify", "ask", fields)), "Leave by the north drift")


def test_borehole_follows_a_renamed_source(project, demo_mine, working_directory):
    import_spreadsheet(project, demo_mine.ledger, "ledger")
    import_spreadsheet(project, demo_mine.gauges, "monitoring")
    project.apply_plan(label_edits.merge_sources, [DEEP], "Floor water")
    assert mw.watch(project.path, project.path).to_frame("sites").loc[0, "toward"] == "Floor water"


def test_conductivity_typed_in_the_app_raises_an_alarm(client):
    form = client.load_page(f"{DEMO_PATH}add/monitoring").text
    assert all(f'name="cell:{key}"' in form for key in ("EC", "source", "water_level", "rainfall"))
    for day, value in enumerate([820, 820, 815, 820, 1500], 1):
        fields = {"cell:site": "East", "cell:date": f"2025-07-0{day}", "cell:EC": value}
        assert client.post_form(f"{DEMO_PATH}add/monitoring", "add", fields).status_code == 200
    page = client.load_page(f"{DEMO_PATH}watch/site", site="East")
    assert has_message(page, "watch.move_up", feature="EC", value="1500")
    assert not has_message(page, "verdict.none")
