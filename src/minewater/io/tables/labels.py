"""Assemble the id, site, date, stage, round and other labels of each sample."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Dates, Ints, Strings, factorize_strings
from minewater.core.diagnostics import make_finding
from minewater.io.formats.grid import Grid
from minewater.io.options import ReadOptions
from minewater.io.parse_report import ParseReport
from minewater.io.parsing.dates import add_times, is_day_range, is_month_and_day, join_date_parts, parse_dates
from minewater.io.parsing.values import parse_coordinates
from minewater.io.series import UNPARSED_DATE_KEY, SampleBlock
from minewater.io.tables.captions import find_title_date, find_title_year, parse_fields
from minewater.io.tables.model import group_items, map_texts
from minewater.samples.metadata import COORDINATE_ROLES, METADATA_ROLES, add_mine_prefixes

_REPLICATE_NUMBER = re.compile(r"(样品|水样|平行样?)? ?([1-9]|[Ⅰ-Ⅵ]|I{1,3}|IV)")
_NUMBERED_STAGE = re.compile(r"(?P<stage>\D+?)[ \-_#]*(?P<round>\d+)#?")


@dataclass(frozen=True, eq=False)
class Label:
    """One text for each sample. `get_address` maps a sample's index to the address of its cell."""

    role: str
    cells: Strings
    get_address: Callable[[int], str]


def format_line_addresses(grid: Grid, lines: Ints) -> Strings:
    """Return each of `lines` as a spreadsheet numbers it: #5 or metals#5 for a row, and #C for a column."""
    if grid.is_transposed:
        addresses = (grid.get_address(line, 0).rpartition("!")[2] for line in lines.tolist())
        numbers = np.array([address.rstrip("0123456789") for address in addresses], STRING_DTYPE)
    else:
        numbers = (grid.rows[lines] + 1).astype(STRING_DTYPE)
    return np.asarray(np.strings.add(f"{grid.sheet}#", numbers))


def add_caption_labels(
    labels: list[Label], caption: Sequence[str], sample_count: int, options: ReadOptions, parse_report: ParseReport
) -> list[Label]:
    """Return `labels` with the fields of `caption`, such as "Sampled: 2023-03-01", for the roles that they lack."""
    fields = parse_fields(caption, options)
    if "site" in fields or any(
        label.role in ("id", "site", "name") and not _is_replicate_number(label) for label in labels
    ):
        # Under a site or another name, numbers such as 1, Ⅱ or 样品3 count its replicates.
        labels = [replace(label, role="round") if _is_replicate_number(label) else label for label in labels]
    roles = {label.role for label in labels}
    fields = {role: field for role, field in fields.items() if role not in (*roles, "kind")}
    if sample_count > 1:  # these may describe the report, or only one of its samples
        fields = {
            role: field
            for role, field in fields.items()
            if role not in ("id", "source") and (role != "site" or not roles & {"id", "name"})
        }
    for role, (title, _) in fields.items():
        parse_report.record_column(title, role)
    if "date" not in (*roles, *fields) and not options.date and (date := find_title_date(caption)):
        fields["date"] = date, date
        parse_report.notes.append(make_finding("read.date_from_title", date=date))
    return [*labels, *(_make_constant_label(role, *field, sample_count) for role, field in fields.items())]


def _is_replicate_number(label: Label) -> bool:
    return label.role == "name" and all(map(_REPLICATE_NUMBER.fullmatch, set(label.cells.tolist())))


def _make_constant_label(role: str, title: str, value: str, sample_count: int) -> Label:
    return Label(role, np.full(sample_count, value, STRING_DTYPE), lambda _: title)


def build_block(
    labels: Sequence[Label],
    addresses: Strings,
    context: Sequence[str],
    options: ReadOptions,
    parse_report: ParseReport,
    grid: Grid | None = None,
) -> SampleBlock:
    """Return the samples that `labels` describe, best label first, with no results yet.

    A sample with no name takes its address. `context` is searched for the year of dates that lack one.
    """
    blank = np.zeros(len(addresses), STRING_DTYPE)
    by_role = {label.role: label for label in reversed(labels)}
    cells = {role: label.cells for role, label in by_role.items()}
    dates, unparsed_dates = _parse_date_labels(
        by_role, context, options, parse_report, bool(grid and grid.uses_1904_dates)
    )
    rounds = [label.cells for label in labels if label.role == "round"]
    if "stage" in cells:
        texts, text_indices = factorize_strings(cells["stage"])
        parts = [match.groups() if (match := _NUMBERED_STAGE.fullmatch(text)) else (text, "") for text in texts]
        cells["stage"], numbers = np.array(parts, STRING_DTYPE)[text_indices].T
        rounds.append(numbers)
    if "stage" in cells:  # a merged cell repeats the stage in place of the round
        rounds = [np.where(texts == by_role["stage"].cells, "", texts) for texts in rounds]
    if unparsed_dates is not None:
        rounds.append(map_texts(unparsed_dates, lambda text: text if is_month_and_day(text, is_titled=True) else ""))
    cells["round"] = _join_texts([blank, *rounds])
    ids, sites, has_sample_ids = _select_names(
        [label.cells for label in labels if label.role == "name"], cells, blank, bool(grid and grid.is_transposed)
    )
    if "mine" in cells:
        sites = add_mine_prefixes(sites, cells["mine"])
    metadata = {role: cells[role] for role in METADATA_ROLES if role in cells}
    for role in filter(metadata.__contains__, COORDINATE_ROLES):
        metadata[role], is_invalid = parse_coordinates(cells[role], role, options.decimal)
        parse_report.report_cells("read.invalid_coordinates", is_invalid, cells[role], by_role[role].get_address)
    if unparsed_dates is not None:
        metadata[UNPARSED_DATE_KEY] = unparsed_dates
    return SampleBlock(
        ids=np.where(ids == "", addresses, ids),
        sources=cells.get("source", blank),
        sites=sites,
        dates=np.full(len(addresses), "NaT", "datetime64[D]") if dates is None else dates,
        addresses=addresses,
        has_sample_ids=has_sample_ids,
        series=[],
        metadata=metadata,
    )


def _join_texts(arrays: Sequence[Strings]) -> Strings:
    joined = arrays[0]
    for cells in arrays[1:]:
        joined = np.strings.strip(joined + " " + cells)
    return joined


def _select_names(
    names: list[Strings], cells: dict[str, Strings], blank: Strings, is_header: bool
) -> tuple[Strings, Strings, bool]:
    """Return the ids, the sites, and whether the ids name samples. `names` are the levels that have no title."""

    def count_distinct(*arrays: Strings) -> int:
        return len(group_items(len(blank), arrays).first_items)

    ids, sites = cells.get("id"), cells.get("site")
    names = sorted(names, key=count_distinct, reverse=True)
    if ids is not None:
        complete_names = [texts for texts in names if (texts != "").all()]
        return ids, next(iter(complete_names), blank) if sites is None else sites, True
    if sites is not None:
        # A name that divides a site is a sampling point of its own.
        dividing = [texts for texts in names if count_distinct(sites, texts) > count_distinct(sites)]
        sites = _join_texts([sites, *dividing])
        return sites, sites, False
    if not names:
        return cells.get("stage", cells.get("serial", blank)), cells.get("stage", blank), False
    ids, *others = names
    # A level that groups or divides the names is part of them. One that gives each a second name is its site.
    name_count = count_distinct(ids)
    if dividing := [
        texts
        for texts in others
        if count_distinct(ids, texts) > name_count or 1 < count_distinct(texts) <= name_count / 2
    ]:
        ids = _join_texts([*dividing, ids])
    is_time_series = cells.keys() & {"date", "stage"} or (cells["round"] != "").any()
    if others and not dividing and 2 * count_distinct(others[0]) > count_distinct(ids):
        return ids, others[0], count_distinct(ids) == len(ids)  # numbers over the names of the wells
    return (
        ids,
        ids if is_time_series and (is_header or count_distinct(ids) < len(ids)) else blank,
        is_header and not is_time_series,
    )


def _parse_date_labels(
    by_role: dict[str, Label],
    context: Sequence[str],
    options: ReadOptions,
    parse_report: ParseReport,
    uses_1904_dates: bool,
) -> tuple[Dates | None, Strings | None]:
    """Return the dates, and the cells that could not be parsed if there are any."""
    if (label := by_role.get("date")) is None:
        return None, None
    cells = join_date_parts(
        label.cells, *(by_role[role].cells for role in ("month", "day") if role in by_role and "month" in by_role)
    )
    dates, is_invalid, is_ambiguous = parse_dates(cells, options.date_order, uses_1904_dates)
    if is_invalid.any() and (year := find_title_year(context)):
        completed = map_texts(cells, lambda text: f"{year}年{text}" if is_month_and_day(text, is_titled=True) else text)
        if (completed != cells).any():
            dates, is_invalid, is_ambiguous = parse_dates(completed, options.date_order, uses_1904_dates)
            parse_report.notes.append(make_finding("read.year_from_title", year=year))
    for code, mask in (("read.invalid_dates", is_invalid), ("read.ambiguous_dates", is_ambiguous)):
        parse_report.report_cells(code, mask, cells, label.get_address)
    texts, text_indices = factorize_strings(cells)
    is_range = np.array(list(map(is_day_range, texts)), dtype=bool)[text_indices]
    parse_report.report_cells("read.date_ranges", is_range & ~np.isnat(dates), cells, label.get_address)
    if "time" in by_role:
        days = dates.astype("datetime64[D]")
        dates = np.where(dates == days, add_times(days, by_role["time"].cells), dates)
    is_unparsed = is_invalid | is_ambiguous
    return dates, np.where(is_unparsed, cells, "") if is_unparsed.any() else None
