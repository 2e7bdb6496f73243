"""Water-quality trends and class changes by site and indicator, as blocks, JSON and a sheet."""

from typing import Any

from minewater.core.diagnostics import Translator
from minewater.jobs.grade import Grading
from minewater.monitoring.quality_trends import IndicatorChange
from minewater.quality.grading import CLASS_III, CLASS_NAMES
from minewater.report.blocks import (
    Block,
    Bullets,
    Cell,
    Heading,
    Rows,
    Sheet,
    Table,
    Text,
    build_truncation_note,
    make_number_cell,
    make_p_value_cell,
)
from minewater.report.exports import serialize_note
from minewater.report.views.grade_limits import make_indicator_cell

MAX_CHANGES = 25
MAX_HIGHLIGHTED_CHANGES = 5
SEASON_CAVEAT_CODES = {"serial": "trend.under_one_year", "serial_seasonal_short": "trend.under_two_years"}


def build_trend_blocks(result: Grading, translator: Translator) -> list[Block]:
    """Return warnings for deteriorating indicators and a table of changes, or [] without a time series."""
    result = result.history
    trends = result.trends
    if trends is None:
        return []
    blocks: list[Block] = [Heading(translator("course.title"), 3)]
    deteriorations = [change for change in trends.changes if change.is_worsening or change.has_worse_class]
    for change in deteriorations[:MAX_HIGHLIGHTED_CHANGES]:
        if change.class_now >= CLASS_III:
            text = translator(
                "course.at_site", site=change.site, analyte=change.key, text=format_change(result, change, translator)
            )
            blocks.append(Text(text, "bad" if change.class_now > CLASS_III else "warn"))
    if not deteriorations:
        blocks.append(
            Text(translator("course.none" if trends.test_count else "course.none_tested", count=trends.site_count))
        )
    if trends.changes:
        rows: Rows = [_build_change_row(result, change, translator) for change in trends.changes[:MAX_CHANGES]]
        header = ["column.site", "word.indicator", "course.first", "course.latest", "course.slope"]
        blocks.append(Table([*map(translator, header), "p", translator("grade.finding")], rows))
        blocks += build_truncation_note(translator, len(rows), len(trends.changes))
    notes = [translator("course.about", count=trends.test_count)] if trends.test_count else []
    return [*blocks, Bullets([*notes, *map(translator.format_finding, trends.notes)], "aside")]


def _format_date(result: Grading, row: int | None) -> str | None:
    return None if row is None else str(result.samples.dates[row].astype(f"datetime64[{result.samples.date_unit}]"))


def format_change(result: Grading, change: IndicatorChange, translator: Translator) -> str:
    current_class = translator.format_class(change.class_now)
    clauses = []
    if change.change_row is not None:
        code = "course.class_changed" if change.run_length > 1 else "course.class_changed_once"
        previous_class = translator.format_class(change.class_before)
        clauses.append(
            translator(code, before=previous_class, now=current_class, date=_format_date(result, change.change_row))
        )
    if change.is_worsening and change.has_improved:
        clauses.append(translator("course.eased", now=current_class))
    elif change.is_worsening:
        clauses.append(
            translator("course.worsening") if clauses else translator("course.worsening_in", now=current_class)
        )
    elif change.is_unconfirmed:
        clauses.append(translator("trend.possible"))
    if (change.is_worsening or change.is_unconfirmed) and change.allowance in SEASON_CAVEAT_CODES:
        clauses.append(translator(SEASON_CAVEAT_CODES[change.allowance]))
    return translator.join_clauses(clauses)


def _build_change_row(result: Grading, change: IndicatorChange, translator: Translator) -> list[Cell | str]:
    indicator = result.grades.indicators[change.key]

    def make_dated_cell(row: int) -> Cell:
        text = f"{make_indicator_cell(result, change.key, row, translator).text} ({_format_date(result, row)})"
        return Cell(text, style=f"class{indicator.best[row]}")

    name = translator("grade.calculated_name", analyte=change.key)
    if not indicator.calculated[change.latest_row]:
        name = translator.format_analyte(change.key)
    return [
        change.site,
        f"{name} {translator.format_unit(change.key)}",
        make_dated_cell(change.first_row),
        make_dated_cell(change.latest_row),
        make_number_cell(change.slope, 2),
        "–" if change.p_value is None else make_p_value_cell(change.p_value),
        format_change(result, change, translator),
    ]


def _build_change_record(result: Grading, change: IndicatorChange) -> dict[str, Any]:
    return {
        "site": change.site,
        "indicator": change.key,
        "samples": change.sample_count,
        "first": _format_date(result, change.first_row),
        "latest": _format_date(result, change.latest_row),
        "class_before": CLASS_NAMES[change.class_before],
        "class_now": CLASS_NAMES[change.class_now],
        "since": _format_date(result, change.change_row),
        "worsening": change.is_worsening,
        "p_value": change.p_value,
        "slope_per_year": change.slope,
        "allowance": change.allowance,
    }


def summarize_trends(result: Grading, translator: Translator) -> dict[str, Any]:
    """Return the `over_time` entry of the JSON output, or {} without a time series."""
    result = result.history
    trends = result.trends
    if trends is None:
        return {}
    changes = [_build_change_record(result, change) for change in trends.changes]
    return {
        "over_time": {
            "sites": trends.site_count,
            "tests": trends.test_count,
            "changes": changes,
            "unconfirmed": [_build_change_record(result, change) for change in trends.unconfirmed],
            "notes": [serialize_note(note, translator) for note in trends.notes],
        }
    }


def build_trend_sheets(result: Grading, translator: Translator) -> list[Sheet]:
    result = result.history
    if result.trends is None:
        return []
    changes = list(dict.fromkeys([*result.trends.changes, *result.trends.unconfirmed]))
    if not changes:
        return []

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        records = []
        for change in changes[rows]:
            localized = {
                "indicator": translator.format_analyte(change.key),
                "allowance": translator(f"trend.{change.allowance}") if change.allowance else None,
                "remark": format_change(result, change, translator),
            }
            records.append(_build_change_record(result, change) | localized)
        return {key: [record[key] for record in records] for key in records[0] if key != "worsening"}

    return [Sheet(translator("course.title"), len(changes), to_columns)]
