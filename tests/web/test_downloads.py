"""The PHREEQC export, the second opinion and the chapter's file name in the app."""

import re
from urllib.parse import unquote

from apps import DEMO_PATH, find_link, has_message

import minewater as mw


def list_solution_names(response):
    return re.findall(r"^SOLUTION \d+ (\S+)", response.text, re.MULTILINE)


def test_table_exports_the_rows_that_match_its_filter(client, ledger):
    page = client.load_page(f"{DEMO_PATH}table/ledger", source="Goaf water")
    response = client.get(find_link(page, "download=phreeqc"))
    assert list_solution_names(response) == ledger.ids[ledger.sources == "Goaf water"].tolist()
    assert has_message(client.load_page(f"{DEMO_PATH}table/ledger", q="absent", download="phreeqc"), "phreeqc.no_rows")


def test_identification_has_the_second_opinion_and_exports_its_sample(client):
    page = client.identify_sample(id="N1")
    assert has_message(page, "fisher.scores")
    assert has_message(page, "fisher.figure")
    assert list_solution_names(client.get(find_link(page, "download=phreeqc"))) == ["N1"]


def test_chapter_on_one_mine_is_named_after_it(client, app, run, tmp_path):
    frame = mw.simulated_samples("ledger").to_frame()
    frame.assign(mine=[("一矿", "二矿")[row % 2] for row in frame.index]).to_csv(tmp_path / "waters.csv", index=False)
    run("ledger", "import", app.data_directory / "field.mine", tmp_path / "waters.csv")
    response = client.get("/m/field/aquifers", params={"area": "二矿", "download": "html"})
    assert unquote(response.headers["Content-Disposition"]).endswith("field_二矿_Hydrochemistry.html")
    assert has_message(response, "describe.title_of_mine", mine="二矿")
