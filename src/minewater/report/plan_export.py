"""Export a mine file's reuse inputs as a zip of the spreadsheets from which `minewater plan` gives the same plan."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.plan import find_stream_rows
from minewater.jobs.project_plan import load_plan_inputs, load_stream_samples, select_stream_dataset
from minewater.project.config_edits import get_permit_name
from minewater.project.reuse_config import PERMIT_PREFIX, StoredDemand, StoredStream
from minewater.project.reuse_forms import format_value
from minewater.project.review import build_review
from minewater.project.snapshot import ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.report.dataset_export import build_records_workbook, export_clean_workbook
from minewater.report.views.plan_treatments import export_treatment_table

_FORBIDDEN_IN_FILE_NAME = str.maketrans(dict.fromkeys('<>:"/\\|?*;；$`%!', "-"))


def export_plan_inputs(project: ProjectFile, snapshot: ProjectSnapshot, translator: Translator) -> bytes:
    """Return a zip of the streams' analyses, the plan's tables and permits, and the command that reads them."""
    config = snapshot.config.reuse
    if not config.streams and not config.demands:
        raise InputError("reuse_form.nothing_stored", file=snapshot.name)
    files: dict[str, bytes] = {}
    permit_files = {}
    for permit in snapshot.config.permits:
        if (name := get_permit_name(permit)) in config.permit_names:
            file_name = f"permit{len(files) + 1}/{name.translate(_FORBIDDEN_IN_FILE_NAME)}.toml"
            files[file_name] = project.read_attachment(permit).content
            permit_files[PERMIT_PREFIX + name] = file_name
    samples = load_stream_samples(snapshot)
    tables = {
        "streams": [_build_stream_record(stream, translator) for stream in config.streams],
        "demands": [_build_demand_record(demand, permit_files, translator) for demand in config.demands],
    }
    options = []
    for name, records in tables.items():
        if records:
            files[f"{name}.xlsx"] = build_records_workbook(
                translator(f"app.reuse_{name}"), records, samples.simulated, translator
            )
            options.append(f"--{name} {name}.xlsx")
    treatments = load_plan_inputs(project, snapshot, config).treatments
    if treatments:
        files["treatments.xlsx"] = export_treatment_table(translator, "xlsx", treatments)
    if treatments is not None:
        options.append("--treatments treatments.xlsx" if treatments else "--no-treatment")
    options += [f'--discharge "{permit_files.get(name, name)}"' for name in config.discharge]
    if len(samples) and (rows := find_stream_rows(samples, [stream.name for stream in config.streams])):
        files["analyses.xlsx"] = _export_analyses(snapshot, rows, translator)
        options += [f"--period {config.period}"] if config.period else []
    analyses_file = "analyses.xlsx" if "analyses.xlsx" in files else "streams.xlsx"
    files["command.txt"] = f"minewater plan {analyses_file} {' '.join(options)}\n".encode()
    content = io.BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def _export_analyses(snapshot: ProjectSnapshot, rows: Sequence[int], translator: Translator) -> bytes:
    dataset = select_stream_dataset(snapshot)
    numbers = snapshot.list_active_numbers(dataset)
    analyses = {numbers[row]: snapshot.analyses[numbers[row]] for row in rows}
    return export_clean_workbook(build_review(replace(snapshot, analyses=analyses), dataset), translator)


def _format_heading(key: str, translator: Translator) -> str:
    unit = translator.format_unit(key)
    return translator.format_analyte(key) + (f" ({unit})" if unit else "")


def _format_flow(entry: StoredStream | StoredDemand) -> str | None:
    return None if entry.flow is None else f"{format_value(entry.flow)} {entry.flow_unit}"


def _build_stream_record(stream: StoredStream, translator: Translator) -> dict[str, Any]:
    flag = None if stream.is_optional is None else translator("word.yes" if stream.is_optional else "word.no")
    return {
        translator("plan.stream"): stream.name,
        translator("reuse_form.flow"): _format_flow(stream),
        translator("plan.field_cost"): stream.cost,
        translator("reuse_form.as_needed"): flag,
    } | {_format_heading(key, translator): cell for key, cell in stream.results.items()}


def _build_demand_record(demand: StoredDemand, permit_files: dict[str, str], translator: Translator) -> dict[str, Any]:
    record = {
        translator("plan.use"): demand.name,
        translator("reuse_form.demand"): _format_flow(demand),
        translator("plan.standard"): ";".join(permit_files.get(name, name) for name in demand.standards),
    }
    for bounds, code in ((demand.minima, "reuse_form.minimum_of"), (demand.maxima, "reuse_form.maximum_of")):
        symbol = "≥" if bounds is demand.minima else "≤"
        record |= {
            translator(code, name=_format_heading(key, translator)): symbol + format_value(bound)
            for key, bound in bounds.items()
        }
    return record
