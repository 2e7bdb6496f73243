"""Which samples enter a baseline, and how the evidence against two baselines is combined."""

from math import log, nan

import numpy as np
import pytest
from helpers import read_csv_text
from pytest import approx

from minewater.core.diagnostics import InputError
from minewater.monitoring.alarms import ControlChart
from minewater.monitoring.analyte_changes import detect_analyte_changes
from minewater.monitoring.baseline_windows import (
    BaselinePeriod,
    InitialWindow,
    RollingWindow,
    Segment,
    iter_batches,
    iter_steps,
    split_into_segments,
)
from minewater.monitoring.ion_changes import aggregate_evidence, combine_evidence
from minewater.monitoring.series import group_by_site


def fill_initial_window(values, fixed_count=0, abnormal=()):
    window = InitialWindow([Segment(np.arange(len(values)), fixed_count)], 1)
    for step, value in enumerate(values):
        is_normal, in_period = np.array([value not in abnormal]), np.array([step < fixed_count])
        window.add_measurements(np.array([[value]], dtype=float), is_normal, in_period)
    return window


def list_measurements(window):
    values = window.get_measurements(1).ravel()
    return values[~np.isnan(values)].tolist()


def split_series(count, *periods):
    rows = (f"S{day},A,{np.datetime64('2025-01-01') + np.timedelta64(day, 'D')},5\n" for day in range(count))
    samples = read_csv_text("id,site,date,Cl\n" + "".join(rows))
    segments = split_into_segments(samples, group_by_site(samples).series, periods)
    return [(int(segment.rows[0]), len(segment.rows), segment.fixed_count) for segment in segments]


def detect_changes(heading, cells, fixed_count=0):
    samples = read_csv_text(f"id,{heading}\n" + "".join(f"S{index},{cell}\n" for index, cell in enumerate(cells)))
    return detect_analyte_changes(samples, {}, [Segment(np.arange(len(cells)), fixed_count)])


@pytest.mark.parametrize(("count", "expected"), [(2, 2), (3, 3), (6, 3), (7, 4), (15, 12), (30, 12)])
def test_initial_baseline_lags_by_three_samples_and_holds_twelve(count, expected):
    assert list_measurements(fill_initial_window(range(count))) == list(range(expected))


@pytest.mark.parametrize(
    ("values", "fixed_count", "expected"),
    [([1, 9, 2, 3], 0, [1, 2, 3]), ([1, 9, 2, 3, 4], 4, [1, 9, 2, 3]), ([1, nan, nan, nan, 9, 2, 3, 4], 4, [1, 2, 3])],
    ids=["initial", "fixed", "sparse-period"],
)
def test_abnormal_sample_enters_only_a_fixed_baseline(values, fixed_count, expected):
    assert list_measurements(fill_initial_window(values, fixed_count, abnormal=[9])) == expected


def test_discarded_sample_is_replaced_by_the_next():
    window = fill_initial_window(range(12))
    window.discard_measurement(0, 1)
    assert window.measurements.ravel() == approx([0, *range(2, 12), nan], nan_ok=True)
    window.add_measurements(np.array([[50.0]]), np.array([True]), np.array([False]))
    assert window.measurements.ravel().tolist() == [0, *range(2, 12), 50]


def test_rolling_baseline_holds_the_latest_twelve_accepted_samples():
    window = RollingWindow(1, 3)
    for value in range(15):
        window.add_measurements(np.array([[value, 1, nan]]), np.array([value != 13]))
    window.discard_measurement(0, np.array([5, 1, nan]))
    assert window.get_measurements(1)[0, :, 0] == approx([2, 3, 4, nan, *range(6, 13), 14], nan_ok=True)


def test_batches_contain_every_row_once_and_mark_fixed_periods():
    segments = [Segment(rows, len(rows) // 2) for rows in np.split(np.arange(300), np.cumsum([1, 3, 2] * 50)[:-1])]
    steps = [step for batch in iter_batches(segments) for step in iter_steps(batch)]
    assert sorted(row for rows, _ in steps for row in rows) == list(range(300))
    expected = [segment.rows[0] for segment in segments if segment.fixed_count]
    assert sorted(row for rows, in_period in steps for row in rows[in_period]) == expected


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        (BaselinePeriod("S1", "S3"), [(0, 1, 0), (1, 5, 3)]),
        (BaselinePeriod("", "2025-01-04"), [(0, 6, 4)]),
        (BaselinePeriod("2025-01-06"), [(0, 5, 0), (5, 1, 0)]),
    ],
    ids=str,
)
def test_period_includes_both_ends_and_splits_the_series(period, expected):
    assert split_series(6, period) == expected


def test_period_with_an_end_holds_at_most_500_samples():
    assert split_series(501, BaselinePeriod("", "S499")) == [(0, 501, 500)]
    assert split_series(501, BaselinePeriod("S0")) == [(0, 501, 0)]
    with pytest.raises(InputError) as error:
        split_series(501, BaselinePeriod("", "S500"))
    assert error.value.finding.code == "error.period_long"


def test_likelihood_ratios_are_averaged_over_baselines_and_sources():
    assert combine_evidence(np.log([9]), np.log([3])) == approx([log(2 / 3 * 9 + 1 / 3 * 3)])
    assert aggregate_evidence(np.log([[2, 6]])) == approx([log(4)])
    assert aggregate_evidence(np.zeros((1, 0))).tolist() == [-np.inf]


@pytest.mark.parametrize(("value", "expected"), [(10.5, 0.125), (18, 2), (7, 1.5)])
def test_deviation_is_measured_against_the_limit_on_its_side(value, expected):
    centre, low, high = np.array([[10], [8], [14]])
    assert ControlChart("", np.array([value]), None, centre, low, high, None).compute_deviation(0) == approx(expected)


@pytest.mark.parametrize(
    ("heading", "value", "prior_std"),
    [
        ("pH", 7, 0.2),
        ("ORP (mV)", 100, 60),
        ("水位(m)", -80, 0.5),
        ("水位埋深(m)", 80, 0.5),
        ("d18O", -9, 0.2),
        ("d2H", -60, 1.5),
        ("d34S", 8, 1),
        ("d13C", -10, 0.7),
        ("87Sr/86Sr", 0.71, 0.0002),
    ],
)
def test_control_limits_scale_with_each_analytes_prior_deviation(heading, value, prior_std):
    temperature, changes = detect_changes("temperature", [20] * 4), detect_changes(heading, [value] * 4)
    half_width = (temperature.high[3, 0] - 20) * prior_std / 0.8
    assert (changes.low[3, 0], changes.high[3, 0]) == approx((value - half_width, value + half_width))


@pytest.mark.parametrize(
    ("heading", "prior_std"),
    [("flow", 0.1), ("水压(MPa)", 0.05), ("TDS", 0.08), ("EC", 0.08), ("hardness", 0.08), ("Sr", 0.35)],
)
def test_control_limits_of_a_concentration_or_flow_are_proportional(heading, prior_std):
    temperature, changes = detect_changes("temperature", [20] * 4), detect_changes(heading, [8] * 4)
    factor = np.exp((temperature.high[3, 0] - 20) * prior_std / 0.8)
    assert (changes.low[3, 0], changes.high[3, 0]) == approx((8 / factor, 8 * factor), rel=1e-3)


@pytest.mark.parametrize(
    ("z_scores", "expected"),
    [([4.4], [False]), ([-4.6], [True]), ([4.6, 3.1, 2.9], [True, True, False])],
    ids=["below", "above", "hysteresis"],
)
def test_change_is_raised_at_4_5_deviations_and_held_at_3(z_scores, expected):
    std = (detect_changes("temperature", [20] * 4).high[3, 0] - 20) / 3
    changes = detect_changes("temperature", [20, 20, 20, *(round(20 + z * std, 3) for z in z_scores)])
    assert changes.is_deviating[3:, 0].tolist() == expected


def test_threshold_rises_with_the_number_of_measured_analytes():
    std = (detect_changes("temperature", [20] * 4).high[3, 0] - 20) / 3
    threshold = 4.5 + log(3) / 2
    for z_score in (threshold - 0.05, threshold + 0.05):
        changes = detect_changes("temperature,pH,EC,Sr", ["20,7,800,1"] * 3 + [f"{20 + z_score * std:.3f},7,800,"])
        assert changes.is_deviating[3].any() == (z_score > threshold)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([5, 5, 5, "<900"], False),
        ([5, 5, 5, "<0.01"], True),
        ([5, 5, 5, ">0.01"], False),
        ([5, 5, 5, ">900"], True),
        (["<5", 5, 5, 0.01], False),
        (["<5", 5, 5, 900], True),
        ([5, 5, 5, "<0.01", 0.01], True),
    ],
    ids=str,
)
def test_censored_result_is_evidence_in_one_direction(cells, expected):
    assert detect_changes("Sr", cells).is_deviating[-1, 0] == expected


def test_alarm_in_a_fixed_period_does_not_persist():
    assert detect_changes("temperature,pH", ["20,7"] * 3 + ["40,7", ",7"], 4).is_deviating[3:].any(1).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("cells", "variance"),
    [([20], 0.8**2 * 2), ([19, 20, 21], 3 * 0.8**2 / 4 * 4 / 3), ([20.3, 19.4, 20.3], (0.54 + 3 * 0.8**2) / 4 * 4 / 3)],
    ids=["prior", "trend", "scatter"],
)
def test_control_limits_are_three_predictive_deviations_about_the_trend(cells, variance):
    """The variance is (sum of squares + 3 × prior variance) / (n − 2 + 3) × (1 + 1/n)."""
    changes = detect_changes("temperature", [*cells, 20])
    expected = [20 + side * 3 * variance**0.5 for side in (-1, 0, 1)]
    assert [changes.low[-1, 0], changes.centre[-1, 0], changes.high[-1, 0]] == approx(expected)


def test_baseline_is_counted_only_where_the_analyte_has_a_possible_result():
    changes = detect_changes("pH,Cl,降雨量", [f"{cell},50,9" for cell in (7.1, 7.1, "", 7.1, 71, 7.123)])
    assert changes.keys == ("pH",)
    assert changes.values[:, 0] == approx([7.1, 7.1, nan, 7.1, nan, 7.123], nan_ok=True)
    assert changes.baseline_counts[:, 0].tolist() == [0, 1, 0, 2, 0, 3]
    assert np.flatnonzero(changes.has_baseline).tolist() == [5]


def test_reported_values_survive_the_transform_with_non_detects_at_their_limit():
    assert detect_changes("Sr", [0, 0.003, "<0.05", 1234.5]).values[:, 0].tolist() == [0, 0.003, 0.05, 1234.5]


def test_qualitative_result_is_one_if_present():
    samples = read_csv_text("id,肉眼可见物\nA,无\nB,有\n", "utf-8-sig")
    assert detect_analyte_changes(samples, {}, [Segment(np.arange(2))]).values.tolist() == [[0], [1]]


def test_sites_in_one_window_keep_their_own_capacity_and_no_abnormal_sample():
    window = InitialWindow([Segment(np.arange(20), 15), Segment(np.arange(20))], 1)
    for step in range(20):
        window.add_measurements(np.full((2, 1), step), np.array([True, step < 9]), np.array([step < 15, False]))
    assert [values[~np.isnan(values)].tolist() for values in window.measurements] == [[*range(15)], [*range(9)]]


@pytest.mark.parametrize(
    ("periods", "code"),
    [
        ([BaselinePeriod(site="A")], "error.period_form"),
        ([BaselinePeriod("S0", site="B")], "error.no_site"),
        ([BaselinePeriod("S0", site="A"), BaselinePeriod("S1", site="a")], "error.two_periods"),
        ([BaselinePeriod("S0", "S1")], "error.period_short"),
        ([BaselinePeriod("S9")], "error.period_end"),
    ],
    ids=["no-bounds", "unknown-site", "two", "short", "unknown-sample"],
)
def test_invalid_period_is_refused_with_its_cause(periods, code):
    with pytest.raises(InputError) as error:
        split_series(4, *periods)
    assert error.value.finding.code == code


@pytest.mark.parametrize(
    ("text", "code"),
    [("site,Cl\nA,5\nA,6\n", "error.period_end"), ("id,Cl\nA,5\nB,6\n", "error.period_without_sites")],
    ids=["no-dates", "no-sites"],
)
def test_period_by_date_needs_dates_and_sites(text, code):
    samples = read_csv_text(text)
    with pytest.raises(InputError) as error:
        split_into_segments(samples, group_by_site(samples).series, [BaselinePeriod("2025-01-01")])
    assert error.value.finding.code == code


def test_site_with_one_sample_can_start_a_new_baseline():
    assert split_series(1, BaselinePeriod("S0", site="A")) == [(0, 1, 0)]
