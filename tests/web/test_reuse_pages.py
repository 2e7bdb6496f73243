"""The Reuse pages store a plan's inputs, and give the same plan as the command line, Python and the exported tables."""

import io
import json
import shlex
from html import escape
from zipfile import ZipFile

import pytest
from apps import DEMO_PATH, find_link, get_text, has_message
from messages import contains_message

import minewater as mw
from minewater.core.storage import Upload
from minewater.project.reuse_config import ReuseConfig

PLANT_TABLE = Upload(
    "plant.csv",
    b"site,date,pH,TDS,SS,flow\n"
    b"Plant inlet,2024-02-01,7.9,2100,300,\nPlant outlet,2024-02-01,7.8,2000,10,\n"
    b"Plant inlet,2023-02-01,7.9,3100,300,\nPlant outlet,2023-02-01,7.8,3000,10,\n"
    b"Other well,2024-02-01,7.5,100,1,500\n",
)
SHAFT = {"name": "Shaft", "flow": "2400", "flow_unit": "m³/d", "cell:Cl": "400", "cell:Fe": "<0.01"}
WELL = {"name": "-350 well", "flow": "100", "cost": "3", "optional": "on", "cell:Cl": "100"}
COOLING = {"name": "Cooling", "flow": "60", "analyte": "chloride", "high": "250"}
PATH = "/m/plant/"


@pytest.fixture
def plant_project(client):
    client.create_project("plant", PLANT_TABLE, "quality")
    return client.app.open_project("plant")


def save_entry(client, page, fields, action="save"):
    response = client.post_form(PATH + page, action, fields)
    assert response.status_code == 200, get_text(response)
    return response


def read_config(project):
    return project.read_snapshot().config.reuse


def run_exported_command(content, directory, run, monkeypatch):
    ZipFile(io.BytesIO(content)).extractall(directory)
    monkeypatch.chdir(directory)
    arguments = shlex.split((directory / "command.txt").read_text(encoding="utf-8"))[1:]
    return json.loads(run(*arguments, "--format", "json").out)


def list_flows(plan):
    return {(row["stream"], row["use"], bool(row["treatment"])): row["flow"] for row in plan["allocations"]}


def test_entered_streams_give_the_lever_rule_on_every_interface(client, run, tmp_path, monkeypatch):
    """The project has no analyses. Equal parts of 400 and 100 mg/L give 250 mg/L."""
    client.create_project("plant", PLANT_TABLE, "quality")
    project = client.app.open_project("plant")
    project.undo_change()
    for page, fields in (("reuse/streams", SHAFT), ("reuse/streams", WELL), ("reuse/demands", COOLING), ("reuse", {})):
        save_entry(client, page, fields)
    expected = pytest.approx({("Shaft", "Cooling", False): 30, ("-350 well", "Cooling", False): 30}, rel=1e-4)
    page = client.load_page(f"{PATH}reuse")
    assert has_message(page, "plan.summary", rate=f"{30:.1f}%")
    assert list_flows(json.loads(run("plan", project.path, "--format", "json").out)) == expected
    assert mw.plan(project.path).details.plan.cost == pytest.approx(90, rel=1e-4)
    content = client.get(find_link(page, "download=inputs")).content
    assert list_flows(run_exported_command(content, tmp_path / "export", run, monkeypatch)) == expected


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_export_reproduces_a_plan_with_a_plant_a_permit_a_period_and_an_edited_treatment(
    client, plant_project, run, tmp_path, monkeypatch, lang
):
    permit = {"name": "Outfall 1; A/B", "analyte": "TDS", "high": "1000"}
    save_entry(client, "permits", permit)
    save_entry(client, "reuse/streams", {"site": "Plant", "flow": "100"})
    demand = {"name": "Boiler", "flow": "20", "standard": "permit:Outfall 1; A/B", "analyte": "pH", "high": "6~9"}
    save_entry(client, "reuse/demands", demand)
    step = {"name": "RO", "cost": "4", "recovery": "50%", "analyte": "TDS", "removal": "100", "allows_bypass": "on"}
    save_entry(client, "reuse/treatments?edit=RO", step, "step")
    save_entry(client, "reuse", {"period": "2024年第一季度", "standard": "gb20426:new", "treat": "on"})
    stored_plan = json.loads(run("plan", plant_project.path, "--format", "json").out)
    # Half of the 20 m³/h is permeate, which takes 20 m³/h of feed. The well, which is not a stream, is not used.
    assert stored_plan["cost"] == pytest.approx(80, rel=1e-3)
    run("ledger", "export", plant_project.path, "--book", "reuse", "-o", tmp_path / "inputs.zip", "--lang", lang)
    exported_plan = run_exported_command((tmp_path / "inputs.zip").read_bytes(), tmp_path / "export", run, monkeypatch)
    assert exported_plan["cost"] == pytest.approx(stored_plan["cost"])
    assert list_flows(exported_plan) == pytest.approx(list_flows(stored_plan))


def test_typing_error_is_named_and_every_field_is_kept(client, plant_project):
    step = {"name": "Lamella", "cost": "1", "recovery": "100%", "analyte": "SS", "removal": "90"}
    cases = [
        ("reuse/streams", "save", SHAFT | {"flow": "24oo"}, "plan.bad_flow"),
        ("reuse/streams", "save", SHAFT | {"flow": ""}, "reuse_form.needs_flow"),
        ("reuse/streams", "save", SHAFT | {"cost": "-1"}, "reuse_form.not_a_number"),
        ("reuse/streams", "save", SHAFT | {"cell:Cl": "4O0"}, "mine.bad_value"),
        ("reuse/streams", "save", SHAFT | {"cell:Cl": ">400"}, "reuse_form.unbounded_result"),
        ("reuse/streams", "save", SHAFT | {"cell:pH": "78"}, "plan.out_of_range"),
        ("reuse/streams", "save", SHAFT | {"analyte": "chloride", "value": "5"}, "reuse_form.analyte_twice"),
        ("reuse/streams", "save", SHAFT | {"analyte": "sulfat3", "value": "5"}, "reuse_form.unknown_analyte"),
        ("reuse/streams", "save", SHAFT | {"analyte": "As (µg/L)", "value": "5"}, "reuse_form.use_listed_name"),
        ("reuse/streams", "save", {"name": "Plnat", "flow": "5"}, "reuse_form.needs_results"),
        ("reuse/demands", "save", COOLING | {"high": "25o"}, "permit.not_a_number"),
        ("reuse/demands", "save", {"name": "Cooling", "flow": "60"}, "reuse_form.needs_limits"),
        ("reuse/treatments?new=step", "step", step | {"removal": "0.9"}, "reuse_form.not_a_percentage"),
        ("reuse/treatments?new=step", "step", step | {"recovery": "175"}, "reuse_form.not_a_percentage"),
        ("reuse/treatments?new=step", "step", step | {"name": "反渗透"}, "reuse_form.name_taken"),
        ("reuse", "save", {"period": "2024Q5"}, "period.invalid"),
    ]
    for path, action, fields, code in cases:
        page = client.post_form(PATH + path, action, fields)
        assert (page.status_code, has_message(page, code)) == (422, True), code
        assert [text for text in fields.values() if f'value="{escape(text)}"' not in page.text] == [], code
    assert read_config(plant_project) == ReuseConfig()


def test_changes_are_in_the_history_and_backup_and_can_be_undone(client, plant_project):
    save_entry(client, "reuse/streams", SHAFT)
    save_entry(client, "reuse/demands", COOLING)
    save_entry(client, "reuse/streams?edit=Shaft", SHAFT | {"name": "Main shaft", "flow": "0.3万m³/d"})
    save_entry(client, "reuse/treatments", {"name": "RO"}, "remove")
    config = read_config(plant_project)
    assert [(stream.name, stream.flow, stream.flow_unit) for stream in config.streams] == [("Main shaft", 3000, "m³/d")]
    assert [entry.name for entry in config.treatments if "RO" in entry.name] == []
    assert has_message(client.get(f"{PATH}history"), "change.demand_saved", name="Cooling")
    backup = client.get(f"{PATH}file", params={"download": "mine"}).content
    client.post_form("/mines/backup", "restore", file=Upload("copy.mine", backup))
    assert read_config(client.app.open_project("copy")) == config
    for _ in range(4):
        plant_project.undo_change()
    assert read_config(plant_project) == ReuseConfig()


def test_permit_in_use_can_be_renamed_but_not_removed(client, plant_project):
    save_entry(client, "permits", {"name": "Old", "analyte": "TDS", "high": "1000"})
    save_entry(client, "reuse", {"standard": "permit:Old"})
    [permit] = plant_project.read_snapshot().config.permits
    assert has_message(
        client.post_form(f"{PATH}permits", "remove", {"permit": permit.digest}), "reuse_form.permit_in_use"
    )
    save_entry(client, f"permits?edit={permit.digest}", {"name": "New", "analyte": "TDS", "high": "900"})
    assert read_config(plant_project).discharge == ("permit:New",)


def test_ratio_needs_no_stored_stream_or_flow(client, plant_project):
    """The worst outlet has 3,000 mg/L, and the well 100: 1,000 mg/L is 20 parts of well water to 9."""
    page = client.load_page(f"{PATH}reuse/ratio", stream="Plant", other="Other well", analyte="TDS", high="1000")
    assert "= 1 : 2.2" in get_text(page) or "= 1 : 0.45" in get_text(page)
    assert client.get(find_link(page, "download=docx")).content.startswith(b"PK")


def test_demo_plan_is_labelled_as_simulated_and_equals_that_of_the_demo_files(client, run, tmp_path):
    for output_format in ("docx", "xlsx"):
        assert client.get(f"{DEMO_PATH}reuse", params={"download": output_format}).content.startswith(b"PK")
    assert contains_message(client.get(f"{DEMO_PATH}reuse", params={"download": "html"}).text, "read.simulated")
    run("demo", "--save", tmp_path)
    tables = (tmp_path / "simulated-streams.csv", tmp_path / "simulated-demands.csv")
    expected = mw.plan(*tables, discharge=["gb20426:new", "mee2020-63"])
    actual = mw.plan(client.app.open_project().path)
    assert expected.details.samples.simulated
    assert actual.to_frame().equals(expected.to_frame())


def test_monthly_limit_of_a_permit_applies_to_uses_the_discharge_and_ratios(client, plant_project):
    """The shaft's 400 mg/L meets the maximum but not the monthly mean. Equal parts with 100 mg/L give 250 mg/L."""
    save_entry(client, "permits", {"name": "Permit", "analyte": "chloride", "high": "1000", "monthly": "250"})
    for stream in (SHAFT, WELL):
        save_entry(client, "reuse/streams", stream)
    save_entry(client, "reuse/demands", {"name": "Cooling", "flow": "60", "standard": "permit:Permit"})
    save_entry(client, "reuse", {"standard": "permit:Permit"})
    plan = mw.plan(plant_project.path).details.plan
    assert [blend.requirement.limits["Cl"].high for blend in plan.blends] == [250, 250]
    assert plan.discharge.delivered == 0
    assert mw.plan(plant_project.path).details.mine == "plant"
    page = client.load_page(f"{PATH}reuse/ratio?stream=Shaft&other=-350 well&target=permit:Permit")
    assert "≤250 mg/L" in get_text(page)
    assert "≤1000 mg/L" not in get_text(page)


def test_use_with_no_standard_gets_one_from_its_name(client, plant_project):
    save_entry(client, "reuse/demands", {"name": "绿化", "flow": "20"})
    [standard] = read_config(plant_project).demands[0].standards
    assert standard.startswith("gbt18920:")
