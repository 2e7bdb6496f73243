"""Water quality: graded samples, permits and standards."""

import re
from itertools import zip_longest
from typing import Any

from fastapi import Response

from minewater.core.analytes import REUSE_INDICES, load_analytes
from minewater.core.diagnostics import InputError, make_finding
from minewater.jobs.memo import Memo
from minewater.jobs.quality_record import FILTERS, SORT_ORDERS, QualityRecord, grade_quality_record
from minewater.monitoring.point_types import PointType, locate_samples
from minewater.project import config_edits
from minewater.quality.permit_form import PermitFormRow, build_permit_file, parse_permit_file
from minewater.quality.standard import USE_STANDARDS, get_standard_title, load_use_choices, read_standard
from minewater.report.blocks import Block
from minewater.report.documents import add_notes
from minewater.report.views import grade
from minewater.report.views.grade_permits import build_breach_blocks
from minewater.report.views.memo import build_memo_blocks, build_memo_stem, build_memo_view
from minewater.web.context import Context, Integer, RequestContext, redirect_to
from minewater.web.forms import Action, FormText, OptionalUpload, create_router, require_upload
from minewater.web.layout import render_page
from minewater.web.pages.score import render_sample_estimate
from minewater.web.tasks import Task

BLANK_LIMIT_COUNT = 8
MAX_LISTED_SITES = 40

router = create_router()


def start_grading(context: RequestContext) -> Task[QualityRecord]:
    uses = context.uses
    return context.submit_task(
        ("quality", uses), lambda _: grade_quality_record(context.project.file, context.snapshot, uses)
    )


def _send_memo(context: RequestContext, memo: Memo, output_format: str) -> Response:
    name = build_memo_stem(memo, context.translator)
    return context.send_document(name, output_format, lambda translator: build_memo_view(memo, translator))


@router.get("/quality")
def show_grading(
    context: Context, q: str = "", show: str = "", order: str = "", at: str = "", download: str | None = None
) -> Response:
    """Show the samples that match the search text `q` and the filter `show`, with permit exceedances first."""
    translator = context.translator
    if download is not None:
        filters = [make_finding("grade.filter_text", text=q.strip())] if q.strip() else []
        filters += [make_finding(f"app.show_{show}")] if show in FILTERS else []
        graded = start_grading(context).result()
        return _send_memo(context, graded.build_memo(graded.select_rows(q, show, order), filters), download)
    status = context.wait_until_deadline(start_grading(context))
    variables: dict[str, Any] = {
        "grading": status,
        "orders": [(name, translator(f"app.order_{name}")) for name in SORT_ORDERS],
        "filters": [(name, translator(f"app.show_{name}")) for name in FILTERS],
    }
    if (record := status.value) is not None:
        rows = record.select_rows(q, show, order)
        pagination = context.get_pagination(len(rows))
        urls = [context.build_url(f"quality/{record.analysis_ids[row]}", at=at) for row in rows[pagination.rows]]

        def build_summary() -> list[Block]:
            grading = record.grade_matching_rows(q)
            return add_notes(grade.build_summary_blocks(grading, translator), grading.notes, translator)

        variables |= {
            "pagination": pagination,
            "table": grade.build_samples_table(record.grading, rows[pagination.rows], translator).with_links(urls),
            "breaches": context.render_blocks(
                ("breaches", context.uses, q),
                lambda: build_breach_blocks(record.grade_matching_rows(q), translator),
            ),
            "summary": context.render_blocks(("classes", context.uses, q), build_summary),
        }
    return render_page(context, "quality", "quality", translator("app.question_quality"), **variables)


@router.get("/quality/{number}")
def show_graded_sample(context: Context, number: Integer, download: str | None = None) -> Response:
    if number not in context.snapshot.analyses and "changed" in context.query:  # its addition was undone on this page
        return redirect_to(context.build_url("score", changed=context.query["changed"]))

    def build_memo() -> Memo:
        record = start_grading(context).result()
        if number not in record.analysis_ids:
            raise InputError("app.not_graded")
        return record.build_memo([record.analysis_ids.index(number)])

    def build_blocks() -> list[Block]:
        memo = build_memo()
        return add_notes(build_memo_blocks(memo, context.translator, detailed=True), memo.notes, context.translator)

    if download is not None:
        return _send_memo(context, build_memo(), download)
    result = context.render_blocks(("graded", number, context.uses), build_blocks)
    title = context.snapshot.get_analysis(number).name
    variables = {"edit_url": context.build_url(f"row/{number}"), "estimate": render_sample_estimate(context, number)}
    return render_page(context, "result", "quality", title, result=result, **variables)


def _parse_outfalls(context: RequestContext) -> list[str]:
    return [*context.form.getlist("outfall"), *re.split("[,，、;；]", context.form.get("other_outfalls", ""))]


def _list_sites(context: RequestContext) -> list[str]:
    """Return the sampling points that a permit could cover, with outfalls first."""
    if not context.snapshot.list_active_numbers("quality"):
        return []
    types = locate_samples(context.snapshot.get_samples("quality")).types
    names = [name for name, point_type in types.items() if name and point_type != PointType.INLET]
    return sorted(names, key=lambda name: types[name] != PointType.OUTFALL)[:MAX_LISTED_SITES]


def _parse_limits(context: RequestContext) -> list[PermitFormRow]:
    rows = zip_longest(*map(context.form.getlist, ("analyte", "low", "high", "unit", "monthly")), fillvalue="")
    return [PermitFormRow(*texts) for texts in rows]


@router.get("/permits")
def show_permits(context: Context, edit: str = "") -> Response:
    """Show the permits, and a form for a new one or for the one with the digest `edit`."""
    snapshot, translator = context.snapshot, context.translator
    files = {permit: context.project.file.read_attachment(permit) for permit in snapshot.config.permits}
    permits = {permit: parse_permit_file(file) for permit, file in files.items()}
    permit_outfalls = {permit: read_standard(file)[0].outfalls for permit, file in files.items()}
    outfalls = list(filter(None, map(str.strip, _parse_outfalls(context))))
    name, limits = context.form.get("name", ""), _parse_limits(context)
    if edit and not limits:
        edited = config_edits.get_permit(snapshot, edit)
        name, limits = permits[edited] or ("", [])
        outfalls = list(permit_outfalls[edited])
    while limits and not any((limits[-1].analyte, limits[-1].low, limits[-1].high, limits[-1].monthly)):
        limits.pop()
    use_titles = {
        use: translator.select_translation(levels[0].title if len(levels) == 1 else get_standard_title(use))
        for use, levels in load_use_choices().items()
    }
    variables = {
        "permits": permits,
        "get_permit_name": config_edits.get_permit_name,
        "permit_outfalls": permit_outfalls,
        "name": name,
        "outfalls": outfalls,
        "sites": list(dict.fromkeys([*_list_sites(context), *outfalls])),
        "limits": [*limits, *[PermitFormRow("", "", "", "")] * BLANK_LIMIT_COUNT],
        "analytes": [translator.format_analyte(key) for key in (*load_analytes(), *REUSE_INDICES)],
        "uses": {use: title for use, title in use_titles.items() if use in USE_STANDARDS},
        "other_levels": {use: title for use, title in use_titles.items() if use not in USE_STANDARDS},
    }
    return render_page(context, "permits", "quality", translator("app.permits"), **variables)


@router.post("/permits")
def edit_permits(
    context: Context, action: Action, name: FormText, permit: FormText, upload: OptionalUpload, edit: str = ""
) -> Response:
    match action:
        case ("save" | "upload") as verb, _:
            limits, outfalls = _parse_limits(context), _parse_outfalls(context)
            file = build_permit_file(name, limits, outfalls) if verb == "save" else require_upload(upload)
            replaced_digest = edit if verb == "save" else ""
            path = "quality" if context.snapshot.list_numbers("quality") else "permits"
            return context.apply_change(
                lambda snapshot: config_edits.attach_permit(snapshot, file, replaced_digest), path
            )
        case "remove", _:
            return context.apply_change(lambda snapshot: config_edits.remove_permit(snapshot, permit), "permits")
        case ("screen" | "leave") as verb, use:
            uses = context.uses
            return context.apply_change(
                lambda snapshot: config_edits.toggle_use(snapshot, uses, use, verb == "screen"), "permits"
            )
    raise InputError("app.bad_request")
