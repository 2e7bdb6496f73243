"""The canonical plot of Fisher's discriminant."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from minewater.core.arrays import Floats
from minewater.core.diagnostics import InputError, Translator, format_percent
from minewater.jobs.identify import Identification
from minewater.report.figures.canvas import (
    DARK_GREY,
    FOREGROUND,
    add_side_legend,
    get_colour,
    get_marker,
    open_canvas,
    set_category_labels,
    truncate_label,
)
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.sample_groups import (
    MAX_LABELLED_SAMPLES,
    MAX_VECTOR_POINTS,
    compute_marker_size,
    is_simulated,
)

SAMPLE_MARKERS = ("*", "P", "X", "D", "s", "^", "v", "o")


def canonical_scores(
    result: Identification | ResultOf[Identification], ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Draw the ledger, its source centroids and the new samples on Fisher's first two canonical functions.

    If there is one function, as with two sources, each source has a row of its own.

    Parameters
    ----------
    result : Result
        From `minewater.identify`.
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
    >>> result = mw.identify(mw.simulated_samples("inrush"), mw.simulated_samples("ledger"))
    >>> ax = figures.canonical_scores(result)
    """
    result = to_job_result(result, Identification, "minewater.identify")
    translator = Translator(lang)
    if (discriminant := result.fisher.discriminant) is None:
        raise InputError("fisher.unavailable")
    model, functions = result.model, discriminant.functions
    names = sorted(model.sources)
    point_count = len(discriminant.scores)
    with open_canvas(ax, (5.0, 3.6), is_simulated(result.samples, model), translator) as ax:
        entries: list[tuple[Artist, str]] = []
        for index, name in enumerate(names):
            source = model.sources.index(name)
            colour, marker = get_colour(index), get_marker(index)
            [points] = ax.plot(
                *_to_coordinates(discriminant.scores[model.calibration.classes == source], index),
                ls="",
                marker=marker,
                color=colour,
                ms=compute_marker_size(point_count),
                mew=0,
                alpha=0.7,
                rasterized=point_count > MAX_VECTOR_POINTS,
            )
            entries.append((points, name))
            centroid = _to_coordinates(functions.centroids[[source]], index)
            ax.plot(*centroid, marker=marker, color=colour, ms=9, mec=FOREGROUND, mew=1.2, zorder=3)
        centroid_handle = Line2D([], [], ls="", marker="o", ms=9, mfc="white", mec=FOREGROUND, mew=1.2)
        entries += [(centroid_handle, translator("fisher.centroid")), *_plot_samples(ax, result, translator)]
        labels = [
            translator("fisher.axis", function=f"Y{number}", share=format_percent(fraction))
            for number, fraction in enumerate(functions.variance_fractions[:2].round(12), 1)
        ]
        ax.set_xlabel(labels[0])
        if len(labels) > 1:
            ax.set_ylabel(labels[1])
        else:
            set_category_labels(ax.yaxis, [*names, translator("word.samples")])
            ax.set_ylim(len(names) + 0.6, -0.6)
        add_side_legend(ax, entries)
    return ax


def _to_coordinates(scores: Floats, position: int) -> tuple[Floats, Floats]:
    """Return the first two columns of `scores`, with `position` as the second if there is only one."""
    return scores[:, 0], scores[:, 1] if scores.shape[1] > 1 else np.full(len(scores), float(position))


def _plot_samples(ax: Axes, result: Identification, translator: Translator) -> list[tuple[Artist, str]]:
    """Plot the new samples that have scores, name the others, and return the legend entries."""
    scores = result.fisher.scores
    has_scores = ~np.isnan(scores).any(1)
    rows = np.flatnonzero(has_scores)
    if len(rows) > MAX_LABELLED_SAMPLES:
        groups = [(rows, translator("word.samples"), "+", 5)]
    else:
        groups = [
            (np.array([row]), result.samples.qualified_ids[row], marker, 13 if marker == "*" else 8)
            for row, marker in zip(rows, SAMPLE_MARKERS, strict=False)
        ]
    entries: list[tuple[Artist, str]] = []
    for group_rows, name, marker, size in groups:
        [points] = ax.plot(
            *_to_coordinates(scores[group_rows], len(result.model.sources)),
            ls="",
            marker=marker,
            ms=size,
            mfc="black",
            mec="black" if marker == "+" else "white",
            mew=0.7,
            zorder=4,
            rasterized=len(rows) > MAX_VECTOR_POINTS,
        )
        entries.append((points, name))
    if omitted := result.samples.qualified_ids[~has_scores & ~result.verdicts.abstention.is_gauge].tolist():
        text = translator("fisher.not_plotted", samples=[truncate_label(name, 16) for name in omitted])
        ax.annotate(text, (0, 1), (0, 6), xycoords="axes fraction", textcoords="offset points", size=8, color=DARK_GREY)
    return entries
