"""An invalid URL or form gives a page or a translated error. The `app` fixture fails on any logged error."""

import re

from apps import (
    DEMO_PATH,
    PAGES,
    build_sample_fields,
    has_message,
)
from mines import make_ledger_rows, make_upload

from minewater.core.storage import Upload
from minewater.web.app import PAGE_ROUTES, ROUTERS

INVALID_VALUES = ("", "x\x00²{", "-1e999", "987654321")
COMMON_QUERIES = ("at=x", "at=999", "at=0", "page=x", "page=999&changed=999&lang=x", "changed=x", "download=x")
QUERIES = {
    "table/ledger": ("q", "source", "show", "sort", "down"),
    "identify": ("like", "site"),
    "watch": ("site",),
    "watch/site": ("site",),
    "aquifers": ("area", "from", "to"),
    "quality": ("q", "show", "order"),
    "permits": ("edit",),
    "sources": ("pick", "name"),
    "reuse/streams": ("edit",),
    "reuse/treatments": ("edit", "new"),
    "reuse/ratio": ("stream", "target"),
}
READ_OPTION_FIELDS = {
    "heading": "Ca",
    "meaning": "Ca",
    "unit": "mg/L",
    "sheet": "",
    "encoding": "",
    "decimal": "",
    "date_order": "",
}
SAMPLE = build_sample_fields(id="N", source="Goaf", site="F", date="2025-01-01") | {"unit": "mg/L"}
UNUSUAL_CELLS = {f"cell:{column}": "" for column in ("nothing", "", "Ca|x", "Ca|meq%", "longitude", "odour", "pH")}
# Plausible fields of each form. The test replaces one at a time with an invalid value.
FORMS = [
    ("/mines", "start", {"book": "ledger", "name": "new", "pasted": "1 2 3 4 5 6"}),
    ("{draft}", "correct", READ_OPTION_FIELDS),
    ("{draft}", "correct", {"default_date": "2025-01-01", "default_site": "F"}),
    ("{draft}", "assign", {"line": "B", "line_table": "", "line_meaning": "Ca", "line_unit": "mg/L"}),
    ("{draft}", "confirm", READ_OPTION_FIELDS),
    ("{paste}", "confirm", READ_OPTION_FIELDS),
    ("table/ledger", "exclude", {"row": "1", "reason": "spilt"}),
    ("table/ledger", "restore", {"all": "1", "shown_at": "1"}),
    ("table/ledger?show=impossible", "blank", {"row": "1"}),
    ("table/ledger", "settle:keep", {"row": "1"}),
    ("import/ledger", "read", {"pasted": ""}),
    ("import/ledger", "reread", {"sheet": "1"}),
    ("add/quality", "add", {"cell:Ca": "1", "cell:date": "", "unit": "mg/L"} | UNUSUAL_CELLS),
    ("row/2", "save", {"was:Mg": "", "cell:Mg": ""} | UNUSUAL_CELLS),
    ("sources", "merge", {"pick": "Roof", "name": "Roof"}),
    ("identify", "ask", build_sample_fields() | {"unit": "mg/L"} | UNUSUAL_CELLS),
    ("identify", "ask", {"rule_out": "Roof", "cell:Ca": "1"}),
    ("identify/many", "ask", {"pasted": ""}),
    ("{answer}", "confirm", {"source": "Goaf"}),
    ("{answer}", "watch", {"cell:site": "F", "cell:date": "2025-01-01", "cell:nothing": ""}),
    ("watch/site?site=F", "fix", {"start": "2025-01-01", "end": "2025-02-01"}),
    (
        "expert",
        "add",
        {"feature": "SO4", "above": "500", "below": "", "source": "Goaf", "belief": "80", "weight": "1", "note": ""},
    ),
    ("expert", "remove", {"rule": ""}),
    ("permits", "save", {"name": "Outfall", "analyte": "Fe", "low": "", "high": "6", "unit": ""}),
    ("permits", "remove", {"permit": ""}),
    ("reuse", "save", {"period": "2025", "standard": "gb20426:new"}),
    ("reuse/demands", "save", {"name": "U", "flow": "1", "standard": "dust", "analyte": "Fe", "high": "1"}),
    ("reuse/streams", "save", {"name": "S", "site": "", "flow": "1", "cost": "1", "cell:Cl": "1", "cell:x": ""}),
    ("reuse/treatments", "step", {"name": "T", "cost": "1", "recovery": "90", "analyte": "Fe", "removal": "90"}),
    ("reuse/treatments", "train", {"step": ["RO", "NF"]}),
    ("history", "undo", {"version": "", "identity": ""}),
    ("history", "cancel", {"task": ""}),
]
# The actions of each form route, except "demo", which has no input.
ACTIONS = {
    "/mines": "start model",
    "/mines/backup": "restore",
    "/reading/{draft_id}": "correct assign reset skip confirm confirm:all",
    "/m/{project}/table/{dataset}": "exclude restore blank settle settle:keep",
    "/m/{project}/import/{dataset}": "read reread",
    "/m/{project}/add/{dataset}": "add",
    "/m/{project}/row/{number}": "save exclude restore keep replace",
    "/m/{project}/sources": "merge drop release mark unmark ordinary",
    "/m/{project}/model": "use leave method knowledge drop_knowledge steps drop_steps",
    "/m/{project}/file": "delete",
    "/m/{project}/identify": "ask",
    "/m/{project}/identify/many": "ask",
    "/m/{project}/answers/{record_id}": "confirm watch correct",
    "/m/{project}/answers/{record_id}/{row}": "confirm watch correct",
    "/m/{project}/watch/site": "fix free",
    "/m/{project}/expert": "add remove",
    "/m/{project}/permits": "save upload remove screen leave",
    "/m/{project}/score": "learn add",
    "/m/{project}/reuse": "save",
    "/m/{project}/reuse/streams": "save remove",
    "/m/{project}/reuse/demands": "save remove",
    "/m/{project}/reuse/treatments": "step train remove reset upload",
}


def list_unhandled_errors(pages):
    return [
        (page.request.method, str(page.url), page.status_code)
        for page in pages
        if page.status_code >= 500
        or (page.status_code >= 400 and 'role="alert"' not in page.text)
        or has_message(page, "error.internal")
    ]


def test_invalid_url_is_handled(client):
    project_path = client.create_project("small", make_upload(make_ledger_rows(18)))
    record_path = client.identify_sample(project_path=project_path).url.path
    urls = [
        f"{page}?{query}"
        for page in (record_path, *(project_path + page for page in PAGES))
        for query in COMMON_QUERIES
    ]
    paths = [route.replace("{project}", "small") for route in PAGE_ROUTES]
    urls += [re.sub("{.*?}", text, path) for path in paths if "{" in path for text in ("x", "0", "999")]
    urls += [f"{record_path}/{row}" for row in ("0", "2", "x")]
    urls += ["/m/nothing/", "/figure/x.svg", "/nothing", f"{project_path}compare?at=x", f"{project_path}compare?at=999"]
    pages = [client.load_page(url) for url in urls]
    for page, names in QUERIES.items():
        pages += [client.load_page(DEMO_PATH + page, **{name: text}) for name in names for text in INVALID_VALUES[1:]]
    assert list_unhandled_errors(pages) == []


def create_small_project(client):
    project_path = client.create_project("small", make_upload(make_ledger_rows(18)))
    client.submit_form(f"{project_path}add/monitoring", "add", SAMPLE)
    paths_by_name = {
        "draft": client.submit_form(
            f"{project_path}import/ledger", "read", file=make_upload(make_ledger_rows(18))
        ).url.path,
        "paste": client.submit_form(f"{project_path}identify/many", "ask", {"pasted": "1 2 3 4 5 6 7"}).url.path,
        "answer": client.identify_sample(project_path=project_path).url.path,
    }
    return project_path, paths_by_name


def test_invalid_form_field_is_handled(client):
    project_path, paths_by_name = create_small_project(client)
    failures = []
    for path, action, fields in FORMS:
        url = path.format(**paths_by_name) if path[0] in "/{" else project_path + path
        for name in fields:
            for text in INVALID_VALUES:
                if text != fields[name] and list_unhandled_errors(
                    [client.submit_form(url, action, fields | {name: text})]
                ):
                    failures.append((path, action, name, text))
    assert failures == []


def test_missing_fields_unknown_argument_and_invalid_file_are_handled_by_every_action(client):
    _, paths_by_name = create_small_project(client)
    assert ACTIONS.keys() == {route.path for router in ROUTERS for route in router.routes if "POST" in route.methods}
    parameters = {"project": "small", "dataset": "ledger", "number": "1", "row": "1", "chapter": "app"}
    parameters |= {
        "draft_id": paths_by_name["draft"].rpartition("/")[2],
        "record_id": paths_by_name["answer"].rpartition("/")[2],
    }
    invalid_file = Upload("wrong.toml", b"\xff\x00 = [")
    pages = []
    for path in PAGE_ROUTES:
        url = path.format(**parameters)
        actions = ACTIONS.get(path, "").split()
        if path in ("/", "/mines", "/reading/{draft_id}", "/m/{project}/compare", "/m/{project}/history"):
            actions += ["", "undo", "cancel", "again"]
        for action in actions:
            pages += [client.post_form(url, action), client.post_form(url, f"{action}:x", file=invalid_file)]
    pages.append(client.submit_form("/m/small/score", "learn", {"target": "x", "input": "y"}))
    pages.append(client.post("/mines", content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"}))
    assert list_unhandled_errors(pages) == []
