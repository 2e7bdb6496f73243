"""Select the samples and baseline periods of the sites that a project monitors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Dates, Mask, Strings, build_mask
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.io.parsing.normalization import make_label_key
from minewater.monitoring.baseline_windows import MIN_BASELINE_SAMPLES, BaselinePeriod, split_into_segments
from minewater.monitoring.series import group_by_site
from minewater.monitoring.sites import add_similar_names, find_sampling_points, find_sites
from minewater.project.analysis import Cells, build_samples, convert_to_rows, has_mixed_ion_units
from minewater.project.matching import compare_rows, find_duplicates
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.samples.readings import attach_other_sites
from minewater.samples.table import Samples

MAX_SITE_INACTIVITY = np.timedelta64(366, "D")


def _list_site_numbers(snapshot: ProjectSnapshot) -> tuple[list[int], list[Finding]]:
    """Return the numbers of the ledger samples with a site, by date, and then of the monitoring samples; and notes.

    A confirmed sample may be in both datasets. It counts once, as the last written copy if the copies differ.
    """
    monitoring = snapshot.list_active_numbers("monitoring")
    ledger = [number for number in snapshot.list_active_numbers("ledger") if "site" in snapshot.analyses[number].cells]
    ledger.sort(key=snapshot.entry_order.__getitem__)
    stored = {number: snapshot.analyses[number] for number in monitoring}
    duplicates = find_duplicates([snapshot.analyses[number].cells for number in ledger], stored, allow_other_date=True)
    omitted = set()
    differing_names = []
    for row, number in duplicates.items():
        similarity = compare_rows(snapshot.analyses[ledger[row]].cells, stored[number].cells)
        if similarity.differing_count or "date" in similarity.differing_labels:
            omitted.add(min(ledger[row], number, key=lambda copy: snapshot.modified_versions.get(copy, 0)))
            differing_names.append(stored[number].name)
        else:
            omitted.add(ledger[row])
    notes = [make_finding("mine.copies_differ", samples=differing_names)] if differing_names else []
    return [number for number in ledger + monitoring if number not in omitted], notes


def select_monitored_samples(snapshot: ProjectSnapshot) -> Samples | None:
    """Return the monitoring samples and the ledger samples from their sites or from active sites, or None."""
    numbers, notes = _list_site_numbers(snapshot)
    if not numbers:
        return None
    samples = snapshot.select_samples(numbers)
    is_monitoring = np.array([snapshot.analyses[number].dataset == "monitoring" for number in numbers])
    # A site stays monitored if its only monitoring sample was replaced by the ledger's copy.
    omitted = set(snapshot.list_active_numbers("monitoring")) - set(numbers)
    monitored = {snapshot.analyses[number].cells.get("site") for number in omitted}
    is_monitoring |= np.array([snapshot.analyses[number].cells.get("site", "") in monitored for number in numbers])
    all_sites = samples.sites
    sites = find_sites(samples)[0]
    selected_sites = set(sites[is_monitoring].tolist()) | _find_active_sites(sites, samples.dates)
    is_selected = build_mask(sites, selected_sites.__contains__)
    if not is_selected.any():
        return None
    samples = snapshot.select_samples(np.array(numbers)[is_selected].tolist())
    # Keep the site names of the full table, which have a mine prefix if there are several mines.
    return replace(
        _resolve_sources(samples, snapshot),
        sites=all_sites[is_selected],
        notes=(*samples.notes, *notes, *snapshot.describe_omitted_rows("monitoring")),
    )


def _resolve_sources(samples: Samples, snapshot: ProjectSnapshot) -> Samples:
    """Return `samples` with the ledger's merges applied to their labels, which name the aquifers of boreholes."""
    sources = [snapshot.source_by_label.get(label) or label for label in samples.sources.tolist()]
    return replace(samples, sources=np.array(sources, STRING_DTYPE))


def _find_active_sites(sites: Strings, dates: Dates) -> set[str]:
    """Return the sites that have enough dated samples for an alarm, one within `MAX_SITE_INACTIVITY` of the latest."""
    is_dated = ~np.isnat(dates)
    if not is_dated.any():
        return set()
    sizes = Counter(sites[is_dated].tolist())
    recent = sites[dates >= dates[is_dated].max() - MAX_SITE_INACTIVITY].tolist()
    return {site for site in recent if sizes[site] > MIN_BASELINE_SAMPLES}


def add_site_history(samples: Samples, snapshot: ProjectSnapshot) -> tuple[Samples, Mask | None]:
    """Return `samples` preceded by the stored samples of their sites, and a mask of the new rows.

    The mask is None if no stored sample was added.
    """
    sites, _ = find_sites(samples)
    numbers, _ = _list_site_numbers(snapshot)
    rows = convert_to_rows(samples)
    # The id column may contain a well name.
    site_keys = {make_label_key(snapshot.analyses[number].cells.get("site", "")) for number in numbers} - {""}
    for cells, site in zip(rows, sites.tolist(), strict=True):
        if "site" not in cells and (site or make_label_key(cells["id"]) in site_keys):
            cells["site"] = site or cells["id"]
    if not numbers or not any("site" in cells for cells in rows):
        return samples, None

    stored = {number: snapshot.analyses[number] for number in numbers}
    duplicate_numbers = set(find_duplicates(rows, stored, allow_other_date=False).values())
    past_numbers = [number for number in numbers if number not in duplicate_numbers]
    past = [snapshot.analyses[number] for number in past_numbers]
    addresses = [analysis.address for analysis in past] + (
        [""] * len(rows) if samples.places is None else samples.places.tolist()
    )
    all_rows = [*(analysis.cells for analysis in past), *rows]
    joined = _resolve_sources(build_samples(all_rows, samples.name), snapshot)
    is_new = np.arange(len(joined)) >= len(past)
    new_sites = add_similar_names(set(joined.sites[is_new].tolist()) - {""}, joined.sites)
    is_selected = is_new | build_mask(joined.sites, new_sites.__contains__)
    samples = attach_other_sites(samples, joined[~is_selected])
    if is_selected.sum() == len(samples):
        return samples, None
    if has_mixed_ion_units([cells for cells, is_included in zip(all_rows, is_selected, strict=True) if is_included]):
        return replace(samples, notes=(*samples.notes, make_finding("mine.past_in_other_unit"))), None
    selected_rows = np.flatnonzero(is_selected).tolist()
    selected_samples = build_samples(
        [all_rows[row] for row in selected_rows], samples.name, [addresses[row] for row in selected_rows]
    )
    notes = list(samples.notes)
    # Report each sample without a mine that was assigned to the only site of its name.
    completed = {
        site for cells, site in zip(rows, joined.sites[is_new].tolist(), strict=True) if _is_mine_inferred(cells, site)
    }
    if completed:
        notes.append(make_finding("mine.site_completed", sites=sorted(completed)))
    last_table = max(table for table, _ in snapshot.entry_order.values())
    new_order = (
        [(0, index) for index in range(len(rows))] if samples.entry_order is None else samples.entry_order.tolist()
    )
    entry_order = [snapshot.entry_order[number] for number in past_numbers]
    entry_order += [(last_table + 1 + table, index) for table, index in new_order]
    blanks = np.zeros(len(past), STRING_DTYPE)
    combined = replace(
        selected_samples,
        sources=joined.sources[is_selected],
        sites=joined.sites[is_selected],
        notes=tuple(notes),
        columns=samples.columns,
        other_sites=samples.other_sites,
        unread_columns={
            heading: np.concatenate([blanks, texts])[is_selected] for heading, texts in samples.unread_columns.items()
        },
        entry_order=np.array(entry_order)[is_selected],
    )
    return combined, is_new[is_selected]


def _is_mine_inferred(cells: Cells, site: str) -> bool:
    return "mine" not in cells and make_label_key(cells.get("site", "")) != make_label_key(site)


def find_baseline_periods(samples: Samples, snapshot: ProjectSnapshot) -> tuple[list[BaselinePeriod], list[Finding]]:
    """Return the stored baseline periods of the sites in `samples`, and notes on invalid ones, which are skipped."""
    if not snapshot.config.baselines:
        return [], []
    series_of_site = {make_label_key(series.site): series for series in group_by_site(samples).series}
    periods = []
    notes = []
    for period in _expand_to_stages(snapshot.config.baselines, samples):
        # A site must keep its baseline when its name gains a mine prefix.
        with_mine = [series for series in series_of_site.values() if series.site.endswith(f" {period.site}")]
        series = series_of_site.get(make_label_key(period.site)) or (with_mine[0] if len(with_mine) == 1 else None)
        if series and not any(other.site == series.site != period.site for other in snapshot.config.baselines):
            period = replace(period, site=series.site)
            try:
                split_into_segments(samples, [series], [period])
                periods.append(period)
            except InputError as error:
                notes.append(make_finding("mine.baseline_unused", site=period.site, reason=error.finding))
    return periods, notes


def _expand_to_stages(periods: Sequence[BaselinePeriod], samples: Samples) -> list[BaselinePeriod]:
    """Return `periods`, and a copy of a site's period for each of its stages that has none of its own."""
    by_site = {make_label_key(period.site): period for period in periods}
    pairs = zip(find_sites(samples)[0].tolist(), find_sampling_points(samples)[0].tolist(), strict=True)
    copies = [
        replace(period, site=point)
        for site, point in dict.fromkeys(pairs)
        if (period := by_site.get(make_label_key(site))) and make_label_key(point) not in by_site
    ]
    return [*periods, *copies]


def set_baseline_period(snapshot: ProjectSnapshot, period: BaselinePeriod) -> Change:
    """Return the change that sets a site's baseline `period`. An empty start and end restore the automatic baseline."""
    others = _exclude_site_periods(snapshot.config.baselines, period.site)
    if not period.start and not period.end:
        return Change(
            make_finding("change.baseline_freed", site=period.site), config=replace(snapshot.config, baselines=others)
        )
    samples = select_monitored_samples(snapshot)
    if samples is None or not period.site:
        raise InputError("error.period_without_sites")
    split_into_segments(samples, group_by_site(samples).series, [period])
    description = make_finding(
        "change.baseline_fixed", site=period.site, period=f"{period.start or '…'} – {period.end or '…'}"
    )
    return Change(description, config=replace(snapshot.config, baselines=(*others, period)))


def _exclude_site_periods(periods: Sequence[BaselinePeriod], site: str) -> tuple[BaselinePeriod, ...]:
    return tuple(period for period in periods if make_label_key(period.site) != make_label_key(site))
