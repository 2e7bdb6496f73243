"""The mixing equation, its error propagation, and the likelihood of an analysis given a mixture.

For fractions f, end members e and dilution factor d, a concentration is c = d · Σₖ fₖ eₖ. Ions and tracers are assumed
to mix conservatively, without reactions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from minewater.chemistry.ions import MG_PER_MEQ
from minewater.core.analytes import MAJOR_IONS
from minewater.core.arrays import Floats, Mask

# Added before taking logarithms, as an error of 1 mg/L is a large fraction of a low concentration.
ION_LOG_OFFSET = 0.5 * MG_PER_MEQ
T_DOF = 4  # degrees of freedom of Student's t distribution, whose heavy tails allow for laboratory error
RELATIVE_TOTAL_MEQ = 200.0  # of cations and anions together, when only the proportions of the ions are known


@dataclass(frozen=True, eq=False)
class AnalyteColumns:
    """The analytes of a mixing model: major ions, then tracers.

    A concentration is transformed to log(value + offset). Any other analyte has an offset of 0 and is not transformed.
    `carriers` maps the column of an isotope ratio to the column of the solute that carries it.
    """

    keys: tuple[str, ...]
    offsets: Floats
    carriers: dict[int, int]

    @cached_property
    def is_ion(self) -> Mask:
        return np.isin(self.keys, MAJOR_IONS)

    @property
    def is_concentration(self) -> Mask:
        return self.offsets > 0

    @property
    def tracers(self) -> tuple[str, ...]:
        return tuple(key for key in self.keys if key not in MAJOR_IONS)

    def select_ions(self, mg: Floats) -> Floats:
        """Return the columns of the six major ions `mg` that are in `keys`."""
        return mg[..., np.isin(MAJOR_IONS, self.keys)]

    def compute_weights(self, fractions: Floats, members: Floats) -> Floats:
        """Return the weight of each of `members` (mixtures, members, columns) in each column of its mixture.

        It is the mixing fraction or, for an isotope ratio, the member's proportion of the carrier solute.
        """
        weights = np.repeat(fractions[:, :, None], len(self.keys), axis=2)
        for ratio, carrier in self.carriers.items():
            loads = fractions * members[:, :, carrier].clip(1e-9)
            weights[:, :, ratio] = loads / loads.sum(1, keepdims=True)
        return weights

    def mix_members(self, fractions: Floats, members: Floats, dilution_factors: Floats) -> Floats:
        """Return the composition of each mixture. Dilution changes only the concentrations."""
        undiluted = (self.compute_weights(fractions, members) * members).sum(1)
        return np.asarray(undiluted * np.where(self.is_concentration, dilution_factors[:, None], 1.0))

    def compute_normalizing_factors(self, values: Floats) -> Floats:
        """Return the factors, shaped like `values`, that scale the ions of each row to `RELATIVE_TOTAL_MEQ`."""
        totals = values[:, self.is_ion] @ (1 / self.select_ions(MG_PER_MEQ))
        return np.where(self.is_ion, RELATIVE_TOTAL_MEQ / totals.clip(1e-9)[:, None], 1.0)


def to_concentrations(logs: Floats) -> Floats:
    """Return the six major ions in mg/L, from log(mg/L + `ION_LOG_OFFSET`)."""
    return np.asarray((np.exp(logs) - ION_LOG_OFFSET).clip(0))


def propagate_covariances(sensitivities: Floats, covariances: Floats) -> Floats:
    """Return J Σ J, the first-order contribution of an end member to the covariance of a mixture.

    `sensitivities` is the diagonal of J. On a log scale, it is the member's proportion of each concentration.
    """
    return sensitivities[..., :, None] * covariances * sensitivities[..., None, :]


def compute_t_log_likelihood[T: np.floating](
    distances: NDArray[T], column_counts: int | NDArray[np.integer]
) -> NDArray[T]:
    """Return the log density of multivariate Student's t at squared Mahalanobis `distances`.

    It omits the normalising constant and the covariance's determinant.
    """
    log_likelihoods = np.log(distances + T_DOF)
    log_likelihoods -= np.log(T_DOF)
    log_likelihoods *= -(T_DOF + column_counts) / 2
    return log_likelihoods
