"""The `plan` and `treatments` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option

from minewater.cli.options import Group, OutputFile
from minewater.cli.output import Output, Terminal
from minewater.core.diagnostics import InputError
from minewater.core.storage import write_file
from minewater.jobs.inputs import InputLoader, TableOptions

TABLE_SUFFIXES = (".xlsx", ".csv")


def plan_reuse(
    file: Path,
    *,
    demands: Path | None = None,
    standard: list[str] | None = None,
    streams: Path | None = None,
    flow: list[str] | None = None,
    treatments: Path | None = None,
    no_treatment: Annotated[bool, Option("--no-treatment")] = False,
    discharge: list[str] | None = None,
    period: str | None = None,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.plan_request import PlanRequest, run_plan_request
    from minewater.report.views.plan import build_plan_view

    flows = [entry.replace("＝", "=").rpartition("=") for entry in flow or ()]
    request = PlanRequest(
        demands=demands,
        standards=standard or (),
        streams=streams,
        flows=[(name, text) for name, _, text in flows],
        treatments=treatments,
        no_treatment=no_treatment,
        discharge=discharge or (),
        period=period,
    )
    result = run_plan_request(InputLoader(table_options), file, request)
    out.write_view(build_plan_view(result, out.translator))
    if out.resolved_format == "csv":
        out.print_notes(result.warnings)


def export_treatments(*, output: OutputFile, terminal: Group[Terminal]) -> None:
    from minewater.report.views.plan_treatments import export_treatment_table

    if output.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError("error.suffix", file=str(output), choices=list(TABLE_SUFFIXES))
    if output.exists():
        raise InputError("plan.table_exists", file=str(output))
    write_file(output, export_treatment_table(terminal.translator, output.suffix.lower().lstrip(".")))
    terminal.report_written(output)
