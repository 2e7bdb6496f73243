"""Time series of a sampling point's results, with their limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, date2num
from matplotlib.ticker import FuncFormatter, MaxNLocator

from minewater.core.arguments import validate_name, validate_names
from minewater.core.arrays import Ints
from minewater.core.diagnostics import InputError, Translator, format_number
from minewater.io.parsing.headings import resolve_analyte
from minewater.jobs.quarterly import QuarterlyReport
from minewater.monitoring.assessment import AnalyteSeries, PointAssessment
from minewater.report.figures.canvas import COLOURS, FOREGROUND, RED, open_canvas, set_date_locator, truncate_label
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.panels import PANELS_PER_ROW, add_bottom_legend, count_panel_rows, create_panels
from minewater.reuse.compliance import to_display_limit
from minewater.reuse.screening import ScreeningStatus
from minewater.samples.table import Qualifier

MAX_PANELS = 6
PANEL_WIDTH = 2.5  # inches
PANEL_HEIGHT = 1.9
MAX_LARGE_MARKERS = 40
DATE_MARGIN = 0.08  # fraction of the time span
PERIOD_FILL = "#eef5f9"


def limit_trends(
    result: QuarterlyReport | ResultOf[QuarterlyReport],
    site: str | None = None,
    analytes: str | Sequence[str] | None = None,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Plot a site's results up to the end of the reporting period, with one panel for each analyte and its limits.

    Parameters
    ----------
    result : Result
        From `minewater.quarterly`.
    site : str, optional
        The outfall or well. It is required if there are several.
    analytes : str or list of str, optional
        By default, the six with exceedances or the highest standard indices.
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
    >>> import pandas as pd
    >>> from minewater.report import figures
    >>> outfall = pd.DataFrame({"site": "Outfall 1", "date": ["2024-01-10", "2024-02-10"], "SS": [20, 80]})
    >>> ax = figures.limit_trends(mw.quarterly(outfall))
    """
    report = to_job_result(result, QuarterlyReport, "minewater.quarterly")
    point = report.select_point(validate_name(site, "site"))
    keys = [resolve_analyte(name).key for name in validate_names(analytes, "analytes")]
    keys = keys or point.rank_keys()[:MAX_PANELS] or list(point.series)[:MAX_PANELS]
    return draw_point_history(report, point, keys, Translator(lang), ax)


def draw_point_history(
    report: QuarterlyReport, point: PointAssessment, keys: Sequence[str], translator: Translator, ax: Axes | None = None
) -> Axes:
    rows = report.get_history_rows(point)
    history = point.select_series(rows)
    if not (series_list := [history[key] for key in dict.fromkeys(keys) if key in history]):
        raise InputError("quarterly.no_series", site=point.name)
    row_count = count_panel_rows(len(series_list))
    size = (PANEL_WIDTH * max(min(len(series_list), PANELS_PER_ROW), 2), PANEL_HEIGHT * row_count)
    with open_canvas(ax, size, report.samples.simulated, translator) as ax:
        entries: dict[str, Artist] = {}
        for panel, series in zip(create_panels(ax, len(series_list), 0.36, 0.5), series_list, strict=True):
            entries |= _draw_results(panel, report, series, translator)
            entries |= _draw_limits(panel, report, point, series, translator)
            entries |= _set_time_axis(panel, report, rows, translator)
            name = translator.format_analyte(series.key)
            unit = series.limit.unit.name
            panel.set_title(truncate_label(f"{name} ({unit})" if unit else name), size=9, y=1)
            panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(round(value, 12), 6)))
            low, high = panel.get_ylim()
            is_concentration = series.key != "pH" and np.nanmin(series.low) >= 0
            margin = 0.1 * (high - low)
            panel.set_ylim((0, 1.15 * high) if is_concentration else (low - margin, high + margin))
        add_bottom_legend(ax, [(artist, name) for name, artist in entries.items()], 0.16 / row_count, 1)
    return ax


def _draw_results(
    panel: Axes, report: QuarterlyReport, series: AnalyteSeries, translator: Translator
) -> dict[str, Artist]:
    """Plot the results, joined through their daily means. A non-detect is an open marker at its detection limit."""
    is_below = series.qualifiers == Qualifier.BELOW
    values = np.where(is_below, series.high, series.values)
    is_numeric = ~np.isnan(values)
    days = date2num(report.samples.dates[series.rows])
    unique_days, day_indices = np.unique(days[is_numeric], return_inverse=True)
    daily_means = np.bincount(day_indices, values[is_numeric]) / np.bincount(day_indices)
    panel.plot(unique_days, daily_means, color=COLOURS[0], lw=1)
    fails = series.statuses == ScreeningStatus.FAILS
    styles = (
        ("quarterly.result", ~is_below & ~fails, "o", COLOURS[0], COLOURS[0]),
        ("quarterly.undetected_at_limit", is_below & ~fails, "v", COLOURS[0], "white"),
        ("quarterly.fails", fails, "D", RED, RED),
    )
    size = 4 if len(values) <= MAX_LARGE_MARKERS else 2
    return {
        translator(code): panel.plot(days[mask], values[mask], marker, color=edge, mfc=fill, ms=size, clip_on=False)[0]
        for code, mask, marker, edge, fill in styles
        if (mask & is_numeric).any()
    }


def _draw_limits(
    panel: Axes, report: QuarterlyReport, point: PointAssessment, series: AnalyteSeries, translator: Translator
) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    lines = [("permit.limit", series.limit, RED, "--")]
    if monthly_limit := point.monthly_limits.get(series.key):
        lines.append(("permit.monthly_limit", monthly_limit, COLOURS[1], "-."))
        for mean in (mean for mean in point.monthly_means if mean.key == series.key and math.isfinite(mean.high)):
            month = report.samples.dates[mean.row].astype("datetime64[M]")
            if not np.isnat(month):
                value = (mean.low + mean.high) / 2 * monthly_limit.unit.factor / series.limit.unit.factor
                span = date2num(np.array([month, month + np.timedelta64(1, "M")]))
                [entries[translator("permit.monthly_mean")]] = panel.plot(span, [value] * 2, color=FOREGROUND, lw=1.5)
    for code, limit, colour, style in lines:
        display_limit = to_display_limit(replace(limit, unit=series.limit.unit))
        for bound in filter(math.isfinite, (display_limit.low, display_limit.high)):
            entries[translator(code)] = panel.axhline(bound, color=colour, lw=1, ls=style)
            panel.update_datalim([(0, bound)], updatex=False)
            placement = {"xycoords": ("axes fraction", "data"), "xytext": (2, 0), "textcoords": "offset points"}
            panel.annotate(format_number(bound, 6), (1, bound), va="center", size=7, color=colour, **placement)  # type: ignore[arg-type]
    panel.autoscale_view()
    return entries


def _set_time_axis(panel: Axes, report: QuarterlyReport, rows: Ints, translator: Translator) -> dict[str, Artist]:
    """Label the dates of `rows`, and shade the reporting period if there are samples before it."""
    dates = report.samples.dates[rows]
    first, last = date2num(dates[[0, -1]])
    margin = max(DATE_MARGIN * (last - first), 0.5)
    set_date_locator(panel.xaxis, dates, 3)
    if report.date_unit != "D" or np.array_equal(dates, dates.astype("datetime64[D]")):
        is_long = report.date_unit != "D" or dates[0].astype("datetime64[Y]") != dates[-1].astype("datetime64[Y]")
        panel.xaxis.set_major_formatter(DateFormatter("%Y-%m" if is_long else "%m-%d"))
    entries: dict[str, Artist] = {}
    if report.period and first < (start := date2num(report.period.start)):
        span = panel.axvspan(start, date2num(report.period.end) + 1, color=PERIOD_FILL, zorder=0)
        entries[translator("quarterly.period")] = span
    panel.set_xlim(first - margin, last + margin)
    return entries
