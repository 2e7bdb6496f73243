"""Express the limits of a use as linear constraints on the flows of its sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite

import numpy as np

from minewater.chemistry.solutions import Solution, estimate_base_demand
from minewater.core.analytes import PRESENCE, REUSE_INDICES, get_analyte, get_basis_factor
from minewater.core.arrays import Floats, Ints, Mask
from minewater.quality.standard import Limit
from minewater.reuse.blend_chemistry import compute_index_range
from minewater.reuse.design_water import LOWER_BOUND_CAUSES, NOT_MEASURED, Water
from minewater.reuse.requirements import Requirement
from minewater.reuse.routes import Route

TOLERANCE = 1e-9  # relative to a limit
MAX_DILUTION = 1e7  # a source that needs more is excluded, which keeps the linear programme well scaled
UNDILUTED_KEYS = ("SS", "turbidity", "pH")  # met by treatment, where the step may not be bypassed
NONLINEAR_KEYS = ("pH", *REUSE_INDICES)


@dataclass(frozen=True, eq=False)
class Source:
    """The product of `route`, or its concentrate."""

    route: Route
    is_concentrate: bool = False

    @property
    def feed_factor(self) -> float:
        """The volume taken from the stream for each m³ delivered. A concentrate takes none of its own."""
        return 0.0 if self.is_concentrate else 1 / self.route.recovery

    @property
    def water(self) -> Water:
        return self.route.concentrate if self.is_concentrate and self.route.concentrate else self.route.product


@dataclass(frozen=True, eq=False)
class AnalyteColumn:
    """One analyte in every source. `gaps` holds the cause where it is not verified, and a missing value is NaN."""

    lows: Floats
    highs: Floats
    gaps: np.ndarray[tuple[int], np.dtype[np.object_]]

    @cached_property
    def is_lower_bound(self) -> Mask:
        return np.isin(self.gaps, LOWER_BOUND_CAUSES)


class SourceTable:
    """The sources of a plan, and their analytes as arrays. `stream_indices` gives the stream of each source."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.waters = [source.water for source in sources]
        index_by_supply = {supply: index for index, supply in enumerate(dict.fromkeys(s.route.supply for s in sources))}
        self.supplies = list(index_by_supply)
        self.stream_indices: Ints = np.array([index_by_supply[source.route.supply] for source in sources])
        self.is_concentrate: Mask = np.array([source.is_concentrate for source in sources])
        self.is_optional: Mask = np.array([source.route.supply.is_optional for source in sources])
        self.feed_factors: Floats = np.array([source.feed_factor for source in sources])
        self._keys = {key for water in self.waters for key in (*water.highs, *water.gaps)}
        self._mandatory_treatments: dict[str, Mask] = {}
        self._columns: dict[str, AnalyteColumn] = {}
        self._solutions: dict[bool, list[Solution]] = {}
        self._base_demands: dict[tuple[float, bool], Floats] = {}

    def find_mandatory_treatments(self, key: str) -> Mask:
        """Return a mask of the products of a step that corrects `key` and may not be bypassed."""
        if key not in self._mandatory_treatments:
            has_step = [
                any(
                    not step.allows_bypass and (step.product_ph is not None if key == "pH" else key in step.removals)
                    for step in source.route.steps
                )
                for source in self.sources
            ]
            self._mandatory_treatments[key] = np.array(has_step) & ~self.is_concentrate
        return self._mandatory_treatments[key]

    def get_column(self, key: str, limit: Limit) -> AnalyteColumn:
        """Return the values that `limit` applies to. Where `key` is unknown, a surrogate within the limit bounds it."""
        column = self._get_raw_column(key)
        if limit.high == 0 and not get_analyte(key).is_signed:
            is_absent = np.array([key in water.non_detects for water in self.waters])
            gaps = np.where(is_absent & (column.gaps == "no_detection_limit"), "", column.gaps)
            return AnalyteColumn(column.lows, np.where(is_absent, 0.0, column.highs), gaps)
        if not limit.related or isfinite(limit.low):
            return column
        related = self._get_raw_column(limit.related)
        bounds = related.highs * (get_basis_factor(get_analyte(limit.related).basis, get_analyte(key).basis) or 1.0)
        is_bounded = (column.gaps == NOT_MEASURED) & (related.gaps == "") & (bounds <= limit.high)
        return AnalyteColumn(
            np.where(is_bounded, 0.0, column.lows),
            np.where(is_bounded, bounds, column.highs),
            np.where(is_bounded, "", column.gaps),
        )

    def get_base_demands(self, ph: float, is_low_side: bool) -> Floats:
        """Return the base, in meq/L, that brings each source to `ph`, or NaN if its alkalinity is unknown."""
        if (ph, is_low_side) not in self._base_demands:
            if is_low_side not in self._solutions:
                self._solutions[is_low_side] = [water.to_solution(is_low_side) for water in self.waters]
            solutions = self._solutions[is_low_side]
            demands = [estimate_base_demand(item, ph) if item.has_buffer_capacity else np.nan for item in solutions]
            self._base_demands[ph, is_low_side] = np.array(demands)
        return self._base_demands[ph, is_low_side]

    def _get_raw_column(self, key: str) -> AnalyteColumn:
        if key not in self._columns:
            if key in REUSE_INDICES:
                lows, highs = compute_index_range(key, self.waters)
                gaps = np.where(np.isnan(highs), NOT_MEASURED, "").astype(object)
            elif key not in self._keys:
                lows = highs = np.full(len(self.waters), np.nan)
                gaps = np.full(len(self.waters), NOT_MEASURED, dtype=object)
            else:
                lows = np.array([water.lows.get(key, np.nan) for water in self.waters])
                highs = np.array([water.highs.get(key, np.nan) for water in self.waters])
                gaps = np.array([water.get_gap(key) for water in self.waters], dtype=object)
            self._columns[key] = AnalyteColumn(lows, highs, gaps)
        return self._columns[key]


@dataclass(frozen=True, eq=False)
class LimitRow:
    """The constraint Σ flow × coefficient ≤ 0. A coefficient is positive where the source alone fails the bound."""

    key: str
    is_maximum: bool
    coefficients: Floats


@dataclass(frozen=True, eq=False)
class UseConstraints:
    """The constraints of one use. `exclusions` marks, by analyte, the sources that no blend can make acceptable.

    `is_unverified` marks the sources that lack a result for a limit which another source exceeds.
    """

    requirement: Requirement
    rows: tuple[LimitRow, ...]
    exclusions: dict[str, Mask]
    is_unverified: Mask

    @cached_property
    def is_allowed(self) -> Mask:
        return np.asarray(~np.logical_or.reduce([np.zeros_like(self.is_unverified), *self.exclusions.values()]))

    @cached_property
    def failures(self) -> dict[str, Mask]:
        """By analyte, the sources that do not meet its limit on their own."""
        masks = dict(self.exclusions)
        for row in self.rows:
            masks[row.key] = masks.get(row.key, False) | (row.coefficients > 0)
        return {key: masks[key] for key in self.requirement.limits if key in masks}

    @cached_property
    def fails_alone(self) -> Mask:
        return np.asarray(np.logical_or.reduce([~self.is_allowed, *self.failures.values()]))


def build_constraints(table: SourceTable, requirement: Requirement) -> UseConstraints:
    """Return the constraints that hold a blend to `requirement`.

    A source with no result for an analyte has a coefficient of 0: it dilutes nothing, and the rest of the blend must
    meet the limit without it.
    """
    rows = []
    exclusions = {}
    is_unverified = np.zeros(len(table.sources), dtype=bool)
    for key, limit in requirement.limits.items():
        column = table.get_column(key, limit)
        is_excluded = np.zeros(len(table.sources), dtype=bool)
        for is_maximum, bound in ((True, limit.high), (False, limit.low)):
            if abs(bound) == inf:
                continue
            excess = (column.highs - bound if is_maximum else bound - column.lows) / (abs(bound) or 1.0)
            excess = np.where(np.abs(excess) <= TOLERANCE, 0.0, excess)
            is_open = column.is_lower_bound if is_maximum else np.zeros_like(is_excluded)
            # ">x" at the limit is above it.
            fails = (excess > 0) | ((excess == 0) & is_open & (column.gaps == "above_range"))
            if not fails.any():
                continue
            is_unreadable = np.isnan(excess) & (column.gaps == "unreadable")
            is_unverified |= column.is_lower_bound | is_unreadable
            if key in UNDILUTED_KEYS:
                treatable_streams = table.stream_indices[table.find_mandatory_treatments(key) & ~fails]
                is_excluded |= fails & np.isin(table.stream_indices, treatable_streams)
            if is_excluded[fails].all():
                continue
            if key == "pH":
                demands = table.get_base_demands(bound, not is_maximum)
                excess = np.where(is_open, np.nan, -demands if is_maximum else demands)
                is_excluded |= fails & np.isnan(excess)
                excess = np.where(fails, np.maximum(excess, TOLERANCE), np.minimum(excess, 0.0))
            elif not _is_dilutable(key, limit):
                is_excluded |= fails
            is_excluded |= (fails & is_open) | (excess > MAX_DILUTION)
            coefficients = np.where(is_open | np.isnan(excess) | (excess > MAX_DILUTION), 0.0, excess)
            if (coefficients[~is_excluded] > 0).any():
                rows.append(LimitRow(key, is_maximum, coefficients.clip(-MAX_DILUTION)))
        if is_excluded.any():
            exclusions[key] = is_excluded
    return UseConstraints(requirement, tuple(rows), exclusions, is_unverified)


def _is_dilutable(key: str, limit: Limit) -> bool:
    analyte = get_analyte(key)
    return key != "particle_size" and analyte.unit != PRESENCE and (limit.high != 0 or analyte.is_signed)
