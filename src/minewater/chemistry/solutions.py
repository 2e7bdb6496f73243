"""PHREEQC calculations on design waters: the pH and saturation of a mixture, and the reagent dose for a target pH."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from minewater.chemistry.ions import NO_BICARBONATE_PH
from minewater.chemistry.phreeqc_engine import DEFAULT_PH, PH_PHASE, PhreeqcEngine, format_solution_block
from minewater.core.analytes import get_analyte

LIME_MOLAR_MASS = 74.093  # g/mol of Ca(OH)2
SULFURIC_ACID_MOLAR_MASS = 98.079
MAX_DISSOLVED_METAL_PH = 6.5  # above it, total iron and aluminium are taken to be particulate
# Conditional constants of carbonic acid at 25 °C and an ionic strength of about 0.02 mol/kg.
_K1, _K2, _KW = 10**-6.29, 10**-10.15, 10**-13.94
_ELEMENT_BY_KEY = {"Na": "Na", "K": "K", "Ca": "Ca", "Mg": "Mg", "Cl": "Cl", "SO4": "S(6)"}
_METAL_BY_KEY = {"Fe": "Fe(2)", "Al": "Al", "Mn": "Mn(2)"}
_AERATION = "O2(g) -0.68 10\nFe(OH)3(a) 0 0\nAl(OH)3(a) 0 0\n"


@dataclass(frozen=True)
class Solution:
    """Concentrations in mg/L by analyte key, with alkalinity as CaCO3. `ph` is NaN if it is unknown."""

    results: Mapping[str, float]
    ph: float

    @property
    def has_buffer_capacity(self) -> bool:
        """Whether the response to acid or base can be calculated."""
        return self.ph < NO_BICARBONATE_PH or ("alkalinity" in self.results and not math.isnan(self.ph))

    def get_millimoles(self, key: str) -> float:
        return self.results.get(key, 0.0) / get_analyte(key).molar_mass

    def format_block(self, number: int = 1, is_brine: bool = False) -> str:
        totals = {element: self.get_millimoles(key) for key, element in _ELEMENT_BY_KEY.items()}
        if "Na" not in self.results:
            totals |= {"Na": self.get_millimoles("Na+K"), "K": 0.0}
        if self.ph < MAX_DISSOLVED_METAL_PH:
            totals |= {element: self.get_millimoles(key) for key, element in _METAL_BY_KEY.items()}
        alkalinity = self.get_millimoles("alkalinity")
        if self.ph > MAX_DISSOLVED_METAL_PH and alkalinity > 2 * _compute_water_alkalinity(self.ph):
            totals["Alkalinity"] = alkalinity
        elif not self.ph < NO_BICARBONATE_PH:
            # PHREEQC has no solution if hydroxide or aluminium alone exceeds the alkalinity, so specify carbon instead.
            totals["C(4)"] = _compute_total_carbon(alkalinity, DEFAULT_PH if math.isnan(self.ph) else self.ph)
        return format_solution_block(totals, self.ph, self.results.get("temperature", math.nan), number, is_brine)


@dataclass(frozen=True)
class Speciation:
    """The pH and saturation indices of a mixture. An index is NaN if its elements are absent."""

    ph: float
    calcite: float
    gypsum: float
    is_brine: bool


@dataclass(frozen=True)
class Titration:
    """The reagent that brings a solution to a pH, in mmol/L, and the final alkalinity in mg/L as CaCO3."""

    millimoles: float
    alkalinity: float


def speciate_mixture(engine: PhreeqcEngine, parts: Sequence[tuple[float, Solution]]) -> Speciation | None:
    """Mix `parts`, which are (volume, solution), with no loss of CO2. Return None if PHREEQC finds no solution.

    If acid water is mixed with another, its iron is oxidised, and iron and aluminium may precipitate as hydroxides.
    """
    total_volume = sum(volume for volume, _ in parts)
    has_metals = any(
        solution.ph < MAX_DISSOLVED_METAL_PH and solution.results.keys() & _METAL_BY_KEY for _, solution in parts
    )

    def format_input(is_brine: bool) -> str:
        text = "".join(solution.format_block(number, is_brine) for number, (_, solution) in enumerate(parts, 1))
        if len(parts) == 1:
            return text
        text += "MIX 1\n" + "".join(f"{number} {part[0] / total_volume:.9g}\n" for number, part in enumerate(parts, 1))
        return text + (f"EQUILIBRIUM_PHASES 1\n{_AERATION}" if has_metals and not is_brine else "")

    if (output := engine.speciate(format_input)) is None:
        return None
    return Speciation(output.ph, output.indices["calcite"], output.indices["gypsum"], output.is_brine)


def titrate_solution(engine: PhreeqcEngine, solution: Solution, target_ph: float) -> Titration | None:
    """Return the Ca(OH)2 that raises `solution` to `target_ph`, or the H2SO4 that lowers it; None if PHREEQC fails.

    Lime also neutralises dissolved CO2, and the acid released as iron, aluminium and manganese precipitate in air.
    """
    is_raised = target_ph > solution.ph
    phases = f"{PH_PHASE} {-target_ph:.6g} {'Ca(OH)2' if is_raised else 'H2SO4'} 10\n"
    if is_raised:
        phases += f"{_AERATION}Pyrolusite 0 0\n"
    output = engine.run(f"{solution.format_block()}EQUILIBRIUM_PHASES 1\n{phases}")
    if output is None:
        return None
    alkalinity = 1000 * output["Alk(eq/kgw)"] * get_analyte("alkalinity").molar_mass
    return Titration(max(-1000 * output[f"d_{PH_PHASE}"], 0.0), max(alkalinity, 0.0))


def estimate_base_demand(solution: Solution, target_ph: float) -> float:
    """Return the strong base, in meq/L, that brings `solution` to `target_ph`; negative if acid is needed.

    This quantity mixes linearly, unlike pH. It is a closed-form first estimate, which PHREEQC then checks.
    """
    alkalinity = solution.get_millimoles("alkalinity")
    carbon = 0.0 if solution.ph < NO_BICARBONATE_PH else _compute_total_carbon(alkalinity, solution.ph)
    demand = carbon * (_compute_carbon_charge(target_ph) - _compute_carbon_charge(solution.ph))
    demand += _compute_water_alkalinity(target_ph) - _compute_water_alkalinity(solution.ph)
    if solution.ph < min(target_ph, MAX_DISSOLVED_METAL_PH):
        demand += 2 * solution.get_millimoles("Fe") + 3 * solution.get_millimoles("Al")
    return demand


def _compute_total_carbon(alkalinity: float, ph: float) -> float:
    """Return the inorganic carbon in mmol/L, from `alkalinity` in meq/L."""
    return max(alkalinity - _compute_water_alkalinity(ph), 0.0) / _compute_carbon_charge(ph) if alkalinity else 0.0


def _compute_carbon_charge(ph: float) -> float:
    """Return the alkalinity of one mole of inorganic carbon at `ph`, in equivalents."""
    hydrogen = math.pow(10, -ph)
    return (_K1 * hydrogen + 2 * _K1 * _K2) / (hydrogen**2 + _K1 * hydrogen + _K1 * _K2)


def _compute_water_alkalinity(ph: float) -> float:
    """Return [OH-] - [H+] in meq/L."""
    hydrogen = math.pow(10, -ph)
    return 1000 * (_KW / hydrogen - hydrogen)
