"""Many small linear charts on one `Axes`.

An inset `Axes` for each chart takes several times as long, mostly to build, measure and draw its tick artists.
Here the data is converted to the coordinates of the parent, and all lines of one style are one artist.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from minewater.core.arrays import Floats
from minewater.report.figures.tick_labels import ASCENT, Alignment, TickLabels

TICK_LENGTH_POINTS = 3.5
TICK_LABEL_OFFSET_POINTS = 7
TICK_LABEL_POINTS = 7.5
MARGIN = 0.05  # fraction of the data range, at each end
type Style = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Scale:
    """The limits of a linear axis, and its tick positions and labels."""

    limits: tuple[float, float]
    ticks: Sequence[float]
    labels: Sequence[str]


def compute_limits(values: Floats) -> tuple[float, float]:
    """Return axis limits that contain the finite `values` with a margin, as matplotlib's autoscaling does."""
    finite = values[np.isfinite(values)]
    low, high = MaxNLocator().nonsingular(finite.min(initial=np.inf), finite.max(initial=-np.inf))
    return low - MARGIN * (high - low), high + MARGIN * (high - low)


def create_numeric_scale(limits: tuple[float, float], locator: MaxNLocator) -> Scale:
    """Return a scale with the ticks of `locator` that are within `limits`, labelled as plain decimal numbers."""
    formatter = ScalarFormatter(useOffset=False)
    formatter.set_scientific(False)
    formatter.create_dummy_axis()
    assert formatter.axis is not None
    formatter.axis.set_view_interval(*limits)
    ticks = [tick for tick in locator.tick_values(*limits) if limits[0] <= tick <= limits[1]]
    return Scale(limits, ticks, formatter.format_ticks(ticks))


@dataclass(frozen=True)
class Panel:
    """One chart. `bounds` is its left, bottom, width and height, as fractions of the parent axes."""

    bounds: tuple[float, float, float, float]
    x_scale: Scale
    y_scale: Scale

    def transform_points(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Return data coordinates as fractions of the parent axes, with shape (points, 2)."""
        low, high = np.transpose([self.x_scale.limits, self.y_scale.limits])
        points = np.column_stack(np.broadcast_arrays(x, y))
        return np.asarray((points - low) / (high - low) * self.bounds[2:] + self.bounds[:2])


class SmallMultiples:
    """Collects the lines and areas of several panels. `add_artists` then adds them to `ax`. Nothing is clipped."""

    def __init__(self, ax: Axes) -> None:
        self._ax = ax
        self._tick_labels = TickLabels(TICK_LABEL_POINTS)
        self._lines: dict[Style, list[Floats]] = defaultdict(list)
        self._polygons: dict[Style, list[Floats]] = defaultdict(list)

    def add_line(self, panel: Panel, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        """Add a line or markers. `style` holds the properties of a `Line2D`."""
        if len(points := panel.transform_points(x, y)):
            self._lines[tuple(style.items())] += [points, np.full((1, 2), np.nan)]

    def add_band(self, panel: Panel, x: Floats, low: ArrayLike, high: ArrayLike, **style: Any) -> None:
        """Fill from `low` to `high`, except where either is NaN. `style` holds the properties of a `PolyCollection`."""
        lower, upper = panel.transform_points(x, low), panel.transform_points(x, high)
        is_filled = np.isfinite(lower + upper).all(1)
        for start, stop in np.flatnonzero(np.diff(is_filled, prepend=False, append=False)).reshape(-1, 2):
            self._polygons[tuple(style.items())].append(np.vstack([lower[start:stop], upper[start:stop][::-1]]))

    def add_text(self, position: ArrayLike, offset: tuple[float, float], text: str, **style: Any) -> None:
        """Add `text` at `offset` points from `position`, which is in fractions of the parent axes."""
        x, y = np.ravel(position)
        transform = offset_copy(self._ax.transAxes, self._ax.get_figure(root=True), *offset, "points")
        self._ax.add_artist(Text(x, y, text, transform=transform, clip_on=False, **style))

    def add_frame(self, panel: Panel, *, align_end_labels: bool = False) -> None:
        """Add the left and bottom spines, with ticks. `align_end_labels` keeps the outer x labels within the panel."""
        x_scale, y_scale = panel.x_scale, panel.y_scale
        (left, right), (bottom, top) = x_scale.limits, y_scale.limits
        width = mpl.rcParams["axes.linewidth"]
        style = {"color": "black", "zorder": 2.5}
        self.add_line(panel, [left, left, right], [top, bottom, bottom], lw=width, solid_joinstyle="miter", **style)
        style |= {"ls": "", "ms": TICK_LENGTH_POINTS, "mew": width}
        self.add_line(panel, x_scale.ticks, bottom, marker=TICKDOWN, **style)
        self.add_line(panel, left, y_scale.ticks, marker=TICKLEFT, **style)
        alignments: list[Alignment] = ["center"] * len(x_scale.ticks)
        if align_end_labels and len(alignments) > 1:
            alignments[0], alignments[-1] = "left", "right"
        offset = -TICK_LABEL_OFFSET_POINTS
        for point, label, alignment in zip(
            panel.transform_points(x_scale.ticks, bottom), x_scale.labels, alignments, strict=True
        ):
            self._tick_labels.add_label(label, point, (0, offset), alignment)
        for point, label in zip(panel.transform_points(left, y_scale.ticks), y_scale.labels, strict=True):
            self._tick_labels.add_label(label, point, (offset, ASCENT * TICK_LABEL_POINTS / 2), "right")

    def add_artists(self) -> None:
        common: dict[str, Any] = {"transform": self._ax.transAxes, "clip_on": False}
        self._tick_labels.set(**common)
        self._ax.add_artist(self._tick_labels)
        for style, polygons in self._polygons.items():
            self._ax.add_collection(PolyCollection(polygons, **common, **dict(style)), autolim=False)
        for style, lines in self._lines.items():
            x, y = np.vstack(lines).T
            self._ax.add_artist(Line2D(x, y, **common, **dict(style)))
