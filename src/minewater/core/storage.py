"""File input and output: atomic writes, versioned JSON models, validated TOML, and text decoding."""

import hashlib
import json
import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from minewater.core.diagnostics import InputError, make_finding

MAX_FILE_BYTES = 1_000_000_000
PROJECT_SUFFIX = ".mine"
UTF8_BOM = "\ufeff".encode()  # without the byte order mark, Excel decodes Chinese text in a CSV file incorrectly
MAX_TOML_BYTES = 100_000  # the parser's memory grows faster than the file, where keys are deeply dotted
TEXT_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
# Maps the first word of a pydantic error type to the suffix of an `error.wants_*` message code.
_EXPECTED_TYPES = {"float": "number", "finite": "number", "string": "text", "list": "list", "tuple": "list"}


@dataclass(frozen=True)
class Upload:
    """An in-memory file: its name and content."""

    name: str
    content: bytes


File = str | os.PathLike[str] | Upload
Document = dict[str, Any]


@dataclass(frozen=True)
class FileFormat:
    """A versioned file format. `migrations[0]` converts version 1 to version 2, and so on."""

    name: str
    migrations: tuple[Callable[[Document], Document], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def check_version(self, version: object, file_name: str) -> None:
        """Raise `InputError` unless `version` is from 1 to the current version."""
        if version not in range(1, self.version + 1):
            raise InputError("error.newer_format", file=file_name, found=str(version), known=self.version)

    def migrate_document(self, document: Document, version: int) -> Document:
        """Return `document` migrated from `version` to the current version."""
        for migrate in self.migrations[version - 1 :]:
            document = migrate(document)
        return document


def is_project_file(file: object) -> bool:
    name = file.name if isinstance(file, Upload) else file
    return isinstance(name, str | os.PathLike) and Path(name).suffix.lower() == PROJECT_SUFFIX


def load_file(file: File) -> Upload:
    """Read `file` into memory. Raise `InputError` if it is missing, unreadable or larger than `MAX_FILE_BYTES`."""
    if isinstance(file, Upload):
        return file
    path = Path(file)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("error.file_too_large", file=path.name, megabytes=MAX_FILE_BYTES // 10**6)
        return Upload(path.name, path.read_bytes())
    except FileNotFoundError as error:
        raise InputError("error.no_file", file=str(path)) from error
    except OSError as error:
        raise InputError("error.cannot_read", file=str(path), reason=error.strerror) from error


@contextmanager
def open_atomic_writer(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content atomically replaces `path` after it is flushed to disk.

    If `overwrite` is false and `path` exists by then, it is left unchanged and `FileExistsError` is raised.
    """
    target = Path(path)
    temporary_path = None
    try:
        if target.exists() and not target.is_file():
            # A device or pipe has no content to preserve, and must not be replaced by a regular file.
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        if overwrite and target.exists():
            target.open("ab").close()  # raises if `target` is read-only, which a rename would not detect
        temporary_path = target.with_name(f".{secrets.token_hex(6)}.part")
        with temporary_path.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            temporary_path.replace(target)
        else:
            _move_without_overwrite(temporary_path, target)
    except FileExistsError:
        raise
    except PermissionError as error:
        raise InputError("error.write_refused", file=str(path)) from error
    except OSError as error:
        raise InputError("error.cannot_write", file=str(path), reason=error.strerror or str(error)) from error
    finally:
        if temporary_path is not None and temporary_path.exists():
            temporary_path.unlink()


def _move_without_overwrite(temporary_path: Path, target: Path) -> None:
    try:
        target.hardlink_to(temporary_path)  # atomic: fails if `target` exists
    except OSError:
        if target.exists():
            raise FileExistsError(target) from None
        temporary_path.rename(target)  # FAT file systems have no hard links


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with open_atomic_writer(path) as stream:
        stream.write(content)


def serialize_model(file_format: FileFormat, model: Any) -> bytes:
    """Return `model` as versioned, checksummed JSON, with each innermost list of numbers on one line."""
    from pydantic import TypeAdapter

    body = TypeAdapter(type(model)).dump_python(model, mode="json")
    document = {
        "kind": file_format.name,
        "format": file_format.version,
        "checksum": _compute_checksum(body),
        "model": body,
    }
    text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False)
    return (re.sub(r"\[\n[-+\d.e,nul\s]+\]", lambda match: " ".join(match[0].split()), text) + "\n").encode()


def parse_model[T](file: File, file_format: FileFormat, model_type: type[T]) -> T:
    """Return the model stored in `file`, after checking its kind, version and checksum, and applying migrations."""
    from pydantic import TypeAdapter

    upload = load_file(file)
    try:
        document = json.loads(upload.content)
        stored_kind = document["kind"]
        version = int(document["format"])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError) as error:
        raise InputError("error.model_damaged", file=upload.name) from error
    if stored_kind != file_format.name:
        raise InputError("error.model_kind", file=upload.name, found=str(stored_kind), wanted=file_format.name)
    file_format.check_version(version, upload.name)
    try:
        if document["checksum"] != _compute_checksum(document["model"]):
            raise ValueError(f"checksum {document['checksum']!r} does not match the model")
        return TypeAdapter(model_type).validate_python(file_format.migrate_document(document["model"], version))
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError("error.model_damaged", file=upload.name) from error


def parse_toml[T](upload: Upload, file_format: FileFormat, schema: type[T]) -> T:
    """Parse a user's TOML file and validate it against `schema`. A validation error names the invalid key."""
    from pydantic import TypeAdapter, ValidationError

    if len(upload.content) > MAX_TOML_BYTES:
        raise InputError("error.file_too_large", file=upload.name, megabytes=MAX_TOML_BYTES / 10**6)
    try:
        document = tomllib.loads(decode_text(upload))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError("error.toml_syntax", file=upload.name, reason=str(error)) from error
    # the default stays 1, so that an unversioned file is read alike by every release
    version = document.pop("format", 1)
    file_format.check_version(version, upload.name)
    try:
        return TypeAdapter(schema).validate_python(file_format.migrate_document(document, int(version)))
    except ValidationError as error:
        first_error = error.errors()[0]
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first_error["loc"])[1:]
        if first_error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise InputError("error.key_unknown", file=upload.name, key=key) from error
        if first_error["type"] == "missing":
            raise InputError("error.key_missing", file=upload.name, key=key) from error
        expected = make_finding(f"error.wants_{_EXPECTED_TYPES.get(first_error['type'].partition('_')[0], 'table')}")
        raise InputError("error.key_value", file=upload.name, key=key, wanted=expected) from error


def decode_text(upload: Upload, encoding: str | None = None) -> str:
    """Return the content of `upload` as text, without a byte order mark. If `encoding` is None, it is detected."""
    if encoding is None and b"\0" not in upload.content:  # UTF-16 without a byte order mark can be valid UTF-8
        with suppress(UnicodeDecodeError):
            return upload.content.decode("utf-8-sig")
    import chardet  # slow import

    codec = encoding or chardet.detect(upload.content, include_encodings=TEXT_ENCODINGS)["encoding"]
    codec = "utf-8" if codec in (None, "ascii") else codec  # only the start is examined, and UTF-8 extends ASCII
    try:
        return upload.content.decode(codec).removeprefix("\ufeff")
    except (ValueError, LookupError) as error:
        raise InputError("error.encoding", file=upload.name, encoding=codec) from error


def _compute_checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
