"""The tables of the quarterly report, laid out as in Chinese monitoring and environmental impact reports."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan

import numpy as np

from minewater.core.diagnostics import Translator
from minewater.jobs.quarterly import Discharge, QuarterlyReport
from minewater.monitoring.assessment import AnalyteSeries, PointAssessment, count_statuses, sort_analytes
from minewater.report.blocks import Cell, Rows, Table, make_count_cell
from minewater.report.views.grade_limits import format_comparison_name, format_limit, format_limit_unit
from minewater.report.views.grade_permits import format_month
from minewater.report.views.quarterly_cells import (
    NOT_APPLICABLE,
    format_date,
    format_point_name,
    format_range,
    format_sample_labels,
    format_series_limit,
    format_series_name,
    format_series_unit,
    format_standards,
    make_index_cell,
    make_mean_cell,
    make_outcome_cell,
    make_rate_cell,
    make_removal_cell,
    make_result_cell,
    make_rounded_cell,
)
from minewater.reuse.compliance import LimitComparison
from minewater.reuse.removal import Removal
from minewater.reuse.screening import ScreeningStatus

_COVERED = Cell("", row_span=0)


def _span_two_rows(cell: Cell | str) -> Cell:
    return replace(cell if isinstance(cell, Cell) else Cell(cell), row_span=2)


def _translate_header(translator: Translator, *keys: str) -> list[str]:
    return [translator(f"quarterly.{key}") for key in keys]


def build_points_table(report: QuarterlyReport, points: Sequence[PointAssessment], translator: Translator) -> Table:
    rows: Rows = []
    for point in points:
        dates = dict.fromkeys(format_date(report, row, translator, is_short=True) for row in point.rows[[0, -1]])
        rows.append(
            [
                format_point_name(point, translator),
                translator(f"quarterly.type_{point.point_type}"),
                translator("quarterly.range_sign").join(dates) or NOT_APPLICABLE,
                make_count_cell(len(point.rows)),
                translator.join_clauses(format_standards(point, translator)) or translator("quarterly.not_assessed"),
            ]
        )
    return Table(_translate_header(translator, "point", "point_type", "dates", "sample_count", "standard"), rows)


def _make_bounded_index_cell(series: AnalyteSeries, position: int, style: str) -> Cell:
    """Return the index at `position`, marked as a bound if its result is a range under a maximum."""
    cell = make_index_cell(float(series.indices[position]), style)
    is_range = series.low[position] < series.high[position] and series.limit.low == -inf
    if cell.value is None or not is_range or cell.text.startswith("<"):
        return cell
    return Cell(("≤" if series.values[position] == series.high[position] else "≥") + cell.text, style=style)


def _make_result_cells(
    series: AnalyteSeries, rows: Sequence[int], translator: Translator
) -> tuple[list[Cell], list[Cell]]:
    """Return the cells of the results in `rows`, and of their standard indices."""
    positions = {row: position for position, row in enumerate(series.rows.tolist())}
    results, indices = [], []
    for row in rows:
        if row in positions:
            results.append(make_result_cell(series.get_comparison(positions[row]), translator))
            indices.append(_make_bounded_index_cell(series, positions[row], results[-1].style))
        else:
            results.append(Cell(NOT_APPLICABLE))
            indices.append(Cell(NOT_APPLICABLE))
    return results, indices


def _make_shared_outcome_cell(series: AnalyteSeries, labels: dict[int, str], translator: Translator) -> Cell:
    """Return the outcome at several points, with the `labels` of those that exceed or are undetermined."""
    cell = make_outcome_cell(series.counts, translator)
    codes = {ScreeningStatus.FAILS: "quarterly.fails_at", ScreeningStatus.UNCERTAIN: "quarterly.uncertain_at"}
    clauses = [
        translator(code, sites=sites)
        for status, code in codes.items()
        if (sites := [labels[row] for row in series.rows[series.statuses == status].tolist()])
    ]
    return replace(cell, text=translator.join_clauses(clauses)) if clauses else cell


def build_results_table(
    point: PointAssessment, labels: dict[int, str], translator: Translator, with_mean: bool = False
) -> Table:
    """Return a column for each sample in `labels`, and rows for each analyte's results and standard indices.

    The samples may be those of several points that have the same standards as `point`. With `with_mean`, they must be
    all those of `point`.
    """
    all_series = point.select_series(np.array(list(labels)))
    has_indices = any(not isnan(series.max_index) for series in all_series.values())
    rows: Rows = []
    for key, series in all_series.items():
        results, indices = _make_result_cells(series, list(labels), translator)
        summary: list[Cell | str] = [make_mean_cell(series, translator)] if with_mean else []
        if point.levels:
            if list(labels) == point.rows.tolist():
                outcome = make_outcome_cell(point.counts_by_key[key], translator)
            else:
                outcome = _make_shared_outcome_cell(series, labels, translator)
            summary += [format_series_limit(point, series, translator), outcome]
        names = [format_series_name(series, translator), format_series_unit(series, translator)]
        if isnan(series.max_index):
            rows.append([*names, *[translator("quarterly.result")] * has_indices, *results, *summary])
        else:
            rows.append(
                [*map(_span_two_rows, names), translator("quarterly.result"), *results, *map(_span_two_rows, summary)]
            )
            rows.append([_COVERED, _COVERED, translator("quarterly.index"), *indices, *[_COVERED] * len(summary)])
    header = [
        *_translate_header(translator, "analyte", "unit", *["row_type"] * has_indices),
        *labels.values(),
        *_translate_header(translator, *["mean"] * with_mean, *["limit", "outcome"] * bool(point.levels)),
    ]
    return Table(header, rows)


def build_long_results_table(
    point: PointAssessment, keys: Sequence[str], labels: dict[int, str], translator: Translator
) -> Table:
    """Return a column for each of `keys`, and rows for the limits and for each sample's results and indices."""
    all_series = [point.series[key] for key in keys]
    columns = [_make_result_cells(series, list(labels), translator) for series in all_series]
    rows: Rows = [
        [translator("quarterly.unit"), "", *(format_series_unit(series, translator) for series in all_series)]
    ]
    if point.levels:
        limits = (format_series_limit(point, series, translator) for series in all_series)
        rows.append([translator("quarterly.limit"), "", *limits])
    for position, label in enumerate(labels.values()):
        results, indices = ([column[part][position] for column in columns] for part in (0, 1))
        if any(cell.text != NOT_APPLICABLE for cell in indices):
            rows.append([_span_two_rows(label), translator("quarterly.result"), *results])
            rows.append([_COVERED, translator("quarterly.index"), *indices])
        elif any(cell.text != NOT_APPLICABLE for cell in results):
            rows.append([label, translator("quarterly.result"), *results])
    names = [format_series_name(series, translator) for series in all_series]
    return Table([*_translate_header(translator, "dates", "row_type"), *names], rows)


def build_statistics_table(point: PointAssessment, translator: Translator) -> Table:
    rows: Rows = []
    for key, series in point.series.items():
        row: list[Cell | str] = [
            format_series_name(series, translator),
            format_series_unit(series, translator),
            make_count_cell(len(series.rows)),
            format_range(series, translator),
            make_mean_cell(series, translator),
        ]
        if point.levels:
            counts = point.counts_by_key[key]
            row += [
                format_series_limit(point, series, translator),
                make_index_cell(series.max_index, "bad" if series.counts.fails else ""),
                make_rate_cell(counts),
                make_outcome_cell(counts, translator),
            ]
        rows.append(row)
    assessment = ["limit", "max_index", "rate", "outcome"] if point.levels else []
    return Table(_translate_header(translator, "analyte", "unit", "sample_count", "range", "mean", *assessment), rows)


def build_monthly_table(report: QuarterlyReport, point: PointAssessment, translator: Translator) -> Table:
    rows: Rows = [
        [
            format_month(report.samples, mean.row, translator),
            format_series_name(point.series[mean.key], translator),
            format_limit_unit(mean.limit, translator) or NOT_APPLICABLE,
            make_count_cell(mean.averaged_count),
            make_result_cell(mean, translator),
            format_limit(mean, translator),
            make_outcome_cell(count_statuses([mean.status]), translator),
        ]
        for mean in point.monthly_means
    ]
    header = _translate_header(translator, "month", "analyte", "unit", "sample_count")
    header += [translator("permit.monthly_mean"), translator("permit.monthly_limit"), translator("quarterly.outcome")]
    return Table(header, rows)


def build_compliance_table(report: QuarterlyReport, points: Sequence[PointAssessment], translator: Translator) -> Table:
    rows: Rows = [
        [
            format_point_name(point, translator),
            make_count_cell(point.counts.total),
            make_count_cell(point.counts.meets),
            make_count_cell(point.counts.fails, "bad"),
            make_count_cell(point.counts.uncertain, "warn"),
            make_rate_cell(point.counts),
            translator.join_items(map(translator.format_analyte, point.failing_keys))
            if point.failing_keys
            else translator("quarterly.none"),
        ]
        for point in points
    ]
    keys = ("point", "test_count", "meets", "fails", "uncertain", "rate", "failing_analytes")
    header = _translate_header(translator, *keys)
    class_ranges = list(map(report.get_class_range, points))
    if any(worst for _, worst in class_ranges):
        header.append(translator("quarterly.groundwater_class"))
        for row, (best, worst) in zip(rows, class_ranges, strict=True):
            row.append(translator.format_class(best, worst) if worst else NOT_APPLICABLE)
    return Table(header, rows)


def _make_comparison_cells(
    report: QuarterlyReport,
    point: PointAssessment,
    comparison: LimitComparison,
    labels: dict[int, str],
    translator: Translator,
) -> list[Cell | str]:
    """Return the point, date, analyte, unit, value and limit of `comparison`."""
    if comparison.averaged_count:
        date = translator("permit.mean_of_month", month=format_month(report.samples, comparison.row, translator))
    else:
        date = labels[comparison.row] if len(point.rows) > 1 or report.samples.has_dates else NOT_APPLICABLE
    return [
        format_point_name(point, translator),
        date,
        format_comparison_name(point.columns[comparison.key].limit, replace(comparison, averaged_count=0), translator),
        format_limit_unit(comparison.limit, translator) or NOT_APPLICABLE,
        make_result_cell(comparison, translator),
        format_limit(comparison, translator),
    ]


def build_exceedance_table(report: QuarterlyReport, translator: Translator) -> Table:
    rows: Rows = []
    for point in report.points:
        labels = format_sample_labels(report, point, translator) if point.exceedances else {}
        for exceedance in point.exceedances:
            cells = _make_comparison_cells(report, point, exceedance.comparison, labels, translator)
            rows.append([*cells, make_index_cell(exceedance.multiple, threshold=0)])
    return Table(
        _translate_header(translator, "point", "dates", "analyte", "unit", "result", "limit", "multiple"), rows
    )


def build_calculated_breach_table(report: QuarterlyReport, translator: Translator) -> Table:
    rows: Rows = []
    for point in report.points_with_calculated_breaches:
        labels = format_sample_labels(report, point, translator)
        for comparison in point.calculated_breaches:
            is_failing = comparison.status == ScreeningStatus.FAILS
            remark = translator("quarterly.calculated_fails" if is_failing else "quarterly.calculated_spans")
            rows.append([*_make_comparison_cells(report, point, comparison, labels, translator), remark])
    keys = ("point", "dates", "analyte", "unit", "calculated_value", "limit", "calculated_outcome")
    return Table(_translate_header(translator, *keys), rows)


def build_removal_table(outlet: PointAssessment, removals: dict[str, Removal], translator: Translator) -> Table:
    def make_outlet_cell(key: str, mean: float) -> Cell:
        if not outlet.series[key].is_undetected:
            return make_rounded_cell(mean)
        return Cell(translator("quarterly.non_detect", limit=mean) if mean else translator("word.not_detected"))

    rows: Rows = [
        [
            translator.format_analyte(key),
            translator.format_unit(key),
            make_rounded_cell(removals[key].inlet_mean),
            make_outlet_cell(key, removals[key].outlet_mean),
            make_removal_cell(removals[key].fraction, removals[key].is_lower_bound),
        ]
        for key in sort_analytes(removals)
    ]
    return Table(_translate_header(translator, "analyte", "unit", "inlet_mean", "outlet_mean", "removal"), rows)


def build_load_table(discharge: Discharge, translator: Translator) -> Table:
    rows: Rows = [
        [
            translator.format_analyte(load.key),
            *(
                make_rounded_cell(value, load.is_lower_bound)
                for value in (load.concentration, load.daily_kilograms, load.total_tonnes)
            ),
        ]
        for load in discharge.loads
    ]
    return Table(_translate_header(translator, "analyte", "load_concentration", "daily_load", "total_load"), rows)
