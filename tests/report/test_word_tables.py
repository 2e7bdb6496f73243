import io

from docx import Document

from minewater.core.diagnostics import Translator
from minewater.report.blocks import FILLS, Cell, Table
from minewater.report.word import MIN_ROWS_WITH_HEADER, render_word_document


def test_rows_copied_from_a_template_keep_their_own_text_and_format():
    styles = ["bad" if number % 7 == 0 else "" for number in range(30)]
    rows = [[f" W{number} <&>", Cell("水" * (number % 3), style=style)] for number, style in enumerate(styles)]
    content = render_word_document("", [Table(["site", "result"], rows)], Translator("zh"))
    header, *actual_rows = Document(io.BytesIO(content)).tables[0].rows
    assert [cell.text for cell in header.cells] == ["site", "result"]
    assert [[cell.text for cell in row.cells] for row in actual_rows] == [[site, cell.text] for site, cell in rows]
    fills = [row._tr.xpath(".//w:shd/@w:fill") for row in actual_rows]
    assert fills == [[FILLS[style].lstrip("#")] if style else [] for style in styles]
    keeps = [row.cells[0].paragraphs[0].paragraph_format.keep_with_next for row in actual_rows]
    assert keeps == [number < MIN_ROWS_WITH_HEADER for number in range(1, 31)]
