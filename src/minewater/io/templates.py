"""Templates: the corrections of one file, in a form that applies to the next file of the same laboratory.

A correction by label applies wherever the label occurs. A correction by position applies only to a sheet that has the
`SheetLayout` for which it was made. The date and site of a whole file are never part of a template.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.schema import stored_record
from minewater.core.storage import File, FileFormat, Upload, load_file, parse_toml
from minewater.io.formats.grid import Grid, format_cell_address
from minewater.io.options import ASSIGNABLE_ROLES, IGNORE, Position, ReadOptions, parse_position
from minewater.io.parse_report import SheetRoles
from minewater.io.parsing.normalization import make_label_key
from minewater.io.parsing.values import parse_result_cell
from minewater.io.reader import read_cell_roles, read_file
from minewater.samples.table import Qualifier

TEMPLATE_FORMAT = FileFormat("template")
MAX_SEARCHED_ROWS = 2_000  # of each sheet, for labels
MAX_LAYOUT_LABELS = 60
MAX_LINE_LABELS = 10  # recorded for each corrected row or column
MIN_LAYOUT_LABELS = 2
MAX_LABEL_LENGTH = 80
MAX_LABEL_ATTEMPTS = 2  # each attempt reads the file
_SAMPLE_ROLES = ("id", "site", "date")
_VARIABLE_ROLES = (*_SAMPLE_ROLES, "source", "round", "result", "flag", "remark", "caption", "serial")


@stored_record()
@dataclass(frozen=True)
class SheetLayout:
    """The meanings of a sheet's `lines`, by row number or column letters, and the conditions for reusing them.

    `labels` maps a cell address to the text that it must hold. `last_row` and `last_column` are the required extent of
    the sheet, or None if any extent matches.
    """

    lines: dict[str, str]
    labels: dict[str, str]
    sheet: str = ""
    last_row: int | None = None
    last_column: int | None = None


@stored_record()
@dataclass(frozen=True)
class Template:
    """The fields of `ReadOptions` that apply to other files. `columns` has only the corrections by label."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    extra: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    layouts: tuple[SheetLayout, ...] = ()


class ResolvedOptions(NamedTuple):
    """Read options, with `notes` that say which saved corrections they include and omit."""

    options: ReadOptions
    notes: tuple[Finding, ...] = ()

    @property
    def is_partial(self) -> bool:
        """Whether a similar file had corrections that were not applied, so that the user should check the reading."""
        return any(note.code != "reading.template_applied" for note in self.notes)


def format_column_name(column: int) -> str:
    return format_cell_address(0, column).removesuffix("1")


def describe_position(position: Position) -> Finding:
    line = make_finding("reading.row" if position.is_row else "reading.column", name=position.name)
    return make_finding("reading.line_of_table", table=position.sheet, line=line) if position.sheet else line


def to_reusable_options(options: ReadOptions) -> ReadOptions:
    """Return `options` without the date, the site and the corrections by position."""
    columns = {key: meaning for key, meaning in options.columns.items() if not parse_position(key)}
    return replace(options, columns=columns, date=None, site=None)


def merge_read_options(stored: ReadOptions, overrides: ReadOptions) -> ReadOptions:
    """Return the `stored` options, with `overrides` taking precedence."""
    corrected = set(map(make_label_key, overrides.columns))
    stored_columns = {
        heading: meaning for heading, meaning in stored.columns.items() if make_label_key(heading) not in corrected
    }
    return ReadOptions(
        sheet=overrides.sheet or stored.sheet,
        encoding=overrides.encoding or stored.encoding,
        columns={**stored_columns, **overrides.columns},
        extra=tuple(dict.fromkeys([*stored.extra, *overrides.extra])),
        decimal=overrides.decimal or stored.decimal,
        date_order=overrides.date_order or stored.date_order,
        date=overrides.date or stored.date,
        site=overrides.site or stored.site,
    )


def create_template(upload: Upload, options: ReadOptions) -> Template:
    columns = dict(to_reusable_options(options).columns)
    settings = options.sheet, options.encoding, options.decimal, options.date_order
    return Template(*settings, tuple(options.extra), columns, record_layouts(upload, options))


def apply_template(file: File, upload: Upload, overrides: ReadOptions) -> ResolvedOptions:
    """Return the options of the template `file` that apply to `upload`, with `overrides` taking precedence."""
    template_file = load_file(file)
    template = parse_toml(template_file, TEMPLATE_FORMAT, Template)
    if positions_in_columns := list(filter(parse_position, template.columns)):  # these would bypass the layout check
        raise InputError("error.key_unknown", file=template_file.name, key=f"columns.{positions_in_columns[0]}")
    settings = {name: getattr(template, name) for name in ("sheet", "encoding", "decimal", "date_order", "extra")}
    stored = ReadOptions(columns=template.columns, **settings)
    options = merge_read_options(stored, overrides)
    sheets = read_cell_roles(upload, options)
    positions = match_layouts(template.layouts, sheets)
    labels = select_present_labels(upload, merge_read_options(ReadOptions(columns=positions), options), sheets)
    columns = {label: meaning for label, meaning in template.columns.items() if label in labels} | positions
    applied = replace(stored, columns=columns)
    notes = [make_finding("reading.template_applied", file=template_file.name)] if applied != ReadOptions() else []
    if absent := [label for label in template.columns if label not in labels and label in options.columns]:
        notes.append(make_finding("reading.labels_absent", file=template_file.name, labels=absent))
    if not all(match_layouts([layout], sheets) for layout in template.layouts):
        notes.append(make_finding("reading.layout_differs", file=template_file.name))
    return ResolvedOptions(merge_read_options(applied, overrides), tuple(notes))


def select_present_labels(upload: Upload, options: ReadOptions, sheets: Sequence[SheetRoles]) -> set[str]:
    """Return the labels in `options.columns` that are a cell or a heading of `upload`."""
    keys = collect_cell_keys(sheets)
    if any(make_label_key(label) not in keys for label in to_reusable_options(options).columns):
        keys |= {make_label_key(column.heading) for column in read_file(upload, options).columns}
    return {label for label in options.columns if make_label_key(label) in keys}


def collect_cell_keys(sheets: Iterable[SheetRoles]) -> set[str]:
    texts = {text for sheet in sheets for text in sheet.grid.cells[:MAX_SEARCHED_ROWS].ravel().tolist()}
    return set(map(make_label_key, texts))


def serialize_template(template: Template) -> bytes:
    """Return `template` as TOML."""

    def format_toml_value(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    def format_fields(record: object, *names: str) -> list[str]:
        return [f"{name} = {format_toml_value(value)}" for name in names if (value := getattr(record, name))]

    def format_table(name: str, entries: Mapping[str, str]) -> list[str]:
        return [
            "",
            f"[{name}]",
            *(f"{format_toml_value(key)} = {format_toml_value(value)}" for key, value in entries.items()),
        ]

    lines = [f"format = {TEMPLATE_FORMAT.version}"]
    lines += format_fields(template, "sheet", "encoding", "decimal", "date_order", "extra")
    lines += format_table("columns", template.columns)
    for layout in template.layouts:
        lines += ["", "[[layouts]]", *format_fields(layout, "sheet", "last_row", "last_column")]
        lines += [*format_table("layouts.lines", layout.lines), *format_table("layouts.labels", layout.labels)]
    return "\n".join([*lines, ""]).encode(errors="replace")


def record_layouts(upload: Upload, options: ReadOptions) -> tuple[SheetLayout, ...]:
    """Return the layout of each sheet that `options` corrects by position.

    An ignored sample is omitted, since the sample at that position in another file is a different one.
    """
    meanings = {position: meaning for key, meaning in options.columns.items() if (position := parse_position(key))}
    if not meanings:
        return ()
    if IGNORE in meanings.values():
        columns = {key: meaning for key, meaning in options.columns.items() if meaning != IGNORE}
        unfiltered = read_cell_roles(upload, replace(options, columns=columns))
        meanings = {
            position: meaning
            for position, meaning in meanings.items()
            if meaning != IGNORE or not _is_sample_line(unfiltered, position)
        }
    layouts = (_record_layout(sheet, meanings) for sheet in read_cell_roles(upload, options))
    return tuple(layout for layout in layouts if layout.lines)


def _record_layout(sheet: SheetRoles, meanings: Mapping[Position, str]) -> SheetLayout:
    grid, roles = sheet.grid, sheet.roles
    is_filled = np.strings.strip(grid.cells) != ""
    is_label = np.isin(roles, ("heading", "analyte", "unit")) & is_filled & (grid.rows >= 0)[:, None]
    indices = np.argwhere(is_label)[:MAX_LAYOUT_LABELS].tolist()
    first_result_row = (roles == "result").any(axis=1).argmax() if roles.size else 0
    lines = {}
    last_row = last_column = None
    for position, meaning in meanings.items():
        if (cells := position.find_cells(grid)) is None:
            continue
        lines[position.name] = meaning
        if not position.is_row:
            last_column = int(grid.columns[-1]) + 1
        elif int(position.name) > grid.rows[first_result_row]:  # among the results, a row moves if rows are added
            last_row = int(grid.rows[-1]) + 1
        is_constant = np.zeros(roles.shape, dtype=bool)
        is_constant[cells] = ~np.isin(roles[cells], _VARIABLE_ROLES)
        for row, column in np.argwhere(is_constant & (grid.rows >= 0)[:, None])[:MAX_LINE_LABELS].tolist():
            # Limits are the same in every report, and an empty title must stay empty.
            is_fixed_text = meaning in ("limit", "detection_limit") or roles[row, column] == "heading"
            if is_fixed_text or _is_label(grid.cells[row, column]):
                indices.append([row, column])
    labels = {
        format_cell_address(int(grid.rows[row]), int(grid.columns[column])): _shorten_label(grid.cells[row, column])
        for row, column in sorted(indices)
    }
    return SheetLayout(lines, labels, grid.sheet, last_row, last_column)


def match_layouts(layouts: Iterable[SheetLayout], sheets: Sequence[SheetRoles]) -> dict[str, str]:
    """Return the corrections of the `layouts` that match a sheet of the same name, or else exactly one sheet."""
    corrections: dict[str, str] = {}
    for layout in layouts:
        names = [sheet.grid.sheet for sheet in sheets if _matches_layout(sheet.grid, layout)]
        if layout.sheet in names or len(names) == 1:
            name = layout.sheet if layout.sheet in names else names[0]
            corrections |= {Position(name, line).key: meaning for line, meaning in layout.lines.items()}
    return corrections


def _matches_layout(grid: Grid, layout: SheetLayout) -> bool:
    if not grid.cells.size or sum(map(bool, layout.labels.values())) < MIN_LAYOUT_LABELS:
        return False
    if layout.last_row not in (None, grid.rows[-1] + 1) or layout.last_column not in (None, grid.columns[-1] + 1):
        return False
    columns = {format_column_name(column): index for index, column in enumerate(grid.columns.tolist())}
    for address, label in layout.labels.items():
        if not (match := re.fullmatch(r"([A-Z]+)(\d{1,7})", address)):
            return False
        rows = np.flatnonzero(grid.rows == int(match[2]) - 1)
        text = grid.cells[rows[0], columns[match[1]]] if len(rows) and match[1] in columns else ""
        if make_label_key(_shorten_label(text)) != make_label_key(label):
            return False
    return True


def assign_meaning(upload: Upload, options: ReadOptions, positions: Iterable[Position], meaning: str) -> ReadOptions:
    """Return `options` with `meaning` assigned to the lines at `positions`. An empty `meaning` removes a correction.

    A correction is keyed by a label that occurs only in its line, if that has the same effect as the position.
    """
    sheets = read_cell_roles(upload, options)
    labels = {position: _list_unique_labels(sheets, position) for position in positions}
    replaced_keys = {make_label_key(key) for position, texts in labels.items() for key in (position.key, *texts)}
    retained = {key: value for key, value in options.columns.items() if make_label_key(key) not in replaced_keys}
    if not meaning:
        return replace(options, columns=retained)
    by_position = replace(options, columns=retained | {position.key: meaning for position in labels})
    expected = read_cell_roles(upload, by_position)
    if meaning == IGNORE:
        labels |= {position: [] for position in labels if _is_sample_line(sheets, position)}
    for attempt in range(min(MAX_LABEL_ATTEMPTS, max(map(len, labels.values()), default=0))):
        keys = [texts[attempt] if attempt < len(texts) else position.key for position, texts in labels.items()]
        by_label = replace(options, columns=retained | dict.fromkeys(keys, meaning))
        try:
            by_label.validate_overrides(read_file(upload, by_label).columns, upload.name)
        except InputError:
            continue
        actual = read_cell_roles(upload, by_label)
        is_equivalent = _has_equal_roles(actual, expected) or _has_equal_roles(sheets, expected)
        if is_equivalent and all(_is_applied(actual, position, meaning) for position in labels):
            return by_label
    return by_position


def report_unapplied_positions(upload: Upload, options: ReadOptions) -> list[Finding]:
    """Return a note on the corrections by position whose line is absent, or was not read in the assigned role."""
    meanings = {position: meaning for key, meaning in options.columns.items() if (position := parse_position(key))}
    sheets = read_cell_roles(upload, options) if meanings else []
    lines = [describe_position(line) for line, meaning in meanings.items() if not _is_applied(sheets, line, meaning)]
    return [make_finding("reading.not_applied", lines=lines)] if lines else []


def _is_applied(sheets: Iterable[SheetRoles], position: Position, meaning: str) -> bool:
    roles = _collect_line_roles(sheets, position)
    if meaning == IGNORE:
        return bool(roles) and roles.isdisjoint(("result", *_SAMPLE_ROLES))
    return (meaning if meaning in ASSIGNABLE_ROLES else "result") in roles


def _collect_line_roles(sheets: Iterable[SheetRoles], position: Position) -> set[str]:
    return {
        role
        for sheet in sheets
        if (cells := position.find_cells(sheet.grid)) is not None
        for role in sheet.roles[cells].tolist()
    }


def _has_equal_roles(first: Sequence[SheetRoles], second: Sequence[SheetRoles]) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(one.roles, other.roles) for one, other in zip(first, second, strict=True)
    )


def _list_unique_labels(sheets: Sequence[SheetRoles], position: Position) -> list[str]:
    """Return the labels of the line at `position` that occur in no other line, in reading order."""
    labels: list[str] = []
    other_keys: set[str] = set()
    for sheet in sheets:
        is_in_line = np.zeros(sheet.roles.shape, dtype=bool)
        if (cells := position.find_cells(sheet.grid)) is not None:
            is_in_line[cells] = True
            labels += sheet.grid.cells[cells][sheet.roles[cells] != "caption"][:MAX_LINE_LABELS].tolist()
        other_cells = sheet.grid.cells[:MAX_SEARCHED_ROWS][~is_in_line[:MAX_SEARCHED_ROWS]]
        other_keys.update(map(make_label_key, set(other_cells.tolist())))
    return [
        label
        for label in dict.fromkeys(" ".join(label.split()) for label in labels)
        if _is_label(label) and len(label) <= MAX_LABEL_LENGTH and make_label_key(label) not in other_keys
    ]


def _is_sample_line(sheets: Iterable[SheetRoles], position: Position) -> bool:
    """Return whether the line at `position` has results, and either a sample's label or no analyte's name."""
    roles = _collect_line_roles(sheets, position)
    return "result" in roles and (not roles.isdisjoint(_SAMPLE_ROLES) or "analyte" not in roles)


def _is_label(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]", text)) and parse_result_cell(text).qualifier == Qualifier.UNREADABLE


def _shorten_label(text: str) -> str:
    return text.strip()[:MAX_LABEL_LENGTH]
