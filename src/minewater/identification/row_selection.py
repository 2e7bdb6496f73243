"""Decide which rows of a ledger the model is trained on, for training and for every table that marks rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.chemistry.checks import Duplicates, find_duplicates, find_impossible_values
from minewater.chemistry.ions import Ions
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Mask
from minewater.identification.canonical_order import compute_canonical_order
from minewater.samples.table import Samples

MIN_COVERAGE = 0.5  # minimum fraction of rows in which an ion must be measured to be a default input
MAX_MISSING_IONS = 1  # the charge balance determines one ion


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The rows that training omits, as a mask for each reason. A row can have several reasons.

    `duplicates.first_rows` is the copy that training retains, which does not depend on the order of the file.
    `missing_ions` has a column for each major ion, and marks the inputs that are blank or a false zero.
    """

    omitted_by_reason: dict[str, Mask]
    duplicates: Duplicates
    missing_ions: Mask

    @property
    def selected_mask(self) -> Mask:
        return np.asarray(~np.any(list(self.omitted_by_reason.values()), axis=0))


def select_input_ions(ions: Ions, requested_keys: Sequence[str]) -> list[str]:
    """Return the major ions in `requested_keys` or, if it has none, those that most rows have."""
    coverage = (~np.isnan(ions.mg)).mean(0)
    return [key for key in MAJOR_IONS if key in requested_keys] or [
        key for key, fraction in zip(MAJOR_IONS, coverage, strict=True) if fraction >= MIN_COVERAGE
    ]


def select_training_rows(samples: Samples, ions: Ions, requested_keys: Sequence[str]) -> RowSelection:
    """Return the selection of `samples` for a model with the inputs `requested_keys`, or the default ions."""
    is_impossible = np.zeros(len(samples), dtype=bool)
    for key in {*MAJOR_IONS, "Na", "K"} & set(samples.results):
        is_impossible |= find_impossible_values(samples.results[key])
    is_input = np.isin(MAJOR_IONS, select_input_ions(ions, requested_keys))
    missing_ions = (np.isnan(ions.mg) | ions.false_zeros) & is_input
    is_empty = ~(ions.mg[:, is_input] > 0).any(1) & is_input.any()
    duplicates = find_duplicates(samples, ions)
    omitted = {
        "ignored": samples.sources == "",
        "impossible": is_impossible,
        "incomplete": (missing_ions.sum(1) > MAX_MISSING_IONS) | is_empty,
        "conflicting": duplicates.conflicting,
    }
    order = compute_canonical_order(samples, ions)
    is_unusable = np.any(list(omitted.values()), axis=0)
    order = order[np.argsort(is_unusable[order], kind="stable")]  # a usable copy takes precedence
    group_keys, first_indices = np.unique(duplicates.first_rows[order], return_index=True)
    retained_rows = order[first_indices][np.searchsorted(group_keys, duplicates.first_rows)]
    omitted["repeated"] = retained_rows != np.arange(len(samples))
    return RowSelection(omitted, replace(duplicates, first_rows=retained_rows), missing_ions)
