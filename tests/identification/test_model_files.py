import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import FIXTURES, GOAF, SANDSTONE, SEA_WATER, identify_sample

from minewater import InputError, read_samples
from minewater.core import storage
from minewater.core.storage import Upload
from minewater.identification import knowledge, model
from minewater.identification.model import load_model
from minewater.jobs.identify import identify_samples, wrap_loaded_model
from minewater.quality import scoring, standard

KNOWLEDGE_FILE = Upload("mine.toml", b'format = 1\nhazardous = ["Goaf"]\n[merge]\nGoaf = ["G1", "G2"]')
STANDARD_FILE = Upload("permit.toml", b'format = 1\nname = "Permit"\n[limits]\nSO4 = 250')


def load_json_fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def contains_subset(superset, subset):
    """Return whether every nested key of `subset` has the same value in `superset`."""
    if isinstance(subset, dict):
        return all(contains_subset(superset[key], value) for key, value in subset.items())
    return superset == subset


def test_reloaded_model_gives_identical_results(ledger, training):
    loaded = wrap_loaded_model(load_model(Upload("model.json", training.model.to_json())))
    before, after = identify_samples(ledger, training).verdicts, identify_samples(ledger, loaded).verdicts
    assert np.array_equal(before.inference.beliefs, after.inference.beliefs)
    assert [before[row] for row in range(len(ledger))] == [after[row] for row in range(len(ledger))]


@pytest.mark.parametrize(
    ("name", "row", "beliefs"),
    [
        ("source_model_format_1", 1, [0.1027747, 0.2867931, 0.0147775, 0.575795]),
        ("paper_model_format_1", 0, [0.001285, 0.998715]),
    ],
)
def test_format_1_model_preserves_fields_and_beliefs(demo_mine, name, row, beliefs):
    old = load_json_fixture(name)["model"]
    loaded = load_model(FIXTURES / f"{name}.json")
    new = json.loads(loaded.to_json())["model"]
    assert (new["marks"]["listed"] or []) == old.pop("hazardous")
    assert contains_subset(new, old)
    actual_beliefs = identify_samples(
        read_samples(demo_mine.inrush), wrap_loaded_model(loaded)
    ).verdicts.inference.beliefs[row]
    assert actual_beliefs == pytest.approx(beliefs, abs=1e-6)


def test_format_1_model_supports_current_classification():
    training = wrap_loaded_model(load_model(FIXTURES / "paper_model_format_1.json"))
    assert identify_sample(training, GOAF).hazards["Goaf water"].level == "indicated"
    assert identify_sample(training, SANDSTONE, H2S=8).candidates["Goaf water"] == "sign"
    assert identify_sample(training, SEA_WATER).source is None
    [range_warning] = identify_sample(training, [160, 260, 100, 60, 1000, 380]).cautions
    assert range_warning.values["high"] == pytest.approx(844.7)  # the range excludes the imputed value 1222


def test_format_2_model_preserves_fields():
    loaded = load_model(FIXTURES / "source_model_format_2.json")
    assert contains_subset(json.loads(loaded.to_json())["model"], load_json_fixture("source_model_format_2")["model"])


def test_format_3_model_preserves_fields():
    loaded = load_model(FIXTURES / "source_model_format_3.json")
    assert contains_subset(json.loads(loaded.to_json())["model"], load_json_fixture("source_model_format_3")["model"])


def test_format_3_migration_classifies_labels_without_hazard_list():
    stored = load_json_fixture("source_model_format_3")["model"]
    stored["rules"]["sources"] = ["LK", "gob_water", "Roof sandstone"]
    stored["marks"] = {"listed": None, "by_name": []}
    expected = {"listed": None, "by_name": ["gob_water"], "unclassified": ["LK"]}
    assert model.MODEL_FILE_KIND.migrate_document(stored, 3)["marks"] == expected


def test_format_4_model_round_trips_unchanged():
    path = FIXTURES / "source_model_format_4.json"
    assert load_model(path).to_json() == path.read_bytes()


def test_format_versions_are_independent_per_file_kind():
    kinds = (
        model.MODEL_FILE_KIND,
        scoring.SCORE_MODEL_FILE_KIND,
        knowledge.KNOWLEDGE_FILE_KIND,
        standard.STANDARD_FILE_KIND,
    )
    assert [kind.version for kind in kinds] == [4, 2, 1, 2]
    assert knowledge.read_knowledge(KNOWLEDGE_FILE).merge == {"Goaf": ("G1", "G2")}
    assert standard.read_standard(STANDARD_FILE)[0].limits["SO4"].high == 250


@pytest.mark.parametrize("content", [KNOWLEDGE_FILE.content, KNOWLEDGE_FILE.content.removeprefix(b"format = 1")])
def test_migrations_apply_to_knowledge_file(monkeypatch, content):
    migrating_kind = replace(knowledge.KNOWLEDGE_FILE_KIND, migrations=(lambda old: old | {"ignore": ["mixed"]},))
    monkeypatch.setattr(knowledge, "KNOWLEDGE_FILE_KIND", migrating_kind)
    assert knowledge.read_knowledge(Upload("mine.toml", content)).ignore == ("mixed",)


@pytest.mark.parametrize(
    ("corruption", "code", "values"),
    [
        (lambda text: text[: len(text) // 2], "error.model_damaged", {}),
        (lambda text: text.replace('"chain_weight": 0.4', '"chain_weight": 0.5'), "error.model_damaged", {}),
        (lambda text: "[]", "error.model_damaged", {}),
        (lambda text: json.dumps(json.loads(text) | {"format": 5}), "error.newer_format", {"found": "5"}),
        (
            lambda text: (FIXTURES / "score_model_format_1.json").read_text(encoding="utf-8"),
            "error.model_kind",
            {"found": scoring.SCORE_MODEL_FILE_KIND.name},
        ),
    ],
)
def test_corrupt_newer_or_wrong_kind_file_is_rejected(training, corruption, code, values):
    with pytest.raises(InputError) as error:
        load_model(Upload("model.json", corruption(training.model.to_json().decode()).encode()))
    assert error.value.finding.code == code
    assert values.items() <= error.value.finding.values.items()


def iter_numeric_paths(node, path=()):
    """Yield the JSON path of each float and numeric array in `node`, visiting only the first item of a list."""
    first = node
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, float) or (isinstance(node, list) and isinstance(first, int)):
        yield path
    elif isinstance(node, dict):
        for key, child in node.items():
            yield from iter_numeric_paths(child, (*path, key))
    elif isinstance(node, list) and node:
        yield from iter_numeric_paths(node[0], (*path, 0))


def replace_first_element(value, replacement):
    return [replace_first_element(value[0], replacement), *value[1:]] if isinstance(value, list) else replacement


CORRUPTIONS = {
    "NaN": lambda value: replace_first_element(value, float("nan")),
    "null": lambda value: replace_first_element(value, None),
    "infinite": lambda value: replace_first_element(value, float("inf")),
    "nested": lambda value: [value],
    "short": lambda value: value[:-1] if isinstance(value, list) else [],
}
# NaN or null is a valid value for these keys, and the last two arrays may have any length.
ALLOWED_CORRUPTIONS = {
    *((key, corruption) for key in ("ions", "rows", "points", "bounds") for corruption in ("NaN", "null")),
    *((key, "null") for key in ("log_offset", "mape", "above", "placed_accuracy")),
    ("fitness_curve", "short"),
    ("scales references", "short"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(
    "name", ["source_model_format_1", "source_model_format_2", "source_model_format_3", "score_model_format_1"]
)
def test_missing_or_misshapen_number_is_rejected_despite_valid_checksum(name, corruption):
    load = scoring.load_score_model if name.startswith("score") else load_model
    accepted = []
    for *parents, key in iter_numeric_paths(load_json_fixture(name)["model"]):
        corrupted = load_json_fixture(name)
        node = corrupted["model"]
        for parent_key in parents:
            node = node[parent_key]
        node[key] = CORRUPTIONS[corruption](node[key])
        corrupted["checksum"] = storage._compute_checksum(corrupted["model"])
        try:
            load(Upload("model.json", json.dumps(corrupted).encode()))
            accepted.append((f"scales {key}" if "scales" in parents else key, corruption))
        except InputError as error:
            assert error.finding.code == "error.model_damaged"
    assert set(accepted) <= ALLOWED_CORRUPTIONS
