"""What a plan does with brine and precipitates, and what its report states."""

import io
from datetime import date

import pytest
from messages import contains_message, list_codes
from plans import BUNDLED, RO_TABLE, get_check, make_plan
from pytest import approx

from minewater.core.diagnostics import Translator
from minewater.report.blocks import DefinitionList, Picture, Signatures, Table
from minewater.report.documents import write_view
from minewater.report.views.plan import build_plan_view

DOCUMENT = Translator("en", on_terminal=False)
SALINE = "site,flow,TDS\nA,100,2300"
FRESH_USE = "use,flow,TDS\nU,20,500"
PLANT = (
    "mine,site,date,flow,TDS,Cl,F\n"
    "East,Plant inlet,2024-01-05,100,474,40,1.7\nEast,Plant outlet,2024-01-05,,366,60,1.6\n"
    "East,Plant inlet,2024-02-07,100,406,30,1.7\nEast,Plant outlet,2024-02-07,,352,50,1.6"
)


@pytest.fixture(scope="module")
def plant_result():
    return make_plan(PLANT, "use,flow,standard\nTap,10,gb5749\nSprays,50,gb50383", BUNDLED, discharge="mee2020-63")


def render_text(result):
    stream = io.BytesIO()
    write_view(build_plan_view(result, DOCUMENT), "text", DOCUMENT, stream)
    return stream.getvalue().decode()


def test_brine_is_not_discharged_under_a_standard_with_no_salt_limit():
    result = make_plan(SALINE, FRESH_USE, RO_TABLE, discharge="gb20426")
    assert result.plan.discharge.water.salinity == approx(2300)
    assert result.plan.water_balance.concentrate == approx(result.plan.concentrates[0].flow)
    assert {"plan.saline_discharge", "plan.concentrate_withheld"} <= set(list_codes(result.warnings))
    assert "plan.retained" not in list_codes(result.warnings)


@pytest.mark.parametrize("columns", ["Cl,SO4\nA,100,2000,9000", "Cl,TDS\nA,100,2000,>11000"], ids=["ions", "above"])
def test_lower_bound_on_salinity_is_enough_to_withhold_brine_and_to_warn(columns):
    result = make_plan(f"site,flow,{columns}", "use,flow,Cl\nU,30,100\nV,5,", RO_TABLE, discharge="gb20426")
    assert result.plan.concentrates[0].discharged == 0
    expected = {"plan.saline_discharge", "plan.concentrate_withheld", "plan.saline_supply"}
    assert expected <= set(list_codes(result.warnings))


def test_concentrate_is_discharged_within_a_salt_limit():
    result = make_plan("site,flow,TDS\nA,100,600", FRESH_USE, RO_TABLE, discharge="mee2020-63")
    assert result.plan.concentrates[0].retained == 0
    assert not {"plan.saline_discharge", "plan.concentrate_withheld"} & set(list_codes(result.warnings))


@pytest.mark.parametrize("limits", ["pH\nU,10,6~9", "pH,SS\nU,10,6~9,50"], ids=["ph", "solids"])
def test_neutralised_water_is_settled(limits):
    """Lime removes 99% of 120 mg/L of iron as Fe(OH)3, and settling removes 90% of all solids."""
    [use] = make_plan("site,flow,pH,SS,Fe\nA,10,3.1,20,120", f"use,flow,{limits}", BUNDLED).plan.uses
    assert [part.source.route.treatment_name for part in use.components] == ["lime neutralisation + settling"]
    assert use.water.highs["SS"] == approx(0.1 * (20 + 0.99 * 120 * 106.87 / 55.85), rel=1e-3)


def test_document_has_particulars_numbered_tables_and_signatures(plant_result):
    blocks = build_plan_view(plant_result, DOCUMENT).build_blocks()
    assert isinstance(blocks[0], DefinitionList)
    assert [value for _, value in blocks[0].pairs] == ["East", "2024-01-05 to 2024-02-07", str(plant_result.created)]
    assert abs((plant_result.created - date.today()).days) <= 1
    captions = [blocks[index - 1].text for index, block in enumerate(blocks) if isinstance(block, Table)]
    assert all(contains_message(text, "figure.numbered_table", number=n) for n, text in enumerate(captions, 1))
    assert isinstance(blocks[-1], Signatures)


def test_document_explains_its_figures(plant_result):
    text = render_text(plant_result)
    assert contains_message(text, "plan.estimated", value="474")
    assert contains_message(text, "plan.estimates", analytes=["total_salt"])
    assert contains_message(text, "plan.balance_basis")
    assert contains_message(text, "plan.balance_added", analytes=["Cl"])
    assert contains_message(text, "plan.drinking_disinfection", names=["Tap"])
    assert contains_message(text, "plan.no_disinfection", names=["Sprays"])
    assert plant_result.plan.discharge.requirement.levels[0].verification["en"] in text
    chloride = next(balance for balance in plant_result.plan.balances if balance.key == "Cl")
    assert (chloride.added, chloride.removed) == approx((100 * (60 - 40) / 1000, 0))
    tap = plant_result.plan.uses[0]
    assert not tap.is_estimated(get_check(tap, "TDS"))


def test_no_ribbon_crosses_a_train_label(plant_result):
    [picture] = [
        block for block in build_plan_view(plant_result, DOCUMENT).build_blocks() if isinstance(block, Picture)
    ]
    axes = picture.draw()
    axes.figure.draw_without_rendering()
    labels = [text for text in axes.texts if text.get_position()[0] == 1]
    assert len(labels) > 1
    for label in labels:
        box = label.get_window_extent().transformed(axes.transData.inverted())
        assert not any(ribbon.get_paths()[0].intersects_bbox(box) for ribbon in axes.collections)


def test_ratios_name_the_standard_by_title_and_tell_a_new_plant_from_measured_water(run, tmp_path):
    file = tmp_path / "waters.csv"
    file.write_text("site,TDS\nSettled,3400\nPermeate,100", encoding="utf-8")
    output = run("plan", file, "--standard", "gb5749", "--standard", "mee2020-63", "--lang", "zh")
    assert "gb5749" not in output.out + output.err
    assert "mee2020" not in output.out + output.err
    assert contains_message(output.out, "plan.ratio_as_sampled", lang="zh", name="Settled")
    assert contains_message(output.out, "plan.ratio_new_plant", lang="zh", name="Settled")


@pytest.mark.parametrize(("discharge", "is_flagged"), [("mee2020-63", True), ("mee2020-63;gb20426", False)])
def test_discharge_under_a_salt_limit_alone_is_flagged(discharge, is_flagged):
    result = make_plan("site,flow,TDS\nA,100,600", FRESH_USE, RO_TABLE, discharge=discharge)
    assert ("plan.discharge_only_salt" in list_codes(result.warnings)) == is_flagged
