"""Hardness and TDS calculated from the ions. Expected values use Standard Methods' 2.497 Ca + 4.118 Mg."""

from math import inf

import numpy as np
import pytest
from helpers import read_csv_text
from messages import contains_message, format_message, list_codes

from minewater.core.diagnostics import Translator
from minewater.jobs.grade import grade_samples
from minewater.jobs.grading_notes import build_estimate_notes
from minewater.quality.amounts import calculate_amounts
from minewater.quality.grading import CLASS_NAMES, grade_groundwater, grade_reported_results
from minewater.report.views.grade import build_grade_view
from minewater.report.views.grade_data import build_classes_sheet, iter_grade_records, summarize_grades

HARD_WATER = {"Na+K": 30, "Ca": 230, "Mg": 65, "Cl": 200, "SO4": 240, "HCO3": 480}
SODA_WATER = {"Na+K": 700, "Ca": 8, "Mg": 3, "Cl": 200, "SO4": 200, "HCO3": 1300}
GYPSUM_WATER = {"Na+K": 23, "Ca": 240, "Mg": 12, "Cl": 35, "SO4": 600, "HCO3": 30}


def make_samples(*rows):
    headers = list(dict.fromkeys(header for row in rows for header in row))
    lines = [[f"S{index}", *(str(row.get(name, "")) for name in headers)] for index, row in enumerate(rows)]
    return read_csv_text("\n".join(",".join(cells) for cells in [["id", *headers], *lines]))


def calculate_approx_bounds(key, row):
    interval = calculate_amounts(make_samples(row)).get_interval(key)
    return pytest.approx((interval.low[0], interval.high[0]), rel=3e-4)


def format_class_ranges(grades):
    return [f"{CLASS_NAMES[best]}-{CLASS_NAMES[worst]}" for best, worst in zip(grades.best, grades.worst, strict=True)]


def get_grade_record(row):
    return next(iter_grade_records(grade_samples(make_samples(row))))


def test_hardness_is_calculated_from_calcium_and_magnesium():
    grades = grade_groundwater(make_samples(HARD_WATER))
    assert calculate_approx_bounds("hardness", HARD_WATER) == (842, 842)
    assert format_class_ranges(grades) == ["V-V"]
    assert [key for key, rows in grades.governing.items() if rows[0]] == ["hardness"]
    assert (grades.measured_counts[0], grades.score_low[0]) == (2, pytest.approx(2 - 2 * 192 / 650, abs=0.01))
    assert format_class_ranges(grade_reported_results(make_samples(HARD_WATER))) == ["III-III"]


def test_tds_ranges_from_dry_residue_to_ion_sum():
    grades = grade_groundwater(make_samples(SODA_WATER))
    assert calculate_approx_bounds("TDS", SODA_WATER) == (1761, 2411)
    assert (format_class_ranges(grades), grades.get_range_cause("TDS", 0)) == (["IV-V"], "calculated_range")


def test_tds_range_spanning_limit_is_uncertain():
    assert calculate_approx_bounds("TDS", GYPSUM_WATER) == (925, 1017.5)
    assert get_grade_record(GYPSUM_WATER)["uses"]["gb5749:regular"]["uncertain"] == ["TDS"]


def test_tds_includes_minor_solutes_and_metals_in_acid_water():
    assert calculate_approx_bounds("TDS", SODA_WATER | {"SiO2": 20, "F": 2, "CO3": 12, "NO3-N": 10}) == (
        1761 + 78.27,
        2411 + 78.27,
    )
    assert calculate_approx_bounds("TDS", SODA_WATER | {"Fe": 30, "pH": 7}) == (1761, 2441)
    acid = {"pH": 3, "Na": 2, "Ca": 40, "Mg": 1, "Cl": 3, "SO4": 528, "Fe": 56, "Al": 54}
    assert calculate_approx_bounds("TDS", acid) == (684, 752.4)
    assert calculate_approx_bounds("TDS", acid | {"HCO3": 4}) == (686, 754.6)
    assert calculate_approx_bounds("TDS", acid | {"pH": "x"}) == (574, inf)


def test_tds_counts_sodium_and_potassium_once():
    assert calculate_approx_bounds("TDS", SODA_WATER | {"Na": 650, "K": 10}) == (1761, 2411)
    assert calculate_approx_bounds("TDS", SODA_WATER | {"Na+K": "", "Na": 690, "K": "<20"}) == (1751, 2421)
    assert calculate_approx_bounds("TDS", SODA_WATER | {"Na+K": 0, "Na": 690, "K": 10}) == (1761, 2411)
    assert calculate_approx_bounds("TDS", SODA_WATER | {"Na+K": "", "Na": 700}) == (1761, 2411)
    assert calculate_approx_bounds("TDS", {"Na+K": "<5", "Ca": 40, "Mg": 12, "Cl": 35, "SO4": 48, "HCO3": 60}) == (
        165,
        200,
    )


def test_non_detect_ranges_from_zero_to_detection_limit():
    assert calculate_approx_bounds("hardness", {"Ca": 170, "Mg": "<10"}) == (424.5, 465.7)


@pytest.mark.parametrize("magnesium", ["", 0, "ND", "x", ">0"])
def test_hardness_without_valid_magnesium_can_fail_but_not_pass(magnesium):
    soft = get_grade_record({"pH": 7, "Ca": 50, "Mg": magnesium})
    assert "hardness" not in soft["indicators"]
    assert "hardness" in soft["uses"]["gb5749:regular"]["not_measured"]
    hard = get_grade_record({"pH": 7, "Ca": 200, "Mg": magnesium})
    assert (hard["class_best"], hard["class_worst"]) == ("IV", "V")
    assert hard["indicators"]["hardness"]["cause"] == "ions_incomplete"
    failures = hard["uses"]["gb5749:regular"]["fails"]
    assert {key: failure["removal"] for key, failure in failures.items()} == {
        "hardness": pytest.approx(0.099, abs=1e-3)
    }


def test_zero_is_accepted_only_if_charge_balance_passes():
    assert calculate_approx_bounds("hardness", SODA_WATER | {"Mg": 0}) == (19.98, 19.98)
    assert calculate_approx_bounds("hardness", HARD_WATER | {"Ca": 0}) == (267.7, inf)
    assert calculate_approx_bounds("TDS", HARD_WATER | {"SO4": 0}) == (765, inf)
    assert calculate_approx_bounds("hardness", HARD_WATER | {"SO4": 0}) == (842, 842)


def test_lower_bound_is_graded_only_if_informative():
    rows = [{"Cl": 10}, {"Cl": 200, "Ca": 130}, {"Cl": 100, "Ca": 130}, {"Fe": 9, "Ca": 200}, {"Ca": 10}, {"Ca": 70}]
    grades = grade_groundwater(make_samples(*rows))
    assert format_class_ranges(grades) == ["I-I", "III-III", "III-V", "V-V", "None-None", "II-V"]
    assert grades.indicators["hardness"].calculated.tolist() == [False, False, True, True, False, True]
    assert "TDS" not in grades.indicators


def test_meq_percentages_are_not_graded():
    result = grade_samples(make_samples({"Na+K": 5, "Ca": 70, "Mg": 25, "Cl": 10, "SO4": 20, "HCO3": 70, "pH": 7}))
    assert list(result.grades.indicators) == ["pH"]
    assert "grade.percent" in list_codes(result.notes)


def test_measured_total_is_used_unless_ions_contradict_it():
    result = grade_samples(
        make_samples(
            HARD_WATER | {"hardness": 440}, HARD_WATER, HARD_WATER | {"hardness": 700}, HARD_WATER | {"hardness": 660}
        )
    )
    hardness = result.grades.indicators["hardness"]
    assert format_class_ranges(hardness) == ["III-V", "V-V", "V-V", "V-V"]
    assert hardness.calculated.tolist() == [False, True, False, False]
    assert hardness.contradictory.tolist() == [True, False, True, True]
    assert [note.values["count"] for note in result.notes if note.code == "grade.contradicted"] == [1]
    assert calculate_approx_bounds("hardness", HARD_WATER | {"hardness": 810}) == (810, 810)
    assert summarize_grades(result)["summary"]["exceeding_class_III"]["hardness"] == {
        "exceeding": 3,
        "measured": 3,
        "calculated": 1,
        "undecided": 1,
    }


def test_zero_total_with_nonzero_ions_is_treated_as_unmeasured():
    assert calculate_approx_bounds("hardness", HARD_WATER | {"hardness": 0}) == (842, 842)
    assert calculate_approx_bounds("hardness", {"Ca": 6, "Mg": 0.1, "hardness": 0}) == (15.394, 15.394)
    assert calculate_approx_bounds("hardness", {"Ca": 1, "Mg": 1, "hardness": 0}) == (0, 6.615)


def test_unreadable_total_takes_lower_bound_from_ions():
    grades = grade_groundwater(
        make_samples({"Ca": 100, "Mg": 20, "hardness": "x"}, {"Ca": 1, "Mg": 1, "hardness": 7}, {"hardness": "x"})
    )
    assert format_class_ranges(grades) == ["III-V", "I-I", "I-V"]
    assert grades.indicators["hardness"].calculated.tolist() == [True, False, False]
    assert grades.get_range_cause("hardness", 0) == "unreadable"


def test_calculated_totals_assess_salt_and_flag_suspected_carbonate_hardness():
    use_records = get_grade_record(HARD_WATER)["uses"]
    assert "total_salt" in use_records["gb5084:dryland"]["fails"]
    assert use_records["gb5084:dryland"]["calculated"] == ["total_salt"]
    assert use_records["dust"]["suspected"] == ["carbonate_hardness"]
    assert get_grade_record(GYPSUM_WATER)["uses"]["gb5084:dryland"]["suspected"] == []


def test_nemerow_index_includes_calculated_values():
    assert grade_groundwater(make_samples({"Ca": 230, "Mg": 65})).nemerow[0] == pytest.approx(842 / 450, rel=1e-3)


def test_all_output_formats_flag_calculated_values():
    result = grade_samples(make_samples(SODA_WATER))
    grade_record = get_grade_record(SODA_WATER)
    assert grade_record["calculated"] == ["hardness", "TDS"]
    assert {"calculated": True, "low": 1761, "high": 2411}.items() <= grade_record["indicators"]["TDS"].items()
    assert grade_record["uses"]["gb5749:regular"]["calculated"] == ["TDS", "hardness"]
    columns = build_classes_sheet(result, Translator()).to_columns(slice(0, 1))
    assert (*columns["calculated"], *columns["TDS_calculated_low"]) == ("hardness; TDS", 1761)
    assert [note.values["analytes"] for note in result.notes if note.code == "grade.calculated"] == [
        ["hardness", "TDS"]
    ]
    english_text = str(build_grade_view(result, Translator()).build_blocks())
    assert contains_message(
        english_text,
        "grade.result_with_removal",
        name=format_message("grade.by_calculation", name="TDS"),
        result="1761–2411 mg/L",
        limit="≤1000",
        removal=format_message("grade.at_least", share="44%"),
    )
    assert contains_message(english_text, "grade.within_calculated", analytes=["hardness"])
    assert "溶解性总固体（计算值）" in str(build_grade_view(result, Translator("zh")).build_blocks())


def test_estimate_better_than_calculated_class_is_noted():
    grades = grade_groundwater(
        make_samples(HARD_WATER, HARD_WATER, HARD_WATER, HARD_WATER | {"hardness": 842, "TDS": 1100})
    )
    [note] = build_estimate_notes(grades, np.array([3, 1, np.nan, 5]))
    assert (note.values["analytes"], note.values["samples"]) == (["hardness"], ["S0"])


def test_missing_bicarbonate_is_not_zero_in_neutral_water():
    assert calculate_approx_bounds("TDS", GYPSUM_WATER | {"HCO3": "", "pH": 7}) == (910, inf)


def test_unreadable_minor_solute_gives_only_lower_bound():
    assert "TDS" not in get_grade_record(GYPSUM_WATER | {"SiO2": "x"})["indicators"]


def test_lower_bound_in_one_row_does_not_affect_other_rows():
    grades = grade_groundwater(make_samples({"Ca": 10, "Mg": 2}, {"Ca": 10}, {"hardness": 20}))
    assert format_class_ranges(grades) == ["I-I", "None-None", "I-I"]


def test_exceedance_fraction_omits_results_that_cannot_be_judged():
    [exceedance] = grade_groundwater(
        make_samples({"Ca": 200}, {"Ca": 10}, {"Ca": 10}, {"hardness": 20})
    ).list_exceedances()
    assert (exceedance.key, exceedance.fraction, exceedance.undecided_count) == ("hardness", 0.5, 2)


def test_calculated_sum_is_not_reported_as_non_detect():
    result = grade_samples(make_samples(SODA_WATER | {"Mg": "ND"}))
    assert [note.code for note in result.notes if note.code.startswith("grade.")] == [
        "grade.calculated",
        "grade.hinted",
        "grade.sums_no_limit",
    ]
    names = [format_message("grade.part_of", analyte=key) for key in ("TDS", "hardness")]
    assert contains_message(
        build_grade_view(result, Translator()).build_blocks(), "grade.missing_detection_limit", names=names
    )
