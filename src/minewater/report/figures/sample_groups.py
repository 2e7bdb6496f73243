"""Group samples for the Piper, Durov, Stiff, Schoeller and Gibbs diagrams, and plot the groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from minewater.chemistry.ions import MG_PER_MEQ, Ions, extract_major_ions
from minewater.chemistry.water_types import compute_mineralisation
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, factorize_strings
from minewater.core.diagnostics import InputError, Translator
from minewater.identification.model import SourceModel
from minewater.report.figures.canvas import DARK_GREY, get_colour, get_marker, truncate_label
from minewater.samples.table import Samples

ION_LABELS = {"Na+K": "Na⁺+K⁺", "Ca": "Ca²⁺", "Mg": "Mg²⁺", "Cl": "Cl⁻", "SO4": "SO₄²⁻", "HCO3": "HCO₃⁻"}
MG_PER_GRAM = 1000
MAX_PH = 14
MAX_VECTOR_POINTS = 5_000  # more points are rasterised
MAX_LABELLED_SAMPLES = 8
MAX_GROUPS = 40
MIN_LEGEND_MARKER_SIZE = 7
_HIGHLIGHT_MARKERS = ("*", "P", "X", "D", "s", "^", "v", "o")
PlotLedger = Samples | SourceModel | None


@dataclass(frozen=True, eq=False)
class SampleGroup:
    """Samples with one legend entry. `is_highlighted` marks new samples over a ledger. `tds` is in mg/L."""

    name: str
    index: int
    is_highlighted: bool
    ids: list[str]
    meq: Floats
    meq_percent: Floats
    tds: Floats
    ph: Floats


def select_ions(table: Floats, ions: Sequence[str]) -> Floats:
    """Return the columns `ions`, in that order, of a `table` whose last axis follows `MAJOR_IONS`."""
    return table[..., [MAJOR_IONS.index(ion) for ion in ions]]


def group_samples(
    samples: Samples, ledger: PlotLedger, translator: Translator, needs_concentrations: bool = False
) -> list[SampleGroup]:
    """Return the ledger's groups, one for each source, followed by the groups of `samples`.

    Labelled samples without a ledger are grouped by source. Otherwise a few samples get a group each, and many form one
    group.
    """
    ledger_groups = group_ledger(ledger)
    sample_groups = _split_samples(
        samples, _assign_group_names(samples, bool(ledger_groups), translator), is_highlighted=bool(ledger_groups)
    )
    if not sample_groups:
        raise InputError("error.plot_needs_ions", file=samples.name)
    if needs_concentrations and any(np.isnan(group.tds).all() for group in sample_groups + ledger_groups):
        raise InputError("error.plot_needs_concentrations")
    return ledger_groups[:MAX_GROUPS] + sample_groups


def group_ledger(ledger: PlotLedger) -> list[SampleGroup]:
    if ledger is None:
        return []
    if isinstance(ledger, SourceModel):
        return _group_model_samples(ledger)
    return _split_samples(ledger, ledger.sources.tolist(), is_highlighted=False)


def _assign_group_names(samples: Samples, has_ledger: bool, translator: Translator) -> list[str]:
    by_source = samples.has_sources and not has_ledger
    if len(samples) <= MAX_LABELLED_SAMPLES and not by_source:
        return list(samples.ids.tolist())
    if by_source and len(np.unique(samples.sources)) <= MAX_GROUPS:
        return [name or "–" for name in samples.sources.tolist()]
    return [translator("word.samples")] * len(samples)


def is_simulated(samples: Samples, ledger: PlotLedger) -> bool:
    record = ledger.ledger if isinstance(ledger, SourceModel) else ledger
    return samples.simulated or (record is not None and record.simulated)


def _split_samples(samples: Samples, names: list[str], is_highlighted: bool) -> list[SampleGroup]:
    ions = extract_major_ions(samples)
    tds = MG_PER_GRAM * compute_mineralisation(ions, samples.estimate("TDS"))
    if ions.percent:
        tds = np.full(len(samples), np.nan)
    ph = samples.estimate("pH")
    valid_ph = np.where((ph > 0) & (ph <= MAX_PH), ph, np.nan)
    return _build_groups(names, samples.ids.tolist(), ions.mask_false_zeros(), tds, valid_ph, is_highlighted)


def _group_model_samples(model: SourceModel) -> list[SampleGroup]:
    record = model.ledger
    missing_values = np.full(len(model.ledger.ids), np.nan)
    ions = Ions(record.ions, record.ions / MG_PER_MEQ, {}, record.percent)
    names = [model.sources[index] for index in model.calibration.classes]
    tds = MG_PER_GRAM * compute_mineralisation(ions, missing_values)
    return _build_groups(
        names, list(record.ids), ions, tds, ph=missing_values, is_highlighted=False, order=sorted(model.sources)
    )


def _build_groups(
    names: list[str],
    ids: list[str],
    ions: Ions,
    tds: Floats,
    ph: Floats,
    is_highlighted: bool,
    order: list[str] | None = None,
) -> list[SampleGroup]:
    meq_percent = ions.compute_percentages()
    labels = np.array(names, dtype=object)
    is_complete = ~np.isnan(meq_percent).any(1)
    groups = []
    for index, name in enumerate(order or sorted(factorize_strings(labels)[0])):
        if len(rows := np.flatnonzero(is_complete & (labels == name))):
            groups.append(
                SampleGroup(
                    name,
                    index,
                    is_highlighted,
                    [ids[row] for row in rows],
                    ions.meq[rows],
                    meq_percent[rows],
                    tds[rows],
                    ph[rows],
                )
            )
    return groups


def compute_marker_size(point_count: int) -> float:
    return float(np.clip(22 / point_count**0.28, 2.5, 7))


def plot_groups(
    ax: Axes,
    groups: list[SampleGroup],
    to_coordinates: Callable[[SampleGroup], tuple[Floats, Floats]],
    marker_scale: float = 1,
) -> list[tuple[Artist, str]]:
    """Plot each group at `to_coordinates(group)`, with smaller markers for more points. Return the legend entries."""
    point_count = sum(len(group.ids) for group in groups)
    entries: list[tuple[Artist, str]] = []
    size = marker_scale * compute_marker_size(point_count)
    for group in groups:
        style = _get_marker_style(group, size)
        [line] = ax.plot(
            *to_coordinates(group),
            linestyle="",
            mec="white",
            clip_on=False,
            rasterized=point_count > MAX_VECTOR_POINTS,
            **style,
        )
        line.set_in_layout(False)
        legend_style: dict[str, Any] = style | {"ms": max(style["ms"], MIN_LEGEND_MARKER_SIZE)}
        [handle] = ax.plot([], [], linestyle="", mec="white", **legend_style)
        entries.append((handle, group.name))
    return entries


def _get_marker_style(group: SampleGroup, size: float) -> dict[str, Any]:
    if not group.is_highlighted:
        return {
            "marker": get_marker(group.index),
            "ms": size,
            "mfc": get_colour(group.index),
            "mew": 0.3,
            "alpha": 0.85,
        }
    shape = _HIGHLIGHT_MARKERS[group.index % len(_HIGHLIGHT_MARKERS)]
    if len(group.ids) > MAX_LABELLED_SAMPLES:
        return {"marker": shape, "ms": size + 2, "mfc": "black", "mew": 0.2}
    return {"marker": shape, "ms": 13 if shape == "*" else 8, "mfc": "black", "mew": 0.7}


def label_omitted_samples(ax: Axes, samples: Samples, translator: Translator) -> None:
    """Annotate `ax` with the ids of the samples that cannot be plotted because a major ion is missing."""
    meq_percent = extract_major_ions(samples).mask_false_zeros().compute_percentages()
    if omitted_ids := samples.ids[np.isnan(meq_percent).any(1)].tolist():
        text = translator(
            "figure.omitted_samples", count=len(omitted_ids), samples=[truncate_label(name, 16) for name in omitted_ids]
        )
        ax.annotate(
            text, (0, 1), (0, 32), xycoords="axes fraction", textcoords="offset points", size=8, color=DARK_GREY
        )
