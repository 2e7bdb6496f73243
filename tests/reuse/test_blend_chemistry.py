import math

import pytest
from helpers import read_csv_text
from messages import list_codes
from phreeqc import Phreeqc
from plans import BUNDLED, RO_TABLE, get_check, get_flows, make_plan
from pytest import approx

from minewater.chemistry.saturation import compute_saturation_indices

IONS = "Na,Ca,Mg,Cl,SO4,HCO3"


def test_acid_is_blended_up_to_the_alkalinity_and_not_the_mean_ph():
    streams = f"site,flow,cost,pH,{IONS}\nAcid,99,0,3,0,0,0,35.5,0,0\nSoda,99,1,8.3,46,0,0,0,0,122"
    [use] = make_plan(streams, "use,flow,pH\nU,50,6.35~9").plan.uses
    flows = get_flows(use)
    # At pH = pK1, 1 meq/L of acid has neutralised half of 2 meq/L of bicarbonate: equal volumes.
    assert flows["Acid"] / flows["Soda"] == approx(1, abs=0.08)
    assert 6.35 <= get_check(use, "pH").low < 6.41
    assert use.binding_keys == ["pH"]


def test_blend_is_solved_again_when_phreeqc_finds_it_too_acid():
    """Bisulfate holds acid that the first estimate does not count."""
    streams = f"site,flow,cost,pH,{IONS}\nAcid,99,0,2,3000,0,0,0,7000,0\nWell,99,1,8,120,20,0,35,0,300"
    [use] = make_plan(streams, "use,flow,pH\nU,50,6~9").plan.uses
    assert 6 <= get_check(use, "pH").low < 6.06


def test_ph_outside_the_limit_is_not_blended_without_an_alkalinity():
    [use] = make_plan("site,flow,cost,pH\nA,99,0,5.5\nB,99,1,8", "use,flow,pH\nU,50,6~9").plan.uses
    assert get_flows(use) == approx({"B": 50})


def test_sodium_adsorption_ratio_is_met_by_the_actual_blend():
    streams = f"site,flow,cost,{IONS}\nSodic,99,0,920,200,0,1770,0,0\nPure,99,1,2.3,2,0,7,0,0"
    [use] = make_plan(streams, "use,flow,SAR\nU,50,9").plan.uses
    fraction = get_flows(use)["Sodic"] / 50
    sodium, calcium = (0.1 + fraction * (high - 0.1) for high in (40.02, 9.98))
    assert 8.9 < sodium / math.sqrt(calcium / 2) <= 9


def test_water_with_no_alkalinity_does_not_escape_a_langelier_limit():
    streams = f"site,flow,cost,pH,TDS,{IONS}\nAcid,99,0,3,900,20,200,0,0,600,0\nWell,99,1,7.6,400,25,80,25,20,90,280"
    [use] = make_plan(streams, "use,flow,LSI\nU,50,-0.5~1").plan.uses
    check = get_check(use, "langelier")
    assert (check.status, use.unmet_flow) == ("meets", 0)
    assert check.low >= -0.5


def test_lime_dose_matches_the_stoichiometry_of_acid_iron_and_aluminium():
    streams = f"site,flow,pH,Fe,Al,{IONS}\nAcid,10,3,55.85,26.98,0,0,0,212,0,0"
    [reagent] = make_plan(streams, "use,flow,pH\nU,10,6~9", BUNDLED).plan.reagents
    # 1 mmol/L each of H+, Fe2+ and Al3+ is 6 meq/L of acid, and Ca(OH)2 is 37.05 mg/meq.
    assert reagent.dose.amount == approx(6 * 37.05, rel=0.06)
    assert reagent.kilograms_per_day == approx(reagent.dose.amount * 0.24)
    assert not reagent.dose.is_lower_bound


@pytest.mark.parametrize(
    ("columns", "values", "expected", "is_lower_bound"),
    [("pH,acidity", "3,1000", 740, False), ("pH", "3", 37, True), ("pH", "5.5", math.nan, False)],
    ids=["acidity", "no-metals", "no-alkalinity"],
)
def test_lime_dose_is_given_for_acid_water_that_the_plan_leaves(columns, values, expected, is_lower_bound):
    [reagent] = make_plan(f"site,flow,{columns}\nAcid,10,{values}", "use,flow,pH\nU,10,6~9").plan.reagents
    assert reagent.dose.amount == approx(expected, rel=0.06, nan_ok=True)
    assert (reagent.is_planned, reagent.dose.is_lower_bound) == (False, is_lower_bound)


def test_alkaline_water_is_dosed_with_acid():
    [reagent] = make_plan("site,flow,pH,HCO3\nA,10,9.3,300", "use,flow,pH\nU,10,6~8.5", BUNDLED).plan.reagents
    assert reagent.dose.reagent == "sulfuric_acid"
    assert 15 < reagent.dose.amount < 35  # about a tenth of 4.9 meq/L is carbonate, at 49 mg/meq


def test_gypsum_limits_the_recovery():
    """Gypsum dissolves to 15.2 mmol/L in pure water, so a feed with half of that saturates at 50% recovery."""
    result = make_plan(f"site,flow,pH,{IONS}\nA,99,7,0,304.6,0,0,730,0", "use,flow,SO4\nU,10,20", RO_TABLE)
    assert result.plan.concentrates[0].max_recovery == approx(0.5, abs=0.04)
    assert "plan.concentrate_scale" in list_codes(result.warnings)


def test_softening_exchanges_hardness_for_sodium():
    [use] = make_plan(
        f"site,flow,pH,{IONS}\nA,99,7,0,400.8,0,709,0,0", "use,flow,hardness\nU,10,101", BUNDLED
    ).plan.uses
    highs = use.water.highs
    assert highs["Na"] / 22.99 + highs["Ca"] / 20.04 == approx(20, rel=1e-3)


def test_brine_at_equilibrium_with_gypsum_has_an_index_of_zero():
    """The brine is equilibrated in molal units, and its analysis is given for each litre."""
    phreeqc = Phreeqc()
    phreeqc.LoadBuiltInDatabase("pitzer.dat")
    totals = ", ".join(f'1000 * TOTMOLE("{element}") / SOLN_VOL' for element in ("Ca", "Mg", "Cl", "S"))
    phreeqc.RunString(
        "SOLUTION 1\nunits mol/kgw\nMg 3\nCl 6\nEQUILIBRIUM_PHASES 1\nGypsum 0 1\nSELECTED_OUTPUT\n-reset false\n"
        f"USER_PUNCH\n-headings Ca Mg Cl SO4\n10 PUNCH {totals}\nEND\n"
    )
    values = ",".join(str(column[-1]) for column in phreeqc.GetSelectedOutput().values())
    headings = ",".join(f"{key} (mmol/L)" for key in (*phreeqc.GetSelectedOutput(), "Na", "HCO3"))
    saturation = compute_saturation_indices(read_csv_text(f"sample,{headings}\nBrine,{values},0,0"))
    assert saturation.indices["gypsum"][0] == approx(0, abs=0.02)


def test_impossible_concentrate_is_flagged():
    analyses = f"site,flow,pH,{IONS}\nA,5,7,120000,2000,5000,190000,9000,100"
    assert "plan.concentrate_out_of_range" in list_codes(
        make_plan(analyses, "use,flow,Cl\nU,1,9000", RO_TABLE).warnings
    )


def test_undefined_langelier_index_meets_no_limit():
    [use] = make_plan(f"site,flow,pH,TDS,{IONS}\nA,5,12.5,900,300,90,0,10,10,5", "use,flow,LSI\nU,1,0~1").plan.uses
    assert use.shortfall.keys == ("langelier",)


def test_pitzer_model_reproduces_gypsum_solubility_in_brine():
    """3 mol/kg NaCl dissolves about 0.057 mol/kg of gypsum. A litre of that brine has 0.94 kg of water."""
    sodium, calcium = 0.94 * 3000, 0.94 * 57
    row = f"7,{sodium * 22.99},{calcium * 40.08},0,{sodium * 35.45},{calcium * 96.06},0"
    saturation = compute_saturation_indices(read_csv_text(f"sample,pH,{IONS}\nBrine,{row}"))
    assert saturation.is_brine[0]
    assert saturation.indices["gypsum"][0] == approx(0, abs=0.05)
    result = make_plan(f"site,flow,pH,{IONS}\nA,99,7.2,14000,1200,500,21000,4200,150", "use,flow,Cl\nU,9,420", RO_TABLE)
    assert result.plan.concentrates[0].saturation.is_brine
