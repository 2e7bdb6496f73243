"""Pair the inlet and outlet of each treatment plant, and compute the measured removal across it."""

import re
from dataclasses import dataclass

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS, get_analyte
from minewater.core.arrays import Dates, Ints, Mask, Strings, factorize_strings
from minewater.io.parsing.normalization import make_label_key
from minewater.quality.amounts import AnalyteAmounts

_INLET = r"[进入]水?口|[进原]水|处理(?:设施|站)?前|(?:产生|进[水口])浓度"
_INLET_EN = r"influent|inlet|inflow|feed|raw(?: water)?|before(?: treatment)?"
_OUTLET = r"出水?口|[出产]水|处理(?:设施|站)?后|(?:排放|出[水口])浓度"
_OUTLET_EN = r"effluent|outlet|outflow|treated(?: water)?|after(?: treatment)?"
# The stage ends the name, apart from a number or a bracket, or is a separate first word.
_STAGE = rf"(?:(?P<inlet>{_INLET}|(?<![a-z])(?:{_INLET_EN}))|{_OUTLET}|(?<![a-z])(?:{_OUTLET_EN}))"
_STAGE_SUFFIX = re.compile(rf"[(（]?{_STAGE}(?:水质|水样)?[)）]?(?P<number>[-_ ]?\d{{1,2}}#?)?$", re.IGNORECASE)
_STAGE_PREFIX = re.compile(rf"^{_STAGE}[ :：_-]+(?P<number>)", re.IGNORECASE)
_POINT_NUMBER = re.compile(r"^[★☆]?[A-Za-z]{0,2}\d{1,2}[#＃ ]\s*")
_SEPARATORS = " -_:：/·,，"
_CONCENTRATION_UNITS = ("mg/L", "µS/cm", "NTU", "Pt-Co", "Bq/L", "MPN/100mL", "MPN/L", "CFU/mL", "count/10L")


@dataclass(frozen=True, eq=False)
class TreatmentPlant:
    """The sampling points before and after one plant, and their rows. `name` is "" if the points are only stages."""

    name: str
    inlet: str
    outlet: str
    inlet_rows: Ints
    outlet_rows: Ints


@dataclass(frozen=True)
class Removal:
    """The mean inlet and outlet concentration of one analyte, in its canonical unit.

    A non-detect counts as its detection limit at the outlet and as 0 at the inlet, and ">x" counts as x at the inlet.
    `fraction` is then a lower bound. `is_paired` is whether the means cover only days sampled on both sides.
    """

    inlet_mean: float
    outlet_mean: float
    inlet_count: int
    outlet_count: int
    is_lower_bound: bool
    is_paired: bool

    @property
    def fraction(self) -> float:
        """1 - outlet / inlet, which is negative if the concentration rises."""
        return 1 - self.outlet_mean / self.inlet_mean


def split_stage(point: str) -> tuple[str, str]:
    """Return the plant name in the sampling point `point`, and its side: "inlet", "outlet", or "" if it has none."""
    match = _STAGE_SUFFIX.search(point) or _STAGE_PREFIX.search(point)
    if match is None:
        return point, ""
    name = (point[: match.start()] + point[match.end() :]).strip(_SEPARATORS)
    return f"{name} {(match['number'] or '').strip(_SEPARATORS)}".strip(), "inlet" if match["inlet"] else "outlet"


def list_plant_keys(point: str) -> list[str]:
    """Return the comparison keys of the names that the plant of `point` can have, with and without its number."""
    name, side = split_stage(point)
    return [make_label_key(name), make_label_key(_POINT_NUMBER.sub("", f"{name} "))] if side else []


def find_treatment_plants(points: Strings) -> list[TreatmentPlant]:
    """Return the plants that have one inlet and one outlet among `points`, which names each sample's sampling point.

    Points such as "1#A站进口" and "2#A站出口" are paired without their numbers, unless that is ambiguous.
    """
    names, point_indices = factorize_strings(points)
    unpaired = {name: split_stage(name) for name in names}
    plants = []
    for ignores_numbers in (False, True):
        groups: dict[str, list[tuple[str, str, str]]] = {}
        for point, (plant_name, side) in unpaired.items():
            name = _POINT_NUMBER.sub("", f"{plant_name} ").strip() if ignores_numbers else plant_name
            if side:
                groups.setdefault(make_label_key(name), []).append((side, point, name))
        for group in map(sorted, groups.values()):
            if [side for side, _, _ in group] == ["inlet", "outlet"]:
                (_, inlet, name), (_, outlet, _) = group
                inlet_rows, outlet_rows = (np.flatnonzero(point_indices == names.index(end)) for end in (inlet, outlet))
                plants.append(TreatmentPlant(name, inlet, outlet, inlet_rows, outlet_rows))
                del unpaired[inlet], unpaired[outlet]
    return sorted(plants, key=lambda plant: plant.inlet_rows[0])


def compute_removals(amounts: AnalyteAmounts, plant: TreatmentPlant) -> dict[str, Removal]:
    """Return the removal of each analyte that was detected at the inlet of `plant` and has a bounded outlet result.

    The rows of `plant` index `amounts.samples`. If any day has results on both sides, only such days are used.
    """
    days = amounts.samples.dates.astype("datetime64[D]")
    removals = {}
    for key in amounts.samples.results:
        if key in HYDRAULIC_KEYS or get_analyte(key).unit not in _CONCENTRATION_UNITS or key == "DO":
            continue
        interval = amounts.get_interval(key)
        inlet = plant.inlet_rows[interval.measured[plant.inlet_rows]]
        outlet = plant.outlet_rows[interval.measured[plant.outlet_rows]]
        is_paired = bool(_is_on_days(days[inlet], days[outlet]).any())
        if is_paired:
            inlet = inlet[_is_on_days(days[inlet], days[outlet])]
            outlet = outlet[_is_on_days(days[outlet], days[inlet])]
        if not len(outlet) or not (interval.low[inlet] > 0).any() or np.isinf(interval.high[outlet]).any():
            continue
        rows = np.concatenate([inlet, outlet])
        removals[key] = Removal(
            inlet_mean=float(interval.low[inlet].mean()),
            outlet_mean=float(interval.high[outlet].mean()),
            inlet_count=len(inlet),
            outlet_count=len(outlet),
            is_lower_bound=bool((interval.low[rows] != interval.high[rows]).any()),
            is_paired=is_paired,
        )
    return removals


def _is_on_days(days: Dates, other_days: Dates) -> Mask:
    return np.asarray(np.isin(days, other_days) & ~np.isnat(days))
