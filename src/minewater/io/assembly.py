"""Assemble `Samples` from a `SampleBlock`: select one result per sample and analyte, and derive missing ones."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from minewater.core.analytes import ANIONS, MAJOR_IONS, PERCENT, get_analyte
from minewater.core.arrays import STRING_DTYPE, Floats, Ints, Mask, Strings, factorize_strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, make_finding
from minewater.io.parse_report import MAX_QUOTED_LENGTH, ParseReport
from minewater.io.parsing.normalization import standardize_labels
from minewater.io.series import UNPARSED_COLUMN_PREFIX, UNPARSED_DATE_KEY, ResultSeries, SampleBlock
from minewater.samples.fractions import DISSOLVED_PREFERRED_KEYS, PARTICLE_BOUND_KEYS
from minewater.samples.metadata import AREA_ROLES, REMARK
from minewater.samples.table import Qualifier, Results, Samples

AGREEMENT_TOLERANCE = 0.1  # maximum relative difference between two results that agree
OPTIMAL_PH = 7.5  # the middle of the range that the standards allow
PHENOLPHTHALEIN_PH = 8.3  # a titration reports no carbonate below this end point
PK_BICARBONATE = 10.33
PK_WATER = 14.0
MIN_HYDROXIDE_FRACTION = 0.01  # of the alkalinity; less is below the precision of a titration
PERCENT_SUM_TOLERANCE = 2  # maximum deviation of the cation or anion sum from 100
MIN_PERCENT_SAMPLE_FRACTION = 0.8  # of samples in which both sums must be within that tolerance


def select_results(
    block: SampleBlock, notes: list[Finding]
) -> tuple[dict[str, Results], dict[str, tuple[Results, Results]]]:
    """Return the results to use, and the (total, dissolved) pairs, both by analyte key.

    Major ions use the dissolved result and other analytes the total; the other fraction fills missing values. A total
    cannot be less than its dissolved fraction, so a higher dissolved result replaces it. A metal measured only as
    dissolved is paired with an empty total.
    """
    series_by_key: dict[str, dict[str, list[ResultSeries]]] = defaultdict(lambda: defaultdict(list))
    has_concentrations = any(series.analyte.key in MAJOR_IONS and not series.is_percent for series in block.series)
    for series in block.series:
        if not (series.is_percent and has_concentrations):
            series_by_key[series.analyte.key][series.fraction or "total"].append(series)
    if has_concentrations and (unused_keys := [series.analyte.key for series in block.series if series.is_percent]):
        notes.append(make_finding("read.percent_unused", analytes=list(dict.fromkeys(unused_keys))))
    results = {}
    fractions = {}
    for key, by_fraction in series_by_key.items():
        selected_by_fraction = {
            name: _select_among_methods(series, len(block.ids), notes) for name, series in by_fraction.items()
        }
        if "dissolved" not in selected_by_fraction:
            results[key] = selected_by_fraction["total"]
        elif "total" not in selected_by_fraction:
            results[key] = selected_by_fraction["dissolved"]
            if key in PARTICLE_BOUND_KEYS:
                fractions[key] = (
                    _make_empty_results(selected_by_fraction["dissolved"]),
                    selected_by_fraction["dissolved"],
                )
        else:
            results[key] = _combine_fractions(selected_by_fraction["total"], selected_by_fraction["dissolved"])
            fractions[key] = selected_by_fraction["total"], selected_by_fraction["dissolved"]
    return {key: selected for key, selected in results.items() if selected.qualifiers.any()}, fractions


def _make_empty_results(template: Results) -> Results:
    count = len(template.values)
    return Results(template.key, template.unit, np.full(count, np.nan), np.zeros(count, np.int8), np.zeros(count, bool))


def _combine_fractions(total: Results, dissolved: Results) -> Results:
    if total.key in DISSOLVED_PREFERRED_KEYS:
        return _fill_missing(dissolved, total)
    min_dissolved, _ = dissolved.get_bounds()
    _, max_total = total.get_bounds()
    return _fill_missing(total, dissolved, is_overridden=dissolved.is_measured & (min_dissolved > max_total))


def _fill_missing(primary: Results, fallback: Results, is_overridden: Mask | bool = False) -> Results:
    """Return `primary`, with the results of `fallback` where it is missing or `is_overridden` is set."""
    use_fallback = (primary.qualifiers == Qualifier.MISSING) | is_overridden
    alternative = None
    if primary.alternative or fallback.alternative:
        alternative = _choose_by_mask(
            use_fallback,
            fallback.alternative or _make_empty_results(primary),
            primary.alternative or _make_empty_results(primary),
        )
    return replace(_choose_by_mask(use_fallback, fallback, primary), alternative=alternative)


def _choose_by_mask(mask: Mask, if_true: Results, if_false: Results) -> Results:
    """Return the results of `if_true` where `mask` is set, and those of `if_false` elsewhere."""
    return replace(
        if_false,
        values=np.where(mask, if_true.values, if_false.values),
        qualifiers=np.where(mask, if_true.qualifiers, if_false.qualifiers),
        open_basis=np.where(mask, if_true.open_basis, if_false.open_basis),
        texts=None
        if if_false.texts is None or if_true.texts is None
        else np.where(mask, if_true.texts, if_false.texts),
    )


def _compute_severity(key: str, values: Floats) -> Floats:
    """Return a score for each of `values` that increases as water quality worsens."""
    if key == "pH":
        return np.abs(values - OPTIMAL_PH)
    return -values if key == "DO" else values


def _add_alternative(selected: Results, others: Results, rows: Ints) -> Results:
    """Return `selected` with an `alternative` from `others`, the differing results of the samples `rows`.

    If the worst of `others` is worse than the selected result, the two are swapped, so that single-value calculations
    are conservative. A major ion keeps its selected result, which the charge balance checks.
    """
    order = np.lexsort((_compute_min_severity(others), rows))
    worst_indices = order[np.r_[np.diff(rows[order]) > 0, True]]
    other = _make_empty_results(selected)
    other.values[rows[worst_indices]] = others.values[worst_indices]
    other.qualifiers[rows[worst_indices]] = others.qualifiers[worst_indices]
    is_worse = (
        other.is_measured
        & (_compute_min_severity(other) > _compute_min_severity(selected))
        & (selected.key not in DISSOLVED_PREFERRED_KEYS)
    )
    return replace(_choose_by_mask(is_worse, other, selected), alternative=_choose_by_mask(is_worse, selected, other))


def _compute_min_severity(results: Results) -> Floats:
    return _compute_severity(results.key, results.get_bounds()[0])


def _select_among_methods(methods: list[ResultSeries], sample_count: int, notes: list[Finding]) -> Results:
    """Return one result per sample, preferring a stated basis, a lower detection limit, a detection, a worse value."""
    first = methods[0]
    unit = PERCENT if first.is_percent else first.analyte.unit
    if len(methods) == 1 and np.array_equal(first.rows, np.arange(sample_count)):
        open_basis = np.full(sample_count, first.open_basis)
        return Results(first.analyte.key, unit, first.values, first.qualifiers, open_basis, first.texts)
    rows = np.concatenate([series.rows for series in methods])
    values = np.concatenate([series.values for series in methods])
    qualifiers = np.concatenate([series.qualifiers for series in methods])
    sizes = [len(series.rows) for series in methods]
    open_basis = np.repeat([series.open_basis for series in methods], sizes)
    is_molar = np.repeat(
        [series.unit is not None and series.unit.family in ("molar", "equivalent") for series in methods], sizes
    )
    is_below = qualifiers == Qualifier.BELOW
    is_measured = (qualifiers != Qualifier.MISSING) & (qualifiers != Qualifier.UNREADABLE)
    limits = np.concatenate(
        [np.full(len(series.rows), np.nan) if series.limits is None else series.limits for series in methods]
    )
    # A detection with no reported limit ranks as the most sensitive.
    sensitivity = np.where(is_below, np.nan_to_num(values, nan=np.inf), np.nan_to_num(limits))
    is_missing = qualifiers == Qualifier.MISSING
    severity = _compute_severity(first.analyte.key, values)
    order = np.lexsort(
        (-np.nan_to_num(severity), is_below, sensitivity, is_molar, open_basis, ~is_measured, is_missing, rows)
    )
    best_indices = order[np.r_[True, np.diff(rows[order]) > 0]]
    best = Results(
        first.analyte.key,
        unit,
        np.full(sample_count, np.nan),
        np.zeros(sample_count, np.int8),
        np.zeros(sample_count, bool),
    )
    for target, source in ((best.values, values), (best.qualifiers, qualifiers), (best.open_basis, open_basis)):
        target[rows[best_indices]] = source[best_indices]
    if first.texts is not None:
        texts = np.zeros(sample_count, first.texts.dtype)
        texts[rows[best_indices]] = np.concatenate([series.texts for series in methods if series.texts is not None])[
            best_indices
        ]
        best = replace(best, texts=texts)

    best_values = best.values[rows]
    exceeds_tolerance = np.abs(values - best_values) > AGREEMENT_TOLERANCE * np.fmax(
        np.abs(values), np.abs(best_values)
    )
    is_conflict = (
        exceeds_tolerance
        & ~open_basis
        & np.where(is_below, values < best_values, (best.qualifiers[rows] != Qualifier.BELOW) | (values > best_values))
    )
    candidates = Results(first.analyte.key, unit, values, qualifiers, open_basis)
    (low, high), (best_low, best_high) = candidates.get_bounds(), best[rows].get_bounds()
    # A result converted from moles or equivalents differs by rounding, so it counts only beyond the tolerance.
    differs = is_measured & ((low > best_high) | (high < best_low)) & (~is_molar | exceeds_tolerance) & ~open_basis
    if differs.any() and first.texts is None:
        best = _add_alternative(best, candidates[differs], rows[differs])
    if is_conflict.any():
        method_indices = np.repeat(np.arange(len(methods)), sizes)
        starts = np.cumsum([0, *sizes])
        cells = []
        for result in np.flatnonzero(is_conflict)[:MAX_LISTED_ITEMS]:
            method = method_indices[result]
            cells.append(methods[method].get_address(result - starts[method]))
        notes.append(make_finding("read.results_clash", analyte=first.analyte.key, cells=cells))
    return best


def add_derived_results(results: dict[str, Results], notes: list[Finding]) -> None:
    """Fill missing HCO3, CO3 and OH in `results` from alkalinity, and missing Fe from Fe2+ and Fe3+."""
    if "alkalinity" in results:
        _fill_from_alkalinity(results, notes)
    if "Fe2+" in results and "Fe3+" in results:
        ferrous = results["Fe2+"]
        ferric = results["Fe3+"]
        qualifiers = np.stack([ferrous.qualifiers, ferric.qualifiers])
        is_non_detect = (qualifiers == Qualifier.BELOW).all(0)
        total = np.where(is_non_detect, ferrous.values + ferric.values, ferrous.estimate(0) + ferric.estimate(0))
        conditions = [
            ~(ferrous.is_measured & ferric.is_measured),
            is_non_detect,
            (qualifiers == Qualifier.ABOVE).any(0),
        ]
        total_qualifiers = np.select(
            conditions, [Qualifier.MISSING, Qualifier.BELOW, Qualifier.ABOVE], Qualifier.EXACT
        ).astype(np.int8)
        _fill_from_derived(
            results,
            replace(ferrous, key="Fe", values=total.round(12), qualifiers=total_qualifiers),
            "read.iron_summed",
            notes,
        )
    for key in ("Fe2+", "Fe3+"):
        if key in results:
            _fill_from_derived(results, replace(results[key], key="Fe"), "read.iron_partial", notes)


def _fill_from_alkalinity(results: dict[str, Results], notes: list[Finding]) -> None:
    """Split the total alkalinity of each sample that has no HCO3 among HCO3, CO3 and OH (carbonate speciation).

    Reported CO3 and OH are retained. Above pH 8.3 the others follow from the pH, with the equilibrium constants at 25
    °C.
    """
    alkalinity = results["alkalinity"]
    nan_values = np.full(len(alkalinity.values), np.nan)
    reported = {key: results[key].estimate(0) if key in results else nan_values for key in ("HCO3", "CO3", "OH", "pH")}
    is_alkaline = (reported["pH"] > PHENOLPHTHALEIN_PH) & (reported["pH"] <= PK_WATER)
    ph = np.where(
        is_alkaline & np.isnan(reported["HCO3"]) & (alkalinity.qualifiers == Qualifier.EXACT), reported["pH"], np.nan
    )
    remaining_meq = alkalinity.values / get_analyte("alkalinity").mg_per_meq
    for key in ("CO3", "OH"):
        remaining_meq = (remaining_meq - np.nan_to_num(reported[key]) / get_analyte(key).mg_per_meq).clip(0)

    hydroxide_meq = np.minimum(1000 * 10 ** (ph - PK_WATER), remaining_meq)
    hydroxide_meq[~np.isnan(reported["OH"]) | (hydroxide_meq < MIN_HYDROXIDE_FRACTION * remaining_meq)] = np.nan
    remaining_meq = remaining_meq - np.nan_to_num(hydroxide_meq)
    carbonate_meq = remaining_meq / (1 + 10 ** (PK_BICARBONATE - ph) / 2)
    carbonate_meq[~np.isnan(reported["CO3"])] = np.nan
    remaining_meq = remaining_meq - np.nan_to_num(carbonate_meq)

    bicarbonate = replace(alkalinity, key="HCO3", values=np.round(remaining_meq * get_analyte("HCO3").mg_per_meq, 6))
    _fill_from_derived(results, bicarbonate, "read.from_alkalinity", notes)
    for key, meq in (("CO3", carbonate_meq), ("OH", hydroxide_meq)):
        qualifiers = np.where(np.isnan(meq), Qualifier.MISSING, Qualifier.EXACT).astype(np.int8)
        species = replace(
            alkalinity, key=key, values=np.round(meq * get_analyte(key).mg_per_meq, 6), qualifiers=qualifiers
        )
        _fill_from_derived(results, species, "read.from_alkalinity_and_ph", notes, analyte=key)


def _fill_from_derived(
    results: dict[str, Results], derived: Results, code: str, notes: list[Finding], **values: str
) -> None:
    derived = replace(derived, alternative=None)
    reported = results.get(derived.key)
    count = int((derived.is_measured & (reported is None or reported.qualifiers == Qualifier.MISSING)).sum())
    if count:
        results[derived.key] = _fill_missing(reported, derived) if reported else derived
        notes.append(make_finding(code, count=count, **values))


def label_percentages(results: dict[str, Results], assumed_keys: dict[str, None]) -> list[str]:
    """Relabel the major ions as meq% if they have no unit and cations and anions each sum to 100. Return their keys."""
    keys = [key for key in (*MAJOR_IONS, "Na", "K", "CO3") if key in results]
    if not {"Ca", "Mg", *ANIONS} <= set(keys) <= set(assumed_keys):
        return []
    cations = [key for key in keys if get_analyte(key).charge > 0 and not (key in ("Na", "K") and "Na+K" in keys)]
    ion_groups = cations, [key for key in keys if get_analyte(key).charge < 0]
    sums = np.array([np.nansum([results[key].values for key in ion_group], axis=0) for ion_group in ion_groups])
    if (np.abs(sums - 100) < PERCENT_SUM_TOLERANCE).all(0).mean() < MIN_PERCENT_SAMPLE_FRACTION:
        return []
    for key in keys:
        results[key] = replace(results[key], unit=PERCENT)
        del assumed_keys[key]
    return keys


def assemble_samples(name: str, block: SampleBlock, parse_report: ParseReport) -> Samples:
    """Return the `Samples` of `block`, with the notes and skipped cells of `parse_report`."""
    notes = parse_report.notes
    columns = list(parse_report.columns)
    results, fractions = select_results(block, notes)
    if percent_keys := label_percentages(results, parse_report.assumed_units.get("mg/L", {})):
        notes.append(make_finding("read.percent_assumed"))
        columns = [replace(column, unit=PERCENT) if column.meaning in percent_keys else column for column in columns]
    add_derived_results(results, notes)
    sources, spelling_changes = standardize_labels(block.sources)
    if spelling_changes:
        notes.append(make_finding("read.labels_merged", changes=spelling_changes))
    metadata = {
        role: texts
        for role, texts in block.metadata.items()
        if not role.startswith(UNPARSED_COLUMN_PREFIX) and (texts != "").any()
    }
    unparsed_cells = _collect_unparsed_cells(block, results)
    if UNPARSED_DATE_KEY in metadata:
        unparsed_cells["date"] = metadata.pop(UNPARSED_DATE_KEY)
    metadata |= {role: standardize_labels(metadata[role])[0] for role in AREA_ROLES if role in metadata}
    if REMARK in metadata:
        remarks = [text[:MAX_QUOTED_LENGTH] for text in factorize_strings(metadata[REMARK])[0] if text]
        notes.append(make_finding("read.remarks", texts=remarks[:MAX_LISTED_ITEMS]))
    notes += _build_unit_notes(parse_report)
    if open_basis_keys := [
        key for key, column_results in results.items() if (column_results.open_basis & column_results.is_measured).any()
    ]:
        notes.append(make_finding("read.open_basis", analytes=open_basis_keys))
    if paired_keys := [key for key, (total, _) in fractions.items() if total.qualifiers.any()]:
        notes.append(make_finding("read.fractions", analytes=paired_keys))
    if unknown_headings := list(dict.fromkeys(column.heading for column in columns if not column.meaning)):
        headings = [parse_report.untitled_labels.get(heading, heading) for heading in unknown_headings]
        notes.append(make_finding("read.not_understood", headings=headings))
    return Samples(
        name=name,
        ids=block.ids,
        sources=sources,
        sites=standardize_labels(block.sites)[0],
        dates=block.dates,
        results=results,
        fractions=fractions,
        columns=tuple(columns),
        notes=(*notes, *parse_report.report_unexplained_cells()),
        set_aside=parse_report.list_skipped_cells(),
        places=block.addresses,
        particulars=metadata,
        unread=unparsed_cells,
        unread_columns={
            heading: block.metadata.get(UNPARSED_COLUMN_PREFIX + heading, np.full(len(block.ids), "?", STRING_DTYPE))
            for heading in unknown_headings
        },
    )


def _collect_unparsed_cells(block: SampleBlock, results: dict[str, Results]) -> dict[str, Strings]:
    unparsed_cells: dict[str, Strings] = {}
    for series in block.series:
        key = series.analyte.key
        if series.unparsed_cells is None or key not in results:
            continue
        is_selected = (series.unparsed_cells != "") & (results[key].qualifiers[series.rows] == Qualifier.UNREADABLE)
        texts = unparsed_cells.setdefault(key, np.zeros(len(block.ids), STRING_DTYPE))
        texts[series.rows[is_selected]] = series.unparsed_cells[is_selected]
    return unparsed_cells


def _build_unit_notes(parse_report: ParseReport) -> list[Finding]:
    assumption_notes = [
        make_finding("read.unit_assumed", unit=unit, analytes=list(keys))
        for unit, keys in parse_report.assumed_units.items()
        if keys
    ]
    remark_notes = [
        make_finding("read.unit_remarked", remark=text, analytes=list(keys))
        for text, keys in parse_report.remark_units.items()
    ]
    return assumption_notes + remark_notes
