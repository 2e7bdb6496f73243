"""Derive the order of a ledger's rows and sources, and its group codes, from its measurements alone.

Row and class order affect folds, random draws, tie-breaks and floating-point sums, so neither may depend on a name or
on the order of the file. A name only states which rows share a source, a site or an area.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from minewater.chemistry.ions import Ions
from minewater.core.arrays import Floats, Ints, Strings, factorize_strings, split_rows_by_group
from minewater.identification.spatial import normalize_area_names
from minewater.samples.metadata import AREA_ROLES, COORDINATE_ROLES
from minewater.samples.table import Samples

MAX_REFINEMENT_ROUNDS = 10
GROUP_CODE_COUNT = 2**16  # over three times the maximum number of rows, so that collisions are rare
HASHED_DIGITS = 6  # significant digits; a unit conversion or the sum Na + K must not change a hash


def compute_canonical_order(samples: Samples, ions: Ions) -> Ints:
    """Return the row indices by source, in ascending order of median salinity, and within a source by salinity."""
    salinity = np.nansum(ions.mg, axis=1)
    ranks = _rank_rows(samples, ions, salinity)
    _, source_indices = factorize_strings(samples.sources)
    source_keys = np.array(
        [(np.median(salinity[rows]), ranks[rows].min()) for rows in split_rows_by_group(source_indices)]
    )
    medians, min_ranks = source_keys[source_indices].T
    return np.lexsort((ranks, min_ranks, medians))


def make_site_keys(samples: Samples) -> Strings:
    """Return a key that is equal for the rows of one site. Rows with no site are grouped by source and id."""
    # Ids may restart for each source (1, 2, 3, ...), so an id alone does not identify a site.
    return np.where(samples.sites == "", "id " + samples.sources + "\n" + samples.ids, "site " + samples.sites)


def assign_group_codes(samples: Samples, ions: Ions, group_indices: Ints) -> Ints:
    """Return a code below `GROUP_CODE_COUNT` for each row, equal for the rows that have one of `group_indices`.

    A group's code is the minimum hash of its rows' measurements (MinHash). It is therefore unchanged by an edit to
    another group, and by most edits to a group with many rows.
    """
    min_hashes = np.full(group_indices.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(min_hashes, group_indices, _hash_measurements(samples, ions))
    codes: dict[int, None] = {}
    for min_hash in min_hashes.tolist():
        code = min_hash % GROUP_CODE_COUNT
        while code in codes:  # linear probing
            code = (code + 1) % GROUP_CODE_COUNT
        codes[code] = None
    return np.array(list(codes), dtype=np.int64)[group_indices]


def hash_integers(values: Ints) -> NDArray[np.uint64]:
    """Return the SplitMix64 hash of each of `values`, which is the same on every platform."""
    state = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(state ^ (state >> np.uint64(31)))


def _hash_measurements(samples: Samples, ions: Ions) -> Ints:
    """Return the CRC-32 of each row's major ions or, if it has none, of its other results."""
    rows = ions.mg.tolist()
    for row in np.flatnonzero(np.isnan(ions.mg).all(1)).tolist():
        rows[row] = [samples.results[key].values[row] for key in sorted(samples.results)]
    texts = (" ".join(f"{value:.{HASHED_DIGITS}g}" for value in row if not np.isnan(value)) for row in rows)
    return np.array([zlib.crc32(text.encode()) for text in texts], dtype=np.int64)


def _rank_rows(samples: Samples, ions: Ions, salinity: Floats) -> Ints:
    """Return a distinct rank for each row, by `salinity` and then by its other values.

    Rows with equal values are ranked by the other rows of their source, site and areas (colour refinement). Those that
    remain tied are interchangeable, and are ranked by name only so that a stored model is independent of row order.
    """
    keys = [salinity, *ions.mg.T, samples.dates.astype("datetime64[s]").astype(np.int64)]
    for key in sorted(samples.results):
        keys += [samples.results[key].values, samples.results[key].qualifiers]
    keys += [samples.coordinate(role) for role in COORDINATE_ROLES if role in samples.particulars]
    areas = [normalize_area_names(samples, (role,)) for role in AREA_ROLES if role in samples.particulars]
    keys += [names == "" for names in (samples.sources, samples.sites, *areas)]
    ranks = _compute_dense_ranks(keys)

    partitions = [samples.sources, make_site_keys(samples), *areas]
    part_indices = [factorize_strings(names)[1] for names in partitions]
    for _ in range(MAX_REFINEMENT_ROUNDS):
        refined = _compute_dense_ranks([ranks, *(_hash_part_ranks(ranks, indices) for indices in part_indices)])
        if np.array_equal(refined, ranks):
            break
        ranks = refined
    name_ranks = [np.unique(names, return_inverse=True)[1] for names in (*partitions, samples.ids)]
    return np.argsort(np.lexsort([ranks, *name_ranks][::-1]))


def _hash_part_ranks(ranks: Ints, part_indices: Ints) -> NDArray[np.uint64]:
    """Return, for each row, an order-independent hash of the `ranks` of all rows that share its part index."""
    sums = np.zeros(part_indices.max() + 1, dtype=np.uint64)
    np.add.at(sums, part_indices, hash_integers(ranks))
    return sums[part_indices]


def _compute_dense_ranks(keys: list[NDArray[np.generic]]) -> Ints:
    """Return the rank of each row in the lexicographic order of `keys`. Equal rows share a rank, and NaN equals NaN."""
    ranks = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        if ranks.max() == len(ranks) - 1:
            break
        _, key_ranks = np.unique(key, return_inverse=True)
        _, ranks = np.unique(ranks * len(ranks) + key_ranks, return_inverse=True)
    return ranks
