"""The water and salt balances of a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from minewater.reuse.blends import Component
from minewater.reuse.routes import Route

BALANCE_KEYS = ("TDS", "Cl", "SO4")


@dataclass(frozen=True, eq=False)
class StreamBalance:
    """Where one stream goes, in m³/h. `route` is its water without new treatment, which any `surplus` is.

    `concentrate` includes what is discharged. `not_taken` is the unused capacity of an optional stream.
    """

    route: Route
    reused: float
    discharged: float
    concentrate: float
    surplus: float
    not_taken: float

    @property
    def taken(self) -> float:
        return self.reused + self.discharged + self.concentrate + self.surplus


@dataclass(frozen=True)
class MassBalance:
    """Water in m³/h if `key` is "water", and otherwise an analyte in kg/h. `inflow` equals the sum of the other terms.

    `concentrate` is what is not discharged. `sludge` is what treatment removes, less what its reagents add.
    `omitted_streams` have no result for `key`, and are in none of the terms.
    """

    key: str
    inflow: float
    reused: float
    discharged: float
    surplus: float
    concentrate: float
    sludge: float
    omitted_streams: tuple[str, ...] = ()

    @property
    def removed(self) -> float:
        return max(self.sludge, 0.0)

    @property
    def added(self) -> float:
        """The net gain in treatment: from reagents, or from a plant whose outlet result is above its inlet's."""
        return max(-self.sludge, 0.0)


def compute_balances(
    streams: Sequence[StreamBalance],
    reused: Sequence[Component],
    discharged: Sequence[Component],
    feeds: Mapping[Route, float],
) -> list[MassBalance]:
    """Return the balance of water, and of each of `BALANCE_KEYS` that any stream has. `feeds` is in m³/h by route."""
    discharged_concentrate = sum(part.flow for part in discharged if part.source.is_concentrate)
    balances = [
        MassBalance(
            "water",
            inflow=sum(stream.route.supply.flow - stream.not_taken for stream in streams),
            reused=sum(part.flow for part in reused),
            discharged=sum(part.flow for part in discharged),
            surplus=sum(stream.surplus for stream in streams),
            concentrate=_subtract_part(sum(stream.concentrate for stream in streams), discharged_concentrate),
            sludge=0.0,
        )
    ]
    for key in BALANCE_KEYS:
        if any(stream.route.product.is_known(key) for stream in streams if stream.taken):
            balances.append(_balance_analyte(key, streams, reused, discharged, feeds))
    return balances


def _balance_analyte(
    key: str,
    streams: Sequence[StreamBalance],
    reused: Sequence[Component],
    discharged: Sequence[Component],
    feeds: Mapping[Route, float],
) -> MassBalance:
    included = [stream for stream in streams if stream.route.product.is_known(key)]
    # An analyte that was measured only after the existing plant enters at that concentration.
    inlets = {
        stream.route.supply: (raw if (raw := stream.route.supply.water).is_known(key) else stream.route.product).highs[
            key
        ]
        for stream in included
    }

    def sum_loads(parts: Sequence[Component]) -> float:
        return sum(part.flow * part.source.water.highs[key] for part in parts if part.source.route.supply in inlets)

    concentrate = sludge = 0.0
    for route, feed in (*feeds.items(), *((stream.route, stream.surplus) for stream in included)):
        if route.supply in inlets:
            rejected = (1 - route.recovery) * route.concentrate.highs[key] if route.concentrate else 0.0
            concentrate += feed * rejected
            sludge += feed * _subtract_part(inlets[route.supply], route.recovery * route.product.highs[key] + rejected)
    grams = (
        sum(stream.taken * inlets[stream.route.supply] for stream in included),
        sum_loads(reused),
        sum_loads(discharged),
        sum(stream.surplus * stream.route.product.highs[key] for stream in included),
        _subtract_part(concentrate, sum_loads([part for part in discharged if part.source.is_concentrate])),
        sludge,
    )
    inflow, reused_load, discharged_load, surplus, concentrate, sludge = (load / 1000 for load in grams)
    omitted = tuple(stream.route.supply.name for stream in streams if stream.taken and stream not in included)
    return MassBalance(key, inflow, reused_load, discharged_load, surplus, concentrate, sludge, omitted)


def _subtract_part(total: float, part: float) -> float:
    """Return `total` - `part`, or 0 if they differ only by rounding error."""
    return total - part if abs(total - part) > 1e-7 * abs(total) else 0.0
