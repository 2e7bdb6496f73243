"""Reuse: the plan with its conditions, and the blend ratio that meets a set of limits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Form, Response

from minewater.core.diagnostics import InputError
from minewater.jobs.plan import ReusePlan
from minewater.jobs.project_plan import compute_project_ratios, list_sites, load_stream_samples, plan_project
from minewater.monitoring.periods import list_calendar_periods, parse_period
from minewater.project import reuse_edits
from minewater.project.reuse_config import StoredDemand
from minewater.project.reuse_forms import parse_demand
from minewater.report.documents import build_document_blocks
from minewater.report.plan_export import export_plan_inputs
from minewater.report.views.plan import build_plan_view
from minewater.web.context import Context, RequestContext, send_file
from minewater.web.forms import FormText, create_router
from minewater.web.layout import render_page
from minewater.web.pages.reuse_fields import (
    get_standard_titles,
    list_analyte_names,
    list_standard_groups,
    pad_limit_rows,
    read_limit_rows,
    validate_standards,
)
from minewater.web.state import RenderedFragment
from minewater.web.tasks import TaskStatus

DEMAND_PREFIX = "demand:"

router = create_router()


def _render_plan(
    context: RequestContext, key: object, compute: Callable[[], ReusePlan]
) -> TaskStatus[RenderedFragment]:
    translator = context.translator
    task = context.submit_task(("reuse", key), lambda _: compute())
    return context.render_blocks(
        ("reuse", key), lambda: build_document_blocks(build_plan_view(task.result(), translator), translator, True)
    )


def _send_plan(
    context: RequestContext, key: object, compute: Callable[[], ReusePlan], title: str, output_format: str
) -> Response:
    task = context.submit_task(("reuse", key), lambda _: compute())
    name = f"{context.project.name}_{title}"
    return context.send_document(name, output_format, lambda translator: build_plan_view(task.result(), translator))


def _describe_conditions(context: RequestContext) -> list[str]:
    translator, config = context.translator, context.snapshot.config.reuse
    return [
        *(get_standard_titles(context, config.discharge) or [translator("reuse_form.no_discharge")]),
        translator.format_finding(parse_period(config.period).name)
        if config.period
        else translator("reuse_form.all_periods"),
        *([] if config.allows_treatment else [translator("reuse_form.no_treatment")]),
    ]


@router.get("/reuse")
def show_plan(context: Context, download: str | None = None) -> Response:
    snapshot, translator, file = context.snapshot, context.translator, context.project.file
    config, title = snapshot.config.reuse, translator("app.reuse_plan")

    def compute_plan() -> ReusePlan:
        return plan_project(file, snapshot, config)

    if download == "inputs":
        name = f"{context.project.name}_{translator('reuse_form.inputs')}.zip"
        return send_file(name, export_plan_inputs(file, snapshot, translator))
    if download is not None:
        return _send_plan(context, "plan", compute_plan, title, download)
    if context.form.get("do") == "save":
        discharge = tuple(filter(None, context.form.getlist("standard")))
        conditions = replace(
            config, period=context.form.get("period", ""), discharge=discharge, allows_treatment="treat" in context.form
        )
    else:
        conditions = config
    dates = load_stream_samples(snapshot).dates
    periods = [*list_calendar_periods(dates), *list_calendar_periods(dates, 12)]
    variables = {
        "config": config,
        "conditions": conditions,
        "condition_texts": _describe_conditions(context),
        "periods": [translator.format_finding(period.name) for period in periods],
        "standard_groups": list_standard_groups(context, config.discharge),
        "result": _render_plan(context, "plan", compute_plan) if config.is_complete else None,
    }
    return render_page(context, "reuse_plan", "reuse", title, **variables)


@router.post("/reuse")
def save_conditions(context: Context, do: Annotated[Literal["save"], Form()], period: FormText) -> Response:
    code = parse_period(period).code if period.strip() else ""
    discharge = validate_standards(context, context.form.getlist("standard"))
    allows_treatment = "treat" in context.form
    return context.apply_change(
        lambda snapshot: reuse_edits.set_conditions(snapshot, code, discharge, allows_treatment)
    )


def _parse_ratio_target(context: RequestContext, target: str, titles: dict[str, str]) -> StoredDemand:
    """Return the limits of the stored demand or the standard `target`, and those entered in the query."""
    name = titles.get(target) or context.translator("reuse_form.own_limits")
    is_demand = target.startswith(DEMAND_PREFIX)
    standards = () if is_demand else validate_standards(context, [target])
    entered = parse_demand(name, "", "m³/h", standards, read_limit_rows(context.query))
    if is_demand:
        stored = reuse_edits.get_entry(context.snapshot.config.reuse.demands, target.removeprefix(DEMAND_PREFIX))
        return replace(stored, maxima=stored.maxima | entered.maxima, minima=stored.minima | entered.minima)
    if not (entered.standards or entered.maxima or entered.minima):
        raise InputError("reuse_form.needs_limits")
    return entered


@router.get("/reuse/ratio")
def show_ratio(
    context: Context, stream: str = "", other: str = "", target: str = "", download: str | None = None
) -> Response:
    """Show the ratios in which `stream`, its treated water and the stream `other` meet `target`. Nothing is stored."""
    snapshot, translator, file = context.snapshot, context.translator, context.project.file
    config, title = snapshot.config.reuse, translator("app.reuse_ratio")
    demands = {DEMAND_PREFIX + demand.name: demand.name for demand in config.demands}
    groups = {translator("app.reuse_demands"): demands} | list_standard_groups(context, [target])
    titles = {key: text for options in groups.values() for key, text in options.items()}
    names = list(dict.fromkeys(filter(None, (stream, other))))
    rows = read_limit_rows(context.query)
    key = (*names, target, *rows, translator.language)

    def compute_ratios() -> ReusePlan:
        return compute_project_ratios(file, snapshot, names, _parse_ratio_target(context, target, titles))

    if download is not None:
        return _send_plan(context, key, compute_ratios, title, download)
    variables: dict[str, Any] = {
        "names": list(dict.fromkeys([*(stored.name for stored in config.streams), *list_sites(snapshot)])),
        "standard_groups": groups,
        "limits": pad_limit_rows(rows, 2),
        "analytes": list_analyte_names(translator),
        "result": _render_plan(context, key, compute_ratios) if stream else None,
    }
    return render_page(context, "reuse_ratio", "reuse", title, **variables)
