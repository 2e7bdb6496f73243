"""The limits that a use or the outfall must meet, merged from its standards and its own values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from minewater.core.analytes import PRESENCE, get_analyte
from minewater.core.diagnostics import LANGUAGES, Finding, InputError, make_finding
from minewater.quality.standard import Limit, LimitUnit, StandardLevel
from minewater.reuse.design_water import SALINITY_KEYS
from minewater.reuse.plan_inputs import Demand
from minewater.reuse.standard_names import infer_standards, resolve_standard_names


@dataclass(frozen=True, eq=False)
class Requirement:
    """A use with its `limits` by analyte key. `flow` is in m³/h, and infinite for the outfall."""

    name: str
    flow: float
    levels: tuple[StandardLevel, ...]
    limits: Mapping[str, Limit]
    title: str | Finding = ""  # replaces `name` in messages

    @property
    def limits_salinity(self) -> bool:
        return bool(self.limits.keys() & {*SALINITY_KEYS, "EC"})


def build_requirement(
    demand: Demand, permits: Sequence[StandardLevel], may_be_acid: bool
) -> tuple[Requirement, list[Finding]]:
    """Return the strictest limits of `demand`, and notes. Limits for acid water apply only if `may_be_acid`."""
    levels = resolve_standard_names(demand.standard, permits)
    notes = []
    title = _join_titles(levels) if demand.is_unnamed and levels else demand.name
    if not (demand.standard.strip() or demand.maxima or demand.minima):
        levels = infer_standards(demand.name)
        notes.append(make_finding("plan.standard_inferred" if levels else "plan.no_limits", name=demand.name))
    limits: dict[str, Limit] = {}
    for level in levels:
        for key, added in level.limits.items():
            if may_be_acid or not added.acid_only:
                limits[key] = _intersect_limits(limits[key], added) if key in limits else added
    for key in (*demand.maxima, *demand.minima):
        unit = LimitUnit(get_analyte(key).unit.replace(PRESENCE, ""))
        typed = Limit(demand.minima.get(key, -inf), demand.maxima.get(key, inf), unit=unit)
        if (limit := limits.get(key)) and limit.relaxed:
            # The user's value settles a disputed limit, within the range that the sources allow.
            low = limit.relaxed[0] if key in demand.minima else limit.low
            limit = replace(limit, low=low, high=limit.relaxed[1] if key in demand.maxima else limit.high, relaxed=None)
        limits[key] = _intersect_limits(limit, typed) if limit else typed
    for key, limit in limits.items():
        if limit.low > limit.high or (limit.high < 0 and not get_analyte(key).is_signed):
            raise InputError("plan.contradictory_limits", name=title, analyte=key)
    return Requirement(demand.name, demand.flow or 0.0, tuple(levels), limits, title), notes


def list_main_levels(levels: Sequence[StandardLevel]) -> list[StandardLevel]:
    """Return `levels` without those that only hold the monthly limits of another."""
    monthly_keys = {f"{level.key}:monthly" for level in levels}
    return [level for level in levels if level.key not in monthly_keys]


def _join_titles(levels: Sequence[StandardLevel]) -> Finding:
    titles = {
        language: " + ".join(level.title[language] for level in list_main_levels(levels)) for language in LANGUAGES
    }
    return make_finding("plan.standard_title", title=titles)


def _intersect_limits(first: Limit, second: Limit) -> Limit:
    """Return the limit that meets both. A disputed bound can be relaxed only as far as the other limit allows."""
    low, high = max(first.low, second.low), min(first.high, second.high)
    lows, highs = zip(*(limit.relaxed or (limit.low, limit.high) for limit in (first, second)), strict=True)
    relaxed = None if (max(lows), min(highs)) == (low, high) else (max(lows), min(highs))
    stricter = second if second.high < first.high else first
    return replace(stricter, low=low, relaxed=relaxed, related=first.related or second.related)
