import io
import os

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import minewater as mw
from minewater.core.diagnostics import Translator
from minewater.report import figures, pictures
from minewater.report.blocks import Picture, Text
from minewater.report.figures.canvas import DPI, PADDING_INCHES, open_canvas, render_figure
from minewater.report.views.watch import build_site_figures


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(pictures, "MIN_COST_PER_PROCESS", 0.1)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)


def test_worker_processes_draw_the_same_images_in_order(two_processes, monkeypatch):
    result = mw.watch(mw.simulated_samples("monitoring"), mw.simulated_samples("ledger")).details
    blocks = [
        picture for lang in ("zh", "en") for picture in build_site_figures(result, result.sites[0], Translator(lang))
    ]
    expected = [render_figure(block.draw, "png") for block in blocks]
    assert len(set(expected)) >= 2
    monkeypatch.setattr("minewater.report.figures.canvas.render_pixels", None)  # fails if this process draws
    assert list(pictures.render_pictures([Text("no image"), *blocks], "png")) == expected


def test_closures_are_drawn_in_this_process(two_processes):
    process_ids = []

    def draw_figure():
        process_ids.append(os.getpid())
        return figures.stiff(mw.simulated_samples("inrush"))

    assert len(list(pictures.render_pictures([Picture(draw_figure, "")] * 2, "svg"))) == 2
    assert process_ids == [os.getpid()] * 2


@pytest.mark.parametrize("name", ["piper", "gibbs", "durov"])
def test_png_bounds_match_matplotlib(name):
    ax = getattr(figures, name)(mw.simulated_samples("ledger"), lang="zh")
    size = Image.open(io.BytesIO(render_figure(lambda: ax, "png"))).size
    with mpl.rc_context({"text.hinting": "no_hinting"}):
        ax.figure.savefig(expected := io.BytesIO(), dpi=DPI, bbox_inches="tight", pad_inches=PADDING_INCHES)
    assert size == pytest.approx(Image.open(expected).size, abs=2)


@pytest.mark.parametrize(
    ("text", "angle", "parse_math"),
    [("SO₄²⁻ 100", 0, False), ("奥灰水\nOrdovician", 60, False), ("$x^2$", 0, True)],
    ids=["plain", "rotated-chinese", "math"],
)
def test_png_text_matches_matplotlib(text, angle, parse_math):
    with open_canvas(None, (2, 2), False, Translator()) as ax:
        ax.set_axis_off()
        ax.text(0.3, 0.3, text, rotation=angle, color="red", size=14, parse_math=parse_math)
    ax.figure.savefig(expected_png := io.BytesIO(), dpi=DPI, bbox_inches="tight", pad_inches=PADDING_INCHES)
    images = [Image.open(file) for file in (io.BytesIO(render_figure(lambda: ax, "png")), expected_png)]
    actual, expected = (np.argwhere(np.asarray(image)[:, :, 1] < 128) for image in images)
    assert len(actual) == pytest.approx(len(expected), rel=0.15)
    assert [*actual.min(0), *actual.max(0)] == pytest.approx([*expected.min(0), *expected.max(0)], abs=4)
    assert (255, 0, 0) in [colour for _, colour in images[0].getcolors()]
    assert images[0].info["dpi"] == pytest.approx((DPI, DPI), abs=0.1)


def test_png_keeps_a_transparent_background_and_the_callers_canvas():
    figure = Figure((2, 2), facecolor="none", layout="constrained")
    ax, canvas = figure.add_subplot(), figure.canvas
    assert Image.open(io.BytesIO(render_figure(lambda: ax, "png"))).getpixel((0, 0))[3] == 0
    assert figure.canvas is canvas
