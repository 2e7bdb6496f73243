"""The prior distribution of mixtures, as a deterministic quasi-random design."""

from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Floats, Ints
from minewater.mixing.end_members import EndMembers

# Prior on the number of sources in a mixture. Most inrushes have few.
SOURCE_COUNTS = np.array([1, 2, 3, 4])
SOURCE_COUNT_PROBABILITIES = np.array([0.35, 0.38, 0.2, 0.07])
HALF_WEIGHT_SITES = 10  # a source with this many sites has half the maximum prior weight
DILUTED_PROPORTION = 0.25  # of mixtures, diluted as by sprays or seepage
MIN_DILUTION_FACTOR = 0.2
BLENDED_PROPORTION = 0.25  # of test mixtures, whose other end member is itself a mixture of two samples
_PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43])


@dataclass(frozen=True, eq=False)
class MixtureDesign:
    """For each mixture: the `rows` of its end members and their `fractions` before dilution, and its dilution."""

    rows: Ints
    fractions: Floats
    dilution_factors: Floats

    def mix_samples(self, end_members: EndMembers) -> Floats:
        """Return the compositions of the mixtures of the samples as analysed."""
        return end_members.columns.mix_members(self.fractions, end_members.values[self.rows], self.dilution_factors)


def generate_quantiles(count: int, dimension_count: int) -> Floats:
    """Return a low-discrepancy (Kronecker) sequence in the unit cube, of shape (dimensions, count)."""
    # Not scipy.stats.qmc, whose import takes longer than identifying a sample.
    return np.asarray((np.sqrt(_PRIMES[:dimension_count, None]) * np.arange(1, count + 1)) % 1)


def design_mixtures(end_members: EndMembers, count: int) -> MixtureDesign:
    """Return `count` mixtures of distinct sources, with flat Dirichlet fractions."""
    sources = end_members.source_indices
    slot_count = min(SOURCE_COUNTS.max(), len(sources))
    size_quantiles, dilution_quantiles, *slot_quantiles = generate_quantiles(count, 2 + 3 * slot_count)
    sizes = SOURCE_COUNTS[np.searchsorted(SOURCE_COUNT_PROBABILITIES[:-1].cumsum(), size_quantiles)].clip(1, slot_count)
    # Down-weight a source with few sites, which would otherwise be assigned to every nearby sample.
    site_counts = end_members.site_counts[sources]
    weights = np.tile(site_counts / (site_counts + HALF_WEIGHT_SITES), (count, 1))
    rows = np.zeros((count, slot_count), dtype=np.int64)
    fractions = np.zeros((count, slot_count))
    for slot in range(slot_count):
        source_quantiles, fraction_quantiles, row_quantiles = slot_quantiles[3 * slot : 3 * slot + 3]
        cumulative = weights.cumsum(1)
        choices = (cumulative < source_quantiles[:, None] * cumulative[:, -1:]).sum(1)
        weights[np.arange(count), choices] = 0
        for choice, source in enumerate(sources):
            is_chosen = choices == choice
            rows[is_chosen, slot] = end_members.select_rows(end_members.classes == source, row_quantiles[is_chosen])
        # Stick breaking: with m later members, this one takes a Beta(1, m) proportion of the remainder.
        later_counts = sizes - slot - 1
        proportions = np.where(later_counts > 0, 1 - fraction_quantiles ** (1 / later_counts.clip(1)), 1.0)
        fractions[:, slot] = np.where(later_counts >= 0, proportions * (1 - fractions.sum(1)), 0.0)
    return MixtureDesign(rows, fractions, _compute_dilution_factors(dilution_quantiles))


def design_test_mixtures(end_members: EndMembers, source: int, fraction: float, count: int) -> MixtureDesign:
    """Return `count` mixtures with `fraction` of `source`. Every fraction uses the same end members and dilutions."""
    own_quantiles, *other_quantiles, blend_quantiles, dilution_quantiles = generate_quantiles(count, 5)
    in_source = end_members.classes == source
    other_rows = [end_members.select_rows(~in_source, quantiles) for quantiles in other_quantiles]
    own_rows = end_members.select_rows(in_source, own_quantiles) if fraction > 0 else other_rows[0]
    second_fractions = (1 - fraction) * (1 - blend_quantiles / BLENDED_PROPORTION).clip(0)
    return MixtureDesign(
        np.column_stack([own_rows, *other_rows]),
        np.column_stack([np.full(count, fraction), 1 - fraction - second_fractions, second_fractions]),
        _compute_dilution_factors(dilution_quantiles),
    )


def _compute_dilution_factors(quantiles: Floats) -> Floats:
    return np.asarray(MIN_DILUTION_FACTOR ** (1 - quantiles / DILUTED_PROPORTION).clip(0))
