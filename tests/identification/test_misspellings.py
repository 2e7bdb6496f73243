"""A misspelt source name is reported, is never merged, and never hides a hazard."""

import numpy as np
import pytest
from helpers import IONS, ORDOVICIAN, SANDSTONE, format_csv, read_csv_text
from messages import contains_message, list_codes

from minewater import SourceClassifier
from minewater.io.parsing.misspellings import Misspelling, find_misspellings
from minewater.jobs.check import check_samples
from minewater.jobs.identify import identify_samples, open_ledger, train_from_ledger, wrap_loaded_model
from minewater.jobs.ledger import import_spreadsheet
from minewater.project import label_edits
from minewater.project.review import build_review
from minewater.project.store import ProjectFile
from minewater.project.training import build_ledger

CODE = "fault.misspelt_source"


def format_ledger(source="奥灰水", misspelling="奥会水"):
    """Return a simulated ledger as CSV, whose last row has the `misspelling` of `source`."""
    rng = np.random.default_rng(0)
    waters = [("砂岩水", SANDSTONE), (source, ORDOVICIAN)] * 6 + [(misspelling, np.multiply(ORDOVICIAN, 1.4))]
    rows = [
        [f"W{index}", name, *(water * rng.lognormal(0, 0.03, 6)).round(1)] for index, (name, water) in enumerate(waters)
    ]
    return format_csv([["id", "source", *IONS], *rows])


def import_ledger(directory, text, **options):
    (directory / "ledger.csv").write_text(text, "utf-8-sig")
    project = ProjectFile(directory / "our.mine")
    return import_spreadsheet(project, directory / "ledger.csv", **options), project.read_snapshot()


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Ordovican", "Ordovician"),
        ("Odrovican limestone", "Ordovician limestone"),
        ("Gaof water", "Goaf water"),
        ("Goaf", "Goaf water"),
        ("Goaf watre", "Goaf water"),
        ("Roof-sandstone", "Roof sandstone"),
        ("L2 limestne", "L2 limestone"),
        ("奥会水", "奥灰水"),
        ("澳灰水", "奥灰水"),
        ("灰奥水", "奥灰水"),
        ("奥灰", "奥灰水"),
        ("奥水", "奥灰水"),
        ("奥灰灰水", "奥灰水"),
        ("奥灰税", "奥灰水"),
        ("老孔水", "老空水"),
        ("顶板沙岩水", "顶板砂岩水"),
        ("第四西水", "第四系水"),
    ],
)
def test_misspelling_is_found(label, expected):
    assert find_misspellings([label, "", *[expected] * 9]) == [Misspelling(label, 1, (expected,))]


@pytest.mark.parametrize(
    "labels",
    [
        ("L2", "L8"),
        ("L1", "L11"),
        ("L12", "L1-2"),
        ("Q", "Q4"),
        ("Q4", "Q4上"),
        ("Q4上", "Q4下"),
        ("二灰", "三灰"),
        ("十灰水", "十四灰水"),
        ("太灰水", "奥灰水"),
        ("寒灰水", "奥灰水"),
        ("徐灰水", "奥灰水"),
        ("四灰水", "奥灰水"),
        ("非奥灰水", "奥灰水"),
        ("砂岩水", "灰岩水"),
        ("顶板砂岩水", "底板砂岩水"),
        ("地表水", "地下水"),
        ("孔隙水", "裂隙水"),
        ("大青灰岩", "野青灰岩"),
        ("河水", "湖水"),
        ("Aquifer A", "Aquifer B"),
        ("AquiferA", "AquiferB"),
        ("Aquifer VII", "Aquifer VIII"),
        ("Confined", "Unconfined"),
        ("Cambrian", "Precambrian"),
        ("Miocene", "Pliocene"),
        ("Paleocene", "Paleogene"),
        ("Goaf water", "Roof water"),
        ("Sandstone", "Siltstone"),
    ],
    ids=" / ".join,
)
def test_distinct_aquifers_are_not_misspellings(labels):
    for rare, frequent in (labels, labels[::-1]):
        assert find_misspellings([rare, *[frequent] * 9]) == []


def test_frequent_short_name_is_not_a_misspelling():
    assert find_misspellings(["某灰水"] * 8 + ["奥灰水"] * 9) == []
    assert len(find_misspellings(["Ordovican"] * 8 + ["Ordovician"] * 9)) == 1


@pytest.mark.parametrize("hazardous", [None, ["奥灰水"]], ids=["by name", "listed"])
def test_misspelt_hazardous_source_is_indicated(hazardous):
    samples = read_csv_text(format_ledger())
    result = identify_samples(samples[-1:], train_from_ledger(open_ledger(samples, hazardous=hazardous)))
    assert set(result.model.hazardous) == {"奥会水", "奥灰水"}
    assert result.verdicts.is_indicated.all()
    assert contains_message(" ".join(map(str, result.notes)), CODE, label="奥会水", sources=["奥灰水"])


def test_misspelling_follows_only_the_source_that_it_resembles():
    samples = read_csv_text(format_ledger())
    assert open_ledger(samples, hazardous=[]).hazard_flags.sources == ()
    assert open_ledger(samples, hazardous=["砂岩水"]).hazard_flags.sources == ("砂岩水",)


def test_saved_model_reports_and_flags_the_misspelling():
    samples = read_csv_text(format_ledger("深部水", "深布水"))
    classifier = SourceClassifier().fit(samples, samples.sources)
    training = wrap_loaded_model(classifier.model_, ["深部水"])
    assert CODE in list_codes(classifier.notes_)
    assert CODE in list_codes(training.notes)
    assert set(training.model.hazardous) == {"深布水", "深部水"}


def test_check_locates_the_misspelt_cell():
    [issue] = [issue for issue in check_samples(read_csv_text(format_ledger())).issues if issue.finding.code == CODE]
    assert (issue.rows.tolist(), issue.columns) == ([12], ("source",))


@pytest.mark.parametrize("hazardous", [None, ["奥灰水"]], ids=["by name", "listed"])
def test_import_reports_and_flags_the_misspelling(tmp_path, hazardous):
    plan, snapshot = import_ledger(tmp_path, format_ledger(), hazardous=hazardous)
    assert CODE in list_codes(plan.notes)
    assert build_review(snapshot, "ledger").issue_counts["misspelt_source"] == 1
    assert snapshot.hazard_flags.sources == build_ledger(snapshot).hazard_flags.sources == ("奥会水", "奥灰水")


def test_hazard_flag_in_a_project_extends_to_the_misspelling_until_it_is_cleared(tmp_path):
    _, snapshot = import_ledger(tmp_path, format_ledger("深部水", "深布水"), hazardous=[])
    snapshot = snapshot.with_change(label_edits.set_hazard_flag(snapshot, "深部水", True))
    assert set(snapshot.hazard_flags.sources) == {"深布水", "深部水"}
    snapshot = snapshot.with_change(label_edits.set_hazard_flag(snapshot, "深布水", False))
    assert build_ledger(snapshot).hazard_flags.sources == ("深部水",)


def test_merged_misspelling_is_not_reported(tmp_path):
    (tmp_path / "knowledge.toml").write_text('[merge]\n"奥灰水" = ["奥会水"]', "utf-8")
    plan, snapshot = import_ledger(tmp_path, format_ledger(), knowledge=tmp_path / "knowledge.toml")
    assert CODE not in list_codes([*plan.notes, *build_ledger(snapshot).notes])


def test_command_line_import_prints_the_misspelling(tmp_path, run):
    (tmp_path / "ledger.csv").write_text(format_ledger(), "utf-8-sig")
    arguments = ("ledger", "import", tmp_path / "our.mine", tmp_path / "ledger.csv")
    assert contains_message(run(*arguments, "--lang", "zh").out, CODE, lang="zh", label="奥会水")
    assert [note["code"] for note in run(*arguments, "--format", "json").json["warnings"]] == [CODE]
