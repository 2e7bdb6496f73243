"""Cells are read as displayed, in every workbook format."""

import io
import re
import zipfile
from html import escape

import pytest
import xlsxwriter
import xlwt
from helpers import get_reported_values

from minewater import InputError, read_samples
from minewater.core.storage import Upload
from minewater.io.formats.cell_text import apply_number_format
from minewater.io.formats.signatures import is_workbook
from minewater.io.formats.workbooks import read_workbook

# Each writer takes rows, and merges as (first row, last row, first column, last column).
# A cell is text, a number, a (number, format) pair, or a [text, superscript] list.


def list_non_empty_cells(rows):
    return [
        (row_index, column_index, cell)
        for row_index, row in enumerate(rows)
        for column_index, cell in enumerate(row)
        if cell != ""
    ]


def build_xlsx(rows, merges=(), edit=None, **options):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, options) as workbook:
        sheet = workbook.add_worksheet()
        for top, bottom, left, right in merges:
            sheet.merge_range(top, left, bottom, right, "")
        for row_index, column_index, cell in list_non_empty_cells(rows):
            if isinstance(cell, tuple):
                sheet.write(row_index, column_index, cell[0], workbook.add_format({"num_format": cell[1]}))
            elif isinstance(cell, list):
                sheet.write_rich_string(
                    row_index, column_index, cell[0], workbook.add_format({"font_script": 1}), cell[1]
                )
            else:
                sheet.write(row_index, column_index, cell)
        if edit:
            edit(sheet)
    return Upload("book.xlsx", content.getvalue())


def build_xls(rows, merges=(), edit=None):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("one")
    for merge in merges:
        sheet.merge(*merge)
    for row_index, column_index, cell in list_non_empty_cells(rows):
        if isinstance(cell, tuple):
            sheet.write(row_index, column_index, cell[0], xlwt.easyxf(num_format_str=cell[1]))
        elif isinstance(cell, list):
            sheet.write_rich_text(
                row_index, column_index, [cell[0], (cell[1], xlwt.easyfont("escapement superscript"))]
            )
        else:
            sheet.write(row_index, column_index, cell)
    if edit:
        edit(sheet)
    workbook.save(content := io.BytesIO())
    return Upload("book.xls", content.getvalue())


def iter_cell_spans(rows, merges):
    """Yield each row as (column, cell, height, width) tuples. `cell` is None if a merged range covers it."""
    sizes = {(top, left): (bottom - top + 1, right - left + 1) for top, bottom, left, right in merges}
    for row_index, row in enumerate(rows):
        line = []
        for column_index, cell in enumerate(row):
            is_merged = any(
                top <= row_index <= bottom and left <= column_index <= right for top, bottom, left, right in merges
            )
            is_covered = is_merged and (row_index, column_index) not in sizes
            line.append((column_index, None if is_covered else cell, *sizes.get((row_index, column_index), (1, 1))))
        yield line


def format_cell_markup(cell, start_tag, end_tag):
    return f"{escape(cell[0])}{start_tag}{cell[1]}{end_tag}" if isinstance(cell, list) else escape(str(cell))


def wrap_ods_table(table):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:automatic-styles><style:style style:name="up">'
            '<style:text-properties style:text-position="super 58%"/></style:style></office:automatic-styles>'
            f'<office:body><office:spreadsheet><table:table table:name="one">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return Upload("book.ods", content.getvalue())


def build_ods_cell(text, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def build_ods(rows, merges=(), extra_xml=""):
    table = ""
    for line in iter_cell_spans(rows, merges):
        table += "<table:table-row>"
        for _, cell, height, width in line:
            text = format_cell_markup(cell, '<text:span text:style-name="up">', "</text:span>")
            spans = f'table:number-rows-spanned="{height}" table:number-columns-spanned="{width}"'
            value_type = 'office:value-type="string"'
            table += "<table:covered-table-cell/>" if cell is None else build_ods_cell(text, f"{value_type} {spans}")
        table += "</table:table-row>"
    return wrap_ods_table(table + extra_xml)


def wrap_excel_xml(body):
    namespace = "urn:schemas-microsoft-com:office:spreadsheet"
    text = (
        f'<?xml version="1.0" encoding="GB2312"?><Workbook xmlns="{namespace}" xmlns:ss="{namespace}">{body}</Workbook>'
    )
    return Upload("book.xls", text.encode("gb18030"))


def build_excel_xml_sheet(rows, merges=(), name="one", extra_xml=""):
    table = ""
    for line in iter_cell_spans(rows, merges):
        table += "<Row>"
        for column_index, cell, height, width in line:
            if cell not in (None, ""):
                attributes = f'ss:Index="{column_index + 1}" ss:MergeDown="{height - 1}" ss:MergeAcross="{width - 1}"'
                markup = format_cell_markup(cell, "<Sup>", "</Sup>")
                table += f'<Cell {attributes}><Data ss:Type="String">{markup}</Data></Cell>'
        table += "</Row>"
    return f'<Worksheet ss:Name="{name}"><Table>{table}{extra_xml}</Table></Worksheet>'


def build_excel_xml(rows, merges=()):
    return wrap_excel_xml(build_excel_xml_sheet(rows, merges))


def build_html(rows, merges=()):
    text = "<table>"
    for line in iter_cell_spans(rows, merges):
        text += "<tr>"
        for _, cell, height, width in line:
            if cell is not None:
                text += f"<td rowspan={height} colspan={width}>{format_cell_markup(cell, '<sup>', '</sup>')}"
    return Upload("book.xls", f"{text}</table>".encode())


def transform_zip_member(upload, member, transform):
    with (
        zipfile.ZipFile(io.BytesIO(upload.content)) as input_archive,
        zipfile.ZipFile(content := io.BytesIO(), "w") as output_archive,
    ):
        for name in input_archive.namelist():
            output_archive.writestr(
                name, transform(input_archive.read(name)) if name.endswith(member) else input_archive.read(name)
            )
    return Upload(upload.name, content.getvalue())


def read_cells(upload):
    return read_workbook(upload, None, [])[0].cells.tolist()


parametrize_formats = pytest.mark.parametrize(
    "build_workbook", [build_xlsx, build_xls, build_ods, build_excel_xml, build_html]
)


@pytest.mark.parametrize("build_workbook", [build_xlsx, build_xls])
@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (250, '">"0', ">250"),
        (250, "\\≥0", ">250"),
        (0.05, '"≤"General', "<0.05"),
        (0.05, '[Red]"＜"0.000', "<0.05"),
        (0.005, '0.000"L"_ ', "<0.005"),
        (0, '0.00;-0.00;"ND"', "ND"),
        (0.003, '[<0.01]"<0.01";0.00', "<0.01"),
        (0.03, '[<0.01]"<0.01";0.00', 0.03),
        (-0.05, '0.00;"<"0.00', "<0.05"),
        (0.05, '0.00;"<"0.00', 0.05),
        ("0.05", '"<"@', "<0.05"),
        (50, '0" µg/L"', 0.05),
        (0.046, '0.0" mg/L"', 0.046),
    ],
)
def test_number_format_is_applied(build_workbook, value, number_format, expected):
    assert get_reported_values(
        read_samples(build_workbook([["id", "Pb (mg/L)"], ["A", (value, number_format)]])), "Pb"
    ) == [expected]


@pytest.mark.parametrize("build_workbook", [build_xlsx, build_xls])
def test_percentage_is_read_as_displayed(build_workbook):
    assert read_cells(build_workbook([[(0.355, "0%"), (0.07, "0.00%"), (35, '0"%"')]])) == [["35.5%", "7%", "35%"]]


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (-120, "0_);[Red]\\(0\\)", "-120"),
        (-120, '0" mV";(0)" mV"', "-120 mV"),
        (0, '_ * #,##0.00_ ;_ * \\-#,##0.00_ ;_ * "-"??_ ;_ @_ ', "0"),
        (0, "0.0;-0.0;", ""),
        (7, ";;;", "7"),
        (1500, "#,##0.0,", "1.5"),
        (4e-5, '"<"0.0E+00', "<4e-05"),
        (1, '"K"00', "K01"),
        (2, '"a;b"0', "a;b2"),
    ],
)
def test_number_format_sections_are_applied(value, number_format, expected):
    assert apply_number_format(value, number_format) == expected


@pytest.mark.parametrize(
    ("value_type", "value", "text", "expected"),
    [
        ("float", 0.003, "&lt;0.01", "<0.01"),
        ("float", 0.005, "0.005L", "0.005L"),
        ("float", 0, "ND", "ND"),
        ("float", 1234.56, "1,235", "1234.56"),
        ("float", 0.046, "0.0 mg/L", "0.046 mg/L"),
        ("percentage", 0.355, "36%", "35.5%"),
    ],
)
def test_ods_number_format_is_applied(value_type, value, text, expected):
    cell = build_ods_cell(text, f'office:value-type="{value_type}" office:value="{value}"')
    assert read_cells(wrap_ods_table(f"<table:table-row>{cell}</table:table-row>")) == [[expected]]


@pytest.mark.parametrize(
    "build_workbook",
    [
        build_xlsx,
        lambda rows: build_xlsx(rows, constant_memory=True),
        build_xls,
        build_ods,
        build_excel_xml,
        build_html,
    ],
)
def test_superscripts_are_preserved(build_workbook):
    upload = build_workbook(
        [["id", "Hg", ["SO4", "2-"]], ["A", ["4×10", "-5"], ["1.2×10", "3"]], ["B", 1, ["12", "1"]]]
    )
    assert read_cells(upload)[0][2] == "SO4²⁻"
    samples = read_samples(upload)
    assert get_reported_values(samples, "Hg") + get_reported_values(samples, "SO4") == [4e-5, 1, 1200, "?"]


def write_xlsx_errors(sheet):
    sheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    sheet.write_formula(2, 1, "=NA()", None, "#N/A")
    sheet.write_formula(3, 1, "=9000/1000")


def write_xls_errors(sheet):
    sheet.row(1).set_cell_error(1, "#DIV/0!")
    sheet.row(2).set_cell_error(1, "#N/A!")
    sheet.write(3, 1, xlwt.Formula("9000/1000"))


@pytest.mark.parametrize(("build_workbook", "edit"), [(build_xlsx, write_xlsx_errors), (build_xls, write_xls_errors)])
def test_errors_and_placeholders_are_unreadable(build_workbook, edit):
    samples = read_samples(
        build_workbook([["id", "Pb", "Cl"], ["A", "", 1], ["B", "", 2], ["C", "", 3], ["D", 0, 4]], edit=edit)
    )
    assert get_reported_values(samples, "Pb") == ["?", "?", "?", 0]
    [note] = (note for note in samples.notes if note.code == "read.unreadable")
    assert [cell.split()[0] for cell in note.values["cells"]] == ["B2", "B3", "B4"]


def test_errors_and_uncalculated_formulas_in_ods_and_xml():
    formula = 'table:formula="of:=NA()"'
    row = f"<table:table-row>{build_ods_cell('#N/A', formula)}<table:table-cell {formula}/></table:table-row>"
    assert read_cells(wrap_ods_table(row)) == [["#N/A!", "=?"]]
    row = '<Row><Cell><Data ss:Type="Error">#N/A</Data></Cell><Cell ss:Formula="=1+1"/></Row>'
    assert read_cells(wrap_excel_xml(build_excel_xml_sheet([], extra_xml=row))) == [["#N/A!", "=?"]]


def test_calculated_zero_is_distinguished_from_placeholder():
    upload = build_xlsx([["id", "=1-1"]])
    assert read_cells(upload) == [["id", "=?"]]
    calculated = transform_zip_member(upload, "workbook.xml", lambda xml: xml.replace(b' fullCalcOnLoad="1"', b""))
    assert read_cells(calculated) == [["id", "0"]]


@pytest.mark.parametrize(
    "transform",
    [
        lambda xml: re.sub(rb' r="\w+"', b"", xml),
        lambda xml: re.sub(rb'<c (r="\w+") ([^>]*)>', rb"<c \2 \1>", xml),
        lambda xml: re.sub(rb"<(/?)(?=\w)", rb"<\1x:", xml).replace(b"xmlns=", b"xmlns:x="),
    ],
    ids=["no addresses", "address last", "prefixes"],
)
def test_xlsx_markup_variants_are_parsed(transform):
    upload = build_xlsx([["id", "Cl", "Pb"], ["A", (5, '"<"0'), "=2*3"]])
    assert read_cells(transform_zip_member(upload, "sheet1.xml", transform))[1] == ["A", "<5", "=?"]


@parametrize_formats
def test_values_merged_like_their_heading_are_read_once(build_workbook):
    rows = [["id", "K1", "K2", "", "K3"], ["SO4", 51, 64, "", 77], ["Mn", 0.02, 0.6, "", 0.09], ["Cl", 1, 2, "", 3]]
    samples = read_samples(build_workbook(rows, [(row, row, 2, 3) for row in range(3)]))
    assert samples.ids.tolist() == ["K1", "K2", "K3"]
    assert get_reported_values(samples, "SO4") + get_reported_values(samples, "Cl") == [51, 64, 77, 1, 2, 3]


@parametrize_formats
@pytest.mark.parametrize(
    "table",
    [
        [["id", "SO4", "", "Cl"], ["A", 51, "", 1], ["B", 64, "", 2]],
        [["id", "A", "", "B"], ["SO4", 51, "", 64], ["Cl", 1, "", 2], ["Ca", 7, "", 8]],
    ],
    ids=["wide", "transposed"],
)
def test_merged_values_below_letterhead_are_read_once(build_workbook, table):
    rows = [["Report", "", "page one", ""], *table]
    samples = read_samples(build_workbook(rows, [(row, row, 1, 2) for row in range(1, len(rows))]))
    assert samples.ids.tolist() == ["A", "B"]
    assert get_reported_values(samples, "SO4") + get_reported_values(samples, "Cl") == [51, 64, 1, 2]


@parametrize_formats
def test_number_merged_across_different_headings_is_unreadable(build_workbook):
    rows = [["id", "K", "Na", "Cl"], ["", "mg/L", "", "mg/L"], ["A", 30, "", 5]]
    samples = read_samples(build_workbook(rows, [(1, 1, 1, 2), (2, 2, 1, 2)]))
    assert get_reported_values(samples, "K") + get_reported_values(samples, "Na") + get_reported_values(
        samples, "Cl"
    ) == ["?", "?", 5]


@parametrize_formats
def test_number_merged_down_different_analytes_is_unreadable(build_workbook):
    rows = [["id", "A", "B"], ["K", 30, 2], ["Na", "", 9], ["Cl", 4, 5]]
    assert get_reported_values(read_samples(build_workbook(rows, [(1, 2, 1, 1)])), "Na") == ["?", 9]


@parametrize_formats
def test_sources_and_sites_merged_down_are_filled(build_workbook):
    rows = [["source", "site", "id", "Cl"], ["老空水", 1402, "A", 1], ["", "", "B", 2], ["", 1403, "C", 3]]
    samples = read_samples(build_workbook(rows, [(1, 3, 0, 0), (1, 2, 1, 1)]))
    assert samples.sources.tolist() == ["老空水"] * 3
    assert samples.sites.tolist() == ["1402", "1402", "1403"]


@parametrize_formats
def test_consecutive_blank_columns_collapse_to_one_below_merged_title(build_workbook):
    grid = read_workbook(build_workbook([["Title", "", "", "", ""], ["a", "", "", "", "b"]], [(0, 0, 0, 4)]), None, [])[
        0
    ]
    assert grid.get_row(1) == ["a", "", "b"]
    assert grid.get_address(1, 2) == "E2"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_html_with_layout_table_and_unescaped_less_than_is_parsed(encoding):
    page = """<html><head><style>td {color: red}</style></head><body><table><tr><td>水质检测报告<tr><td>
        <TABLE><tr><th>编号<th>硫酸盐<br>(mg/L)<th>Pb<tr><td>K1<td><b>1</b>40&nbsp;<td><0.01
        <tr><td>K2<td>95<td><LOD</td></TABLE></table></body></html>"""
    samples = read_samples(Upload("export.xls", page.encode(encoding)))
    assert get_reported_values(samples, "SO4") + get_reported_values(samples, "Pb") == [140, 95, "<0.01", "ND"]


def test_html_preserves_full_precision_and_less_than_in_attributes():
    page = b"""<table><tr><td x:num="4.0E-3">0.00<td x:num="-5">(5)<td title="<5" x:num="2"><5<td>7</table>"""
    assert read_cells(Upload("export.xls", page)) == [["0.004", "-5", "<5", "7"]]


def test_multiple_html_tables_and_xml_sheets_are_merged():
    ions = [["id", "Cl", "SO4"], ["A", 1, 2], ["B", 3, 4]]
    metals = [["id", "Fe", "Mn"], ["A", 5, 6], ["B", 7, 8]]
    page = Upload("export.xls", build_html(ions).content + build_html(metals).content)
    workbook = wrap_excel_xml(build_excel_xml_sheet(ions, name="ions") + build_excel_xml_sheet(metals, name="metals"))
    for upload in page, workbook:
        samples = read_samples(upload)
        assert get_reported_values(samples, "Cl") + get_reported_values(samples, "Fe") == [1, 3, 5, 7]
    assert list(read_samples(workbook, sheet="metals").results) == ["Fe", "Mn"]


def test_formats_and_dates_in_xml():
    styles = '<Styles><Style ss:ID="s"><NumberFormat ss:Format="&quot;&lt;&quot;0.00"/></Style></Styles>'
    row = (
        '<Row><Cell ss:StyleID="s"><Data ss:Type="Number">0.05</Data></Cell>'
        '<Cell><Data ss:Type="DateTime">2024-03-05T18:30:00.000</Data></Cell></Row>'
    )
    assert read_cells(wrap_excel_xml(styles + build_excel_xml_sheet([], extra_xml=row))) == [
        ["<0.05", "2024-03-05 18:30:00"]
    ]


@pytest.mark.parametrize("build_workbook", [build_html, build_excel_xml])
def test_truncated_export_is_rejected(build_workbook):
    with pytest.raises(InputError) as error:
        read_samples(Upload("export.xls", build_workbook([["id", "Cl"], ["A", 123456]]).content[:-11]))
    assert error.value.finding.code == "error.workbook_damaged"


def test_csv_containing_html_tag_is_not_a_workbook():
    assert not is_workbook(Upload("table.csv", b"id,Cl,remark\nA,1,<table>\n"))


TABLE = [["id", "Cl"], *([f"W{number}", number] for number in range(200))]


@pytest.mark.parametrize("cell", ["Z1048576", "XFD201"])
def test_distant_xlsx_cell_is_reported_regardless_of_declared_dimension(cell):
    upload = build_xlsx(TABLE, edit=lambda sheet: sheet.write(cell, "x"))
    upload = transform_zip_member(
        upload, "sheet1.xml", lambda xml: re.sub(rb'dimension ref="[^"]*"', b'dimension ref="A1:B2"', xml)
    )
    with pytest.raises(InputError) as error:
        read_samples(upload)
    assert (error.value.finding.code, error.value.finding.values["cell"]) == ("file.stray_cell", cell)


DISTANT_ODS_CELL = (
    '<table:table-row table:number-rows-repeated="1048374"><table:table-cell/></table:table-row>'
    f'<table:table-row><table:table-cell table:number-columns-repeated="25"/>{build_ods_cell("x")}</table:table-row>'
)
DISTANT_XML_CELL = '<Row ss:Index="1048576"><Cell ss:Index="16384"><Data ss:Type="String">x</Data></Cell></Row>'


@pytest.mark.parametrize(
    ("upload", "cell"),
    [
        (build_xlsx(TABLE, edit=lambda sheet: sheet.write("ZZ300", "x")), "ZZ300"),
        (build_xls(TABLE, edit=lambda sheet: sheet.write(65535, 255, "x")), "IV65536"),
        (build_ods(TABLE, extra_xml=DISTANT_ODS_CELL), "Z1048576"),
        (wrap_excel_xml(build_excel_xml_sheet(TABLE, extra_xml=DISTANT_XML_CELL)), "XFD1048576"),
    ],
)
def test_distant_cell_adds_only_one_row_and_column(upload, cell):
    grid = read_workbook(upload, None, [])[0]
    assert grid.cells.shape == (202, 4)
    assert grid.get_address(201, 3) == cell


def test_cell_repeated_over_whole_sheet_is_rejected():
    cell = build_ods_cell("x", 'table:number-columns-repeated="16384"')
    with pytest.raises(InputError) as error:
        read_samples(wrap_ods_table(f'<table:table-row table:number-rows-repeated="1048576">{cell}</table:table-row>'))
    assert (error.value.finding.code, error.value.finding.values["cell"]) == ("file.repeated_cell", "A1")


def test_sparse_diagonal_sheet_is_rejected():
    with pytest.raises(InputError) as error:
        read_samples(build_xlsx([], edit=lambda sheet: [sheet.write(index, index, 1) for index in range(2000)]))
    assert error.value.finding.code == "file.scattered"


def test_binary_workbook_is_rejected():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.bin", b"")
    with pytest.raises(InputError) as error:
        read_samples(Upload("book.xlsb", content.getvalue()))
    assert error.value.finding.code == "file.binary_workbook"
