"""The wording and number formats that the views of a reuse plan share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.plan_findings import get_blend_name
from minewater.report.blocks import Cell, Rows, Table, make_fixed_cell
from minewater.reuse.blends import Blend, LimitCheck
from minewater.reuse.compliance import to_display_limit
from minewater.reuse.constraints import Source
from minewater.reuse.design_water import Water
from minewater.reuse.plan_cells import HOURS_PER_DAY
from minewater.reuse.plan_inputs import Treatment
from minewater.reuse.requirements import list_main_levels

EMPTY_CELL = "–"
MIN_ROUNDED_FLOW = 1.0  # a smaller flow keeps two significant digits


@dataclass(frozen=True)
class PlanFormatter:
    """Formats flows for each hour, or for each day if `is_daily`."""

    translator: Translator
    is_daily: bool = False

    @property
    def period_unit(self) -> str:
        return "d" if self.is_daily else "h"

    @property
    def flow_unit(self) -> str:
        return f"m³/{self.period_unit}"

    def make_rate_cell(self, hourly_rate: float, style: str = "") -> Cell:
        rate = hourly_rate * (HOURS_PER_DAY if self.is_daily else 1)
        if rate == 0 or math.isnan(rate):
            return Cell(EMPTY_CELL, None if math.isnan(rate) else 0.0)
        return Cell(f"{rate:,.1f}" if abs(rate) >= MIN_ROUNDED_FLOW else format_number(rate, 2), rate, style)

    def format_flow(self, hourly_flow: float) -> str:
        text = self.make_rate_cell(hourly_flow).text.removesuffix(".0") if hourly_flow else "0"
        return f"{text} {self.flow_unit}"

    def format_train(self, steps: Sequence[Treatment]) -> str:
        separator = "＋" if self.translator.language == "zh" else " + "
        return separator.join(step.get_title(self.translator.language) for step in steps) or self.translator(
            "plan.untreated"
        )

    def format_source(self, source: Source) -> str:
        name, train = source.route.supply.name, self.format_train(source.route.steps)
        if source.is_concentrate:
            return self.translator("plan.concentrate_of", name=name, treatment=train)
        return self.translator("plan.product_of", name=name, treatment=train) if source.route.steps else name

    def format_components(self, blend: Blend) -> list[str]:
        """Return the name of each component. Within one stream, a product is named by its last step."""
        sources = [part.source for part in blend.components]
        if len({source.route.supply for source in sources}) > 1 or any(source.is_concentrate for source in sources):
            return [self.format_source(source) for source in sources]
        last_steps = [self.format_train(source.route.steps[-1:]) for source in sources]
        return [
            self.translator(
                "plan.new_step_product" if source.route.new_steps else "plan.step_product",
                treatment=step if last_steps.count(step) == 1 else self.format_train(source.route.steps),
            )
            if source.route.steps
            else self.translator("plan.raw_water")
            for source, step in zip(sources, last_steps, strict=True)
        ]

    def format_use(self, blend: Blend) -> str:
        return self.translator.format_field(get_blend_name(blend), "")

    def format_standards(self, blend: Blend) -> str:
        titles = [
            self.translator.select_translation(level.title) for level in list_main_levels(blend.requirement.levels)
        ]
        return self.translator.join_clauses(titles) or self.translator(
            "plan.own_limits" if blend.requirement.limits else "plan.unlimited"
        )

    def format_limit(self, check: LimitCheck) -> str:
        limit = to_display_limit(check.limit)
        low, high = (format_number(bound, 6) if math.isfinite(bound) else "" for bound in (limit.low, limit.high))
        if limit.high == 0 and not low and check.key != "langelier":
            return self.translator("grade.not_to_be_detected")
        text = f"{low}–{high}" if low and high else f"≥{low}" if low else f"≤{high}"
        return f"{text} {limit.unit}".strip()

    def format_value(self, check: LimitCheck) -> str:
        """Return the side of the blend's range that the limit applies to, in the limit's unit."""
        if math.isnan(check.high):
            return EMPTY_CELL
        low, high = ((value - check.limit.unit.offset) / check.limit.unit.factor for value in (check.low, check.high))
        if math.isfinite(check.limit.low) and math.isfinite(check.limit.high):
            return format_range(low, high)
        prefix = ">" if check.gaps.keys() & {"above_range", "part_only"} else ""
        return prefix + format_number(high if math.isfinite(check.limit.high) else low)

    def mark_estimate(self, text: str, is_estimated: bool) -> str:
        return self.translator("plan.estimated", value=text) if is_estimated else text

    def make_salinity_cell(self, water: Water) -> Cell:
        cell = make_fixed_cell(water.salinity, 0)
        return Cell(self.mark_estimate(cell.text, cell.value is not None and "TDS" in water.estimates), cell.value)

    def format_governing_limits(self, blend: Blend) -> str:
        """Return the binding limits, or else those that need the treatment, or else the nearest one."""
        translator = self.translator
        checks = [check for check in blend.checks if check.is_binding]
        texts = [f"{translator.format_analyte(check.key)} {self.format_limit(check)}" for check in checks]
        if others := [key for key in blend.treated_for if key not in blend.binding_keys]:
            texts.append(translator("plan.treated_for", analytes=others))
        if not texts and (closest := blend.closest_check):
            return translator("plan.closest_limit", analyte=closest.key, fraction=closest.fraction_of_limit)
        return translator.join_clauses(texts) or EMPTY_CELL


def format_range(low: float, high: float) -> str:
    return "–".join(dict.fromkeys(make_fixed_cell(value).text for value in (low, high)))


def make_compact_table(header: Sequence[str], rows: Rows) -> Table:
    """Return a table without the columns that have no value."""
    columns = zip(header, *Table(header, rows).to_cells(), strict=True)
    kept = [column for column in columns if any(cell.text not in ("", EMPTY_CELL) for cell in column[1:])]
    titles, *kept_rows = zip(*kept, strict=True)
    return Table(titles, kept_rows)


def make_share_cell(fraction: float) -> Cell:
    return Cell(f"{100 * fraction:.1f}%", fraction)
