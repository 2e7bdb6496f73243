"""Interval arithmetic on censored results, and the totals that are calculated with it."""

from math import inf, nan

import numpy as np
import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.quality.amounts import calculate_amounts
from minewater.quality.grading import compute_limit_ratios, compute_score_bounds
from minewater.quality.intervals import (
    can_meet_limit,
    get_max_detection_limit,
    get_reported_interval,
    is_within_limit,
    make_missing_interval,
    sum_intervals,
)
from minewater.quality.standard import Limit

FLAGS = ("measured", "calculated", "partial", "no_detection_limit", "contradictory")


def read_interval(*cells, key="Fe"):
    return get_reported_interval(read_csv_text(f"id,Cl,{key}\n" + "".join(f"S,5,{cell}\n" for cell in cells)), key)


def list_flags(interval, row=0):
    return [flag for flag in FLAGS if getattr(interval, flag)[row]]


def calculate_bounds(key, **results):
    amounts = calculate_amounts(read_csv_text(f"id,{','.join(results)}\nS,{','.join(map(str, results.values()))}"))
    interval = amounts.get_interval_or_equivalent(key)
    return interval.low[0], interval.high[0]


@pytest.mark.parametrize(
    ("key", "cell", "bounds", "flags"),
    [
        ("Fe", "2", (2, 2), ["measured"]),
        ("Fe", "<2", (0, 2), ["measured"]),
        ("Fe", ">2", (2, inf), ["measured"]),
        ("Fe", "ND", (0, 0), ["measured", "no_detection_limit"]),
        ("Fe", "abc", (0, inf), []),
        ("Fe", "", (nan, nan), []),
        ("pH", "ND", (0, inf), []),
        ("pH", "71", (0, inf), []),
    ],
)
def test_cell_gives_its_bounds_and_flags(key, cell, bounds, flags):
    interval = read_interval(cell, 7, key=key)
    assert ((interval.low[0], interval.high[0]), list_flags(interval)) == (approx(bounds, nan_ok=True), flags)
    assert interval.is_unreadable[0] == (bounds == (0, inf))


def test_sum_with_a_missing_term_is_only_a_lower_bound():
    parts = {"a": read_interval(1, 1, "", "ND"), "b": read_interval("<2", "", "", 3)}
    total = sum_intervals(parts, {"a": 10, "b": 2})
    assert total.low == approx([10, 10, nan, 6], nan_ok=True)
    assert total.high == approx([14, inf, nan, 6], nan_ok=True)
    expected = [["calculated"], ["calculated", "partial"], [], ["calculated", "no_detection_limit"]]
    assert [list_flags(total, row) for row in range(4)] == expected
    assert not total.is_unreadable.any()


def test_interval_is_extended_only_by_a_result_that_contradicts_it():
    extended = read_interval(2, 2, "<5", 2, 2).extend_to_include(read_interval(1, 3, 3, 9, ""), np.arange(5) != 3)
    assert (extended.low.tolist(), extended.high) == ([1, 2, 0, 2, 2], approx([2, 3, 5, 2, 2]))
    assert extended.contradictory.tolist() == [True, True, False, False, False]


def test_flags_from_an_earlier_step_are_kept():
    is_first, is_second = np.eye(2, dtype=bool)
    extended = read_interval(2, 2).extend_to_include(read_interval(3, 3), is_first)
    assert extended.extend_to_include(read_interval(4, 4), is_second).contradictory.all()
    assert read_interval(2, 2).mark_partial(is_first).mark_partial(is_second).partial.all()


def test_missing_result_is_never_partial():
    interval = read_interval(2, "", 3).mark_partial(np.array([True, True, False]))
    assert (interval.high, interval.partial.tolist()) == (approx([inf, nan, 3], nan_ok=True), [True, False, False])
    assert list_flags(make_missing_interval(1)) == []


@pytest.mark.parametrize("limit", [Limit(0.1 + 0.2, 1), Limit(0, 0.7 - 0.4)], ids=["minimum", "maximum"])
def test_comparison_tolerates_floating_point_error_only(limit):
    interval = read_interval(0.3, 0.2999999 if limit.low else 0.3000001)
    assert is_within_limit(limit, interval).tolist() == can_meet_limit(limit, interval).tolist() == [True, False]


@pytest.mark.parametrize(
    ("key", "highs", "expected"),
    [
        ("Hg", [], inf),
        ("Hg", [0, 2, 3, 4], 2),
        ("Hg", [1, 2, 3, 4], 3),
        ("coliforms", [], 2.2),
        ("colony_count", [], 1),
    ],
)
def test_detection_limit_that_proves_absence(key, highs, expected):
    assert get_max_detection_limit(key, [Limit(-inf, high) for high in highs]) == expected


@pytest.mark.parametrize(
    ("sodium", "expected"),
    [({"Na": 20, "K": 3}, 23), ({"Na": 20}, 20), ({"Na+K": 25, "Na": 20, "K": 3}, 25), ({"Na+K": 0, "Na": 20}, 20)],
    ids=str,
)
def test_residue_counts_sodium_and_potassium_once(sodium, expected):
    assert calculate_bounds("TDS", Ca=40, Mg=12, Cl=35, SO4=48, HCO3=122, **sodium)[0] == approx(196 + expected)


@pytest.mark.parametrize(("ph", "dissolved_iron"), [(4, 2), (7, 0)])
def test_tds_includes_minor_solutes_and_iron_that_is_certainly_dissolved(ph, dissolved_iron):
    ions = {"pH": ph, "Na": 23, "Ca": 40, "Mg": 12, "Cl": 0.5, "SO4": 1, "HCO3": 244}
    minor_solutes = {"SiO2": 10, "F": "<1", "NO3-N": 1.4007, "CO3": 3, "OH": 0.5, "Fe": 2}
    low, high = calculate_bounds("TDS", **ions, **minor_solutes)
    assert (low, high) == approx((76.5 + 122 + 19.7 + dissolved_iron, 76.5 + 244 + 22.7), abs=0.01)


def test_alkalinity_sums_the_equivalents_of_its_three_ions():
    assert calculate_bounds("alkalinity", HCO3=122.03, CO3=30, OH="<17.01") == approx((150.1, 200.2), abs=0.1)


@pytest.mark.parametrize(
    ("key", "results", "expected"),
    [
        ("Fe", {"Fe": 1, "Fe2+": 2, "Fe3+": 3}, (1, 5)),
        ("Fe", {"Fe": 5, "Fe2+": 2, "Fe3+": 3}, (5, 5)),
        ("Cr", {"Cr": 1, "Cr6+": ">2"}, (1, 2)),
        ("TN", {"TN": 1, "NO3-N": 2, "NO2-N": 3, "NH4-N": 4}, (1, 9)),
        ("TP", {"TP": 0.1, "PO4": 3.066}, (0.1, 1)),
        ("total_salt", {"TDS": 1000, "HCO3": 400}, (800, 1000)),
        ("TDS", {"total_salt": 900}, (900, 1000)),
    ],
    ids=str,
)
def test_total_is_bounded_by_its_components_or_its_equivalent(key, results, expected):
    assert calculate_bounds(key, **results) == approx(expected, rel=1e-3)


def test_score_falls_by_two_points_across_each_class():
    limits = [Limit(-inf, high) for high in (1, 3, 4, 10)]
    lowest, highest = compute_score_bounds("Fe", limits, read_interval(0.5, 2, 3.25, 7, 15, 99, "<3"))
    assert (lowest, highest) == (approx([9, 7, 5.5, 3, 1, 0, 6]), approx([9, 7, 5.5, 3, 1, 0, 10]))


def test_ph_ratio_is_the_distance_from_neutral_over_that_of_its_limit():
    assert compute_limit_ratios("pH", Limit(6.5, 8.5), np.array([6, 7, 7.3, 10])) == approx([2, 0, 0.2, 2])
