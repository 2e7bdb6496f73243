"""The PHREEQC input that is exported, checked by running the whole file in PHREEQC."""

from importlib.resources import files

import pandas as pd
import pytest
from helpers import read_csv_text
from messages import contains_message, list_codes
from phreeqc import Phreeqc

import minewater as mw
from minewater.chemistry.saturation import compute_saturation_indices
from minewater.jobs import phreeqc as phreeqc_job

WATER = {"pH": 7.4, "temperature": 18, "Na": 30, "K": 4, "Ca": 100, "Mg": 28, "Cl": 28, "SO4": 125, "HCO3": 317}
TOTALS = "Na K Ca S(6) Fe(2) Fe(3) N(5) N(-3) Si F Al P S(-2) O(0) As"


def run_phreeqc(text, database="wateq4f.dat"):
    """Return a row of results for each solution in `text`."""
    instance = Phreeqc()
    instance.LoadDatabaseString(files("phreeqc").joinpath("databases", database).read_text(encoding="latin-1"))
    options = f"-reset false\n-solution true\n-pH true\n-alkalinity true\n-totals {TOTALS}\n-si Calcite Gypsum"
    assert instance.RunString(f"SELECTED_OUTPUT\n{options}\n{text}") == 0, instance.GetErrorString()
    return pd.DataFrame(instance.GetSelectedOutput()).rename(columns=lambda name: name.removesuffix("(mol/kgw)"))


def export_rows(*rows, **options):
    return mw.export_phreeqc(pd.DataFrame(rows), **options)


def test_totals_match_the_conversion_that_phreeqc_makes_from_mg_per_litre():
    minor = {"Fe": 0.5, "NO3-N": 2, "NH4-N": 1, "SiO2": 20, "F": 1.2, "PO4": 0.3, "sulfide": 0.2, "DO": 4, "As": 0.01}
    reference = (
        "SOLUTION 1; units mg/L; pH 7.4; temp 18; Na 30; K 4; Ca 100; Mg 28; Cl 28; S(6) 125; Alkalinity 317 as HCO3;"
        "Fe(2) 0.5; N(5) 2; N(-3) 1; Si 20 as SiO2; F 1.2; P 0.3 as PO4; S(-2) 0.2; O(0) 4; As 0.01\nEND\n"
    )
    expected = run_phreeqc(reference).iloc[0].to_dict()
    assert run_phreeqc(export_rows(WATER | minor)).iloc[0].to_dict() == pytest.approx(expected, rel=2e-3, abs=1e-12)


def test_command_exports_the_saturation_indices_of_the_chapter(working_directory, run):
    run("phreeqc", "ledger.csv", "--lang", "zh", "-o", "ledger.pqi")
    output = run_phreeqc((working_directory / "ledger.pqi").read_text(encoding="utf-8"))
    expected = compute_saturation_indices(mw.read_samples("ledger.csv")).indices["gypsum"]
    assert output["si_Gypsum"].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "label",
    ["孔; F 9 #3", "A\nEND\nSOLUTION 9", "A\\", "-5 ;As 1"],
    ids=["separator", "line_break", "continuation", "range"],
)
def test_labels_stay_text(label):
    output = run_phreeqc(
        export_rows(WATER | {"sample": label, "source": label}, WATER | {"sample": "B", "source": "B"})
    )
    assert output["soln"].tolist() == [1, 2]
    assert output.iloc[0, 1:].tolist() == pytest.approx(output.iloc[1, 1:].tolist())


@pytest.mark.parametrize(
    ("changes", "code", "element", "millimoles"),
    [
        ({"F": "<0.05"}, "phreeqc.non_detects", "F", 0),
        ({"SO4": ">500"}, "phreeqc.unusable", "S(6)", 0),
        ({"Ca": None}, "phreeqc.missing_ions", "Ca", 0),
        ({"COD": 12}, "phreeqc.left_out", "Ca", 2.495),
        ({"pH": 0}, "phreeqc.ph_assumed", "Ca", 2.495),
        ({"Al": 5}, "phreeqc.particulate_aluminium", "Al", 0),
        ({"pH": 3, "Al": 27}, "phreeqc.acid_alkalinity", "Al", 1),
        ({"pH": 12.5}, "phreeqc.carbon_from_ions", "Ca", 2.495),
        ({"Na": None, "Na+K": 27}, "phreeqc.sodium_combined", "Na", 1),
        ({"Fe": 11.17, "Fe2+": 5.585}, "phreeqc.iron_by_difference", "Fe(3)", 0.1),
        ({"nitrate": 14}, "phreeqc.open_basis", "N(5)", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_omission_or_assumption_is_stated_with_its_solution(changes, code, element, millimoles):
    text = export_rows(WATER | changes)
    assert contains_message(text.partition("\nSOLUTION")[2], code)
    assert 1000 * run_phreeqc(text).loc[0, element] == pytest.approx(millimoles, rel=0.005)


def test_dissolved_result_is_preferred():
    text = export_rows(WATER | {"total Fe": 50, "dissolved Fe": 5.585})
    assert run_phreeqc(text).loc[0, "Fe(2)"] == pytest.approx(1e-4, rel=0.005)


@pytest.mark.parametrize("database", ["wateq4f.dat", "pitzer.dat"])
def test_file_with_a_brine_runs_with_either_database(database):
    text = export_rows(WATER | {"Na": 46000, "Cl": 71000, "NO3-N": 3, "F": 1}, WATER | {"Fe": 1})
    assert contains_message(text, "phreeqc.brine")
    assert contains_message(text, "phreeqc.left_out", analytes=["NO3-N"])
    assert run_phreeqc(text, database)["soln"].tolist() == [1, 2]


def test_sample_that_cannot_be_solved_is_reported_and_does_not_abort_the_run():
    samples = read_csv_text("id,pH,Na,Cl,SO4\nA,7,400000,400000,400000\nB,7,,,\nC,7,23,35,0\n")
    export = phreeqc_job.export_solutions(samples)
    assert [list_codes(solution.remarks) for solution in export.solutions[:2]] == [
        ["phreeqc.unsolved"],
        ["phreeqc.no_concentrations"],
    ]
    assert run_phreeqc(mw.export_phreeqc(samples))["soln"].tolist() == [3]


def test_mine_file_exports_the_selected_dataset_and_samples(working_directory, run):
    run("ledger", "import", "our.mine", "monitoring.csv", "--book", "monitoring")
    run("phreeqc", "our.mine", "--book", "monitoring", "--sample", "SIM-T2", "-o", "a.pqi")
    text = mw.export_phreeqc("our.mine", "b.pqi", book="monitoring", sample="SIM-T2")
    assert (working_directory / "a.pqi").read_bytes() == (working_directory / "b.pqi").read_bytes() == text.encode()
    assert len(run_phreeqc(text)) == 1
    assert contains_message(text, "read.simulated")


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"Na+K": 20, "Ca": 50, "Mg": 30, "Cl": 10, "SO4": 30, "HCO3": 60}, "phreeqc.percent"),
        ({"pH": 7, "COD": 12}, "phreeqc.nothing"),
    ],
    ids=["percent", "no_concentrations"],
)
def test_table_without_concentrations_is_rejected(row, code):
    with pytest.raises(mw.InputError) as error:
        export_rows(row)
    assert error.value.finding.code == code


def test_too_many_samples_are_rejected(monkeypatch):
    monkeypatch.setattr(phreeqc_job, "MAX_EXPORTED_SAMPLES", 1)
    with pytest.raises(mw.InputError) as error:
        export_rows(WATER, WATER)
    assert error.value.finding.code == "phreeqc.too_many"


def test_result_of_zero_is_stated_under_its_solution():
    text = export_rows({"Na+K": 0, "Ca": 100, "Mg": 28, "Cl": 28, "SO4": 125, "HCO3": 240})
    assert contains_message(text.partition("SOLUTION 1")[2], "phreeqc.zeros")
    assert not contains_message(export_rows(WATER), "phreeqc.zeros")


def test_total_iron_is_ferric_if_ferrous_iron_is_zero():
    output = run_phreeqc(export_rows(WATER | {"Fe": 0.5585, "Fe2+": 0}))
    assert output["Fe(3)"][0] == pytest.approx(1e-5, rel=0.01)
