"""The warnings of a reuse plan, and notes on what it assumes."""

import math
import re
from collections.abc import Iterator, Sequence

from minewater.core.diagnostics import Finding, make_finding
from minewater.quality.categories import MAX_FRESH_TDS
from minewater.quality.standard import US_USE_STANDARDS
from minewater.reuse.blends import Blend, Shortfall
from minewater.reuse.design_water import NOT_MEASURED, SALINITY_KEYS
from minewater.reuse.planning import Plan, can_discharge_concentrate
from minewater.reuse.ratios import BlendRatio
from minewater.reuse.residuals import Concentrate
from minewater.reuse.streams import Supply
from minewater.reuse.trains import is_existing_plant

MAX_BRACKISH_TDS = 10_000  # mg/L
MAX_CALCITE_INDEX = 1.0  # most groundwater is slightly supersaturated, and scales only well above 0
DRINKING_WATER_STANDARDS = ("gb5749", "epa")
MICROBIAL_KEYS = ("coliforms", "faecal_coliforms", "E_coli", "colony_count")
_STANDARD_NUMBER = re.compile(r"GB(/T)? \d+")


def describe_shortfall(shortfall: Shortfall) -> Finding:
    return make_finding(
        f"plan.shortfall_{shortfall.cause}", analytes=list(shortfall.keys), streams=list(shortfall.streams)
    )


def list_blends(plan: Plan | None, ratios: Sequence[BlendRatio]) -> list[Blend]:
    return [*(plan.blends if plan else ()), *(ratio.blend for ratio in ratios)]


def get_blend_name(blend: Blend) -> str | Finding:
    return blend.requirement.title or make_finding("plan.outfall")


def list_warnings(supplies: Sequence[Supply], plan: Plan | None, ratios: Sequence[BlendRatio]) -> tuple[Finding, ...]:
    """Return what needs the user's attention, most serious first."""
    blends = list_blends(plan, ratios)
    warnings = [
        make_finding("plan.blend_fails", name=get_blend_name(blend), analytes=keys)
        for blend in blends
        if (keys := blend.list_keys("fails"))
    ]
    if plan:
        warnings += [
            make_finding(
                "plan.unmet",
                name=use.name,
                fraction=use.unmet_flow / use.demand,
                reason=describe_shortfall(use.shortfall),
            )
            for use in plan.uses
            if use.shortfall
        ]
        warnings += _list_discharge_warnings(plan)
    if drinking := [get_blend_name(blend) for blend in blends if _is_drinking_water(blend)]:
        warnings.append(make_finding("plan.drinking_disinfection", names=_remove_repeats(drinking)))
    warnings += _list_detection_limits(supplies, blends, plan.retained_for if plan else ())
    for blend in plan.blends if plan else ():
        is_limited = blend.requirement.limits.keys() & {*SALINITY_KEYS, "EC", "Cl"}
        if blend.water and (salinity := blend.water.highest_salinity) > MAX_BRACKISH_TDS and not is_limited:
            warnings.append(make_finding("plan.saline_supply", name=get_blend_name(blend), salinity=round(salinity)))
    for blend in blends:
        if blend.saturation.gypsum > 0:
            warnings.append(
                make_finding("plan.gypsum_scale", name=get_blend_name(blend), index=blend.saturation.gypsum)
            )
    if scaling := [get_blend_name(blend) for blend in blends if blend.saturation.calcite > MAX_CALCITE_INDEX]:
        warnings.append(make_finding("plan.calcite_scale", names=_remove_repeats(scaling), index=MAX_CALCITE_INDEX))
    warnings += [
        make_finding(
            "plan.concentrate_scale" if item.max_recovery else "plan.feed_scale",
            name=item.route.supply.name,
            recovery=item.route.recovery,
            max_recovery=math.floor(100 * item.max_recovery) / 100,
        )
        for item in _list_concentrates(plan, ratios)
        if item.saturation.gypsum > 0
    ]
    if brines := [
        item.route.supply.name for item in _list_concentrates(plan, ratios) if item.saturation.is_out_of_range
    ]:
        warnings.append(make_finding("plan.concentrate_out_of_range", streams=_remove_repeats(brines)))
    warnings += _list_unverified(blends, names_streams=len(supplies) > 1)
    return tuple(_remove_repeats(warnings))


def _list_discharge_warnings(plan: Plan) -> Iterator[Finding]:
    if not (discharge := plan.discharge):
        return
    outfall = discharge.requirement
    retained = [item for item in plan.concentrates if item.retained]
    withheld = [item for item in retained if not can_discharge_concentrate(item.route, outfall)]
    if plan.water_balance.surplus or len(retained) > len(withheld):
        yield make_finding("plan.retained", analytes=list(plan.retained_for))
    if discharge.water and outfall.limits.keys() <= set(SALINITY_KEYS):
        yield make_finding("plan.discharge_only_salt")
    salinity = discharge.water.highest_salinity if discharge.water else 0.0
    is_saline = salinity > MAX_FRESH_TDS and not outfall.limits_salinity
    if is_saline and not _list_standards(discharge).intersection(US_USE_STANDARDS):
        yield make_finding("plan.saline_discharge", salinity=round(salinity))
    if withheld:
        yield make_finding(
            "plan.concentrate_withheld", streams=_remove_repeats([item.route.supply.name for item in withheld])
        )


def _list_standards(blend: Blend) -> set[str]:
    return {level.key.partition(":")[0] for level in blend.requirement.levels}


def _is_drinking_water(blend: Blend) -> bool:
    return bool(blend.name and blend.components and _list_standards(blend).intersection(DRINKING_WATER_STANDARDS))


def _list_unverified(blends: Sequence[Blend], names_streams: bool) -> Iterator[Finding]:
    """Yield, for each use and cause, the analytes that are not verified, grouped by the streams that lack them."""
    streams_by_gap: dict[tuple[str, str, str], dict[str, None]] = {}
    for blend in blends:
        for check in blend.checks:
            gaps = check.gaps or ({NOT_MEASURED: ()} if check.status == "unverified" else {})
            for cause, streams in gaps.items():
                streams_by_gap.setdefault((blend.name, cause, check.key), {}).update(dict.fromkeys(streams))
    titles = {blend.name: get_blend_name(blend) for blend in blends}
    keys_by_group: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for (name, cause, key), stream_names in streams_by_gap.items():
        keys_by_group.setdefault((name, cause, tuple(stream_names)), []).append(key)
    for (name, cause, streams), keys in keys_by_group.items():
        reason = make_finding(f"plan.gap_{cause}")
        if names_streams and streams:
            reason = make_finding("plan.gap_in", reason=reason, streams=list(streams))
        yield make_finding("plan.unverified", name=titles[name], analytes=keys, reason=reason)


def list_assumptions(supplies: Sequence[Supply], plan: Plan | None, ratios: Sequence[BlendRatio]) -> list[Finding]:
    blends = list_blends(plan, ratios)
    routes = [part.source.route for blend in blends for part in blend.components]
    steps = [step for route in routes for step in route.steps]
    concentrates = _list_concentrates(plan, ratios)
    notes = [make_finding("plan.design_basis")]
    if any(step.is_typical for step in steps):
        notes.append(make_finding("plan.typical_removals"))
    if any(step.has_relative_cost for step in steps):
        notes.append(
            make_finding("plan.mixed_costs" if any(supply.cost for supply in supplies) else "plan.relative_costs")
        )
    assumed_recoveries = [
        make_finding("plan.assumed_recovery", name=route.supply.name, recovery=step.recovery)
        for route in routes
        for step in filter(is_existing_plant, route.steps)
        if route.supply.plant and route.supply.plant.recovery is None and step.recovery < 1
    ]
    streams_by_code = {
        "plan.existing_plants": [supply.name for supply in supplies if supply.plant],
        "plan.optional_streams": [supply.name for supply in supplies if supply.is_optional and plan],
        "plan.concentrate_unverified": [
            item.route.supply.name
            for item in concentrates
            if math.isnan(item.saturation.gypsum) and not item.saturation.is_out_of_range
        ],
        "plan.pitzer": [item.route.supply.name for item in concentrates if item.saturation.is_brine],
        "plan.approximate_saturation": [
            item.route.supply.name for item in concentrates if item.saturation.is_approximate
        ],
    }
    notes += [make_finding(code, streams=_remove_repeats(names)) for code, names in streams_by_code.items() if names]
    notes += assumed_recoveries
    if unchecked := [
        get_blend_name(blend)
        for blend in blends
        if blend.components and math.isnan(blend.saturation.calcite + blend.saturation.gypsum)
    ]:
        notes.append(make_finding("plan.scaling_unverified", names=_remove_repeats(unchecked)))
    notes += _list_limit_notes(blends)
    if undisinfected := [
        get_blend_name(blend)
        for blend in blends
        if blend.name
        and not _is_drinking_water(blend)
        and set(blend.list_keys("unverified")).intersection(MICROBIAL_KEYS)
    ]:
        notes.append(make_finding("plan.no_disinfection", names=_remove_repeats(undisinfected)))
    if estimates := [check.key for blend in blends for check in blend.checks if blend.is_estimated(check)]:
        notes.append(make_finding("plan.estimates", analytes=_remove_repeats(estimates)))
    if plan:
        notes += [
            make_finding("plan.balance_omits", analyte=balance.key, streams=list(balance.omitted_streams))
            for balance in plan.balances
            if balance.omitted_streams
        ]
        if not plan.discharge and plan.water_balance.surplus + plan.water_balance.concentrate:
            notes.append(make_finding("plan.no_discharge_standard"))
    return _remove_repeats(notes)


def _list_limit_notes(blends: Sequence[Blend]) -> Iterator[Finding]:
    disputed = [
        make_finding("plan.limits_of", name=get_blend_name(blend), analytes=_remove_repeats(keys))
        for blend in blends
        if (keys := [key for key in _list_governing_keys(blend) if blend.requirement.limits[key].relaxed])
    ]
    if disputed:
        yield make_finding("plan.disputed_limits", limits=_remove_repeats(disputed))
    monthly_keys = [
        key for blend in blends for level in blend.requirement.levels if level.is_monthly_mean for key in level.limits
    ]
    if monthly_keys:
        yield make_finding("plan.monthly_limits", analytes=_remove_repeats(monthly_keys))
    titles = [level.title["en"] for blend in blends for level in blend.requirement.levels if level.omitted]
    if numbers := [match[0] if (match := _STANDARD_NUMBER.search(title)) else title for title in titles]:
        yield make_finding("plan.partial_standards", names=_remove_repeats(numbers))


def _list_governing_keys(blend: Blend) -> list[str]:
    return [*blend.binding_keys, *blend.treated_for, *(blend.shortfall.keys if blend.shortfall else ())]


def _list_detection_limits(
    supplies: Sequence[Supply], blends: Sequence[Blend], retained_for: Sequence[str]
) -> list[Finding]:
    """Return a warning if the plan depends on analytes that exceed a limit only by their detection limits."""
    keys = []
    for blend in blends:
        for key in (*_list_governing_keys(blend), *(() if blend.name else retained_for)):
            limit = blend.requirement.limits[key]
            waters = [
                supply.current_water for supply in supplies if supply.current_water.highs.get(key, 0) > limit.high
            ]
            keys += [key] if waters and all(key in water.non_detects for water in waters) else []
    return [make_finding("plan.detection_limits", analytes=_remove_repeats(keys))] if keys else []


def _list_concentrates(plan: Plan | None, ratios: Sequence[BlendRatio]) -> list[Concentrate]:
    return [*(plan.concentrates if plan else ()), *(item for ratio in ratios for item in ratio.concentrates)]


def _remove_repeats[T](items: Sequence[T]) -> list[T]:
    return [item for index, item in enumerate(items) if item not in items[:index]]
