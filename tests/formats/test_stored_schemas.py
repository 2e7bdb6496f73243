"""Stored formats must match their released schemas. A change needs a new format number and a migration."""

import hashlib
import json
import shutil
import sqlite3

import pytest
from helpers import FIXTURES
from pydantic import TypeAdapter

from minewater import InputError
from minewater.brb.table_model import TableModel
from minewater.core.storage import Upload
from minewater.identification.knowledge import Knowledge
from minewater.identification.model import SourceModel, load_model
from minewater.identification.response_actions import ResponseActions
from minewater.io.templates import Template
from minewater.project import database as db
from minewater.project.analysis import Analysis
from minewater.project.config import ProjectConfig
from minewater.project.history import ModelMetrics
from minewater.project.identification_records import BatchSummary, IdentificationRequest
from minewater.project.serialization import from_json
from minewater.project.store import ProjectFile
from minewater.quality.scoring import ScoreModel
from minewater.quality.standard import StandardFile

RECORD_TYPES = {
    "source_model_4": SourceModel,
    "belief_rule_classifier_1": TableModel,
    "score_model_2": ScoreModel,
    "standard_2": StandardFile,
    "knowledge_1": Knowledge,
    "next_steps_1": ResponseActions,
    "template_1": Template,
    "mine_3_config": ProjectConfig,
    "mine_3_analysis": Analysis,
    "mine_3_request": IdentificationRequest,
    "mine_3_summary": BatchSummary,
    "mine_3_metrics": ModelMetrics,
}


def iter_key_paths(node, definitions, path=""):
    """Yield "path: type" for each value in the JSON Schema `node`, and assert that every record is closed."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    if "anyOf" in node:
        for alternative in node["anyOf"]:
            yield from iter_key_paths(alternative, definitions, path)
    elif "properties" in node:
        assert node["additionalProperties"] is False, path
        for key, child in node["properties"].items():
            yield from iter_key_paths(child, definitions, f"{path}.{key}")
    elif isinstance(child := node.get("items", node.get("additionalProperties")), dict):
        yield from iter_key_paths(child, definitions, f"{path}[]")
    else:
        yield f"{path}: {node.get('enum') or node.get('type', 'any')}"


def list_key_paths(record_type):
    schema = TypeAdapter(record_type).json_schema(mode="serialization")
    return sorted(set(iter_key_paths(schema, schema.get("$defs", {}))))


@pytest.fixture
def project_path(tmp_path):
    return shutil.copy(FIXTURES / "mine_format_1.mine", tmp_path / "old.mine")


@pytest.mark.parametrize("name", RECORD_TYPES)
def test_keys_match_the_released_schema(name):
    expected = (FIXTURES / "schemas" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    assert list_key_paths(RECORD_TYPES[name]) == expected


@pytest.mark.parametrize("file_format", [1, 2])
@pytest.mark.parametrize("name", [name for name in RECORD_TYPES if name.startswith("mine_")])
def test_earlier_keys_are_a_subset_of_the_current_keys(name, file_format):
    path = FIXTURES / "schemas" / f"{name.replace('_3_', f'_{file_format}_')}.txt"
    assert set(path.read_text(encoding="utf-8").splitlines()) <= set(list_key_paths(RECORD_TYPES[name]))


def test_standard_format_1_keys_are_a_subset_of_the_current_keys():
    path = FIXTURES / "schemas" / "standard_1.txt"
    assert set(path.read_text(encoding="utf-8").splitlines()) <= set(list_key_paths(StandardFile))


def test_project_record_with_an_unknown_key_is_rejected():
    with pytest.raises(db.CorruptionError):
        from_json(ProjectConfig, '{"hazards": {"goaf": true}}')


def test_model_file_with_an_unknown_key_is_rejected():
    document = json.loads((FIXTURES / "source_model_format_4.json").read_bytes())
    document["model"]["marks"]["also_listed"] = ["Sandstone"]
    document["checksum"] = hashlib.sha256(json.dumps(document["model"], sort_keys=True).encode()).hexdigest()
    with pytest.raises(InputError) as error:
        load_model(Upload("model.json", json.dumps(document).encode()))
    assert error.value.finding.code == "error.model_damaged"


def test_new_project_has_the_released_sql_schema(project_path):
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with db.open_transaction(project_path) as released_database:
        assert db.create_database().execute(query).fetchall() == released_database.execute(query).fetchall()


def install_migration(monkeypatch, migration):
    monkeypatch.setattr(db, "MIGRATIONS", (*db.MIGRATIONS, migration))
    monkeypatch.setattr(db, "FORMAT_VERSION", db.FORMAT_VERSION + 1)


def prefix_identity(database):
    database.execute("UPDATE identity SET id = 'migrated-' || id")


def test_reader_migrates_a_copy_and_writer_migrates_the_file_once(project_path, monkeypatch):
    original_content = project_path.read_bytes()
    expected_identity = f"migrated-{ProjectFile(project_path).read_id()}"
    install_migration(monkeypatch, prefix_identity)
    assert ProjectFile(project_path).read_id() == expected_identity
    assert project_path.read_bytes() == original_content
    ProjectFile(project_path).undo_change()
    assert ProjectFile(project_path).read_id() == expected_identity
    monkeypatch.undo()
    with pytest.raises(InputError) as error:
        ProjectFile(project_path).read_id()
    assert error.value.finding.code == "error.newer_format"


def test_failed_migration_leaves_the_file_unchanged(project_path, monkeypatch):
    def fail_midway(database):
        prefix_identity(database)
        database.execute("SELECT * FROM absent_table")

    original_content = project_path.read_bytes()
    install_migration(monkeypatch, fail_midway)
    with pytest.raises(InputError):
        ProjectFile(project_path).undo_change()
    assert project_path.read_bytes() == original_content


def test_migration_does_not_hide_corruption(project_path, monkeypatch):
    with sqlite3.connect(project_path) as database:
        database.execute("UPDATE identity SET id = 'altered'")
    database.close()
    install_migration(monkeypatch, prefix_identity)
    with pytest.raises(InputError) as error:
        ProjectFile(project_path).read_id()
    assert error.value.finding.code == "mine.damaged"
