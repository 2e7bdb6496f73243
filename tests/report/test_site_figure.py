"""The figure of a monitoring site, and the small multiples that it is drawn with."""

import io

import numpy as np
import pandas as pd
import pdfplumber
import pytest
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from messages import format_message

import minewater as mw
from minewater.core.diagnostics import Translator
from minewater.report import figures
from minewater.report.figures.canvas import RED, render_figure
from minewater.report.figures.small_multiples import Panel, Scale, SmallMultiples, compute_limits, create_numeric_scale
from minewater.report.views.watch import build_site_figure

IONS = {"Na+K": 120, "Ca": 80, "Mg": 25, "Cl": 60, "SO4": 200, "HCO3": 330}


@pytest.fixture(scope="module")
def result():
    dates = pd.date_range("2024-01-01", periods=10, freq="7D").strftime("%Y-%m-%d")
    series = pd.DataFrame({"site": "Series", "date": dates, **IONS, "As": "<0.001"})
    series.loc[9, "SO4"] = 900
    single = pd.DataFrame({"site": ["Single"], "date": "2023-05-06", **IONS})
    return mw.watch(pd.concat([series, single]), mw.simulated_samples("ledger")).details


def extract_words(ax):
    with pdfplumber.open(io.BytesIO(render_figure(lambda: ax, "pdf"))) as pdf:
        return pdf.pages[0].extract_words()


@pytest.mark.parametrize(
    "values",
    [[3, 250], [0.0003, 0.0005], [-12.5, np.nan, 4], [18000.1, 18000.4], [50], [0, 0]],
    ids=["wide", "trace", "negative", "narrow", "single", "zero"],
)
def test_scale_matches_matplotlib_axes(values):
    ax = Figure().add_subplot()
    ax.plot(values)
    ax.yaxis.set_major_locator(MaxNLocator(3))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    low, high = ax.get_ylim()
    expected = [label.get_text() for label in ax.get_yticklabels() if low <= label.get_position()[1] <= high]
    scale = create_numeric_scale(compute_limits(np.array(values, dtype=float)), MaxNLocator(3))
    assert scale.limits == pytest.approx((low, high))
    assert scale.labels == expected


def test_lines_of_two_panels_are_not_joined_and_bands_split_at_nan():
    ax = Figure().add_subplot()
    charts = SmallMultiples(ax)
    scale = Scale((0, 10), (), ())
    left, right = Panel((0, 0, 0.4, 1), scale, scale), Panel((0.5, 0.5, 0.5, 0.5), scale, scale)
    for panel in (left, right):
        charts.add_line(panel, [0, 10], [5, 10], color="red")
    charts.add_band(left, np.arange(5.0), [1, 1, np.nan, 2, 2], 3)
    charts.add_artists()
    [line], [bands] = ax.lines, ax.collections
    np.testing.assert_allclose(line.get_xydata()[:5], [(0, 0.5), (0.4, 1), (np.nan, np.nan), (0.5, 0.75), (1, 1)])
    extents = [path.get_extents().extents for path in bands.get_paths()]
    np.testing.assert_allclose(extents, [(0, 0.1, 0.04, 0.3), (0.12, 0.2, 0.16, 0.3)])


def test_deviating_result_is_drawn_beside_its_tick_label(result):
    ax = figures.site_course(result, "Series")
    [deviations] = [line for line in ax.lines if line.get_color() == RED]
    [(_, y)] = deviations.get_xydata()[:-1]
    words = {word["text"]: word for word in extract_words(ax)}
    expected_distance = (1 - y) * ax.get_position().height * ax.figure.get_figheight() * 72
    assert words["900"]["top"] - words["100%"]["top"] == pytest.approx(expected_distance, abs=0.5)


def test_legend_explains_censored_results(result):
    labels = [text.get_text() for text in figures.site_course(result, "Series").get_legend().get_texts()]
    assert format_message("watch.marker_below") in labels
    assert format_message("watch.usual_range") in labels
    assert format_message("watch.marker_above") not in labels


def test_single_sample_has_its_date_and_no_empty_fraction_panel(result):
    [site] = [site for site in result.sites if site.name == "Single"]
    picture = build_site_figure(result, site, Translator())
    ax = picture.draw()
    words = [word["text"] for word in extract_words(ax)]
    assert words.count("2023-05-06") == len(IONS)
    assert "100%" not in words
    assert ax.get_legend() is None
    assert picture.caption == format_message("watch.figure_without_ions", site="Single")
