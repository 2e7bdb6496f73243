"""Shared figure style and helpers. The style applies only while drawing, so global rcParams are unchanged."""

import io
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import DateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FixedLocator, Formatter, FuncFormatter, NullFormatter
from noto_cjk_sans_otc import FONT_PATH
from PIL.Image import Image

from minewater.core.arguments import make_type_error, validate_path
from minewater.core.arrays import Dates
from minewater.core.diagnostics import InputError, Translator, format_number, to_printable
from minewater.core.storage import write_file
from minewater.report.figures.raster import encode_png, rasterize_figure

FIGURE_FORMATS = ("svg", "png", "pdf")
# Okabe-Ito colour-blind-safe palette. Further sources take the extra colours, and also differ by marker shape.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7f7f7f")
EXTRA_COLOURS = (
    *("#332288", "#999933", "#882255", "#8c510a", "#e7298a", "#66c61e", "#004d40"),
    *("#a020f0", "#00d0c0", "#e6d200", "#b3a2ff", "#ff9980", "#c2a878", "#3d3d3d"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "h")
FOREGROUND = "#1c2733"
GRID_GREY = "#d5dde3"
DARK_GREY = "#55636f"
LIGHT_GREY = "#a9b6c0"
RED = "#b3261e"
DPI = 220
PADDING_INCHES = 0.08
MAX_LEGEND_ROWS = 24
MIN_TICK_GAP = 0.7  # fraction of the uniform tick spacing
HOUR_FORMAT_MAX_DAYS = 3
MONTH_FORMAT_MIN_DAYS = 400
_lock = threading.RLock()  # rcParams are global, and the web app draws on several threads


@cache
def _get_rc_params() -> Any:
    fontManager.addfont(str(FONT_PATH))
    return {
        "font.family": ["DejaVu Sans", "Noto Sans CJK SC"],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.titlesize": 10,
        "grid.color": GRID_GREY,
        "legend.frameon": False,
        "svg.fonttype": "path",
        "svg.hashsalt": "minewater",
    }


class _NotebookFigure(Figure):
    """A figure that Jupyter can display without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_figure(lambda: self.axes[0], "png")


def _require_axes(ax: object) -> None:
    if not isinstance(ax, Axes):
        raise make_type_error("ax", ax, "python.axes")


@contextmanager
def open_canvas(ax: Axes | None, size: tuple[float, float], simulated: bool, translator: Translator) -> Iterator[Axes]:
    """Yield `ax`, or new axes of `size` inches, with the shared style. Label them if the data is `simulated`."""
    if ax is not None:
        _require_axes(ax)
    with _lock, mpl.rc_context(_get_rc_params()):
        axes = ax or _NotebookFigure(size).add_subplot()
        axes.tick_params(labelfontfamily=_get_rc_params()["font.family"])
        yield axes
        # Axes from the caller created these artists under other rcParams.
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set(fontfamily=_get_rc_params()["font.family"], parse_math=False)
        if simulated:
            placement = {"xycoords": "axes fraction", "xytext": (0, 18), "textcoords": "offset points"}
            axes.annotate(translator("figure.simulated"), (1, 1), ha="right", color=RED, **placement)  # type: ignore[arg-type]


def truncate_label(text: str, max_length: int = 32) -> str:
    return to_printable(text if len(text) <= max_length else text[: max_length - 1] + "…")


def set_category_labels(axis: Axis, names: Sequence[str], max_labels: int = 60, **properties: Any) -> None:
    """Label positions 0, 1, 2, ... with `names`, subsampled evenly to at most `max_labels`."""
    step = math.ceil(len(names) / max_labels)
    axis.set_ticks(
        range(0, len(names), step), [truncate_label(name) for name in names[::step]], parse_math=False, **properties
    )


def set_date_locator(axis: Axis, timestamps: Dates, max_count: int = 5) -> None:
    positions, formatter = select_date_labels(timestamps, max_count)
    axis.set_major_locator(FixedLocator(positions))
    axis.set_major_formatter(formatter)


def select_date_labels(timestamps: Dates, max_count: int) -> tuple[list[float], DateFormatter]:
    """Return up to `max_count` ticks, at the `timestamps` nearest to evenly spaced positions, and their formatter."""
    days = np.unique(date2num(timestamps))
    span_days = days[-1] - days[0]
    positions = [days[0]]
    for target in np.linspace(days[0], days[-1], max_count)[1:]:
        nearest = days[np.abs(days - target).argmin()]
        if min(nearest - positions[-1], days[-1] - nearest or np.inf) > MIN_TICK_GAP * span_days / (max_count - 1):
            positions.append(nearest)
    if 0 < span_days < HOUR_FORMAT_MAX_DAYS:
        date_format = "%m-%d %H:%M"
    elif span_days > MONTH_FORMAT_MIN_DAYS:
        date_format = "%Y-%m"
    else:
        date_format = "%Y-%m-%d"
    return positions, DateFormatter(date_format)


def set_decimal_formatter(axis: Axis) -> None:
    """Label the major ticks of a logarithmic `axis` as decimal numbers, and hide the minor labels."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: Formatter.fix_minus(format_number(value))))
    axis.set_minor_formatter(NullFormatter())


def add_side_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], anchor: tuple[float, float] = (1.02, 1)) -> None:
    """Add a legend beside the axes, where it covers no data."""
    if entries:
        handles, names = zip(*entries, strict=True)
        columns = math.ceil(len(names) / MAX_LEGEND_ROWS)
        ax.legend(
            handles,
            [truncate_label(name) for name in names],
            loc="upper left",
            bbox_to_anchor=anchor,
            borderaxespad=0,
            ncols=columns,
        )


def get_colour(index: int) -> str:
    palette = COLOURS + EXTRA_COLOURS
    return palette[index % len(palette)]


def get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def render_figure(draw: Callable[[], Axes], output_format: str) -> bytes:
    if output_format == "png":
        return encode_png(render_pixels(draw))
    content = io.BytesIO()
    with _open_figure(draw) as figure:
        figure.savefig(content, format=output_format, dpi=DPI, bbox_inches="tight", pad_inches=PADDING_INCHES)
    return content.getvalue()


def render_pixels(draw: Callable[[], Axes]) -> Image:
    with _open_figure(draw) as figure:
        return rasterize_figure(figure, DPI, PADDING_INCHES)


@contextmanager
def _open_figure(draw: Callable[[], Axes]) -> Iterator[Figure]:
    """Yield the figure that `draw` creates, with the shared style in force."""
    with _lock, mpl.rc_context(_get_rc_params()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # neither font covers the script, and the user cannot fix that
        figure = draw().get_figure(root=True)
        assert figure is not None
        yield figure


def infer_figure_format(path: str | os.PathLike[str]) -> str:
    output_format = Path(path).suffix.lower().lstrip(".")
    if output_format not in FIGURE_FORMATS:
        raise InputError("error.suffix", file=str(path), choices=list(FIGURE_FORMATS))
    return output_format


def save(ax: Axes, path: str | os.PathLike[str]) -> None:
    """Write a figure to a file.

    Parameters
    ----------
    ax : Axes
        The axes that a figure function returned.
    path : str or path
        The suffix selects the format: .svg, .pdf, or .png at 220 dpi.

    Examples
    --------
    >>> import minewater as mw
    >>> from minewater.report import figures
    >>> figures.save(figures.stiff(mw.simulated_samples("inrush")), "stiff.svg")
    """
    _require_axes(ax)
    path = validate_path(path, "path")
    write_file(path, render_figure(lambda: ax, infer_figure_format(path)))
