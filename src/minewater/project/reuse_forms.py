"""Parse the forms of the Reuse pages into stored records, and format the records as form text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS, PRESENCE, load_analytes
from minewater.core.diagnostics import LANGUAGES, Finding, InputError, make_finding, to_printable
from minewater.io.parsing.normalization import normalize_text
from minewater.project.form_input import parse_field
from minewater.project.reuse_config import FlowUnit, StoredDemand, StoredStream, StoredTreatment
from minewater.quality.permit_form import PermitFormRow, build_permit_file
from minewater.quality.standard import parse_limit_name, read_standard
from minewater.reuse.plan_cells import HOURS_PER_DAY, parse_flow, parse_number, split_flow
from minewater.reuse.plan_inputs import MAX_PH, Treatment
from minewater.reuse.trains import split_train_name

MAX_NAME_LENGTH = 80
MAX_QUOTED_LENGTH = 40
MIN_TRAIN_STEPS = 2


@dataclass(frozen=True)
class ResultRow:
    """One result of a stream's analysis, as entered."""

    analyte: str
    value: str


@dataclass(frozen=True)
class RemovalRow:
    """One analyte of a treatment step, as entered: its `removal` in percent, and its lowest concentration."""

    analyte: str
    removal: str
    floor: str


@dataclass(frozen=True)
class StepForm:
    """The fields of a treatment step, as entered. A checkbox is "" unless it is ticked."""

    name: str = ""
    cost: str = ""
    recovery: str = "100%"
    product_ph: str = ""
    min_ph: str = ""
    max_ph: str = ""
    pretreatment: str = ""
    source: str = ""
    allows_bypass: str = "on"
    balances_sodium: str = ""


def format_value(value: float | None) -> str:
    """Return `value` as text that parses back to it, to 12 significant digits."""
    return "" if value is None else np.format_float_positional(value, 12, fractional=False, trim="-")


def format_percentage(fraction: float | None) -> str:
    return "" if fraction is None else f"{format_value(100 * fraction)}%"


def parse_name(text: str) -> str:
    name = " ".join(to_printable(text).split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError("reuse_form.needs_name", limit=MAX_NAME_LENGTH)
    return name


def parse_stream(
    name: str, flow: str, flow_unit: FlowUnit, cost: str, is_optional: bool, rows: Sequence[ResultRow]
) -> StoredStream:
    results = {}
    for key, row in _resolve_analytes(rows, [row.value for row in rows]).items():
        cell = parse_field(key, row.value)
        if cell.startswith(">") or cell == "<":
            raise InputError("reuse_form.unbounded_result", analyte=key, text=row.value[:MAX_QUOTED_LENGTH])
        if cell:
            results[key] = cell
    cost_value = _parse_number(cost, make_finding("reuse_form.cost"))
    stream = StoredStream(name, *_parse_flow(flow, flow_unit), cost_value, is_optional, results)
    stream.to_stream()  # validates the ranges
    return stream


def parse_demand(
    name: str, flow: str, flow_unit: FlowUnit, standards: Sequence[str], rows: Sequence[PermitFormRow]
) -> StoredDemand:
    """Return a demand. Its own limits are read as those of a permit are."""
    maxima, minima = {}, {}
    if any(row.analyte.strip() or row.low.strip() or row.high.strip() for row in rows):
        [level] = read_standard(build_permit_file(name, rows))
        maxima = {key: limit.high for key, limit in level.limits.items() if isfinite(limit.high)}
        minima = {key: limit.low for key, limit in level.limits.items() if isfinite(limit.low)}
    demand = StoredDemand(name, *_parse_flow(flow, flow_unit), tuple(dict.fromkeys(standards)), maxima, minima)
    demand.to_demand()  # validates the ranges
    return demand


def parse_step(form: StepForm, rows: Sequence[RemovalRow]) -> StoredTreatment:
    name = parse_name(form.name)
    if split_train_name(name):
        raise InputError("reuse_form.step_name")
    removals, floors = {}, {}
    for key, row in _resolve_analytes(rows, [row.removal + row.floor for row in rows]).items():
        if key == "pH":
            raise InputError("reuse_form.ph_removal")
        removal = _parse_percentage(row.removal, make_finding("reuse_form.removal_of", analyte=key))
        label = make_finding("reuse_form.floor_of", analyte=key)
        floor = _parse_number(row.floor, label)
        if removal is None:
            raise InputError("reuse_form.required", field=make_finding("reuse_form.removal_of", analyte=key))
        removals[key] = removal
        if floor is not None:
            floors[key] = floor
    cost = _parse_number(form.cost, make_finding("reuse_form.cost"))
    recovery = _parse_percentage(form.recovery, make_finding("reuse_form.recovery"))
    if cost is None or recovery is None:
        raise InputError(
            "reuse_form.required", field=make_finding("reuse_form.cost" if cost is None else "reuse_form.recovery")
        )
    product_ph, min_ph, max_ph = (
        _parse_number(getattr(form, name), make_finding(f"reuse_form.{name}"))
        for name in ("product_ph", "min_ph", "max_ph")
    )
    feed_ph = (min_ph or 0.0, MAX_PH if max_ph is None else max_ph)
    if feed_ph[0] > feed_ph[1]:
        raise InputError("reuse_form.ph_reversed")
    step = Treatment(name, cost, recovery, removals, floors, product_ph, feed_ph, form.pretreatment)
    sources = dict.fromkeys(LANGUAGES, source) if (source := parse_field("remark", form.source)) else {}
    return replace(
        StoredTreatment.from_treatment(step),
        sources=sources,
        allows_bypass=bool(form.allows_bypass),
        balances_sodium=bool(form.balances_sodium),
    )


def format_step(step: StoredTreatment, language: str) -> StepForm:
    min_ph, max_ph = step.feed_ph
    ph_texts = map(format_value, (step.product_ph, min_ph or None, max_ph if max_ph < MAX_PH else None))
    form = StepForm(step.get_title(language), format_value(step.cost), format_percentage(step.recovery), *ph_texts)
    return replace(
        form,
        pretreatment=step.pretreatment,
        source=step.sources.get(language, ""),
        allows_bypass="on" * step.allows_bypass,
        balances_sodium="on" * step.balances_sodium,
    )


def parse_train(steps: Sequence[str]) -> StoredTreatment:
    if len(steps) < MIN_TRAIN_STEPS:
        raise InputError("reuse_form.needs_steps")
    return StoredTreatment.from_treatment(Treatment(" + ".join(steps), steps=tuple(steps)))


def _resolve_analytes[Row: (ResultRow, RemovalRow)](rows: Sequence[Row], values: Sequence[str]) -> dict[str, Row]:
    """Return the `rows` whose entry in `values` is not blank, by analyte key."""
    resolved: dict[str, Row] = {}
    line_by_key: dict[str, int] = {}
    for line, (row, value) in enumerate(zip(rows, values, strict=True), 1):
        name = row.analyte.strip()[:MAX_NAME_LENGTH]
        if not value.strip():
            continue
        if not name:
            raise InputError("reuse_form.needs_analyte", text=value[:MAX_QUOTED_LENGTH])
        heading = parse_limit_name(name)
        analyte = heading.analyte
        if (
            analyte is None
            or analyte.key not in load_analytes()
            or analyte.key in HYDRAULIC_KEYS
            or analyte.unit == PRESENCE
        ):
            raise InputError("reuse_form.unknown_analyte", name=name)
        # A heading such as "nitrate" or "Fe (µg/L)" would change the meaning of the number.
        if heading.unit or (heading.basis or heading.implied_basis) not in ("", analyte.basis, analyte.key):
            raise InputError("reuse_form.use_listed_name", name=name, analyte=analyte.key, unit=analyte.unit)
        if line_by_key.setdefault(analyte.key, line) != line:
            raise InputError("reuse_form.analyte_twice", analyte=analyte.key)
        resolved[analyte.key] = row
    return resolved


def _parse_flow(text: str, unit: FlowUnit) -> tuple[float | None, FlowUnit]:
    """Return the flow in `text`, or None if it is blank, and its unit. A unit in `text` overrides `unit`."""
    if not text.strip():
        return None, unit
    hourly_flow = parse_flow(text)
    number, unit_size = split_flow(text) or (hourly_flow, None)
    if unit_size is None:
        return number, unit
    return (number, "m³/h") if unit_size == 1 else (float(f"{hourly_flow * HOURS_PER_DAY:.12g}"), "m³/d")


def _parse_number(text: str, field: Finding) -> float | None:
    """Return the non-negative number in `text`, or None if it is blank."""
    if not text.strip():
        return None
    value = parse_number(text)
    if value is None or not isfinite(value) or value < 0:
        raise InputError("reuse_form.not_a_number", field=field, text=text.strip()[:MAX_QUOTED_LENGTH])
    return value


def _parse_percentage(text: str, field: Finding) -> float | None:
    """Return the percentage in `text` as a fraction. A bare 0.9 is rejected, as it could mean 0.9% or 90%."""
    digits = normalize_text(text).removesuffix("%")
    value = _parse_number(digits.removeprefix("-"), field)
    if value is None:
        return None
    if (value > 100 and not digits.startswith("-")) or (0 < value <= 1 and digits == normalize_text(text)):
        raise InputError("reuse_form.not_a_percentage", field=field, text=text.strip()[:MAX_QUOTED_LENGTH])
    return float(f"{value / (-100 if digits.startswith('-') else 100):.13g}")
