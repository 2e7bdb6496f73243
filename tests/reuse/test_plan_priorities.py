"""The order of the plan's objectives, and its explanations."""

from math import isnan

import pytest
from plans import RO_TABLE, get_flows, make_plan
from pytest import approx


def test_own_water_is_paid_for_in_full_and_purchased_water_as_taken():
    streams = "site,flow,cost,optional,Cl\nPit,40,3,no,10\nTap,100,2,yes,10"
    plan = make_plan(streams, "use,flow,Cl\nU,30,250").plan
    assert (get_flows(plan.uses[0]), plan.cost, plan.reuse_rate) == (approx({"Pit": 30}), approx(120), approx(0.75))
    assert [(stream.surplus, stream.not_taken) for stream in plan.streams] == [(10, 0), (0, 100)]
    assert make_plan(streams, "use,flow,Cl\nU,50,250").plan.cost == approx(120 + 2 * 10)


def test_reuse_rate_covers_purchased_water_only_if_there_is_no_other():
    assert make_plan("site,flow,cost,Cl\nTap,100,2,10", "use,flow,Cl\nU,30,250").plan.reuse_rate == approx(0.3)
    assert isnan(make_plan("site,flow,Cl\nPit,0,10", "use,flow,Cl\nU,30,250").plan.reuse_rate)


def test_treatment_cost_is_compared_for_each_cubic_metre_delivered():
    treatments = "treatment,cost,recovery,Cl\nWasteful,1,0.4,0.9\nEfficient,2,0.9,0.9"
    analyses, demands = "site,flow,Cl\nA,100,1000", "use,flow,Cl\nU,9,100"
    plan = make_plan(analyses, demands, treatments).plan
    assert (get_flows(plan.uses[0]), plan.cost) == (approx({"A: Efficient": 9}), approx(20))
    [ratio] = make_plan("site,Cl\nA,1000", "use,Cl\nU,100", treatments).ratios
    assert (ratio.feed, ratio.cost, ratio.concentrates[0].flow) == approx((1 / 0.9, 2 / 0.9, 0.1 / 0.9))


def test_unverified_water_is_used_rather_than_leave_demand_unmet():
    plan = make_plan("site,flow,cost,Cl,F\nA,10,0,400,1\nB,100,900,,1", "use,flow,Cl\nU,50,250").plan
    assert get_flows(plan.uses[0]) == approx({"B": 50})


@pytest.mark.parametrize(("flow", "well_flow", "expected"), [(1, 999, 1), (0.04, 999, 0), (0.04, 99.98, 0.04)])
def test_small_connection_is_kept_if_it_saves_money_or_meets_demand(flow, well_flow, expected):
    streams = f"site,flow,cost,Cl\nSeep,{flow},0,10\nWell,{well_flow},1,10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,100,250").plan.uses[0]).get("Seep", 0) == approx(expected)


def test_concentrate_within_the_standard_is_discharged_in_its_produced_volume():
    plan = make_plan("site,flow,TDS\nA,100,200", "use,flow,TDS\nU,30,4", RO_TABLE, discharge="mee2020-63").plan
    parts = {part.source.is_concentrate: part.flow for part in plan.discharge.components}
    assert (parts, plan.cost, plan.retained_for) == (approx({False: 60, True: 10}), approx(80), ())
    assert (plan.streams[0].discharged, plan.concentrates[0].retained) == approx((60, 0))


def test_mine_water_is_reused_before_cheaper_water_if_it_cannot_be_discharged():
    streams = "site,flow,cost,TDS,SS\nPit,10,0,3000,100\nTap,100,0.1,100,1"
    treatments = "treatment,cost,recovery,SS\nFilter,5,1,0.9"
    arguments = streams, "use,flow,SS\nU,10,10", treatments
    assert get_flows(make_plan(*arguments, discharge="mee2020-63").plan.uses[0]) == approx({"Pit: Filter": 10})
    assert get_flows(make_plan(*arguments).plan.uses[0])["Tap"] > 9


@pytest.mark.parametrize(("iron", "expected"), [("9", ("Fe",)), ("1", ("Hg",))])
def test_detection_limit_is_named_as_the_cause_of_retention_only_if_alone(iron, expected):
    plan = make_plan(f"site,flow,pH,Fe,Hg\nA,10,7,{iron},<1", "", discharge="gb20426:new").plan
    assert plan.retained_for == expected


@pytest.mark.parametrize(
    ("streams", "expected"),
    [
        ("A,0,400,10", ("supply", (), ())),
        ("A,9,400,400\nB,9,400,10\nC,0,10,10", ("quality", ("Cl",), ())),
        ("A,5,150,10\nB,5,10,150", ("supply", (), ())),
        ("A,99,150,10\nB,5,10,150", ("remainder", ("Cl",), ("A",))),
        ("A,5,150,10\nB,5,10,150\nC,5,>900,10", ("remainder", ("Cl",), ("C",))),
        ("A,0.5,400,10", ("quality", ("Cl",), ())),
    ],
    ids=["dry", "dry-stream-ignored", "blend-used-up", "blend-partner-used-up", "unusable-remainder", "seep"],
)
def test_shortfall_considers_only_streams_that_have_water(streams, expected):
    [use] = make_plan(f"site,flow,Cl,SO4\n{streams}", "use,flow,Cl,SO4\nU,50,100,100").plan.uses
    assert (use.shortfall.cause, use.shortfall.keys, use.shortfall.streams) == expected


def test_ratios_name_the_two_strongest_diluents_that_meet_every_limit():
    analyses = "site,Cl,F,Fe\nA,200,3,0\nWeak,0,0.7,0\nBest,50,0,0\nNext,70,0,0\nRusty,0,0,9"
    ratios = make_plan(analyses, "use,Cl,F,Fe\nU,100,1,1").ratios
    expected = [approx({"A": 1 / 3, "Best": 2 / 3}), approx({"A": 3 / 13, "Next": 10 / 13})]
    assert [get_flows(ratio.blend) for ratio in ratios if ratio.supply.name == "A"] == expected


def test_ratio_explains_a_stream_that_no_blend_can_bring_within_the_limits():
    [ratio] = make_plan("site,Cl\nA,200", "use,Cl\nU,100").ratios
    assert (ratio.blend.components, ratio.blend.shortfall.cause, ratio.blend.shortfall.keys) == ((), "quality", ("Cl",))


def test_ratio_is_for_a_whole_cubic_metre_at_any_recovery():
    treatments = "treatment,cost,recovery,Cl\nX,1,0.05,0.9\nY,1,0.05,0.9\nX + Y,,,"
    [ratio] = make_plan("site,Cl\nA,1000", "use,Cl\nU,10", treatments).ratios
    assert (ratio.blend.delivered, ratio.feed) == approx((1, 400))


@pytest.mark.parametrize("order", [1, -1], ids=["listed", "reversed"])
@pytest.mark.parametrize(
    ("streams", "treatments", "expected"),
    [
        ("A,99,0,no,900", "treatment,cost,recovery,Cl\nX,1,1,0.5\nY,1,1,0.5\nX + Y,,,\nZ,2,1,0.75", {"A: Z"}),
        ("Tap,99,0,yes,10\nPit,99,0,no,10", None, {"Pit"}),
        ("Salty,99,0,no,230\nA,30,0,no,10\nB,30,0,no,10", None, {"A", "B"}),
        ("A,30,0,no,10\nB,30,0,no,10\nC,60,0,no,10\nD,30,0,no,10\nDry,0,0,no,10", None, {"C"}),
        ("A,999,0,no,900", "treatment,cost,recovery,Cl\nX,0,0.5,0.75\nY,0,0.9,0.75", {"A: Y"}),
    ],
    ids=["fewest-steps", "own-water", "no-blending", "fewest-connections", "least-feed"],
)
def test_ties_in_cost_go_to_the_simplest_plan(streams, treatments, expected, order):
    streams = "\n".join(streams.splitlines()[::order])
    plan = make_plan(f"site,flow,cost,optional,Cl\n{streams}", "use,flow,Cl\nU,50,225", treatments).plan
    assert get_flows(plan.uses[0]).keys() == expected


@pytest.mark.parametrize("cost", [1, 0])
def test_surplus_is_treated_for_discharge_if_that_is_the_only_route(cost):
    treatments = f"treatment,cost,recovery,TDS\nFilter,{cost},1,0.5"
    plan = make_plan("site,flow,TDS\nA,10,2000", "", treatments, discharge="mee2020-63").plan
    assert (get_flows(plan.discharge), plan.cost) == (approx({"A: Filter": 10}), approx(10 * cost))


def test_concentrate_has_no_disposal_weight_without_an_outfall():
    treatments = "treatment,cost,recovery,TDS\nCheap,0.1,0.5,0.9\nDear,9,1,0.9"
    plan = make_plan("site,flow,cost,TDS\nTap,99,0.1,2000", "use,flow,TDS\nU,10,200", treatments).plan
    assert get_flows(plan.uses[0]).keys() == {"Tap: Cheap"}


@pytest.mark.parametrize(("recovery", "expected"), [(0.9, "Tap: Dear"), (0.92, "Tap: Cheap")])
def test_concentrate_for_disposal_is_weighted_at_ten_times_the_dearest_route(recovery, expected):
    """The free plant rejects 1 / recovery - 1 for each m³, which breaks even at a recovery of 10 / 11."""
    treatments = f"treatment,cost,recovery,TDS\nCheap,0,{recovery},0.9\nDear,9,1,0.9"
    streams = "site,flow,optional,TDS\nTap,99,yes,2000"
    plan = make_plan(streams, "use,flow,TDS\nU,10,200", treatments, discharge="mee2020-63").plan
    assert get_flows(plan.uses[0]) == approx({expected: 10})


def test_demand_is_met_even_if_its_concentrate_needs_disposal():
    treatments = "treatment,cost,recovery,TDS\nRO,5,0.05,0.9"
    streams = "site,flow,cost,TDS\nTap,999,1,2000"
    assert make_plan(streams, "use,flow,TDS\nU,10,200", treatments, discharge="mee2020-63").plan.uses[0].unmet_flow == 0


def test_verified_water_is_preferred_even_if_unverified_water_then_needs_disposal():
    streams = "site,flow,cost,TDS,Cl\nPit,10,0,3000,\nSalty,0,0,100,900\nTap,99,1,100,10"
    plan = make_plan(streams, "use,flow,Cl\nU,10,250", discharge="mee2020-63").plan
    assert (get_flows(plan.uses[0]), plan.water_balance.surplus) == (approx({"Tap": 10}), 10)


def test_cheaper_purchased_water_is_used_if_the_mine_water_can_be_discharged():
    streams = "site,flow,cost,TDS,F\nPit,10,0,500,10\nTap,100,0.1,100,1"
    treatments = "treatment,cost,recovery,F\nAlumina,5,1,0.9"
    plan = make_plan(streams, "use,flow,F\nU,10,1", treatments, discharge="mee2020-63").plan
    assert [get_flows(blend) for blend in plan.blends] == [approx({"Tap": 10}), approx({"Pit": 10})]


def test_concentrate_of_purchased_water_can_be_discharged():
    plan = make_plan("site,flow,cost,TDS\nTap,99,1,200", "use,flow,TDS\nU,30,4", RO_TABLE, discharge="mee2020-63").plan
    assert [(part.source.is_concentrate, part.flow) for part in plan.discharge.components] == [(True, approx(10))]
    assert (plan.streams[0].not_taken, plan.cost) == approx((59, 40 * (1 + 2)))


def test_clean_water_goes_to_the_use_that_lets_every_demand_be_met():
    uses = make_plan("site,flow,Cl\nClean,10,10\nSalty,10,250", "use,flow,Cl\nLax,10,250\nStrict,10,10").plan.uses
    assert [get_flows(use) for use in uses] == [approx({"Salty": 10}), approx({"Clean": 10})]


@pytest.mark.parametrize("cost", [1e-4, 1e4])
def test_currency_unit_does_not_change_the_plan(cost):
    streams = f"site,flow,cost,Cl\nDear,99,{1.1 * cost},10\nCheap,30,{cost},10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,50,250").plan.uses[0]) == approx({"Cheap": 30, "Dear": 20})


@pytest.mark.parametrize(("flow", "expected"), [(1.9, 0), (2.1, 2.1)])
def test_only_a_connection_below_two_percent_of_its_use_is_dropped(flow, expected):
    streams = f"site,flow,cost,Cl\nSeep,{flow},0.999,10\nWell,9999,1,10"
    uses = make_plan(streams, "use,flow,Cl\nIdle,0,250\nU,100,250").plan.uses
    assert get_flows(uses[1]).get("Seep", 0) == approx(expected)


@pytest.mark.parametrize(("seep_cost", "expected"), [(0.952, 0), (0.948, 1)])
def test_small_connection_is_dropped_if_the_cost_rises_by_under_one_part_in_2000(seep_cost, expected):
    streams = f"site,flow,cost,Cl\nSeep,1,{seep_cost},10\nWell,999,1,10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,100,250").plan.uses[0]).get("Seep", 0) == approx(expected)


def test_small_connection_is_judged_by_its_fraction_and_not_its_flow():
    streams = "site,flow,cost,Cl\nSeep,0.001,0.999,10\nWell,9,1,10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,0.1,250").plan.uses[0]) == approx({"Well": 0.1})


def test_cost_allowance_is_shared_by_all_small_connections_and_the_smallest_go_first():
    """The allowance is 0.05. Dropping the seeps costs 0.036, 0.015 and 0.024."""
    streams = "site,flow,cost,Cl\nLarge,1.2,0.97,10\nSmall,0.5,0.97,10\nMedium,0.8,0.97,10\nWell,999,1,10"
    assert get_flows(make_plan(streams, "use,flow,Cl\nU,100,250").plan.uses[0]).keys() == {"Large", "Well"}


def test_demand_is_met_at_any_price():
    plan = make_plan("site,flow,cost,Cl\nPit,10,0,10\nTanker,99,90000,10", "use,flow,Cl\nU,50,250").plan
    assert get_flows(plan.uses[0]) == approx({"Pit": 10, "Tanker": 40})


def test_demand_is_met_even_if_twenty_times_as_much_unverified_water_must_be_used():
    streams = "site,flow,Cl,F\nWell,20,100,0\nUnknown,20,,>9\nSalty,0,900,9"
    demands, treatments = "use,flow,Cl,F\nSprays,20,250,\nBoiler,1,10,1", "treatment,cost,recovery,Cl\nRO,1,0.05,0.9"
    uses = make_plan(streams, demands, treatments).plan.uses
    assert [get_flows(use) for use in uses] == [approx({"Unknown": 20}), approx({"Well: RO": 1})]


def test_surplus_with_no_result_is_discharged_as_unverified():
    plan = make_plan("site,flow,TDS,F\nSalty,10,3000,1\nUnknown,5,,1", "", discharge="mee2020-63").plan
    assert (get_flows(plan.discharge), plan.discharge.list_keys("unverified")) == ({"Unknown": 5}, ["total_salt"])


@pytest.mark.parametrize(
    ("remainder", "discharge"),
    [("Left,0.5,0,400,500", ""), ("Left,9,1,400,500", ""), ("Left,9,0,400,500", "mee2020-63")],
    ids=["surplus", "not-taken", "discharged"],
)
def test_shortfall_names_water_that_is_left_in_any_way(remainder, discharge):
    streams = f"site,flow,cost,Cl,TDS\nUsed,5,0,100,500\n{remainder}"
    shortfall = make_plan(streams, "use,flow,Cl\nU,50,100", discharge=discharge).plan.uses[0].shortfall
    assert (shortfall.cause, shortfall.keys, shortfall.streams) == ("remainder", ("Cl",), ("Left",))


@pytest.mark.parametrize(("other_stream", "cause"), [("", "quality"), ("B,1,100,200,400", "remainder")])
def test_concentrate_is_no_candidate_in_the_explanation_of_a_shortfall(other_stream, cause):
    """Only the concentrate of A would have enough calcium, and it would fail on chloride."""
    streams = f"site,flow,Ca,Cl,TDS\nA,10,50,100,400\n{other_stream}"
    [use] = make_plan(streams, "use,flow,Ca,Cl\nU,5,≥100,200", RO_TABLE, discharge="mee2020-63").plan.uses
    assert (use.shortfall.cause, use.shortfall.keys) == (cause, ("Ca",))


def test_retention_is_not_attributed_to_a_stream_that_is_fully_reused():
    streams = "site,flow,TDS,SS\nSalty,0.5,3000,1\nTurbid,10,1000,900"
    plan = make_plan(streams, "use,flow,TDS\nU,10,1000", discharge="mee2020-63;gb20426:new").plan
    assert (plan.water_balance.surplus, plan.retained_for) == (0.5, ("total_salt",))


def test_retention_is_not_attributed_to_a_concentrate_that_is_not_produced():
    streams = "site,flow,TDS,Fe\nSalty,100,3000,0.1\nRusty,1,100,5"
    plan = make_plan(streams, "", RO_TABLE, discharge="mee2020-63;gb20426:new").plan
    assert plan.retained_for == ("total_salt",)
