"""The immutable state of a project at one version, and its conversion to samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from minewater.core.arrays import STRING_DTYPE
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding, InputError, make_finding
from minewater.identification.labels import HazardFlags
from minewater.io.parsing.misspellings import Misspelling, find_misspellings
from minewater.io.parsing.normalization import make_label_key, standardize_labels
from minewater.project.analysis import UNREADABLE_PREFIX, Analysis, Cells, DatasetKind, build_samples
from minewater.project.config import DROPPED, Attachment, ProjectConfig
from minewater.project.matching import get_date
from minewater.samples.table import Results, Samples


@dataclass(frozen=True, eq=False)
class Change:
    """An atomic change to a project. `files` has the content of any new attachments."""

    description: Finding
    analyses: Mapping[int, Analysis] = field(default_factory=dict)
    config: ProjectConfig | None = None
    files: tuple[bytes, ...] = ()


@dataclass(frozen=True, eq=False)
class ProjectSnapshot:
    """The project after change `version`. `revision` is unique across all states of all projects.

    `analyses` is keyed by record number, and `next_number` has never been used. `modified_versions` has the version
    that last wrote each record.
    """

    name: str
    version: int = 0
    revision: str = ""
    analyses: Mapping[int, Analysis] = field(default_factory=dict)
    config: ProjectConfig = field(default_factory=ProjectConfig)
    next_number: int = 1
    modified_versions: Mapping[int, int] = field(default_factory=dict)

    def get_analysis(self, number: int) -> Analysis:
        if number not in self.analyses:
            raise InputError("mine.no_analysis")
        return self.analyses[number]

    def list_numbers(self, dataset: DatasetKind) -> list[int]:
        """Return the record numbers of all analyses in `dataset`."""
        return [number for number, analysis in self.analyses.items() if analysis.dataset == dataset]

    def list_active_numbers(self, dataset: DatasetKind) -> list[int]:
        """Return the numbers of the analyses that are not excluded and, in the ledger, whose label is not dropped."""
        numbers = [number for number in self.list_numbers(dataset) if self.analyses[number].exclusion_reason is None]
        if dataset != "ledger":
            return numbers
        dropped = {label for label, source in self.source_by_label.items() if label and source == DROPPED}
        return [number for number in numbers if self.analyses[number].cells.get("source") not in dropped]

    @cached_property
    def canonical_labels(self) -> dict[str, str]:
        """The most frequent spelling of each ledger label."""
        labels = [self.analyses[number].cells.get("source", "") for number in self.list_numbers("ledger")]
        return dict(zip(labels, standardize_labels(np.array(labels, STRING_DTYPE))[0].tolist(), strict=True))

    @cached_property
    def source_by_label(self) -> dict[str, str]:
        return {label: self.config.resolve_label(canonical) for label, canonical in self.canonical_labels.items()}

    @cached_property
    def labels_by_source(self) -> dict[str, list[str]]:
        return self.config.group_labels(self.canonical_labels.values())

    @property
    def sources(self) -> list[str]:
        return sorted(self.labels_by_source.keys() - {DROPPED})

    @cached_property
    def misspellings(self) -> list[Misspelling]:
        """The sources of the active ledger rows that are probably misspellings of another source."""
        labels = (self.analyses[number].cells.get("source", "") for number in self.list_active_numbers("ledger"))
        return find_misspellings(self.source_by_label[label] for label in labels)

    @cached_property
    def hazard_flags(self) -> HazardFlags:
        return self.build_hazard_flags(self.labels_by_source)

    def build_hazard_flags(self, labels_by_source: Mapping[str, Sequence[str]]) -> HazardFlags:
        """Return the flags of the sources. A misspelling of a hazardous source is hazardous, unless overridden."""
        return self.config.build_hazard_flags(labels_by_source).with_misspellings(
            misspelling
            for misspelling in self.misspellings
            if misspelling.label in labels_by_source
            and make_label_key(misspelling.label) not in self.config.hazard_overrides
        )

    @property
    def saved_model(self) -> Attachment | None:
        """The saved model, which is used only while the project has no ledger."""
        return None if self.list_numbers("ledger") else self.config.model

    def get_resolved_cells(self, number: int) -> Cells:
        """Return the cells of analysis `number`, with its label replaced by the merged source name."""
        analysis = self.analyses[number]
        if analysis.dataset != "ledger" or "source" not in analysis.cells:
            return analysis.cells
        return analysis.cells | {"source": self.source_by_label[analysis.cells["source"]]}

    def select_samples(self, numbers: Sequence[int]) -> Samples:
        """Return the analyses with the record `numbers` as `Samples`."""
        analyses = [self.analyses[number] for number in numbers]
        samples = build_samples(
            list(map(self.get_resolved_cells, numbers)), self.name, [analysis.address for analysis in analyses]
        )
        unrecognized_cells = list(map(self.get_unrecognized_cells, analyses))
        unrecognized_columns = {
            heading: np.array([cells.get(heading, "") for cells in unrecognized_cells], STRING_DTYPE)
            for heading in dict.fromkeys(heading for cells in unrecognized_cells for heading in cells)
        }
        notes = (
            [make_finding("read.not_understood", headings=list(unrecognized_columns))] if unrecognized_columns else []
        )
        entry_order = np.array([self.entry_order[number] for number in numbers]).reshape(-1, 2)
        samples = replace(
            samples, unread_columns=unrecognized_columns, entry_order=entry_order, notes=(*samples.notes, *notes)
        )
        spreadsheets = {analysis.spreadsheet for analysis in analyses}
        if any(sheet.simulated for number, sheet in self.config.spreadsheets.items() if number in spreadsheets):
            return replace(samples, notes=(make_finding(SIMULATED_DATA_CODE), *samples.notes))
        return samples

    def get_unrecognized_cells(self, analysis: Analysis) -> Cells:
        """Return the cells of `analysis` under unrecognised headings."""
        if analysis.unrecognized_cells is not None or analysis.spreadsheet is None:
            return analysis.unrecognized_cells or {}
        return dict.fromkeys(self.config.spreadsheets[analysis.spreadsheet].unrecognized_headings, UNREADABLE_PREFIX)

    @cached_property
    def entry_order(self) -> dict[int, tuple[int, int]]:
        """The (table, index) pair of each analysis, as in `Samples.entry_order`.

        Consecutive analyses from one spreadsheet form one table, in that spreadsheet's current order. The ledger is not
        stored chronologically, so it forms the first table, sorted by date.
        """
        ledger = sorted(self.list_numbers("ledger"), key=lambda number: get_date(self.analyses[number].cells))
        tables = [ledger]
        for dataset in ("monitoring", "quality"):
            for _, numbers in groupby(self.list_numbers(dataset), self._get_table_key):
                tables.append(sorted(numbers, key=self._get_position))
        return {number: (table, index) for table, numbers in enumerate(tables) for index, number in enumerate(numbers)}

    def _get_table_key(self, number: int) -> object:
        analysis = self.analyses[number]
        if analysis.spreadsheet is None:
            return number
        sheet_name, _, _ = analysis.address.rpartition("#")
        return analysis.spreadsheet, sheet_name, analysis.is_removed_from_source

    def _get_position(self, number: int) -> tuple[int, str]:
        """Return a sort key for the row number or column letter, which is empty for a removed analysis."""
        analysis = self.analyses[number]
        position = "" if analysis.is_removed_from_source else analysis.address.rpartition("#")[2]
        return len(position), position

    @cached_property
    def _samples_cache(self) -> dict[DatasetKind, Samples]:
        return {}

    def get_samples(self, dataset: DatasetKind) -> Samples:
        """Return the active analyses of `dataset`, with notes on the omitted ones.

        Raise `InputError` if there are none.
        """
        if dataset not in self._samples_cache:
            active_numbers = self.list_active_numbers(dataset)
            if not active_numbers:
                raise InputError(f"mine.empty_{dataset}", file=self.name)
            samples = self.select_samples(active_numbers)
            self._samples_cache[dataset] = replace(
                samples, notes=(*samples.notes, *self.describe_omitted_rows(dataset))
            )
        return self._samples_cache[dataset]

    def get_results(self, dataset: DatasetKind) -> Mapping[str, Results]:
        """Return the results of `dataset` by analyte, or an empty mapping if it has no active analysis."""
        return self.get_samples(dataset).results if self.list_active_numbers(dataset) else {}

    def describe_omitted_rows(self, dataset: DatasetKind, numbers: Sequence[int] | None = None) -> list[Finding]:
        """Return notes on the inactive analyses of `dataset`, or on those among `numbers`."""
        numbers = self.list_numbers(dataset) if numbers is None else numbers
        active_numbers = set(self.list_active_numbers(dataset))
        omitted = [self.analyses[number] for number in numbers if number not in active_numbers]
        excluded = [analysis.name for analysis in omitted if analysis.exclusion_reason is not None]
        dropped = Counter(analysis.cells["source"] for analysis in omitted if analysis.exclusion_reason is None)
        notes = []
        if excluded:
            notes.append(make_finding("mine.excluded_rows", count=len(excluded), samples=excluded))
        if dropped:
            notes.append(make_finding("mine.dropped_rows", count=dropped.total(), sources=sorted(dropped)))
        return notes

    def with_change(self, change: Change) -> ProjectSnapshot:
        """Return the snapshot that `change` would produce, without writing it."""
        analyses = {**self.analyses, **change.analyses}
        next_number = max(self.next_number, 1 + max(analyses, default=0))
        return ProjectSnapshot(self.name, self.version, "", analyses, change.config or self.config, next_number)
