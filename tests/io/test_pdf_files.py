"""PDF files as grids. Pages are written as content streams, in points from the top left, with a fixed-width font."""

import pytest

from minewater import InputError
from minewater.core.storage import Upload
from minewater.io.formats.documents import pdf_pages
from minewater.io.formats.signatures import is_workbook
from minewater.io.formats.workbooks import read_workbook

PAGE_HEIGHT = 842
LEFT = 80
COLUMN_WIDTH = 72  # ten characters and the padding
ROW_HEIGHT = 30
PICTURE = "q 500 0 0 700 40 40 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q\n"
HEADER = ["Site", "pH", "SO4"]
ROWS = [HEADER, ["W1", "7.1", "120"], ["W2", "7.2", "130"]]


def draw_text(x, y, text, size=10):
    return f"BT /F1 {size} Tf {x} {PAGE_HEIGHT - y} Td <{text.encode('cp1252').hex()}> Tj ET\n"


def draw_line(x0, y0, x1, y1):
    return f"{x0} {PAGE_HEIGHT - y0} m {x1} {PAGE_HEIGHT - y1} l S\n"


def draw_thin_rectangle(x0, y0, x1, y1):
    return f"{x0} {PAGE_HEIGHT - y1} {x1 - x0 + 0.5} {y1 - y0 + 0.5} re f\n"


def draw_table(rows, top=120, draw_rule=draw_line, has_sides=True):
    """Return a ruled table. The text "<" merges a cell with the one to its left, and "^" with the one above."""
    content = ""
    right, bottom = LEFT + COLUMN_WIDTH * len(rows[0]), top + ROW_HEIGHT * len(rows)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            x, y = LEFT + COLUMN_WIDTH * column, top + ROW_HEIGHT * row
            if text != "^":
                content += draw_rule(x, y, x + COLUMN_WIDTH, y)
            if text != "<" and (column or has_sides):
                content += draw_rule(x, y, x, y + ROW_HEIGHT)
            if text not in ("<", "^"):
                lines = enumerate(text.split("\n"), 1)
                content += "".join(draw_text(x + 5.5, y + 12 * number, line) for number, line in lines)
    return content + draw_rule(LEFT, bottom, right, bottom) + (draw_rule(right, top, right, bottom) * has_sides)


def draw_unruled_table(rows, rule_rows):
    content = "".join(draw_line(LEFT, 120 + 20 * row, LEFT + 3 * COLUMN_WIDTH, 120 + 20 * row) for row in rule_rows)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            content += draw_text(LEFT + COLUMN_WIDTH * column + 5, 134 + 20 * row, text)
    return content


def build_pdf(*pages, trailer="", page_entries=""):
    references = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{references}] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding /WinAnsiEncoding >>",
    ]
    for content in pages:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 {PAGE_HEIGHT}] /Contents {len(objects) + 2} 0 R"
            f" /Resources << /Font << /F1 3 0 R >> >> {page_entries} >>"
        )
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    text = "%PDF-1.4\n"
    index = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + index + end).encode()


def read_grids(*pages, notes=None, **options):
    return read_workbook(Upload("report", build_pdf(*pages, **options)), None, [] if notes is None else notes)


def read_rows(*pages, **options):
    notes = []
    (grid,) = read_grids(*pages, notes=notes, **options)
    assert not notes
    return grid.cells.tolist()


def get_error_code(content):
    assert is_workbook(Upload("report", content))
    with pytest.raises(InputError) as error:
        read_workbook(Upload("report", content), None, [])
    return error.value.finding.code


@pytest.mark.parametrize("options", [{}, {"draw_rule": draw_thin_rectangle}, {"has_sides": False}])
def test_ruled_table_is_read_with_merged_cells(options):
    rows = [["Site", "Result", "<"], ["^", "pH", "SO4"], ["W1", "7.1", "120"], ["^", "7.2", "130"]]
    assert read_rows(draw_table(rows, **options)) == [["Site", "Result", "Result"], *ROWS[:2], ["W1", "7.2", "130"]]


def test_tables_are_named_by_page_and_have_their_own_captions():
    page = (
        draw_text(LEFT, 90, "The results follow.")
        + draw_text(LEFT, 110, "Table 1 Wells")
        + draw_table(ROWS)
        + draw_text(LEFT, 225, "Note: units are mg/L")
        + draw_text(LEFT, 290, "Table 2 Springs")
        + draw_table(ROWS, top=300)
    )
    first, second = read_grids(draw_text(LEFT, 90, "Introduction"), page)
    assert first.cells[:, 0].tolist() == ["Table 1 Wells", "Site", "W1", "W2", "Note: units are mg/L"]
    assert second.cells[:, 0].tolist() == ["Table 2 Springs", "Site", "W1", "W2"]
    assert [first.get_address(2, 2), second.get_address(1, 0)] == ["p2-T1!C2", "p2-T2!A1"]


def test_caption_and_note_are_found_on_adjacent_pages():
    rows = read_rows(draw_text(LEFT, 750, "Table 1 Wells"), draw_table(ROWS), draw_text(LEFT, 90, "Note: mg/L"))
    assert [rows[0][0], rows[-1][0]] == ["Table 1 Wells", "Note: mg/L"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0.00000000\n5L", "0.000000005L"), ("Total\nhardness", "Total hardness"), ("12\n345", "12; 345")],
)
def test_lines_are_joined_without_space_only_if_wrapped(text, expected):
    assert read_rows(draw_table([HEADER, ["W1", "7.1", text]]))[1][2] == expected


@pytest.mark.parametrize(("base", "mark", "expected"), [("1.28×10", "3", "1.28×10³"), ("120", "1", "120^¹")])
def test_raised_small_characters_are_superscripts(base, mark, expected):
    superscript = draw_text(LEFT + 2 * COLUMN_WIDTH + 5.5 + 6 * len(base), 158, mark, size=6)
    assert read_rows(draw_table([HEADER, ["W1", "7.1", base]]) + superscript)[1][2] == expected


def test_watermark_shading_and_overprinting_are_ignored():
    watermark = "BT /F1 20 Tf 0.7 0.7 -0.7 0.7 160 640 Tm (2024 DRAFT) Tj ET\n"
    shading = "q 0.9 g 160 670 50 12 re f Q\n"
    assert read_rows(shading + draw_table(ROWS) + draw_text(LEFT + 5.8, 132, "Site") + watermark) == ROWS


@pytest.mark.parametrize("page_entries", ["", "/Rotate 90"])
def test_sideways_table_is_read(page_entries):
    assert read_rows("0 1 -1 0 842 0 cm\n" + draw_table(ROWS, top=300), page_entries=page_entries) == ROWS


def test_table_inside_page_frame_is_read():
    frame = "30 60 530 720 re S\n" + draw_line(60, 62, 60, 782) + draw_text(35, 110, "A")
    rows = read_rows(frame + draw_text(LEFT, 110, "Table 1 Wells") + draw_table(ROWS))
    assert rows[-3:] == ROWS
    assert "Table 1 Wells" in rows[0][0]


@pytest.mark.parametrize("header", [[], [HEADER]])
def test_table_across_pages_is_one_grid(header):
    pages = [draw_table(ROWS, top=670), draw_table([*header, ["W3", "7.3", "140"]])]
    pages = [
        draw_text(LEFT, 50, "Annual report") + page + draw_text(290, 800, f"- {number} -")
        for number, page in enumerate(pages, 1)
    ]
    assert read_rows(*pages) == [*ROWS, ["W3", "7.3", "140"]]


def test_row_divided_by_page_break_is_joined():
    pages = draw_table([HEADER, ["Ordovician", "7.1", "120"]]), draw_table([["-2", "", ""], ROWS[2]])
    assert read_rows(*pages) == [HEADER, ["Ordovician-2", "7.1", "120"], ROWS[2]]


def test_row_without_results_after_page_break_is_separate():
    assert read_rows(draw_table(ROWS), draw_table([["W3", "", ""], ["W4", "7.4", "150"]]))[2:4] == [
        ROWS[2],
        ["W3", "", ""],
    ]


def test_merged_label_continues_after_page_break():
    pages = draw_table([*ROWS[:2], ["^", "7.2", "130"]]), draw_table([HEADER, ["", "7.3", "140"], ROWS[2]])
    assert [row[0] for row in read_rows(*pages)] == ["Site", "W1", "W1", "W1", "W2"]


def test_continued_table_inherits_caption_and_header():
    grids = read_grids(
        draw_text(LEFT, 110, "Table 1 Wells (mg/L)") + draw_table(ROWS),
        draw_text(LEFT, 110, "Table 1 (continued)") + draw_table([["W3", "7.3", "140"]]),
    )
    assert grids[1].cells[:, 0].tolist() == ["Table 1 Wells (mg/L)", "Table 1 (continued)", "Site", "W3"]


@pytest.mark.parametrize("rule_rows", [(0, 1, 3), (0, 1, 2, 3), (0, 1), ()])
def test_table_without_vertical_rules_is_read(rule_rows):
    assert read_rows(draw_unruled_table(ROWS, rule_rows)) == ROWS


def test_ambiguous_three_line_table_is_reported():
    page = draw_unruled_table([HEADER, ["", "7.0", "110"], ROWS[1], ["", "7.2", "130"]], (0, 1, 4))
    assert get_error_code(build_pdf(page)) == "file.unreadable_tables"
    read_grids(draw_table(ROWS), page, notes=(notes := []))
    assert [(note.code, list(note.values["pages"])) for note in notes] == [("file.unreadable_pages", ["2"])]


def test_scanned_pages_are_listed():
    read_grids(PICTURE, draw_table(ROWS), PICTURE + draw_text(LEFT, 50, "Appendix"), notes=(notes := []))
    assert [(note.code, list(note.values["pages"])) for note in notes] == [("file.scanned_pages", ["1", "3"])]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (build_pdf(PICTURE), "file.pdf_scanned"),
        (build_pdf(PICTURE + "3 Tr\n" + draw_unruled_table(ROWS, ())), "file.pdf_scanned"),
        (build_pdf(draw_text(LEFT, 100, "No results.")), "file.no_tables"),
        (build_pdf(draw_table(ROWS))[:200], "file.pdf_damaged"),
        (
            build_pdf(
                draw_table(ROWS),
                trailer=f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}>"
                " >>",
            ),
            "file.pdf_encrypted",
        ),
    ],
    ids=["scan", "recognised scan", "text", "truncated", "encrypted"],
)
def test_unreadable_pdf_is_refused_with_specific_code(content, code):
    assert get_error_code(content) == code


def test_page_limit_is_enforced():
    assert get_error_code(build_pdf(*[""] * (pdf_pages.MAX_PAGES + 1))) == "file.too_many_pages"
