"""Figures that are specific to the studies of the two papers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from minewater.core.arguments import validate_bool, validate_choice, validate_integer, validate_names
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator
from minewater.jobs.studies import NetworkStudy, RulesStudy
from minewater.quality.grading import SCORE_BAND_WIDTH
from minewater.report.figures.canvas import (
    COLOURS,
    FOREGROUND,
    LIGHT_GREY,
    add_side_legend,
    get_colour,
    get_marker,
    open_canvas,
    set_category_labels,
    truncate_label,
)
from minewater.report.figures.inputs import ResultOf, to_job_result

MAX_CONNECTED_POINTS = 80  # longer series are drawn without a connecting line
MAX_DRAWN_UNITS = 16
METHOD_STYLES = {"network": (COLOURS[0], "s"), "bp": (COLOURS[1], "^")}


def draw_chain_diagram(result: RulesStudy | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the rule base's layers from top to bottom, each with its input features.

    Parameters
    ----------
    result : Result
        From `minewater.study("rules", ...)`.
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
    >>> result = mw.study("rules", mw.simulated_samples("ledger"), inputs=["Ca", "Mg", "Na+K"])
    >>> ax = figures.draw_chain_diagram(result)
    """
    result = to_job_result(result, RulesStudy, 'minewater.study("rules", ...)')
    translator = Translator(lang)
    rules = result.rules
    depth = len(rules.chain.layers)
    with open_canvas(ax, (5, 0.5 + 0.6 * depth), result.ledger.samples.simulated, translator) as ax:

        def draw_arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
            ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": FOREGROUND, "lw": 0.9})

        box = {"boxstyle": "round,pad=0.4", "fc": "#eef5f9", "ec": COLOURS[0]}
        for index, layer in enumerate(rules.chain.layers):
            names = [truncate_label(translator.format_feature(rules.features[column].key)) for column in layer.columns]
            ax.text(0.28, index, "\n".join(names), ha="right", va="center")
            draw_arrow((0.3, index), (0.45, index))
            title = translator("study.layer_box", layer=index + 1, count=len(layer.support))
            ax.text(0.68, index, title, ha="center", va="center", bbox=box)
            draw_arrow((0.68, index + 0.22), (0.68, index + 0.78))
            ax.text(0.71, index + 0.5, f"y{index + 1}", va="center")
        ax.text(0.68, depth, translator("word.source"), ha="center", va="center")
        ax.set(xlim=(0, 1), ylim=(depth + 0.2, -0.4))
        ax.set_axis_off()
    return ax


def plot_layer_output(
    result: RulesStudy | ResultOf[object], layer: int | None = None, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Plot a layer's output for each test sample, against the code of its true source.

    Parameters
    ----------
    result : Result
        From `minewater.study("rules", ...)`.
    layer : int, optional
        The layer's number, from 1. By default, the last.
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
    >>> result = mw.study("rules", mw.simulated_samples("ledger"), inputs=["Ca", "Mg", "Na+K"])
    >>> ax = figures.plot_layer_output(result, layer=1)
    """
    result = to_job_result(result, RulesStudy, 'minewater.study("rules", ...)')
    layer = len(result.layers) if layer is None else validate_integer(layer, "layer", 1, len(result.layers))
    translator = Translator(lang)
    sources = result.rules.sources
    codes = result.codes[result.split.test_mask]
    by_source = np.argsort(codes, kind="stable")
    positions = np.arange(1, len(codes) + 1)
    with open_canvas(ax, (5.4, 1.2 + 0.16 * len(sources)), result.ledger.samples.simulated, translator) as ax:
        [true_line] = ax.step(positions, codes[by_source], where="mid", color=FOREGROUND, lw=1)
        [output_points] = ax.plot(
            positions, result.layers[layer - 1].utilities[by_source], "o", color=COLOURS[0], ms=4, alpha=0.8
        )
        set_category_labels(ax.yaxis, [f"{truncate_label(name, 26)} ({code})" for code, name in enumerate(sources)])
        ax.set(xlabel=translator("study.tested_by_source"), ylim=(-0.5, len(sources) - 0.5))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.grid(axis="y")
        add_side_legend(
            ax, [(true_line, translator("figure.true")), (output_points, translator("study.output", layer=layer))]
        )
    return ax


def plot_metric_by_layer(
    result: RulesStudy | ResultOf[object], metric: str = "recall", ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Plot each source's precision, recall or F1 on the test samples after each layer.

    Parameters
    ----------
    result : Result
        From `minewater.study("rules", ...)`.
    metric : {"precision", "recall", "f1"}
        The metric to plot.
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
    >>> result = mw.study("rules", mw.simulated_samples("ledger"), inputs=["Ca", "Mg", "Na+K"])
    >>> ax = figures.plot_metric_by_layer(result, "precision")
    """
    result = to_job_result(result, RulesStudy, 'minewater.study("rules", ...)')
    validate_choice(metric, "metric", result.layers[0].by_source)
    translator = Translator(lang)
    sources = result.rules.sources
    values = np.array([layer.by_source[metric] for layer in result.layers])
    depths = np.arange(1, len(values) + 1)
    with open_canvas(ax, (4.8, 2.3), result.ledger.samples.simulated, translator) as ax:
        entries: list[tuple[Artist, str]] = []
        for code, name in enumerate(sources):
            shift = 0.25 * ((code + 0.5) / len(sources) - 0.5)  # jitter, so that equal values do not overlap
            [line] = ax.plot(depths + shift, values[:, code], color=get_colour(code), lw=1, clip_on=False)
            line.set(marker=get_marker(code), markersize=5)
            entries.append((line, name))
        ax.set(xlabel=translator("word.layer"), ylabel=translator(f"evaluate.{metric}"), xticks=depths)
        ax.set(xlim=(0.6, len(values) + 0.4), ylim=(0, 1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="y")
        add_side_legend(ax, entries)
    return ax


def plot_input_correlations(result: NetworkStudy | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a heat map of the Pearson correlations between the network's inputs, over the training samples.

    Parameters
    ----------
    result : Result
        From `minewater.study("network", ...)`.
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
    >>> result = mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.plot_input_correlations(result)
    """
    result = to_job_result(result, NetworkStudy, 'minewater.study("network", ...)')
    translator = Translator(lang)
    names = [translator.format_analyte(key) for key in result.model.inputs]
    side_inches = min(2 + 0.19 * len(names), 9)
    with open_canvas(ax, (side_inches + 0.8, side_inches), result.model.simulated, translator) as ax:
        image = ax.imshow(result.correlations, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
        set_category_labels(ax.xaxis, names, rotation=50, ha="right", rotation_mode="anchor")
        set_category_labels(ax.yaxis, names)
        ax.spines[:].set_visible(False)
        ax.figure.colorbar(image, ax=ax, shrink=0.7, ticks=[-1, -0.5, 0, 0.5, 1])
    return ax


def draw_network_diagram(result: NetworkStudy | ResultOf[object], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw the network's input, hidden and output units.

    Parameters
    ----------
    result : Result
        From `minewater.study("network", ...)`.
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
    >>> result = mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.draw_network_diagram(result)
    """
    result = to_job_result(result, NetworkStudy, 'minewater.study("network", ...)')
    translator = Translator(lang)
    network = result.model.network
    sizes = {"input": network.components.retained_count, "hidden": network.hidden_units, "output": 1}
    unit_counts = [min(size, MAX_DRAWN_UNITS) for size in sizes.values()]
    heights = [np.arange(size) - (size - 1) / 2 for size in unit_counts]
    with open_canvas(ax, (5, 2.6), result.model.simulated, translator) as ax:
        for index in range(len(heights) - 1):
            for start in heights[index]:
                for end in heights[index + 1]:
                    ax.plot([index, index + 1], [start, end], color=LIGHT_GREY, lw=0.4)
        for index, (name, size) in enumerate(sizes.items()):
            ax.plot(np.full(unit_counts[index], index), heights[index], "o", ms=9, mfc="white", color=COLOURS[0])
            ax.text(
                index, -max(unit_counts) / 2 - 0.3, translator(f"study.{name}_units", count=size), ha="center", va="top"
            )
        ax.set(xlim=(-0.3, 2.3), ylim=(-max(unit_counts) / 2 - 1, max(unit_counts) / 2))
        ax.set_axis_off()
    return ax


def plot_scores(
    result: NetworkStudy | ResultOf[object],
    methods: Sequence[str] = ("network", "bp"),
    use_test_set: bool = True,
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Plot the actual and predicted score of each test or training sample.

    Parameters
    ----------
    result : Result
        From `minewater.study("network", ...)`.
    methods : str or list of str
        "network" for PCA-PSO-BP, "bp" for plain BP, or both.
    use_test_set : bool
        Whether to plot the test samples, or else the training samples.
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
    >>> result = mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.plot_scores(result)
    """
    result = to_job_result(result, NetworkStudy, 'minewater.study("network", ...)')
    methods = [validate_choice(name, "methods", METHOD_STYLES) for name in validate_names(methods, "methods")]
    validate_bool(use_test_set, "use_test_set")
    translator = Translator(lang)
    rows = result.split.test_mask if use_test_set else ~result.split.test_mask
    actual = result.table.y[rows]
    order = np.arange(len(actual))
    axis_name = translator("study.test_sample" if use_test_set else "study.training_sample")
    if len(actual) > MAX_CONNECTED_POINTS:
        order = np.argsort(actual, kind="stable")
        axis_name = translator("study.by_score", name=axis_name)
    with open_canvas(ax, (6, 2.6), result.model.simulated, translator) as ax:
        entries = [(_plot_series(ax, actual[order], FOREGROUND, "o"), translator("figure.actual"))]
        for name in methods:
            line = _plot_series(ax, result.predictions[name][rows][order], *METHOD_STYLES[name])
            entries.append((line, translator(f"study.method_{name}")))
        if result.model.is_capped:  # put the grid lines on the class boundaries
            ax.yaxis.set_major_locator(MaxNLocator(steps=[SCORE_BAND_WIDTH, 10], nbins=6))
        ax.set(xlabel=axis_name, ylabel=translator("study.score"))
        ax.grid(axis="y")
        add_side_legend(ax, entries)
    return ax


def plot_errors(
    result: NetworkStudy | ResultOf[object],
    methods: Sequence[str] = ("network", "bp"),
    ax: Axes | None = None,
    lang: str = "en",
) -> Axes:
    """Plot the predicted minus the actual score of each test sample.

    Parameters
    ----------
    result : Result
        From `minewater.study("network", ...)`.
    methods : str or list of str
        "network" for PCA-PSO-BP, "bp" for plain BP, or both.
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
    >>> result = mw.study("network", mw.simulated_samples("quality"), inputs=["TDS", "Fe"])
    >>> ax = figures.plot_errors(result, "network")
    """
    result = to_job_result(result, NetworkStudy, 'minewater.study("network", ...)')
    methods = [validate_choice(name, "methods", METHOD_STYLES) for name in validate_names(methods, "methods")]
    translator = Translator(lang)
    with open_canvas(ax, (6, 2.4), result.model.simulated, translator) as ax:
        ax.axhline(0, color=FOREGROUND, lw=0.8)
        entries = []
        for name in methods:
            line = _plot_series(ax, result.compute_errors(name), *METHOD_STYLES[name])
            entries.append((line, translator(f"study.method_{name}")))
        ax.set(xlabel=translator("study.test_sample"), ylabel=translator("study.error"))
        ax.grid(axis="y")
        add_side_legend(ax, entries)
    return ax


def _plot_series(ax: Axes, values: Floats, line_colour: str, marker_shape: str) -> Artist:
    [line] = ax.plot(np.arange(1, len(values) + 1), values, color=line_colour, marker=marker_shape, ms=3.5, lw=0.8)
    if len(values) > MAX_CONNECTED_POINTS:
        line.set(linestyle="none", markersize=2, alpha=0.7)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return line
