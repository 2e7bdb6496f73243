"""Box plots of each source's analytes and saturation indices."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from minewater.chemistry.saturation import EQUILIBRIUM_TOLERANCE
from minewater.core.arrays import Floats
from minewater.core.diagnostics import InputError, Translator, format_number
from minewater.jobs.describe import Description
from minewater.report.figures.canvas import (
    DARK_GREY,
    FOREGROUND,
    GRID_GREY,
    get_colour,
    open_canvas,
    set_decimal_formatter,
    truncate_label,
)
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.panels import (
    PANELS_PER_ROW,
    count_panel_rows,
    create_panels,
    format_analyte_name,
    format_source_name,
    set_log_axis,
)
from minewater.samples.table import Qualifier, Results

MAX_PLOTTED_SOURCES = 12
MIN_BOX_VALUES = 5  # fewer values are plotted as points
LOG_SCALE_RATIO = 30  # a larger maximum-to-minimum ratio gets a logarithmic axis
ROW_HEIGHT_INCHES = 0.2
TITLE_HEIGHT_INCHES = 0.75
BOX_HALF_HEIGHT = 0.31  # of a row
BOX_PERCENTILE = 75


@dataclass(frozen=True, eq=False)
class _Distribution:
    """One source in one panel: the values of its box, if any, separate points, and the limits of censored results."""

    box_values: Floats
    points: Floats
    lower_limits: Floats = field(default_factory=lambda: np.empty(0))
    upper_limits: Floats = field(default_factory=lambda: np.empty(0))


def box_plots(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw box plots by source of the major ions and the most often detected analytes, each in its own unit.

    In a box, non-detects are imputed, as in the summary tables. A result above the measuring range, such as ">2", is an
    open triangle at its limit. A source with too few or too many censored results for a box is drawn as points.

    Parameters
    ----------
    description : Result
        From `minewater.describe`.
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
    >>> ax = figures.box_plots(mw.describe(mw.simulated_samples("ledger")))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    keys = description.box_plot_analytes
    if not keys:
        raise InputError("describe.needs_boxes")
    distributions = {
        key: {
            source: _build_distribution(description.analytes[key][description.sources[source]], summaries[key].values)
            for source, summaries in description.statistics.items()
            if key in summaries
        }
        for key in keys
    }
    drawn = [
        by_source[source]
        for by_source in distributions.values()
        for source in _select_largest_sources(description)
        if source in by_source
    ]
    footnotes = [translator("describe.below_limit")] if any(len(item.lower_limits) for item in drawn) else []
    footnotes += [translator("describe.above_range")] if any(len(item.upper_limits) for item in drawn) else []
    with _open_source_panels(description, len(keys), ax, translator, footnotes) as (ax, panels):
        for panel, key in zip(panels, keys, strict=True):
            _draw_boxes(panel, description, distributions[key])
            unit = description.analytes[key].unit
            panel.set_title(
                truncate_label(format_analyte_name(key, translator), 22) + (f" ({unit})" if unit else ""), size=9, y=1
            )
            values = [array for item in distributions[key].values() for array in vars(item).values()]
            _set_x_scale(panel, np.concatenate(values))
    return ax


def saturation(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw box plots by source of the saturation indices, log10(IAP/K), with the equilibrium band shaded.

    Parameters
    ----------
    description : Result
        From `minewater.describe`.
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
    >>> ledger = mw.simulated_samples("ledger").to_frame()
    >>> ax = figures.saturation(mw.describe(ledger.assign(pH=7.4)))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    minerals = description.saturation.minerals
    if not minerals:
        raise InputError("describe.needs_saturation")
    with _open_source_panels(description, len(minerals), ax, translator) as (ax, panels):
        for panel, mineral in zip(panels, minerals, strict=True):
            panel.axvspan(-EQUILIBRIUM_TOLERANCE, EQUILIBRIUM_TOLERANCE, color=GRID_GREY, alpha=0.6, lw=0, zorder=0)
            panel.axvline(0, color=FOREGROUND, lw=0.7, ls="--")
            distributions = {
                source: _Distribution(values, values[:0])
                if len(values) >= MIN_BOX_VALUES
                else _Distribution(values[:0], values)
                for source, values in description.group_by_source(description.saturation.indices[mineral]).items()
            }
            _draw_boxes(panel, description, distributions)
            panel.set_title(translator(f"describe.saturation_{mineral}"), size=9, y=1)
    return ax


def _build_distribution(results: Results, imputed_values: Floats) -> _Distribution:
    """Return a box of `imputed_values` if its quartiles are known, or else the individual `results`."""
    upper_limits = results.values[results.qualifiers == Qualifier.ABOVE]
    if (
        len(imputed_values) >= MIN_BOX_VALUES
        and (upper_limits > np.percentile(imputed_values, BOX_PERCENTILE, method="higher")).all()
    ):
        return _Distribution(imputed_values, np.empty(0), upper_limits=upper_limits)
    lower_limits = results.values[(results.qualifiers == Qualifier.BELOW) & ~np.isnan(results.values)]
    return _Distribution(np.empty(0), results.values[results.qualifiers == Qualifier.EXACT], lower_limits, upper_limits)


def _set_x_scale(panel: Axes, values: Floats) -> None:
    """Use a logarithmic x axis if non-negative `values` span a wide range, or symlog if they include zero."""
    positive = values[values > 0]
    if values.min() < 0 or len(positive) == 0 or positive.max() <= LOG_SCALE_RATIO * positive.min():
        return
    if values.min() > 0:
        set_log_axis(panel, "x", values.min() / 1.4, values.max() * 1.4)
        return
    linear_threshold = 10 ** np.floor(np.log10(values.max()) - 2)
    panel.set_xscale("symlog", linthresh=linear_threshold)
    panel.set_xlim(-0.2 * linear_threshold, values.max() * 1.4)
    set_decimal_formatter(panel.xaxis)


def _select_largest_sources(description: Description) -> list[str]:
    largest = sorted(description.sources, key=lambda source: -len(description.sources[source]))[:MAX_PLOTTED_SOURCES]
    return [source for source in description.sources if source in largest]


@contextmanager
def _open_source_panels(
    description: Description, count: int, ax: Axes | None, translator: Translator, footnotes: Sequence[str] = ()
) -> Iterator[tuple[Axes, list[Axes]]]:
    """Yield the axes and `count` panels with one row for each source, labelled in the leftmost panels."""
    sources = _select_largest_sources(description)
    height = ROW_HEIGHT_INCHES * max(len(sources), 3)
    size = (7.6, count_panel_rows(count) * (height + TITLE_HEIGHT_INCHES))
    with open_canvas(ax, size, description.samples.simulated, translator) as ax:
        panels = create_panels(ax, count, 0.1, TITLE_HEIGHT_INCHES / height)
        yield ax, panels
        names = [truncate_label(format_source_name(source, translator), 22) for source in sources]
        for position, panel in enumerate(panels):
            panel.set_ylim(len(sources) - 0.4, -0.6)
            panel.set_yticks([])
            if position % PANELS_PER_ROW == 0:
                panel.set_yticks(range(len(sources)), names, parse_math=False)
            panel.grid(axis="x")
        if len(sources) < len(description.sources):
            footnotes = [
                *footnotes,
                translator("figure.largest_sources", shown=len(sources), total=len(description.sources)),
            ]
        if footnotes:
            text = "\n".join(footnotes)
            ax.annotate(
                text, (0.5, 0), (0, -24), xycoords="axes fraction", textcoords="offset points", ha="center", va="top"
            )


def _draw_boxes(panel: Axes, description: Description, distributions: Mapping[str, _Distribution]) -> None:
    """Draw each source in its row. All boxes share a few collections, which is faster than `Axes.boxplot`."""
    colours = {source: get_colour(index) for index, source in enumerate(description.sources)}
    boxes, fills, whiskers, medians, outliers = [], [], [], [], []
    for row, source in enumerate(_select_largest_sources(description)):
        if (distribution := distributions.get(source)) is None:
            continue
        if len(points := distribution.points):
            panel.plot(points, np.full(len(points), row), "o", ms=3.5, color=colours[source])
        _mark_limits(panel, row, distribution.lower_limits, "<")
        _mark_limits(panel, row, distribution.upper_limits, ">")
        if len(distribution.box_values):
            [box] = boxplot_stats(distribution.box_values)
            top, bottom = row - BOX_HALF_HEIGHT, row + BOX_HALF_HEIGHT
            boxes.append([(box["q1"], top), (box["q3"], top), (box["q3"], bottom), (box["q1"], bottom)])
            fills.append(colours[source])
            whiskers.append([(box["whislo"], row), (box["whishi"], row)])
            medians.append([(box["med"], top), (box["med"], bottom)])
            outliers += [(value, row) for value in np.setdiff1d(box["fliers"], distribution.upper_limits)]
    if boxes:
        panel.add_collection(LineCollection(whiskers, colors="black", linewidths=0.6, zorder=1))
        panel.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="black", linewidths=0.6, zorder=2))
        panel.add_collection(LineCollection(medians, colors=FOREGROUND, linewidths=1.2, zorder=3))
    panel.plot(*np.reshape(outliers, (-1, 2)).T, "o", ms=2, mew=0.4, mfc="none", mec="black")
    panel.xaxis.set_major_locator(MaxNLocator(4))


def _mark_limits(panel: Axes, row: int, limits: Floats, sign: str) -> None:
    """Draw an open triangle that points toward `sign` at each of `limits`, and label the highest above the range."""
    if len(limits) == 0:
        return
    limits = np.unique(limits)
    panel.plot(
        limits, np.full(len(limits), row), ls="", marker=sign, ms=6, mfc="white", mec=FOREGROUND, mew=0.8, zorder=4
    )
    if sign == ">":
        panel.annotate(
            f">{format_number(limits[-1])}",
            (limits[-1], row),
            (4, 0),
            textcoords="offset points",
            va="center",
            size=7,
            color=DARK_GREY,
        )
