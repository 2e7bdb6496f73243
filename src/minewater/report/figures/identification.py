"""Figures of beliefs, feature importance, confusion matrices and mixing fractions."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from minewater.core.arguments import validate_integer, validate_name
from minewater.core.arrays import Floats, Ints
from minewater.core.diagnostics import InputError, Translator
from minewater.identification.model import SourceModel
from minewater.identification.rules import SourceRules
from minewater.jobs.evaluate import Evaluation
from minewater.jobs.identify import Identification
from minewater.jobs.mix import MixingResult
from minewater.jobs.studies import RulesStudy
from minewater.report.figures.canvas import (
    COLOURS,
    GRID_GREY,
    LIGHT_GREY,
    add_side_legend,
    get_colour,
    get_marker,
    open_canvas,
    set_category_labels,
    set_date_locator,
    truncate_label,
)
from minewater.report.figures.inputs import ModelLike, ResultOf, get_details, to_job_result, to_source_model
from minewater.report.figures.sample_groups import is_simulated
from minewater.report.views.model import format_layer_names

MAX_LABELLED_ROWS = 40
MAX_ROWS = 2_000
MAX_FEATURES = 30
MAX_INTERVALS = 60
MAX_MARKERS = 60
WHITE_TEXT_THRESHOLD = 0.55  # fraction of the row total
_HATCHES = ("", "//", "..", "xx", "\\\\", "oo", "--", "++", "**")


def _get_style_index(model: SourceModel, source: int) -> int:
    """Return the alphabetical rank of `source`, which gives it the same colour in every figure."""
    return sorted(model.sources).index(model.sources[source])


def _draw_stacked_bars(
    ax: Axes, model: SourceModel, table: Floats, ids: list[str], translator: Translator
) -> list[tuple[Artist, str]]:
    """Draw each row of `table` as a bar stacked by source, and return the legend entries.

    Many rows are sorted by their dominant source and subsampled.
    """
    table = np.nan_to_num(table)
    entries: list[tuple[Artist, str]] = []
    has_row_labels = len(table) <= MAX_LABELLED_ROWS
    if not has_row_labels:
        by_main_source = np.lexsort((-table.max(1), table.argmax(1), ~table.any(1)))
        table = table[by_main_source[:: math.ceil(len(table) / MAX_ROWS)]]
    ends = table.cumsum(1)
    rows = np.arange(len(table))
    if has_row_labels:
        ax.barh(rows, 1, 0.7, fc=GRID_GREY)
        set_category_labels(ax.yaxis, ids)
    else:
        ax.set(facecolor=GRID_GREY, yticks=[], ylabel=translator("word.samples"))
    for source, name in enumerate(model.sources):
        index = _get_style_index(model, source)
        fill = get_colour(index)
        hatch = _HATCHES[index // len(COLOURS)]
        start = ends[:, source] - table[:, source]
        if has_row_labels:
            ax.barh(rows, table[:, source], 0.7, start, fc=fill, hatch=hatch, ec="white", lw=0)
        else:
            ax.fill_betweenx(rows, start, ends[:, source], step="mid", fc=fill, hatch=hatch, ec="white", lw=0)
        entries.append((Patch(fc=fill, hatch=hatch, ec="white"), name))
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return [*entries, (Patch(fc=GRID_GREY), translator("figure.unassigned"))]


def _compute_height(row_count: int) -> float:
    return 1.2 + 0.3 * row_count if row_count <= MAX_LABELLED_ROWS else 5


def belief_bars(result: Identification | ResultOf[Identification], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw each sample's belief in each source, in %. Grey is unassigned belief, or a sample with no verdict.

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
    >>> ax = figures.belief_bars(result)
    """
    result = to_job_result(result, Identification, "minewater.identify")
    translator = Translator(lang)
    samples = result.samples
    beliefs = np.where(result.verdicts.is_abstained[:, None], 0.0, result.verdicts.inference.beliefs)
    with open_canvas(ax, (6, _compute_height(len(samples))), is_simulated(samples, result.model), translator) as ax:
        entries = _draw_stacked_bars(ax, result.model, beliefs, samples.qualified_ids.tolist(), translator)
        ax.set_xlabel(translator("word.belief"))
        add_side_legend(ax, entries)
    return ax


def belief_path(
    result: Identification | ResultOf[Identification], row: int = 0, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Plot one sample's beliefs, in %, after each layer of the chain and after combination with the other evidence.

    Parameters
    ----------
    result : Result
        From `minewater.identify`.
    row : int
        The zero-based index of the sample.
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
    >>> ax = figures.belief_path(result, row=1)
    """
    result = to_job_result(result, Identification, "minewater.identify")
    row = validate_integer(row, "row", maximum=len(result.samples) - 1)
    translator = Translator(lang)
    model = result.model
    explanation = result.explanation(row)
    title = truncate_label(result.samples.qualified_ids[row])
    if result.get_source(row) is None:
        title = translator("figure.no_verdict", sample=title)
    steps = [*(step.beliefs for step in explanation.layers), explanation.beliefs]
    with open_canvas(ax, (6.6, 3), is_simulated(result.samples, model), translator) as ax:
        entries: list[tuple[Artist, str]] = []
        for name in sorted(model.sources, key=lambda name: -max(step[name] for step in steps))[: len(COLOURS)]:
            index = sorted(model.sources).index(name)
            path = [step[name] for step in steps]
            [line] = ax.plot(path[:-1], color=get_colour(index), marker=get_marker(index), ms=5, clip_on=False)
            ax.plot(
                [len(path) - 2, len(path) - 1],
                path[-2:],
                ":",
                color=get_colour(index),
                marker=get_marker(index),
                ms=5,
                clip_on=False,
            )
            entries.append((line, name))
        set_category_labels(
            ax.xaxis,
            [*format_layer_names(model, translator), translator("figure.combined_evidence")],
            rotation=35,
            ha="right",
            rotation_mode="anchor",
        )
        ax.set(ylim=(0, 1), ylabel=translator("word.belief"), title=title)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="y")
        add_side_legend(ax, entries)
    return ax


def ranking(model: ModelLike, ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot feature importance, in %: XGBoost gain for the paper's method, or attribute weight for the default.

    Parameters
    ----------
    model : SourceClassifier, path or Result
        A fitted classifier, a model file, or the result of `minewater.identify` or `minewater.study("rules", ...)`.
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
    >>> ax = figures.ranking(result)
    """
    if isinstance(study := get_details(model), RulesStudy):
        return plot_feature_importance(study.rules, study.ledger.samples.simulated, ax, lang)
    model = to_source_model(model)
    return plot_feature_importance(model.rules, model.ledger.simulated, ax, lang)


def plot_feature_importance(rules: SourceRules, simulated: bool, ax: Axes | None = None, lang: str = "en") -> Axes:
    translator = Translator(lang)
    order = [column for column in np.argsort(-rules.importance)[:MAX_FEATURES] if rules.importance[column] > 0]
    with open_canvas(ax, (5, 0.8 + 0.24 * len(order)), simulated, translator) as ax:
        fills = [COLOURS[0] if column in rules.chain.columns else LIGHT_GREY for column in order]
        ax.barh(range(len(order)), rules.importance[order], 0.7, color=fills)
        set_category_labels(ax.yaxis, [translator.format_feature(rules.features[column].key) for column in order])
        ax.set(ylim=(len(order) - 0.4, -0.6), xlabel=translator(f"figure.importance_{rules.method}"))
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
        add_side_legend(
            ax,
            [
                (Patch(fc=COLOURS[0]), translator("figure.in_chain")),
                (Patch(fc=LIGHT_GREY), translator("figure.not_in_chain")),
            ],
        )
    return ax


def confusion(result: Evaluation | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the confusion matrix of held-out predictions by true source, shaded by the fraction of each row.

    Parameters
    ----------
    result : Result or Evaluation
        From `minewater.evaluate`, `minewater.study("rules", ...)` or `minewater.jobs.evaluate.evaluate`. Its first
        method is drawn.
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
    >>> result = mw.evaluate(mw.simulated_samples("ledger"), scheme="split", repeats=1, methods="default", jobs=1)
    >>> ax = figures.confusion(result)
    """
    details = get_details(result)
    scored = details if isinstance(details, RulesStudy) else to_job_result(details, Evaluation, "minewater.evaluate")
    return plot_confusion_matrix(
        scored.scores[0].confusion, scored.ledger.sources, scored.ledger.samples.simulated, ax, lang
    )


def plot_confusion_matrix(
    counts: Ints, names: tuple[str, ...], simulated: bool, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    translator = Translator(lang)
    fractions = counts / counts.sum(1, keepdims=True).clip(1)
    side_inches = 2.5 + 0.28 * len(names)
    with open_canvas(ax, (side_inches, side_inches), simulated, translator) as ax:
        edges = np.arange(len(names) + 1) - 0.5
        ax.pcolormesh(
            edges,
            edges,
            fractions,
            cmap="Blues",
            vmin=0,
            vmax=1,
            edgecolors="white",
            linewidth=0.5,
        )
        for row, column in zip(*np.nonzero(counts), strict=True):
            ax.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                size=8,
                color="white" if fractions[row, column] > WHITE_TEXT_THRESHOLD else "black",
            )
        set_category_labels(ax.xaxis, names, rotation=40, ha="right", rotation_mode="anchor")
        set_category_labels(ax.yaxis, names)
        ax.set(
            xlabel=translator("figure.predicted_source"),
            ylabel=translator("figure.true"),
            aspect="equal",
            ylim=(len(names) - 0.5, -0.5),
        )
    return ax


def blend_shares(result: MixingResult | ResultOf[MixingResult], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot each source's mixing fraction, in %: with intervals for a few samples, or as stacked bars for many.

    A sample that no mixture fits shows no fractions.

    Parameters
    ----------
    result : Result
        From `minewater.mix`.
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
    >>> result = mw.mix(mw.simulated_samples("inrush"), mw.simulated_samples("ledger"))
    >>> ax = figures.blend_shares(result)
    """
    result = to_job_result(result, MixingResult, "minewater.mix")
    translator = Translator(lang)
    samples = result.samples
    model = result.model
    fractions = result.fractions
    source_count = len(model.sources)
    has_intervals = len(samples) * source_count <= MAX_INTERVALS
    height = 1 + 0.19 * len(samples) * (source_count + 1) if has_intervals else _compute_height(len(samples))
    with open_canvas(ax, (6, height), is_simulated(samples, model), translator) as ax:
        if has_intervals:
            entries = _draw_intervals(ax, result, translator)
            ax.set_xlabel(translator("figure.fraction_interval", confidence=result.confidence))
        else:
            entries = _draw_stacked_bars(ax, model, fractions.estimate, samples.qualified_ids.tolist(), translator)
            ax.set_xlabel(translator("mix.fractions"))
        add_side_legend(ax, entries)
    return ax


def _draw_intervals(ax: Axes, result: MixingResult, translator: Translator) -> list[tuple[Artist, str]]:
    samples = result.samples
    fractions = result.fractions
    source_count = len(result.model.sources)
    entries: list[tuple[Artist, str]] = []
    for source, name in enumerate(result.model.sources):
        heights = np.arange(len(samples)) + (source - (source_count - 1) / 2) / (source_count + 1)
        index = _get_style_index(result.model, source)
        ax.hlines(heights, fractions.low[:, source], fractions.high[:, source], get_colour(index), lw=2, alpha=0.6)
        [points] = ax.plot(
            fractions.estimate[:, source], heights, get_marker(index), color=get_colour(index), clip_on=False
        )
        entries.append((points, name))
    set_category_labels(ax.yaxis, samples.qualified_ids.tolist())
    for row, reasons in result.failures.items():
        ax.text(0.5, row, translator.format_finding(reasons[0]), ha="center", va="center")
    ax.hlines(np.arange(1, len(samples)) - 0.5, 0, 1, GRID_GREY, lw=0.8)
    ax.set(xlim=(0, 1), ylim=(len(samples) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return entries


def share_trend(
    result: MixingResult | ResultOf[MixingResult], site: str | None = None, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Plot one site's mixing fractions over time, in %.

    Parameters
    ----------
    result : Result
        From `minewater.mix`.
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
    >>> result = mw.mix(mw.simulated_samples("monitoring"), mw.simulated_samples("ledger"))
    >>> ax = figures.share_trend(result)
    """
    result = to_job_result(result, MixingResult, "minewater.mix")
    site = validate_name(site, "site")
    translator = Translator(lang)
    model = result.model
    fractions = result.fractions
    matching_series = [series for series in result.time_series if site in (None, series.site)]
    if not matching_series:
        raise InputError("error.no_trend", sites=[series.site for series in result.time_series])
    series = matching_series[0]
    rows = series.rows
    has_dates = series.has_dates and not np.isnat(result.samples.dates[rows]).any()
    times = result.samples.dates[rows] if has_dates else np.arange(1, len(rows) + 1)
    max_fractions = fractions.estimate[rows].max(0)
    # Fractions are at most 1, so adding 1 ranks the hazardous sources first.
    priority = np.where(model.is_hazardous, 1 + max_fractions, max_fractions)
    main_sources = np.argsort(-priority)[: len(COLOURS)]
    with open_canvas(ax, (6, 3.2), is_simulated(result.samples, model), translator) as ax:
        entries: list[tuple[Artist, str]] = []
        for source in sorted(main_sources):
            index = _get_style_index(model, source)
            name = model.sources[source]
            is_rising = series.trends[name].rising
            if is_rising or (name in model.hazardous and len(model.hazardous) == 1):
                ax.fill_between(
                    times,
                    fractions.low[rows, source],
                    fractions.high[rows, source],
                    color=get_colour(index),
                    alpha=0.15,
                    lw=0,
                )
            [line] = ax.plot(
                times,
                fractions.estimate[rows, source],
                color=get_colour(index),
                lw=2.2 if is_rising else 1.1,
                clip_on=False,
            )
            line.set(marker=get_marker(index) if len(rows) <= MAX_MARKERS else "", markersize=4.5)
            entries.append((line, f"{name} ↑" if is_rising else name))
        if has_dates:
            set_date_locator(ax.xaxis, result.samples.dates[rows])
        ax.set(
            ylim=(0, 1),
            ylabel=translator("mix.fractions"),
            xlabel="" if has_dates else translator("word.sample"),
            title=truncate_label(series.site),
        )
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="y")
        add_side_legend(ax, entries)
    return ax
