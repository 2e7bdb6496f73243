"""The chapter's conclusion, which restates the main result of each section."""

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT
from minewater.identification.description import format_year_range
from minewater.report.blocks import Bullets
from minewater.report.views.describe_chapter import (
    ChapterBuilder,
    describe_salinity_range,
    describe_water_types,
    format_pair,
)
from minewater.report.views.describe_origins import group_sources_by_ratio


def add_conclusion_section(chapter: ChapterBuilder) -> str | None:
    """Append the section, unless no other section has a result to restate. Return None."""
    paragraphs = [
        [describe_salinity_range(chapter) or _describe_salinity(chapter)],
        describe_water_types(chapter),
        _describe_origins(chapter),
        _describe_years(chapter),
        _describe_separability(chapter),
        [_describe_data_quality(chapter)],
    ]
    if items := [chapter.translator.join_sentences(*sentences) for sentences in paragraphs if any(sentences)]:
        chapter.add_section("describe.conclusion")
        chapter.blocks.append(Bullets(items))
    return None


def _describe_salinity(chapter: ChapterBuilder) -> str:
    """Return a sentence on the salinity of the only source that has one, or ""."""
    medians = chapter.result.median_salinities
    return next(
        (chapter.describe_sources("describe.only_salinity", [name], median=medians[name]) for name in medians), ""
    )


def _describe_origins(chapter: ChapterBuilder) -> list[str]:
    result = chapter.result
    counts = result.gibbs_field_counts
    sentences = [
        chapter.translator(f"describe.concluded_{field}", share=counts[field] / counts["placed"])
        for field in ("rock", "salty", "evaporation", "rain")
        if counts[field] > counts["placed"] / 2
    ]
    sources_by_side = group_sources_by_ratio(chapter, "halite")
    return [
        *sentences,
        chapter.describe_sources("describe.concluded_sodium_excess", sources_by_side["above"]),
        chapter.describe_sources("describe.concluded_chloride_excess", sources_by_side["below"]),
    ]


def _describe_years(chapter: ChapterBuilder) -> list[str]:
    translator = chapter.translator
    comparisons = chapter.result.period_comparisons
    sentences = []
    for comparison in comparisons:
        clauses = [
            translator(code, indicators=indicators)
            for code, is_higher in (("describe.higher", True), ("describe.lower", False))
            if (
                indicators := [
                    translator.format_feature(change.indicator)
                    for change in comparison.changes
                    if change.is_higher == is_higher
                ]
            )
        ]
        if clauses:
            sentences.append(
                chapter.describe_sources(
                    "describe.concluded_change",
                    [comparison.source],
                    earlier=format_year_range(comparison.earlier),
                    later=format_year_range(comparison.later),
                    changes=translator.join_clauses(clauses),
                )
            )
    if sentences:
        sentences.append(translator("describe.concluded_confounded"))
    unchanged = [comparison.source for comparison in comparisons if comparison.is_tested and not comparison.changes]
    untested = [comparison.source for comparison in comparisons if not comparison.is_tested]
    return [
        *sentences,
        chapter.describe_sources("describe.concluded_no_change", unchanged),
        chapter.describe_sources("describe.concluded_untested", untested),
    ]


def _describe_separability(chapter: ChapterBuilder) -> list[str]:
    translator = chapter.translator
    pairs = [pair for pair in chapter.result.comparisons if not np.isnan(pair.separation)]
    if not pairs:
        return []
    counts = {
        level: sum(pair.likeness == level for pair in pairs) for level in ("apart", "partly", "alike", "undecided")
    }
    sentences = [translator("describe.concluded_pairs", count=len(pairs), **counts)]
    if alike := [pair for pair in sorted(pairs, key=lambda pair: pair.separation) if pair.likeness == "alike"]:
        sentences.append(
            translator("describe.concluded_alike", pairs=[format_pair(pair, translator) for pair in alike])
        )
    return sentences


def _describe_data_quality(chapter: ChapterBuilder) -> str:
    count = int((np.abs(chapter.result.ions.balance) > BALANCE_FAIL_PERCENT).sum())
    total = len(chapter.result.samples)
    return chapter.translator("describe.concluded_unbalanced", count=count, total=total) if count else ""
