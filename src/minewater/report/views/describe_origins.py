"""The chapter's sections on solute and water origins: Gibbs diagram, ion ratios, saturation indices and isotopes.

Each section function appends to a `ChapterBuilder`. It returns None, or a sentence naming the data that it lacks.
"""

import numpy as np

from minewater.chemistry.origins import METEORIC_INTERCEPT, ROCK_DOMINANCE_TDS, format_ratio_name
from minewater.chemistry.phreeqc_engine import DEFAULT_TEMPERATURE_CELSIUS
from minewater.chemistry.saturation import EQUILIBRIUM_TOLERANCE
from minewater.core.arrays import Floats
from minewater.jobs.describe import MIN_MAJORITY_SAMPLES
from minewater.report.blocks import Bullets, Cell, Rows, make_count_cell, make_fixed_cell, make_percent_cell
from minewater.report.views.describe_chapter import ChapterBuilder

MIN_GIBBS_FRACTION = 0.01  # of the samples, for a field of the Gibbs diagram to be reported
RATIO_TOLERANCE = 1.2  # a ratio within this factor of 1 counts as lying on its 1:1 line
EVAPORATION_SLOPE = 6.5
MIN_R_SQUARED = 0.5
METEORIC_TOLERANCE_PERMIL = 5.0  # of deuterium excess


def add_gibbs_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    fields = result.gibbs_field_counts
    if not fields["placed"]:
        return translator("describe.needs_gibbs")
    low, high = ROCK_DOMINANCE_TDS
    chapter.add_section("describe.gibbs")
    sentences = [chapter.format_sentence("describe.gibbs_fields", count=fields["placed"])]
    for name in ("rock", "salty", "evaporation", "rain", "sodium"):
        fraction = fields[name] / fields["placed"]
        if fraction >= MIN_GIBBS_FRACTION:
            sentences.append(translator(f"describe.gibbs_{name}", share=fraction, low=low, high=high))
    chapter.add_text(*sentences, translator("describe.gibbs_limits"))
    chapter.add_figure("describe.gibbs_figure", "gibbs", result.samples, 16.5)
    return None


def group_sources_by_ratio(chapter: ChapterBuilder, mineral: str) -> dict[str, list[str]]:
    """Return the sources whose ion ratio for `mineral` is mostly "above", "near" or "below" 1."""
    values = chapter.result.ratios[mineral]
    masks = {
        "above": values > RATIO_TOLERANCE,
        "near": (values <= RATIO_TOLERANCE) & (values >= 1 / RATIO_TOLERANCE),
        "below": values < 1 / RATIO_TOLERANCE,
    }
    return {side: chapter.result.find_majority_sources(values, mask) for side, mask in masks.items()}


def add_ratios_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    if np.isnan(result.detected_ions.meq).any(1).all():
        return translator("describe.needs_ratios")
    chapter.add_section("describe.ratios")
    chapter.add_text(chapter.format_sentence("describe.ratios_are"))
    remarks = []
    for mineral in result.ratios:
        sentences = [
            chapter.describe_sources(f"describe.{mineral}_{side}", sources)
            for side, sources in group_sources_by_ratio(chapter, mineral).items()
        ]
        if any(sentences):
            remarks.append(translator.join_sentences(*sentences))
    chapter.blocks.append(Bullets(remarks))
    cai1, cai2 = result.chloro_alkaline
    columns = {format_ratio_name(mineral): values for mineral, values in result.ratios.items()}
    _add_medians_table(chapter, "describe.ratios_table", columns | {"CAI-1": cai1, "CAI-2": cai2})
    chapter.add_figure("describe.ratios_figure", "ion_ratios", result, 16.5)

    negative_sources = result.find_majority_sources(cai1, cai1 < 0)
    positive_sources = result.find_majority_sources(cai1, cai1 > 0)
    eligible_sources = [
        source for source, indices in result.group_by_source(cai1).items() if len(indices) >= MIN_MAJORITY_SAMPLES
    ]
    mixed_sources = [source for source in eligible_sources if source not in negative_sources + positive_sources]
    chapter.add_text(
        chapter.format_sentence("describe.indices_are"),
        chapter.describe_sources("describe.indices_negative", negative_sources),
        chapter.describe_sources("describe.indices_positive", positive_sources),
        chapter.describe_sources("describe.indices_mixed", mixed_sources),
        translator("describe.exchange_limits"),
    )
    chapter.add_figure("describe.indices_figure", "chloro_alkaline", result, 13.5)
    return None


def add_saturation_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    saturation_result = result.saturation
    if not saturation_result.minerals:
        return translator("describe.needs_saturation")
    chapter.add_section("describe.saturation")
    sentences = [chapter.format_sentence("describe.saturation_is", band=EQUILIBRIUM_TOLERANCE)]
    if assumed_count := int(saturation_result.temperature_assumed.sum()):
        sentences.append(
            translator("describe.temperature_assumed", count=assumed_count, degrees=DEFAULT_TEMPERATURE_CELSIUS)
        )
    if missing_ph_count := int(saturation_result.ph_missing.sum()):
        sentences.append(translator("describe.without_ph", count=missing_ph_count))
    if "calcite" in saturation_result.minerals:
        sentences.append(translator("describe.degassing"))
    chapter.add_text(*sentences)

    remarks = []
    rows: Rows = []
    for mineral in saturation_result.minerals:
        values = saturation_result.indices[mineral]
        name = translator(f"describe.{mineral}")
        states = {
            "under": values < -EQUILIBRIUM_TOLERANCE,
            "near": np.abs(values) <= EQUILIBRIUM_TOLERANCE,
            "over": values > EQUILIBRIUM_TOLERANCE,
        }
        sentences = [
            chapter.describe_sources(
                f"describe.mostly_{state}", result.find_majority_sources(values, mask), mineral=name
            )
            for state, mask in states.items()
        ]
        if any(sentences):
            remarks.append(translator.join_sentences(*sentences))
        for source, indices in result.group_by_source(values).items():
            statistics = [make_fixed_cell(value) for value in (indices.min(), indices.max(), float(np.median(indices)))]
            fractions = [
                make_percent_cell(mask[result.sources[source]].sum() / len(indices)) for mask in states.values()
            ]
            rows.append([name, chapter.format_source(source), make_count_cell(len(indices)), *statistics, *fractions])
    chapter.blocks.append(Bullets(remarks))
    titles = [
        translator(f"describe.{name}") for name in ("count", "least", "greatest", "median", "under", "near", "over")
    ]
    header = [translator("describe.mineral"), translator("word.source"), *titles]
    chapter.add_table(translator("describe.saturation_table"), header, rows)
    chapter.add_figure("describe.saturation_figure", "saturation", result, 15.5)
    return None


def add_isotopes_section(chapter: ChapterBuilder) -> str | None:
    result = chapter.result
    translator = chapter.translator
    oxygen, hydrogen = result.isotopes
    if np.isnan(oxygen).all():
        return translator("describe.needs_isotopes")
    chapter.add_section("describe.isotopes")
    sentences = [chapter.format_sentence("describe.isotopes_are", count=int((~np.isnan(oxygen)).sum()))]
    if line := result.isotope_line:
        sign = "−" if line.intercept < 0 else "+"
        equation = f"δ²H = {line.slope:.2f} δ¹⁸O {sign} {abs(line.intercept):.1f}"
        sentences.append(translator("describe.isotope_line", equation=equation, fit=line.r_squared))
        if 0 < line.slope < EVAPORATION_SLOPE and line.r_squared >= MIN_R_SQUARED:
            sentences.append(translator("describe.isotope_slope"))
    offset = result.deuterium_excess - METEORIC_INTERCEPT
    masks = {
        "near": np.abs(offset) <= METEORIC_TOLERANCE_PERMIL,
        "below": offset < -METEORIC_TOLERANCE_PERMIL,
        "above": offset > METEORIC_TOLERANCE_PERMIL,
    }
    for side, mask in masks.items():
        sentences.append(
            chapter.describe_sources(
                f"describe.meteoric_{side}", result.find_majority_sources(offset, mask), band=METEORIC_TOLERANCE_PERMIL
            )
        )
    chapter.add_text(*sentences, translator("describe.local_line"))
    columns = {"δ¹⁸O": oxygen, "δ²H": hydrogen, translator("describe.deuterium_excess"): result.deuterium_excess}
    _add_medians_table(chapter, "describe.isotopes_table", columns)
    chapter.add_figure("describe.isotopes_figure", "isotopes", result, 14)
    return None


def _add_medians_table(chapter: ChapterBuilder, title_code: str, columns: dict[str, Floats]) -> None:
    valid_values = [chapter.result.group_by_source(values) for values in columns.values()]
    rows: Rows = []
    for source in chapter.result.sources:
        medians = [
            make_fixed_cell(float(np.median(by_source[source]))) if source in by_source else Cell("–")
            for by_source in valid_values
        ]
        rows.append([chapter.format_source(source), *medians])
    # The space lets a long heading wrap at its slash.
    header = [heading.replace("/", "/ ") for heading in columns]
    chapter.add_table(chapter.translator(title_code), [chapter.translator("word.source"), *header], rows)
