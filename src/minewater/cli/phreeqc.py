"""The `phreeqc` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from minewater.cli.options import Group, OutputFile
from minewater.cli.output import Terminal
from minewater.core.storage import write_file
from minewater.jobs.inputs import InputLoader, TableOptions


def export_phreeqc_input(
    file: Path,
    *,
    output: OutputFile,
    sample: list[str] | None = None,
    site: str | None = None,
    dataset: Annotated[Literal["ledger", "monitoring", "quality"] | None, Option("--book")] = None,
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.phreeqc import export_solutions, load_export_samples
    from minewater.report.phreeqc_input import format_phreeqc_input, validate_phreeqc_suffix

    validate_phreeqc_suffix(output)
    samples = load_export_samples(InputLoader(table_options), file, dataset, site, sample)
    with terminal.show_progress("phreeqc.working") as progress:
        export = export_solutions(samples, progress)
    write_file(output, format_phreeqc_input(export, terminal.translator).encode())
    terminal.print_notes(export.notes)
    terminal.report_written(output)
