"""Write a `View` to a byte stream in any output format."""

import io
import re
from collections.abc import Sequence
from typing import BinaryIO

from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding, Translator, to_printable
from minewater.report.blocks import Block, Bullets, Heading, Signatures, Text, View

DOCUMENT_FORMATS = ("html", "docx", "xlsx")
TEXT_WIDTH = 120
_INVALID_FILENAME_CHARACTERS = re.compile(r'[\s<>:"/\\|?*]+')


def to_file_stem(text: str) -> str:
    """Return `text` with a hyphen for each run of spaces and of characters that Windows rejects in a file name."""
    return _INVALID_FILENAME_CHARACTERS.sub("-", to_printable(text))


def build_document_blocks(view: View, translator: Translator, with_notes: bool) -> list[Block]:
    """Return the blocks of `view` and, if `with_notes`, its notes. Simulated data always gets its banner."""
    notes = [note for note in view.notes if with_notes or note.code == SIMULATED_DATA_CODE]
    return add_notes(view.build_blocks(), notes, translator)


def add_notes(blocks: Sequence[Block], notes: Sequence[Finding], translator: Translator) -> list[Block]:
    """Return `blocks` with a banner if the data is simulated, and with `notes` inserted before any signatures."""
    signatures = [block for block in blocks if isinstance(block, Signatures)]
    output_blocks: list[Block] = []
    if any(note.code == SIMULATED_DATA_CODE for note in notes):
        output_blocks.append(Text(translator(SIMULATED_DATA_CODE), "warn"))
    output_blocks += [block for block in blocks if not isinstance(block, Signatures)]
    if texts := [translator.format_finding(note) for note in notes if note.code != SIMULATED_DATA_CODE]:
        output_blocks += [Heading(translator("word.notes")), Bullets(texts, "aside")]
    return [*output_blocks, *signatures]


def write_view(view: View, output_format: str, translator: Translator, stream: BinaryIO) -> None:
    if output_format in ("json", "csv"):
        from minewater.report.exports import write_csv, write_json

        return write_json(view, translator, stream) if output_format == "json" else write_csv(view.sheets[0], stream)
    blocks = [Heading(view.title, 1), *build_document_blocks(view, translator, with_notes=True)]
    appendix = view.build_appendix() if output_format in DOCUMENT_FORMATS else ()
    if output_format == "html":
        from minewater.report.html import render_html_document

        stream.write(render_html_document(view.title, [*blocks, *appendix], translator))
    elif output_format == "docx":
        from minewater.report.word import render_word_document

        stream.write(render_word_document(view.title, [*blocks, *appendix], translator))
    elif output_format == "xlsx":
        from minewater.report.workbook import render_workbook

        appendix = appendix if view.has_appendix_sheet else ()
        stream.write(render_workbook(blocks, [*view.sheets, *view.build_sheets()], translator, appendix))
    else:
        from rich.console import Console

        from minewater.report.terminal import print_blocks

        text = io.StringIO()
        print_blocks(blocks, Console(file=text, width=TEXT_WIDTH, color_system=None))
        stream.write(text.getvalue().encode())
    return None
