"""Source identification: the input forms, a result, and the list of past results."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Form, Response

from minewater.core.diagnostics import InputError
from minewater.core.storage import Upload
from minewater.io.templates import ResolvedOptions
from minewater.jobs.identification_records import RecordResult, compute_record_result, prepare_sample_memo
from minewater.jobs.memo import Memo
from minewater.project import edits
from minewater.project.analysis import convert_to_rows
from minewater.project.config import make_attachment
from minewater.project.form_input import parse_field, parse_sample_fields
from minewater.project.identification_records import (
    IdentificationRecord,
    IdentificationRequest,
    list_latest_records,
    load_record,
)
from minewater.project.read_options import find_stored_options
from minewater.quality.standard import get_default_uses
from minewater.report.blocks import Block, Bullets, Heading, Text
from minewater.report.documents import add_notes
from minewater.report.views import identify, second_opinion, verdict, watch
from minewater.report.views.dataset_table import build_preview_blocks
from minewater.report.views.memo import build_memo_blocks, build_memo_stem, build_memo_view, build_piper_blocks
from minewater.report.views.project import build_batch_table, build_identifications_table
from minewater.web.context import PAGE_SIZE, Context, Integer, RequestContext, send_file
from minewater.web.forms import Action, FormList, FormText, OptionalUpload, create_router
from minewater.web.layout import render_page
from minewater.web.pages.datasets import build_sample_form
from minewater.web.pages.imports import IDENTIFY, load_table, redirect_to_draft, submit_identification
from minewater.web.pages.sources import list_sources, list_unclassified
from minewater.web.phreeqc import send_phreeqc_input
from minewater.web.state import Draft
from minewater.web.tasks import Task

router = create_router()


@router.get("/identify")
def show_sample_form(context: Context, like: str = "") -> Response:
    """Show the form for one sample, prefilled from the record with the id `like`."""
    variables = build_sample_form(context)
    if like and not context.form:
        request = load_record(context.project.file, like).request
        variables |= {"field_values": request.form_fields, "unit": request.unit, "ruled_out": request.rule_out}
    return _render_form(context, is_single_sample=True, **variables)


@router.get("/identify/many")
def show_batch_form(context: Context) -> Response:
    return _render_form(context, is_single_sample=False)


def _render_form(context: RequestContext, **overrides: Any) -> Response:
    sources, hazardous = list_sources(context)
    variables = {
        "sources": sources,
        "non_hazardous": [source for source in sources if source not in hazardous],
        "hazardous": hazardous,
        "unclassified": list_unclassified(context),
        "ruled_out": context.form.getlist("rule_out"),
    }
    title = context.translator("app.question_source")
    return render_page(context, "identify", "identify", title, **variables | overrides)


def _validate_exclusions(context: RequestContext, names: list[str]) -> tuple[str, ...]:
    """Return `names` if all are non-hazardous sources. Checking before the redirect preserves the form's input."""
    for name in names:
        sources, hazardous = list_sources(context)
        if name not in sources or name in hazardous:
            raise InputError("app.cannot_rule_out", name=name)
    return tuple(names)


@router.post("/identify")
def identify_sample(
    context: Context, do: Annotated[Literal["ask"], Form()], rule_out: FormList, unit: Annotated[str, Form()] = "mg/L"
) -> Response:
    fields = context.get_fields("cell:")
    cells = parse_sample_fields(fields, unit)
    exclusions = _validate_exclusions(context, rule_out)
    request = IdentificationRequest(
        context.latest_snapshot.version, cells=cells, form_fields=fields, unit=unit, rule_out=exclusions
    )
    return submit_identification(context, request)


@router.post("/identify/many")
def identify_batch(
    context: Context,
    do: Annotated[Literal["ask"], Form()],
    rule_out: FormList,
    upload: OptionalUpload,
    pasted: FormText,
) -> Response:
    table = load_table(context, upload, pasted, IDENTIFY)
    exclusions = _validate_exclusions(context, rule_out)
    snapshot = context.latest_snapshot
    resolved = ResolvedOptions(table.options)
    if not (table.first_cells or table.is_ambiguous):
        resolved = find_stored_options(table.upload, "monitoring", snapshot.config)
    options, notes = resolved
    if table.is_ambiguous or resolved.is_partial:
        name, identity = context.project.name, context.identity
        draft = Draft(table.upload, options, IDENTIFY, name, identity, table.first_cells, exclusions, notes)
        return redirect_to_draft(context, draft)
    request = IdentificationRequest(snapshot.version, make_attachment(table.upload), options, rule_out=exclusions)
    return submit_identification(context, request, table.upload)


def build_record_links(context: RequestContext, records: Sequence[IdentificationRecord]) -> list[Block]:
    urls = [context.build_url(f"answers/{record.id}") for record in records]
    return [build_identifications_table(records, context.translator).with_links(urls)] if records else []


@router.get("/answers")
def show_records(context: Context) -> Response:
    pagination = context.get_pagination(list_latest_records(context.project.file, 0)[1])
    records, _ = list_latest_records(context.project.file, PAGE_SIZE, pagination.rows.start)
    variables = {"records": build_record_links(context, records), "pagination": pagination}
    return render_page(context, "records", "identify", context.translator("app.answers"), **variables)


def _load_record(context: RequestContext, record_id: str) -> tuple[IdentificationRecord, Upload | None]:
    if unsaved_record := context.state.unsaved_records.get(context.identity + record_id):
        return unsaved_record
    record = load_record(context.project.file, record_id)
    return record, context.project.file.read_attachment(record.request.file) if record.request.file else None


def _start_identification(context: RequestContext, record_id: str) -> Task[RecordResult]:
    """Return the task for a record. It uses the project version of the request, so later edits do not restart it."""
    project, state = context.project, context.state
    uses = get_default_uses(context.translator.language)

    def compute_result(_: object) -> RecordResult:
        record, upload = _load_record(context, record_id)
        return compute_record_result(
            project.file, record, upload, lambda snapshot: state.wait_for_model(project, snapshot).require_model(), uses
        )

    return state.tasks.submit_task((project.name, context.identity, record_id, uses), compute_result)


def _get_sample_index(result: RecordResult, row: int | None) -> int | None:
    """Return the index of the page's sample, or None for a batch. `row` starts at 1."""
    if row is None:
        return 0 if len(result.samples) == 1 else None
    if not 1 <= row <= len(result.samples):
        raise InputError("app.not_found")
    return row - 1


def _build_memo(context: RequestContext, result: RecordResult, index: int | None) -> Memo:
    if index is None or len(result.samples) == 1:
        return result.memo
    return prepare_sample_memo(result, index, context.project.file, get_default_uses(context.translator.language))


@router.get("/answers/{record_id}")
@router.get("/answers/{record_id}/{row}")
def show_record(context: Context, record_id: str, row: Integer | None = None, download: str | None = None) -> Response:
    if download is not None:
        return _export_record(context, _start_identification(context, record_id).result(), row, download)
    record, _ = _load_record(context, record_id)
    status = context.wait_until_deadline(_start_identification(context, record_id))
    translator = context.translator
    variables: dict[str, Any] = {"record": record, "row": row, "result": status, "sources": list_sources(context)[0]}
    if (result := status.value) is not None:
        index = _get_sample_index(result, row)
        pagination = context.get_pagination(len(result.samples))

        def build_blocks() -> list[Block]:
            memo = _build_memo(context, result, index)
            if index is None:
                blocks = _build_batch_blocks(context, record_id, memo, pagination.rows)
            else:
                blocks = build_memo_blocks(memo, translator, detailed=True)
            if record.request.file and row is None:
                blocks += build_preview_blocks(result.samples, translator)
            if result.has_changed and (summary := result.record.summary):
                blocks = [
                    Text(translator("app.result_differs"), "warn"),
                    build_batch_table(summary, translator),
                    *blocks,
                ]
            return add_notes(blocks, memo.notes, translator)

        fragment = context.render_blocks((status.id, row, pagination.page), build_blocks)
        variables |= {"result": fragment, "identification": result, "index": index, "pagination": pagination}
    return render_page(context, "record", "identify", translator("app.answer"), **variables)


def _build_batch_blocks(context: RequestContext, record_id: str, memo: Memo, page_rows: slice) -> list[Block]:
    assert memo.identification is not None and memo.monitoring is not None
    translator, result = context.translator, memo.identification
    rows = np.argsort(result.verdicts.priority, kind="stable")[page_rows].tolist()
    urls = [context.build_url(f"answers/{record_id}/{row + 1}") for row in rows]
    blocks = [
        *watch.build_alarm_blocks(memo.monitoring, translator),
        *verdict.build_warning_count_blocks(result.verdicts, translator),
        identify.build_verdicts_table(result, rows, translator).with_links(urls),
        Text(translator("app.open_a_sample"), "aside"),
        *build_piper_blocks(memo, translator, detailed=True),
    ]
    if memo.check_result.issue_findings:
        blocks += [
            Heading(translator("check.mend"), 3),
            Bullets(list(map(translator.format_finding, memo.check_result.issue_findings))),
        ]
    return [
        *blocks,
        *second_opinion.build_discriminant_section(result, translator),
        Heading(translator("identify.reliability")),
        *identify.build_reliability_blocks(result, translator),
    ]


def _export_record(context: RequestContext, result: RecordResult, row: int | None, output_format: str) -> Response:
    if output_format == "model":
        return send_file(f"{context.project.name}_{result.record.timestamp[:10]}.json", result.training.model.to_json())
    memo = _build_memo(context, result, _get_sample_index(result, row))
    name = build_memo_stem(memo, context.translator)
    if output_format == "phreeqc":
        return send_phreeqc_input(context, name, memo.samples)
    return context.send_document(name, output_format, lambda translator: build_memo_view(memo, translator))


@router.post("/answers/{record_id}")
@router.post("/answers/{record_id}/{row}")
def handle_record_form(
    context: Context, record_id: str, action: Action, source: FormText, row: Integer | None = None
) -> Response:
    """Reopen a record's table for correction, or add its samples to the ledger or the monitoring dataset."""
    verb, selected_source = action
    record, upload = _load_record(context, record_id)
    if verb == "correct" and upload:
        options, exclusions = record.request.options, record.request.rule_out
        draft = Draft(upload, options, IDENTIFY, context.project.name, context.identity, rule_out=exclusions)
        return redirect_to_draft(context, draft)
    if verb in ("confirm", "watch"):
        result = _start_identification(context, record_id).result()
        index = _get_sample_index(result, row)
        if verb == "watch":
            rows = convert_to_rows(result.memo.samples) if index is None else [result.get_cells(index)]
            defaults = {column: parse_field(column, text) for column, text in context.get_fields("cell:").items()}
            rows = [{column: text for column, text in (defaults | cells).items() if text} for cells in rows]
            return context.apply_change(lambda snapshot: edits.add_analyses(snapshot, "monitoring", rows))
        if index is not None:
            cells = result.get_cells(index) | {"source": parse_field("source", selected_source or source)}
            plan = context.require_confirmation(lambda snapshot: edits.add_analyses(snapshot, "ledger", [cells]))
            return context.apply_change(plan)
    raise InputError("app.bad_request")
