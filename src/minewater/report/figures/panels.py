"""Helpers for the figures of a `Description`: panel grids, and each source's name, colour and marker."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator
from minewater.jobs.describe import Description
from minewater.report.figures.canvas import get_colour, get_marker, set_decimal_formatter, truncate_label
from minewater.report.figures.sample_groups import ION_LABELS, MAX_VECTOR_POINTS, compute_marker_size

ION_NAMES = ION_LABELS | {"Na": "Na⁺", "K": "K⁺", "CO3": "CO₃²⁻"}
ISOTOPE_NAMES = {"d18O": "δ¹⁸O", "d2H": "δ²H"}
PANELS_PER_ROW = 3
MAX_SHORT_NAME_LENGTH = 12


def format_source_name(source: str, translator: Translator) -> str:
    return source or translator("describe.all_samples")


def format_analyte_name(key: str, translator: Translator) -> str:
    return ION_NAMES.get(key) or ISOTOPE_NAMES.get(key) or translator.format_feature(key)


def count_panel_rows(count: int) -> int:
    return math.ceil(count / PANELS_PER_ROW)


def create_panels(ax: Axes, count: int, column_gap: float, row_gap: float) -> list[Axes]:
    """Return `count` inset axes of `ax`, in rows of three. The gaps are fractions of a panel's size."""
    ax.set_axis_off()
    columns = min(count, PANELS_PER_ROW)
    rows = count_panel_rows(count)
    width = 1 / (columns + column_gap * (columns - 1))
    height = 1 / (rows + row_gap * (rows - 1))
    panels = []
    for index in range(count):
        row, column = divmod(index, PANELS_PER_ROW)
        left = column * width * (1 + column_gap)
        bottom = 1 - height - row * height * (1 + row_gap)
        panel = ax.inset_axes((left, bottom, width, height))
        panel.tick_params(labelsize=8)
        panels.append(panel)
    return panels


def set_log_axis(panel: Axes, axis_name: str, low: float, high: float) -> None:
    """Make the "x" or "y" axis logarithmic from `low` to `high`, with a few decimal tick labels."""
    panel.set(**{f"{axis_name}scale": "log", f"{axis_name}lim": (low, high)})
    axis = panel.xaxis if axis_name == "x" else panel.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 100 else (1,), numticks=5))
    axis.set_minor_locator(NullLocator())
    set_decimal_formatter(axis)


def plot_by_source(
    ax: Axes, description: Description, x: Floats, y: Floats, translator: Translator, scale: float = 1.0
) -> list[tuple[Artist, str]]:
    """Plot `y` against `x` with each source's Piper diagram marker, and return the legend entries."""
    is_valid = ~np.isnan(x + y)
    count = int(is_valid.sum())
    entries: list[tuple[Artist, str]] = []
    for index, (source, rows) in enumerate(description.sources.items()):
        valid_rows = rows[is_valid[rows]]
        if len(valid_rows) == 0:
            continue
        [points] = ax.plot(
            x[valid_rows], y[valid_rows], linestyle="", marker=get_marker(index), color=get_colour(index), alpha=0.85
        )
        points.set(ms=scale * compute_marker_size(count), mec="white", mew=0.3, rasterized=count > MAX_VECTOR_POINTS)
        entries.append((points, format_source_name(source, translator)))
    return entries


def add_bottom_legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], offset: float, marker_scale: float = 1.5
) -> None:
    """Add a legend below `ax`. `offset` is a fraction of the axes' height."""
    handles, names = zip(*entries, strict=True)
    columns = 6 if max(map(len, names)) <= MAX_SHORT_NAME_LENGTH else 3
    texts = [truncate_label(name) for name in names]
    ax.legend(
        handles, texts, loc="upper center", bbox_to_anchor=(0.5, -offset), ncols=columns, markerscale=marker_scale
    )
