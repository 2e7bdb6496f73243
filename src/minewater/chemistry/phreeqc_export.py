"""Convert samples to PHREEQC SOLUTION blocks for wateq4f.dat, each of which PHREEQC has solved."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from minewater.chemistry.checks import find_impossible_values, get_exact_values
from minewater.chemistry.ions import (
    BALANCE_FAIL_PERCENT,
    DISSOLVED_ALUMINIUM_PH,
    NO_BICARBONATE_PH,
    extract_major_ions,
)
from minewater.chemistry.phreeqc_engine import (
    BRINE_ELEMENTS,
    DEFAULT_PH,
    DEFAULT_TEMPERATURE_CELSIUS,
    PhreeqcEngine,
    format_solution_block,
)
from minewater.chemistry.saturation import compute_total_carbon
from minewater.core.analytes import MAJOR_IONS, get_analyte
from minewater.core.diagnostics import Finding, make_finding
from minewater.samples.table import Qualifier, Results, Samples

_ALKALINITY_KEYS = ("HCO3", "CO3", "OH")
# The element or redox state of each analyte. Analytes with the same one are summed, unless `_PREFERRED_KEYS` applies.
_ELEMENT_BY_KEY = {
    "Na+K": "Na",
    "SO4": "S(6)",
    "HCO3": "Alkalinity",
    "CO3": "Alkalinity",
    "OH": "Alkalinity",
    "Fe": "Fe(2)",
    "Fe2+": "Fe(2)",
    "Fe3+": "Fe(3)",
    "Mn": "Mn(2)",
    "SiO2": "Si",
    "PO4": "P",
    "NO3-N": "N(5)",
    "NO2-N": "N(3)",
    "NH4-N": "N(-3)",
    "sulfide": "S(-2)",
    "DO": "O(0)",
    **{key: key for key in ("Na", "K", "Ca", "Mg", "Cl", "F", "Br", "I", "B", "Li", "Rb", "Sr", "Ba", "Al")},
    **{key: key for key in ("Zn", "Cu", "Cd", "Pb", "Ni", "Ag", "As", "Se", "U")},
}
# An analyte is redundant in a sample that has one of these.
_PREFERRED_KEYS = {"Na+K": ("Na",), "Fe": ("Fe2+",), "alkalinity": ("HCO3",)}
_UNITS_PER_MOLE = {"CO3": 2, "DO": 2}  # equivalents of alkalinity; atoms of oxygen
_CONDITION_KEYS = ("pH", "temperature")


@dataclass(frozen=True)
class ExportedSolution:
    """The SOLUTION `block` of one sample, or "" if it has none, and `remarks` on how it differs from the analysis."""

    block: str
    remarks: tuple[Finding, ...]


def iter_solutions(samples: Samples) -> Iterator[ExportedSolution]:
    """Yield the solution of each sample, numbered by its position from 1. The ions must be concentrations."""
    samples = _prefer_dissolved(samples)
    impossible = {key: find_impossible_values(results) for key, results in samples.results.items()}
    values = {key: np.where(impossible[key], np.nan, get_exact_values(samples, key)) for key in samples.results}
    ph, temperature = (values.get(key, np.full(len(samples), np.nan)) for key in _CONDITION_KEYS)
    ions = extract_major_ions(samples, share_of_limit=0).mask_false_zeros()
    carbon = compute_total_carbon(samples, np.nan_to_num(ph, nan=DEFAULT_PH))
    engine = PhreeqcEngine()
    for row in range(len(samples)):
        row_values = {key: float(column[row]) for key, column in values.items() if not math.isnan(column[row])}
        remarks = _describe_inexact_results(samples, row, row_values)
        concentrations = _select_concentrations(samples, row, row_values, remarks)
        totals = _sum_by_element(concentrations)
        if not any(totals.values()):
            yield ExportedSolution("", (make_finding("phreeqc.no_concentrations"), *remarks))
            continue
        if missing_ions := [key for key, mg in zip(MAJOR_IONS, ions.mg[row], strict=True) if math.isnan(mg)]:
            remarks.append(make_finding("phreeqc.missing_ions", features=missing_ions))
        elif abs(ions.balance[row]) > BALANCE_FAIL_PERCENT:
            remarks.append(make_finding("phreeqc.unbalanced", limit=BALANCE_FAIL_PERCENT))
        if math.isnan(ph[row]):
            remarks.append(make_finding("phreeqc.ph_assumed", value=DEFAULT_PH))
        if math.isnan(temperature[row]):
            remarks.append(make_finding("phreeqc.temperature_assumed", value=DEFAULT_TEMPERATURE_CELSIUS))

        format_block = partial(format_solution_block, totals, ph[row], temperature[row], row + 1)
        # One run per sample, because an error in one solution would abort the user's whole run.
        if (output := engine.speciate(format_block)) is None and totals.get("Alkalinity") and carbon[row] >= 0:
            # PHREEQC has no solution if hydroxide or aluminium alone exceeds the alkalinity, so specify carbon instead.
            totals |= {"Alkalinity": 0.0, "C(4)": carbon[row]}
            remarks.append(make_finding("phreeqc.carbon_from_ions"))
            output = engine.speciate(format_block)
        if output is None:
            yield ExportedSolution("", (make_finding("phreeqc.unsolved"),))
            continue
        if output.is_brine:
            remarks.append(make_finding("phreeqc.brine"))
            if keys := [key for key in concentrations if BRINE_ELEMENTS.get(_ELEMENT_BY_KEY[key]) == ""]:
                remarks.append(make_finding("phreeqc.left_out", analytes=keys))
        yield ExportedSolution(format_block(output.is_brine, samples.title(row)), tuple(remarks))


def _prefer_dissolved(samples: Samples) -> Samples:
    """Return `samples` with the dissolved result in place of the total, wherever it was measured."""
    results = dict(samples.results)
    for key, (_, dissolved) in samples.fractions.items():
        if key in results:
            results[key] = replace(
                results[key],
                values=np.where(dissolved.is_measured, dissolved.values, results[key].values),
                qualifiers=np.where(dissolved.is_measured, dissolved.qualifiers, results[key].qualifiers),
            )
    return replace(samples, results=results)


def _describe_inexact_results(samples: Samples, row: int, row_values: dict[str, float]) -> list[Finding]:
    """Return remarks on the results of `row` that are not in `row_values`: censored, unreadable or impossible."""
    results_by_code: dict[str, list[Finding]] = {}
    for key, results in samples.results.items():
        qualifier = results.qualifiers[row]
        if key not in row_values and qualifier != Qualifier.MISSING:
            code = "phreeqc.non_detects" if qualifier == Qualifier.BELOW else "phreeqc.unusable"
            result = make_finding("phreeqc.result", analyte=key, text=_format_result(results, row))
            results_by_code.setdefault(code, []).append(result)
    return [make_finding(code, results=results) for code, results in results_by_code.items()]


def _format_result(results: Results, row: int) -> str:
    sign = {Qualifier.BELOW: "<", Qualifier.ABOVE: ">"}.get(Qualifier(results.qualifiers[row]), "")
    if math.isnan(value := results.values[row]):
        return "ND" if sign == "<" else "?"
    return f"{sign}{value:g} {results.unit}".strip()


def _select_concentrations(
    samples: Samples, row: int, row_values: dict[str, float], remarks: list[Finding]
) -> dict[str, float]:
    """Return the `row_values` to write, in mg/L, and append to `remarks` each omission and assumption."""
    selected = {
        key: value
        for key, value in row_values.items()
        if key not in _CONDITION_KEYS and not any(other in row_values for other in _PREFERRED_KEYS.get(key, ()))
    }
    if left_out := [key for key in selected if key not in _ELEMENT_BY_KEY]:
        remarks.append(make_finding("phreeqc.left_out", analytes=left_out))
    if zero_keys := [key for key, value in selected.items() if key in _ELEMENT_BY_KEY and value == 0]:
        remarks.append(make_finding("phreeqc.zeros", analytes=zero_keys))
    selected = {key: value for key, value in selected.items() if key in _ELEMENT_BY_KEY and value > 0}

    ph = row_values.get("pH", math.nan)
    has_dissolved_aluminium = "Al" in samples.fractions and samples.fractions["Al"][1].is_measured[row]
    if ph > DISSOLVED_ALUMINIUM_PH and not has_dissolved_aluminium and selected.pop("Al", 0.0) > 0:
        remarks.append(make_finding("phreeqc.particulate_aluminium", value=DISSOLVED_ALUMINIUM_PH))
    if ph < NO_BICARBONATE_PH and selected.keys() & _ALKALINITY_KEYS:
        selected = {key: value for key, value in selected.items() if key not in _ALKALINITY_KEYS}
        remarks.append(make_finding("phreeqc.acid_alkalinity", value=NO_BICARBONATE_PH))
    if "Na+K" in selected:
        selected["Na+K"] = max(selected["Na+K"] - selected.get("K", 0.0), 0.0)
        remarks.append(make_finding("phreeqc.sodium_combined"))
    if "Fe" in selected:
        selected["Fe"] = max(selected["Fe"] - selected.get("Fe3+", 0.0), 0.0)
        remarks.append(make_finding("phreeqc.iron_ferrous"))
    elif "Fe2+" in row_values and "Fe3+" not in selected and row_values.get("Fe", 0.0) > row_values["Fe2+"]:
        selected["Fe3+"] = row_values["Fe"] - row_values["Fe2+"]
        remarks.append(make_finding("phreeqc.iron_by_difference"))
    if open_keys := [key for key in selected if key in samples.results and samples.results[key].open_basis[row]]:
        remarks.append(make_finding("phreeqc.open_basis", analytes=open_keys))
    return selected


def _sum_by_element(concentrations: dict[str, float]) -> dict[str, float]:
    """Return the totals of `concentrations`, which are in mg/L, in mmol/L (alkalinity in meq/L)."""
    totals: dict[str, float] = {}
    for key, value in concentrations.items():
        element = _ELEMENT_BY_KEY[key]
        totals[element] = totals.get(element, 0.0) + _UNITS_PER_MOLE.get(key, 1) * value / get_analyte(key).molar_mass
    return totals
