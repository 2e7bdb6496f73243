"""Hold-out validation: grouped, random and temporal splits of a ledger, and the Wilson interval of an accuracy."""

from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Ints, Mask
from minewater.core.schema import stored_record
from minewater.identification.canonical_order import hash_integers
from minewater.identification.ledger import Ledger
from minewater.identification.training import fit_rules

FOLD_COUNT = 5
TEST_FRACTION = 0.3
MIN_DATED_ROWS = 10
Z_95 = 1.96
MIN_ACCURACY_DROP = 0.05


def split_site_folds(classes: Ints, groups: Ints, rng: np.random.Generator | None = None) -> list[Mask]:
    """Return the test mask of each fold of a stratified group k-fold split.

    It uses rendezvous hashing with bounded loads: each group takes the first fold, in an order hashed from its code,
    that has the capacity for its classes. Adding or removing a group therefore moves only a few others, and the folds'
    group counts for a class differ by at most 1 unless groups span classes. `rng` draws a different split.
    """
    # Not StratifiedGroupKFold: one more row changes all its folds, and importing it slows `identify --ledger`.
    codes, group_indices = np.unique(groups, return_inverse=True)
    has_class = np.zeros((len(codes), classes.max() + 1), dtype=bool)
    has_class[group_indices, classes] = True
    salt = 0 if rng is None else int(rng.integers(1, 2**20)) << 40
    hashes = hash_integers(salt + codes[:, None] * (FOLD_COUNT + 1) + np.arange(FOLD_COUNT + 1))
    preferences = np.argsort(hashes[:, 1:], axis=1)
    base_loads, remainders = np.divmod(has_class.sum(0), FOLD_COUNT)
    loads = np.zeros((FOLD_COUNT, has_class.shape[1]), dtype=np.int64)
    group_folds = np.full(len(codes), -1)
    # Groups that span several classes are the hardest to fit, so they are assigned first.
    for group in np.lexsort((hashes[:, 0], -has_class.sum(1))):
        capacities = base_loads + ((loads > base_loads).sum(0) < remainders)
        overloads = (loads + 1 - capacities).clip(0)[:, has_class[group]].sum(1)
        if len(codes) <= FOLD_COUNT:  # leave one group out
            overloads = loads.sum(1)
        fold = preferences[group, overloads[preferences[group]].argmin()]
        group_folds[group] = fold
        loads[fold] += has_class[group]
    if len(codes) > 1 and (group_folds == group_folds[0]).all():  # possible if every class has only one group
        group_folds[0] = FOLD_COUNT
    return [group_folds[group_indices] == fold for fold in np.unique(group_folds)]


def split_randomly(classes: Ints, rng: np.random.Generator) -> Mask:
    """Return the test mask of the paper's split: 30% of each source's samples, regardless of site."""
    # Not StratifiedShuffleSplit, which rejects a class with one sample.
    test_mask = np.zeros(len(classes), dtype=bool)
    for source in np.unique(classes):
        source_rows = np.flatnonzero(classes == source)
        test_mask[rng.permutation(source_rows)[: round(TEST_FRACTION * len(source_rows))]] = True
    return test_mask


def split_by_date(ledger: Ledger) -> tuple[Mask, Mask] | None:
    """Return masks of the earliest 70% and latest 30% of the dated rows, or None if there are too few dates.

    An undated row could be later than the test rows, so it is in neither mask.
    """
    dates = ledger.samples.dates.astype("datetime64[D]")
    sorted_dates = np.sort(dates[~np.isnat(dates)])
    if len(sorted_dates) < MIN_DATED_ROWS or sorted_dates[0] == sorted_dates[-1]:
        return None
    second_day = sorted_dates[sorted_dates > sorted_dates[0]][0]
    first_test_day = max(sorted_dates[round((1 - TEST_FRACTION) * len(sorted_dates))], second_day)
    return dates < first_test_day, dates >= first_test_day


def compute_wilson_interval(proportion: float, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a `proportion` observed in `count` trials."""
    correction = Z_95**2 / count
    center = (proportion + correction / 2) / (1 + correction)
    half_width = np.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4) / (1 + correction)
    return float(max(center - half_width, 0)), float(min(center + half_width, 1))


@stored_record()
@dataclass(frozen=True)
class TemporalValidation:
    """The accuracy on the `count` samples dated `since` or later, of rules fitted to the earlier samples.

    It detects drift: a mine's waters and sampling locations change as it deepens.
    """

    accuracy: float
    count: int
    since: str

    def __post_init__(self) -> None:
        if self.count < 1 or not 0 <= self.accuracy <= 1:
            raise ValueError(f"count must be >= 1 and accuracy in [0, 1], got {self.count} and {self.accuracy}")

    def is_significantly_below(self, accuracy: float) -> bool:
        """Return whether `accuracy` exceeds this one by at least `MIN_ACCURACY_DROP` and is above
        its Wilson interval.
        """
        _, upper_bound = compute_wilson_interval(self.accuracy, self.count)
        return upper_bound < accuracy and self.accuracy <= accuracy - MIN_ACCURACY_DROP


def run_temporal_validation(ledger: Ledger, method: str, seed: int | None) -> TemporalValidation | None:
    """Return the temporal hold-out accuracy without locations, or None if `ledger` has too few dates."""
    if (split := split_by_date(ledger)) is None:
        return None
    train_mask, test_mask = split
    rules = fit_rules(ledger.without_place()[train_mask], method, seed)
    test_samples = ledger.samples[test_mask]
    predicted = np.array(rules.sources)[rules.infer_beliefs(test_samples).combined.argmax(1)]
    return TemporalValidation(
        float(np.mean(predicted == test_samples.sources)),
        len(test_samples),
        str(test_samples.dates.min().astype("datetime64[D]")),
    )
