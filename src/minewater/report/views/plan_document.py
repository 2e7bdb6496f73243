"""A reuse plan as a document to sign: its particulars, numbered sections, tables and figures, and signatures."""

from collections.abc import Sequence

from minewater.core.diagnostics import Translator
from minewater.jobs.plan import ReusePlan
from minewater.report.blocks import Block, DefinitionList, Heading, Numbering, Picture, Signatures, Table

BLANK_FIELD = "_" * 12  # to be filled in by hand


def build_plan_document(result: ReusePlan, blocks: Sequence[Block], translator: Translator) -> list[Block]:
    fields = {
        "quarterly.mine": result.mine or BLANK_FIELD,
        "plan.sampling_period": translator("plan.date_range", start=dates[0], end=dates[1])
        if len(dates := result.sampling_dates) > 1
        else next(iter(dates), translator("plan.no_dates")),
        "plan.created": str(result.created),
    }
    return [
        DefinitionList([(translator(code), value) for code, value in fields.items()]),
        *_number_blocks(blocks, Numbering(translator)),
        Signatures([translator(f"memo.{role}") for role in ("prepared", "checked", "approved", "date")]),
    ]


def _number_blocks(blocks: Sequence[Block], numbering: Numbering) -> list[Block]:
    """Return `blocks` with numbers. A table's caption is the last heading, and only sections keep a heading."""
    numbered: list[Block] = []
    title = ""
    for block in blocks:
        match block:
            case Heading():
                title = block.text
                if block.level == 2 and not block.is_figure_only:
                    numbered.append(numbering.make_heading(title))
            case Table():
                numbered += numbering.make_table(title, block)
            case Picture():
                numbered.append(numbering.make_figure(block.caption, block.draw, block.width))
            case _:
                numbered.append(block)
    return numbered
