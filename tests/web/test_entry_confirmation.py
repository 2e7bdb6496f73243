"""An entry with a likely typing error is saved only after confirmation, and slow requests show progress."""

import re
import threading

from apps import (
    DEMO_PATH,
    build_sample_fields,
    click_and_wait,
    click_button,
    fill_fields,
    find_button,
    has_message,
    open_page,
)
from playwright.sync_api import expect

from minewater.web.pages import datasets


def get_version(app):
    return app.open_project().read_snapshot().version


def find_confirmation(page):
    return {"confirmed": re.search('name="confirmed" value="(\\w+)"', page.text)[1]}


def test_enter_key_does_not_confirm_a_warning_but_the_button_does(page, app):
    version = get_version(app)
    open_page(page, f"{DEMO_PATH}add/ledger")
    fill_fields(page, build_sample_fields(source="Goaf water", Ca=8196))
    for _ in range(2):
        with page.expect_navigation():
            page.locator('[name="cell:Ca"]').press("Enter")
        expect(find_button(page, "entry.save_anyway")).to_be_visible()
    assert get_version(app) == version
    click_button(page, "entry.save_anyway")
    assert get_version(app) == version + 1


def test_confirmation_does_not_cover_another_error(client, app):
    version = get_version(app)
    url = f"{DEMO_PATH}add/ledger"
    page = client.submit_form(url, "add", build_sample_fields(source="Gaof water"))
    assert has_message(page, "entry.misspelt_source", source="Gaof water")
    page = client.submit_form(url, "add", build_sample_fields(source="Goaf water", Ca=8196) | find_confirmation(page))
    assert has_message(page, "entry.extreme_value")
    assert get_version(app) == version


def test_edited_row_is_checked(client, app):
    fields = {"was:Ca": app.open_project().read_snapshot().analyses[1].cells["Ca"], "cell:Ca": "8196"}
    page = client.submit_form(f"{DEMO_PATH}row/1", "save", fields)
    assert has_message(page, "entry.unconfirmed")
    client.submit_form(f"{DEMO_PATH}row/1", "save", fields | find_confirmation(page))
    assert app.open_project().read_snapshot().analyses[1].cells["Ca"] == "8196"


def test_source_typed_on_a_result_page_is_checked(page, client, app):
    open_page(page, str(client.identify_sample().url))
    fill_fields(page, {"source": "Gaof water"})
    click_and_wait(page, page.locator("form.bulk button"))
    assert "Gaof water" not in app.open_project().read_snapshot().sources
    click_button(page, "entry.save_anyway")
    assert "Gaof water" in app.open_project().read_snapshot().sources


def test_slow_download_shows_progress_until_the_file_arrives(page, monkeypatch):
    can_finish = threading.Event()
    export_table = datasets._export_table
    monkeypatch.setattr(datasets, "_export_table", lambda *arguments: can_finish.wait(60) and export_table(*arguments))
    open_page(page, f"{DEMO_PATH}table/ledger?lang=zh")
    expect(page.locator("#activity")).to_be_hidden()
    with page.expect_download() as download:
        page.locator('a[href*="download=clean"]').click()
        expect(page.locator("#activity")).to_be_visible()
        can_finish.set()
    assert re.fullmatch("demo.*台账.*\\.xlsx", download.value.suggested_filename)
    assert download.value.path().read_bytes().startswith(b"PK")
    expect(page.locator("#activity")).to_be_hidden()


def test_slow_submission_shows_progress(page):
    open_page(page, f"{DEMO_PATH}add/ledger")
    page.evaluate("document.addEventListener('submit', (event) => event.preventDefault())")  # the response never comes
    page.locator("form.card button").click()
    expect(page.locator("#activity")).to_be_visible()
