"""Separate the lines that hold results from those that label them, or hold limits, indices, summaries or controls."""

import re

import numpy as np

from minewater.core.arrays import Ints, build_mask, factorize_strings
from minewater.core.diagnostics import make_finding
from minewater.io.options import IGNORE, VALUE_KINDS, ReadOptions
from minewater.io.parse_report import CellStatus, ParseReport
from minewater.io.parsing.headings import resolve_column_key
from minewater.io.parsing.values import has_leading_digit, parse_column, parse_result_cell
from minewater.io.parsing.vocabulary import UNKNOWN_CODE, classify_code, classify_label, classify_qualifier, is_remark
from minewater.io.tables.captions import extract_date
from minewater.io.tables.model import SAMPLED_LINES, Axis, Level, Table, map_texts, take_lines
from minewater.io.tables.qualifiers import NO_ANSWERS, YES_ANSWERS
from minewater.io.tables.roles import MAX_DISTINCT_CODES, classify_value_kind, has_results, is_assessment, is_missing

MIN_LIMIT_RATIO = 10  # of the lowest result to an unlabelled detection limit
_MEAN = re.compile(r"(?i)平均|均值|mean|average")
_SENTENCE_MARK = re.compile("[:：。]")
_DERIVED_KINDS = ("limit", "index", "summary")
_STATUS_BY_KIND = {"control": CellStatus.OTHER_KIND, "remark": CellStatus.REMARK, IGNORE: CellStatus.IGNORED}
_EXCLUDING_CODES = ("control", "not_water", "control_code", "solids", "rejected")
_KIND_LEVEL_ROLES = (
    "",
    "id",
    "site",
    "source",
    "date",
    "stage",
    "round",
    "occasion",
    "serial",
    "analyte",
    "value_kind",
)


def discard_lines(axis: Axis, lines: Ints | list[int], kind: str, parse_report: ParseReport) -> None:
    """Remove `lines` from `axis`, and record that they hold values of `kind` and not results."""
    parse_report.mark_cells(axis.grid, _STATUS_BY_KIND.get(kind, CellStatus.NO_SAMPLE), lines, role=kind)
    axis.remove_lines(lines)


def discard_derived_analyte_lines(table: Table, options: ReadOptions, parse_report: ParseReport) -> None:
    """Remove the analyte lines whose other labels announce an index, a limit, a summary or a control."""
    axis = table.analytes
    for kind in (*_DERIVED_KINDS, *([] if table.is_wide else [IGNORE])):
        discard_lines(
            axis,
            [line for line, meaning in axis.overrides.items() if meaning == kind and line in axis.lines],
            kind,
            parse_report,
        )
    is_analyte = build_mask(
        table.names.cells, lambda text: not table.is_wide or options.resolve_heading(text).analyte is not None
    )
    for level in axis.levels:
        if (
            level is table.names
            or level.role not in _KIND_LEVEL_ROLES
            or not (level.is_leading or level.role in ("id", "site"))
        ):
            continue
        lines = axis.lines[is_analyte[axis.lines] & ~np.isin(axis.lines, list(axis.overrides))]
        labels = take_lines(level.cells, lines)
        if not level.role and len(level.list_texts(lines[:SAMPLED_LINES])) > MAX_DISTINCT_CODES:
            continue  # free text
        kinds = map_texts(labels, lambda text: classify_value_kind(text, options))
        kinds[kinds == "summary"] = map_texts(
            labels[kinds == "summary"], lambda text: "" if _is_fraction(text) else "summary"
        )
        discarded_kinds = ("control", *_DERIVED_KINDS) + (("other",) if level.role == "value_kind" else ())
        for kind in discarded_kinds if level.index > table.names.index or not table.is_wide else ("limit", "index"):
            if (is_kind := kinds == kind).any():
                parse_report.report_skipped(list(dict.fromkeys(labels[is_kind].tolist())))
                discard_lines(axis, lines[is_kind], kind, parse_report)
        if level.role == "value_kind":  # beside a row of results, an unknown word marks some other quantity
            is_unknown = (kinds == "") & build_mask(
                labels, lambda text: bool(text) and not classify_label(text) and not re.search(r"\d", text)
            )
            for label in dict.fromkeys(labels[is_unknown].tolist()):
                parse_report.record_column(label, "")
            parse_report.mark_cells(axis.grid, CellStatus.NOT_UNDERSTOOD, lines[is_unknown])
            axis.remove_lines(lines[is_unknown])


def _is_fraction(text: str) -> bool:
    return classify_code("fraction", text) in ("total", "dissolved")


def separate_sample_lines(table: Table, result_lines: Ints, options: ReadOptions, parse_report: ParseReport) -> None:
    """Remove the sample lines that hold no sample. Those of units and detection limits become analyte levels."""
    axis = table.samples
    kinds, labels = _classify_by_labels(axis, options)
    if table.analytes.get_level("value_kind"):  # the rows say which are results, even under a title such as 评价结果
        kinds = {line: kind for line, kind in kinds.items() if kind != "other"}
    for line, meaning in axis.overrides.items():
        if meaning in VALUE_KINDS and line in axis.lines:
            kinds[line], labels[line] = meaning, axis.format_label(line)
    kinds = {line: kind for line, kind in kinds.items() if kind != "result" and not (kind == "flag" and table.is_wide)}
    kinds = _find_remark_lines(axis, result_lines) | kinds
    if table.is_wide and _starts_with_detection_limits(axis, result_lines) and axis.lines[0] not in kinds:
        kinds[int(axis.lines[0])] = "detection_limit"
        parse_report.notes.append(
            make_finding("read.limits_assumed", place=f"{axis.grid.sheet}#{axis.grid.rows[axis.lines[0]] + 1}")
        )
    if len(kinds) == len(axis.lines) and (means := [line for line in kinds if _MEAN.search(labels.get(line, ""))]):
        parse_report.notes.append(make_finding("read.means_used"))
        kinds = {line: kind for line, kind in kinds.items() if line not in means}
    lines_by_kind: dict[str, list[int]] = {}
    for line, kind in sorted(kinds.items()):
        lines_by_kind.setdefault(kind, []).append(line)
        texts = axis.grid.cells[line, result_lines].tolist()
        if kind in ("unit", "detection_limit", "flag"):
            table.analytes.levels.append(
                Level(table.analytes.grid, line, [labels.get(line, "")], kind, is_leading=False)
            )
        elif has_results(texts) or (kind in _DERIVED_KINDS and not all(map(is_missing, texts))):
            parse_report.report_skipped([labels.get(line) or axis.format_label(line)])
    for kind, lines in lines_by_kind.items():
        if kind in ("unit", "detection_limit", "flag"):
            parse_report.mark_cells(
                axis.grid, CellStatus.HEADING if kind == "unit" else CellStatus.USED, lines, role=kind
            )
        discard_lines(axis, lines, kind, parse_report)


def _classify_by_labels(axis: Axis, options: ReadOptions) -> tuple[dict[int, str], dict[int, str]]:
    """Return the kind of each sample line that has one, and the label that gives it."""
    kinds: dict[int, str] = {}
    labels: dict[int, str] = {}
    is_lowest = np.ones(len(axis.grid.cells), dtype=bool)
    has_ids = axis.get_level("id")
    for level in reversed(axis.levels):
        if level.role not in (*_KIND_LEVEL_ROLES, "detail") or not (level.is_leading or level.role in ("id", "site")):
            continue
        cells = take_lines(level.cells, axis.lines)
        if level.role == "date":
            cells = np.where(has_leading_digit(cells) & (np.strings.find(cells, "标") < 0), "", cells)
        texts = set(cells.tolist())
        has_dissolved = (
            any(classify_code("fraction", text) == "dissolved" for text in texts if len(text) > 1)
            if len(texts) < 10
            else False
        )
        for text in texts:
            kind = classify_value_kind(text, options)
            if kind in ("", "not_result") or (has_dissolved and _is_fraction(text)):
                continue
            lines = axis.lines[cells == text]
            if kind == "class" and level.role == "source":
                # Ledgers also name their sources "II类". Such a label recurs, or its row has an id.
                lines = (
                    lines[:0] if len(lines) > 1 or (has_ids and has_ids.cells[lines[0]] not in ("", text)) else lines
                )
            if kind == "other" and axis.grid.is_transposed:
                lines = lines[is_lowest[lines]]  # 评价结果 also heads groups of samples
            for line in lines.tolist():
                if kinds.get(line, "result") == "result" or kind in _DERIVED_KINDS:
                    kinds[line], labels[line] = "limit" if kind == "class" else kind, text
        if axis.grid.is_transposed:
            is_lowest &= level.cells == ""
    # SD and CV can be site names, unless they accompany other statistics.
    has_statistics = "summary" in kinds.values()
    return {
        line: "summary" if kind == "spread" else kind
        for line, kind in kinds.items()
        if kind != "spread" or has_statistics
    }, labels


def _find_remark_lines(axis: Axis, result_lines: Ints) -> dict[int, str]:
    """Return the kind of each line that has only sentences or assessments where its results should be."""
    lines = axis.lines
    for column in result_lines[:200].tolist():
        lines = lines[~has_leading_digit(take_lines(axis.grid.cells[:, column], lines))]
    leading = [level for level in axis.levels if level.is_leading or level.role in ("id", "site")]
    result_rows = np.setdiff1d(axis.lines, lines) if len(lines) else lines
    sample_labels = {text for level in leading for text in level.cells[result_rows].tolist()}
    date_level = axis.get_level("date")
    kinds = {}
    for line in lines.tolist() if len(axis.grid.cells.T) < 5000 else ():
        texts = axis.grid.get_row(line)
        values = [texts[column] for column in result_lines.tolist() if not is_missing(texts[column])]
        if has_results(values) or not any(texts):
            continue
        first = next(filter(None, texts))
        is_unlabelled = bool(leading) and not any(level.cells[line] for level in leading)
        is_lone = len(set(texts) - {""}) == 1 and (bool(values) or not leading or not leading[0].cells[line])
        is_sentence = is_remark(first) and (first.rstrip().endswith((":", "：")) or all(map(is_remark, values)))
        # A long site name resembles a sentence, but it has a date of its own, or results in another line.
        has_date = date_level and date_level.cells[line] != first and extract_date(date_level.cells[line])
        is_sentence &= not (first in sample_labels or (has_date and not _SENTENCE_MARK.search(first)))
        if values and all(map(is_assessment, values)):
            kinds[line] = "other"
        elif not axis.grid.is_transposed and (is_unlabelled or is_lone or is_sentence):
            kinds[line] = "remark"
    return kinds


def _starts_with_detection_limits(axis: Axis, result_lines: Ints) -> bool:
    """Return whether the first line alone has no label, and alone has units or numbers far below the others."""
    leading = [level for level in axis.levels if level.is_leading]
    if (
        len(axis.lines) < 2
        or not any(level.cells[axis.lines[1]] for level in leading)
        or axis.format_label(axis.lines[0])
    ):
        return False
    first, second = (axis.grid.get_row(line) for line in axis.lines[:2])
    results = {column: parse_result_cell(first[column]) for column in result_lines.tolist() if first[column]}
    if results and all(
        result.unit and not parse_result_cell(second[column]).unit for column, result in results.items()
    ):
        return True
    return len(results) > 2 and all(
        MIN_LIMIT_RATIO * result.value <= np.fmin.reduce(parse_column(axis.grid.cells[axis.lines[1:], column]).values)
        for column, result in results.items()
    )


def apply_status_codes(table: Table, axis: Axis, parse_report: ParseReport) -> None:
    """Remove the lines that a sample type, fraction or status excludes. An unknown code makes its results uncertain."""
    for level in axis.list_levels("kind", "fraction", "reportable"):
        cells = take_lines(level.cells, axis.lines)
        if level.role == "fraction" and axis is table.analytes:  # suspended solids are rightly the suspended part
            cells = np.where(
                build_mask(take_lines(table.names.cells, axis.lines), lambda name: resolve_column_key(name) == "SS"),
                "",
                cells,
            )
        codes, code_indices = factorize_strings(cells)
        # The short codes of database exports could mean anything in a table typed by hand.
        meanings = np.array(
            [_classify_status(level.role, code, axis is table.analytes) for code in codes], dtype=object
        )
        is_excluding = np.isin(meanings, _EXCLUDING_CODES)
        is_unknown = (meanings == UNKNOWN_CODE)[code_indices]
        get_address = axis.grid.make_address_lookup(axis.lines, level.index)
        parse_report.report_cells("read.unknown_words", is_unknown, cells, get_address, heading=level.title)
        axis.is_uncertain[axis.lines[is_unknown]] = True
        prefix = f"{level.title} " if level.role == "reportable" else ""
        parse_report.report_skipped(
            [prefix + code for code, excludes in zip(codes, is_excluding, strict=True) if excludes]
        )
        discard_lines(axis, axis.lines[is_excluding[code_indices]], "control", parse_report)


def _classify_status(role: str, code: str, allows_short_codes: bool) -> str:
    if role == "reportable":
        if code.lower() in (*YES_ANSWERS, *NO_ANSWERS):
            return "rejected" if code.lower() in NO_ANSWERS else ""
        return classify_qualifier(code)
    meaning = classify_code(role, code)
    return UNKNOWN_CODE if meaning == "control_code" and not allows_short_codes else meaning
