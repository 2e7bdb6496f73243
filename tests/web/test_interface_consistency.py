"""The terminal, JSON, CSV, Excel, memo, web app and Python API agree on each sample."""

import csv
import html
import io
import re
from itertools import product

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from apps import (
    is_likeliest,
    translator,
)
from helpers import GOAF, INTERMEDIATE_LIMESTONE, IONS, SANDSTONE, SEA_WATER, format_csv
from messages import contains_message

from minewater import SourceClassifier
from minewater.core.storage import Upload

SAMPLES = {
    "plain": [*SANDSTONE, ""],
    "ambiguous": [*INTERMEDIATE_LIMESTONE, ""],
    "blend": [96.4, 72.0, 21.9, 64.6, 176.4, 252.9, ""],
    "diluted": [*(0.3 * np.array(GOAF)), ""],
    "sulfide": [*SANDSTONE, 8],
    "sea": [*SEA_WATER, ""],
    "mistyped": [2180, *SANDSTONE[1:], ""],
    "sparse": ["", "", "", 60, "", "", ""],
}
ARGUMENTS = ("new.csv", "--ledger", "past.csv")


@pytest.fixture
def expected(working_directory, ledger):
    """The Python API's verdicts, from a ledger in which Taiyuan limestone has too few sites."""
    ledger_frame = ledger.to_frame()
    ledger_frame = ledger_frame[
        (ledger_frame["source"] != "Taiyuan limestone") | ledger_frame["site"].isin([f"T{n}" for n in range(1, 8)])
    ]
    ledger_frame.to_csv("past.csv", index=False)
    (working_directory / "new.csv").write_text(
        format_csv([["sample", *IONS, "H2S"], *([name, *row] for name, row in SAMPLES.items())])
    )
    sample_frame = pd.read_csv("new.csv")
    model = SourceClassifier().fit(ledger_frame, ledger_frame["source"])
    verdicts = model.verdicts(sample_frame)
    assert [set(model.classes_[row]) for row in model.predict_candidates(sample_frame)] == [
        set(verdict.candidates) for verdict in verdicts
    ]
    assert verdicts[0].candidates["Taiyuan limestone"] == "too_few_sites"
    assert {hazard.level for verdict in verdicts for hazard in verdict.hazards.values()} == {
        "indicated",
        "possible",
        "unlikely",
    }
    return {
        verdict.sample: (
            verdict.source,
            set(verdict.candidates),
            {name: (hazard.level, hazard.share_high) for name, hazard in verdict.hazards.items()},
        )
        for verdict in verdicts
    }


def parse_rows(
    rows, level="hazard_{}", fraction="share_high_{}", sample="sample", source="source", candidates="candidates"
):
    return {
        row[sample]: (
            row[source] or None,
            set(row[candidates].split("; ")),
            {
                name: (row[level.format(name)], float(row[fraction.format(name)]))
                for name in ("Goaf water", "Ordovician limestone")
            },
        )
        for row in rows
    }


def parse_report(lines, sources):
    """Return the source, candidates and hazards that the first four lines under each sample's heading state."""
    lines = [line.strip() for line in lines if line.strip() not in ("", translator("memo.conclusion"))]
    results = {}
    for name in SAMPLES:
        start = len(lines) - lines[::-1].index(name)
        sample_lines = lines[start : start + 4]
        hazards = {}
        for line, source, level in product(sample_lines, sources, ("indicated", "possible", "unlikely")):
            if contains_message(line, "verdict.hazard", source=source, level=translator(f"verdict.{level}")):
                percentage = re.search(r" (\d+)%", line)
                hazards[source] = (level, int(percentage[1]) / 100 if percentage else 1.0)
        if contains_message(" ".join(sample_lines), "verdict.none"):
            results[name] = (None, set(sources), hazards)
            continue
        [(conclusion, likeliest)] = [pair for pair in product(sample_lines, sources) if is_likeliest(*pair)]
        candidates = {source for source in sources if source in conclusion}
        candidates |= {source for source, (level, _) in hazards.items() if level != "unlikely"}
        results[name] = (likeliest, candidates, hazards)
    return results


def test_all_interfaces_report_the_same_verdict(working_directory, run, client, training, expected):
    sources = training.model.sources
    results = {"terminal": parse_report(run("identify", *ARGUMENTS).out.splitlines(), sources)}

    records = run("identify", *ARGUMENTS, "--format", "json").json["samples"]
    results["JSON"] = {
        item["sample"]: (
            item["source"],
            set(item["candidates"]),
            {n: (hazard["level"], hazard["share_high"]) for n, hazard in item["hazards"].items()},
        )
        for item in records
    }
    mixing_records = run("mix", *ARGUMENTS, "--format", "json").json["samples"]
    assert [item["hazards"] for item in mixing_records] == [item["hazards"] for item in records]

    results["CSV"] = parse_rows(csv.DictReader(io.StringIO(run("identify", *ARGUMENTS, "--format", "csv").out)))
    for command in ("identify", "report"):
        run(command, *ARGUMENTS, "-o", "out.xlsx")
        header, *rows = openpyxl.load_workbook("out.xlsx")[translator("identify.sheet")].values
        titles = [translator(code, name="{}") for code in ("column.hazard_of", "column.most_of")]
        titles += map(translator, ("column.sample", "column.source", "column.candidates"))
        results[f"Excel, {command}"] = parse_rows([dict(zip(header, row, strict=True)) for row in rows], *titles)

    run("report", *ARGUMENTS, "-o", "memo.docx")
    results["Word"] = parse_report([paragraph.text for paragraph in docx.Document("memo.docx").paragraphs], sources)
    run("report", *ARGUMENTS, "-o", "memo.html")
    pages = {"HTML": (working_directory / "memo.html").read_text(encoding="utf-8")}
    project_path = client.create_project("past", Upload("past.csv", (working_directory / "past.csv").read_bytes()))
    batch = client.submit_form(
        f"{project_path}identify/many", "ask", file=Upload("new.csv", (working_directory / "new.csv").read_bytes())
    )
    pages["app, download"] = client.get(batch.url, params={"download": "html"}).text
    pages["app"] = ""
    for row, name in enumerate(SAMPLES, 1):
        page_html = client.load_page(f"{batch.url}/{row}").text
        pages["app"] += f"<h2>{name}</h2>" + page_html[page_html.index(f"<h2>{translator('memo.conclusion')}</h2>") :]
    for name, page in pages.items():
        results[name] = parse_report(map(html.unescape, re.findall(r"<(?:h2|p)\b[^>]*>([^<]*)", page)), sources)

    assert results == dict.fromkeys(results, expected)
