"""One artist for many tick labels. It avoids the slow multi-line layout of a `Text` for each."""

from collections.abc import Iterator
from typing import Literal, cast, override

from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Bbox

from minewater.core.arrays import Floats

type Alignment = Literal["left", "center", "right"]
ASCENT = 0.76  # fraction of the font size above the baseline
_WIDTH_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}


class TickLabels(Artist):
    """Horizontal single-line labels in one font."""

    zorder = 3

    def __init__(self, font_size: float) -> None:
        super().__init__()
        self._font = FontProperties(size=font_size)
        self._labels: list[tuple[str, Floats, tuple[float, float], Alignment]] = []

    def add_label(self, text: str, position: Floats, offset: tuple[float, float], alignment: Alignment) -> None:
        """Add `text`, with the top of its digits `offset` points from `position` in this artist's coordinates."""
        self._labels.append((text, position, offset, alignment))

    def _iter_layout(self, renderer: RendererBase) -> Iterator[tuple[str, float, float, float]]:
        """Yield each label's text, left edge, baseline and width in display coordinates."""
        scale = cast(float, renderer.points_to_pixels(1))
        anchors = self.get_transform().transform([position for _, position, _, _ in self._labels])
        for (text, _, (dx, dy), alignment), (x, y) in zip(self._labels, anchors.tolist(), strict=True):
            width, _, _ = renderer.get_text_width_height_descent(text, self._font, ismath=False)
            baseline = y + scale * (dy - ASCENT * self._font.get_size_in_points())
            yield text, x + scale * dx - _WIDTH_FRACTIONS[alignment] * width, baseline, width

    @override
    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        if renderer is None or not self._labels:
            return Bbox.null()
        size = cast(float, renderer.points_to_pixels(self._font.get_size_in_points()))
        boxes = [(x, y, x + width) for _, x, y, width in self._iter_layout(renderer)]
        lefts, baselines, rights = zip(*boxes, strict=True)
        return Bbox.from_extents(
            min(lefts), min(baselines) - (1 - ASCENT) * size, max(rights), max(baselines) + ASCENT * size
        )

    @override
    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible() or not self._labels:
            return
        context = renderer.new_gc()
        _, canvas_height = renderer.get_canvas_width_height()
        for text, x, y, _ in self._iter_layout(renderer):
            renderer.draw_text(context, x, canvas_height - y if renderer.flipy() else y, text, self._font, 0)
        context.restore()
