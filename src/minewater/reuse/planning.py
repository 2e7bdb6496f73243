"""Build the least-cost plan: allocate the routes to the uses, and account for all the water."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.core.arrays import Floats
from minewater.quality.categories import MAX_FRESH_TDS
from minewater.reuse.allocation import AllocationProblem, solve_allocation
from minewater.reuse.balances import MassBalance, StreamBalance, compute_balances
from minewater.reuse.blends import Blend, assess_blend, explain_shortfall, list_failed_keys
from minewater.reuse.constraints import Source, SourceTable, UseConstraints, build_constraints
from minewater.reuse.requirements import Requirement
from minewater.reuse.residuals import Concentrate, ReagentUse, assess_concentrate, list_reagents
from minewater.reuse.routes import Route

MIN_REMAINDER_FRACTION = 1e-7  # of a stream's flow; less is rounding error


@dataclass(frozen=True, eq=False)
class Plan:
    """An allocation. Flows are in m³/h, and `cost` is for each hour. `feeds` is the flow into each route in use.

    With a `discharge` standard, surplus and concentrate that are not discharged fail its limits `retained_for`.
    """

    uses: tuple[Blend, ...]
    discharge: Blend | None
    retained_for: tuple[str, ...]
    streams: tuple[StreamBalance, ...]
    feeds: dict[Route, float]
    concentrates: tuple[Concentrate, ...]
    reagents: tuple[ReagentUse, ...]
    balances: tuple[MassBalance, ...]
    cost: float

    @property
    def water_balance(self) -> MassBalance:
        return self.balances[0]

    @property
    def mine_streams(self) -> list[StreamBalance]:
        """The streams that are not optional, or all if every stream is."""
        return [stream for stream in self.streams if not stream.route.supply.is_optional] or list(self.streams)

    @property
    def mine_flow(self) -> float:
        return sum(stream.route.supply.flow for stream in self.mine_streams)

    @property
    def reused_flow(self) -> float:
        return sum(stream.reused for stream in self.mine_streams)

    @property
    def reuse_rate(self) -> float:
        """The fraction of the mine's own water that is delivered to a use, or NaN if it has none."""
        return min(self.reused_flow / self.mine_flow, 1.0) if self.mine_flow else math.nan

    @property
    def blends(self) -> tuple[Blend, ...]:
        return (*self.uses, self.discharge) if self.discharge else self.uses


def can_discharge_concentrate(route: Route, outfall: Requirement) -> bool:
    """Return whether `route` has a concentrate that `outfall` can judge. A saline one needs a limit on salinity."""
    water = route.concentrate
    return water is not None and (outfall.limits_salinity or water.highest_salinity <= MAX_FRESH_TDS)


def build_plan(
    engine: PhreeqcEngine, routes: Sequence[Sequence[Route]], uses: Sequence[Requirement], outfall: Requirement | None
) -> Plan:
    """Return the plan for the `routes` of each stream. What is not reused is discharged if it meets `outfall`."""
    sources = [Source(route) for stream_routes in routes for route in stream_routes]
    if outfall:
        sources += [
            Source(source.route, is_concentrate=True)
            for source in sources
            if can_discharge_concentrate(source.route, outfall)
        ]
    table = SourceTable(sources)
    supply_flows = np.array([supply.flow for supply in table.supplies])
    # The mine pays to pump and treat all of its own water, whether or not it is reused.
    fixed_costs = np.array([0.0 if first.supply.is_optional else first.cost for first, *_ in routes])
    route_costs = np.array([source.route.cost for source in sources])
    costs = (route_costs - fixed_costs[table.stream_indices]) * table.feed_factors
    requirements = [*uses, replace(outfall, flow=math.inf)] if outfall else uses
    problem = AllocationProblem(table, supply_flows, costs, [build_constraints(table, item) for item in requirements])
    flows, constraints = solve_allocation(engine, problem)

    blends = [assess_blend(engine, table, use, row) for use, row in zip(constraints, flows, strict=True)]
    discharge = blends.pop() if outfall else None
    reused, discharged = flows[: len(uses)].sum(0), flows[len(uses) :].sum(0)
    feeds = (reused + discharged) * table.feed_factors
    streams = _balance_streams(table, routes, reused, discharged * ~table.is_concentrate, feeds)
    has_remainder = np.array([stream.surplus + stream.not_taken + stream.discharged > 0 for stream in streams])
    blends = [
        replace(blend, shortfall=explain_shortfall(engine, problem, use, has_remainder)) if blend.unmet_flow else blend
        for blend, use in zip(blends, constraints, strict=False)
    ]
    feed_by_route = {sources[index].route: float(feeds[index]) for index in np.flatnonzero(feeds)}
    outfall_parts = discharge.components if discharge else ()
    discharged_concentrates = {part.source.route: part.flow for part in outfall_parts if part.source.is_concentrate}
    concentrates = tuple(
        assess_concentrate(engine, route, feed, discharged_concentrates.get(route, 0.0))
        for route, feed in feed_by_route.items()
        if route.concentrate
    )
    retained_for = _list_retention_causes(table, constraints[-1], streams, concentrates) if outfall else ()
    reused_parts = [part for blend in blends for part in blend.components]
    balances = tuple(compute_balances(streams, reused_parts, outfall_parts, feed_by_route))
    cost = float(costs @ (reused + discharged) + fixed_costs @ supply_flows)
    reagents = tuple(list_reagents(engine, [stream.route for stream in streams], feed_by_route))
    return Plan(tuple(blends), discharge, retained_for, streams, feed_by_route, concentrates, reagents, balances, cost)


def _list_retention_causes(
    table: SourceTable, outfall: UseConstraints, streams: Sequence[StreamBalance], concentrates: Sequence[Concentrate]
) -> tuple[str, ...]:
    """Return the limits of `outfall` that the surplus of `streams` or the retained `concentrates` fail."""
    retained = {item.route for item in concentrates if item.retained}
    is_retained = np.array([source.is_concentrate and source.route in retained for source in table.sources])
    has_surplus = np.array([stream.surplus > 0 for stream in streams])[table.stream_indices] & ~table.is_concentrate
    keys = dict.fromkeys(key for mask in (has_surplus, is_retained) for key in list_failed_keys(table, outfall, mask))
    # An analyte that was never detected is named only if it is the sole cause.
    non_detects = frozenset.intersection(*(supply.current_water.non_detects for supply in table.supplies))
    return tuple(key for key in keys if key not in non_detects) or tuple(keys)


def _balance_streams(
    table: SourceTable, routes: Sequence[Sequence[Route]], reused: Floats, discharged: Floats, feeds: Floats
) -> tuple[StreamBalance, ...]:
    rejected = feeds * np.array([1 - source.route.recovery for source in table.sources])
    totals = np.array([np.bincount(table.stream_indices, flows) for flows in (reused, discharged, rejected)])
    balances = []
    for (route, *_), (reused_flow, discharged_flow, concentrate) in zip(routes, totals.T.tolist(), strict=True):
        remainder = route.supply.flow - reused_flow - discharged_flow - concentrate
        remainder = remainder if remainder > MIN_REMAINDER_FRACTION * route.supply.flow else 0.0
        surplus, not_taken = (0.0, remainder) if route.supply.is_optional else (remainder, 0.0)
        balances.append(StreamBalance(route, reused_flow, discharged_flow, concentrate, surplus, not_taken))
    return tuple(balances)
