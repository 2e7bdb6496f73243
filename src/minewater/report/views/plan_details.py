"""The supporting tables of a reuse plan: concentrate, reagents, measured removal, limit checks and design values."""

import math
from collections.abc import Sequence
from itertools import batched

from minewater.core.diagnostics import format_number
from minewater.jobs.plan import ReusePlan
from minewater.jobs.plan_findings import list_blends
from minewater.report.blocks import (
    Block,
    Cell,
    Heading,
    Rows,
    Table,
    Text,
    make_fixed_cell,
    make_number_cell,
    make_percent_cell,
)
from minewater.report.views.grade_limits import format_verification
from minewater.report.views.plan_text import (
    EMPTY_CELL,
    PlanFormatter,
    format_range,
    make_compact_table,
    make_share_cell,
)
from minewater.reuse.balances import BALANCE_KEYS
from minewater.reuse.blends import Blend
from minewater.reuse.design_water import NOT_MEASURED, Water
from minewater.reuse.requirements import list_main_levels
from minewater.reuse.residuals import ReagentUse

MAX_STREAM_COLUMNS = 6
_STATUS_STYLES = {"meets": "", "unverified": "warn", "fails": "bad"}


def build_concentrate_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    translator = formatter.translator
    entries = [
        (item, formatter.make_rate_cell(item.flow)) for item in (result.plan.concentrates if result.plan else ())
    ]
    entries += [
        (item, Cell(translator("plan.of_feed", fraction=make_share_cell(item.flow / ratio.feed).text)))
        for ratio in result.ratios
        for item in ratio.concentrates
    ]
    rows: Rows = [
        [
            item.route.supply.name,
            formatter.format_train([step for step in item.route.steps if step.recovery < 1]),
            make_percent_cell(item.route.recovery),
            flow,
            formatter.make_salinity_cell(item.water),
            make_fixed_cell(item.saturation.calcite),
            make_fixed_cell(item.saturation.gypsum, style="warn" if item.saturation.gypsum > 0 else ""),
        ]
        for item, flow in entries
    ]
    header = [translator(f"plan.{code}") for code in ("stream", "treatment", "field_recovery")]
    header.append(
        f"{translator('plan.field_flow')} ({formatter.flow_unit})" if result.plan else translator("plan.field_flow")
    )
    header += [translator(f"plan.{code}") for code in ("salinity", "calcite_index", "gypsum_index")]
    return [Heading(translator("plan.concentrate")), make_compact_table(header, rows)] if rows else []


def build_reagent_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    translator = formatter.translator
    entries = [(use, True) for use in (result.plan.reagents if result.plan else ())]
    doses = {(use.supply, use.dose.reagent): use for ratio in result.ratios for use in ratio.reagents}
    entries += [(use, False) for use in doses.values() if not result.plan]

    def make_amount_cell(use: ReagentUse, amount: float) -> Cell:
        cell = make_number_cell(amount)
        return Cell(f"≥{cell.text}", cell.value) if use.dose.is_lower_bound and cell.value else cell

    rows: Rows = [
        [
            use.supply.name if use.is_planned else translator("plan.unplanned_dose", name=use.supply.name),
            translator(f"plan.{use.dose.reagent}"),
            f"{use.dose.feed_ph:.1f} → {use.dose.target_ph:.1f}",
            make_amount_cell(use, use.dose.amount),
            formatter.make_rate_cell(use.flow if has_flow else math.nan),
            make_amount_cell(use, use.kilograms_per_day if has_flow else math.nan),
        ]
        for use, has_flow in entries
    ]
    if not rows:
        return []
    header = [translator("plan.stream"), translator("plan.reagent"), "pH", translator("plan.dose")]
    header += [f"{translator('plan.feed')} ({formatter.flow_unit})", translator("plan.daily_dose")]
    has_gap = any(math.isnan(use.dose.amount) or use.dose.is_lower_bound for use, _ in entries)
    remark = translator.join_sentences(translator("plan.dose_basis"), translator("plan.dose_gap") if has_gap else "")
    return [Heading(translator("plan.reagents")), make_compact_table(header, rows), Text(remark, "aside")]


def build_plant_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    """Return the measured removal of each existing plant."""
    translator = formatter.translator
    blocks: list[Block] = []
    for supply in result.supplies:
        if supply.plant and supply.plant.removals:
            rows: Rows = [
                [
                    _format_analyte_heading(key, formatter),
                    make_number_cell(removal.inlet_mean),
                    make_number_cell(removal.outlet_mean),
                    Cell(f"{'≥' if removal.is_lower_bound else ''}{100 * removal.fraction:z.1f}%", removal.fraction),
                    _format_design_value(supply.water, key, formatter),
                    _format_design_value(supply.plant.outlet, key, formatter),
                ]
                for key, removal in supply.plant.removals.items()
            ]
            header = [
                translator(f"plan.{code}")
                for code in ("indicator", "inlet_mean", "outlet_mean", "removal", "worst_inlet", "worst_outlet")
            ]
            blocks += [Heading(translator("plan.measured_removal", name=supply.name)), Table(header, rows)]
    return blocks


def build_check_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    """Return each blend's calculated quality against its limits. Unmeasured analytes are listed elsewhere."""
    translator = formatter.translator
    titled: list[tuple[str, Blend]] = [
        (formatter.format_use(blend), blend) for blend in (result.plan.blends if result.plan else ())
    ]
    titled += [
        (
            translator(
                "plan.ratio_of_use", name=ratio.supply.name, ratio=" + ".join(formatter.format_components(ratio.blend))
            ),
            ratio.blend,
        )
        for ratio in result.ratios
    ]
    header = [translator(f"plan.{code}") for code in ("indicator", "limit", "blend_value", "outcome")]
    blocks: list[Block] = []
    for title, blend in titled:
        rows: Rows = [
            [
                translator.format_analyte(check.key),
                formatter.format_limit(check),
                formatter.mark_estimate(formatter.format_value(check), blend.is_estimated(check)),
                Cell(
                    translator(
                        "plan.status_binding"
                        if check.is_binding and check.status == "meets"
                        else f"plan.status_{check.status}"
                    ),
                    style=_STATUS_STYLES[check.status],
                ),
            ]
            for check in blend.checks
            if not math.isnan(check.high)
        ]
        blocks += [Heading(title, 3), Table(header, rows)] if rows else []
    return [Heading(translator("plan.checks")), *blocks] if blocks else []


def build_basis_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    """Return the design value of each limited analyte in each stream, before and after any existing plant."""
    translator = formatter.translator
    blends = list_blends(result.plan, result.ratios)
    keys = dict.fromkeys(["pH", *BALANCE_KEYS, *(key for blend in blends for key in blend.requirement.limits)])
    blocks: list[Block] = [Heading(translator("plan.basis"))]
    columns = []
    for supply in result.supplies:
        columns.append(
            (supply, translator("plan.inlet_of", name=supply.name) if supply.plant else supply.name, supply.water)
        )
        if supply.plant:
            columns.append((supply, translator("plan.outlet_of", name=supply.name), supply.plant.outlet))
    for group in batched(columns, MAX_STREAM_COLUMNS, strict=False):
        supplies, names, waters = zip(*group, strict=True)
        # A plant's flow and its count of samples are given once, under its inlet.
        listed = [supply if water is supply.water else None for supply, water in zip(supplies, waters, strict=True)]
        rows: list[Sequence[Cell | str]] = [
            [
                f"{translator('plan.field_flow')} ({formatter.flow_unit})",
                *(formatter.make_rate_cell(supply.flow) if supply else "" for supply in listed),
            ],
            [
                translator("plan.sample_count"),
                *(Cell(str(supply.sample_count), supply.sample_count) if supply else "" for supply in listed),
            ],
        ]
        for key in keys:
            cells = [_format_design_value(water, key, formatter) for water in waters]
            if any(cell.text != EMPTY_CELL for cell in cells):
                rows.append([_format_analyte_heading(key, formatter), *cells])
        blocks.append(Table([translator("plan.indicator"), *names], rows))
    return blocks


def build_standard_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    """Return the sources against which each standard's limits were verified, and what it omits."""
    translator = formatter.translator
    rows = {
        translator.select_translation(level.title): format_verification(level, translator)
        or translator("plan.own_standard")
        for blend in list_blends(result.plan, result.ratios)
        for level in list_main_levels(blend.requirement.levels)
    }
    table = Table([translator("plan.standard"), translator("plan.verification")], list(rows.items()))
    return [Heading(translator("plan.standards")), table] if rows else []


def _format_analyte_heading(key: str, formatter: PlanFormatter) -> str:
    name, unit = formatter.translator.format_analyte(key), formatter.translator.format_unit(key)
    return f"{name} ({unit})" if unit else name


def _format_design_value(water: Water, key: str, formatter: PlanFormatter) -> Cell:
    if key not in water.highs or water.get_gap(key) == NOT_MEASURED:
        return Cell(EMPTY_CELL)
    if key == "pH":
        return Cell(format_range(water.lows[key], water.highs[key]))
    value = water.lows[key] if key == "DO" else water.highs[key]
    prefix = "<" if key in water.non_detects and value else "" if water.is_known(key) else ">"
    return Cell(formatter.mark_estimate(prefix + format_number(value), key in water.estimates), value)
