"""Collect each site's flow, head and rainfall readings as time series, including those of unselected sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.core.analytes import HYDRAULIC_KEYS
from minewater.core.arrays import Dates, Floats, Ints
from minewater.identification.model import SourceModel
from minewater.io.parsing.normalization import make_label_key
from minewater.monitoring.aquifers import AquiferMatch, AquiferResolver
from minewater.monitoring.series import Series, group_by_site
from minewater.samples.table import Qualifier, Samples

# Metres of head per unit of each analyte. A larger depth to water is a lower head, and 1 MPa is 101.97 m of water.
HEAD_PER_UNIT = {"water_level": 1.0, "water_depth": -1.0, "water_pressure": 101.97}


@dataclass(frozen=True, eq=False)
class GaugeRecord:
    """One site's dated readings of the analyte `key`, oldest first. `rows` is -1 for a row of an unselected site."""

    site: str
    mine: str
    key: str
    timestamps: Dates
    values: Floats
    rows: Ints
    match: AquiferMatch

    @cached_property
    def days(self) -> Floats:
        return to_days(self.timestamps)

    @cached_property
    def heads(self) -> Floats:
        """The head in metres above an arbitrary datum."""
        return self.values * HEAD_PER_UNIT[self.key]

    def is_in_mine(self, mine: str) -> bool:
        """Return False only if both this site's mine and `mine` are stated, and differ."""
        return not self.mine or not mine or make_label_key(self.mine) == make_label_key(mine)


@dataclass(frozen=True, eq=False)
class Gauges:
    """All gauge records. `undated_sites` have a flow or head that cannot be placed in time."""

    flows: tuple[GaugeRecord, ...] = ()
    boreholes: tuple[GaugeRecord, ...] = ()
    rainfall: tuple[GaugeRecord, ...] = ()
    undated_sites: tuple[str, ...] = ()

    def list_boreholes(self, face: GaugeRecord) -> list[GaugeRecord]:
        return [borehole for borehole in self.boreholes if borehole.is_in_mine(face.mine)]


def to_days(timestamps: Dates) -> Floats:
    return np.asarray((timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def collect_gauges(samples: Samples, all_series: Sequence[Series], model: SourceModel) -> Gauges:
    """Return the gauge records of `all_series` and of `samples.other_sites`. One site may occur in several tables."""
    if not samples.results.keys() & set(HYDRAULIC_KEYS):
        return Gauges()
    parts_by_site: dict[str, list[tuple[Samples, Series]]] = {}
    for table in (*samples.other_sites, samples):
        table_series = all_series if table is samples else group_by_site(table).series
        for series in (*table_series, *_list_unnamed_rain_gauges(table, table_series)):
            parts_by_site.setdefault(make_label_key(series.site), []).append((table, series))
    resolver = AquiferResolver(model)
    records = []
    undated_sites = []
    for parts in parts_by_site.values():
        site = parts[-1][1].site
        mines = [mine for table, series in parts for mine in table.particular("mine")[series.rows].tolist() if mine]
        mine = mines[0] if mines else ""
        for key in HYDRAULIC_KEYS:
            columns = [_read_column(*part, key, part[0] is samples) for part in parts if key in part[0].results]
            if not any(len(values) for _, values, _ in columns):
                continue
            timestamps, values, rows = (np.concatenate(arrays) for arrays in zip(*columns, strict=True))
            is_undated = np.isnat(timestamps)
            if is_undated.any() and key != "rainfall":
                undated_sites.append(site)
            if len(order := np.argsort(timestamps, kind="stable")[: (~is_undated).sum()]):  # NaT sorts last
                match = resolver.resolve_aquifers(site, mine, _list_labels(parts)) if key in HEAD_PER_UNIT else None
                arrays = timestamps[order], values[order], rows[order]
                records.append(GaugeRecord(site, mine, key, *arrays, match or AquiferMatch()))
    return Gauges(
        tuple(record for record in records if record.key == "flow"),
        tuple(record for record in records if record.key in HEAD_PER_UNIT),
        tuple(record for record in records if record.key == "rainfall"),
        tuple(dict.fromkeys(undated_sites)),
    )


def _list_labels(parts: Sequence[tuple[Samples, Series]]) -> list[str]:
    return sorted({label for table, series in parts for label in table.sources[series.rows].tolist() if label})


def _list_unnamed_rain_gauges(samples: Samples, all_series: Sequence[Series]) -> Iterator[Series]:
    """Yield the dated rainfall rows that have no site as one series. Rainfall belongs to the whole mine."""
    if "rainfall" not in samples.results:
        return
    is_unnamed = samples.results["rainfall"].is_measured & ~np.isnat(samples.dates)
    for series in all_series:
        is_unnamed[series.rows] = False
    if is_unnamed.any():
        yield Series("", np.flatnonzero(is_unnamed), samples.dates[is_unnamed])


def _read_column(samples: Samples, series: Series, key: str, is_selected: bool) -> tuple[Dates, Floats, Ints]:
    """Return the timestamp, value and row of each usable reading of `key` in `series`."""
    results = samples.results[key][series.rows]
    timestamps = series.timestamps.astype("datetime64[s]")
    is_usable = results.is_measured & ~find_impossible_values(results) & (bool(series.site) or key == "rainfall")
    if key in HEAD_PER_UNIT:
        is_usable &= results.qualifiers == Qualifier.EXACT
        # An inferred date is that of the previous reading, which would place a drawdown before the rise in flow.
        timestamps[np.isnat(samples.dates[series.rows])] = np.datetime64("NaT", "s")
    rows = series.rows if is_selected else np.full(len(series.rows), -1)
    return timestamps[is_usable], results.estimate()[is_usable], rows[is_usable]
