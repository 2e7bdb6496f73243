"""Water categories, scaling and corrosion indices, and irrigation ratings, as blocks."""

from collections.abc import Iterable
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from minewater.chemistry.phreeqc_engine import DEFAULT_TEMPERATURE_CELSIUS
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.grade import Grading
from minewater.quality.categories import CLEAN, OPTIONAL_POLLUTANTS, REQUIRED_POLLUTANTS, get_category_limits
from minewater.report.blocks import Block, Cell, Heading, Picture, Rows, Table, Text, make_count_cell, make_fixed_cell
from minewater.reuse.irrigation import (
    MODERATE,
    NO_RESTRICTION,
    NORMAL_PH_RANGE,
    RESTRICTION_NAMES,
    RESTRICTION_SCALES,
    SEVERE,
    TDS_SCALE,
    USSL_CLASS_NAMES,
    WILCOX_CLASS_NAMES,
    RestrictionScale,
)
from minewater.reuse.tendencies import TENDENCY_SCALES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
DIAGRAM_WIDTH_CM = 13
_RESTRICTION_STYLES = ("", "", "warn", "bad")  # indexed by rating


def format_category_criterion(category: str, keys: Iterable[str], translator: Translator) -> str:
    """Return the thresholds of `category` for the analytes `keys`, such as "SS > 50 mg/L"."""
    criteria = []
    for key in keys:
        limit = get_category_limits()[category][key]
        bound = f"< {limit.low:g}" if limit.high == inf else f"> {limit.high:g}"
        criteria.append(f"{translator.format_analyte(key)} {bound} {translator.format_unit(key)}".strip())
    return translator.join_items(criteria)


def format_categories(result: Grading, row: int, translator: Translator) -> str:
    """Return the sentences on the categories of sample `row`, with their thresholds."""
    categories = result.categories

    def format_category(category: str, keys: Iterable[str]) -> str:
        criterion = format_category_criterion(category, keys, translator)
        return translator("category.with_criterion", name=translator(f"category.{category}"), criterion=criterion)

    if categories.members[CLEAN][row]:
        excluded = [
            format_category_criterion(category, _list_required_keys(category), translator)
            for category in get_category_limits()
        ]
        return translator("category.is_clean", criteria=excluded)
    names = [
        format_category(category, [key for key, mask in masks.items() if mask[row]])
        for category, masks in categories.exceeding.items()
        if categories.members[category][row]
    ]
    undetermined = [
        format_category(category, [key for key, mask in masks.items() if mask[row]])
        for category, masks in categories.unproven.items()
        if categories.undetermined[category][row]
    ]
    return translator.join_sentences(
        translator("category.members", names=names) if names else translator("category.unknown"),
        translator("category.not_excluded", names=undetermined) if undetermined else "",
    )


def _list_required_keys(category: str) -> list[str]:
    return [key for key in get_category_limits()[category] if key not in OPTIONAL_POLLUTANTS]


def build_sample_reuse_blocks(result: Grading, row: int, translator: Translator) -> list[Block]:
    """Return the scaling and corrosion indices of sample `row` and its irrigation ratings, where it has them."""
    blocks: list[Block] = []
    rows: Rows = [
        [
            translator.format_analyte(key),
            make_fixed_cell(tendencies.values[row]),
            translator(f"reuse_index.{TENDENCY_SCALES[key].names[tendencies.codes[row]]}"),
            _format_tendency_scale(key, translator),
        ]
        for key, tendencies in result.tendencies.items()
        if tendencies.codes[row] >= 0
    ]
    if rows:
        header = ("reuse_index.title", "word.result", "reuse_index.tendency", "reuse_index.scale")
        blocks += [Table(list(map(translator, header)), rows), *_build_ideal_index_note(result, row, translator)]
    if text := _format_irrigation(result, row, translator):
        blocks.append(Text(text))
    return blocks


def _format_tendency_scale(key: str, translator: Translator) -> str:
    scale = TENDENCY_SCALES[key]
    below, _, above = (translator(f"reuse_index.{name}") for name in scale.names)
    return translator("reuse_index.bands", low=f"{scale.low:g}", below=below, high=f"{scale.high:g}", above=above)


def _build_ideal_index_note(result: Grading, row: int, translator: Translator) -> list[Block]:
    values = {key: column[row] for key, column in result.index_values.items() if not np.isnan(column[row])}
    if "langelier" not in values:
        return []
    ideal = {key: make_fixed_cell(values[key]).text for key in ("langelier", "ryznar")}
    text = translator(
        "reuse_index.corrected" if "langelier_corrected" in values else "reuse_index.uncorrected", **ideal
    )
    assumption = _format_assumed_temperature(result, slice(row, row + 1), translator)
    return [Text(translator.join_sentences(text, assumption), "aside")]


def _format_assumed_temperature(result: Grading, rows: slice, translator: Translator) -> str:
    has_index = ~np.isnan(result.index_values["langelier"][rows])
    if not (has_index & ~np.isfinite(result.grades.amounts.get_interval("temperature", rows).high)).any():
        return ""
    return translator("reuse_index.temperature_assumed", temperature=DEFAULT_TEMPERATURE_CELSIUS)


def _format_irrigation(result: Grading, row: int, translator: Translator) -> str:
    ratings = result.irrigation
    problems_by_range: dict[tuple[int, int], list[str]] = {}
    sentences = []
    for problem, restriction in ratings.restrictions.items():
        if problem == "ph":
            if restriction.best[row] == MODERATE:
                sentences.append(translator("irrigation.abnormal_ph", range=_format_range(*NORMAL_PH_RANGE)))
        elif restriction.best[row]:
            rating_range = int(restriction.best[row]), int(restriction.worst[row])
            problems_by_range.setdefault(rating_range, []).append(translator(f"irrigation.{problem}"))
    clauses = [
        translator("irrigation.rating_of", rating=_format_rating_range(*rating_range, translator), problems=problems)
        for rating_range, problems in sorted(problems_by_range.items(), reverse=True)
    ]
    if clauses:
        sentences.insert(0, translator("irrigation.restrictions", clauses=translator.join_clauses(clauses)))
    if ratings.ussl[row]:
        sentences.append(
            translator(
                "irrigation.classes_estimated" if ratings.is_estimated[row] else "irrigation.classes",
                sar=float(ratings.sar[row]),
                ussl=USSL_CLASS_NAMES[ratings.ussl[row]],
                wilcox=translator(f"irrigation.wilcox_{WILCOX_CLASS_NAMES[ratings.wilcox[row]]}"),
            )
        )
    return translator.join_sentences(*sentences)


def _format_rating_range(best: int, worst: int, translator: Translator) -> str:
    low, high = (translator(f"irrigation.{RESTRICTION_NAMES[rating]}") for rating in (best, worst))
    return low if best == worst else translator("irrigation.either", low=low, high=high)


def _format_range(low: float, high: float) -> str:
    return f"{low:g}–{high:g}"


def build_category_blocks(result: Grading, translator: Translator) -> list[Block]:
    """Return the number of samples in each category, with its thresholds."""
    categories = result.categories
    rows: Rows = []
    for category, members in categories.members.items():
        if category == CLEAN:
            criterion = translator("category.clean_criterion", analytes=["pH", "SS", "TDS", *REQUIRED_POLLUTANTS])
        else:
            criterion = format_category_criterion(category, _list_required_keys(category), translator)
        if category == "special_pollutant":
            criterion = translator("category.or_other_pollutants", criterion=criterion)
        undetermined_count = make_count_cell(int(categories.undetermined[category].sum()))
        rows.append(
            [translator(f"category.{category}"), criterion, make_count_cell(int(members.sum())), undetermined_count]
        )
    header = ("category.name", "category.criterion", "word.samples", "grade.undecided_count")
    return [Heading(translator("category.title"), 3), Table(list(map(translator, header)), rows)]


def build_reuse_summary_blocks(result: Grading, translator: Translator) -> list[Block]:
    """Return the distribution of each index and irrigation rating, and the irrigation diagrams."""
    return [
        *_build_index_summary(result, translator),
        *_build_irrigation_summary(result, translator),
        *build_irrigation_pictures(result, translator),
    ]


def _build_index_summary(result: Grading, translator: Translator) -> list[Block]:
    rows: Rows = []
    for key, tendencies in result.tendencies.items():
        counts = np.bincount(tendencies.codes[tendencies.codes >= 0], minlength=3).tolist()
        distribution = [
            translator("reuse_index.count", name=translator(f"reuse_index.{name}"), count=count)
            for name, count in zip(TENDENCY_SCALES[key].names, counts, strict=True)
            if count
        ]
        rows.append(
            [
                translator.format_analyte(key),
                _format_extremes(tendencies.values),
                translator.join_clauses(distribution),
                _format_tendency_scale(key, translator),
            ]
        )
    header = ("word.indicator", "reuse_index.range", "reuse_index.distribution", "reuse_index.scale")
    if not rows:
        return []
    blocks: list[Block] = [Heading(translator("reuse_index.title"), 3), Table(list(map(translator, header)), rows)]
    if "langelier" in result.index_values:
        assumption = _format_assumed_temperature(result, slice(None), translator)
        blocks.append(
            Text(translator.join_sentences(translator("reuse_index.corrected_if_known"), assumption), "aside")
        )
    return blocks


def _format_extremes(values: Floats) -> str:
    return " ~ ".join(dict.fromkeys(make_fixed_cell(value).text for value in (np.nanmin(values), np.nanmax(values))))


def _build_irrigation_summary(result: Grading, translator: Translator) -> list[Block]:
    rows: Rows = []
    for problem, restriction in result.irrigation.restrictions.items():
        is_certain = restriction.best == restriction.worst
        counts = np.bincount(restriction.best[is_certain], minlength=len(RESTRICTION_NAMES))
        cells: list[Cell] = [
            make_count_cell(counts[rating], _RESTRICTION_STYLES[rating])
            for rating in (NO_RESTRICTION, MODERATE, SEVERE)
        ]
        undecided_count = make_count_cell(len(is_certain) - int(counts[NO_RESTRICTION:].sum()))
        rows.append([translator(f"irrigation.{problem}"), _format_scale(problem, translator), *cells, undecided_count])
    header = [
        *map(translator, ("irrigation.problem", "irrigation.moderate_range")),
        *(translator(f"irrigation.{name}_header") for name in RESTRICTION_NAMES[NO_RESTRICTION:]),
        translator("grade.undecided_count"),
    ]
    if not rows:
        return []
    return [
        Heading(translator("irrigation.title"), 3),
        Table(header, rows),
        Text(translator("irrigation.source"), "aside"),
    ]


def _format_scale(problem: str, translator: Translator) -> str:
    """Return the range of results that restricts use slightly to moderately."""

    def format_bounds(scale: RestrictionScale) -> str:
        bounds = _format_range(scale.moderate, scale.severe)
        bounds = f"≥{format_number(scale.moderate)}" if scale.severe == inf else bounds
        return f"{translator.format_analyte(scale.key)} {bounds} {scale.unit}".strip()

    if problem == "infiltration":
        return translator("irrigation.infiltration_scale")
    if problem == "ph":
        return translator("irrigation.ph_scale", range=_format_range(*NORMAL_PH_RANGE))
    scales = [RESTRICTION_SCALES[problem], *([TDS_SCALE] if problem == "salinity" else [])]
    return translator.join_clauses(map(format_bounds, scales))


def build_irrigation_pictures(result: Grading, translator: Translator) -> list[Block]:
    """Return the USSL and Wilcox diagrams, or [] if no sample can be plotted."""

    def draw_diagram(name: str) -> Axes:
        from minewater.report.figures import irrigation

        axes: Axes = getattr(irrigation, name)(result, lang=translator.language)
        return axes

    if not result.irrigation.ussl.any():
        return []
    return [
        Picture(lambda: draw_diagram("ussl"), translator("irrigation.ussl_figure"), DIAGRAM_WIDTH_CM),
        Picture(lambda: draw_diagram("wilcox"), translator("irrigation.wilcox_figure"), DIAGRAM_WIDTH_CM),
    ]
