"""Conditional limits, monthly means, and the cause given for each uncertain result."""

from math import inf, nan

import numpy as np
import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.core.storage import Upload
from minewater.jobs.grade import grade_samples
from minewater.quality.amounts import calculate_amounts
from minewater.quality.categories import categorize_waters
from minewater.quality.standard import Limit, LimitUnit, StandardLevel
from minewater.reuse.compliance import convert_to_limit_unit
from minewater.reuse.conditions import find_waivers
from minewater.reuse.monthly_means import compute_monthly_means, list_averaged_keys
from minewater.reuse.screening import screen_samples


def read_amounts(header, *rows):
    return calculate_amounts(read_csv_text("\n".join([header, *rows])))


def assess_results(limits, header, *rows):
    permit = Upload("permit.toml", f'format = 2\nname = "Permit"\n[limits]\n{limits}'.encode())
    return grade_samples(read_csv_text("\n".join([header, *rows])), [permit], ()).permits[0]


@pytest.mark.parametrize(
    ("oxygen", "temperature", "expected"),
    [
        ("13.3", "", (True, True)),
        ("13.0", "", (False, True)),
        ("5.85", "", (False, True)),
        ("5.7", "", (False, False)),
        ("8.25", "20", (True, True)),
        ("8.1", "20", (False, False)),
        ("7", ">20", (False, True)),
        ("16", "20", (False, False)),
        (">9", "20", (False, True)),
    ],
)
def test_oxygen_waiver_needs_the_saturation_at_every_possible_temperature(oxygen, temperature, expected):
    """Saturation is 14.62, 9.09 and 6.41 mg/L at 0, 20 and 40 °C. No saturation waives the maximum."""
    amounts = read_amounts("id,DO,temperature", f"A,{oxygen},{temperature}")
    waivers = find_waivers(amounts, Limit(14, 15, min_saturation=90), amounts.get_interval("DO"))
    assert (waivers.certain[0], waivers.possible[0]) == expected


@pytest.mark.parametrize(
    ("inlets", "outlet", "expected"),
    [
        (["6,9.9", "7,1"], "7,1", "waived"),
        (["7,1", "5.9,1"], "7,1", "applies"),
        (["7,1", "7,10"], "7,1", "applies"),
        (["7,1", "7,"], "7,1", "conditional"),
        (["7,1", ",1"], "7,1", "conditional"),
        (["7,1", "7,1"], "5,1", "applies"),
        (["7,1", "7,<20"], "7,1", "conditional"),
    ],
    ids=str,
)
def test_acid_limit_is_waived_only_if_every_inlet_result_is_alkaline(inlets, outlet, expected):
    rows = [f"P,inlet,{cells},1" for cells in inlets] + [f"P,outlet,{outlet},9"]
    level = StandardLevel("permit", {}, {"Mn": Limit(-inf, 4, acid_only=True)}, True)
    screening = screen_samples(read_amounts("site,stage,pH,Fe,Mn", *rows), level)
    assert screening.get_status("Mn", 2).name == {"waived": "MEETS", "applies": "FAILS"}.get(expected, "UNCERTAIN")
    for name, masks in (("waived", screening.waived), ("conditional", screening.conditional)):
        assert [mask.tolist() for mask in masks.values()] == ([[False, False, True]] if name == expected else [])


def test_monthly_mean_skips_missing_results_and_keeps_undated_ones_apart():
    rows = ["A,2024-01-05,1", "A,2024-01-05,3", "A,2024-01-05,", "A,2024-01-06,", "A,2024-01-31,8"]
    amounts = read_amounts("site,date,Fe,Cl", *(f"{row},1" for row in (*rows, "A,,7", "A,,9", "B,2024-01-05,<2")))
    means = compute_monthly_means(amounts.get_interval("Fe"), amounts.samples.sites, amounts.samples.dates)
    assert means.high == approx([5, 5, nan, nan, 5, 7, 9, 2], nan_ok=True)
    assert (means.counts.tolist(), means.low[-1]) == ([3] * 5 + [1] * 3, 0)


def test_ph_indices_and_absence_are_never_averaged():
    limits = {"pH": Limit(6, 9), "sar": Limit(-inf, 9), "Hg": Limit(-inf, 0), "Fe": Limit(-inf, 1)}
    assert list_averaged_keys(StandardLevel("permit", {}, limits, True, is_monthly_mean=True)) == ["Fe"]


def test_each_monthly_mean_is_listed_once_with_the_rows_that_it_includes():
    rows = ["A,2024-01-05,1,7", "A,2024-01-06,2,7", "A,2024-01-07,,7", "A,2024-02-05,9,7"]
    permit = assess_results("Fe = { monthly_max = 3 }", "site,date,Fe,pH", *rows)
    assert [(mean.low, mean.averaged_count, mean.status.name) for mean in permit.monthly_means] == [
        (1.5, 2, "MEETS"),
        (9, 1, "FAILS"),
    ]
    assert [[mean.row for mean in permit.list_monthly_means(np.array([row]))] for row in range(4)] == [
        [0],
        [0],
        [],
        [3],
    ]


@pytest.mark.parametrize(
    ("cells", "qualifier", "cause"),
    [
        (["<4", "<6"], "BELOW", "detection_limit"),
        (["<4", "4"], "MISSING", "mean_range"),
        (["<4"], "BELOW", "detection_limit"),
        ([">1"], "ABOVE", "above_range"),
        (["abc"], "UNREADABLE", "unreadable"),
    ],
    ids=str,
)
def test_uncertain_mean_is_censored_only_if_every_result_is(cells, qualifier, cause):
    rows = [f"A,2024-01-0{day},{cell},7" for day, cell in enumerate(cells, 1)]
    permit = assess_results("Fe = { monthly_max = 3 }", "site,date,Fe,pH", *rows, "B,2024-01-01,1,7")
    [comparison] = permit.possible_breaches
    assert (comparison.qualifier.name, comparison.cause) == (qualifier, cause)


def test_values_in_a_limits_unit_keep_eight_significant_digits():
    limit = Limit(0, 1, unit=LimitUnit("μg/L", factor=1e-3))
    values = convert_to_limit_unit(limit, np.array([0.00123456789, 1234567.891, 0, -0.1 - 0.2, inf]))
    assert values.tolist() == [1.2345679, 1234567891, 0, -300, inf]


@pytest.mark.parametrize(
    ("key", "limit", "outside", "category"),
    [("SS", 50, 51, "suspended_solids"), ("TDS", 1000, 1001, "saline"), ("pH", 6, 5.9, "acid")],
)
def test_category_begins_beyond_its_threshold(key, limit, outside, category):
    categories = categorize_waters(read_amounts(f"id,{key},F", f"A,{limit},1", f"B,{outside},1", "C,,1"))
    assert categories.members[category].tolist() == [False, True, False]
    assert categories.undetermined[category].tolist() == [False, False, True]
