"""Time series of one site: hazardous-source fractions, alarms, and each analyte with its baseline range."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from minewater.core.analytes import HYDRAULIC_KEYS, MAJOR_IONS, PRESENCE
from minewater.core.arguments import validate_name
from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.core.diagnostics import InputError, Translator, format_percent
from minewater.jobs.watch import MonitoringResult, SiteStatus
from minewater.monitoring.alarms import ControlChart
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.report.figures.canvas import (
    FOREGROUND,
    GRID_GREY,
    RED,
    get_colour,
    get_marker,
    open_canvas,
    select_date_labels,
    truncate_label,
)
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.sample_groups import is_simulated
from minewater.report.figures.small_multiples import Panel, Scale, SmallMultiples, compute_limits, create_numeric_scale
from minewater.samples.table import Qualifier

PANELS_PER_ROW = 3
MAX_PANELS = 12
MAX_MARKERS = 60
MAX_LEGEND_COLUMNS = 5
MAX_CENTRED_LABEL_SAMPLES = 8
BASELINE_FILL = "#e2e2e2"  # neutral, as each source has a colour
INTERVAL_STYLE: dict[str, Any] = {"alpha": 0.18, "lw": 1}
ALARM_FILLS = {AlarmLevel.HAZARD: "#f6b8ae", AlarmLevel.CHANGE: "#ffe49a"}
WIDTH_INCHES = 6.6
TOP_HEIGHT_INCHES = 1.35
PANEL_HEIGHT_INCHES = 0.72
GAP_INCHES = 0.52
COLUMN_GAP = 0.08  # fraction of the width
# Fraction of the figure that matplotlib's default axes occupy.
AXES_WIDTH = 0.775
AXES_HEIGHT = 0.77
ALARM_STYLE: dict[str, Any] = {"alpha": 0.6, "lw": 0, "zorder": 0}
CENSORED_MARKERS = {Qualifier.BELOW: ("v", "watch.marker_below"), Qualifier.ABOVE: ("^", "watch.marker_above")}
CENSORED_STYLE: dict[str, Any] = {"ls": "", "mfc": "white", "mec": FOREGROUND, "mew": 0.6, "zorder": 2.2}
FRACTION_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
type LegendEntries = list[tuple[Artist, str]]


def site_course(
    result: MonitoringResult | ResultOf[MonitoringResult],
    site: str | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Plot one site's hazardous-source fractions (%) and alarms, above a panel for each analyte in its own unit.

    The baseline range at each sample is computed from the earlier samples.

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
    >>> result = mw.watch(mw.simulated_samples("monitoring"), mw.simulated_samples("ledger"))
    >>> ax = figures.site_course(result)
    """
    result = to_job_result(result, MonitoringResult, "minewater.watch")
    selected_site = find_site(result, site)
    translator = Translator(lang)
    series = selected_site.series
    rows = series.rows
    has_dates = series.has_dates and 2 * len(np.unique(series.timestamps)) > len(rows)
    times = date2num(series.timestamps) if has_dates else np.arange(1.0, len(rows) + 1)
    levels = result.alarms.levels[rows]
    keys = _select_analytes(result, selected_site)
    row_count = math.ceil(len(keys) / PANELS_PER_ROW)
    has_fractions = result.has_fractions(selected_site)
    top_height = TOP_HEIGHT_INCHES if has_fractions else 0.0
    column_count = min(len(keys), PANELS_PER_ROW) or 1
    panel_height = PANEL_HEIGHT_INCHES * (2 if column_count < PANELS_PER_ROW and not has_fractions else 1)
    height = top_height + (0.15 if has_fractions else -0.25) + max(row_count, 1) * (panel_height + GAP_INCHES)

    def create_time_scale(max_date_count: int) -> Scale:
        edges = _compute_bin_edges(times)
        limits = (edges[0], edges[-1])
        if not has_dates:
            return create_numeric_scale(limits, MaxNLocator(5, integer=True, min_n_ticks=1))
        ticks, formatter = select_date_labels(series.timestamps, max_date_count)
        return Scale(limits, ticks, formatter.format_ticks(ticks))

    with open_canvas(
        ax, (WIDTH_INCHES / AXES_WIDTH, height / AXES_HEIGHT), is_simulated(result.samples, result.model), translator
    ) as ax:
        ax.set_axis_off()
        charts = SmallMultiples(ax)
        entries = []
        panels = []
        if has_fractions:
            scale = Scale((0, 1), FRACTION_TICKS, [format_percent(tick) for tick in FRACTION_TICKS])
            panels.append(Panel((0, 1 - top_height / height, 1, top_height / height), create_time_scale(5), scale))
            entries += _draw_fractions(charts, panels[0], result, selected_site, times, translator)
        pitch = (1 + COLUMN_GAP) / column_count
        time_scale = create_time_scale(5 if column_count == 1 else 2)
        for index, key in enumerate(keys):
            panel_row, column = divmod(index, PANELS_PER_ROW)
            bottom = (row_count - 1 - panel_row) * (panel_height + GAP_INCHES) / height
            bounds = (column * pitch, bottom, pitch - COLUMN_GAP, panel_height / height)
            track = result.alarms.charts[key]
            panels.append(Panel(bounds, time_scale, _create_value_scale(track, rows, translator)))
            _draw_track(charts, panels[-1], track, rows, times)
            title = truncate_label(f"{translator.format_feature(key)}  {track.unit.replace(PRESENCE, '')}")
            charts.add_text((bounds[0], bottom + bounds[3]), (0, 3), title, size=8.5)
        for panel in panels:
            for fill, steps, in_alarm in iter_alarm_bands(times, levels):
                low, high = panel.y_scale.limits
                charts.add_band(panel, steps, np.where(in_alarm, low, np.nan), high, fc=fill, **ALARM_STYLE)
            # With many samples, the end ticks are at the panel's edges.
            charts.add_frame(panel, align_end_labels=has_dates and len(rows) > MAX_CENTRED_LABEL_SAMPLES)
        charts.add_artists()
        entries += _build_track_legend([result.alarms.charts[key] for key in keys], rows, translator)
        entries += build_alarm_legend(levels, translator)
        add_legend(ax, entries, height, MAX_LEGEND_COLUMNS)
        ax.set_title(truncate_label(selected_site.name, 50), loc="left", y=1)
    return ax


def find_site(result: MonitoringResult, site: str | None) -> SiteStatus:
    """Return the status of `site`, or of the first site if it is None."""
    site = validate_name(site, "site")
    if not result.sites:
        raise InputError("watch.no_sites")
    selected_site = next((candidate for candidate in result.sites if site in (None, candidate.name)), None)
    if selected_site is None:
        raise InputError("error.no_site", name=site or "", sites=[candidate.name for candidate in result.sites])
    return selected_site


def _select_analytes(result: MonitoringResult, site: SiteStatus) -> list[str]:
    """Return the analytes to plot: major ions, temperature and hydraulics, then others, deviating ones first."""
    rows = site.series.rows
    tracks = result.alarms.charts
    measured_keys = [key for key, track in tracks.items() if not np.isnan(track.values[rows]).all()]
    core_keys = [key for key in measured_keys if key in (*MAJOR_IONS, "temperature", *HYDRAULIC_KEYS)]
    other_keys = [key for key in measured_keys if key not in core_keys]
    other_keys.sort(
        key=lambda key: (not tracks[key].is_deviating[site.latest_row], not tracks[key].is_deviating[rows].any())
    )
    deviating_keys = [key for key in other_keys if tracks[key].is_deviating[site.latest_row]]
    return (core_keys + other_keys)[: max(MAX_PANELS, len(core_keys) + min(len(deviating_keys), PANELS_PER_ROW))]


def _draw_fractions(
    charts: SmallMultiples,
    panel: Panel,
    result: MonitoringResult,
    site: SiteStatus,
    times: Floats,
    translator: Translator,
) -> LegendEntries:
    entries: LegendEntries = []
    rows = site.series.rows
    # If an alarm names a source, draw only the named sources' intervals, which the others would cover.
    alarm_sources = {
        result.alarms[row].source for row in rows[result.alarms.levels[rows] == AlarmLevel.HAZARD].tolist()
    } - {None}
    for column, name in enumerate(result.model.hazardous):
        index = sorted(result.model.sources).index(name)
        estimate, low, high = result.alarms.ions.fractions[rows, column].T
        is_valid = ~np.isnan(estimate)
        style = {"color": get_colour(index), "marker": get_marker(index) if len(rows) <= MAX_MARKERS else "", "ms": 4}
        charts.add_line(panel, times[is_valid], estimate[is_valid], lw=1.3, **style)
        entries.append((Line2D([], [], **style), truncate_label(name)))  # type: ignore[arg-type]
        if name in alarm_sources or not alarm_sources:
            band_style: dict[str, Any] = INTERVAL_STYLE | {"color": get_colour(index)}
            charts.add_band(panel, times[is_valid], low[is_valid], high[is_valid], **band_style)
            entries.append((Patch(**band_style), translator("watch.fraction_interval", confidence=result.confidence)))
    for tick in panel.y_scale.ticks:
        charts.add_line(panel, panel.x_scale.limits, tick, color=GRID_GREY, lw=0.8, solid_capstyle="butt", zorder=0.5)
    centre = panel.transform_points(panel.x_scale.limits[0], 0.5)
    charts.add_text(centre, (-33, 0), translator("watch.fraction_axis"), rotation=90, ha="right", va="center")
    return entries


def _create_value_scale(track: ControlChart, rows: Ints, translator: Translator) -> Scale:
    if track.unit == PRESENCE:
        return Scale((-0.3, 1.3), (0, 1), (translator("word.absent"), translator("word.present")))
    limits = compute_limits(np.concatenate([track.values[rows], *_get_baseline_range(track, rows)]))
    return create_numeric_scale(limits, MaxNLocator(3))


def _get_baseline_range(track: ControlChart, rows: Ints) -> Floats:
    """Return the lower and upper bounds at `rows`, with shape (2, rows). They are NaN without a baseline."""
    return np.where(np.isnan(track.centre[rows]), np.nan, [track.low[rows], track.high[rows]])


def _draw_track(charts: SmallMultiples, panel: Panel, track: ControlChart, rows: Ints, times: Floats) -> None:
    values = track.values[rows]
    has_markers = len(rows) <= MAX_MARKERS

    def add_points(is_selected: Mask, **style: object) -> None:
        is_drawn = is_selected & ~np.isnan(values)
        charts.add_line(panel, times[is_drawn], values[is_drawn], **style)

    if track.unit != PRESENCE:
        low, high = np.repeat(_get_baseline_range(track, rows), 2, axis=1)
        charts.add_band(panel, _compute_steps(times), low, high, fc=BASELINE_FILL, lw=0, zorder=1)
    line_width, marker = (0.9, "o") if has_markers else (0.5, "")
    add_points(np.ones(len(rows), dtype=bool), color=FOREGROUND, lw=line_width, marker=marker, ms=2.2)
    is_deviating = track.is_deviating[rows]
    is_censored = np.isin(track.qualifiers[rows], list(CENSORED_MARKERS))
    add_points(is_deviating & ~is_censored, ls="", marker="o", color=RED, ms=4 if has_markers else 1.2, zorder=2.1)
    for qualifier, (shape, _) in CENSORED_MARKERS.items():
        has_qualifier = track.qualifiers[rows] == qualifier
        style = CENSORED_STYLE | {"marker": shape, "ms": 5 if has_markers else 2}
        add_points(has_qualifier & ~is_deviating, **style)
        add_points(has_qualifier & is_deviating, **style | {"mfc": RED, "mec": RED})


def _build_track_legend(tracks: Sequence[ControlChart], rows: Ints, translator: Translator) -> LegendEntries:
    """Return the entries for the censored results and the baseline range, if any of `tracks` has them at `rows`."""
    entries: LegendEntries = [
        (Line2D([], [], marker=shape, ms=4, **CENSORED_STYLE), translator(code))
        for qualifier, (shape, code) in CENSORED_MARKERS.items()
        if any(qualifier in track.qualifiers[rows] for track in tracks)
    ]
    if any(track.unit != PRESENCE and not np.isnan(track.centre[rows]).all() for track in tracks):
        entries.append((Patch(fc=BASELINE_FILL), translator("watch.usual_range")))
    return entries


def _compute_bin_edges(times: Floats) -> Floats:
    """Return the edges of each sample's interval on the time axis, halfway between neighbouring `times`."""
    margin = np.ptp(times) / max(len(times) - 1, 1) / 2 or 0.5
    return np.concatenate([[times[0] - margin], (times[1:] + times[:-1]) / 2, [times[-1] + margin]])


def _compute_steps(times: Floats) -> Floats:
    """Return the start and the end of each sample's interval, interleaved."""
    return np.repeat(_compute_bin_edges(times), 2)[1:-1]


def iter_alarm_bands(times: Floats, levels: Codes) -> Iterator[tuple[str, Floats, Mask]]:
    """Yield, for each alarm level in `levels`, its colour, positions on the time axis and a mask of those to fill."""
    for level, fill in ALARM_FILLS.items():
        if level in levels:
            yield fill, _compute_steps(times), np.repeat(levels == level, 2)


def add_legend(ax: Axes, entries: LegendEntries, height: float, max_columns: int) -> None:
    """Add a legend of `entries`, if any, below `ax`, which is `height` inches high."""
    if entries:
        handles, names = zip(*entries, strict=True)
        ax.legend(
            handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.25 / height), ncols=max_columns, fontsize=8
        )


def build_alarm_legend(levels: Codes, translator: Translator) -> LegendEntries:
    return [
        (Patch(fc=fill, **ALARM_STYLE), translator(f"watch.{level.name.lower()}").capitalize())
        for level, fill in ALARM_FILLS.items()
        if level in levels
    ]
