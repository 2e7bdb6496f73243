"""Irrigation water: the restrictions of FAO Irrigation and Drainage Paper 29, and the USSL and Wilcox classes."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from minewater.core.analytes import get_analyte
from minewater.core.arrays import Codes, Floats, Mask
from minewater.quality.amounts import AnalyteAmounts
from minewater.quality.intervals import CensoredInterval, add_tolerance, subtract_tolerance
from minewater.reuse.index_intervals import (
    TDS_PER_CONDUCTIVITY,
    compute_index_interval,
    get_input_interval,
    get_midpoints,
)
from minewater.reuse.indices import compute_sodium_percentage

NOT_RATED, NO_RESTRICTION, MODERATE, SEVERE = np.arange(4, dtype=np.int8)
RESTRICTION_NAMES = ("", "none", "moderate", "severe")  # indexed by rating


@dataclass(frozen=True)
class RestrictionScale:
    """Analyte `key` restricts use slightly to moderately from `moderate` to `severe`, in `unit`, and severely above."""

    key: str
    moderate: float
    severe: float
    unit: str

    @property
    def factor(self) -> float:
        """The size of `unit` in the analyte's canonical unit."""
        return get_analyte(self.key).mg_per_meq if self.unit == "meq/L" else 1.0


# FAO 29, table 1.
RESTRICTION_SCALES = {
    "salinity": RestrictionScale("EC", 700, 3000, "µS/cm"),
    "sodium": RestrictionScale("sar", 3, 9, ""),
    "chloride": RestrictionScale("Cl", 4, 10, "meq/L"),
    "boron": RestrictionScale("B", 0.7, 3, "mg/L"),
    "nitrate": RestrictionScale("NO3-N", 5, 30, "mg/L"),
    "sodium_sprinkler": RestrictionScale("Na", 3, inf, "meq/L"),
    "chloride_sprinkler": RestrictionScale("Cl", 3, inf, "meq/L"),
    "bicarbonate": RestrictionScale("HCO3", 1.5, 8.5, "meq/L"),
}
TDS_SCALE = RestrictionScale("TDS", 450, 2000, "mg/L")  # rates salinity where conductivity was not measured
NORMAL_PH_RANGE = (6.5, 8.4)
# For each band of SAR, the conductivities in µS/cm below which infiltration is moderately and severely restricted.
INFILTRATION_SAR_EDGES = (3, 6, 12, 20, 40)
INFILTRATION_MODERATE_EC = np.array([700, 1200, 1900, 2900, 5000])
INFILTRATION_SEVERE_EC = np.array([200, 300, 500, 1300, 2900])
TDS_PER_CONDUCTIVITY_RANGE = (0.55, 0.8)  # from chloride to sulfate waters

# Richards (1954), USDA Handbook 60, figure 25. A sodium boundary is SAR = intercept - slope * log10(EC).
USSL_EC_EDGES = (250, 750, 2250)
USSL_MAX_EC = 5000  # the edge of the published diagram; the boundaries are constant beyond it
USSL_SAR_BOUNDARIES = ((18.87, 4.44), (31.31, 6.66), (43.75, 8.87))
USSL_CLASS_NAMES = (None, *(f"C{salinity}-S{sodium}" for salinity in range(1, 5) for sodium in range(1, 5)))
# Wilcox (1948), figure 1: the sodium percentage on each of its three curves, by conductivity in µS/cm.
WILCOX_EC_EDGES = (750, 2000, 3000)
WILCOX_CURVES = (
    {0: 100, 100: 90, 250: 81, 500: 71, 750: 65, 1000: 60, 1250: 56, 1500: 53, 1750: 50, 2000: 48},
    {0: 100, 250: 95, 500: 91.5, 1000: 85.5, 1500: 80.5, 2000: 76.5},
    {0: 100, 3000: 92},
)
WILCOX_CLASS_NAMES = (None, "excellent", "good", "permissible", "doubtful", "poor")


@dataclass(frozen=True, eq=False)
class RestrictionRange:
    """The least and most severe rating that each result allows. Both are `NOT_RATED` if any is possible."""

    best: Codes
    worst: Codes


@dataclass(frozen=True, eq=False)
class IrrigationRatings:
    """The `restrictions` by problem, and each sample's coordinates and class on the USSL and Wilcox diagrams.

    `conductivity` is in µS/cm, and is estimated from TDS where `is_estimated`. `ussl` and `wilcox` index
    `USSL_CLASS_NAMES` and `WILCOX_CLASS_NAMES`.
    """

    restrictions: dict[str, RestrictionRange]
    conductivity: Floats
    is_estimated: Mask
    sar: Floats
    sodium_percentage: Floats
    ussl: Codes
    wilcox: Codes


def rate_irrigation(amounts: AnalyteAmounts, sar: Floats) -> IrrigationRatings:
    """Rate `amounts`, whose sodium adsorption ratios are `sar`. Problems that no sample is rated for are omitted."""
    measured = amounts.get_interval("EC")
    tds = amounts.get_interval_or_equivalent("TDS")
    conductivity = np.where(measured.measured, get_midpoints(measured), get_midpoints(tds) / TDS_PER_CONDUCTIVITY)
    conductivity = np.where(conductivity > 0, conductivity, np.nan)
    sodium, calcium, magnesium = (get_midpoints(get_input_interval(amounts, key)) for key in ("Na", "Ca", "Mg"))
    # Where sodium is taken from Na+K, it already includes the potassium.
    potassium = np.where(amounts.get_interval("Na").has_value, get_midpoints(amounts.get_interval("K")), 0)
    sodium_percentage = compute_sodium_percentage(sodium, np.nan_to_num(potassium), calcium, magnesium)
    ussl = classify_ussl(conductivity, sar)
    return IrrigationRatings(
        restrictions=_rate_restrictions(amounts, measured, tds),
        conductivity=conductivity,
        is_estimated=~measured.measured & (ussl > 0),
        sar=sar,
        sodium_percentage=sodium_percentage,
        ussl=ussl,
        wilcox=classify_wilcox(conductivity, sodium_percentage),
    )


def _rate_restrictions(
    amounts: AnalyteAmounts, conductivity: CensoredInterval, tds: CensoredInterval
) -> dict[str, RestrictionRange]:
    sar = compute_index_interval(amounts, "sar")
    ratings = {
        problem: _rate_interval(scale, sar if scale.key == "sar" else get_input_interval(amounts, scale.key))
        for problem, scale in RESTRICTION_SCALES.items()
    }
    salinity = np.where(conductivity.measured, ratings.pop("salinity"), _rate_interval(TDS_SCALE, tds))
    min_ratio, max_ratio = TDS_PER_CONDUCTIVITY_RANGE
    estimate = replace(tds, low=tds.low / max_ratio, high=tds.high / min_ratio)
    infiltration = _rate_infiltration(sar, conductivity.replace_rows(~conductivity.measured, estimate))
    ratings = {"salinity": salinity, "infiltration": infiltration, **ratings, "ph": _rate_ph(amounts)}
    restrictions = {}
    for problem, (best, worst) in ratings.items():
        has_severe_level = problem == "infiltration" or (
            problem in RESTRICTION_SCALES and RESTRICTION_SCALES[problem].severe < inf
        )
        is_rated = (best > NO_RESTRICTION) | ((best > 0) & (worst < (SEVERE if has_severe_level else MODERATE)))
        if is_rated.any():
            restrictions[problem] = RestrictionRange(*np.where(is_rated, [best, worst], NOT_RATED).astype(np.int8))
    return restrictions


def _rate_interval(scale: RestrictionScale, interval: CensoredInterval) -> Codes:
    """Return two rows: the ratings of the lower and the upper bounds of `interval`."""
    bounds = np.array([interval.low, interval.high]) / scale.factor
    conditions = [np.isnan(bounds), bounds > add_tolerance(scale.severe), bounds >= subtract_tolerance(scale.moderate)]
    return np.select(conditions, [NOT_RATED, SEVERE, MODERATE], NO_RESTRICTION)


def _rate_infiltration(sar: CensoredInterval, conductivity: CensoredInterval) -> Codes:
    """Return the best and worst ratings. Infiltration falls as SAR rises, and as conductivity falls."""
    ratios = np.array([sar.low, sar.high])
    conductivities = np.array([conductivity.high, conductivity.low])
    bands = np.searchsorted(INFILTRATION_SAR_EDGES[:-1], ratios)
    is_severe = conductivities < INFILTRATION_SEVERE_EC[bands]
    is_severe[1] |= sar.high > INFILTRATION_SAR_EDGES[-1]  # beyond the table
    conditions = [np.isnan(ratios + conductivities), is_severe, conductivities <= INFILTRATION_MODERATE_EC[bands]]
    return np.select(conditions, [NOT_RATED, SEVERE, MODERATE], NO_RESTRICTION)


def _rate_ph(amounts: AnalyteAmounts) -> Codes:
    """Return the best and worst ratings, with `MODERATE` for any pH outside the normal range, which has no grades."""
    ph = amounts.get_interval("pH")
    low, high = NORMAL_PH_RANGE
    is_outside = np.array([(ph.high < low) | (ph.low > high), (ph.low < low) | (ph.high > high)])
    return np.select([np.isnan([ph.low, ph.high]), is_outside], [NOT_RATED, MODERATE], NO_RESTRICTION)


def compute_ussl_boundaries(conductivity: Floats) -> Floats:
    """Return one row for each boundary between sodium classes: its SAR at each `conductivity` in µS/cm."""
    return np.array([intercept - slope * np.log10(conductivity) for intercept, slope in USSL_SAR_BOUNDARIES])


def classify_ussl(conductivity: Floats, sar: Floats) -> Codes:
    """Return indices into `USSL_CLASS_NAMES`. A sample on a boundary gets the worse class."""
    salinity = np.searchsorted(USSL_EC_EDGES, conductivity, side="right")
    sodium = (sar >= compute_ussl_boundaries(np.minimum(conductivity, USSL_MAX_EC))).sum(0)
    return np.where(np.isnan(conductivity + sar), 0, 1 + 4 * salinity + sodium).astype(np.int8)


def compute_wilcox_boundaries(conductivity: Floats) -> Floats:
    """Return one row for each curve of the Wilcox diagram: its sodium percentage at each `conductivity` in µS/cm."""
    return np.array([np.interp(conductivity, list(curve), list(curve.values())) for curve in WILCOX_CURVES])


def classify_wilcox(conductivity: Floats, sodium_percentage: Floats) -> Codes:
    """Return indices into `WILCOX_CLASS_NAMES`. A sample on a boundary gets the worse class."""
    by_salinity = np.array([1, 2, 4, 5])[np.searchsorted(WILCOX_EC_EDGES, conductivity, side="right")]
    by_sodium = np.array([1, 3, 4, 5])[(sodium_percentage >= compute_wilcox_boundaries(conductivity)).sum(0)]
    return np.where(np.isnan(conductivity + sodium_percentage), 0, np.maximum(by_salinity, by_sodium)).astype(np.int8)
