"""Convert between the permit form and a standard file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from minewater.core.analytes import UNSPECIFIED_BASIS, Analyte
from minewater.core.diagnostics import InputError
from minewater.core.storage import Upload, parse_toml
from minewater.io.parsing.headings import ParsedHeading, parse_heading
from minewater.io.parsing.normalization import normalize_text
from minewater.quality.standard import (
    STANDARD_FILE_KIND,
    StandardFile,
    parse_limit_name,
    read_standard,
    resolve_limit_unit,
)

PERMIT_FILE_NAME = "permit.toml"
_NUMBER = r"(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)"
_NUMBER_PATTERN = re.compile(_NUMBER)
_MAX_PATTERN = re.compile(rf"(?:≤|≦|⩽|<=|不大于|不超过|不高于) ?{_NUMBER}")
_MIN_PATTERN = re.compile(rf"(?:≥|≧|⩾|>=|不小于|不低于) ?{_NUMBER}")
_RANGE_PATTERN = re.compile(rf"{_NUMBER} ?(?:[-~〜至到]|to) ?{_NUMBER}")
_NOT_DETECTED = ("不得检出", "不应检出", "not detected", "absent")
_EMPTY_MARKERS = ("", "/", "-", "--")
_MAX_FIELD_LENGTH = 40  # characters
# The keys of a standard file that the form can represent.
_FORM_FILE_KEYS = {"name", "default", "outfalls", "limits"}
_FORM_LIMIT_KEYS = {"min", "max", "monthly_max", "unit"}


@dataclass(frozen=True)
class PermitFormRow:
    """One row of the form, as entered. A blank `unit` means the analyte's canonical unit.

    `monthly` is the maximum of the monthly mean.
    """

    analyte: str
    low: str
    high: str
    unit: str
    monthly: str = ""


def build_permit_file(name: str, limits: Sequence[PermitFormRow], outfalls: Sequence[str] = ()) -> Upload:
    """Return a standard file with `limits` for `outfalls`. Blank rows are skipped, but count in line numbers."""
    if not _normalize_whitespace(name):
        raise InputError("permit.no_name")
    entries = []
    line_of_analyte: dict[str, int] = {}
    for line, form_row in enumerate(limits, 1):
        if all(_is_empty(text) for text in (form_row.analyte, form_row.low, form_row.high, form_row.monthly)):
            continue
        analyte_name = _normalize_whitespace(form_row.analyte)
        if not analyte_name:
            raise InputError("permit.no_analyte", line=line)
        heading = parse_limit_name(analyte_name)
        if heading.analyte is None:
            raise InputError("permit.unknown_analyte", line=line, name=analyte_name)
        first_line = line_of_analyte.setdefault(heading.analyte.key, line)
        if first_line != line:
            raise InputError("permit.twice", line=line, name=analyte_name, first=first_line)
        fields = [
            f"{bound_name} = {value!r}" for bound_name, value in _parse_bounds(form_row, heading.analyte, line).items()
        ]
        if unit := _validate_unit(form_row, heading, heading.analyte, line):
            fields.append(f"unit = {_format_toml_string(unit)}")
        entries.append(f"{_format_toml_string(analyte_name)} = {{ {', '.join(fields)} }}")
    if not entries:
        raise InputError("permit.no_lines")
    outfall_names = dict.fromkeys(filter(None, map(_normalize_whitespace, outfalls)))
    lines = [
        f"format = {STANDARD_FILE_KIND.version}",
        f"name = {_format_toml_string(_normalize_whitespace(name))}",
        *([f"outfalls = [{', '.join(map(_format_toml_string, outfall_names))}]"] if outfall_names else []),
        "",
        "[limits]",
        *entries,
        "",
    ]
    return Upload(PERMIT_FILE_NAME, "\n".join(lines).encode())


def parse_permit_file(upload: Upload) -> tuple[str, list[PermitFormRow]] | None:
    """Return the name and form rows of `upload`, or None if the form cannot represent the whole file."""
    read_standard(upload)  # raises InputError for an invalid file
    document = parse_toml(upload, STANDARD_FILE_KIND, StandardFile)
    names = set(document.name.values())
    if document.model_fields_set - _FORM_FILE_KEYS or len(names) != 1:
        return None
    limits = []
    for analyte_name, entry in document.limits.items():
        low = _format_bound(entry.min[0])
        high = _format_bound(entry.max[0])
        monthly = _format_bound(entry.monthly_max[0])
        if entry.model_fields_set - _FORM_LIMIT_KEYS or not (low or high or monthly):
            return None
        limits.append(PermitFormRow(analyte_name, low, high, entry.unit, monthly))
    return names.pop(), limits


def _parse_bounds(form_row: PermitFormRow, analyte: Analyte, line: int) -> dict[str, float]:
    """Return the "min", "max" and "monthly_max" bounds of `form_row`, from whichever field they were entered in."""
    name = _normalize_whitespace(form_row.analyte)
    bounds: dict[str, float] = {}
    for field, text in (("min", form_row.low), ("max", form_row.high), ("monthly_max", form_row.monthly)):
        field_bounds = _parse_monthly_field(text) if field == "monthly_max" else _parse_bound_field(text, field)
        if field_bounds is None:
            raise InputError(
                "permit.not_a_number", line=line, name=name, text=_normalize_whitespace(text)[:_MAX_FIELD_LENGTH]
            )
        for bound_name, value in field_bounds.items():
            if bounds.setdefault(bound_name, value) != value:
                raise InputError("permit.boxes_disagree", line=line, name=name)
    if "monthly_max" in bounds and analyte.key == "pH":
        raise InputError("permit.monthly_ph", line=line)
    if not bounds:
        raise InputError("permit.no_limit", line=line, name=name)
    if bounds.get("min", -inf) > min(bounds.get("max", inf), bounds.get("monthly_max", inf)):
        raise InputError("permit.low_above_high", line=line, name=name)
    if min(bounds.values()) < 0 and not analyte.is_signed:
        raise InputError("permit.negative", line=line, name=name)
    return bounds


def _parse_monthly_field(text: str) -> dict[str, float] | None:
    """Return the maximum in `text` as "monthly_max", or None if `text` is invalid or has a minimum."""
    bounds = _parse_bound_field(text, "max")
    if bounds is None or "min" in bounds:
        return None
    return {"monthly_max": bounds["max"]} if bounds else {}


def _parse_bound_field(raw_text: str, field: str) -> dict[str, float] | None:
    """Return the bounds in `raw_text`, or None if it is invalid. A bare number is the bound named by `field`."""
    # Normalisation would turn 10³ into 103.
    has_superscript = any(unicodedata.category(character) == "No" for character in raw_text)
    text = normalize_text(raw_text).lower()
    if has_superscript or len(text) > _MAX_FIELD_LENGTH:
        return None
    if text in _EMPTY_MARKERS:
        return {}
    if text in _NOT_DETECTED:
        return {"max": 0.0}
    if match := _NUMBER_PATTERN.fullmatch(text):
        return {field: float(match[1])}
    if match := _MAX_PATTERN.fullmatch(text):
        return {"max": float(match[1])}
    if match := _MIN_PATTERN.fullmatch(text):
        return {"min": float(match[1])}
    if match := _RANGE_PATTERN.fullmatch(text):
        return {"min": float(match[1]), "max": float(match[2])}
    return None


def _validate_unit(form_row: PermitFormRow, heading: ParsedHeading, analyte: Analyte, line: int) -> str:
    name = _normalize_whitespace(form_row.analyte)
    text = "" if _is_empty(form_row.unit) else _normalize_whitespace(form_row.unit)
    parsed_unit = parse_heading(text)
    if (parsed_unit.basis or heading.basis or heading.implied_basis) == UNSPECIFIED_BASIS:
        raise InputError("permit.no_basis", line=line, name=name)
    # The heading parser reads "mg" as magnesium, which must not be accepted as a blank unit.
    is_invalid_unit = bool(text) and parsed_unit.unit is None and not parsed_unit.basis
    if is_invalid_unit or resolve_limit_unit(heading, text) is None:
        default_unit = resolve_limit_unit(ParsedHeading(analyte), "")
        if default_unit and default_unit.name:
            raise InputError("permit.wrong_unit", line=line, name=name, text=text or name, usual=default_unit.name)
        raise InputError("permit.takes_no_unit", line=line, name=name)
    if parsed_unit.unit and heading.unit and parsed_unit.unit != heading.unit:
        raise InputError("permit.two_units", line=line, name=name, text=text)
    return text


def _is_empty(text: str) -> bool:
    return normalize_text(text) in _EMPTY_MARKERS


def _normalize_whitespace(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split())


def _format_toml_string(text: str) -> str:
    """Return single-line `text` as a TOML basic string."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _format_bound(bound: float) -> str:
    return np.format_float_positional(bound, trim="-") if isfinite(bound) else ""
