"""Design values, the constraints that they give, and the assessment of a blend, on waters built directly."""

from dataclasses import replace
from math import inf, isnan, log10, nan, sqrt

import numpy as np
import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.core.diagnostics import InputError
from minewater.quality.standard import Limit, StandardLevel
from minewater.reuse.allocation import is_binding
from minewater.reuse.blend_chemistry import compute_index_range, compute_ph_range, compute_saturation
from minewater.reuse.blends import Blend, Component, LimitCheck, assess_blend, list_failed_keys
from minewater.reuse.constraints import LimitRow, Source, SourceTable, build_constraints
from minewater.reuse.design_water import DesignBasis, Water, mix_waters, overlay_water, override_results
from minewater.reuse.plan_inputs import Demand, Treatment
from minewater.reuse.requirements import Requirement, build_requirement
from minewater.reuse.routes import Route
from minewater.reuse.streams import Supply

FRESH_WATER = {"pH": 7.5, "alkalinity": 200, "Ca": 80, "Mg": 24, "Na": 46, "Cl": 71, "SO4": 96, "TDS": 500}


@pytest.fixture(scope="module")
def engine():
    return PhreeqcEngine()


def make_water(gaps=(), non_detects=(), **values):
    """Return a `Water` from `values`, each a number or a (low, high) pair."""
    lows, highs = ({key: float(pick(value)) for key, value in values.items()} for pick in (np.min, np.max))
    return Water(highs, lows, dict(gaps), frozenset(non_detects))


def make_table(*waters):
    supplies = [Supply(name, 10, 0, False, water, 1) for name, water in zip("ABCDE", waters, strict=False)]
    return SourceTable([Source(Route(supply, supply.water, 0)) for supply in supplies])


def constrain_sources(table, **limits):
    return build_constraints(table, Requirement("U", 10, (), limits))


def assess_flows(table, flows, **limits):
    return assess_blend(None, table, constrain_sources(table, **limits), np.array(flows, dtype=float))


def build_design_water(text):
    samples = read_csv_text(text)
    return DesignBasis(samples).build_water(np.arange(len(samples)))


@pytest.mark.parametrize(
    ("cells", "low", "high", "gap", "is_non_detect"),
    [
        (["0.2", "0.5"], 0.2, 0.5, "", False),
        (["<0.1", "<0.3"], 0, 0.3, "", True),
        (["<0.1", "0.5"], 0, 0.5, "", False),
        (["ND", "0.5"], 0.5, 0.5, "", False),
        (["ND", "ND"], None, None, "no_detection_limit", True),
        ([">0.8", ">0.6"], 0, 0.8, "above_range", False),
        ([">0.8", "0.5"], 0.5, 0.8, "above_range", False),
        (["0.5", "0..5x"], 0.5, 0.5, "unreadable", False),
        (["0.5", ""], 0.5, 0.5, "", False),
        (["0", "0.5"], 0, 0.5, "", False),
        (["<0.1", "ND"], 0, 0.1, "", True),
        (["<0.1", "0..5x"], 0, 0.1, "unreadable", False),
        ([">0.8", "0..5x"], 0, 0.8, "above_range", False),
    ],
    ids=str,
)
def test_design_value_spans_the_results_and_names_what_is_unverified(cells, low, high, gap, is_non_detect):
    water = build_design_water("id,Cl,Fe\n" + "\n".join(f"S{i},5,{cell}" for i, cell in enumerate(cells)))
    assert (water.lows.get("Fe"), water.highs.get("Fe"), water.get_gap("Fe")) == (low, approx(high), gap)
    assert ("Fe" in water.non_detects) == is_non_detect


@pytest.mark.parametrize(("ions", "gap"), [("40,", ""), ("400,", "not_measured"), ("400,12", "")])
def test_partial_hardness_matters_only_above_the_complete_results(ions, gap):
    assert build_design_water(f"id,Ca,Mg\nA,80,24\nB,{ions}").get_gap("hardness") == gap


@pytest.mark.parametrize(
    ("dissolved", "total", "expected"),
    [(2, "", (0, 2, "part_only")), (2, 1, (1, 2, "part_only")), (2, 3, (3, 3, ""))],
    ids=["no-total", "above-total", "below-total"],
)
def test_dissolved_result_is_a_lower_bound_that_matters_only_above_every_total(dissolved, total, expected):
    water = build_design_water(f"id,Cl,dissolved Fe,total Fe\nA,5,{dissolved},\nB,5,,{total}")
    assert (water.lows["Fe"], water.highs["Fe"], water.get_gap("Fe")) == expected


def test_analyte_of_another_stream_is_not_a_non_detect():
    water = DesignBasis(read_csv_text("id,Cl,Fe\nA,5,\nB,5,<0.1")).build_water(np.array([0]))
    assert (water.get_gap("Fe"), water.non_detects) == ("not_measured", frozenset())


def test_sum_that_includes_a_non_detect_without_a_limit_has_a_design_value():
    water = build_design_water("id,NO3-N,NO2-N\nA,4,ND")
    assert (water.highs["NOx-N"], water.get_gap("NOx-N")) == (4, "")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("total_salt\nA,900", {"TDS": 1000, "total_salt": 900}),
        ("TDS\nA,900", {"TDS": 900, "total_salt": 900}),
        ("Cl,SO4\nA,400,500", {"TDS": 900, "total_salt": 900}),
    ],
    ids=["salt", "tds", "ions"],
)
def test_each_measure_of_salinity_is_derived_from_the_other_or_from_the_ions(table, expected):
    water = build_design_water(f"id,{table}")
    assert {key: water.highs[key] for key in expected} == approx(expected)
    assert water.highest_salinity == approx(expected["TDS"])


def test_water_with_no_salinity_result_has_no_salinity():
    water = make_water(Fe=1)
    assert (isnan(water.salinity), water.highest_salinity) == (True, 0)


@pytest.mark.parametrize(("measured_salt", "is_estimate"), [(800, True), (900, False), (950, False)])
def test_design_value_is_an_estimate_unless_a_measured_result_is_as_high(measured_salt, is_estimate):
    water = build_design_water(f"id,TDS,total_salt\nA,900,\nB,1000,{measured_salt}\nC,100,90")
    assert water.estimates == ({"total_salt"} if is_estimate else set())


def test_blend_value_is_estimated_if_it_is_known_and_any_component_is():
    estimated = replace(make_water(TDS=500, Cl=5, hardness=9), estimates=frozenset({"TDS", "hardness"}))
    limits = dict.fromkeys(("TDS", "Cl", "hardness"), Limit(-inf, 900))
    blend = assess_flows(make_table(estimated, make_water(TDS=100, Cl=5)), [1, 1], **limits)
    assert [blend.is_estimated(check) for check in blend.checks] == [True, False, False]


def test_overlay_keeps_the_estimates_of_other_keys():
    base = replace(make_water(TDS=1, hardness=1), estimates=frozenset({"TDS", "hardness"}))
    other = replace(make_water(TDS=2, alkalinity=2), estimates=frozenset({"alkalinity"}))
    assert overlay_water(base, other, ["TDS", "alkalinity"]).estimates == {"hardness", "alkalinity"}


def test_mixture_is_volume_weighted_and_keeps_the_worst_gap():
    first = make_water({"Fe": "unreadable"}, ("Cd", "As"), Cl=(100, 200), Fe=2, pH=(6, 7))
    water = mix_waters([(1, first), (3, make_water((), ("Cd",), Cl=(20, 40), pH=(6.5, 8))), (4, make_water(Cl=0))])
    assert (water.lows, water.highs) == ({"Cl": 20, "Fe": 0.25, "pH": 6}, {"Cl": 40, "Fe": 0.25, "pH": 8})
    assert (water.gaps, water.non_detects) == ({"Fe": "not_measured", "pH": "not_measured"}, frozenset())


def test_overlay_replaces_everything_about_its_keys_alone():
    base = make_water({"Fe": "above_range", "F": "unreadable"}, ("Cd", "As"), Fe=2, F=1, Cd=0.1, As=0.1)
    water = overlay_water(base, make_water((), ("Fe", "F"), Fe=0.1, F=9, Cd=3), ["Fe", "Cd"])
    assert water.highs == {"Fe": 0.1, "F": 1, "Cd": 3, "As": 0.1}
    assert (water.gaps, water.non_detects) == ({"F": "unreadable"}, {"Fe", "As"})


def test_typed_values_fill_a_missing_total_but_keep_a_measured_one():
    typed = {"Ca": 40.08, "Mg": 24.3}
    assert override_results(make_water(Ca=5), typed).highs["hardness"] == approx(200, rel=2e-3)
    highs = override_results(make_water(Ca=5, hardness=90), typed).highs
    assert (highs["Ca"], highs["hardness"]) == (40.08, 90)


def test_solution_takes_the_low_side_of_ph_and_alkalinity_only():
    water = make_water({"Cl": "above_range", "Fe": "above_range"}, pH=(6, 8), alkalinity=(1, 2), Ca=(3, 4), Cl=5, Fe=6)
    assert water.to_solution().results == {"pH": 8, "alkalinity": 2, "Ca": 4, "Fe": 6}
    assert water.to_solution(True).results == {"pH": 6, "alkalinity": 1, "Ca": 4, "Fe": 6}


def test_coefficients_are_the_relative_excess_of_the_worst_result():
    use = constrain_sources(make_table(make_water(Cl=(50, 300)), make_water(Cl=150), make_water()), Cl=Limit(100, 200))
    assert [(row.is_maximum, row.coefficients.tolist()) for row in use.rows] == [
        (True, [0.5, -0.25, 0]),
        (False, [0.5, -0.5, 0]),
    ]
    assert (use.is_unverified.tolist(), use.fails_alone.tolist()) == ([False, False, True], [True, False, False])


def test_limit_that_no_source_exceeds_constrains_nothing():
    use = constrain_sources(make_table(make_water(Cl=0.1 + 0.2), make_water()), Cl=Limit(-inf, 0.3))
    assert (use.rows, use.exclusions, use.is_unverified.any(), use.failures) == ((), {}, False, {})


@pytest.mark.parametrize(
    ("key", "value", "gap", "high", "is_allowed"),
    [
        ("Cl", 100, "above_range", 100, False),
        ("Cl", 100, "part_only", 100, True),
        ("Cl", 50, "above_range", 100, True),
        ("Cl", 200, "part_only", 100, False),
        ("Cl", 9e6, "", 1, True),
        ("Cl", 1.5e7, "", 1, False),
        ("Cd", 0.01, "", 0, False),
        ("particle_size", 0.5, "", 0.3, False),
        ("odour", 1, "", 0.5, False),
        ("ORP", 50, "", 0, True),
    ],
)
def test_source_is_excluded_if_dilution_cannot_be_shown_to_work(key, value, gap, high, is_allowed):
    table = make_table(make_water({key: gap} if gap else (), **{key: value}), make_water(**{key: 0}))
    use = constrain_sources(table, **{key: Limit(-inf, high)})
    assert use.is_allowed.tolist() == [is_allowed, True]
    assert is_allowed or not use.rows


def test_lower_bound_dilutes_no_maximum_but_can_meet_a_minimum():
    table = make_table(make_water(DO=(1, 20)), make_water({"DO": "above_range"}, DO=4))
    use = constrain_sources(table, DO=Limit(2, 10))
    assert [row.coefficients.tolist() for row in use.rows] == [[1, 0], [0.5, -1]]


def test_result_above_the_range_meets_a_minimum_of_the_same_value():
    use = constrain_sources(make_table(make_water({"DO": "above_range"}, DO=2)), DO=Limit(2, inf))
    assert (use.failures, use.is_unverified.any()) == ({}, False)


def test_failures_combine_both_bounds_and_the_exclusions():
    waters = make_water(Cl=300), make_water(Cl=50), make_water({"Cl": "above_range"}, Cl=300), make_water(Cl=150)
    assert constrain_sources(make_table(*waters), Cl=Limit(100, 200)).failures["Cl"].tolist() == [True] * 3 + [False]


def test_undefined_index_is_excluded_and_leaves_the_other_sources_constrained():
    waters = [make_water(**FRESH_WATER | {"pH": ph, "alkalinity": 5}) for ph in (12.5, 9.5, 7)]
    use = constrain_sources(make_table(*waters), langelier=Limit(-inf, 0))
    assert (use.is_allowed.tolist(), np.sign(use.rows[0].coefficients).tolist()) == ([False, True, True], [0, 1, -1])


def test_surrogate_is_converted_to_the_basis_of_the_limited_analyte():
    """1 mg of phosphorus is at most 94.97 / 30.97 mg of phosphate."""
    column = make_table(make_water(TP=0.1), make_water(TP=1)).get_column("PO4", Limit(-inf, 1, related="TP"))
    assert column.highs == approx([0.3066, nan], rel=1e-3, nan_ok=True)


def test_non_detect_meets_a_limit_of_not_detected_only():
    table = make_table(
        make_water((), ("Cd",), Cd=(0, 0.01)),
        make_water({"Cd": "no_detection_limit"}, ("Cd",)),
        make_water({"Cd": "no_detection_limit"}, Cd=0.5),
        make_water({"Cd": "part_only"}, ("Cd",), Cd=(0, 0.01)),
    )
    column = table.get_column("Cd", Limit(-inf, 0))
    assert (column.highs.tolist(), column.gaps.tolist()) == (
        [0, 0, 0.5, 0],
        ["", "", "no_detection_limit", "part_only"],
    )
    assert table.get_column("Cd", Limit(-inf, 1)).highs[0] == 0.01


def test_surrogate_within_the_limit_bounds_an_unmeasured_analyte():
    waters = [make_water(Cr=0.03), make_water(Cr=0.08), make_water({"Cr": "above_range"}, Cr=0.03)]
    table = make_table(*waters, make_water({"Cr6+": "above_range"}, Cr=0.03, **{"Cr6+": 0.01}))
    column = table.get_column("Cr6+", Limit(-inf, 0.05, related="Cr"))
    assert column.highs == approx([0.03, nan, nan, 0.01], nan_ok=True)
    assert (column.lows[0], column.is_lower_bound.tolist()) == (0, [False, True, True, True])
    assert isnan(table.get_column("Cr6+", Limit(0.01, 0.05, related="Cr")).highs[0])


@pytest.mark.parametrize(
    ("key", "step", "treated_value", "is_raw_allowed"),
    [
        ("SS", Treatment("T", removals={"SS": 0.9}, allows_bypass=False), 7, False),
        ("SS", Treatment("T", removals={"SS": 0.9}), 7, True),
        ("SS", Treatment("T", removals={"Fe": 0.9}, allows_bypass=False), 7, True),
        ("SS", Treatment("T", removals={"SS": 0.1}, allows_bypass=False), 9.5, True),
        ("Fe", Treatment("T", removals={"Fe": 0.9}, allows_bypass=False), 7, True),
        ("pH", Treatment("T", product_ph=7, allows_bypass=False), 7, False),
        ("pH", Treatment("T", allows_bypass=False), 7, True),
    ],
    ids=["mandatory", "bypass", "other-analyte", "too-weak", "dilutable", "set-point", "no-set-point"],
)
def test_solids_and_ph_must_be_treated_where_a_mandatory_step_can(key, step, treated_value, is_raw_allowed):
    raw = make_water(alkalinity=100, **{key: 10})
    first, second = (Supply(name, 10, 0, False, raw, 1) for name in "AB")
    treated = Route(first, make_water(alkalinity=100, **{key: treated_value}), 1, (step,))
    table = SourceTable([Source(Route(first, raw, 0)), Source(treated), Source(Route(second, raw, 0))])
    use = constrain_sources(table, **{key: Limit(-inf, 9)})
    assert use.is_allowed.tolist() == [is_raw_allowed, True, True]
    assert use.rows[0].coefficients[2] > 0


def test_clean_concentrate_does_not_make_a_step_mandatory():
    supply = Supply("A", 10, 0, False, make_water(SS=10), 1)
    step = Treatment("T", 0, 0.5, {"SS": -0.5}, allows_bypass=False)
    route = Route(supply, make_water(SS=15), 1, (step,), 0.5, make_water(SS=5))
    table = SourceTable([Source(Route(supply, supply.water, 0)), Source(route), Source(route, True)])
    assert constrain_sources(table, SS=Limit(-inf, 9)).is_allowed.all()


def test_ph_coefficients_are_the_acid_or_base_needed_to_reach_the_bound():
    acid, neutral = make_water(pH=(3, 4)), make_water(pH=8.3, alkalinity=(100.08, 300))
    table = make_table(acid, neutral, make_water(pH=7), make_water(pH=11, alkalinity=300))
    maximum, minimum = constrain_sources(table, pH=Limit(6.29, 9)).rows
    assert np.sign(maximum.coefficients).tolist() == [-1, -1, 0, 1]
    # 1 meq/L of free acid; at pK1, half of 2 meq/L of bicarbonate is consumed.
    assert minimum.coefficients[:3] == approx([1, -1, 0], abs=0.03)


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        ([1, 2, 0], True),
        ([1, 2.001, 0], False),
        ([0, 0, 5], False),
        ([1e3, 2000.0001, 0], True),
        ([0.1, 0.2000001, 0], True),
    ],
)
def test_limit_binds_when_it_is_tight_and_holds_a_source_back(flows, expected):
    assert is_binding(LimitRow("Cl", True, np.array([1.0, -0.5, 0.0])), np.array(flows)) == expected


@pytest.mark.parametrize(
    ("value", "status"),
    [(99.99, "fails"), (99.9999, "meets"), (150, "meets"), (200.0001, "meets"), (200.0003, "fails")],
)
def test_blend_is_compared_with_both_bounds_within_the_solver_tolerance(value, status):
    assert assess_flows(make_table(make_water(Cl=value)), [5], Cl=Limit(100, 200)).list_keys(status) == ["Cl"]


def test_blend_reports_weighted_bounds_with_the_cleanest_component_first():
    table = make_table(make_water(Cl=(200, 400), F=1), make_water(Cl=(0, 100), F=2))
    blend = assess_flows(table, [2, 6], Cl=Limit(-inf, 175), F=Limit(-inf, 7))
    assert [(check.low, check.high) for check in blend.checks] == [(50, 175), (1.75, 1.75)]
    assert [part.flow for part in blend.components] == [6, 2]
    assert (blend.binding_keys, blend.unmet_flow, blend.treated_for) == (["Cl"], 2, ())


@pytest.mark.parametrize(
    ("flows", "non_detects", "expected"), [([1, 1], (), ["F"]), ([1, 0], (), []), ([1, 1], ("F",), [])]
)
def test_blend_of_detected_results_at_the_limit_is_binding(flows, non_detects, expected):
    water = make_water((), non_detects, F=1)
    assert assess_flows(make_table(water, water), flows, F=Limit(-inf, 1)).binding_keys == expected


@pytest.mark.parametrize(
    ("gap", "value", "status", "high"),
    [
        ("above_range", 50, "unverified", 30),
        ("above_range", 500, "fails", 255),
        ("not_measured", 50, "unverified", nan),
    ],
)
def test_lower_bound_can_fail_a_blend_but_never_verify_it(gap, value, status, high):
    table = make_table(make_water(Cl=10), make_water({"Cl": gap}, Cl=value))
    [check] = assess_flows(table, [1, 1], Cl=Limit(-inf, 100)).checks
    assert (check.status, check.high, check.gaps) == (status, approx(high, nan_ok=True), {gap: ("B",)})


@pytest.mark.parametrize(
    ("key", "limit", "status", "expected"),
    [
        ("F", Limit(-inf, 0.8), "meets", 0.5),
        ("F", Limit(-inf, 0.8), "unverified", nan),
        ("F", Limit(0.1, 0.8), "meets", nan),
        ("F", Limit(-inf, 0), "fails", nan),
        ("sar", Limit(-inf, 0.8), "meets", nan),
    ],
)
def test_fraction_of_limit_exists_only_for_a_verified_maximum(key, limit, status, expected):
    assert LimitCheck(key, limit, 0.1, 0.4, status, False, {}).fraction_of_limit == approx(expected, nan_ok=True)


def test_tolerance_is_relative_to_a_small_limit():
    assert assess_flows(make_table(make_water(Hg=5.05e-5)), [5], Hg=Limit(-inf, 5e-5)).list_keys("fails") == ["Hg"]


def test_ph_and_sar_of_a_blend_are_not_weighted_means(engine):
    table = make_table(make_water(pH=2.5, Na=229.9, Ca=0.01, Mg=0), make_water(pH=4, Na=0, Ca=80.16, Mg=0))
    use = constrain_sources(table, pH=Limit(2, 9), sar=Limit(-inf, 9999))
    ph, sar = assess_blend(engine, table, use, np.ones(2)).checks
    assert (ph.low, ph.high) == approx([-log10((10**-2.5 + 1e-4) / 2)] * 2, abs=0.05)
    assert sar.high == approx(5 / sqrt(2 / 2), rel=1e-3)


def test_closest_limit_ignores_detection_limits():
    table = make_table(make_water((), ("Cd",), Cd=0.9, F=0.6, Cl=0.2, Fe=0))
    limits = dict.fromkeys(("Cd", "F", "Cl", "Fe"), Limit(-inf, 1))
    assert assess_flows(table, [1], **limits).closest_check.key == "F"
    assert assess_flows(table, [1], Fe=limits["Fe"]).closest_check is None


@pytest.mark.parametrize(("delivered", "expected"), [(999.9995, 0), (999.9985, 0.0015)])
def test_rounding_error_is_not_unmet_demand(delivered, expected):
    blend = Blend(Requirement("U", 1000, (), {}), (Component(None, delivered),))
    assert blend.unmet_flow == approx(expected)


def test_treatment_is_attributed_to_the_limits_that_its_own_feed_fails():
    supply = Supply("A", 10, 0, False, make_water(Cl=900, F=0.1), 1)
    route = Route(supply, make_water(Cl=10, F=0.1), 1, (Treatment("RO"),), 0.8, make_water(Cl=4460, F=0.1))
    other = make_table(make_water(Cl=10, F=1.5)).sources[0]
    table = SourceTable([Source(Route(supply, supply.water, 0)), Source(route), other, Source(route, True)])
    limits = {"Cl": Limit(-inf, 250), "F": Limit(-inf, 1)}
    blend = assess_flows(table, [0, 8, 1, 0], **limits)
    assert (blend.treated_for, [part.feed for part in blend.components]) == (("Cl",), [10, 1])
    blend = assess_flows(table, [0, 0, 0, 1], **limits)
    assert (blend.treated_for, blend.components[0].feed, blend.checks[0].high) == ((), 0, 4460)
    use = constrain_sources(table, **limits)
    masks = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [0, 1, 0, 0], [1, 0, 1, 0]], dtype=bool)
    assert [list_failed_keys(table, use, mask) for mask in masks] == [("F",), ("Cl",), (), ("Cl", "F")]


def test_index_ranges_combine_the_extremes_that_widen_them():
    water = make_water(
        Na=(23, 46), Ca=(20.04, 80.16), Mg=(12.15, 48.6), Cl=(35.45, 70.9), SO4=(48, 96), alkalinity=(50, 200)
    )
    assert np.ravel(compute_index_range("sar", [water])) == approx([1 / sqrt(4), 2 / sqrt(1)], rel=2e-3)
    assert np.ravel(compute_index_range("larson_skold", [water])) == approx([2 / 4, 4 / 1], rel=2e-3)


@pytest.mark.parametrize("key", ["langelier", "ryznar"])
def test_scaling_index_range_spans_every_combination_of_results(key):
    results = FRESH_WATER | {"pH": (7, 8), "Ca": (40, 80), "TDS": (300, 900), "temperature": (10, 30)}
    scaling = make_water(**FRESH_WATER | {"pH": 8, "Ca": 80, "TDS": 300, "temperature": 30})
    corrosive = make_water(**FRESH_WATER | {"pH": 7, "Ca": 40, "TDS": 900, "temperature": 10})
    expected = sorted(compute_index_range(key, [scaling, corrosive])[0])
    assert np.ravel(compute_index_range(key, [make_water(**results)])) == approx(expected)


@pytest.mark.parametrize("missing", ["pH", "Ca", "alkalinity", "TDS"])
def test_langelier_index_is_unknown_without_any_one_input(missing):
    water = make_water(**{key: value for key, value in FRESH_WATER.items() if key != missing})
    assert np.isnan(compute_index_range("langelier", [water])).all()
    assert make_table(water).get_column("langelier", Limit(-1, 1)).gaps.tolist() == ["not_measured"]


def test_undefined_langelier_index_is_unbounded_on_both_sides():
    water = make_water(**FRESH_WATER | {"pH": 12.5, "alkalinity": 5})
    assert np.ravel(compute_index_range("langelier", [water])).tolist() == [-inf, inf]


def test_ph_range_mixes_each_extreme_and_includes_an_unbuffered_part(engine):
    parts = [(1, make_water(pH=(2.5, 3))), (1, make_water(pH=4))]
    expected = [-log10((10**-ph + 1e-4) / 2) for ph in (2.5, 3)]
    assert compute_ph_range(engine, parts) == approx(expected, abs=0.05)
    assert compute_ph_range(engine, [*parts, (1, make_water(pH=7))]) == approx([expected[0], 7], abs=0.05)


def test_ph_range_of_a_mixture_covers_variable_alkalinity(engine):
    water = make_water(pH=(7, 8), alkalinity=(100, 200))
    assert compute_ph_range(engine, [(1, water), (1, water)]) == approx((7, 8), abs=0.02)


def test_ph_range_spans_the_parts_if_either_extreme_cannot_be_speciated(engine, monkeypatch):
    results = iter([engine.speciate, lambda _: None])
    monkeypatch.setattr(engine, "speciate", lambda format_input: next(results)(format_input))
    assert compute_ph_range(engine, [(1, make_water(pH=(2.5, 3))), (1, make_water(pH=4))]) == (2.5, 4)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [(("Ca", "SO4"), True), (("Ca", "pH", "alkalinity"), True), (("SO4", "pH", "alkalinity"), False)],
    ids=["gypsum", "calcite", "neither"],
)
def test_water_is_out_of_range_only_if_phreeqc_fails_on_a_measured_mineral(engine, monkeypatch, keys, expected):
    monkeypatch.setattr(engine, "speciate", lambda _: None)
    assert compute_saturation(engine, make_water(**{key: FRESH_WATER[key] for key in keys})).is_out_of_range == expected


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ((), (True, True, False)),
        (("SO4",), (True, False, False)),
        (("alkalinity",), (False, True, False)),
        (("Ca",), (False, False, False)),
        (("Mg",), (True, True, True)),
        (("Cl",), (True, True, True)),
        (("Na",), (True, True, True)),
    ],
    ids=str,
)
def test_saturation_is_given_only_for_minerals_whose_ions_were_measured(engine, missing, expected):
    saturation = compute_saturation(engine, make_water(**{k: v for k, v in FRESH_WATER.items() if k not in missing}))
    assert (not isnan(saturation.calcite), not isnan(saturation.gypsum), saturation.is_approximate) == expected
    assert not (saturation.is_out_of_range or saturation.is_brine)


def merge_limits(limits, may_be_acid=False, **typed):
    permits = [StandardLevel(f"permit{i}", {"en": f"permit{i}"}, {"Cl": limit}, True) for i, limit in enumerate(limits)]
    demand = Demand("U", None, ";".join(permit.key for permit in permits), **typed)
    requirement, notes = build_requirement(demand, permits, may_be_acid)
    assert (requirement.flow, notes) == (0, [])
    return requirement.limits.get("Cl")


@pytest.mark.parametrize(
    ("limits", "typed", "expected"),
    [
        ([Limit(5, 300), Limit(1, 200, related="TDS")], {}, (5, 200, None, "TDS")),
        ([Limit(1, 200), Limit(5, 300, related="TDS")], {}, (5, 200, None, "TDS")),
        ([Limit(5, 200, relaxed=(2, 400)), Limit(5, 200)], {}, (5, 200, None, "")),
        ([Limit(5, 200), Limit(5, 200, relaxed=(2, 400))], {}, (5, 200, None, "")),
        ([Limit(5, 200, relaxed=(2, 400)), Limit(5, 900)], {}, (5, 200, (5, 400), "")),
        ([Limit(5, 200, relaxed=(2, 400)), Limit(3, 300)], {"maxima": {"Cl": 350}}, (5, 300, None, "")),
        ([Limit(5, 200, relaxed=(2, 400)), Limit(3, 300)], {"minima": {"Cl": 1}}, (3, 200, None, "")),
        ([Limit(5, 200)], {"maxima": {"Cl": 300}}, (5, 200, None, "")),
        ([Limit(5, 200, relaxed=(2, 400))], {"maxima": {"Cl": 300}}, (5, 300, None, "")),
        ([Limit(5, 200, relaxed=(2, 400))], {"maxima": {"Cl": 900}}, (5, 400, None, "")),
        ([Limit(5, 200, relaxed=(2, 400))], {"minima": {"Cl": 1}}, (2, 200, None, "")),
        ([], {"minima": {"Cl": 1}}, (1, inf, None, "")),
        ([], {"maxima": {"Cl": 0}}, (-inf, 0, None, "")),
    ],
)
def test_strictest_limit_applies_and_a_typed_value_settles_a_disputed_one(limits, typed, expected):
    limit = merge_limits(limits, **typed)
    assert (limit.low, limit.high, limit.relaxed, limit.related) == expected


def test_limit_for_acid_water_applies_only_if_a_stream_may_be_acid():
    limit = Limit(-inf, 4, acid_only=True)
    assert (merge_limits([limit], may_be_acid=True), merge_limits([limit])) == (limit, None)


@pytest.mark.parametrize(("limits", "maximum"), [([Limit(5, 200)], 4), ([], -1)])
def test_limits_that_no_water_can_meet_are_rejected(limits, maximum):
    with pytest.raises(InputError) as error:
        merge_limits(limits, maxima={"Cl": maximum})
    assert error.value.finding.code == "plan.contradictory_limits"


@pytest.mark.parametrize(
    ("name", "code", "has_limits"),
    [("选煤", "plan.standard_inferred", True), ("Pond", "plan.no_limits", False)],
    ids=["known", "unknown"],
)
def test_use_without_limits_takes_a_standard_from_its_name(name, code, has_limits):
    requirement, [note] = build_requirement(Demand(name, 1), [], False)
    assert (note.code, bool(requirement.limits)) == (code, has_limits)
