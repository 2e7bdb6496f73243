"""Classify samples under GB/T 14848, and screen them against permits and reuse standards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.core.arrays import Floats, Ints, Mask, build_mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.io.parsing.vocabulary import get_column_role
from minewater.jobs.grading_notes import build_grading_notes
from minewater.monitoring.point_types import find_permit_scope, locate_samples
from minewater.monitoring.quality_trends import QualityTrends, detect_quality_trends
from minewater.monitoring.sites import find_sampling_points, find_sites
from minewater.quality.amounts import AnalyteAmounts, calculate_amounts
from minewater.quality.categories import WaterCategories, categorize_waters
from minewater.quality.grading import Grades, grade_groundwater
from minewater.quality.standard import (
    StandardLevel,
    get_default_uses,
    is_bundled_level,
    resolve_level_choices,
    resolve_uses,
)
from minewater.reuse.compliance import PermitCompliance, assess_permit, average_results
from minewater.reuse.index_intervals import compute_index_values
from minewater.reuse.irrigation import IrrigationRatings, rate_irrigation
from minewater.reuse.screening import Screening, screen_samples
from minewater.reuse.tendencies import Tendencies, classify_tendencies
from minewater.samples.table import Samples


@dataclass(frozen=True, eq=False)
class Grading:
    """Result of `grade_samples`. `permits` are the user's standards, and are also the first entries of `uses`.

    For a subset of a larger dataset, `site_samples` holds every sample from the subset's sites, and `selection`
    describes the filters.
    """

    samples: Samples
    grades: Grades
    uses: tuple[Screening, ...]
    notes: tuple[Finding, ...]
    permits: tuple[PermitCompliance, ...] = ()
    site_samples: Samples | None = None
    selection: Finding | None = None

    __repr__ = format_short_repr

    @cached_property
    def breach_mask(self) -> Mask:
        """Mask of the samples that definitely exceed a permit limit."""
        rows = np.zeros(len(self.samples), dtype=bool)
        for permit in self.permits:
            rows |= permit.is_breached
        return rows

    @cached_property
    def categories(self) -> WaterCategories:
        return categorize_waters(self.grades.amounts)

    @cached_property
    def index_values(self) -> dict[str, Floats]:
        return compute_index_values(self.grades.amounts)

    @cached_property
    def tendencies(self) -> dict[str, Tendencies]:
        return classify_tendencies(self.index_values)

    @cached_property
    def irrigation(self) -> IrrigationRatings:
        return rate_irrigation(self.grades.amounts, self.index_values.get("sar", np.full(len(self.samples), np.nan)))

    @cached_property
    def rows_by_severity(self) -> Ints:
        """All row indices: permit breaches first, and within each group from the worst class to the best."""
        by_class = self.grades.rank_worst_first()
        is_breach = self.breach_mask[by_class]
        return np.concatenate([by_class[is_breach], by_class[~is_breach]])

    def sort_breaches_first(self, rows: Sequence[int]) -> list[int]:
        """Return `rows` in file order, with permit breaches first."""
        return sorted(rows, key=lambda row: (not self.breach_mask[row], row))

    @property
    def governing(self) -> dict[str, Mask]:
        return self.grades.governing

    @cached_property
    def unrecognized_columns(self) -> dict[str, Mask]:
        """For each unrecognised heading, the mask of the samples that have a non-empty cell under it."""
        has_cell = {heading: texts != "" for heading, texts in self.samples.unread_columns.items()}
        # A heading with a known metadata role, such as depth, holds no results.
        return {heading: rows for heading, rows in has_cell.items() if rows.any() and not get_column_role(heading).name}

    @property
    def history(self) -> Grading:
        """The grading to use for trend analysis: that of `site_samples` if present, or else this one."""
        return self._site_grading or self

    @cached_property
    def _site_grading(self) -> Grading | None:
        return None if self.site_samples is None else grade_samples(self.site_samples, uses=())

    @cached_property
    def trends(self) -> QualityTrends | None:
        """Changes over time, or None if no site has several dated samples. For a subset, use `history.trends`."""
        return detect_quality_trends(self.grades)

    def compute_multiples(self, key: str, rows: slice = slice(None)) -> Floats:
        return self.grades.compute_limit_multiples(key, rows)

    def get_cause(self, key: str, row: int) -> str | None:
        return self.grades.get_range_cause(key, row)


def grade_samples(samples: Samples, standards: Sequence[File] = (), uses: Sequence[str] | None = None) -> Grading:
    """Grade `samples`, and screen them against the permits `standards` and the bundled levels that `uses` name.

    If `uses` is None, the default uses for English are screened.
    """
    return _grade_rows(samples, None, standards, uses)


def _grade_rows(table: Samples, rows: Ints | None, standards: Sequence[File], uses: Sequence[str] | None) -> Grading:
    """Grade `rows` of `table`, or all if it is None. A permit's scope and monthly means come from the whole table."""
    samples = table if rows is None else table[rows]
    permit_levels = resolve_level_choices(standards)
    default_levels = resolve_uses(get_default_uses("en") if uses is None else uses)
    use_levels = [level for level in default_levels if level not in permit_levels]
    grades = grade_groundwater(samples)
    permits = _assess_permits(table, rows, grades.amounts, permit_levels)
    screenings = (
        *(_screen_as_use(grades.amounts, permit) for permit in permits),
        *(screen_samples(grades.amounts, level) for level in use_levels),
    )
    return Grading(samples, grades, screenings, (*samples.notes, *build_grading_notes(grades, screenings)), permits)


def _assess_permits(
    table: Samples, rows: Ints | None, amounts: AnalyteAmounts, levels: Sequence[StandardLevel]
) -> tuple[PermitCompliance, ...]:
    """Return the compliance of `amounts`, which are those of `rows` of `table`, with each of `levels`."""
    if not levels:
        return ()
    points = locate_samples(table)
    permits = []
    for level in levels:
        scope = find_permit_scope(points, level)
        if rows is None:
            permits.append(assess_permit(amounts, level, scope))
        else:
            means = average_results(calculate_amounts(table), level, scope) if level.is_monthly_mean else {}
            permits.append(assess_permit(amounts, level, scope[rows], {key: mean[rows] for key, mean in means.items()}))
    return tuple(permits)


def _screen_as_use(amounts: AnalyteAmounts, permit: PermitCompliance) -> Screening:
    """Return the screening of `permit`. A bundled standard is also a use, for which every sample is screened."""
    level, scope = permit.screening.level, permit.scope
    if scope.is_covered.all() or not is_bundled_level(level):
        return permit.screening
    return assess_permit(
        amounts, level, replace(scope, is_covered=np.ones_like(scope.is_covered)), permit.means
    ).screening


def grade_selection(
    samples: Samples,
    selected: Mask | None,
    standards: Sequence[File] = (),
    uses: Sequence[str] | None = None,
    filters: Sequence[Finding] = (),
) -> Grading:
    """Return the grading of the `selected` samples, or of all if it is None. `filters` describe the selection.

    Trends use every sample from the selected sampling points, since the selection may omit a site's latest sample.
    """
    if selected is None or selected.all():
        return grade_samples(samples, standards, uses)
    sites, _ = find_sites(samples)
    points, _ = find_sampling_points(samples)
    at_sites = selected | build_mask(points, (set(points[selected].tolist()) - {""}).__contains__)
    site_samples = replace(samples, sites=sites)[at_sites]
    grading = replace(_grade_rows(samples, np.flatnonzero(selected), standards, uses), site_samples=site_samples)
    if not filters:
        return grading
    selection = make_finding("grade.selection", count=int(selected.sum()), total=len(samples), filters=list(filters))
    return replace(grading, selection=selection)
