"""Hydrochemical features for source identification: concentrations, meq%, salinity and ion ratios."""

from collections.abc import Sequence

import numpy as np

from minewater.brb.features import Feature
from minewater.chemistry.checks import find_impossible_values
from minewater.chemistry.ions import MG_PER_MEQ, compute_meq_percentages
from minewater.chemistry.water_types import RATIOS, compute_ion_ratio
from minewater.core.analytes import ANIONS, CATIONS, MAJOR_IONS, PERCENT, get_analyte
from minewater.core.arrays import Floats
from minewater.samples.table import Samples

SALINITY = "salinity"
PERCENT_FEATURES = tuple(f"{ion} {PERCENT}" for ion in MAJOR_IONS)
DERIVED_FEATURES = (*PERCENT_FEATURES, SALINITY, *RATIOS)
RATIO_OFFSET_MG_PER_L = 1.0  # added to each ion, so that a ratio is defined when an ion is zero
MEDIAN_TO_OFFSET_RATIO = 10


def build_ion_features(ions: Sequence[str], percent: bool) -> list[Feature]:
    """Return every feature that the major `ions` provide. With `percent` (meq%), concentrations are omitted."""
    concentrations = [Feature(ion, "mg/L", 1.0) for ion in ions]
    if len(ions) == len(MAJOR_IONS):
        concentrations.append(Feature(SALINITY, "mg/L", 1.0))
    percentages = []
    for side in (CATIONS, ANIONS):
        if percent or set(side) <= set(ions):
            percentages += [Feature(f"{ion} {PERCENT}", PERCENT, None) for ion in side if ion in ions]
    ratios = [Feature(name, "", 0.0) for name in RATIOS if set(get_required_ions(name)) <= set(ions)]
    if percent:
        return percentages + ratios
    return concentrations + percentages + ratios


def get_required_ions(key: str) -> tuple[str, ...]:
    """Return the major ions from which the derived feature `key` is computed."""
    if key in RATIOS:
        return tuple(MAJOR_IONS[column] for part in RATIOS[key] for column in part)
    if key in PERCENT_FEATURES:
        return CATIONS if MAJOR_IONS[PERCENT_FEATURES.index(key)] in CATIONS else ANIONS
    return MAJOR_IONS


def build_analyte_feature(key: str, values: Floats) -> Feature:
    """Return the feature of a non-major analyte. A concentration is log-scaled, with an offset from its median."""
    definition = get_analyte(key)
    positive = values[values > 0]
    is_log_scaled = definition.unit in ("mg/L", "µS/cm") and not definition.is_signed and len(positive) > 0
    return Feature(key, definition.unit, float(np.median(positive)) / MEDIAN_TO_OFFSET_RATIO if is_log_scaled else None)


def compute_ion_feature(key: str, mg: Floats, percent: bool) -> Floats:
    """Return the untransformed values of a major ion or derived feature `key`, from the major ions `mg`."""
    if key in PERCENT_FEATURES:
        meq = mg / MG_PER_MEQ
        return (meq if percent else compute_meq_percentages(meq))[:, PERCENT_FEATURES.index(key)]
    if key in RATIOS:
        return compute_ion_ratio(key, (mg + RATIO_OFFSET_MG_PER_L) / MG_PER_MEQ)
    if percent:
        return np.full(len(mg), np.nan)
    return mg.sum(1) if key == SALINITY else mg[:, MAJOR_IONS.index(key)]


def compute_feature(key: str, mg: Floats, percent: bool, samples: Samples) -> Floats:
    """Return the untransformed values of `key`, from the major ions `mg` or, for another analyte, from `samples`."""
    if key in DERIVED_FEATURES or key in MAJOR_IONS:
        return compute_ion_feature(key, mg, percent)
    values = samples.estimate(key)
    return np.where(find_impossible_values(samples.results[key]), np.nan, values) if key in samples.results else values
