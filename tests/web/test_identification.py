"""Identification and grading through the web forms."""

import pytest
from apps import (
    DEMO_PATH,
    get_text,
    has_message,
    is_likeliest,
    translator,
)
from helpers import GOAF, INTERMEDIATE_LIMESTONE, SANDSTONE, make_site_series, mix_waters
from mines import make_upload

from minewater.core.storage import Upload
from minewater.project.identification_records import list_latest_records
from minewater.quality.standard import US_USE_STANDARDS, get_standard_title, resolve_level_choice


def test_rejected_form_preserves_input(client):
    page = client.identify_sample(Ca="9x")
    assert page.status_code == 422
    assert has_message(page, "mine.bad_value", feature="Ca", text="9x")
    assert 'value="156"' in page.text


@pytest.mark.parametrize(
    "pasted", ["P1\t58\t93\t31\t38\t156\t323", "id\tHCO3\tSO4\tCl\tMg\tCa\tNa+K\r\nP1\t323\t156\t38\t31\t93\t58"]
)
def test_pasted_rows_are_identified(client, pasted):
    page = client.submit_form(f"{DEMO_PATH}identify/many", "ask", {"pasted": pasted})
    assert "<dd>P1</dd>" in page.text
    assert is_likeliest(get_text(page), "Taiyuan limestone")


def test_point_in_form_input_is_a_decimal_separator(app, client):
    client.identify_sample(Ca="93,0", Mg="31.000")
    [record], _ = list_latest_records(app.open_project(), 1)
    assert list(map(float, record.request.cells.values())) == INTERMEDIATE_LIMESTONE


def test_hazard_indicators_are_read_from_the_form(client):
    page = get_text(client.identify_sample(odour="臭鸡蛋味", temperature="48"))
    temperature = translator("sign.above", analyte="temperature", qualifier="", value=48, unit="°C", level=30)
    assert (
        translator.join_clauses([temperature, translator("sign.described", analyte="odour", text="臭鸡蛋味")]) in page
    )


def test_entered_sample_is_compared_with_its_site_baseline(app, client):
    draft = client.submit_form(
        f"{DEMO_PATH}import/monitoring",
        "read",
        file=make_upload(make_site_series([SANDSTONE] * 8, "Heading 9"), "9.csv"),
    )
    client.submit_form(draft.url, "confirm")
    mixed_ions = mix_waters(GOAF, 0.4).round(1)
    for ions, site in ((mixed_ions, "Heading 9"), (SANDSTONE, "Heading 9"), (mixed_ions, "Elsewhere")):
        client.identify_sample(ions, site=site, date="2025-03-03")
    records, _ = list_latest_records(app.open_project(), 3)
    assert [record.summary.samples[0].alarm == "hazard" for record in reversed(records)] == [True, False, False]


def test_confirmed_sample_is_added_to_the_ledger_once(app, client):
    initial_count = len(app.open_project().read_snapshot().list_numbers("ledger"))
    record = client.identify_sample(GOAF, id="Face 7").url
    client.submit_form(record, "confirm:Goaf water")
    duplicate_page = client.submit_form(record, "confirm", {"source": "Goaf water"})
    assert has_message(duplicate_page, "mine.already_there")
    assert len(app.open_project().read_snapshot().list_numbers("ledger")) == initial_count + 1


def test_unrecognized_column_can_be_mapped(app, client, demo_mine):
    ledger_file = Upload("odd.csv", demo_mine.ledger.content.replace(b"source", b"Horizont"))
    draft = client.submit_form("/mines", "start", {"book": "ledger"}, ledger_file)
    assert has_message(draft, "error.no_source_column")
    correction = {"heading": "Horizont", "meaning": "source", "unit": ""}
    client.submit_form(client.submit_form(draft.url, "correct", correction).url, "confirm", correction)
    assert app.open_project("odd").read_snapshot().sources == app.open_project().read_snapshot().sources


def test_non_default_level_can_be_selected(client):
    title = resolve_level_choice("mee2020-63:III")[0].title["zh"]
    assert title not in get_text(client.load_page(f"{DEMO_PATH}quality", lang="zh"))
    client.submit_form(f"{DEMO_PATH}permits", "screen:mee2020-63:III")
    assert title in get_text(client.load_page(f"{DEMO_PATH}quality", lang="zh"))


@pytest.mark.parametrize("use", US_USE_STANDARDS)
def test_us_standards_are_disabled_by_default_in_chinese(client, use):
    def is_screened(lang):
        return get_standard_title(use)[lang] in get_text(client.load_page(f"{DEMO_PATH}quality", lang=lang))

    assert [is_screened("en"), is_screened("zh")] == [True, False]
    client.submit_form(f"{DEMO_PATH}permits", f"screen:{use}")
    assert is_screened("zh")
