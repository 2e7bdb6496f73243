"""The journal stores the configuration as patches. It grows linearly, and reproduces every version of every format."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from helpers import FIXTURES
from mines import ProjectDriver, make_ledger_rows

from minewater.core.diagnostics import Finding
from minewater.project import database as db
from minewater.project.config import ProjectConfig
from minewater.project.json_patch import apply_patch, compute_patch, dump_json
from minewater.project.serialization import from_json
from minewater.project.snapshot import Change


def generate_json(rng, depth=3):
    kind = rng.choice(["scalar", "array", "object", "object"]) if depth else "scalar"
    if kind == "scalar":
        return rng.choice([None, True, 1, 1.0, 0, "", "value"])
    if kind == "array":
        return [generate_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    keys = rng.sample(["value", "items", "members", "order"], rng.randrange(5))
    return {key: generate_json(rng, depth - 1) for key in keys}


def query_file(path, query):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def add_label(project, index):
    def build_change(snapshot):
        config = replace(snapshot.config, labels=snapshot.config.labels | {f"label {index}": "Goaf"})
        return Change(Finding("change.none"), config=config)

    return project.apply_change(build_change)


def test_patch_reproduces_the_target_with_its_types_and_key_order():
    rng = random.Random(0)
    for _ in range(3000):
        source, target = generate_json(rng), generate_json(rng)
        source_text = dump_json(source)
        patch = json.loads(dump_json(compute_patch(source, target)))
        assert dump_json(apply_patch(source, patch)) == dump_json(target)
        assert dump_json(source) == source_text


def test_journal_entry_of_an_import_does_not_grow_with_earlier_imports(project):
    for index in range(12):
        project.import_rows(make_ledger_rows(1, index, f"S{index}-"), f"{index}.csv")
    sizes = query_file(project.path, "SELECT length(body) FROM journal WHERE number = 0 ORDER BY version")
    assert len(sizes) == 12
    assert max(sizes)[0] < 100


def test_every_version_is_reproduced_after_undo_and_redo(project):
    project.import_rows(make_ledger_rows(3))
    steps = [
        lambda: add_label(project, 1),
        lambda: project.import_rows(make_ledger_rows(3, 1, "T"), "second.csv"),
        project.undo_change,
        lambda: project.undo_change(project.read_snapshot().version),
        lambda: project.edit_row(1, Ca="1"),
        *[project.undo_change] * 4,
        lambda: add_label(project, 2),
    ]
    expected = [ProjectConfig(), project.read_snapshot().config]
    for step in steps:
        step()
        expected.append(project.read_snapshot().config)
    assert expected[4] == expected[2] != expected[3] == expected[5]
    assert expected[-2] == ProjectConfig()
    reopened = ProjectDriver(project.path)
    assert [reopened.read_snapshot(version).config for version in range(len(expected))] == expected


@pytest.mark.parametrize("file_format", [1, 2])
def test_migrated_journal_reproduces_the_configurations_that_the_old_journal_copied(tmp_path, file_format):
    path = shutil.copy(FIXTURES / f"mine_format_{file_format}.mine", tmp_path)
    copies = query_file(path, "SELECT version - 1, body FROM journal WHERE number = 0")
    copies += query_file(path, "SELECT (SELECT max(version) FROM changes), body FROM records WHERE number = 0")
    expected = {version: from_json(ProjectConfig, body or "{}") for version, body in copies}

    def read_configs():
        return {version: ProjectDriver(path).read_snapshot(version).config for version in expected}

    assert len(expected) > 1
    assert read_configs() == expected
    assert query_file(path, "PRAGMA user_version") == [(file_format,)]
    add_label(ProjectDriver(path), 1)
    assert query_file(path, "PRAGMA user_version") == [(db.FORMAT_VERSION,)]
    assert read_configs() == expected
    project = ProjectDriver(path)
    for entry in reversed(project.read_history().undo_stack):
        project.undo_change()
        assert project.read_snapshot().config == expected.get(entry.version - 1, project.read_snapshot().config)
    assert project.read_snapshot().config == ProjectConfig()
