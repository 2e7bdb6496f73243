"""The effect of one treatment step on a water: removal, ion exchange, reagent dosing and the concentrate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from minewater.chemistry.ions import NO_BICARBONATE_PH
from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.chemistry.solutions import LIME_MOLAR_MASS, SULFURIC_ACID_MOLAR_MASS, titrate_solution
from minewater.core.analytes import get_analyte
from minewater.quality.amounts import BICARBONATE_RESIDUE_FRACTION
from minewater.reuse.design_water import SALINITY_KEYS, Water
from minewater.reuse.plan_inputs import Treatment

MIN_PERMEATE_PH = 5.0  # about that of pure water with the CO2 of a groundwater
FERRIC_HYDROXIDE_PER_IRON = 106.87 / 55.845  # by mass
MAX_CONCENTRATE_PH = 8.7  # carbonate buffers any further rise
# A removal that the table gives for one analyte of a group applies to the others.
_EQUIVALENT_KEYS = (
    ("TDS", "total_salt", "EC"),
    ("Na", "Na+K", "K"),
    ("alkalinity", "HCO3", "CO3"),
    ("Fe", "Fe2+", "Fe3+"),
)
_SALT_KEYS = {*(key for group in _EQUIVALENT_KEYS[:3] for key in group), "Ca", "Mg", "Cl", "SO4", "hardness"}
_RESIDUE_WEIGHTS = {"Na+K": 1.0, "Ca": 1.0, "Mg": 1.0, "Cl": 1.0, "SO4": 1.0, "HCO3": BICARBONATE_RESIDUE_FRACTION}


@dataclass(frozen=True)
class Dose:
    """The pure reagent, in mg/L of feed, that brings `feed_ph` to `target_ph`. NaN if it cannot be calculated.

    `is_lower_bound` is set for acid water with neither its acidity nor both iron and aluminium measured.
    """

    reagent: Literal["lime", "sulfuric_acid"]
    amount: float
    feed_ph: float
    target_ph: float
    is_lower_bound: bool = False


def is_dosing_step(step: Treatment) -> bool:
    """Return whether `step` reaches its pH with a reagent. A membrane's permeate reaches it by losing CO2."""
    return step.product_ph is not None and not is_membrane(step)


def leaves_precipitate(step: Treatment) -> bool:
    """Return whether `step` neutralises acid water and states no removal of the solids that this forms."""
    return is_dosing_step(step) and step.feed_ph[1] < (step.product_ph or 0.0) and "SS" not in step.removals


def is_membrane(step: Treatment) -> bool:
    return step.recovery < 1 and any(step.removals.get(key, 0) >= 0.5 for key in (*SALINITY_KEYS, "EC", "SO4", "Cl"))


def accepts_feed(step: Treatment, water: Water) -> bool:
    """Return whether the pH of `water` is always in the range of `step`, or for a dosing step, is ever in it."""
    minimum, maximum = step.feed_ph
    if "pH" not in water.highs:
        return not is_dosing_step(step) or step.feed_ph == Treatment.feed_ph
    if is_dosing_step(step):
        return water.lows["pH"] <= maximum and water.highs["pH"] >= minimum
    return minimum <= water.lows["pH"] and water.highs["pH"] <= maximum


def apply_step(engine: PhreeqcEngine, step: Treatment, feed: Water) -> tuple[Water, Dose | None]:
    """Return the product of `step`, and its reagent dose if it has one."""
    highs, lows = (_apply_removals(step, values) for values in (feed.highs, feed.lows))
    if leaves_precipitate(step) and {"SS", "Fe"} <= highs.keys():
        highs["SS"] += FERRIC_HYDROXIDE_PER_IRON * (feed.highs["Fe"] - highs["Fe"])
    product = replace(feed, highs=highs, lows=lows)
    if "pH" not in highs:
        return product, None
    if step.product_ph is None:
        if is_membrane(step) and (removal := _get_listed_removal(step.removals, "alkalinity")):
            # CO2 passes the membrane, so the pH falls with the logarithm of the bicarbonate.
            for values in (highs, lows):
                values["pH"] = max(
                    values["pH"] + math.log10(max(1 - removal, 1e-3)), min(values["pH"], MIN_PERMEATE_PH)
                )
        return product, None
    highs["pH"] = lows["pH"] = step.product_ph
    if not is_dosing_step(step):
        return product, None
    dose, alkalinity = compute_dose(engine, feed, step.product_ph)
    return _add_reagent(product, dose, alkalinity), dose


def compute_dose(engine: PhreeqcEngine, water: Water, target_ph: float) -> tuple[Dose, float]:
    """Return the dose for the pH of `water` that is farthest from `target_ph`, and the final alkalinity or NaN."""
    is_lime = target_ph - water.lows["pH"] >= water.highs["pH"] - target_ph
    solution = replace(water.to_solution(), ph=(water.lows if is_lime else water.highs)["pH"])
    titration = titrate_solution(engine, solution, target_ph) if solution.has_buffer_capacity else None
    millimoles, alkalinity = (titration.millimoles, titration.alkalinity) if titration else (math.nan, math.nan)
    if not is_lime:
        return Dose("sulfuric_acid", millimoles * SULFURIC_ACID_MOLAR_MASS, solution.ph, target_ph), alkalinity
    acidity = water.highs["acidity"] / get_analyte("acidity").mg_per_meq if water.is_known("acidity") else 0.0
    if acidity > 0 and not millimoles > acidity / 2:
        millimoles = acidity / 2
    has_metals = water.is_known("Fe") and water.is_known("Al")
    is_lower_bound = solution.ph < NO_BICARBONATE_PH and acidity <= 0 and not has_metals
    return Dose("lime", millimoles * LIME_MOLAR_MASS, solution.ph, target_ph, is_lower_bound), alkalinity


def compute_concentrate(step: Treatment, feed: Water, product: Water, is_desalinating: bool) -> Water:
    """Return the water that `step` rejects, by mass balance.

    If `is_desalinating`, a trace solute with no stated removal is taken to be fully rejected, which is the worst case.
    """
    factor = 1 / (1 - step.recovery)

    def solve_mass_balance(feed_values: Mapping[str, float], product_values: Mapping[str, float]) -> dict[str, float]:
        return {
            key: max(value - step.recovery * product_values.get(key, value), 0.0) * factor if _is_solute(key) else value
            for key, value in feed_values.items()
        }

    highs, lows = solve_mass_balance(feed.highs, product.highs), solve_mass_balance(feed.lows, product.lows)
    if is_desalinating:
        for key, value in feed.highs.items():
            if _is_solute(key) and key not in _SALT_KEYS and _get_listed_removal(step.removals, key) is None:
                highs[key] = value * factor
        if "pH" in highs and step.removals.keys() & {"alkalinity", "HCO3"}:
            highs["pH"] = min(highs["pH"] + math.log10(factor), max(highs["pH"], MAX_CONCENTRATE_PH))
    return replace(feed, highs=highs, lows=lows)


@cache
def _is_solute(key: str) -> bool:
    return key != "DO" and get_analyte(key).unit not in ("", "°C", "mV", "mm", "‰", "TU", "presence")


@cache
def _list_equivalent_keys(key: str) -> tuple[str, ...]:
    return (key, *next((group for group in _EQUIVALENT_KEYS if key in group), ()))


def _get_listed_removal(removals: Mapping[str, float], key: str) -> float | None:
    return next((removals[name] for name in _list_equivalent_keys(key) if name in removals), None)


def _apply_removals(step: Treatment, feed: Mapping[str, float]) -> dict[str, float]:
    """Return `feed` after the removals of `step`. Hardness, its ions and salinity follow each other if not listed."""
    product = dict(feed)
    for key in feed.keys() & {key for listed_key in step.removals for key in _list_equivalent_keys(listed_key)}:
        floor = min(step.floors.get(key, 0.0), feed[key])
        product[key] = max(feed[key] * (1 - (_get_listed_removal(step.removals, key) or 0.0)), floor)
    if not step.removals.keys() & _SALT_KEYS:
        return product

    def count_removed_equivalents(*keys: str) -> float:
        return sum((feed[key] - product[key]) / get_analyte(key).mg_per_meq for key in keys if key in feed)

    if "hardness" in step.removals:
        passage = product["hardness"] / feed["hardness"] if feed.get("hardness") else 1 - step.removals["hardness"]
        for key in feed.keys() & {"Ca", "Mg", "carbonate_hardness"} - step.removals.keys():
            product[key] = feed[key] * passage
    elif "hardness" in feed:
        removed = count_removed_equivalents("Ca", "Mg") * get_analyte("hardness").mg_per_meq
        product["hardness"] = max(feed["hardness"] - removed, 0.0)
    removed_salt = sum(weight * (feed[key] - product[key]) for key, weight in _RESIDUE_WEIGHTS.items() if key in feed)
    if step.balances_sodium and "hardness" in feed:
        equivalents = count_removed_equivalents("hardness") - count_removed_equivalents("Cl", "SO4", "alkalinity")
        if step.recovery < 1 and equivalents > 0:
            # A membrane adds no sodium: it rejects bicarbonate with the hardness instead.
            for key in feed.keys() & {"alkalinity", "HCO3"}:
                product[key] = max(product[key] - equivalents * get_analyte(key).mg_per_meq, 0.0)
            removed_salt += BICARBONATE_RESIDUE_FRACTION * (feed.get("HCO3", 0.0) - product.get("HCO3", 0.0))
            equivalents = 0.0
        added_sodium = equivalents * get_analyte("Na").mg_per_meq
        for key in feed.keys() & {"Na", "Na+K"}:
            product[key] = max(feed[key] + added_sodium, 0.0)
        removed_salt -= max(added_sodium, -feed.get("Na+K", math.inf))
        if not feed.keys() & {"Ca", "Mg"}:
            removed_salt += count_removed_equivalents("hardness") * get_analyte("Mg").mg_per_meq
    if _get_listed_removal(step.removals, "TDS") is None:
        # The worst results of the ions need not come from one sample, so their sum can exceed the salinity.
        ion_sum = sum(weight * feed.get(key, 0.0) for key, weight in _RESIDUE_WEIGHTS.items())
        total = max(ion_sum, *(feed.get(key, 0.0) for key in SALINITY_KEYS))
        for key in feed.keys() & {*SALINITY_KEYS, "EC"}:
            product[key] = feed[key] * max(1 - removed_salt / total, 0.0) if total else feed[key]
    return product


def _add_reagent(water: Water, dose: Dose, alkalinity: float) -> Water:
    """Return `water` with the calcium or sulfate of `dose`. No credit is taken for gypsum that may precipitate."""
    ion, molar_mass = ("Ca", LIME_MOLAR_MASS) if dose.reagent == "lime" else ("SO4", SULFURIC_ACID_MOLAR_MASS)
    millimoles = 0.0 if math.isnan(dose.amount) else dose.amount / molar_mass
    additions = dict.fromkeys((ion, *SALINITY_KEYS), millimoles * get_analyte(ion).molar_mass)
    if ion == "Ca":
        additions["hardness"] = millimoles * get_analyte("hardness").molar_mass
    highs = {key: value + additions.get(key, 0.0) for key, value in water.highs.items()}
    lows, gaps = dict(water.lows), dict(water.gaps)
    if math.isnan(dose.amount) or dose.is_lower_bound:
        gaps = dict.fromkeys(additions.keys() & highs.keys(), "dose_unknown") | gaps
    for values in (highs, lows):
        if not math.isnan(alkalinity):
            values["alkalinity"] = alkalinity
            values["HCO3"] = alkalinity * get_analyte("HCO3").mg_per_meq / get_analyte("alkalinity").mg_per_meq
        if ion == "Ca" and "acidity" in values:
            values["acidity"] = 0.0
    return replace(water, highs=highs, lows=lows, gaps=gaps)
