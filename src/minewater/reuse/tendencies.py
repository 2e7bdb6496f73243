"""Interpret the scaling and corrosion indices of samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.saturation import EQUILIBRIUM_TOLERANCE
from minewater.core.arrays import Codes, Floats


@dataclass(frozen=True)
class TendencyScale:
    """The `names` of the tendencies below `low`, from `low` to `high`, and above `high`."""

    low: float
    high: float
    names: tuple[str, str, str]


TENDENCY_SCALES = {
    "langelier": TendencyScale(-EQUILIBRIUM_TOLERANCE, EQUILIBRIUM_TOLERANCE, ("corrosive", "balanced", "scaling")),
    "ryznar": TendencyScale(6, 7, ("scaling", "balanced", "corrosive")),
    "larson_skold": TendencyScale(0.8, 1.2, ("low_corrosion", "raised_corrosion", "high_corrosion")),
}


@dataclass(frozen=True, eq=False)
class Tendencies:
    """One index's `values`, corrected for ionic strength if possible. `codes` index its names, or are -1."""

    values: Floats
    codes: Codes


def classify_tendencies(index_values: Mapping[str, Floats]) -> dict[str, Tendencies]:
    """Return the tendencies of each index in `index_values` that has a scale."""
    tendencies = {}
    for key, scale in TENDENCY_SCALES.items():
        if key in index_values:
            corrected = index_values.get(f"{key}_corrected", index_values[key])
            values = np.where(np.isnan(corrected), index_values[key], corrected)
            codes = np.select([np.isnan(values), values < scale.low, values > scale.high], [-1, 0, 2], 1)
            tendencies[key] = Tendencies(values, codes.astype(np.int8))
    return tendencies
