"""Change alarms appear in the output of `watch`, `mix` and `report`."""

import io
import re

import docx
import openpyxl
import pytest
from helpers import GOAF, ORDOVICIAN, SANDSTONE, format_records, make_site_series, mix_waters
from messages import contains_message, format_message

BREAKTHROUGH = make_site_series([SANDSTONE] * 11 + [mix_waters(GOAF, 0.9)])
ALARM_PREFIX = format_message("watch.toward", source="Goaf water", since="2025-03-24", estimate=0, low=0, high=0)[:20]
MODEL = ("--model", "model.json")


def contains_hazard_alarm(text, **values):
    return any(contains_message(text, code, **values) for code in ("watch.toward", "watch.toward_either"))


def contains_breakthrough_alarm(text):
    """Return whether `text` reports the alarm that `BREAKTHROUGH` raises at site F."""
    return contains_message(text, "watch.at_site", site="F", text=ALARM_PREFIX) and contains_message(
        text, "watch.toward", source="Goaf water", since="2025-03-24"
    )


def write_series(directory, *series, omit=()):
    rows = [{key: cell for key, cell in row.items() if key not in omit} for rows in series for row in rows]
    (directory / "faces.csv").write_text(format_records(rows), encoding="utf-8")
    return "faces.csv"


@pytest.mark.parametrize("command", ["watch", "mix"])
def test_output_starts_with_alarm(working_directory, run, command):
    file = write_series(working_directory, make_site_series([SANDSTONE] * 9, site="E"), BREAKTHROUGH)
    output = run(command, file, *MODEL).out
    assert contains_message("".join(output.splitlines()[:3]), "watch.at_site", site="F", text=ALARM_PREFIX)
    assert contains_breakthrough_alarm(output)
    samples = run(command, file, *MODEL, "--format", "json").json["samples"]
    assert [sample["alarm"] for sample in samples[-2:]] == ["none", "hazard"]


@pytest.mark.parametrize("command", ["watch", "report"])
def test_documents_include_alarm_and_figure(working_directory, run, command):
    file = write_series(working_directory, BREAKTHROUGH)
    for suffix in ("docx", "html", "xlsx"):
        run(command, file, *MODEL, "-o", f"memo.{suffix}")
    document = docx.Document("memo.docx")
    assert contains_breakthrough_alarm(" ".join(paragraph.text for paragraph in document.paragraphs[:6]))
    assert len(document.inline_shapes) >= 1
    assert contains_breakthrough_alarm((working_directory / "memo.html").read_text(encoding="utf-8"))
    workbook = openpyxl.load_workbook(io.BytesIO((working_directory / "memo.xlsx").read_bytes()))
    alarms = [row[3] for row in workbook[format_message("watch.sheet")].values]
    assert alarms[-2:] == [format_message("watch.none"), format_message("watch.hazard")]


def test_selected_sample_is_compared_with_site_history(working_directory, run):
    file = write_series(working_directory, make_site_series([SANDSTONE] * 11 + [mix_waters(ORDOVICIAN, 0.2)]))
    run("report", file, *MODEL, "--sample", "F-12", "-o", "memo.html")
    memo = (working_directory / "memo.html").read_text(encoding="utf-8")
    assert contains_hazard_alarm(memo, source="Ordovician limestone")
    assert run("mix", file, *MODEL, "--sample", "F-12", "--format", "json").json["samples"][0]["alarm"] == "hazard"


def test_undated_sample_raises_alarm_and_note(working_directory, run):
    result = run(
        "watch", write_series(working_directory, [*BREAKTHROUGH[:-1], BREAKTHROUGH[-1] | {"date": ""}]), *MODEL
    )
    assert contains_hazard_alarm(result.out, since="F-12")
    assert contains_message(result.err, "series.no_date", count=1, samples=["F-12"])


@pytest.mark.parametrize("command", ["watch", "mix"])
@pytest.mark.parametrize("start", ["2025-01-06", "2025-06-02"])
def test_two_stable_series_without_site_column_raise_no_alarm(working_directory, run, command, start):
    file = write_series(
        working_directory,
        make_site_series([SANDSTONE] * 8),
        make_site_series([ORDOVICIAN] * 8, site="G", start=start),
        omit=["site"],
    )
    result = run(command, file, *MODEL, "--format", "json").json
    assert {sample["alarm"] for sample in result["samples"]} == {"no_baseline"}
    assert not result.get("trends")
    assert not contains_hazard_alarm(run(command, file, *MODEL).out)


def test_change_without_site_column_gives_warning(working_directory, run):
    file = write_series(working_directory, BREAKTHROUGH, omit=["site"])
    for command in ("watch", "mix"):
        assert contains_message(run(command, file, *MODEL).out, "watch.if_one_site", sample="F-12")
    assert contains_message(run("watch", file, *MODEL).err, "watch.name_site")
    assert contains_breakthrough_alarm(run("watch", file, *MODEL, "--site", "F").out)


def test_hazardous_baseline_is_reported(working_directory, run):
    out = run("watch", write_series(working_directory, make_site_series([GOAF] * 8)), *MODEL).out
    assert contains_message(out, "watch.hazard_without_shift", source="Goaf water", sites=["F"])
    assert contains_message(out, "watch.false_alarms")


def test_baseline_accepts_ascii_and_chinese_punctuation(working_directory, run):
    file = write_series(working_directory, make_site_series([SANDSTONE] * 4 + [GOAF] * 8))
    for period in ("F=2025-02-03..", "F＝2025年2月3日至2025年3月3日"):
        assert run("watch", file, *MODEL, "--baseline", period, "--format", "json").json["sites"][0]["alarm"] == "none"
    assert contains_message(run("watch", file, *MODEL, "--baseline", "2025", status=2).err, "error.period_form")


@pytest.mark.parametrize("count", [1, 2, 5, 70])
def test_figure_supports_any_series_length(working_directory, run, count):
    rows = make_site_series([SANDSTONE] * count, 气味=["无"] * count, flow=["", *[9] * (count - 1)])
    run("plot", "watch", write_series(working_directory, rows), *MODEL, "-o", "site.svg", "--lang", "zh")
    labels = re.findall("<!-- (.*?) -->", (working_directory / "site.svg").read_text(encoding="utf-8"))
    assert sum("mg/L" in label for label in labels) == 6
    assert any("m³/h" in label for label in labels) == (count > 1)
