"""Permit compliance: breaches and inconclusive results, as blocks, JSON and a sheet."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from minewater.core.arrays import factorize_strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Translator
from minewater.jobs.grade import Grading
from minewater.report.blocks import Block, Bullets, Cell, Heading, Rows, Sheet, Table, Text, to_finite
from minewater.report.views.grade_data import build_limit_record
from minewater.report.views.grade_limits import (
    STATUS_STYLES,
    format_comparison_name,
    format_limit,
    format_limit_unit,
    format_removal,
    format_verification,
    list_unmeasured_keys,
    make_comparison_cell,
    make_screening_cell,
)
from minewater.reuse.compliance import LimitComparison, PermitCompliance
from minewater.reuse.screening import ScreeningStatus
from minewater.samples.metadata import OCCASION_ROLES
from minewater.samples.table import QUALIFIER_SYMBOLS, Samples

MAX_BREACHES = 200  # per permit; workbooks and JSON list every breach
MAX_INCONCLUSIVE_RESULTS = 25
_COMPARISON_HEADER_CODES = ("word.indicator", "word.result", "permit.limit", "word.unit")


def build_breach_blocks(result: Grading, translator: Translator) -> list[Block]:
    """Return the breaches, inconclusive results and unmeasured indicators of each permit; [] without a permit."""
    blocks: list[Block] = []
    for permit in result.permits:
        level = permit.screening.level
        title = translator("permit.title", name=translator.select_translation(level.title))
        blocks.append(Heading(f"{title} · {translator.join_items(level.outfalls, 8)}" if level.outfalls else title, 3))
        blocks.append(_build_permit_conclusion(permit, translator))
        blocks += _build_scope_blocks(result, permit, translator)
        blocks += _build_comparison_blocks(result, permit, permit.breaches, MAX_BREACHES, "permit.removal", translator)
        if permit.possible_breaches:
            blocks.append(
                Text(
                    translator(
                        "permit.uncertain_results", names=_format_indicator_counts(permit.possible_breaches, translator)
                    ),
                    "warn",
                )
            )
            blocks += _build_comparison_blocks(
                result, permit, permit.possible_breaches, MAX_INCONCLUSIVE_RESULTS, "permit.cause", translator
            )
        if permit.unmeasured:
            blocks.append(Bullets(_format_unmeasured(result.samples, permit, translator)))
        if verification := format_verification(permit.screening.level, translator):
            blocks.append(Text(translator("grade.verified_from", text=verification), "aside"))
    return blocks


def build_sample_permit_blocks(result: Grading, row: int, translator: Translator) -> list[Block]:
    """Return the result of sample `row` under each permit."""
    blocks: list[Block] = []
    for permit in (permit for permit in result.permits if permit.scope.is_covered[row]):
        screening = permit.screening
        cell = make_screening_cell(screening, row, translator)
        sentences = [
            translator("permit.finding", name=translator.select_translation(screening.level.title), text=cell.text)
        ]
        if keys := list_unmeasured_keys(screening, row):
            sentences.append(translator("permit.unmeasured", analytes=keys))
        blocks.append(Text(translator.join_sentences(*sentences), cell.style))
    return blocks


def make_outcome_cell(permit: PermitCompliance, row: int, translator: Translator) -> Cell:
    if not permit.scope.is_covered[row]:
        return Cell(translator("permit.cell_exempt"))
    screening = permit.screening
    outcome = screening.outcome[row]
    if outcome == ScreeningStatus.NOT_MEASURED:
        return Cell(translator("grade.unmeasured"))
    if outcome == ScreeningStatus.MEETS:
        return Cell(
            translator(
                "permit.cell_within", count=int(screening.measured_counts[row]), total=len(screening.level.limits)
            )
        )
    if outcome == ScreeningStatus.FAILS:
        failing_keys = [key for key, statuses in screening.statuses.items() if statuses[row] == ScreeningStatus.FAILS]
        return Cell(translator("permit.cell_breach", analytes=failing_keys), style=STATUS_STYLES[outcome])
    uncertain_keys = [
        key
        for key, statuses in screening.statuses.items()
        if statuses[row] in (ScreeningStatus.UNCERTAIN, ScreeningStatus.SUSPECTED)
    ]
    return Cell(translator("permit.cell_uncertain", analytes=uncertain_keys), style=STATUS_STYLES[outcome])


def build_label_table(samples: Samples, rows: Sequence[int], translator: Translator) -> Table:
    """Return a table of the sample ids of `rows`, with sites, dates, stages and rounds where `samples` has them."""
    columns = {translator("word.sample"): [samples.ids[row] for row in rows]}
    if samples.has_sites and (samples.sites != samples.ids).any():
        columns[translator("column.site")] = [samples.sites[row] for row in rows]
    if samples.has_dates:
        dates = samples.date_texts()
        columns[translator("column.date")] = [dates[row] or "" for row in rows]
    for role in OCCASION_ROLES:
        if role in samples.particulars:
            columns[translator(f"column.{role}")] = [samples.particulars[role][row] for row in rows]
    return Table.from_columns(columns)


def format_month(samples: Samples, row: int, translator: Translator) -> str:
    return translator("permit.no_month") if np.isnat(samples.dates[row]) else str(samples.dates[row])[: len("2024-01")]


def _build_scope_blocks(result: Grading, permit: PermitCompliance, translator: Translator) -> list[Block]:
    """Return the outfalls that have no samples, the points that the permit omits, and how its means were formed."""
    scope = permit.scope
    blocks: list[Block] = []
    if scope.missing_outfalls:
        blocks.append(Text(translator("permit.missing_outfalls", sites=list(scope.missing_outfalls)), "warn"))
    remarks = []
    if exempt_points := factorize_strings(scope.points[~scope.is_covered])[0]:
        names = [name or translator("permit.unnamed_point") for name in exempt_points[:MAX_LISTED_ITEMS]]
        code = "permit.exempt_unnamed" if permit.screening.level.outfalls else "permit.exempt_by_type"
        remarks.append(translator(code, sites=names))
    if permit.means:
        remarks.append(translator("permit.about_means"))
        if (scope.series != scope.points)[scope.is_covered].any():
            remarks.append(translator("permit.means_no_sites"))
        if undated_count := int(np.isnat(result.samples.dates[scope.is_covered]).sum()):
            remarks.append(translator("permit.means_undated", count=undated_count))
    return [*blocks, Text(translator.join_sentences(*remarks), "aside")] if remarks else blocks


def _build_permit_conclusion(permit: PermitCompliance, translator: Translator) -> Text:
    total = int(permit.scope.is_covered.sum())
    if not total:
        return Text(translator("permit.none_covered"), "" if permit.screening.level.outfalls else "warn")
    if permit.breaches:
        names = _format_indicator_counts(permit.breaches, translator)
        if all(breach.averaged_count for breach in permit.breaches):
            return Text(translator("permit.breached_monthly", names=names), "bad")
        return Text(translator("permit.breached", count=int(permit.is_breached.sum()), total=total, names=names), "bad")
    if permit.possible_breaches:
        return Text(translator("permit.none_proven", total=total), "warn")
    if not permit.screening.measured_counts.any():
        return Text(translator("permit.none_measured"), "warn")
    return Text(translator("permit.none_found", total=int((permit.screening.measured_counts > 0).sum())), "lead")


def _format_indicator_counts(comparisons: Sequence[LimitComparison], translator: Translator) -> list[str]:
    counts = Counter((comparison.key, bool(comparison.averaged_count)) for comparison in comparisons)
    return [
        translator("permit.analyte_mean_count" if is_mean else "permit.analyte_count", analyte=key, count=result_count)
        for (key, is_mean), result_count in counts.most_common()
    ]


def _build_comparison_blocks(
    result: Grading,
    permit: PermitCompliance,
    comparisons: Sequence[LimitComparison],
    max_rows: int,
    last_header_code: str,
    translator: Translator,
) -> list[Block]:
    """Return a table of `comparisons`, limited to the `max_rows` that belong to the worst samples."""
    if not comparisons:
        return []
    selected = comparisons
    if len(comparisons) > max_rows:
        ranks = np.argsort(result.rows_by_severity).tolist()
        selected = sorted(comparisons, key=lambda comparison: ranks[comparison.row])[:max_rows]
    labels = _build_comparison_labels(result.samples, selected, translator)
    rows: Rows = []
    for comparison, label in zip(selected, labels.rows, strict=True):
        last_cell = _format_cause(permit, comparison, translator) or format_removal(comparison, translator)
        rows.append([*label, *_make_comparison_cells(permit, comparison, translator), last_cell])
    blocks: list[Block] = [
        Table([*labels.header, *map(translator, _COMPARISON_HEADER_CODES), translator(last_header_code)], rows)
    ]
    if len(selected) < len(comparisons):
        blocks.append(Text(translator("permit.more", shown=len(selected), total=len(comparisons)), "aside"))
    return blocks


def _build_comparison_labels(samples: Samples, comparisons: Sequence[LimitComparison], translator: Translator) -> Table:
    """Return the labels of each comparison's sample. A monthly mean has its month and its number of results."""
    table = build_label_table(samples, [comparison.row for comparison in comparisons], translator)
    rows: Rows = []
    for comparison, cells in zip(comparisons, table.rows, strict=True):
        labels = dict(zip(table.header, cells, strict=True))
        if comparison.averaged_count > 1:
            labels[translator("word.sample")] = translator("permit.averaged_count", count=comparison.averaged_count)
            labels[translator("column.date")] = format_month(samples, comparison.row, translator)
            labels[translator("column.round")] = ""
        rows.append([labels[title] for title in table.header])
    return Table(table.header, rows)


def _make_comparison_cells(permit: PermitCompliance, comparison: LimitComparison, translator: Translator) -> list[Cell]:
    return [
        Cell(format_comparison_name(permit.screening.level.limits[comparison.key], comparison, translator)),
        make_comparison_cell(comparison, translator),
        Cell(format_limit(comparison, translator)),
        Cell(format_limit_unit(comparison.limit, translator)),
    ]


def _format_cause(permit: PermitCompliance, comparison: LimitComparison, translator: Translator) -> str:
    if comparison.cause == "related":
        return translator("permit.why_related", related=permit.screening.level.limits[comparison.key].related)
    return translator(f"permit.why_{comparison.cause}") if comparison.cause else ""


def _format_unmeasured(samples: Samples, permit: PermitCompliance, translator: Translator) -> list[str]:
    lines = []
    is_covered = permit.scope.is_covered
    if never_measured_keys := [key for key, mask in permit.unmeasured.items() if mask[is_covered].all()]:
        lines.append(translator("permit.never_measured", analytes=never_measured_keys))
    # Indicators that are missing from the same samples, such as those of a quarterly panel, are grouped in one line.
    groups: dict[bytes, list[str]] = {}
    for key, mask in permit.unmeasured.items():
        if key not in never_measured_keys:
            groups.setdefault(mask.tobytes(), []).append(key)
    for keys in groups.values():
        missing_rows = np.flatnonzero(permit.unmeasured[keys[0]])
        sample_names = samples.names[missing_rows[:MAX_LISTED_ITEMS]].tolist()
        lines.append(
            translator("permit.sometimes_unmeasured", analytes=keys, count=len(missing_rows), samples=sample_names)
        )
    return lines


def summarize_permits(result: Grading, translator: Translator) -> dict[str, Any]:
    """Return the `permits` entry of the JSON output, or {} without a permit."""
    if not result.permits:
        return {}
    samples = result.samples
    dates = samples.date_texts()

    def build_record(comparison: LimitComparison) -> dict[str, Any]:
        return {
            "sample": samples.ids[comparison.row],
            "site": samples.sites[comparison.row] or None,
            "date": dates[comparison.row],
            **{role: samples.particular(role)[comparison.row] or None for role in OCCASION_ROLES},
            "indicator": comparison.key,
            "qualifier": QUALIFIER_SYMBOLS[comparison.qualifier] or None,
            "calculated": comparison.calculated,
            "averaged": comparison.averaged_count or None,
            "low": to_finite(comparison.low),
            "high": to_finite(comparison.high),
            **build_limit_record(comparison.limit),
        }

    permits = {}
    for permit in result.permits:
        permits[permit.screening.level.key] = {
            "name": translator.select_translation(permit.screening.level.title),
            "monthly_mean": permit.screening.level.is_monthly_mean,
            "exempt_sites": factorize_strings(permit.scope.points[~permit.scope.is_covered])[0],
            "missing_outfalls": list(permit.scope.missing_outfalls),
            "samples_in_breach": int(permit.is_breached.sum()),
            "breaches": [
                build_record(comparison) | {"removal": to_finite(round(comparison.removal, 6))}
                for comparison in permit.breaches
            ],
            "doubts": [
                build_record(comparison) | {"cause": comparison.cause} for comparison in permit.possible_breaches
            ],
            "not_measured": {key: int(mask.sum()) for key, mask in permit.unmeasured.items()},
        }
    return {"permits": permits}


def build_permit_sheets(result: Grading, translator: Translator) -> list[Sheet]:
    """Return one sheet of all breaches followed by all inconclusive results, or [] if there are none."""
    entries = [(permit, comparison) for permit in result.permits for comparison in permit.breaches]
    entries += [(permit, comparison) for permit in result.permits for comparison in permit.possible_breaches]
    if not entries:
        return []

    def to_columns(rows: slice) -> dict[str, list[Any]]:
        labels = _build_comparison_labels(result.samples, [comparison for _, comparison in entries[rows]], translator)
        header_codes = (
            "permit.standard",
            "permit.outcome",
            *_COMPARISON_HEADER_CODES,
            "permit.removal",
            "permit.cause",
        )
        lines = []
        for (permit, comparison), label in zip(entries[rows], labels.rows, strict=True):
            title = translator.select_translation(permit.screening.level.title)
            outcome = translator("grade.failing" if comparison.status == ScreeningStatus.FAILS else "grade.open")
            cells = [
                cell.text if cell.value is None else cell.value
                for cell in _make_comparison_cells(permit, comparison, translator)
            ]
            lines.append(
                [
                    *label,
                    title,
                    outcome,
                    *cells,
                    format_removal(comparison, translator),
                    _format_cause(permit, comparison, translator),
                ]
            )
        header = [*labels.header, *map(translator, header_codes)]
        return {title: [line[column] for line in lines] for column, title in enumerate(header)}

    return [Sheet(translator("permit.sheet"), len(entries), to_columns)]
