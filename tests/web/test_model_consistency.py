"""The pages agree with the model, and a mine can be deleted by the name that they show."""

import shutil

import pytest
from apps import DEMO_PATH, has_message

from minewater.identification.validation.cross_validation import Plan
from minewater.project import config_edits, edits, label_edits
from minewater.project.training import ModelTrainer
from minewater.web.pages import model as model_pages


def test_table_says_that_the_model_omits_a_row_without_two_ions(client, app):
    assert not has_message(client.load_page(f"{DEMO_PATH}row/1"), "review.not_trained_on")
    app.open_project().apply_change(lambda snapshot: edits.clear_cells(snapshot, {1: ["Ca", "Mg"]}))
    page = client.load_page(f"{DEMO_PATH}table/ledger", show="incomplete")
    assert has_message(page, "review.not_trained_on")
    assert has_message(page, "remediation.incomplete")


@pytest.mark.parametrize("action", ["drop", "exclude"])
def test_expert_rule_without_samples_is_listed_as_inactive(client, app, action):
    project = app.open_project()
    snapshot = project.read_snapshot()
    source = snapshot.sources[0]
    conditions = [config_edits.RuleCondition("SO4", "500", "")]
    project.apply_change(lambda snapshot: config_edits.add_rule(snapshot, conditions, source, "80", "1", ""))
    assert not has_message(client.load_page(f"{DEMO_PATH}expert"), "review.rule_inactive")
    numbers = [n for n in snapshot.list_numbers("ledger") if snapshot.analyses[n].cells.get("source") == source]
    plans = {
        "drop": lambda snapshot: label_edits.drop_sources(snapshot, [source]),
        "exclude": lambda snapshot: edits.exclude_analyses(snapshot, numbers, "unreliable"),
    }
    project.apply_change(plans[action])
    assert has_message(client.load_page(f"{DEMO_PATH}expert"), "review.rule_inactive", sources=[source])


def test_comparison_quotes_and_explains_the_accuracy_of_the_model_page(client, app, monkeypatch):
    monkeypatch.setattr(model_pages, "Plan", lambda jobs: Plan(methods=["knn"], jobs=jobs))
    project = app.open_project()
    accuracy = ModelTrainer(project).get_model(project.read_snapshot()).model.calibration.accuracy
    for query in ({}, {"download": "html"}):
        page = client.load_page(f"{DEMO_PATH}compare", **query)
        assert has_message(page, "review.accuracy_difference", accuracy=accuracy)


@pytest.mark.parametrize(
    "name", ["一矿  东翼", "一矿\u3000东翼", "一矿\u00a0东翼\u200b"], ids=["double", "wide", "invisible"]
)
def test_mine_is_deleted_by_its_name_as_displayed(client, app, name):
    shutil.copy(app.open_project().path, app.open_project(name).path)
    assert has_message(client.submit_form(f"/m/{name}/file", "delete", {"name": "一矿"}), "app.name_to_delete")
    client.submit_form(f"/m/{name}/file", "delete", {"name": "一矿 东翼"})
    assert app.list_projects() == ["demo"]
