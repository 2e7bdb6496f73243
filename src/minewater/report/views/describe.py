"""View of a hydrochemical description: the chapter, its JSON records and its sheets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from minewater.chemistry.origins import format_ratio_name
from minewater.chemistry.phreeqc_engine import DEFAULT_TEMPERATURE_CELSIUS
from minewater.chemistry.statistics import SummaryStatistics
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Finding, Translator, load_catalogue, make_finding, with_untruncated_lists
from minewater.identification.description import format_year_range
from minewater.jobs.describe import Description
from minewater.report.blocks import Block, Bullets, Heading, Sheet, View, to_finite, to_nullable_list
from minewater.report.documents import to_file_stem
from minewater.report.views.describe_chapter import (
    ChapterBuilder,
    add_clusters_section,
    add_correlations_section,
    add_overview_section,
    add_separability_section,
    add_statistics_section,
    add_water_types_section,
    format_markers,
)
from minewater.report.views.describe_conclusion import add_conclusion_section
from minewater.report.views.describe_origins import (
    add_gibbs_section,
    add_isotopes_section,
    add_ratios_section,
    add_saturation_section,
)
from minewater.report.views.describe_years import add_years_section

Record = dict[str, Any]
DECIMALS = 4
MAX_MINE_NAME_LENGTH = 40  # characters in a file name
# Each function appends its section, or returns a sentence naming the data that it lacks.
SECTION_BUILDERS = (
    add_overview_section,
    add_statistics_section,
    add_water_types_section,
    add_gibbs_section,
    add_ratios_section,
    add_saturation_section,
    add_isotopes_section,
    add_correlations_section,
    add_clusters_section,
    add_separability_section,
    add_years_section,
    add_conclusion_section,
)


def _iter_sample_records(result: Description) -> Iterator[Record]:
    """Yield a JSON record for each sample, omitting values that cannot be calculated."""
    labels = _build_label_columns(result)
    ratios = _collect_ratios(result)
    for row in range(len(result.samples)):
        record = {key: column[row] for key, column in labels.items()}
        record["ratios"] = _select_finite_values(ratios, row)
        record["saturation"] = _select_finite_values(result.saturation.indices, row)
        record["temperature_assumed"] = bool(result.saturation.temperature_assumed[row])
        yield record | _select_finite_values({"deuterium_excess": result.deuterium_excess}, row)


def _summarize_description(result: Description) -> Record:
    sources = [
        {
            "source": source or None,
            "count": len(rows),
            "water_types": dict(result.count_water_types(rows).most_common()),
            "statistics": {
                key: _build_statistics_record(result, key, analyte_summary)
                for key, analyte_summary in result.statistics[source].items()
            },
        }
        for source, rows in result.sources.items()
    ]
    return {
        "sources": sources,
        "correlations": result.correlations,
        "comparisons": result.comparisons,
        "isotope_line": result.isotope_line,
        "mine": result.mine,
        "periods": _list_period_records(result),
        "period_comparisons": result.period_comparisons,
    }


def _list_period_records(result: Description) -> list[Record]:
    return [
        {
            "source": source or None,
            "first_year": first_year,
            "last_year": last_year,
            "indicator": key,
            **_build_statistics_record(result, key, summary),
        }
        for key in result.ranked_analytes
        for source, summaries in result.summarize_periods(key).items()
        for (first_year, last_year), summary in summaries.items()
    ]


def _build_statistics_sheet(result: Description, translator: Translator) -> Sheet:
    records = [
        {"source": source or None, "indicator": key, **_build_statistics_record(result, key, analyte_summary)}
        for source, summaries in result.statistics.items()
        for key, analyte_summary in summaries.items()
    ]
    columns = _transpose_records(records)
    localized = columns | {"indicator": [translator.format_feature(key) for key in columns["indicator"]]}
    return _build_sheet("describe.statistics", columns, localized, translator)


def _build_extra_sheets(result: Description, translator: Translator) -> list[Sheet]:
    samples = _build_label_columns(result)
    numbers = _collect_ratios(result) | {
        f"saturation_{name}": indices for name, indices in result.saturation.indices.items()
    }
    numbers["deuterium_excess"] = result.deuterium_excess
    samples |= {key: to_nullable_list(values, DECIMALS) for key, values in numbers.items()}
    samples["assumed"] = result.saturation.temperature_assumed.tolist()
    types = [
        {"source": source or None, "water_type": water_type, "count": sample_count}
        for source, rows in result.sources.items()
        for water_type, sample_count in result.count_water_types(rows).most_common()
    ]
    correlations = [
        {
            "indicator": translator.format_feature(pair.first),
            "other": translator.format_feature(pair.second),
            "count": pair.count,
            "coefficient": pair.coefficient,
            "p_value": pair.p_value,
        }
        for pair in result.correlations
    ]
    comparisons = [
        asdict(pair)
        | {
            "likeness": translator(f"describe.{pair.likeness}"),
            "separation": to_finite(pair.separation),
            "markers": format_markers(pair, translator),
        }
        for pair in result.comparisons
    ]
    periods = [
        record | {"indicator": translator.format_feature(record["indicator"])}
        for record in _list_period_records(result)
    ]
    tables = {
        "word.samples": samples,
        "describe.types": _transpose_records(types),
        "describe.correlations": _transpose_records(correlations),
        "describe.comparisons": _transpose_records(comparisons),
        "describe.periods": _transpose_records(periods),
    }
    return [_build_sheet(code, columns, columns, translator) for code, columns in tables.items() if columns]


def _build_label_columns(result: Description) -> dict[str, list[Any]]:
    samples = result.samples
    clusters: list[int | None] = [None] * len(samples)
    if result.cluster_tree:
        for row, cluster in zip(result.cluster_tree.rows.tolist(), result.cluster_tree.clusters.tolist(), strict=True):
            clusters[row] = cluster
    return {
        "sample": samples.ids.tolist(),
        "source": [source or None for source in samples.sources.tolist()],
        "site": [site or None for site in samples.sites.tolist()],
        "date": samples.date_texts(),
        "water_type": result.water_types,
        "cluster": clusters,
    }


def _collect_ratios(result: Description) -> dict[str, Floats]:
    cai1, cai2 = result.chloro_alkaline
    ratios = {format_ratio_name(mineral): values for mineral, values in result.ratios.items()}
    return ratios | {"CAI-1": cai1, "CAI-2": cai2}


def _select_finite_values(columns: dict[str, Floats], row: int) -> Record:
    return {
        key: round(float(values[row]), DECIMALS)
        for key, values in columns.items()
        if to_finite(values[row]) is not None
    }


def _build_statistics_record(result: Description, key: str, summary: SummaryStatistics) -> Record:
    return {
        "unit": result.analytes[key].unit,
        "count": summary.count,
        "undetected": summary.non_detect_count,
        "least_sign": summary.minimum.sign or None,
        "least": to_finite(summary.minimum.value),
        "greatest_sign": summary.maximum.sign or None,
        "greatest": to_finite(summary.maximum.value),
        "median": to_finite(summary.median),
        "mean": to_finite(summary.mean),
        "deviation": to_finite(summary.std),
        "variation": to_finite(summary.cv),
    }


def _transpose_records(records: Sequence[Record]) -> dict[str, list[Any]]:
    return {key: [record[key] for record in records] for key in records[0]} if records else {}


def _build_sheet(
    code: str, columns: dict[str, list[Any]], localized: dict[str, list[Any]], translator: Translator
) -> Sheet:
    def translate_key(key: str) -> str:
        if key == "unit":
            return translator("word.unit")
        return translator(f"describe.{key}") if key in load_catalogue("describe") else key

    return Sheet(
        translator(code),
        len(next(iter(columns.values()))),
        lambda rows: {key: cells[rows] for key, cells in columns.items()},
        lambda rows: {translate_key(key): cells[rows] for key, cells in localized.items()},
    )


def _format_title(result: Description, translator: Translator) -> str:
    title = translator("describe.title_of_mine", mine=result.mine) if result.mine else translator("describe.title")
    return (
        translator("describe.title_of_years", title=title, span=format_year_range(result.years))
        if result.years
        else title
    )


def build_chapter_stem(result: Description, translator: Translator) -> str:
    """Return the file name without suffix: the selected mine, the chapter's name and the selected years."""
    years = format_year_range(result.years).replace("–", "-") if result.years else ""
    parts = ((result.mine or "")[:MAX_MINE_NAME_LENGTH], translator("describe.title"), years)
    return to_file_stem("_".join(filter(None, parts)))


def build_describe_view(result: Description, translator: Translator) -> View:
    def build_blocks() -> list[Block]:
        chapter = ChapterBuilder(result, translator)
        requirements = [add_section(chapter) for add_section in SECTION_BUILDERS]
        if unmet := [requirement for requirement in requirements if requirement]:
            chapter.blocks += [Heading(translator("describe.left_out")), Bullets(unmet)]
        return chapter.blocks

    return View(
        _format_title(result, translator),
        build_blocks,
        [*result.filter_notes, *map(with_untruncated_lists, result.notes), *_build_saturation_notes(result)],
        [_build_statistics_sheet(result, translator)],
        lambda: _iter_sample_records(result),
        lambda: _summarize_description(result),
        lambda: _build_extra_sheets(result, translator),
    )


def _build_saturation_notes(result: Description) -> list[Finding]:
    saturation = result.saturation
    caveats = {
        "describe.phreeqc_failed": saturation.failed,
        "describe.carbon_from_ions": saturation.carbon_from_ions,
        "describe.brines": saturation.is_brine,
        "describe.temperature_assumed": saturation.temperature_assumed,
        "describe.without_ph": saturation.ph_missing,
    }
    notes = []
    for code, mask in caveats.items():
        if np.any(mask):
            names = result.samples.names[mask].tolist()
            notes.append(make_finding(code, count=len(names), samples=names, degrees=DEFAULT_TEMPERATURE_CELSIUS))
    return notes
