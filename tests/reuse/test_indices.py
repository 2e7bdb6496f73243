"""Scaling and corrosion indices, irrigation ratings and mine-water categories."""

import numpy as np
import pytest
from helpers import read_csv_text

from minewater import InputError
from minewater.chemistry.saturation import compute_saturation_indices
from minewater.core.diagnostics import Translator
from minewater.jobs.grade import grade_samples
from minewater.quality.permit_form import PermitFormRow, build_permit_file
from minewater.report import figures
from minewater.report.blocks import Picture
from minewater.report.views.grade import build_grade_view
from minewater.report.views.grade_data import build_classes_sheet, iter_grade_records
from minewater.reuse.indices import compute_oxygen_saturation
from minewater.reuse.irrigation import USSL_CLASS_NAMES, WILCOX_CLASS_NAMES, classify_ussl, classify_wilcox

IONS = "pH,temperature,Na,Ca,Mg,Cl,SO4,HCO3"
FRESH_WATER = "7.6,14,40,70,25,30,80,290"
SALINE_WATER = "7.8,25,800,220,80,500,1500,420"


def grade_rows(header, *rows, standards=()):
    text = f"id,{header}\n" + "".join(f"S{index},{row}\n" for index, row in enumerate(rows))
    return grade_samples(read_csv_text(text), standards, uses=[])


def list_fields(field, header, *rows):
    return [record[field] for record in iter_grade_records(grade_rows(header, *rows))]


def test_ideal_indices_match_hand_calculation():
    # pHs = 10.329 - 8.480 + 3.001 + 2.402, and (100 / 35.45 + 1 / 48.03) / 4.0
    [indices] = list_fields("reuse_indices", "pH,temperature,alkalinity,Ca,Cl,SO4", "8,25,200,40,100,1")
    expected = {"langelier": 0.748, "ryznar": 6.504, "larson_skold": 0.711}
    assert indices == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize(("water", "tolerance"), [(FRESH_WATER, 0.1), (SALINE_WATER, 0.2)], ids=["fresh", "saline"])
def test_corrected_langelier_index_agrees_with_phreeqc(water, tolerance):
    result = grade_rows(IONS, water)
    expected = compute_saturation_indices(result.samples).indices["calcite"]
    assert result.index_values["langelier_corrected"] == pytest.approx(expected, abs=tolerance)
    assert result.tendencies["langelier"].values == result.index_values["langelier_corrected"]


def test_oxygen_saturation_matches_published_table():
    assert compute_oxygen_saturation(np.array([0.0, 10, 20, 30])) == pytest.approx([14.62, 11.29, 9.09, 7.56], abs=0.01)


def test_index_is_absent_without_its_inputs():
    rows = ("7,,40,,25,30,80,290", "3,,40,70,25,30,400,", "7,,40,0,25,30,80,290", "x,,40,70,25,>30,80,290")
    assert [set(indices) for indices in list_fields("reuse_indices", IONS, *rows)] == [
        {"larson_skold"},
        {"sar"},
        {"larson_skold"},  # the charge balance shows that the 0 means "not measured"
        {"sar"},
    ]


@pytest.mark.parametrize(
    ("name", "low", "high", "key", "expected"),
    [
        ("钠吸附比（SAR）", "", "9", "sar", ["MEETS", "FAILS", "NOT_MEASURED"]),
        ("拉森指数", "", "1.2", "larson_skold", ["MEETS", "FAILS", "NOT_MEASURED"]),
        ("LSI", "-0.5", "0.6", "langelier", ["MEETS", "FAILS", "NOT_MEASURED"]),
        ("朗格利尔指数", "", "1.2", "langelier", ["MEETS", "UNCERTAIN", "NOT_MEASURED"]),
        ("Ryznar index", "6~7.5", "", "ryznar", ["MEETS", "FAILS", "NOT_MEASURED"]),
    ],
)
def test_permit_form_limits_an_index(name, low, high, key, expected):
    permit = build_permit_file("Permit", [PermitFormRow(name, low, high, "")])
    result = grade_rows(IONS, FRESH_WATER, SALINE_WATER, "7,,,,,,,", standards=[permit])
    assert [result.uses[0].get_status(key, row).name for row in range(3)] == expected
    view = build_grade_view(result, Translator("zh"))
    assert "inf" not in str(view.build_blocks())
    assert list(view.iter_records())[1]["breached"] == (expected[1] == "FAILS")


def test_acid_water_fails_limits_on_corrosion_and_unreadable_input_is_uncertain():
    permit = build_permit_file("Permit", [PermitFormRow("LSI", "-1", "", ""), PermitFormRow("拉森比", "", "1", "")])
    [use] = grade_rows(IONS, "3,,40,70,25,30,400,", "7,,40,x,25,x,80,290", standards=[permit]).uses
    assert [[use.get_status(key, row).name for key in use.level.limits] for row in range(2)] == [
        ["FAILS", "FAILS"],
        ["UNCERTAIN", "UNCERTAIN"],
    ]
    result = grade_rows(IONS, "3,,40,70,25,30,400,", standards=[permit])
    [record] = iter_grade_records(result)
    failures = record["uses"]["permit"]["fails"]
    assert (failures["langelier"]["low"], failures["larson_skold"]["high"]) == (None, None)
    assert "inf" not in str(build_grade_view(result, Translator("zh")).build_blocks())


@pytest.mark.parametrize(
    ("row", "code"), [(("SAR", "", "9", "mg/L"), "permit.takes_no_unit"), (("SAR", "", "-1", ""), "permit.negative")]
)
def test_invalid_index_limit_is_rejected(row, code):
    with pytest.raises(InputError) as error:
        build_permit_file("Permit", [PermitFormRow(*row)])
    assert error.value.finding.code == code


@pytest.mark.parametrize(
    ("header", "problem", "rows", "expected"),
    [
        (
            "EC,TDS",
            "salinity",
            ["699,3000", "700,", "3000,", "3001,", ",449", ",2001"],
            "none moderate moderate severe none severe",
        ),
        (
            "pH,Cl (meq/L)",
            "chloride",
            ["7,3.9", "7,4", "7,10", "7,10.1", "7,<5", "7,x"],
            "none moderate moderate severe none-moderate -",
        ),
        ("pH,Cl (meq/L)", "chloride_sprinkler", ["7,2.9", "7,50", "7,x"], "none moderate -"),
        ("pH,B", "boron", ["7,0.6", "7,3.1", "7,"], "none severe -"),
        ("pH,B", "ph", ["6.5,1", "8.4,1", "8.5,1", "x,1"], "none none moderate -"),
        (
            "EC,Na (meq/L),Ca (meq/L),Mg (meq/L)",
            "infiltration",
            ["800,2,1,1", "800,4,1,1", "400,8,1,1", "2000,8,1,1", "9000,50,1,1"],
            "none moderate severe none -",
        ),
    ],
)
def test_fao_restriction(header, problem, rows, expected):
    assert [ratings.get(problem, "-") for ratings in list_fields("irrigation", header, *rows)] == expected.split()


def test_ussl_sodium_boundaries_fall_with_conductivity():
    # Richards (1954): the boundaries are at SAR 10, 18 and 26 at 100 µS/cm.
    codes = classify_ussl(
        np.array([100, 100, 100, 100, 250, 1000, 3000, np.nan]), np.array([9.9, 10.1, 18.1, 26.1, 1, 6, 9, 1])
    )
    expected = ["C1-S1", "C1-S2", "C1-S3", "C1-S4", "C2-S1", "C3-S2", "C4-S3", None]
    assert [USSL_CLASS_NAMES[code] for code in codes] == expected


def test_wilcox_fields():
    codes = classify_wilcox(np.array([650, 1206, 1000, 1500, 2900, 3200, 1500]), np.array([42, 39, 70, 85, 60, 10, 99]))
    expected = ["excellent", "good", "permissible", "doubtful", "doubtful", "poor", "poor"]
    assert [WILCOX_CLASS_NAMES[code] for code in codes] == expected


@pytest.mark.parametrize("draw", [figures.ussl, figures.wilcox], ids=["ussl", "wilcox"])
def test_diagram_shows_every_plottable_sample_and_marks_estimates(draw):
    result = grade_rows(
        f"{IONS},EC", f"{FRESH_WATER},680", f"{SALINE_WATER},", "7,,9000,100,50,14000,10,200,40000", "7,,,,,,,,"
    )
    ax = draw(result)
    points = [line for line in ax.lines if line.get_linestyle() == "None" and len(line.get_xdata())]
    assert [line.get_markerfacecolor() == "none" for line in points] == [False, True, False]
    assert all(line.get_xdata() < ax.get_xlim()[1] and line.get_ydata() < ax.get_ylim()[1] for line in points)
    assert sum(isinstance(block, Picture) for block in build_grade_view(result, Translator()).build_blocks()) == 2
    with pytest.raises(InputError) as error:
        draw(grade_rows("pH,SS", "7,10"))
    assert error.value.finding.code == "irrigation.needs_ions"


def test_water_is_clean_only_if_every_other_category_is_excluded():
    rows = {
        "6,50,1000,1,0.3,0.1,": (["clean"], []),
        "7,,500,0.5,0.1,0.05,": ([], ["suspended_solids"]),
        "7,10,500,0.5,0.1,0.05,<0.05": ([], ["special_pollutant"]),
        "7,10,500,,0.1,0.05,": ([], ["special_pollutant"]),
        "7,10,500,0.5,0.1,0.05,0.02": (["special_pollutant"], []),
        "5.9,51,1001,1.1,,,": (["suspended_solids", "saline", "acid", "special_pollutant"], []),
        "3,,,,,,": (["acid"], ["suspended_solids", "saline", "special_pollutant"]),
    }
    records = iter_grade_records(grade_rows("pH,SS,TDS,F,Fe,Mn,As", *rows))
    assert [(record["categories"], record["categories_undetermined"]) for record in records] == list(rows.values())


def test_sheet_matches_json():
    result = grade_rows(IONS, FRESH_WATER, SALINE_WATER)
    columns = build_classes_sheet(result, Translator()).to_columns(slice(1, 2))
    record = list(iter_grade_records(result))[1]
    assert {key: columns[key][0] for key in record["reuse_indices"]} == record["reuse_indices"]
    assert (*columns["categories"], *columns["ussl"]) == ("saline", record["irrigation"]["ussl"])
    assert list(columns["irrigation_severe"]) == ["salinity; sodium; chloride"]
