"""The treatment table: as the basis of a plan, and exported for the user to edit."""

import io
from collections.abc import Sequence
from typing import Any

from minewater.core.diagnostics import Translator, format_number
from minewater.core.storage import UTF8_BOM
from minewater.jobs.plan import ReusePlan
from minewater.jobs.plan_findings import list_blends
from minewater.report.blocks import Block, Heading, Rows, Sheet, Table, make_number_cell, make_percent_cell
from minewater.report.exports import write_csv
from minewater.report.views.plan_text import EMPTY_CELL, PlanFormatter
from minewater.reuse.plan_inputs import MAX_PH, Treatment
from minewater.reuse.trains import is_existing_plant, load_typical_treatments


def build_treatment_blocks(result: ReusePlan, formatter: PlanFormatter) -> list[Block]:
    """Return the removals, cost and source of each step that the plan uses."""
    translator = formatter.translator
    blends = list_blends(result.plan, result.ratios)
    steps = {step.name: step for blend in blends for part in blend.components for step in part.source.route.steps}
    rows: Rows = []
    for step in steps.values():
        if not is_existing_plant(step):
            removals = [
                f"{translator.format_analyte(key)} {format_number(100 * value)}%"
                for key, value in step.removals.items()
            ]
            source = step.sources.get(translator.language, "")
            rows.append(
                [
                    formatter.format_train([step]),
                    make_number_cell(step.cost),
                    make_percent_cell(step.recovery),
                    translator.join_items(removals),
                    translator("plan.typical_source", source=source) if step.is_typical else source or EMPTY_CELL,
                ]
            )
    header = [translator(f"plan.{code}") for code in ("treatment", "field_cost", "field_recovery", "removal", "source")]
    return [Heading(translator("plan.treatments_used")), Table(header, rows)] if rows else []


def export_treatment_table(
    translator: Translator, output_format: str, treatments: Sequence[Treatment] | None = None
) -> bytes:
    """Return `treatments` (by default the bundled ones) as "xlsx" or "csv", which `read_treatments` reads back."""
    treatments = load_typical_treatments() if treatments is None else treatments
    columns = _build_columns(treatments, translator)
    row_count = len(treatments)
    sheet = Sheet(
        translator("plan.treatment"), row_count, lambda rows: {key: cells[rows] for key, cells in columns.items()}
    )
    if output_format == "xlsx":
        from minewater.report.dataset_export import build_records_workbook

        # `render_workbook` would reword a heading such as "SS removal".
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return build_records_workbook(sheet.name, records, False, translator)
    content = io.BytesIO()
    write_csv(sheet, content)
    return UTF8_BOM + content.getvalue()


def _build_columns(treatments: Sequence[Treatment], translator: Translator) -> dict[str, list[Any]]:
    titles = {step.name: step.get_title(translator.language) for step in treatments}
    cost_code = "plan.relative_cost" if all(step.has_relative_cost for step in treatments) else "plan.field_cost"
    records: list[dict[str, Any]] = []
    for step in treatments:
        if step.steps:
            records.append({translator("plan.treatment"): " + ".join(titles.get(name, name) for name in step.steps)})
            continue
        low, high = step.feed_ph
        feed_ph = f"≥{low:g}" if low else None
        if high < MAX_PH:
            feed_ph = f"{low:g}~{high:g}" if low else f"≤{high:g}"
        record: dict[str, Any] = {
            translator("plan.treatment"): titles[step.name],
            translator(cost_code): step.cost,
            translator("plan.field_recovery"): step.recovery,
            translator("plan.pretreatment"): titles.get(step.pretreatment, step.pretreatment or None),
            translator("plan.feed_ph"): feed_ph,
            translator("plan.product_ph"): step.product_ph,
            translator("plan.bypass"): None if step.allows_bypass else translator("word.no"),
        }
        removals = {**step.removals, **({"Na": translator("plan.sodium_balance")} if step.balances_sodium else {})}
        record |= {translator("plan.removal_of", analyte=key): value for key, value in removals.items()}
        record |= {translator("plan.floor_of", analyte=key): value for key, value in step.floors.items()}
        source = step.sources.get(translator.language)
        if source and step.is_typical and step.titles:  # a table that was read back has the label already
            source = translator("plan.typical_source", source=source)
        records.append(record | {translator("plan.source"): source})
    headings = sorted(dict.fromkeys(key for record in records for key in record), key=translator("plan.source").__eq__)
    return {heading: [record.get(heading) for record in records] for heading in headings}
