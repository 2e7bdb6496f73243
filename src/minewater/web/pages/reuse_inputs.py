"""Reuse: the lists of streams and demands, each with a form for a new entry or for the one named by `edit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Form, Response

from minewater.core.diagnostics import InputError, Translator
from minewater.io.parsing.normalization import make_label_key
from minewater.jobs.project_plan import list_sites, load_stream_samples
from minewater.project import reuse_edits
from minewater.project.reuse_config import FLOW_UNITS, FlowUnit, StoredDemand, StoredStream
from minewater.project.reuse_forms import ResultRow, format_value, parse_demand, parse_name, parse_stream
from minewater.quality.permit_form import PermitFormRow
from minewater.reuse.standard_names import infer_standards
from minewater.web.context import Context, RequestContext
from minewater.web.forms import FormText, create_router
from minewater.web.layout import render_page
from minewater.web.pages.reuse_fields import (
    get_standard_titles,
    list_analyte_names,
    list_standard_groups,
    pad_limit_rows,
    read_limit_rows,
    read_rows,
    validate_standards,
)

COMMON_ANALYTES = ("pH", "SS", "TDS", "hardness", "Na", "Ca", "Mg", "Cl", "SO4", "HCO3", "Fe", "Mn", "F", "COD")
BLANK_ROW_COUNT = 4

EntryAction = Annotated[Literal["save", "remove"], Form()]
FormFlowUnit = Annotated[FlowUnit, Form()]

router = create_router()


def _read_stream_rows(context: RequestContext) -> list[ResultRow]:
    """Return the results in the form: one field for each common analyte, and then the rows for any others."""
    common = [ResultRow(key, text) for key, text in context.get_fields("cell:").items()]
    return [*common, *read_rows(context.form, ResultRow, "analyte", "value")]


def _format_stream_fields(stream: StoredStream, sites: list[str]) -> dict[str, str]:
    fields = {"site" if stream.name in sites else "name": stream.name, "flow": format_value(stream.flow)}
    fields |= {
        "flow_unit": stream.flow_unit,
        "cost": format_value(stream.cost),
        "optional": "on" * bool(stream.is_optional),
    }
    return fields | {f"cell:{key}": cell for key, cell in stream.results.items()}


@router.get("/reuse/streams")
def show_streams(context: Context, edit: str = "") -> Response:
    snapshot, translator = context.snapshot, context.translator
    streams, sites = snapshot.config.reuse.streams, list_sites(snapshot)
    edited = next((stream for stream in streams if stream.name == edit), None)
    fields, rows = {}, []
    if context.form.get("do") == "save":
        fields, rows = dict(context.form), read_rows(context.form, ResultRow, "analyte", "value")
    elif edited:
        fields = _format_stream_fields(edited, sites)
        rows = [
            ResultRow(translator.format_analyte(key), cell)
            for key, cell in edited.results.items()
            if key not in COMMON_ANALYTES
        ]
    variables = {
        "streams": streams,
        "edited": edited,
        "sites": sites,
        "fields": fields,
        "common_analytes": COMMON_ANALYTES,
        "has_results": bool(rows)
        or any(text for name, text in fields.items() if name == "name" or name.startswith("cell:")),
        "rows": [*rows, *[ResultRow("", "")] * BLANK_ROW_COUNT],
    }
    return _render_entries(context, "reuse_streams", translator("app.reuse_streams"), variables)


@router.post("/reuse/streams")
def edit_streams(
    context: Context,
    do: EntryAction,
    site: FormText,
    name: FormText,
    flow: FormText,
    cost: FormText,
    flow_unit: FormFlowUnit = "m³/h",
    edit: str = "",
) -> Response:
    if do == "remove":
        return context.apply_change(lambda snapshot: reuse_edits.remove_stream(snapshot, name), "reuse/streams")
    if bool(site) == bool(name.strip()):
        raise InputError("reuse_form.site_or_name")
    stream = parse_stream(
        site or parse_name(name), flow, flow_unit, cost, "optional" in context.form, _read_stream_rows(context)
    )
    has_analyses = make_label_key(stream.name) in map(make_label_key, list_sites(context.snapshot))
    if not has_analyses and not stream.results:
        raise InputError("reuse_form.needs_results", name=stream.name)
    if stream.flow is None and not (has_analyses and "flow" in load_stream_samples(context.snapshot).results):
        raise InputError("reuse_form.needs_flow", name=stream.name)
    replaced_name = _get_replaced_name(context.snapshot.config.reuse.streams, edit)
    return context.apply_change(
        lambda snapshot: reuse_edits.save_stream(snapshot, stream, replaced_name), "reuse/streams"
    )


def _format_limit_rows(demand: StoredDemand, translator: Translator) -> list[PermitFormRow]:
    return [
        PermitFormRow(
            translator.format_analyte(key),
            format_value(demand.minima.get(key)),
            format_value(demand.maxima.get(key)),
            translator.format_unit(key),
        )
        for key in demand.maxima | demand.minima
    ]


def _describe_limit(row: PermitFormRow) -> str:
    bounds = f"{row.low}–{row.high}" if row.low and row.high else f"≥{row.low}" if row.low else f"≤{row.high}"
    return f"{row.analyte} {bounds} {row.unit}".strip()


@router.get("/reuse/demands")
def show_demands(context: Context, edit: str = "") -> Response:
    translator, demands = context.translator, context.snapshot.config.reuse.demands
    edited = next((demand for demand in demands if demand.name == edit), None)
    fields, standards, limits = {}, [], []
    if context.form.get("do") == "save":
        fields, limits = dict(context.form), read_limit_rows(context.form)
        standards = list(filter(None, context.form.getlist("standard")))
    elif edited:
        fields = {"name": edited.name, "flow": format_value(edited.flow), "flow_unit": edited.flow_unit}
        standards, limits = list(edited.standards), _format_limit_rows(edited, translator)
    variables = {
        "demands": demands,
        "requirements": [
            [
                *get_standard_titles(context, demand.standards),
                *map(_describe_limit, _format_limit_rows(demand, translator)),
            ]
            for demand in demands
        ],
        "edited": edited,
        "fields": fields,
        "standards": standards,
        "standard_groups": list_standard_groups(context, standards),
        "has_limits": bool(limits),
        "limits": pad_limit_rows(limits, BLANK_ROW_COUNT),
    }
    return _render_entries(context, "reuse_demands", translator("app.reuse_demands"), variables)


@router.post("/reuse/demands")
def edit_demands(
    context: Context, do: EntryAction, name: FormText, flow: FormText, flow_unit: FormFlowUnit = "m³/h", edit: str = ""
) -> Response:
    if do == "remove":
        return context.apply_change(lambda snapshot: reuse_edits.remove_demand(snapshot, name), "reuse/demands")
    standards = validate_standards(context, context.form.getlist("standard"))
    demand = parse_demand(parse_name(name), flow, flow_unit, standards, read_limit_rows(context.form))
    if demand.flow is None:
        raise InputError("reuse_form.needs_flow", name=demand.name)
    if not (demand.standards or demand.maxima or demand.minima):
        demand = replace(demand, standards=tuple(level.key for level in infer_standards(demand.name)))
        if not demand.standards:
            raise InputError("reuse_form.needs_limits")
    replaced_name = _get_replaced_name(context.snapshot.config.reuse.demands, edit)
    return context.apply_change(
        lambda snapshot: reuse_edits.save_demand(snapshot, demand, replaced_name), "reuse/demands"
    )


def _get_replaced_name(entries: Sequence[StoredStream | StoredDemand], edit: str) -> str:
    """Return `edit`, or "" if another tab has removed that entry, so that the form is saved as a new one."""
    return edit if any(entry.name == edit for entry in entries) else ""


def _render_entries(context: RequestContext, template: str, title: str, variables: dict[str, Any]) -> Response:
    config = context.snapshot.config.reuse
    entries: list[StoredStream | StoredDemand] = [*config.streams, *config.demands]
    shared = {
        "default_flow_unit": entries[-1].flow_unit if entries else FLOW_UNITS[0],
        "flow_units": [(unit, unit) for unit in FLOW_UNITS],
        "analytes": list_analyte_names(context.translator),
        "format_value": format_value,
    }
    return render_page(context, template, "reuse", title, **shared, **variables)
