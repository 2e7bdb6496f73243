"""The ledger's sources: labels, hazard flags and hydrochemical description."""

from collections import Counter, defaultdict
from typing import Annotated

from fastapi import Query, Response
from pydantic import BeforeValidator

from minewater.core.diagnostics import InputError, Translator
from minewater.identification.model import SourceModel
from minewater.jobs.describe import Description, describe_samples
from minewater.project import label_edits
from minewater.project.config import DROPPED
from minewater.report.blocks import View
from minewater.report.documents import build_document_blocks
from minewater.report.views.describe import build_chapter_stem, build_describe_view
from minewater.web.context import Context, Integer, RequestContext
from minewater.web.forms import Action, FormList, FormText, create_router
from minewater.web.layout import render_page

MAX_YEAR = 9999

OptionalYear = Annotated[Integer | None, BeforeValidator(lambda text: text or None)]

router = create_router()


def get_saved_model(context: RequestContext) -> SourceModel | None:
    """Return the imported model of a project that has one in place of a ledger."""
    return context.wait_for_training().model if context.snapshot.saved_model else None


def list_sources(context: RequestContext) -> tuple[list[str], tuple[str, ...]]:
    """Return all sources, and the hazardous sources."""
    if model := get_saved_model(context):
        return sorted(model.sources), model.hazardous
    return context.snapshot.sources, context.snapshot.hazard_flags.sources


def list_unclassified(context: RequestContext) -> tuple[str, ...]:
    """Return the sources whose hazard status the user has not set."""
    model = get_saved_model(context)
    return model.unclassified if model else context.snapshot.hazard_flags.unclassified


@router.get("/sources")
def show_sources(context: Context) -> Response:
    snapshot = context.snapshot
    names, hazardous = list_sources(context)
    label_counts: Counter[str] = Counter()
    sites = defaultdict(set)
    for number in snapshot.list_numbers("ledger"):
        analysis = snapshot.analyses[number]
        if analysis.exclusion_reason is None and "source" in analysis.cells:
            label = snapshot.canonical_labels[analysis.cells["source"]]
            label_counts[label] += 1
            location = (analysis.cells.get("mine"), analysis.cells.get("site", analysis.name))
            sites[snapshot.config.resolve_label(label)].add(location)
    sample_counts = {
        name: sum(label_counts[label] for label in snapshot.labels_by_source.get(name, ())) for name in names
    }
    fields = context.form or context.query
    variables = {
        "names": sorted(names, key=lambda name: -sample_counts[name]),
        "hazardous": hazardous,
        "unclassified": list_unclassified(context),
        "misspellings": [misspelling.to_finding() for misspelling in snapshot.misspellings],
        "members": snapshot.labels_by_source,
        "dropped": snapshot.labels_by_source.get(DROPPED, []),
        "sample_counts": sample_counts,
        "label_counts": label_counts,
        "sites": sites,
        "selected": fields.getlist("pick"),
        "new_name": fields.get("name", ""),
    }
    return render_page(context, "sources", "ledger", context.translator("app.sources"), **variables)


@router.post("/sources")
def edit_sources(context: Context, action: Action, pick: FormList, name: FormText, unclassified: FormList) -> Response:
    # The buttons for a single label are inside the merge form, whose input must survive them.
    merge_input = {"pick": pick, "name": name}
    match action:
        case "merge", _:
            return context.apply_change(lambda snapshot: label_edits.merge_sources(snapshot, pick, name), "sources")
        case "drop", _:
            return context.apply_change(lambda snapshot: label_edits.drop_sources(snapshot, pick), "sources")
        case "ordinary", _:
            return context.apply_change(
                lambda snapshot: label_edits.mark_not_hazardous(snapshot, unclassified), "sources"
            )
        case "release", label:
            return context.apply_change(
                lambda snapshot: label_edits.reset_label(snapshot, label), "sources", **merge_input
            )
        case ("mark" | "unmark") as verb, label:
            return context.apply_change(
                lambda snapshot: label_edits.set_hazard_flag(snapshot, label, verb == "mark"), "sources", **merge_input
            )
    raise InputError("app.bad_request")


@router.get("/aquifers")
def show_aquifers(
    context: Context,
    area: str = "",
    first_year: Annotated[OptionalYear, Query(alias="from")] = None,
    last_year: Annotated[OptionalYear, Query(alias="to")] = None,
    download: str | None = None,
) -> Response:
    snapshot, translator = context.snapshot, context.translator
    rows = [snapshot.analyses[number].cells for number in snapshot.list_active_numbers("ledger")]
    areas = sorted({cells["mine"] for cells in rows if "mine" in cells})
    years = sorted({int(cells["date"][:4]) for cells in rows if cells.get("date", "")[:4].isdecimal()})
    period = None
    if first_year is not None or last_year is not None:
        period = (
            min(years, default=1) if first_year is None else first_year,
            max(years, default=MAX_YEAR) if last_year is None else last_year,
        )

    def get_description() -> Description:
        if period and period[0] > period[1]:
            raise InputError("app.years_reversed")
        task = context.submit_task(
            ("describe", area, period),
            lambda _: describe_samples(snapshot.get_samples("ledger"), None, area or None, period, snapshot),
        )
        return task.result()

    def build_view(translator: Translator) -> View:
        return build_describe_view(get_description(), translator)

    title = translator("describe.title")
    if download is not None:
        stem = build_chapter_stem(get_description(), translator)
        return context.send_document(f"{context.project.name}_{stem}", download, build_view)
    result = context.render_blocks(
        ("chapter", area, period), lambda: build_document_blocks(build_view(translator), translator, with_notes=True)
    )
    return render_page(context, "aquifers", "aquifers", title, result=result, areas=areas, years=years)
