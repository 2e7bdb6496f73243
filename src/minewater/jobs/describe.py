"""Descriptive hydrochemistry of each source, for a chapter of a report."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from minewater.chemistry import origins
from minewater.chemistry.checks import get_exact_values
from minewater.chemistry.ions import Ions, extract_major_ions
from minewater.chemistry.saturation import SaturationIndices, compute_saturation_indices
from minewater.chemistry.statistics import (
    Correlation,
    Dendrogram,
    SummaryStatistics,
    cluster_samples,
    compute_correlations,
    summarize_results,
)
from minewater.chemistry.water_types import classify_shukarev_types, compute_mineralisation
from minewater.core.analytes import CATIONS, HYDRAULIC_KEYS, MAJOR_IONS, PERCENT, PRESENCE
from minewater.core.arrays import Floats, Ints, Mask
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.identification.description import (
    SourceComparison,
    YearRange,
    compare_sources,
    filter_by_mine_and_years,
    get_measured_bounds,
    remove_invalid_results,
    select_first_per_site,
    select_valid_rows,
)
from minewater.identification.description_notes import restrict_reader_notes
from minewater.identification.knowledge import Knowledge, read_knowledge
from minewater.identification.ledger import MAX_SOURCES
from minewater.identification.year_comparison import PeriodComparison, compare_periods, split_into_periods
from minewater.samples.table import Qualifier, Results, Samples

if TYPE_CHECKING:
    from minewater.project.snapshot import ProjectSnapshot

ION_SUM = "salinity"
MAX_BOX_PLOTS = 9
MAX_CORRELATED_ANALYTES = 14
MAJORITY_FRACTION = 2 / 3
GIBBS_RATIO_THRESHOLD = 0.5  # for both the sodium and the chloride ratio
MG_PER_GRAM = 1000
MIN_MAJORITY_SAMPLES = 3
_PRIMARY_ANALYTES = ("Na+K", "Na", "K", "Ca", "Mg", "Cl", "SO4", "HCO3", ION_SUM, "TDS", "pH")


@dataclass(frozen=True, eq=False)
class Description:
    """Lazily computed statistics of `samples`. Unlabelled samples form one source named "".

    `filter_notes` report what the filters `mine` and `years` excluded. `mine` is spelt as in the data.
    """

    samples: Samples
    filter_notes: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    mine: str | None = None
    years: YearRange | None = None

    __repr__ = format_short_repr

    @cached_property
    def sources(self) -> dict[str, Ints]:
        """Row indices by source name."""
        labels = self.samples.sources
        return {name: np.flatnonzero(labels == name) for name in sorted(set(labels.tolist()))}

    @cached_property
    def ions(self) -> Ions:
        """The major ions, prepared as for `check_samples` and the Piper diagram."""
        return extract_major_ions(self.samples).mask_false_zeros()

    @cached_property
    def measured_ions(self) -> Ions:
        """The major ions with non-detects as zero, for sums and clustering."""
        return extract_major_ions(self.samples, share_of_limit=0)

    @cached_property
    def detected_ions(self) -> Ions:
        """The major ions with non-detects as NaN, so no substitute determines a ratio. All NaN for meq% input."""
        ions = self.measured_ions
        usable = (ions.meq > 0) & (not ions.percent)
        return Ions(np.where(usable, ions.mg, np.nan), np.where(usable, ions.meq, np.nan), ions.minor)

    @cached_property
    def analytes(self) -> dict[str, Results]:
        """Numeric results by analyte, with the major ions and their sum first."""
        results_by_key = {key: results for key, results in self.samples.results.items() if results.unit != PRESENCE}
        if not self.ions.percent:
            sums = self.measured_ions.mg.sum(1)
            qualifiers = np.where(np.isnan(sums), Qualifier.MISSING, Qualifier.EXACT).astype(np.int8)
            results_by_key[ION_SUM] = Results(ION_SUM, "mg/L", sums, qualifiers, np.zeros(len(sums), dtype=bool))
        order = dict.fromkeys([*_PRIMARY_ANALYTES, *results_by_key])
        return {
            key: results_by_key[key] for key in order if key in results_by_key and results_by_key[key].is_measured.any()
        }

    @cached_property
    def statistics(self) -> dict[str, dict[str, SummaryStatistics]]:
        """Summary statistics by source, then by analyte."""
        statistics: dict[str, dict[str, SummaryStatistics]] = {name: {} for name in self.sources}
        for name, rows in self.sources.items():
            for key, results in self.analytes.items():
                if summary := summarize_results(results[rows]):
                    statistics[name][key] = summary
        return statistics

    @cached_property
    def water_types(self) -> list[str | None]:
        return classify_shukarev_types(self.ions)

    def count_water_types(self, rows: Ints) -> Counter[str]:
        return Counter(filter(None, (self.water_types[row] for row in rows)))

    def count_sites(self, source: str) -> int:
        return len(select_first_per_site(self.samples, self.sources[source]))

    def rank_ions(self, source: str) -> tuple[list[str], list[str]] | None:
        """Return the cations and anions of `source` by descending mean meq%, or None with no complete analysis."""
        meq_percent = self.meq_percent[self.sources[source]]
        meq_percent = meq_percent[~np.isnan(meq_percent).any(1)]
        if len(meq_percent) == 0:
            return None
        order = np.argsort(-meq_percent.mean(0), kind="stable")
        ions = [MAJOR_IONS[column] for column in order]
        return [ion for ion in ions if ion in CATIONS], [ion for ion in ions if ion not in CATIONS]

    @cached_property
    def meq_percent(self) -> Floats:
        return self.ions.compute_percentages()

    @cached_property
    def gibbs_field_counts(self) -> dict[str, int]:
        """Sample counts in the Gibbs diagram: plotted ("placed"), in each field, and high in sodium only ("sodium")."""
        sodium, chloride = origins.compute_gibbs_ratios(self.ions.meq)
        tds = MG_PER_GRAM * compute_mineralisation(self.ions, self.samples.estimate("TDS"))
        is_plotted = ~np.isnan(self.meq_percent.sum(1) + sodium + chloride) & (not self.ions.percent)
        low, high = origins.ROCK_DOMINANCE_TDS
        fields = {
            "placed": is_plotted,
            "rock": (tds >= low) & (tds <= high) & (chloride < GIBBS_RATIO_THRESHOLD),
            "salty": (tds > high) & (chloride < GIBBS_RATIO_THRESHOLD),
            "evaporation": (tds > high) & (chloride >= GIBBS_RATIO_THRESHOLD),
            "rain": (tds < low) & (chloride >= GIBBS_RATIO_THRESHOLD),
            "sodium": (sodium >= GIBBS_RATIO_THRESHOLD) & (chloride < GIBBS_RATIO_THRESHOLD),
        }
        return {name: int((rows & is_plotted).sum()) for name, rows in fields.items()}

    @cached_property
    def ratios(self) -> dict[str, Floats]:
        """Ion ratios, keyed by the mineral whose dissolution each one tests."""
        return {
            mineral: origins.compute_mineral_ratio(self.detected_ions.meq, mineral)
            for mineral in origins.MINERAL_RATIOS
        }

    @cached_property
    def chloro_alkaline(self) -> tuple[Floats, Floats]:
        return origins.compute_chloro_alkaline_indices(self.detected_ions)

    @cached_property
    def saturation(self) -> SaturationIndices:
        return compute_saturation_indices(self.samples)

    @cached_property
    def isotopes(self) -> tuple[Floats, Floats]:
        """δ18O and δ2H, both NaN unless a sample has both."""
        oxygen = get_exact_values(self.samples, "d18O")
        hydrogen = get_exact_values(self.samples, "d2H")
        is_missing = np.isnan(oxygen + hydrogen)
        return np.where(is_missing, np.nan, oxygen), np.where(is_missing, np.nan, hydrogen)

    @cached_property
    def deuterium_excess(self) -> Floats:
        return origins.compute_deuterium_excess(*self.isotopes)

    @cached_property
    def isotope_line(self) -> origins.RegressionLine | None:
        return origins.fit_line(*self.isotopes)

    @cached_property
    def non_hydraulic_analytes(self) -> list[str]:
        """The analyte keys, excluding hydraulic measurements such as flow and water level."""
        return [key for key in self.analytes if key not in HYDRAULIC_KEYS]

    @cached_property
    def ranked_analytes(self) -> list[str]:
        """The major ions, TDS and pH, then the other analytes by descending detection count."""
        primary_keys = [key for key in self.non_hydraulic_analytes if key in _PRIMARY_ANALYTES]
        other_keys = [key for key in self.non_hydraulic_analytes if key not in _PRIMARY_ANALYTES]
        other_keys.sort(key=lambda key: -int((self.analytes[key].qualifiers == Qualifier.EXACT).sum()))
        return primary_keys + other_keys

    @cached_property
    def box_plot_analytes(self) -> list[str]:
        """The first `MAX_BOX_PLOTS` of `ranked_analytes` that have values for at least one source."""
        available_keys = {
            key for summaries in self.statistics.values() for key, summary in summaries.items() if len(summary.values)
        }
        return [key for key in self.ranked_analytes if key in available_keys][:MAX_BOX_PLOTS]

    @cached_property
    def correlations(self) -> list[Correlation]:
        return compute_correlations([self.analytes[key] for key in self.ranked_analytes[:MAX_CORRELATED_ANALYTES]])

    @cached_property
    def cluster_tree(self) -> Dendrogram | None:
        if self.ions.percent:
            return None
        return cluster_samples(self.measured_ions.meq)

    @cached_property
    def comparisons(self) -> list[SourceComparison]:
        bounds = {key: get_measured_bounds(self.analytes[key]) for key in self.non_hydraulic_analytes}
        if not self.ions.percent and not np.isnan(self.meq_percent).all():
            for ion, percentages in zip(MAJOR_IONS, self.meq_percent.T, strict=True):
                bounds[f"{ion} {PERCENT}"] = np.column_stack([percentages, percentages])
        return compare_sources(
            bounds, {name: select_first_per_site(self.samples, rows) for name, rows in self.sources.items()}
        )

    @cached_property
    def median_salinities(self) -> dict[str, float]:
        return {name: summaries[ION_SUM].median for name, summaries in self.statistics.items() if ION_SUM in summaries}

    @cached_property
    def periods(self) -> dict[YearRange, Ints]:
        """The dated rows, by period."""
        return split_into_periods(self.samples)

    def summarize_periods(self, key: str) -> dict[str, dict[YearRange, SummaryStatistics]]:
        """Return the statistics of analyte `key` by source, then by period, where there is a result."""
        statistics: dict[str, dict[YearRange, SummaryStatistics]] = {}
        for name, source_rows in self.sources.items():
            for period, period_rows in self.periods.items():
                if summary := summarize_results(self.analytes[key][np.intersect1d(source_rows, period_rows)]):
                    statistics.setdefault(name, {})[period] = summary
        return statistics

    @cached_property
    def period_comparisons(self) -> list[PeriodComparison]:
        return compare_periods(self.samples, {key: self.analytes[key] for key in self.ranked_analytes}, self.sources)

    def group_by_source(self, values: Floats) -> dict[str, Floats]:
        """Return the non-NaN `values` by source. Sources with none are omitted."""
        by_source = {name: values[rows][~np.isnan(values[rows])] for name, rows in self.sources.items()}
        return {name: source_values for name, source_values in by_source.items() if len(source_values)}

    def find_majority_sources(self, values: Floats, condition: Mask) -> list[str]:
        """Return the sources in which `condition` is true for at least two thirds of the non-NaN `values`."""
        flags_by_source = self.group_by_source(np.where(np.isnan(values), np.nan, condition))
        return [
            name
            for name, flags in flags_by_source.items()
            if len(flags) >= MIN_MAJORITY_SAMPLES and flags.mean() >= MAJORITY_FRACTION
        ]


def describe_samples(
    samples: Samples,
    knowledge: File | None = None,
    mine: str | None = None,
    years: YearRange | None = None,
    snapshot: ProjectSnapshot | None = None,
) -> Description:
    """Return the description of `samples`. `knowledge` merges and ignores labels. `years` is an inclusive range.

    If `samples` are the ledger of a mine file, `snapshot` is needed to restrict its notes to `mine` and `years`.
    """
    if knowledge is not None and not samples.has_sources:
        raise InputError("error.no_source_column", file=samples.name)
    selected_mask, filter_notes = filter_by_mine_and_years(samples, mine, years)
    if mine is not None or years is not None:
        reader_notes = (
            _select_project_notes(snapshot, mine, years) if snapshot else restrict_reader_notes(samples, selected_mask)
        )
        samples = replace(samples, notes=tuple(reader_notes))
    valid_samples, row_notes = select_valid_rows(
        samples, Knowledge() if knowledge is None else read_knowledge(knowledge), selected_mask
    )
    valid_samples, result_notes = remove_invalid_results(valid_samples)
    source_count = len(set(valid_samples.sources.tolist()))
    if source_count > MAX_SOURCES:
        raise InputError("error.too_many_sources", file=samples.name, count=source_count, limit=MAX_SOURCES)
    notes = [*samples.notes, *row_notes, *result_notes]
    if qualitative_keys := [key for key, results in valid_samples.results.items() if results.unit == PRESENCE]:
        notes.append(make_finding("describe.in_words", analytes=qualitative_keys))
    mine_name = None if mine is None else str(samples.particular("mine")[selected_mask][0])
    description = Description(valid_samples, tuple(filter_notes), tuple(notes), mine_name, years)
    if not description.analytes:
        raise InputError("describe.no_numbers", file=samples.name)
    return description


def _select_project_notes(snapshot: ProjectSnapshot, mine: str | None, years: YearRange | None) -> list[Finding]:
    """Return the notes on the ledger's active and omitted analyses of `mine` within `years`."""
    numbers = snapshot.list_numbers("ledger")
    selected_mask, _ = filter_by_mine_and_years(snapshot.select_samples(numbers), mine, years)
    numbers = list(compress(numbers, selected_mask))
    active_numbers = set(snapshot.list_active_numbers("ledger"))
    samples = snapshot.select_samples([number for number in numbers if number in active_numbers])
    return [*samples.notes, *snapshot.describe_omitted_rows("ledger", numbers)]
