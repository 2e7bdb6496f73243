"""Read the value cells of a table, each with its unit, qualifiers and detection limit."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from minewater.core.analytes import PRESENCE, get_analyte
from minewater.core.arrays import STRING_DTYPE, Floats, Ints, Strings, build_mask, split_rows_by_group
from minewater.core.diagnostics import make_finding
from minewater.io.formats.grid import Grid
from minewater.io.options import ReadOptions
from minewater.io.parse_report import CellStatus, ParseReport
from minewater.io.parsing.headings import ParsedHeading, parse_heading
from minewater.io.parsing.remarks import group_remarks_by_sample
from minewater.io.parsing.values import (
    AMBIGUOUS_DECIMAL,
    ParsedColumn,
    detect_decimal_separators,
    has_leading_digit,
    has_rotten_egg_odour,
    parse_column,
)
from minewater.io.series import RawResultColumn, ResultSeries, apply_remarks, convert_column, convert_limits
from minewater.io.tables.headings import AnalyteLines, with_unit
from minewater.io.tables.model import Level, Table, group_items, take_lines
from minewater.io.tables.qualifiers import apply_flags
from minewater.io.tables.roles import is_missing
from minewater.samples.table import Qualifier

SAMPLED_CELLS = 20  # of each analyte, for evidence of the decimal separator


@dataclass(frozen=True, eq=False)
class Attachments:
    """The analyte lines that hold the `flags` and the detection `limits` of another, with their titles."""

    flags: dict[int, list[tuple[int, str]]]
    limits: dict[int, int]


@dataclass(frozen=True, eq=False)
class _Block:
    """The cells at the crossing of `analyte_lines` and `sample_lines`, flattened as by `Table.get_values`."""

    table: Table
    analyte_lines: Ints
    sample_lines: Ints

    def get_cells(self, analyte_line: int | None = None) -> Strings:
        lines = self.analyte_lines if analyte_line is None else np.array([analyte_line])
        return self.table.get_values(lines, self.sample_lines)

    def get_labels(self, level: Level) -> Strings:
        return take_lines(level.cells, self.analyte_lines).repeat(len(self.sample_lines))

    def make_address_lookup(self, row: int | None = None, column: int | None = None) -> Callable[[int], str]:
        """Return a function from a flat index to its cell's address, or to that in the given `row` or `column`."""
        grid = replace(self.table.analytes.grid, cells=np.empty(0))
        rows, columns = self.analyte_lines, self.sample_lines
        return lambda index: grid.get_address(
            rows[index // len(columns)] if row is None else row,
            columns[index % len(columns)] if column is None else column,
        )


def read_results(
    table: Table,
    groups: Sequence[AnalyteLines],
    attachments: Attachments,
    locate_samples: Callable[[Ints, Ints], Ints],
    ids: Strings,
    options: ReadOptions,
    parse_report: ParseReport,
) -> list[ResultSeries]:
    """Return the results of `groups`. `locate_samples` maps crossing lines to indices into the sample `ids`."""
    modifier_groups = list(_iter_modifier_groups(table))
    blocks = [
        (group, _apply_modifiers(group.heading, modifiers), _Block(table, group.lines, lines))
        for group in groups
        for modifiers, lines in modifier_groups
    ]
    all_cells = [block.get_cells() for _, _, block in blocks]
    is_presence = [bool(heading.analyte and heading.analyte.unit == PRESENCE) for _, heading, _ in blocks]
    parsed_blocks = _parse_cells(table.analytes.grid, all_cells, is_presence, options, parse_report)
    remark_groups = group_remarks_by_sample(table.caption, ids)
    all_series = []
    for (group, heading, block), cells, parsed in zip(blocks, all_cells, parsed_blocks, strict=True):
        samples = locate_samples(block.analyte_lines, block.sample_lines)
        get_address = block.make_address_lookup()
        is_used = False
        for remarks, applies in remark_groups:
            indices = np.flatnonzero(applies[samples])
            selection = slice(None) if len(indices) == len(cells) else indices
            if not len(indices):
                continue
            full_heading = apply_remarks(heading, remarks, parse_report)
            limits = _read_limits(block, attachments, full_heading)
            column = RawResultColumn(
                title=group.title,
                header_cells=group.parts,
                heading=full_heading,
                cells=cells[selection],
                parsed=_apply_qualifiers(block, attachments, parsed, limits, parse_report)[selection],
                limits=None if limits is None else limits[selection],
                sample_indices=samples[selection],
                get_address=partial(_get_selected_address, get_address, indices),
            )
            if series := convert_column(column, parse_report):
                all_series.append(series)
                is_used = True
        status, role = (CellStatus.USED, "result") if is_used else (CellStatus.NOT_UNDERSTOOD, "")
        parse_report.mark_cells(table.analytes.grid, status, block.analyte_lines, block.sample_lines, role)
    return all_series


def _get_selected_address(get_address: Callable[[int], str], indices: Ints, index: int) -> str:
    return get_address(indices[index])


def _iter_modifier_groups(table: Table) -> Iterator[tuple[list[str], Ints]]:
    """Yield the sample lines that share their unit and fraction labels, with those labels."""
    axis = table.samples
    levels = axis.list_levels("unit")
    if not levels:
        yield [], axis.lines
        return
    grouping = group_items(len(axis.lines), [take_lines(level.cells, axis.lines) for level in levels])
    for items in split_rows_by_group(grouping.groups):
        yield [level.cells[axis.lines[items[0]]] for level in levels], axis.lines[items]


def _apply_modifiers(heading: ParsedHeading, modifiers: list[str]) -> ParsedHeading:
    """Return `heading` with the unit and fraction of its sample line. An unknown unit leaves a concentration unread."""
    for text in modifiers:
        modifier = parse_heading(text)
        heading = replace(heading, fraction=modifier.fraction or heading.fraction)
        if heading.unit or heading.analyte is None:
            continue
        heading = with_unit(heading, modifier.unit)
        if heading.unit:
            heading = replace(heading, basis=heading.basis or modifier.basis)
        elif not modifier.is_recognized and not is_missing(text) and heading.analyte and heading.analyte.unit == "mg/L":
            return ParsedHeading()
    return heading


def _find_qualified_lines(table: Table, level: Level) -> Ints:
    """Return the sample lines that a `level` of flags or detection limits refers to: all, or only its neighbour."""
    lines = table.samples.lines
    positions = [other.index for other in table.analytes.list_levels(level.role)]
    neighbours = np.searchsorted(lines, positions)
    is_interleaved = len(set(neighbours.tolist())) > 1 and (
        level.role == "flag" or len(set(neighbours.tolist())) == len(lines)
    )
    if not is_interleaved and (level.role != "flag" or not 0 < neighbours[0] < len(lines)):
        return lines
    index = np.searchsorted(lines, level.index) - (min(positions) > lines[0])
    return lines[max(index, 0) : index + 1]


def _read_limits(block: _Block, attachments: Attachments, heading: ParsedHeading) -> Floats | None:
    """Return the detection limit of each cell, in the unit of `heading`. ND may hide anything up to the highest."""
    table = block.table
    if (line := attachments.limits.get(block.analyte_lines[0])) is not None:
        return convert_limits(heading, parse_column(block.get_cells(line), ""))
    limits = None
    for level in table.analytes.list_levels("detection_limit"):
        cells = take_lines(level.cells, block.analyte_lines)
        unit_level = table.analytes.get_level("limit_unit")
        unit_text = unit_level.cells[block.analyte_lines[0]] if unit_level else ""
        unit = next(filter(None, (parse_heading(text).unit for text in (*reversed(level.parts), unit_text))), None)
        decimal = ("," if "," in cells[0] else ".") if len(cells) == 1 else ""
        applies = np.isin(block.sample_lines, _find_qualified_lines(table, level))
        values = np.where(applies, convert_limits(heading, parse_column(cells, decimal), unit)[:, None], np.nan).ravel()
        limits = values if limits is None else np.fmax(limits, values)
    return limits


def _apply_qualifiers(
    block: _Block, attachments: Attachments, parsed: ParsedColumn, limits: Floats | None, parse_report: ParseReport
) -> ParsedColumn:
    table = block.table
    flags = [
        (block.get_cells(line), title, block.make_address_lookup(row=line))
        for line, title in attachments.flags.get(block.analyte_lines[0], ())
    ]
    for level in table.analytes.list_levels("flag"):
        applies = np.tile(np.isin(block.sample_lines, _find_qualified_lines(table, level)), len(block.analyte_lines))
        title = next(filter(None, reversed(level.parts)), "")
        flags.append(
            (np.where(applies, block.get_labels(level), ""), title, block.make_address_lookup(column=level.index))
        )
    for cells, title, get_address in flags:
        parsed, is_unknown = apply_flags(parsed, cells, title, limits)
        parse_report.report_cells("read.unknown_words", is_unknown, cells, get_address, heading=title)
    is_uncertain = (
        table.analytes.is_uncertain[block.analyte_lines, None] | table.samples.is_uncertain[block.sample_lines]
    )
    if is_uncertain.any():
        parsed = parsed.mark_unreadable(is_uncertain.ravel() & (parsed.qualifiers != Qualifier.MISSING))
    return parsed


def _parse_cells(
    grid: Grid, blocks: Sequence[Strings], is_presence: Sequence[bool], options: ReadOptions, parse_report: ParseReport
) -> list[ParsedColumn]:
    """Parse each of `blocks`. Its own numbers decide whether 1,234 has a decimal comma, or else those of the table."""
    parsed = [
        parse_column(cells, options.decimal or ".", presence)
        for cells, presence in zip(blocks, is_presence, strict=True)
    ]
    with_commas = {text for column in parsed for text in column.special_texts if re.search(r"\d[,，]\d", text)}
    is_continental = grid.delimiter == ";"  # semicolons come from locales that write 2.100 for 2,100
    lacks_evidence = is_continental and not any(
        detect_decimal_separators(cells[:SAMPLED_CELLS].tolist()) for cells in blocks
    )
    if options.decimal or not (with_commas or lacks_evidence):
        return parsed
    separators_by_block = [detect_decimal_separators(np.unique(cells).tolist()) for cells in blocks]
    table_separators = set().union(*separators_by_block)
    if not table_separators and grid.delimiter == ",":
        table_separators = {"."}
        parse_report.notes.append(make_finding("read.thousands", example=min(with_commas)))
    for index, cells in enumerate(blocks):
        separators = separators_by_block[index] or table_separators
        separator = min(separators) if len(separators) == 1 else AMBIGUOUS_DECIMAL if is_continental else ""
        if separator == "," and not grid.delimiter:  # a workbook's numbers have a point, and only its text a comma
            cells, separator = np.strings.replace(cells, ",", "."), "."
        parsed[index] = parse_column(cells, separator, is_presence[index])
    return parsed


def read_odours(level: Level, lines: Ints, samples: Ints, parse_report: ParseReport) -> ResultSeries | None:
    """Return the rotten-egg odours noted in `level` at `lines`, which are a hazard indicator under any heading."""
    cells = take_lines(level.cells, lines)
    indices = np.flatnonzero(~has_leading_digit(cells))
    indices = indices[build_mask(cells[indices], has_rotten_egg_odour)]
    if not len(indices):
        return None
    parse_report.mark_cells(level.grid, CellStatus.USED, lines[indices], [level.index], "result")
    get_address = level.grid.make_address_lookup(lines[indices], level.index)
    return build_odour_series(level.title, cells[indices], samples[indices], get_address, parse_report)


def build_odour_series(
    title: str, cells: Strings, rows: Ints, get_address: Callable[[int], str], parse_report: ParseReport
) -> ResultSeries | None:
    """Return an odour that is present in the samples `rows`, whose descriptions are the free-text `cells`."""
    present = parse_column(np.full(len(rows), "1", STRING_DTYPE), is_presence=True)
    heading = ParsedHeading(get_analyte("odour"), is_recognized=True)
    return convert_column(RawResultColumn(title, (), heading, cells, present, None, rows, get_address), parse_report)
