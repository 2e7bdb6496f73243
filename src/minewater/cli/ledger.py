"""The `ledger` commands, which edit and export a mine file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from minewater.cli.options import Group, NoHazardous, OutputFile
from minewater.cli.output import Output, Terminal
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import is_project_file, load_file, write_file
from minewater.jobs.inputs import TableOptions, TrainingOptions, reject_options, split_names

if TYPE_CHECKING:
    from minewater.jobs.ledger import RetrainingResult
    from minewater.project.imports import ImportPlan
    from minewater.project.snapshot import Change, ProjectSnapshot
    from minewater.project.store import ProjectFile

DatasetOption = Annotated[Literal["ledger", "monitoring", "quality"], Option("--book")]


def import_table(
    mine_file: Path,
    files: list[Path],
    *,
    dataset: DatasetOption = "ledger",
    inputs: list[str] | None = None,
    knowledge: Path | None = None,
    hazardous: list[str] | None = None,
    no_hazardous: NoHazardous = False,
    edits: Literal["keep", "replace"] | None = None,
    replace: Annotated[bool, Option("--replace")] = False,
    output_format: Annotated[Literal["table", "json"], Option("--format")] = "table",
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.ledger import import_each_file, import_spreadsheet, reject_duplicate_names
    from minewater.report.views.project import build_batch_import_view, build_import_view

    options = TrainingOptions(inputs=inputs, knowledge=knowledge, hazardous=hazardous, no_hazardous=no_hazardous)
    if dataset != "ledger":
        reject_options(options.list_provided(), "error.not_with", other=f"--book {dataset}")
    project = _open_project(mine_file)
    is_new = not project.path.exists()
    previous_version = 0 if is_new else project.read_snapshot().version
    reject_duplicate_names(file.name for file in files)
    read_options = table_options.to_read_options()

    def import_file(file: Path) -> ImportPlan:
        return import_spreadsheet(
            project,
            file,
            dataset,
            read_options,
            knowledge=knowledge,
            hazardous=options.hazardous_sources,
            inputs=split_names(inputs),
            keep_edits=None if edits is None else edits == "keep",
            replace_conflicts=replace,
            template=table_options.template,
        )

    failed_files = []
    if len(files) == 1:
        view = build_import_view(import_file(files[0]), _retrain_model(project, previous_version), terminal.translator)
    else:
        outcomes = import_each_file(files, import_file)
        failed_files = [outcome.file for outcome in outcomes if isinstance(outcome.result, Finding)]
        retraining = _retrain_model(project, previous_version) if len(failed_files) < len(files) else None
        view = build_batch_import_view(outcomes, retraining, terminal.translator)
    terminal.print_view(view, output_format)
    if is_new and project.path.exists():
        terminal.print_notes([make_finding("mine.made", file=str(mine_file))])
    if failed_files:
        raise InputError("reading.batch_failed", count=len(failed_files), total=len(files), files=failed_files)


def export_dataset(
    mine_file: Path,
    *,
    output: OutputFile,
    dataset: Annotated[Literal["ledger", "monitoring", "quality", "reuse"], Option("--book")] = "ledger",
    marked: Annotated[bool, Option("--marked")] = False,
    terminal: Group[Terminal],
) -> None:
    from minewater.project.review import build_review
    from minewater.report.dataset_export import export_annotated_workbook, export_clean_csv, export_clean_workbook

    if dataset == "reuse":
        reject_options(["marked"] if marked else [], "error.not_with", other="--book reuse")
        _export_plan_inputs(_open_project(mine_file), output, terminal)
        return
    writers = (
        {".xlsx": export_annotated_workbook} if marked else {".xlsx": export_clean_workbook, ".csv": export_clean_csv}
    )
    if output.suffix.lower() not in writers:
        raise InputError("error.suffix", file=str(output), choices=list(writers))
    snapshot = _open_project(mine_file).read_snapshot()
    if not snapshot.list_numbers(dataset):
        raise InputError(f"mine.empty_{dataset}", file=snapshot.name)
    if output.is_file() and snapshot.config.has_imported(load_file(output)):
        raise InputError("mine.export_over_import", file=str(output))
    write_file(output, writers[output.suffix.lower()](build_review(snapshot, dataset), terminal.translator))
    if not marked:
        terminal.print_notes(snapshot.describe_omitted_rows(dataset))
    terminal.report_written(output)


def _export_plan_inputs(project: ProjectFile, output: Path, terminal: Terminal) -> None:
    from minewater.report.plan_export import export_plan_inputs

    if output.suffix.lower() != ".zip":
        raise InputError("error.suffix", file=str(output), choices=[".zip"])
    write_file(output, export_plan_inputs(project, project.read_snapshot(), terminal.translator))
    terminal.report_written(output)


def exclude_samples(
    mine_file: Path,
    samples: list[str],
    *,
    reason: str = "",
    restore: Annotated[bool, Option("--restore")] = False,
    dataset: DatasetOption = "ledger",
    terminal: Group[Terminal],
) -> None:
    from minewater.project import edits

    def build_change(snapshot: ProjectSnapshot) -> Change:
        stored_names = {analysis.name for analysis in snapshot.analyses.values()}
        names = [name for text in samples for name in ([text] if text in stored_names else split_names([text]))]
        numbers = edits.find_numbers_by_name(snapshot, dataset, names or samples)
        return (
            edits.restore_analyses(snapshot, numbers) if restore else edits.exclude_analyses(snapshot, numbers, reason)
        )

    if restore and reason:
        reject_options(["reason"], "error.not_with", other="--restore")
    project = _open_project(mine_file)
    _print_change(project, project.apply_change(build_change), terminal)


def show_history(mine_file: Path, *, out: Group[Output]) -> None:
    from minewater.report.views.project import build_history_view

    out.write_view(build_history_view(_open_project(mine_file).read_history(), out.translator))


def undo_change(mine_file: Path, *, redo: Annotated[bool, Option("--redo")] = False, terminal: Group[Terminal]) -> None:
    project = _open_project(mine_file)
    last_undo = project.read_history().redo_entry
    if redo and last_undo is None:
        raise InputError("mine.nothing_to_redo")
    _print_change(project, project.undo_change(last_undo.version if redo and last_undo else None), terminal)


def _open_project(path: Path) -> ProjectFile:
    from minewater.project.store import ProjectFile

    if not is_project_file(path):
        raise InputError("mine.ending", file=str(path))
    return ProjectFile(path)


def _retrain_model(project: ProjectFile, previous_version: int) -> RetrainingResult:
    """Return the model of the current ledger, with the changes in its metrics since `previous_version`."""
    from minewater.jobs.ledger import retrain_model
    from minewater.project.training import ModelTrainer

    return retrain_model(ModelTrainer(project), project.read_snapshot(), since_version=previous_version)


def _print_change(project: ProjectFile, version: int | None, terminal: Terminal) -> None:
    """Print the change that created `version` (None if nothing changed) and its effect on the model."""
    from minewater.report.views.project import build_change_view

    entry = None if version is None else project.read_history().get_entry(version)
    retraining = _retrain_model(project, project.read_snapshot().version if version is None else version - 1)
    terminal.print_view(
        build_change_view(entry.description if entry else Finding("change.none"), retraining, terminal.translator)
    )
