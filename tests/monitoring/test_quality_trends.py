import numpy as np
import pytest
from helpers import format_csv, read_csv_text
from messages import contains_message

from minewater.jobs.grade import grade_samples


def list_monthly_dates(count):
    return [f"{2023 + month // 12}-{month % 12 + 1:02}-15" for month in range(count)]


def detect_quality_changes(header, values):
    rows = [["W", date, value] for date, value in zip(list_monthly_dates(len(values)), values, strict=True)]
    return grade_samples(read_csv_text(format_csv([["site", "date", header], *rows]))).trends.changes


def make_five_well_csv():
    rng = np.random.default_rng(0)
    rows = [["样品编号", "监测井", "采样日期", "硫酸盐", "氯化物", "氟化物"]]
    for month, date in enumerate(list_monthly_dates(24)):
        for well in range(1, 6):
            baseline = [100 + 9 * month if well == 3 else 110, 48, 0.5]
            rows.append([f"Q{len(rows)}", f"{well}号井", date, *(baseline * rng.lognormal(0, 0.06, 3)).round(2)])
    return format_csv(rows)


def test_deteriorating_well_is_reported_with_dates(tmp_path, run):
    (tmp_path / "wells.csv").write_text(make_five_well_csv(), encoding="utf-8")
    [change] = run("grade", tmp_path / "wells.csv", "--format", "json").json["over_time"]["changes"]
    assert (change["site"], change["indicator"], change["class_before"], change["class_now"]) == (
        "3号井",
        "SO4",
        "II",
        "IV",
    )
    assert change["worsening"]
    assert change["slope_per_year"] == pytest.approx(108, rel=0.1)
    text = run("grade", tmp_path / "wells.csv", "--lang", "zh").out
    assert f"3号井，硫酸盐：由Ⅱ类变为Ⅳ类（自 {change['since']} 起）；持续变差。" in text
    assert any(line.split()[:3] == ["Q118", "3号井", "2024-12-15"] for line in text.splitlines())


def test_stationary_series_show_no_trend():
    rng = np.random.default_rng(0)
    rows = [[f"W{well}", date, *rng.uniform(10, 40, 2)] for well in range(100) for date in list_monthly_dates(12)]
    trends = grade_samples(read_csv_text(format_csv([["site", "date", "SO4", "Cl"], *rows]))).trends
    assert (trends.test_count, trends.changes) == (200, ())


def test_non_detects_neither_create_nor_mask_trend():
    assert detect_quality_changes("Pb", [f"<{0.001 * 2**month}" for month in range(12)]) == ()
    assert detect_quality_changes("Pb", ["ND"] * 8 + ["<0.005"] * 8) == ()
    [change] = detect_quality_changes("Pb", ["<0.001"] * 6 + [0.002, 0.004, 0.006, 0.012, 0.02, 0.03])
    assert (change.is_worsening, change.class_now, change.slope) == (True, 4, None)


def test_fluctuation_around_limit_is_not_class_change():
    assert detect_quality_changes("SO4", [245, 255, 248, 252, 247, 246, 249, 254]) == ()


def test_single_sample_in_new_class_has_confirmation_count_one():
    [change] = detect_quality_changes("SO4", [100, 104, 98, 101, 97, 300])
    assert (change.class_before, change.class_now, change.run_length, change.is_worsening) == (2, 4, 1, False)


def test_class_improvement_is_reported_without_warning():
    [change] = detect_quality_changes("SO4", [300, 310, 290, 100, 110, 105])
    assert (change.class_now, change.run_length, change.has_worse_class) == (2, 3, False)


@pytest.mark.parametrize("step", [-0.1, 0.1])
def test_ph_worsens_in_both_directions(step):
    [change] = detect_quality_changes("pH", [round(7.5 + step * month, 1) for month in range(9)])
    assert change.is_worsening


def test_undated_samples_are_listed_and_notes_include_site_and_date():
    rows = [["id", "site", "date", "gross alpha (Bq/L)"], ["a", "W", "2024-01-01", 0.1], ["b", "W", "2024-02-01", 0.9]]
    result = grade_samples(read_csv_text(format_csv([*rows, ["c", "W", "", 0.1]])))
    assert [note.values["samples"] for note in result.trends.notes] == [["c"]]
    assert [note.values["samples"] for note in result.notes if note.code == "grade.radioactive"] == [
        ["b · W · 2024-02-01"]
    ]


def test_class_change_is_reported_despite_early_sample_in_same_class():
    [change] = detect_quality_changes("SO4", [400, 105, 103, 108, 104, 101, 106, 420])
    assert (change.class_before, change.class_now, change.run_length) == (2, 5, 1)


def test_trend_in_short_record_states_that_it_may_be_seasonal(tmp_path, run):
    rows = [["W", date, 160 + 10 * month] for month, date in enumerate(list_monthly_dates(8))]
    (tmp_path / "well.csv").write_text(format_csv([["site", "date", "SO4"], *rows]), encoding="utf-8")
    [change] = run("grade", tmp_path / "well.csv", "--format", "json").json["over_time"]["changes"]
    assert (change["worsening"], change["allowance"]) == (True, "serial")
    assert contains_message(run("grade", tmp_path / "well.csv").out, "trend.under_one_year")


def test_trend_that_fails_only_holm_correction_is_listed_as_unconfirmed():
    dates = list_monthly_dates(4)
    rows = [["W", *row] for row in zip(dates, [10, 20, 30, 40], [20, 10, 21, 11], strict=True)]
    trends = grade_samples(read_csv_text(format_csv([["site", "date", "SO4", "Cl"], *rows]))).trends
    assert trends.changes == ()
    assert [(change.key, change.is_worsening) for change in trends.unconfirmed] == [("SO4", False)]
    assert "trend.unconfirmed" in [note.code for note in trends.notes]
