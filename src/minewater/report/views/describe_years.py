"""The chapter's comparison between years."""

import numpy as np

from minewater.core.diagnostics import Translator
from minewater.identification.description import format_year_range
from minewater.identification.year_comparison import IndicatorChange, PeriodComparison
from minewater.jobs.describe import ION_SUM, Description
from minewater.report.blocks import Cell, Rows, make_count_cell, make_number_cell
from minewater.report.views.describe_chapter import ChapterBuilder


def add_years_section(chapter: ChapterBuilder) -> str | None:
    """Append the section and return None, or return a sentence naming the data that it lacks."""
    result, translator = chapter.result, chapter.translator
    if not result.period_comparisons or not result.ranked_analytes:
        return translator("describe.needs_years")
    chapter.add_section("describe.years")
    key = ION_SUM if ION_SUM in result.analytes else result.ranked_analytes[0]
    sentences = [chapter.format_sentence("describe.years_are", feature=key)]
    if undated_count := int(np.isnat(result.samples.dates).sum()):
        sentences.append(translator("describe.years_undated", count=undated_count))
    chapter.add_text(*sentences)
    _add_medians_table(chapter, key)

    tested = [comparison for comparison in result.period_comparisons if comparison.is_tested]
    untested = [comparison.source for comparison in result.period_comparisons if not comparison.is_tested]
    chapter.add_text(
        chapter.format_sentence("describe.halves_are") if tested else "",
        chapter.describe_sources("describe.years_untested", untested),
    )
    if tested:
        header = ["word.source", *(f"describe.{name}" for name in ("earlier", "later", "shared_sites", "changes"))]
        rows = [_build_comparison_row(chapter, comparison) for comparison in tested]
        chapter.add_table(translator("describe.halves_table"), [translator(code) for code in header], rows)
    chapter.add_text(translator("describe.years_limits"))
    return None


def _add_medians_table(chapter: ChapterBuilder, key: str) -> None:
    result, translator = chapter.result, chapter.translator
    rows: Rows = []
    for source, summaries in result.summarize_periods(key).items():
        cells = [
            translator("describe.median_and_count", median=make_number_cell(summary.median).text, count=summary.count)
            if (summary := summaries.get(period))
            else "–"
            for period in result.periods
        ]
        rows.append([chapter.format_source(source), *cells])
    title = translator("describe.years_table", feature=key, unit=result.analytes[key].unit or "–")
    chapter.add_table(title, [translator("word.source"), *map(format_year_range, result.periods)], rows)


def _build_comparison_row(chapter: ChapterBuilder, comparison: PeriodComparison) -> list[Cell | str]:
    translator = chapter.translator
    periods = [
        translator("describe.period_sites", span=format_year_range(years), sites=sites)
        for years, sites in ((comparison.earlier, comparison.earlier_sites), (comparison.later, comparison.later_sites))
    ]
    changes = [_format_change(chapter.result, change, translator) for change in comparison.changes]
    return [
        chapter.format_source(comparison.source),
        *periods,
        make_count_cell(comparison.shared_sites) if chapter.result.samples.has_sites else "–",
        translator.join_clauses(changes) or translator("describe.no_change"),
    ]


def _format_change(result: Description, change: IndicatorChange, translator: Translator) -> str:
    return translator(
        "describe.change_higher" if change.is_higher else "describe.change_lower",
        feature=change.indicator,
        earlier=change.earlier_median,
        later=change.later_median,
        unit=result.analytes[change.indicator].unit,
    )
