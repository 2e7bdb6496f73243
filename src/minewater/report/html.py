"""Render blocks as HTML: a fragment for the web app, or a self-contained document."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len

from minewater.core.diagnostics import Translator, to_printable
from minewater.report.blocks import FILLS, MAX_INLINE_VALUE_LENGTH, ROLE_FILLS, Block, FirstPageEnd, Picture
from minewater.report.pictures import render_pictures
from minewater.report.table_layout import compute_card_spans, is_long_text


def create_jinja_environment(package: str) -> Environment:
    """Return an autoescaping Jinja environment for the templates in `package`."""

    def clean_value(value: object) -> object:
        return to_printable(value) if type(value) is str and "\n" not in value else value

    loader = PackageLoader(package)
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=clean_value
    )


@cache
def _get_environment() -> Environment:
    return create_jinja_environment("minewater.report")


def build_block_css() -> str:
    fills = "".join(f"td.{style} {{ background: {fill}; }}\n" for style, fill in FILLS.items())
    fills += "".join(f".{style} {{ background: {fill}; }}\n" for style, fill in ROLE_FILLS.items())
    return files("minewater.report").joinpath("templates", "blocks.css").read_text(encoding="utf-8") + fills


def render_fragment(
    blocks: Sequence[Block], get_image_url: Callable[[Picture], str] | None = None, checkbox_name: str = ""
) -> Markup:
    """Return `blocks` as HTML. Figures are embedded as data URIs unless `get_image_url` is provided.

    With `checkbox_name`, each row and column of a `CellGrid` has a checkbox, whose value is the line's name.
    """
    pictures = [] if get_image_url else [block for block in blocks if isinstance(block, Picture)]
    pictures += [replace(picture, draw=picture.draw_narrow) for picture in pictures if picture.draw_narrow]
    data_uris = dict(zip(pictures, map(_to_data_uri, render_pictures(pictures, "svg")), strict=True))
    to_url = get_image_url or data_uris.__getitem__

    def get_narrow_url(picture: Picture) -> str:
        return to_url(replace(picture, draw=picture.draw_narrow)) if picture.draw_narrow else ""

    template = _get_environment().get_template("blocks.html")
    return Markup(
        template.render(
            blocks=blocks,
            image=to_url,
            get_narrow_url=get_narrow_url,
            compute_card_spans=compute_card_spans,
            is_long_text=is_long_text,
            is_long_value=lambda value: cell_len(value) > MAX_INLINE_VALUE_LENGTH,
            checkbox_name=checkbox_name,
        )
    )


def render_html_document(title: str, blocks: Sequence[Block], translator: Translator) -> bytes:
    template = _get_environment().get_template("document.html")
    page_end = next((index for index, block in enumerate(blocks) if isinstance(block, FirstPageEnd)), 0)
    return template.render(
        title=title,
        first_page=render_fragment(blocks[:page_end]),
        body=render_fragment(blocks[page_end:]),
        styles=Markup(build_block_css()),
        lang=translator.language,
    ).encode()


def _to_data_uri(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
