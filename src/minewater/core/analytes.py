"""The analyte registry, loaded from `analytes.csv`, and conversion between reporting bases.

`basis` is the species that a stored value is expressed as. An alias may imply another basis: `NO3=NO3` is the ion, and
`nitrate=?` leaves the basis unspecified.
"""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

CATIONS = ("Na+K", "Ca", "Mg")
ANIONS = ("Cl", "SO4", "HCO3")
MAJOR_IONS = CATIONS + ANIONS
HYDRAULIC_KEYS = ("flow", "water_level", "water_depth", "water_pressure", "rainfall")  # measured on site
UNSPECIFIED_BASIS = "?"
PERCENT = "meq%"
PRESENCE = "presence"
# For each element: the mass of each species, in grams, that contains one mole of it.
ELEMENT_BASES = (
    {"N": 14.007, "NO3": 62.004, "NO2": 46.005, "NH4": 18.039, "NH3": 17.031},
    {"P": 30.974, "PO4": 94.970},
    {"S": 32.06, "SO4": 96.056, "H2S": 34.076},
    {"Si": 28.085, "SiO2": 60.083, "H2SiO3": 78.098},
)


@dataclass(frozen=True)
class Analyte:
    key: str
    en: str
    zh: str
    unit: str
    molar_mass: float = 0.0
    charge: int = 0
    basis: str = ""
    cas: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def mg_per_meq(self) -> float:
        return self.molar_mass / abs(self.charge)

    @property
    def is_signed(self) -> bool:
        """Whether a negative value is a valid result."""
        if self.key in REUSE_INDICES:
            return self.key == "langelier"
        return self.unit in ("‰", "mV", "°C", "m") or self.key in ("acidity", "pH") or self.key not in load_analytes()


# A standard can limit these. They are always calculated, so no column is read as one.
REUSE_INDICES = {
    key: Analyte(key, english, chinese, "", aliases=tuple(aliases))
    for key, english, chinese, *aliases in (
        (
            "langelier",
            "Langelier index",
            "朗格利尔指数",
            "LSI",
            "Langelier saturation index",
            "朗格利尔饱和指数",
            "朗格里尔指数",
        ),
        (
            "ryznar",
            "Ryznar index",
            "雷兹纳指数",
            "RSI",
            "Ryznar stability index",
            "雷兹纳稳定指数",
            "赖兹纳指数",
            "稳定指数",
        ),
        ("larson_skold", "Larson-Skold index", "拉森指数", "Larson index", "Larson ratio", "拉森比", "拉森比率"),
        ("sar", "sodium adsorption ratio", "钠吸附比"),
    )
}


@cache
def load_analytes() -> dict[str, Analyte]:
    """Return every registered analyte, by key."""
    lines = files(__package__).joinpath("analytes.csv").read_text(encoding="utf-8").splitlines()
    analytes_by_key = {}
    for row in csv.reader(lines[1:]):
        key, english, chinese, unit, molar_mass, charge, basis, cas, names = row
        aliases = tuple(filter(None, names.split("|")))
        analytes_by_key[key] = Analyte(
            key, english, chinese, unit, float(molar_mass or 0), int(charge or 0), basis, cas, aliases
        )
    return analytes_by_key


def get_analyte(key: str) -> Analyte:
    """Return the analyte or reuse index `key`, or a unitless placeholder for a user-defined numeric column."""
    return load_analytes().get(key) or REUSE_INDICES.get(key) or Analyte(key, key, key, "")


def get_basis_factor(from_basis: str, to_basis: str) -> float:
    """Return the factor that converts a mass as `from_basis` to `to_basis`, or 0 if they share no element."""
    for masses in ELEMENT_BASES:
        if from_basis in masses and to_basis in masses:
            return masses[to_basis] / masses[from_basis]
    return 0.0
