"""Gauge readings: flow, water level, pressure and rainfall, which are measured on site and describe no water."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from minewater.core.analytes import HYDRAULIC_KEYS
from minewater.core.arrays import Mask
from minewater.samples.table import Qualifier, Samples


def flag_gauge_readings(samples: Samples, keys: Collection[str] = HYDRAULIC_KEYS) -> Mask:
    """Return a mask of the rows that have a result for one of `keys`, and for no other analyte."""
    has_reading = np.zeros(len(samples), dtype=bool)
    has_other_result = np.zeros(len(samples), dtype=bool)
    for key, results in samples.results.items():
        mask = has_reading if key in keys else has_other_result
        mask |= results.qualifiers != Qualifier.MISSING
    return has_reading & ~has_other_result


def attach_other_sites(samples: Samples, others: Samples) -> Samples:
    """Return `samples` with the unselected rows `others` in `other_sites`, if they include any gauge reading.

    An alarm at one site depends on the readings at others, so every selection of sites must pass them on.
    """
    if not any(others.results[key].is_measured.any() for key in HYDRAULIC_KEYS if key in others.results):
        return samples
    return replace(samples, other_sites=(*samples.other_sites, replace(others, other_sites=())))


def flag_empty_rows(samples: Samples) -> Mask:
    """Return a mask of the rows in which every result is blank, such as a sample whose analysis is pending."""
    is_empty = np.ones(len(samples), dtype=bool)
    for results in samples.results.values():
        is_empty &= results.has_qualifier(Qualifier.MISSING)
    return is_empty
