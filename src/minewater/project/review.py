"""List, filter and sort the analyses of a dataset with their validation issues."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.chemistry.checks import find_duplicates, run_checks
from minewater.chemistry.ions import extract_major_ions
from minewater.chemistry.validation import find_validation_issues
from minewater.core.analytes import MAJOR_IONS
from minewater.identification.row_selection import RowSelection, select_training_rows
from minewater.io.parsing.normalization import make_label_key
from minewater.project.analysis import (
    METADATA_COLUMNS,
    UNREADABLE_PREFIX,
    Analysis,
    Cells,
    DatasetKind,
    list_columns,
    split_column,
)
from minewater.project.snapshot import ProjectSnapshot

# Most severe first.
ISSUE_KINDS = (
    "disputed",
    "misspelt_source",
    "conflicting",
    "repeated",
    "unreadable",
    "impossible",
    "incomplete",
    "false_zeros",
    "other_zeros",
    "charge_balance",
    "tds_ions",
    "tds_conductivity",
    "hardness",
    "dissolved",
    "unlabelled",
    "no_site",
    "bad_date",
    "gone",
    "rare_sources",
)
CLEARABLE_KINDS = ("unreadable", "impossible", "false_zeros", "other_zeros", "tds_ions", "hardness", "bad_date")
ACTIVE = "in_use"
EXCLUDED = "excluded"
DROPPED_LABEL = "dropped"
EDITED = "edited"
INVALID = "faulty"
VALID = "sound"


@dataclass(frozen=True, eq=False)
class DatasetReview:
    """The validation issues of a dataset. `issues` maps each active analysis to the columns of each kind of issue.

    `duplicates` maps an analysis to all those with the same results, including itself. `omitted_numbers` are the
    active ledger rows that the model is not trained on.
    """

    snapshot: ProjectSnapshot
    dataset: DatasetKind
    numbers: list[int]
    active_numbers: set[int]
    issues: dict[int, dict[str, tuple[str, ...]]]
    duplicates: dict[int, list[int]]
    omitted_numbers: set[int]

    @cached_property
    def columns(self) -> list[str]:
        required = {"id": "", "site": "", "date": ""} | ({"source": ""} if self.dataset == "ledger" else {})
        return list_columns([required, *(self.snapshot.analyses[number].cells for number in self.numbers)])

    @cached_property
    def issue_counts(self) -> dict[str, int]:
        """The number of rows with each kind of issue."""
        counts = Counter(kind for kinds in self.issues.values() for kind in kinds)
        return {kind: counts[kind] for kind in ISSUE_KINDS if counts[kind]}

    @cached_property
    def trained_sources(self) -> list[str]:
        """The sources of the ledger rows that the model is trained on."""
        numbers = self.active_numbers - self.omitted_numbers
        return sorted({self.snapshot.get_resolved_cells(number)["source"] for number in numbers})

    def get_state(self, number: int) -> str:
        if number in self.active_numbers:
            return ACTIVE
        return DROPPED_LABEL if self.snapshot.analyses[number].exclusion_reason is None else EXCLUDED

    def group_issues_by_column(self, number: int) -> dict[str, list[str]]:
        kinds_by_column = defaultdict(list)
        for kind, columns in self.issues.get(number, {}).items():
            for column in columns:
                kinds_by_column[column].append(kind)
        return kinds_by_column

    def find_clearable_cells(self, kind: str, numbers: list[int]) -> dict[int, tuple[str, ...]]:
        """Return the columns of each of `numbers` that have an issue of `kind`, if clearing them resolves it."""
        if kind not in CLEARABLE_KINDS:
            return {}
        return {number: self.issues[number][kind] for number in numbers if kind in self.issues.get(number, ())}

    def filter_rows(self, text: str = "", source: str = "", category: str = "") -> list[int]:
        """Return the numbers of the rows that contain every word of `text`. `category` is a state or an issue kind."""
        numbers = [number for number in self.numbers if self._matches_category(number, category)]
        if source:
            numbers = [number for number in numbers if source in self._get_source_names(number)]
        is_site_name = make_label_key(text) in self._numbers_by_site
        for word in map(make_label_key, [text] if is_site_name else text.split()):
            matches = self._search_word(word)
            numbers = [number for number in numbers if number in matches]
        if category in ("conflicting", "repeated"):
            numbers.sort(key=lambda number: self.duplicates[number])
        return numbers

    def _search_word(self, word: str) -> set[int]:
        """Return the rows of the site `word`, or else those that contain it. 排口1 does not match 排口10.

        Part of a number, as in 2024-0, matches only if no row has `word` with whole numbers.
        """
        if word in self._numbers_by_site:
            return self._numbers_by_site[word]
        texts = {number: text for number, text in self._search_texts.items() if word in text}
        pattern = re.compile(r"(?<!\d)" * word[:1].isdecimal() + re.escape(word) + r"(?!\d)" * word[-1:].isdecimal())
        return {number for number, text in texts.items() if pattern.search(text)} or set(texts)

    @cached_property
    def _numbers_by_site(self) -> dict[str, set[int]]:
        numbers: dict[str, set[int]] = {}
        for number in self.numbers:
            if site := make_label_key(self.snapshot.analyses[number].cells.get("site", "")):
                numbers.setdefault(site, set()).add(number)
        return numbers

    def _matches_category(self, number: int, category: str) -> bool:
        if category in ISSUE_KINDS:
            return category in self.issues.get(number, ())
        if category == EDITED:
            return bool(self.snapshot.analyses[number].edits)
        if category == INVALID:
            return number in self.issues
        if category == VALID:
            return number in self.active_numbers and number not in self.issues
        return category in ("", self.get_state(number))

    def _get_source_names(self, number: int) -> tuple[str, ...]:
        label = self.snapshot.analyses[number].cells.get("source", "")
        return (self.snapshot.canonical_labels.get(label, label), self.snapshot.source_by_label.get(label, label))

    @cached_property
    def _search_texts(self) -> dict[int, str]:
        texts = {}
        for number in self.numbers:
            analysis = self.snapshot.analyses[number]
            texts[number] = make_label_key(
                "|".join([*analysis.cells.values(), *self._get_source_names(number), analysis.exclusion_reason or ""])
            )
        return texts

    def sort_rows(self, numbers: list[int], column: str, descending: bool) -> list[int]:
        """Return `numbers` sorted by `column`, with blank and unreadable cells last in both directions."""
        cells = {number: self.snapshot.get_resolved_cells(number).get(column, "") for number in numbers}
        filled = [number for number in numbers if cells[number] and not cells[number].startswith(UNREADABLE_PREFIX)]
        filled.sort(key=lambda number: _get_sort_key(cells[number], column), reverse=descending)
        return filled + sorted(set(numbers) - set(filled))


def _get_sort_key(text: str, column: str) -> tuple[float, str]:
    if column in METADATA_COLUMNS:
        return (len(text) if column == "id" else 0, text)  # so that H9 comes before H10
    try:
        return (float(text.lstrip("<>") or 0), "")
    except ValueError:
        return (0, text)


def build_review(snapshot: ProjectSnapshot, dataset: DatasetKind) -> DatasetReview:
    active_numbers = snapshot.list_active_numbers(dataset)
    issues: dict[int, dict[str, tuple[str, ...]]] = defaultdict(dict)
    duplicates: dict[int, list[int]] = defaultdict(list)
    omitted_numbers = set()
    if active_numbers:
        samples = snapshot.get_samples(dataset)
        ions = extract_major_ions(samples)
        selection = select_training_rows(samples, ions, snapshot.config.inputs) if dataset == "ledger" else None
        repeats = selection.duplicates if selection else find_duplicates(samples, ions)
        for issue in find_validation_issues(samples, ions, run_checks(samples, ions, repeats), repeats):
            if dataset != "ledger" and "source" in issue.columns:
                continue
            for row in issue.rows.tolist():
                columns = _find_issue_columns(
                    snapshot.analyses[active_numbers[row]].cells, issue.columns, "zeros" in issue.kind
                )
                issues[active_numbers[row]][issue.kind] = (*issues[active_numbers[row]].get(issue.kind, ()), *columns)
        if selection:
            omitted_numbers = {active_numbers[row] for row in np.flatnonzero(~selection.selected_mask)}
            for row in np.flatnonzero(selection.omitted_by_reason["incomplete"]).tolist():
                issues[active_numbers[row]]["incomplete"] = _list_missing_ions(selection, row)
        copies = defaultdict(list)
        for number, first in zip(active_numbers, repeats.first_rows.tolist(), strict=True):
            copies[first].append(number)
        duplicates |= {number: numbers for numbers in copies.values() if len(numbers) > 1 for number in numbers}
    for number in active_numbers:
        if record_issues := _find_record_issues(snapshot.analyses[number]):
            issues[number] |= record_issues
    return DatasetReview(
        snapshot,
        dataset,
        snapshot.list_numbers(dataset),
        set(active_numbers),
        dict(issues),
        duplicates,
        omitted_numbers,
    )


def _list_missing_ions(selection: RowSelection, row: int) -> tuple[str, ...]:
    ions = tuple(ion for ion, is_missing in zip(MAJOR_IONS, selection.missing_ions[row], strict=True) if is_missing)
    return (*ions, "Na", "K") if "Na+K" in ions else ions


def _find_issue_columns(cells: Cells, keys: tuple[str, ...], only_zeros: bool) -> list[str]:
    columns = [
        column for column in cells if split_column(column)[0] in keys and (cells[column] == "0" or not only_zeros)
    ]
    return columns or list(keys[:1])


def _find_record_issues(analysis: Analysis) -> dict[str, tuple[str, ...]]:
    """Return the columns of each kind of issue that is not a chemistry check."""
    cells = analysis.cells
    unreadable = [column for column, text in cells.items() if text[0] == UNREADABLE_PREFIX]
    issues = {
        "disputed": analysis.conflicting_columns,
        "unreadable": tuple(column for column in unreadable if column not in METADATA_COLUMNS),
        "bad_date": ("date",) if "date" in unreadable else (),
    }
    if analysis.dataset == "ledger" and analysis.is_removed_from_source:
        issues["gone"] = ("id",)
    if analysis.dataset == "ledger" and "source" not in cells:
        issues["unlabelled"] = ("source",)
    if analysis.dataset == "monitoring" and "site" not in cells:
        issues["no_site"] = ("site",)
    return {kind: columns for kind, columns in issues.items() if columns}
