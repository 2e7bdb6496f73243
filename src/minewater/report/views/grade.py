"""View of a water-quality grading: the class summary, the sample table, and each sample's indicators and indices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, isnan

import numpy as np

from minewater.core.arrays import Mask
from minewater.core.diagnostics import Translator, format_number
from minewater.jobs.grade import Grading
from minewater.quality.grading import BACTERIA, CLASS_I, get_class_three_limit, load_class_limits
from minewater.report.blocks import (
    Block,
    Cell,
    Heading,
    Rows,
    Table,
    Text,
    View,
    build_truncation_note,
    make_class_cell,
    make_count_cell,
    make_fixed_cell,
    make_number_cell,
    make_percent_cell,
)
from minewater.report.views.grade_data import (
    build_classes_sheet,
    iter_grade_records,
    summarize_grades,
    summarize_standards,
)
from minewater.report.views.grade_limits import (
    build_failed_use_blocks,
    build_sample_use_blocks,
    build_use_summary_blocks,
    format_indicator_name,
    make_indicator_cell,
)
from minewater.report.views.grade_permits import (
    build_breach_blocks,
    build_label_table,
    build_permit_sheets,
    make_outcome_cell,
    summarize_permits,
)
from minewater.report.views.grade_reuse import (
    build_category_blocks,
    build_irrigation_pictures,
    build_reuse_summary_blocks,
    build_sample_reuse_blocks,
    format_categories,
)
from minewater.report.views.grade_trends import build_trend_blocks, build_trend_sheets, summarize_trends

MARGINAL_MULTIPLE = 1.1  # a multiple of the limit below this is printed with three significant digits
MAX_DETAILED_SAMPLES = 5
MAX_ROWS = 25
MAX_EXCEEDANCES = 10


def format_governing_indicators(
    result: Grading, row: int, multiples: Mapping[str, float], translator: Translator
) -> list[str]:
    """Return the labels of the governing indicators: pH first, then by descending multiple.

    `multiples` maps each governing indicator to its value divided by its class III limit.
    """
    names = []
    for key in sorted(multiples, key=lambda key: -inf if isnan(multiples[key]) else -multiples[key]):
        is_calculated = result.grades.indicators[key].calculated[row]
        if multiples[key] > 1:
            multiple = format_number(multiples[key], 3 if multiples[key] < MARGINAL_MULTIPLE else 2)
            code = "grade.multiple_calculated" if is_calculated else "grade.multiple"
            names.append(translator(code, analyte=key, multiple=multiple))
        else:
            names.append(format_indicator_name(key, is_calculated, translator))
    return names


def _get_limit_multiple(result: Grading, key: str, row: int) -> float:
    return float(result.compute_multiples(key, slice(row, row + 1))[0])


def format_class(result: Grading, row: int, translator: Translator) -> str:
    """Return the sentences on the class of sample `row`: its governing indicators, and the causes of a class range."""
    grades = result.grades
    best = grades.best[row]
    headings = [heading for heading, mask in result.unrecognized_columns.items() if mask[row]]
    if not best:
        return translator.join_sentences(translator("grade.no_class"), format_unread_columns(headings, translator))
    name = translator.format_class(best, grades.worst[row])
    counts = {"count": int(grades.measured_counts[row]), "total": len(load_class_limits())}
    sentences = [translator("grade.class", grade=name, **counts)]
    if calculated_keys := [key for key, indicator in grades.indicators.items() if indicator.calculated[row]]:
        sentences.append(translator("grade.also_calculated", analytes=calculated_keys))
    if best > CLASS_I:
        multiples = {key: _get_limit_multiple(result, key, row) for key, mask in result.governing.items() if mask[row]}
        sentences.append(
            translator("grade.governed", names=format_governing_indicators(result, row, multiples, translator))
        )
    if causes := [translator(f"grade.{cause}", analyte=key) for key, cause in grades.get_range_causes(row).items()]:
        sentences.append(translator("grade.range", causes=causes))
    return translator.join_sentences(*sentences, format_unread_columns(headings, translator))


def format_unread_columns(headings: Sequence[str], translator: Translator) -> str:
    """Return the warning that a class omits the unparsed columns `headings`, or "" if there are none."""
    return translator("grade.unread_columns", headings=list(headings)) if headings else ""


def build_detail_blocks(
    result: Grading, row: int, translator: Translator, min_class: int = int(CLASS_I), includes_reuse: bool = True
) -> list[Block]:
    """Return the indicators, indices and uses of sample `row`, omitting indicators with a class below `min_class`.

    `includes_reuse` adds its categories, its scaling indices and its irrigation ratings. Without it, an abridged list
    of indicators is followed only by the names of the uses that the sample fails.
    """
    indicators = result.grades.indicators
    keys = [key for key, indicator in indicators.items() if indicator.worst[row] >= min_class]
    keys.sort(key=lambda key: (-indicators[key].best[row], -indicators[key].worst[row]))
    blocks: list[Block] = []
    if keys:
        header = ("word.indicator", "word.result", "word.unit", "grade.limit", "grade.times", "word.class")
        blocks.append(
            Table(list(map(translator, header)), [_build_indicator_row(result, key, row, translator) for key in keys])
        )
    if result.grades.best[row]:
        blocks.append(
            Text(
                translator.join_sentences(
                    _format_class_use(result, row, translator), _format_indices(result, row, translator)
                )
            )
        )
    if not includes_reuse:
        build_use_blocks = build_sample_use_blocks if min_class == CLASS_I else build_failed_use_blocks
        return [*blocks, *build_use_blocks(result, row, translator)]
    return [
        *blocks,
        Text(format_categories(result, row, translator)),
        *build_sample_use_blocks(result, row, translator),
        *build_sample_reuse_blocks(result, row, translator),
        *(build_irrigation_pictures(result, translator) if len(result.samples) == 1 else []),
    ]


def _build_indicator_row(result: Grading, key: str, row: int, translator: Translator) -> list[Cell | str]:
    indicator = result.grades.indicators[key]
    is_calculated = indicator.calculated[row]
    multiple = _get_limit_multiple(result, key, row)
    return [
        format_indicator_name(key, is_calculated, translator),
        make_indicator_cell(result, key, row, translator),
        translator.format_unit(key),
        _make_limit_cell(key, translator),
        make_fixed_cell(multiple) if multiple > 1 else "",
        make_class_cell(translator, indicator.best[row], indicator.worst[row]),
    ]


def _make_limit_cell(key: str, translator: Translator) -> Cell:
    limit = get_class_three_limit(key)
    if key == "pH":
        return Cell(f"{limit.low:g}–{limit.high:g}")
    if limit.high == 0:
        return Cell(translator("word.absent"))
    return make_number_cell(limit.high, 6)


def _format_class_use(result: Grading, row: int, translator: Translator) -> str:
    grades = result.grades
    use_class = grades.get_use_class(row)
    if use_class is None:
        return translator("grade.use_undecided")
    if grades.best[row] < use_class:
        return translator("grade.use_at_worst", grade=translator.format_class(use_class))
    return translator(f"grade.use{use_class}")


def _format_score_range(low: float, high: float) -> str:
    return "–".join(dict.fromkeys([f"{low:.2f}", f"{high:.2f}"]))


def _make_score_cell(result: Grading, row: int) -> Cell:
    """Return the score range, rounded down so that it never falls in the band of a better class."""
    scores = np.array([result.grades.score_low[row], result.grades.score_high[row]])
    low, high = np.floor(100 * scores + 1e-9) / 100
    return Cell(_format_score_range(low, high)) if low < high else make_fixed_cell(low)


def _format_indices(result: Grading, row: int, translator: Translator) -> str:
    grades = result.grades
    f_text = "–"
    if not np.isnan(grades.f_score[row]):
        f_text = _format_score_range(grades.f_score_low[row], grades.f_score[row])
        if (f_grade := grades.get_f_grade(row)) is not None:
            f_text = translator("grade.f_graded", score=f_text, name=translator(f"grade.f{f_grade}"))
        if any(grades.indicators[key].best[row] for key in BACTERIA if key in grades.indicators):
            f_text = translator("grade.f_without_bacteria", score=f_text)
    return translator(
        "grade.indices",
        score=_make_score_cell(result, row).text,
        f=f_text,
        nemerow=make_fixed_cell(grades.nemerow[row]).text,
    )


def build_samples_table(result: Grading, rows: Sequence[int], translator: Translator) -> Table:
    """Return a table of `rows` in that order: sample labels, class, score, and the outcome under each permit."""
    grades = result.grades
    labels = build_label_table(result.samples, rows, translator)
    multiples = {key: result.compute_multiples(key) for key, mask in result.governing.items() if mask.any()}
    table: Rows = []
    for row, label in zip(rows, labels.rows, strict=True):
        governing = {key: float(multiples[key][row]) for key in multiples if result.governing[key][row]}
        names = format_governing_indicators(result, row, governing, translator) if grades.worst[row] > CLASS_I else []
        cells: list[Cell | str] = [
            make_class_cell(translator, grades.best[row], grades.worst[row]),
            translator.join_items(names, 3),
            make_count_cell(grades.measured_counts[row]),
            _make_score_cell(result, row),
        ]
        if result.unrecognized_columns:
            headings = [heading for heading, mask in result.unrecognized_columns.items() if mask[row]]
            cells.append(Cell(translator.join_items(headings, 3), style="warn" if headings else ""))
        outcomes = [make_outcome_cell(permit, row, translator) for permit in result.permits]
        table.append([*label, *cells, *outcomes])
    header = [translator(code) for code in ("word.class", "grade.governing", "grade.measured", "grade.score")]
    if result.unrecognized_columns:
        header.append(translator("column.unread_columns"))
    titles = [translator.select_translation(permit.screening.level.title) for permit in result.permits]
    return Table([*labels.header, *header, *titles], table)


def build_grade_view(result: Grading, translator: Translator) -> View:
    """Return the view of `minewater grade`: each sample in detail, or a summary above `MAX_DETAILED_SAMPLES`."""

    def build_blocks() -> list[Block]:
        if len(result.samples) > MAX_DETAILED_SAMPLES:
            return [
                *build_breach_blocks(result, translator),
                *build_summary_blocks(result, translator),
                *build_overview_blocks(result, translator),
            ]
        blocks = [*build_breach_blocks(result, translator), *build_trend_blocks(result, translator)]
        for row in range(len(result.samples)):
            blocks += [
                Heading(result.samples.title(row)),
                Text(format_class(result, row, translator), "lead"),
                *build_detail_blocks(result, row, translator),
            ]
        return blocks if len(result.samples) == 1 else [*blocks, *build_irrigation_pictures(result, translator)]

    title = translator("grade.title", file=result.samples.name)
    return View(
        title=title,
        build_blocks=build_blocks,
        notes=result.notes,
        sheets=[build_classes_sheet(result, translator)],
        iter_records=lambda: iter_grade_records(result),
        to_json_data=lambda: (
            summarize_permits(result, translator)
            | summarize_grades(result)
            | summarize_trends(result, translator)
            | summarize_standards(result, translator)
        ),
        build_sheets=lambda: [*build_permit_sheets(result, translator), *build_trend_sheets(result, translator)],
    )


def build_summary_blocks(result: Grading, translator: Translator) -> list[Block]:
    """Return the class distribution, the trends, the most frequent exceedances, and the results for reuse."""
    # Without their own heading, the classes would appear to belong to the preceding permit.
    heading = [Heading(translator("grade.classes"), 3)] if result.permits else []
    return [
        *heading,
        Text(_format_summary(result, translator), "lead"),
        *(
            [Text(warning, "warn")]
            if (warning := format_unread_columns(list(result.unrecognized_columns), translator))
            else []
        ),
        _build_classes_table(result, translator),
        *build_trend_blocks(result, translator),
        *_build_exceedance_blocks(result, translator),
        *build_category_blocks(result, translator),
        *build_use_summary_blocks(result, translator),
        *build_reuse_summary_blocks(result, translator),
    ]


def _format_summary(result: Grading, translator: Translator) -> str:
    grades = result.grades
    text = translator(
        "grade.summary" if grades.is_above_class_three.any() else "grade.summary_none",
        count=len(result.samples),
        beyond=int(grades.is_above_class_three.sum()),
        measured="–".join(
            dict.fromkeys(str(bound) for bound in (grades.measured_counts.min(), grades.measured_counts.max()))
        ),
        total=len(load_class_limits()),
    )
    if undecided_count := int(grades.is_undecided.sum()):
        return translator.join_sentences(text, translator("grade.summary_undecided", count=undecided_count))
    return text


def _build_classes_table(result: Grading, translator: Translator) -> Table:
    class_counts = Counter(zip(result.grades.best.tolist(), result.grades.worst.tolist(), strict=True))
    rows: Rows = []
    for (best, worst), sample_count in sorted(class_counts.items()):
        name = make_class_cell(translator, best, worst) if best else translator("grade.no_result")
        rows.append(
            [name, make_count_cell(sample_count), make_percent_cell(sample_count / len(result.samples), bar=True)]
        )
    return Table([translator("word.class"), translator("word.samples"), ""], rows)


def _build_exceedance_blocks(result: Grading, translator: Translator) -> list[Block]:
    exceedances = result.grades.list_exceedances()[:MAX_EXCEEDANCES]
    if not exceedances:
        return []
    columns: dict[str, list[Cell | str]] = {
        translator("word.indicator"): [translator.format_analyte(entry.key) for entry in exceedances],
        translator("grade.exceed"): [make_count_cell(entry.exceeding_count) for entry in exceedances],
        translator("grade.measured"): [make_count_cell(entry.measured_count) for entry in exceedances],
    }
    if any(entry.calculated_count for entry in exceedances):
        columns[translator("grade.calculated_count")] = [
            make_count_cell(entry.calculated_count) for entry in exceedances
        ]
    rate_title = ""
    if any(entry.undecided_count for entry in exceedances):
        columns[translator("grade.undecided_count")] = [make_count_cell(entry.undecided_count) for entry in exceedances]
        rate_title = translator("grade.exceedance_rate")
    columns[rate_title] = [make_percent_cell(entry.fraction, bar=True) for entry in exceedances]
    return [Heading(translator("grade.frequent_exceedances"), 3), Table.from_columns(columns)]


def build_overview_blocks(
    result: Grading, translator: Translator, max_rows: int = MAX_ROWS, row_mask: Mask | None = None
) -> list[Block]:
    """Return a table of the samples in `row_mask`, limited to the worst `max_rows`, with permit breaches first."""
    ranked_rows = [row for row in result.rows_by_severity.tolist() if row_mask is None or row_mask[row]]
    is_complete = len(ranked_rows) <= max_rows
    rows = result.sort_breaches_first(ranked_rows) if is_complete else ranked_rows[:max_rows]
    return [
        Heading(translator("word.samples" if is_complete else "grade.worst"), 3),
        build_samples_table(result, rows, translator),
        *build_truncation_note(translator, len(rows), len(ranked_rows)),
    ]
