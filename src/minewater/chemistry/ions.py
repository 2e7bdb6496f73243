"""Major ion concentrations in mg/L and meq/L, and the charge balance."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from minewater.core.analytes import ANIONS, CATIONS, MAJOR_IONS, PERCENT, get_analyte
from minewater.core.arrays import Floats, Mask
from minewater.samples.table import Qualifier, Samples

# Column index of each ion in a major-ion array.
SODIUM = MAJOR_IONS.index("Na+K")
CALCIUM = MAJOR_IONS.index("Ca")
MAGNESIUM = MAJOR_IONS.index("Mg")
CHLORIDE = MAJOR_IONS.index("Cl")
SULFATE = MAJOR_IONS.index("SO4")
BICARBONATE = MAJOR_IONS.index("HCO3")
CATION_COLUMNS = [MAJOR_IONS.index(ion) for ion in CATIONS]
ANION_COLUMNS = [MAJOR_IONS.index(ion) for ion in ANIONS]

MG_PER_MEQ = np.array([get_analyte(key).mg_per_meq for key in MAJOR_IONS])
CHARGE_SIGNS = np.array([1 if ion in CATIONS else -1 for ion in MAJOR_IONS])
BALANCE_PASS_PERCENT = 5.0
BALANCE_FAIL_PERCENT = 10.0
MAX_PH = 14
NO_BICARBONATE_PH = 4.5
DISSOLVED_ALUMINIUM_PH = 5.5  # above this, aluminium is hydroxide or particulate and carries no charge
MINOR_IONS = ("CO3", "OH", "NO3-N", "NO2-N", "F", "Br", "NH4-N", "Fe", "Mn", "Al", "Zn", "Cu", "Sr", "Li")


@dataclass(frozen=True, eq=False)
class Ions:
    """Major ions, with columns in the order of `MAJOR_IONS` and NaN where not measured.

    `minor` holds other ions in meq/L, with anions negative. For a table in meq%, `percent` is set and the
    concentrations are those of water with 100 meq/L. `is_non_detect` marks the results reported as not detected.
    """

    mg: Floats
    meq: Floats
    minor: dict[str, Floats]
    percent: bool = False
    is_non_detect: Mask = field(default_factory=lambda: np.zeros(len(MAJOR_IONS), dtype=bool))

    @cached_property
    def totals(self) -> tuple[Floats, Floats]:
        """Total cations and total anions in meq/L, with unmeasured ions counted as 0."""
        charges = np.column_stack([np.nan_to_num(self.meq) * CHARGE_SIGNS, *self.minor.values()])
        return charges.clip(0).sum(1), -charges.clip(None, 0).sum(1)

    @cached_property
    def balance(self) -> Floats:
        """Charge balance error, 100 (cations - anions) / (cations + anions). NaN if a major ion is missing."""
        cations, anions = self.totals
        return np.where(np.isnan(self.meq).any(1), np.nan, 100 * compute_ratio(cations - anions, cations + anions))

    @cached_property
    def minimum_imbalance(self) -> Floats:
        """The charge balance error nearest 0 that any values of the missing major ions could give."""
        cations, anions = self.totals
        error = 100 * compute_ratio(cations - anions, cations + anions)
        can_balance = (np.isnan(self.meq) & (error[:, None] * CHARGE_SIGNS < 0)).any(1)
        return np.where(can_balance, 0.0, error)

    @cached_property
    def unbalanced_zeros(self) -> Mask:
        """Mask of the ions at 0, typed or not detected, where the charge balance fails with a deficit on their side."""
        return np.asarray((self.mg == 0) & (self.balance[:, None] * CHARGE_SIGNS < -BALANCE_FAIL_PERCENT))

    @cached_property
    def false_zeros(self) -> Mask:
        """Mask of the typed zeros that mean "not measured". A non-detect is a laboratory result, and never one."""
        return self.unbalanced_zeros & ~self.is_non_detect

    def mask_false_zeros(self) -> Ions:
        return replace(
            self, mg=np.where(self.false_zeros, np.nan, self.mg), meq=np.where(self.false_zeros, np.nan, self.meq)
        )

    def with_concentrations(self, mg: Floats) -> Ions:
        """Return a copy with the major ion concentrations `mg`, in mg/L."""
        return replace(self, mg=mg, meq=mg / MG_PER_MEQ)

    def compute_percentages(self) -> Floats:
        """Return the meq% of each major ion, with carbonate counted as bicarbonate."""
        meq = self.meq.copy()
        meq[:, BICARBONATE] -= self.minor.get("CO3", 0)
        return compute_meq_percentages(meq)


def extract_major_ions(samples: Samples, share_of_limit: float = 0.5) -> Ions:
    """Return the ions of `samples`, with each non-detect set to `share_of_limit` times its detection limit."""
    percent = any(samples.results[key].unit == PERCENT for key in MAJOR_IONS if key in samples.results)

    def get_mg(key: str) -> Floats:
        results = samples.results.get(key)
        if results is None:
            return np.full(len(samples), np.nan)
        is_above = results.qualifiers == Qualifier.ABOVE  # a right-censored result, such as >500, has no estimate
        values = np.where(is_above, np.nan, results.estimate(share_of_limit))
        if results.unit == PERCENT:
            return values * get_analyte(key).mg_per_meq
        return values

    def flag_non_detects(key: str) -> Mask:
        results = samples.results.get(key)
        return np.zeros(len(samples), dtype=bool) if results is None else results.has_qualifier(Qualifier.BELOW)

    mg = np.column_stack([get_mg(key) for key in MAJOR_IONS])
    is_non_detect = np.column_stack([flag_non_detects(key) for key in MAJOR_IONS])
    ph = samples.estimate("pH")
    ph = np.where((ph > 0) & (ph <= MAX_PH), ph, np.nan)
    has_no_bicarbonate = np.isnan(mg[:, BICARBONATE]) & (ph < NO_BICARBONATE_PH)
    # a sample with only a field pH has no ion analysis
    has_no_bicarbonate &= ~np.isnan(np.column_stack([mg, get_mg("Na")])).all(1)
    mg[has_no_bicarbonate, BICARBONATE] = 0
    meq = mg / MG_PER_MEQ
    sodium = get_mg("Na")
    potassium = np.nan_to_num(get_mg("K"))
    has_separate_sodium = ~np.isnan(sodium) & ~(mg[:, SODIUM] > 0)
    mg[has_separate_sodium, SODIUM] = (sodium + potassium)[has_separate_sodium]
    meq[has_separate_sodium, SODIUM] = (sodium / MG_PER_MEQ[SODIUM] + potassium / get_analyte("K").mg_per_meq)[
        has_separate_sodium
    ]
    is_non_detect[has_separate_sodium, SODIUM] = flag_non_detects("Na")[has_separate_sodium]

    minor = {}
    for key in MINOR_IONS:
        if key in samples.results and (not percent or samples.results[key].unit == PERCENT):
            minor[key] = np.nan_to_num(get_mg(key)) / get_analyte(key).molar_mass * get_analyte(key).charge
    if "Fe" in minor:
        minor["Fe"] += np.nan_to_num(samples.estimate("Fe3+")) / get_analyte("Fe").molar_mass
    if "Al" in minor:
        minor["Al"][ph > DISSOLVED_ALUMINIUM_PH] = 0
    if not percent:
        minor["H"] = np.nan_to_num(10 ** (3 - ph))  # 10^-pH mol/L, in meq/L
    return Ions(mg, meq, minor, percent, is_non_detect)


def compute_meq_percentages(meq: Floats) -> Floats:
    """Return each major ion in `meq` as a percentage of the three cations or the three anions."""
    return np.hstack([100 * compute_ratio(side, side.sum(1, keepdims=True)) for side in np.hsplit(meq, 2)])


def compute_ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Return `numerator / denominator`, or NaN where `denominator` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
