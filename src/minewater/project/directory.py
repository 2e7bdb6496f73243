"""The data directory in which the web app stores project files."""

import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_data_path

from minewater.core.diagnostics import InputError
from minewater.core.storage import PROJECT_SUFFIX, Upload, write_file
from minewater.io.parsing.normalization import normalize_text
from minewater.project.database import remove_journals, write_database
from minewater.project.store import ChangePlanner, ProjectFile

MAX_NAME_LENGTH = 60
# Characters that Windows forbids in a file name, and those with a special meaning in a URL.
_FORBIDDEN_CHARACTERS = re.compile(r'[\x00-\x1f<>:"/\\|?*#%]+')
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def get_default_directory() -> Path:
    return Path(os.environ.get("MINEWATER_FOLDER") or user_data_path("minewater", appauthor=False))


class ProjectDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError("error.cannot_write", file=str(path), reason=error.strerror) from error

    def list_names(self) -> list[str]:
        return sorted(file.stem for file in self.path.iterdir() if file.suffix == PROJECT_SUFFIX and file.is_file())

    def get_path(self, name: str) -> Path:
        """Return the path of project `name`. Only listed names are accepted, which prevents path traversal."""
        if name not in self.list_names():
            raise InputError("mine.no_mine", name=name)
        return self.path / (name + PROJECT_SUFFIX)

    def create_project(self, requested_name: str, plan: ChangePlanner) -> str:
        """Create a project under an unused name derived from `requested_name`, and return that name."""
        for name in self._iter_unused_names(requested_name):
            with suppress(FileExistsError):
                ProjectFile(self.path / (name + PROJECT_SUFFIX)).create_file(plan)
                break
        return name

    def restore_backup(self, backup: Upload) -> str:
        """Validate `backup`, write it under an unused project name, and return that name."""
        with tempfile.TemporaryDirectory(dir=self.path) as temporary_directory:
            temporary_path = Path(temporary_directory, _normalize_name(Path(backup.name).stem) + PROJECT_SUFFIX)
            write_file(temporary_path, backup.content)
            ProjectFile(temporary_path).read_snapshot()
        for name in self._iter_unused_names(temporary_path.stem):
            with suppress(FileExistsError):
                write_database(self.path / (name + PROJECT_SUFFIX), backup.content)
                break
        return name

    def delete_project(self, name: str) -> None:
        path = self.get_path(name)
        try:
            path.unlink()
        except OSError as error:
            raise InputError("error.cannot_write", file=path.name, reason=error.strerror) from error
        remove_journals(path)

    def _iter_unused_names(self, requested_name: str) -> Iterator[str]:
        used_names = {name.casefold() for name in self.list_names()}
        names = (
            _normalize_name(requested_name) if copy == 1 else f"{_normalize_name(requested_name)} ({copy})"
            for copy in count(1)
        )
        return (name for name in names if name.casefold() not in used_names)

    def load_url_token(self) -> str:
        """Return the secret first segment of the app's URL paths. It is stored, so that links survive a restart."""
        path = self.path / "url-token.txt"
        with suppress(OSError, UnicodeError):
            if re.fullmatch("[0-9a-f]{24}", token := path.read_text(encoding="ascii")):
                return token
        token = secrets.token_hex(12)
        with suppress(InputError):  # the app must start even if the disk is full
            write_file(path, token.encode())
            path.chmod(0o600)
        return token

    def get_last_opened(self) -> str | None:
        names = self.list_names()
        with suppress(OSError, UnicodeError):
            if (name := (self.path / "last.txt").read_text(encoding="utf-8")) in names:
                return name
        return next(iter(names), None)

    def set_last_opened(self, name: str) -> None:
        if name != self.get_last_opened():
            with suppress(InputError):  # a project must be readable even if the disk is full
                write_file(self.path / "last.txt", name.encode())


def matches_project_name(typed_name: str, name: str) -> bool:
    """Return whether `typed_name` is `name`, apart from spacing and character width, which a page does not show."""
    return normalize_text(typed_name).replace(" ", "") == normalize_text(name).replace(" ", "")


def _normalize_name(name: str) -> str:
    safe_name = " ".join(_FORBIDDEN_CHARACTERS.sub("-", name).split())[:MAX_NAME_LENGTH].strip(" .") or "mine"
    return f"_{safe_name}" if _WINDOWS_DEVICE_NAME.fullmatch(safe_name) else safe_name
