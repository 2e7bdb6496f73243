"""Piper diagrams as blocks, each with a narrow variant for a phone. Matplotlib is imported only to draw one."""

from functools import partial
from typing import TYPE_CHECKING

from minewater.core.diagnostics import Translator
from minewater.identification.model import SourceModel
from minewater.jobs.identify import Identification
from minewater.report.blocks import Picture
from minewater.samples.table import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from minewater.report.figures.trilinear import PiperLayout

SAMPLE_PIPER_WIDTH_CM = 14


def make_piper_picture(samples: Samples, model: SourceModel | None, translator: Translator, width: float) -> Picture:
    """Return the diagram of `samples`, over the ledger of `model` if provided. `width` is in centimetres."""

    def draw_figure(layout: PiperLayout) -> Axes:
        from minewater.report.figures.trilinear import draw_piper

        return draw_piper(samples, model, translator, layout)

    return Picture(partial(draw_figure, "wide"), translator("figure.piper"), width, partial(draw_figure, "narrow"))


def make_sample_piper_picture(result: Identification, row: int, translator: Translator) -> Picture:
    """Return the diagram of the identified sample `row`, which stays legible on a third of a page."""

    def draw_figure(layout: PiperLayout) -> Axes:
        from minewater.report.figures.sample_piper import draw_sample_piper

        return draw_sample_piper(result, row, translator, layout)

    caption = translator("figure.piper")
    return Picture(partial(draw_figure, "compact"), caption, SAMPLE_PIPER_WIDTH_CM, partial(draw_figure, "narrow"))
