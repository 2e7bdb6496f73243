"""The single-factor standard index (标准指数). An index above 1 is an exceedance."""

from math import inf

import numpy as np

from minewater.core.analytes import get_analyte
from minewater.core.arrays import Floats
from minewater.quality.grading import NEUTRAL_PH, compute_limit_ratios
from minewater.quality.standard import Limit

MAX_WATER_TEMPERATURE = 60  # °C


def _estimate_saturation(temperatures: Floats) -> Floats:
    """Return the oxygen saturation that defines the index, 468 / (31.6 + T) mg/L, or NaN unless T is 0 to 60 °C."""
    is_valid = (temperatures >= 0) & (temperatures <= MAX_WATER_TEMPERATURE)
    return 468 / (31.6 + np.where(is_valid, temperatures, np.nan))


def compute_standard_indices(key: str, limit: Limit, values: Floats, temperatures: Floats) -> Floats:
    """Return the index of each of `values` of analyte `key`, or NaN where it is undefined.

    The index is value / maximum, or minimum / value. For pH it is the distance from 7, divided by that of the limit on
    the same side. For oxygen above saturation it is (DO - saturation) / (saturation - minimum), which needs the water
    `temperatures` in °C.
    """
    undefined = np.full(len(values), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        if key == "pH":
            bounds = np.where(values > NEUTRAL_PH, limit.high, limit.low)
            is_defined = np.isfinite(bounds) & (limit.low < NEUTRAL_PH < limit.high)
            return np.where(is_defined, np.abs(compute_limit_ratios(key, limit, values)), np.nan)
        if get_analyte(key).is_signed:
            return undefined
        indices = np.fmax(
            values / limit.high if 0 < limit.high < inf else undefined,
            limit.low / values if limit.low > 0 else undefined,
        )
        if key == "DO" and limit.high == inf:
            saturation = _estimate_saturation(temperatures)
            is_supersaturated = (values > saturation) & (saturation > limit.low)
            indices = np.where(is_supersaturated, (values - saturation) / (saturation - limit.low), indices)
    return np.where(np.isfinite(indices), indices, np.nan)
