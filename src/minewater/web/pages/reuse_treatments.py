"""Reuse: the treatment table, and the forms for one step or one train."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal

from fastapi import Form, Response

from minewater.core.diagnostics import Translator
from minewater.project import reuse_edits
from minewater.project.reuse_config import StoredTreatment
from minewater.project.reuse_forms import (
    RemovalRow,
    StepForm,
    format_percentage,
    format_step,
    format_value,
    parse_step,
    parse_train,
)
from minewater.project.store import ChangePlanner
from minewater.report.views.plan_treatments import export_treatment_table
from minewater.reuse.trains import EXISTING_PLANT_TITLES, is_existing_plant
from minewater.web.context import Context, RequestContext, send_file
from minewater.web.forms import FormText, OptionalUpload, create_router, require_upload
from minewater.web.layout import render_page
from minewater.web.pages.reuse_fields import list_analyte_names, read_rows

BLANK_ROW_COUNT = 5
MIN_STEP_FIELDS = 4

router = create_router()


def _read_step_form(context: RequestContext) -> tuple[StepForm, list[RemovalRow]]:
    form = StepForm(*(context.form.get(field.name, "") for field in fields(StepForm)))
    return form, read_rows(context.form, RemovalRow, "analyte", "removal", "floor")


def _format_removal_rows(step: StoredTreatment, translator: Translator) -> list[RemovalRow]:
    return [
        RemovalRow(translator.format_analyte(key), format_percentage(removal), format_value(step.floors.get(key)))
        for key, removal in step.removals.items()
    ]


def _describe_step(step: StoredTreatment, treatments: Sequence[StoredTreatment], translator: Translator) -> str:
    clauses = (
        [translator.join_items(f"{row.analyte} {row.removal}" for row in _format_removal_rows(step, translator))]
        if step.removals
        else []
    )
    if step.product_ph is not None:
        clauses.append(translator("reuse_form.to_ph", value=step.product_ph))
    if pretreatment := reuse_edits.find_treatment(treatments, step.pretreatment):
        clauses.append(translator("reuse_form.after_step", name=pretreatment.get_title(translator.language)))
    return translator.join_clauses(clauses)


def _build_form_variables(
    context: RequestContext, kind: str, edited: StoredTreatment | None, new: str
) -> dict[str, Any]:
    """Return the fields of the form for a `kind` "step" or "train": as rejected, or else those of `edited`."""
    translator, treatments = context.translator, reuse_edits.list_treatments(context.snapshot.config.reuse)

    def resolve_name(name: str) -> str:
        return entry.name if (entry := reuse_edits.find_treatment(treatments, name)) else name

    form = StepForm(EXISTING_PLANT_TITLES[translator.language] if new == "plant" else "")
    rows: list[RemovalRow] = []
    steps: list[str] = []
    if context.form.get("do") == kind:
        form, rows = _read_step_form(context)
        steps = list(filter(None, context.form.getlist("step")))
    elif edited:
        form, rows = format_step(edited, translator.language), _format_removal_rows(edited, translator)
        steps = list(map(resolve_name, edited.steps))
    choices = [
        entry
        for entry in treatments
        if entry != edited and not entry.steps and not is_existing_plant(entry.to_treatment())
    ]
    return {
        "form": form,
        "is_plant": new == "plant" or bool(edited and is_existing_plant(edited.to_treatment())),
        "pretreatment": resolve_name(form.pretreatment),
        "rows": [*rows, *[RemovalRow("", "", "")] * BLANK_ROW_COUNT],
        "steps": [*steps, *[""] * max(1, MIN_STEP_FIELDS - len(steps))],
        "step_options": [("", "–"), *((entry.name, entry.get_title(translator.language)) for entry in choices)],
        "analytes": list_analyte_names(translator),
    }


@router.get("/reuse/treatments")
def show_treatments(context: Context, edit: str = "", new: str = "", download: str | None = None) -> Response:
    """Show the table, or the form for the treatment named `edit` or for a `new` "step", "train" or "plant"."""
    translator, config = context.translator, context.snapshot.config.reuse
    treatments, title = reuse_edits.list_treatments(config), translator("app.reuse_treatments")
    if download is not None:
        content = export_treatment_table(translator, "xlsx", [entry.to_treatment() for entry in treatments])
        return send_file(f"{context.project.name}_{title}.xlsx", content)
    edited = reuse_edits.find_treatment(treatments, edit)
    kind = {"step": "step", "plant": "step", "train": "train"}.get(context.form.get("do", new), "")
    if edited and not kind:
        kind = "train" if edited.steps else "step"
    variables: dict[str, Any] = {
        "treatments": treatments,
        "is_bundled": config.treatments is None,
        "has_plant": any(is_existing_plant(entry.to_treatment()) for entry in treatments),
        "get_title": lambda entry: reuse_edits.format_treatment_title(treatments, entry, translator.language),
        "describe_step": lambda step: _describe_step(step, treatments, translator),
        "format_value": format_value,
        "format_percentage": format_percentage,
        "kind": kind,
        "edited": edited,
    }
    if kind:
        variables |= _build_form_variables(context, kind, edited, new)
    return render_page(context, "reuse_treatments", "reuse", title, **variables)


@router.post("/reuse/treatments")
def edit_treatments(
    context: Context,
    do: Annotated[Literal["step", "train", "remove", "reset", "upload"], Form()],
    name: FormText,
    upload: OptionalUpload,
    edit: str = "",
) -> Response:
    language = context.translator.language
    steps = list(filter(None, context.form.getlist("step")))
    plans: dict[str, ChangePlanner] = {
        "step": lambda snapshot: reuse_edits.save_treatment(
            snapshot, parse_step(*_read_step_form(context)), language, edit
        ),
        "train": lambda snapshot: reuse_edits.save_treatment(snapshot, parse_train(steps), language, edit),
        "remove": lambda snapshot: reuse_edits.remove_treatment(snapshot, name, language),
        "reset": reuse_edits.reset_treatments,
        "upload": lambda snapshot: reuse_edits.import_treatments(snapshot, require_upload(upload)),
    }
    return context.apply_change(plans[do], "reuse/treatments")
