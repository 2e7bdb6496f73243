"""Resolve paths, mine files and options into the inputs of a job, for the API, the command line and the web app.

The command line imports this module to print its help, so NumPy and the layers below are imported on first use.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError
from minewater.core.storage import File, Upload, is_project_file, load_file

if TYPE_CHECKING:
    import pandas as pd

    from minewater.core.arrays import Mask
    from minewater.identification.ledger import Ledger
    from minewater.io.options import ReadOptions
    from minewater.io.parse_report import SheetRoles
    from minewater.jobs.describe import Description
    from minewater.jobs.identify import TrainingResult
    from minewater.monitoring.baseline_windows import BaselinePeriod
    from minewater.project.snapshot import ProjectSnapshot
    from minewater.project.store import ProjectFile
    from minewater.samples.table import Samples

FORMAT_BY_SUFFIX = {"": "table", ".txt": "table", ".csv": "csv", ".json": "json"}
FORMAT_BY_SUFFIX |= {".xlsx": "xlsx", ".html": "html", ".docx": "docx"}
_FIRST_DATA_LINE = 2  # line number of a DataFrame's first row, when it is read as a file
_YEAR_RANGE = re.compile(r"(\d{4})年?(?:(?:[-–—~至到]+|\.\.)(\d{4})年?)?")


@dataclass(frozen=True, eq=False)
class InMemoryTable:
    """A table passed in place of a path. Messages refer to it by `name`."""

    name: str
    table: pd.DataFrame | Samples


type TableSource = Path | InMemoryTable


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A file and the options that it is read with."""

    upload: Upload = field(repr=False)
    options: ReadOptions

    def read_cell_roles(self) -> list[SheetRoles]:
        from minewater.io.reader import read_cell_roles

        return read_cell_roles(self.upload, self.options)

    def export_template(self) -> bytes:
        """Return the options as the content of a template file."""
        from minewater.io.templates import create_template, serialize_template

        return serialize_template(create_template(self.upload, self.options))


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Related options. The field names are also the names of the command-line options."""

    def list_provided(self, exclude: Collection[str] = ()) -> list[str]:
        """Return the names of the options that differ from their defaults."""
        provided = [option.name for option in fields(self) if getattr(self, option.name) != option.default]
        return [name for name in provided if name not in exclude]


@dataclass(frozen=True, kw_only=True)
class TableOptions(OptionGroup):
    """How a table is parsed. Each entry of `column` has the form HEADING=MEANING.

    `template`, `default_date` and `default_site` describe one file, so they do not apply to a ledger read with it.
    """

    sheet: str | None = None
    encoding: str | None = None
    column: list[str] | None = None
    id_column: str | None = None
    source_column: str | None = None
    site_column: str | None = None
    date_column: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    default_date: str | None = None
    default_site: str | None = None
    template: Path | None = None

    def to_read_options(self, extra: Sequence[str] = ()) -> ReadOptions:
        """Return the reader's options. `extra` names numeric columns to read that are not analytes."""
        from minewater.io.options import ReadOptions

        if malformed := [entry for entry in self.column or () if "=" not in entry]:
            raise InputError("error.column_option", given=malformed[0])
        pairs = [entry.rsplit("=", 1) for entry in self.column or ()]
        roles = {"id": self.id_column, "source": self.source_column, "site": self.site_column, "date": self.date_column}
        pairs += [[heading, role] for role, heading in roles.items() if heading]
        meanings: dict[str, str] = {}
        for heading, meaning in pairs:
            previous = meanings.setdefault(heading.strip(), meaning.strip())
            if previous != meaning.strip():
                raise InputError("error.two_meanings", heading=heading, first=previous, second=meaning)
        date = parse_default_date(self.default_date or "", self.date_order)
        site = (self.default_site or "").strip() or None
        return ReadOptions(self.sheet, self.encoding, meanings, extra, self.decimal, self.date_order, date, site)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(OptionGroup):
    """How a model is trained on a ledger."""

    inputs: list[str] | None = None
    knowledge: Path | None = None
    hazardous: list[str] | None = None
    no_hazardous: bool = False
    no_place: bool = False
    seed: int = 0

    @property
    def hazardous_sources(self) -> list[str] | None:
        """The sources to flag as hazardous, or None to infer the flags from the source names."""
        if self.no_hazardous and self.hazardous:
            raise InputError("error.hazardous_and_none", sources=self.hazardous)
        return [] if self.no_hazardous else self.hazardous or None


@dataclass(frozen=True, kw_only=True)
class ModelOptions(OptionGroup):
    """The ledger to train on, or the saved model to load."""

    ledger: TableSource | None = None
    model: File | None = None
    ledger_sheet: str | None = None
    method: Literal["default", "paper"] | None = None


@dataclass(frozen=True, kw_only=True)
class FilterOptions(OptionGroup):
    """The mine and the years that a description is restricted to."""

    mine: str | None = None
    years: str | None = None


@dataclass(frozen=True, eq=False)
class InputLoader:
    """Loads the inputs of one command or API call. Each mine file is opened once, so all inputs share one snapshot."""

    table_options: TableOptions = field(default_factory=TableOptions)
    training_options: TrainingOptions = field(default_factory=TrainingOptions)
    model_options: ModelOptions = field(default_factory=ModelOptions)
    _projects: dict[Path, tuple[ProjectFile, ProjectSnapshot]] = field(default_factory=dict, init=False)

    def load_samples(self, file: TableSource, extra: Sequence[str] = (), ledger: Ledger | None = None) -> Samples:
        """Return the samples of a table, or the ledger of a mine file.

        Each heading named in the table options must occur in `file` or in the `ledger` that was read with it.
        """
        return self.load_samples_and_source(file, extra, ledger)[0]

    def load_samples_and_source(
        self, file: TableSource, extra: Sequence[str] = (), ledger: Ledger | None = None
    ) -> tuple[Samples, SourceFile | None]:
        """As `load_samples`, and also return the file that was parsed: None for a mine file or an in-memory table."""
        from minewater.io.templates import apply_template, report_unapplied_positions

        if snapshot := self._load_data_snapshot(file):
            return snapshot.get_samples("ledger"), None
        options = self.table_options.to_read_options(extra)
        table = load_file(file) if isinstance(file, Path) else file
        notes: tuple[Finding, ...] = ()
        if self.table_options.template:
            options, notes = apply_template(self.table_options.template, _to_upload(table, options), options)
        samples = _read_table(table, options)
        options.validate_overrides(samples.columns + (ledger.samples.columns if ledger else ()), file.name)
        source = SourceFile(table, options) if isinstance(table, Upload) else None
        if source:
            notes += tuple(report_unapplied_positions(source.upload, options))
        return replace(samples, notes=(*samples.notes, *notes)) if notes else samples, source

    def load_quality_samples(self, file: TableSource, extra: Sequence[str] = ()) -> Samples:
        """Return the samples of a table, or a mine file's quality dataset (its ledger if that is empty)."""
        if snapshot := self._load_data_snapshot(file):
            return snapshot.get_samples("quality" if snapshot.list_numbers("quality") else "ledger")
        return self.load_samples(file, extra)

    def load_standards(
        self, file: TableSource, standards: Sequence[File], language: str = "en"
    ) -> tuple[list[File], tuple[str, ...]]:
        """Return `standards` plus the permits of a mine file, and its selected uses or the default for `language`."""
        from minewater.quality.standard import get_default_uses
        from minewater.reuse.standard_names import normalize_standard_choice

        standards = [key for choice in standards for key in normalize_standard_choice(choice)]
        if not (opened := self._open_project(file)):
            return list(standards), get_default_uses(language)
        project, snapshot = opened
        uses = get_default_uses(language) if snapshot.config.uses is None else snapshot.config.uses
        return [*standards, *map(project.read_attachment, snapshot.config.permits)], uses

    def describe_samples(self, file: TableSource, filters: FilterOptions) -> Description:
        """Return the description of the samples in `file` that pass `filters`."""
        from minewater.jobs.describe import describe_samples

        years = None if filters.years is None else _parse_year_range(filters.years)
        samples, knowledge = self.load_samples(file), self.training_options.knowledge
        return describe_samples(samples, knowledge, filters.mine, years, self._load_snapshot(file))

    def load_ledger(self, file: TableSource, is_only_table: bool = True, allow_single_samples: bool = False) -> Ledger:
        """Return `file` prepared for training. Unless `is_only_table`, the table options may refer to another file."""
        from minewater.jobs.identify import open_ledger

        options = self.training_options
        inputs = split_names(options.inputs)
        if snapshot := self._load_data_snapshot(file) if is_only_table else self._load_snapshot(file):
            from minewater.identification.knowledge import load_knowledge
            from minewater.project.training import build_ledger

            knowledge = load_knowledge(options.knowledge, options.hazardous_sources)
            return build_ledger(snapshot, inputs, knowledge, not options.no_place)
        if is_only_table:
            samples = self.load_samples(file, inputs)
        else:
            table_options = replace(
                self.table_options, sheet=self.model_options.ledger_sheet, default_date=None, default_site=None
            )
            samples = _read_table(file, table_options.to_read_options(inputs))
        if options.no_place:
            samples = samples.without_place()
        return open_ledger(samples, inputs, options.knowledge, options.hazardous_sources, allow_single_samples)

    def load_model_ledger(self, allow_single_samples: bool = False) -> Ledger | None:
        """Return the ledger named by the model options, or None if they name none."""
        options = self.model_options
        if options.ledger is None:
            return None
        if options.model:
            raise InputError("error.ledger_or_model")
        if options.ledger_sheet and is_project_file(options.ledger):
            reject_options(["ledger_sheet"], "mine.read_already")
        return self.load_ledger(options.ledger, is_only_table=False, allow_single_samples=allow_single_samples)

    def load_saved_model(self) -> TrainingResult:
        """Return the model named by the model options. Options that only affect training are rejected."""
        from minewater.identification.model import load_model
        from minewater.jobs.identify import wrap_loaded_model

        if self.model_options.model is None:
            raise InputError("error.ledger_or_model")
        options = self.training_options
        unused_options = self.model_options.list_provided(exclude=["model"])
        unused_options += options.list_provided(exclude=["hazardous", "no_hazardous", "no_place"])
        reject_options(unused_options, "error.model_is_fixed")
        model = load_model(self.model_options.model)
        return wrap_loaded_model(model.without_place() if options.no_place else model, options.hazardous_sources)

    def resolve_method(self, ledger_file: TableSource | None) -> str:
        """Return the training method: the option if provided, else that of a mine file, else "default"."""
        if self.model_options.method:
            return self.model_options.method
        snapshot = self._load_snapshot(ledger_file)
        return snapshot.config.method if snapshot else "default"

    def train_model(self, ledger: Ledger, ledger_file: TableSource | None) -> TrainingResult:
        """Return a model trained on `ledger`. A mine file's cached model is reused unless a seed is provided."""
        from minewater.jobs.identify import train_from_ledger

        options = self.training_options
        method = self.resolve_method(ledger_file)
        training = None
        if "seed" not in options.list_provided() and (opened := self._open_project(ledger_file)):
            from minewater.jobs.ledger import load_cached_training

            training = load_cached_training(opened[0], ledger, method)
        training = training or train_from_ledger(ledger, method, options.seed)
        return replace(training, model=training.model.without_place()) if options.no_place else training

    def load_samples_and_model(
        self, file: TableSource, allow_single_samples: bool = False
    ) -> tuple[Samples, TrainingResult]:
        """Return the samples of `file`, read with the model's input columns, and the model."""
        if ledger := self.load_model_ledger(allow_single_samples):
            return self.load_samples(file, ledger.inputs, ledger), self.train_model(ledger, self.model_options.ledger)
        training = self.load_saved_model()
        return self.load_samples(file, training.model.rules.inputs), training

    def prepare_watch(
        self, file: TableSource, site: str | None, baselines: Sequence[str] | None
    ) -> tuple[Samples, TrainingResult, list[BaselinePeriod]]:
        """Return the samples, model and baseline periods for change detection.

        A mine file supplies its monitored samples. A table is preceded by its sites' history in the ledger's mine file.
        """
        if snapshot := self._load_data_snapshot(file):
            from minewater.project.monitored_sites import select_monitored_samples

            samples = select_monitored_samples(snapshot)
            if samples is None:
                raise InputError("mine.empty_monitoring", file=file.name)
            ledger = self.load_model_ledger()
            training = self.train_model(ledger, self.model_options.ledger) if ledger else self.load_saved_model()
            samples = select_site(samples, site)
        else:
            samples, training = self.load_samples_and_model(file)
            snapshot = self._load_snapshot(self.model_options.ledger)
            samples, _ = _add_site_history(select_site(samples, site), None, snapshot)
        samples, periods = resolve_baselines(samples, snapshot, [_parse_period(text) for text in baselines or ()])
        return samples, training, periods

    def prepare_mix(
        self, file: TableSource, site: str | None, ids: Sequence[str] | None
    ) -> tuple[Samples, TrainingResult, Mask | None, list[BaselinePeriod]]:
        """Return the samples, model, selection mask and baseline periods for mixing. See `select_with_history`."""
        from minewater.mixing.tracers import reject_unmixable

        reject_unmixable(split_names(self.training_options.inputs))
        samples, training = self.load_samples_and_model(file, allow_single_samples=True)
        samples, selected_mask, periods = self.select_with_history(samples, site, ids)
        return samples, training, selected_mask, periods

    def select_with_history(
        self, samples: Samples, site: str | None, ids: Sequence[str] | None
    ) -> tuple[Samples, Mask | None, list[BaselinePeriod]]:
        """Return the samples of `site` after their history in the ledger's mine file, a mask, and baseline periods.

        The mask selects the requested rows, and is None if all rows are requested.
        """
        samples = select_site(samples, site, ids)
        snapshot = self._load_snapshot(self.model_options.ledger)
        samples, selected_mask = _add_site_history(samples, build_selection_mask(samples, ids), snapshot)
        samples, periods = resolve_baselines(samples, snapshot)
        return samples, selected_mask, periods

    def load_response_actions(self) -> Upload | None:
        """Return the file of response actions attached to the ledger's mine file, if any."""
        opened = self._open_project(self.model_options.ledger)
        return load_response_actions(*opened) if opened else None

    def open_data_project(self, file: TableSource) -> tuple[ProjectFile, ProjectSnapshot] | None:
        """Return the mine file whose data is read, and its snapshot, or None if `file` is not a mine file."""
        return self._open_project(file) if self._load_data_snapshot(file) else None

    def _open_project(self, file: TableSource | None) -> tuple[ProjectFile, ProjectSnapshot] | None:
        """Return the open mine file and its snapshot, or None if `file` is not a mine file."""
        if not isinstance(file, Path) or not is_project_file(file):
            return None
        if file.absolute() not in self._projects:
            from minewater.project.store import ProjectFile

            project = ProjectFile(file)
            self._projects[file.absolute()] = project, project.read_snapshot()
        return self._projects[file.absolute()]

    def _load_snapshot(self, file: TableSource | None) -> ProjectSnapshot | None:
        opened = self._open_project(file)
        return opened[1] if opened else None

    def _load_data_snapshot(self, file: TableSource) -> ProjectSnapshot | None:
        """As `_load_snapshot`, but reject the table options, which have no effect on a mine file."""
        if is_project_file(file):
            reject_options(self.table_options.list_provided(), "mine.read_already")
        return self._load_snapshot(file)


def load_watch_inputs(
    snapshot: ProjectSnapshot, site: str | None = None
) -> tuple[Samples, list[BaselinePeriod]] | None:
    """Return a project's monitored samples at `site` (None for all sites) and their baseline periods, if it has any."""
    from minewater.project.monitored_sites import select_monitored_samples

    samples = select_monitored_samples(snapshot)
    return None if samples is None else resolve_baselines(select_site(samples, site), snapshot)


def load_response_actions(project: ProjectFile, snapshot: ProjectSnapshot) -> Upload | None:
    """Return the project's own file of response actions, if it has one."""
    return project.read_attachment(snapshot.config.response_actions) if snapshot.config.response_actions else None


def resolve_baselines(
    samples: Samples, snapshot: ProjectSnapshot | None, overrides: Sequence[BaselinePeriod] = ()
) -> tuple[Samples, list[BaselinePeriod]]:
    """Return `samples` with notes on unusable baselines, and `overrides` plus the stored periods of other sites."""
    if snapshot is None or any(not period.site for period in overrides):
        return samples, list(overrides)
    from minewater.io.parsing.normalization import make_label_key
    from minewater.project.monitored_sites import find_baseline_periods

    stored_periods, notes = find_baseline_periods(samples, snapshot)
    overridden_sites = {make_label_key(period.site) for period in overrides}
    periods = [
        *overrides,
        *(period for period in stored_periods if make_label_key(period.site) not in overridden_sites),
    ]
    return replace(samples, notes=(*samples.notes, *notes)), periods


def _add_site_history(
    samples: Samples, mask: Mask | None, snapshot: ProjectSnapshot | None
) -> tuple[Samples, Mask | None]:
    """Return `samples` after the stored samples of their sites, and `mask` extended to exclude the stored ones."""
    if snapshot is None or not snapshot.list_numbers("monitoring"):
        return samples, mask
    from minewater.project.monitored_sites import add_site_history

    combined, is_new = add_site_history(samples, snapshot)
    if is_new is None:
        return combined, mask
    if mask is not None:
        is_new[-len(samples) :] = mask
    return combined, is_new


def _to_upload(table: Upload | InMemoryTable, options: ReadOptions) -> Upload:
    """Return `table` as a file, which a template can be matched against."""
    if isinstance(table, Upload):
        return table
    from minewater.io.dataframes import to_csv_upload
    from minewater.samples.table import Samples

    if isinstance(table.table, Samples):
        raise InputError("python.read_already", name="data", options=["template"])
    return to_csv_upload(table.table, options, table.name)


def _read_table(file: TableSource | Upload, options: ReadOptions) -> Samples:
    """Return the samples of `file`. A DataFrame's rows that have no id are named by its index."""
    from minewater.io.reader import read_dataframe, read_file
    from minewater.samples.table import Samples

    if isinstance(file, Path | Upload):
        return read_file(file, options)
    if isinstance(frame := file.table, Samples):
        return frame
    from minewater.io.dataframes import to_text_array

    samples = read_dataframe(frame, replace(options, encoding=None), file.name)  # the encoding is the other table's
    row_by_default_id = {f"#{row + _FIRST_DATA_LINE}": row for row in range(len(frame))}
    ids = samples.ids.tolist()
    has_id_column = any(column.meaning == "id" for column in samples.columns)
    if has_id_column or frame.columns.nlevels > 1 or not set(ids) <= set(row_by_default_id):
        return samples
    return replace(samples, ids=to_text_array(frame.index)[[row_by_default_id[name] for name in ids]])


def build_selection_mask(samples: Samples, ids: Sequence[str] | None) -> Mask | None:
    """Return a mask of the samples with these `ids`, or None if `ids` is empty. An id may include stage and round."""
    import numpy as np

    if not ids:
        return None
    qualified_ids = samples.qualified_ids
    if missing := [name for name in ids if not ((samples.ids == name) | (qualified_ids == name)).any()]:
        raise InputError("error.no_sample", name=missing[0], samples=qualified_ids[:MAX_LISTED_ITEMS].tolist())
    return np.isin(samples.ids, ids) | np.isin(qualified_ids, ids)


def select_samples(samples: Samples, ids: Sequence[str] | None) -> Samples:
    """Return the samples with these `ids`, or all if `ids` is empty."""
    mask = build_selection_mask(samples, ids)
    return samples if mask is None else samples[mask]


def select_site(samples: Samples, site: str | None, ids: Sequence[str] | None = None) -> Samples:
    """Return the samples of `site`, or all if it is None."""
    from minewater.monitoring.sites import select_site

    return samples if site is None else select_site(samples, site, ids or ())


def reject_options(names: Iterable[str], code: str, **values: object) -> None:
    """Raise `InputError(code)` if there are any `names`. Each adapter spells the `options` value in its own syntax."""
    if names := list(names):
        raise InputError(code, options=names, **values)


def infer_output_format(path: Path) -> str:
    """Return the output format that the suffix of `path` implies."""
    if path.suffix.lower() not in FORMAT_BY_SUFFIX:
        raise InputError("error.suffix", file=str(path), choices=list(filter(None, FORMAT_BY_SUFFIX)))
    return FORMAT_BY_SUFFIX[path.suffix.lower()]


def split_names(texts: Sequence[str] | None) -> list[str]:
    """Split comma-separated lists of names. A comma within a chemical name, as in 1,2-dichloroethane, is kept."""
    return [name.strip() for text in texts or () for name in re.split(r",(?![\d,]+-)|[，、]", text) if name.strip()]


def parse_default_date(text: str, order: Literal["dmy", "mdy", "ymd"] | None = None) -> str | None:
    """Return the date in `text` in ISO format, or None if `text` is blank. An ambiguous date is rejected."""
    if not text.strip():
        return None
    from minewater.io.parsing.dates import parse_single_date

    return str(parse_single_date(text, order)).replace("T", " ")


def _parse_period(text: str) -> BaselinePeriod:
    """Parse SITE=START..END, with ASCII or Chinese punctuation."""
    from minewater.monitoring.baseline_windows import BaselinePeriod

    site, _, interval = text.replace("＝", "=").rpartition("=")
    bounds = re.split(r"\.\.+|。。|[~～至到…]+", interval)
    if len(bounds) != 2:
        raise InputError("error.period_form", given=text)
    return BaselinePeriod(bounds[0].strip(), bounds[1].strip(), site.strip())


def _parse_year_range(text: str) -> tuple[int, int]:
    """Return the first and last year of "2015-2020" or "2018", with ASCII or Chinese punctuation."""
    match = _YEAR_RANGE.fullmatch(unicodedata.normalize("NFKC", text).replace(" ", ""))
    if match is None or int(match[2] or match[1]) < int(match[1]):
        raise InputError("describe.years_form", given=text)
    return int(match[1]), int(match[2] or match[1])
