"""Read a project file, and apply or undo changes in transactions."""

import json
import os
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import Upload
from minewater.project import database as db
from minewater.project.analysis import Analysis
from minewater.project.config import Attachment, ProjectConfig
from minewater.project.history import History, read_history
from minewater.project.json_patch import apply_patch, compute_patch, dump_json
from minewater.project.serialization import from_json, to_json
from minewater.project.snapshot import Change, ProjectSnapshot

SNAPSHOT_CACHE_SIZE = 4
ChangePlanner = Callable[[ProjectSnapshot], Change]


def get_timestamp() -> str:
    return datetime.now().isoformat(" ", "seconds")


class ProjectFile:
    """A project file. It holds no open connection, so several threads and processes can share the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._snapshots: dict[str, ProjectSnapshot] = {}
        self._lock = threading.Lock()
        self._is_verified = False

    @contextmanager
    def open_transaction(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a transaction. The first call verifies the integrity of the file."""
        with db.open_transaction(self.path, writing) as database:
            if not self._is_verified:
                db.verify_integrity(database)
                self._is_verified = True
            yield database

    def read_id(self) -> str:
        with self.open_transaction() as database:
            return str(database.execute("SELECT min(id) FROM identity").fetchone()[0])

    def read_snapshot(self, version: int | None = None) -> ProjectSnapshot:
        """Return the snapshot after change `version`, or the latest one if `version` is None."""
        with self.open_transaction() as database:
            return self._get_snapshot(database, version)

    def read_history(self) -> History:
        with self.open_transaction() as database:
            return read_history(database)

    def read_attachment(self, attachment: Attachment) -> Upload:
        with self.open_transaction() as database:
            return Upload(attachment.name, db.get_file(database, attachment.digest))

    def create_backup(self) -> bytes:
        with self.open_transaction() as database:
            return database.serialize()

    def create_file(self, plan: ChangePlanner) -> int | None:
        """Create the file with its first change, and return the version. Raise `FileExistsError` if it exists."""
        with closing(db.create_database()) as database:
            version = _write_change(database, plan(ProjectSnapshot(self.path.name)))
            db.write_database(self.path, database.serialize())
        return version

    def apply_change(self, plan: ChangePlanner) -> int | None:
        """Apply `plan` to the latest snapshot under the write lock. Return the new version, or None for a no-op."""
        with self.open_transaction(writing=True) as database:
            return _write_change(database, plan(self._get_snapshot(database, None)))

    def undo_change(self, version: int | None = None) -> int:
        """Revert the last change, and return the new version. If `version` is that of a final undo, redo instead.

        Raise `InputError` if another change has followed `version`.
        """
        with self.open_transaction(writing=True) as database:
            self._get_snapshot(database, None)  # raises on a corrupt file, before any write
            history = read_history(database)
            entry = history.undo_entry
            description = make_finding("change.undone", change=entry.description) if entry else None
            if history.redo_entry and version == history.redo_entry.version:
                entry = history.redo_entry
                description = entry.description.values["change"]
            if entry is None or description is None:
                raise InputError("mine.nothing_to_undo", file=self.path.name)
            if version not in (None, entry.version):
                raise InputError("mine.undo_is_late")
            journal_rows = database.execute(
                "SELECT number, body, checksum FROM journal WHERE version = ?", [entry.version]
            )
            bodies = {number: body and db.verify_checksum(body, checksum) for number, body, checksum in journal_rows}
            if db.CONFIG_RECORD in bodies:
                bodies[db.CONFIG_RECORD] = _read_config_body(database, entry.version - 1)
            return _write_records(database, description, bodies, entry.version)

    def _get_snapshot(self, database: sqlite3.Connection, version: int | None) -> ProjectSnapshot:
        if version is None:
            [version] = database.execute("SELECT coalesce(max(version), 0) FROM changes").fetchone()
        row = database.execute("SELECT revision FROM changes WHERE version = ?", [version]).fetchone()
        if row is None and version != 0:
            raise InputError("mine.no_version", file=self.path.name)
        revision = row[0] if row else ""
        with self._lock:
            snapshot = self._snapshots.pop(revision, None) or _load_snapshot(
                database, self.path.name, version, revision
            )
            self._snapshots[revision] = snapshot
            if len(self._snapshots) > SNAPSHOT_CACHE_SIZE:
                del self._snapshots[next(iter(self._snapshots))]
        return snapshot


def _load_snapshot(database: sqlite3.Connection, name: str, version: int, revision: str) -> ProjectSnapshot:
    stored = {number: (body, checksum) for number, body, checksum in database.execute("SELECT * FROM records")}
    journal_query = "SELECT number, body, checksum FROM journal WHERE version > ? ORDER BY version DESC"
    for number, body, checksum in database.execute(journal_query, [version]):
        stored[number] = (body, checksum)
    stored.pop(db.CONFIG_RECORD, None)
    bodies = {number: db.verify_checksum(*stored[number]) for number in sorted(stored) if stored[number][0] is not None}
    config = from_json(ProjectConfig, _read_config_body(database, version) or "{}")
    analyses = {number: _parse_analysis(body) for number, body in bodies.items()}
    [last_number] = database.execute("SELECT coalesce(max(number), 0) FROM journal").fetchone()
    modified_versions = database.execute(
        "SELECT number, max(version) FROM journal WHERE version <= ? GROUP BY number", [version]
    )
    return ProjectSnapshot(name, version, revision, analyses, config, last_number + 1, dict(modified_versions))


def _read_config_body(database: sqlite3.Connection, version: int) -> str | None:
    """Return the configuration after change `version`, by reverting the later changes, or None if there was none."""
    row = database.execute("SELECT body, checksum FROM records WHERE number = ?", [db.CONFIG_RECORD]).fetchone()
    query = "SELECT body, checksum FROM journal WHERE version > ? AND number = ? ORDER BY version DESC"
    try:
        config = json.loads(db.verify_checksum(*row)) if row else None
        for body, checksum in database.execute(query, [version, db.CONFIG_RECORD]):
            config = apply_patch(config, json.loads(db.verify_checksum(body, checksum)))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise db.CorruptionError from error
    return None if config is None else dump_json(config)


@lru_cache(maxsize=50_000)
def _parse_analysis(body: str) -> Analysis:
    """Parse `body`. The result is cached, as most analyses are unchanged between versions."""
    return from_json(Analysis, body)


def _write_change(database: sqlite3.Connection, change: Change) -> int | None:
    bodies = {number: to_json(analysis) for number, analysis in change.analyses.items()}
    if change.config is not None:
        bodies[db.CONFIG_RECORD] = dump_json(json.loads(to_json(change.config)))  # as undo and migration write it
    bodies = {number: body for number, body in bodies.items() if body != _read_record(database, number)}
    if not bodies:
        return None
    for content in change.files:
        db.put_file(database, content)
    return _write_records(database, change.description, bodies, None)


def _read_record(database: sqlite3.Connection, number: int) -> str | None:
    row = database.execute("SELECT body FROM records WHERE number = ?", [number]).fetchone()
    return row[0] if row else None


def _write_records(
    database: sqlite3.Connection, description: Finding, bodies: Mapping[int, str | None], undone_version: int | None
) -> int:
    """Write and journal `bodies` as one change, and return its version. None deletes a record, in an undo only."""
    [version] = database.execute("SELECT coalesce(max(version), 0) + 1 FROM changes").fetchone()
    entry = [version, secrets.token_hex(8), get_timestamp(), to_json(description), undone_version]
    database.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, NULL)", entry)
    database.executemany(
        "INSERT INTO journal SELECT ?, ?, min(body), min(checksum) FROM records WHERE number = ?",
        [(version, number, number) for number in bodies if number != db.CONFIG_RECORD],
    )
    if db.CONFIG_RECORD in bodies:
        new_body, old_body = bodies[db.CONFIG_RECORD], _read_record(database, db.CONFIG_RECORD)
        patch = dump_json(compute_patch(json.loads(new_body or "null"), json.loads(old_body or "null")))
        values = [version, db.CONFIG_RECORD, patch, db.compute_checksum(patch)]
        database.execute("INSERT INTO journal VALUES (?, ?, ?, ?)", values)
    database.executemany("DELETE FROM records WHERE number = ?", [(number,) for number in bodies])
    database.executemany(
        "INSERT INTO records VALUES (?, ?, ?)",
        [(number, body, db.compute_checksum(body)) for number, body in bodies.items() if body is not None],
    )
    return int(version)
