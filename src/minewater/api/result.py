"""The `Result` that the API functions return, and the table preview in its repr."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from minewater.core.arguments import validate_choice, validate_path
from minewater.core.diagnostics import LANGUAGES, SIMULATED_DATA_CODE, Finding, InputError, Translator, to_printable
from minewater.core.storage import UTF8_BOM, open_atomic_writer
from minewater.identification.model import SourceModel
from minewater.jobs.check import CheckResult
from minewater.jobs.describe import Description
from minewater.jobs.grade import Grading
from minewater.jobs.identify import Identification
from minewater.jobs.inputs import infer_output_format
from minewater.jobs.mix import MixingResult
from minewater.jobs.score import ScorePrediction
from minewater.jobs.watch import MonitoringResult
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.report.blocks import Sheet, View
from minewater.report.documents import DOCUMENT_FORMATS, write_view
from minewater.report.views.model import format_model_accuracy
from minewater.samples.table import Samples

MAX_PREVIEW_ROWS = 5
MAX_PREVIEW_SOURCES = 10
MAX_PREVIEW_WARNINGS = 3
LINE_WIDTH = 120
CELL_WIDTH = 40
EMPTY_CELL = "–"
_UNPARSED_INPUT_CODES = ("read.not_understood", "read.unreadable", "read.ambiguous_numbers", "read.unexplained")


class Result[Details]:
    """The result of a function such as `identify`, `grade` or `evaluate`. The figure functions accept it.

    Attributes
    ----------
    notes : tuple of Finding
        Assumptions, omitted data and cells that could not be parsed.
    warnings : tuple of Finding
        From `check`, validation issues, most severe first. From `watch` and `mix`, data errors that may mask an alarm.
        From `plan`, unmet demand, scaling and unverified limits.
    messages : list of str
        The warnings and notes in the language of `lang`. A `Finding` by itself prints in English.
    tables : tuple of str
        The table names that `to_frame` accepts.
    details : object
        The unrounded result of the job. After `identify`, `details.verdicts[row]` and
        `details.explanation(row)` match the output of `SourceClassifier.verdicts` and `SourceClassifier.explain`.

    Examples
    --------
    >>> import minewater as mw
    >>> result = mw.check(mw.simulated_samples("inrush"))
    >>> print(result.notes[0].code)
    read.simulated
    """

    def __init__(
        self,
        function_name: str,
        details: Details,
        build_view: Callable[[Any, Translator], View],
        build_preview: Callable[[Any, View], ResultPreview],
        lang: str,
        inputs: Sequence[object],
        warnings: Sequence[Finding] = (),
    ) -> None:
        self.details = details
        self.warnings = tuple(warnings)
        self._function_name = function_name
        self._build_view = build_view
        self._build_preview = build_preview
        self._lang = validate_choice(lang, "lang", LANGUAGES)
        self._input_files = [Path(file).absolute() for file in inputs if isinstance(file, str | os.PathLike)]

    @property
    def notes(self) -> tuple[Finding, ...]:
        return tuple(self._render_view(self._lang).notes)

    @property
    def messages(self) -> list[str]:
        translator = Translator(self._lang, on_terminal=False)
        return [translator.format_finding(finding) for finding in (*self.warnings, *self.notes)]

    @cached_property
    def tables(self) -> tuple[str, ...]:
        return tuple(sheet.name.lower() for sheet in self._list_sheets("en"))

    def to_frame(self, table: str | None = None) -> pd.DataFrame:
        """Return the result as a table, with the columns and rounding of the command's CSV.

        Parameters
        ----------
        table : str, optional
            One of `tables`, which are the sheets of the command's workbook. By default the first.

        Returns
        -------
        DataFrame
            The columns and their units are documented by the function that returned the result.

        Examples
        --------
        >>> import minewater as mw
        >>> result = mw.describe(mw.simulated_samples("ledger"))
        >>> result.to_frame("samples").columns[:5].tolist()
        ['sample', 'source', 'site', 'date', 'water_type']
        """
        if table is None:
            sheet = self._render_view(self._lang).sheets[0]
        else:
            sheet = self._list_sheets(self._lang)[self.tables.index(validate_choice(table, "table", self.tables))]
        frame = pd.DataFrame({key: list(cells) for key, cells in sheet.to_columns(slice(0, sheet.row_count)).items()})
        if "date" in frame:
            frame["date"] = frame["date"].astype("datetime64[s]")
        return frame

    def save(self, path: str | os.PathLike[str], lang: str | None = None) -> None:
        """Write the same document as the command's `-o` option.

        Parameters
        ----------
        path : str or path
            The suffix selects the format: .docx, .xlsx, .html, .csv, .json or .txt. An input is never overwritten.
        lang : {"en", "zh"}, optional
            By default, the `lang` of the call that returned the result.

        Examples
        --------
        >>> import minewater as mw
        >>> mw.check(mw.simulated_samples("inrush")).save("checks.xlsx", lang="zh")
        """
        target = validate_path(path, "path")
        output_format = infer_output_format(target)
        if target.is_file() and any(file.is_file() and file.samefile(target) for file in self._input_files):
            raise InputError("python.overwrite", file=str(target))
        translator = Translator(self._lang if lang is None else lang, on_terminal=output_format not in DOCUMENT_FORMATS)
        with open_atomic_writer(target) as stream:
            if output_format == "csv":
                stream.write(UTF8_BOM)
            write_view(self._build_view(self.details, translator), output_format, translator, stream)

    def __repr__(self) -> str:
        translator = Translator(self._lang, on_terminal=False)
        view = self._render_view(self._lang)
        preview = self._build_preview(self.details, view)
        samples = preview.samples
        lines = [translator("python.summary", function=self._function_name, count=len(samples), file=samples.name)]
        notes = [note for note in view.notes if note.code != SIMULATED_DATA_CODE]
        if len(notes) < len(view.notes):
            lines.append(translator(SIMULATED_DATA_CODE))
        if len(preview.rows):
            lines += preview.rows.to_string(index=False, max_colwidth=CELL_WIDTH, line_width=LINE_WIDTH).splitlines()
        if len(preview.rows) < preview.total_row_count:
            lines.append(translator("python.rows_shown", shown=len(preview.rows), total=preview.total_row_count))
        if preview.model:
            lines.append(format_model_accuracy(preview.model, translator))
        parser_notes = [note for note in notes if note.values.get("note", note).code in _UNPARSED_INPUT_CODES]
        for finding in (*parser_notes[:MAX_PREVIEW_WARNINGS], *self.warnings[:MAX_PREVIEW_WARNINGS]):
            lines.append(shorten(translator.format_finding(finding), 2 * LINE_WIDTH))
        if len(self.warnings) > MAX_PREVIEW_WARNINGS:
            lines.append(translator("python.more_warnings", count=len(self.warnings) - MAX_PREVIEW_WARNINGS))
        if notes:
            lines.append(translator("python.count_of_notes", count=len(view.notes)))
        return "\n".join(to_printable(line).rstrip() for line in lines)

    def _render_view(self, lang: str) -> View:
        return self._build_view(self.details, Translator(lang))

    def _list_sheets(self, lang: str) -> list[Sheet]:
        view = self._render_view(lang)
        return [*view.sheets, *view.build_sheets()]


@dataclass(frozen=True, eq=False)
class ResultPreview:
    """The rows that a repr shows, which include the most urgent ones. The accuracy of `model` is shown below them."""

    samples: Samples
    rows: pd.DataFrame
    total_row_count: int
    model: SourceModel | None = None


def build_check_preview(result: CheckResult, view: View) -> ResultPreview:
    rows = range(min(len(result.samples), MAX_PREVIEW_ROWS))
    return _build_sheet_preview(result.samples, view.sheets[0], rows, ["sample", "water_type", "charge_balance_pct"])


def build_identify_preview(result: Identification, view: View) -> ResultPreview:
    rows = result.verdicts.select_priority_rows(MAX_PREVIEW_ROWS)
    columns = ["sample", "source", "hazard_*", "unclassified", "candidates", "signs", "no_verdict"]
    return replace(_build_sheet_preview(result.samples, view.sheets[0], rows, columns), model=result.model)


def build_watch_preview(result: MonitoringResult, view: View) -> ResultPreview:
    _, sites = view.sheets
    columns = ["site", "date", "alarm", "toward", "since", "hazard_*", "unclassified", "signs"]
    return _build_sheet_preview(result.samples, sites, range(min(sites.row_count, MAX_PREVIEW_ROWS)), columns)


def build_mix_preview(result: MixingResult, view: View) -> ResultPreview:
    alarm_rows = np.flatnonzero(
        result.monitoring.alarms.levels[result.monitoring.selected_rows] == AlarmLevel.HAZARD
    ).tolist()
    rows = result.verdicts.select_priority_rows(MAX_PREVIEW_ROWS, preferred_rows=alarm_rows[::-1])
    columns = ["sample", "alarm", "hazard_*", "unclassified", "signs", "estimate_*", "remark"]
    return _build_sheet_preview(result.samples, view.sheets[0], rows, columns)


def build_describe_preview(result: Description, view: View) -> ResultPreview:
    records = []
    for source, rows in sorted(result.sources.items(), key=lambda item: -len(item[1]))[:MAX_PREVIEW_SOURCES]:
        counts = result.count_water_types(rows)
        modal_type = max(counts, key=counts.__getitem__, default=EMPTY_CELL)
        records.append({"source": source or EMPTY_CELL, "samples": len(rows), "commonest_water_type": modal_type})
    return ResultPreview(result.samples, pd.DataFrame(records), len(result.sources))


def build_grade_preview(result: Grading, view: View) -> ResultPreview:
    permits = [f"{use.level.key} fails" for use in result.uses[: len(result.permits)]]
    columns = ["sample", "class_best", "class_worst", "governing", "unread_columns", *permits]
    return _build_sheet_preview(
        result.samples, view.sheets[0], result.rows_by_severity[:MAX_PREVIEW_ROWS].tolist(), columns
    )


def build_score_preview(result: ScorePrediction, view: View) -> ResultPreview:
    columns = ["sample", "estimated_score", "estimate_*", "class_best", "class_worst", "remark"]
    return _build_sheet_preview(result.samples, view.sheets[0], range(len(result.samples))[-MAX_PREVIEW_ROWS:], columns)


def _build_sheet_preview(samples: Samples, sheet: Sheet, rows: Sequence[int], patterns: Sequence[str]) -> ResultPreview:
    """Return `rows` of `sheet`, with the non-empty columns that match the glob `patterns`, in pattern order."""
    records = []
    for row in rows:
        cells = sheet.to_columns(slice(row, row + 1))
        records.append({name: EMPTY_CELL if cell in (None, "") else str(cell) for name, [cell] in cells.items()})
    frame = pd.DataFrame(records)
    names = [name for pattern in patterns for name in frame if name == pattern or fnmatchcase(str(name), pattern)]
    return ResultPreview(samples, frame[[name for name in names if (frame[name] != EMPTY_CELL).any()]], sheet.row_count)
