"""Detect data errors that may mask an alarm: a wrong date or site name, or an unusable latest result."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Ints, Mask
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.identification.classification import Classifications
from minewater.io.parsing.normalization import make_label_key
from minewater.monitoring.alarms import LEVEL_NAMES, Alarms, compute_alarms
from minewater.monitoring.baseline_windows import MIN_BASELINE_SAMPLES, BaselinePeriod, find_periods, locate_period
from minewater.monitoring.gauges import HEAD_PER_UNIT
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.monitoring.series import Series, SiteGrouping, sort_by_date
from minewater.monitoring.sites import find_similar_name, find_stages
from minewater.samples.readings import flag_empty_rows
from minewater.samples.table import Qualifier

MAX_NEW_SITES = 200  # each is compared with every established site name
_HEAD_HEADING = re.compile(r"水位|水压|water.?(level|pressure)|\bhead\b", re.IGNORECASE)


def compute_worst_case_alarms(
    verdicts: Classifications, grouping: SiteGrouping, periods: Sequence[BaselinePeriod], confidence: float
) -> tuple[SiteGrouping, Alarms, list[Finding]]:
    """Return the grouping in use, its alarms, and the assumptions made about the order of samples.

    A site uses its order in `grouping.alternatives` if that gives its latest sample a more severe alarm.
    """

    def apply_alternatives(alternatives: Sequence[tuple[Series, Finding]]) -> tuple[SiteGrouping, Alarms]:
        by_site = {series.site: series for series in (*grouping.series, *(series for series, _ in alternatives))}
        all_series = tuple(by_site.values())
        return replace(grouping, series=all_series), compute_alarms(verdicts, all_series, periods, confidence)

    _, alarms = apply_alternatives(())
    if not grouping.alternatives:
        return grouping, alarms, []
    _, other_alarms = apply_alternatives(grouping.alternatives)
    levels = {series.site: max(alarms.levels[series.rows[-1]], AlarmLevel.NONE) for series in grouping.series}
    more_severe = [
        (series, assumption)
        for series, assumption in grouping.alternatives
        if other_alarms.levels[series.rows[-1]] > levels[series.site]
    ]
    if not more_severe:
        return grouping, alarms, []
    return *apply_alternatives(more_severe), [assumption for _, assumption in more_severe]


def find_data_quality_warnings(alarms: Alarms, grouping: SiteGrouping) -> list[Finding]:
    """Return warnings about data errors that may mask an alarm. One about a single site has the value "site"."""
    if not grouping.series:
        return list(_check_as_single_site(alarms))
    missing_site_notes = [note for note in grouping.notes if note.code == "series.no_site"]
    return [
        *_check_date_order(alarms, grouping),
        *_check_site_names(alarms, grouping),
        *_check_latest_samples(alarms, grouping),
        *_check_gauges(alarms),
        *missing_site_notes,
    ]


def list_unused_row_notes(alarms: Alarms, selected: Mask) -> list[Finding]:
    """Return notes on the `selected` rows that have no result, and on the results that were not compared."""
    samples = alarms.verdicts.samples
    notes = []
    masks_by_code = {
        "watch.empty_rows": flag_empty_rows(samples) & ~alarms.has_results,
        "watch.excluded_rows": alarms.is_excluded.any(1),
    }
    for code, mask in masks_by_code.items():
        if len(rows := np.flatnonzero(mask & selected)):
            notes.append(make_finding(code, count=len(rows), samples=list(map(samples.title, rows.tolist()))))
    return notes


def _find_masked_levels(
    alarms: Alarms, alternatives: Sequence[Series], originals: Sequence[Series]
) -> Iterator[tuple[int, Finding]]:
    """Yield the index and level of each of `alternatives` that ends in a more severe alarm than its original."""
    if not alternatives:
        return
    all_series = [*alternatives, *_list_other_gauges(alarms, alternatives)]
    alternative_alarms = compute_alarms(
        alarms.verdicts, all_series, _select_periods(alarms, all_series), alarms.confidence
    )
    for index, (alternative, series) in enumerate(zip(alternatives, originals, strict=True)):
        level = alternative_alarms.levels[alternative.rows[-1]]
        if level > max(alarms.levels[series.rows[-1]], AlarmLevel.NONE):
            yield index, make_finding(f"watch.{LEVEL_NAMES[level]}")


def _list_other_gauges(alarms: Alarms, alternatives: Sequence[Series]) -> list[Series]:
    """Return the series with flows or heads that `alternatives` do not replace. Their alarms depend on each other."""
    gauges = alarms.flow_links.gauges
    sites = {record.site for record in (*gauges.flows, *gauges.boreholes)} if gauges.flows and gauges.boreholes else ()
    replaced_sites = {alarms.sites[row] for series in alternatives for row in series.rows.tolist()}
    return [series for series in alarms.all_series if series.site in sites and series.site not in replaced_sites]


def _select_periods(alarms: Alarms, alternatives: Sequence[Series]) -> list[BaselinePeriod]:
    """Return the baseline period that `alarms` used for each of `alternatives`, unless it is invalid in that order."""
    samples = alarms.verdicts.samples
    periods = []
    for series, period in zip(alternatives, find_periods(samples, alternatives, alarms.periods), strict=True):
        if period is not None:
            with suppress(InputError):
                locate_period(samples, series, period)
                periods.append(replace(period, site=series.site))
    return periods


def _check_date_order(alarms: Alarms, grouping: SiteGrouping) -> Iterator[Finding]:
    by_site = {series.site: series for series in grouping.series}
    in_file_order = grouping.in_file_order
    for index, level in _find_masked_levels(alarms, in_file_order, [by_site[series.site] for series in in_file_order]):
        series = in_file_order[index]
        sample = alarms.verdicts.samples.title(int(series.rows[-1]))
        yield make_finding("watch.if_misdated", site=series.site, sample=sample, level=level)


def _check_site_names(alarms: Alarms, grouping: SiteGrouping) -> Iterator[Finding]:
    """Yield a warning for each alarm masked by a mistyped site name, which starts a new site with no baseline."""
    dates = alarms.verdicts.samples.dates
    established = {series.site: series for series in grouping.series if len(series.rows) >= MIN_BASELINE_SAMPLES}
    new_series = [series for series in grouping.series if len(series.rows) <= MIN_BASELINE_SAMPLES]
    pairs: dict[str, Series] = {}
    stages = find_stages(alarms.verdicts.samples)
    names_by_stage: dict[str, list[str]] = {}
    for site, series in established.items():
        names_by_stage.setdefault(make_label_key(stages[series.rows[0]]), []).append(site)
    for series in new_series[-MAX_NEW_SITES:]:
        # 进口 and 出口 differ by one character, but are different water.
        same_stage_names = names_by_stage.get(make_label_key(stages[series.rows[0]]), [])
        if name := find_similar_name(series.site, same_stage_names):
            pairs[name] = series
    pairs = {name: series for name, series in pairs.items() if series.site not in pairs}
    merged = []
    for name, series in pairs.items():
        rows = np.r_[established[name].rows, series.rows]
        merged.append(sort_by_date(name, rows, dates[rows]))
    for index, level in _find_masked_levels(alarms, merged, [established[name] for name in pairs]):
        name = merged[index].site
        yield make_finding("watch.if_misnamed", site=pairs[name].site, other=name, level=level)


def _check_latest_samples(alarms: Alarms, grouping: SiteGrouping) -> Iterator[Finding]:
    samples = alarms.verdicts.samples
    for series in grouping.series:
        row = int(series.rows[-1])
        unreadable = [
            key for key, results in samples.results.items() if results.qualifiers[row] == Qualifier.UNREADABLE
        ]
        indicator_keys = [indicator.values["analyte"] for indicator in alarms.verdicts.indicators.get(row, ())]
        if unreadable := [key for key in unreadable if key not in (*indicator_keys, "rainfall")]:
            yield make_finding("watch.latest_unread", site=series.site, features=unreadable)
        elif not alarms.has_results[row] and not alarms.is_rainfall[row]:
            yield make_finding("watch.latest_empty", site=series.site, count=_count_empty_tail(alarms, series.rows))
        is_excluded = alarms.excluded_rows[row] >= 0
        is_zero = is_excluded & alarms.is_false_zero[alarms.excluded_rows[row], np.arange(len(MAJOR_IONS))]
        for code, mask in (("watch.latest_zero", is_zero), ("watch.latest_impossible", is_excluded & ~is_zero)):
            if mask.any():
                yield make_finding(code, site=series.site, features=list(compress(MAJOR_IONS, mask)))
        was_hazard = alarms.levels[alarms.previous_rows[row]] == AlarmLevel.HAZARD > alarms.levels[row]
        if was_hazard and not alarms[row].linked_flows:  # a linked borehole's alarm has passed to the face
            yield make_finding(
                "watch.just_ended", site=series.site, sample=samples.title(int(alarms.previous_rows[row]))
            )


def _count_empty_tail(alarms: Alarms, rows: Ints) -> int:
    """Return the number of `rows` after the last one with a result."""
    return int(np.r_[(alarms.has_results[rows] | alarms.is_rainfall[rows])[::-1], True].argmax())


def _check_gauges(alarms: Alarms) -> Iterator[Finding]:
    """Yield why a drawdown could not be linked to a rise in flow, or could not raise a hazard alarm."""
    samples = alarms.verdicts.samples
    gauges = alarms.flow_links.gauges
    if "flow" in samples.results and (headings := list(filter(_HEAD_HEADING.search, samples.unread_columns))):
        yield make_finding("flow.unread_heads", columns=headings)
    keys = {key for table in (samples, *samples.other_sites) for key in table.results}
    if gauges.undated_sites and "flow" in keys and keys & HEAD_PER_UNIT.keys():
        yield make_finding("flow.undated", sites=list(gauges.undated_sites))
    unknown_sites = [borehole.site for borehole in gauges.boreholes if not borehole.match.aquifers]
    if unknown_sites and gauges.flows:
        yield make_finding("flow.unknown_aquifers", sites=list(dict.fromkeys(unknown_sites)))


def _check_as_single_site(alarms: Alarms) -> Iterator[Finding]:
    """For samples without sites but with distinct dates, yield whether they would raise an alarm as one site."""
    samples = alarms.verdicts.samples
    dates = samples.dates[~np.isnat(samples.dates)]
    could_be_one_site = len(dates) > 1 and len(np.unique(dates)) == len(dates)
    if not could_be_one_site or len(np.unique(find_stages(samples))) > 1:
        return
    series = sort_by_date(samples.name, np.arange(len(samples)), samples.dates)
    onset_row = compute_alarms(alarms.verdicts, [series], (), alarms.confidence).onset_rows[series.rows[-1]]
    yield (
        make_finding("watch.not_compared")
        if onset_row < 0
        else make_finding("watch.if_one_site", sample=samples.qualified_ids[onset_row])
    )
