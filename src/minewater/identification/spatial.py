"""The sampling location as an additional antecedent of the sample rules, and the fitting of its weight.

A location mismatch is 0 at the same location, and 1 in another area or at the median distance between samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from minewater.brb.sample_rules import ExtraDistance, SampleRules
from minewater.core.arrays import STRING_DTYPE, Floats, Ints, Mask, NullableMatrix, Strings, split_row_blocks
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.schema import stored_record
from minewater.io.parsing.normalization import make_name_key
from minewater.samples.metadata import AREA_ROLES, COORDINATE_PAIRS
from minewater.samples.table import Samples

_AREA_SUFFIXES = ("煤矿", "矿井", "矿", "采区", "盘区", "带区", "号", "#")
MAX_TEST_SAMPLES = 400
MIN_LOCATED_SAMPLES = 8
WEIGHT_GRID = np.array([1.5, 2.0, 3.0, 4.0, 6.0])
# A small ledger shows whether location matters, but hardly how much, so the weight has a log-normal prior.
PRIOR_WEIGHT = 3.0
PRIOR_LOG_STD = 0.3
MIN_LOG_LIKELIHOOD_GAIN = 3.0  # a likelihood ratio of 20, required of the location alone before it is used
MAX_DISTANCE_FACTOR = 2.0  # multiplies a quantile of the distance to the nearest other site
NEIGHBOUR_DISTANCE_QUANTILE = 0.95
LOCATION_ONLY_WEIGHTS = (1, 3, 8, 16)
# Without chemistry, the prediction from the location is averaged with the class prior, with these weights.
LOCATION_FRACTION = 0.7
PRIOR_FRACTION = 0.3
LIKELIHOOD_OFFSET = 0.02  # limits the influence of one mislabelled sample on a weight
EXCLUSION_DISTANCE = 1e9  # no rule is activated at this distance


@stored_record()
@dataclass(frozen=True, eq=False)
class AreaAntecedent:
    """The antecedent "the sample is from the same mine, district or panel as this ledger sample".

    The last of `roles` is the area type. The enclosing area types precede it, to disambiguate its names.
    """

    roles: tuple[str, ...]
    weight: float
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.roles or not set(self.roles) <= set(AREA_ROLES):
            raise ValueError(f"roles must be a non-empty subset of {AREA_ROLES}, got {self.roles}")
        if self.weight < 0:
            raise ValueError(f"weight must be >= 0, got {self.weight}")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(dict.fromkeys(self.names)) if name}

    def _encode_names(self, names: list[str]) -> Ints:
        return np.array([self._codes.get(name, -1) for name in names], dtype=np.int64)

    def is_provided(self, samples: Samples) -> Mask:
        return np.asarray(samples.particular(self.roles[-1]) != "")

    def is_known(self, samples: Samples) -> Mask:
        return self._encode_names(normalize_area_names(samples, self.roles).tolist()) >= 0

    def suggest_correction(self, sample: Samples) -> Finding | None:
        """Return a hint if the new area name of one `sample` ends with a known name, as 平煤一矿 ends with 一矿."""
        [name] = normalize_area_names(sample, self.roles).tolist()
        suffix_matches = [
            known_name
            for known_name in self._codes
            if name.endswith(known_name) and not name.removesuffix(known_name)[-1:].isdigit()
        ]
        return make_finding("place.like_name") if suffix_matches else None

    def compute_mismatch(self, samples: Samples) -> Floats:
        ledger_codes = self._encode_names(list(self.names))
        differs = self._encode_names(normalize_area_names(samples, self.roles).tolist())[:, None] != ledger_codes
        return np.where(ledger_codes >= 0, differs, np.nan)


@stored_record(median_distance="spacing", max_distance="reach")
@dataclass(frozen=True, eq=False)
class CoordinateAntecedent:
    """The antecedent "the sample is from near this ledger sample".

    `median_distance` is that between ledger samples. A location with no ledger sample within `max_distance` is new.
    """

    roles: tuple[str, ...]
    weight: float
    points: NullableMatrix
    median_distance: float
    max_distance: float

    def __post_init__(self) -> None:
        if self.roles not in COORDINATE_PAIRS:
            raise ValueError(f"roles must be one of {COORDINATE_PAIRS}, got {self.roles}")
        if self.points.shape[1] != 2:
            raise ValueError(f"points must have shape (n, 2), got {self.points.shape}")
        if self.median_distance <= 0 or self.weight < 0:
            raise ValueError(
                f"median_distance must be > 0 and weight >= 0, got {self.median_distance} and {self.weight}"
            )

    def __len__(self) -> int:
        return len(self.points)

    def is_provided(self, samples: Samples) -> Mask:
        return np.asarray(~np.isnan(get_coordinates(samples, self.roles)).any(1))

    def is_known(self, samples: Samples) -> Mask:
        points = get_coordinates(samples, self.roles)
        is_near = np.zeros(len(points), dtype=bool)
        for block in split_row_blocks(len(points), len(self.points)):
            is_near[block] = (compute_distances(points[block], self.points, self.roles) <= self.max_distance).any(1)
        return is_near

    def suggest_correction(self, sample: Samples) -> Finding | None:
        """Return a hint if swapping the coordinates of one `sample`, or negating either, gives a known location."""
        [(east, north)] = get_coordinates(sample, self.roles)
        corrections = np.array([(north, east), (-east, north), (east, -north)])
        return (
            make_finding("place.like_swap")
            if (compute_distances(corrections, self.points, self.roles) <= self.max_distance).any()
            else None
        )

    def compute_mismatch(self, samples: Samples) -> Floats:
        """Return the square root of the scaled distance, as for every attribute of the sample rules."""
        return np.sqrt(
            compute_distances(get_coordinates(samples, self.roles), self.points, self.roles) / self.median_distance
        )


LocationAntecedent = AreaAntecedent | CoordinateAntecedent


def normalize_area_names(samples: Samples, roles: tuple[str, ...]) -> Strings:
    """Return a key for the area of each sample, which is equal for spellings such as 一矿, 1矿 and 1号矿."""

    @cache
    def normalize_name(name: str) -> str:
        name = make_name_key(name)
        for suffix in _AREA_SUFFIXES:
            name = name.removesuffix(suffix) or name
        return name

    parts = zip(*(samples.particular(role).tolist() for role in roles), strict=True)
    return np.array(["/".join(map(normalize_name, names)) if names[-1] else "" for names in parts], STRING_DTYPE)


def get_coordinates(samples: Samples, roles: tuple[str, ...]) -> Floats:
    return np.column_stack([samples.coordinate(role) for role in roles])


def compute_distances(points: Floats, ledger_points: Floats, roles: tuple[str, ...]) -> Floats:
    """Return pairwise distances in the unit of the coordinates or, for longitude and latitude,
    in degrees of latitude.
    """
    point_east, point_north = points.T
    ledger_east, ledger_north = ledger_points.T
    east = point_east[:, None] - ledger_east
    north = point_north[:, None] - ledger_north
    if "longitude" in roles:
        east *= np.cos(np.radians(point_north[:, None]))
    return np.asarray(np.hypot(east, north))


def impute_mismatch(mismatch: Floats) -> Floats:
    """Return `mismatch` with the row mean in place of NaN, which marks the ledger samples with no location."""
    is_missing = np.isnan(mismatch)
    average = np.where(is_missing, 0.0, mismatch).sum(1, keepdims=True) / (~is_missing).sum(1, keepdims=True).clip(1)
    return np.where(is_missing, average, mismatch)


def make_location_distance(antecedents: tuple[LocationAntecedent, ...], samples: Samples) -> ExtraDistance:
    """Return a function from a slice of `samples` to their weighted mismatch, 0 for a missing or new location."""

    def compute_block_distance(block: slice) -> Floats:
        block_samples = samples[block]
        total = np.zeros((len(block_samples), len(antecedents[0])))
        for antecedent in antecedents:
            is_known = antecedent.is_known(block_samples)
            total[is_known] += antecedent.weight * impute_mismatch(antecedent.compute_mismatch(block_samples[is_known]))
        return total

    return compute_block_distance


def fit_location_antecedents(samples: Samples, groups: Ints, rules: SampleRules) -> tuple[LocationAntecedent, ...]:
    """Return the location antecedents, weighted by leave-one-site-out likelihood.

    An uninformative antecedent is retained with a weight of 0, so that the result can report it.
    """
    test_rows = np.unique(np.linspace(0, len(samples) - 1, MAX_TEST_SAMPLES).round().astype(np.int64))
    candidates = list(_iter_candidate_antecedents(samples, groups, test_rows))
    if not candidates:
        return ()
    same_site = groups[test_rows, None] == groups
    same_class = rules.classes[test_rows, None] == rules.classes
    class_prior = np.bincount(rules.classes)[rules.classes[test_rows]] / len(samples)
    total_distance = np.vstack([block for _, block in rules.iter_distances(rules.scaled_rows[test_rows])]) - np.log(
        rules.rule_weights
    )

    def compute_likelihood(distance: Floats) -> Floats:
        """Return the fraction of each test sample's activation that goes to samples of its true source."""
        distance = np.where(same_site, EXCLUSION_DISTANCE, distance)
        activation = np.exp(distance.min(1, keepdims=True) - distance)
        return np.asarray(np.where(same_class, activation, 0.0).sum(1) / activation.sum(1))

    def compute_location_gain(mismatch: Floats) -> float:
        null_log_likelihood, *log_likelihoods = (
            np.log(LOCATION_FRACTION * compute_likelihood(weight * mismatch) + PRIOR_FRACTION * class_prior).sum()
            for weight in (0, *LOCATION_ONLY_WEIGHTS)
        )
        return float(max(null_log_likelihood, *log_likelihoods) - null_log_likelihood)

    antecedents: list[LocationAntecedent] = []
    for antecedent in candidates:
        mismatch = impute_mismatch(antecedent.compute_mismatch(samples[test_rows]))
        mismatch[~antecedent.is_provided(samples[test_rows])] = 0
        weight = 0.0
        if compute_location_gain(mismatch) > MIN_LOG_LIKELIHOOD_GAIN:
            log_likelihoods = np.array(
                [
                    np.log(compute_likelihood(total_distance + weight * mismatch) + LIKELIHOOD_OFFSET).sum()
                    for weight in WEIGHT_GRID
                ]
            )
            null_log_likelihood = np.log(compute_likelihood(total_distance) + LIKELIHOOD_OFFSET).sum()
            weight = _estimate_weight(
                log_likelihoods, null_log_likelihood, is_first=not any(previous.weight for previous in antecedents)
            )
        total_distance = total_distance + weight * mismatch
        antecedents.append(replace(antecedent, weight=weight))
    return tuple(antecedents)


def _estimate_weight(log_likelihoods: Floats, null_log_likelihood: float, is_first: bool) -> float:
    """Return the posterior geometric mean of the weight, or 0 if the antecedent does not improve the fit enough.

    The first antecedent need only not lower the likelihood much. A later one must raise it, since coordinates also
    determine the mine.
    """
    if log_likelihoods.max() - null_log_likelihood < (
        -MIN_LOG_LIKELIHOOD_GAIN if is_first else MIN_LOG_LIKELIHOOD_GAIN / 2
    ):
        return 0.0
    scores = log_likelihoods - (np.log(WEIGHT_GRID / PRIOR_WEIGHT) / PRIOR_LOG_STD) ** 2 / 2
    odds = np.exp(scores - scores.max())
    return float(np.exp(odds @ np.log(WEIGHT_GRID) / odds.sum()))


def _iter_candidate_antecedents(samples: Samples, groups: Ints, test_rows: Ints) -> Iterator[LocationAntecedent]:
    """Yield unweighted antecedents: coordinates first, as the most informative, then areas from largest to smallest."""
    for roles in COORDINATE_PAIRS:
        if not set(roles) <= set(samples.particulars):
            continue
        points = get_coordinates(samples, roles)
        pair_distances = compute_distances(points[test_rows], points, roles)
        pair_distances[(groups[test_rows, None] == groups) | (pair_distances == 0)] = np.nan
        nearest = np.fmin.reduce(pair_distances, axis=1)
        if np.isfinite(nearest).sum() >= MIN_LOCATED_SAMPLES:
            median_distance = float(np.nanmedian(pair_distances))
            max_distance = max(
                MAX_DISTANCE_FACTOR * float(np.nanquantile(nearest, NEIGHBOUR_DISTANCE_QUANTILE)), median_distance / 2
            )
            yield CoordinateAntecedent(roles, 0.0, points, median_distance, max_distance)
    area_roles: list[str] = []
    for role in AREA_ROLES:
        names = normalize_area_names(samples, (role,)) if role in samples.particulars else np.array([""])
        if len(set(names.tolist()) - {""}) > 1 and (names != "").sum() >= MIN_LOCATED_SAMPLES:
            area_roles.append(role)
            yield AreaAntecedent(
                tuple(area_roles), 0.0, tuple(normalize_area_names(samples, tuple(area_roles)).tolist())
            )
