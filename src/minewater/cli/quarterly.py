"""The `quarterly` command."""

from pathlib import Path

from minewater.cli.options import Group
from minewater.cli.output import Output
from minewater.core.storage import is_project_file
from minewater.jobs.inputs import InputLoader, TableOptions


def write_quarterly_report(
    file: Path,
    *,
    period: str | None = None,
    standard: list[str] | None = None,
    flow: list[str] | None = None,
    mine: str | None = None,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.quarterly import parse_flow_options, prepare_report
    from minewater.report.views.quarterly import build_quarterly_view

    loader = InputLoader(table_options)
    samples = loader.load_quality_samples(file)
    standards, _ = loader.load_standards(file, standard or ())
    mine_name = mine or (file.stem if is_project_file(file) else "")
    report = prepare_report(samples, standards, period, parse_flow_options(flow or ()), mine_name)
    view = build_quarterly_view(report, out.translator)
    out.write_view(view)
    out.print_notes([note for note in report.notes if note not in view.notes])
