"""Assess the blend that a use receives: each limit, which ones bind, and why any demand is unmet."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.core.analytes import REUSE_INDICES
from minewater.core.arrays import Floats, Ints, Mask
from minewater.quality.standard import Limit
from minewater.reuse.allocation import AllocationProblem, is_binding, solve_allocation
from minewater.reuse.blend_chemistry import Saturation, blend_waters, compute_index_range, compute_saturation
from minewater.reuse.constraints import Source, SourceTable, UseConstraints
from minewater.reuse.design_water import NOT_MEASURED, Water
from minewater.reuse.requirements import Requirement

LIMIT_TOLERANCE = 1e-6  # relative; above the solver's feasibility tolerance
MIN_UNMET_FRACTION = 1e-6


@dataclass(frozen=True, eq=False)
class Component:
    """The `flow` of one source in a blend, in m³/h as delivered."""

    source: Source
    flow: float

    @property
    def feed(self) -> float:
        """The flow that is taken from the stream."""
        return self.flow * self.source.feed_factor


@dataclass(frozen=True, eq=False)
class LimitCheck:
    """The range of one analyte in a blend, which is NaN if it is unknown. `gaps` lists streams by cause."""

    key: str
    limit: Limit
    low: float
    high: float
    status: Literal["meets", "fails", "unverified"]
    is_binding: bool
    gaps: Mapping[str, tuple[str, ...]]

    @property
    def fraction_of_limit(self) -> float:
        """The blend's value over its maximum, or NaN for a range, a minimum or an index."""
        has_ratio = self.limit.low == -math.inf and self.limit.high > 0 and self.key not in REUSE_INDICES
        return self.high / self.limit.high if has_ratio and self.status != "unverified" else math.nan


@dataclass(frozen=True)
class Shortfall:
    """Why a demand is unmet.

    "quality": no source meets the limits `keys`. "conflict": each is met by some source, but all by no blend.
    "supply": all water is allocated. "remainder": the `streams` that are left cannot meet the limits `keys`.
    """

    cause: Literal["quality", "conflict", "supply", "remainder"]
    keys: tuple[str, ...] = ()
    streams: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Blend:
    """What one use receives. If a limit binds, the `components` are in ascending order of that analyte.

    `treated_for` are the limits that its treated streams fail without the treatment.
    """

    requirement: Requirement
    components: tuple[Component, ...] = ()
    checks: tuple[LimitCheck, ...] = ()
    treated_for: tuple[str, ...] = ()
    water: Water | None = None
    saturation: Saturation = field(default_factory=Saturation)
    shortfall: Shortfall | None = None

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def demand(self) -> float:
        return self.requirement.flow

    @property
    def delivered(self) -> float:
        return sum(component.flow for component in self.components)

    @property
    def unmet_flow(self) -> float:
        unmet = self.demand - self.delivered
        return unmet if unmet > MIN_UNMET_FRACTION * self.demand else 0.0

    @property
    def binding_keys(self) -> list[str]:
        return [check.key for check in self.checks if check.is_binding]

    @property
    def closest_check(self) -> LimitCheck | None:
        """The detected analyte that is nearest to its maximum."""
        non_detects = self.water.non_detects if self.water else frozenset()
        checks = [check for check in self.checks if check.fraction_of_limit > 0 and check.key not in non_detects]
        return max(checks, key=lambda check: check.fraction_of_limit, default=None)

    def is_estimated(self, check: LimitCheck) -> bool:
        """Return whether the value of `check` rests on a design value that was calculated from other analytes."""
        return not math.isnan(check.high) and any(check.key in part.source.water.estimates for part in self.components)

    def list_keys(self, status: str) -> list[str]:
        return [check.key for check in self.checks if check.status == status]


def assess_blend(engine: PhreeqcEngine, table: SourceTable, use: UseConstraints, flows: Floats) -> Blend:
    """Return the blend of `flows`, which has an entry for each source of `table`."""
    indices = np.flatnonzero(flows)
    if not len(indices):
        return Blend(use.requirement)
    binding_rows = [row for row in use.rows if is_binding(row, flows)]
    if binding_rows:
        indices = indices[np.argsort(binding_rows[0].coefficients[indices], kind="stable")]
    components = tuple(Component(table.sources[index], float(flows[index])) for index in indices.tolist())
    water = blend_waters(engine, [(component.flow, component.source.water) for component in components])
    binding_keys = {row.key for row in binding_rows}
    checks = tuple(
        _check_limit(table, key, limit, indices, flows[indices] / flows.sum(), water, key in binding_keys)
        for key, limit in use.requirement.limits.items()
    )
    # The first source of each stream is its water without any new treatment.
    untreated = np.unique(table.stream_indices, return_index=True)[1][table.stream_indices[indices]]
    untreated = untreated[(untreated != indices) & ~table.is_concentrate[indices]]
    treated_for = tuple(key for key, fails in use.failures.items() if fails[untreated].any())
    return Blend(use.requirement, components, checks, treated_for, water, compute_saturation(engine, water))


def _check_limit(
    table: SourceTable, key: str, limit: Limit, indices: Ints, fractions: Floats, water: Water, is_binding: bool
) -> LimitCheck:
    column = table.get_column(key, limit)
    gaps: dict[str, dict[str, None]] = {}
    for index in indices[column.gaps[indices] != ""]:
        gaps.setdefault(column.gaps[index], {})[table.sources[index].route.supply.name] = None
    if key in REUSE_INDICES:
        low, high = (float(bound[0]) for bound in compute_index_range(key, [water]))
    elif key == "pH":
        low, high = water.lows.get(key, math.nan), water.highs.get(key, math.nan)
    else:
        low, high = (float(fractions @ values[indices]) for values in (column.lows, column.highs))
    if NOT_MEASURED in gaps:
        low = high = math.nan
    status: Literal["meets", "fails", "unverified"] = "unverified" if gaps or math.isnan(high) else "meets"
    tolerance = LIMIT_TOLERANCE * max(abs(bound) for bound in (limit.low, limit.high, 0.0) if math.isfinite(bound))
    if high > limit.high + tolerance or low < limit.low - tolerance:
        status = "fails"
    is_at_limit = len(indices) > 1 and status == "meets" and abs(high - limit.high) < tolerance
    streams_by_cause = {cause: tuple(names) for cause, names in gaps.items()}
    return LimitCheck(
        key, limit, low, high, status, is_binding or (is_at_limit and key not in water.non_detects), streams_by_cause
    )


def explain_shortfall(
    engine: PhreeqcEngine, problem: AllocationProblem, use: UseConstraints, has_remainder: Mask
) -> Shortfall:
    """Return why `use` receives less than its demand. `has_remainder` marks the streams that are not used up."""
    table = problem.table
    has_water = (problem.supply_flows > 0)[table.stream_indices] & ~table.is_concentrate
    if not has_water.any():
        return Shortfall("supply")
    if keys := tuple(key for key, fails in use.failures.items() if fails[has_water].all()):
        return Shortfall("quality", keys)
    if use.fails_alone[has_water].all():
        trial = replace(problem, uses=[replace(use, requirement=replace(use.requirement, flow=1.0))])
        if not solve_allocation(engine, trial)[0].any():
            return Shortfall("conflict", tuple(key for key, fails in use.failures.items() if fails[has_water].any()))
    is_left = has_remainder[table.stream_indices] & ~table.is_concentrate
    streams = tuple(table.supplies[index].name for index in np.flatnonzero(has_remainder))
    keys = list_failed_keys(table, use, is_left)
    return Shortfall("remainder", keys, streams) if keys else Shortfall("supply")


def list_failed_keys(table: SourceTable, use: UseConstraints, selected: Mask) -> tuple[str, ...]:
    """Return the limits that all `selected` sources of some stream fail, or else those that any of them fails."""
    masks = [selected & (table.stream_indices == index) for index in np.unique(table.stream_indices[selected])]
    keys = tuple(key for key, fails in use.failures.items() if any(fails[mask].all() for mask in masks))
    return keys or tuple(key for key, fails in use.failures.items() if fails[selected].any())
