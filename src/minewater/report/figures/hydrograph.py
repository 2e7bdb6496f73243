"""Rainfall, flow and borehole heads on one time axis."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from minewater.core.arrays import Mask
from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.watch import MonitoringResult, SiteStatus
from minewater.monitoring.flow_links import FlowEvidence
from minewater.monitoring.gauges import GaugeRecord
from minewater.report.figures.canvas import (
    COLOURS,
    FOREGROUND,
    RED,
    get_colour,
    get_marker,
    open_canvas,
    set_date_locator,
    truncate_label,
)
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.monitoring import (
    ALARM_STYLE,
    AXES_HEIGHT,
    AXES_WIDTH,
    MAX_MARKERS,
    WIDTH_INCHES,
    LegendEntries,
    add_legend,
    build_alarm_legend,
    find_site,
    iter_alarm_bands,
)
from minewater.report.figures.sample_groups import is_simulated

MAX_BOREHOLES = 8
MAX_FLOWS = 3
DATUM_READINGS = 3  # a borehole's change in head is measured from the median of its first plotted readings
LEAD_IN = np.timedelta64(90, "D")  # of other records, before the site's first reading
HEIGHT_INCHES = {"rainfall": 0.6, "flow": 1.2, "head": 1.4}
GAP_INCHES = 0.14
RAIN_COLOUR = COLOURS[4]


def hydrograph(
    result: MonitoringResult | ResultOf[MonitoringResult],
    site: str | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Plot rainfall (mm), a site's flow (m³/h) and the change in head (m) of its mine's boreholes on one time axis.

    A depth to water or a pressure is converted to head, so a drawdown is always downward. For a borehole, the flows
    are those that its drawdown is linked to. At most 8 boreholes are drawn, those with a drawdown first.

    Parameters
    ----------
    result : Result
        From `minewater.watch`.
    site : str, optional
        By default, the site that `minewater.watch` ranks first.
    ax : Axes, optional
        Where to draw. By default, on a new figure.
    lang : {"en", "zh"}
        The language of the labels.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import minewater as mw
    >>> from minewater.report import figures
    >>> result = mw.watch(mw.simulated_samples("gauges"), mw.simulated_samples("ledger"))
    >>> ax = figures.hydrograph(result)
    """
    result = to_job_result(result, MonitoringResult, "minewater.watch")
    status = find_site(result, site)
    translator = Translator(lang)
    gauges = result.select_gauges(status)
    records = {"rainfall": gauges.rainfall, "flow": gauges.flows[:MAX_FLOWS], "head": gauges.boreholes}
    own_records = [record for group in records.values() for record in group if record.site == status.name]
    if not own_records:
        raise InputError("flow.no_readings", site=status.name)
    start = min(record.timestamps[0] for record in own_records) - LEAD_IN
    records = {kind: tuple(one for one in group if one.timestamps[-1] >= start) for kind, group in records.items()}
    timestamps = np.concatenate([record.timestamps for group in records.values() for record in group])
    timestamps = timestamps[timestamps >= start]
    margin = max(np.ptp(timestamps) // 40, np.timedelta64(1, "h"))
    heights = {kind: height for kind, height in HEIGHT_INCHES.items() if records[kind]}
    height = sum(heights.values()) + GAP_INCHES * (len(heights) - 1)
    evidence = [*filter(None, [status.alarm.flow_evidence]), *status.alarm.linked_flows]
    size = (WIDTH_INCHES / AXES_WIDTH, height / AXES_HEIGHT)

    with open_canvas(ax, size, is_simulated(result.samples, result.model), translator) as ax:
        ax.set_axis_off()
        entries: LegendEntries = []
        top = height
        for kind, panel_height in heights.items():
            panel = ax.inset_axes((0, (top - panel_height) / height, 1, panel_height / height))
            top -= panel_height + GAP_INCHES
            if kind == "rainfall":
                _draw_rainfall(panel, records[kind], start, translator)
            else:
                draw_records = _draw_flows if kind == "flow" else _draw_heads
                entries += draw_records(panel, records[kind], evidence, start, translator)
                _draw_site_alarms(panel, result, status)
            panel.set_xlim(timestamps.min() - margin, timestamps.max() + margin)
            set_date_locator(panel.xaxis, timestamps)
            panel.tick_params(labelsize=7.5, labelbottom=kind == list(heights)[-1])
            panel.yaxis.set_label_coords(-0.065, 0.5)
            panel.yaxis.label.set_fontsize(8.5)
            panel.grid(axis="y")
        entries += build_alarm_legend(result.alarms.levels[status.series.rows], translator)
        add_legend(ax, entries, height, 3)
        ax.set_title(truncate_label(status.name, 50), loc="left")
    return ax


def _draw_site_alarms(ax: Axes, result: MonitoringResult, site: SiteStatus) -> None:
    if site.series.has_dates and len(site.series.rows) > 1:
        levels = result.alarms.levels[site.series.rows]
        for fill, steps, in_alarm in iter_alarm_bands(date2num(site.series.timestamps), levels):
            ax.fill_between(steps, 0, 1, in_alarm.tolist(), fc=fill, transform=ax.get_xaxis_transform(), **ALARM_STYLE)


def _draw_rainfall(ax: Axes, records: Sequence[GaugeRecord], start: np.datetime64, translator: Translator) -> None:
    """Draw the mean of `records` at each time, as a table often repeats the day's rainfall in every row."""
    timestamps, indices = np.unique(np.concatenate([record.timestamps for record in records]), return_inverse=True)
    depths = np.bincount(indices, np.concatenate([record.values for record in records])) / np.bincount(indices)
    is_shown = timestamps >= start
    ax.vlines(timestamps[is_shown], 0, depths[is_shown], color=RAIN_COLOUR, lw=np.clip(220 / is_shown.sum(), 0.6, 6))
    ax.set(ylim=(0, None), ylabel=f"{translator('fact.rainfall')}\n(mm)")
    ax.yaxis.set_major_locator(MaxNLocator(2))


def _draw_flows(
    ax: Axes,
    records: Sequence[GaugeRecord],
    evidence: Sequence[FlowEvidence],
    start: np.datetime64,
    translator: Translator,
) -> LegendEntries:
    entries: LegendEntries = []
    onsets = {one.site: np.datetime64(one.since) for one in evidence}
    for index, record in enumerate(records):
        is_shown = record.timestamps >= start
        is_marked = record.timestamps >= onsets.get(record.site, np.datetime64("NaT", "s"))
        line = _draw_line(ax, record, is_shown, is_marked, 0.0, FOREGROUND, get_marker(index))
        entries.append((line, truncate_label(f"{record.site} {translator.format_feature('flow')}")))
    ax.set(ylim=(0, None), ylabel=f"{translator('fact.flow')} (m³/h)")
    ax.yaxis.set_major_locator(MaxNLocator(4))
    return entries


def _draw_heads(
    ax: Axes,
    records: Sequence[GaugeRecord],
    evidence: Sequence[FlowEvidence],
    start: np.datetime64,
    translator: Translator,
) -> LegendEntries:
    entries: LegendEntries = []
    dates = {(one.site, one.analyte): one.date for rise in evidence for one in rise.drawdowns}
    ranked = sorted(records, key=lambda record: ((record.site, record.key) not in dates, not record.match.hazards))
    for index, record in enumerate(ranked[:MAX_BOREHOLES]):
        is_shown = record.timestamps >= start
        is_marked = record.timestamps == np.datetime64(dates.get((record.site, record.key)) or "NaT", "s")
        datum = float(np.median(record.heads[is_shown][:DATUM_READINGS]))
        line = _draw_line(ax, record, is_shown, is_marked, datum, get_colour(index), get_marker(index + 1))
        aquifers = translator.join_items(record.match.aquifers or [translator("flow.unknown_aquifer")])
        entries.append((line, truncate_label(f"{record.site} ({aquifers})", 40)))
    ax.set_ylabel(translator("flow.head_axis"))
    ax.yaxis.set_major_locator(MaxNLocator(5))
    return entries


def _draw_line(
    ax: Axes, record: GaugeRecord, is_shown: Mask, is_marked: Mask, datum: float, colour: str, marker: str
) -> Line2D:
    values = (record.values if record.key == "flow" else record.heads) - datum
    has_markers = is_shown.sum() <= MAX_MARKERS
    timestamps = record.timestamps
    [line] = ax.plot(
        timestamps[is_shown], values[is_shown], color=colour, lw=1.1, marker=marker * bool(has_markers), ms=2.8
    )
    is_marked = is_marked & is_shown
    ax.plot(timestamps[is_marked], values[is_marked], "o", color=RED, ms=4.5 if is_marked.sum() <= MAX_MARKERS else 1.5)
    return line
