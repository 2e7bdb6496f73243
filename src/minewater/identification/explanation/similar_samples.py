"""The ledger samples whose rules a sample activates."""

from dataclasses import dataclass

import numpy as np

from minewater.brb.explanation.activated_rules import (
    rank_sample_rules,
)
from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, MG_PER_MEQ, MINOR_IONS, Ions
from minewater.core.analytes import MAJOR_IONS, get_analyte
from minewater.core.arrays import Floats
from minewater.identification.ledger_record import LedgerRecord
from minewater.identification.model import SourceModel
from minewater.samples.table import Qualifier, Samples


@dataclass(frozen=True)
class PastSample:
    """A ledger sample. An unmeasured ion is NaN; a non-detect is listed in `undetected` and has its detection limit."""

    sample: str
    source: str
    weight: float
    ions: dict[str, float]
    undetected: tuple[str, ...]
    site: str
    date: str
    is_unbalanced: bool


def find_similar_samples(model: SourceModel, features: Floats, sample: Samples) -> tuple[PastSample, ...]:
    """Return the ledger samples whose rules `sample` activates, strongest first."""
    rules = model.rules
    weighted_rows = rank_sample_rules(rules, features, rules.build_location_distance(sample))
    return tuple(describe_ledger_sample(model, row, weight) for weight, row in weighted_rows)


def describe_ledger_sample(model: SourceModel, row: int, weight: float) -> PastSample:
    ledger = model.ledger
    concentrations = ledger.ions[row] / (MG_PER_MEQ if ledger.percent else 1)
    qualifiers = dict(zip(model.rules.inputs, ledger.qualifiers[row].tolist(), strict=True))
    undetected = tuple(ion for ion in MAJOR_IONS if qualifiers.get(ion) == Qualifier.BELOW)
    ions = dict(zip(MAJOR_IONS, concentrations.tolist(), strict=True))
    for ion in MAJOR_IONS:
        if qualifiers.get(ion) == Qualifier.MISSING:
            ions[ion] = np.nan
        elif ion in undetected:
            ions[ion] *= 2  # the model stores half the detection limit
    source = model.sources[model.rules.sample_rules.classes[row]]
    is_unbalanced = Qualifier.MISSING not in map(qualifiers.get, MAJOR_IONS) and _is_unbalanced(ledger, row)
    return PastSample(
        ledger.ids[row], source, weight, ions, undetected, ledger.sites[row], ledger.dates[row], is_unbalanced
    )


def _is_unbalanced(ledger: LedgerRecord, row: int) -> bool:
    """Return whether the charge balance of `row` fails, counting the minor ions that `ledger` stores as tracers."""
    minor = {}
    for tracer in ledger.tracers:
        if tracer.key in MINOR_IONS and not ledger.percent:
            analyte = get_analyte(tracer.key)
            minor[tracer.key] = np.nan_to_num(tracer.bounds[[row]].mean(1)) / analyte.molar_mass * analyte.charge
    mg = ledger.ions[[row]]
    return bool(abs(Ions(mg, mg / MG_PER_MEQ, minor).balance[0]) > BALANCE_FAIL_PERCENT)
