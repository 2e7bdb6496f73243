"""The SQLite database of a project file: schema, format version, transactions and error translation.

It uses SQLite's default rollback journal, so between writes the single file holds the whole project.
"""

import hashlib
import json
import secrets
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from minewater.core.diagnostics import InputError
from minewater.core.storage import open_atomic_writer
from minewater.project import integrity
from minewater.project.json_patch import compute_patch, dump_json

APPLICATION_ID = int.from_bytes(b"mine")
JOURNAL_SUFFIXES = ("-journal", "-wal", "-shm")
BUSY_TIMEOUT_SECONDS = 60  # wait for another writer
CONFIG_RECORD = 0  # record number of the configuration; analyses are numbered from 1

type Migration = Callable[[sqlite3.Connection], None]


def _add_template_fields(database: sqlite3.Connection) -> None:
    """Upgrade format 1: add `date` and `site` to each spreadsheet's read options, and its `layouts`.

    Identification requests are unchanged. They are never rewritten or compared, and the new keys have defaults.
    """
    for table in ("records", "journal"):
        query = f"SELECT rowid, body, checksum FROM {table} WHERE number = ? AND body IS NOT NULL"
        for rowid, body, checksum in database.execute(query, [CONFIG_RECORD]).fetchall():
            config = json.loads(verify_checksum(body, checksum))
            for spreadsheet in config["spreadsheets"].values():
                spreadsheet["options"] |= {"date": None, "site": None}
                spreadsheet["layouts"] = []
            _update_body(database, table, rowid, config)


def _journal_config_patches(database: sqlite3.Connection) -> None:
    """Upgrade format 2: add `score_model` and `reuse` to the configuration, and journal patches instead of copies."""
    added_fields: dict[str, object] = {
        "score_model": None,
        "reuse": {
            "streams": [],
            "demands": [],
            "treatments": None,
            "allows_treatment": True,
            "discharge": [],
            "period": "",
        },
    }

    def read_config(table: str, rowid: int) -> object:
        body, checksum = database.execute(f"SELECT body, checksum FROM {table} WHERE rowid = ?", [rowid]).fetchone()
        return body and json.loads(verify_checksum(body, checksum)) | added_fields

    later_config = None
    if database.execute("SELECT 1 FROM records WHERE number = ?", [CONFIG_RECORD]).fetchone():
        later_config = read_config("records", CONFIG_RECORD)  # `number` is the rowid
        _update_body(database, "records", CONFIG_RECORD, later_config)
    query = "SELECT rowid FROM journal WHERE number = ? ORDER BY version DESC"
    for [rowid] in database.execute(query, [CONFIG_RECORD]).fetchall():
        config = read_config("journal", rowid)
        _update_body(database, "journal", rowid, compute_patch(later_config, config))
        later_config = config


def _update_body(database: sqlite3.Connection, table: str, rowid: int, value: object) -> None:
    body = dump_json(value)
    database.execute(
        f"UPDATE {table} SET body = ?, checksum = ? WHERE rowid = ?", [body, compute_checksum(body), rowid]
    )


# Entry i upgrades a database of format i + 1 to format i + 2, inside a transaction. It must also upgrade the journal.
MIGRATIONS: tuple[Migration, ...] = (_add_template_fields, _journal_config_patches)
FORMAT_VERSION = 1 + len(MIGRATIONS)

# This SQL text is released and checksummed, so it cannot be reworded. `seal` is the database checksum, `moment` a
# timestamp, `what` a change's description, `standing` the model metrics, and `said` the summary of an identification.
# The journal's `body` for the configuration is the `json_patch` that reverts the change.
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE identity (id TEXT NOT NULL);
-- The sum of the checksums of every other row, and of the tables' definitions.
CREATE TABLE seal (total INTEGER NOT NULL);
-- The setup and the analyses, as JSON.
CREATE TABLE records (number INTEGER PRIMARY KEY, body TEXT NOT NULL, checksum INTEGER NOT NULL);
-- `undoes` is the change that this one takes back. `standing` says how good the model was after it.
CREATE TABLE changes (
    version INTEGER PRIMARY KEY, revision TEXT NOT NULL, moment TEXT NOT NULL, what TEXT NOT NULL,
    undoes INTEGER, standing TEXT
);
-- Each record as it was before a change, or NULL if the change made it.
CREATE TABLE journal (
    version INTEGER NOT NULL, number INTEGER NOT NULL, body TEXT, checksum INTEGER, PRIMARY KEY (version, number)
);
-- Spreadsheets, permits and models, compressed, under the SHA-256 of their bytes.
CREATE TABLE files (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
-- The latest model, compressed, and the fingerprint of the ledger that it was learned from.
CREATE TABLE model (fingerprint TEXT NOT NULL, content BLOB NOT NULL);
-- `model` is the digest of the one that answered. It and `said` are NULL until the answer is worked out.
CREATE TABLE answers (
    id TEXT PRIMARY KEY, moment TEXT NOT NULL, question TEXT NOT NULL, model TEXT, said TEXT
);
"""


class CorruptionError(Exception):
    """Stored data failed a checksum, decompression or validation."""


def create_database() -> sqlite3.Connection:
    """Return an empty in-memory database, so that a failed first import leaves no file."""
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.executescript(_SCHEMA)
    database.execute("INSERT INTO identity VALUES (?)", [secrets.token_hex(8)])
    database.execute("INSERT INTO seal VALUES (?)", [integrity.compute_database_checksum(database)])
    integrity.install_checksum_triggers(database)
    return database


@contextmanager
def open_transaction(path: Path, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection in an atomic transaction. With `writing`, acquire the write lock before any read."""
    if not path.is_file():
        raise InputError("error.no_file", file=str(path))
    try:
        with ExitStack() as stack:
            database = stack.enter_context(
                closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None))
            )
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            file_format = _read_format(database, path.name)
            if file_format < FORMAT_VERSION and writing:
                _apply_migrations(database, file_format, MIGRATIONS)
            elif file_format < FORMAT_VERSION:  # the file may be read-only, so a reader migrates a copy in memory
                content = _migrate_copy(database.serialize(), file_format, MIGRATIONS)
                database = stack.enter_context(closing(_open_copy(content)))
            if writing:
                integrity.install_checksum_triggers(database)
            yield database
            database.execute("COMMIT")
            if file_format < FORMAT_VERSION and writing:
                with suppress(sqlite3.OperationalError):  # the change is saved, even if the disk is full or busy
                    database.execute("VACUUM")
    except sqlite3.Error as error:
        raise _translate_error(error, path.name) from error
    except (CorruptionError, UnicodeDecodeError) as error:  # SQLite's message may quote the corrupt bytes
        raise InputError("mine.damaged", file=path.name) from error


def _open_copy(content: bytes) -> sqlite3.Connection:
    """Return an in-memory copy of the serialised database `content`, in a transaction."""
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.deserialize(content)
    database.executescript("PRAGMA trusted_schema = OFF; BEGIN")
    return database


@lru_cache(maxsize=1)
def _migrate_copy(content: bytes, file_format: int, migrations: Sequence[Migration]) -> bytes:
    """Return the serialised database `content` upgraded. It is cached, as one page opens many transactions."""
    with closing(_open_copy(content)) as database:
        _apply_migrations(database, file_format, migrations)
        database.execute("COMMIT")
        database.execute("VACUUM")
        return database.serialize()


def _read_format(database: sqlite3.Connection, file: str) -> int:
    [application] = database.execute("PRAGMA application_id").fetchone()
    [file_format] = database.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID or file_format < 1:
        raise InputError("mine.not_a_mine", file=file)
    if file_format > FORMAT_VERSION:
        raise InputError("error.newer_format", file=file, found=str(file_format), known=FORMAT_VERSION)
    return int(file_format)


def _apply_migrations(database: sqlite3.Connection, file_format: int, migrations: Sequence[Migration]) -> None:
    """Upgrade `database` from `file_format` to `FORMAT_VERSION`.

    It is verified first, as its checksum is then recomputed.
    """
    verify_integrity(database)
    for migrate in migrations[file_format - 1 :]:
        migrate(database)
    database.execute("UPDATE seal SET total = ?", [integrity.compute_database_checksum(database)])
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _translate_error(error: sqlite3.Error, file_name: str) -> InputError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return InputError("mine.busy", file=file_name)
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return InputError("mine.disk", file=file_name)
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return InputError("mine.read_only", file=file_name)
    if name == "SQLITE_NOTADB":
        return InputError("mine.not_a_mine", file=file_name)
    return InputError("mine.damaged", file=file_name)


def verify_integrity(database: sqlite3.Connection) -> None:
    """Raise `CorruptionError` if SQLite's integrity check or the database checksum fails."""
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise CorruptionError
    if database.execute("SELECT total FROM seal").fetchall() != [(integrity.compute_database_checksum(database),)]:
        raise CorruptionError


def compute_checksum(body: str) -> int:
    """Return the CRC32 of `body`. SQLite verifies its own structure, but not the stored values."""
    return zlib.crc32(body.encode())


def verify_checksum(body: object, stored_checksum: object) -> str:
    """Return `body`, or raise `CorruptionError` if it does not match `stored_checksum`."""
    if not isinstance(body, str) or compute_checksum(body) != stored_checksum:
        raise CorruptionError
    return body


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def put_file(database: sqlite3.Connection, content: bytes) -> str:
    """Store `content` if it is new, and return its SHA-256 digest."""
    digest = compute_digest(content)
    if database.execute("SELECT 1 FROM files WHERE digest = ?", [digest]).fetchone() is None:
        database.execute("INSERT INTO files VALUES (?, ?)", [digest, compress_blob(content)])
    return digest


def get_file(database: sqlite3.Connection, digest: str) -> bytes:
    row = database.execute("SELECT content FROM files WHERE digest = ?", [digest]).fetchone()
    return decompress_blob(row[0] if row else b"")


def compress_blob(content: bytes) -> bytes:
    return zlib.compress(content, 1)


def decompress_blob(content: bytes) -> bytes:
    try:
        return zlib.decompress(content)  # also verifies zlib's checksum
    except (TypeError, zlib.error) as error:
        raise CorruptionError from error


def remove_journals(path: Path) -> None:
    """Delete the journal files of a database that no longer exists at `path`.

    SQLite replays a leftover journal into the next database of that name, which corrupts it.
    """
    for suffix in JOURNAL_SUFFIXES if not path.exists() else ():
        journal_path = path.with_name(path.name + suffix)
        try:
            journal_path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError("error.cannot_write", file=journal_path.name, reason=error.strerror) from error


def write_database(path: Path, content: bytes) -> None:
    """Write the serialised database `content` to `path`, or raise `FileExistsError` if that exists."""
    remove_journals(path)
    with open_atomic_writer(path, overwrite=False) as stream:
        stream.write(content)
