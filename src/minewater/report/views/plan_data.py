"""A reuse plan as JSON data and flat tables. Flows are always in m³/h, and results in canonical units."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from minewater.core.diagnostics import Translator
from minewater.jobs.plan import ReusePlan
from minewater.report.blocks import Sheet, to_finite
from minewater.report.exports import serialize_note
from minewater.report.views.plan_text import PlanFormatter
from minewater.reuse.blends import Blend, Component, LimitCheck
from minewater.reuse.planning import Plan
from minewater.reuse.ratios import BlendRatio
from minewater.reuse.residuals import Concentrate, ReagentUse
from minewater.reuse.routes import Route

type Record = dict[str, Any]

_COLUMNS = {
    "allocations": ("stream", "treatment", "use", "flow", "feed"),
    "ratios": ("use", "blend", "stream", "treatment", "fraction", "feed_fraction"),
    "streams": ("stream", "flow", "reused", "discharged", "concentrate", "surplus", "not_taken"),
    "limits": ("use", "analyte", "unit", "minimum", "maximum", "low", "high", "status", "binding"),
}


def serialize_plan(result: ReusePlan, translator: Translator) -> Record:
    plan = result.plan
    uses = plan.uses if plan else ()
    return {
        "allocations": [_serialize_allocation(use, part) for use in uses for part in use.components],
        "cost": plan.cost if plan else None,
        "unmet_flow": {use.name: use.unmet_flow for use in uses},
        "reuse_rate": plan.reuse_rate if plan else None,
        "uses": [{"demand": use.demand, "flow": use.delivered, **_serialize_blend(use)} for use in uses],
        "discharge": _serialize_discharge(plan) if plan else None,
        "streams": _list_stream_records(plan) if plan else [],
        "concentrates": [_serialize_concentrate(item) for item in plan.concentrates] if plan else [],
        "reagents": [_serialize_reagent(use) for use in plan.reagents] if plan else [],
        "balances": [asdict(balance) for balance in plan.balances] if plan else [],
        "ratios": [_serialize_ratio(ratio) for ratio in result.ratios],
        "measured_removals": [
            {"stream": supply.name, "analyte": key, "removal": removal.fraction, **asdict(removal)}
            for supply in result.supplies
            for key, removal in (supply.plant.removals.items() if supply.plant else ())
        ],
        "warnings": [serialize_note(warning, translator) for warning in result.warnings],
    }


def build_plan_sheets(result: ReusePlan, formatter: PlanFormatter) -> list[Sheet]:
    """Return the flat tables. The first is the allocations, or the ratios if there is no plan."""
    tables: dict[str, list[Record]] = {}
    if plan := result.plan:
        tables["allocations"] = [
            _serialize_allocation(use, part) | {"steps": part.source.route.steps}
            for use in plan.uses
            for part in use.components
        ]
        tables["streams"] = _list_stream_records(plan)
        tables["limits"] = [
            {"use": blend.name or "discharge", **_serialize_check(check)}
            for blend in plan.blends
            for check in blend.checks
        ]
    if result.ratios:
        tables["ratios"] = [
            {
                "use": ratio.blend.name,
                "blend": number,
                "steps": part.source.route.steps,
                **_serialize_share(ratio, part),
            }
            for number, ratio in enumerate(result.ratios, 1)
            for part in ratio.blend.components
        ]
    return [_make_sheet(name, records, formatter) for name, records in tables.items()]


def _make_sheet(name: str, records: Sequence[Record], formatter: PlanFormatter) -> Sheet:
    translator = formatter.translator

    def format_cell(record: Record, key: str) -> Any:
        match key:
            case "treatment":
                return formatter.format_train(record["steps"])
            case "analyte":
                return translator.format_analyte(record[key])
            case "status":
                return translator(f"plan.status_{record[key]}")
            case "use" if name == "limits" and record[key] == "discharge":
                return translator("plan.outfall")
        return round_cell(record[key])

    def round_cell(value: Any) -> Any:
        return float(f"{value:.6g}") if isinstance(value, float) else value

    def to_columns(rows: slice) -> Mapping[str, Sequence[Any]]:
        return {key: [round_cell(record[key]) for record in records[rows]] for key in _COLUMNS[name]}

    def to_display_columns(rows: slice) -> Mapping[str, Sequence[Any]]:
        return {
            translator(f"plan.column_{key}"): [format_cell(record, key) for record in records[rows]]
            for key in _COLUMNS[name]
        }

    return Sheet(translator(f"plan.sheet_{name}"), len(records), to_columns, to_display_columns)


def _serialize_route(route: Route) -> Record:
    return {"stream": route.supply.name, "treatment": route.treatment_name}


def _serialize_allocation(use: Blend, part: Component) -> Record:
    return {**_serialize_route(part.source.route), "use": use.name, "flow": part.flow, "feed": part.feed}


def _serialize_share(ratio: BlendRatio, part: Component) -> Record:
    return {**_serialize_route(part.source.route), "fraction": part.flow, "feed_fraction": part.feed / ratio.feed}


def _serialize_check(check: LimitCheck) -> Record:
    return {
        "analyte": check.key,
        "unit": Translator().format_unit(check.key),
        "minimum": to_finite(check.limit.low),
        "maximum": to_finite(check.limit.high),
        "low": to_finite(check.low),
        "high": to_finite(check.high),
        "status": check.status,
        "binding": check.is_binding,
    }


def _serialize_blend(blend: Blend) -> Record:
    water = blend.water
    shortfall = blend.shortfall
    return {
        "use": blend.name or None,
        "standards": [level.key for level in blend.requirement.levels],
        "binding": blend.binding_keys,
        "treated_for": blend.treated_for,
        "unverified": blend.list_keys("unverified"),
        "fails": blend.list_keys("fails"),
        "shortfall": shortfall and {"cause": shortfall.cause, "analytes": shortfall.keys, "streams": shortfall.streams},
        "ph": [water.lows["pH"], water.highs["pH"]] if water and water.is_known("pH") else None,
        "salinity": water.salinity if water else None,
        "calcite_index": blend.saturation.calcite,
        "gypsum_index": blend.saturation.gypsum,
        "limits": [_serialize_check(check) for check in blend.checks],
    }


def _serialize_discharge(plan: Plan) -> Record | None:
    if plan.discharge is None:
        return None
    components = [
        {**_serialize_route(part.source.route), "concentrate": part.source.is_concentrate, "flow": part.flow}
        for part in plan.discharge.components
    ]
    record = {"flow": plan.discharge.delivered, "components": components, "retained_for": plan.retained_for}
    return record | _serialize_blend(plan.discharge)


def _list_stream_records(plan: Plan) -> list[Record]:
    return [
        {"stream": stream.route.supply.name, "flow": stream.route.supply.flow}
        | {key: getattr(stream, key) for key in _COLUMNS["streams"][2:]}
        for stream in plan.streams
    ]


def _serialize_concentrate(item: Concentrate) -> Record:
    return {
        **_serialize_route(item.route),
        "flow": item.flow,
        "discharged": item.discharged,
        "salinity": item.water.salinity,
        "calcite_index": item.saturation.calcite,
        "gypsum_index": item.saturation.gypsum,
        "pitzer": item.saturation.is_brine,
        "max_recovery": item.max_recovery,
    }


def _serialize_reagent(use: ReagentUse) -> Record:
    return {
        "stream": use.supply.name,
        "reagent": use.dose.reagent,
        "dose": use.dose.amount,
        "is_lower_bound": use.dose.is_lower_bound,
        "target_ph": use.dose.target_ph,
        "flow": use.flow,
        "planned": use.is_planned,
    }


def _serialize_ratio(ratio: BlendRatio) -> Record:
    return {
        "stream": ratio.supply.name,
        "components": [_serialize_share(ratio, part) for part in ratio.blend.components],
        "cost": ratio.cost if ratio.blend.components else None,
        "concentrates": [_serialize_concentrate(item) for item in ratio.concentrates],
        "reagents": [_serialize_reagent(use) for use in ratio.reagents],
        **_serialize_blend(ratio.blend),
    }
