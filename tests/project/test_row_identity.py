"""An import replaces a stored result only from a new version of the same file, or with `replace_conflicts`."""

import pytest
from helpers import IONS, SANDSTONE, read_csv_text
from mines import count_import_changes, drop_columns, make_ledger_rows

from minewater.core.diagnostics import Translator
from minewater.io.options import ReadOptions
from minewater.jobs.grade import grade_samples
from minewater.project import edits
from minewater.project.monitored_sites import select_monitored_samples
from minewater.project.review import build_review
from minewater.report.views.grade import format_class

OUTFALL_ROW = {"id": "Outfall", "date": "2025-03-01", "pH": 7.2, "SO4": 100, "Cl": 40}
MARCH_ROWS = [{"id": "Outfall", "pH": 7.2, "Hg": 0.005}, {"id": "Sump", "pH": 7.0, "Hg": "<0.0001"}]
APRIL_ROWS = [MARCH_ROWS[0] | {"Hg": "<0.0001"}, MARCH_ROWS[1]]


def list_active_values(project, column):
    return [project.get_cells(number).get(column) for number in project.read_snapshot().list_active_numbers("quality")]


def test_conflicting_undated_file_adds_rows_and_reports_conflict(project):
    project.import_rows(MARCH_ROWS, "march.csv", "quality")
    result = project.import_rows(APRIL_ROWS, "april.csv", "quality")
    assert list_active_values(project, "Hg") == ["0.005", "<0.0001", "<0.0001", "<0.0001"]
    assert ("Outfall", "Hg", "0.005", "<0.0001") in [tuple(vars(conflict).values()) for conflict in result.conflicts]


@pytest.mark.parametrize("keeps_both_first", [False, True])
def test_replace_conflicts_overwrites_stored_result(project, keeps_both_first):
    project.import_rows(MARCH_ROWS, "march.csv", "quality")
    if keeps_both_first:
        project.import_rows(APRIL_ROWS, "april.csv", "quality")
    assert project.import_rows(APRIL_ROWS, "april.csv", "quality", replace_conflicts=True).conflicts == []
    assert list_active_values(project, "Hg") == ["<0.0001", "<0.0001"]


def test_new_date_with_same_file_name_and_id_does_not_overwrite(project):
    project.import_rows([OUTFALL_ROW | {"Hg": 0.005}], "report.csv", "quality")
    project.import_rows([OUTFALL_ROW | {"Hg": "<0.0001", "date": "2025-04-01"}], "report.csv", "quality")
    assert list_active_values(project, "Hg") == ["0.005", "<0.0001"]


@pytest.mark.parametrize("second_name", ["first.csv", "second.csv"])
@pytest.mark.parametrize("order", [1, -1])
def test_total_and_dissolved_results_do_not_overwrite_each_other(project, second_name, order):
    first, second = [[OUTFALL_ROW | {"Total Fe": 8}], [OUTFALL_ROW | {"Dissolved Fe": 0.05}]][::order]
    for rows, name in [(first, "first.csv"), (second, second_name), (first, "first.csv")]:
        project.import_rows(rows, name, "quality")
    [cells] = project.list_rows()
    assert (cells["Fe"], cells["Fe|total"], cells["Fe|dissolved"]) == ("8", "8", "0.05")


def test_blank_cell_does_not_clear_value_from_another_file(project):
    rows = [OUTFALL_ROW | {"As": ""}, OUTFALL_ROW | {"id": "Sump", "As": 0.001}]
    project.import_rows(rows, "ions.csv", "quality")
    project.import_rows([{"id": "Outfall", "date": OUTFALL_ROW["date"], "As": 0.2}], "metals.csv", "quality")
    project.import_rows([rows[0] | {"SO4": 110}, rows[1]], "ions.csv", "quality")
    assert (list_active_values(project, "As"), list_active_values(project, "SO4")) == (["0.2", "0.001"], ["110", "100"])


@pytest.mark.parametrize("name", ["shallow.csv", "deep.csv"])
@pytest.mark.parametrize("heading", ["depth (m)", "深度/m"])
@pytest.mark.parametrize("results", [{"SO4": 120}, {"Zn": 1}])
def test_different_depth_is_new_sample(project, name, heading, results):
    project.import_rows([{"site": "B1", "date": "2025-03-01", heading: 100, "SO4": 900}], "shallow.csv", "quality")
    result = project.import_rows([{"site": "B1", "date": "2025-03-01", heading: 300} | results], name, "quality")
    assert (count_import_changes(result), result.conflicts, project.get_cells(1)["SO4"]) == ((1, 0, 0), [], "900")


@pytest.mark.parametrize("dropped_columns", [(), ("site",)])
def test_unique_id_matches_row_with_corrected_date_and_value(project, dropped_columns):
    rows = drop_columns(make_ledger_rows(), *dropped_columns)
    project.import_rows(rows)
    rows[4] |= {"date": "2001-02-03", "SO4": 1}
    assert count_import_changes(project.import_rows(rows)) == (0, 1, 0)


@pytest.mark.parametrize("corrected_number", [13, 14])
def test_sample_in_two_datasets_is_deduplicated_after_edit(project, corrected_number):
    project.import_rows(make_ledger_rows())
    cells = {"site": "F1", "date": "2025-01-03"} | dict(zip(IONS, map(str, SANDSTONE), strict=True))
    project.apply_plan(edits.add_analyses, "ledger", [cells | {"source": "Roof"}])
    project.apply_plan(edits.add_analyses, "monitoring", [cells])
    project.edit_row(corrected_number, date="2025-03-01", Ca="33")
    samples = select_monitored_samples(project.read_snapshot())
    assert (samples.date_texts(), samples.estimate("Ca").tolist()) == (["2025-03-01"], [33])
    assert "mine.copies_differ" in [note.code for note in samples.notes]


def test_unrecognized_column_is_reported_only_for_affected_samples(project):
    project.import_rows([OUTFALL_ROW | {"Arsnic": 0.5}], "first.csv", "quality")
    project.import_rows([OUTFALL_ROW | {"id": "Sump", "SO4": 20}], "second.csv", "quality")
    grading = grade_samples(project.read_snapshot().get_samples("quality"))
    assert ["Arsnic" in format_class(grading, row, Translator()) for row in range(2)] == [True, False]
    assert "Arsnic" in format_class(grade_samples(read_csv_text("id,pH,Arsnic\nA,7,0.5\n")), 0, Translator())


def test_column_override_is_reused_when_other_headings_differ(project):
    read_options = ReadOptions(columns={"Arsnic": "As", "Fe": "µg/L"})
    project.import_rows([OUTFALL_ROW | {"Arsnic": 0.5, "Fe": 300}], "first.csv", "quality", read_options=read_options)
    project.import_rows(
        drop_columns([OUTFALL_ROW | {"id": "Sump", "Arsnic": 0.2, "Fe": 200, "Zn": 1}], "Cl"), "second.csv", "quality"
    )
    project.import_rows([{"点位": "Well", "Arsnic": 0.1, "Fe": 5}], "other laboratory.csv", "quality")
    assert (list_active_values(project, "As"), list_active_values(project, "Fe")) == (
        ["0.5", "0.2", "0.1"],
        ["0.3", "0.2", "5"],
    )


FIRST_QUARTER = {"date": "2024-02-10", "pH": 7.2, "SO4": 100, "Cl": 40, "F": 0.5, "SS": 20, "Hg": "<0.0001"}
SECOND_QUARTER = FIRST_QUARTER | {"date": "2024-05-12", "SS": 80}


@pytest.mark.parametrize("name", ["report.csv", "second quarter.csv"])
@pytest.mark.parametrize(
    "labels",
    [{"id": "排口1"}, {"site": "排口1"}, {"id": "排口1", "site": "排口1"}, {"id": "W1", "site": "排口1"}],
    ids=["id", "site", "site as id", "reused id"],
)
def test_new_quarter_with_mostly_equal_results_is_not_a_correction(project, name, labels):
    project.import_rows([labels | FIRST_QUARTER], "report.csv", "quality")
    result = project.import_rows([labels | SECOND_QUARTER], name, "quality")
    assert (result.conflicts, list_active_values(project, "SS")) == ([], ["20", "80"])


def test_new_quarter_of_one_site_does_not_overwrite_beside_unchanged_rows(project):
    outfall = {"id": "排口1", "site": "排口1"}
    well = {"id": "1#井", "site": "1#井"} | FIRST_QUARTER | {"SO4": 7, "Cl": 8, "SS": 1}
    project.import_rows([outfall | FIRST_QUARTER, well], "report.csv", "quality")
    result = project.import_rows([outfall | SECOND_QUARTER, well], "report.csv", "quality")
    assert (count_import_changes(result)[:2], result.conflicts) == ((1, 0), [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("排口1", [1]), ("排口 1", [1]), ("1#井", [4]), ("排口", [1, 2, 3]), ("DW1", [1]), ("排口1 2024", [1])],
    ids=["site", "spaced", "leading number", "part", "id", "two words"],
)
def test_search_for_a_numbered_name_excludes_longer_numbers(project, text, expected):
    labels = zip(["DW1", "DW10", "X", "Y", "Z"], ["排口1", "排口10", "排口1-2", "1#井", "11#井"], strict=True)
    rows = [{"id": name, "site": site} | FIRST_QUARTER for name, site in labels]
    project.import_rows(rows, "report.csv", "quality")
    assert build_review(project.read_snapshot(), "quality").filter_rows(text) == expected
