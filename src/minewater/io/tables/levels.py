"""Turn the analyte lines that name no analyte into labels of the samples, give them roles, and record their meaning."""

from collections.abc import Sequence
from itertools import pairwise

from minewater.core.diagnostics import make_finding
from minewater.io.formats.grid import fill_forward
from minewater.io.options import IGNORE, ReadOptions
from minewater.io.parse_report import CellStatus, ParseReport, get_cell_status
from minewater.io.parsing.vocabulary import get_row_role
from minewater.io.tables.grouping import KEY_ROLES, split_header_levels
from minewater.io.tables.headings import AnalyteLines, is_subheading
from minewater.io.tables.lines import discard_lines
from minewater.io.tables.model import SAMPLED_LINES, UNTITLED_RANK, Axis, Level, Table, map_texts, take_lines
from minewater.io.tables.qualifiers import find_flag_columns, find_limit_columns
from minewater.io.tables.results import Attachments
from minewater.io.tables.roles import (
    classify_value_kind,
    extract_unit_label,
    infer_role,
    is_assessment,
    is_missing,
    is_result,
)
from minewater.samples.metadata import COORDINATE_PAIRS, REMARK

MAX_FILLED_LINES = 2_000  # a larger table is not typed with merged cells
# The roles that every candidate fills, and not only the best.
_SHARED_ROLES = ("", "flag", "detection_limit", "kind", "fraction", "reportable", "detail", "name", "round", IGNORE)
_MEANING_BY_ROLE = (
    dict.fromkeys(("time", "month", "day"), "date")
    | dict.fromkeys(("cas", "control", "value_kind", "occasion", "detected", "undetected"), "detail")
    | {"limit_unit": "unit", "basis": "unit", "name": "id"}
)


def separate_label_lines(
    table: Table, groups: Sequence[AnalyteLines], options: ReadOptions, parse_report: ParseReport
) -> Attachments:
    """Remove the analyte lines that name no analyte. They become sample levels, unless the table is long."""
    analytes, samples = table.analytes, table.samples
    first_result = min((int(group.lines[0]) for group in groups if group.heading.analyte), default=0)
    removed_lines = []
    for group in groups:
        line = int(group.lines[0])
        name = table.names.cells[line]
        if group.heading.analyte:
            continue
        removed_lines += group.lines.tolist()
        overridden = list(filter(options.get_override, (group.title, *group.parts)))
        if (kind := classify_value_kind(name, options)) in ("index", "limit") and not analytes.overrides.get(line):
            parse_report.report_skipped([name])
            discard_lines(analytes, group.lines, kind, parse_report)
            continue
        if not table.is_wide and (len(group.lines) > 1 or analytes.list_levels(*KEY_ROLES)):
            if name:  # a result with no name stays unexplained
                meaning = IGNORE if IGNORE in map(options.get_override, overridden) else ""
                parse_report.record_column(group.title, meaning, parts=group.parts)
                parse_report.mark_cells(analytes.grid, get_cell_status(meaning), group.lines, role=meaning)
            continue
        # "Units" under the ids labels its row. Only among the names does it title a column.
        titles = overridden or [
            text for text in group.parts if text == name or (table.is_wide and not get_row_role(text))
        ]
        rank, role = min(((rank, role) for role, rank in map(options.resolve_role, titles) if role), default=(0, ""))
        rank, role = (-1, analytes.overrides[line]) if line in analytes.overrides else (rank, role)
        samples.levels.append(Level(samples.grid, line, group.parts, role, rank, table.is_wide and line < first_result))
        parse_report.mark_cells(
            analytes.grid,
            CellStatus.HEADING,
            [line],
            [level.index for level in analytes.levels if level.index >= 0],
            "heading",
        )
    analytes.remove_lines(removed_lines)
    is_long = any(len(group.lines) > 1 for group in groups)
    attachments = Attachments({}, {}) if is_long else _attach_qualifier_lines(table, groups)
    samples.levels = [level for level in samples.levels if level.role == IGNORE or level.has_data(samples.lines)]
    if table.is_wide:
        _fill_merged_labels(samples, parse_report)
    return attachments


def _fill_merged_labels(axis: Axis, parse_report: ParseReport) -> None:
    """Copy down a site or date that is written once over rows that an inner label divides, as after export to CSV."""
    for level, inner in reversed(list(pairwise(level for level in axis.levels if level.is_leading))):
        if level.role not in ("site", "date", "stage", "round", "") or len(axis.lines) > MAX_FILLED_LINES:
            continue
        cells = take_lines(level.cells, axis.lines)
        is_blank = (cells == "") & (take_lines(inner.cells, axis.lines) != "")
        is_repeated = ((cells[1:] == cells[:-1]) & (cells[1:] != "")).any()
        if 3 * is_blank.sum() >= len(cells) and cells[0] and not is_repeated and inner.role not in ("id", "source"):
            level.set_labels(axis.lines, fill_forward(cells, cells == ""))
            parse_report.notes.append(make_finding("read.labels_filled", heading=level.title))


def _attach_qualifier_lines(table: Table, groups: Sequence[AnalyteLines]) -> Attachments:
    """Return the lines such as "As flag" or "As RL" that qualify an analyte's line, and give their levels that role."""
    samples = table.samples
    lines = [int(group.lines[0]) for group in groups]
    titles, headings = [group.title for group in groups], [group.heading for group in groups]
    levels = {level.index: level for level in samples.levels}
    free_roles = ("", "flag", "detail", "detected", "undetected", REMARK)
    assigned = [index for index, line in enumerate(lines) if line not in levels or levels[line].role not in free_roles]
    flags = find_flag_columns(
        titles, headings, lambda index: take_lines(samples.grid.cells[:, lines[index]], samples.lines), assigned
    )
    limits = {
        lines[index]: lines[limit]
        for index, limit in find_limit_columns(titles, headings).items()
        if lines[limit] in levels
    }
    for line in limits.values():
        levels[line].role = "detection_limit"
    for index in (index for indices in flags.values() for index in indices):
        levels[lines[index]].role = "flag"
    return Attachments(
        {lines[index]: [(lines[flag], titles[flag]) for flag in indices] for index, indices in flags.items()}, limits
    )


def assign_sample_roles(table: Table, options: ReadOptions) -> None:
    """Give roles to the levels of the sample axis by their contents, now that only samples remain."""
    axis = table.samples
    if not table.is_wide:
        split_header_levels(axis, options)
        if len(axis.lines) == 1 and table.analytes.list_levels("id", "site"):  # it titles the results, not a sample
            axis.levels = [level for level in axis.levels if level.role != "name"]
    for level in axis.levels:
        is_untitled = level.role in ("", "analyte", "result")
        if level.rank < 0 or not (is_untitled or level.role in ("source", "date", "occasion", "detail")):
            continue
        texts = level.list_texts(axis.lines[:SAMPLED_LINES])
        if level.is_leading and len(set(map(extract_unit_label, texts)) - {""}) > 1:
            level.role, level.cells = "unit", map_texts(level.cells, lambda text: extract_unit_label(text) or text)
            continue
        role = infer_role(texts)
        role = role and (infer_role(level.list_texts(axis.lines)) if is_untitled or role == "time" else "")
        if (
            level.is_leading
            and texts
            and all(classify_value_kind(text, options) in ("result", "summary") for text in texts)
        ):
            level.role = "value_kind"
        elif role == "time" or (
            is_untitled and role not in ("", "flag") and not (role == "date" and axis.get_level(role))
        ):
            level.role, level.rank = role, UNTITLED_RANK
        elif is_untitled or level.role == "occasion":
            is_value = level.title and all(is_assessment(text) or is_result(text) for text in texts)
            level.role = "name" if level.is_leading and not is_value and not axis.list_levels("id", "site") else ""
    for level in axis.list_levels("stage", "round"):
        level.cells = map_texts(level.cells, lambda text: "" if is_missing(text) else text)
        if level.role == "stage" and level.rank >= 0 and all(map(is_result, level.list_texts(axis.lines))):
            level.role = ""  # the stage of a river
    if table.is_wide:  # only the most specific column names the samples
        for level in sorted(
            (level for level in axis.list_levels("name") if level.index >= 0),
            key=lambda level: -len(level.list_texts(axis.lines)),
        )[1:]:
            level.role = ""
    for pair in COORDINATE_PAIRS:
        levels = [*table.analytes.list_levels(*pair), *axis.list_levels(*pair)]
        for level in levels if len({level.role for level in levels}) == 1 else ():
            level.role = ""  # half of a coordinate pair may be any quantity


def record_levels(table: Table, parse_report: ParseReport) -> None:
    """Record the meaning of each level, and the status and role of its cells."""
    for axis in (table.analytes, table.samples):
        for level in axis.levels:
            if level.index < 0:
                continue
            meaning = _MEANING_BY_ROLE.get(level.role, level.role)
            if level.role not in _SHARED_ROLES and level is not axis.get_level(level.role):
                meaning = "" if table.is_wide and axis is table.samples else "detail"
            is_header = level.is_leading and axis.grid.is_transposed
            is_heading = not meaning and (is_header or (axis is table.analytes and is_subheading(level, table)))
            if not is_heading and (level.title or not (is_header or level is table.names)) and len(axis.lines):
                title = level.title or axis.grid.get_address(axis.lines[0], level.index)
                parse_report.record_column(title, meaning, parts=level.parts)
                if not level.title and not meaning:
                    parse_report.quote_untitled_line(title, take_lines(level.cells, axis.lines))
            status = CellStatus.HEADING if is_heading else get_cell_status(meaning)
            if is_header and meaning in ("analyte", "unit"):
                status = CellStatus.HEADING
            parse_report.mark_cells(
                axis.grid,
                status,
                axis.lines,
                [level.index],
                "analyte" if is_heading and axis is table.analytes else meaning,
            )
    for level in table.samples.levels if not table.is_wide else ():
        # What remains of a row of labels or of an unknown analyte stands under the limits.
        parse_report.mark_cells(table.analytes.grid, CellStatus.HEADING, [level.index], role="heading")
