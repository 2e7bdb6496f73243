"""The chapter's comparison between years, its conclusion, its restriction to one mine, and its box plots."""

import numpy as np
import pandas as pd
import pytest
from helpers import GOAF, IONS, ORDOVICIAN
from messages import contains_message, format_message
from scipy.stats import mannwhitneyu

import minewater as mw
from minewater.report import figures


def simulate_frame(sulfate_factor=1.0):
    """Return 40 sites of each of two sources. From 2016, the sulfate of C3 is multiplied by `sulfate_factor`."""
    rng = np.random.default_rng(0)
    rows = []
    for number, (source, water) in enumerate([("C3", ORDOVICIAN), ("Goaf", GOAF)] * 40):
        year = 2014 + number // 20
        row = {"id": f"H{number}", "mine": "一矿" if number % 4 < 2 else "二矿", "site": f"S{number}", "source": source}
        row |= {"date": f"{year}-05-06", **dict(zip(IONS, (water * rng.lognormal(0, 0.04, 6)).round(2), strict=True))}
        row["SO4"] *= sulfate_factor if source == "C3" and year >= 2016 else 1
        rows.append(row)
    return pd.DataFrame(rows)


def render_text(result, tmp_path):
    result.save(tmp_path / "chapter.txt")
    return (tmp_path / "chapter.txt").read_text(encoding="utf-8")


def test_change_between_years_is_found_only_where_it_was_simulated(tmp_path):
    frame = simulate_frame(1.15)
    result = mw.describe(frame)
    changed, unchanged = result.details.period_comparisons
    assert (changed.earlier, changed.later, unchanged.changes) == ((2014, 2015), (2016, 2017), ())
    sulfate = frame[frame["source"] == "C3"].groupby(frame["date"] >= "2016")["SO4"]
    change = changed.changes[0]
    assert (change.indicator, change.is_higher) == ("SO4", True)
    assert [change.earlier_median, change.later_median] == pytest.approx(sulfate.median().tolist())
    assert change.separation == pytest.approx(mannwhitneyu(sulfate.get_group(True), sulfate.get_group(False))[0] / 400)
    conclusion = render_text(result, tmp_path).rpartition(format_message("describe.conclusion"))[2]
    assert contains_message(conclusion, "describe.concluded_change", sources="C3", later="2016–2017")
    assert contains_message(conclusion, "describe.concluded_no_change", sources="Goaf")
    assert contains_message(conclusion, "describe.concluded_pairs", count=1, apart=1)


def test_period_statistics_match_pandas():
    frame = simulate_frame()
    periods = mw.describe(frame).to_frame("periods").query("indicator == 'Ca'")
    expected = frame.groupby(["source", frame["date"].str[:4]])["Ca"].median()
    assert periods["median"].tolist() == pytest.approx(expected.tolist())


def test_repeated_samples_of_one_site_are_not_tested(tmp_path):
    result = mw.describe(simulate_frame(2).assign(site="S1"))
    assert [comparison.is_tested for comparison in result.details.period_comparisons] == [False, False]
    assert not contains_message(render_text(result, tmp_path), "describe.concluded_no_change")


def test_single_year_states_what_a_comparison_needs_and_clusters_have_no_aquifer_codes(tmp_path):
    result = mw.describe(simulate_frame().replace("C3", "Limestone"), years=2015)
    text = render_text(result, tmp_path)
    assert contains_message(text, "describe.needs_years")
    labels = [label.get_text() for label in figures.cluster_tree(result).get_yticklabels()]
    assert contains_message(text, "describe.cluster_name", number=1)
    assert not any(f"C{number}" in " ".join([text, *labels]) for number in range(1, 5))


@pytest.mark.parametrize("kind", ["csv", "transposed", "mine"])
def test_one_mine_has_its_name_in_the_title_and_only_its_own_faults(kind, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulate_frame().astype(object)
    frame.loc[[1, 2, 3], "Ca"] = "8o.1"
    frame.loc[6, "date"] = "2014-13-45"
    file = "waters.csv"
    frame.T.to_csv(file, header=False) if kind == "transposed" else frame.to_csv(file, index=False)
    if kind == "mine":
        run("ledger", "import", "our.mine", file)
        run("ledger", "exclude", "our.mine", "H8,H10", "--reason", "contaminated")
        file = "our.mine"
    notes = {note.code: note.values for note in mw.describe(file, mine="1号矿").notes}
    assert (notes["read.unreadable"]["count"], "read.invalid_dates" in notes) == (1, False)
    assert notes.get("mine.excluded_rows", {}).get("samples") == (["H8"] if kind == "mine" else None)
    other_notes = {note.code: note.values for note in mw.describe(file, mine="二矿").notes}
    assert (other_notes["read.unreadable"]["count"], other_notes["read.invalid_dates"]["count"]) == (2, 1)
    result = mw.describe(file, mine="1号矿", years="2014-2016", lang="zh")
    assert render_text(result, tmp_path).split()[0] == "一矿水化学特征（2014–2016"


@pytest.mark.parametrize(("censored_count", "has_box"), [(1, True), (5, False)])
def test_result_above_the_range_is_marked_and_never_drawn_as_a_value(censored_count, has_box):
    values = [*np.linspace(0.1, 0.5, 10 - censored_count), *[">2"] * censored_count]
    [panel] = figures.box_plots(mw.describe(pd.DataFrame({"Fe": values}))).child_axes
    assert [line.get_marker() for line in panel.lines if 2 in line.get_xdata()] == [">"]
    assert [text.get_text() for text in panel.texts] == [">2"]
    assert bool(panel.collections) == has_box


def test_file_in_a_directory_is_named_after_the_mine_and_years(run, tmp_path):
    pd.DataFrame({"mine": ["一矿", "东/西矿"], "date": "2015-05-06", "Fe": "<0.1"}).to_csv(
        tmp_path / "a.csv", index=False
    )
    run("describe", tmp_path / "a.csv", "--mine", "东/西矿", "--years", "2015-2016", "--lang", "zh", "-o", tmp_path)
    assert [path.name for path in tmp_path.glob("*.docx")] == ["东-西矿_水化学特征_2015-2016.docx"]


def test_five_sites_against_five_cannot_be_judged(tmp_path):
    frame = simulate_frame(2).iloc[30:50]
    result = mw.describe(frame)
    assert [(item.earlier_sites, item.later_sites) for item in result.details.period_comparisons] == [(5, 5)] * 2
    assert mannwhitneyu(range(5), range(5, 10)).pvalue > 0.05 / (2 * len(IONS))
    text = render_text(result, tmp_path)
    assert contains_message(text, "describe.concluded_untested")
    assert not contains_message(text, "describe.concluded_no_change")


@pytest.mark.parametrize(("ratio", "expected"), [(1.1, False), (1.5, True)])
def test_conclusion_and_ratio_section_agree_on_excess_sodium(ratio, expected, tmp_path):
    frame = simulate_frame()
    frame["Na+K"] = frame["Cl"] / 35.45 * 22.99 * ratio
    text = render_text(mw.describe(frame), tmp_path)
    assert contains_message(text, "describe.halite_above") == expected
    assert contains_message(text, "describe.concluded_sodium_excess") == expected


def test_constant_range_and_empty_omitted_group_are_not_printed(tmp_path):
    text = render_text(mw.describe(simulate_frame().assign(pH=8.2), mine="一矿"), tmp_path)
    assert contains_message(text, "describe.range_ph_constant")
    assert not contains_message(text, "describe.range_ph")
    assert contains_message(text, "describe.of_other_mines", count=40)
    assert not contains_message(text, "describe.of_no_mine")
