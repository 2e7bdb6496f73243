"""The status, flags and outcome of single results against limits that are built directly."""

from math import inf, nan

import numpy as np
import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.core.analytes import load_analytes
from minewater.quality.amounts import calculate_amounts
from minewater.quality.standard import Limit, StandardLevel
from minewater.reuse.compliance import PermitScope, assess_permit
from minewater.reuse.screening import ScreeningStatus, compute_required_removal, screen_samples

IONS = "Na,Ca,Mg,Cl,SO4,HCO3"
FRESH_IONS = "23,40,12,35,48,122"


def read_amounts(header, *rows):
    return calculate_amounts(read_csv_text("\n".join([f"id,{header}", *(f"S{i},{row}" for i, row in enumerate(rows))])))


def screen_rows(limits, header, *rows, level_key="permit"):
    return screen_samples(read_amounts(header, *rows), StandardLevel(level_key, {}, limits, True))


def assess_rows(limits, header, *rows, is_covered=True, is_monthly_mean=False):
    amounts = read_amounts(header, *rows)
    scope = PermitScope(np.broadcast_to(is_covered, len(rows)), amounts.samples.sites, amounts.samples.sites)
    return assess_permit(amounts, StandardLevel("permit", {}, limits, True, is_monthly_mean=is_monthly_mean), scope)


def list_names(statuses):
    return [ScreeningStatus(status).name for status in statuses]


def list_rows(masks):
    return {key: np.flatnonzero(mask).tolist() for key, mask in masks.items()}


def test_outcome_needs_a_measured_result_or_a_salinity_within_its_limit():
    limits = {"F": Limit(-inf, 1), "TDS": Limit(-inf, 1000), "hardness": Limit(-inf, 450)}
    screening = screen_rows(limits, f"F,{IONS}", "0.5,,,,,,", f",{FRESH_IONS}", ",,40,12,,,")
    assert list_names(screening.outcome) == ["MEETS", "MEETS", "NOT_MEASURED"]
    assert screening.measured_counts.tolist() == [1, 0, 0]


def test_analyte_with_no_conclusive_result_has_no_statuses():
    assert screen_rows({"TDS": Limit(-inf, 1000), "F": Limit(-inf, 1)}, "Cl,SO4", "5,5").statuses == {}


def test_largest_removal_is_that_of_the_worst_failure():
    limits = {"Fe": Limit(-inf, 0.3), "F": Limit(-inf, 1), "pH": Limit(6, 9)}
    screening = screen_rows(limits, "Fe,F,pH", "3,2,7", "0.4,4,7", "0.1,0.1,10")
    assert screening.max_removal == approx([0.9, 0.75, nan], nan_ok=True)


def test_removal_exists_only_above_a_maximum():
    values = np.array([0.1, 0.3, 0.4])
    assert compute_required_removal("Fe", Limit(0.2, 0.3), values) == approx([nan, nan, 0.25], nan_ok=True)


@pytest.mark.parametrize(
    ("level_key", "other_limits", "expected"),
    [("gb20426:new", {}, [0]), ("gb5749:regular", {}, []), ("gb20426:new", {"total_salt": Limit(-inf, 9000)}, [])],
    ids=["discharge", "other-use", "salt-limit"],
)
def test_salinity_is_unregulated_if_it_passes_a_discharge_standard_with_no_salt_limit(
    level_key, other_limits, expected
):
    rows = "10,3000", "10,900", "90,3000", ",3000"
    screening = screen_rows({"SS": Limit(-inf, 50)} | other_limits, "SS,TDS", *rows, level_key=level_key)
    assert np.flatnonzero(screening.unregulated_salinity).tolist() == expected


def test_index_is_screened_without_a_column_of_its_own():
    screening = screen_rows({"sar": Limit(-inf, 9)}, "Na,Ca,Mg", "229.9,20.04,12.15", "23,20.04,12.15")
    assert list_names(screening.statuses["sar"]) == ["FAILS", "MEETS"]


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (Limit(-inf, 1), ["UNCERTAIN", "FAILS"]),
        (Limit(-inf, 1, dissolved=True), ["MEETS", "FAILS"]),
        (Limit(0.1, inf), ["MEETS", "MEETS"]),
    ],
    ids=["total", "dissolved", "minimum"],
)
def test_dissolved_result_cannot_meet_a_maximum_on_the_total(limit, expected):
    assert list_names(screen_rows({"Fe": limit}, "dissolved Fe,Cl", "0.5,1", "2,1").statuses["Fe"]) == expected


def test_surrogate_raises_suspicion_only_if_the_analyte_is_unknown():
    limits = {"hardness": Limit(-inf, 450, related="TDS")}
    rows = "100,900,,,,,,", ",900,,,,,,", ",,,,,900,,", ",,,40,,900,,", ",,,,,5,,", f",,{FRESH_IONS}"
    screening = screen_rows(limits, f"hardness,TDS,{IONS}", *rows)
    expected = ["MEETS", "SUSPECTED", "SUSPECTED", "SUSPECTED", "NOT_MEASURED", "MEETS"]
    assert list_names(screening.statuses["hardness"]) == expected
    assert list_rows(screening.calculated) == {"hardness": [2, 3, 5]}


def test_inconclusive_partial_sum_is_not_flagged_as_calculated():
    rows = "40,,", "40,,900", "400,,", "40,12,"
    screening = screen_rows({"hardness": Limit(-inf, 450, related="TDS")}, "Ca,Mg,TDS", *rows)
    assert list_names(screening.statuses["hardness"]) == ["NOT_MEASURED", "SUSPECTED", "FAILS", "MEETS"]
    assert list_rows(screening.calculated) == {"hardness": [2, 3]}


def test_non_detect_without_a_limit_is_flagged_only_where_the_status_rests_on_it():
    screening = screen_rows({"NOx-N": Limit(-inf, 10)}, "NO3-N,NO2-N", "4,ND", "4,1", "ND,", "4,")
    assert list_rows(screening.no_detection_limit) == {"NOx-N": [0]}
    screening = screen_rows({"hardness": Limit(-inf, 450)}, "Ca,Mg", "400,ND")
    assert (list_names(screening.outcome), screening.no_detection_limit) == (["FAILS"], {})


def test_gross_alpha_is_reduced_by_the_range_of_activity_of_its_uranium():
    """10 µg/L of uranium has 6.7 to 15 pCi/L, which is 0.2479 to 0.555 Bq/L."""
    rows = [f"{alpha},0.01" for alpha in (0.4, 0.7478, 0.748, 1.0549, 1.0551)]
    screening = screen_rows({"gross_alpha": Limit(-inf, 0.5, excludes="U")}, "gross alpha (Bq/L),U", *rows)
    assert list_names(screening.outcome) == ["MEETS", "MEETS", "UNCERTAIN", "UNCERTAIN", "FAILS"]
    assert list_rows(screening.with_uranium) == {"gross_alpha": [1, 2, 3, 4]}


def test_certain_waiver_also_settles_an_uncertain_result():
    screening = screen_rows({"DO": Limit(9, inf, min_saturation=90)}, "DO,temperature", ">8.5,20", "7,", "7,20")
    assert list_names(screening.outcome) == ["MEETS", "UNCERTAIN", "FAILS"]


@pytest.mark.parametrize(
    ("limit", "stage", "ph", "expected"),
    [
        (Limit(9, inf, relaxed=(2, inf), acid_only=True), "", 5, "UNCERTAIN"),
        (Limit(9, inf, relaxed=(2, inf), min_saturation=90), "", 5, "UNCERTAIN"),
        (Limit(9, inf, acid_only=True, min_saturation=90), "inlet", 7, "MEETS"),
    ],
    ids=["disputed-acid", "disputed-saturation", "acid-saturation"],
)
def test_any_one_condition_of_a_limit_can_allow_a_result(limit, stage, ph, expected):
    screening = screen_rows({"DO": limit}, "site,stage,pH,Fe,DO", f"P,{stage},{ph},1,3")
    assert list_names(screening.outcome) == [expected]


def test_only_covered_samples_lack_an_indicator_and_a_calculated_failure_does_not():
    permit = assess_rows(
        {"hardness": Limit(-inf, 450)}, "Ca,Mg", "40,12", "400,12", "40,12", is_covered=[True, True, False]
    )
    assert list_rows(permit.unmeasured) == {"hardness": [0]}


@pytest.mark.parametrize(
    ("key", "header", "row", "expected"),
    [
        ("hardness", "hardness,Ca,Mg", ",400,12", ("MISSING", True, "")),
        ("hardness", "hardness,Ca,Mg", "<5,400,12", ("MISSING", False, "contradictory")),
        ("hardness", "hardness,Ca,Mg", "abc,400,12", ("MISSING", True, "")),
        ("NO3-N", "nitrate,Cl", "900,1", ("EXACT", False, "no_basis")),
    ],
    ids=["calculated", "contradictory", "unreadable", "no-basis"],
)
def test_comparison_shows_the_reported_qualifier_only_for_a_reported_value(key, header, row, expected):
    permit = assess_rows({key: Limit(-inf, 450)}, header, row)
    [comparison] = permit.breaches + permit.possible_breaches
    assert (comparison.qualifier.name, comparison.calculated, comparison.cause) == expected


def test_partial_sum_and_undated_sample_stay_out_of_the_monthly_mean():
    rows = "A,2024-01-05,40,12", "A,2024-01-06,400,", "A,2024-01-07,80,24", "B,2024-01-05,40,12", "A,,40,12"
    permit = assess_rows({"hardness": Limit(-inf, 450)}, "site,date,Ca,Mg", *rows, is_monthly_mean=True)
    assert [(mean.row, mean.averaged_count) for mean in permit.monthly_means] == [(0, 2), (1, 1), (3, 1), (4, 1)]
    assert assess_rows({"hardness": Limit(-inf, 450)}, "site,date,Ca,Mg", *rows).monthly_means == []


def test_suspected_result_is_part_of_no_monthly_mean():
    limits = {"Cr6+": Limit(-inf, 0.5, related="Cr")}
    rows = "A,2024-01-05,0.1,0.2", "A,2024-01-06,,2"
    [suspected] = assess_rows(limits, "site,date,Cr6+,Cr", *rows, is_monthly_mean=True).possible_breaches
    assert (suspected.row, suspected.averaged_count, suspected.cause) == (1, 0, "related")


def test_egg_count_proves_absence_only_at_the_detection_limit_of_its_method():
    [key] = [key for key, analyte in load_analytes().items() if analyte.unit == "count/10L"]
    assert list_names(screen_rows({key: Limit(-inf, 0)}, key, "<5", "<6").outcome) == ["MEETS", "UNCERTAIN"]
