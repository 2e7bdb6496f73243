"""The project list, and a project's overview, history and file."""

from pathlib import PurePath
from typing import Annotated, Literal

from fastapi import Form, Response

from minewater.core.analytes import MAJOR_IONS
from minewater.core.diagnostics import InputError
from minewater.core.storage import PROJECT_SUFFIX
from minewater.jobs.demo import create_demo_project
from minewater.jobs.ledger import reject_duplicate_names
from minewater.project.analysis import DATASET_KINDS, DatasetKind
from minewater.project.config_edits import attach_model
from minewater.project.directory import matches_project_name
from minewater.project.identification_records import list_latest_records
from minewater.report.blocks import Block, Heading, Text
from minewater.report.dataset_export import build_template_workbook
from minewater.report.views.demo import simulate_demo_mine
from minewater.report.views.grade_permits import build_breach_blocks
from minewater.report.views.model import format_model_accuracy
from minewater.report.views.project import build_history_table
from minewater.report.views.watch import build_action_blocks, build_warning_blocks
from minewater.web.context import Context, redirect_to, send_file
from minewater.web.forms import FormText, OptionalUpload, Uploads, create_router, require_upload
from minewater.web.layout import render_page
from minewater.web.pages.datasets import validate_dataset
from minewater.web.pages.identification import build_record_links
from minewater.web.pages.imports import load_table, redirect_to_draft
from minewater.web.pages.monitoring import compute_monitoring_result
from minewater.web.pages.quality import start_grading
from minewater.web.pages.quarterly import render_deteriorations
from minewater.web.pages.sources import list_unclassified
from minewater.web.security import BACKUP_PATH, MAX_BACKUP_BYTES
from minewater.web.state import Draft

MAX_RECENT_RECORDS = 5
MAX_LISTED_ALARMS = 5

router = create_router("")


@router.get("/")
def open_last_project(context: Context) -> Response:
    name = context.state.directory.get_last_opened()
    return redirect_to(f"{context.path_prefix}/mines" if name is None else context.build_project_url(name))


@router.get("/mines")
@router.get(BACKUP_PATH)
def show_projects(context: Context, download: str | None = None) -> Response:
    translator = context.translator
    if download is not None:
        content = build_template_workbook(["id", "source", "site", "date", *MAJOR_IONS, "pH", "TDS"], translator)
        return send_file(f"{translator('app.ledger')}.xlsx", content)
    variables = {
        "project_urls": {name: context.build_project_url(name) for name in context.state.directory.list_names()},
        "backup_url": context.path_prefix + BACKUP_PATH,
        "max_backup_bytes": MAX_BACKUP_BYTES,
    }
    return render_page(context, "projects", "", translator("app.mines"), **variables)


@router.post("/mines")
def create_project(
    context: Context,
    do: FormText,
    name: FormText,
    pasted: FormText,
    uploads: Uploads,
    dataset: Annotated[DatasetKind | None, Form(alias="book")] = None,
) -> Response:
    """Create a project from a table, from a saved model, or from simulated data."""
    directory, translator = context.state.directory, context.translator
    upload = next(iter(uploads), None)
    if do == "start" and dataset:
        reject_duplicate_names(file.name for file in uploads)
        table = load_table(context, upload, pasted, dataset)
        name = name.strip() or (PurePath(upload.name).stem if upload else translator("app.my_mine"))
        draft = Draft(table.upload, table.options, dataset, name, None, table.first_cells, queue=tuple(uploads[1:]))
        return redirect_to_draft(context, draft)
    if do == "model":
        model_file = require_upload(upload)
        name = directory.create_project(
            PurePath(model_file.name).stem, lambda snapshot: attach_model(snapshot, model_file)
        )
        return redirect_to(context.build_project_url(name, "sources"))
    if do == "demo":
        name = create_demo_project(directory, translator("app.demo_name"), simulate_demo_mine(translator))
        return redirect_to(context.build_project_url(name))
    raise InputError("app.bad_request")


@router.post(BACKUP_PATH)
def restore_backup(context: Context, do: Annotated[Literal["restore"], Form()], upload: OptionalUpload) -> Response:
    return redirect_to(context.build_project_url(context.state.directory.restore_backup(require_upload(upload))))


@router.get("/m/{project}/")
def show_overview(context: Context) -> Response:
    """Show the sites in alarm, recent identifications, permit exceedances and validation issues."""
    snapshot, translator = context.snapshot, context.translator

    def build_alarms() -> list[Block]:
        if (result := compute_monitoring_result(context)) is None:
            return [Text(translator("app.no_monitored_sites"))]
        actions = build_action_blocks(result, translator, MAX_LISTED_ALARMS, level=3)
        return [*build_warning_blocks(result, translator, MAX_LISTED_ALARMS), *actions]

    def build_breaches() -> list[Block]:
        blocks = build_breach_blocks(start_grading(context).result().grading, translator)
        return [block for block in blocks if isinstance(block, Heading) or _is_main_text(block)]

    def build_accuracy() -> list[Block]:
        return [Text(format_model_accuracy(context.wait_for_training().model, translator))]

    records, _ = list_latest_records(context.project.file, MAX_RECENT_RECORDS)
    reviews = {
        dataset: validate_dataset(context, dataset) for dataset in DATASET_KINDS if snapshot.list_numbers(dataset)
    }
    has_model = bool(snapshot.list_numbers("ledger") or snapshot.config.model)
    has_permits = snapshot.config.permits and "quality" in reviews
    has_quality_series = "quality" in reviews and any(
        "date" in snapshot.analyses[number].cells for number in reviews["quality"].active_numbers
    )
    variables = {
        "records": build_record_links(context, records),
        "reviews": reviews,
        "unclassified": list_unclassified(context),
        "breaches": context.render_blocks(("permits", context.uses), build_breaches) if has_permits else None,
        "worsening": render_deteriorations(context) if has_quality_series else None,
        "alarms": context.render_blocks("alarms", build_alarms) if has_model else None,
        "accuracy": context.render_blocks("accuracy", build_accuracy) if has_model else None,
    }
    return render_page(context, "overview", "home", context.project.name, **variables)


def _is_main_text(block: Block) -> bool:
    return isinstance(block, Text) and block.style != "aside"


@router.get("/m/{project}/history")
def show_history(context: Context) -> Response:
    history = context.project.file.read_history()
    pagination = context.get_pagination(len(history.entries))
    table = build_history_table(history, context.translator, pagination.rows)
    title = context.translator("app.history")
    return render_page(context, "history", "ledger", title, history=history, pagination=pagination, table=table)


@router.get("/m/{project}/file")
def show_project_file(context: Context, download: str | None = None) -> Response:
    if download is not None:
        return send_file(context.project.name + PROJECT_SUFFIX, context.project.file.create_backup())
    counts = {dataset: len(context.snapshot.list_numbers(dataset)) for dataset in DATASET_KINDS}
    return render_page(context, "project_file", "ledger", context.translator("app.file"), counts=counts)


@router.post("/m/{project}/file")
def delete_project(context: Context, do: Annotated[Literal["delete"], Form()], name: FormText) -> Response:
    if not matches_project_name(name, context.project.name):
        raise InputError("app.name_to_delete", name=context.project.name)
    context.state.delete_project(context.project.name)
    return redirect_to(f"{context.path_prefix}/mines?deleted=1")
