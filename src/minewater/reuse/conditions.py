"""Limits that are disputed, or that apply only under a condition."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from minewater.core.arrays import Mask, build_mask
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.categories import ACID_PH
from minewater.quality.intervals import CensoredInterval, can_meet_limit
from minewater.quality.standard import Limit
from minewater.reuse.indices import compute_oxygen_saturation
from minewater.reuse.removal import find_treatment_plants, split_stage
from minewater.samples.metadata import append_labels

ACID_IRON = 10.0  # mg/L; drainage with this much total iron before treatment counts as acid at any pH
WATER_TEMPERATURE_RANGE = (0.0, 40.0)  # °C; assumed where the temperature was not measured


@dataclass(frozen=True, eq=False)
class Waivers:
    """Masks of the samples in which a result outside a limit is certainly allowed, and in which it may be."""

    certain: Mask
    possible: Mask


def get_condition_cause(limit: Limit) -> str:
    """Return the cause code of a result that `limit` may allow, or "" if the limit is unconditional."""
    if limit.acid_only:
        return "acid_only"
    if limit.min_saturation:
        return "oxygen_saturation"
    return "limit_range" if limit.relaxed else ""


def find_waivers(amounts: AnalyteAmounts, limit: Limit, interval: CensoredInterval) -> Waivers:
    """Return the samples in which a condition of `limit` allows, or may allow, the result `interval`."""
    certain = possible = np.zeros(len(interval.low), dtype=bool)
    if limit.relaxed:
        possible = can_meet_limit(replace(limit, low=limit.relaxed[0], high=limit.relaxed[1]), interval)
    if limit.acid_only:
        is_acid, certain = _classify_drainage(amounts)
        possible = possible | ~is_acid
    if limit.min_saturation:
        temperature = amounts.get_interval("temperature")
        coldest = np.fmax(temperature.low, WATER_TEMPERATURE_RANGE[0])
        warmest = np.where(np.isfinite(temperature.high), temperature.high, WATER_TEMPERATURE_RANGE[1])
        fraction = limit.min_saturation / 100
        can_meet_maximum = can_meet_limit(Limit(-inf, limit.high), interval)
        is_saturated = interval.low >= fraction * compute_oxygen_saturation(coldest)
        certain = certain | (is_saturated & (interval.high <= limit.high))
        possible = possible | ((interval.high >= fraction * compute_oxygen_saturation(warmest)) & can_meet_maximum)
    return Waivers(certain, possible)


def _classify_drainage(amounts: AnalyteAmounts) -> tuple[Mask, Mask]:
    """Return masks of the samples that are proven acid before treatment, and proven not to be.

    A neutral sample may have been neutralised, so only an inlet proves the second, for itself and for its outlet.
    """
    ph, iron = amounts.get_interval("pH"), amounts.get_interval("Fe")
    is_acid = (ph.high < ACID_PH) | (iron.low >= ACID_IRON)
    is_alkaline = (ph.low >= ACID_PH) & (iron.high < ACID_IRON)
    samples = amounts.samples
    points = append_labels(np.where(samples.sites == "", samples.ids, samples.sites), samples.particular("stage"))
    is_proven_alkaline = is_alkaline & build_mask(points, lambda point: split_stage(point)[1] == "inlet")
    for plant in find_treatment_plants(points):
        is_acid[plant.outlet_rows] |= is_acid[plant.inlet_rows].any()
        is_proven_alkaline[plant.outlet_rows] = is_alkaline[plant.inlet_rows].all()
    return is_acid, is_proven_alkaline & ~is_acid
