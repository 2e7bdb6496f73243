"""View of a reuse plan: the summary, the allocation, the blend ratios and the balances."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.plan import ReusePlan
from minewater.jobs.plan_findings import describe_shortfall
from minewater.report.blocks import Block, Bullets, Cell, Heading, Picture, Rows, Table, Text, View, make_fixed_cell
from minewater.report.views.plan_data import build_plan_sheets, serialize_plan
from minewater.report.views.plan_details import (
    build_basis_blocks,
    build_check_blocks,
    build_concentrate_blocks,
    build_plant_blocks,
    build_reagent_blocks,
    build_standard_blocks,
)
from minewater.report.views.plan_document import build_plan_document
from minewater.report.views.plan_text import (
    EMPTY_CELL,
    PlanFormatter,
    format_range,
    make_compact_table,
    make_share_cell,
)
from minewater.report.views.plan_treatments import build_treatment_blocks
from minewater.reuse.blends import Blend
from minewater.reuse.planning import Plan
from minewater.reuse.ratios import BlendRatio
from minewater.reuse.routes import Route

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_USE_COLUMNS = 6  # in one stream-by-use table


def build_plan_view(result: ReusePlan, translator: Translator) -> View:
    formatter = PlanFormatter(translator, result.is_daily)
    plan = result.plan
    unverified = [translator.format_finding(item) for item in result.warnings if item.code == "plan.unverified"]

    def build_blocks() -> list[Block]:
        blocks = [*(_build_summary(plan, formatter) if plan else ()), *_build_ratio_blocks(result.ratios, formatter)]
        blocks += [
            Text(translator.format_finding(item), "bad" if item.code == "plan.blend_fails" else "warn")
            for item in result.warnings
            if item.code != "plan.unverified"
        ]
        if unverified:
            blocks.append(Text(translator("plan.has_unverified"), "warn"))
        if plan:
            blocks += [
                Heading(translator("plan.diagram"), is_figure_only=True),
                Picture(
                    lambda: _draw_diagram(result, plan, formatter),
                    translator("plan.diagram_caption", unit=formatter.flow_unit),
                    16.0,
                ),
                *_build_allocation_blocks(plan, formatter),
                *_build_use_blocks(plan, formatter),
                *_build_train_blocks(plan, formatter),
            ]
        blocks += [*build_concentrate_blocks(result, formatter), *build_reagent_blocks(result, formatter)]
        blocks += _build_balance_blocks(result, plan, formatter) if plan else []
        blocks += [Heading(translator("plan.not_verified")), Bullets(unverified)] if unverified else []
        blocks += build_plant_blocks(result, formatter)
        if not translator.on_terminal:
            blocks += [*build_check_blocks(result, formatter), *build_basis_blocks(result, formatter)]
            blocks += [*build_treatment_blocks(result, formatter), *build_standard_blocks(result, formatter)]
        return (
            blocks if translator.on_terminal or translator.in_app else build_plan_document(result, blocks, translator)
        )

    return View(
        translator("plan.title" if plan else "plan.ratios"),
        build_blocks,
        result.notes,
        build_plan_sheets(result, formatter),
        to_json_data=lambda: serialize_plan(result, translator),
    )


def _draw_diagram(result: ReusePlan, plan: Plan, formatter: PlanFormatter) -> Axes:
    from minewater.report.figures.flow_diagram import draw_flow_diagram

    return draw_flow_diagram(plan, formatter, result.samples.simulated)


def _build_summary(plan: Plan, formatter: PlanFormatter) -> list[Block]:
    translator, balance = formatter.translator, plan.water_balance
    flows = {
        "demand": sum(use.demand for use in plan.uses),
        "delivered": balance.reused,
        "mine_flow": plan.mine_flow,
        "reused": plan.reused_flow,
    }
    texts = {name: formatter.format_flow(flow) for name, flow in flows.items()}
    rate = EMPTY_CELL if math.isnan(plan.reuse_rate) else make_share_cell(plan.reuse_rate).text
    is_relative = any(step.has_relative_cost for route in plan.feeds for step in route.steps)
    cost = formatter.make_rate_cell(plan.cost).text if plan.cost else "0"
    residuals = {"discharged": balance.discharged, "surplus": balance.surplus, "concentrate": balance.concentrate}
    clauses = [
        translator(f"plan.summary_{name}", flow=formatter.format_flow(flow)) for name, flow in residuals.items() if flow
    ]
    details = translator.join_sentences(
        translator("plan.summary_rest", clauses=translator.join_clauses(clauses)) if clauses else "",
        translator(
            "plan.summary_relative_cost" if is_relative else "plan.summary_cost",
            cost=cost,
            period=translator("plan.per_day" if formatter.is_daily else "plan.per_hour"),
        ),
    )
    return [Text(translator("plan.summary", rate=rate, **texts), "lead"), Text(details)]


def _build_allocation_blocks(plan: Plan, formatter: PlanFormatter) -> list[Block]:
    """Return the stream-by-use table, split into several if there are many uses."""
    translator = formatter.translator
    columns: list[tuple[str, dict[Route, float]]] = []
    for blend in plan.blends:
        flows: dict[Route, float] = {}
        for part in blend.components:
            flows[part.source.route] = flows.get(part.source.route, 0.0) + part.flow
        columns.append((formatter.format_use(blend), flows))
    retained = {item.route: item.retained for item in plan.concentrates if item.retained}
    surpluses = {stream.route: stream.surplus for stream in plan.streams if stream.surplus}
    columns += [
        (translator(code), flows)
        for code, flows in (("plan.concentrate", retained), ("plan.surplus", surpluses))
        if flows
    ]
    order = {stream.route.supply: index for index, stream in enumerate(plan.streams)}
    blocks: list[Block] = [Heading(translator("plan.allocation", unit=formatter.flow_unit))]
    for group in batched(columns, MAX_USE_COLUMNS, strict=False):
        has_total = len(columns) < MAX_USE_COLUMNS
        routes = sorted(
            dict.fromkeys(route for _, flows in group for route in flows),
            key=lambda route: (order[route.supply], route.cost),
        )
        labels = [
            [name, formatter.format_train(route.steps)]
            for name, route in zip(_list_stream_labels(routes), routes, strict=True)
        ]
        values = [[flows.get(route, 0.0) for _, flows in group] for route in routes]
        labels.append([translator("plan.total"), ""])
        values.append([sum(flows.values()) for _, flows in group])
        rows: Rows = [
            [*label, *map(formatter.make_rate_cell, [*row, sum(row)] if has_total else row)]
            for label, row in zip(labels, values, strict=True)
        ]
        header = [translator("plan.stream"), translator("plan.treatment"), *(name for name, _ in group)]
        blocks.append(Table([*header, translator("plan.total")] if has_total else header, rows))
    return blocks


def _list_stream_labels(routes: Sequence[Route]) -> list[str]:
    """Return each route's stream, or "" where it repeats the row above."""
    return [
        route.supply.name if not index or routes[index - 1].supply is not route.supply else ""
        for index, route in enumerate(routes)
    ]


def _build_use_blocks(plan: Plan, formatter: PlanFormatter) -> list[Block]:
    translator = formatter.translator
    blends = plan.blends
    columns: dict[str, Sequence[Cell | str]] = {
        translator("plan.use"): [formatter.format_use(blend) for blend in blends],
        translator("plan.standard"): [formatter.format_standards(blend) for blend in blends],
        translator("plan.demand"): [
            formatter.make_rate_cell(blend.demand if blend.name else math.nan) for blend in blends
        ],
        translator("plan.delivered"): [formatter.make_rate_cell(blend.delivered) for blend in blends],
    }
    if any(use.unmet_flow for use in plan.uses):
        columns[translator("plan.unmet_flow")] = [
            formatter.make_rate_cell(blend.unmet_flow, "warn") for blend in blends
        ]
    columns[translator("plan.binding_limit")] = [formatter.format_governing_limits(blend) for blend in blends]
    blocks: list[Block] = [Heading(translator("plan.uses", unit=formatter.flow_unit)), Table.from_columns(columns)]
    if mixed := [blend for blend in blends if len(blend.components) == 2]:
        blocks.append(
            Bullets(
                [
                    translator(
                        "plan.ratio_of_use", name=formatter.format_use(blend), ratio=_format_ratio(blend, formatter)
                    )
                    for blend in mixed
                ]
            )
        )
    rows = [
        [formatter.format_use(blend), *_make_chemistry_cells(blend, formatter)]
        for blend in blends
        if blend.water and ("pH" in blend.water.highs or not math.isnan(blend.saturation.gypsum))
    ]
    if rows:
        header = [translator("plan.use"), *_list_chemistry_headings(translator)]
        blocks += [Heading(translator("plan.chemistry"), 3), make_compact_table(header, rows)]
    return blocks


def _make_chemistry_cells(blend: Blend, formatter: PlanFormatter) -> list[Cell | str]:
    water = blend.water
    ph = format_range(water.lows["pH"], water.highs["pH"]) if water and water.is_known("pH") else EMPTY_CELL
    return [
        ph,
        formatter.make_salinity_cell(water) if water else EMPTY_CELL,
        make_fixed_cell(blend.saturation.calcite),
        make_fixed_cell(blend.saturation.gypsum),
    ]


def _format_ratio(blend: Blend, formatter: PlanFormatter) -> str:
    parts = blend.components
    # Rounded towards the first component, which is the cleanest, so that the ratio as printed meets the limit.
    ratios = [_round_down(part.flow / parts[0].flow) for part in parts]
    return formatter.translator(
        "plan.ratio", sources=" : ".join(formatter.format_components(blend)), ratio=" : ".join(ratios)
    )


def _round_down(value: float) -> str:
    scale = 10 ** (2 - math.floor(math.log10(value)))
    return format_number(math.floor(value * scale + 1e-6) / scale)


def _build_ratio_blocks(ratios: Sequence[BlendRatio], formatter: PlanFormatter) -> list[Block]:
    translator = formatter.translator
    blocks: list[Block] = []
    for name in dict.fromkeys(ratio.blend.name for ratio in ratios):
        selected = [ratio for ratio in ratios if ratio.blend.name == name]
        first = selected[0].blend
        standard = formatter.format_standards(first) if first.requirement.levels else name
        blocks.append(Heading(translator("plan.ratios_for", standard=standard)))
        blocks += [_build_ratio_answer(ratio, formatter) for ratio in selected]
        rows: Rows = []
        for ratio in filter(_needs_breakdown, selected):
            parts = ratio.blend.components
            for index, (part, label) in enumerate(zip(parts, formatter.format_components(ratio.blend), strict=True)):
                cells = [
                    make_share_cell(1 / ratio.feed),
                    make_fixed_cell(ratio.cost),
                    *_make_chemistry_cells(ratio.blend, formatter),
                ]
                shares = [make_share_cell(part.flow), make_share_cell(part.feed / ratio.feed)]
                rows.append(
                    [ratio.supply.name, label, *shares, *cells]
                    if index == 0
                    else ["", label, *shares, *[""] * len(cells)]
                )
        codes = ("stream", "component", "blend_share", "feed_share", "overall_recovery", "unit_cost")
        header = [*(translator(f"plan.{code}") for code in codes), *_list_chemistry_headings(translator)]
        blocks += [make_compact_table(header, rows)] if rows else []
    return blocks


def _needs_breakdown(ratio: BlendRatio) -> bool:
    parts = ratio.blend.components
    return len(parts) > 1 or any(part.source.route.new_steps for part in parts)


def _build_ratio_answer(ratio: BlendRatio, formatter: PlanFormatter) -> Text:
    translator, blend, name = formatter.translator, ratio.blend, ratio.supply.name
    if blend.shortfall:
        return Text(translator("plan.ratio_none", name=name, reason=describe_shortfall(blend.shortfall)), "warn")
    if len(blend.components) > 1:
        titles = [formatter.format_train([step]) for part in blend.components for step in part.source.route.new_steps]
        code = "plan.ratio_new_plant" if titles else "plan.ratio_as_sampled"
        answer = translator(code, name=name, steps=list(dict.fromkeys(titles)), ratio=_format_ratio(blend, formatter))
    elif steps := blend.components[0].source.route.new_steps:
        answer = translator("plan.ratio_all", name=name, treatment=formatter.format_train(steps))
    elif blend.list_keys("meets"):
        answer = translator("plan.ratio_any", source=formatter.format_source(blend.components[0].source))
    else:
        return Text(translator("plan.ratio_unverified", name=name), "warn")
    sentences = [answer]
    if blend.binding_keys or blend.treated_for:
        sentences.append(translator("plan.ratio_limits", limits=formatter.format_governing_limits(blend)))
    if unverified := blend.list_keys("unverified"):
        sentences.append(translator("plan.ratio_gaps", analytes=unverified))
    return Text(translator.join_sentences(*sentences), "lead")


def _list_chemistry_headings(translator: Translator) -> list[str]:
    return ["pH", translator("plan.salinity"), translator("plan.calcite_index"), translator("plan.gypsum_index")]


def _build_train_blocks(plan: Plan, formatter: PlanFormatter) -> list[Block]:
    """Return the feed that each new train must be sized for."""
    rows: Rows = [
        [
            route.supply.name,
            formatter.format_train(route.new_steps),
            *map(formatter.make_rate_cell, (feed, feed * route.recovery, feed * (1 - route.recovery))),
        ]
        for route, feed in plan.feeds.items()
        if route.new_steps
    ]
    header = [
        formatter.translator(f"plan.{code}") for code in ("stream", "treatment", "feed", "product", "concentrate")
    ]
    return [Heading(formatter.translator("plan.trains", unit=formatter.flow_unit)), Table(header, rows)] if rows else []


def _build_balance_blocks(result: ReusePlan, plan: Plan, formatter: PlanFormatter) -> list[Block]:
    translator = formatter.translator
    terms = [
        term
        for term in ("inflow", "added", "reused", "discharged", "surplus", "concentrate", "removed")
        if term == "inflow" or any(getattr(balance, term) for balance in plan.balances)
    ]
    columns: dict[str, Sequence[Cell | str]] = {
        translator("plan.term"): [translator(f"plan.term_{term}") for term in terms]
    }
    for balance in plan.balances:
        is_water = balance is plan.water_balance
        name = translator("plan.water") if is_water else translator.format_analyte(balance.key)
        unit = formatter.flow_unit if is_water else f"kg/{formatter.period_unit}"
        columns[f"{name} ({unit})"] = [formatter.make_rate_cell(getattr(balance, term)) for term in terms]
    has_plant = len(plan.balances) > 1 and any(supply.plant for supply in result.supplies)
    added_keys = [balance.key for balance in plan.balances if balance.added]
    remark = translator.join_sentences(
        translator("plan.balance_basis") if has_plant else "",
        translator("plan.balance_added", analytes=added_keys) if added_keys else "",
    )
    blocks: list[Block] = [Heading(translator("plan.balances")), Table.from_columns(columns)]
    return [*blocks, Text(remark, "aside")] if remark else blocks
