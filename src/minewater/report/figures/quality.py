"""Figures of water-quality classes and of the quality-score network."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from minewater.core.diagnostics import InputError, Translator, format_number
from minewater.jobs.grade import Grading
from minewater.quality.grading import IndicatorClasses, contains_class_three_limit
from minewater.quality.scoring import ScoreModel
from minewater.report.blocks import FILLS
from minewater.report.figures.canvas import (
    COLOURS,
    FOREGROUND,
    LIGHT_GREY,
    add_side_legend,
    open_canvas,
    set_category_labels,
)
from minewater.report.figures.inputs import FilePath, ResultOf, to_job_result, to_score_model

MAX_LABELLED_ROWS = 50
MAX_ROWS = 1_000
CLASSES = range(1, 6)  # I to V
MAX_LARGE_MARKERS = 300
UNDECIDED_FILL = "#c9ced3"


def class_map(result: Grading | ResultOf[Grading], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a heat map of each sample's worst possible class by indicator. Many samples are sorted and subsampled.

    A class range that straddles the class III limit is grey, since its worst class is not an established exceedance.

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
    >>> ax = figures.class_map(mw.grade(mw.simulated_samples("quality")))
    """
    result = to_job_result(result, Grading, "minewater.grade")
    translator = Translator(lang)
    grades = result.grades
    count = len(result.samples)
    if not grades.indicators:
        raise InputError("error.no_indicators", file=result.samples.name)
    has_row_labels = count <= MAX_LABELLED_ROWS
    rows = np.arange(count) if has_row_labels else grades.rank_worst_first()[:: math.ceil(count / MAX_ROWS)]
    best = np.column_stack([grades.best[rows], *(indicator.best[rows] for indicator in grades.indicators.values())])
    worst = np.column_stack([grades.worst[rows], *(indicator.worst[rows] for indicator in grades.indicators.values())])
    fills = ["#ffffff", *(FILLS[f"class{code}"] for code in CLASSES), UNDECIDED_FILL]
    is_undecided = contains_class_three_limit(best, worst)
    is_range = (best != worst) & ~is_undecided
    size = (1.5 + 0.22 * worst.shape[1], 0.5 + 0.22 * count if has_row_labels else 5.5)
    with open_canvas(ax, size, result.samples.simulated, translator) as ax:
        edges = (np.arange(length + 1) - 0.5 for length in worst.shape[::-1])
        ax.pcolormesh(
            *edges,
            np.where(is_undecided, fills.index(UNDECIDED_FILL), worst),
            cmap=ListedColormap(fills),
            vmin=-0.5,
            vmax=len(fills) - 0.5,
            edgecolors="white" if has_row_labels else "face",
            linewidth=0.6 if has_row_labels else 0.0,
            rasterized=not has_row_labels,
        )
        entries: list[tuple[Artist, str]] = [(Patch(fc=fills[code]), translator.format_class(code)) for code in CLASSES]
        entries.append((Patch(fc="white", ec=LIGHT_GREY), translator("grade.unmeasured")))
        if is_undecided.any():
            entries.append((Patch(fc=UNDECIDED_FILL), translator("grade.undecided")))
        if has_row_labels and is_range.any():
            range_rows, range_columns = np.nonzero(is_range)
            [dots] = ax.plot(range_columns, range_rows, ".", color=FOREGROUND, ms=4)
            entries.append((dots, translator("figure.at_worst")))
        ax.axvline(0.5, color=FOREGROUND, lw=1)
        names = [
            translator("figure.overall"),
            *(_format_indicator_name(key, indicator, translator) for key, indicator in grades.indicators.items()),
        ]
        set_category_labels(
            ax.xaxis, names, max_labels=len(names), rotation=60, ha="right", va="center", rotation_mode="anchor", size=8
        )
        if has_row_labels:
            set_category_labels(ax.yaxis, list(map(result.samples.title, range(len(result.samples)))), size=8)
        else:
            ax.set_yticks([])
        ax.set(
            ylim=(len(rows) - 0.5, -0.5), ylabel="" if has_row_labels else translator("figure.worst_first", count=count)
        )
        add_side_legend(ax, entries)
    return ax


def _format_indicator_name(key: str, indicator: IndicatorClasses, translator: Translator) -> str:
    if not indicator.calculated.any():
        return translator.format_analyte(key)
    return translator(
        "grade.partly_calculated_name" if indicator.measured.any() else "grade.calculated_name", analyte=key
    )


def scree(model: ScoreModel | FilePath | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a scree plot: the PCA eigenvalues of a score model's inputs, with the retained components filled.

    Parameters
    ----------
    model : path, Result or ScoreModel
        A file from `minewater score train`, the result of `minewater.study("network", ...)`, or the `model` of
        `minewater.jobs.score.train_scores`.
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
    >>> from minewater.jobs.score import train_scores
    >>> training = train_scores(mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.scree(training.model)
    """
    model = to_score_model(model)
    translator = Translator(lang)
    components = model.network.components
    positions = np.arange(1, len(components.eigenvalues) + 1)
    retained_count = components.retained_count
    with open_canvas(ax, (5, 3.2), model.simulated, translator) as ax:
        ax.plot(positions, components.eigenvalues, "-o", color=COLOURS[0], mfc="white", ms=5)
        [markers] = ax.plot(
            positions[:retained_count], components.eigenvalues[:retained_count], "o", color=COLOURS[0], ms=5
        )
        if model.settings.method != "default":
            ax.axhline(1, color=FOREGROUND, lw=0.7, ls="--")
        ax.set(xlabel=translator("score.component"), ylabel=translator("score.eigenvalue"))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        add_side_legend(
            ax,
            [
                (
                    markers,
                    translator(
                        "figure.retained_variance", share=components.variance_fractions[:retained_count].sum().round(9)
                    ),
                )
            ],
        )
    return ax


def fitness_curve(model: ScoreModel | FilePath | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot the particle swarm's best mean squared error of the scaled score at each iteration.

    Parameters
    ----------
    model : path, Result or ScoreModel
        A file from `minewater score train`, the result of `minewater.study("network", ...)`, or the `model` of
        `minewater.jobs.score.train_scores`.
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
    >>> from minewater.jobs.score import train_scores
    >>> training = train_scores(mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.fitness_curve(training.model)
    """
    model = to_score_model(model)
    translator = Translator(lang)
    curve = model.network.fitness_curve
    if not len(curve):
        raise InputError("error.no_swarm")
    with open_canvas(ax, (5, 3.2), model.simulated, translator) as ax:
        ax.step(np.arange(1, len(curve) + 1), curve, where="post", color=COLOURS[0])
        ax.set(xlabel=translator("figure.iteration"), ylabel=translator("figure.fitness"), ylim=(0, None))
        ax.grid(axis="y")
    return ax


def predicted_actual(model: ScoreModel | FilePath | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot each training row's held-out prediction against its actual score, in the score's unit.

    Parameters
    ----------
    model : path, Result or ScoreModel
        A file from `minewater score train`, the result of `minewater.study("network", ...)`, or the `model` of
        `minewater.jobs.score.train_scores`.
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
    >>> from minewater.jobs.score import train_scores
    >>> training = train_scores(mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.predicted_actual(training.model)
    """
    model = to_score_model(model)
    translator = Translator(lang)
    is_dense = len(model.actual_scores) > MAX_LARGE_MARKERS
    limits = [
        min(model.actual_scores.min(), model.held_out_scores.min()),
        max(model.actual_scores.max(), model.held_out_scores.max()),
    ]
    with open_canvas(ax, (4, 4), model.simulated, translator) as ax:
        ax.plot(limits, limits, color=FOREGROUND, lw=0.8)
        ax.plot(
            model.actual_scores,
            model.held_out_scores,
            "o",
            color=COLOURS[0],
            mec="white",
            mew=0.3,
            ms=3 if is_dense else 5.5,
            alpha=0.5 if is_dense else 0.85,
        )
        ax.set(
            xlabel=translator("figure.actual"),
            ylabel=translator("figure.estimated"),
            aspect="equal",
            title=f"RMSE {format_number(model.errors['network'].rmse)}",
        )
    return ax
