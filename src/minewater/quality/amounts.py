"""Analyte amounts, with hardness, TDS, alkalinity and nitrate + nitrite calculated if they were not measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, BICARBONATE, NO_BICARBONATE_PH, extract_major_ions
from minewater.core.analytes import MAJOR_IONS, get_analyte, get_basis_factor
from minewater.core.arrays import Floats, Mask
from minewater.quality.intervals import (
    CensoredInterval,
    get_concentration_results,
    get_reported_interval,
    sum_intervals,
)
from minewater.samples.table import Samples

ION_DERIVED_ANALYTES = ("hardness", "TDS")
BICARBONATE_RESIDUE_FRACTION = 0.5  # on drying, 2 HCO3 -> CO3 + CO2 + H2O
UNANALYSED_FRACTION = 0.1  # of the residue: silica, organic matter and water of crystallisation
FALSE_ZERO_MG_PER_L = 10.0  # a reported total of 0 means "not measured" if its ions sum to more than this
# A reported total below this fraction of the value calculated from its ions fails `check`.
MIN_REPORTED_RATIOS = {"hardness": 0.95, "TDS": 0.9}
# Total salt is the same filtered residue as TDS, less its organic matter, so each gives bounds on the other.
EQUIVALENT_ANALYTES = {"total_salt": "TDS", "TDS": "total_salt"}
MIN_SALT_FRACTION = 0.9  # of TDS
# A total is at least the weighted sum of these components.
_COMPONENT_WEIGHTS = {
    "Fe": {"Fe2+": 1.0, "Fe3+": 1.0},
    "Cr": {"Cr6+": 1.0},
    "NOx-N": {"NO3-N": 1.0, "NO2-N": 1.0},
    "TN": {"NO3-N": 1.0, "NO2-N": 1.0, "NH4-N": 1.0},
    "TP": {"PO4": get_analyte("TP").molar_mass / get_analyte("PO4").molar_mass},
}
_MINOR_SOLUTES = {"CO3": 1.0, "OH": 1.0, "SiO2": 1.0, "F": 1.0, "NO3-N": get_basis_factor("N", "NO3")}
_METALS = ("Fe", "Mn", "Al", "Zn", "Cu", "Sr")


@dataclass(frozen=True, eq=False)
class AnalyteAmounts:
    """The reported results of each analyte, with missing ones filled from the calculated `sums`."""

    samples: Samples
    sums: dict[str, CensoredInterval]

    @cached_property
    def unbalanced_zeros(self) -> dict[str, Mask]:
        """Masks of the zeros that the charge balance contradicts, by major ion. No index is calculated from them."""
        masks = zip(MAJOR_IONS, extract_major_ions(self.samples).unbalanced_zeros.T, strict=True)
        return {key: rows for key, rows in masks if rows.any()}

    def __contains__(self, key: str) -> bool:
        return key in self.sums or get_concentration_results(self.samples, key) is not None

    def get_interval(self, key: str, rows: slice = slice(None)) -> CensoredInterval:
        """Return the interval of analyte `key` in `rows`, reconciled with the sum of its components."""
        if key not in self._intervals:
            self._intervals[key] = self._reconcile_interval(key)
        return self._intervals[key][rows]

    @cached_property
    def _intervals(self) -> dict[str, CensoredInterval]:
        return {}

    def _reconcile_interval(self, key: str) -> CensoredInterval:
        reported = get_reported_interval(self.samples, key)
        if parts := {
            part: weight for part, weight in _COMPONENT_WEIGHTS.get(key, {}).items() if part in self.samples.results
        }:
            part_intervals = {part: get_reported_interval(self.samples, part) for part in parts}
            reported = _extend_to_sum(reported, sum_intervals(part_intervals, parts), 1.0)
        if key not in self.sums:
            return reported
        calculated = self.sums[key]
        if key in ION_DERIVED_ANALYTES:
            is_false_zero = (reported.high == 0) & (calculated.low > FALSE_ZERO_MG_PER_L)
            reported = _extend_to_sum(reported.clear_rows(is_false_zero), calculated, MIN_REPORTED_RATIOS[key])
        return fill_missing_rows(reported, calculated)

    def get_interval_or_equivalent(self, key: str, rows: slice = slice(None)) -> CensoredInterval:
        """Return the interval of `key`, with total salt and TDS each estimated from the other where not measured."""
        interval = self.get_interval(key, rows)
        if key not in EQUIVALENT_ANALYTES or EQUIVALENT_ANALYTES[key] not in self:
            return interval
        other = self.get_interval(EQUIVALENT_ANALYTES[key], rows)
        if key == "total_salt":
            # A reported TDS may be a sum of the ions, which includes the bicarbonate that is lost on drying.
            lost_on_drying = (1 - BICARBONATE_RESIDUE_FRACTION) * _fill_nan(self.get_interval("HCO3", rows).low)
            low = np.minimum(other.low * MIN_SALT_FRACTION, other.low - lost_on_drying).clip(0)
            estimate = replace(other, low=np.where(other.calculated, other.low, low))
        else:
            estimate = replace(other, high=other.high / MIN_SALT_FRACTION)
        estimate = replace(estimate, measured=np.zeros_like(other.measured), calculated=other.has_value)
        return fill_missing_rows(interval.clear_rows(interval.calculated & other.measured), estimate)


def _extend_to_sum(reported: CensoredInterval, parts_sum: CensoredInterval, min_ratio: float) -> CensoredInterval:
    """Return `reported`, widened up to `parts_sum` where it is below `min_ratio` times that sum's lower bound."""
    bounded_sum = replace(parts_sum, high=np.where(np.isinf(parts_sum.high), parts_sum.low, parts_sum.high))
    return reported.extend_to_include(
        bounded_sum, reported.measured & (reported.high * (1 + 1e-9) < min_ratio * parts_sum.low)
    )


def get_reported_amounts(samples: Samples) -> AnalyteAmounts:
    return AnalyteAmounts(samples, {})


def calculate_amounts(samples: Samples) -> AnalyteAmounts:
    """Return the reported amounts together with calculated hardness, TDS, alkalinity and nitrate + nitrite."""
    major_ions = extract_major_ions(samples)
    is_balanced = np.abs(major_ions.balance) <= BALANCE_FAIL_PERCENT
    lacks_bicarbonate = major_ions.unbalanced_zeros[:, BICARBONATE] & ~_is_acidic(samples)
    ions = _get_ion_intervals(samples)
    sums = {
        "hardness": _calculate_hardness(ions, is_balanced),
        "TDS": _calculate_tds(samples, ions, is_balanced),
        "alkalinity": _calculate_alkalinity(samples, ions["HCO3"]).clear_rows(lacks_bicarbonate),
        "NOx-N": _sum_nitrate_and_nitrite(samples),
    }
    return AnalyteAmounts(samples, {key: interval for key, interval in sums.items() if interval.has_value.any()})


def fill_missing_rows(reported: CensoredInterval, calculated: CensoredInterval) -> CensoredInterval:
    """Return `reported` with missing rows taken from `calculated`, which also bounds unreadable rows from below."""
    filled = reported.replace_rows(~reported.has_value, calculated)
    has_lower_bound = reported.is_unreadable & (calculated.low > 0)
    return replace(
        filled,
        low=np.where(has_lower_bound, calculated.low, filled.low),
        calculated=filled.calculated | has_lower_bound,
    )


def _get_ion_intervals(samples: Samples) -> dict[str, CensoredInterval]:
    ions = {key: get_reported_interval(samples, key) for key in MAJOR_IONS}
    sodium = get_reported_interval(samples, "Na")
    potassium = get_reported_interval(samples, "K")
    # Potassium is a minor term and is seldom analysed, so sodium alone is sufficient.
    sodium_plus_potassium = replace(
        sodium, low=sodium.low + _fill_nan(potassium.low), high=sodium.high + _fill_nan(potassium.high)
    )
    ions["Na+K"] = ions["Na+K"].replace_rows(sodium.has_value & ~(ions["Na+K"].low > 0), sodium_plus_potassium)
    bicarbonate = ions["HCO3"]
    has_no_bicarbonate = ~bicarbonate.has_value & _is_acidic(samples)
    ions["HCO3"] = replace(
        bicarbonate,
        low=np.where(has_no_bicarbonate, 0, bicarbonate.low),
        high=np.where(has_no_bicarbonate, 0, bicarbonate.high),
    )
    return ions


def _calculate_hardness(ions: dict[str, CensoredInterval], is_balanced: Mask) -> CensoredInterval:
    """Return hardness as CaCO3, 2.497 Ca + 4.118 Mg. It is partial if an ion is 0 and the charge balance fails."""
    weights = {key: get_analyte("hardness").mg_per_meq / get_analyte(key).mg_per_meq for key in ("Ca", "Mg")}
    total = sum_intervals(ions, weights)
    has_zero = (ions["Ca"].high == 0) | (ions["Mg"].high == 0)
    return total.mark_partial(np.isinf(total.high) | (has_zero & ~is_balanced))


def _calculate_tds(samples: Samples, ions: dict[str, CensoredInterval], is_balanced: Mask) -> CensoredInterval:
    """Return TDS in mg/L, from the dry residue, which has lost half the bicarbonate, up to the sum of the ions.

    The upper bound allows for unanalysed solutes, and is infinite unless `is_balanced`.
    """
    residue = sum_intervals(ions, dict.fromkeys(MAJOR_IONS, 1.0) | {"HCO3": BICARBONATE_RESIDUE_FRACTION})
    low = residue.low
    high = residue.high
    for key, weight in _MINOR_SOLUTES.items():
        if key in samples.results:
            solute = get_reported_interval(samples, key)
            low = low + weight * _fill_nan(solute.low)
            high = high + weight * _fill_nan(solute.high)
    is_acidic = _is_acidic(samples)
    for key in _METALS:
        if key in samples.results:
            metal = get_reported_interval(samples, key)
            low = low + np.where(is_acidic, _fill_nan(metal.low), 0)  # at higher pH it may be particulate
            high = high + _fill_nan(metal.high)
    ion_sum = high + (1 - BICARBONATE_RESIDUE_FRACTION) * _fill_nan(ions["HCO3"].high)
    total = replace(residue, low=low, high=np.maximum(ion_sum, high * (1 + UNANALYSED_FRACTION)))
    return total.mark_partial(np.isinf(total.high) | ~is_balanced)


def _calculate_alkalinity(samples: Samples, bicarbonate: CensoredInterval) -> CensoredInterval:
    """Return alkalinity as CaCO3: the equivalents of `bicarbonate`, and of carbonate and hydroxide where reported."""
    mg_per_meq = get_analyte("alkalinity").mg_per_meq
    total = sum_intervals({"HCO3": bicarbonate}, {"HCO3": mg_per_meq / get_analyte("HCO3").mg_per_meq})
    for key in ("CO3", "OH"):
        if key in samples.results:
            ion = get_reported_interval(samples, key)
            weight = mg_per_meq / get_analyte(key).mg_per_meq
            total = replace(
                total, low=total.low + weight * _fill_nan(ion.low), high=total.high + weight * _fill_nan(ion.high)
            )
    return total


def _sum_nitrate_and_nitrite(samples: Samples) -> CensoredInterval:
    weights = _COMPONENT_WEIGHTS["NOx-N"]
    return sum_intervals({key: get_reported_interval(samples, key) for key in weights}, weights)


def _is_acidic(samples: Samples) -> Mask:
    return np.asarray(get_reported_interval(samples, "pH").high < NO_BICARBONATE_PH)


def _fill_nan(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0, values)
