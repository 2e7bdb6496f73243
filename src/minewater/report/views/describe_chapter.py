"""The builder of the hydrochemistry chapter, and its statistical sections.

Each section function appends to a `ChapterBuilder`. It returns None, or a sentence naming the data that it lacks.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT
from minewater.chemistry.statistics import (
    CORRELATION_ALPHA,
    MIN_CLUSTERING_SAMPLES,
    MIN_CORRELATION_PAIRS,
    MIN_SEPARATION_AUC,
    STRONG_CORRELATION,
    Extremum,
    SummaryStatistics,
)
from minewater.core.analytes import PERCENT
from minewater.core.diagnostics import Translator, format_number, format_percent
from minewater.identification.description import CLEAR_SEPARATION_AUC, SourceComparison
from minewater.identification.ledger_record import MIN_TRACER_RESULTS
from minewater.jobs.describe import ION_SUM, MAX_CORRELATED_ANALYTES, MIN_MAJORITY_SAMPLES, Description
from minewater.report.blocks import (
    Block,
    Bullets,
    Cell,
    Numbering,
    Rows,
    Table,
    Text,
    make_count_cell,
    make_fixed_cell,
    make_number_cell,
)
from minewater.report.views.piper import make_piper_picture

MAX_SOURCE_PAIRS = 66  # all pairs of 12 sources
MAX_TYPES_PER_CLUSTER = 2
MAX_SOURCES_PER_CLUSTER = 3
# Aggregates of the ions, which correlate with them by construction.
AGGREGATE_KEYS = {ION_SUM, "TDS", "EC", "hardness", "alkalinity"}
SEPARABILITY_LEVELS = ("alike", "partly", "apart", "undecided")
MAX_TYPES_PER_SOURCE = 3
MIN_RESULTS_FOR_REMARK = 5  # with fewer results, a source's variability and dominant water type are not described
STATISTICS = ("count", "undetected", "least", "greatest", "median", "mean", "deviation", "variation")


class ChapterBuilder:
    """Accumulates the blocks of the hydrochemistry chapter, and numbers its sections, tables and figures."""

    def __init__(self, result: Description, translator: Translator) -> None:
        self.result = result
        self.translator = translator
        self.numbering = Numbering(translator)
        self.blocks: list[Block] = []

    def format_sentence(self, code: str, /, **values: Any) -> str:
        """Translate `code`, with {table} and {figure} set to the numbers of the next table and figure."""
        return self.translator(code, table=self.numbering.next_table, figure=self.numbering.next_figure, **values)

    def describe_sources(self, code: str, sources: list[str], /, **values: Any) -> str:
        """Translate `code` with {sources} set to the joined `sources`, or return "" if there are none."""
        if not sources:
            return ""
        *others, names = [source or self.translator("describe.these_waters") for source in sources]
        if others and len(sources) == len(self.result.sources):
            names = self.translator("describe.every_source")
        elif others:
            names = self.translator("describe.last_of", others=self.translator.join_items(others), last=names)
        return self.format_sentence(code, sources=names, **values)

    def format_source(self, source: str) -> str:
        return source or self.translator("describe.all_samples")

    def format_most_common(self, counts: Counter[str], max_items: int) -> str:
        """Return the `max_items` most frequent keys of `counts`, such as "HCO3-Ca (60%), SO4-Ca (25%)"."""
        percentages = [(name, format_percent(count / counts.total())) for name, count in counts.most_common(max_items)]
        return self.translator.join_items(
            self.translator("describe.with_percentage", name=name, share=percentage) for name, percentage in percentages
        )

    def add_section(self, code: str) -> None:
        self.blocks.append(self.numbering.make_heading(self.translator(code)))

    def add_text(self, *sentences: str, style: str = "") -> None:
        if any(sentences):
            self.blocks.append(Text(self.translator.join_sentences(*sentences), style))

    def add_table(self, title: str, header: list[str], rows: Rows) -> None:
        self.blocks += self.numbering.make_table(title, Table(header, rows))

    def add_figure(self, code: str, function_name: str, subject: object, width: float) -> None:
        """Append a figure. `function_name` is resolved lazily, so only formats that show figures import matplotlib."""

        def draw_figure() -> Any:
            from minewater.report import figures

            return getattr(figures, function_name)(subject, lang=self.translator.language)

        self.blocks.append(self.numbering.make_figure(self.translator(code), draw_figure, width))


def add_correlations_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    if not result.correlations:
        return translator("describe.needs_correlations", least=MIN_CORRELATION_PAIRS)
    chapter.add_section("describe.correlations")
    sentences = [chapter.format_sentence("describe.correlations_are")]
    if len(result.ranked_analytes) > MAX_CORRELATED_ANALYTES:
        sentences.append(translator("describe.uncorrelated", features=result.ranked_analytes[MAX_CORRELATED_ANALYTES:]))
    ranked = sorted(result.correlations, key=lambda pair: -abs(pair.coefficient))
    strong_pairs = [
        translator(
            "describe.correlated",
            feature=pair.first,
            other=translator.format_feature(pair.second),
            coefficient=pair.coefficient,
        )
        for pair in ranked
        if abs(pair.coefficient) >= STRONG_CORRELATION
        and pair.p_value < CORRELATION_ALPHA
        and not {pair.first, pair.second} & AGGREGATE_KEYS
    ]
    sentences.append(
        translator(
            "describe.strong" if strong_pairs else "describe.none_strong", pairs=strong_pairs, least=STRONG_CORRELATION
        )
    )
    ion_sum_pairs = [pair for pair in ranked if pair.second == ION_SUM and pair.p_value < CORRELATION_ALPHA]
    if ion_sum_pairs:
        sentences.append(
            translator(
                "describe.salinity_correlation",
                feature=ion_sum_pairs[0].first,
                coefficient=ion_sum_pairs[0].coefficient,
            )
        )
    if len(result.sources) > 1:
        sentences.append(translator("describe.pooled"))
    chapter.add_text(*sentences)
    chapter.add_figure("describe.correlations_figure", "correlations", result, 14.5)
    return None


def add_clusters_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    tree = result.cluster_tree
    if tree is None:
        return translator("describe.needs_clusters", least=MIN_CLUSTERING_SAMPLES)
    chapter.add_section("describe.clusters")
    cluster_ids = np.unique(tree.clusters).tolist()
    sentences = [chapter.format_sentence("describe.clusters_are", count=len(tree.rows), clusters=len(cluster_ids))]
    if len(tree.rows) < tree.eligible_count:
        sentences.append(translator("describe.subsampled", count=tree.eligible_count))

    header = ["describe.cluster", "describe.count", "describe.median_sum", "describe.commonest_types"]
    rows: Rows = []
    for cluster in cluster_ids:
        members = tree.rows[tree.clusters == cluster]
        ion_sum = make_number_cell(float(np.median(result.analytes[ION_SUM].values[members])))
        rows.append(
            [
                translator("describe.cluster_name", number=cluster),
                make_count_cell(len(members)),
                ion_sum,
                chapter.format_most_common(result.count_water_types(members), MAX_TYPES_PER_CLUSTER),
            ]
        )
        if len(result.sources) > 1:
            rows[-1].append(
                chapter.format_most_common(Counter(result.samples.sources[members].tolist()), MAX_SOURCES_PER_CLUSTER)
            )
    if len(result.sources) > 1:
        header.append("describe.commonest_sources")
        row_clusters = np.full(len(result.samples), np.nan)
        row_clusters[tree.rows] = tree.clusters
        for cluster in cluster_ids:
            sources = result.find_majority_sources(row_clusters, row_clusters == cluster)
            sentences.append(chapter.describe_sources("describe.gathered", sources, number=cluster))
    chapter.add_text(*sentences)
    chapter.add_table(translator("describe.clusters_table"), [translator(code) for code in header], rows)
    chapter.add_figure("describe.clusters_figure", "cluster_tree", result, 15)
    return None


def add_separability_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    tested_pairs = [pair for pair in result.comparisons if not np.isnan(pair.separation)]
    if not tested_pairs:
        return translator("describe.needs_comparisons", least=MIN_TRACER_RESULTS)
    chapter.add_section("describe.comparisons")
    chapter.add_text(
        chapter.format_sentence("describe.comparisons_are", clear=CLEAR_SEPARATION_AUC, least=MIN_SEPARATION_AUC)
    )
    if not result.samples.has_sites:
        chapter.add_text(translator("describe.no_sites"))
    tested_pairs.sort(key=lambda pair: (SEPARABILITY_LEVELS.index(pair.likeness), pair.separation))
    remarks = []
    for level in SEPARABILITY_LEVELS:
        if pairs := [format_pair(pair, translator) for pair in tested_pairs if pair.likeness == level]:
            remarks.append(translator(f"describe.pairs_{level}", count=len(pairs), pairs=pairs))
    tested_sources = {source for pair in tested_pairs for source in (pair.first, pair.second)}
    if untested := [source for source in result.sources if source not in tested_sources]:
        remarks.append(translator("describe.untested", sources=untested, least=MIN_TRACER_RESULTS))
    chapter.blocks.append(Bullets(remarks))
    chapter.add_text(translator("describe.no_proof"), style="warn")

    rows: Rows = []
    for pair in tested_pairs[:MAX_SOURCE_PAIRS]:
        level_cell = Cell(translator(f"describe.{pair.likeness}"), style="warn" if pair.likeness == "alike" else "")
        separation = np.floor(100 * pair.separation + 1e-9) / 100  # rounding up could cross a level's threshold
        rows.append(
            [pair.first, pair.second, level_cell, make_fixed_cell(separation), format_markers(pair, translator)]
        )
    header = [translator(f"describe.{name}") for name in ("first", "second", "likeness", "separation", "markers")]
    chapter.add_table(translator("describe.comparisons_table"), header, rows)
    if len(tested_pairs) > MAX_SOURCE_PAIRS:
        chapter.add_text(
            translator("describe.more_pairs", shown=MAX_SOURCE_PAIRS, total=len(tested_pairs)), style="aside"
        )
    return None


def format_pair(pair: SourceComparison, translator: Translator) -> str:
    return translator("describe.pair", first=pair.first, second=pair.second)


def _format_indicator(key: str, translator: Translator) -> str:
    if key.endswith(PERCENT):
        return translator("describe.ion_percentage", ion=key.removesuffix(PERCENT).strip())
    return translator.format_feature(key)


def format_markers(pair: SourceComparison, translator: Translator) -> str:
    """Return the indicators that are higher, and those that are lower, in the first source of `pair`."""
    higher = [_format_indicator(marker.indicator, translator) for marker in pair.markers if marker.higher == pair.first]
    lower = [_format_indicator(marker.indicator, translator) for marker in pair.markers if marker.higher == pair.second]
    clauses = []
    if higher:
        clauses.append(translator("describe.higher", indicators=higher))
    if lower:
        clauses.append(translator("describe.lower", indicators=lower))
    return translator.join_clauses(clauses) or "–"


def add_overview_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    samples = result.samples
    chapter.add_section("describe.overview")
    sentences = [translator("describe.based_on", file=samples.name, count=len(samples))]
    if len(result.sources) > 1:
        sentences.append(translator("describe.from_sources", count=len(result.sources)))
    if samples.has_dates:
        years = samples.dates[~np.isnat(samples.dates)].astype("datetime64[Y]")
        year_range = "–".join(dict.fromkeys([str(years.min()), str(years.max())]))
        sentences.append(translator("describe.dated", count=len(years), span=year_range))
    sentences += [translator.format_finding(note) for note in result.filter_notes]
    chapter.add_text(*sentences, translator("describe.see_notes"))
    chapter.add_text(translator("describe.majority_rule", least=MIN_MAJORITY_SAMPLES))
    return None


def add_statistics_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    chapter.add_section("describe.statistics")
    chapter.add_text(describe_salinity_range(chapter), _describe_statistics_method(chapter))
    for source, summaries in result.statistics.items():
        if not summaries:
            chapter.add_text(translator("describe.no_results", source=chapter.format_source(source)))
            continue
        chapter.add_text(*_describe_source(chapter, source))
        _add_statistics_table(chapter, source, summaries)
    if not result.box_plot_analytes:
        return translator("describe.needs_boxes")
    chapter.add_text(chapter.format_sentence("describe.boxes_show"))
    chapter.add_figure("describe.boxes_figure", "box_plots", result, 16.5)
    return None


def describe_salinity_range(chapter: ChapterBuilder) -> str:
    medians = chapter.result.median_salinities
    if len(medians) < 2:
        return ""
    least_saline, *_, most_saline = sorted(medians, key=lambda source: medians[source])
    return chapter.translator(
        "describe.salinity_extremes",
        saltiest=most_saline,
        high=medians[most_saline],
        freshest=least_saline,
        low=medians[least_saline],
        high_count=chapter.result.statistics[most_saline][ION_SUM].count,
        low_count=chapter.result.statistics[least_saline][ION_SUM].count,
    )


def _describe_statistics_method(chapter: ChapterBuilder) -> str:
    summaries = [
        summary for source_summaries in chapter.result.statistics.values() for summary in source_summaries.values()
    ]
    sentences = [chapter.translator("describe.how_summarised")]
    if any(summary.non_detect_count for summary in summaries):
        sentences.append(chapter.translator("describe.how_undetected"))
    if any(summary.maximum.sign == ">" for summary in summaries):
        sentences.append(chapter.translator("describe.how_above"))
    return chapter.translator.join_sentences(*sentences)


def _describe_source(chapter: ChapterBuilder, source: str) -> list[str]:
    result = chapter.result
    translator = chapter.translator
    summaries = result.statistics[source]
    sample_count = len(result.sources[source])
    if result.samples.has_sites:
        introduction = chapter.format_sentence(
            "describe.source_sites",
            source=chapter.format_source(source),
            count=sample_count,
            sites=result.count_sites(source),
        )
    else:
        introduction = chapter.format_sentence(
            "describe.source_size", source=chapter.format_source(source), count=sample_count
        )
    sentences = [introduction]
    if dominant_ions := result.rank_ions(source):
        cations, anions = (" > ".join(side) for side in dominant_ions)
        sentences.append(translator("describe.leading_ions", cations=cations, anions=anions))
    for key in (ION_SUM, "pH"):
        if key in summaries and summaries[key].count > 1:
            summary = summaries[key]
            low, high = (_make_extreme_cell(extreme, translator).text for extreme in (summary.minimum, summary.maximum))
            if low == high:
                sentences.append(translator(f"describe.range_{key.lower()}_constant", value=low))
            else:
                sentences.append(translator(f"describe.range_{key.lower()}", low=low, high=high, median=summary.median))
    variable_keys = [
        key for key, summary in summaries.items() if summary.count >= MIN_RESULTS_FOR_REMARK and summary.cv > 1
    ]
    if variable_keys:
        sentences.append(translator("describe.high_variation", features=variable_keys))
    rows = result.sources[source]
    if unbalanced := result.samples.names[rows][np.abs(result.ions.balance[rows]) > BALANCE_FAIL_PERCENT].tolist():
        sentences.append(translator("describe.unbalanced", count=len(unbalanced), samples=unbalanced))
    return sentences


def _add_statistics_table(chapter: ChapterBuilder, source: str, summaries: dict[str, SummaryStatistics]) -> None:
    translator = chapter.translator
    columns = list(STATISTICS)
    if not any(summary.non_detect_count for summary in summaries.values()):
        columns.remove("undetected")
    rows: Rows = []
    for key, summary in summaries.items():
        cells = {
            "count": make_count_cell(summary.count),
            "undetected": make_count_cell(summary.non_detect_count),
            "least": _make_extreme_cell(summary.minimum, translator),
            "greatest": _make_extreme_cell(summary.maximum, translator),
            "median": make_number_cell(summary.median),
            "mean": make_number_cell(summary.mean),
            "deviation": make_number_cell(summary.std),
            "variation": make_fixed_cell(summary.cv),
        }
        title = translator.format_feature(key) if key == ION_SUM else translator.format_analyte(key)
        rows.append([title, chapter.result.analytes[key].unit, *(cells[name] for name in columns)])
    header = [
        translator("word.analyte"),
        translator("word.unit"),
        *(translator(f"describe.{name}") for name in columns),
    ]
    chapter.add_table(translator("describe.statistics_table", source=chapter.format_source(source)), header, rows)


def _make_extreme_cell(extreme: Extremum, translator: Translator) -> Cell:
    if math.isnan(extreme.value):
        return Cell(translator("word.not_detected"))
    return Cell(extreme.sign + format_number(extreme.value)) if extreme.sign else make_number_cell(extreme.value)


def add_water_types_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    counts = {source: result.count_water_types(rows) for source, rows in result.sources.items()}
    counts = {source: types for source, types in counts.items() if types}
    if not counts:
        return translator("describe.needs_types")
    chapter.add_section("describe.types")
    sentences = [chapter.format_sentence("describe.types_are")]
    if untyped_count := result.water_types.count(None):
        sentences.append(translator("describe.untyped", count=untyped_count))
    chapter.add_text(*sentences)

    if remarks := describe_water_types(chapter):
        chapter.blocks.append(Bullets(remarks))
    rows: Rows = [
        [
            chapter.format_source(source),
            make_count_cell(types.total()),
            make_count_cell(len(types)),
            chapter.format_most_common(types, MAX_TYPES_PER_SOURCE),
        ]
        for source, types in counts.items()
    ]
    header = ["word.source", "describe.count", "describe.type_count", "describe.commonest_types"]
    chapter.add_table(translator("describe.types_table"), [translator(code) for code in header], rows)
    picture = make_piper_picture(result.samples, None, translator, 13)
    numbered_picture = chapter.numbering.make_figure(picture.caption, picture.draw, picture.width)
    chapter.blocks.append(replace(picture, caption=numbered_picture.caption))
    return None


def describe_water_types(chapter: ChapterBuilder) -> list[str]:
    """Return a sentence for each source that has a dominant water type, and one for those that have none."""
    sentences = []
    mixed_sources = []
    for source, rows in chapter.result.sources.items():
        types = chapter.result.count_water_types(rows)
        if types.total() < MIN_RESULTS_FOR_REMARK:
            continue
        [(name, count)] = types.most_common(1)
        if count > types.total() / 2:
            percentage = format_percent(count / types.total())
            sentences.append(
                chapter.translator(
                    "describe.prevailing", source=chapter.format_source(source), type=name, share=percentage
                )
            )
        else:
            mixed_sources.append(source)
    return list(filter(None, [*sentences, chapter.describe_sources("describe.mixed_types", mixed_sources)]))
