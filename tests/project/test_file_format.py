"""Every release must load a project file of each format without data loss. Never regenerate a fixture."""

import shutil

import pytest
from helpers import FIXTURES
from mines import ProjectDriver

from minewater.core.diagnostics import Finding
from minewater.core.storage import Upload
from minewater.jobs.identification_records import compute_record_result
from minewater.jobs.project_plan import plan_project
from minewater.jobs.score import load_stored_score_model
from minewater.monitoring.baseline_windows import BaselinePeriod
from minewater.project.config import ProjectConfig, ScoreConfig
from minewater.project.database import compute_digest
from minewater.project.identification_records import (
    IdentificationRequest,
    create_record,
    list_latest_records,
    load_record,
)
from minewater.project.read_options import find_stored_options
from minewater.project.reuse_config import StoredDemand, StoredStream
from minewater.project.snapshot import Change
from minewater.project.training import build_ledger


@pytest.fixture
def v1_project(tmp_path):
    return ProjectDriver(shutil.copy(FIXTURES / "mine_format_1.mine", tmp_path))


def test_format_1_analyses_are_loaded(v1_project):
    snapshot = v1_project.read_snapshot()
    analyses = snapshot.analyses
    assert [len(snapshot.list_numbers(dataset)) for dataset in ("ledger", "monitoring", "quality")] == [31, 10, 3]
    assert [v1_project.get_cells(number)["Fe"] for number in range(1, 6)] == ["<0.01", "<", ">5", "?smudged", "0.3"]
    assert (v1_project.get_cells(1)["Ca"], analyses[1].imported["Ca"], analyses[1].conflicting_columns) == (
        "190",
        "191",
        ("Ca",),
    )
    assert analyses[2].exclusion_reason == "bottle leaked"
    assert analyses[30].is_removed_from_source
    assert analyses[44].spreadsheet is None
    assert snapshot.get_samples("ledger").simulated


def test_format_1_config_is_loaded(v1_project):
    snapshot = v1_project.read_snapshot()
    config = snapshot.config
    ledger = build_ledger(snapshot)
    assert sorted(ledger.sources) == ["Goaf water", "Limestone", "Sandstone"]
    assert ledger.hazard_flags.listed == ("Goaf water", "Limestone")
    assert [rule.then for rule in ledger.knowledge.rules] == [{"Goaf water": 0.8}, {"Sandstone": 0.9}]
    assert ledger.knowledge.references == {"SO4": (30, 150, 500, 1500)}
    assert ledger.knowledge.indicator_overrides["temperature"].above == 38
    assert config.spreadsheets[1].options.columns == {"Fe": "µg/L"}
    assert b"SO4 = 600" in v1_project.read_attachment(config.permits[0]).content
    assert b"control room" in v1_project.read_attachment(config.response_actions).content
    assert config.baselines == (BaselinePeriod("SIM-T1", "SIM-T5", "F3102"),)
    assert (config.inputs, config.score) == (("Fe",), ScoreConfig("", ("TDS", "Fe")))
    assert len(config.uses) == 1


def test_format_1_history_can_be_fully_undone(v1_project, run):
    assert v1_project.read_history().redo_entry is not None
    assert "bottle leaked" in run("ledger", "history", v1_project.path, "--format", "csv").out
    for _ in v1_project.read_history().undo_stack:
        v1_project.undo_change()
    assert ProjectDriver(v1_project.path).list_rows() == []


def test_format_1_identification_keeps_its_summary_and_uses_its_stored_model(v1_project):
    [record], _ = list_latest_records(v1_project, 5)
    replayed_result = compute_record_result(
        v1_project, record, v1_project.read_attachment(record.request.file), pytest.fail, ()
    )
    assert record.summary.sample_count == 3
    assert replayed_result.record.summary == record.summary
    verdicts = replayed_result.memo.identification.verdicts
    assert {verdicts[row].sample: verdicts[row].source for row in range(3)} == {
        summary.sample: summary.source for summary in record.summary.samples
    }


def test_format_1_record_ids_are_unchanged(v1_project):
    assert load_record(v1_project, "62509a09a8d6566d").request.version == 17
    options = '{"sheet":null,"encoding":null,"columns":{},"extra":[],"decimal":null,"date_order":null}'
    body = f'{{"version":1,"file":null,"options":{options},"cells":{{}},"typed":{{}},"unit":"mg/L","rule_out":[]}}'
    assert create_record(IdentificationRequest(1)).id == compute_digest(body.encode())[:16]


def test_migrated_config_equals_its_serialized_form(v1_project):
    assert v1_project.apply_change(lambda snapshot: Change(Finding("change.none"), {}, snapshot.config)) is None


def test_format_2_template_is_loaded(tmp_path):
    config = ProjectDriver(shutil.copy(FIXTURES / "mine_format_2.mine", tmp_path)).read_snapshot().config
    options = config.spreadsheets[1].options
    assert (options.date, options.site) == ("2025-03-18", "North")
    upload = Upload("april.csv", "项目,W3,W4,内控\nCa,41,52,200\nMg,22,24,150\nCl,130,135,250\n".encode())
    assert find_stored_options(upload, "quality", config).options.columns == {"@D": "limit"}


def test_format_3_reuse_inputs_and_score_model_are_loaded(tmp_path):
    project = ProjectDriver(shutil.copy(FIXTURES / "mine_format_3.mine", tmp_path))
    snapshot = project.read_snapshot()
    reuse = snapshot.config.reuse
    assert reuse.streams == (
        StoredStream("Plant", 2400, "m³/d", None, False),
        StoredStream("Well", 50, "m³/h", 3, True, {"TDS": "300", "Fe": "<0.01"}),
    )
    assert reuse.demands == (StoredDemand("Boiler", 20, "m³/h", ("permit:Outfall",), {"pH": 9}, {"pH": 6}),)
    assert (reuse.period, reuse.discharge) == ("2024Q1", ("gb20426:new",))
    assert [(step.cost, step.recovery, step.removals) for step in reuse.treatments if step.name == "RO"] == [
        (4, 0.5, {"TDS": 1})
    ]
    assert plan_project(project, snapshot, reuse).plan.uses[0].delivered == pytest.approx(20)
    assert load_stored_score_model(project, snapshot).model.inputs == snapshot.config.score.inputs
    assert len(project.read_snapshot(snapshot.version - 1).config.reuse.streams) == 1
    for _ in project.read_history().undo_stack:
        project.undo_change()
    assert project.read_snapshot().config == ProjectConfig()
