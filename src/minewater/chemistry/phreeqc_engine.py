"""Run PHREEQC, with the ion-association model for most waters and Pitzer's model for brines."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from minewater.core.diagnostics import to_printable

MINERALS = ("calcite", "dolomite", "gypsum")
# Agrees with pitzer.dat on gypsum in sea water, where the bundled phreeqc.dat is 0.16 lower.
PHREEQC_DATABASE = "wateq4f.dat"
BRINE_DATABASE = "pitzer.dat"
MAX_IONIC_STRENGTH = 0.7  # mol/kg, that of sea water; the validity limit of the ion-association model
DEFAULT_TEMPERATURE_CELSIUS = 25.0
DEFAULT_PH = 7.0  # used for gypsum only, whose index is nearly independent of pH
_MIN_VALID_INDEX = -99  # PHREEQC gives -999.999 for a mineral whose elements are absent
# pitzer.dat has no redox states of metals, and neither aluminium nor nitrate.
BRINE_ELEMENTS = {"Fe(2)": "Fe", "Mn(2)": "Mn", "Al": "", "N(5)": ""}
# PHREEQC reads these as a line separator, a comment and a continuation, so a description has their full-width forms.
_DESCRIPTION_ESCAPES = str.maketrans(";#\\", "；＃＼")
PH_PHASE = "Fix_pH"  # a pseudo-phase whose saturation index is -pH
# These definitions persist between runs, and are slow to repeat.
_DEFINITIONS = f"""PHASES
{PH_PHASE}
H+ = H+
log_k 0
SELECTED_OUTPUT
-reset false
-pH true
-ionic_strength true
-alkalinity true
-equilibrium_phases {PH_PHASE}
-saturation_indices Calcite Dolomite Gypsum
END
"""


@dataclass(frozen=True)
class SpeciationOutput:
    """The pH and the saturation index of each of `MINERALS`. `is_brine` is whether Pitzer's model gave them."""

    ph: float
    indices: dict[str, float]
    is_brine: bool


class PhreeqcEngine:
    """One PHREEQC instance for each database, loaded on first use. Not thread-safe."""

    def __init__(self) -> None:
        self._instances: dict[str, Any] = {}

    def run(self, text: str, database: str = PHREEQC_DATABASE) -> dict[str, float] | None:
        """Run the input `text`, and return the last row of its selected output, or None on an error."""
        if database not in self._instances:
            from phreeqc import Phreeqc  # type: ignore[import-untyped]

            self._instances[database] = Phreeqc()
            # On Windows, PHREEQC cannot open a path that contains Chinese characters.
            content = files("phreeqc").joinpath("databases", database).read_text(encoding="latin-1")
            self._instances[database].LoadDatabaseString(content)
            self._instances[database].RunString(_DEFINITIONS)
        instance = self._instances[database]
        if instance.RunString(f"{text}END\n") != 0:
            return None
        return {name: column[-1] for name, column in instance.GetSelectedOutput().items()}

    def speciate(self, format_input: Callable[[bool], str]) -> SpeciationOutput | None:
        """Speciate the input `format_input(is_brine)`, by Pitzer's model above `MAX_IONIC_STRENGTH`."""
        output = self.run(format_input(False))
        is_brine = output is not None and output["mu"] > MAX_IONIC_STRENGTH
        if is_brine:
            output = self.run(format_input(True), BRINE_DATABASE)
        if output is None:
            return None
        indices = {mineral: float(output[f"si_{mineral.title()}"]) for mineral in MINERALS}
        valid_indices = {mineral: index if index > _MIN_VALID_INDEX else math.nan for mineral, index in indices.items()}
        return SpeciationOutput(output["pH"], valid_indices, is_brine)


def format_solution_block(
    totals: Mapping[str, float],
    ph: float,
    temperature: float,
    number: int = 1,
    is_brine: bool = False,
    description: str = "",
) -> str:
    """Return a SOLUTION block with `totals` in mmol/L. A `ph` or `temperature` of NaN takes its default."""
    ph = DEFAULT_PH if math.isnan(ph) else ph
    temperature = DEFAULT_TEMPERATURE_CELSIUS if math.isnan(temperature) else temperature
    heading = f"SOLUTION {number} {to_printable(description).translate(_DESCRIPTION_ESCAPES)}"
    lines = [heading.rstrip(), "units mmol/L", f"pH {ph:.6g}", f"temp {temperature:.6g}"]
    if is_brine:
        lines.append("density 1 calculate")  # a litre of brine weighs well over a kilogram
        totals = {BRINE_ELEMENTS.get(name, name): amount for name, amount in totals.items()}
    lines += [f"{name} {amount:.9g}" for name, amount in totals.items() if name and amount > 0]
    return "\n".join(lines) + "\n"
