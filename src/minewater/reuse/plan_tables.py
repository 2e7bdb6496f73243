"""Read the demand, stream and treatment tables of a plan."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from minewater.core.analytes import load_analytes
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import File, Upload
from minewater.io.parsing.normalization import make_label_key, normalize_text
from minewater.io.parsing.values import parse_result_cell
from minewater.io.records import NAME_FIELD, RecordCell, RecordTable, read_records
from minewater.quality.standard import parse_limit_name, resolve_limit_unit
from minewater.reuse.plan_cells import (
    COST_HEADING,
    FLOW_HEADING,
    HOURS_PER_DAY,
    OPTIONAL_HEADING,
    find_analyte_key,
    is_blank,
    match_heading,
    parse_bounds,
    parse_flag,
    parse_flow,
    parse_flow_unit,
    parse_number,
    split_flow,
)
from minewater.reuse.plan_inputs import MAX_PH, Demand, Stream, Treatment, validate_count
from minewater.reuse.trains import load_typical_treatments, split_train_name
from minewater.samples.table import Qualifier

__all__ = ["parse_flow", "read_demands", "read_streams", "read_treatments"]

_DEMAND_HEADINGS = {
    NAME_FIELD: r"(water)?(uses?|users?)(name)?|name"
    r"|(用途|用户|用水(项目|单元|环节|点|户|类别|部门)|回用(用途|途径|去向|方向)|去向|项目)(名称)?|名称",
    "flow": FLOW_HEADING,
    "standard": r"(water)?(quality)?(standards?|permit)|.{0,4}(标准|许可证?|水质要求)(名称)?",
}
_STREAM_HEADINGS = {
    NAME_FIELD: r"(stream|site|source|supply)(name)?|name"
    r"|(水源|来水|矿井水|处理站|(取样|采样|监测)?(点位|地点|点))(名称)?|名称",
    "flow": FLOW_HEADING,
    "cost": COST_HEADING,
    "optional": OPTIONAL_HEADING,
}
_TREATMENT_HEADINGS = {
    NAME_FIELD: r"(treatment|process|train)(name)?|name|(处理)?(工艺|单元|方式|方法)(名称)?|处理|名称",
    "cost": COST_HEADING,
    "recovery": r"(water)?(recovery|yield)|.{0,2}(回收率|产水率)",
    "pretreatment": r"pretreatment|(前置|预处理)(工艺)?",
    "feed_ph": r"(feed|inlet)ph|进水ph值?(范围)?",
    "product_ph": r"(product|outlet|target)?ph|(出水|产水|目标)?ph值?",
    "bypass": r"(allows?)?bypass|(可否|允许)?旁路",
    "source": r"sources?|references?|basis|(数据|资料)?(来源|依据|出处)",
}
_MINIMUM = re.compile(r"(?<![a-z])(min(imum)?|floor)\b|下限值?|最[低小]值?|≥", re.IGNORECASE)
_MAXIMUM = re.compile(r"(?<![a-z])(max(imum)?|limit)\b|上限值?|最[高大]值?|限值|≤", re.IGNORECASE)
_REMOVAL = re.compile(r"的?(去除|脱除|截留)效?率|removal|rejection|[(\[/]? ?% ?[)\]]?", re.IGNORECASE)
_SODIUM_BALANCE = ("balance", "chargebalance", "电荷平衡")


def read_demands(file: File) -> tuple[list[Demand], list[Finding]]:
    """Return the demands in `file`, and notes. A standard's path is relative to `file`."""
    table = read_records(file, _classify_demand_heading, make_finding("plan.headings_demands"))
    validate_count("demands", len(table.records))
    notes = _check_columns(table)
    demands = []
    for name, cells in table.records:
        flow, unit_size, standards, maxima, minima = None, 1.0, [], dict[str, float](), dict[str, float]()
        for cell in cells:
            if cell.field == "standard":
                standards += [_resolve_path(text.strip(), file) for text in re.split("[;；]", cell.text)]
            elif cell.field == "flow" and not is_blank(cell.text):
                flow, unit_size = _read_flow(cell, table)
            elif cell.field and not is_blank(cell.text):
                key, low, high = _read_limit(cell, table.decimal)
                if low is not None:
                    minima[key] = max(low, minima.get(key, low))
                if high is not None:
                    maxima[key] = min(high, maxima.get(key, high))
        demands.append(Demand(name, flow, ";".join(standards), maxima, minima, unit_size * HOURS_PER_DAY < 1.001))
    if without_flow := [demand.name for demand in demands if demand.flow is None]:
        notes.append(make_finding("plan.demands_without_flow", names=without_flow))
    return demands, notes


def read_streams(file: File) -> tuple[list[Stream], list[Finding]]:
    """Return the streams in `file`, each with its flow and any cost or design results, and notes."""
    table = read_records(file, _classify_stream_heading, make_finding("plan.headings_streams"))
    validate_count("streams", len(table.records))
    notes = _check_columns(table)
    streams = []
    for name, cells in table.records:
        fields: dict[str, Any] = {"results": {}}
        for cell in _iter_values(cells):
            if cell.field == "flow":
                fields["flow"] = _read_flow(cell, table)[0]
            elif cell.field == "cost":
                fields["cost"] = _read_number(cell, table.decimal)
            elif cell.field == "optional":
                fields["is_optional"] = _read_flag(cell)
            else:
                # A design value is a number, or a non-detect with its limit.
                result = parse_result_cell(cell.text, table.decimal)
                if result.qualifier not in (Qualifier.EXACT, Qualifier.BELOW) or math.isnan(result.value):
                    raise cell.make_error(make_finding("plan.expected_number"))
                key, low, high = _read_limit(cell, table.decimal)
                fields["results"][key] = low if high is None else high
        streams.append(Stream(name, **fields))
    return streams, notes


def read_treatments(file: File) -> tuple[list[Treatment], list[Finding]]:
    """Return the treatments in `file`, and notes. A row such as "softening + RO" with no values is a train."""
    table = read_records(file, _classify_treatment_heading, make_finding("plan.headings_treatments"))
    validate_count("treatments", len(table.records))
    notes = _check_columns(table)
    removals = [cell for _, cells in table.records for cell in _iter_values(cells) if cell.field.startswith("removal ")]
    is_percent = any((parse_number(cell.text, table.decimal) or 0) > 1 for cell in removals)
    return [_read_treatment(name, cells, table, is_percent) for name, cells in table.records], notes


def _classify_demand_heading(heading: str) -> str:
    key = find_analyte_key(heading) or find_analyte_key(_strip_bound_words(heading))
    return f"limit {key}" if key else match_heading(heading, _DEMAND_HEADINGS)


def _classify_stream_heading(heading: str) -> str:
    return f"result {key}" if (key := find_analyte_key(heading)) else match_heading(heading, _STREAM_HEADINGS)


def _classify_treatment_heading(heading: str) -> str:
    if field := match_heading(heading, _TREATMENT_HEADINGS):
        return field
    if _MINIMUM.search(heading) and (key := find_analyte_key(_strip_bound_words(heading))):
        return f"floor {key}"
    name = _REMOVAL.sub(" ", normalize_text(heading)).strip()
    key = "TDS" if name in ("脱盐率", "除盐率", "salt") else find_analyte_key(name)
    return f"removal {key}" if key else ""


def _strip_bound_words(heading: str) -> str:
    return re.sub(r"\( *\)", "", _MAXIMUM.sub(" ", _MINIMUM.sub(" ", normalize_text(heading)))).strip(" _")


def _iter_values(cells: Sequence[RecordCell]) -> Iterator[RecordCell]:
    return (cell for cell in cells if cell.field and not is_blank(cell.text))


def _check_columns(table: RecordTable) -> list[Finding]:
    """Return the notes on `table`. An unrecognised or repeated column of numbers raises `InputError`."""
    unknown: dict[str, None] = {}
    has_default_unit = False
    for _, cells in table.records:
        first_by_field: dict[str, RecordCell] = {}
        for cell in cells:
            if is_blank(cell.text):
                continue
            if cell.field in ("", NAME_FIELD) and (
                (parse_bounds(cell.text) and re.search(r"\d", cell.text)) or split_flow(cell.text)
            ):
                names = [name for item in load_analytes().values() for name in (item.key, item.zh)]
                suggestions = get_close_matches(
                    cell.heading.partition("(")[0].strip(), [*names, "flow", "cost", "recovery"], 2
                )
                code = "plan.unknown_column_like" if suggestions else "plan.unknown_column"
                raise InputError(code, file=cell.file, heading=cell.heading, cell=cell.address, suggestions=suggestions)
            if not cell.field:
                unknown[cell.heading or cell.address] = None
            elif cell.field != "standard" and not cell.field.startswith("limit "):
                first = first_by_field.setdefault(cell.field, cell)
                if first is not cell and not _is_same_flow(first, cell, table):
                    raise InputError("plan.repeated_column", file=cell.file, headings=[first.heading, cell.heading])
            has_default_unit |= cell.field == "flow" and _find_flow_unit(cell, table) is None
    notes = [make_finding("plan.columns_unused", file=table.file, headings=list(unknown))] if unknown else []
    return [*table.notes, *notes, *([make_finding("plan.flow_unit", file=table.file)] if has_default_unit else [])]


def _is_same_flow(first: RecordCell, second: RecordCell, table: RecordTable) -> bool:
    return first.field == "flow" and math.isclose(
        _read_flow(first, table)[0], _read_flow(second, table)[0], rel_tol=0.02
    )


def _find_flow_unit(cell: RecordCell, table: RecordTable) -> float | None:
    flow = split_flow(cell.text, table.decimal)
    caption_size = parse_flow_unit(f"({table.captions})")
    size = (flow and flow[1]) or parse_flow_unit(cell.heading)
    return size or (caption_size if caption_size and not math.isnan(caption_size) else None)


def _read_flow(cell: RecordCell, table: RecordTable) -> tuple[float, float]:
    """Return the flow in `cell` and the size of its unit, both in m³/h."""
    flow, size = split_flow(cell.text, table.decimal), _find_flow_unit(cell, table) or 1.0
    if flow is None or math.isnan(size):
        raise cell.make_error(make_finding("plan.expected_flow"))
    return flow[0] * size, size


def _read_number(cell: RecordCell, decimal: str) -> float:
    if (number := parse_number(cell.text, decimal)) is None:
        raise cell.make_error(make_finding("plan.expected_number"))
    return number


def _read_flag(cell: RecordCell) -> bool:
    if (flag := parse_flag(cell.text)) is None:
        raise cell.make_error(make_finding("plan.expected_flag"))
    return flag


def _read_limit(cell: RecordCell, decimal: str) -> tuple[str, float | None, float | None]:
    """Return the analyte and the bounds in `cell`. A plain number is a maximum, except for oxygen or a minimum."""
    if (bounds := parse_bounds(cell.text, decimal)) is None or "%" in normalize_text(cell.text):
        raise cell.make_error(make_finding("plan.expected_limit"))
    low, high, unit_text = bounds
    key = cell.field.partition(" ")[2]
    name = cell.heading if find_analyte_key(cell.heading) else _strip_bound_words(cell.heading)
    if (unit := resolve_limit_unit(parse_limit_name(name), unit_text)) is None:
        raise cell.make_error(make_finding("plan.expected_unit"))
    if low == high:
        is_minimum = _MINIMUM.search(cell.heading) or (key == "DO" and not _MAXIMUM.search(cell.heading))
        low, high = (low, None) if is_minimum else (None, high)
    low, high = (bound if bound is None else bound * unit.factor + unit.offset for bound in (low, high))
    return key, low, high


def _read_fraction(cell: RecordCell, decimal: str, is_percent: bool) -> float:
    """Return the fraction in `cell`, or the lower end of a range. If `is_percent`, plain numbers are percentages."""
    low = (parse_bounds(cell.text, decimal) or (None,))[0]
    has_concentration_unit = "/l" in normalize_text(cell.heading + cell.text).lower()
    if low is None or (has_concentration_unit and abs(low) > 1):
        raise cell.make_error(make_finding("plan.expected_fraction"))
    if "%" in normalize_text(cell.text) or abs(low) > 1:
        return low / 100
    if is_percent and low and "%" not in normalize_text(cell.heading):
        raise cell.make_error(make_finding("plan.expected_percent_sign"))
    return low / 100 if is_percent else low


def _read_treatment(name: str, cells: Sequence[RecordCell], table: RecordTable, is_percent: bool) -> Treatment:
    fields: dict[str, Any] = {"removals": {}, "floors": {}}
    for cell in _iter_values(cells):
        kind, _, key = cell.field.partition(" ")
        match kind:
            case "cost" | "product_ph":
                fields[kind] = _read_number(cell, table.decimal)
            case "recovery":
                fields[kind] = _read_fraction(cell, table.decimal, is_percent=False)
            case "pretreatment":
                fields[kind] = "" if cell.text in ("无", "none") else cell.text
            case "source":
                fields["sources"] = {"en": cell.text, "zh": cell.text}
            case "bypass":
                fields["allows_bypass"] = _read_flag(cell)
            case "feed_ph":
                if (bounds := parse_bounds(cell.text, table.decimal)) is None or bounds[0] == bounds[1]:
                    raise cell.make_error(make_finding("plan.expected_range"))
                fields[kind] = (bounds[0] or 0.0, bounds[1] or MAX_PH)
            case "floor":
                fields["floors"][key] = _read_limit(cell, table.decimal)[1] or 0.0
            case "removal" if key in ("Na", "Na+K") and make_label_key(cell.text) in _SODIUM_BALANCE:
                fields["balances_sodium"] = True
            case "removal":
                fields["removals"][key] = _read_fraction(cell, table.decimal, is_percent)
    if (
        (steps := split_train_name(name))
        and fields.keys() <= {"removals", "floors", "sources"}
        and not fields["removals"]
    ):
        return Treatment(name, steps=steps)
    if "cost" not in fields:
        raise InputError("plan.missing_cost", file=table.file, name=name)
    return _mark_typical(Treatment(name, **fields))


def _mark_typical(treatment: Treatment) -> Treatment:
    """Return `treatment` marked as typical if it is a bundled row with the bundled removals."""
    for typical in load_typical_treatments():
        if treatment.name in typical.titles.values() and treatment.removals.keys() == typical.removals.keys():
            is_typical = all(math.isclose(treatment.removals[key], value) for key, value in typical.removals.items())
            return replace(treatment, is_typical=is_typical, has_relative_cost=treatment.cost == typical.cost)
    return treatment


def _resolve_path(standard: str, file: File) -> str:
    if standard.lower().endswith(".toml") and not isinstance(file, Upload) and (Path(file).parent / standard).is_file():
        return str(Path(file).parent / standard)
    return standard
