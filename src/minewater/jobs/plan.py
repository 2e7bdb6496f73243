"""Plan the reuse of a mine's water at least cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath

import numpy as np

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.core.arrays import STRING_DTYPE, Floats, Strings, factorize_strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.io.parsing.normalization import make_label_key
from minewater.jobs.plan_findings import list_assumptions, list_warnings
from minewater.monitoring.sites import find_sampling_points
from minewater.quality.categories import ACID_PH
from minewater.quality.standard import resolve_level_choices
from minewater.reuse.plan_cells import (
    COST_HEADING,
    FLOW_HEADING,
    OPTIONAL_HEADING,
    is_blank,
    match_heading,
    parse_flag,
    parse_flow_unit,
    parse_number,
    split_flow,
)
from minewater.reuse.plan_inputs import Demand, Stream, Treatment, validate_count, validate_names
from minewater.reuse.planning import Plan, build_plan
from minewater.reuse.ratios import BlendRatio, find_blend_ratios
from minewater.reuse.requirements import build_requirement
from minewater.reuse.routes import build_routes
from minewater.reuse.streams import StreamColumns, Supply, build_supplies, find_group, group_samples
from minewater.reuse.trains import load_typical_treatments
from minewater.samples.table import Qualifier, Samples

_STREAM_HEADINGS = {
    "name": r"stream(name)?|name|(来水|矿井水)?名称|来水",
    "flow": FLOW_HEADING,
    "cost": COST_HEADING,
    "optional": OPTIONAL_HEADING,
}


@dataclass(frozen=True, eq=False)
class ReusePlan:
    """Result of `plan_reuse`. `plan` is None if no demand has a flow. With `is_daily`, reports show flows in m³/d."""

    samples: Samples
    supplies: tuple[Supply, ...]
    plan: Plan | None
    ratios: tuple[BlendRatio, ...]
    warnings: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    is_daily: bool
    mine: str
    created: date

    __repr__ = format_short_repr

    @property
    def sampling_dates(self) -> list[str]:
        """The first and last day on which the streams were sampled: one day if they are equal, none if undated."""
        days = self.samples.dates[np.concatenate([supply.rows for supply in self.supplies])].astype("datetime64[D]")
        days = days[~np.isnat(days)]
        return list(dict.fromkeys([str(days.min()), str(days.max())])) if len(days) else []


def list_stream_names(samples: Samples) -> list[str]:
    """Return the names that a `Stream` can have. A plant's inlet and outlet are one stream."""
    return [group.name for group in group_samples(_find_points(samples)[0])]


def find_stream_rows(samples: Samples, names: Sequence[str]) -> list[int]:
    """Return the rows of `samples` that belong to the streams called `names`, including a plant's outlet."""
    keys = set(map(make_label_key, names))
    groups = [group for group in group_samples(_find_points(samples)[0], names) if make_label_key(group.name) in keys]
    return sorted(
        int(row) for group in groups for row in (*group.rows, *(group.plant.outlet_rows if group.plant else ()))
    )


def plan_reuse(
    samples: Samples,
    demands: Sequence[Demand],
    streams: Sequence[Stream] = (),
    treatments: Sequence[Treatment] | None = None,
    discharge: str = "",
    period: tuple[date, date] | None = None,
    permits: Sequence[File] = (),
    only_listed: bool = False,
) -> ReusePlan:
    """Allocate the streams in `samples` to `demands`, and give the blend ratios for those demands that have no flow.

    `treatments` of None selects the bundled table. `discharge`, like a demand's standard, may name one of `permits`.
    `period` includes both of its days. With `only_listed`, no site other than `streams` is used.
    """
    validate_names("demands", demands)
    validate_names("streams", streams)
    if not demands and not discharge:
        raise InputError("plan.no_demands")
    uses = [demand for demand in demands if demand.flow is not None]
    needs_plan = bool(uses or discharge)
    samples, columns, notes = _select_period(*_read_stream_columns(samples), period, streams, only_listed)
    supplies, stream_notes = build_supplies(samples, columns, streams, only_listed, needs_plan)
    validate_count("ratios", (len(demands) - len(uses)) * len(supplies))

    levels = resolve_level_choices(permits)
    may_be_acid = any(supply.water.lows.get("pH", -math.inf) < ACID_PH for supply in supplies)
    resolved = [build_requirement(demand, levels, may_be_acid) for demand in demands]
    outfall = build_requirement(Demand("", 0.0, discharge), levels, may_be_acid)[0] if discharge.strip() else None
    engine = PhreeqcEngine()
    routes = build_routes(engine, supplies, load_typical_treatments() if treatments is None else treatments)
    requirements, ratios = [], []
    for demand, (requirement, requirement_notes) in zip(demands, resolved, strict=True):
        stream_notes += requirement_notes
        if demand.flow is None:
            ratios += find_blend_ratios(engine, routes, requirement)
        else:
            requirements.append(requirement)
    plan = build_plan(engine, routes, requirements, outfall) if needs_plan else None
    # Water that is left out of the plan is also missing from its balances.
    omissions = [note for note in stream_notes if note.code == "plan.without_flow"]
    warnings = (*omissions, *list_warnings(supplies, plan, ratios))
    notes += [note for note in stream_notes if note not in omissions]
    all_notes = (*samples.notes, *notes, *list_assumptions(supplies, plan, ratios))
    is_daily = bool(uses) and all(demand.is_daily for demand in uses)
    mines = set(samples.particular("mine")[np.concatenate([supply.rows for supply in supplies])].tolist()) - {""}
    mine = mines.pop() if len(mines) == 1 else ""
    return ReusePlan(samples, tuple(supplies), plan, tuple(ratios), warnings, all_notes, is_daily, mine, date.today())


def _classify_heading(samples: Samples, heading: str) -> str:
    """Return the stream field of an unrecognised `heading`, which may be under a heading for several columns."""
    parts = [part for column in samples.columns if column.heading == heading for part in column.parts]
    return next(filter(None, (match_heading(text, _STREAM_HEADINGS) for text in (heading, *parts[::-1]))), "")


def _find_points(samples: Samples) -> tuple[Strings, list[Finding]]:
    """Return each sample's stream: its sampling point, name, source or id. A table with none of them is one stream."""
    points, notes = find_sampling_points(samples)
    names = [
        texts for heading, texts in samples.unread_columns.items() if _classify_heading(samples, heading) == "name"
    ]
    has_ids = "flow" in samples.results or not np.strings.startswith(samples.ids, "#").all()
    file_name = np.full(len(samples), PurePath(samples.name).stem, STRING_DTYPE)
    for fallback in (*names, samples.sources, samples.qualified_ids if has_ids else file_name):
        points = np.where(points == "", fallback, points)
    return points, notes


def _read_stream_columns(samples: Samples) -> tuple[Samples, StreamColumns]:
    """Return the stream columns, and `samples` without the note that their headings were not recognised."""
    points, point_notes = _find_points(samples)
    flows = np.full(len(samples), np.nan)
    if (results := samples.results.get("flow")) is not None:
        flows = np.where(results.qualifiers == Qualifier.EXACT, results.values, np.nan)
    columns = {"flow": flows, "cost": np.full(len(samples), np.nan), "optional": np.full(len(samples), np.nan)}
    field_by_heading = {heading: _classify_heading(samples, heading) for heading in samples.unread_columns}
    for heading, field in field_by_heading.items():
        if field in columns:
            values = _parse_stream_column(samples, heading, field)
            columns[field] = np.where(np.isnan(columns[field]), values, columns[field])
    notes = []
    for note in samples.notes:
        if note.code != "read.not_understood":
            notes.append(note)
        elif headings := [heading for heading in note.values["headings"] if not field_by_heading.get(heading)]:
            notes.append(make_finding(note.code, headings=headings))
    return replace(samples, notes=(*notes, *point_notes)), StreamColumns(points, *columns.values())


def _parse_stream_column(samples: Samples, heading: str, field: str) -> Floats:
    def parse_flow_cell(text: str) -> float | None:
        flow = split_flow(text)
        return None if flow is None else flow[0] * (flow[1] or parse_flow_unit(heading) or 1.0)

    parsers: dict[str, tuple[Callable[[str], float | None], str]] = {
        "flow": (parse_flow_cell, "plan.expected_flow"),
        "cost": (parse_number, "plan.expected_number"),
        "optional": (parse_flag, "plan.expected_flag"),
    }
    parse, expected_code = parsers[field]
    texts, text_indices = factorize_strings(samples.unread_columns[heading])
    values = []
    for index, text in enumerate(texts):
        value = math.nan if is_blank(text) else parse(text)
        if value is None or (math.isnan(value) and not is_blank(text)):
            row = int(np.argmax(text_indices == index))
            location = {"file": samples.name, "cell": samples.title(row), "heading": heading}
            raise InputError("plan.bad_cell", **location, text=text[:60], expected=make_finding(expected_code))
        values.append(float(value))
    return np.array(values)[text_indices]


def _select_period(
    samples: Samples,
    columns: StreamColumns,
    period: tuple[date, date] | None,
    streams: Sequence[Stream],
    only_listed: bool,
) -> tuple[Samples, StreamColumns, list[Finding]]:
    """Return the streams' samples in `period` together with the undated ones, their columns, and notes."""
    if period is None or not len(samples):
        return samples, columns, []
    start, end = map(str, period)
    groups = group_samples(columns.points, [stream.name for stream in streams])
    stream_by_group = {find_group(groups, stream): stream for stream in streams}
    groups = [group for group in groups if group in stream_by_group or not only_listed]
    is_stream = np.isin(np.arange(len(samples)), np.concatenate([[], *(group.all_rows for group in groups)]))
    days = samples.dates.astype("datetime64[D]")
    is_in_period = is_stream & (days >= np.datetime64(start)) & (days <= np.datetime64(end))
    if groups and not is_in_period.any():
        raise InputError("plan.empty_period", start=start, end=end)
    selected = is_in_period | (is_stream & np.isnat(days))
    notes = [make_finding("plan.period", start=start, end=end, count=int(is_in_period.sum()))] if groups else []
    if undated := [group.name for group in groups if np.isnat(days[group.all_rows]).any()]:
        notes.append(make_finding("plan.undated", streams=undated[:MAX_LISTED_ITEMS]))
    absent = [group for group in groups if not selected[group.all_rows].any()]
    if listed := [group.name for group in absent if group in stream_by_group]:
        raise InputError("plan.stream_outside_period", name=listed[0], start=start, end=end)
    if absent:
        notes.append(make_finding("plan.outside_period", streams=[group.name for group in absent][:MAX_LISTED_ITEMS]))
    return samples[selected], StreamColumns(*(column[selected] for column in vars(columns).values())), notes
