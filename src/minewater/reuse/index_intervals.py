"""The reuse indices of samples: their values, and the bounds that are compared with a limit."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf

import numpy as np

from minewater.chemistry.phreeqc_engine import DEFAULT_TEMPERATURE_CELSIUS
from minewater.core.analytes import get_analyte
from minewater.core.arrays import Floats
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.intervals import CensoredInterval, combine_masks, make_missing_interval
from minewater.reuse.indices import (
    compute_langelier,
    compute_larson_skold,
    compute_ryznar,
    compute_sar,
    compute_saturation_ph,
)

TDS_PER_CONDUCTIVITY = 0.64  # mg/L per µS/cm (FAO 29)
MIN_CONCENTRATION = 0.1  # mg/L; an input reported as 0 is taken to be at most this, which bounds its index on one side
_INPUT_KEYS = {
    "langelier": ("pH", "Ca", "alkalinity"),
    "ryznar": ("pH", "Ca", "alkalinity"),
    "larson_skold": ("Cl", "SO4", "alkalinity"),
    "sar": ("Na", "Ca", "Mg"),
}


def get_input_interval(amounts: AnalyteAmounts, key: str, rows: slice = slice(None)) -> CensoredInterval:
    """Return the interval of `key`. Missing sodium is taken as Na+K, and missing TDS is estimated from conductivity."""
    interval = amounts.get_interval_or_equivalent(key, rows)
    if key == "Na" and "Na+K" in amounts:
        interval = interval.replace_rows(~interval.has_value, amounts.get_interval("Na+K", rows))
    if (is_unbalanced_zero := amounts.unbalanced_zeros.get("Na+K" if key == "Na" else key)) is not None:
        return interval.clear_rows(is_unbalanced_zero[rows])
    if key == "TDS" and "EC" in amounts:
        conductivity = amounts.get_interval("EC", rows)
        estimate = replace(
            conductivity, low=conductivity.low * TDS_PER_CONDUCTIVITY, high=conductivity.high * TDS_PER_CONDUCTIVITY
        )
        return interval.replace_rows(~np.isfinite(interval.high) & conductivity.measured, estimate)
    return interval


def get_midpoints(interval: CensoredInterval) -> Floats:
    """Return the midpoint of `interval`, which is half the limit for a non-detect; NaN if it is unbounded."""
    return np.where(np.isfinite(interval.high), (interval.low + interval.high) / 2, np.nan)


def get_temperatures(amounts: AnalyteAmounts, rows: slice = slice(None)) -> Floats:
    """Return each sample's temperature in °C, or `DEFAULT_TEMPERATURE_CELSIUS` where it is not known."""
    return np.nan_to_num(get_midpoints(amounts.get_interval("temperature", rows)), nan=DEFAULT_TEMPERATURE_CELSIUS)


def compute_index_values(amounts: AnalyteAmounts) -> dict[str, Floats]:
    """Return each index that at least one sample has, with NaN where it cannot be calculated.

    `langelier` and `ryznar` are those of an ideal solution. The `_corrected` values allow for ionic strength.
    """
    keys = ("pH", "Na", "Ca", "Mg", "Cl", "SO4", "alkalinity", "TDS")
    ph, sodium, calcium, magnesium, chloride, sulfate, alkalinity, tds = (
        get_midpoints(get_input_interval(amounts, key)) for key in keys
    )
    temperature = get_temperatures(amounts)
    ideal_ph = compute_saturation_ph(ph, calcium, alkalinity, np.zeros(len(ph)), temperature)
    corrected_ph = compute_saturation_ph(ph, calcium, alkalinity, tds, temperature)
    values = {
        "langelier": compute_langelier(ph, ideal_ph),
        "langelier_corrected": compute_langelier(ph, corrected_ph),
        "ryznar": compute_ryznar(ph, ideal_ph),
        "ryznar_corrected": compute_ryznar(ph, corrected_ph),
        "larson_skold": compute_larson_skold(chloride, sulfate, alkalinity),
        "sar": compute_sar(sodium, calcium, magnesium),
    }
    return {key: column for key, column in values.items() if not np.isnan(column).all()}


def compute_index_interval(amounts: AnalyteAmounts, key: str, rows: slice = slice(None)) -> CensoredInterval:
    """Return the bounds of index `key`, which counts as measured where all of its inputs were.

    The bounds cover censored inputs and, for `langelier` and `ryznar`, both the ideal and the corrected value.
    """
    inputs = {name: get_input_interval(amounts, name, rows) for name in _INPUT_KEYS[key]}
    has_value = ~combine_masks([~interval.has_value for interval in inputs.values()])
    is_bounded = ~combine_masks([~np.isfinite(interval.high) for interval in inputs.values()])
    lows = {name: np.where(is_bounded, value.low, np.nan) for name, value in inputs.items()}
    highs = {name: np.where(is_bounded, value.high, np.nan).clip(MIN_CONCENTRATION) for name, value in inputs.items()}
    low, high = _compute_bounds(amounts, key, rows, lows, highs)
    return replace(
        make_missing_interval(len(low)),
        low=np.where(has_value & np.isnan(low), -inf if get_analyte(key).is_signed else 0, low),
        high=np.where(has_value & np.isnan(high), inf, high),
        measured=~np.isnan(low) | ~np.isnan(high),
        no_detection_limit=has_value & combine_masks([interval.no_detection_limit for interval in inputs.values()]),
    )


def _compute_bounds(
    amounts: AnalyteAmounts, key: str, rows: slice, lows: Mapping[str, Floats], highs: Mapping[str, Floats]
) -> tuple[Floats, Floats]:
    if key == "sar":
        return compute_sar(lows["Na"], highs["Ca"], highs["Mg"]), compute_sar(highs["Na"], lows["Ca"], lows["Mg"])
    if key == "larson_skold":
        return (
            compute_larson_skold(lows["Cl"], lows["SO4"], highs["alkalinity"]),
            compute_larson_skold(highs["Cl"], highs["SO4"], lows["alkalinity"]),
        )
    temperature = get_temperatures(amounts, rows)
    tds = np.nan_to_num(get_midpoints(get_input_interval(amounts, "TDS", rows)), nan=inf)
    max_ph = compute_saturation_ph(lows["pH"], lows["Ca"], lows["alkalinity"], tds, temperature)
    min_ph = compute_saturation_ph(highs["pH"], highs["Ca"], highs["alkalinity"], np.zeros(len(tds)), temperature)
    if key == "langelier":
        return compute_langelier(lows["pH"], max_ph), compute_langelier(highs["pH"], min_ph)
    return compute_ryznar(highs["pH"], min_ph), compute_ryznar(lows["pH"], max_ph)
