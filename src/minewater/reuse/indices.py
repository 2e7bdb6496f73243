"""Scaling, corrosion and sodicity indices, as pure functions on arrays.

Concentrations are in mg/L, alkalinity is in mg/L as CaCO3, and temperature is in °C. An index is NaN where an input is
NaN or the index is undefined.
"""

import numpy as np

from minewater.chemistry.ions import compute_ratio
from minewater.chemistry.water_types import compute_sodium_adsorption_ratio
from minewater.core.analytes import get_analyte
from minewater.core.arrays import Floats

ZERO_CELSIUS_KELVIN = 273.15
TDS_PER_IONIC_STRENGTH = 40_000.0  # mg/L per mol/L (Langelier, 1936)
MAX_IONIC_STRENGTH = 0.4  # mol/L; the Davies equation has its maximum here, and is invalid above it


def to_meq(key: str, concentration: Floats) -> Floats:
    """Convert the `concentration` of analyte `key` from mg/L to meq/L."""
    return concentration / get_analyte(key).mg_per_meq


def compute_saturation_ph(ph: Floats, calcium: Floats, alkalinity: Floats, tds: Floats, temperature: Floats) -> Floats:
    """Return the pH of calcite saturation, pK2 - pKs + p[Ca] + p[HCO3] + 5 pf (Standard Methods 2330 B).

    pf is the negative logarithm of the activity coefficient of a monovalent ion. A `tds` of 0 gives an ideal solution.
    K2 and Ks are those of Plummer and Busenberg (1982).
    """
    kelvin = temperature + ZERO_CELSIUS_KELVIN
    log_kelvin = np.log10(kelvin)
    pk2 = 107.8871 + 0.03252849 * kelvin - 5151.79 / kelvin - 38.92561 * log_kelvin + 563713.9 / kelvin**2
    pks = 171.9065 + 0.077993 * kelvin - 2839.319 / kelvin - 71.595 * log_kelvin
    pkw = 4470.99 / kelvin + 0.01706 * kelvin - 6.0875
    pf = _compute_activity_term(tds, kelvin)
    carbonate_alkalinity = to_meq("alkalinity", alkalinity) / 1000 + 10 ** (pf - ph) - 10 ** (ph + pf - pkw)
    bicarbonate = np.where(alkalinity > 0, carbonate_alkalinity, np.nan) / (1 + 2 * 10 ** (ph + 3 * pf - pk2))
    calcium_molarity = calcium / get_analyte("Ca").molar_mass / 1000
    return np.asarray(pk2 - pks - _log_positive(calcium_molarity) - _log_positive(bicarbonate) + 5 * pf)


def _compute_activity_term(tds: Floats, kelvin: Floats) -> Floats:
    """Return -log10 of the activity coefficient of a monovalent ion, by the Davies equation."""
    ionic_strength = np.clip(tds / TDS_PER_IONIC_STRENGTH, 0, MAX_IONIC_STRENGTH)
    dielectric_constant = 60954 / (kelvin + 116) - 68.937
    root = np.sqrt(ionic_strength)
    return np.asarray(1.82e6 * (dielectric_constant * kelvin) ** -1.5 * (root / (1 + root) - 0.3 * ionic_strength))


def _log_positive(values: Floats) -> Floats:
    return np.asarray(np.log10(np.where(values > 0, values, np.nan)))


def compute_langelier(ph: Floats, saturation_ph: Floats) -> Floats:
    """Return the Langelier saturation index, pH - pHs. Water above 0 tends to deposit calcite."""
    return ph - saturation_ph


def compute_ryznar(ph: Floats, saturation_ph: Floats) -> Floats:
    """Return the Ryznar stability index, 2 pHs - pH. Water below 6 tends to scale, and above 7 to corrode."""
    return 2 * saturation_ph - ph


def compute_larson_skold(chloride: Floats, sulfate: Floats, alkalinity: Floats) -> Floats:
    """Return the Larson-Skold index of corrosivity to mild steel, (Cl + SO4) / alkalinity in meq/L."""
    return compute_ratio(to_meq("Cl", chloride) + to_meq("SO4", sulfate), to_meq("alkalinity", alkalinity))


def compute_sar(sodium: Floats, calcium: Floats, magnesium: Floats) -> Floats:
    """Return the sodium adsorption ratio, Na / sqrt((Ca + Mg) / 2) in meq/L."""
    return compute_sodium_adsorption_ratio(to_meq("Na", sodium), to_meq("Ca", calcium), to_meq("Mg", magnesium))


def compute_sodium_percentage(sodium: Floats, potassium: Floats, calcium: Floats, magnesium: Floats) -> Floats:
    """Return 100 Na / (Na + K + Ca + Mg) in meq/L (Wilcox, 1948)."""
    other_cations = to_meq("K", potassium) + to_meq("Ca", calcium) + to_meq("Mg", magnesium)
    return 100 * compute_ratio(to_meq("Na", sodium), to_meq("Na", sodium) + other_cations)


def compute_oxygen_saturation(temperature: Floats) -> Floats:
    """Return the solubility of oxygen in fresh water at 1 atm, in mg/L (Benson and Krause, 1984)."""
    coefficients = (-139.34411, 1.575701e5, -6.642308e7, 1.2438e10, -8.621949e11)
    return np.asarray(np.exp(np.polynomial.polynomial.polyval(1 / (temperature + ZERO_CELSIUS_KELVIN), coefficients)))
