"""Time every web page and the `ledger` commands on simulated projects with equally sized datasets."""

import re
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from subprocess import PIPE, Popen

import httpx
import pandas as pd

from benchmarks import inputs
from benchmarks.timing import EXECUTABLE, format_duration, measure_command_seconds, print_header, print_row
from minewater.project.store import ProjectFile

SIZES = (500, 5_000)
SAMPLE_FIELDS = {"Na+K": 58, "Ca": 93, "Mg": 31, "Cl": 38, "SO4": 156, "HCO3": 323, "site": "face 1"}
IDENTIFY_PAGE = "identify, to its answer"
PAGES = {
    "overview": "",
    "ledger table": "table/ledger",
    "ledger table, searched and sorted": "table/ledger?q=source+1&sort=Ca",
    "a row": "row/2",
    "sources": "sources",
    "identify": "identify",
    IDENTIFY_PAGE: "identify",
    "watch": "watch",
    "a site": "watch/site?site=face+1",
    "quality": "quality",
    "rules": "rules",
    "a graded sample": "quality/{last}",
    "monitoring table": "table/monitoring",
    "quality table": "table/quality",
    "add a sample": "add/ledger",
    "import": "import/ledger",
    "identify many": "identify/many",
    "past answers": "answers",
    "model": "model",
    "aquifers": "aquifers",
    "expert rules": "expert",
    "permits": "permits",
    "score network": "score",
    "history": "history",
    "backup": "file",
    "mines": "../../mines",
}


def run_benchmark(temporary_directory, data):
    commands = defaultdict(list)
    for size in SIZES:
        project_path = temporary_directory / str(size) / "timed.mine"
        project_path.parent.mkdir()
        for name, elapsed_seconds in time_ledger_commands(project_path, size).items():
            commands[name].append(format_duration(elapsed_seconds))
        print_header(
            f"{size:,} samples a book", "After an edit: first response", "whole", "Warm: first response", "whole"
        )
        for name, times in time_pages(project_path, size):
            print_row(name, *map(format_duration, times))
        print()
    print_header("Command", *(f"{size:,} samples" for size in SIZES))
    for name, times in commands.items():
        print_row(f"`ledger {name}`", *times)


def write_datasets(directory, size):
    ledger = inputs.write_ledger(directory / "ledger.csv", size, 6)
    table = pd.read_csv(ledger)
    table.assign(site=[f"well {number % (size // 2 // 6 * 6)}" for number in range(size)]).to_csv(ledger, index=False)
    return {
        "ledger": ledger,
        "monitoring": inputs.write_monitoring_series(directory / "monitoring.csv", size),
        "quality": inputs.write_analyses(directory / "quality.csv", size),
    }


def time_ledger_commands(project_path, size):
    """Return the CPU seconds that each command takes. The first import creates the project file."""
    files = write_datasets(project_path.parent, size)
    calls = {
        f"import --book {dataset}": ("import", project_path, file, "--book", dataset) for dataset, file in files.items()
    }
    calls |= {
        "import, again": ("import", project_path, files["ledger"], "--hazardous", "source 1"),
        "export": ("export", project_path, "-o", project_path.with_suffix(".xlsx")),
        "exclude": ("exclude", project_path, "S5", "--reason", "timing"),
        "history": ("history", project_path),
        "undo": ("undo", project_path),
    }
    return {name: measure_command_seconds("ledger", *call) for name, call in calls.items()}


@contextmanager
def start_app(directory):
    with Popen(
        [EXECUTABLE, "app", "--no-browser", "--port", "0", "--folder", directory], stderr=PIPE, text=True
    ) as app:
        try:
            login_url, url = re.search(r"((http://[\d.:]+)/\?key=[\w-]+)", app.stderr.readline()).groups()
            with httpx.Client(trust_env=False, timeout=600) as client:
                client.base_url = f"{url}{client.get(login_url).headers['location']}m/timed/"
                yield client
        finally:
            app.terminate()


def time_pages(project_path, size):
    identity = {"identity": ProjectFile(project_path).read_id()}
    values = (f"{50 + step / 100}" for step in count())
    with start_app(project_path.parent) as client:

        def edit_analysis():
            original_value = ProjectFile(project_path).read_snapshot().analyses[1].cells["Ca"]
            response = client.post(
                "row/1", data=identity | {"do": "save", "was:Ca": original_value, "cell:Ca": next(values)}
            )
            assert response.is_redirect

        def time_page(name):
            path = PAGES[name].format(last=3 * size)
            url = client.base_url.join(path)
            if name != IDENTIFY_PAGE:
                return time_request(client, "GET", url)
            cells = {f"cell:{column}": text for column, text in (SAMPLE_FIELDS | {"Ca": next(values)}).items()}
            return time_request(client, "POST", url, data=identity | {"do": "ask"} | cells)

        for name in PAGES:  # warm-up, which excludes module imports from the timings
            time_page(name)
        for name in PAGES:
            edit_analysis()
            after_edit = time_page(name)
            time_page("model")  # waits for retraining
            yield name, (*after_edit, *time_page(name))


def time_request(client, method, url, **form):
    """Return the seconds until the first response, and until no result is pending."""
    start = time.perf_counter()
    page = client.request(method, url, follow_redirects=True, **form).raise_for_status()
    first_response_seconds = time.perf_counter() - start
    while "data-pending" in page.text:
        page = client.get(page.url, headers={"X-Waiting": "1"}).raise_for_status()
    return first_response_seconds, time.perf_counter() - start
