"""Each sample's class and its suitability for each use, as JSON records and a sheet."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minewater.core.arrays import Codes, Mask, split_row_blocks
from minewater.core.diagnostics import Translator
from minewater.jobs.grade import Grading
from minewater.quality.amounts import ION_DERIVED_ANALYTES
from minewater.quality.categories import CLEAN
from minewater.quality.grading import CLASS_NAMES
from minewater.report.blocks import Sheet, to_finite, to_nullable_list
from minewater.report.coded_column import CodedColumn, encode_flags, encode_numbers
from minewater.report.views.check import build_label_columns
from minewater.report.views.grade_limits import format_failure
from minewater.reuse.compliance import DisplayLimit, convert_to_limit_unit, list_comparisons, to_display_limit
from minewater.reuse.irrigation import MODERATE, RESTRICTION_NAMES, SEVERE, USSL_CLASS_NAMES, WILCOX_CLASS_NAMES
from minewater.reuse.screening import Screening, ScreeningStatus, get_regulated_interval
from minewater.samples.metadata import OCCASION_ROLES

type Columns = dict[str, Sequence[Any]]


def _format_class_range(best: str | None, worst: str | None) -> str | None:
    if best is None or best == worst:
        return best
    return f"{best}-{worst}"


_CLASS_RANGE_NAMES = [_format_class_range(best, worst) for best in CLASS_NAMES for worst in CLASS_NAMES]
_RESTRICTION_RANGE_NAMES = np.array(
    [[_format_class_range(best or None, worst) for worst in RESTRICTION_NAMES] for best in RESTRICTION_NAMES],
    dtype=object,
)


def _get_class_names(best: Codes, worst: Codes) -> CodedColumn:
    return CodedColumn(_CLASS_RANGE_NAMES, best * len(CLASS_NAMES) + worst)


def _slice_masks(flags: Mapping[str, Mask], rows: slice) -> dict[str, Mask]:
    return {key: mask[rows] for key, mask in flags.items()}


def _build_status_masks(screening: Screening, rows: slice, *statuses: ScreeningStatus) -> dict[str, Mask]:
    """Return, for each indicator, a mask of the `rows` whose status is in `statuses`."""
    selected_codes = np.array(statuses, dtype=np.int8)[:, None]
    return {key: (codes[rows] == selected_codes).any(0) for key, codes in screening.statuses.items()}


def _get_calculated_masks(result: Grading, rows: slice) -> dict[str, Mask]:
    return {key: indicator.calculated[rows] for key, indicator in result.grades.indicators.items()}


def _get_calculated_bounds(result: Grading, key: str, rows: slice) -> Columns:
    """Return the bounds of indicator `key` as calculated from the ions; None where not calculated or unbounded."""
    interval = result.grades.amounts.get_interval(key, rows)
    is_calculated = result.grades.indicators[key].calculated[rows]
    return {
        "low": encode_numbers(np.where(is_calculated, interval.low, np.nan), 2),
        "high": encode_numbers(np.where(is_calculated & np.isfinite(interval.high), interval.high, np.nan), 2),
    }


def _list_calculated_keys(result: Grading) -> list[str]:
    indicators = result.grades.indicators
    return [key for key in ION_DERIVED_ANALYTES if key in indicators and indicators[key].calculated.any()]


def _build_class_columns(result: Grading, rows: slice, collect: Callable[[Iterable[str]], Any]) -> Columns:
    best = result.grades.best[rows]
    worst = result.grades.worst[rows]
    particulars = result.samples.particulars
    occasions = {role: particulars[role][rows].tolist() for role in OCCASION_ROLES if role in particulars}
    return (
        build_label_columns(result.samples, rows)
        | occasions
        | {
            "class_best": _get_class_names(best, best),
            "class_worst": _get_class_names(worst, worst),
            "governing": encode_flags(_slice_masks(result.governing, rows), len(best), collect),
        }
    )


def _build_index_columns(result: Grading, rows: slice) -> Columns:
    grades = result.grades
    return {
        "measured": grades.measured_counts[rows].tolist(),
        "score": encode_numbers(grades.score_low[rows], 4),
        "score_high": encode_numbers(grades.score_high[rows], 4),
        "f_score": encode_numbers(grades.f_score[rows], 4),
        "nemerow": encode_numbers(grades.nemerow[rows], 4),
        "f_score_low": encode_numbers(grades.f_score_low[rows], 4),
    }


def _build_category_columns(result: Grading, rows: slice, collect: Callable[[Iterable[str]], Any]) -> Columns:
    row_count = len(result.grades.best[rows])
    undetermined = {category: mask for category, mask in result.categories.undetermined.items() if category != CLEAN}
    return {
        "categories": encode_flags(_slice_masks(result.categories.members, rows), row_count, collect),
        "categories_undetermined": encode_flags(_slice_masks(undetermined, rows), row_count, collect),
    }


def _build_reuse_index_columns(result: Grading, rows: slice) -> Columns:
    return {key: encode_numbers(values[rows], 3) for key, values in result.index_values.items()}


def _build_diagram_columns(result: Grading, rows: slice) -> Columns:
    ratings = result.irrigation
    if not ratings.ussl.any():
        return {}
    return {
        "ussl": CodedColumn(USSL_CLASS_NAMES, ratings.ussl[rows]),
        "wilcox": CodedColumn(WILCOX_CLASS_NAMES, ratings.wilcox[rows]),
    }


def _build_reuse_columns(result: Grading, rows: slice, translator: Translator | None) -> Columns:
    """Return the categories, indices and irrigation ratings of `rows`, translated unless `translator` is None."""

    def make_joiner(section: str) -> Callable[[Iterable[str]], str]:
        if translator is None:
            return "; ".join
        return lambda keys: translator.join_clauses(translator(f"{section}.{key}") for key in keys)

    table = _build_category_columns(result, rows, make_joiner("category"))
    table |= _build_reuse_index_columns(result, rows) | _build_diagram_columns(result, rows)
    if translator and "wilcox" in table:
        table["wilcox"] = [name and translator(f"irrigation.wilcox_{name}") for name in table["wilcox"]]
    ratings = {"irrigation_moderate": MODERATE, "irrigation_severe": SEVERE} if result.irrigation.restrictions else {}
    for name, rating in ratings.items():
        masks = {problem: entry.best[rows] == rating for problem, entry in result.irrigation.restrictions.items()}
        table[name] = encode_flags(masks, len(table["categories"]), make_joiner("irrigation"))
    return table


def _build_reuse_fields(result: Grading, rows: slice) -> Columns:
    """Return the JSON fields of `rows` for categories, indices and irrigation ratings."""
    fields = _build_category_columns(result, rows, list)
    restrictions = {
        problem: _RESTRICTION_RANGE_NAMES[entry.best[rows], entry.worst[rows]].tolist()
        for problem, entry in result.irrigation.restrictions.items()
    }
    irrigation = restrictions | _build_diagram_columns(result, rows)
    if "ussl" in irrigation:
        irrigation["conductivity_estimated"] = [flag or None for flag in result.irrigation.is_estimated[rows].tolist()]
    for name, columns in (("reuse_indices", _build_reuse_index_columns(result, rows)), ("irrigation", irrigation)):
        lists = {key: list(column) for key, column in columns.items()}
        fields[name] = [
            {key: column[index] for key, column in lists.items() if column[index] is not None}
            for index in range(len(fields["categories"]))
        ]
    return fields


def build_classes_sheet(result: Grading, translator: Translator) -> Sheet:
    calculated_keys = _list_calculated_keys(result)

    def to_columns(rows: slice, localized: bool = False) -> Columns:
        def join_keys(keys: Iterable[str]) -> str:
            return translator.join_clauses(map(translator.format_analyte, keys)) if localized else "; ".join(keys)

        table = _build_class_columns(result, rows, join_keys)
        row_count = len(table["sample"])
        table["times_limit"] = encode_numbers(result.grades.compute_governing_multiple(rows), 3)
        table |= _build_index_columns(result, rows)
        table["calculated"] = encode_flags(_get_calculated_masks(result, rows), row_count, join_keys)
        if result.unrecognized_columns:
            table["unread_columns"] = encode_flags(
                _slice_masks(result.unrecognized_columns, rows), row_count, "; ".join
            )
        for key in calculated_keys:
            table |= {
                f"{key}_calculated_{bound}": cells for bound, cells in _get_calculated_bounds(result, key, rows).items()
            }
        for key, indicator in result.grades.indicators.items():
            table[f"class_{key}"] = _get_class_names(indicator.best[rows], indicator.worst[rows])
        table |= _build_reuse_columns(result, rows, translator if localized else None)
        for screening in result.uses:
            limit_count = len(screening.level.limits)
            counts = range(limit_count + 1)
            coverage = [
                translator("column.so_many", count=measured_count, total=limit_count)
                if localized
                else f"{measured_count} of {limit_count}"
                for measured_count in counts
            ]
            title = translator.select_translation(screening.level.title) if localized else screening.level.key
            table[f"{title} measured"] = CodedColumn(coverage, screening.measured_counts[rows])
            table |= {
                f"{title} {name}": cells
                for name, cells in _build_use_columns(screening, rows, row_count, join_keys).items()
            }
            if localized:
                table[f"{title} fails"] = _format_failures(screening, rows, translator)
        return table

    return Sheet(
        translator("grade.sheet"), len(result.samples), to_columns, lambda rows: to_columns(rows, localized=True)
    )


def _format_failures(screening: Screening, rows: slice, translator: Translator) -> list[str]:
    texts: dict[int, list[str]] = {row: [] for row in range(len(screening.measured_counts))[rows]}
    for comparison in list_comparisons(screening, ScreeningStatus.FAILS, rows=rows):
        texts[comparison.row].append(format_failure(screening, comparison, translator))
    return [translator.join_clauses(failures) for failures in texts.values()]


def _build_use_columns(
    screening: Screening, rows: slice, row_count: int, collect: Callable[[Iterable[str]], str]
) -> Columns:
    return {
        "fails": encode_flags(_build_status_masks(screening, rows, ScreeningStatus.FAILS), row_count, collect),
        "uncertain": encode_flags(
            _build_status_masks(screening, rows, ScreeningStatus.UNCERTAIN, ScreeningStatus.SUSPECTED),
            row_count,
            collect,
        ),
        "removal": encode_numbers(np.ceil(screening.max_removal[rows] * 1e4 - 1e-6) / 1e4, 4),
        "calculated": encode_flags(_slice_masks(screening.calculated, rows), row_count, collect),
        "no_limit": encode_flags(_slice_masks(screening.no_detection_limit, rows), row_count, collect),
    }


def iter_grade_records(result: Grading) -> Iterator[dict[str, Any]]:
    calculated_keys = _list_calculated_keys(result)
    for rows in split_row_blocks(len(result.samples), 1, 5_000):
        table = _build_class_columns(result, rows, list) | _build_index_columns(result, rows)
        row_count = len(table["sample"])
        table["calculated"] = encode_flags(_get_calculated_masks(result, rows), row_count)
        table["unread_columns"] = encode_flags(_slice_masks(result.unrecognized_columns, rows), row_count)
        table |= _build_reuse_fields(result, rows)
        if result.permits:
            table["breached"] = result.breach_mask[rows].tolist()
        table = {name: list(column) for name, column in table.items()}
        bounds = {key: _get_calculated_bounds(result, key, rows) for key in calculated_keys}
        indicators = [
            (
                key,
                indicator.best[rows].tolist(),
                indicator.worst[rows].tolist(),
                to_nullable_list(result.compute_multiples(key, rows), 4),
            )
            for key, indicator in result.grades.indicators.items()
        ]
        uses = {screening.level.key: _build_use_records(screening, rows, row_count) for screening in result.uses}
        for index in range(row_count):
            entries: dict[str, dict[str, Any]] = {}
            for key, best, worst, multiples in indicators:
                if not best[index]:
                    continue
                entries[key] = {
                    "class_best": CLASS_NAMES[best[index]],
                    "class_worst": CLASS_NAMES[worst[index]],
                    "times_limit": multiples[index],
                }
                if best[index] != worst[index]:
                    entries[key]["cause"] = result.get_cause(key, rows.start + index)
            for key in table["calculated"][index]:
                entries[key] |= {
                    "calculated": True,
                    "low": bounds[key]["low"][index],
                    "high": bounds[key]["high"][index],
                }
            record = {name: column[index] for name, column in table.items()}
            yield record | {"indicators": entries, "uses": {key: records[index] for key, records in uses.items()}}


def build_limit_record(limit: DisplayLimit) -> dict[str, Any]:
    return {"min": to_finite(limit.low), "max": to_finite(limit.high), "unit": limit.unit, "basis": limit.basis or None}


def _build_failure_records(
    screening: Screening, key: str, rows: slice, failure_mask: Mask
) -> dict[int, dict[str, Any]]:
    """Return a JSON record for each sample in `failure_mask`, keyed by its index within `rows`."""
    limit = screening.level.limits[key]
    limit_fields = build_limit_record(to_display_limit(limit))
    interval = get_regulated_interval(screening.amounts, screening.level, key, rows)
    columns = zip(
        np.flatnonzero(failure_mask).tolist(),
        to_nullable_list(screening.compute_removals(key, rows)[failure_mask], 6),
        convert_to_limit_unit(limit, interval.low[failure_mask]).tolist(),
        convert_to_limit_unit(limit, interval.high[failure_mask]).tolist(),
        strict=True,
    )
    return {
        index: {"removal": removal, "low": to_finite(low), "high": to_finite(high), **limit_fields}
        for index, removal, low, high in columns
    }


def _build_use_records(screening: Screening, rows: slice, row_count: int) -> list[dict[str, Any]]:
    failure_masks = _build_status_masks(screening, rows, ScreeningStatus.FAILS)
    failures = {
        key: _build_failure_records(screening, key, rows, fails) for key, fails in failure_masks.items() if fails.any()
    }
    missing_masks = _build_status_masks(screening, rows, ScreeningStatus.NOT_MEASURED, ScreeningStatus.SUSPECTED)
    unmeasured = {key: missing_masks.get(key, np.ones(row_count, dtype=bool)) for key in screening.level.limits}
    columns = zip(
        screening.measured_counts[rows].tolist(),
        encode_flags(failure_masks, row_count),
        encode_flags(_build_status_masks(screening, rows, ScreeningStatus.UNCERTAIN), row_count),
        encode_flags(_build_status_masks(screening, rows, ScreeningStatus.SUSPECTED), row_count),
        encode_flags(unmeasured, row_count),
        encode_flags(_slice_masks(screening.calculated, rows), row_count),
        encode_flags(_slice_masks(screening.no_detection_limit, rows), row_count),
        strict=True,
    )
    return [
        {
            "measured": measured,
            "of": len(unmeasured),
            "fails": {key: failures[key][index] for key in fails},
            "uncertain": uncertain,
            "suspected": suspected,
            "not_measured": not_measured,
            "calculated": calculated,
            "no_limit": no_limit,
        }
        for index, (measured, fails, uncertain, suspected, not_measured, calculated, no_limit) in enumerate(columns)
    ]


def summarize_grades(result: Grading) -> dict[str, Any]:
    """Return the `summary` entry of the JSON output: sample counts by class, and class III exceedances."""
    classes = Counter(filter(None, _get_class_names(result.grades.best, result.grades.worst)))
    failures = {
        exceedance.key: {
            "exceeding": exceedance.exceeding_count,
            "measured": exceedance.measured_count,
            "calculated": exceedance.calculated_count,
            "undecided": exceedance.undecided_count,
        }
        for exceedance in result.grades.list_exceedances()
    }
    return {"summary": {"classes": dict(classes.most_common()), "exceeding_class_III": failures}}


def summarize_standards(result: Grading, translator: Translator) -> dict[str, Any]:
    """Return the `standards` entry of the JSON output: each screened level's source, and what it omits."""
    levels = [screening.level for screening in result.uses]
    return {
        "standards": {
            level.key: {
                "name": translator.select_translation(level.title),
                "verification": level.verification.get(translator.language),
                "partial": bool(level.omitted),
                "omitted": level.omitted.get(translator.language),
            }
            for level in levels
        }
    }
