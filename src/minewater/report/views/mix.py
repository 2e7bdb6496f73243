"""View of an end-member mixing analysis: the mixing fractions, and their time series by site."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from minewater.core.diagnostics import Translator, format_percent
from minewater.jobs.mix import MixingResult
from minewater.monitoring.trend import MONTH_DAYS, FractionSeries
from minewater.report.blocks import (
    Block,
    Cell,
    Heading,
    Rows,
    Sheet,
    Table,
    Text,
    View,
    build_truncation_note,
    make_fixed_cell,
    make_p_value_cell,
    to_finite,
    to_nullable_list,
)
from minewater.report.exports import serialize_note
from minewater.report.views.alarms import build_alarm_level_column, get_alarm_level
from minewater.report.views.check import build_label_columns
from minewater.report.views.identify import build_hazard_columns, build_hazard_records
from minewater.report.views.model import format_source_name
from minewater.report.views.verdict import build_hazard_header, build_warning_count_blocks, make_hazard_cells
from minewater.report.views.watch import build_alarm_blocks

MAX_ROWS = 200
MAX_SITES = 30
MAX_SOURCE_COLUMNS = 5
MIN_MAIN_FRACTION = 0.05
NEGLIGIBLE_FRACTION = 0.005  # a smaller fraction would be printed as 0%
MIN_SERIES_FRACTION = 0.1  # a non-hazardous source that stays below this and is not rising has no time series
MAX_SERIES_POINTS = 8
_ESTIMATE_FIELDS = ("estimate", "low", "high")


def build_mix_view(result: MixingResult, translator: Translator) -> View:
    def build_blocks() -> list[Block]:
        warnings = [
            *build_alarm_blocks(result.monitoring, translator),
            *build_warning_count_blocks(result.verdicts, translator),
        ]
        return [*warnings, *build_fraction_blocks(result, translator), *build_time_series_blocks(result, translator)]

    def to_json_data() -> dict[str, Any]:
        trends = [
            {
                "site": series.site,
                "samples": result.samples.qualified_ids[series.rows],
                "slope_per": "month" if series.has_dates else "sample",
                "sources": {name: series.trends[name] for name in result.sources},
            }
            for series in result.time_series
        ]
        return {
            "confidence": result.confidence,
            "sources": result.sources,
            "tracers": result.tracers,
            "trends": trends,
        }

    title = translator("mix.title", file=result.samples.name)
    return View(
        title,
        build_blocks,
        result.notes,
        [build_fractions_sheet(result, translator)],
        lambda: _iter_records(result, translator),
        to_json_data,
    )


def _get_source_columns(result: MixingResult) -> dict[str, int]:
    """Return the column index of each end-member in the fraction arrays, by source name."""
    return {name: result.model.sources.index(name) for name in result.sources}


def _format_fraction(result: MixingResult, row: int, source: int) -> str:
    estimate, low, high = (getattr(result.fractions, bound)[row, source] for bound in _ESTIMATE_FIELDS)
    if high < NEGLIGIBLE_FRACTION:
        return "<1%"
    return "–" if np.isnan(estimate) else f"{100 * estimate:.0f}% ({100 * low:.0f}–{100 * high:.0f})"


def _format_remark(result: MixingResult, row: int, translator: Translator) -> str:
    if row in result.failures:
        return translator.join_sentences(*map(translator.format_finding, result.failures[row]))
    names = result.model.sources
    return translator.join_sentences(
        *map(translator.format_finding, result.verdicts.abstention.reasons.get(row, ())),
        _format_dilution(result, row, translator),
        *map(translator.format_finding, result.remarks.get(row, ())),
        *(
            translator("mix.indistinguishable", a=names[first], b=names[second])
            for first, second in result.fractions.confounded_pairs.get(row, ())
        ),
    )


def _format_dilution(result: MixingResult, row: int, translator: Translator) -> str:
    dilution = float(result.fractions.dilution[row])
    return translator("mix.diluted", fraction=round(dilution, 1)) if dilution > 0 else ""


def _rank_main_sources(result: MixingResult, row: int) -> list[int]:
    estimate = result.fractions.estimate[row]
    return [index for index in np.argsort(-estimate, kind="stable").tolist() if estimate[index] >= MIN_MAIN_FRACTION]


def _format_main_fractions(result: MixingResult, row: int, translator: Translator) -> str:
    """Return the fractions of at least `MIN_MAIN_FRACTION`. Bounds on hazardous sources come from the verdict."""
    ranked = _rank_main_sources(result, row)
    return translator.join_items(
        f"{result.model.sources[index]} {_format_fraction(result, row, index)}" for index in ranked
    )


def format_mixture(result: MixingResult, row: int, translator: Translator) -> str:
    """Return a sentence to follow the verdict, on the fractions with informative intervals;
    "" for an invalid analysis.
    """
    if result.verdicts.abstention.is_invalid[row] or result.verdicts.abstention.is_gauge[row]:
        return ""
    if row in result.failures:
        return _format_remark(result, row, translator)
    if row in result.remarks:  # the alarm states the fraction
        return translator.join_sentences(
            _format_dilution(result, row, translator), *map(translator.format_finding, result.remarks[row])
        )
    ranked = _rank_main_sources(result, row)
    is_informative = result.fractions.flag_informative_sources(row)
    if not is_informative[ranked[0]]:
        return translator("mix.too_wide")
    # The verdict already bounds every hazardous source except the main one.
    ranked = ranked[:1] + [index for index in ranked[1:] if not result.model.is_hazardous[index]]
    fractions = [
        f"{result.model.sources[index]} {_format_fraction(result, row, index)}"
        for index in ranked
        if is_informative[index]
    ]
    sentence = translator("mix.sentence", shares=fractions, confidence=result.confidence)
    return translator.join_sentences(sentence, _format_dilution(result, row, translator))


def build_fraction_blocks(result: MixingResult, translator: Translator) -> list[Block]:
    model = result.model
    sample_rows = [
        row for row in result.verdicts.select_priority_rows(MAX_ROWS) if not result.verdicts.abstention.is_gauge[row]
    ]
    has_source_columns = len(result.sources) <= MAX_SOURCE_COLUMNS
    remarks = {row: _format_remark(result, row, translator) for row in sample_rows}
    has_remarks = any(remarks.values())
    rows = Rows()
    for row in sample_rows:
        cells: list[Cell | str] = [result.samples.qualified_ids[row]]
        if has_source_columns:
            cells += [_format_fraction(result, row, index) for index in _get_source_columns(result).values()]
        else:
            cells.append(_format_main_fractions(result, row, translator))
        if has_remarks:
            cells.append(Cell(remarks[row], style="bad" if row in result.failures else ""))
        rows.append(cells)
    header = [translator("word.sample")]
    header += (
        [format_source_name(model, name, translator) for name in result.sources]
        if has_source_columns
        else [translator("mix.fractions")]
    )
    if has_remarks:
        header.append(translator("identify.marks"))
    blocks: list[Block] = [
        Table(header, rows),
        *build_truncation_note(translator, len(rows), int((~result.verdicts.abstention.is_gauge).sum())),
    ]
    notes = [translator("mix.about", confidence=result.confidence)]
    if result.tracers:
        notes.append(translator("mix.with_tracers", analytes=result.tracers))
    if len(result.sources) < len(model.sources):
        blocks.append(Text(translator("mix.only", sources=result.sources)))
    blocks.append(Text(translator.join_sentences(*notes), "aside"))
    if model.hazardous and not model.has_single_samples:
        levels: Rows = [
            [result.samples.qualified_ids[row], *make_hazard_cells(result.verdicts[row], model, translator)]
            for row in sample_rows
        ]
        blocks += [
            Heading(translator("mix.hazards"), 3),
            Table([translator("word.sample"), *build_hazard_header(model, translator)], levels),
        ]
    return blocks


def build_time_series_blocks(result: MixingResult, translator: Translator) -> list[Block]:
    blocks: list[Block] = []
    for series in result.time_series[:MAX_SITES]:
        blocks += [
            Heading(translator("mix.time_series", site=series.site, count=len(series.rows)), 3),
            _build_time_series_table(result, series, translator),
            Text(translator("trend.allowance_note", allowance=translator(f"trend.{series.allowance}")), "aside"),
        ]
    if result.time_series:
        notes = [translator("mix.about_time_series")]
        if failed_rows := [row for row in result.failures if not result.verdicts.abstention.is_gauge[row]]:
            sample_ids = result.samples.qualified_ids[failed_rows].tolist()
            notes.append(translator("mix.not_in_trend", count=len(sample_ids), samples=sample_ids))
        blocks.append(Text(translator.join_sentences(*notes), "aside"))
    return blocks + build_truncation_note(translator, min(len(result.time_series), MAX_SITES), len(result.time_series))


def _build_time_series_table(result: MixingResult, series: FractionSeries, translator: Translator) -> Table:
    model = result.model
    sampled_rows = series.rows[np.unique(np.linspace(0, len(series.rows) - 1, MAX_SERIES_POINTS).round().astype(int))]
    slope_scale = 100.0  # converts a slope to percentage points
    if not series.has_dates:
        slope_title = translator("mix.per_sample")
    elif np.ptp(series.times) < 1:
        slope_title = translator("mix.per_day")
        slope_scale /= MONTH_DAYS
    else:
        slope_title = translator("mix.per_month")
    rows = Rows()
    for name, index in _get_source_columns(result).items():
        trend = series.trends[name]
        fractions = result.fractions.estimate[:, index]
        if name in model.hazardous or trend.rising or fractions[series.rows].max() >= MIN_SERIES_FRACTION:
            series_text = " ".join(format_percent(value).rstrip("%") for value in fractions[sampled_rows])
            rows.append(
                [
                    format_source_name(model, name, translator),
                    series_text,
                    make_fixed_cell(slope_scale * trend.slope, 1),
                    make_p_value_cell(trend.p_value),
                ]
            )
    return Table(
        [translator("word.source"), translator("mix.fraction_over_time"), slope_title, translator("mix.p_rising")], rows
    )


def build_fractions_sheet(result: MixingResult, translator: Translator) -> Sheet:
    def to_columns(rows: slice) -> dict[str, list[Any]]:
        verdicts = [result.verdicts[row] for row in range(len(result.samples))[rows]]
        table = build_label_columns(result.samples, rows) | {"fits": result.fractions.has_fit[rows].tolist()}
        for name, index in _get_source_columns(result).items():
            table |= {
                f"{bound}_{name}": to_nullable_list(getattr(result.fractions, bound)[rows, index], 3)
                for bound in _ESTIMATE_FIELDS
            }
        table["dilution"] = to_nullable_list(result.fractions.dilution[rows], 3)
        table["remark"] = [_format_remark(result, row, translator) for row in range(len(result.samples))[rows]]
        table |= build_hazard_columns(verdicts, result.model, translator)
        if result.monitoring.has_history:
            table |= build_alarm_level_column(result.monitoring, rows)
        return table

    return Sheet(translator("mix.fractions"), len(result.samples), to_columns)


def _iter_records(result: MixingResult, translator: Translator) -> Iterator[dict[str, Any]]:
    names = result.model.sources
    fractions = result.fractions
    for row in range(len(result.samples)):
        verdict = result.verdicts[row]
        by_source = {
            name: {bound: to_finite(getattr(fractions, bound)[row, index]) for bound in _ESTIMATE_FIELDS}
            for name, index in _get_source_columns(result).items()
        }
        yield {
            "sample": verdict.sample,
            "shares": None if row in result.failures else by_source,
            "no_shares": [serialize_note(reason, translator) for reason in result.failures.get(row, ())],
            "dilution": to_finite(fractions.dilution[row]),
            "fits": bool(fractions.has_fit[row]),
            "cannot_tell_apart": [
                [names[first], names[second]] for first, second in fractions.confounded_pairs.get(row, ())
            ],
            "alarm": get_alarm_level(result.monitoring, row),
            "hazards": build_hazard_records(verdict, translator),
            "unclassified": verdict.unclassified,
            "signs": [serialize_note(indicator, translator) for indicator in verdict.signs],
        }
