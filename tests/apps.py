"""A test server with its own data directory, an HTTP client, and Playwright helpers."""

import html
import re
import socket
import threading

import httpx
import uvicorn
from helpers import INTERMEDIATE_LIMESTONE, IONS
from messages import contains_message
from playwright.sync_api import expect

from minewater.core.diagnostics import Translator
from minewater.project.directory import ProjectDirectory
from minewater.project.store import ProjectFile
from minewater.web.app import create_app
from minewater.web.security import AccessKeys

translator = Translator(on_terminal=False, in_app=True)
DEMO_PATH = "/m/demo/"
# Paths in a project. A record's pages are omitted, because their URLs depend on the record.
PAGES = [
    *(f"{kind}/{dataset}" for kind in ("table", "import", "add") for dataset in ("ledger", "monitoring", "quality")),
    *("", "row/1", "sources", "model", "history", "file", "identify", "identify/many", "answers", "watch"),
    *("aquifers", "rules", "expert", "quality", "quarterly", "charts", "permits", "score"),
    *("reuse", "reuse/streams", "reuse/demands", "reuse/treatments", "reuse/ratio"),
]


class AppServer:
    def __init__(self, data_directory):
        self.data_directory = data_directory
        self.keys = AccessKeys()
        listener = socket.create_server(("127.0.0.1", 0))
        self.base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.login_url = f"{self.base_url}/?key={self.keys.printed_key}"
        config = uvicorn.Config(create_app(data_directory, self.keys), log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        self.path_prefix = f"/{ProjectDirectory(data_directory).load_url_token()}"

    def add_prefix(self, url):
        """Prepend the path prefix to `url`, unless it is absolute, static or already prefixed."""
        is_page = isinstance(url, str) and url.startswith("/")
        if is_page and not url.startswith((self.path_prefix, "/static/")):
            return self.path_prefix + url
        return url

    def stop_server(self):
        self._server.should_exit = True
        self._thread.join(10)

    def open_project(self, name="demo"):
        return ProjectFile(self.data_directory / f"{name}.mine")

    def list_projects(self):
        return sorted(path.stem for path in self.data_directory.glob("*.mine"))


class AppClient(httpx.Client):
    """An HTTP client that logs in, follows redirects and submits forms."""

    def __init__(self, app, is_authenticated=True):
        super().__init__(base_url=app.base_url, follow_redirects=True, trust_env=False, timeout=60)
        self.app = app
        if is_authenticated:
            self.get(app.login_url, follow_redirects=False)

    def build_request(self, method, url, **options):
        return super().build_request(method, self.app.add_prefix(url), **options)

    def poll_page(self, page):
        """Reload `page` until no result is pending, and return it."""
        for _ in range(120):
            if "data-pending" not in page.text:
                return page
            page = self.get(page.url, headers={"X-Waiting": "1"})
        raise AssertionError(f"{page.url} is still pending after 120 polls")

    def load_page(self, url, **query):
        return self.poll_page(self.get(url, params=query or None))

    def post_form(self, url, action, fields=None, file=None):
        data = {"do": action}
        if match := re.search("/m/([^/]+)/", httpx.URL(url).path):
            data["identity"] = self.app.open_project(match[1]).read_id()
        return self.post(url, data=data | (fields or {}), files=file and {"file": (file.name, file.content)})

    def submit_form(self, url, action, fields=None, file=None):
        return self.poll_page(self.post_form(url, action, fields, file))

    def create_project(self, name, file, dataset="ledger"):
        """Import `file` into a new project, and return the path of its overview."""
        draft = self.submit_form("/mines", "start", {"name": name, "book": dataset}, file)
        return re.search("/m/[^/]+/", self.submit_form(draft.url, "confirm").url.path)[0]

    def identify_sample(self, ions=INTERMEDIATE_LIMESTONE, project_path=DEMO_PATH, **cells):
        return self.submit_form(f"{project_path}identify", "ask", build_sample_fields(ions, **cells))


def build_sample_fields(ions=INTERMEDIATE_LIMESTONE, **cells):
    return {f"cell:{column}": str(text) for column, text in (dict(zip(IONS, ions, strict=True)) | cells).items()}


def get_text(page):
    return html.unescape(re.sub("<[^>]*>", " ", page.text))


def find_link(page, pattern):
    """Return the first URL in `page` that matches `pattern`."""
    urls = map(html.unescape, re.findall('(?:href|src)="([^"]*)"', page.text))
    return next(url for url in urls if re.search(pattern, url))


def has_message(page, code, /, **values):
    return contains_message(get_text(page), code, **values)


def is_likeliest(text, source):
    """Return whether `text` names `source` as the most likely source."""
    codes = ("verdict.likeliest", "verdict.likeliest_unmixed", "verdict.likeliest_despite_signs")
    return any(contains_message(text, code, source=source) for code in codes)


def wait_for_results(page):
    page.wait_for_load_state()
    expect(page.locator("[data-pending]")).to_have_count(0)


def open_page(page, url):
    """Open `url`. A path without the prefix is resolved against the base URL, which has it."""
    page.goto(f".{url}" if re.match("/(m|mines|manual)\\b", url) else url)
    wait_for_results(page)


def click_and_wait(page, control):
    """Click `control`, and wait for the next page and its results."""
    with page.expect_navigation():
        control.click()
    wait_for_results(page)


def find_button(page, code, **values):
    return page.get_by_role("button", name=translator(code, **values), exact=True)


def click_button(page, code, **values):
    click_and_wait(page, find_button(page, code, **values))


def select_file(page, file):
    control = page.locator("input[type=file]").first
    control.set_input_files({"name": file.name, "mimeType": "text/csv", "buffer": file.content})


def fill_fields(page, fields):
    for name, text in fields.items():
        page.locator(f'[name="{name}"]').first.fill(text)


def download_file(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).click()
    return download.value.path().read_bytes()
