"""Word files as grids: captions, merged cells, revisions, superscripts, continued tables and refusals."""

import io
import zipfile

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from minewater import InputError
from minewater.core.storage import Upload
from minewater.io.formats.documents import tables, word
from minewater.io.formats.signatures import is_workbook
from minewater.io.formats.workbooks import read_workbook
from minewater.io.parsing.values import parse_result_cell
from minewater.samples.table import Qualifier

NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'
SUBSCRIPT = '<w:vertAlign w:val="subscript"/>'
PAGE_BREAK = '<w:p><w:r><w:br w:type="page"/></w:r></w:p>'
OLE_HEADER = b"\xd0\xcf\x11\xe0".ljust(512, b"\0")
HEADER = ["点位", "硫酸盐"]
ROWS = [HEADER, ["W1", "120"]]


def make_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def make_paragraph(content):
    return f"<w:p>{content if content.startswith('<') else make_run(content)}</w:p>"


def make_cell(content, properties=""):
    is_block = content.startswith(("<w:p>", "<w:tbl>"))
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content if is_block else make_paragraph(content)}</w:tc>"


def make_row(cells, properties=""):
    content = "".join(cell if cell.startswith("<w:tc>") else make_cell(cell) for cell in cells)
    return f"<w:tr><w:trPr>{properties}</w:trPr>{content}</w:tr>"


def make_table(rows):
    return f"<w:tbl>{''.join(row if isinstance(row, str) else make_row(row) for row in rows)}</w:tbl>"


def build_zip(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_docx(*blocks):
    body = "".join(block if block.startswith("<") else make_paragraph(block) for block in blocks)
    style = f'<w:style w:styleId="Raised"><w:rPr>{SUPERSCRIPT}</w:rPr></w:style>'
    return build_zip(
        {
            "word/document.xml": f"<w:document {NAMESPACE}><w:body>{body}</w:body></w:document>",
            "word/styles.xml": f"<w:styles {NAMESPACE}>{style}</w:styles>",
        }
    )


def read_grids(*blocks, sheet=None):
    return read_workbook(Upload("report", build_docx(*blocks)), sheet, [])


def read_cell(content):
    return read_grids(make_table([HEADER, ["W1", content]]))[0].cells[1, 1]


def get_error_code(content, name="report", sheet=None):
    assert is_workbook(Upload(name, content))
    with pytest.raises(InputError) as error:
        read_workbook(Upload(name, content), sheet, [])
    return error.value.finding.code


def test_caption_and_note_surround_table_rows():
    first, second = read_grids(
        "监测结果见下表。",
        "表1 地下水监测结果",
        "单位：mg/L",
        make_table(ROWS),
        "注：L表示未检出",
        "采样日期：2024年1月5日",
        make_table(ROWS),
        "各点位均达标。",
    )
    assert first.cells.tolist() == [["表1 地下水监测结果", ""], ["单位：mg/L", ""], *ROWS, ["注：L表示未检出", ""]]
    assert second.cells.tolist() == [["采样日期：2024年1月5日", ""], *ROWS]
    assert first.is_document_table
    assert [first.get_address(0, 0), first.get_address(3, 1), second.get_address(1, 0)] == ["T1", "T1!B2", "T2!A1"]


def test_sheet_selects_table_by_name():
    blocks = [make_table(ROWS), "", make_table(ROWS)]
    assert [grid.sheet for grid in read_grids(*blocks, sheet="T2")] == ["T2"]
    assert get_error_code(build_docx(*blocks), sheet="T3") == "file.unknown_table"


def test_merged_cells_are_repeated():
    rows = [
        make_row([make_cell("结果", '<w:gridSpan w:val="2"/>')], '<w:gridBefore w:val="1"/>'),
        ["点位", "pH", "硫酸盐"],
        [make_cell("W1", '<w:vMerge w:val="restart"/>'), "7.1", "120"],
        [make_cell("", "<w:vMerge/>"), "7.2", "130"],
    ]
    assert read_grids(make_table(rows))[0].cells.tolist() == [
        ["", "结果", "结果"],
        ["点位", "pH", "硫酸盐"],
        ["W1", "7.1", "120"],
        ["W1", "7.2", "130"],
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_run("1.28×10") + make_run("3", SUPERSCRIPT), "1.28×10³"),
        (make_run("4×10") + make_run("-", SUPERSCRIPT) + make_run("2", '<w:rStyle w:val="Raised"/>'), "4×10⁻²"),
        (make_run("2×10") + make_run("3", '<w:position w:val="6"/>'), "2×10³"),
        (make_run("SO") + make_run("4", SUBSCRIPT) + make_run("2-", SUPERSCRIPT), "SO₄²⁻"),
        (make_run("氟化物") + make_run("1)", SUPERSCRIPT), "氟化物"),
        (make_run("12") + '<w:r><w:footnoteReference w:id="1"/></w:r>', "12"),
        (f"<w:del>{make_run('99')}</w:del><w:ins>{make_run('12')}</w:ins>", "12"),
        (make_run("99", "<w:vanish/>") + make_run("12", '<w:vanish w:val="0"/>'), "12"),
        (f"<w:sdt><w:sdtContent>{make_run('12')}</w:sdtContent></w:sdt>", "12"),
        ('<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + make_run("g/L"), "μg/L"),
        (make_paragraph("总硬") + make_paragraph("度"), "总硬度"),
        (make_paragraph("Total") + make_paragraph("hardness"), "Total hardness"),
        (make_table([["12"]]), "12"),
    ],
    ids=range(13),
)
def test_cell_text_is_as_displayed(content, expected):
    assert read_cell(content) == expected


@pytest.mark.parametrize(
    "content",
    [
        make_run("12") + make_run("1", SUPERSCRIPT),
        make_run("110") + make_run("2", SUPERSCRIPT),
        make_paragraph("12") + make_paragraph("345"),
    ],
    ids=["footnote", "footnote after 10", "two results"],
)
def test_separate_digits_do_not_form_one_number(content):
    assert parse_result_cell(read_cell(content)).qualifier == Qualifier.UNREADABLE


def test_deleted_rows_and_text_boxes_are_omitted():
    text_box = f"<w:r><w:pict><w:txbxContent>{make_paragraph('单位：μg/L')}</w:txbxContent></w:pict></w:r>"
    table = make_table([*ROWS, make_row(["W2", "99"], "<w:del/>")])
    (grid,) = read_grids(make_paragraph(text_box), f"<w:sdt><w:sdtContent>{table}</w:sdtContent></w:sdt>")
    assert grid.cells.tolist() == ROWS


def test_nested_table_has_its_own_caption():
    outer = make_table([["环境质量现状", make_paragraph("表3 监测结果") + make_table(ROWS)]])
    assert read_grids(outer)[-1].cells.tolist() == [["表3 监测结果", ""], *ROWS]


@pytest.mark.parametrize("header", [[], [HEADER]])
def test_table_divided_by_page_break_is_one_grid(header):
    (grid,) = read_grids(make_table(ROWS), PAGE_BREAK, make_table([*header, ["W2", "130"]]))
    assert grid.cells.tolist() == [*ROWS, ["W2", "130"]]


@pytest.mark.parametrize("caption", ["续表", "续表4-1", "表4-1（续）", "Table 4-1 (continued)"])
def test_continued_table_inherits_caption_and_header(caption):
    grid = read_grids("表4-1 监测结果 单位：μg/L", make_table(ROWS), caption, make_table([["W2", "130"]]))[1]
    assert grid.cells.tolist() == [["表4-1 监测结果 单位：μg/L", ""], [caption, ""], HEADER, ["W2", "130"]]
    assert grid.get_address(3, 1) == "T2!B1"


def test_continued_table_overrides_inherited_unit_and_date():
    own_caption = ["续表1 单位：mg/L", "采样日期：2024-02-01"]
    blocks = ["表1 监测结果 单位：μg/L", "采样日期：2024-01-01", make_table(ROWS), *own_caption, make_table(ROWS)]
    assert read_grids(*blocks)[1].cells[:-2, 0].tolist() == ["表1 监测结果", *own_caption]


def test_continuation_of_absent_table_inherits_nothing():
    grid = read_grids("表1 监测结果 单位：μg/L", make_table(ROWS), "续表2", make_table(ROWS))[1]
    assert grid.cells.tolist() == [["续表2", ""], *ROWS]


@pytest.mark.parametrize(
    ("content", "name", "code"),
    [
        (build_docx("没有表格。"), "report", "file.no_tables"),
        (build_docx(make_table(ROWS))[:300], "report", "file.word_damaged"),
        (build_zip({"word/document.xml": "<document>"}), "report", "file.word_damaged"),
        (OLE_HEADER + "EncryptedPackage\0".encode("utf-16-le"), "report.docx", "file.word_damaged"),
        (OLE_HEADER + "WordDocument\0".encode("utf-16-le"), "report", "file.legacy_word"),
        (b"{\\rtf1 text}", "report.doc", "file.legacy_word"),
        (build_zip({"ppt/presentation.xml": ""}), "report", "file.unsupported_archive"),
        (
            build_zip({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": ""}),
            "report",
            "file.unsupported_archive",
        ),
    ],
    ids=range(8),
)
def test_unreadable_file_is_refused_with_specific_code(content, name, code):
    assert get_error_code(content, name) == code


def test_size_limits_are_enforced(monkeypatch):
    content = build_docx(make_table(ROWS), make_table(ROWS))
    monkeypatch.setattr(tables, "MAX_TABLES", 1)
    assert get_error_code(content) == "file.too_many_tables"
    monkeypatch.setattr(word, "MAX_DOCUMENT_XML_BYTES", 100)
    assert get_error_code(content) == "file.document_too_large"


@pytest.mark.parametrize("uses_1904_dates", [False, True])
def test_workbook_grid_states_its_date_system(uses_1904_dates):
    xlsx_workbook, xls_workbook = openpyxl.Workbook(), xlwt.Workbook()
    xlsx_workbook.active.append([43000])
    xls_workbook.add_sheet("one").write(0, 0, 43000)
    if uses_1904_dates:
        xlsx_workbook.epoch = CALENDAR_MAC_1904
        xls_workbook.dates_1904 = True
    for workbook in (xlsx_workbook, xls_workbook):
        workbook.save(content := io.BytesIO())
        (grid,) = read_workbook(Upload("book", content.getvalue()), None, [])
        assert grid.uses_1904_dates == uses_1904_dates
