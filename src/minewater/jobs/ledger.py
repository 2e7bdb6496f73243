"""Import spreadsheets into a project file, and retrain its model after a change."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import File, Upload, load_file
from minewater.identification.knowledge import load_knowledge
from minewater.identification.ledger import Ledger
from minewater.identification.model import train_model
from minewater.io.options import ReadOptions
from minewater.io.parsing.headings import resolve_column_key
from minewater.io.templates import ResolvedOptions, apply_template, merge_read_options, to_reusable_options
from minewater.jobs.identify import TrainingResult, collect_ledger_notes, wrap_loaded_model
from minewater.project import edits
from minewater.project.analysis import DatasetKind
from minewater.project.config import ProjectConfig
from minewater.project.config_edits import validate_references
from minewater.project.history import ModelMetrics, compute_model_metrics, describe_metric_changes
from minewater.project.imports import ImportPlan, plan_import
from minewater.project.label_edits import apply_hazard_list, apply_knowledge
from minewater.project.read_options import find_stored_options, read_with_corrections
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.project.training import ModelTrainer, ProjectModel, TrainFunction


@dataclass(frozen=True, eq=False)
class RetrainingResult:
    """The model after a change, or the `error` that prevented training, and the `metric_changes`."""

    trained_model: ProjectModel | None
    error: Finding | None
    metric_changes: tuple[Finding, ...]

    def require_model(self) -> ProjectModel:
        """Return the trained model, or raise the training error as an `InputError`."""
        if self.trained_model is None:
            assert self.error is not None
            raise InputError(self.error.code, **self.error.values)
        return self.trained_model

    @property
    def training(self) -> TrainingResult:
        trained = self.require_model()
        return (
            wrap_loaded_model(trained.model)
            if trained.ledger is None
            else TrainingResult(trained.model, collect_ledger_notes(trained.ledger))
        )


@dataclass(frozen=True, eq=False)
class ImportOutcome:
    """The `result` for one `file` of a batch: its applied plan, or the reason why it was not imported."""

    file: str
    result: ImportPlan | Finding


def retrain_model(
    trainer: ModelTrainer,
    snapshot: ProjectSnapshot,
    train: TrainFunction = train_model,
    since_version: int | None = None,
) -> RetrainingResult:
    """Train or load the model of `snapshot`, and compare its metrics with those at `since_version`.

    By default, the comparison is with the metrics before the last change.
    """
    trained = None
    training_error = None
    try:
        trained = trainer.get_model(snapshot, train)
    except InputError as error:
        training_error = error.finding
    metrics = compute_model_metrics(trained.model) if trained else ModelMetrics()
    history = trainer.project.read_history()
    entry = history.get_entry(snapshot.version)
    if entry and entry.metrics is None:
        trainer.save_metrics(snapshot, metrics)
    previous_metrics = history.get_metrics_before(snapshot.version if since_version is None else since_version + 1)
    return RetrainingResult(trained, training_error, tuple(describe_metric_changes(previous_metrics, metrics)))


def load_cached_training(project: ProjectFile, ledger: Ledger, method: str) -> TrainingResult | None:
    """Return the model cached in `project` for this `ledger` and `method`, or None."""
    model = ModelTrainer(project).load_cached_model(ledger, method)
    return None if model is None else TrainingResult(model, collect_ledger_notes(ledger))


def resolve_options(
    upload: Upload, dataset: DatasetKind, config: ProjectConfig, overrides: ReadOptions
) -> ResolvedOptions:
    """Return the options that `config` has stored for files like `upload`, with `overrides` taking precedence."""
    stored, notes = find_stored_options(upload, dataset, config)
    if overrides.sheet not in (None, stored.sheet):  # the stored options describe another sheet
        stored = to_reusable_options(stored) if stored.sheet else replace(stored, date=None, site=None)
    notes = tuple(note for note in notes if not (overrides.site and note.code == "reading.site_not_reused"))
    return ResolvedOptions(merge_read_options(stored, overrides), notes)


def import_each_file[T: File](files: Sequence[T], import_file: Callable[[T], ImportPlan]) -> list[ImportOutcome]:
    """Call `import_file`, which is one transaction, for each of `files`. An `InputError` affects only its own file."""
    outcomes = []
    for file in files:
        name = file.name if isinstance(file, Upload) else str(file)
        try:
            outcomes.append(ImportOutcome(name, import_file(file)))
        except InputError as error:
            outcomes.append(ImportOutcome(name, error.finding))
    return outcomes


def reject_duplicate_names(names: Iterable[str]) -> None:
    """Raise `InputError` if a batch repeats a file name, as the second file would be a new version of the first."""
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError("reading.duplicate_names", names=duplicates)


def import_spreadsheet(
    project: ProjectFile,
    file: File,
    dataset: DatasetKind = "ledger",
    read_options: ReadOptions | None = None,
    *,
    knowledge: File | None = None,
    hazardous: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
    keep_edits: bool | None = None,
    replace_conflicts: bool = False,
    template: File | None = None,
) -> ImportPlan:
    """Import `file` into `dataset`, creating the project file if it does not exist.

    If `keep_edits` is None, a cell that changed in both the project and the spreadsheet remains a merge conflict.
    A `template` file is used instead of the options stored in the project.
    """
    upload = load_file(file)
    config = project.read_snapshot().config if project.path.exists() else ProjectConfig()
    overrides = replace(read_options or ReadOptions(), extra=inputs)
    options, template_notes = (
        apply_template(template, upload, overrides) if template else resolve_options(upload, dataset, config, overrides)
    )
    samples = read_with_corrections(upload, options, template_notes)
    domain_knowledge = load_knowledge(knowledge, hazardous)
    keys = [resolve_column_key(name) for name in inputs]
    import_results = []

    def build_change(snapshot: ProjectSnapshot) -> Change:
        result = plan_import(snapshot, dataset, upload, options, samples, replace_conflicts)
        change = result.change
        snapshot = snapshot.with_change(change)
        if keep_edits is not None:
            resolution = edits.resolve_conflicts(snapshot, list(change.analyses), keep_edits)
            change = replace(change, analyses={**change.analyses, **resolution.analyses})
            code = "mine.edits_kept" if keep_edits else "mine.edits_replaced"
            notes = [make_finding(code, count=len(result.edit_conflicts))] if result.edit_conflicts else []
            result = replace(result, edit_conflicts=[], notes=(*result.notes, *notes))
        config = (
            apply_knowledge(snapshot, domain_knowledge)
            if knowledge
            else apply_hazard_list(snapshot, domain_knowledge.hazardous)
        )
        if missing_keys := [key for key in keys if key not in snapshot.get_samples(dataset).results]:
            raise InputError("error.input_absent", name=missing_keys[0], file=upload.name)
        change = replace(change, config=replace(config, inputs=tuple(dict.fromkeys([*config.inputs, *keys]))))
        if knowledge:
            updated = snapshot.with_change(change)
            validate_references(updated)
            # The knowledge file may have merged a misspelt label.
            unresolved = {misspelling.label for misspelling in updated.misspellings}
            resolved = [item.to_finding() for item in snapshot.misspellings if item.label not in unresolved]
            result = replace(result, notes=tuple(note for note in result.notes if note not in resolved))
        import_results.append(result)
        return change

    if not project.path.exists():
        with suppress(FileExistsError):  # a concurrent import created the file
            project.create_file(build_change)
            return import_results[-1]
    project.apply_change(build_change)
    return import_results[-1]
