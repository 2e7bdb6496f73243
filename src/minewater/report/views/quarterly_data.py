"""The quarterly report as JSON and as flat sheets, which are complete however many samples there are."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from minewater.core.diagnostics import Translator
from minewater.jobs.quarterly import QuarterlyReport
from minewater.monitoring.assessment import ComplianceCounts, PointAssessment
from minewater.quality.grading import CLASS_NAMES
from minewater.report.blocks import Sheet, to_finite
from minewater.report.views.grade_data import build_limit_record
from minewater.reuse.compliance import LimitComparison
from minewater.reuse.screening import ScreeningStatus
from minewater.samples.table import QUALIFIER_SYMBOLS, Qualifier

type Record = dict[str, Any]
DECIMALS = 6
_OUTCOMES = {ScreeningStatus.MEETS: "meets", ScreeningStatus.FAILS: "fails", ScreeningStatus.UNCERTAIN: "uncertain"}


def _round_number(value: float) -> float | None:
    """Return `value` to six significant digits, or None if it is not finite."""
    return to_finite(float(f"{value:.{DECIMALS}g}"))


def _build_count_fields(counts: ComplianceCounts) -> Record:
    rate = _round_number(counts.rate)
    return {"meets": counts.meets, "fails": counts.fails, "uncertain": counts.uncertain, "compliance_rate": rate}


def _build_comparison_fields(comparison: LimitComparison) -> Record:
    return {
        "low": to_finite(comparison.low),
        "high": to_finite(comparison.high),
        **build_limit_record(comparison.limit),
        "outcome": _OUTCOMES.get(comparison.status),
    }


def _iter_result_records(report: QuarterlyReport, points: Sequence[PointAssessment]) -> Iterator[tuple[int, Record]]:
    """Yield the row and the record of each result."""
    samples = report.samples
    dates = samples.date_texts()
    for point in points:
        for key, series in point.series.items():
            for position, row in enumerate(series.rows.tolist()):
                comparison = series.get_comparison(position)
                record = {
                    "site": point.name,
                    "date": dates[row],
                    "sample": samples.qualified_ids[row],
                    "indicator": key,
                }
                record["qualifier"] = QUALIFIER_SYMBOLS[comparison.qualifier] or None
                record |= _build_comparison_fields(comparison)
                yield row, record | {"standard_index": _round_number(series.indices[position])}


def iter_sample_records(report: QuarterlyReport) -> Iterator[Record]:
    for point in report.points:
        records: dict[int, Record] = {}
        for row, result in _iter_result_records(report, [point]):
            labels = {name: result.pop(name) for name in ("sample", "site", "date")}
            records.setdefault(row, labels | {"results": {}})["results"][result.pop("indicator")] = result
        yield from (records[row] for row in point.rows.tolist() if row in records)


def _list_statistics(report: QuarterlyReport) -> list[Record]:
    records = []
    for point in report.points:
        for key, series in point.series.items():
            lowest, highest = series.find_extremes() or (0, 0)
            records.append(
                {
                    "site": point.name,
                    "indicator": key,
                    "samples": len(series.rows),
                    "non_detects": int((series.qualifiers == Qualifier.BELOW).sum()),
                    "mean": _round_number(series.mean),
                    "lowest": to_finite(series.low[lowest]),
                    "highest": to_finite(series.high[highest]),
                    **build_limit_record(series.display_limit),
                    "max_index": _round_number(series.max_index),
                    **_build_count_fields(point.counts_by_key[key]),
                }
            )
    return records


def _list_monthly_means(report: QuarterlyReport) -> list[Record]:
    return [
        {
            "site": point.name,
            "month": (report.samples.date_texts(slice(mean.row, mean.row + 1))[0] or "")[: len("2024-01")] or None,
            "indicator": mean.key,
            "samples": mean.averaged_count,
            **_build_comparison_fields(mean),
        }
        for point in report.points
        for mean in point.monthly_means
    ]


def _list_calculated_breaches(report: QuarterlyReport) -> list[Record]:
    dates = report.samples.date_texts()
    return [
        {
            "site": point.name,
            "date": (dates[comparison.row] or "")[: len("2024-01") if comparison.averaged_count else None] or None,
            "indicator": comparison.key,
            **_build_comparison_fields(comparison),
        }
        for point in report.points_with_calculated_breaches
        for comparison in point.calculated_breaches
    ]


def _list_removals(report: QuarterlyReport) -> list[Record]:
    return [
        {
            "plant": plant.name,
            "indicator": key,
            "inlet_mean": _round_number(removal.inlet_mean),
            "outlet_mean": _round_number(removal.outlet_mean),
            "removal": _round_number(removal.fraction),
            "lower_bound": removal.is_lower_bound,
        }
        for plant, removals in report.plants
        for key, removal in removals.items()
    ]


def _list_loads(report: QuarterlyReport) -> list[Record]:
    return [
        {
            "site": discharge.point.name,
            "indicator": load.key,
            "concentration": _round_number(load.concentration),
            "flow": _round_number(load.flow),
            "kg_per_day": _round_number(load.daily_kilograms),
            "tonnes": _round_number(load.total_tonnes),
            "lower_bound": load.is_lower_bound,
        }
        for discharge in report.discharges
        for load in discharge.loads
    ]


def _list_undated_results(report: QuarterlyReport) -> list[Record]:
    return [record for _, record in _iter_result_records(report, report.undated_points)]


def summarize_report(report: QuarterlyReport) -> Record:
    period = report.period
    return {
        "period": period and {"name": period.code, "start": str(period.start), "end": str(period.end)},
        "summary": _build_count_fields(report.counts),
        "sites": [
            {
                "site": point.name,
                "type": point.point_type.value,
                "standards": [level.key for level in point.levels],
                "samples": len(point.rows),
                **_build_count_fields(point.counts),
                "class_worst": CLASS_NAMES[report.get_class_range(point)[1]],
                "not_measured": point.unmeasured_keys,
            }
            for point in report.points
        ],
        "statistics": _list_statistics(report),
        "monthly_means": _list_monthly_means(report),
        "calculated_breaches": _list_calculated_breaches(report),
        "removals": _list_removals(report),
        "loads": _list_loads(report),
        "worsening": [{"site": change.site, "indicator": change.key} for change in report.deteriorations],
        "undated": _list_undated_results(report),
        "missing_outfalls": list(report.missing_outfalls),
    }


def build_data_sheets(report: QuarterlyReport, translator: Translator) -> list[Sheet]:
    """Return the statistics, the results, and each other table that has rows."""

    def list_results(report: QuarterlyReport) -> list[Record]:
        return [record for _, record in _iter_result_records(report, report.points)]

    def count_results(points: Sequence[PointAssessment]) -> int:
        return sum(len(series.rows) for point in points for series in point.series.values())

    sheets = (
        ("statistics", _list_statistics, sum(len(point.series) for point in report.points)),
        ("results", list_results, count_results(report.points)),
        ("monthly", _list_monthly_means, sum(len(point.monthly_means) for point in report.points)),
        (
            "calculated",
            _list_calculated_breaches,
            sum(len(point.calculated_breaches) for point in report.points_with_calculated_breaches),
        ),
        ("removal", _list_removals, sum(len(removals) for _, removals in report.plants)),
        ("loads", _list_loads, sum(len(discharge.loads) for discharge in report.discharges)),
        ("undated", _list_undated_results, count_results(report.undated_points)),
    )
    return [
        _build_sheet(translator(f"quarterly.sheet_{name}"), report, list_records, row_count, translator)
        for name, list_records, row_count in sheets
        if row_count
    ]


def _build_sheet(
    name: str,
    report: QuarterlyReport,
    list_records: Callable[[QuarterlyReport], list[Record]],
    row_count: int,
    translator: Translator,
) -> Sheet:
    get_records = cache(lambda: list_records(report))

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        return {key: [record[key] for record in get_records()[rows]] for key in get_records()[0]}

    def to_display_columns(rows: slice) -> dict[str, list[Any]]:
        columns = to_columns(rows)
        columns["indicator"] = list(map(translator.format_analyte, columns["indicator"]))
        if "outcome" in columns:
            columns["outcome"] = [outcome and translator(f"quarterly.{outcome}") for outcome in columns["outcome"]]
        return {translator(f"quarterly.column_{key}"): cells for key, cells in columns.items()}

    return Sheet(name, row_count, to_columns, to_display_columns)
