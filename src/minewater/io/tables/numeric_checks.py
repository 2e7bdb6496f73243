"""Recognise limits, standard indices, summaries and removal rates from their numbers, whatever their labels say."""

import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask, Strings
from minewater.core.diagnostics import make_finding
from minewater.io.parse_report import ParseReport
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.remarks import find_unit_statement
from minewater.io.parsing.values import parse_column
from minewater.io.tables.headings import AnalyteLines
from minewater.io.tables.lines import discard_lines
from minewater.io.tables.model import Axis, Table
from minewater.io.tables.roles import describe_shape
from minewater.samples.table import Qualifier

# Larger tables are ledgers and database exports.
MAX_CHECKED_SAMPLE_LINES = 150
MAX_CHECKED_LINES = 500
MAX_SUMMARIZED_LINES = 50
MIN_CHECKED_VALUES = 4
MIN_MATCHING_FRACTION = 0.8
MIN_DIVIDED_VALUES = 2  # in a line of standard indices, with a limit other than 1
MAX_SUMMARY_SPAN = 12  # lines, besides the span of all earlier lines
# Water with a pH this low holds far more dissolved solids than this, but a standard index of each is that small.
MAX_PH_INDEX = 2.5
MAX_SALINITY_INDEX = 10
_SALINITY_KEYS = ("TDS", "hardness", "SO4", "Cl")
_LIMIT_MANTISSAS = np.array([1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 6.5, 10])
_PH_RANGE = re.compile(r"[56](\.[05]0?)? ?(-|~|至|[<≤] ?ph ?[<≤]) ?(8|9|10)(\.[05]0?)?")


@dataclass(frozen=True, eq=False)
class _Numbers:
    """The cells of a table as `texts`, with a row for each analyte line. `keys` names each row's analyte.

    `values` is NaN unless a cell is an exact number, and `tolerances` is half a unit of its last digit.
    """

    keys: Strings
    texts: Strings
    values: Floats
    tolerances: Floats


def discard_recomputable_lines(table: Table, groups: Sequence[AnalyteLines], parse_report: ParseReport) -> None:
    """Remove the lines of `table` whose numbers are limits, or follow from the lines beside them."""
    key_by_line = {
        line: group.heading.analyte.key
        for group in groups
        if group.heading.analyte and len(group.lines) <= MAX_CHECKED_LINES
        for line in group.lines.tolist()
    }
    if (
        not key_by_line
        or not 0 < len(table.samples.lines) <= MAX_CHECKED_SAMPLE_LINES
        or len(table.analytes.lines) > MAX_CHECKED_LINES
    ):
        return
    lines = np.array(sorted(key_by_line))
    texts = np.strings.strip(table.get_values(lines, table.samples.lines))
    parsed = parse_column(texts)
    shape = len(lines), len(table.samples.lines)
    decimal_counts = np.where((points := np.strings.find(texts, ".")) < 0, 0, np.strings.str_len(texts) - points - 1)
    numbers = _Numbers(
        np.array([key_by_line[line] for line in lines.tolist()]),
        texts.reshape(shape),
        np.where(parsed.qualifiers == Qualifier.EXACT, parsed.values, np.nan).reshape(shape),
        0.5 * 0.1 ** decimal_counts.reshape(shape),
    )
    if len(index_rows := _find_index_rows(numbers)):
        _discard_lines(table.analytes, {"index": lines[index_rows].tolist()}, parse_report)
        numbers = _Numbers(*(np.delete(array, index_rows, 0) for array in vars(numbers).values()))
    _discard_lines(
        table.samples, _classify_sample_lines(numbers, table.samples, _is_in_milligrams(table, groups)), parse_report
    )


def _is_in_milligrams(table: Table, groups: Sequence[AnalyteLines]) -> bool:
    """Return whether no unit other than mg/L is stated for the dissolved solids and major anions."""
    headings = [
        group.heading for group in groups if group.heading.analyte and group.heading.analyte.key in _SALINITY_KEYS
    ]
    statements = [find_unit_statement(heading.analyte, table.caption) for heading in headings if heading.analyte]
    stated_units = [heading.unit for heading in headings] + [statement.unit for statement in statements if statement]
    units = {str(unit) for unit in stated_units if unit}
    return units <= {"mg/L"} and not table.samples.get_level("unit")


def _discard_lines(axis: Axis, lines_by_kind: dict[str, list[int]], parse_report: ParseReport) -> None:
    for kind, lines in lines_by_kind.items():
        if lines := [line for line in lines if line not in axis.overrides]:
            addresses = [axis.grid.get_address(line, 0) for line in lines]
            labels = [axis.format_label(line) or address for line, address in zip(lines, addresses, strict=True)]
            parse_report.notes.append(make_finding(f"read.numbers_{kind}", labels=list(dict.fromkeys(labels))))
            discard_lines(axis, lines, kind, parse_report)
            # A level that only tells these lines from the results is not a label of the samples.
            for level in axis.levels:
                if (
                    level.role in ("", "source")
                    and len(texts := level.list_texts(axis.lines)) == 1
                    and len(axis.lines) > 1
                    and texts[0] not in level.cells[lines].tolist()
                ):
                    level.role = "value_kind"


def _find_index_rows(numbers: _Numbers) -> Ints:
    """Return the rows that hold the standard indices of the row above, if the analytes are listed in pairs."""
    is_repeat = np.r_[False, numbers.keys[1:] == numbers.keys[:-1]]
    rows = np.flatnonzero(is_repeat & ~np.roll(is_repeat, 1))
    keys = numbers.keys[rows].repeat(numbers.values.shape[1])
    arrays = numbers.values[rows - 1].ravel(), numbers.values[rows].ravel(), numbers.tolerances[rows].ravel()
    return rows if _is_standard_index(keys, *arrays) else rows[:0]


def _classify_sample_lines(numbers: _Numbers, axis: Axis, is_in_milligrams: bool) -> dict[str, list[int]]:
    keys, values = numbers.keys, numbers.values
    labels = [axis.format_label(line) for line in axis.lines.tolist()]
    shapes = list(map(describe_shape, labels))
    shape_counts = Counter(shapes)
    last_labels = [label.rpartition(" ")[2] for label in labels]
    lines_by_kind = defaultdict(list)
    results: list[int] = []
    for column, line in enumerate(axis.lines.tolist()):
        # A mixture can equal a mean, and a sample can be at every limit, so the label must be unusual too.
        is_unusual = shape_counts[shapes[column]] == 1 and len(labels) > 2 and max(shape_counts.values()) > 1
        is_recurring = 1 < last_labels.count(last_labels[column]) <= len(labels) // 3 and not re.search(
            r"\d", last_labels[column]
        )
        if _is_limit_line(numbers, column, is_unusual):
            kind = "limit"
        elif (is_in_milligrams and _is_impossibly_acid(keys, values[:, column])) or (
            results
            and _is_standard_index(keys, values[:, results[-1]], values[:, column], numbers.tolerances[:, column])
        ):
            kind = "index"
        elif (is_unusual or (is_recurring and len(labels) <= MAX_SUMMARIZED_LINES)) and _is_summary(
            values[:, results], values[:, column], numbers.tolerances[:, column], 2 if is_recurring else 3
        ):
            kind = "summary"
        else:
            results.append(column)
            continue
        lines_by_kind[kind].append(line)
    return lines_by_kind


def _is_limit_line(numbers: _Numbers, column: int, is_unusual: bool) -> bool:
    """Return whether a line has a pH range, or mostly "≤" signs, or agrees with the bundled standards."""
    texts, values = numbers.texts[:, column], numbers.values[:, column]
    is_number = ~np.isnan(values)
    limits = _load_bundled_limits()
    is_limit = [
        value in limits[key]
        for key, value in zip(numbers.keys[is_number].tolist(), values[is_number].tolist(), strict=True)
    ]
    sign_count = int(np.strings.startswith(texts, "≤").sum())
    has_range = any(_PH_RANGE.fullmatch(normalize_text(text).lower()) for text in texts[numbers.keys == "pH"].tolist())
    if has_range or sign_count >= max(MIN_CHECKED_VALUES, is_number.sum() + 1):
        return True
    return (
        is_unusual
        and not (is_number & (numbers.keys == "pH")).any()
        and len(is_limit) > MIN_CHECKED_VALUES
        and _is_mostly_true(np.array(is_limit))
    )


def _is_impossibly_acid(keys: Strings, values: Floats) -> bool:
    """Return whether the pH is too low for the dissolved solids. A pH of 0 more likely means "not measured"."""
    is_number = ~np.isnan(values)
    ph, salinity = values[is_number & (keys == "pH")], values[is_number & np.isin(keys, _SALINITY_KEYS)]
    if not len(ph) or not len(salinity) or is_number.sum() < MIN_CHECKED_VALUES - 1:
        return False
    return bool(0 < ph.max() <= MAX_PH_INDEX and np.median(salinity) <= MAX_SALINITY_INDEX)


def _is_standard_index(keys: Strings, results: Floats, indices: Floats, tolerances: Floats) -> bool:
    """Return whether `indices` are `results` divided by limits: round numbers that differ widely among the analytes."""
    if ((keys == "pH") & (indices > MAX_PH_INDEX)).any():
        return False
    is_usable = (keys != "pH") & (results > 0) & (indices > 5 * tolerances)
    limits = results[is_usable] / indices[is_usable]
    ph = results[keys == "pH"]
    ph_indices = np.where(ph > 7, (ph - 7) / 1.5, (7 - ph) / 0.5)  # for the limits 6.5 and 8.5
    if (
        len(ph)
        and (ph > 6).all()
        and (indices[keys == "pH"] % 1 > 0).all()
        and (np.abs(ph_indices - indices[keys == "pH"]) <= 1.01 * tolerances[keys == "pH"]).all()
    ):
        return True
    if len(set(keys[is_usable].tolist())) < MIN_CHECKED_VALUES - 1 or limits.max() < 50 * limits.min():
        return False
    has_decimals = tolerances[is_usable] < 0.5
    errors = limits * (2 * tolerances[is_usable] / indices[is_usable])
    # A corrected re-test repeats most values, so an unchanged value is an index only if the analyte has a limit of 1.
    is_changed = limits != 1
    has_unit_limit = np.array([1 in _load_bundled_limits()[key] for key in keys[is_usable].tolist()])
    return bool(has_decimals.mean() > 0.5 and is_changed.sum() >= MIN_DIVIDED_VALUES) and _is_mostly_true(
        _is_round_number(limits, errors) & (is_changed | has_unit_limit)
    )


def _is_summary(earlier: Floats, values: Floats, tolerances: Floats, min_span: int) -> bool:
    """Return whether `values` are the removal rate, mean, maximum or minimum of the last columns of `earlier`."""
    if earlier.shape[1] >= 2:
        with np.errstate(all="ignore"):
            removal_percent = 100 * (1 - earlier[:, -1] / earlier[:, -2])
        is_usable = np.isfinite(removal_percent + values) & (removal_percent > 0)
        if _is_mostly_true((np.abs(removal_percent - values) <= 2 * tolerances)[is_usable]):
            return True
    for span in {*range(min_span, min(MAX_SUMMARY_SPAN, earlier.shape[1]) + 1), max(earlier.shape[1], min_span)}:
        window = earlier[:, -span:]
        is_usable = ~np.isnan(window.sum(1) + values) & (window != window[:, :1]).any(1)
        if span > earlier.shape[1] or (window[is_usable] == values[is_usable, None]).all(0).any():
            continue  # a repeated row is not a summary
        for statistic in (window.mean(1), window.max(1), window.min(1)):
            if _is_mostly_true((np.abs(statistic - values) <= 1.01 * tolerances)[is_usable]):
                return True
    return False


def _is_mostly_true(mask: Mask) -> bool:
    return len(mask) >= MIN_CHECKED_VALUES and bool(mask.mean() >= MIN_MATCHING_FRACTION)


def _is_round_number(values: Floats, errors: Floats) -> Mask:
    """Return which `values` are within `errors` of a number such as 0.3, 250 or 450, as limits are."""
    scales = 10.0 ** np.floor(np.log10(values.clip(1e-12)))
    is_round: Mask = (np.abs(values[:, None] - scales[:, None] * _LIMIT_MANTISSAS) <= errors[:, None]).any(1)
    return np.asarray(is_round | (values == 0))


@cache
def _load_bundled_limits() -> defaultdict[str, set[float]]:
    """Return every maximum in the bundled standards, by analyte key, also times 1,000 for a table in µg/L."""
    limits: defaultdict[str, set[float]] = defaultdict(set)
    for file in files("minewater").joinpath("quality", "standards").iterdir():
        for key, entry in tomllib.loads(file.read_text(encoding="utf-8"))["limits"].items():
            maxima = np.atleast_1d(entry.get("max", []) if isinstance(entry, dict) else entry)
            limits[key] |= {*maxima.tolist(), *(1000 * maxima).round(9).tolist()}
    return limits
