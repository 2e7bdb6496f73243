"""What treatment consumes and leaves: reagent doses, and the concentrate's strength and scaling."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from scipy.optimize import brentq

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.quality.categories import ACID_PH
from minewater.reuse.blend_chemistry import Saturation, compute_saturation
from minewater.reuse.design_water import Water, mix_waters
from minewater.reuse.routes import Route
from minewater.reuse.streams import Supply
from minewater.reuse.treatment_steps import Dose, compute_dose

DEFAULT_TARGET_PH = 8.0
FACTOR_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Concentrate:
    """The concentrate of `route`, of which `discharged` goes to the outfall. Flows are in the units of the plan.

    `max_recovery` is the recovery at which gypsum saturates, and NaN unless the concentrate is supersaturated.
    """

    route: Route
    water: Water
    flow: float
    discharged: float
    saturation: Saturation
    max_recovery: float

    @property
    def retained(self) -> float:
        """The flow that is not discharged."""
        return self.flow - self.discharged if self.discharged < (1 - 1e-7) * self.flow else 0.0


@dataclass(frozen=True, eq=False)
class ReagentUse:
    """The `dose` for `flow` of `supply`. Unless `is_planned`, no train in the plan neutralises this acid stream."""

    supply: Supply
    dose: Dose
    flow: float
    is_planned: bool

    @property
    def kilograms_per_day(self) -> float:
        return self.dose.amount * self.flow * 24 / 1000


def assess_concentrate(engine: PhreeqcEngine, route: Route, feed: float, discharged: float = 0.0) -> Concentrate:
    water = route.concentrate
    assert water is not None
    saturation = compute_saturation(engine, water)
    max_recovery = _find_max_recovery(engine, route, water) if saturation.gypsum > 0 else math.nan
    return Concentrate(route, water, feed * (1 - route.recovery), discharged, saturation, max_recovery)


def _find_max_recovery(engine: PhreeqcEngine, route: Route, concentrate: Water) -> float:
    """Return the recovery at which the concentrate reaches gypsum saturation, for the same permeate quality."""

    @cache
    def compute_gypsum_index(log_factor: float) -> float:
        # Less recovery leaves the rest of the permeate in the concentrate.
        parts = [(1 - route.recovery, concentrate), (math.exp(-log_factor) - (1 - route.recovery), route.product)]
        index = compute_saturation(engine, mix_waters(parts)).gypsum
        return 0.0 if math.isnan(index) else index

    # The index is nearly linear in the logarithm of the concentration factor.
    max_log_factor = -math.log(1 - route.recovery)
    if compute_gypsum_index(0.0) >= 0:
        return 0.0
    if compute_gypsum_index(max_log_factor) <= 0:
        return route.recovery
    return 1 - math.exp(-brentq(compute_gypsum_index, 0.0, max_log_factor, xtol=FACTOR_TOLERANCE))


def list_reagents(
    engine: PhreeqcEngine, current_routes: Sequence[Route], feeds: Mapping[Route, float]
) -> list[ReagentUse]:
    """Return the doses for the route `feeds`, and a lime dose for each other of `current_routes` that is acid."""
    uses: dict[tuple[Supply, str, float], ReagentUse] = {}
    for route, feed in feeds.items():
        for volume, dose in route.doses:
            key = route.supply, dose.reagent, dose.target_ph
            use = uses.get(key) or ReagentUse(route.supply, dose, 0.0, True)
            uses[key] = replace(use, flow=use.flow + volume * feed)
    dosed_supplies = {supply for supply, _, _ in uses}
    return list(uses.values()) + [
        ReagentUse(route.supply, compute_dose(engine, route.product, DEFAULT_TARGET_PH)[0], route.supply.flow, False)
        for route in current_routes
        if route.supply not in dosed_supplies and route.product.lows.get("pH", math.inf) < ACID_PH
    ]
