"""Group analyses into streams, each with its flow, design quality and any existing treatment plant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from minewater.core.arrays import Floats, Ints, Strings, factorize_strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError, make_finding
from minewater.io.parsing.normalization import make_label_key
from minewater.reuse.design_water import SALINITY_KEYS, DesignBasis, Water, overlay_water, override_results
from minewater.reuse.plan_inputs import MIN_RECOVERY, Stream, validate_count
from minewater.reuse.removal import Removal, TreatmentPlant, compute_removals, find_treatment_plants, list_plant_keys
from minewater.samples.table import Samples

MIN_DESALINATION_REMOVAL = 0.7  # a plant that removes this fraction of the salt must produce a concentrate


@dataclass(frozen=True, eq=False)
class ExistingPlant:
    """A plant's worst outlet results and its mean removals. `recovery` is None unless both flows were measured."""

    outlet: Water
    removals: Mapping[str, Removal]
    is_desalinating: bool
    recovery: float | None


@dataclass(frozen=True, eq=False)
class Supply:
    """A stream as it is planned. `flow` is in m³/h, and NaN if it is unknown."""

    name: str
    flow: float
    cost: float
    is_optional: bool
    water: Water
    rows: Ints  # of the samples
    plant: ExistingPlant | None = None

    @property
    def sample_count(self) -> int:
        return len(self.rows)

    @property
    def current_water(self) -> Water:
        """The water after any existing plant that all of the stream passes through."""
        return self.plant.outlet if self.plant and not self.plant.is_desalinating else self.water


@dataclass(frozen=True, eq=False)
class SampleGroup:
    """The rows of one stream. With a `plant`, they are its inlet's."""

    name: str
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    plant: TreatmentPlant | None = None

    @property
    def all_rows(self) -> Ints:
        return np.concatenate([self.rows, self.plant.outlet_rows]) if self.plant else self.rows


@dataclass(frozen=True, eq=False)
class StreamColumns:
    """Each sample's sampling point, flow, cost and optional flag (1 or 0). A missing number is NaN."""

    points: Strings
    flows: Floats
    costs: Floats
    optional_flags: Floats


def group_samples(points: Strings, listed_names: Sequence[str] = ()) -> list[SampleGroup]:
    """Return a group for each of `points`. A plant is one group, unless its outlet is among `listed_names`."""
    listed_keys = set(map(make_label_key, listed_names))
    names, point_indices = factorize_strings(points)
    rows = np.split(np.argsort(point_indices, kind="stable"), np.bincount(point_indices).cumsum()[:-1])
    groups = {name: SampleGroup(name, group_rows) for name, group_rows in zip(names, rows, strict=False)}
    for plant in find_treatment_plants(points):
        if make_label_key(plant.outlet) not in listed_keys:
            name = plant.inlet if not plant.name or plant.name in groups else plant.name
            groups[plant.inlet] = SampleGroup(name, plant.inlet_rows, plant)
            del groups[plant.outlet]
    return list(groups.values())


def build_supplies(
    samples: Samples, columns: StreamColumns, streams: Sequence[Stream], only_listed: bool, needs_flow: bool
) -> tuple[list[Supply], list[Finding]]:
    """Return a supply for each group of `samples` and each of `streams`, and notes.

    If `needs_flow`, groups with no flow are left out; if `only_listed`, so are those that `streams` does not name.
    """
    groups = group_samples(columns.points, [stream.name for stream in streams])
    listed: dict[SampleGroup, Stream] = {}
    for stream in streams:
        if listed.setdefault(group := find_group(groups, stream), stream) is not stream:
            raise InputError("plan.duplicate_name", kind=make_finding("plan.kind_streams"), name=group.name)
    selected = listed if only_listed else {group: Stream(group.name) for group in groups} | listed
    flows = {group: _resolve_flow(group, stream, columns.flows) for group, stream in selected.items()}
    notes = []
    if needs_flow and (without_flow := [group.name for group in selected if math.isnan(flows[group])]):
        if len(without_flow) == len(selected):
            raise InputError("plan.no_flows", streams=without_flow[:MAX_LISTED_ITEMS], name=without_flow[0])
        notes.append(make_finding("plan.without_flow", streams=without_flow[:MAX_LISTED_ITEMS]))
        selected = {group: stream for group, stream in selected.items() if not math.isnan(flows[group])}
    validate_count("streams", len(selected))
    if not selected:
        raise InputError("plan.no_streams")
    basis = DesignBasis(samples)
    supplies = [_build_supply(basis, columns, group, stream, flows[group]) for group, stream in selected.items()]
    variable_flows = [
        group.name
        for group, stream in selected.items()
        if stream.flow is None and len(set(_drop_nan(columns.flows[group.rows]).tolist())) > 1
    ]
    if variable_flows:
        notes.append(make_finding("plan.mean_flow", streams=variable_flows))
    return supplies, notes


def find_group(groups: Sequence[SampleGroup], stream: Stream) -> SampleGroup:
    """Return the group that `stream` names, or an empty one if it has its own results."""
    key = make_label_key(stream.name)
    if not key and len(groups) == 1:
        return groups[0]
    for group in groups:
        if key == make_label_key(group.name) or (group.plant and key == make_label_key(group.plant.inlet)):
            return group
    # A plant's name also selects its only sampled side.
    if key and len(sides := [group for group in groups if key in list_plant_keys(group.name)]) == 1:
        return sides[0]
    if key and stream.results:
        return SampleGroup(stream.name)
    names = [group.name for group in groups][:MAX_LISTED_ITEMS]
    if not key:
        raise InputError("plan.flow_needs_name", streams=names, name=next(iter(names), ""))
    raise InputError("plan.unknown_stream", name=stream.name, streams=names)


def _resolve_flow(group: SampleGroup, stream: Stream, flows: Floats) -> float:
    if stream.flow is not None:
        return stream.flow
    inlet_flow = _compute_mean(flows[group.rows])
    return _compute_mean(flows[group.plant.outlet_rows]) if group.plant and math.isnan(inlet_flow) else inlet_flow


def _build_supply(
    basis: DesignBasis, columns: StreamColumns, group: SampleGroup, stream: Stream, flow: float
) -> Supply:
    water = basis.build_water(group.rows)
    if stream.results:
        water = override_results(water, stream.results)
    rows = group.all_rows
    plant = _build_plant(basis, columns.flows, group.plant, water) if group.plant else None
    cost = max(_drop_nan(columns.costs[rows]).tolist(), default=0.0) if stream.cost is None else stream.cost
    flags = _drop_nan(columns.optional_flags[rows])
    is_optional = bool(flags.all()) if len(flags) else cost > 0
    if stream.is_optional is not None:
        is_optional = stream.is_optional
    Stream(group.name, None if math.isnan(flow) else flow, cost)  # validates the values read from the analyses
    return Supply(group.name, flow, cost, is_optional, water, rows, plant)


def _build_plant(basis: DesignBasis, flows: Floats, plant: TreatmentPlant, inlet: Water) -> ExistingPlant:
    measured = basis.build_water(plant.outlet_rows)
    # An analyte that was not measured at the outlet is taken to pass through unchanged.
    keys = [
        key
        for key in (*measured.highs, *measured.gaps)
        if measured.get_gap(key) != "not_measured" or not inlet.is_known(key)
    ]
    removals = compute_removals(basis.amounts, plant)
    is_desalinating = any(
        removals[key].fraction >= MIN_DESALINATION_REMOVAL for key in (*SALINITY_KEYS, "EC") if key in removals
    )
    inlet_flow, outlet_flow = _compute_mean(flows[plant.inlet_rows]), _compute_mean(flows[plant.outlet_rows])
    recovery = outlet_flow / inlet_flow if 0 < MIN_RECOVERY * inlet_flow <= outlet_flow < inlet_flow else None
    return ExistingPlant(overlay_water(inlet, measured, keys), removals, is_desalinating, recovery)


def _drop_nan(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _compute_mean(values: Floats) -> float:
    return float(_drop_nan(values).mean()) if len(_drop_nan(values)) else math.nan
