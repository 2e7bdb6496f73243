"""Simulated input files of any size, for timing only. They are not evidence of accuracy."""

import shutil

import numpy as np
import pandas as pd

from benchmarks.timing import run_process
from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.analytes import MAJOR_IONS
from minewater.core.diagnostics import Translator
from minewater.quality.grading import load_class_limits
from minewater.report.blocks import Table
from minewater.report.word import render_word_document

BLANK_FRACTION = 0.1
NON_DETECT_FRACTION = 0.14
INDICATORS = [key for key, limits in load_class_limits().items() if limits[2].high][:40]
EXTRA_INPUTS = [key for key in INDICATORS if key not in (*MAJOR_IONS, "Na", "pH")][:34]


def write_ledger(path, row_count, source_count=4, extra_analytes=(), seed=1):
    rng = np.random.default_rng(seed)
    log_means = np.random.default_rng(0).normal(1, 0.7, (source_count, len(MAJOR_IONS) + len(extra_analytes)))
    classes = np.arange(row_count) % source_count
    values = np.exp(log_means[classes] + rng.normal(0, 0.45, (row_count, log_means.shape[1])))
    cations = [MAJOR_IONS.index(ion) for ion in ("Na+K", "Ca", "Mg")]
    anions = [MAJOR_IONS.index(ion) for ion in ("Cl", "SO4", "HCO3")]
    anion_scale = values[:, cations].sum(1) / values[:, anions].sum(1) * rng.normal(1, 0.03, row_count)
    values[:, anions] *= anion_scale[:, None]
    values *= np.r_[MG_PER_MEQ, np.full(len(extra_analytes), 0.01)]
    table = pd.DataFrame(values, columns=[*MAJOR_IONS, *extra_analytes])
    table.insert(0, "source", [f"source {index + 1}" for index in classes])
    table.insert(0, "sample", [f"S{row}" for row in range(row_count)])
    table.to_csv(path, index=False, float_format="%.4g")
    return path


def write_monitoring_series(path, row_count, samples_per_site=25):
    rng = np.random.default_rng(3)
    baselines = pd.read_csv(write_ledger(path, -(-row_count // samples_per_site), 6, seed=3))[
        list(MAJOR_IONS)
    ].to_numpy()
    site, week = np.divmod(np.arange(row_count), samples_per_site)
    table = pd.DataFrame(baselines[site] * rng.lognormal(0, 0.06, (row_count, 6)), columns=MAJOR_IONS)
    table.insert(0, "date", np.datetime64("2020-01-06") + week * np.timedelta64(7, "D"))
    table.insert(0, "site", [f"face {number}" for number in site])
    table.to_csv(path, index=False, float_format="%.4g")
    return path


def write_analyses(path, row_count, indicators=INDICATORS):
    """Write results distributed around each indicator's limit, with 10% blanks and 14% non-detects,
    and return `path`.
    """
    rng = np.random.default_rng(2)
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(["sample", *(f'"{key}"' for key in indicators)]) + "\n")
        for start in range(0, row_count, 20_000):
            count = min(20_000, row_count - start)
            columns = [[f"S{start + row}" for row in range(count)]]
            for key in indicators:
                limit = load_class_limits()[key][2].high
                columns.append(_simulate_results(key, limit, count, rng))
            file.writelines(",".join(cells) + "\n" for cells in zip(*columns, strict=True))
    return path


def write_dated_analyses(path, site_count, month_count):
    """Write one analysis of 12 indicators for each site and month, and return `path`."""
    table = pd.read_csv(write_analyses(path, site_count * month_count, INDICATORS[:12]), dtype=str)
    month, site = np.divmod(np.arange(len(table)), site_count)
    table.insert(1, "date", (np.datetime64("2023-01") + month.astype("timedelta64[M]")).astype("datetime64[D]"))
    table.insert(1, "site", [f"well {number + 1}" for number in site])
    table.to_csv(path, index=False)
    return path


def convert_to_word(csv_path):
    """Write the table in `csv_path` to a Word file beside it, and return that file's path."""
    header, *rows = pd.read_csv(csv_path, dtype=str, keep_default_na=False, header=None).to_numpy().tolist()
    word_path = csv_path.with_suffix(".docx")
    word_path.write_bytes(render_word_document("Analyses", [Table(header, rows)], Translator("en")))
    return word_path


def convert_to_pdf(word_path):
    """Convert `word_path` with LibreOffice, and return the PDF file's path, or None if it is not installed."""
    if shutil.which("soffice") is None:
        return None
    directory = word_path.parent
    profile_option = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    run_process("soffice", profile_option, "--headless", "--convert-to", "pdf", "--outdir", directory, word_path)
    return word_path.with_suffix(".pdf")


def _simulate_results(key, limit, count, rng):
    values = rng.normal(7.5, 0.5, count) if key == "pH" else limit * rng.lognormal(-1.5, 1, count)
    cells = [f"{value:.4g}" for value in values.tolist()]
    uniform_draws = rng.random(count)
    if key == "pH":  # always measured
        return cells
    conditions = [uniform_draws < BLANK_FRACTION, uniform_draws < BLANK_FRACTION + NON_DETECT_FRACTION]
    return np.select(conditions, ["", f"<{limit / 20:g}"], cells).tolist()
