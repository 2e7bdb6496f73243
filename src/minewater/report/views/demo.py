"""View of the demo, which runs each job on a simulated mine."""

from dataclasses import replace

from minewater.core.diagnostics import Translator
from minewater.jobs.demo import DemoResult
from minewater.jobs.reuse_simulation import LABEL_KEYS
from minewater.jobs.simulation import GAUGE_KEYS, HEADINGS, SOURCES, SimulatedMine, simulate_mine
from minewater.report.blocks import Block, Heading, Table, Text, View
from minewater.report.views import grade, identify, watch
from minewater.report.views.explanation import build_explanation_blocks
from minewater.report.views.plan import build_plan_view
from minewater.report.views.score import build_score_training_view

EXPLAINED_ROW = 1  # the mixed sample, whose result illustrates the uncertainty


def simulate_demo_mine(translator: Translator) -> SimulatedMine:
    """Return the simulated mine, with source names and headings in the language of `translator`."""
    names = {key: translator(f"demo.{key}") for key in (*SOURCES, *LABEL_KEYS)}
    names |= {key: translator.format_analyte(key) for key in GAUGE_KEYS}
    return simulate_mine(names, headings=[translator(f"demo.{key}_heading") for key in HEADINGS])


def _build_plan_blocks(demo: DemoResult, translator: Translator) -> list[Block]:
    """Return the plan's summary and warnings, and its first table, which is the allocation."""
    blocks = build_plan_view(demo.reuse, translator).build_blocks()
    table_index = next(index for index, block in enumerate(blocks) if isinstance(block, Table))
    return [replace(block, level=3) if isinstance(block, Heading) else block for block in blocks[: table_index + 1]]


def build_demo_view(demo: DemoResult, translator: Translator) -> View:
    identification = demo.identification

    def build_blocks() -> list[Block]:
        return [
            Heading(translator("demo.source")),
            *identify.build_overview_blocks(identification, translator),
            Heading(identification.samples.ids[EXPLAINED_ROW], 3),
            *identify.build_sample_blocks(identification, EXPLAINED_ROW, translator),
            *build_explanation_blocks(identification, EXPLAINED_ROW, translator),
            *identify.build_reliability_blocks(identification, translator),
            Heading(translator("demo.warning")),
            *watch.build_alarm_blocks(demo.monitoring, translator),
            watch.build_deviations_table(demo.monitoring, demo.monitoring.sites[0].alarm, translator),
            Heading(translator("demo.quality")),
            *grade.build_summary_blocks(demo.grading, translator),
            Heading(translator("demo.score")),
            *build_score_training_view(demo.scoring, translator, include_components=False).build_blocks(),
            Heading(translator("demo.reuse")),
            *_build_plan_blocks(demo, translator),
            Heading(translator("demo.next")),
            Text(translator("demo.try")),
        ]

    return View(translator("demo.source"), build_blocks, identification.notes)
