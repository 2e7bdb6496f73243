"""The USSL and Wilcox diagrams of irrigation water."""

from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from minewater.core.arrays import Floats, factorize_strings
from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.grade import Grading
from minewater.report.figures.canvas import (
    DARK_GREY,
    FOREGROUND,
    add_side_legend,
    get_colour,
    get_marker,
    open_canvas,
    set_decimal_formatter,
)
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.sample_groups import MAX_VECTOR_POINTS, compute_marker_size
from minewater.reuse.irrigation import (
    USSL_EC_EDGES,
    USSL_MAX_EC,
    WILCOX_CLASS_NAMES,
    WILCOX_CURVES,
    WILCOX_EC_EDGES,
    compute_ussl_boundaries,
    compute_wilcox_boundaries,
)

MAX_GROUPS = 12
USSL_MIN_EC = 100  # µS/cm
USSL_MAX_SAR = 32
USSL_MAX_LINEAR_SAR = 45  # the axis is compressed beyond `USSL_MAX_SAR` if a sample exceeds this
WILCOX_MAX_EC = 3500  # µS/cm
WILCOX_MAX_LINEAR_EC = 6000  # µS/cm; the axis is compressed beyond `WILCOX_MAX_EC` if a sample exceeds this
AXIS_MARGIN_FACTOR = 1.1
# The (conductivity, sodium percentage, rotation) of each field's label, in the order of `WILCOX_CLASS_NAMES`.
_WILCOX_LABEL_POSITIONS = ((200, 45, 90), (1800, 20, 90), (1200, 71, -24), (2500, 25, 90), (3250, 25, 90))


def ussl(result: Grading | ResultOf[Grading], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the US Salinity Laboratory diagram: sodium adsorption ratio against conductivity.

    A sample whose conductivity is estimated from its dissolved solids has an open marker.

    Parameters
    ----------
    result : Result
        From `minewater.grade`.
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
    >>> ax = figures.ussl(mw.grade(mw.simulated_samples("ledger")))
    """
    result = _to_plottable_grading(result)
    translator = Translator(lang)
    ratings = result.irrigation
    is_plotted = ratings.ussl > 0
    min_ec = min(USSL_MIN_EC, ratings.conductivity[is_plotted].min() / AXIS_MARGIN_FACTOR)
    max_ec = max(USSL_MAX_EC, ratings.conductivity[is_plotted].max() * AXIS_MARGIN_FACTOR)
    max_sar = max(USSL_MAX_SAR, ratings.sar[is_plotted].max() * AXIS_MARGIN_FACTOR)
    with open_canvas(ax, (5.4, 4.6), result.samples.simulated, translator) as ax:
        if max_sar > USSL_MAX_LINEAR_SAR:
            ax.set_yscale("symlog", linthresh=USSL_MAX_SAR, linscale=2)
            ax.set_yticks([0, 10, 20, 30, *(sar for sar in (50, 100, 200, 500, 1000) if sar <= max_sar)])
            set_decimal_formatter(ax.yaxis)
        ax.set(xscale="log", xlim=(min_ec, max_ec), ylim=(0, max_sar))
        conductivities = np.array([min_ec, USSL_MAX_EC, max_ec])
        for boundary in compute_ussl_boundaries(np.minimum(conductivities, USSL_MAX_EC)):
            ax.plot(conductivities, boundary, color=FOREGROUND, lw=0.8)
        for edge in USSL_EC_EDGES:
            ax.axvline(edge, color=FOREGROUND, lw=0.8)
        for salinity, (left, right) in enumerate(pairwise([USSL_MIN_EC, *USSL_EC_EDGES, USSL_MAX_EC]), 1):
            centre = np.sqrt(left * right)
            edges = [0, *compute_ussl_boundaries(np.array(centre)), USSL_MAX_SAR]
            for sodium, (bottom, top) in enumerate(pairwise(edges), 1):
                _label_field(ax, centre, (bottom + top) / 2, f"C{salinity}-S{sodium}")
        ax.set_xticks([USSL_MIN_EC, *USSL_EC_EDGES, *(ec for ec in (USSL_MAX_EC, 2e4, 1e5) if ec <= max_ec)])
        ax.xaxis.set_minor_locator(NullLocator())
        set_decimal_formatter(ax.xaxis)
        ax.set(xlabel=translator("irrigation.conductivity_axis"), ylabel=translator("irrigation.sar_axis"))
        _plot_samples(ax, result, ratings.sar, translator)
    return ax


def wilcox(result: Grading | ResultOf[Grading], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the Wilcox diagram: sodium as a percentage of the cations, against conductivity.

    A sample whose conductivity is estimated from its dissolved solids has an open marker.

    Parameters
    ----------
    result : Result
        From `minewater.grade`.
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
    >>> ax = figures.wilcox(mw.grade(mw.simulated_samples("ledger")))
    """
    result = _to_plottable_grading(result)
    translator = Translator(lang)
    ratings = result.irrigation
    max_ec = max(WILCOX_MAX_EC, ratings.conductivity[ratings.ussl > 0].max() * AXIS_MARGIN_FACTOR)
    with open_canvas(ax, (5.4, 4.6), result.samples.simulated, translator) as ax:
        if max_ec > WILCOX_MAX_LINEAR_EC:
            ax.set_xscale("symlog", linthresh=WILCOX_MAX_EC, linscale=2)
            ax.set_xticks([0, *WILCOX_EC_EDGES, *(ec for ec in (1e4, 3e4, 1e5) if ec <= max_ec)])
            set_decimal_formatter(ax.xaxis)
        ax.set(xlim=(0, max_ec), ylim=(0, 100))
        for curve in WILCOX_CURVES:
            ax.plot(list(curve), list(curve.values()), color=FOREGROUND, lw=0.8)
        tops = compute_wilcox_boundaries(np.array(WILCOX_EC_EDGES, dtype=float)).diagonal()
        ax.vlines(WILCOX_EC_EDGES, 0, tops, color=FOREGROUND, lw=0.8)
        for name, (x, y, rotation) in zip(WILCOX_CLASS_NAMES[1:], _WILCOX_LABEL_POSITIONS, strict=True):
            _label_field(ax, x, y, translator(f"irrigation.wilcox_{name}"), rotation)
        ax.set(xlabel=translator("irrigation.conductivity_axis"), ylabel=translator("irrigation.sodium_axis"))
        _plot_samples(ax, result, ratings.sodium_percentage, translator)
    return ax


def _to_plottable_grading(result: Grading | ResultOf[Grading]) -> Grading:
    grading = to_job_result(result, Grading, "minewater.grade")
    if not grading.irrigation.ussl.any():
        raise InputError("irrigation.needs_ions", file=grading.samples.name)
    return grading


def _label_field(ax: Axes, x: float, y: float, text: str, rotation: float = 0) -> None:
    ax.text(x, y, text, size=7.5, color=DARK_GREY, ha="center", va="center", rotation=rotation, zorder=1)


def _plot_samples(ax: Axes, result: Grading, values: Floats, translator: Translator) -> None:
    """Plot `values` against conductivity, grouped by the first of source, site and id that gives few groups."""
    ratings, samples = result.irrigation, result.samples
    rows = np.flatnonzero(ratings.ussl > 0)
    names, group_indices = [translator("word.samples")], np.zeros(len(rows), dtype=np.int64)
    for labels in (samples.sources[rows], samples.sites[rows], samples.qualified_ids[rows]):
        unique_labels, indices = factorize_strings(labels)
        if any(unique_labels) and len(unique_labels) <= MAX_GROUPS:
            names, group_indices = unique_labels, indices
            break
    entries: list[tuple[Artist, str]] = []
    for index, name in enumerate(names):
        colour, marker = get_colour(index), get_marker(index)
        for is_estimated in (False, True):
            selected = rows[(group_indices == index) & (ratings.is_estimated[rows] == is_estimated)]
            [points] = ax.plot(ratings.conductivity[selected], values[selected], ls="", marker=marker, color=colour)
            points.set(ms=compute_marker_size(len(rows)), mfc="none" if is_estimated else colour, mew=0.9, alpha=0.85)
            points.set(clip_on=False, in_layout=False, rasterized=len(rows) > MAX_VECTOR_POINTS)
        entries.append((ax.plot([], [], ls="", marker=marker, color=colour)[0], name or "–"))
    if names != [translator("word.samples")]:
        add_side_legend(ax, entries)
    remarks = [translator("irrigation.open_markers")] if ratings.is_estimated.any() else []
    if omitted_count := len(samples) - len(rows):
        remarks.append(translator("irrigation.omitted", count=omitted_count))
    if remarks:
        text = "\n".join(remarks)
        ax.annotate(text, (0, 0), (0, -38), "axes fraction", "offset points", size=8, color=DARK_GREY, va="top")
