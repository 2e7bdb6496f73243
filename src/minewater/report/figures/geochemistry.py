"""Scatter plots of ion ratios, chloro-alkaline indices and isotopes, with their reference lines."""

import numpy as np
from matplotlib.axes import Axes

from minewater.chemistry.origins import (
    METEORIC_INTERCEPT,
    METEORIC_SLOPE,
    MINERAL_RATIOS,
    compute_exchange_balance,
    sum_ions,
)
from minewater.core.diagnostics import InputError, Translator
from minewater.jobs.describe import Description
from minewater.report.figures.canvas import FOREGROUND, add_side_legend, open_canvas, set_decimal_formatter
from minewater.report.figures.inputs import ResultOf, to_job_result
from minewater.report.figures.panels import ION_NAMES, add_bottom_legend, create_panels, plot_by_source, set_log_axis

PANEL_MARKER_SCALE = 0.8
AXIS_MARGIN_FACTOR = 3.2  # makes an axis span at least one decade
SYMLOG_THRESHOLD = 1.0  # the chloro-alkaline axes are logarithmic beyond this


def ion_ratios(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot five ion pairs against their minerals' 1:1 dissolution lines, and the cation exchange balance, in meq/L.

    Parameters
    ----------
    description : Result
        From `minewater.describe`.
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
    >>> ax = figures.ion_ratios(mw.describe(mw.simulated_samples("ledger")))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    meq = description.detected_ions.meq
    if np.isnan(meq).any(1).all():
        raise InputError("describe.needs_ratios")
    with open_canvas(ax, (8.6, 5.8), description.samples.simulated, translator) as ax:
        *ratio_panels, exchange_panel = create_panels(ax, len(MINERAL_RATIOS) + 1, 0.42, 0.42)
        for letter, panel, (mineral, (numerator_ions, denominator_ions)) in zip(
            "abcde", ratio_panels, MINERAL_RATIOS.items(), strict=True
        ):
            x = sum_ions(meq, denominator_ions)
            y = sum_ions(meq, numerator_ions)
            plot_by_source(panel, description, x, y, translator, PANEL_MARKER_SCALE)
            limits = (float(np.nanmin([x, y])) / AXIS_MARGIN_FACTOR, float(np.nanmax([x, y])) * AXIS_MARGIN_FACTOR)
            set_log_axis(panel, "x", *limits)
            set_log_axis(panel, "y", *limits)
            panel.plot(limits, limits, color=FOREGROUND, lw=0.8, ls="--")
            panel.set_title(f"({letter}) {translator(f'figure.line_{mineral}')}", size=8.5, y=1)
            panel.set_xlabel("+".join(ION_NAMES[ion] for ion in denominator_ions), size=8.5)
            panel.set_ylabel("+".join(ION_NAMES[ion] for ion in numerator_ions), size=8.5)
        entries = plot_by_source(
            exchange_panel, description, *compute_exchange_balance(meq), translator, PANEL_MARKER_SCALE
        )
        exchange_panel.axline((0, 0), slope=-1, color=FOREGROUND, lw=0.8, ls="--")
        exchange_panel.set_title(f"(f) {translator('figure.line_exchange')}", size=8.5, y=1)
        exchange_panel.set_xlabel("Na⁺+K⁺−Cl⁻", size=8.5)
        exchange_panel.set_ylabel("Ca²⁺+Mg²⁺−HCO₃⁻−SO₄²⁻", size=8.5)
        ax.annotate("meq/L", (1, 0), (0, -44), xycoords="axes fraction", textcoords="offset points", ha="right")
        add_bottom_legend(ax, entries, 0.14)
    return ax


def chloro_alkaline(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot Schoeller's chloro-alkaline indices of cation exchange, CAI-2 against CAI-1. Both are dimensionless.

    Parameters
    ----------
    description : Result
        From `minewater.describe`.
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
    >>> ax = figures.chloro_alkaline(mw.describe(mw.simulated_samples("ledger")))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    cai_1, cai_2 = description.chloro_alkaline
    if np.isnan(cai_1 + cai_2).all():
        raise InputError("describe.needs_ratios")
    with open_canvas(ax, (6.2, 4.0), description.samples.simulated, translator) as ax:
        ax.set_xscale("symlog", linthresh=SYMLOG_THRESHOLD)
        ax.set_yscale("symlog", linthresh=SYMLOG_THRESHOLD)
        entries = plot_by_source(ax, description, cai_1, cai_2, translator)
        ax.axhline(0, color=FOREGROUND, lw=0.8, ls="--")
        ax.axvline(0, color=FOREGROUND, lw=0.8, ls="--")
        ax.set_xlim(1.5 * np.nanmin([*cai_1, -1]), 1.2)
        ax.set_ylim(1.8 * np.nanmin([*cai_2, -1]), 1.5 * np.nanmax([*cai_2, 1]))
        ax.text(0.02, 0.02, translator("figure.sodium_gained"), transform=ax.transAxes, size=8, va="bottom")
        ax.text(0.99, 0.99, translator("figure.sodium_lost"), transform=ax.transAxes, size=8, ha="right", va="top")
        ax.set(xlabel="CAI-1", ylabel="CAI-2")
        set_decimal_formatter(ax.xaxis)
        set_decimal_formatter(ax.yaxis)
        add_side_legend(ax, entries)
    return ax


def isotopes(description: Description | ResultOf[Description], ax: Axes | None = None, lang: str = "en") -> Axes:
    """Plot δ2H against δ18O, in ‰, with the global meteoric water line and the line fitted to the samples.

    Parameters
    ----------
    description : Result
        From `minewater.describe`.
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
    >>> import pandas as pd
    >>> springs = pd.DataFrame({"d18O": [-9.1, -8.4, -7.2], "d2H": [-64, -60, -53]})
    >>> ax = figures.isotopes(mw.describe(springs))
    """
    description = to_job_result(description, Description, "minewater.describe")
    translator = Translator(lang)
    oxygen, hydrogen = description.isotopes
    if np.isnan(oxygen).all():
        raise InputError("describe.needs_isotopes")
    with open_canvas(ax, (6.2, 4.2), description.samples.simulated, translator) as ax:
        entries = plot_by_source(ax, description, oxygen, hydrogen, translator)
        limits = np.array([np.nanmin(oxygen) - 0.5, np.nanmax(oxygen) + 0.5])
        [meteoric_line] = ax.plot(limits, METEORIC_SLOPE * limits + METEORIC_INTERCEPT, color=FOREGROUND, lw=1)
        entries.append((meteoric_line, translator("figure.meteoric_line")))
        if line := description.isotope_line:
            [fitted_line] = ax.plot(limits, line.slope * limits + line.intercept, color=FOREGROUND, lw=0.8, ls="--")
            entries.append((fitted_line, translator("figure.fitted_line")))
        ax.set(xlabel="δ¹⁸O (‰)", ylabel="δ²H (‰)")
        ax.grid()
        add_side_legend(ax, entries)
    return ax
