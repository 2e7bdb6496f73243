"""Correlation heat map of the analytes, and dendrogram of the samples."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes

from minewater.chemistry.statistics import CORRELATION_ALPHA, MIN_CLUSTERING_SAMPLES, MIN_CORRELATION_PAIRS
from minewater.core.arrays import Ints
from minewater.core.diagnostics import InputError, Translator, format_percent
from minewater.jobs.describe import Description
from minewater.report.figures.canvas import FOREGROUND, open_canvas, set_category_labels, truncate_label
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.panels import format_analyte_name

WHITE_TEXT_THRESHOLD = 0.6  # absolute coefficient
MAX_BRANCHES = 20
# The columns of SciPy's linkage matrix.
LINKED_NODES = slice(0, 2)
LINK_DISTANCE = 2
# Dark, to be distinct from the source colours.
CLUSTER_COLOURS = ("#332288", "#882255", "#117733", "#8c6d1f")


def correlations(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a heat map of Spearman's rank correlations, from -1 to 1, over all samples. A star marks p < 0.05.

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
    >>> ax = figures.correlations(mw.describe(mw.simulated_samples("ledger")))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    pairs = description.correlations
    if not pairs:
        raise InputError("describe.needs_correlations", least=MIN_CORRELATION_PAIRS)
    paired_keys = {key for pair in pairs for key in (pair.first, pair.second)}
    keys = [key for key in description.ranked_analytes if key in paired_keys]
    grid = np.full((len(keys) - 1, len(keys) - 1), np.nan)
    with open_canvas(ax, (7.4, 1.2 + 0.3 * len(keys)), description.samples.simulated, translator) as ax:
        for pair in pairs:
            row = keys.index(pair.second) - 1
            column = keys.index(pair.first)
            grid[row, column] = pair.coefficient
            text = f"{pair.coefficient:z.2f}".replace("-", "−") + ("*" if pair.p_value < CORRELATION_ALPHA else "")
            text_colour = "white" if abs(pair.coefficient) >= WHITE_TEXT_THRESHOLD else FOREGROUND
            ax.text(column, row, text, ha="center", va="center", size=7.5, color=text_colour).set_in_layout(False)
        ax.imshow(grid, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
        names = [format_analyte_name(key, translator) for key in keys]
        set_category_labels(ax.xaxis, names[:-1], rotation=35, ha="right", rotation_mode="anchor")
        set_category_labels(ax.yaxis, names[1:])
        ax.spines[:].set_visible(False)
    return ax


def cluster_tree(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a Ward dendrogram of the samples. Many samples are merged into branches, labelled by their main members.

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
    >>> ax = figures.cluster_tree(mw.describe(mw.simulated_samples("ledger")))
    """
    description = to_job_result(description, Description, "minewater.describe")
    from scipy.cluster.hierarchy import dendrogram  # slow import

    translator = Translator(lang)
    tree = description.cluster_tree
    if tree is None:
        raise InputError("describe.needs_clusters", least=MIN_CLUSTERING_SAMPLES)

    def collect_leaves(node: int) -> Ints:
        """Return the sample indices under `node`. SciPy numbers the samples first, and then the links."""
        leaves = []
        stack = [node]
        while stack:
            node = stack.pop()
            if node < len(tree.rows):
                leaves.append(node)
            else:
                stack += tree.linkage[node - len(tree.rows), LINKED_NODES].astype(int).tolist()
        return np.array(leaves)

    def get_link_colour(node: int) -> str:
        clusters = np.unique(tree.clusters[collect_leaves(node)])
        return str(CLUSTER_COLOURS[clusters[0] - 1]) if len(clusters) == 1 else "#7f7f7f"

    layout = dendrogram(tree.linkage, MAX_BRANCHES, "lastp", no_plot=True, link_color_func=get_link_colour)
    branches = [collect_leaves(node) for node in layout["leaves"]]
    with open_canvas(ax, (5.2, 1 + 0.22 * len(branches)), description.samples.simulated, translator) as ax:
        for distances, positions, line_colour in zip(
            layout["dcoord"], layout["icoord"], layout["color_list"], strict=True
        ):
            # SciPy puts its leaves at 5, 15, 25 and so on.
            ax.plot(distances, (np.array(positions) - 5) / 10, color=line_colour, lw=1.1)
        names = [
            translator("describe.cluster_name", number=int(tree.clusters[branch[0]]))
            + f" · {_format_branch_label(description, tree.rows[branch], translator)}"
            for branch in branches
        ]
        ax.set_yticks(range(len(names)), names, parse_math=False, size=8)
        ax.yaxis.tick_right()
        ax.tick_params(axis="y", length=0)
        ax.set(
            xlim=(1.03 * tree.linkage[-1, LINK_DISTANCE], 0),
            ylim=(len(names) - 0.5, -0.5),
            xlabel=translator("figure.ward_distance"),
        )
        ax.spines["left"].set_visible(False)
    return ax


def _format_branch_label(description: Description, rows: Ints, translator: Translator) -> str:
    samples = description.samples
    if len(rows) == 1:
        return " · ".join(truncate_label(text, 20) for text in (samples.ids[rows[0]], samples.sources[rows[0]]) if text)
    counts = (
        Counter(samples.sources[rows].tolist()) if len(description.sources) > 1 else description.count_water_types(rows)
    )
    top_labels = [
        f"{truncate_label(name, 20)} {format_percent(count / len(rows))}" for name, count in counts.most_common(2)
    ]
    return translator("figure.branch", count=len(rows), commonest=top_labels)
