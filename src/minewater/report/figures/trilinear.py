"""Piper and Durov diagrams."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from rich.cells import cell_len, set_cell_size

from minewater.core.analytes import ANIONS, CATIONS
from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator, format_number
from minewater.report.figures.canvas import (
    DARK_GREY,
    FOREGROUND,
    GRID_GREY,
    LIGHT_GREY,
    add_side_legend,
    open_canvas,
    truncate_label,
)
from minewater.report.figures.inputs import LedgerLike, SamplesLike, to_ledger, to_samples
from minewater.report.figures.sample_groups import (
    MAX_VECTOR_POINTS,
    PlotLedger,
    SampleGroup,
    group_samples,
    is_simulated,
    label_omitted_samples,
    plot_groups,
    select_ions,
)
from minewater.samples.table import Samples

TRIANGLE_HEIGHT = np.sqrt(3) / 2
GAP = 0.24
GRID_STEPS = (0.2, 0.4, 0.6, 0.8)
# Corners in the order of the major ions: Na+K, Ca, Mg; and Cl, SO4, HCO3.
PIPER_CATIONS = np.array([[1, 0], [0, 0], [0.5, TRIANGLE_HEIGHT]])
PIPER_ANIONS = np.array([[2 + GAP, 0], [1.5 + GAP, TRIANGLE_HEIGHT], [1 + GAP, 0]])
DUROV_CATIONS = np.array([[0, 0], [0, 1], [-TRIANGLE_HEIGHT, 0.5]])
DUROV_ANIONS = np.array([[1, 1], [0.5, 1 + TRIANGLE_HEIGHT], [0, 1]])
PANEL_SIZE = 0.7
LEFT = 1
RIGHT = -1
MAX_INSET_LEGEND_ENTRIES = 8  # that fit beside the diamond
# The small layouts have the same font size on a smaller frame: "compact" for part of a page, "narrow" for a phone.
PiperLayout = Literal["wide", "compact", "narrow"]
PIPER_SIZES: dict[PiperLayout, tuple[float, float]] = {"wide": (7.0, 6.2), "compact": (4.4, 4.4), "narrow": (4.4, 4.4)}
SMALL_OFFSET_SCALE = 1.35
SMALL_MARKER_SCALE = 0.8
NARROW_LEGEND_WIDTH = 42  # half-width characters
LEGEND_HANDLE_WIDTH = 4


def project_to_diamond(sodium: Floats, strong_acids: Floats) -> Floats:
    """Return (x, y) in the Piper diamond, from the equivalent fractions (0 to 1) of Na+K and of Cl+SO4."""
    return np.column_stack([(1 + GAP + sodium + strong_acids) / 2, TRIANGLE_HEIGHT * (1 + GAP + strong_acids - sodium)])


def compute_piper_coordinates(meq_percent: Floats) -> tuple[Floats, Floats, Floats]:
    """Return (x, y) in the cation triangle, anion triangle and diamond, from `meq_percent` of shape (n, 6)."""
    fractions = meq_percent / 100
    sodium, chloride, sulfate = select_ions(fractions, ("Na+K", "Cl", "SO4")).T
    cations = select_ions(fractions, CATIONS) @ PIPER_CATIONS
    anions = select_ions(fractions, ANIONS) @ PIPER_ANIONS
    return cations, anions, project_to_diamond(sodium, chloride + sulfate)


def piper(samples: SamplesLike, ledger: LedgerLike = None, ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a Piper diagram of the major ions, in meq%.

    Parameters
    ----------
    samples : path, DataFrame, Samples or Result
        Analyses with the six major ions, in mg/L unless a heading gives another unit.
    ledger : path, DataFrame, Samples or SourceClassifier, optional
        Past analyses or a model, whose sources are drawn behind the samples.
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
    >>> ax = figures.piper(mw.simulated_samples("inrush"), mw.simulated_samples("ledger"))
    """
    return draw_piper(to_samples(samples), to_ledger(ledger), Translator(lang), "wide", ax)


def draw_piper(
    samples: Samples, ledger: PlotLedger, translator: Translator, layout: PiperLayout, ax: Axes | None = None
) -> Axes:
    """Draw the diagram of `piper` in `layout`."""
    groups = group_samples(samples, ledger, translator)
    with open_canvas(ax, PIPER_SIZES[layout], is_simulated(samples, ledger), translator) as ax:
        label_omitted_samples(ax, samples, translator)
        plot_piper(ax, groups, layout, translator)
    return ax


def plot_piper(
    ax: Axes,
    groups: list[SampleGroup],
    layout: PiperLayout,
    translator: Translator,
    background: Sequence[SampleGroup] = (),
) -> None:
    """Plot `groups` on a Piper frame with a legend. The `background` groups are grey, and share one legend entry."""
    offset_scale = 1 if layout == "wide" else SMALL_OFFSET_SCALE
    label_edge = partial(_label_edge, ax, offset_scale=offset_scale)
    left, top, right, bottom = project_to_diamond(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 0]))
    na, ca, mg = PIPER_CATIONS
    cl, so4, hco3 = PIPER_ANIONS
    _draw_frames(ax, [PIPER_CATIONS, PIPER_ANIONS, np.array([left, top, right, bottom])])
    label_edge(na, ca, "Ca²⁺", LEFT)
    label_edge(ca, mg, "Mg²⁺", LEFT)
    label_edge(mg, na, "Na⁺+K⁺", LEFT, with_numbers=False)
    label_edge(left, top, "SO₄²⁻+Cl⁻", LEFT)
    label_edge(hco3, cl, "Cl⁻", RIGHT)
    label_edge(cl, so4, "SO₄²⁻", RIGHT)
    label_edge(so4, hco3, "HCO₃⁻+CO₃²⁻", RIGHT, with_numbers=False)
    label_edge(right, top, "Ca²⁺+Mg²⁺", RIGHT)

    def to_coordinates(group: SampleGroup) -> tuple[Floats, Floats]:
        x, y = np.vstack(compute_piper_coordinates(group.meq_percent)).T
        return x, y

    entries = plot_groups(ax, groups, to_coordinates, 1 if layout == "wide" else SMALL_MARKER_SCALE)
    if background:
        x, y = np.hstack([to_coordinates(group) for group in background])
        [points] = ax.plot(x, y, ".", ms=3, mew=0, color=LIGHT_GREY, zorder=1, rasterized=len(x) > MAX_VECTOR_POINTS)
        entries.append((points, translator("memo.other_sources", count=len(background))))
    ax.text(0, top[1], "meq%", va="top", color=FOREGROUND)
    ax.set(xlim=(-0.08, 2.08 + GAP), ylim=(-0.2 * offset_scale, top[1] + 0.03), aspect="equal")
    ax.set_axis_off()
    if layout == "narrow":
        _add_bottom_legend(ax, entries)
    else:
        is_inset = layout == "wide" and len(entries) <= MAX_INSET_LEGEND_ENTRIES
        add_side_legend(ax, entries, (0.79, 1) if is_inset else (1, 1))


def _add_bottom_legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Add a legend below the axes, in as many columns as fit their width."""
    labels = [_truncate_to_width(name, NARROW_LEGEND_WIDTH - LEGEND_HANDLE_WIDTH) for _, name in entries]
    column_count = max(NARROW_LEGEND_WIDTH // (max(map(cell_len, labels)) + LEGEND_HANDLE_WIDTH), 1)
    ax.legend(
        [handle for handle, _ in entries],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=column_count,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1,
    )


def _truncate_to_width(text: str, width: int) -> str:
    """Return `text` as a label of about `width` half-width characters at most."""
    return truncate_label(text, len(set_cell_size(text, width).rstrip()) or 1)


def durov(samples: SamplesLike, ledger: LedgerLike = None, ax: Axes | None = None, lang: str = "en") -> Axes:
    """Draw a Durov diagram in meq%, with TDS (mg/L) and pH panels whose ranges cover every sample.

    Parameters
    ----------
    samples : path, DataFrame, Samples or Result
        Analyses with the six major ions, in mg/L unless a heading gives another unit.
    ledger : path, DataFrame, Samples or SourceClassifier, optional
        Past analyses or a model, whose sources are drawn behind the samples.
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
    >>> ax = figures.durov(mw.simulated_samples("inrush"), mw.simulated_samples("ledger"))
    """
    samples = to_samples(samples)
    ledger = to_ledger(ledger)
    translator = Translator(lang)
    groups = group_samples(samples, ledger, translator)
    tds = np.concatenate([group.tds for group in groups])
    ph = np.concatenate([group.ph for group in groups])
    decades = np.arange(np.floor(np.log10(np.nanmin([*tds, 100]))), np.floor(np.log10(np.nanmax([*tds, 1000]))) + 2)
    ph_values = np.arange(np.floor(np.nanmin([*ph, 6.5]) - 0.1), np.ceil(np.nanmax([*ph, 8.5]) + 0.1) + 1)

    def to_coordinates(group: SampleGroup) -> tuple[Floats, Floats]:
        cation_x, y = (select_ions(group.meq_percent, CATIONS) / 100 @ DUROV_CATIONS).T
        x, anion_y = (select_ions(group.meq_percent, ANIONS) / 100 @ DUROV_ANIONS).T
        tds_x = 1 + _scale_to_panel(np.log10(group.tds), decades)
        ph_y = -_scale_to_panel(group.ph, ph_values)
        return np.concatenate([cation_x, x, x, tds_x, x]), np.concatenate([y, anion_y, y, y, ph_y])

    with open_canvas(ax, (7.4, 7.4), is_simulated(samples, ledger), translator) as ax:
        label_omitted_samples(ax, samples, translator)
        _draw_frames(ax, [DUROV_CATIONS, DUROV_ANIONS, np.array([[0, 0], [0, 1], [1, 1], [1, 0]])])
        na, ca, mg = DUROV_CATIONS
        cl, so4, hco3 = DUROV_ANIONS
        _label_edge(ax, mg, ca, "Ca²⁺", LEFT)
        _label_edge(ax, na, mg, "Mg²⁺", LEFT)
        _label_edge(ax, hco3, so4, "SO₄²⁻", LEFT)
        _label_edge(ax, so4, cl, "Cl⁻", LEFT)
        ax.text(-0.04, -0.03, "Na⁺+K⁺", ha="right", va="top")
        ax.text(-0.06, 1.05, "HCO₃⁻", ha="right", va="bottom")
        if not np.isnan(tds).all():
            positions = 1 + _scale_to_panel(decades, decades)
            _draw_panel(
                ax, [[(x, 0), (x, 1)] for x in positions], [(1, 0), (positions[-1], 0), (positions[-1], 1), (1, 1)]
            )
            for x, decade in zip(positions, decades, strict=True):
                ax.text(
                    x + 0.02,
                    1.03,
                    format_number(10**decade),
                    rotation=60,
                    size=7,
                    va="bottom",
                    ha="left",
                    rotation_mode="anchor",
                )
            ax.text(1 + PANEL_SIZE / 2, -0.04, "TDS (mg/L)", ha="center", va="top")
        if not np.isnan(ph).all():
            positions = -_scale_to_panel(ph_values, ph_values)
            _draw_panel(
                ax, [[(0, y), (1, y)] for y in positions], [(0, 0), (0, positions[-1]), (1, positions[-1]), (1, 0)]
            )
            for y, ph_value in list(zip(positions, ph_values, strict=True))[1:]:
                ax.text(1.02, y, f"{ph_value:g}", size=7, va="center")
            ax.text(-0.04, -PANEL_SIZE / 2, "pH", ha="right", va="center")
        entries = plot_groups(ax, groups, to_coordinates)
        bottom = -0.15 if np.isnan(ph).all() else -PANEL_SIZE - 0.03
        ax.set(xlim=(-TRIANGLE_HEIGHT - 0.05, 1.05 + PANEL_SIZE), ylim=(bottom, 1.03 + TRIANGLE_HEIGHT), aspect="equal")
        ax.set_axis_off()
        add_side_legend(ax, entries)
    return ax


def _scale_to_panel(values: Floats, grid_values: Floats) -> Floats:
    return np.asarray(PANEL_SIZE * (values - grid_values[0]) / (grid_values[-1] - grid_values[0]))


def _draw_panel(ax: Axes, grid: Sequence[Sequence[Sequence[float]]], outline: Sequence[Sequence[float]]) -> None:
    ax.add_collection(LineCollection(grid, colors=GRID_GREY, linewidths=0.5, zorder=0))
    ax.add_collection(LineCollection([outline], colors=FOREGROUND, linewidths=0.9, zorder=1))


def _draw_frames(ax: Axes, shapes: Sequence[Floats]) -> None:
    """Outline triangles and parallelograms, with grid lines parallel to their sides."""
    for corners in shapes:
        direction_count = 3 if len(corners) == 3 else 2
        lines = []
        for shift in range(direction_count):
            rotated = np.roll(corners, shift, axis=0)
            for step in GRID_STEPS:
                start = rotated[0] + step * (rotated[1] - rotated[0])
                end = rotated[-1] + step * (rotated[-2] - rotated[-1])
                lines.append([start, end])
        _draw_panel(ax, lines, [*corners, corners[0]])


def _label_edge(
    ax: Axes, start: Floats, end: Floats, name: str, side: int, with_numbers: bool = True, offset_scale: float = 1
) -> None:
    """Label the edge from 0 at `start` to 100 at `end`, on `side` (LEFT or RIGHT), with `name` and an arrow."""
    direction = end - start
    normal = offset_scale * side * np.array([-direction[1], direction[0]])
    angle = np.degrees(np.arctan2(direction[1], direction[0]))
    is_reversed = abs(angle) > 90
    if is_reversed:
        angle += 180
    style = {"rotation": angle, "ha": "center", "va": "center", "rotation_mode": "anchor"}
    if with_numbers:
        for step in GRID_STEPS:
            x, y = start + step * direction + 0.05 * normal
            ax.text(x, y, f"{100 * step:.0f}", None, size=7, color=DARK_GREY, **style)
    x, y = start + direction / 2 + (0.14 if with_numbers else 0.07) * normal
    ax.text(x, y, f"← {name}" if is_reversed else f"{name} →", None, **style)
