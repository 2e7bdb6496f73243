"""Background tasks: progress, cancellation and race conditions."""

import multiprocessing
import threading
from multiprocessing.context import SpawnProcess

import pytest
from apps import (
    DEMO_PATH,
    click_and_wait,
    click_button,
    find_button,
    find_link,
    get_text,
    has_message,
    is_likeliest,
    open_page,
    translator,
)
from endless import run_blocking_task
from playwright.sync_api import expect

from minewater.identification.validation.cross_validation import Plan
from minewater.project import label_edits
from minewater.project.directory import ProjectDirectory
from minewater.web import layout, state
from minewater.web.pages import model, score
from minewater.web.tasks import Task, TaskRegistry

SUBPROCESS_TASKS = {
    "comparison": (model, "evaluate", "model", "link", "app.run_compare"),
    "paper method": (state, "_train_in_worker", "model", "radio", "method.paper"),
    "score network": (score, "train_scores", "score", "button", "app.train_score"),
}


def list_subprocesses():
    """Return the app's subprocesses, excluding idle joblib workers from other tests."""
    return [process for process in multiprocessing.active_children() if isinstance(process, SpawnProcess)]


@pytest.fixture(autouse=True)
def kill_subprocesses():
    yield
    for process in list_subprocesses():
        process.kill()


@pytest.mark.parametrize("kind", SUBPROCESS_TASKS)
def test_subprocess_task_reports_progress_blocks_no_page_and_can_be_cancelled(page, client, monkeypatch, kind):
    module, function, path, role, code = SUBPROCESS_TASKS[kind]
    monkeypatch.setattr(module, function, run_blocking_task)
    open_page(page, DEMO_PATH + path)
    page.get_by_role(role, name=translator(code)).click()
    expect(page.locator("#result").get_by_role("status")).to_contain_text("3 / 70")
    [process] = list_subprocesses()

    for other_path in ("", "table/ledger", "row/1", "sources", "identify", "watch", "quality", "rules"):
        assert client.get(DEMO_PATH + other_path).status_code == 200
    assert "data-pending" not in client.load_page(f"{DEMO_PATH}quality").text
    if kind != "paper method":  # identification would wait for this model
        assert is_likeliest(get_text(client.identify_sample()), "Taiyuan limestone")

    click_and_wait(page, find_button(page.locator("#result"), "app.cancel"))
    expect(page.locator("#result")).to_contain_text(translator("app.cancelled"))
    process.join(30)
    assert process not in list_subprocesses()
    expect(find_button(page, "app.start_again")).to_be_visible()


def test_cancelled_task_can_be_restarted(page, client, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model, "evaluate", run_blocking_task)
        page.goto(f".{DEMO_PATH}compare")
        click_button(page, "app.cancel")
    monkeypatch.setattr(model, "Plan", lambda jobs: Plan(methods=["knn"], jobs=jobs))
    click_button(page, "app.start_again")
    expect(page.locator("#result")).to_contain_text(translator("method.knn"))
    assert has_message(client.get(find_link(client.load_page(page.url), "download=html")), "method.knn")


def test_awaited_training_of_an_outdated_snapshot_is_not_skipped(app, monkeypatch):
    """The task runs to completion before `submit_task` returns, which is the worst case of the race."""
    submit_task = TaskRegistry.submit_task

    def submit_and_wait(self, *arguments, **options):
        task = submit_task(self, *arguments, **options)
        task.exception(60)
        return task

    monkeypatch.setattr(TaskRegistry, "submit_task", submit_and_wait)
    app_state = state.AppState(ProjectDirectory(app.data_directory), app.keys)
    project = app_state.open_project("demo")
    outdated_snapshot = project.file.read_snapshot()
    project.file.apply_change(lambda snapshot: label_edits.merge_sources(snapshot, ["Goaf water"], "Old workings"))
    assert "Goaf water" in app_state.wait_for_model(project, outdated_snapshot).training.model.sources


def test_task_that_finishes_during_rendering_is_shown_on_the_next_poll(client, monkeypatch):
    release = threading.Event()
    tasks = []
    run_function = Task.run_function
    build_layout_context = layout.build_layout_context

    def run_after_release(task, function):
        tasks.append(task)
        release.wait(60)
        run_function(task, function)

    def build_after_task_finishes(*arguments):
        release.set()
        tasks[0].exception(60)
        return build_layout_context(*arguments)

    monkeypatch.setattr(Task, "run_function", run_after_release)
    monkeypatch.setattr(layout, "build_layout_context", build_after_task_finishes)
    page = client.get(f"{DEMO_PATH}quality")
    assert (page.status_code, "data-pending" in page.text) == (200, True)
    assert 'id="samples"' in client.poll_page(page).text
