"""The quarterly report: overview, method, results, compliance, removal, loads, trends and conclusion."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, Translator, to_printable
from minewater.jobs.quarterly import QuarterlyReport
from minewater.monitoring.assessment import PointAssessment
from minewater.monitoring.point_types import DISCHARGE_TYPES, PointType
from minewater.report.blocks import (
    Block,
    Bullets,
    Numbering,
    Picture,
    Signatures,
    Table,
    Text,
    View,
    build_truncation_note,
)
from minewater.report.views import quarterly_tables as tables
from minewater.report.views.quarterly_cells import (
    format_point_name,
    format_sample_labels,
    format_standards,
    list_verifications,
)
from minewater.report.views.quarterly_conclusion import (
    build_conclusion_blocks,
    build_summary_text,
    format_plant_name,
    list_trend_sentences,
    list_unmeasured_sentences,
)
from minewater.report.views.quarterly_data import build_data_sheets, iter_sample_records, summarize_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A document is bounded by these. A workbook's data sheets and JSON are complete.
MAX_POINTS = 60
MAX_SAMPLES_PER_POINT = 100
MAX_RESULT_CELLS = 12_000
MAX_EXCEEDANCES = 200
MAX_FIGURES = 12
MAX_SAMPLE_COLUMNS = 4  # beside a mean, a limit and an outcome on an A4 page
MAX_POINT_COLUMNS = 5
MAX_ANALYTE_COLUMNS = 7
MAX_PANELS = 6
FIGURE_WIDTH_CM = 16.0
NARROW_FIGURE_WIDTH_CM = 11.0
MAX_STEM_LENGTH = 80  # characters
ROUTINE_NOTE_CODES = (
    *("read.rows_skipped", "read.numbers_index", "read.remarks", "read.unit_remarked"),
    *("read.date_from_title", "read.year_from_title", "quarterly.other_periods"),
)
_QUOTED_CELL = re.compile(r"(.+!)?[A-Z]+\d+ “.*”", re.DOTALL)
_INVALID_FILENAME_CHARACTERS = re.compile(r'[\s,<>:"/\\|?*]+')


def format_report_title(report: QuarterlyReport, translator: Translator) -> str:
    period = translator.format_finding(report.period.name) if report.period else ""
    code = "quarterly.title_period" if period else "quarterly.title"
    return translator("quarterly.with_mine", mine=report.mine, title=translator(code, period=period)).strip()


def build_report_stem(report: QuarterlyReport, translator: Translator) -> str:
    """Return the title as a file name without suffix."""
    title = to_printable(format_report_title(report, translator))
    return _INVALID_FILENAME_CHARACTERS.sub("" if translator.language == "zh" else "-", title)[-MAX_STEM_LENGTH:]


def _is_routine(note: Finding) -> bool:
    """Return whether `note` only describes the layout of the source file, which the report's readers do not have."""
    if note.code == "read.not_understood":
        return all(map(_QUOTED_CELL.fullmatch, note.values["headings"]))
    return note.code in ROUTINE_NOTE_CODES


def build_quarterly_view(report: QuarterlyReport, translator: Translator) -> View:
    """Return the report. A document omits the routine notes, which concern its author and not its readers."""
    is_on_screen = translator.on_terminal or translator.in_app
    return View(
        title=format_report_title(report, translator),
        build_blocks=lambda: _ReportBuilder(report, translator).build_blocks(),
        notes=[note for note in report.notes if is_on_screen or not _is_routine(note)],
        sheets=build_data_sheets(report, translator),
        iter_records=lambda: iter_sample_records(report),
        to_json_data=lambda: summarize_report(report),
    )


def build_chart_blocks(report: QuarterlyReport, point: PointAssessment, translator: Translator) -> list[Block]:
    """Return charts of every detected analyte at `point`, and its statistics."""
    name = format_point_name(point, translator)
    standards = format_standards(point, translator)
    blocks: list[Block] = [Text(translator("quarterly.chart_standards", standards=standards))] if standards else []
    blocks += [Text(translator.format_finding(note), "warn") for note in report.list_undated_notes(point)]
    history = point.select_series(report.get_history_rows(point))
    for keys in batched([key for key in point.rank_keys() if key in history], MAX_PANELS, strict=False):
        caption = translator("quarterly.figure", point=name)
        blocks.append(Picture(partial(_draw_history, report, point, keys, translator), caption, 1.4 * _get_width(keys)))
    return [*blocks, tables.build_statistics_table(point, translator)]


def _draw_history(report: QuarterlyReport, point: PointAssessment, keys: Sequence[str], translator: Translator) -> Axes:
    from minewater.report.figures.limit_charts import draw_point_history

    return draw_point_history(report, point, keys, translator)


def _get_width(keys: Sequence[str]) -> float:
    return FIGURE_WIDTH_CM if len(keys) > 2 else NARROW_FIGURE_WIDTH_CM


def _split_evenly[T](items: Sequence[T], max_count: int) -> list[tuple[T, ...]]:
    return list(batched(items, ceil(len(items) / ceil(len(items) / max_count)), strict=False)) if items else []


class _ReportBuilder:
    """Builds the sections in order, since they share the numbering of headings, tables and figures."""

    def __init__(self, report: QuarterlyReport, translator: Translator) -> None:
        self.report = report
        self.translator = translator
        self.numbering = Numbering(translator)
        self.points = self._select_points()

    def build_blocks(self) -> list[Block]:
        sections = (
            ("overview", self._iter_overview),
            ("method", self._iter_method),
            ("results", self._iter_results),
            ("compliance", self._iter_compliance),
            ("treatment", self._iter_removal),
            ("loads", self._iter_loads),
            ("trends", self._iter_trends),
            ("conclusion", lambda: build_conclusion_blocks(self.report, self.points, self.translator)),
        )
        blocks: list[Block] = [build_summary_text(self.report, self.translator)]
        for name, iter_blocks in sections:
            if section := list(iter_blocks()):
                blocks += [self.numbering.make_heading(self.translator(f"quarterly.section_{name}")), *section]
        roles = [self.translator(f"memo.{role}") for role in ("prepared", "checked", "approved", "date")]
        return [*blocks, Signatures(roles)]

    def _select_points(self) -> list[PointAssessment]:
        """Return the points that fit in a document, in report order. Those with exceedances are chosen first."""
        selected = set()
        cell_count = 0
        for point in sorted(self.report.points, key=lambda point: not point.counts.fails)[:MAX_POINTS]:
            if cell_count < MAX_RESULT_CELLS:
                selected.add(point)
            cell_count += min(len(point.rows), MAX_SAMPLES_PER_POINT) * len(point.series)
        return [point for point in self.report.points if point in selected]

    def _make_table(self, code: str, table: Table, **values: object) -> list[Block]:
        return self.numbering.make_table(self.translator(code, **values), replace(table, is_centered=True))

    def _make_continued_tables(self, code: str, parts: Sequence[Table], **values: object) -> Iterator[Block]:
        number = self.numbering.next_table
        yield from self._make_table(code, parts[0], **values)
        for part in parts[1:]:
            yield Text(self.translator("quarterly.continued", number=number), "caption")
            yield replace(part, is_centered=True)

    def _iter_overview(self) -> Iterator[Block]:
        report, translator = self.report, self.translator
        yield Text(
            translator.join_sentences(
                translator("quarterly.period_days", period=report.period.day_range) if report.period else "",
                translator(
                    "quarterly.overview",
                    point_count=len(report.points),
                    sample_count=len(report.rows),
                    analyte_count=len({key for point in report.points for key in point.series}),
                    table=self.numbering.next_table,
                ),
            )
        )
        yield from self._make_table(
            "quarterly.table_points", tables.build_points_table(report, self.points, translator)
        )
        yield from (Text(text, "aside") for text in list_verifications(self.points, translator))
        if len(self.points) < len(report.points):
            yield Text(translator("quarterly.more_points", shown=len(self.points), total=len(report.points)), "warn")
        if report.missing_outfalls:
            yield Text(translator("quarterly.missing_outfalls", sites=list(report.missing_outfalls)), "warn")
        if report.undated_points:
            rows = np.concatenate([point.rows for point in report.undated_points])
            names = report.samples.names[rows][:MAX_LISTED_ITEMS].tolist()
            keys = report.undated_failing_keys
            sentences = [translator("quarterly.undated", count=len(rows), samples=names)]
            sentences += [translator("quarterly.undated_fails", analytes=keys)] if keys else []
            yield Text(translator.join_sentences(*sentences), "warn")

    def _iter_method(self) -> Iterator[Block]:
        report = self.report
        limited_keys = {key for point in self.points for key, series in point.series.items() if series.has_limit}
        conditions = {
            "index": True,
            "ph": "pH" in limited_keys,
            "oxygen": "DO" in limited_keys,
            "non_detect": True,
            "strictest": any(sum(not level.is_monthly_mean for level in point.levels) > 1 for point in self.points),
            "monthly": any(point.monthly_means for point in self.points),
            "rate": True,
            "default": any(point.is_default and point.point_type in DISCHARGE_TYPES for point in report.points),
        }
        yield Bullets([self.translator(f"quarterly.method_{name}") for name, applies in conditions.items() if applies])

    def _iter_results(self) -> Iterator[Block]:
        """Yield a table for each point. Points that were sampled once share a table if they have the same standards."""
        groups: dict[object, list[PointAssessment]] = {}
        for point in self.points:
            is_shared = len(point.rows) == 1 and not point.monthly_means
            groups.setdefault(id(point.columns) if is_shared else point, []).append(point)
        for first, *others in groups.values():
            yield from self._iter_shared_results([first, *others]) if others else self._iter_point_results(first)

    def _iter_shared_results(self, points: Sequence[PointAssessment]) -> Iterator[Block]:
        translator = self.translator
        parts = []
        for part in _split_evenly(points, MAX_POINT_COLUMNS):
            labels = {int(point.rows[0]): format_point_name(point, translator) for point in part}
            parts.append(tables.build_results_table(part[0], labels, translator))
        types = {point.point_type for point in points}
        is_typed = len(types) == 1 and PointType.UNKNOWN not in types
        subject = translator(f"quarterly.type_{points[0].point_type}" if is_typed else "quarterly.each_point")
        code = "quarterly.table_results" if points[0].levels else "quarterly.table_inlet"
        yield from self._make_continued_tables(code, parts, point=subject)

    def _iter_point_results(self, point: PointAssessment) -> Iterator[Block]:
        report, translator = self.report, self.translator
        name = format_point_name(point, translator)
        labels = format_sample_labels(report, point, translator)
        code = "quarterly.table_results" if point.levels else "quarterly.table_inlet"
        if not point.series:
            return
        if len(labels) <= MAX_SAMPLE_COLUMNS:
            table = tables.build_results_table(point, labels, translator, with_mean=len(labels) > 1)
            yield from self._make_table(code, table, point=name)
        else:
            latest = dict(list(labels.items())[-MAX_SAMPLES_PER_POINT:])
            key_groups = _split_evenly(list(point.series), MAX_ANALYTE_COLUMNS)
            parts = [tables.build_long_results_table(point, keys, latest, translator) for keys in key_groups]
            yield from self._make_continued_tables(code, parts, point=name)
            yield from build_truncation_note(translator, len(latest), len(labels))
            statistics = tables.build_statistics_table(point, translator)
            yield from self._make_table("quarterly.table_statistics", statistics, point=name)
        if point.monthly_means:
            monthly_table = tables.build_monthly_table(report, point, translator)
            yield from self._make_table("quarterly.table_monthly", monthly_table, point=name)

    def _iter_compliance(self) -> Iterator[Block]:
        translator = self.translator
        if not (points := [point for point in self.points if point.levels]):
            return
        yield from self._make_table(
            "quarterly.table_compliance", tables.build_compliance_table(self.report, points, translator)
        )
        for code, table in (
            ("quarterly.table_exceedances", tables.build_exceedance_table(self.report, translator)),
            ("quarterly.table_calculated", tables.build_calculated_breach_table(self.report, translator)),
        ):
            if table.rows:
                listed = Table(table.header, table.rows[:MAX_EXCEEDANCES])
                yield from self._make_table(code, listed)
                yield from build_truncation_note(translator, len(listed.rows), len(table.rows))
        yield Bullets(list_unmeasured_sentences(points, "quarterly.unmeasured", translator))

    def _iter_removal(self) -> Iterator[Block]:
        if plants := [(plant, removals) for plant, removals in self.report.plants[:MAX_POINTS] if removals]:
            yield Text(self.translator("quarterly.method_removal"))
        for plant, removals in plants:
            table = tables.build_removal_table(self.report.get_point(plant.outlet), removals, self.translator)
            yield from self._make_table(
                "quarterly.table_removal", table, plant=format_plant_name(plant, self.translator)
            )

    def _iter_loads(self) -> Iterator[Block]:
        report, translator = self.report, self.translator
        if report.discharges:
            days = translator("quarterly.method_total_load", days=report.period.day_count) if report.period else ""
            yield Text(translator.join_sentences(translator("quarterly.method_load"), days))
        for discharge in report.discharges[:MAX_POINTS]:
            name = format_point_name(discharge.point, translator)
            code = "quarterly.measured_flow" if discharge.is_measured else "quarterly.stated_flow"
            yield Text(translator(code, point=name, flow=discharge.flow))
            if discharge.loads:
                yield from self._make_table(
                    "quarterly.table_loads", tables.build_load_table(discharge, translator), point=name
                )
        with_flow = [discharge.point for discharge in report.discharges]
        if points := [point for point in report.outfalls if point not in with_flow]:
            yield Text(
                translator("quarterly.no_flow", sites=[format_point_name(point, translator) for point in points])
            )

    def _iter_trends(self) -> Iterator[Block]:
        report, translator = self.report, self.translator
        if sentences := list_trend_sentences(report, translator):
            yield Bullets(sentences)
        charts = {}
        for point in sorted(self.points, key=lambda point: not point.counts.fails):
            if point.levels and (keys := report.list_chart_keys(point)[:MAX_PANELS]):
                charts[point] = keys
        if charts:
            yield Text(translator("quarterly.about_figures", count=MAX_PANELS))
        for point in filter(list(charts)[:MAX_FIGURES].__contains__, self.points):
            title = translator("quarterly.figure", point=format_point_name(point, translator))
            draw = partial(_draw_history, report, point, charts[point], translator)
            yield self.numbering.make_figure(title, draw, _get_width(charts[point]))
        if len(charts) > MAX_FIGURES:
            yield Text(translator("quarterly.more_figures", shown=MAX_FIGURES, total=len(charts)), "aside")
