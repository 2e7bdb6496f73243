"""Build the notes that accompany the classes and use screenings of a grading."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from minewater.core.analytes import PERCENT, REUSE_INDICES
from minewater.core.arrays import Floats, Mask
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.quality.amounts import ION_DERIVED_ANALYTES
from minewater.quality.categories import MAX_FRESH_TDS
from minewater.quality.grading import (
    CLASS_III,
    NO_CLASS,
    Grades,
    classify_scores,
    get_class_three_limit,
    load_class_limits,
)
from minewater.quality.intervals import combine_masks
from minewater.reuse.screening import Screening, ScreeningStatus, check_surrogate
from minewater.samples.fractions import find_dissolved_only

RADIOACTIVITY = ("gross_alpha", "gross_beta")


def build_grading_notes(grades: Grades, screenings: Sequence[Screening]) -> list[Finding]:
    return [
        *_iter_class_notes(grades),
        *_iter_surrogate_notes(grades),
        *_iter_contradiction_notes(grades),
        *_iter_screening_notes(grades, screenings),
        *_iter_dissolved_notes(grades, screenings),
        *_iter_salinity_notes(grades, screenings),
    ]


def build_estimate_notes(grades: Grades, scores: Floats) -> list[Finding]:
    """Return a note on the samples whose calculated indicators prove a worse class than their estimated `scores`."""
    estimated_classes = classify_scores(scores)
    worse_masks = {
        key: indicator.calculated & ~np.isnan(scores) & (indicator.best > estimated_classes)
        for key, indicator in grades.indicators.items()
    }
    return list(_iter_analyte_note("grade.worse_than_estimate", grades, worse_masks))


def build_calculation_notes(grades: Grades) -> list[Finding]:
    calculated = {key: indicator.calculated for key, indicator in grades.indicators.items()}
    return list(_iter_analyte_note("grade.calculated", grades, calculated))


def _iter_class_notes(grades: Grades) -> Iterator[Finding]:
    keys = [
        key for key, indicator in grades.indicators.items() if (indicator.no_detection_limit & indicator.measured).any()
    ]
    if keys:
        yield make_finding("grade.no_limit", analytes=keys)
    if any(results.unit == PERCENT for results in grades.amounts.samples.results.values()):
        yield make_finding("grade.percent")
    yield from build_calculation_notes(grades)
    for key in RADIOACTIVITY:
        if key in grades.indicators:
            yield from _iter_sample_note(
                "grade.radioactive", grades, grades.indicators[key].best > CLASS_III, analyte=key
            )


def _iter_surrogate_notes(grades: Grades) -> Iterator[Finding]:
    for key in load_class_limits():
        limit = get_class_three_limit(key)
        if not limit.related:
            continue
        rows = check_surrogate(grades.amounts, key, limit).exceeds
        if key in grades.indicators:
            rows = rows & (grades.indicators[key].best == NO_CLASS)
        yield from _iter_sample_note("grade.hinted", grades, rows, analyte=key, related=limit.related)


def _iter_contradiction_notes(grades: Grades) -> Iterator[Finding]:
    for key in ION_DERIVED_ANALYTES:
        if indicator := grades.indicators.get(key):
            is_uncertain = indicator.measured & indicator.contradictory & (indicator.best != indicator.worst)
            yield from _iter_sample_note("grade.contradicted", grades, is_uncertain, analyte=key)


def _iter_screening_notes(grades: Grades, screenings: Sequence[Screening]) -> Iterator[Finding]:
    reported = {}
    calculated = {}
    for key, rows in _merge_masks([screening.no_detection_limit for screening in screenings]).items():
        is_sum = grades.amounts.get_interval_or_equivalent(key).calculated | (key in REUSE_INDICES)
        reported[key] = rows & ~is_sum
        calculated[key] = rows & is_sum
    yield from _iter_analyte_note("grade.uses_no_limit", grades, reported)
    yield from _iter_analyte_note("grade.sums_no_limit", grades, calculated)
    for rows in _merge_masks([screening.with_uranium for screening in screenings]).values():
        yield from _iter_sample_note("grade.uranium_note", grades, rows)


def _iter_dissolved_notes(grades: Grades, screenings: Sequence[Screening]) -> Iterator[Finding]:
    """Yield a note where a dissolved result, which is only a lower bound, does not fail a limit on the total."""
    unproven = []
    for key, rows in find_dissolved_only(grades.amounts.samples).items():
        for screening in screenings:
            if key in screening.statuses and not screening.level.limits[key].dissolved:
                unproven.append({key: rows & (screening.statuses[key] != ScreeningStatus.FAILS)})
    yield from _iter_analyte_note("grade.dissolved_only", grades, _merge_masks(unproven))


def _iter_salinity_notes(grades: Grades, screenings: Sequence[Screening]) -> Iterator[Finding]:
    if screenings:
        rows = combine_masks([screening.unregulated_salinity for screening in screenings])
        yield from _iter_sample_note("grade.salt_unregulated_note", grades, rows, limit=int(MAX_FRESH_TDS))


def _merge_masks(tables: Sequence[Mapping[str, Mask]]) -> dict[str, Mask]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: combine_masks([table[key] for table in tables if key in table]) for key in keys}


def _iter_analyte_note(code: str, grades: Grades, masks: Mapping[str, Mask]) -> Iterator[Finding]:
    if keys := [key for key, rows in masks.items() if rows.any()]:
        yield from _iter_sample_note(code, grades, combine_masks([masks[key] for key in keys]), analytes=keys)


def _iter_sample_note(code: str, grades: Grades, rows: Mask, **values: object) -> Iterator[Finding]:
    """Yield one finding that names the samples in `rows`, or nothing if there are none."""
    if rows.any():
        titles = [grades.amounts.samples.title(row) for row in np.flatnonzero(rows)[:MAX_LISTED_ITEMS].tolist()]
        yield make_finding(code, **values, count=int(rows.sum()), samples=titles)
