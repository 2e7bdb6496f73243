"""A dataset's table with its validation issues, and the forms that edit or add one analysis."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Form, Response

from minewater.core.analytes import HYDRAULIC_KEYS, MAJOR_IONS
from minewater.core.diagnostics import InputError
from minewater.identification.uncertainty.hazard_indicators import resolve_indicators
from minewater.project import edits
from minewater.project.analysis import DISSOLVED, METADATA_COLUMNS, TOTAL, DatasetKind, split_column
from minewater.project.form_input import ION_UNITS, parse_sample_fields
from minewater.project.imports import list_edit_conflicts
from minewater.project.review import (
    CLEARABLE_KINDS,
    DROPPED_LABEL,
    EDITED,
    EXCLUDED,
    INVALID,
    ISSUE_KINDS,
    VALID,
    DatasetReview,
    build_review,
)
from minewater.project.store import ChangePlanner
from minewater.report import dataset_export
from minewater.report.views.dataset_table import build_dataset_row, get_title_and_unit
from minewater.report.views.project import format_stored_cell
from minewater.samples.metadata import AREA_ROLES, COORDINATE_ROLES
from minewater.web.context import Context, Integer, RequestContext, send_file
from minewater.web.forms import FormInteger, FormText, create_router
from minewater.web.layout import SECTION_BY_DATASET, render_page
from minewater.web.pages.sources import get_saved_model, list_sources
from minewater.web.phreeqc import send_dataset_solutions

MAX_SUGGESTIONS = 1_000

router = create_router()


@dataclass(frozen=True)
class TableQuery:
    """The table's query parameters. An analysis page passes them on, so that the user returns to the same rows."""

    q: str = ""
    source: str = ""
    show: str = ""
    sort: str = ""
    down: str = ""
    page: str = ""

    def select_rows(self, validation: DatasetReview) -> list[int]:
        return validation.filter_rows(self.q, self.source, self.show)


TableFilter = Annotated[TableQuery, Depends()]


def validate_dataset(context: RequestContext, dataset: DatasetKind) -> DatasetReview:
    snapshot = context.snapshot
    return context.submit_task(("review", dataset), lambda _: build_review(snapshot, dataset)).result()


@router.get("/table/{dataset}")
def show_table(context: Context, dataset: DatasetKind, query: TableFilter, download: str | None = None) -> Response:
    if download == "phreeqc":
        return send_dataset_solutions(context, dataset, query.select_rows(validate_dataset(context, dataset)))
    if download is not None:
        return _export_table(context, dataset, "marked" if download == "marked" else "clean")
    snapshot, translator = context.snapshot, context.translator
    validation = validate_dataset(context, dataset)
    numbers = query.select_rows(validation)
    if query.sort:
        numbers = validation.sort_rows(numbers, query.sort, descending=bool(query.down))
    pagination = context.get_pagination(len(numbers))
    all_rows = [("", translator("app.all_rows"))]
    states = (INVALID, VALID, EDITED, EXCLUDED, DROPPED_LABEL)
    variables = {
        "dataset": dataset,
        "review": validation,
        "pagination": pagination,
        "rows": [build_dataset_row(validation, number, translator) for number in numbers[pagination.rows]],
        "build_row_url": lambda number: context.build_url(f"row/{number}", **asdict(query)),
        "titles": {column: get_title_and_unit(column, translator) for column in validation.columns},
        "labels": METADATA_COLUMNS,
        "source_options": all_rows
        + [(name, name) for name in (*snapshot.sources, *snapshot.labels_by_source.get("", ()))],
        "show_options": all_rows
        + [(state, translator(f"app.show_{state}")) for state in states]
        + [
            (kind, translator(f"correction.{kind}"))
            for kind in ISSUE_KINDS
            if kind in validation.issue_counts or kind == query.show
        ],
        "can_blank": query.show in CLEARABLE_KINDS,
    }
    return render_page(context, "table", SECTION_BY_DATASET[dataset], translator(f"app.table_{dataset}"), **variables)


def _export_table(context: RequestContext, dataset: DatasetKind, kind: str) -> Response:
    translator = context.translator
    write_workbook = (
        dataset_export.export_annotated_workbook if kind == "marked" else dataset_export.export_clean_workbook
    )
    if kind == "clean":
        context.snapshot.get_samples(dataset)  # raises InputError if there is nothing to export
    name = translator(f"app.file_{kind}", mine=context.project.name, book=translator(f"mine.{dataset}"))
    return send_file(f"{name}.xlsx", write_workbook(validate_dataset(context, dataset), translator))


@router.post("/table/{dataset}")
def edit_rows(
    context: Context,
    dataset: DatasetKind,
    query: TableFilter,
    do: Annotated[Literal["exclude", "restore", "blank", "settle:keep", "settle:replace"], Form()],
    reason: FormText,
    numbers: Annotated[list[Integer], Form(alias="row", default_factory=list)],
    shown_at: FormInteger = None,
) -> Response:
    """Edit the selected rows. The field `all` selects every row that matched the filter at version `shown_at`."""
    if "all" in context.form:
        if shown_at is None:
            raise InputError("app.bad_request")
        numbers = query.select_rows(build_review(context.project.file.read_snapshot(shown_at), dataset))
    if not numbers:
        raise InputError("app.pick_rows")
    plans: dict[str, ChangePlanner] = {
        "exclude": lambda snapshot: edits.exclude_analyses(snapshot, numbers, reason),
        "restore": lambda snapshot: edits.restore_analyses(snapshot, numbers),
        "blank": lambda snapshot: edits.clear_cells(
            snapshot, build_review(snapshot, dataset).find_clearable_cells(query.show, numbers)
        ),
        "settle:keep": lambda snapshot: edits.resolve_conflicts(snapshot, numbers, keep_edits=True),
        "settle:replace": lambda snapshot: edits.resolve_conflicts(snapshot, numbers, keep_edits=False),
    }
    return context.apply_change(plans[do])


@router.get("/row/{number}")
def show_analysis(context: Context, number: Integer, query: TableFilter) -> Response:
    translator = context.translator
    analysis = context.snapshot.get_analysis(number)
    validation = validate_dataset(context, analysis.dataset)
    columns = [column for column in validation.columns if split_column(column)[1] not in (TOTAL, DISSOLVED)]
    labels = list(dict.fromkeys([*(column for column in columns if column in METADATA_COLUMNS), "remark"]))
    variables = build_sample_form(context) | {
        "number": number,
        "analysis": analysis,
        "review": validation,
        "label_columns": labels,
        "result_columns": [column for column in columns if column not in METADATA_COLUMNS],
        "titles": {column: get_title_and_unit(column, translator) for column in (*labels, *columns)},
        "display_texts": {column: format_stored_cell(text, translator) for column, text in analysis.cells.items()},
        "issues": dataset_export.describe_row_issues(validation, number, translator),
        "origin": dataset_export.describe_row_origin(context.snapshot, number, translator),
        "conflicts": list_edit_conflicts(analysis),
        "back_url": context.build_url(f"table/{analysis.dataset}", **asdict(query)),
    }
    return render_page(context, "analysis", SECTION_BY_DATASET[analysis.dataset], analysis.name, **variables)


@router.post("/row/{number}")
def edit_analysis(
    context: Context,
    number: Integer,
    query: TableFilter,
    do: Annotated[Literal["save", "exclude", "restore", "keep", "replace"], Form()],
    reason: FormText,
) -> Response:
    original_cells = context.get_fields("was:")
    # A non-detect is displayed as translated text, so compare the input with the display text.
    changed_cells = {
        column: text
        for column, text in context.get_fields("cell:").items()
        if text != format_stored_cell(original_cells.get(column, ""), context.translator)
    }
    plans: dict[str, ChangePlanner] = {
        "save": context.require_confirmation(
            lambda snapshot: edits.edit_analysis(snapshot, number, original_cells, changed_cells)
        ),
        "exclude": lambda snapshot: edits.exclude_analyses(snapshot, [number], reason),
        "restore": lambda snapshot: edits.restore_analyses(snapshot, [number]),
        "keep": lambda snapshot: edits.resolve_conflicts(snapshot, [number], keep_edits=True),
        "replace": lambda snapshot: edits.resolve_conflicts(snapshot, [number], keep_edits=False),
    }
    return context.apply_change(plans[do], f"table/{context.snapshot.get_analysis(number).dataset}", **asdict(query))


@router.get("/add/{dataset}")
def show_new_sample(context: Context, dataset: DatasetKind) -> Response:
    standard_columns = (*METADATA_COLUMNS, *MAJOR_IONS, "Na", "K")
    columns = [column for column in validate_dataset(context, dataset).columns if column not in standard_columns]
    hydraulic_analytes = [key for key in HYDRAULIC_KEYS if key != "flow"] if dataset == "monitoring" else []
    columns = [column for column in columns if not split_column(column)[1] and column not in hydraulic_analytes]
    variables = build_sample_form(context, columns) | {"hydraulic_analytes": hydraulic_analytes}
    title = context.translator("app.add")
    return render_page(context, "add_sample", SECTION_BY_DATASET[dataset], title, dataset=dataset, **variables)


@router.post("/add/{dataset}")
def add_sample(
    context: Context, dataset: DatasetKind, do: Annotated[Literal["add"], Form()], unit: Annotated[str, Form()] = "mg/L"
) -> Response:
    cells = parse_sample_fields(context.get_fields("cell:"), unit)
    path, search = ("watch", None) if dataset == "monitoring" else (f"table/{dataset}", cells.get("id", "#"))
    plan = context.require_confirmation(lambda snapshot: edits.add_analyses(snapshot, dataset, [cells]))
    return context.apply_change(plan, path, q=search)


def list_suggestions(context: RequestContext, roles: Sequence[str]) -> dict[str, list[str]]:
    """Return the stored values of each of `roles`. Those of monitoring sites are first, as they are entered weekly."""
    analyses = sorted(context.snapshot.analyses.values(), key=lambda analysis: analysis.dataset != "monitoring")
    rows = [analysis.cells for analysis in analyses]
    return {
        role: list(dict.fromkeys(cells[role] for cells in rows if role in cells))[:MAX_SUGGESTIONS] for role in roles
    }


def build_sample_form(context: RequestContext, extra_analytes: Sequence[str] = ()) -> dict[str, Any]:
    """Return the variables of `sample_fields.html`, with `extra_analytes` after the inputs and hazard indicators."""
    config = context.snapshot.config
    model = get_saved_model(context)
    inputs = [key for key in (model.rules.inputs if model else config.inputs) if key not in MAJOR_IONS]
    indicators = resolve_indicators(model.indicator_overrides if model else config.knowledge.indicator_overrides)
    optional_analytes = dict.fromkeys(["pH", "EC", "temperature", "odour", "flow", *indicators, *extra_analytes])
    values = list_suggestions(context, ("site", *AREA_ROLES, *COORDINATE_ROLES))
    return {
        "ions": MAJOR_IONS,
        "units": [(unit, unit) for unit in ION_UNITS],
        "inputs": inputs,
        "optional_analytes": [key for key in optional_analytes if key not in (*MAJOR_IONS, *inputs)],
        "location_roles": [
            role for role in (*AREA_ROLES, *COORDINATE_ROLES) if values[role] or role == "district" or model
        ],
        "suggestions": {role: values[role] for role in ("site", *AREA_ROLES)} | {"source": list_sources(context)[0]},
        "field_values": context.get_fields("cell:") or {"site": context.query.get("site", "")},
        "unit": context.form.get("unit", ""),
    }
