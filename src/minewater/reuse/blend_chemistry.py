"""The properties of a blend that do not mix linearly: pH, mineral saturation and the reuse indices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.chemistry.phreeqc_engine import DEFAULT_TEMPERATURE_CELSIUS, PhreeqcEngine
from minewater.chemistry.solutions import speciate_mixture
from minewater.core.arrays import Floats
from minewater.reuse import indices
from minewater.reuse.design_water import Water, mix_waters

MIN_INDEX_INPUT = 1e-3  # mg/L

type Parts = Sequence[tuple[float, Water]]  # (volume, water)


@dataclass(frozen=True)
class Saturation:
    """Saturation indices, or NaN. `is_approximate` is set if sodium, magnesium or chloride was not measured."""

    calcite: float = math.nan
    gypsum: float = math.nan
    is_brine: bool = False
    is_approximate: bool = False
    is_out_of_range: bool = False  # PHREEQC has no solution


def compute_ph_range(engine: PhreeqcEngine, parts: Parts) -> tuple[float, float]:
    """Return the lowest and highest pH of the mixture of those `parts` that have a pH, or NaN if none has.

    A part with no alkalinity result cannot be mixed, so the range is widened to include its own pH.
    """
    measured = [(volume, water) for volume, water in parts if "pH" in water.highs]
    buffered = [(volume, water) for volume, water in measured if water.to_solution().has_buffer_capacity]
    values = []
    if len(buffered) > 1:
        has_range = any(
            water.lows.get(key) != water.highs.get(key) for _, water in buffered for key in ("pH", "alkalinity")
        )
        mixtures = [
            speciate_mixture(engine, [(volume, water.to_solution(is_low_side)) for volume, water in buffered])
            for is_low_side in ((False, True) if has_range else (False,))
        ]
        if all(mixtures):
            values = [mixture.ph for mixture in mixtures if mixture]
            measured = [part for part in measured if part not in buffered]
    values += [bounds["pH"] for _, water in measured for bounds in (water.lows, water.highs)]
    return (min(values), max(values)) if values else (math.nan, math.nan)


def compute_saturation(engine: PhreeqcEngine, water: Water) -> Saturation:
    """Return the saturation of `water` at its highest results, for each mineral whose ions were measured."""
    has_gypsum = water.is_known("Ca") and water.is_known("SO4")
    has_calcite = all(map(water.is_known, ("Ca", "pH", "alkalinity")))
    speciation = speciate_mixture(engine, [(1.0, water.to_solution())]) if has_gypsum or has_calcite else None
    if speciation is None:
        return Saturation(is_out_of_range=has_gypsum or has_calcite)
    is_complete = water.is_known("Mg") and water.is_known("Cl") and (water.is_known("Na") or water.is_known("Na+K"))
    return Saturation(
        speciation.calcite if has_calcite else math.nan,
        speciation.gypsum if has_gypsum else math.nan,
        speciation.is_brine,
        not is_complete,
    )


def blend_waters(engine: PhreeqcEngine, parts: Parts) -> Water:
    """Return the mixture of `parts`, with its pH from PHREEQC."""
    water = mix_waters(parts)
    if "pH" not in water.highs:
        return water
    low, high = compute_ph_range(engine, parts)
    return replace(water, lows={**water.lows, "pH": low}, highs={**water.highs, "pH": high})


def compute_index_range(key: str, waters: Sequence[Water]) -> tuple[Floats, Floats]:
    """Return the lowest and highest value of the reuse index `key` in each of `waters`; NaN if unknown."""

    def get_values(is_high: bool, *keys: str, default: float = math.nan) -> Floats:
        values = np.array(
            [
                next(((water.highs if is_high else water.lows)[name] for name in keys if water.is_known(name)), default)
                for water in waters
            ]
        )
        # With no alkalinity or hardness an index is extreme, not unknown.
        return np.asarray(np.maximum(values, MIN_INDEX_INPUT))

    def compute_bound(is_high: bool) -> Floats:
        if key == "sar":
            calcium, magnesium = get_values(not is_high, "Ca"), get_values(not is_high, "Mg")
            return indices.compute_sar(get_values(is_high, "Na", "Na+K"), calcium, magnesium)
        if key == "larson_skold":
            alkalinity = get_values(not is_high, "alkalinity")
            return indices.compute_larson_skold(get_values(is_high, "Cl"), get_values(is_high, "SO4"), alkalinity)
        is_scaling = is_high == (key == "langelier")
        ph, calcium, alkalinity = (get_values(is_scaling, name) for name in ("pH", "Ca", "alkalinity"))
        temperature = get_values(is_scaling, "temperature", default=DEFAULT_TEMPERATURE_CELSIUS)
        tds = get_values(not is_scaling, "TDS")
        saturation_ph = indices.compute_saturation_ph(ph, calcium, alkalinity, tds, temperature)
        values = (indices.compute_langelier if key == "langelier" else indices.compute_ryznar)(ph, saturation_ph)
        # Where hydroxide exceeds the alkalinity the index is undefined, which meets no limit.
        is_undefined = np.isnan(values) & ~np.isnan(ph + calcium + alkalinity + tds)
        return np.where(is_undefined, math.inf if is_high else -math.inf, values)

    return compute_bound(False), compute_bound(True)
