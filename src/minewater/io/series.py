"""The output of the table parsers: blocks of samples, and result series converted to canonical units."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from minewater.core.analytes import PRESENCE, UNSPECIFIED_BASIS, Analyte
from minewater.core.arrays import Codes, Dates, Floats, Ints, Mask, Strings
from minewater.io.parse_report import ParseReport
from minewater.io.parsing.headings import ParsedHeading
from minewater.io.parsing.remarks import find_stated_basis, find_unit_statement
from minewater.io.parsing.units import Unit, get_canonical_unit, get_conversion
from minewater.io.parsing.values import ParsedColumn, find_no_data_codes
from minewater.samples.table import Qualifier

UNPARSED_DATE_KEY = "unread date"  # a key of `SampleBlock.metadata`
UNPARSED_COLUMN_PREFIX = "unread column: "  # with an unrecognised heading, a key of `SampleBlock.metadata`
TRACE_RAINFALL_MM = 0.1  # the least that a rain gauge records
_TRACE_RAINFALL_TEXTS = ("微量", "t", "trace")
_AMBIGUOUS_NUMBER = re.compile(r"\D?\d{1,3}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class ResultSeries:
    """The results of one analyte by one method. `rows` holds their sample indices; see also `Results`."""

    analyte: Analyte
    fraction: str
    unit: Unit | None
    rows: Ints
    values: Floats
    qualifiers: Codes
    limits: Floats | None
    open_basis: bool
    get_address: Callable[[int], str]
    texts: Strings | None = None
    unparsed_cells: Strings | None = None

    @property
    def is_percent(self) -> bool:
        return self.unit is not None and self.unit.family == "percent"

    def select_rows(self, mask: Mask) -> ResultSeries:
        indices = np.flatnonzero(mask)
        limits = None if self.limits is None else self.limits[mask]
        subset = replace(
            self,
            rows=self.rows[indices],
            values=self.values[indices],
            qualifiers=self.qualifiers[indices],
            limits=limits,
        )
        texts = None if self.texts is None else self.texts[indices]
        unparsed_cells = None if self.unparsed_cells is None else self.unparsed_cells[indices]
        return replace(
            subset,
            texts=texts,
            unparsed_cells=unparsed_cells,
            get_address=lambda index: self.get_address(indices[index]),
        )


@dataclass(frozen=True, eq=False)
class SampleBlock:
    """The samples of one table. `has_sample_ids` is false if `ids` are site names or row numbers.

    `addresses` locates the start of each sample. `is_unnamed_page` marks a single-sample report with no sample id.
    """

    ids: Strings
    sources: Strings
    sites: Strings
    dates: Dates
    addresses: Strings
    has_sample_ids: bool
    series: list[ResultSeries]
    is_unnamed_page: bool = False
    metadata: Mapping[str, Strings] = field(default_factory=dict)

    def select_samples(self, mask: Mask) -> SampleBlock:
        new_rows = mask.cumsum() - 1
        subsets = (series.select_rows(mask[series.rows]) for series in self.series)
        return replace(
            self,
            ids=self.ids[mask],
            sources=self.sources[mask],
            sites=self.sites[mask],
            dates=self.dates[mask],
            addresses=self.addresses[mask],
            series=[replace(series, rows=new_rows[series.rows]) for series in subsets if len(series.rows)],
            metadata={role: texts[mask] for role, texts in self.metadata.items()},
        )


@dataclass(frozen=True, eq=False)
class RawResultColumn:
    """The results under one heading, before unit conversion.

    `header_cells` make up `title`. `limits` are detection limits in the heading's unit.
    """

    title: str
    header_cells: Sequence[str]
    heading: ParsedHeading
    cells: Strings
    parsed: ParsedColumn
    limits: Floats | None
    sample_indices: Ints
    get_address: Callable[[int], str]


def apply_remarks(heading: ParsedHeading, remarks: Sequence[str], parse_report: ParseReport) -> ParsedHeading:
    """Return `heading` with a missing unit or basis taken from `remarks`, and record such a unit in `parse_report`."""
    analyte = heading.analyte
    if analyte is None:
        return heading
    if heading.unit is None and (statement := find_unit_statement(analyte, remarks)):
        heading = replace(heading, unit=statement.unit)
        parse_report.remark_units.setdefault(statement.text, {})[analyte.key] = None
    if not heading.basis and heading.implied_basis != "N":
        heading = replace(heading, basis=find_stated_basis(analyte, remarks))
    return heading


def convert_limits(heading: ParsedHeading, limits: ParsedColumn, unit: Unit | None = None) -> Floats:
    """Return the detection `limits` in the unit of `heading`, from each cell's own unit or else from `unit`."""
    values = limits.values * _get_factor_to_heading(unit, heading)
    for cell_unit, rows in limits.cell_units.items():
        values[rows] = limits.values[rows] * _get_factor_to_heading(cell_unit, heading)
    return values


def _get_factor_to_heading(unit: Unit | None, heading: ParsedHeading) -> float:
    """Return the factor from `unit` to the unit of `heading`, or NaN if they are incompatible."""
    analyte = heading.analyte
    if analyte is None or unit is None or unit == heading.unit:
        return 1.0
    source_conversion = _resolve_conversion(analyte, heading, unit)
    target_conversion = _resolve_conversion(analyte, heading, heading.unit or get_canonical_unit(analyte))
    if source_conversion is None or target_conversion is None:
        return np.nan
    source_factor, _ = source_conversion
    target_factor, _ = target_conversion
    return source_factor / target_factor


def convert_column(raw_column: RawResultColumn, parse_report: ParseReport) -> ResultSeries | None:
    """Return `raw_column` in its analyte's canonical unit, or None if it has no analyte or an incompatible unit."""
    heading = raw_column.heading
    analyte = heading.analyte
    unit = heading.unit or (get_canonical_unit(analyte) if analyte else None)
    unit_conversion = _resolve_conversion(analyte, heading, unit) if analyte else None
    if analyte is None or unit_conversion is None:
        if (raw_column.parsed.qualifiers != Qualifier.MISSING).any():
            parse_report.record_column(raw_column.title, "", parts=raw_column.header_cells)
        return None

    values, qualifiers = _clean_values(raw_column, analyte)
    converted = _apply_conversion(values, *unit_conversion)
    lacks_unit = ~np.isnan(values)
    for cell_unit, rows in raw_column.parsed.cell_units.items():
        lacks_unit[rows] = False
        if cell_conversion := _resolve_conversion(analyte, heading, cell_unit):
            converted[rows] = _apply_conversion(values[rows], *cell_conversion)
        else:
            qualifiers[rows] = Qualifier.UNREADABLE
    is_unreadable = qualifiers == Qualifier.UNREADABLE
    converted[is_unreadable | (qualifiers == Qualifier.MISSING)] = np.nan

    _report_unreadable_cells(raw_column, is_unreadable & ~raw_column.parsed.is_reported, parse_report)
    if heading.unit is None and unit and unit.family != "degree" and lacks_unit.any():
        parse_report.assumed_units.setdefault(analyte.unit, {})[analyte.key] = None
    parse_report.record_column(
        raw_column.title, analyte.key, _format_reported_unit(analyte, heading), raw_column.header_cells
    )
    is_mass = unit is not None and unit.family == "mass"
    return ResultSeries(
        analyte=analyte,
        fraction=heading.fraction,
        unit=heading.unit,
        rows=raw_column.sample_indices,
        values=converted,
        qualifiers=qualifiers,
        limits=None if raw_column.limits is None else _apply_conversion(raw_column.limits, *unit_conversion),
        open_basis=is_mass and (heading.basis or heading.implied_basis) == UNSPECIFIED_BASIS,
        get_address=raw_column.get_address,
        texts=raw_column.cells if analyte.unit == PRESENCE else None,
        unparsed_cells=np.where(is_unreadable, raw_column.cells, "") if is_unreadable.any() else None,
    )


def _resolve_conversion(analyte: Analyte, heading: ParsedHeading, unit: Unit | None) -> tuple[float, float] | None:
    if unit is None:
        return 1.0, 0.0
    # Alkalinity in mmol/L counts moles of charge, unless the heading explicitly says "as CaCO3".
    implied_basis = "" if unit.family == "molar" else heading.implied_basis.strip(UNSPECIFIED_BASIS)
    return get_conversion(analyte, unit, unit.basis or heading.basis or implied_basis)


def _clean_values(raw_column: RawResultColumn, analyte: Analyte) -> tuple[Floats, Codes]:
    """Return values and qualifiers, with no-data codes as missing and invalid negative values as unreadable.

    A non-detect with no value takes its detection limit, and so does any 0 for an unsigned analyte.
    """
    values = raw_column.parsed.values
    qualifiers = raw_column.parsed.qualifiers.copy()
    qualifiers[find_no_data_codes(values, analyte.is_signed) & (qualifiers == Qualifier.EXACT)] = Qualifier.MISSING
    if not analyte.is_signed:
        qualifiers[(values < 0) & (qualifiers != Qualifier.MISSING)] = Qualifier.UNREADABLE
    if raw_column.limits is not None and not analyte.is_signed and analyte.unit != PRESENCE:
        qualifiers[(values == 0) & (raw_column.limits > 0) & (qualifiers == Qualifier.EXACT)] = Qualifier.BELOW
    if analyte.key == "rainfall":
        is_trace = np.isin(np.strings.lower(np.strings.strip(raw_column.cells)), _TRACE_RAINFALL_TEXTS)
        values = np.where(is_trace, TRACE_RAINFALL_MM, values)
        qualifiers[is_trace] = Qualifier.BELOW
    is_below = qualifiers == Qualifier.BELOW
    if is_below.any():
        lacks_limit = is_below & (np.isnan(values) | ((values == 0) & (not analyte.is_signed)))
        values = np.where(lacks_limit, np.nan if raw_column.limits is None else raw_column.limits, values)
    return values, qualifiers


def _report_unreadable_cells(raw_column: RawResultColumn, is_unreadable: Mask, parse_report: ParseReport) -> None:
    is_ambiguous = is_unreadable.copy()
    is_ambiguous[is_unreadable] = [
        bool(_AMBIGUOUS_NUMBER.fullmatch(text)) for text in raw_column.cells[is_unreadable].tolist()
    ]
    for code, rows in (("read.ambiguous_numbers", is_ambiguous), ("read.unreadable", is_unreadable & ~is_ambiguous)):
        parse_report.report_cells(code, rows, raw_column.cells, raw_column.get_address, heading=raw_column.title)


def _format_reported_unit(analyte: Analyte, heading: ParsedHeading) -> str:
    unit = str(heading.unit) if heading.unit else analyte.unit.replace(PRESENCE, "")
    basis = heading.basis or heading.implied_basis
    return f"{unit} as {basis}" if unit and basis not in ("", UNSPECIFIED_BASIS, analyte.key) else unit


def _apply_conversion(values: Floats, factor: float, offset: float) -> Floats:
    """Return `values * factor + offset` to 13 significant digits, so that 300 µg/L is exactly 0.3 mg/L."""
    if (factor, offset) == (1.0, 0.0):
        return values.copy()
    converted = values * factor + offset
    rows = np.flatnonzero(np.abs(converted) > 0)
    power = 10.0 ** np.clip(12 - np.floor(np.log10(np.abs(converted[rows]))), 0, 22)
    converted[rows] = np.round(converted[rows] * power) / power
    return converted
