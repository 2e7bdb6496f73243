"""The quarterly report, charts, permits and Overview of a mine that has only quality results."""

import pytest
from apps import AppClient, AppServer, find_link, has_message

from minewater.core.storage import Upload

SERIES = [("排口1", "20,"), ("排口10", "80,"), ("2#监测井", ",100")]
TABLE = "site,date,SS,SO4\n" + "".join(
    f"{site},2024-{month:02}-10,{results}\n"
    for month in range(1, 7)
    for site, results in [*SERIES, ("1#监测井", f",{60 * month}")]
)
PROJECT_PATH = "/m/wells/"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    server = AppServer(tmp_path_factory.mktemp("mines"))
    with AppClient(server, is_authenticated=False) as client:
        client.get(server.login_url, follow_redirects=False)
        client.create_project("wells", Upload("water.csv", TABLE.encode()), "quality")
        fields = {
            "name": "Permit",
            "analyte": "SS",
            "high": "50",
            "outfall": "排口1",
            "other_outfalls": "排口10、排口2",
        }
        client.submit_form(f"{PROJECT_PATH}permits", "save", fields)
        yield client
    server.stop_server()


def test_overview_shows_worsening_wells(client):
    page = client.load_page(PROJECT_PATH)
    assert has_message(page, "course.at_site", site="1#监测井", analyte="SO4")
    assert not has_message(page, "course.at_site", site="2#监测井")
    assert has_message(page, "permit.missing_outfalls", sites=["排口2"])


def test_search_counts_only_the_named_outfall(client):
    assert has_message(client.load_page(f"{PROJECT_PATH}quality", q="排口1"), "permit.none_found", total=6)


def test_permit_form_keeps_its_outfalls(client):
    page = client.get(find_link(client.load_page(f"{PROJECT_PATH}permits"), "edit="))
    assert all(f'value="{site}" checked' in page.text for site in ("排口1", "排口10", "排口2"))


def test_report_of_a_chosen_period_with_a_stated_flow(client):
    page = client.load_page(f"{PROJECT_PATH}quarterly", period="2024年第一季度", outfall="排口1", flow="100")
    assert has_message(page, "quarterly.summary_fails", total=12, fails=3, sites=["排口10"])
    assert has_message(page, "quarterly.finding_load", point="排口1", items=["SS 4.37 t"])
    download = client.get(find_link(page, "download=html"))
    assert has_message(download, "quarterly.finding_load", point="排口1", items=["SS 4.37 t"])


@pytest.mark.parametrize(
    ("query", "code"),
    [({"period": "2024Q5"}, "period.invalid"), ({"standard": "permit.toml"}, "app.bad_request")],
    ids=str,
)
def test_invalid_choice_keeps_the_form(client, query, code):
    page = client.load_page(f"{PROJECT_PATH}quarterly", **query)
    assert has_message(page, code)
    assert 'name="period"' in page.text


def test_outfall_is_charted_without_a_ledger(client):
    page = client.load_page(f"{PROJECT_PATH}charts", site="排口10")
    assert "stroke-dasharray" in client.get(find_link(page, "/figure/")).text
