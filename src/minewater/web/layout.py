"""Page rendering, with the base template's navigation and flash message."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from minewater.core.diagnostics import Finding
from minewater.report.html import create_jinja_environment, render_fragment
from minewater.report.views.project import build_retraining_blocks
from minewater.web.context import RequestContext, parse_integer
from minewater.web.security import MAX_UPLOAD_BYTES

# Menu section -> catalogue key -> path. The first page is the section's default.
SECTIONS = {
    "home": {"home": ""},
    "ledger": {
        "table_ledger": "table/ledger",
        "import": "import/ledger",
        "add": "add/ledger",
        "sources": "sources",
        "model": "model",
        "history": "history",
        "file": "file",
    },
    "identify": {"type_one": "identify", "many": "identify/many", "answers": "answers"},
    "watch": {
        "alarms": "watch",
        "table_monitoring": "table/monitoring",
        "import": "import/monitoring",
        "add": "add/monitoring",
    },
    "aquifers": {"aquifers": "aquifers"},
    "rules": {"learned_rules": "rules", "expert": "expert"},
    "quality": {
        "classes": "quality",
        "quarterly": "quarterly",
        "charts": "charts",
        "table_quality": "table/quality",
        "import": "import/quality",
        "permits": "permits",
        "score": "score",
    },
    "reuse": {
        "reuse_plan": "reuse",
        "reuse_streams": "reuse/streams",
        "reuse_demands": "reuse/demands",
        "reuse_treatments": "reuse/treatments",
        "reuse_ratio": "reuse/ratio",
    },
}
SECTION_BY_DATASET = {"ledger": "ledger", "monitoring": "watch", "quality": "quality"}
_TEMPLATES = create_jinja_environment("minewater.web")


def render_page(context: RequestContext, template: str, section: str, title: str, **variables: Any) -> Response:
    """Render `template` under the menu entry `section`. The status is 422 if a form was rejected."""
    variables |= build_layout_context(context, section) | {"template": template, "title": title}
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(variables), 422 if context.error else 200)


def render_error(request: Request, status: int, error: Finding) -> Response:
    """Render the error page. It has no project data, because the client may be unauthenticated."""
    context = RequestContext(request)
    context.error = error
    response = render_page(context, "error", "", "minewater")
    response.status_code = status
    return response


def build_layout_context(context: RequestContext, section: str) -> dict[str, Any]:
    """Return the variables that every template has, and record the project as the last opened."""
    has_project = context.project_name is not None
    if has_project:
        context.state.directory.set_last_opened(context.project.name)
    has_flash = has_project and "changed" in context.query and not context.form
    return {
        "t": context.translator,
        "context": context,
        "error": context.error,
        "section": section,
        "sections": SECTIONS,
        "to_html": render_fragment,
        "to_options": lambda values: [("", "–"), *((value, value) for value in values)],
        "max_upload_bytes": MAX_UPLOAD_BYTES,
        "has_project": has_project,
        "flash": _build_flash(context, section) if has_flash else None,
    }


def _build_flash(context: RequestContext, section: str) -> dict[str, Any]:
    """Describe the version in the query parameter `changed`. The latest has an undo button and its model changes."""
    history = context.project.file.read_history()
    entry = None if context.query["changed"] == "none" else history.get_entry(parse_integer(context.query["changed"]))
    flash: dict[str, Any] = {"entry": entry, "undo_code": "", "retraining": None}
    snapshot = context.latest_snapshot
    if entry is None or entry.version != snapshot.version:
        return flash
    flash["undo_code"] = "app.redo" if entry == history.redo_entry else "app.undo"
    if snapshot.list_numbers("ledger") and section not in ("watch", "quality", "reuse"):
        flash["retraining"] = context.wait_until_deadline(context.state.start_training(context.project, snapshot))
        flash["render_changes"] = lambda result: render_fragment(build_retraining_blocks(result, context.translator))
    return flash
