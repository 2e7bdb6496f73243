"""Plot one sample against each source's reference ranges, with each feature's contribution to the belief."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from minewater.brb.explanation.contributions import FeatureValue, merge_minor_contributions
from minewater.core.arguments import validate_integer
from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.identify import Identification
from minewater.report.figures.canvas import FOREGROUND, GRID_GREY, get_colour, open_canvas, truncate_label
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.sample_groups import is_simulated
from minewater.report.views.explanation import (
    MAX_TABLE_FEATURES,
    MAX_TABLE_SOURCES,
    format_feature_name,
    format_feature_value,
)

# Left, bottom, width and height of each panel, in axes coordinates.
RANGE_PANEL_BOUNDS = (0.0, 0, 0.52, 1)
BAR_PANEL_BOUNDS = (0.6, 0, 0.4, 1)
MIN_RANGE_WIDTH = 0.008  # fraction of the axis


def evidence(
    result: Identification | ResultOf[Identification], row: int = 0, ax: Axes | None = None, lang: str = "en"
) -> Axes:
    """Plot one sample against the reference ranges of the most likely and the hazardous sources.

    Each feature has its own scale. The bars beside it show its contribution to the belief, in percentage points.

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
    >>> ax = figures.evidence(result, row=1)
    """
    result = to_job_result(result, Identification, "minewater.identify")
    row = validate_integer(row, "row", maximum=len(result.samples) - 1)
    translator = Translator(lang)
    if result.get_source(row) is None:
        raise InputError("error.no_evidence", sample=result.samples.ids[row])
    explanation = result.explanation(row)
    sources = explanation.compared[:MAX_TABLE_SOURCES]
    colours = {name: get_colour(sorted(result.model.sources).index(name)) for name in sources}
    steps = merge_minor_contributions(explanation.reasons, MAX_TABLE_FEATURES)[1:]
    thickness = 0.72 / len(sources)
    size = (7.2, 0.4 + len(steps) * (0.12 + 0.055 * len(sources)))
    with open_canvas(ax, size, is_simulated(result.samples, result.model), translator) as ax:
        ax.set_axis_off()
        range_ax = ax.inset_axes(RANGE_PANEL_BOUNDS)
        bar_ax = ax.inset_axes(BAR_PANEL_BOUNDS)
        titles = []
        for position, (contribution, merged_count) in enumerate(steps):
            heights = {
                name: position + (index - (len(sources) - 1) / 2) * thickness for index, name in enumerate(sources)
            }
            for name, height in heights.items():
                bar_ax.barh(height, 100 * contribution.change[name], thickness, color=colours[name])
            if contribution.values:
                value = contribution.values[-1]
                titles.append(
                    f"{format_feature_name(value.feature, translator)}  {format_feature_value(value, translator)}"
                )
                _draw_ranges(range_ax, value, position, heights, thickness, colours)
            elif merged_count:
                titles.append(translator("reason.other_features", count=merged_count))
            else:
                titles.append(translator(f"reason.step_{contribution.kind}"))
        for panel in (range_ax, bar_ax):
            panel.set_ylim(len(steps) - 0.5, -0.5)
            panel.hlines(
                [position + 0.5 for position in range(len(steps) - 1)],
                0,
                1,
                GRID_GREY,
                lw=0.6,
                transform=panel.get_yaxis_transform(),
            )
            panel.spines["left"].set_visible(False)
            panel.tick_params(left=False, labelsize=8)
        range_ax.set(xlim=(-0.03, 1.03), xticks=[0, 1], xticklabels=[translator("rules.low"), translator("rules.high")])
        range_ax.set_yticks(range(len(steps)), [truncate_label(title, 44) for title in titles])
        range_ax.set_title(translator("figure.typical_ranges"), size=8.5, pad=3)
        bar_ax.set_yticks([])
        bar_ax.axvline(0, color=FOREGROUND, lw=0.8)
        bar_ax.set_title(translator("figure.belief_change"), size=8.5, pad=3)
        handles = [
            *(Patch(fc=colours[name]) for name in sources),
            Line2D([], [], color=FOREGROUND, marker="|", ls="", ms=10, mew=2),
        ]
        names = [*map(truncate_label, sources), translator("reason.this_sample")]
        ax.legend(handles, names, loc="upper center", bbox_to_anchor=(0.42, -0.24 / size[1]), ncols=6, fontsize=8)
    return ax


def _draw_ranges(
    ax: Axes, value: FeatureValue, position: int, heights: dict[str, float], thickness: float, colours: dict[str, str]
) -> None:
    ranges = {name: bounds for name in heights if (bounds := value.usual[name])}
    all_values = [value.value, *(bound for bounds in ranges.values() for bound in bounds)]
    # Concentrations and ratios span orders of magnitude, so a square root keeps small ranges visible.
    power = 0.5 if value.unit != "meq%" and min(all_values) >= 0 else 1.0
    minimum = min(all_values) ** power
    span = max(all_values) ** power - minimum or 1.0

    def to_position(amount: float) -> float:
        return float((amount**power - minimum) / span)

    for name, (low, high) in ranges.items():
        ax.barh(
            heights[name],
            max(to_position(high) - to_position(low), MIN_RANGE_WIDTH),
            thickness,
            to_position(low),
            color=colours[name],
        )
    ax.vlines(to_position(value.value), position - 0.46, position + 0.46, FOREGROUND, lw=2)
