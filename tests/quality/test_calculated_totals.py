"""The documented rules for totals that are calculated from other results, each at both sides of its threshold."""

from math import inf, nan

import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.quality.amounts import calculate_amounts
from minewater.quality.categories import categorize_waters
from minewater.quality.grading import grade_groundwater

# 1 + 2 + 1 meq/L of cations, and 1 + 1 + 2 of anions. The residue is 219 mg/L, and the hardness 149.3.
BALANCED = {"Na": 23, "Ca": 40, "Mg": 12, "Cl": 35, "SO4": 48, "HCO3": 122}
GYPSUM_WATER = {"Na": 23, "Ca": 200, "Mg": 12, "Cl": 35, "SO4": 500, "HCO3": 30}


def make_sample(results):
    return read_csv_text(f"id,{','.join(results)}\nS,{','.join(map(str, results.values()))}")


def calculate_interval(key, results):
    return calculate_amounts(make_sample(results)).get_interval_or_equivalent(key)


def calculate_bounds(key, results):
    interval = calculate_interval(key, results)
    return approx((interval.low[0], interval.high[0]), rel=1e-3, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ({"Ca": 40, "Mg": 0}, (99.9, inf)),
        ({"Ca": 0, "Mg": 12}, (49.4, inf)),
        ({"Ca": 1, "Mg": 1}, (6.615, 6.615)),
        (BALANCED | {"Na": 46, "Mg": 0}, (99.9, 99.9)),
        (BALANCED | {"Mg": ">12"}, (149.3, inf)),
    ],
    ids=["no-magnesium", "no-calcium", "soft", "balanced", "above-range"],
)
def test_hardness_is_partial_with_an_unconfirmed_zero_or_an_unbounded_ion(results, expected):
    assert calculate_bounds("hardness", results) == expected
    assert calculate_interval("hardness", results).partial[0] == (expected[1] == inf)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        (GYPSUM_WATER, (785, 1.1 * 785)),
        (BALANCED | {"K": "<2"}, (219, 282)),
        (BALANCED | {"Cl": 350}, (534, inf)),
        (BALANCED | {"Na+K": 0.5}, (196.5, inf)),
        (GYPSUM_WATER | {"HCO3": "", "pH": 4}, (770, 1.1 * 770)),
        (GYPSUM_WATER | {"HCO3": "", "pH": 7}, (770, inf)),
    ],
    ids=["unanalysed", "potassium", "unbalanced", "reported-sum", "acid", "neutral"],
)
def test_tds_has_an_upper_bound_only_for_a_complete_and_balanced_analysis(results, expected):
    assert calculate_bounds("TDS", results) == expected


@pytest.mark.parametrize(
    ("results", "expected"),
    [({"pH": 4}, (0, 0)), ({"pH": 7}, (nan, nan)), ({"pH": 4, "HCO3": 0}, (0, 0)), ({"pH": 7, "HCO3": 0}, (nan, nan))],
    ids=["acid", "neutral", "acid-zero", "neutral-zero"],
)
def test_missing_bicarbonate_means_no_alkalinity_only_in_acid_water(results, expected):
    ions = {"Na": 23, "Ca": 40, "Mg": 12, "Cl": 5, "SO4": 9}
    assert calculate_bounds("alkalinity", ions | results) == expected


@pytest.mark.parametrize(
    ("key", "reported", "expected"),
    [("hardness", 142, False), ("hardness", 141, True), ("TDS", 198, False), ("TDS", 196, True)],
)
def test_reported_total_is_contradicted_below_its_documented_fraction_of_the_ions(key, reported, expected):
    assert calculate_interval(key, BALANCED | {key: reported}).contradictory[0] == expected


@pytest.mark.parametrize(("total", "expected"), [(0.3, False), (0.29, True)])
def test_total_that_equals_its_components_after_rounding_is_not_contradicted(total, expected):
    assert calculate_interval("Fe", {"Fe": total, "Fe2+": 0.1, "Fe3+": 0.2}).contradictory[0] == expected


def test_nitrate_and_nitrite_are_summed_as_nitrogen():
    assert calculate_bounds("NOx-N", {"NO3-N": 4, "NO2-N": 1}) == (5, 5)


def test_small_calculated_total_still_bounds_an_unreadable_result():
    assert calculate_bounds("NOx-N", {"NOx-N": "abc", "NO3-N": 0.4, "NO2-N": 0.1}) == (0.5, inf)


@pytest.mark.parametrize(
    ("results", "expected"), [({"TDS": 1000, "F": 1}, (900, 1000)), ({"TDS": 100, "HCO3": 400}, (0, 200))], ids=str
)
def test_total_salt_is_at_least_nine_tenths_of_tds_unless_bicarbonate_is_lost(results, expected):
    assert calculate_bounds("total_salt", results) == expected


def test_tds_from_the_ions_is_not_widened_by_a_total_salt_that_was_not_measured():
    assert calculate_bounds("TDS", BALANCED | {"total_salt": "abc"}) == (219, 280)


def test_different_total_and_dissolved_results_of_a_major_ion_are_both_covered():
    assert calculate_bounds("SO4", {"total SO4": 400, "dissolved SO4": 200}) == (200, 400)


def test_contradicted_total_is_named_as_the_cause_of_its_class_range():
    grades = grade_groundwater(make_sample(BALANCED | {"hardness": 35, "Ca": 230}))
    assert grades.get_range_cause("hardness", 0) == "contradictory"


@pytest.mark.parametrize(
    ("results", "expected"),
    [({"Fe": 0.03, "Fe2+": 0.6}, 2), ({"Fe": "<0.6"}, 1), ({"Fe": 0.03, "Fe2+": "<0.6"}, 0.1)],
    ids=["contradictory", "non-detect", "consistent"],
)
def test_nemerow_index_takes_the_higher_of_two_contradictory_results(results, expected):
    """The class III limit of iron is 0.3 mg/L, and a non-detect counts as half of its limit."""
    assert grade_groundwater(make_sample(results)).nemerow[0] == approx(expected)


def test_member_of_a_category_is_not_possibly_clean():
    categories = categorize_waters(calculate_amounts(make_sample({"SS": 90, "F": 0.1})))
    assert (categories.members["clean"][0], categories.undetermined["clean"][0]) == (False, False)


def test_fresh_water_with_the_required_results_is_clean():
    results = {"pH": 7, "SS": 5, "TDS": 300, "F": 0.1, "Fe": 0.1, "Mn": 0.01}
    assert categorize_waters(calculate_amounts(make_sample(results))).members["clean"][0]
