"""The folds are balanced, and stable under small edits to the ledger."""

from dataclasses import replace

import numpy as np
import pytest

from minewater.identification.validation.holdout import FOLD_COUNT, split_site_folds
from minewater.jobs.identify import open_ledger


def get_fold_by_id(samples):
    ledger = open_ledger(samples)
    folds = np.argmax(split_site_folds(ledger.classes, ledger.groups), axis=0)
    return dict(zip(ledger.samples.ids.tolist(), folds.tolist(), strict=True))


@pytest.mark.parametrize("edit", ["remove", "correct"])
def test_edit_to_one_row_moves_few_other_rows(ledger, edit):
    samples = replace(ledger, sites=ledger.ids)  # the worst case: every edit adds or removes a site
    original = get_fold_by_id(samples)
    moved_counts = []
    for row in range(0, len(samples), 4):
        is_edited = np.arange(len(samples)) == row
        calcium = replace(samples.results["Ca"], values=samples.results["Ca"].values * (1 + 0.1 * is_edited))
        edited = (
            samples[~is_edited] if edit == "remove" else replace(samples, results={**samples.results, "Ca": calcium})
        )
        folds = get_fold_by_id(edited)
        moved_counts.append(sum(folds[name] != original[name] for name in samples.ids[~is_edited]))
    assert np.mean(moved_counts) < 3


@pytest.mark.parametrize("seed", range(20))
def test_each_source_is_spread_evenly_over_the_folds(seed):
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(4), rng.integers(2, 30, 4))
    folds = split_site_folds(classes, rng.permutation(2**16)[: len(classes)], rng)
    counts = np.array([np.bincount(classes[test_mask], minlength=4) for test_mask in folds])
    assert len(folds) == FOLD_COUNT
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("group_count", [2, 3, 5, 6])
def test_every_fold_has_training_rows_if_each_source_has_one_site(group_count):
    rng = np.random.default_rng(0)
    for _ in range(20):
        folds = split_site_folds(np.arange(group_count), np.arange(group_count), rng)
        assert len(folds) >= (2 if group_count > FOLD_COUNT else group_count)


def test_sites_that_all_prefer_one_fold_are_still_split():
    first_fold_mask = split_site_folds(np.arange(200), np.arange(200))[0]
    codes = np.flatnonzero(first_fold_mask)[:8]
    assert len(split_site_folds(np.arange(8), codes)) > 1
