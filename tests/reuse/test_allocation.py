from datetime import date

import numpy as np
import pytest
from messages import list_codes
from plans import BUNDLED, RO_TABLE, get_check, get_flows, make_plan
from pytest import approx
from scipy.optimize import linprog

from minewater.core.diagnostics import InputError
from minewater.reuse import linear_program
from minewater.reuse.plan_inputs import Stream


def format_table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def test_water_pinch_example_needs_70_of_fresh_water():
    """Polley and Polley's problem, whose minimum is known from the pinch method."""
    streams = "site,flow,cost,Cl\nA,50,0,50\nB,100,0,100\nC,70,0,150\nD,60,0,250\nFresh,999,1,0"
    plan = make_plan(streams, "use,flow,Cl\nU1,50,20\nU2,100,50\nU3,80,100\nU4,70,200").plan
    assert plan.cost == approx(70, rel=1e-3)
    assert plan.water_balance.surplus == approx(50, rel=1e-3)
    assert plan.reuse_rate == approx(230 / 280, rel=1e-3)


@pytest.mark.parametrize(("seed", "demand_scale"), [(0, 1), (1, 1), (2, 4)], ids=["ample", "other", "short"])
def test_column_generation_matches_a_dense_two_stage_solution(seed, demand_scale):
    rng = np.random.default_rng(seed)
    supply, quality = rng.integers(20, 200, 30), rng.integers(20, 900, (30, 2))
    demand, limits = rng.integers(30, 250, 10) * demand_scale, rng.integers(40, 300, (10, 2))
    costs, recoveries = np.array([0, 1.2, 2.6]), np.array([1, 0.85, 0.75])
    removals = np.array([[0, 0], [0.3, 0.95], [0.95, 0.99]])
    plan = make_plan(
        format_table("site,flow,Cl,SO4", [(f"S{i}", supply[i], *quality[i]) for i in range(30)]),
        format_table("use,flow,Cl,SO4", [(f"U{i}", demand[i], *limits[i]) for i in range(10)]),
        "treatment,cost,recovery,Cl,SO4\nNF,1.2,0.85,0.3,0.95\nRO,2.6,0.75,0.95,0.99",
    ).plan

    stream, train, use = (index.ravel() for index in np.indices((30, 3, 10)))
    excess = quality[stream] * (1 - removals[train]) - limits[use]
    rows = [(stream == i) / recoveries[train] for i in range(30)] + [1.0 * (use == i) for i in range(10)]
    rows += [(use == i) * excess[:, j] for i in range(10) for j in range(2)]
    bounds, total = [*supply, *demand, *[0] * 20], -np.ones(len(use))
    max_flow = -linprog(total, rows, bounds).fun
    min_cost = linprog((costs / recoveries)[train], [*rows, total], [*bounds, 1e-7 - max_flow]).fun
    assert plan.water_balance.reused == approx(max_flow, rel=1e-5)
    assert plan.cost == approx(min_cost, rel=1e-3)
    assert not any(use.list_keys("fails") for use in plan.uses)


def test_first_round_of_column_generation_has_one_route_from_each_stream_to_each_use(monkeypatch):
    column_counts = []

    def record_columns(objective, *arguments, **options):
        column_counts.append(len(objective))
        return linprog(objective, *arguments, **options)

    monkeypatch.setattr(linear_program, "linprog", record_columns)
    monkeypatch.setattr(linear_program, "MAX_DIRECT_COLUMNS", 0)
    streams = "site,flow,TDS\nA,50,2000\nB,50,3000"
    make_plan(streams, "use,flow,TDS\nU,9,500\nV,9,600\nW,9,700", RO_TABLE, discharge="mee2020-63")
    # The outfall has all 6 sources: each stream's untreated water, permeate and concentrate.
    assert column_counts[0] == 2 * 3 + 6


def test_design_uses_the_worst_result_and_the_detection_limit():
    streams = "site,flow,cost,Cl,Fe\nA,100,0,300,<0.1\nA,100,0,400,<0.1\nB,100,1,100,<0.1"
    [use] = make_plan(streams, "use,flow,Cl,Fe\nU,60,250,0.3").plan.uses
    assert get_flows(use) == approx({"A": 30, "B": 30})
    assert get_check(use, "Fe").high == approx(0.1)
    assert use.binding_keys == ["Cl"]


@pytest.mark.parametrize("extreme_ph", [5.5, 9.5], ids=["low", "high"])
def test_both_extremes_of_ph_are_checked(extreme_ph):
    [use] = make_plan(f"site,flow,pH\nA,10,7\nA,10,{extreme_ph}", "use,flow,pH\nU,5,6~9").plan.uses
    assert (use.delivered, use.shortfall.cause, use.shortfall.keys) == (0, "quality", ("pH",))


def test_period_selects_the_design_results():
    streams = "site,date,flow,Cl\nA,2024-02-01,10,900\nA,2025-02-01,10,100"
    result = make_plan(streams, "use,flow,Cl\nU,5,250", period=(date(2025, 1, 1), date(2025, 3, 31)))
    assert result.plan.uses[0].delivered == approx(5)
    assert make_plan(streams, "use,flow,Cl\nU,5,250").plan.uses[0].delivered == 0


def test_plant_is_still_found_when_the_period_has_only_its_outlet():
    analyses = "site,date,SS\n1#站进口,2024-02-01,300\n1#站出口,2025-02-01,10\nWell,2020-01-01,1"
    options = {"streams": [Stream("1#站", 10)], "period": (date(2025, 1, 1), date(2025, 3, 31)), "only_listed": True}
    result = make_plan(analyses, "use,flow,SS\nU,5,30", **options)
    assert result.plan.uses[0].delivered == approx(5)
    assert "plan.outside_period" not in list_codes(result.notes)


def test_cost_is_read_under_a_heading_for_several_columns():
    analyses = "Details,Values,,\nsite,flow (m3/h),cost,TDS (mg/L)\nA,10,3,100\nB,10,0,200"
    assert [supply.cost for supply in make_plan(analyses, "use,flow\nU,5").supplies] == [3, 0]


def test_brine_for_a_use_with_no_salinity_limit_is_flagged():
    assert list_codes(make_plan("site,flow,TDS,SS\nA,9,30000,5", "use,flow,SS\nU,5,30").warnings) == [
        "plan.saline_supply"
    ]


def test_unmeasured_analyte_dilutes_nothing_and_is_named():
    result = make_plan("site,flow,Cl,F\nA,100,400,1\nB,10,,1", "use,flow,Cl\nU,50,250")
    [use] = result.plan.uses
    assert get_flows(use) == approx({"B": 10})
    assert get_check(use, "Cl").gaps == {"not_measured": ("B",)}
    assert {"plan.unmet", "plan.unverified"} <= set(list_codes(result.warnings))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [([""], {"A", "A: RO"}), (["3..x"], {"A", "A: RO"}), (["ND"], {"B"}), (["3..x", "30"], {"B"})],
    ids=["blank", "unreadable", "non-detect", "one-readable"],
)
def test_verified_water_is_preferred_to_cheaper_water_with_no_result(cells, expected):
    rows = [("A", 100, 400, 1), *(("B", 100, cell, 1) for cell in cells)]
    [use] = make_plan(format_table("site,flow,Cl,F", rows), "use,flow,Cl\nU,50,250", RO_TABLE).plan.uses
    assert get_flows(use).keys() == expected


def test_result_above_the_measuring_range_is_never_diluted_and_stays_unverified():
    streams = "site,flow,cost,Cl\nA,100,0,>300\nB,20,1,10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,50,250").plan.uses[0]) == approx({"B": 20})
    [use] = make_plan(streams, "use,flow,Cl\nU,50,250", RO_TABLE).plan.uses
    assert (use.unmet_flow, get_check(use, "Cl").gaps) == (0, {"above_range": ("A",)})


def test_detection_limit_above_the_limit_is_named_as_the_cause():
    result = make_plan("site,flow,Cd\nA,10,<0.05", "use,flow,Cd\nU,5,0.005")
    assert list_codes(result.warnings) == ["plan.unmet", "plan.detection_limits"]


def test_stream_with_no_flow_is_left_out_with_a_warning():
    result = make_plan("site,flow,Cl\nA,10,5\nB,,5", "use,flow,Cl\nU,5,250")
    assert list_codes(result.warnings) == ["plan.without_flow"]


def test_minimum_limit_is_met_by_the_lowest_results():
    streams = "site,flow,cost,DO\nA,100,0,1\nA,100,0,9\nB,100,1,5"
    assert get_flows(make_plan(streams, "use,flow,DO\nU,40,≥2").plan.uses[0]) == approx({"A": 30, "B": 10})


def test_equal_cost_optima_avoid_treatment_blending_and_splitting():
    streams = "site,flow,Cl\nSalty,100,900\nSmall,10,50\nLarge,100,60"
    plan = make_plan(streams, "use,flow,Cl\nU,50,250", "treatment,cost,recovery,Cl\nFree,0,1,0.9").plan
    assert get_flows(plan.uses[0]) == approx({"Large": 50})


def test_trickle_that_saves_almost_nothing_is_dropped():
    plan = make_plan("site,flow,cost,Cl\nBrine,9,0,90000\nWell,999,1,240", "use,flow,Cl\nU,100,250").plan
    assert get_flows(plan.uses[0]) == approx({"Well": 100})


def test_earlier_use_is_served_first_when_water_is_short():
    uses = make_plan("site,flow,Cl\nA,60,10", "use,flow,Cl\nFirst,50,250\nSecond,50,250").plan.uses
    assert [use.unmet_flow for use in uses] == approx([0, 40])
    assert uses[1].shortfall.cause == "supply"


@pytest.mark.parametrize(
    ("streams", "expected"),
    [
        ("A,100,400,10\nB,100,10,400", ("conflict", ("Cl", "SO4"), ())),
        ("A,100,400,10\nB,5,10,10", ("remainder", ("Cl",), ("A",))),
    ],
    ids=["conflict", "remainder"],
)
def test_shortfall_names_its_cause(streams, expected):
    [use] = make_plan(f"site,flow,Cl,SO4\n{streams}", "use,flow,Cl,SO4\nU,50,100,100").plan.uses
    assert (use.shortfall.cause, use.shortfall.keys, use.shortfall.streams) == expected


def test_bundled_plans_do_not_dilute_solids_or_acid():
    streams = "site,flow,pH,HCO3,SS\nTurbid,50,8,300,400\nAcid,50,3.5,0,5"
    [use] = make_plan(streams, "use,flow,pH,SS\nU,100,6~9,50", BUNDLED).plan.uses
    assert get_flows(use) == approx({"Turbid: settling": 50, "Acid: lime neutralisation + settling": 50})


def test_water_and_salt_balances_close_with_a_concentrate():
    plan = make_plan("site,flow,TDS\nA,100,3000", "use,flow,TDS\nU,30,60", RO_TABLE).plan
    [concentrate] = plan.concentrates
    assert (concentrate.flow, concentrate.water.salinity) == approx((10, (40 * 3000 - 30 * 60) / 10))
    water, salt = plan.balances
    assert (water.inflow, water.reused, water.surplus, water.concentrate) == approx((100, 30, 60, 10))
    assert (salt.inflow, salt.reused, salt.surplus, salt.concentrate, salt.sludge) == approx((300, 1.8, 180, 118.2, 0))


def test_discharge_is_treated_to_its_standard_and_the_concentrate_is_retained():
    result = make_plan("site,flow,TDS\nA,100,3000", "use,flow,TDS\nU,10,9000", RO_TABLE, discharge="mee2020-63")
    plan = result.plan
    # 90 = feed + bypass, and 60 × 0.75 feed + 3000 bypass = 1000 (0.75 feed + bypass).
    feed = 90 * 2000 / (2000 + 0.75 * 940)
    assert plan.water_balance.concentrate == approx(feed / 4)
    assert (plan.water_balance.surplus, plan.discharge.water.salinity) == approx((0, 1000))
    assert (plan.cost, plan.retained_for) == (approx(2 * feed), ("total_salt",))
    assert "plan.retained" in list_codes(result.warnings)


def test_purchased_water_never_dilutes_the_discharge():
    plan = make_plan("site,flow,cost,TDS\nA,10,0,3000\nTap,900,0.01,100", "", discharge="mee2020-63").plan
    assert (plan.discharge.delivered, plan.water_balance.surplus) == (0, 10)


def test_every_balance_closes_with_bundled_trains_and_a_discharge():
    streams = (
        "site,flow,pH,Na,Ca,Mg,Cl,SO4,HCO3,TDS,SS,Fe,Al\n"
        "A,150,7.9,620,260,70,310,1550,300,3050,260,0.8,0.1\nB,25,3.1,40,210,80,20,1500,0,2200,60,150,25"
    )
    plan = make_plan(streams, "use,flow,standard\nU,50,gb50383\nV,40,gbt19923", BUNDLED, discharge="gb20426").plan
    assert [balance.key for balance in plan.balances] == ["water", "TDS", "Cl", "SO4"]
    for item in plan.balances:
        assert item.inflow == approx(item.reused + item.discharged + item.surplus + item.concentrate + item.sludge)
    assert plan.balances[2].inflow == approx((150 * 310 + 25 * 20) / 1000)
    assert plan.balances[2].sludge == 0  # no step takes chloride out of the water


def test_existing_plant_delivers_its_worst_outlet_result():
    streams = "site,stage,SS,Cl,F\nP,inlet,400,50,1.5\nP,outlet,10,90,\nP,outlet,20,80,"
    result = make_plan(streams, "use,flow,SS,Cl,F\nU,50,30,250,2", BUNDLED, streams=[Stream("P", 80)])
    [use] = result.plan.uses
    assert get_flows(use) == approx({"P: existing plant": 50})
    assert [check.high for check in use.checks] == approx([20, 90, 1.5])


def test_existing_desalination_plant_has_a_bypass_and_a_concentrate():
    streams = "site,stage,flow,TDS\nP,inlet,100,3000\nP,outlet,60,100"
    plan = make_plan(streams, "use,flow,TDS\nU,29,1000", BUNDLED).plan
    assert get_flows(plan.uses[0]) == approx({"P": 9, "P: existing plant": 20})
    assert plan.water_balance.concentrate == approx(20 / 0.6 - 20)


def test_ratio_of_permeate_to_bypass_needs_no_flow():
    [ratio] = make_plan("site,TDS\nSettled,3000", "use,TDS\nPermit,1000", RO_TABLE).ratios
    assert get_flows(ratio.blend) == approx({"Settled: RO": 2000 / 2940, "Settled": 940 / 2940})


def test_ratio_of_two_sampled_streams_uses_the_least_permeate():
    ratios = make_plan("site,TDS,F\nPermeate,100,0.1\nSettled,2500,1.9", "use,TDS,F\nPermit,1900,1").ratios
    assert get_flows(ratios[1].blend) == approx({"Permeate": 0.5, "Settled": 0.5})
    assert ratios[1].blend.binding_keys == ["F"]


@pytest.mark.parametrize(
    ("streams", "options", "code"),
    [
        ("site,Cl\nA,1", {}, "plan.no_flows"),
        ("site,Cl\nA,1", {"streams": [Stream("B", 5)]}, "plan.unknown_stream"),
        ("site,Cl\nA,1\nB,1", {"streams": [Stream("", 5)]}, "plan.flow_needs_name"),
        ("site,flow,cost,Cl\nA,1,cheap,1", {}, "plan.bad_cell"),
        ("site,flow,cost,Cl\nA,1,-2,1", {}, "plan.out_of_range"),
        (format_table("site,flow,Cl", [(f"S{i}", 1, 1) for i in range(201)]), {}, "plan.too_many"),
    ],
    ids=["no-flow", "unknown", "unnamed", "cost-text", "negative-cost", "too-many"],
)
def test_invalid_streams_are_rejected(streams, options, code):
    with pytest.raises(InputError) as error:
        make_plan(streams, "use,flow,Cl\nU,5,250", **options)
    assert error.value.finding.code == code
