"""The per-request context: language, project, URLs and background tasks."""

import hashlib
import io
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field, TypeAdapter, ValidationError
from starlette.datastructures import ImmutableMultiDict

from minewater.core.diagnostics import LANGUAGES, Finding, InputError, Translator
from minewater.jobs.identify import TrainingResult
from minewater.project.entry_checks import find_entry_warnings
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.project.store import ChangePlanner
from minewater.quality.standard import get_default_uses
from minewater.report.blocks import Block, View
from minewater.report.documents import DOCUMENT_FORMATS, write_view
from minewater.web.state import AppState, OpenProject, RenderedFragment
from minewater.web.tasks import Task, TaskStatus

RENDER_TIMEOUT_SECONDS = 0.15  # after which a page shows progress in place of a result
POLL_TIMEOUT_SECONDS = 1.0
PAGE_SIZE = 100
LANGUAGE_COOKIE = "minewater_lang"
_TRANSIENT_PARAMETERS = ("changed", "lang", "download")  # not copied into links

Integer = Annotated[int, Field(ge=0, lt=10**9)]
_INTEGER_ADAPTER = TypeAdapter[int](Integer)


def parse_integer(text: str) -> int:
    try:
        return _INTEGER_ADAPTER.validate_python(text)
    except ValidationError:
        raise InputError("app.bad_request") from None


def redirect_to(url: str) -> Response:
    return RedirectResponse(url, 303)


def send_file(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _append_query(path: str, query: Mapping[str, Any]) -> str:
    parameters = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path


@dataclass(frozen=True)
class Pagination:
    page: int  # starts at 1
    page_count: int
    row_count: int

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * PAGE_SIZE, self.page * PAGE_SIZE)


class RequestContext:
    """State of one request. `form` has the posted text fields, and `error` the reason why they were rejected."""

    def __init__(self, request: Request, project_name: str | None = None) -> None:
        self.state: AppState = request.app.state.shared
        self.project_name = project_name
        self.path: str = request.scope["path"]
        self.query = request.query_params
        self.form = ImmutableMultiDict[str, str]()
        self.error: Finding | None = None
        self.entry_warnings: list[Finding] = []
        browser_language = request.headers.get("accept-language", "")[:2]
        languages = (
            self.query.get("lang"),
            request.cookies.get(LANGUAGE_COOKIE),
            self.state.language,
            browser_language,
        )
        language = next((language for language in languages if language in LANGUAGES), "en")
        self.translator = Translator(language, on_terminal=False, in_app=True)
        # The page that denies access must not reveal the prefix.
        is_authenticated = self.state.keys.is_authenticated(request, self.state.path_prefix)
        self.path_prefix = self.state.path_prefix if is_authenticated else ""
        timeout = POLL_TIMEOUT_SECONDS if "x-waiting" in request.headers else RENDER_TIMEOUT_SECONDS
        self.deadline = time.monotonic() + timeout

    @cached_property
    def project(self) -> OpenProject:
        assert self.project_name is not None
        return self.state.open_project(self.project_name)

    @cached_property
    def identity(self) -> str:
        return self.project.file.read_id()

    @cached_property
    def latest_snapshot(self) -> ProjectSnapshot:
        return self.project.file.read_snapshot()

    @cached_property
    def snapshot(self) -> ProjectSnapshot:
        """The project at the version in the query parameter `at`, or else the latest."""
        version = self.query.get("at")
        return self.project.file.read_snapshot(parse_integer(version)) if version else self.latest_snapshot

    @property
    def uses(self) -> tuple[str, ...]:
        selected_uses = self.snapshot.config.uses
        return get_default_uses(self.translator.language) if selected_uses is None else selected_uses

    def get_fields(self, prefix: str) -> dict[str, str]:
        """Return the form fields whose names start with `prefix`, keyed by the rest of the name."""
        return {name.removeprefix(prefix): text for name, text in self.form.items() if name.startswith(prefix)}

    def build_url(self, path: str = "", **query: Any) -> str:
        """Return the URL of `path` in the current project. Empty `query` values are omitted."""
        return self.build_project_url(self.project.name, path, **query)

    def build_project_url(self, name: str, path: str = "", /, **query: Any) -> str:
        return _append_query(f"{self.path_prefix}/m/{quote(name, safe='')}/{path}", query)

    def update_url(self, **changes: Any) -> str:
        """Return the current URL with `changes` applied to its query."""
        query = {name: self.query.getlist(name) for name in self.query if name not in _TRANSIENT_PARAMETERS}
        return _append_query(quote(self.path), {name: texts for name, texts in query.items() if any(texts)} | changes)

    def get_pagination(self, row_count: int) -> Pagination:
        page_count = max(1, -(-row_count // PAGE_SIZE))
        return Pagination(min(max(parse_integer(self.query.get("page") or "1"), 1), page_count), page_count, row_count)

    def apply_change(self, plan: ChangePlanner, path: str | None = None, **query: Any) -> Response:
        """Commit `plan`, and redirect to `path` (by default the current page), which reports the change."""
        return self.report_change(self.project.file.apply_change(plan), path, **query)

    @property
    def confirmation_token(self) -> str:
        """A digest of `entry_warnings`, so that confirming them does not confirm a later typing error."""
        return hashlib.sha256(repr(self.entry_warnings).encode()).hexdigest()

    def require_confirmation(self, plan: ChangePlanner) -> ChangePlanner:
        """Return `plan`, which enters one analysis, with a check that raises `InputError` for unconfirmed warnings."""

        def check_entry(snapshot: ProjectSnapshot) -> Change:
            change = plan(snapshot)
            self.entry_warnings = find_entry_warnings(snapshot, change)
            if self.entry_warnings and self.form.get("confirmed") != self.confirmation_token:
                raise InputError("entry.unconfirmed")
            self.entry_warnings = []
            return change

        return check_entry

    def report_change(self, version: int | None, path: str | None = None, **query: Any) -> Response:
        """Start retraining, and redirect to a page with the flash message for `version`."""
        self.state.start_training(self.project, self.project.file.read_snapshot())
        query["changed"] = version or "none"
        return redirect_to(self.update_url(at=None, **query) if path is None else self.build_url(path, **query))

    def submit_task[T](self, key: Hashable, function: Callable[[Task[T]], T]) -> Task[T]:
        """Return the cached task for the current snapshot. `key` must contain the other inputs of `function`."""
        return self.state.tasks.submit_task((self.project.name, self.snapshot.revision, key), function)

    def wait_until_deadline[T](self, task: Task[T]) -> TaskStatus[T]:
        return task.poll_status(max(0.0, self.deadline - time.monotonic()))

    def render_blocks(self, key: Hashable, build_blocks: Callable[[], Sequence[Block]]) -> TaskStatus[RenderedFragment]:
        """Render `build_blocks()` in a background task, and return its status at the deadline."""
        task = self.submit_task((key, self.translator.language), lambda _: self.state.render_fragment(build_blocks()))
        return self.wait_until_deadline(task)

    def wait_for_training(self) -> TrainingResult:
        """Block until the snapshot's model is trained. Call it from a background task or a download."""
        return self.state.wait_for_model(self.project, self.snapshot).training

    def send_document(self, name: str, output_format: str, build_view: Callable[[Translator], View]) -> Response:
        if output_format not in DOCUMENT_FORMATS:
            raise InputError("app.not_found")
        translator = Translator(self.translator.language, on_terminal=False)
        content = io.BytesIO()
        write_view(build_view(translator), output_format, translator, content)
        return send_file(f"{name}.{output_format}", content.getvalue())


async def get_context(request: Request) -> RequestContext:
    """Return the context of `request`, which a form handler shares with the page that displays its error."""
    if not hasattr(request.state, "context"):
        request.state.context = RequestContext(request, request.path_params.get("project"))
    context: RequestContext = request.state.context
    return context


Context = Annotated[RequestContext, Depends(get_context)]
