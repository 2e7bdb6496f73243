"""The `describe` command and its job."""

import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import GOAF, IONS, ORDOVICIAN, format_records, read_csv_text
from messages import contains_message

from minewater.chemistry.statistics import MAX_CLUSTERING_SAMPLES, cluster_samples
from minewater.jobs.describe import describe_samples

UNSAFE_LABEL = "=<b>$x^$ {a}"


def simulate_rows(count=20):
    """Return rows of three sources, of which A and B have the same composition. The isotope line has slope 5."""
    rng = np.random.default_rng(0)
    rows = []
    for number, (source, water) in enumerate([("A", ORDOVICIAN), ("B", ORDOVICIAN), (UNSAFE_LABEL, GOAF)] * count):
        row = {"id": f"W{number}", "source": source, "mine": "一矿" if number < 30 else "二矿"}
        row["date"] = f"{2010 + number % 10}-05-06" if number % 20 else ""
        row |= zip(IONS, (water * rng.lognormal(0, 0.04, 6)).round(2).tolist(), strict=True)
        oxygen = round(rng.uniform(-9, -5), 2)
        rows.append(row | {"pH": round(rng.uniform(7, 8), 2), "d18O": oxygen, "d2H": round(5 * oxygen - 20, 2)})
    return rows


@pytest.fixture
def write_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_table(text):
        (tmp_path / "waters.csv").write_text(text, encoding="utf-8-sig")
        return "waters.csv"

    return write_table


@pytest.fixture
def file(write_table):
    return write_table(format_records(simulate_rows()))


def test_statistics_match_pandas_and_simulation_parameters(run, file):
    result = run("describe", file, "--format", "json").json
    calcium = pd.DataFrame(simulate_rows()).groupby("source")["Ca"]
    for source in result["sources"]:
        values, statistics = calcium.get_group(source["source"]), source["statistics"]["Ca"]
        expected = [values.min(), values.median(), values.mean(), values.std() / values.mean()]
        assert [statistics[key] for key in ("least", "median", "mean", "variation")] == pytest.approx(expected)
    assert result["isotope_line"]["slope"] == pytest.approx(5)
    separability = {(pair["first"], pair["second"]): pair["likeness"] for pair in result["comparisons"]}
    assert separability == {("A", "B"): "alike", (UNSAFE_LABEL, "A"): "apart", (UNSAFE_LABEL, "B"): "apart"}


def test_tables_and_figures_are_numbered_and_cited(run, file):
    run("describe", file, "--lang", "zh", "-o", "chapter.docx")
    document = docx.Document("chapter.docx")
    text = "\n".join(paragraph.text for paragraph in document.paragraphs)
    for word, size in (("表", len(document.tables)), ("图", len(document.inline_shapes))):
        numbers = [str(number + 1) for number in range(size)]
        assert re.findall(rf"^{word} (\d+)\u3000", text, re.MULTILINE) == numbers
        assert set(re.findall(rf"{word} (\d+)[）、。，]", text)) == set(numbers)
    assert len(document.inline_shapes) == 9
    assert "假定水温 25" in text
    assert "不能作为证明" in text


def test_chinese_workbook_has_no_untranslated_keys_or_formulas(run, file):
    run("describe", file, "--lang", "zh", "-o", "chapter.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook("chapter.xlsx") for row in sheet.rows for cell in row]
    assert not any(cell.data_type == "f" for cell in cells)
    latin_words = {word for cell in cells for word in re.findall("[a-z_]{4,}", str(cell.value or ""))}
    assert latin_words <= {"waters", "wateq", "pearman", "ibbs", "iper", "onferroni", "hitney"}


def test_filters_report_excluded_counts(run, file):
    result = run("describe", file, "--mine", "1号矿", "--years", "２０１０～2014", "--format", "json").json
    mine_note, years_note = (note["values"] for note in result["notes"][:2])
    assert (len(result["samples"]), mine_note["count"], years_note["count"], years_note["undated"]) == (13, 30, 17, 2)


@pytest.mark.parametrize(
    ("options", "code", "values"),
    [
        (["--mine", "九矿"], "describe.no_such_mine", {"mines": ["一矿", "二矿"]}),
        (["--years", "1990"], "describe.no_such_years", {"known": "2010–2019"}),
        (["--years", "2020-2015"], "describe.years_form", {}),
    ],
)
def test_unmatched_filter_reports_valid_values(run, file, options, code, values):
    assert contains_message(run("describe", file, *options, status=2).err, code, **values)


def test_labels_are_merged_and_invalid_rows_are_reported(run, write_table, tmp_path):
    rows = simulate_rows(3)
    rows[1]["pH"] = 0
    rows[2]["source"] = ""
    rows.append(rows[0] | {"id": "copy"})
    (tmp_path / "k.toml").write_text('[merge]\nLimestone = ["A", "B"]\n')
    result = run("describe", write_table(format_records(rows)), "--knowledge", "k.toml", "--format", "json").json
    limestone = result["sources"][1]
    assert (limestone["source"], limestone["count"], limestone["statistics"]["pH"]["count"]) == ("Limestone", 6, 5)
    samples_by_code = {note["code"]: note["values"].get("samples") for note in result["notes"]}
    assert samples_by_code["ledger.unlabelled"] == ["W2"]
    assert samples_by_code["ledger.repeated"] == ["copy"]
    assert samples_by_code["describe.impossible"] == ["W1"]


def test_non_detect_is_not_treated_as_missing():
    description = describe_samples(read_csv_text("id,pH,Na+K,Ca,Mg,Cl,SO4,HCO3\nA,7.4,30,100,28,28,<5,317\n"))
    assert description.statistics[""]["salinity"].median == 30 + 100 + 28 + 28 + 317
    assert description.saturation.minerals == ["calcite", "dolomite"]


def test_separability_is_undecided_with_one_site_per_source():
    rows = [row | {"site": row["source"]} for row in simulate_rows()]
    assert {
        pair.likeness for pair in describe_samples(read_csv_text(format_records(rows), "utf-8-sig")).comparisons
    } == {"undecided"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("id,Na+K,Ca,Mg,Cl,SO4,HCO3\nA,30,100,28,28,125,317\n", "describe.needs_clusters"),
        ("id,Fe,Mn\nA,<0.1,ND\nB,<0.1,ND\n", "describe.needs_boxes"),
        ("id,Na+K,Ca,Mg,Cl,SO4,HCO3\nA,20,50,30,10,30,60\nB,30,40,30,20,30,50\n", "describe.needs_gibbs"),
    ],
)
def test_section_without_data_states_its_requirements(run, write_table, tmp_path, text, code):
    run("describe", write_table(text), "-o", "chapter.html")
    assert contains_message((tmp_path / "chapter.html").read_text(encoding="utf-8"), code)


def test_cluster_tree_is_size_limited_and_separates_compositions():
    labels = np.arange(3 * MAX_CLUSTERING_SAMPLES) % 2
    meq = np.array([GOAF, ORDOVICIAN])[labels] * np.random.default_rng(0).lognormal(0, 0.05, (len(labels), 6))
    tree = cluster_samples(meq)
    assert len(tree.rows) == MAX_CLUSTERING_SAMPLES
    assert all(len(set(labels[tree.rows[tree.clusters == cluster]])) == 1 for cluster in set(tree.clusters))


def test_missing_minus_sign_is_reported_and_excluded_from_isotope_line():
    rows = simulate_rows()
    rows[4]["d18O"] *= -1
    result = describe_samples(read_csv_text(format_records(rows)))
    assert result.isotope_line.slope == pytest.approx(5, abs=0.01)
    assert [note.values["samples"] for note in result.notes if note.code == "describe.lost_minus"] == [["W4"]]


def test_tds_in_grams_per_litre_is_excluded(run, write_table):
    rows = [row | {"TDS": round(sum(row[ion] for ion in IONS) / 1000, 3)} for row in simulate_rows()]
    result = run("describe", write_table(format_records(rows)), "--format", "json").json
    assert "TDS" not in result["sources"][0]["statistics"]
    [note] = [note["text"] for note in result["notes"] if note["code"] == "describe.wrong_tds"]
    assert "W58, W59" in note


def test_tenfold_ion_error_is_reported_with_source_statistics(run, write_table):
    rows = simulate_rows()
    rows[4]["Ca"] *= 10
    assert contains_message(
        run("describe", write_table(format_records(rows))).out, "describe.unbalanced", samples=["W4"]
    )
