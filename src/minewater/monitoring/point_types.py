"""Classify sampling points as outfalls, plant inlets, wells and so on, and decide which of them a permit covers."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from minewater.core.arrays import Ints, Mask, Strings, build_mask, factorize_strings, split_rows_by_group
from minewater.io.parsing.normalization import make_name_key, normalize_text
from minewater.monitoring.sites import find_sampling_points, find_sites
from minewater.quality.standard import GROUNDWATER_STANDARD, StandardLevel
from minewater.reuse.compliance import PermitScope
from minewater.reuse.removal import split_stage
from minewater.samples.metadata import append_labels
from minewater.samples.table import Samples


class PointType(StrEnum):
    """The kind of water at a sampling point, in the order of a report."""

    INLET = "inlet"
    OUTFALL = "outfall"
    MINE_WATER = "mine_water"
    SURFACE = "surface"
    GROUNDWATER = "groundwater"
    UNKNOWN = "unknown"


DISCHARGE_TYPES = (PointType.OUTFALL, PointType.MINE_WATER)
_PATTERNS = {
    # A shaft (风井) is no well, and a well beside an outfall or a river is still a well, so the order matters.
    r"(监测|观测|监控|水源|供水|潜水|对照|背景|[水民机])井(?![水下田])|地下水|水文孔": PointType.GROUNDWATER,
    r"[上下]游[\d.]+(k?m|米|公里)|断面": PointType.SURFACE,
    r"排[放污水]?口|总排|外排|^dw-?\d|outfall|discharge": PointType.OUTFALL,
    r"矿井水|矿坑水|疏干水|废水|污水|水仓|处理[站厂]|回用水|mine ?water|sump|drainage": PointType.MINE_WATER,
    r"(?<![矿主副风斜立竖])井(水)?(?![田下])|[\d#号钻测观]孔|泉$|泉水|\b(well|bore(hole)?|spring|mw|bh|zk)(?![a-z])": (
        PointType.GROUNDWATER
    ),
    r"河([上下]游|水)$|水库$|地表水|\b(river|creek|lake|(up|down)?stream)\b": PointType.SURFACE,
}
_GENERATED_ID = re.compile(r"#(\d+|[A-Z]+)")
_GROUNDWATER_KEYS = ("NO2-N", "water_depth", "water_level")  # seldom reported for an outfall
# The bundled standards that are written for wells or rivers, and so cover them beside an outfall.
_STANDARDS_BY_TYPE = {
    PointType.GROUNDWATER: (GROUNDWATER_STANDARD, "gb5749", "epa"),
    PointType.SURFACE: ("gb3838",),
}


@dataclass(frozen=True, eq=False)
class SamplingPoints:
    """The sampling point and the site of each sample. Without a site, a sample's id stands in, or else "".

    `series` groups the samples for a monthly mean. It differs from `names` only in a table of one outfall whose
    samples have ids but no site.
    """

    names: Strings
    sites: Strings
    series: Strings

    @cached_property
    def rows(self) -> dict[str, Ints]:
        """The rows of each point, in order of first occurrence."""
        names, indices = factorize_strings(self.names)
        return dict(zip(names, split_rows_by_group(indices), strict=True))

    @cached_property
    def types(self) -> dict[str, PointType]:
        return {name: classify_point(name) for name in self.rows}

    def has_type(self, *types: PointType) -> Mask:
        return build_mask(self.names, lambda name: self.types[name] in types)

    def match_name(self, name: str) -> Mask:
        """Return a mask of the samples of the point or site `name`, ignoring case, spacing and kind of numeral."""
        key = make_name_key(name)
        at_point, at_site = (
            build_mask(labels, lambda label: make_name_key(label) == key) for labels in (self.names, self.sites)
        )
        return at_point if at_point.any() else at_site


def locate_samples(samples: Samples) -> SamplingPoints:
    names, _ = find_sampling_points(samples)
    sites, _ = find_sites(samples)
    has_site = sites != ""
    ids = np.where(build_mask(samples.ids, _GENERATED_ID.fullmatch) | _has_serial_ids(samples), "", samples.ids)
    stages = samples.particular("stage")
    names = np.where(has_site, names, np.where(ids == "", stages, append_labels(ids, stages)))
    series = np.zeros_like(names) if not has_site.any() and _is_one_series(samples, names) else names
    return SamplingPoints(names, np.where(has_site, sites, ids), series)


def _has_serial_ids(samples: Samples) -> bool:
    """Return whether the ids are the row numbers of dated samples. Without dates, they may number wells."""
    return samples.has_dates and samples.ids.tolist() == [str(row + 1) for row in range(len(samples))]


def _is_one_series(samples: Samples, names: Strings) -> bool:
    """Return whether samples with no site are from one point: no two share a date, and no name is that of a point."""
    dates = samples.dates[~np.isnat(samples.dates)]
    is_dated_once = samples.has_dates and len(np.unique(dates)) == len(dates)
    return is_dated_once and all(classify_point(name) == PointType.UNKNOWN for name in set(names.tolist()))


def classify_point(name: str) -> PointType:
    """Return the type that the point's `name` states, or UNKNOWN."""
    text = normalize_text(name).lower()
    _, side = split_stage(text)
    if side == "inlet":
        return PointType.INLET
    named_type = next((kind for pattern, kind in _PATTERNS.items() if re.search(pattern, text)), PointType.UNKNOWN)
    return PointType.OUTFALL if side == "outlet" and named_type != PointType.GROUNDWATER else named_type


def infer_point_type(samples: Samples, points: SamplingPoints, name: str) -> PointType:
    """Return the type of point `name`. If its name states none, it is mine water if it was analysed as wastewater."""
    if points.types[name] != PointType.UNKNOWN:
        return points.types[name]
    rows = points.rows[name]
    keys = {
        key
        for key in ("SS", "COD", *_GROUNDWATER_KEYS)
        if key in samples.results and samples.results[key][rows].is_measured.any()
    }
    # Wells are sometimes analysed for COD or solids too, and must not be judged by the laxer limits for discharge.
    is_wastewater = "SS" in keys and keys.isdisjoint(_GROUNDWATER_KEYS) if name else bool(keys & {"SS", "COD"})
    return PointType.MINE_WATER if is_wastewater else PointType.UNKNOWN


def find_permit_scope(points: SamplingPoints, level: StandardLevel) -> PermitScope:
    """Return the samples that `level` covers.

    These are its named outfalls, if it has any. Otherwise it covers all points but plant inlets, except that in a table
    with an outfall or mine water, wells and rivers are covered only by a standard that is written for them.
    """
    is_inlet = points.has_type(PointType.INLET)
    is_covered = np.zeros(len(points.names), dtype=bool) if level.outfalls else ~is_inlet
    missing_outfalls = []
    for outfall in level.outfalls:
        rows = points.match_name(outfall)
        # A plant's name stands for its outlet. An inlet is covered only if it is named as one.
        is_covered |= rows if classify_point(outfall) == PointType.INLET else rows & ~is_inlet
        if not rows.any():
            missing_outfalls.append(outfall)
    standard = level.key.partition(":")[0]
    if not level.outfalls and not set(DISCHARGE_TYPES).isdisjoint(points.types.values()):
        exempt_types = [kind for kind, standards in _STANDARDS_BY_TYPE.items() if standard not in standards]
        if standard == GROUNDWATER_STANDARD:
            exempt_types += DISCHARGE_TYPES
        is_covered &= ~points.has_type(*exempt_types)
    return PermitScope(
        is_covered, points.names, points.names if level.outfalls else points.series, tuple(missing_outfalls)
    )
