"""Select and clean the samples for a hydrochemical description, and measure the separability of their sources."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from minewater.chemistry.checks import (
    CheckStatus,
    find_duplicates,
    find_impossible_values,
    get_exact_values,
    is_balanced_by_difference,
    run_checks,
)
from minewater.chemistry.ions import BALANCE_FAIL_PERCENT, compute_ratio, extract_major_ions
from minewater.chemistry.statistics import MIN_SEPARATION_AUC, find_outliers, measure_separation
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import STRING_DTYPE, Floats, Ints, Mask, factorize_strings, find_unique_rows
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.identification.knowledge import Knowledge
from minewater.identification.labels import apply_label_mapping
from minewater.identification.ledger_record import MIN_TRACER_RESULTS
from minewater.identification.spatial import normalize_area_names
from minewater.samples.table import Qualifier, Results, Samples

CLEAR_SEPARATION_AUC = 0.9
MAX_MARKERS = 3
Separability = Literal["apart", "partly", "alike", "undecided"]
YearRange = tuple[int, int]
# TDS divided by the sum of the major ions. Metals and silica can raise a valid ratio well above 1.
TDS_RATIO_RANGE = (0.2, 25.0)
EPOCH_YEAR = 1970  # of numpy.datetime64


@dataclass(frozen=True)
class Marker:
    """An indicator that separates two sources.

    `separation` is its ROC AUC, and `higher` has the higher values.
    """

    indicator: str
    separation: float
    higher: str


@dataclass(frozen=True)
class SourceComparison:
    """The separability of two sources. `separation` is the best indicator's ROC AUC, or NaN with too few results."""

    first: str
    second: str
    likeness: Separability
    separation: float
    markers: tuple[Marker, ...]


def compute_years(samples: Samples) -> Ints:
    """Return the year of each sample. The value of an undated sample is meaningless."""
    return samples.dates.astype("datetime64[Y]").astype(np.int64) + EPOCH_YEAR


def format_year_range(years: YearRange) -> str:
    return "–".join(map(str, dict.fromkeys(years)))


def get_measured_bounds(results: Results) -> Floats:
    """Return the lower and upper bound of each result, with NaN where it is missing or unreadable."""
    return np.where(results.is_measured[:, None], np.column_stack(results.get_bounds()), np.nan)


def select_first_per_site(samples: Samples, rows: Ints) -> Ints:
    """Return the first of `rows` at each site, and every row with no site, so that each site counts once."""
    rows_with_site = rows[samples.sites[rows] != ""]
    _, site_indices = factorize_strings(samples.sites[rows_with_site])
    _, first_indices = np.unique(site_indices, return_index=True)
    return np.concatenate([rows_with_site[first_indices], rows[samples.sites[rows] == ""]])


def compare_sources(bounds: Mapping[str, Floats], rows_by_source: Mapping[str, Ints]) -> list[SourceComparison]:
    """Compare every pair of sources. `bounds` maps each indicator to its lower and upper bound in each row."""
    by_source = {
        name: {key: indicator_bounds[rows] for key, indicator_bounds in bounds.items()}
        for name, rows in rows_by_source.items()
    }
    return [_compare_source_pair(first, second, by_source) for first, second in combinations(by_source, 2)]


def _compare_source_pair(first: str, second: str, by_source: Mapping[str, Mapping[str, Floats]]) -> SourceComparison:
    first_bounds = by_source[first]
    second_bounds = by_source[second]
    auc_values = []
    markers = []
    for key in first_bounds:
        result = measure_separation(first_bounds[key], second_bounds[key], len(first_bounds), MIN_TRACER_RESULTS)
        if result is None:
            continue
        auc_values.append(result.auc)
        if result.is_significant and result.auc >= MIN_SEPARATION_AUC:
            markers.append(Marker(key, result.auc, first if result.is_first_higher else second))
    markers.sort(key=lambda marker: -marker.separation)

    if markers:
        best_auc = markers[0].separation
        separability: Separability = "apart" if best_auc >= CLEAR_SEPARATION_AUC else "partly"
        return SourceComparison(first, second, separability, best_auc, tuple(markers[:MAX_MARKERS]))
    if auc_values and max(auc_values) < MIN_SEPARATION_AUC:
        return SourceComparison(first, second, "alike", max(auc_values), ())
    # A large difference that is not significant is no evidence of similarity.
    return SourceComparison(first, second, "undecided", max(auc_values, default=float("nan")), ())


def filter_by_mine_and_years(samples: Samples, mine: str | None, years: YearRange | None) -> tuple[Mask, list[Finding]]:
    """Return a mask of the rows of `mine` within `years` (inclusive), and notes that count the excluded rows."""
    selected_mask = np.ones(len(samples), dtype=bool)
    notes = []
    if mine is not None:
        selected_mask = _match_mine(samples, mine)
        mines = samples.particular("mine")
        lacks_mine = mines == ""
        other_mines = sorted(set(mines[~selected_mask & ~lacks_mine].tolist()))
        omitted_groups = []
        if other_mines:
            other_count = int((~selected_mask & ~lacks_mine).sum())
            omitted_groups.append(make_finding("describe.of_other_mines", count=other_count, others=other_mines))
        if lacks_mine.any():
            omitted_groups.append(make_finding("describe.of_no_mine", count=int(lacks_mine.sum())))
        if omitted_groups:
            totals = {"count": int((~selected_mask).sum()), "unnamed": int(lacks_mine.sum()), "others": other_mines}
            notes.append(
                make_finding("describe.of_mine", mine=mines[selected_mask][0], groups=omitted_groups, **totals)
            )
    if years is not None:
        first, last = years
        period = format_year_range(years)
        undated = np.isnat(samples.dates)
        year = compute_years(samples)
        in_period = ~undated & (year >= first) & (year <= last)
        dated_years = year[selected_mask & ~undated]
        if len(dated_years) == 0:
            raise InputError("describe.no_dates", file=samples.name)
        if not (selected_mask & in_period).any():
            available_period = f"{dated_years.min()}–{dated_years.max()}"
            raise InputError("describe.no_such_years", span=period, known=available_period)
        excluded_count = int((selected_mask & ~in_period).sum())
        notes.append(
            make_finding(
                "describe.of_years", span=period, count=excluded_count, undated=int((selected_mask & undated).sum())
            )
        )
        selected_mask = selected_mask & in_period
    return selected_mask, notes


def _match_mine(samples: Samples, mine: str) -> Mask:
    mines = sorted(set(samples.particular("mine").tolist()) - {""})
    if not mines:
        raise InputError("describe.no_mines", file=samples.name)
    query = replace(samples[:1], particulars={"mine": np.array([mine], STRING_DTYPE)})
    [mine_key] = normalize_area_names(query, ("mine",)).tolist()
    rows = np.asarray(normalize_area_names(samples, ("mine",)) == mine_key)
    if not mine_key or not rows.any():
        raise InputError("describe.no_such_mine", mine=mine, mines=mines)
    return rows


def select_valid_rows(samples: Samples, knowledge: Knowledge, mask: Mask) -> tuple[Samples, list[Finding]]:
    """Return the rows in `mask` with labels merged and unlabelled or duplicate rows excluded, and notes on those."""
    relabelled = apply_label_mapping(samples, knowledge)
    duplicates = find_duplicates(relabelled, extract_major_ions(relabelled))
    selected_mask = mask.copy()
    notes = []

    def exclude_rows(code: str, rows: Mask) -> None:
        if sample_names := samples.names[rows & selected_mask].tolist():
            notes.append(make_finding(code, count=len(sample_names), samples=sample_names))
        selected_mask[rows] = False

    if (samples.sources[mask] != "").any():
        exclude_rows("ledger.unlabelled", samples.sources == "")
        exclude_rows("ledger.ignored", relabelled.sources == "")
    exclude_rows("ledger.conflicting", duplicates.conflicting)
    # A row with the same major ions is not a duplicate if it adds another result, such as pH.
    values = [np.nan_to_num(results.values, nan=-1.0) for results in relabelled.results.values()]
    _, source_indices = factorize_strings(relabelled.sources)
    first_indices, _ = find_unique_rows(
        np.column_stack([selected_mask, duplicates.first_rows, source_indices, *values])
    )
    exclude_rows("ledger.repeated", ~np.isin(np.arange(len(samples)), first_indices))
    if not selected_mask.any():
        raise InputError("describe.nothing_left", file=samples.name, reasons=notes)
    return relabelled[selected_mask], notes


def remove_invalid_results(samples: Samples) -> tuple[Samples, list[Finding]]:
    """Return `samples` without impossible results and zeros that mean "not measured", and data-quality notes."""
    notes = []

    def remove_results(samples: Samples, key: str, is_invalid: Mask, code: str) -> Samples:
        if not is_invalid.any():
            return samples
        notes.append(
            make_finding(code, feature=key, count=int(is_invalid.sum()), samples=samples.names[is_invalid].tolist())
        )
        return replace(samples, results={**samples.results, key: _mark_missing(samples.results[key], is_invalid)})

    for key, results in samples.results.items():
        samples = remove_results(samples, key, find_impossible_values(results), "describe.impossible")
    zeros = dict(zip(MAJOR_IONS, extract_major_ions(samples).false_zeros.T, strict=True))
    zeros["Na"] = zeros["Na+K"]
    zeros["TDS"] = np.ones(len(samples), dtype=bool)  # a TDS of 0 is never a measurement
    for key, results in samples.results.items():
        if key in zeros:
            samples = remove_results(samples, key, zeros[key] & (results.values == 0), "describe.false_zeros")

    _, source_indices = factorize_strings(samples.sources)
    for key in ("d18O", "d2H"):
        values = get_exact_values(samples, key)
        is_outlier = find_outliers(values, source_indices) | find_outliers(values, np.zeros_like(source_indices))
        samples = remove_results(samples, key, is_outlier & (values > 0), "describe.lost_minus")

    ions = extract_major_ions(samples)
    if not ions.percent:
        tds_ratios = compute_ratio(get_exact_values(samples, "TDS"), ions.mg.sum(1))
        min_ratio, max_ratio = TDS_RATIO_RANGE
        samples = remove_results(
            samples, "TDS", (tds_ratios < min_ratio) | (tds_ratios > max_ratio), "describe.wrong_tds"
        )
    for check in run_checks(samples, ions, find_duplicates(samples, ions)):
        failed = samples.names[check.statuses == CheckStatus.FAIL].tolist()
        if failed and check.name in ("tds_ions", "tds_conductivity", "hardness"):
            notes.append(make_finding(f"fault.{check.name}", count=len(failed), samples=failed))
    if with_zeros := samples.names[(ions.mg == 0).any(1)].tolist():
        notes.append(make_finding("describe.zeros_kept", count=len(with_zeros), samples=with_zeros))
    if unbalanced := samples.names[np.abs(ions.balance) > BALANCE_FAIL_PERCENT].tolist():
        notes.append(make_finding("ledger.unbalanced", count=len(unbalanced), samples=unbalanced))
    if is_balanced_by_difference(ions):
        notes.append(make_finding("fault.by_difference"))
    return samples, notes


def _mark_missing(results: Results, rows: Mask) -> Results:
    qualifiers = results.qualifiers.copy()
    qualifiers[rows] = Qualifier.MISSING
    return replace(results, values=np.where(rows, np.nan, results.values), qualifiers=qualifiers)
