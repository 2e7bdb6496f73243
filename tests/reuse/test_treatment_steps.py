"""One treatment step, and a route of several, against mass and charge balances."""

import math

import pytest
from pytest import approx

from minewater.chemistry.phreeqc_engine import PhreeqcEngine
from minewater.reuse.design_water import Water
from minewater.reuse.plan_inputs import Treatment
from minewater.reuse.removal import Removal
from minewater.reuse.routes import build_routes
from minewater.reuse.streams import ExistingPlant, Supply
from minewater.reuse.treatment_steps import (
    accepts_feed,
    apply_step,
    compute_concentrate,
    compute_dose,
    is_membrane,
    leaves_precipitate,
)

MG_PER_MEQ = {"Ca": 20.04, "Mg": 12.15, "hardness": 50.04, "Na+K": 22.99, "Cl": 35.45, "SO4": 48.03, "HCO3": 61.02}
MG_PER_MEQ["alkalinity"] = 50.04
HARD_WATER_MEQ = {"Ca": 6, "Mg": 4, "hardness": 10, "Na+K": 5, "Cl": 3, "SO4": 4, "HCO3": 8, "alkalinity": 8}
HARD_WATER = {key: meq * MG_PER_MEQ[key] for key, meq in HARD_WATER_MEQ.items()}
RO = Treatment("RO", 2, 0.75, {"TDS": 0.9, "HCO3": 0.9})


@pytest.fixture(scope="module")
def engine():
    return PhreeqcEngine()


def make_water(values):
    return Water(dict(values), dict(values))


def treat_water(values, removals, **options):
    return apply_step(None, Treatment("T", removals=removals, **options), make_water(values))[0].highs


def compute_residue(values):
    """Return the evaporation residue, in which half of the bicarbonate remains."""
    return sum(values[key] for key in ("Na+K", "Ca", "Mg", "Cl", "SO4")) + values["HCO3"] / 2


@pytest.mark.parametrize(
    ("recovery", "removals", "expected"),
    [(0.8, {"Cl": 0.5}, True), (0.8, {"Cl": 0.4}, False), (1, {"TDS": 0.9}, False), (0.9, {"SS": 0.99}, False)],
)
def test_membrane_rejects_salt_into_a_concentrate(recovery, removals, expected):
    assert is_membrane(Treatment("T", 0, recovery, removals)) == expected


@pytest.mark.parametrize(
    ("low", "high", "filter_accepts", "dosing_accepts"),
    [(6, 8, True, True), (4, 7, False, True), (7, 10, False, True), (3, 4, False, False), (10, 11, False, False)],
)
def test_feed_ph_must_always_be_in_range_unless_the_step_corrects_it(low, high, filter_accepts, dosing_accepts):
    water = Water({"pH": high}, {"pH": low})
    assert accepts_feed(Treatment("filter", feed_ph=(5, 9)), water) == filter_accepts
    assert accepts_feed(Treatment("dosing", feed_ph=(5, 9), product_ph=7), water) == dosing_accepts


def test_water_of_unknown_ph_is_not_dosed_by_a_step_for_one_ph_range():
    steps = [Treatment("A", feed_ph=(0, 6)), Treatment("B", product_ph=7), Treatment("C", feed_ph=(0, 6), product_ph=7)]
    assert [accepts_feed(step, make_water({})) for step in steps] == [True, True, False]


@pytest.mark.parametrize(("feed", "expected"), [(1000, 100), (50, 10), (4, 4)])
def test_removal_stops_at_its_floor_and_adds_nothing(feed, expected):
    assert treat_water({"SS": feed}, {"SS": 0.9}, floors={"SS": 10}) == approx({"SS": expected})


def test_removal_of_zero_leaves_the_analyte():
    assert treat_water({"Cl": 50}, {"Cl": 0}) == {"Cl": 50}


def test_removal_extends_to_equivalent_analytes_that_are_not_listed():
    feed = {"Fe": 1, "Fe2+": 1, "Mn": 1}
    assert treat_water(feed, {"Fe": 0.9}) == approx({"Fe": 0.1, "Fe2+": 0.1, "Mn": 1})
    assert treat_water(feed, {"Fe": 0.9, "Fe2+": 0.2}) == approx({"Fe": 0.1, "Fe2+": 0.8, "Mn": 1})


@pytest.mark.parametrize("keys", [("TDS", "EC"), ("EC", "TDS")], ids="-".join)
def test_column_order_does_not_change_the_removal_of_an_equivalent_analyte(keys):
    removals = {key: {"TDS": 0.9, "EC": 0.5}[key] for key in keys}
    assert treat_water({"total_salt": 1000}, removals) == approx({"total_salt": 100})


def test_hardness_removal_applies_to_its_unlisted_ions():
    product = treat_water({"hardness": 500, "Ca": 120, "Mg": 48}, {"hardness": 0.8, "Mg": 0.5})
    assert product == approx({"hardness": 100, "Ca": 24, "Mg": 24})
    assert treat_water({"Ca": 120}, {"hardness": 0.8}) == approx({"Ca": 24})
    assert treat_water({"hardness": 500, "Ca": 120}, {"hardness": 0.9}, floors={"hardness": 250})["Ca"] == approx(60)


def test_hardness_and_salinity_follow_the_removed_ions():
    feed = HARD_WATER | {"TDS": 1000, "EC": 1500}
    product = treat_water(feed, dict.fromkeys(("Ca", "Mg", "Na+K", "Cl", "SO4", "HCO3"), 0.25))
    expected_tds = 1000 - compute_residue(HARD_WATER) / 4
    assert (product["TDS"], product["EC"]) == approx((expected_tds, 1.5 * expected_tds), rel=2e-3)
    assert product["hardness"] == approx(7.5 * 50.04, rel=1e-3)


def test_ions_from_different_samples_do_not_overstate_the_salinity_removal():
    assert treat_water({"Cl": 600, "SO4": 600, "TDS": 900}, {"SO4": 0.5})["TDS"] == approx(900 * 0.75)
    assert treat_water({"Cl": 0, "TDS": 0}, {"Cl": 0.5})["TDS"] == 0


def test_full_removal_leaves_no_residue():
    assert treat_water({"Ca": 100, "hardness": 200, "TDS": 90}, {"Ca": 1}) == {"Ca": 0, "hardness": 0, "TDS": 0}


@pytest.mark.parametrize(
    ("removals", "recovery", "sodium", "bicarbonate"),
    [
        ({"hardness": 0.5}, 1, 10, 8),
        ({"hardness": 0.5, "alkalinity": 0.25}, 1, 8, 6),
        ({"hardness": 0.5, "SO4": 0.5}, 0.8, 5, 5),
        ({"hardness": 0.1, "SO4": 0.75}, 0.8, 3, 8),
        ({"hardness": 0.25, "SO4": 0.5}, 0.8, 5, 7.5),
    ],
    ids=["ion-exchange", "soda", "membrane-hardness", "membrane-sulfate", "membrane-small-excess"],
)
def test_sodium_or_bicarbonate_restores_the_charge_balance(removals, recovery, sodium, bicarbonate):
    feed = HARD_WATER | {"TDS": compute_residue(HARD_WATER)}
    product = treat_water(feed, removals, recovery=recovery, balances_sodium=True)
    meq = [product[key] / MG_PER_MEQ[key] for key in ("Na+K", "HCO3", "alkalinity")]
    assert meq == approx([sodium, bicarbonate, bicarbonate], rel=2e-3)
    assert product["TDS"] == approx(compute_residue(product), rel=5e-3)


def test_charge_balance_removes_no_more_than_the_water_holds():
    feed = {"hardness": 0.0, "Na+K": 23, "SO4": 480, "TDS": 1000}
    product = treat_water(feed, {"SO4": 0.5}, balances_sodium=True)
    assert (product["Na+K"], product["TDS"]) == approx((0, 1000 - 240 - 23))
    assert (
        treat_water({"hardness": 500, "HCO3": 61}, {"hardness": 0.9}, recovery=0.8, balances_sodium=True)["HCO3"] == 0
    )


def test_membrane_salinity_needs_no_bicarbonate_result():
    product = treat_water({"hardness": 500.4, "TDS": 1000}, {"hardness": 0.5}, recovery=0.8, balances_sodium=True)
    assert product["TDS"] == approx(1000 - 5 * 12.15, abs=0.05)


def test_softening_of_unspeciated_hardness_assumes_magnesium():
    product = treat_water({"hardness": 500.4, "TDS": 1000}, {"hardness": 0.5}, balances_sodium=True)
    assert product["TDS"] == approx(1000 + 5 * (22.99 - 12.15), rel=1e-3)


@pytest.mark.parametrize(
    ("feed_ph", "removal", "expected"), [(8, 0.9, 7), (8, 0.99, 6), (9, 1, 6), (5.5, 0.9, 5), (4, 0.9, 4)]
)
def test_permeate_ph_falls_with_the_logarithm_of_bicarbonate(feed_ph, removal, expected):
    assert treat_water({"pH": feed_ph}, {"TDS": 0.9, "HCO3": removal}, recovery=0.75)["pH"] == approx(expected)


def test_ph_is_kept_without_a_membrane_and_set_without_a_dose_by_one():
    assert treat_water({"pH": 8}, {"HCO3": 0.9})["pH"] == 8
    step = Treatment("RO", 0, 0.75, {"TDS": 0.9}, product_ph=6.5)
    product, dose = apply_step(None, step, make_water({"pH": 8}))
    assert (product.lows["pH"], product.highs["pH"], dose) == (6.5, 6.5, None)


def test_concentrate_closes_the_mass_balance_of_solutes_only():
    feed = make_water({"TDS": 1000, "Cl": 100, "F": 2, "DO": 8, "temperature": 20, "pH": 7, "SS": 0.1})
    product = make_water({"TDS": 100, "Cl": 100, "F": 2, "DO": 4, "temperature": 20, "pH": 6, "SS": 1})
    expected = {"TDS": 3700, "Cl": 100, "F": 2, "DO": 8, "temperature": 20, "pH": 7, "SS": 0}
    assert compute_concentrate(RO, feed, product, False).highs == approx(expected)
    concentrate = compute_concentrate(RO, feed, product, True)
    assert concentrate.lows == approx(expected)
    assert concentrate.highs == approx(expected | {"F": 8, "SS": 0.4, "pH": 7 + math.log10(4)})


@pytest.mark.parametrize(
    ("step", "feed_ph", "expected"), [(RO, 8.5, 8.7), (RO, 9, 9), (Treatment("T", 0, 0.75, {"TDS": 0.9}), 7, 7)]
)
def test_concentrate_ph_rises_only_with_bicarbonate_and_is_buffered(step, feed_ph, expected):
    feed = make_water({"pH": feed_ph})
    assert compute_concentrate(step, feed, feed, True).highs["pH"] == approx(expected)


def test_iron_with_no_stated_removal_is_fully_rejected_into_the_concentrate():
    feed = make_water({"Fe": 2})
    assert compute_concentrate(RO, feed, feed, True).highs == approx({"Fe": 8})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"feed_ph": (0, 6), "product_ph": 8}, True),
        ({"feed_ph": (0, 6), "product_ph": 8, "removals": {"SS": 0.9}}, False),
        ({"feed_ph": (9, 14), "product_ph": 8}, False),
        ({"feed_ph": (0, 6)}, False),
    ],
    ids=["lime", "with-clarifier", "acid", "no-set-point"],
)
def test_only_neutralisation_without_a_clarifier_leaves_a_precipitate(options, expected):
    assert leaves_precipitate(Treatment("T", **options)) == expected


def test_iron_that_lime_removes_becomes_suspended_hydroxide():
    feed, lime = {"pH": 5, "Fe": 111.69, "SS": 10}, {"feed_ph": (0, 6), "product_ph": 8}
    assert treat_water(feed, {"Fe": 0.5}, **lime)["SS"] == approx(10 + 106.87)  # 1 mmol/L of Fe(OH)3
    assert treat_water(feed, {"Fe": 0.5})["SS"] == 10
    assert "SS" not in treat_water({"pH": 5, "Fe": 9}, {"Fe": 0.5}, **lime)


@pytest.mark.parametrize(("low", "high", "reagent", "ph"), [(5, 8, "lime", 5), (6, 9, "sulfuric_acid", 9)])
def test_dose_is_for_the_ph_farthest_from_the_target(low, high, reagent, ph):
    dose, _ = compute_dose(None, Water({"pH": high}, {"pH": low}), 7)
    assert (dose.reagent, dose.feed_ph, dose.is_lower_bound) == (reagent, ph, False)


@pytest.mark.parametrize(
    ("results", "expected"),
    [({}, True), ({"Fe": 0}, True), ({"Al": 0}, True), ({"Fe": 0, "Al": 0}, False), ({"acidity": 0.5}, False)],
)
def test_lime_dose_is_a_lower_bound_without_acidity_or_both_metals(engine, results, expected):
    feed = make_water({"pH": 3, "Ca": 40} | results)
    product, dose = apply_step(engine, Treatment("lime", product_ph=7), feed)
    assert (dose.is_lower_bound, product.gaps) == (expected, {"Ca": "dose_unknown"} if expected else {})
    assert dose.amount == approx(37, rel=0.1)  # 1 meq/L of H+


@pytest.mark.parametrize(("acidity", "expected"), [(75.06, 1.5 * 37.05), (30, 37.05)])
def test_lime_dose_is_the_larger_of_titration_and_measured_acidity(engine, acidity, expected):
    assert compute_dose(engine, make_water({"pH": 3, "acidity": acidity}), 7)[0].amount == approx(expected, rel=0.1)


def test_low_acidity_sets_the_dose_of_a_water_that_cannot_be_titrated():
    assert compute_dose(None, make_water({"pH": 5.5, "acidity": 25.02}), 7)[0].amount == approx(37.05 / 2, rel=1e-3)


def test_unknown_dose_keeps_the_gaps_of_its_feed():
    values, gaps = {"pH": 5.5, "Ca": 10, "Cl": 5}, {"Ca": "above_range", "Cl": "unreadable"}
    assert apply_step(None, Treatment("lime", product_ph=7), Water(values, values, gaps))[0].gaps == gaps


def test_lime_adds_calcium_hardness_and_salinity():
    feed = make_water({"pH": 5, "acidity": 200.16, "Ca": 10, "hardness": 30, "TDS": 500, "SO4": 300})
    product, _ = apply_step(None, Treatment("lime", product_ph=7), feed)
    expected = {"pH": 7, "acidity": 0, "Ca": 90.16, "hardness": 230.16, "TDS": 580.16, "SO4": 300}
    assert product.highs == approx(expected, rel=1e-3)


def test_acid_replaces_alkalinity_with_sulfate(engine):
    feed = make_water({"pH": 8.3, "alkalinity": 200.16, "Na": 92, "SO4": 0, "hardness": 0, "acidity": 5})
    highs = apply_step(engine, Treatment("acid", product_ph=6.35), feed)[0].highs
    assert highs["SO4"] / 48.03 == approx(2, rel=0.1)  # half of the alkalinity, at pK1
    assert highs["SO4"] / 48.03 + highs["HCO3"] / 61.02 == approx(4, rel=0.01)
    assert (highs["alkalinity"] / 50.04, highs["hardness"]) == approx((highs["HCO3"] / 61.02, 0), rel=1e-3)


def test_unknown_dose_leaves_its_ions_unverified():
    product, dose = apply_step(None, Treatment("lime", product_ph=7), make_water({"pH": 5.5, "Ca": 10, "Cl": 5}))
    assert math.isnan(dose.amount)
    assert (product.highs, product.gaps) == ({"pH": 7, "Ca": 10, "Cl": 5}, {"Ca": "dose_unknown"})


def test_train_compounds_cost_recovery_and_concentrate():
    first, second = Treatment("A", 1, 0.8, {"Cl": 0.5}), Treatment("B", 10, 0.6, {"Cl": 0.9})
    supply = Supply("S", 10, 0.5, False, make_water({"Cl": 1000}), 1)
    [routes] = build_routes(None, [supply], [first, second, Treatment("A + B", steps=("A", "B"))])
    assert [route.treatment_name for route in routes] == [None, "A", "B", "A + B"]
    train = routes[-1]
    assert (train.cost, train.recovery, train.product.highs["Cl"]) == approx((0.5 + 1 + 0.8 * 10, 0.48, 50))
    assert train.concentrate.highs["Cl"] == approx((1000 - 0.48 * 50) / 0.52)


def test_train_is_dropped_if_any_step_rejects_its_feed():
    steps = [Treatment("A", feed_ph=(0, 6)), Treatment("B")]
    steps += [Treatment("A + B", steps=("A", "B")), Treatment("B + A", steps=("B", "A"))]
    [routes] = build_routes(None, [Supply("S", 10, 0, False, make_water({"pH": 8}), 1)], steps)
    assert [route.treatment_name for route in routes] == [None, "B"]


@pytest.mark.parametrize(
    ("is_desalinating", "measured_recovery", "rows", "expected"),
    [
        (False, None, [], (0, 1, False)),
        (False, None, [Treatment("existing plant", 0.3, 0.9)], (0.3, 1, False)),
        (True, None, [], (2.5, 0.75, True)),
        (True, None, [Treatment("existing plant", 4)], (4, 0.75, False)),
        (True, None, [Treatment("existing plant", 4, 0.6)], (4, 0.6, False)),
        (True, 0.5, [Treatment("existing plant", 4, 0.6)], (4, 0.5, False)),
    ],
    ids=["settling", "settling-row", "defaults", "cost-row", "recovery-row", "measured"],
)
def test_existing_plant_prefers_measured_then_listed_values(is_desalinating, measured_recovery, rows, expected):
    plant = ExistingPlant(make_water({"TDS": 100}), {}, is_desalinating, measured_recovery)
    supply = Supply("S", 10, 0, False, make_water({"TDS": 1000}), 1, plant)
    [routes] = build_routes(None, [supply], rows)
    assert len(routes) == 1 + is_desalinating
    assert (routes[-1].cost, routes[-1].recovery, routes[-1].steps[0].has_relative_cost) == expected


def test_existing_desalination_plant_replaces_the_listed_membranes():
    plant = ExistingPlant(make_water({"TDS": 100}), {}, True, None)
    supply = Supply("S", 10, 0, False, make_water({"TDS": 1000}), 1, plant)
    [routes] = build_routes(None, [supply], [RO, Treatment("F"), Treatment("F + RO", steps=("F", "RO"))])
    assert [route.treatment_name for route in routes] == [None, "F", "existing plant", "existing plant + F"]


def test_existing_plant_is_no_new_step_and_a_rise_across_it_is_no_removal():
    removals = {"SS": Removal(100, 10, 1, 1, False, True), "Cl": Removal(40, 60, 1, 1, False, True)}
    supply = Supply("S", 10, 0, False, make_water({}), 1, ExistingPlant(make_water({}), removals, False, None))
    [[current, extended]] = build_routes(None, [supply], [Treatment("F")])
    assert (current.new_steps, extended.new_steps) == ((), (Treatment("F"),))
    assert current.steps[0].removals == approx({"SS": 0.9, "Cl": 0})
