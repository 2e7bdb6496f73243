"""Layout of HTML documents in a browser: on a phone, and on paper."""

import io
from unicodedata import normalize

import pdfplumber
import pytest
from apps import DEMO_PATH, open_page
from messages import format_message
from playwright.sync_api import expect

from minewater.core.diagnostics import LANGUAGES, Translator
from minewater.report.blocks import Table, make_number_cell
from minewater.report.html import render_html_document

PHONE_VIEWPORT = {"width": 390, "height": 800}
MEMO_ARGUMENTS = ("report", "monitoring.csv", "--model", "model.json", "--sample", "SIM-T10")
MEMO_ARGUMENTS += ("--circumstances", "下端头底板出水，伴有底鼓，水量一小时内增大十倍。")
OVERFLOW_SCRIPT = "elements => Math.max(...elements.map(element => element.scrollWidth - element.clientWidth))"
LABELS_SCRIPT = "cells => cells.map(cell => getComputedStyle(cell, '::before').content)"


def normalize_text(text):
    """Remove whitespace, and replace the Kangxi radicals that a PDF's font maps some Chinese characters to."""
    return "".join(normalize("NFKC", text).split())


@pytest.fixture
def blank_page(chromium):
    page = chromium.new_page()
    yield page
    page.close()


@pytest.mark.parametrize("lang", LANGUAGES)
def test_memo_fits_a_phone_and_its_first_page_fits_a4(blank_page, working_directory, run, lang):
    run(*MEMO_ARGUMENTS, "--lang", lang, "-o", "memo.html")
    blank_page.goto((working_directory / "memo.html").as_uri())
    last_similar_sample = blank_page.locator(".first-page tbody tr").nth(2).locator("td").first.inner_text()
    with pdfplumber.open(io.BytesIO(blank_page.pdf(prefer_css_page_size=True))) as pdf:
        first_page, second_page, *_ = (normalize_text(page.extract_text()) for page in pdf.pages)
    assert last_similar_sample in first_page
    assert "Piper" in first_page
    total = normalize_text(format_message("reason.total", lang=lang))
    assert (total in first_page, total in second_page) == (False, True)

    blank_page.set_viewport_size(PHONE_VIEWPORT)
    blank_page.reload()
    assert blank_page.locator("html, .table, .picture").evaluate_all(OVERFLOW_SCRIPT) == 0
    # At its natural size, the smallest text of the Piper diagram is 7 pt.
    assert blank_page.locator("figure img").first.evaluate("image => image.width / image.naturalWidth") > 0.95


@pytest.mark.parametrize(
    ("header", "row", "has_cards"),
    [
        pytest.param(["Ion", "mg/L"], ["Ca", make_number_cell(93)], False, id="narrow"),
        pytest.param(["Site", "Remark"], ["A", "x" * 200], False, id="long-word"),
        pytest.param([f"Ion {index}" for index in range(12)], [make_number_cell(123.4, 4)] * 12, True, id="numbers"),
        pytest.param(["水样", '"备注"', "<b>", "结论"], ["己十五采区回风巷"] * 4, True, id="chinese"),
    ],
)
def test_only_a_wide_table_becomes_labelled_cards(blank_page, header, row, has_cards):
    blank_page.set_content(render_html_document("Title", [Table(header, [row])], Translator()).decode())
    cells = blank_page.locator("td")
    assert set(cells.evaluate_all(LABELS_SCRIPT)) == {"none"}
    blank_page.set_viewport_size(PHONE_VIEWPORT)
    assert blank_page.locator("html, .table").evaluate_all(OVERFLOW_SCRIPT) == 0
    labels = [label[1:-1].replace("\\", "") for label in cells.evaluate_all(LABELS_SCRIPT) if label != "none"]
    assert labels == (header if has_cards else [])


def test_ledger_table_becomes_cards_on_a_phone_and_reverts_in_a_wide_window(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_page(page, f"{DEMO_PATH}table/ledger")
    assert page.locator("html, .table").evaluate_all(OVERFLOW_SCRIPT) == 0
    expect(page.locator('td[data-label^="SO4"]').first).to_be_visible()
    page.set_viewport_size({"width": 1200, "height": 800})
    expect(page.locator("table.cards")).to_have_count(0)
