"""Likely typing errors in an added or edited analysis are found before it is saved."""

import pytest
from messages import list_codes
from mines import make_ledger_rows

from minewater.project import edits, label_edits
from minewater.project.entry_checks import find_entry_warnings

BALANCED_IONS = {"Na+K": "46", "Ca": "80", "Mg": "24", "Cl": "71", "SO4": "96", "HCO3": "244"}
SAMPLE = {"id": "New", "source": "Goaf", "site": "F3102", "date": "2020-01-01"} | BALANCED_IONS


def check_new_sample(project, dataset="ledger", **changes):
    snapshot = project.read_snapshot()
    cells = {column: text for column, text in (SAMPLE | changes).items() if text}
    return list_codes(find_entry_warnings(snapshot, edits.add_analyses(snapshot, dataset, [cells])))


def check_edit(project, number, **changes):
    snapshot = project.read_snapshot()
    change = edits.edit_analysis(snapshot, number, project.get_cells(number), changes)
    return list_codes(find_entry_warnings(snapshot, change))


@pytest.mark.parametrize(
    ("changes", "expected_codes"),
    [
        ({}, []),
        ({"source": "goaf"}, []),
        ({"source": "Gaof"}, ["entry.misspelt_source"]),
        ({"source": "River"}, ["entry.new_source"]),
        ({"id": "s1"}, ["entry.used_id"]),
        ({"Ca": "8196"}, ["entry.extreme_value", "entry.charge_balance"]),
        ({"Ca": "8196", "Mg": ""}, ["entry.extreme_value", "entry.excess_cations"]),
        ({"Ca": "8", "Cl": ""}, ["entry.excess_anions"]),
        ({"HCO3": ""}, []),
        ({"HCO3": "24.4"}, ["entry.charge_balance"]),
        ({"Ca": "", "Mg": ""}, ["entry.issue"]),
        ({"pH": "78"}, ["entry.issue"]),
    ],
    ids=str,
)
def test_new_ledger_sample_is_checked(project, changes, expected_codes):
    project.import_rows(make_ledger_rows())
    assert check_new_sample(project, **changes) == expected_codes


def test_id_of_an_excluded_row_is_free_but_that_of_a_dropped_label_is_not(project):
    project.import_rows(make_ledger_rows())
    project.apply_plan(edits.exclude_analyses, [1], "mistyped")
    project.apply_plan(label_edits.drop_sources, ["Roof"])
    assert check_new_sample(project, id="S1") == []
    assert check_new_sample(project, id="S3") == ["entry.used_id"]


def test_well_name_as_id_is_accepted_and_a_mistyped_site_is_not(project):
    rows = [row | {"id": "W1", "site": "F3102"} for row in make_ledger_rows()]
    project.import_rows(rows, dataset="monitoring")
    assert check_new_sample(project, "monitoring", id="W1") == []
    assert check_new_sample(project, "monitoring", site="F3120") == ["entry.similar_site"]


def test_edit_is_checked_only_for_the_problems_that_it_adds(project):
    project.import_rows([SAMPLE, *make_ledger_rows()])
    assert check_edit(project, 1, Ca="8196") == ["entry.extreme_value", "entry.charge_balance"]
    assert check_edit(project, 1, id="S2") == ["entry.used_id"]
    project.edit_row(1, Ca="8196")
    assert check_edit(project, 1, remark="to be repeated") == []


def test_partial_imbalance_is_reported_only_by_the_edit_that_causes_it(project):
    project.import_rows([SAMPLE | {"Cl": ""}, *make_ledger_rows()])
    assert check_edit(project, 1, Ca="8") == ["entry.excess_anions"]
    project.edit_row(1, Ca="8")
    assert check_edit(project, 1, remark="to be repeated") == []
