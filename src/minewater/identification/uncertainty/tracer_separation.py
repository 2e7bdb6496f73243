"""Find the ledger analyte, other than the model's inputs, that best separates two sources."""

from dataclasses import dataclass

import numpy as np

from minewater.chemistry.statistics import MIN_SEPARATION_AUC, measure_separation
from minewater.core.arrays import Mask
from minewater.identification.ledger_record import MIN_TRACER_RESULTS, Tracer
from minewater.identification.model import SourceModel


@dataclass(frozen=True, eq=False)
class TracerSeparation:
    """The ROC `auc` of `tracer` between the ledger rows in `masks`, which has one row for each site of each source."""

    tracer: Tracer
    auc: float
    masks: tuple[Mask, Mask]


def find_best_tracer(model: SourceModel, source: int, other_source: int) -> TracerSeparation | None:
    """Return the best of the tracers that are significant after correction for their number, or None."""
    tracers = model.ledger.tracers
    masks = (_mask_first_per_site(model, source), _mask_first_per_site(model, other_source))
    separations = []
    for tracer in tracers:
        result = measure_separation(tracer.bounds[masks[0]], tracer.bounds[masks[1]], len(tracers), MIN_TRACER_RESULTS)
        if result and result.is_significant and result.auc >= MIN_SEPARATION_AUC:
            separations.append(TracerSeparation(tracer, result.auc, masks))
    return max(separations, key=lambda separation: separation.auc, default=None)


def _mask_first_per_site(model: SourceModel, source: int) -> Mask:
    calibration = model.calibration
    rows = np.flatnonzero(calibration.classes == source)
    _, first_indices = np.unique(calibration.groups[rows], return_index=True)
    return np.isin(np.arange(len(calibration.classes)), rows[first_indices])
