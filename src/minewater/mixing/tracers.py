"""Select the conservative tracers: analytes other than the major ions that mix linearly."""

from collections.abc import Sequence

import numpy as np

from minewater.chemistry.checks import find_impossible_values, get_exact_values
from minewater.chemistry.features import build_analyte_feature
from minewater.chemistry.statistics import find_outliers
from minewater.core.analytes import MAJOR_IONS, get_analyte, load_analytes
from minewater.core.arrays import Floats, Ints
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.io.parsing.headings import resolve_column_key
from minewater.samples.table import Samples

# An isotope ratio mixes in proportion to each source's contribution of the carrier solute.
CARRIERS = {"d34S": "SO4", "d13C": "HCO3", "87Sr/86Sr": "Sr"}
MAX_TRACERS = 8
_LINEAR_UNITS = ("mg/L", "µS/cm", "‰", "TU", "°C")
# Non-conservative: aeration or a pH change alters these between the source and the working face.
_REACTIVE = ("Fe", "Fe2+", "Fe3+", "Mn", "Al", "sulfide", "NO2-N", "DO", "CO2", "CO3", "OH", "acidity", "SS")


def explain_unmixable(key: str, inputs: Sequence[str]) -> Finding | None:
    """Return the reason why analyte `key` cannot be a tracer together with `inputs`, or None if it can."""
    if key in CARRIERS:
        if CARRIERS[key] in inputs:
            return None
        return make_finding("mix.needs_carrier", analytes=[key], analyte=CARRIERS[key])
    if key not in load_analytes():
        return make_finding("mix.not_known_to_mix", analytes=[key])
    if key in _REACTIVE:
        return make_finding("mix.reactive", analytes=[key])
    if get_analyte(key).unit not in _LINEAR_UNITS:
        return make_finding("mix.not_linear", analytes=[key])
    return None


def reject_unmixable(names: Sequence[str]) -> None:
    """Raise `InputError` if any input in `names` cannot be a tracer."""
    keys = [resolve_column_key(name) for name in names]
    inputs = keys if set(keys) & set(MAJOR_IONS) else [*keys, *MAJOR_IONS]
    for key in keys:
        if reason := explain_unmixable(key, inputs):
            raise InputError("error.mix_input", reason=reason)


def select_tracers(
    inputs: Sequence[str], values: dict[str, Floats], labels: Sequence[str], sources: Sequence[str]
) -> tuple[dict[str, Floats], list[Finding]]:
    """Return the `values` that are conservative and measured in all `sources`, and why the others are unused."""
    usable: dict[str, Floats] = {}
    reasons = []
    ion_keys = [key for key in inputs if key in MAJOR_IONS]
    for key in sorted(values, key=lambda key: key in CARRIERS):  # isotope ratios after their carriers
        measured_sources = set(np.asarray(labels)[~np.isnan(values[key])].tolist())
        reason = explain_unmixable(key, [*ion_keys, *usable])
        missing_sources = [source for source in sources if source not in measured_sources]
        if reason is None and missing_sources:
            reason = make_finding("mix.source_lacks_tracer", analytes=[key], sources=missing_sources)
        if reason is None:
            usable[key] = values[key]
        else:
            reasons.append(make_finding("mix.input_unused", reason=reason))
    return usable, reasons


def mask_tracer_outliers(
    tracers: dict[str, Floats], classes: Ints, ids: Sequence[str]
) -> tuple[dict[str, Floats], list[Finding]]:
    """Return `tracers` with within-source outliers as NaN, and notes on them.

    One omitted minus sign would inflate a source's variance and make the tracer uninformative.
    """
    masked = {}
    notes = []
    for key, values in tracers.items():
        is_outlier = find_outliers(build_analyte_feature(key, values).transform_values(values), classes)
        masked[key] = np.where(is_outlier, np.nan, values)
        if is_outlier.any():
            notes.append(make_finding("mix.stray_tracer", analytes=[key], samples=np.asarray(ids)[is_outlier].tolist()))
    return masked, notes


def limit_tracer_count(tracers: dict[str, Floats], classes: Ints) -> tuple[dict[str, Floats], list[Finding]]:
    """Return the `MAX_TRACERS` of `tracers` that best separate the sources, with their carriers; and a note."""
    if len(tracers) <= MAX_TRACERS:
        return tracers, []

    def compute_within_source_proportion(key: str) -> float:
        is_measured = ~np.isnan(tracers[key])
        values = build_analyte_feature(key, tracers[key]).transform_values(tracers[key][is_measured])
        _, indices = np.unique(classes[is_measured], return_inverse=True)
        residuals = values - (np.bincount(indices, values) / np.bincount(indices))[indices]
        return round(float(residuals.var() / values.var()), 9) if np.ptp(values) > 0 else 1.0

    best_keys = sorted(tracers, key=compute_within_source_proportion)[:MAX_TRACERS]
    selected_keys = {*best_keys, *map(CARRIERS.get, best_keys)}
    notes = []
    if unused_keys := [key for key in tracers if key not in selected_keys]:
        reason = make_finding("mix.too_many_tracers", analytes=unused_keys, limit=MAX_TRACERS)
        notes.append(make_finding("mix.input_unused", reason=reason))
    return {key: values for key, values in tracers.items() if key in selected_keys}, notes


def get_tracer_values(samples: Samples, keys: Sequence[str]) -> Floats:
    """Return a (samples, keys) array of results, with NaN for censored and impossible values."""
    table = np.full((len(samples), len(keys)), np.nan)
    for column, key in enumerate(keys):
        if results := samples.results.get(key):
            table[:, column] = np.where(find_impossible_values(results), np.nan, get_exact_values(samples, key))
    return table
