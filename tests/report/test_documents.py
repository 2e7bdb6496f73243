import csv
import html
import io
import re

import docx
import openpyxl
import pytest
from helpers import IONS, format_csv
from messages import build_message_pattern, contains_message, format_message

SPECIAL_IDS = ["<b>x</b>", "=1+1", "$x^$", "[red]y[/red]", "@ABS(1)", "esc\x1b[31m"]


@pytest.fixture
def special_ids_file(working_directory):
    rows = [[name, 58, 93, 31, 38, 156, 323] for name in SPECIAL_IDS]
    (working_directory / "odd.csv").write_text(format_csv([["id", *IONS], *rows]), encoding="utf-8")
    return "odd.csv"


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_word_memo_starts_with_conclusion_and_has_signature_lines_before_its_appendix(working_directory, run, lang):
    run("report", "inrush.csv", "--model", "model.json", "--sample", "SIM-N2", "--lang", lang, "-o", "memo.docx")
    document = docx.Document("memo.docx")
    texts = [paragraph.text for paragraph in document.paragraphs if paragraph.text]
    assert texts[3].startswith("Ordovician limestone")
    assert re.match(build_message_pattern("verdict.likeliest", lang=lang), "".join(texts[5].split()))
    [signature_index] = [index for index, text in enumerate(texts) if "____" in text]
    assert "Fisher" in texts[signature_index + 1]
    assert len(document.inline_shapes) == 2


def test_html_memo_is_self_contained_and_escapes_text(working_directory, run, special_ids_file):
    run("report", special_ids_file, "--model", "model.json", "-o", "memo.html")
    page = (working_directory / "memo.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>" not in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    summary, piper, trust = (
        html.unescape(page).index(format_message(code))
        for code in ("word.summary", "figure.piper", "identify.reliability")
    )
    assert summary < piper < trust


def test_memo_accepts_a_standard_by_its_title(working_directory, run):
    (working_directory / "river.csv").write_text("id,F\nW1,5\n", encoding="utf-8")
    for standard, output in (("gb3838:IV", "by_key.html"), ("地表水Ⅳ类", "by_title.html")):
        run("report", "river.csv", "--standard", standard, "-o", output)
    assert (working_directory / "by_title.html").read_bytes() == (working_directory / "by_key.html").read_bytes()


def test_workbook_has_numeric_cells_frozen_headers_fills_and_no_formulas(working_directory, run, special_ids_file):
    run("report", special_ids_file, "--model", "model.json", "--standard", "gb5749", "-o", "memo.xlsx")
    workbook = openpyxl.load_workbook("memo.xlsx")
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet.rows for cell in row)
    analyses, classes = workbook[format_message("check.sheet")], workbook[format_message("grade.sheet")]
    assert (analyses["A3"].value, analyses["B3"].value, analyses.freeze_panes) == ("=1+1", 58, "B2")
    assert (classes["B2"].value, classes["B2"].fill.fgColor.rgb) == ("III", "FFFFF7C2")


def test_control_characters_do_not_break_word(working_directory, run, special_ids_file):
    run("report", special_ids_file, "-o", "memo.docx")
    assert "=1+1" in [paragraph.text for paragraph in docx.Document("memo.docx").paragraphs]


@pytest.mark.parametrize(
    "command", [["check"], ["grade"], ["identify", "--model", "model.json"], ["mix", "--model", "model.json"]]
)
def test_csv_and_terminal_output_escape_text(run, special_ids_file, command):
    names = [
        row["sample"] for row in csv.DictReader(io.StringIO(run(*command, special_ids_file, "--format", "csv").out))
    ]
    assert names[:5] == ["<b>x</b>", "'=1+1", "$x^$", "[red]y[/red]", "'@ABS(1)"]
    if command != ["check"]:
        output = run(*command, special_ids_file).out
        assert "[red]y[/red]" in output
        assert "\x1b" not in output


def test_reuse_screening_reports_only_measured_indicator_count(working_directory, run):
    (working_directory / "one.csv").write_text("id,Cl,SO4\nA,10,20\n")
    assert contains_message(run("grade", "one.csv").out, "grade.no_exceedance", count=2, total=39)
