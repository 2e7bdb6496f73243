"""A named input of a rule base, with its unit and transform."""

from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Floats
from minewater.core.schema import stored_record


@stored_record()
@dataclass(frozen=True)
class Feature:
    """A model input, transformed to log10(value + `log_offset`), or untransformed if `log_offset` is None."""

    key: str
    unit: str
    log_offset: float | None

    def transform_values(self, values: Floats) -> Floats:
        return values if self.log_offset is None else np.log10(np.maximum(values + self.log_offset, 1e-12))

    def restore_values(self, scaled: Floats) -> Floats:
        """Return `scaled` in the feature's unit; the inverse of `transform_values`."""
        return scaled if self.log_offset is None else (10**scaled - self.log_offset).round(10).clip(0)
