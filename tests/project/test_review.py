"""The dataset table and the model agree on which rows and expert rules are in use."""

import random

import pytest
from mines import make_ledger_rows

from minewater.project import config_edits, edits, label_edits
from minewater.project.review import VALID, build_review
from minewater.project.training import build_ledger


def list_ids(snapshot, numbers):
    return sorted(snapshot.analyses[number].name for number in numbers)


def list_trained_ids(snapshot):
    return sorted(build_ledger(snapshot).samples.ids.tolist())


def add_rule(project, source):
    project.apply_plan(config_edits.add_rule, [config_edits.RuleCondition("SO4", "500", "")], source, "80", "1", "")


def list_rule_sources(project):
    return [list(rule.then) for rule in build_ledger(project.read_snapshot()).knowledge.rules]


def test_row_that_lacks_two_ions_has_an_issue_and_one_that_lacks_one_is_used(project):
    rows = make_ledger_rows(18)
    rows[0] |= {"Ca": "", "Mg": ""}
    rows[1] |= {"Ca": ""}
    project.import_rows(rows)
    review = build_review(project.read_snapshot(), "ledger")
    assert review.issues[1] == {"incomplete": ("Ca", "Mg")}
    assert review.omitted_numbers == {1}
    assert 1 not in review.filter_rows(category=VALID)


def test_ions_that_are_not_inputs_do_not_make_a_row_incomplete(project):
    rows = make_ledger_rows(18)
    rows[0] |= {"Ca": "", "Mg": ""}
    project.import_rows(rows, inputs=["Cl", "SO4", "HCO3"])
    assert build_review(project.read_snapshot(), "ledger").omitted_numbers == set()


@pytest.mark.parametrize("seed", range(6))
def test_table_marks_exactly_the_rows_that_training_omits(project, seed):
    rows = make_ledger_rows(24, seed)
    rows += [row | {"id": f"A{index}", "site": f"Other {index}"} for index, row in enumerate(rows[:6])]
    rows += [rows[6] | {"id": "conflict", "source": "Roof"}, rows[7] | {"id": "unlabelled", "source": ""}]
    rows[8] |= {"Cl": "", "SO4": ""}
    rows[9] |= {"Ca": -5}
    random.Random(seed).shuffle(rows)
    project.import_rows(rows)
    snapshot = project.read_snapshot()
    review = build_review(snapshot, "ledger")
    trained_ids = list_trained_ids(snapshot)
    assert list_ids(snapshot, review.active_numbers - review.omitted_numbers) == trained_ids
    assert review.omitted_numbers <= review.issues.keys()

    repeated_numbers = review.filter_rows(category="repeated")
    assert len(repeated_numbers) >= 6
    project.apply_plan(edits.exclude_analyses, repeated_numbers, "duplicate")
    assert list_trained_ids(project.read_snapshot()) == trained_ids


@pytest.mark.parametrize(
    "plan", [(label_edits.reset_label, "Roof"), (label_edits.merge_sources, ["Top"], "Roof")], ids=["reset", "rename"]
)
def test_expert_rule_follows_a_source_that_is_renamed_back(project, plan):
    project.import_rows(make_ledger_rows())
    project.apply_plan(label_edits.merge_sources, ["Roof"], "Top")
    add_rule(project, "Top")
    project.apply_plan(*plan)
    assert list_rule_sources(project) == [["Roof"]]


def test_expert_rule_stays_with_a_merged_source_that_loses_one_label(project):
    project.import_rows(make_ledger_rows())
    project.apply_plan(label_edits.merge_sources, ["Roof", "Deep"], "Rock")
    add_rule(project, "Rock")
    project.apply_plan(label_edits.reset_label, "Roof")
    assert list_rule_sources(project) == [["Rock"]]
