"""Synthetic streams and demands for the demo's reuse plan. No value was measured."""

import numpy as np

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.analytes import MAJOR_IONS, get_analyte

DISCHARGE_STANDARDS = ("gb20426:new", "mee2020-63")
OTHER_ANALYTES = ("pH", "SS", "turbidity", "COD", "Fe", "Mn", "Al", "F")
# Flow in m³/d; meq/L of Na+K, Ca, Mg, Cl, SO4 and HCO3; and the values of `OTHER_ANALYTES`.
STREAMS = {
    "sump": (4800, [26, 3.2, 2.2, 12, 14.4, 5], [7.8, 320, 210, 64, 0.25, 0.06, 0.1, 0.9]),
    "drainage": (600, [1.3, 3.6, 1.9, 0.8, 1.8, 4.2], [7.5, 4, 1.5, 5, 0.04, 0.01, 0.02, 0.4]),
    "acid": (360, [5, 6, 4, 1.4, 16.2, 0], [3.6, 40, 30, 22, 45, 1.8, 6, 0.7]),
}
DEMANDS = {
    "sprays": (1800, "gb50383"),
    "washing": (1100, "gb50359"),
    "greening": (500, "gbt18920:greening"),
    "power": (1900, "gbt19923:process"),
}
DEMAND_HEADINGS = ("use", "flow", "standard")
LABEL_KEYS = (*STREAMS, *DEMANDS, "site_heading", "use_heading", "flow_heading", "standard_heading")

type Table = tuple[list[str], list[list[object]]]


def simulate_stream_table(names: dict[str, str]) -> Table:
    """Return the header and rows of the streams. `names` has the label of any key of `STREAMS`."""
    keys = ("TDS", "hardness", *MAJOR_IONS, *OTHER_ANALYTES)
    header = [names.get("site_heading", "site"), f"{names.get('flow', 'flow')} (m³/d)"]
    header += [key if key == "pH" else f"{key} ({get_analyte(key).unit})" for key in keys]
    rows: list[list[object]] = []
    for key, (flow, meq, others) in STREAMS.items():
        ions = np.array(meq) * MG_PER_MEQ
        tds = ions.sum() - ions[MAJOR_IONS.index("HCO3")] / 2  # half the bicarbonate is lost on drying
        hardness = sum(meq[MAJOR_IONS.index(ion)] for ion in ("Ca", "Mg")) * get_analyte("hardness").mg_per_meq
        rows.append([names.get(key, key), flow, *map(round, (tds, hardness, *ions)), *others])
    return header, rows


def simulate_demand_table(names: dict[str, str]) -> Table:
    rows: list[list[object]] = [[names.get(key, key), flow, standard] for key, (flow, standard) in DEMANDS.items()]
    use, flow, standard = (names.get(f"{key}_heading", key) for key in DEMAND_HEADINGS)
    return [use, f"{flow} (m³/d)", standard], rows
