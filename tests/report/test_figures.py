import io
import warnings

import matplotlib as mpl
import numpy as np
import pytest
from helpers import IONS, SEA_WATER, format_csv, make_samples, read_csv_text
from matplotlib.figure import Figure
from messages import contains_message, format_message

from minewater.jobs.identify import identify_samples
from minewater.report import figures
from minewater.report.figures.canvas import get_colour, get_marker
from minewater.report.figures.trilinear import PANEL_SIZE, TRIANGLE_HEIGHT, compute_piper_coordinates

SPECIAL_LABELS = ["$x^$", "_hidden", "<b>奥灰水</b>"]


def get_plotted_points(ax):
    points = np.vstack([line.get_xydata() for line in ax.lines])
    return points[~np.isnan(points).any(1)]


def test_pure_waters_plot_at_diamond_corners():
    ions_by_water_type = {"Ca-HCO3": (1, 5), "Na-Cl": (0, 3), "Ca-SO4": (1, 4), "Na-HCO3": (0, 5)}
    x, y = compute_piper_coordinates(
        np.array([100.0 * np.isin(range(6), ions) for ions in ions_by_water_type.values()])
    )[2].T
    assert [x.argmin(), x.argmax(), y.argmax(), y.argmin()] == [0, 1, 2, 3]
    points = get_plotted_points(figures.piper(make_samples([0, 40.08, 0, 0, 0, 122.03])))
    assert points[2] == pytest.approx([x[0], y[0]])


def test_diamond_point_is_projection_of_both_triangles():
    percentages = 100 * np.random.default_rng(0).dirichlet(np.ones(3), (20, 2)).reshape(20, 6)
    cations, anions, diamond = compute_piper_coordinates(percentages)
    for start, slope in ((cations, 2 * TRIANGLE_HEIGHT), (anions, -2 * TRIANGLE_HEIGHT)):
        assert diamond[:, 1] - start[:, 1] == pytest.approx(slope * (diamond[:, 0] - start[:, 0]))


def test_extreme_values_plot_inside_durov_panels():
    samples = read_csv_text(
        format_csv(
            [["id", *IONS, "pH", "TDS"], ["A", 9, 9, 9, 9, 9, 9, 2.8, 120_000], ["B", 9, 9, 9, 9, 9, 9, 12.5, 8]]
        )
    )
    x, y = get_plotted_points(figures.durov(samples)).T
    assert (x > 1).sum() == (y < 0).sum() == 2
    assert x.max() < 1 + PANEL_SIZE
    assert y.min() > -PANEL_SIZE


def test_stiff_shapes_are_in_meq():
    [shape] = figures.stiff(make_samples([22.99, 80.16, 0, 35.45, 0, 244.06])).patches
    assert (shape.get_xy()[:, 0].min(), shape.get_xy()[:, 0].max()) == pytest.approx((-4, 4), abs=0.01)


@pytest.mark.parametrize(
    "plot_function", [figures.piper, figures.durov, figures.stiff, figures.schoeller, figures.gibbs]
)
def test_labels_render_literally_on_user_axes_without_missing_glyphs(plot_function):
    original_rc_params, figure = dict(mpl.rcParams), Figure()
    samples = read_csv_text(
        format_csv([["id", *IONS], *([name, 20, 60, 10, 30, 50, 200] for name in SPECIAL_LABELS)]), "utf-8-sig"
    )
    ax = figure.add_subplot()
    assert plot_function(samples, ax=ax, lang="zh") is ax
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO())
    texts = ax.get_legend().texts if ax.get_legend() else ax.texts
    assert set(SPECIAL_LABELS) <= {text.get_text() for text in texts}
    assert dict(mpl.rcParams) == original_rc_params


def test_legend_does_not_overlap_data(ledger):
    ax = figures.piper(ledger)
    ax.figure.draw_without_rendering()
    legend_bbox = ax.get_legend().get_window_extent()
    assert not any(legend_bbox.contains(*point) for point in ax.transData.transform(get_plotted_points(ax)))
    assert format_message("figure.simulated") in [text.get_text() for text in ax.texts]


def test_gibbs_plots_sea_water_top_right_and_fresh_water_bottom_left():
    ax = figures.gibbs(make_samples(SEA_WATER, [2, 60, 10, 3, 10, 220]))
    sea, fresh = (line.get_xydata() for line in ax.lines if len(line.get_xdata()) == 2)
    assert sea[:, 0] == pytest.approx([11180 / (11180 + 412), 1.2 + 19350 / (19350 + 142)])
    assert fresh == pytest.approx(np.array([[2 / 62, 305], [1.2 + 3 / 223, 305]]))
    assert (ax.transData.transform(sea) > ax.transData.transform(fresh)).all()


def test_unclassified_sample_is_plotted_without_beliefs(training):
    result = identify_samples(make_samples(SEA_WATER), training)
    assert [bar.get_width() for bar in figures.belief_bars(result).patches] == [1, 0, 0, 0, 0]
    assert contains_message(figures.belief_path(result).get_title(), "figure.no_verdict", sample="W1")


def test_twenty_sources_have_distinct_colours_and_forty_have_distinct_symbols():
    assert len(set(map(get_colour, range(20)))) == 20
    assert len({(get_colour(index), get_marker(index)) for index in range(40)}) == 40
