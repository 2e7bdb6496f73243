"""Blend ratios that meet a set of limits, whatever the flows: permeate to bypass, and one stream to another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.reuse.allocation import AllocationProblem, solve_allocation
from minewater.reuse.blends import Blend, assess_blend, explain_shortfall
from minewater.reuse.constraints import Source, SourceTable, UseConstraints, build_constraints
from minewater.reuse.plan_inputs import MIN_RECOVERY
from minewater.reuse.requirements import Requirement
from minewater.reuse.residuals import Concentrate, ReagentUse, assess_concentrate, list_reagents
from minewater.reuse.routes import Route
from minewater.reuse.streams import Supply

MAX_DILUENTS = 2  # for each stream
_UNLIMITED_FLOW = 1 / MIN_RECOVERY**4  # for a demand of 1


@dataclass(frozen=True, eq=False)
class BlendRatio:
    """One m³ of blend that is based on `supply`, so that each component's flow is its fraction."""

    supply: Supply
    blend: Blend
    concentrates: tuple[Concentrate, ...]
    reagents: tuple[ReagentUse, ...]

    @property
    def feed(self) -> float:
        """The volume that is taken from the streams."""
        return sum(part.feed for part in self.blend.components)

    @property
    def cost(self) -> float:
        return sum(part.feed * part.source.route.cost for part in self.blend.components)


def find_blend_ratios(
    engine: PhreeqcEngine, routes: Sequence[Sequence[Route]], requirement: Requirement
) -> list[BlendRatio]:
    """Return the cheapest blend of each stream's own `routes`, and its least dilution by other streams."""
    requirement = replace(requirement, flow=1.0)
    current = SourceTable([Source(stream_routes[0]) for stream_routes in routes])
    constraints = build_constraints(current, requirement)
    ratios = []
    for index, stream_routes in enumerate(routes):
        costs = [route.cost / route.recovery for route in stream_routes]
        treated = _solve_blend(engine, stream_routes, costs, requirement)
        pairs = [[stream_routes[0], routes[diluent][0]] for diluent in _rank_diluents(constraints, index)]
        blends = [_solve_blend(engine, pair, [0.0, 1.0], requirement) for pair in pairs]
        blends = [blend for blend in blends if len(blend.components) > 1]
        if treated.components or not blends:
            blends.append(treated)
        ratios += [_build_ratio(engine, stream_routes[0], blend) for blend in blends]
    return ratios


def _rank_diluents(constraints: UseConstraints, index: int) -> list[int]:
    """Return the sources that meet every limit and dilute source `index` the most."""
    failed_rows = np.array([row.coefficients for row in constraints.rows if row.coefficients[index] > 0])
    if not len(failed_rows) or not constraints.is_allowed[index]:
        return []
    capacities = (-failed_rows / failed_rows[:, [index]]).min(0) * ~constraints.fails_alone
    return [int(other) for other in np.argsort(-capacities, kind="stable")[:MAX_DILUENTS] if capacities[other] > 0]


def _build_ratio(engine: PhreeqcEngine, current: Route, blend: Blend) -> BlendRatio:
    feeds = {part.source.route: part.feed for part in blend.components}
    concentrates = tuple(assess_concentrate(engine, route, feed) for route, feed in feeds.items() if route.concentrate)
    return BlendRatio(current.supply, blend, concentrates, tuple(list_reagents(engine, [current], feeds)))


def _solve_blend(
    engine: PhreeqcEngine, routes: Sequence[Route], costs: Sequence[float], requirement: Requirement
) -> Blend:
    table = SourceTable([Source(route) for route in routes])
    supply_flows = np.full(len(table.supplies), _UNLIMITED_FLOW)
    problem = AllocationProblem(table, supply_flows, np.array(costs), [build_constraints(table, requirement)])
    [flows], [use] = solve_allocation(engine, problem)
    blend = assess_blend(engine, table, use, flows)
    return (
        blend
        if blend.components
        else replace(blend, shortfall=explain_shortfall(engine, problem, use, supply_flows > 0))
    )
