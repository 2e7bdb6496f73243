"""Format the results, limits, indices, dates and rates in the quarterly report."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from math import floor, isnan

import numpy as np

from minewater.core.diagnostics import Translator, format_number, load_catalogue
from minewater.jobs.quarterly import QuarterlyReport
from minewater.monitoring.assessment import AnalyteSeries, ComplianceCounts, PointAssessment
from minewater.monitoring.periods import MONTHS_PER_QUARTER, get_calendar_period
from minewater.quality.standard import StandardLevel, get_standard_title, is_bundled_level
from minewater.report.blocks import Cell
from minewater.report.views.grade_limits import (
    STATUS_STYLES,
    format_comparison_name,
    format_limit,
    format_limit_unit,
    format_verification,
    make_comparison_cell,
)
from minewater.reuse.compliance import LimitComparison
from minewater.samples.table import Qualifier

NOT_APPLICABLE = "/"
INDEX_DECIMALS = 2
MAX_INDEX_DECIMALS = 6
MEAN_DIGITS = 3
MAX_ROUNDED = 1e9
_SPACE_IN_CHINESE = re.compile("(?<=[\u3400-\u9fff）]) (?=[\u3400-\u9fff（])")


def remove_line_wraps(name: str) -> str:
    """Return `name` with single spaces, and with none between Chinese characters, where a table's cell had wrapped."""
    return _SPACE_IN_CHINESE.sub("", " ".join(name.split()))


def format_point_name(point: PointAssessment, translator: Translator) -> str:
    return remove_line_wraps(point.name) or translator("permit.unnamed_point")


def format_standards(point: PointAssessment, translator: Translator) -> list[str]:
    """Return the titles of the point's standards, with a national standard cited by its full name and number."""
    single_keys = {level.key for level in point.levels}
    levels = [level for level in point.levels if level.key.removesuffix(":monthly") not in single_keys - {level.key}]
    return list(dict.fromkeys(_cite_level(level, translator) for level in levels))


def list_verifications(points: Sequence[PointAssessment], translator: Translator) -> list[str]:
    """Return the source and the omissions of each standard that applies to `points` and states them."""
    levels = {level.key: level for point in points for level in point.levels}
    texts = [
        translator("quarterly.verification", standard=_cite_level(level, translator), text=text)
        for level in levels.values()
        if (text := format_verification(level, translator))
    ]
    return list(dict.fromkeys(texts))


def _cite_level(level: StandardLevel, translator: Translator) -> str:
    title = translator.select_translation(level.title)
    name = level.key.partition(":")[0]
    if name not in load_catalogue("citation") or not is_bundled_level(level):
        return title
    level_name = title.removeprefix(translator.select_translation(get_standard_title(name))).strip()[1:-1]
    return translator(f"citation.{name}", level=level_name).strip(" ,")


def format_date(report: QuarterlyReport, row: int, translator: Translator, is_short: bool = False) -> str:
    """Return the date of sample `row`, no more precisely than it is known. With `is_short`, omit the period's year."""
    if np.isnat(report.samples.dates[row]):
        return ""
    day = report.samples.dates[row].astype("datetime64[D]").item()
    if report.date_unit == "Q":
        return translator.format_finding(get_calendar_period(day, MONTHS_PER_QUARTER).name)
    if report.date_unit != "D":
        return str(report.samples.dates[row].astype(f"datetime64[{report.date_unit}]"))
    if is_short and report.period and report.period.start.year == report.period.end.year:
        return translator("quarterly.short_date", month=day.month, day=day.day).replace(" ", "")
    return str(day)


def format_sample_labels(report: QuarterlyReport, point: PointAssessment, translator: Translator) -> dict[int, str]:
    """Return a label for each row of `point`: its date, and its round, time or ordinal if that date has several."""
    rows_by_date: dict[str, list[int]] = {}
    for row in point.rows.tolist():
        rows_by_date.setdefault(format_date(report, row, translator, is_short=True), []).append(row)
    labels = {}
    for date, rows in rows_by_date.items():
        for ordinal, row in enumerate(rows, 1):
            detail = report.samples.particular("round")[row]
            if len(rows) > 1 and not detail:
                detail = (report.samples.date_texts(slice(row, row + 1))[0] or "").partition(" ")[2]
            if detail.isdecimal() or (not detail and (len(rows) > 1 or not date)):
                detail = translator("quarterly.round", number=detail or str(ordinal)).replace(" ", "")
            is_implied = report.date_unit == "Q" and _is_quarter(report)
            labels[row] = detail if detail and is_implied else f"{date} {detail}".strip()
    return labels


def _is_quarter(report: QuarterlyReport) -> bool:
    return report.period is not None and report.period.month_count == MONTHS_PER_QUARTER


def format_series_name(series: AnalyteSeries, translator: Translator) -> str:
    comparison = replace(series.get_comparison(0), calculated=bool(series.calculated.all()))
    return format_comparison_name(series.limit, comparison, translator)


def format_series_unit(series: AnalyteSeries, translator: Translator) -> str:
    is_ph = series.key == "pH"
    return translator("quarterly.no_unit") if is_ph else format_limit_unit(series.display_limit, translator) or "/"


def format_series_limit(point: PointAssessment, series: AnalyteSeries, translator: Translator) -> str:
    """Return the limit on single results, followed by any limit on the monthly mean."""
    texts = [format_limit(series.get_comparison(0), translator)] if series.has_limit else []
    if means := [mean for mean in point.monthly_means if mean.key == series.key]:
        strictest = min(means, key=lambda mean: mean.limit.high)
        texts.append(translator("quarterly.monthly_limit", limit=format_limit(strictest, translator)))
    return translator.join_clauses(texts).replace("–", translator("quarterly.range_sign")) or NOT_APPLICABLE


def make_result_cell(comparison: LimitComparison, translator: Translator) -> Cell:
    """Return the result, styled by its status. A non-detect is written as the laboratories of the language write it."""
    cell = make_comparison_cell(comparison, translator)
    text = cell.text
    if comparison.qualifier == Qualifier.BELOW and text.startswith("<"):
        text = translator("quarterly.non_detect", limit=text.removeprefix("<"))
    elif comparison.key == "pH" and text.isdecimal():
        text += ".0"
    return Cell(text, cell.value, STATUS_STYLES.get(comparison.status, ""))


def make_index_cell(index: float, style: str = "", threshold: float = 1) -> Cell:
    """Return `index` to two decimals, or to more if that would round it onto `threshold` from above."""
    if isnan(index):
        return Cell(NOT_APPLICABLE)
    decimals = INDEX_DECIMALS
    while decimals < MAX_INDEX_DECIMALS and round(index, 9) > threshold >= round(index, decimals):
        decimals += 1
    text = f"{index:.{decimals}f}"
    return Cell("<0.01" if index > 0 and not float(text) else text, index, style)


def make_mean_cell(series: AnalyteSeries, translator: Translator) -> Cell:
    if series.is_undetected:
        return Cell(translator("word.not_detected"))
    return make_rounded_cell(series.mean, series.is_lower_bound)


def make_rounded_cell(value: float, is_lower_bound: bool = False) -> Cell:
    """Return `value` to three significant digits or a whole number. A tie goes to the even digit (GB/T 8170)."""
    if isnan(value):
        return Cell(NOT_APPLICABLE)
    exact = Decimal(f"{value:.12g}")
    rounded = float(round(exact, max(MEAN_DIGITS - 1 - exact.adjusted(), 0))) if abs(value) < MAX_ROUNDED else value
    text = format_number(rounded, MEAN_DIGITS)
    return Cell(f">{text}") if is_lower_bound else Cell(text, rounded)


def format_range(series: AnalyteSeries, translator: Translator) -> str:
    if series.is_undetected:
        return translator("word.not_detected")
    texts = [make_result_cell(series.get_comparison(position), translator).text for position in series.find_extremes()]
    return translator("quarterly.range_sign").join(dict.fromkeys(texts)) or NOT_APPLICABLE


def make_rate_cell(counts: ComplianceCounts) -> Cell:
    """Return the compliance rate, rounded so that only full compliance reads 100%."""
    if isnan(counts.rate):
        return Cell(NOT_APPLICABLE)
    rate = min(counts.rate, 0.999) if counts.fails else counts.rate
    return Cell(f"{100 * rate:.1f}%" if counts.fails else "100%", rate)


def make_removal_cell(fraction: float, is_lower_bound: bool) -> Cell:
    if is_lower_bound:
        return Cell(f"≥{floor(1000 * fraction + 1e-9) / 10:.1f}%" if fraction > 0 else NOT_APPLICABLE)
    return Cell(f"{100 * fraction:z.1f}%", fraction)


def make_outcome_cell(counts: ComplianceCounts, translator: Translator) -> Cell:
    if counts.fails:
        return Cell(translator("quarterly.fails"), style="bad")
    if counts.uncertain:
        return Cell(translator("quarterly.uncertain"), style="warn")
    return Cell(translator("quarterly.meets") if counts.meets else NOT_APPLICABLE)
