"""The score network is stored in the mine file, and estimates new samples on every interface."""

import json
from contextlib import closing

import pytest
from apps import DEMO_PATH, AppClient, get_text, has_message
from messages import list_codes

import minewater as mw
from minewater.jobs.score import train_scores
from minewater.network.training import NetworkSettings
from minewater.project import config_edits, edits
from minewater.project.config import ScoreConfig
from minewater.project.store import ProjectFile
from minewater.web import context

INPUTS = ("TDS", "SO4", "Fe")
PANEL = {"cell:id": "Daily 1", "cell:TDS": "820", "cell:SO4": "380", "cell:Fe": "0.2"}
SCORE_PATH = f"{DEMO_PATH}score"


@pytest.fixture(scope="module")
def score_model(demo_project_path):
    samples = ProjectFile(demo_project_path).read_snapshot().get_samples("quality")
    return train_scores(samples, "", INPUTS, NetworkSettings("bp")).model


@pytest.fixture
def scored_project(app, score_model):
    project = app.open_project()
    project.apply_change(
        lambda snapshot: config_edits.attach_score_model(snapshot, ScoreConfig("", INPUTS), score_model)
    )
    return project


def test_short_panel_has_the_same_estimate_on_its_page_in_python_and_on_the_command_line(client, scored_project, run):
    page = client.submit_form(SCORE_PATH, "add", PANEL)
    expected = mw.score(scored_project.path).to_frame().iloc[-1]
    assert expected["sample"] == "Daily 1"
    assert has_message(page, "score.sample_estimate", score=f"{expected['estimated_score']:.2f}")
    assert has_message(page, "score.class_unchanged", name="V")  # GB/T 14848: SO4 above 350 mg/L
    assert expected["estimated_score"] <= 2  # the top of class V's band
    table = scored_project.path.with_name("today.csv")
    table.write_text("sample,TDS,SO4,Fe\nDaily 1,820,380,0.2\n")
    output = run("score", "predict", table, "--model", scored_project.path, "--format", "json").out
    assert json.loads(output)["samples"][0]["estimated_score"] == pytest.approx(expected["estimated_score"])


def test_new_sample_is_on_the_first_page_of_estimates(client, scored_project, monkeypatch):
    monkeypatch.setattr(context, "PAGE_SIZE", 10)
    client.submit_form(SCORE_PATH, "add", PANEL)
    assert "Daily 1" in get_text(client.load_page(SCORE_PATH))
    assert "SIM-Q01" in get_text(client.load_page(SCORE_PATH, page=999))


@pytest.mark.parametrize(("text", "code"), [("38o", "mine.bad_value"), ("", "score.missing")], ids=["typo", "blank"])
def test_invalid_panel_is_rejected_and_kept_in_the_form(client, scored_project, text, code):
    version = scored_project.read_snapshot().version
    page = client.post_form(SCORE_PATH, "add", PANEL | {"cell:SO4": text})
    assert has_message(page, code)
    assert 'value="820"' in page.text
    assert scored_project.read_snapshot().version == version


def test_model_is_outdated_by_a_changed_training_sample_but_not_by_a_short_panel(client, scored_project):
    sample_url = client.submit_form(SCORE_PATH, "add", PANEL).url
    assert not has_message(client.load_page(SCORE_PATH), "score.outdated")
    number = scored_project.read_snapshot().list_numbers("quality")[0]
    scored_project.apply_change(lambda snapshot: edits.exclude_analyses(snapshot, [number], "leaked"))
    assert has_message(client.load_page(SCORE_PATH), "score.outdated")
    assert has_message(client.load_page(sample_url), "score.outdated")
    assert "score.outdated" in list_codes(mw.score(scored_project.path).notes)
    scored_project.undo_change()
    assert "score.outdated" not in list_codes(mw.score(scored_project.path).notes)


def test_training_is_one_change_that_survives_a_restart_and_can_be_undone(client, start_app):
    version = client.app.open_project().read_snapshot().version
    assert has_message(client.submit_form(SCORE_PATH, "learn", {"input": list(INPUTS)}), "score.new_sample")
    app = start_app()
    with closing(AppClient(app)) as restarted:
        assert has_message(restarted.get(SCORE_PATH), "score.new_sample")
        assert restarted.get(SCORE_PATH, params={"download": "model"}).json()["model"]["inputs"] == list(INPUTS)
        project = app.open_project()
        assert project.read_snapshot().version == version + 1
        project.undo_change()
        assert not has_message(restarted.load_page(SCORE_PATH), "score.new_sample")
    with pytest.raises(mw.InputError) as error:
        mw.score(project.path)
    assert error.value.finding.code == "score.no_model"


def test_undo_on_the_new_samples_page_returns_to_the_form(client, scored_project):
    url = client.post_form(SCORE_PATH, "add", PANEL).url
    page = client.post_form(url, "undo", {"version": scored_project.read_snapshot().version})
    assert has_message(page, "change.undone")
    assert has_message(page, "score.new_sample")
