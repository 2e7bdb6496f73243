"""Mineral saturation indices, log10(ion activity product / solubility product), computed with PHREEQC."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from minewater.chemistry.checks import get_exact_values
from minewater.chemistry.ions import BICARBONATE, NO_BICARBONATE_PH, extract_major_ions
from minewater.chemistry.phreeqc_engine import DEFAULT_PH, MINERALS, PhreeqcEngine, format_solution_block
from minewater.core.analytes import MAJOR_IONS, get_analyte
from minewater.core.arrays import Floats, Mask
from minewater.samples.table import Samples

PK_CARBONIC_ACID = 6.35  # at 25 °C
EQUILIBRIUM_TOLERANCE = 0.5  # an index within this of 0 is within the error of the analysis and its pH


@dataclass(frozen=True, eq=False)
class SaturationIndices:
    """Each mineral's saturation index in each sample, or NaN. The masks mark the samples that each caveat affects."""

    indices: dict[str, Floats]
    temperature_assumed: Mask
    ph_missing: Mask
    is_brine: Mask
    carbon_from_ions: Mask
    failed: Mask

    @property
    def minerals(self) -> list[str]:
        """The minerals that have an index in at least one sample."""
        return [mineral for mineral in MINERALS if not np.isnan(self.indices[mineral]).all()]


def compute_saturation_indices(samples: Samples) -> SaturationIndices:
    """Return the indices of the samples that have all major ions as concentrations. PHREEQC receives only numbers."""
    amounts = _compute_element_totals(samples)
    is_complete = ~np.isnan(list(amounts.values())).any(0)
    ph = get_exact_values(samples, "pH")
    temperature = get_exact_values(samples, "temperature")
    indices = {mineral: np.full(len(samples), np.nan) for mineral in MINERALS}
    is_brine = np.zeros(len(samples), dtype=bool)
    failed = np.zeros(len(samples), dtype=bool)
    carbon_from_ions = np.zeros(len(samples), dtype=bool)
    carbon = compute_total_carbon(samples, np.nan_to_num(ph, nan=DEFAULT_PH))

    engine = PhreeqcEngine()
    # One run per sample, because an error aborts the run.
    for row in np.flatnonzero(is_complete):
        totals = {name: column[row] for name, column in amounts.items()}
        format_input = partial(format_solution_block, totals, ph[row], temperature[row], 1)
        if (output := engine.speciate(format_input)) is None:
            # PHREEQC has no solution if hydroxide or aluminium alone exceeds the alkalinity, so specify carbon instead.
            totals |= {"Alkalinity": 0.0, "C(4)": carbon[row]}
            if (output := engine.speciate(format_input)) is None:
                failed[row] = True
                continue
            carbon_from_ions[row] = True
        is_brine[row] = output.is_brine
        for mineral in MINERALS:
            indices[mineral][row] = output.indices[mineral]

    is_solved = is_complete & ~failed
    ph_missing = is_solved & np.isnan(ph)
    indices["calcite"][ph_missing] = np.nan
    indices["dolomite"][ph_missing] = np.nan
    return SaturationIndices(indices, is_solved & np.isnan(temperature), ph_missing, is_brine, carbon_from_ions, failed)


def compute_total_carbon(samples: Samples, ph: Floats) -> Floats:
    """Return the inorganic carbon in mmol/L: HCO3, CO3, and the CO2 in equilibrium with that HCO3 at `ph`."""
    ions = extract_major_ions(samples, share_of_limit=0)
    with_carbon_dioxide = ions.meq[:, BICARBONATE] * (1 + 10 ** (PK_CARBONIC_ACID - ph))
    # Below the titration's end point, a reported HCO3 would imply moles of CO2 in each litre.
    return np.where(ph < NO_BICARBONATE_PH, 0.0, with_carbon_dioxide - ions.minor.get("CO3", 0) / 2)


def _compute_element_totals(samples: Samples) -> dict[str, Floats]:
    """Return PHREEQC totals in mmol/L (alkalinity in meq/L). Non-detects are 0, and combined Na+K is sodium."""
    ions = extract_major_ions(samples, share_of_limit=0)
    concentrations = np.full_like(ions.meq, np.nan) if ions.percent else ions.meq
    meq = dict(zip(MAJOR_IONS, concentrations.T, strict=True))
    potassium = np.nan_to_num(get_exact_values(samples, "K")) / get_analyte("K").molar_mass
    potassium = np.minimum(potassium, meq["Na+K"])
    # Minor anions are stored as negative values.
    alkalinity = meq["HCO3"] - ions.minor.get("CO3", 0) - ions.minor.get("OH", 0)
    amounts = {
        "Na": meq["Na+K"] - potassium,
        "K": potassium,
        "Ca": meq["Ca"] / 2,
        "Mg": meq["Mg"] / 2,
        "Cl": meq["Cl"],
        "S(6)": meq["SO4"] / 2,
        "Alkalinity": alkalinity,
    }
    # In acid drainage, metals complex much of the sulfate.
    for key, element in (("Fe", "Fe(2)"), ("Mn", "Mn(2)"), ("Al", "Al"), ("Sr", "Sr"), ("NO3-N", "N(5)")):
        if key in ions.minor:
            amounts[element] = ions.minor[key] / get_analyte(key).charge
    return amounts
