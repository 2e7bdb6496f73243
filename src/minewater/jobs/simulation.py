"""Synthetic data for the demo. No value was measured, and none supports a claim of accuracy."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.analytes import CATIONS, MAJOR_IONS, get_analyte
from minewater.core.arrays import Floats
from minewater.core.storage import Upload
from minewater.jobs.reuse_simulation import simulate_demand_table, simulate_stream_table

TITLE = "Simulated data, not measurements (模拟数据，非实测)"
# Typical meq/L of Na+K, Ca, Mg, Cl, SO4 and HCO3, and the number of ledger samples.
SOURCES = {
    "goaf": ([5.5, 9.5, 6.0, 1.4, 14.5, 5.1], 20),
    "ordovician": ([1.3, 5.0, 2.3, 0.8, 2.6, 5.2], 22),
    "taiyuan": ([3.0, 4.6, 2.6, 1.2, 3.6, 5.4], 17),
    "sandstone": ([9.5, 1.6, 1.0, 1.9, 2.8, 7.4], 18),
}
GAUGE_KEYS = ("flow", "water_level", "water_depth", "rainfall")
HEADINGS = ("sample", "source", "site", "date")
ROUTINE_INDICATORS = ("TDS", "SO4", "Cl", "hardness", "Fe")
# The paper's other indicators: (typical value, log sensitivity to salinity, log sensitivity to old workings).
TRACE_INDICATORS = {
    "sulfide": (0.006, 0, 0.3), "CODMn": (1.3, 0.1, 0.3), "Cr6+": (0.005, 0, 0), "NH4-N": (0.1, 0.2, 0.4),
    "phenols": (0.0006, 0, 0.2), "NO3-N": (2.5, 0.2, -0.3), "F": (0.6, 0.2, 0), "turbidity": (1.5, 0, 0.4),
    "Hg": (0.00008, 0, 0), "Se": (0.002, 0.2, 0), "gross_alpha": (0.08, 0.3, 0), "gross_beta": (0.15, 0.3, 0),
    "surfactants": (0.05, 0, 0), "Zn": (0.04, 0, 0.5), "Fe": (0.17, 0.1, 0.9), "Cd": (0.0004, 0, 0.3),
    "Pb": (0.002, 0, 0.3), "Al": (0.03, 0, 0.5), "colony_count": (35, 0, 0.2),
}  # fmt: skip
# Standard deviations of the natural logarithm.
SITE_ION_SIGMA = 0.3
SITE_SALINITY_SIGMA = 0.15
LABORATORY_SIGMA = 0.02
QUALITY_SALINITY_SIGMA = 0.3
TRACE_SIGMA = 0.3
RESAMPLED_SITE_STEP = 8  # every nth site is sampled twice
LEDGER_DAYS = 2000
SAMPLING_INTERVAL_DAYS = 14  # at the monitored face
INRUSH_PROGRESS = (0,) * 12 + (0.3, 0.75, 1)  # by week, as a fraction of the final rise in flow and drawdown
QUALITY_SAMPLE_COUNT = 80  # as in the network's paper
QUALITY_DIRICHLET_ALPHA = {"goaf": 0.4, "ordovician": 1, "taiyuan": 1, "sandstone": 0.8}


@dataclass(frozen=True)
class SimulatedMine:
    """CSV files: a ledger, new inrush samples, a time series from one face, full analyses, gauge readings, and the
    streams and demands of a reuse plan.
    """

    ledger: Upload
    inrush: Upload
    monitoring: Upload
    quality: Upload
    gauges: Upload
    streams: Upload
    demands: Upload


def simulate_mine(names: dict[str, str], seed: int = 7, headings: Sequence[str] = HEADINGS) -> SimulatedMine:
    """Return the files of a simulated mine. `names` has the labels of `SOURCES` and, optionally, `GAUGE_KEYS`."""
    rng = np.random.default_rng(seed)
    ions = [f"{ion} (mg/L)" for ion in MAJOR_IONS]
    sample, source, site_heading, date = headings
    typical_meq = {key: np.array(meq) for key, (meq, _) in SOURCES.items()}
    rows: list[list[object]] = []
    for key, (_, count) in SOURCES.items():
        for site_index in range(count):
            site_meq = typical_meq[key] * rng.lognormal(0, SITE_ION_SIGMA, len(MAJOR_IONS))
            site_meq *= rng.lognormal(0, SITE_SALINITY_SIGMA)
            sample_count = 2 if site_index % RESAMPLED_SITE_STEP == 0 else 1
            for _ in range(sample_count):
                day = np.datetime64("2019-01-01") + np.timedelta64(rng.integers(LEDGER_DAYS), "D")
                rows.append(
                    [
                        f"SIM-{len(rows) + 1:02}",
                        names[key],
                        f"{key[0].upper()}{site_index + 1}",
                        day,
                        *_simulate_analysis(site_meq, rng),
                    ]
                )
    ledger = _build_csv_upload("simulated-ledger.csv", [sample, source, site_heading, date, *ions], rows)

    compositions = [
        typical_meq["sandstone"],
        0.3 * typical_meq["ordovician"] + 0.7 * typical_meq["taiyuan"],
        typical_meq["goaf"],
    ]
    rows = [
        [f"SIM-N{number}", *_simulate_analysis(composition, rng)] for number, composition in enumerate(compositions, 1)
    ]
    inrush = _build_csv_upload("simulated-inrush.csv", [sample, *ions], rows)
    fractions = [0, 0, 0, 0, 0, 0, 0.15, 0.35, 0.55, 0.75]
    mixtures = [
        (1 - fraction) * typical_meq["sandstone"] + fraction * typical_meq["ordovician"] for fraction in fractions
    ]
    rows = [
        [
            f"SIM-T{number + 1}",
            "F3102",
            np.datetime64("2025-03-01") + np.timedelta64(SAMPLING_INTERVAL_DAYS * number, "D"),
            *_simulate_analysis(composition, rng),
        ]
        for number, composition in enumerate(mixtures)
    ]
    monitoring = _build_csv_upload("simulated-monitoring.csv", [sample, site_heading, date, *ions], rows)
    quality = _simulate_quality_file(typical_meq, rng)
    streams = _build_csv_upload("simulated-streams.csv", *simulate_stream_table(names))
    demands = _build_csv_upload("simulated-demands.csv", *simulate_demand_table(names))
    gauges = _simulate_gauge_file(names, headings, seed)
    return SimulatedMine(ledger, inrush, monitoring, quality, gauges, streams, demands)


def _simulate_gauge_file(names: dict[str, str], headings: Sequence[str], seed: int) -> Upload:
    """Return weekly readings in which a face's flow rises from 30 to 180 m³/h while one borehole falls 12 m."""
    rng = np.random.default_rng(seed)
    _, source, site, date = headings
    rows: list[list[object]] = []
    for week, progress in enumerate(INRUSH_PROGRESS):
        day = np.datetime64("2025-03-03") + np.timedelta64(7 * week, "D")
        gauge_day = day - np.timedelta64(1, "D")
        flow = round((30 + 150 * progress) * rng.lognormal(0, 0.03))
        level, depth = rng.normal([-118 - 12 * progress, 164 + 0.15 * week], 0.1).round(2).tolist()
        rows += [
            ["OB1", names["ordovician"], gauge_day, "", level, "", ""],
            ["TB2", names["taiyuan"], gauge_day, "", "", depth, ""],
            ["F3205", "", day, flow, "", "", round(rng.exponential(12), 1)],
        ]
    columns = [f"{names.get(key, get_analyte(key).en)} ({get_analyte(key).unit})" for key in GAUGE_KEYS]
    return _build_csv_upload("simulated-gauges.csv", [site, source, date, *columns], rows)


def _simulate_analysis(meq: Floats, rng: np.random.Generator) -> list[float]:
    """Return `meq` in mg/L, after balancing its charges and adding log-normal laboratory error."""
    is_cation = np.isin(MAJOR_IONS, CATIONS)
    side_totals = np.where(is_cation, meq[is_cation].sum(), meq[~is_cation].sum())
    balanced = meq / side_totals * meq.sum() / 2
    measured = balanced * rng.lognormal(0, LABORATORY_SIGMA, len(MAJOR_IONS))
    return [round(value, 1) for value in (measured * MG_PER_MEQ).tolist()]


def _simulate_quality_file(typical_meq: dict[str, Floats], rng: np.random.Generator) -> Upload:
    """Return a file of samples with the 24 indicators that the network paper used."""
    rows = []
    for number in range(1, QUALITY_SAMPLE_COUNT + 1):
        fractions = rng.dirichlet([QUALITY_DIRICHLET_ALPHA[key] for key in typical_meq])
        salinity = rng.normal()
        mixture = fractions @ np.array(list(typical_meq.values()))
        salinity_factor = np.exp(QUALITY_SALINITY_SIGMA * (salinity - 0.5))
        mg = dict(zip(MAJOR_IONS, _simulate_analysis(mixture * salinity_factor, rng), strict=True))
        goaf_fraction = fractions[list(typical_meq).index("goaf")]
        workings = 3 * goaf_fraction - 0.4 + 0.6 * rng.normal()  # mean about 0, standard deviation about 1
        traces = [
            typical_value * np.exp(salinity_slope * salinity + workings_slope * workings + TRACE_SIGMA * rng.normal())
            for typical_value, salinity_slope, workings_slope in TRACE_INDICATORS.values()
        ]
        hardness_meq = sum(mg[ion] / get_analyte(ion).mg_per_meq for ion in ("Ca", "Mg"))
        hardness = hardness_meq * get_analyte("hardness").mg_per_meq
        tds = np.sum(list(mg.values())) - mg["HCO3"] / 2  # half the bicarbonate is lost on drying
        values = [tds, hardness, mg["Na+K"], mg["Cl"], mg["SO4"], *traces]
        rows.append([f"SIM-Q{number:02}", *(f"{value:.3g}" if value < 1000 else f"{value:.0f}" for value in values)])
    keys = ("TDS", "hardness", "Na", "Cl", "SO4", *TRACE_INDICATORS)
    return _build_csv_upload(
        "simulated-quality.csv", ["sample", *(f"{key} ({get_analyte(key).unit})" for key in keys)], rows
    )


def _build_csv_upload(name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> Upload:
    text = io.StringIO()
    csv.writer(text).writerows([[TITLE], header, *rows])
    return Upload(name, text.getvalue().encode("utf-8-sig"))
