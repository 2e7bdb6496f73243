"""The Piper diagram of one identified sample, over the sources that its conclusion names."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from minewater.chemistry.ions import MG_PER_MEQ, extract_major_ions
from minewater.core.analytes import MAJOR_IONS
from minewater.core.diagnostics import Translator
from minewater.identification.minor_candidates import find_minor_candidates
from minewater.jobs.identify import Identification
from minewater.report.figures.canvas import COLOURS, open_canvas, truncate_label
from minewater.report.figures.sample_groups import SampleGroup, group_ledger, is_simulated
from minewater.report.figures.trilinear import PIPER_SIZES, PiperLayout, plot_piper

MAX_ID_LENGTH = 14


def draw_sample_piper(result: Identification, row: int, translator: Translator, layout: PiperLayout) -> Axes:
    """Draw sample `row` of `result` over the ledger, with a missing ion at its imputed value.

    If the ledger has more sources than there are colours, those that the conclusion does not name are drawn in grey.
    """
    sample = result.samples[row : row + 1]
    groups = group_ledger(result.model)
    background = []
    if len(groups) > len(COLOURS):
        named_sources = _collect_named_sources(result, row)
        background = [group for group in groups if group.name not in named_sources]
        named_groups = [group for group in groups if group.name in named_sources]
        groups = [replace(group, index=index) for index, group in enumerate(named_groups)]
    with open_canvas(None, PIPER_SIZES[layout], is_simulated(sample, result.model), translator) as ax:
        plot_piper(ax, [*groups, _make_sample_group(result, row, translator)], layout, translator, background)
    return ax


def _collect_named_sources(result: Identification, row: int) -> set[str]:
    verdict = result.verdicts[row]
    return {*verdict.candidates, *verdict.hazards} - set(find_minor_candidates(verdict))


def _make_sample_group(result: Identification, row: int, translator: Translator) -> SampleGroup:
    imputation = result.verdicts.inference.imputation
    ions = extract_major_ions(result.samples[row : row + 1])
    ions = replace(ions, meq=np.where(imputation.is_imputed[row], imputation.mg[row] / MG_PER_MEQ, ions.meq))
    name = truncate_label(result.samples.ids[row], MAX_ID_LENGTH)
    if imputed_ions := np.array(MAJOR_IONS)[imputation.is_imputed[row]].tolist():
        name = translator("memo.with_estimate", sample=name, features=imputed_ions)
    missing_values = np.full(1, np.nan)
    return SampleGroup(name, 0, True, [name], ions.meq, ions.compute_percentages(), missing_values, missing_values)
