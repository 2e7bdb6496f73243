"""Properties of every page, in both languages."""

import re
from urllib.parse import urlencode

import pytest
from apps import (
    DEMO_PATH,
    PAGES,
    get_text,
    open_page,
)
from helpers import ROOT
from mines import make_ledger_rows, make_upload

from minewater.core.diagnostics import LANGUAGES, Translator, load_catalogue
from minewater.core.storage import Upload
from minewater.web.app import PAGE_ROUTES

PACKAGE = ROOT / "src" / "minewater"
COMMAND_LINE = re.compile(
    r"--[a-z]|(?<![\w-])-o\b|[`“]minewater [a-z]|`(identify|train|check|grade|mix|watch|evaluate|describe)\b"
)
# Modules whose messages no page shows, and messages that only a command-line option can trigger.
NON_WEB_MODULES = ("cli/", "jobs/inputs.py", "web/server.py", "report/views/study")
CLI_ONLY_CODES = {"demo.try", "error.too_large_for_loo"}
PHONE_WIDTH = 390
SCROLLING_ELEMENTS_SCRIPT = """elements => elements
    .filter(element => element.scrollWidth > element.clientWidth).map(element => element.innerText.slice(0, 40))"""
FIGURE_SCALES_SCRIPT = """images => Promise.all(images.map(async image => {
    await image.decode();
    return image.getBoundingClientRect().width / image.naturalWidth;
}))"""


def list_page_urls(client, mine):
    snapshot = client.app.open_project().read_snapshot()
    site = snapshot.analyses[snapshot.list_numbers("monitoring")[0]].cells["site"]
    client.submit_form(f"{DEMO_PATH}permits", "save", {"name": "Outfall", "analyte": "SO4", "high": "200"})
    batch = client.submit_form(f"{DEMO_PATH}identify/many", "ask", file=mine.monitoring).url.path
    draft = client.submit_form(f"{DEMO_PATH}import/ledger", "read", file=mine.ledger).url.path
    project_paths = [
        *PAGES,
        f"watch/site?{urlencode({'site': site})}",
        f"quality/{snapshot.list_numbers('quality')[0]}",
    ]
    return [
        "/mines",
        "/manual/verdicts",
        draft,
        batch,
        f"{batch}/1",
        client.identify_sample().url.path,
        *(DEMO_PATH + page for page in project_paths),
    ]


def test_page_list_covers_all_routes(client, demo_mine):
    paths = [url.removeprefix(client.app.path_prefix).partition("?")[0] for url in list_page_urls(client, demo_mine)]
    patterns = {route: re.sub("{.*?}", "[^/]+", route) for route in PAGE_ROUTES}
    uncovered_routes = [
        route for route, pattern in patterns.items() if not any(re.fullmatch(pattern, item) for item in paths)
    ]
    assert sorted(uncovered_routes) == ["/", "/m/{project}/compare", "/mines/backup"]


@pytest.mark.parametrize("lang", LANGUAGES)
def test_pages_fit_a_phone_and_mention_no_cli_option(page, client, demo_mine, lang):
    page.set_viewport_size({"width": PHONE_WIDTH, "height": 800})
    page.goto(f"mines?lang={lang}")
    overflow_widths = {}
    scrolling_tables = {}
    scales = []
    for url in list_page_urls(client, demo_mine):
        open_page(page, url)
        assert page.get_by_role("alert").count() == 0, url
        assert not COMMAND_LINE.search(page.text_content("body")), url
        scales += [(url, scale) for scale in page.locator("figure img").evaluate_all(FIGURE_SCALES_SCRIPT)]
        if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE_WIDTH:
            overflow_widths[url] = width
        if headers := page.locator(".table:not(.cell-grid), .manual").evaluate_all(SCROLLING_ELEMENTS_SCRIPT):
            scrolling_tables[url] = headers
    assert overflow_widths == {}
    assert scrolling_tables == {}
    assert len(scales) > 5
    assert [(url, scale) for url, scale in scales if scale < 0.9] == []


@pytest.mark.parametrize("kind", ["one source", "quality alone", "saved model", "all undone"])
def test_pages_render_for_an_incomplete_project(client, demo_mine, training, kind):
    project_path = "/m/thin/"
    if kind == "saved model":
        client.submit_form("/mines", "model", file=Upload("thin.json", training.model.to_json()))
    elif kind == "quality alone":
        client.create_project("thin", demo_mine.quality, "quality")
    else:
        client.create_project("thin", make_upload(make_ledger_rows(1)))
    if kind == "all undone":
        client.submit_form(f"{project_path}history", "undo", {"version": 1})
    pages = [client.load_page(project_path + page) for page in PAGES if page != "row/1"]
    assert [page.url for page in pages if page.status_code != 200] == []
    pages += [
        client.identify_sample(project_path=project_path),
        client.load_page(f"{project_path}watch/site", site="F"),
    ]
    assert [page.url for page in pages if COMMAND_LINE.search(get_text(page))] == []


@pytest.mark.parametrize("lang", LANGUAGES)
def test_web_messages_mention_no_cli_option(lang):
    class UnformattedTranslator(Translator):
        def parse(self, entry):
            return [(entry, None, None, None)]

    translator = UnformattedTranslator(lang, on_terminal=False, in_app=True)
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}
    names = [path.stem for path in PACKAGE.glob("core/catalogue/*.toml") if path.stem != "help"]
    codes = {f"{name}.{key}" for name in names for key in load_catalogue(name)} - CLI_ONLY_CODES
    option_codes = [code for code in codes if COMMAND_LINE.search(translator(code))]
    assert len(option_codes) > 5
    for code in option_codes:
        module_paths = [path for path, source in sources.items() if f'"{code}"' in source]
        assert module_paths and all(path.startswith(NON_WEB_MODULES) for path in module_paths), code
    # These functions of `jobs.inputs` parse no options, so they raise none of its messages.
    web_source = "".join(source for path, source in sources.items() if path.startswith("web/"))
    imported_names = set(", ".join(re.findall(r"jobs\.inputs import (.*)", web_source)).split(", "))
    assert imported_names == {"SourceFile", "load_response_actions", "load_watch_inputs", "parse_default_date"}
