"""The correction of a plan for pH and the reuse indices, which do not mix linearly."""

import numpy as np
import pytest
from messages import list_codes
from plans import BUNDLED, get_check, get_flows, make_plan
from pytest import approx

from minewater.reuse import allocation
from minewater.reuse.linear_program import Search

HARD_AND_SODA = "site,flow,cost,pH,Ca,alkalinity,TDS\nHard,30,0,7,500,40,2000\nSoda,25,0,8,4,300,2000"
LANGELIER_USE = "use,flow,LSI\nU,50,-3~0.1"
FERROUS_AND_CLEAN = "site,flow,pH,alkalinity,Fe\nFerrous,30,6.2,30,60\nClean,20,7,40,0"


@pytest.mark.parametrize(("sodium", "calcium"), [(40, 10), (12, 0.2)], ids=["relaxed", "tightened"])
def test_nonlinear_limit_is_corrected_until_the_blend_just_meets_it(sodium, calcium):
    """`sodium` and `calcium` are in meq/L. The first, linear estimate of SAR is wrong in either direction."""
    rows = f"Sodic,99,0,{sodium * 22.99},{calcium * 20.04},0\nWell,99,1,22.99,20.04,0"
    [use] = make_plan(f"site,flow,cost,Na,Ca,Mg\n{rows}", "use,flow,SAR\nU,50,9").plan.uses
    fraction = get_flows(use)["Sodic"] / 50
    sar = (1 + fraction * (sodium - 1)) / ((1 + fraction * (calcium - 1)) / 2) ** 0.5
    assert (sar, use.checks[0].high, use.unmet_flow) == approx((8.992, 8.992, 0), abs=0.006)


def test_hard_and_soda_waters_that_scale_when_mixed_still_meet_a_langelier_limit():
    rows = "Hard,99,0,7,500,100,2000\nSoda,99,1,8.6,2,300,2000"
    plan = make_plan(f"site,flow,cost,pH,Ca,alkalinity,TDS\n{rows}", "use,flow,LSI\nU,50,-3~0").plan
    assert (plan.uses[0].list_keys("meets"), plan.uses[0].unmet_flow) == (["langelier"], 0)


def test_waters_that_each_meet_a_langelier_limit_are_not_mixed_into_one_that_fails():
    result = make_plan(HARD_AND_SODA, "use,flow,LSI\nU,55,-3~0.1")
    [use] = result.plan.uses
    assert (get_flows(use), use.list_keys("meets")) == (approx({"Hard": 30}), ["langelier"])
    assert (use.shortfall.keys, use.shortfall.streams) == (("langelier",), ("Soda",))
    assert list_codes(result.warnings) == ["plan.unmet"]


def test_iron_that_would_acidify_a_blend_is_treated_rather_than_the_smaller_stream_left_out():
    """60 mg/L of iron releases 2.1 meq/L of acid as it precipitates, and the alkalinity is only 0.7 meq/L."""
    [use] = make_plan(FERROUS_AND_CLEAN, "use,flow,pH\nU,50,6~9", BUNDLED).plan.uses
    assert get_flows(use) == approx({"Ferrous: lime neutralisation + settling": 30, "Clean": 20})
    assert (use.list_keys("meets"), use.treated_for) == (["pH"], ("pH",))


def test_stream_that_does_not_cause_the_failure_stays_in_the_blend():
    rows = "Hard,0.3,7,500,40,2000\nSoda,0.25,8,4,300,2000\nSeep,0.01,7,100,40,2000"
    [use] = make_plan(f"site,flow,pH,Ca,alkalinity,TDS\n{rows}", "use,flow,LSI\nU,1,-3~0.1").plan.uses
    assert get_flows(use) == approx({"Hard": 0.3, "Seep": 0.01})


def test_excluding_an_incompatible_stream_keeps_the_earlier_exclusions():
    streams = f"{FERROUS_AND_CLEAN}\nUnbuffered,9,5.5,,0\nRusty,9,7,,>99"
    [use] = make_plan(streams, "use,flow,pH,Fe\nU,99,6~9,99").plan.uses
    assert get_flows(use) == approx({"Ferrous": 30})


@pytest.mark.parametrize("ph", [6, 9])
def test_stream_exactly_at_a_ph_limit_is_not_excluded(ph):
    [use] = make_plan(f"site,flow,pH,alkalinity\nA,30,{ph},100\nB,20,7,", "use,flow,pH\nU,50,6~9").plan.uses
    assert (use.unmet_flow, use.list_keys("meets")) == (0, ["pH"])


def test_incompatible_stream_is_left_out_of_that_use_only():
    uses = make_plan(HARD_AND_SODA, "use,flow,LSI\nU,55,-3~0.1\nV,25,").plan.uses
    assert [get_flows(use) for use in uses] == [approx({"Hard": 30}), approx({"Soda": 25})]


def test_streams_with_no_index_value_are_blended_as_unverified():
    [use] = make_plan("site,flow,Cl\nA,30,5\nB,20,5", LANGELIER_USE).plan.uses
    assert (use.unmet_flow, use.list_keys("unverified")) == (0, ["langelier"])


def test_stream_with_no_index_value_does_not_hide_a_failing_blend():
    [use] = make_plan(f"{HARD_AND_SODA}\nUnknown,5,0,7,,,", "use,flow,LSI\nU,60,-3~0.1").plan.uses
    assert get_flows(use) == approx({"Hard": 30, "Unknown": 5})


def test_unbuffered_stream_does_not_change_the_ratio_of_acid_to_alkaline_water():
    streams = "site,flow,cost,pH,Na,Cl,HCO3\nAcid,99,0,3,0,35.5,0\nSoda,99,1,8.3,46,0,122"
    alone, with_unbuffered = (
        get_flows(make_plan(streams + row, "use,flow,pH\nU,50,6.5~9").plan.uses[0])
        for row in ("", "\nRain,10,0,6.5,,,")
    )
    assert with_unbuffered == approx({name: 0.8 * flow for name, flow in alone.items()} | {"Rain": 10}, rel=0.01)


def test_minimum_on_an_index_is_corrected_like_a_maximum():
    """In meq/L, the blend has 1 + 39 x of sodium and 1 + 9 x of calcium."""
    streams = "site,flow,cost,Na,Ca,Mg\nSodic,99,1,919.6,200.4,0\nWell,99,0,22.99,20.04,0"
    [use] = make_plan(streams, "use,flow,SAR\nU,50,≥9").plan.uses
    fraction = get_flows(use)["Sodic"] / 50
    assert 9 <= (1 + 39 * fraction) / np.sqrt((1 + 9 * fraction) / 2) < 9.02


def test_blend_that_is_still_failing_after_the_last_correction_is_reported(monkeypatch):
    monkeypatch.setattr(allocation, "MAX_CORRECTION_ROUNDS", 0)
    result = make_plan(HARD_AND_SODA, LANGELIER_USE)
    assert get_check(result.plan.uses[0], "langelier").status == "fails"
    assert list_codes(result.warnings)[0] == "plan.blend_fails"


@pytest.mark.parametrize(("round_count", "expected"), [(1, {"Well"}), (2, {"Acid", "Well"})])
def test_only_the_last_correction_excludes_the_failing_source(monkeypatch, round_count, expected):
    monkeypatch.setattr(allocation, "MAX_CORRECTION_ROUNDS", round_count)
    rows = "Acid,99,0,2,3000,0,0,7000,0\nWell,99,1,8,120,20,35,0,300\nUnbuffered,99,0,5.5,1,1,1,1,"
    rows += "\nDearer acid,99,0.1,2,3000,0,0,7000,0"
    [use] = make_plan(f"site,flow,cost,pH,Na,Ca,Cl,SO4,HCO3\n{rows}", "use,flow,pH\nU,50,6~9").plan.uses
    assert (get_flows(use).keys(), use.list_keys("meets")) == (expected, ["pH"])


def test_ratio_is_corrected_like_a_plan():
    [ratio, _] = make_plan("site,Na,Ca,Mg\nSodic,919.6,200.4,0\nWell,22.99,20.04,0", "use,SAR\nU,9").ratios
    assert 8.98 < ratio.blend.checks[0].high <= 9


def test_small_connection_is_kept_if_the_blend_needs_it_for_an_index():
    """The linear estimate rates both diluents alike, as neither has sodium, but the seep has most of the calcium."""
    rows = "Sodic,99,0,460,10,0\nSeep,1,0.99,0,600,0\nWell,999,1,0,2,0"
    [use] = make_plan(f"site,flow,cost,Na,Ca,Mg\n{rows}", "use,flow,SAR\nU,100,9").plan.uses
    assert (get_flows(use)["Seep"], use.list_keys("meets")) == (approx(1), ["sar"])


@pytest.mark.parametrize(
    ("rows", "limits"),
    [
        ("A,99,0,460,10,0\nB,99,1,23,20,0", "Na\nU,50,200"),
        ("A,2,0,460,10,0\nB,99,1,23,20,0", "SAR\nU,50,9"),
        ("A,99,2,460,10,0\nB,99,1,23,20,0", "SAR\nU,50,9"),
    ],
    ids=["linear-limit", "not-binding", "failing-source-unused"],
)
def test_plan_that_needs_no_correction_is_solved_once(monkeypatch, rows, limits):
    solutions = []
    break_ties = Search.break_ties
    monkeypatch.setattr(Search, "break_ties", lambda search: solutions.append(break_ties(search)) or solutions[-1])
    analyses = "site,flow,cost,Na,Ca,Mg,pH,alkalinity,TDS\n" + "".join(f"{row},7,100,900\n" for row in rows.split())
    assert make_plan(analyses, f"use,flow,{limits}").plan.uses[0].unmet_flow == 0
    assert len(solutions) == 1
