"""Routes: each stream through each treatment train that can take it, or through none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.reuse.design_water import Water, mix_waters
from minewater.reuse.plan_inputs import Treatment
from minewater.reuse.streams import Supply
from minewater.reuse.trains import EXISTING_PLANT_TITLES, Train, expand_trains, is_existing_plant
from minewater.reuse.treatment_steps import Dose, accepts_feed, apply_step, compute_concentrate, is_membrane

# For an existing desalination plant whose flows and cost are not given; the same as the bundled reverse osmosis.
DEFAULT_DESALINATION_RECOVERY = 0.75
DEFAULT_DESALINATION_COST = 2.5


@dataclass(frozen=True, eq=False)
class Route:
    """One stream after `steps`. `recovery`, `cost` and the volumes in `doses` are for each m³ taken from the stream.

    `concentrate` is the mixture of what the steps reject, whose volume is 1 - `recovery`.
    """

    supply: Supply
    product: Water
    cost: float
    steps: Train = ()
    recovery: float = 1.0
    concentrate: Water | None = None
    doses: tuple[tuple[float, Dose], ...] = ()

    @property
    def treatment_name(self) -> str | None:
        return " + ".join(step.name for step in self.steps) or None

    @property
    def new_steps(self) -> Train:
        return tuple(step for step in self.steps if not is_existing_plant(step))


def build_routes(
    engine: PhreeqcEngine, supplies: Sequence[Supply], treatments: Sequence[Treatment]
) -> list[list[Route]]:
    """Return the routes of each of `supplies`. The first is the water as it leaves the mine today.

    All of a stream passes through its existing plant before any further train. An existing desalination plant can be
    bypassed instead, and replaces the table's membranes.
    """
    trains = expand_trains(treatments)
    plant_row = next(filter(is_existing_plant, treatments), None)
    routes = []
    for supply in supplies:
        untreated = Route(supply, supply.water, supply.cost)
        if supply.plant is None:
            routes.append(_apply_trains(engine, untreated, trains))
            continue
        treated = _apply_existing_plant(untreated, plant_row)
        if not supply.plant.is_desalinating:
            routes.append(_apply_trains(engine, treated, trains))
            continue
        other_trains = [train for train in trains if not any(map(is_membrane, train))]
        routes.append(_apply_trains(engine, untreated, other_trains) + _apply_trains(engine, treated, other_trains))
    return routes


def _apply_existing_plant(route: Route, row: Treatment | None) -> Route:
    plant = route.supply.plant
    assert plant is not None
    cost, recovery = row.cost if row else 0.0, 1.0
    if plant.is_desalinating:
        cost = row.cost if row else DEFAULT_DESALINATION_COST
        recovery = plant.recovery or (row.recovery if row and row.recovery < 1 else DEFAULT_DESALINATION_RECOVERY)
    removals = {key: max(removal.fraction, 0.0) for key, removal in plant.removals.items()}
    step = Treatment(
        EXISTING_PLANT_TITLES["en"],
        cost,
        recovery,
        removals,
        titles=EXISTING_PLANT_TITLES,
        has_relative_cost=cost > 0 and not row,
    )
    return _append_step(route, step, plant.outlet, None, plant.is_desalinating)


def _apply_trains(engine: PhreeqcEngine, start: Route, trains: Sequence[Train]) -> list[Route]:
    """Return `start`, and `start` followed by each of `trains` that accepts it. Common first steps are applied once."""
    route_by_names: dict[tuple[str, ...], Route | None] = {(): start}
    routes = [start]
    for train in trains:
        names = tuple(step.name for step in train)
        for count, step in enumerate(train, 1):
            if names[:count] not in route_by_names:
                previous = route_by_names[names[: count - 1]]
                route_by_names[names[:count]] = (
                    _append_step(previous, step, *apply_step(engine, step, previous.product), is_membrane(step))
                    if previous and accepts_feed(step, previous.product)
                    else None
                )
        if route := route_by_names[names]:
            routes.append(route)
    return routes


def _append_step(route: Route, step: Treatment, product: Water, dose: Dose | None, is_desalinating: bool) -> Route:
    concentrate = route.concentrate
    if step.recovery < 1:
        rejected = compute_concentrate(step, route.product, product, is_desalinating)
        parts = [(route.recovery * (1 - step.recovery), rejected)]
        concentrate = mix_waters([(1 - route.recovery, concentrate), *parts]) if concentrate else rejected
    return replace(
        route,
        product=product,
        cost=route.cost + route.recovery * step.cost,
        steps=(*route.steps, step),
        recovery=route.recovery * step.recovery,
        concentrate=concentrate,
        doses=(*route.doses, (route.recovery, dose)) if dose else route.doses,
    )
