"""Common user errors in a real browser. None may cause a wrong result or data loss."""

import pytest
from apps import (
    DEMO_PATH,
    build_sample_fields,
    click_and_wait,
    click_button,
    download_file,
    fill_fields,
    find_button,
    is_likeliest,
    open_page,
    select_file,
    translator,
    wait_for_results,
)
from helpers import GOAF, INTERMEDIATE_LIMESTONE, IONS, SANDSTONE, format_csv
from mines import make_ledger_rows, make_upload
from playwright.sync_api import expect

from minewater.core.storage import Upload
from minewater.identification.model import load_model
from minewater.project.identification_records import list_latest_records


def identify_sample(page, ions, name):
    open_page(page, f"{DEMO_PATH}identify")
    fill_fields(page, build_sample_fields(ions, id=name))
    click_button(page, "app.do_identify")


def find_hazard_checkbox(page, source):
    return page.get_by_role("checkbox", name=translator("word.hazardous", source=source))


def import_file(page, project_path, dataset, file):
    open_page(page, f"{project_path}import/{dataset}")
    select_file(page, file)
    click_button(page, "app.read")
    click_button(page, "app.import_into", book=translator(f"mine.{dataset}"))


def add_permit(page, project_path):
    open_page(page, f"{project_path}permits")
    fill_fields(page, {"name": "Outfall", "analyte": "Fe", "high": "6"})
    click_button(page, "app.save_permit")


def build_monthly_rows(high=()):
    dates = [f"{2023 + month // 12}-{month % 12 + 1:02}-15" for month in range(24)]
    rows = [{"id": f"M{date}", "site": "Outfall", "date": date, "Fe": 5, "SO4": 900} for date in dates]
    for month in high:
        rows[month] |= {"Fe": 7, "SO4": 100}  # less sulfate, so that only the permit puts these first
    return rows


def test_rejected_sample_shows_no_previous_result(app, page):
    identify_sample(page, GOAF, "First")
    first_url = page.url
    identify_sample(page, ["2l8", *SANDSTONE[1:]], "Rejected-2")
    expect(page.get_by_role("alert")).to_contain_text("2l8")
    expect(page.locator("#result")).to_have_count(0)
    open_page(page, f"{DEMO_PATH}sources")
    click_and_wait(page, find_hazard_checkbox(page, "Taiyuan limestone"))
    open_page(page, f"{DEMO_PATH}identify")
    expect(page.locator("#result")).to_have_count(0)
    open_page(page, first_url)
    for text in (page.inner_text("main"), download_file(page, "HTML").decode()):
        assert (is_likeliest(text, "Goaf water"), "First" in text, "Rejected-2" in text) == (True, True, False)
    assert list_latest_records(app.open_project(), 5)[1] == 1


def test_each_tab_downloads_its_own_memo(page):
    other_page = page.context.new_page()
    identify_sample(page, GOAF, "Face 7")
    identify_sample(other_page, INTERMEDIATE_LIMESTONE, "Face 8")
    memos = [download_file(tab, "HTML").decode() for tab in (page, other_page)]
    assert [("Face 7" in memo, "Face 8" in memo) for memo in memos] == [(True, False), (False, True)]


def test_batch_input_is_independent_of_a_previous_form(page):
    identify_sample(page, INTERMEDIATE_LIMESTONE, "Typed")
    open_page(page, f"{DEMO_PATH}identify")
    expect(page.locator("textarea, input[type=file]")).to_have_count(0)
    click_and_wait(page, page.get_by_role("link", name=translator("app.many")))
    expect(page.locator('[name^="cell:"]')).to_have_count(0)
    fill_fields(page, {"pasted": "\t".join(map(str, GOAF))})
    click_button(page, "app.do_identify")
    assert is_likeliest(page.inner_text("#result"), "Goaf water")
    open_page(page, f"{DEMO_PATH}identify/many")
    select_file(page, Upload("new.csv", format_csv([["id", *IONS], ["Filed", *SANDSTONE]]).encode()))
    click_button(page, "app.do_identify")
    assert is_likeliest(page.inner_text("#result"), translator("demo.sandstone"))


def test_paste_file_and_permit_are_all_stored(page, client):
    project_path = client.create_project("west", make_upload(make_ledger_rows()))
    report = make_upload([{"id": "Filed", "Fe": 9, "SO4": 100}], "report.csv")
    open_page(page, f"{project_path}import/quality")
    fill_fields(page, {"pasted": "id\tFe\tSO4\nPasted\t0.1\t300"})
    select_file(page, report)
    click_button(page, "app.read")
    expect(page.get_by_role("alert")).to_have_text(translator("app.file_and_paste"))
    click_button(page, "app.read")
    click_button(page, "app.import_into", book=translator("mine.quality"))
    import_file(page, project_path, "quality", report)
    add_permit(page, project_path)
    for name in ("Pasted", "Filed"):
        expect(page.locator("#samples").get_by_role("link", name=name)).to_be_visible()
    expect(page.locator("#breaches")).to_contain_text("Filed")


def test_hazard_checkbox_is_saved_immediately(page):
    open_page(page, f"{DEMO_PATH}sources")
    click_and_wait(page, find_hazard_checkbox(page, "Taiyuan limestone"))
    identify_sample(page, INTERMEDIATE_LIMESTONE, "Face 7")
    expect(page.locator("#result")).to_contain_text(translator("word.hazardous", source="Taiyuan limestone"))
    open_page(page, f"{DEMO_PATH}model")
    model = load_model(Upload("model.json", download_file(page, translator("app.save_model"))))
    assert "Taiyuan limestone" in model.hazardous


def test_reimport_with_a_new_row_preserves_the_config(app, page, client):
    rows = make_ledger_rows(19)
    project_path = client.create_project("west", make_upload(rows[:-1]))
    open_page(page, f"{project_path}sources")
    for label in ("Deep", "Roof"):
        page.get_by_role("checkbox", name=label, exact=True).check()
    fill_fields(page, {"name": "Rock"})
    click_button(page, "app.merge")
    click_and_wait(page, find_hazard_checkbox(page, "Rock"))
    open_page(page, f"{project_path}expert")
    page.locator("[name=feature]").first.select_option("SO4")
    page.locator("[name=source]").select_option("Goaf")
    fill_fields(page, {"above": "512"})
    click_button(page, "app.add_rule")

    import_file(page, project_path, "ledger", make_upload(rows))
    assert len(app.open_project("west").read_snapshot().analyses) == 19
    open_page(page, f"{project_path}sources")
    expect(find_hazard_checkbox(page, "Rock")).to_be_checked()
    expect(find_hazard_checkbox(page, "Deep")).to_have_count(0)
    open_page(page, f"{project_path}expert")
    expect(page.locator("#rules")).to_contain_text("512")


def test_stale_tab_changes_only_the_clicked_flag_in_its_own_project(app, page, client):
    open_page(page, f"{DEMO_PATH}sources")
    project_path = client.create_project("west", make_upload(make_ledger_rows()))
    client.submit_form(f"{project_path}sources", "mark:Deep")
    client.submit_form(f"{DEMO_PATH}sources", "mark:Taiyuan limestone")
    client.get(project_path)
    west_revision = app.open_project("west").read_snapshot().revision
    click_and_wait(page, find_hazard_checkbox(page, "Goaf water"))
    assert app.open_project("west").read_snapshot().revision == west_revision
    assert app.open_project().read_snapshot().hazard_flags.sources == ("Ordovician limestone", "Taiyuan limestone")


def test_invalid_file_demo_and_unconfirmed_deletion_lose_no_data(app, page):
    initial_revision = app.open_project().read_snapshot().revision
    invalid_files = {"letter.csv": b"x,y\n1,2\n", "other.csv": make_upload(make_ledger_rows()).content}
    for name, content in invalid_files.items():
        open_page(page, f"{DEMO_PATH}import/ledger")
        select_file(page, Upload(name, content))
        click_button(page, "app.read")
        click_and_wait(page, page.get_by_role("link", name=translator("app.cancel_and_return")))
    open_page(page, "/mines")
    click_button(page, "app.demo")
    open_page(page, f"{DEMO_PATH}file")
    page.get_by_text(translator("app.delete_mine"), exact=True).click()
    click_button(page, "app.delete_permanently")
    expect(page.get_by_role("alert")).to_have_text(translator("app.name_to_delete", name="demo"))
    assert app.list_projects() == sorted(["demo", translator("app.demo_name")])
    assert app.open_project().read_snapshot().revision == initial_revision


def test_all_invalid_rows_are_listed(page, client, run, tmp_path):
    rows = make_ledger_rows(150)
    invalid_rows = rows[:120]
    for row in invalid_rows:
        row["Cl"] += 2000
    project_path = client.create_project("raw", make_upload(rows))
    open_page(page, project_path)
    click_and_wait(page, page.get_by_role("link", name=translator("correction.charge_balance")))
    flagged_links = page.locator("tbody tr:has(td[title]) a")
    displayed_ids = flagged_links.all_inner_texts()
    click_and_wait(page, page.get_by_role("link", name=translator("app.next"), exact=True))
    displayed_ids += flagged_links.all_inner_texts()
    assert {row["id"] for row in invalid_rows} <= set(displayed_ids)

    (tmp_path / "raw.csv").write_bytes(make_upload(rows).content)
    check_output = run("check", tmp_path / "raw.csv").out
    assert {row["id"] for row in invalid_rows} <= set(check_output.replace(",", " ").replace(".", " ").split())


def test_permit_exceedances_are_listed_first(page, client):
    rows = build_monthly_rows(high=(14, 22))
    breaching = {rows[14]["id"], rows[22]["id"]}
    add_permit(page, client.create_project("plant", make_upload(rows, "months.csv"), "quality"))
    breaches = page.inner_text("#breaches")
    assert {row["id"] for row in rows if row["id"] in breaches} == breaching
    listed_ids = page.locator("#samples tbody a").all_inner_texts()
    assert (set(listed_ids[:2]), len(listed_ids)) == (breaching, 24)


@pytest.mark.parametrize("unit_rows", [[], [["", "mg/L", "mg/L", "mg/L"]]], ids=["no unit", "a row of units"])
def test_unit_correction_converts_the_values(app, page, unit_rows):
    table = format_csv([["id", "Fe", "SO4", "Cl"], *unit_rows, ["Well 1", 1700, 100, 20], ["Well 2", 300, 120, 30]])
    open_page(page, f"{DEMO_PATH}import/quality")
    select_file(page, Upload("report.csv", table.encode()))
    click_button(page, "app.read")
    unit = page.get_by_label(f"{translator('word.unit')}: Fe")
    if not unit.is_visible():
        page.locator("summary").click()
    unit.select_option("µg/L")
    click_button(page, "app.read_again")
    expect(page.locator("#preview").get_by_role("cell", name="1.7", exact=True)).to_be_visible()
    click_button(page, "app.import_into", book=translator("mine.quality"))
    assert [
        item.cells["Fe"] for item in app.open_project().read_snapshot().analyses.values() if item.name == "Well 1"
    ] == ["1.7"]


def test_headerless_paste_is_previewed_and_can_be_corrected(page):
    open_page(page, f"{DEMO_PATH}identify/many")
    fill_fields(page, {"pasted": "\t".join(map(str, [*GOAF, 7.4]))})
    click_button(page, "app.do_identify")
    meanings = page.locator("[name=meaning]")
    assert [meaning.input_value() for meaning in meanings.all()] == [*IONS, "pH"]
    expect(page.locator("#preview")).to_contain_text("696")
    meanings.last.select_option("Fe")
    click_button(page, "app.do_identify")
    assert is_likeliest(page.inner_text("#result"), "Goaf water")
    preview = page.locator("#result table").last
    expect(preview).to_contain_text("Fe")
    expect(preview).not_to_contain_text("pH")


def test_double_click_submits_once_without_error(app, page):
    def send_twice(route):
        """Send each POST twice, and give the browser the second response."""
        if route.request.method == "POST":
            route.fetch(max_redirects=0)
        route.continue_()

    open_page(page, "/mines")
    page.route("**/*", send_twice)
    fill_fields(page, {"name": "west", "pasted": make_upload(make_ledger_rows(), encoding="utf-8").content.decode()})
    for control in (
        find_button(page, "app.read"),
        find_button(page, "app.import_into", book=translator("mine.ledger")),
    ):
        with page.expect_navigation():
            control.dblclick()
        wait_for_results(page)
        expect(page.get_by_role("alert")).to_have_count(0)
    assert app.list_projects() == ["demo", "west"]
    assert len(app.open_project("west").read_snapshot().analyses) == 12
