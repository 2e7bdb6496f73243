"""The source identification memo: required content, excluded content, and page layout in LibreOffice."""

import io
import os
import re
import shutil
import subprocess
import tomllib
from html import unescape
from pathlib import Path

import docx
import openpyxl
import pytest
from helpers import GOAF, IONS, SANDSTONE, format_csv, make_samples, read_csv_text
from matplotlib.figure import Figure
from messages import contains_message, format_message

from minewater.core.diagnostics import Translator
from minewater.identification.response_actions import load_bundled_actions_file
from minewater.jobs.identify import identify_samples
from minewater.report.blocks import FirstPageEnd, Heading, Picture, Signatures, Text
from minewater.report.figures import piper, sample_piper
from minewater.report.views.demo import simulate_demo_mine
from minewater.report.word import render_word_document

REPORT_ARGUMENTS = ("report", "inrush.csv", "--model", "model.json", "--sample", "SIM-N2")
METADATA_ARGUMENTS = ("--mine", "一矿", "--site", "3102工作面", "--time", "2025-05-19 08:30", "--flow", "2 m3/min")
METADATA_ARGUMENTS += ("--temperature", "24", "--circumstances", "下端头底板出水，伴有底鼓，水量一小时内增大十倍。")
ALARM_MEMO_ARGUMENTS = ("report", "monitoring.csv", "--model", "model.json", "--sample", "SIM-T10")
ALARM_MEMO_ARGUMENTS += METADATA_ARGUMENTS[-2:]


def render_memo_text(run, *arguments):
    run(*arguments, "-o", "memo.html")
    page = Path("memo.html").read_text(encoding="utf-8").partition("</style>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_memo_contains_metadata_options(working_directory, run):
    text = render_memo_text(run, *REPORT_ARGUMENTS, *METADATA_ARGUMENTS, "--rule-out", "Roof sandstone")
    for code, value in (
        ("fact.mine", "一矿"),
        ("fact.site", "3102工作面"),
        ("fact.time", "2025-05-19 08:30"),
        ("fact.flow", "120 m³/h"),
        ("fact.temperature", "24 °C"),
    ):
        assert f"{format_message(code)} {value}" in text
    assert "伴有底鼓" in text
    assert contains_message(text, "verdict.ruled_out", sources=["Roof sandstone"])
    # The other samples in the file are not the history of this site.
    assert not contains_message(text, "watch.toward")
    assert not contains_message(text, "watch.toward_either")


def test_metadata_options_trigger_hazard_indicators(working_directory, run):
    text = render_memo_text(run, *REPORT_ARGUMENTS, "--temperature", "41")
    assert contains_message(text, "verdict.signs")
    assert contains_message(text, "sign.above", analyte="temperature", qualifier="", value=41, unit="°C")
    text = render_memo_text(run, *REPORT_ARGUMENTS, "--circumstances", "水有臭鸡蛋味")
    assert contains_message(text, "verdict.hazard", source="Goaf water", level=format_message("verdict.possible"))
    assert f"{format_message('fact.time')} 2025-05-19 08:30" in render_memo_text(
        run, *REPORT_ARGUMENTS, "--time", "2025-05-19 8点半"
    )


@pytest.mark.parametrize(
    ("option", "code"),
    [
        (("--flow", "much"), "error.particular"),
        (("--time", "2020-01-01"), "error.particular_differs"),
        (("--time", "2190-01-01"), "error.particular"),
    ],
)
def test_unparsable_or_conflicting_metadata_is_rejected(working_directory, run, option, code):
    result = run("report", "monitoring.csv", "--model", "model.json", "--sample", "SIM-T1", *option, status=2)
    assert contains_message(result.err, code, given=option[1])


def format_step(source, level, steps):
    """Return the memo line that lists `steps` for `source` at the hazard `level`."""
    occasion = format_message("memo.for_level", sources=[source], level=format_message(f"verdict.{level}"))
    return format_message(
        "memo.response_action", occasion=occasion, steps="; ".join(step.rstrip(".") for step in steps)
    )


def test_response_actions_match_hazard_level_and_can_be_overridden(working_directory, run):
    text = render_memo_text(run, *REPORT_ARGUMENTS)
    default_steps = tomllib.loads(load_bundled_actions_file("en").content.decode())
    assert format_step("Ordovician limestone", "possible", default_steps["possible"]) in text
    assert format_step("Goaf water", "unlikely", default_steps["unlikely"]) in text
    assert contains_message(text, "memo.default_actions")
    steps = (
        'indicated = ["A"]\npossible = ["B"]\nunlikely = ["C"]\n[sources."goaf water"]\nunlikely = ["Sound the wall"]'
    )
    (working_directory / "steps.toml").write_text(steps)
    lines = [
        format_step("Ordovician limestone", "possible", ["B"]),
        format_step("Goaf water", "unlikely", ["Sound the wall"]),
    ]
    assert " ".join(lines) in render_memo_text(run, *REPORT_ARGUMENTS, "--steps", "steps.toml")
    (working_directory / "steps.toml").write_text('possible = ["B"]')
    assert contains_message(
        run(*REPORT_ARGUMENTS, "--steps", "steps.toml", status=2).err, "error.key_missing", key="indicated"
    )


def test_default_file_name_has_sample_and_date_and_does_not_overwrite(working_directory, run):
    for _ in range(2):
        run(*REPORT_ARGUMENTS, "--time", "2025-05-19", "--lang", "zh")
    assert {path.name for path in working_directory.glob("*.docx")} == {
        f"突水水源判别报告_SIM-N2_2025-05-19{suffix}.docx" for suffix in ("", " (2)")
    }
    (working_directory / "odd.csv").write_text(format_csv([["id", "date", *IONS], ["../a:b", "2025-01-02", *GOAF]]))
    run("report", "odd.csv")
    assert (working_directory / f"{format_message('memo.file_quality')}_..-a-b_2025-01-02.docx").exists()


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_memo_contains_no_cli_options_or_internal_terms(working_directory, run, lang):
    (working_directory / "one.csv").write_text(format_csv([["id", *IONS, "what"], ["A", 58, 93, 31, 38, 156, 323, 1]]))
    text = render_memo_text(run, "report", "one.csv", "--model", "model.json", "--lang", lang)
    assert not re.search(r"--[a-z]|GB/T 14848|\(0–100\)|置信度|置信水平|\.tsv", text)


@pytest.fixture
def chinese_demo_directory(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    run("demo", "--save", ".", "--lang", "zh")
    run("train", "simulated-ledger.csv", "-o", "model.json")
    return tmp_path


def test_the_chinese_demo_has_no_english_names():
    for upload in vars(simulate_demo_mine(Translator("zh"))).values():
        assert not re.search(r"water|stone|source|site|date", upload.content.decode())


def test_chinese_workbooks_contain_no_untranslated_keys(chinese_demo_directory, run):
    model_arguments = ("--model", "model.json")
    for arguments in (
        ("grade", "simulated-quality.csv"),
        ("check", "simulated-quality.csv"),
        ("identify", "simulated-inrush.csv", *model_arguments),
        ("mix", "simulated-monitoring.csv", *model_arguments),
        ("watch", "simulated-monitoring.csv", *model_arguments),
        ("rules", "model.json"),
        ("evaluate", "simulated-ledger.csv", "--methods", "fisher", "--jobs", "1"),
    ):
        run(*arguments, "--lang", "zh", "-o", "out.xlsx")
        sheets = openpyxl.load_workbook("out.xlsx").worksheets
        if arguments[0] == "check":  # its first and last sheets repeat the input file's headings
            sheets = sheets[1:-1]
        cells = {
            str(cell) for sheet in sheets for line in sheet.values for cell in line if isinstance(cell, str | bool)
        }
        english_cells = {
            cell
            for cell in cells
            if re.search(
                r"[a-z]{4}|[a-z]_[a-z]|\d of \d|True|False",
                re.sub(r"simulated-\w+|minewater|Excel|Fisher|Kendall", "", cell),
            )
        }
        assert english_cells == set(), arguments


def extract_page_texts(file):
    """Return the text of each page of `file`, as converted to PDF by LibreOffice."""
    if not (shutil.which("soffice") and shutil.which("pdftotext")):
        assert not os.environ.get("MINEWATER_REQUIRE_PROGRAMS"), "LibreOffice and pdftotext are needed"
        pytest.skip("needs LibreOffice and pdftotext")
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "pdf", file], check=True, capture_output=True, timeout=180
    )
    text = subprocess.run(
        ["pdftotext", "-layout", Path(file).with_suffix(".pdf"), "-"], check=True, capture_output=True
    ).stdout
    return text.decode().split("\f")[:-1]


def remove_whitespace(text):
    return "".join(text.split())


def test_libreoffice_renders_word_memo_on_two_pages_and_an_appendix_without_splitting_numbers(
    chinese_demo_directory, run
):
    run("report", "simulated-inrush.csv", *REPORT_ARGUMENTS[2:], *METADATA_ARGUMENTS, "--lang", "zh", "-o", "memo.docx")
    first_page, second_page, appendix = extract_page_texts("memo.docx")
    for phrase in (
        "突水水源判别报告",
        "3102工作面",
        "最可能是太灰水",
        "建议措施",
        "Piper三线图",
        "历史水样（mg/L）",
        "第1页，共3页",
    ):
        assert phrase in remove_whitespace(first_page)
    for phrase in ("判别依据", "库尔洛夫式", "Fisher判别结果", "总工程师", "第2页，共3页"):
        assert phrase in remove_whitespace(second_page)
    token_pattern = re.compile(r"\d[\d.]*\d|[A-Za-z]\w+", re.ASCII)
    document_tokens = [
        token for paragraph in docx.Document("memo.docx").paragraphs for token in token_pattern.findall(paragraph.text)
    ]
    rendered_tokens = token_pattern.findall(first_page + second_page + appendix)
    assert [
        token for token in set(document_tokens) if rendered_tokens.count(token) < document_tokens.count(token)
    ] == []


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_first_word_page_holds_a_long_conclusion_with_an_alarm(working_directory, run, lang):
    run(*ALARM_MEMO_ARGUMENTS, "--lang", lang, "-o", "memo.docx")
    first_page, second_page, *_ = map(remove_whitespace, extract_page_texts("memo.docx"))
    document = docx.Document("memo.docx")
    last_similar_sample = document.tables[1].cell(3, 0).text
    for code in ("memo.conclusion", "memo.response_actions", "figure.piper"):
        assert remove_whitespace(format_message(code, lang=lang)) in first_page
    assert last_similar_sample in first_page
    total = remove_whitespace(format_message("reason.total", lang=lang))
    assert (total in first_page, total in second_page) == (False, True)


@pytest.mark.parametrize(("line_count", "has_page_break"), [(5, True), (35, True), (70, False)])
def test_figure_shrinks_to_fit_the_first_page_or_the_break_is_omitted(line_count, has_page_break):
    picture = Picture(lambda: Figure((5, 4)).add_subplot(), "Figure", 14)
    blocks = [*[Text("A line")] * line_count, picture, FirstPageEnd(), Text("Behind")]
    document = docx.Document(io.BytesIO(render_word_document("Title", blocks, Translator())))
    [shape] = document.inline_shapes
    assert (shape.width.cm == pytest.approx(14)) == (line_count == 5)
    assert shape.height.cm > 5.4
    assert any(paragraph.paragraph_format.page_break_before for paragraph in document.paragraphs) == has_page_break


@pytest.mark.parametrize(
    ("line_counts", "expected_breaks"),
    [((20, 40), ["", "Appendix"]), ((20, 58), ["Appendix"]), ((54, 58), []), ((20, 90), ["", "Appendix"])],
    ids=["fits", "overflow-moves-to-first-page", "both-pages-full", "third-page-is-needed"],
)
def test_signatures_are_not_left_on_a_nearly_empty_page(line_counts, expected_breaks):
    first_page, second_page = ([Text("A line")] * count for count in line_counts)
    blocks = [*first_page, FirstPageEnd(), *second_page, Signatures(["Checked"]), Heading("Appendix", starts_page=True)]
    document = docx.Document(io.BytesIO(render_word_document("Title", blocks, Translator())))
    breaks = [paragraph.text for paragraph in document.paragraphs if paragraph.paragraph_format.page_break_before]
    assert breaks == expected_breaks


def test_estimated_ion_is_named_beside_the_source_and_plotted(working_directory, run):
    (working_directory / "one.csv").write_text(format_csv([["id", *IONS], ["A", "", 93, 31, 38, 156, 323]]))
    run("report", "one.csv", "--model", "model.json", "-o", "memo.html")
    first_page = Path("memo.html").read_text(encoding="utf-8").partition("</section>")[0]
    assert contains_message(re.search('<p class="lead">(.*)</p>', first_page)[1], "sample.estimated", feature="Na+K")
    assert format_message("figure.piper") in first_page


def test_piper_diagram_greys_the_sources_that_the_conclusion_does_not_name(training, monkeypatch):
    monkeypatch.setattr(sample_piper, "COLOURS", ("blue", "red"))  # fewer than the ledger's sources
    result = identify_samples(make_samples(SANDSTONE), training)
    ax = sample_piper.draw_sample_piper(result, 0, Translator(), "compact")
    *sources, _, background = (text.get_text() for text in ax.get_legend().get_texts())
    assert set(sources) == {"Roof sandstone", *training.model.hazardous}
    assert background == format_message("memo.other_sources", count=1)


def test_piper_diagram_plots_a_complete_sample_where_the_public_figure_does(training):
    samples = read_csv_text(format_csv([["id", *IONS, "CO3"], ["A", *SANDSTONE, 60]]))
    ax = sample_piper.draw_sample_piper(identify_samples(samples, training), 0, Translator(), "compact")
    points, _legend_handle = ax.lines[-2:]
    assert points.get_xydata() == pytest.approx(piper(samples).lines[0].get_xydata())


def test_libreoffice_prints_workbook_without_splitting_rows(chinese_demo_directory, run):
    run("report", "simulated-inrush.csv", *REPORT_ARGUMENTS[2:], *METADATA_ARGUMENTS, "--lang", "zh", "-o", "memo.xlsx")
    pages = extract_page_texts("memo.xlsx")
    sheet_count = len(openpyxl.load_workbook("memo.xlsx").sheetnames)
    assert sheet_count <= len(pages) <= sheet_count + 3
    assert "最可能是太灰水" in remove_whitespace(pages[0])
    assert all("SIM-N2" in page for page in pages[1 - sheet_count : -2])  # the last two are Fisher's functions
