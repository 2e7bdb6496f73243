import pytest
from helpers import read_csv_text
from messages import contains_message, format_message

from minewater import InputError
from minewater.core.diagnostics import Translator
from minewater.core.storage import Upload
from minewater.jobs.grade import grade_samples
from minewater.quality.standard import read_standard
from minewater.report.views.grade import build_grade_view
from minewater.report.views.grade_data import build_classes_sheet, iter_grade_records
from minewater.reuse.screening import ScreeningStatus


def get_use_records(text, *standards):
    return next(iter_grade_records(grade_samples(read_csv_text(text), standards)))["uses"]


def get_removal_fractions(use):
    return {key: failure["removal"] for key, failure in use["fails"].items()}


def make_permit(limits):
    return Upload("permit.toml", f'name = "Permit"\n[limits]\n{limits}'.encode())


def test_each_use_reports_failures_and_required_removal():
    use_records = get_use_records("id,SO4,Fe,pH,Pb,NO3-N,DO\nA,500,8,5.8,<0.05,15,4\n")
    drinking = use_records["gb5749:regular"]
    assert {key: failure["removal"] for key, failure in drinking["fails"].items()} == pytest.approx(
        {"NO3-N": 1 / 3, "pH": None, "Fe": 0.9625, "SO4": 0.5}, abs=1e-5
    )
    assert (drinking["uncertain"], drinking["measured"], drinking["of"], len(drinking["not_measured"])) == (
        ["Pb"],
        5,
        39,
        34,
    )
    assert list(use_records["40cfr434:acid-new-day"]["fails"]) == ["Fe", "pH"]
    assert list(use_records["gb3838:III"]["fails"]) == ["pH", "DO"]
    assert not use_records["gb5084:dryland"]["fails"]


def test_limits_in_other_units_are_converted():
    use_records = get_use_records(
        "id,gross alpha (Bq/L),coliforms (MPN/100mL),carbonate hardness,U\nA,0.56,0.3,301,0\n"
    )
    assert list(use_records["epa:primary"]["fails"]) == ["gross_alpha"]
    assert list(use_records["dust"]["fails"]) == ["carbonate_hardness"]


def test_trihalomethanes_are_summed_as_ratios():
    text = "id,chloroform,dibromochloromethane,bromodichloromethane,bromoform\nA,0.03,0.05,0.03,0.01\n"
    assert list(get_use_records(text)["gb5749:regular"]["fails"]) == ["THM_ratio"]


def test_user_standard_is_listed_first():
    use_records = get_use_records(
        "id,NO3-N,Hg\nA,12,0.002\n",
        make_permit('nitrate = { max = 50, unit = "mg/L as NO3" }\n"汞" = { max = 2, unit = "ug/L" }'),
    )
    assert next(iter(use_records)) == "permit"
    assert list(use_records["permit"]["fails"]) == ["NO3-N"]


@pytest.mark.parametrize(
    ("limits", "code", "key"),
    [
        ("Kryptonite = 1", "error.standard_analyte", "limits.Kryptonite"),
        ("SO4 = { maximum = 1 }", "error.key_unknown", "limits.SO4.maximum"),
        ('SO4 = { max = "high" }', "error.key_value", "limits.SO4.max[1]"),
        ("SO4 = { max = [1, 2] }", "error.standard_entry", "limits.SO4"),
        ("pH = { min = 9, max = 6 }", "error.standard_entry", "limits.pH"),
        ('Fe = { max = 1, unit = "NTU" }', "error.standard_unit", "limits.Fe"),
        ("nitrate = 50", "error.standard_unit", "limits.nitrate"),
        ("SO4 = -1", "error.negative", "limits.SO4"),
        ("SO4 = ", "error.toml_syntax", None),
        ('Fe = { max = 1, excludes = "Mn" }', "error.standard_entry", "limits.Fe.excludes"),
    ],
)
def test_invalid_standard_entry_is_reported_with_key(limits, code, key):
    with pytest.raises(InputError) as error:
        read_standard(make_permit(limits))
    assert (error.value.finding.code, error.value.finding.values.get("key")) == (code, key)


def list_statuses(text, key, *standards):
    """Return the status name of the analyte `key` for each sample, under the first standard."""
    use = grade_samples(read_csv_text(text), standards).uses[0]
    return [use.get_status(key, row).name for row in range(len(use.measured_counts))]


def make_column_csv(header, *cells):
    return f"id,pH,{header}\n" + "".join(f"S{index},7,{cell}\n" for index, cell in enumerate(cells))


def render_grade_text(text):
    return str(build_grade_view(grade_samples(read_csv_text(text)), Translator()).build_blocks())


@pytest.mark.parametrize(
    ("header", "key", "sensitive_result", "insensitive_result"),
    [
        ("E. coli (CFU/100mL)", "E_coli", "<2.2", "<3"),
        ("E. coli (CFU/mL)", "E_coli", "<0.01", "<1"),
        ("coliforms (MPN/L)", "coliforms", "<20", "<30"),
        ("faecal coliforms (MPN/L)", "faecal_coliforms", "<20", "<30"),
        ("菌落总数", "colony_count", "<1", "<2"),
        ("蛔虫卵数", "ascaris_eggs", "<5", "<6"),
        ("Hg", "Hg", "<0.001", "<0.002"),
        ("MBAS", "surfactants", "<0.1", "<0.2"),
    ],
)
def test_zero_limit_requires_sufficient_detection_limit(header, key, sensitive_result, insensitive_result):
    text = make_column_csv(header, sensitive_result, "ND", 0, insensitive_result, "<100", 1, "x")
    expected = ["MEETS", "MEETS", "MEETS", "UNCERTAIN", "UNCERTAIN", "FAILS", "UNCERTAIN"]
    assert list_statuses(text, key, make_permit(f"{key} = 0")) == expected


def test_unclassified_analyte_meets_zero_limit_at_any_detection_limit():
    assert list_statuses(make_column_csv("aniline", "<0.03", "x"), "aniline", make_permit("aniline = 0")) == [
        "MEETS",
        "UNCERTAIN",
    ]


def test_non_detect_without_limit_is_reported_for_each_use():
    text = "id,Pb,Hg,BOD5\nA,ND,<0.0001,ND\n"
    result = grade_samples(read_csv_text(text))
    use_records = get_use_records(text)
    assert (use_records["gb5084:dryland"]["no_limit"], use_records["dust"]["no_limit"]) == (["BOD5", "Pb"], [])
    assert build_classes_sheet(result, Translator()).to_columns(slice(0, 1))["gb5749:regular no_limit"][0] == "Pb"
    assert contains_message(render_grade_text(text), "grade.missing_detection_limit", names=["BOD5", "Pb"])
    assert [note.values["analytes"] for note in result.notes if note.code == "grade.uses_no_limit"] == [["Pb", "BOD5"]]
    assert not contains_message(render_grade_text("id,Pb\nA,<0.001\n"), "grade.missing_detection_limit")


def test_separate_nitrate_and_nitrite_results_are_summed():
    rows = ["9.6,0.9,", "9,1,", "9.6,<0.9,", "9.6,,", "12,,", "9.6,0.9,8", ",,"]
    text = "id,pH,NO3-N,NO2-N,NOx-N\n" + "".join(f"S{index},7,{row}\n" for index, row in enumerate(rows))
    expected = ["FAILS", "MEETS", "UNCERTAIN", "NOT_MEASURED", "FAILS", "UNCERTAIN", "NOT_MEASURED"]
    assert list_statuses(text, "NOx-N", "epa:primary") == expected
    first_record = get_use_records(text)["epa:primary"]
    assert get_removal_fractions(first_record) == {"NOx-N": pytest.approx(0.5 / 10.5, abs=1e-6)}
    assert (first_record["calculated"], first_record["measured"]) == (["NOx-N"], 2)


def test_sum_propagates_uncertainty_of_components():
    assert get_use_records("id,NO3-N,NO2-N\nA,5,ND\n")["epa:primary"]["no_limit"] == ["NO2-N", "NOx-N"]
    assert get_use_records("id,NO2-N\nA,ND\n")["epa:primary"]["no_limit"] == ["NO2-N"]
    assert get_use_records("id,Nitrate,NO2-N\nA,40,0.1\n")["epa:primary"]["uncertain"] == ["NO3-N", "NOx-N"]


def test_nitrite_alone_does_not_flag_nitrate_as_suspected():
    assert get_use_records("id,NO2-N\nA,25\n")["epa:primary"]["suspected"] == []
    assert get_use_records("id,NOx-N\nA,25\n")["epa:primary"]["suspected"] == ["NO3-N"]


@pytest.mark.parametrize(
    ("alpha", "uranium", "status"),
    [
        (15, "", "MEETS"),
        (40, "", "UNCERTAIN"),
        (40, "x", "UNCERTAIN"),
        (40, "<1", "FAILS"),
        # 20 µg of uranium gives 13.4 to 30 pCi.
        (28.39, 20, "MEETS"),
        (28.41, 20, "UNCERTAIN"),
        (44.99, 20, "UNCERTAIN"),
        (45.01, 20, "FAILS"),
        (28, "<20", "UNCERTAIN"),
        (1, 20, "MEETS"),
        ("", 20, "NOT_MEASURED"),
    ],
)
def test_gross_alpha_fails_the_us_limit_only_if_uranium_cannot_explain_it(alpha, uranium, status):
    text = f"id,gross alpha (pCi/L),U (µg/L)\nA,{alpha},{uranium}\nB,1,1\n"
    assert list_statuses(text, "gross_alpha", "epa:primary")[0] == status


def test_only_us_limit_excludes_uranium_and_is_noted():
    text = "id,gross alpha (Bq/L)\nA,2\nB,0.1\nC,\n"
    assert list(get_use_records(text)["gb5749:regular"]["fails"]) == ["gross_alpha"]
    assert render_grade_text(text).count(format_message("grade.uranium")) == 1
    notes = grade_samples(read_csv_text(text)).notes
    assert [note.values["samples"] for note in notes if note.code == "grade.uranium_note"] == [["A"]]


def test_partial_trihalomethanes_can_fail_but_not_meet_index():
    header = "id,chloroform,dibromochloromethane,bromodichloromethane,bromoform\n"
    rows = "A,0.04,0.05,,\nB,0.01,0.01,,\nC,0.015,0.025,0.015,0.025\nD,0.01,0.01,0.01,x\n"
    [use, *_] = grade_samples(read_csv_text(header + rows), ["gb5749:regular"]).uses
    assert use.statuses["THM_ratio"].tolist() == [
        ScreeningStatus.FAILS,
        ScreeningStatus.NOT_MEASURED,
        ScreeningStatus.MEETS,
        ScreeningStatus.UNCERTAIN,
    ]
    assert use.measured_counts.tolist() == [2, 2, 5, 3]
    assert use.calculated["THM_ratio"].tolist() == [True, False, False, True]


def test_ratio_is_skipped_if_members_have_zero_limits():
    standard = make_permit('chloroform = 0\nTHM_ratio = { max = 1, ratio_of = ["chloroform"] }')
    assert list(get_use_records("id,chloroform\nA,1\n", standard)["permit"]["fails"]) == ["chloroform"]


def test_sample_outcome_is_worst_status_and_largest_removal():
    text = "id,Fe,Mn,Pb,Cr,pH\nA,0.6,1,<1,1,\nB,0.1,,<1,1,\nC,0.1,,,1,\nD,0.1,,,0.01,\nE,,,,0.01,\nF,,,,,9\n"
    [use, *_] = grade_samples(read_csv_text(text), ["gb5749:regular"]).uses
    names = [ScreeningStatus(code).name for code in use.outcome]
    assert names == ["FAILS", "UNCERTAIN", "SUSPECTED", "MEETS", "NOT_MEASURED", "FAILS"]
    assert use.max_removal == pytest.approx([0.9, *[float("nan")] * 5], nan_ok=True)


def test_lower_limit_is_inclusive_and_has_no_removal():
    assert list_statuses(make_column_csv("DO", 5, 4.99, "<6"), "DO", "gb3838:III") == ["MEETS", "FAILS", "UNCERTAIN"]
    assert get_removal_fractions(get_use_records("id,DO\nA,4\n")["gb3838:III"]) == {"DO": None}


def test_only_valid_detection_flags_unmeasured_related_analyte():
    text = "id,pH,Cr,Cr6+\nA,7,1,0.01\nB,7,<1,\nC,7,9e9,\nD,7,1,\n"
    assert list_statuses(text, "Cr6+", "gb5749:regular") == ["MEETS", "NOT_MEASURED", "NOT_MEASURED", "SUSPECTED"]


def test_failure_proven_by_partial_sum_is_not_flagged_no_limit():
    use_records = get_use_records("id,SO4,Cl\nA,1200,ND\n")["gb5749:regular"]
    assert (list(use_records["fails"]), use_records["no_limit"]) == (["SO4", "TDS"], ["Cl"])
