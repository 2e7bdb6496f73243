"""Renaming sources, sites, samples and mines, or reordering rows, must not change any number."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from helpers import IONS, format_csv, make_spatial_ledger, read_csv_text

from minewater import SourceClassifier
from minewater.core.arrays import STRING_DTYPE
from minewater.identification.classification import classify_samples
from minewater.identification.explanation.sample_explanation import explain_sample
from minewater.identification.model import train_model
from minewater.identification.training import fit_rules
from minewater.identification.validation.cross_validation import Plan
from minewater.identification.validation.holdout import split_site_folds
from minewater.jobs.evaluate import evaluate
from minewater.jobs.identify import open_ledger

ALPHABET = list("abxyz水岩层井αжΩ")


def rename_and_shuffle(samples, seed):
    """Return `samples` with random names in a random row order, and the new name of each source."""
    rng = np.random.default_rng(seed)

    def rename_labels(texts):
        old_names = dict.fromkeys(texts.tolist())
        names = {name: name and f"{''.join(rng.choice(ALPHABET, 6))}{index}" for index, name in enumerate(old_names)}
        return np.array([names[text] for text in texts.tolist()], STRING_DTYPE), names

    sources, source_names = rename_labels(samples.sources)
    renamed = replace(
        samples,
        sources=sources,
        sites=rename_labels(samples.sites)[0],
        ids=rename_labels(samples.ids)[0],
        particulars={role: rename_labels(texts)[0] for role, texts in samples.particulars.items()},
    )
    return renamed[rng.permutation(len(samples))], source_names


def list_numbers(value):
    """Return every number in a nested `value`, in order, as text that is equal only for identical values."""
    if is_dataclass(value):
        return list_numbers([getattr(value, field.name) for field in fields(value)])
    if isinstance(value, np.ndarray):
        return list_numbers(value.tolist())
    if isinstance(value, dict):
        return list_numbers(list(value.values()))
    if isinstance(value, list | tuple):
        return [number for item in value for number in list_numbers(item)]
    return [repr(value)] if isinstance(value, int | float | np.number) else []


@pytest.fixture(scope="module")
def samples():
    """A simulated ledger with overlapping sources, informative mines, a tracer, and sites that span sources."""
    ledger = make_spatial_ledger(samples_per_source=14)
    return replace(ledger, sites=np.array([f"P{row % 31}" for row in range(len(ledger))], STRING_DTYPE))


def classify_ledger_rows(samples, hazardous):
    ledger = open_ledger(samples, hazardous=[hazardous])
    model = train_model(ledger)
    verdicts = classify_samples(model, ledger.samples)
    explanations = [explain_sample(verdicts, row) for row in (0, 20, 40)]
    hazards = [verdicts[row].hazards for row in range(len(verdicts))]
    numbers = [model, verdicts.inference.beliefs, verdicts.causes, verdicts.abstention.novelty, hazards, explanations]
    return model.sources, list_numbers(numbers)


@pytest.mark.parametrize("seed", range(2))
def test_model_verdicts_and_explanations_are_independent_of_names(samples, seed):
    renamed, names = rename_and_shuffle(samples, seed)
    sources, expected = classify_ledger_rows(samples, "Deep")
    assert classify_ledger_rows(renamed, names["Deep"]) == (tuple(map(names.get, sources)), expected)


def test_paper_method_is_independent_of_names(samples):
    expected, actual = (
        fit_rules(open_ledger(table), "paper") for table in (samples, rename_and_shuffle(samples, 0)[0])
    )
    assert list_numbers(actual) == list_numbers(expected)


@pytest.mark.parametrize(
    ("scheme", "methods"), [("site", ("default", "knn")), ("split", ("fisher", "xgboost")), ("time", ("bpnn",))]
)
def test_evaluation_is_independent_of_names(samples, scheme, methods):
    plan = Plan(scheme, repeats=1, methods=methods, jobs=1)
    expected, actual = (
        replace(evaluate(open_ledger(table, hazardous=[]), plan), ledger=None, notes=())
        for table in (samples, rename_and_shuffle(samples, 1)[0])
    )
    assert list_numbers(actual) == list_numbers(expected)


@pytest.mark.parametrize("seed", range(30))
def test_rows_with_equal_values_are_ordered_independently_of_names(seed):
    # Two ions are too few to mark equal rows as duplicates, so only their sources, sites and mines distinguish them.
    rng = np.random.default_rng(seed)
    rows = [[row, *(f"n{index}" for index in rng.integers(0, (3, 9, 2))), *rng.integers(1, 3, 2)] for row in range(30)]
    samples = read_csv_text(format_csv([["id", "source", "site", "mine", "Ca", "Cl"], *rows]))
    expected, actual = (
        [ledger.ions.mg, ledger.classes, ledger.sites, ledger.groups, split_site_folds(ledger.classes, ledger.groups)]
        for ledger in map(open_ledger, (samples, rename_and_shuffle(samples, seed)[0]))
    )
    assert len(expected[0]) == len(rows)
    assert list_numbers(actual) == list_numbers(expected)


def test_sources_are_ordered_by_median_salinity_and_classes_by_name(samples):
    assert open_ledger(samples).sources[-1] == "Roof"
    assert SourceClassifier().fit(samples, samples.sources).classes_.tolist() == ["Deep", "Roof", "Shallow"]


def test_tied_beliefs_give_the_same_prediction_under_any_names(monkeypatch):
    X = np.outer([1, 1.1, 5, 5.5], np.arange(10, 10 + len(IONS)))
    for labels in (["a", "a", "b", "b"], ["b", "b", "a", "a"]):
        classifier = SourceClassifier().fit(X, labels)
        inference_type = type(classifier.rules_.infer_beliefs(classifier.ledger_.samples))
        monkeypatch.setattr(inference_type, "probabilities", np.full((1, 2), 0.5))
        assert classifier.predict(X[:1]).tolist() == labels[:1]
