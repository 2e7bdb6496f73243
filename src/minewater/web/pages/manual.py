"""The Chinese manual, which is bundled for offline use."""

import re
from functools import cache
from importlib.resources import files

from fastapi import Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from minewater.core.diagnostics import InputError
from minewater.web.context import Context
from minewater.web.forms import create_router
from minewater.web.layout import render_page

CHAPTERS = (
    "app",
    "ledger",
    "inputs",
    "verdicts",
    "reasons",
    "watch",
    "describe",
    "grading",
    "quarterly",
    "reuse",
    "limits",
)

router = create_router("/manual")


@cache
def _read_chapter(chapter: str) -> str:
    return files("minewater").joinpath("manual", f"{chapter}.md").read_text(encoding="utf-8")


@router.get("/{chapter}")
def show_chapter(context: Context, chapter: str) -> Response:
    if chapter not in CHAPTERS:
        raise InputError("app.not_found")
    html = MarkdownIt("js-default").render(re.sub(r"\]\((\w+)\.md\)", r"](\1)", _read_chapter(chapter)))
    titles = {name: _read_chapter(name).partition("\n")[0].removeprefix("# ") for name in CHAPTERS}
    return render_page(context, "manual", "", titles[chapter], chapter=chapter, titles=titles, html=Markup(html))
