"""A matplotlib backend for PNG files: Agg with cached text outlines.

Agg shapes each string three times and rasterises it glyph by glyph, which takes a third of a figure's drawing time.
"""

import io
import zlib
from functools import lru_cache
from typing import Any, cast, override

from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox
from PIL import Image

MAX_CACHED_STRINGS = 2048


class OutlineTextRenderer(RendererAgg):
    """Draws text as unhinted outlines, as the SVG backend does. Mathematical text is left to Agg."""

    @override
    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> tuple[float, float, float]:
        if ismath:
            metrics = super().get_text_width_height_descent(s, prop, ismath)  # type: ignore[no-untyped-call]
            return cast(tuple[float, float, float], metrics)
        width, height, descent = _measure_text(s, prop.copy())
        scale = self.points_to_pixels(1)
        return width * scale, height * scale, descent * scale

    @override
    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)  # type: ignore[no-untyped-call]
            return
        scale = self.points_to_pixels(prop.get_size_in_points()) / text_to_path.FONT_SCALE
        # A baseline on a pixel boundary keeps the text sharp.
        transform = Affine2D().scale(scale).rotate_deg(angle).translate(round(x), round(self.height - y))
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, _build_outline(s, prop.copy()), transform, gc.get_rgb())


@lru_cache(MAX_CACHED_STRINGS)
def _measure_text(text: str, font: FontProperties) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)


@lru_cache(MAX_CACHED_STRINGS)
def _build_outline(text: str, font: FontProperties) -> Path:
    vertices, codes = text_to_path.get_text_path(font, text)
    return Path(vertices, codes)


class FigureCanvas(FigureCanvasAgg):
    """The canvas of this backend. Matplotlib requires this name."""

    @override
    def get_renderer(self) -> RendererAgg:
        return OutlineTextRenderer(*self.get_width_height(physical=True), self.figure.dpi)

    def print_image(self, images: list[Image.Image], **_options: Any) -> None:
        """Implement the format "image" of `savefig`, which appends the pixels to `images` without encoding them."""
        self.draw()
        pixels = self.renderer.buffer_rgba()
        height, width, _ = pixels.shape
        is_opaque = to_rgba(self.figure.get_facecolor())[3] == 1
        mode, buffer_mode = ("RGB", "RGBX") if is_opaque else ("RGBA", "RGBA")
        images.append(Image.frombytes(mode, (width, height), pixels, "raw", buffer_mode))


def rasterize_figure(figure: Figure, dpi: int, padding_inches: float) -> Image.Image:
    """Return the pixels of `figure`, cropped to its content plus `padding_inches`."""
    bounds = "tight" if figure.get_layout_engine() else _measure_content(figure, dpi).padded(padding_inches)
    images: list[Image.Image] = []
    options: dict[str, Any] = {"format": "image", "backend": f"module://{__name__}", "pad_inches": padding_inches}
    figure.savefig(images, dpi=dpi, bbox_inches=bounds, **options)  # type: ignore[arg-type]
    images[0].info["dpi"] = (dpi, dpi)
    return images[0]


def encode_png(image: Image.Image) -> bytes:
    """Return `image` from `rasterize_figure` as a PNG file. Other threads can run meanwhile."""
    content = io.BytesIO()
    # Run-length matching is the quickest zlib strategy, and suits large areas of one colour.
    image.save(content, "png", dpi=image.info["dpi"], compress_type=zlib.Z_RLE)
    return content.getvalue()


def _measure_content(figure: Figure, dpi: int) -> Bbox:
    """Return the bounds of `figure`'s artists in inches, at `dpi`.

    `bbox_inches="tight"` gives the same bounds, but draws the figure first and measures each inset three times.
    """
    original_dpi = figure.dpi
    figure.set_dpi(dpi)
    try:
        renderer = OutlineTextRenderer(1, 1, dpi)
        artists = [child for child in figure.get_children() if child is not figure.patch and child.get_visible()]
        boxes = [artist.get_tightbbox(renderer) for artist in artists]
        return Bbox.union([box for box in boxes if box is not None]).transformed(figure.dpi_scale_trans.inverted())
    finally:
        figure.set_dpi(original_dpi)
