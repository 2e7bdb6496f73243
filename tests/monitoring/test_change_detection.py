"""Change detection on synthetic sites of the simulated mine. These tests check behaviour, not detection rates."""

import numpy as np
import pytest
from helpers import (
    GOAF,
    IONS,
    ORDOVICIAN,
    SANDSTONE,
    SEA_WATER,
    format_csv,
    make_site_series,
    mix_waters,
    read_csv_text,
    run_watch,
)
from scipy.stats import f, multivariate_t

from minewater import InputError
from minewater.jobs.identify import open_ledger, train_from_ledger, wrap_loaded_model
from minewater.jobs.watch import BaselinePeriod, detect_changes
from minewater.monitoring.baseline import fit_initial_baseline, to_logs
from minewater.monitoring.hypotheses import BaselineComparison

STABLE_SERIES = [SANDSTONE] * 8


def list_levels(result):
    return [result.alarms[row].level for row in range(len(result.samples))]


def test_breakthrough_is_detected_in_first_abnormal_sample(training):
    result = run_watch(training, make_site_series([SANDSTONE] * 11 + [mix_waters(GOAF, 0.9)]))
    assert list_levels(result) == ["no_baseline"] * 3 + ["none"] * 8 + ["hazard"]
    alarm = result.sites[0].alarm
    assert (alarm.source, alarm.onset_row) == ("Goaf water", 11)
    assert alarm.fractions["Goaf water"].low < 0.9 < alarm.fractions["Goaf water"].high
    assert alarm.fractions["Ordovician limestone"].estimate == 0
    sulfate = next(deviation for deviation in alarm.moved if deviation.analyte == "SO4")
    assert sulfate.usual == pytest.approx(134, rel=0.05)
    assert sulfate.value > sulfate.high > sulfate.usual > sulfate.low


def test_rapid_rise_from_first_sample_is_detected(training):
    result = run_watch(
        training,
        make_site_series([mix_waters(ORDOVICIAN, fraction) for fraction in np.linspace(0, 0.8, 8)], interval_hours=4),
    )
    assert list_levels(result)[4:] == ["hazard"] * 4
    assert result.sites[0].alarm.source == "Ordovician limestone"


def test_three_samples_give_early_alarm_or_required_sample_count(training):
    alarm = (
        run_watch(training, make_site_series([mix_waters(ORDOVICIAN, fraction) for fraction in (0, 0.4, 0.8)]))
        .sites[0]
        .alarm
    )
    assert (alarm.level, alarm.is_early) == ("hazard", True)
    stable_result = run_watch(training, make_site_series(STABLE_SERIES[:3]))
    assert [stable_result.alarms[row].samples_needed for row in range(3)] == [3, 2, 1]
    assert stable_result.alarms[2].fractions == {}
    assert stable_result.verdicts[2].source == "Roof sandstone"


def test_site_baseline_detects_fraction_that_classifier_misses(training):
    result = run_watch(training, make_site_series([*STABLE_SERIES, mix_waters(ORDOVICIAN, 0.2)]))
    assert result.verdicts[8].source == "Roof sandstone"
    assert result.alarms[8].fractions["Ordovician limestone"].estimate == pytest.approx(0.2, abs=0.06)
    assert result.alarms[8].level == "hazard"


@pytest.mark.parametrize("seed", range(3))
def test_alarm_is_independent_of_later_samples_and_other_sites(training, seed):
    fractions = np.random.default_rng(seed).choice([0, 0, 0, 0.08, 0.15, 0.5], 20)
    rows = make_site_series([mix_waters(GOAF, fraction) for fraction in fractions], seed=seed, flow=10 + 30 * fractions)
    full_result = run_watch(training, rows, make_site_series([GOAF] * 30, site="G", flow=[3] * 30))
    for count in (2, 7, 15):
        prefix_result = run_watch(training, rows[:count])
        for row in range(count):
            assert (prefix_result.alarms[row].level, prefix_result.alarms[row].onset_row) == (
                full_result.alarms[row].level,
                full_result.alarms[row].onset_row,
            )
            assert prefix_result.alarms[row].fractions == full_result.alarms[row].fractions


def test_baseline_does_not_adapt_to_slow_drift(training):
    fractions = np.r_[np.linspace(0, 0.3, 120), np.full(40, 0.3)]
    result = run_watch(training, make_site_series([mix_waters(ORDOVICIAN, fraction) for fraction in fractions]))
    assert set(list_levels(result)[80:]) == {"hazard"}
    assert result.sites[0].alarm.fractions["Ordovician limestone"].estimate == pytest.approx(0.3, abs=0.07)


def test_baseline_excludes_most_recent_samples(training):
    result = run_watch(
        training,
        make_site_series([*STABLE_SERIES[:4], *(mix_waters(GOAF, 0.01 * step) for step in (2, 3, 4, 5))], noise=0),
    )
    assert result.alarms.charts["SO4"].centre[7] == pytest.approx(134)


def test_alarm_ends_on_return_to_baseline_and_is_listed(training):
    result = run_watch(
        training, make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.4), mix_waters(GOAF, 0.4), *STABLE_SERIES[:2]])
    )
    assert list_levels(result)[8:] == ["hazard", "hazard", "none", "none"]
    assert [(episode.first, episode.last) for episode in result.sites[0].past_alarms] == [(8, 9)]


def test_hazard_is_not_downgraded_while_composition_is_abnormal(training):
    assert (
        list_levels(
            run_watch(training, make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.4), np.multiply(SANDSTONE, 0.3)]))
        )[-1]
        == "hazard"
    )


def test_sample_without_deviating_ions_does_not_lower_alarm(training):
    rows = make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.2), SANDSTONE])
    rows[-1] |= {"Ca": "", "Mg": "", "SO4": ""}
    alarm = run_watch(training, rows).sites[0].alarm
    assert (alarm.level, alarm.is_carried_over, alarm.source) == ("hazard", True, "Goaf water")


@pytest.mark.parametrize("missing_ions", [["SO4"], ["Na+K", "HCO3"], ["Na+K", "Ca", "Mg", "HCO3"]])
def test_hazard_is_detected_with_missing_ions(training, missing_ions):
    rows = make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.4)])
    for index in (2, 8):
        rows[index] |= dict.fromkeys(missing_ions, "")
    assert list_levels(run_watch(training, rows))[4:] == ["none"] * 4 + ["hazard"]


def test_right_censored_result_is_lower_bound(training):
    rows = make_site_series([*STABLE_SERIES, SANDSTONE])
    rows[-1]["SO4"] = ">500"
    assert run_watch(training, rows).sites[0].is_in_alarm
    rows[-1]["SO4"] = ">50"
    assert not run_watch(training, rows).sites[0].is_in_alarm


@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.parametrize("ion", IONS)
def test_single_outlier_ion_is_attributed_to_transcription_error(training, ion, factor):
    rows = make_site_series([*STABLE_SERIES, SANDSTONE, SANDSTONE])
    rows[8][ion] *= factor
    result = run_watch(training, rows)
    assert list_levels(result)[8:] == ["change", "none"]
    assert (result.alarms[8].explanation.code, result.alarms[8].explanation.values) == (
        "watch.like_slip",
        {"feature": ion},
    )
    assert result.alarms[8].fractions["Goaf water"].estimate < 0.05


def test_transcription_error_does_not_mask_mixture(training):
    rows = make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.3)])
    rows[-1]["Cl"] *= 100
    assert list_levels(run_watch(training, rows))[-1] == "hazard"


@pytest.mark.parametrize(
    ("composition", "code"), [(np.multiply(SANDSTONE, 0.4), "watch.like_weaker"), (SEA_WATER, "watch.like_nothing")]
)
def test_non_hazardous_change_reports_hypothesis(training, composition, code):
    alarm = run_watch(training, make_site_series([*STABLE_SERIES, composition])).sites[0].alarm
    assert (alarm.level, alarm.explanation.code) == ("change", code)


def test_shift_toward_non_hazardous_source_is_change(training):
    alarm = run_watch(training, make_site_series([GOAF] * 8 + [mix_waters(GOAF, 0.3)])).sites[0].alarm
    assert (alarm.level, alarm.explanation.values) == ("change", {"source": "Roof sandstone"})


def test_breakthrough_is_detected_after_earlier_change(training):
    diluted = np.multiply(SANDSTONE, 0.4)
    result = run_watch(training, make_site_series([*STABLE_SERIES, *[diluted] * 14, mix_waters(GOAF, 0.15, diluted)]))
    assert list_levels(result)[-2:] == ["change", "hazard"]


def test_end_of_dilution_is_not_hazard(training):
    diluted = np.multiply(ORDOVICIAN, 0.5)
    assert list_levels(run_watch(training, make_site_series([*[ORDOVICIAN] * 8, *[diluted] * 14, ORDOVICIAN])))[
        -2:
    ] == ["change", "none"]


def test_breakthrough_is_change_without_hazardous_sources(training):
    result = run_watch(
        wrap_loaded_model(training.model, hazardous=[]), make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.5)])
    )
    assert list_levels(result)[-1] == "change"


def test_sites_are_sorted_by_descending_severity(training):
    result = run_watch(
        training,
        make_site_series(STABLE_SERIES, site="steady"),
        make_site_series([GOAF] * 8, site="always goaf"),
        make_site_series([*STABLE_SERIES, SEA_WATER], site="changed"),
        make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.2)], site="some"),
        make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.7)], site="much"),
    )
    assert [site.name for site in result.sites] == ["much", "some", "changed", "always goaf", "steady"]


def test_row_without_results_keeps_the_detectable_fractions(training):
    rows = make_site_series(STABLE_SERIES, site="A")
    *earlier_rows, last_row = rows
    empty_row = last_row | dict.fromkeys(IONS, "")
    [expected] = run_watch(training, earlier_rows).sites
    [actual] = run_watch(training, [*earlier_rows, empty_row]).sites
    assert actual.min_detectable_fractions == expected.min_detectable_fractions != {}


def test_noise_and_source_similarity_reduce_sensitivity(training):
    result = run_watch(
        training,
        make_site_series(STABLE_SERIES, site="calm"),
        make_site_series(STABLE_SERIES, site="noisy", noise=0.25),
        make_site_series([GOAF] * 8, site="G"),
    )
    min_fractions = {site.name: site.min_detectable_fractions for site in result.sites}
    assert min_fractions["calm"]["Ordovician limestone"] < min_fractions["noisy"]["Ordovician limestone"]
    assert min_fractions["G"]["Goaf water"] is None
    fraction = min_fractions["calm"]["Ordovician limestone"]
    assert (
        list_levels(run_watch(training, make_site_series([*STABLE_SERIES, mix_waters(ORDOVICIAN, 1.5 * fraction)])))[-1]
        == "hazard"
    )


def test_changes_are_detected_in_meq_percentages(training, ledger):
    def to_percentages(composition):
        meq = np.divide(composition, [22.99, 20.04, 12.15, 35.45, 48.03, 61.02]).reshape(2, 3)
        return (100 * meq / meq.sum(1, keepdims=True)).ravel()

    rows = make_site_series(
        [to_percentages(composition) for composition in (*STABLE_SERIES, mix_waters(GOAF, 0.4))], noise=0.005
    )
    result = run_watch(training, rows)
    assert list_levels(result)[-2:] == ["none", "hazard"]
    assert result.alarms[8].moved[0].unit == "meq%"
    assert "watch.same_salinity" in [note.code for note in result.notes]


def test_ion_absent_from_ledger_raises_only_change_alarm(ledger):
    training = train_from_ledger(open_ledger(read_csv_text(ledger.to_frame().drop(columns="Cl").to_csv(index=False))))
    rows = make_site_series([*STABLE_SERIES, SANDSTONE, mix_waters(GOAF, 0.3)])
    rows[8]["Cl"] *= 10
    assert list_levels(run_watch(training, rows))[8:] == ["change", "hazard"]


def test_fixed_baseline_period_does_not_apply_to_earlier_samples(training):
    rows = make_site_series([*STABLE_SERIES[:4], *[mix_waters(GOAF, 0.3)] * 8, SANDSTONE])
    assert set(list_levels(run_watch(training, rows))[4:12]) == {"hazard"}
    for period in (
        BaselinePeriod("2025-02-03", "2025-02-24", "f"),
        BaselinePeriod("F-5", "F-8"),
        BaselinePeriod("2025年2月", "2025年2月"),
    ):
        actual_levels = list_levels(run_watch(training, rows, baselines=[period]))
        assert actual_levels[3:] == ["none", *["no_baseline"] * 3, *["none"] * 5, "change"]
    assert list_levels(run_watch(training, rows, baselines=[BaselinePeriod("F-5")]))[7:] == ["none"] * 5 + ["change"]


def test_fixed_baseline_includes_abnormal_samples_and_is_not_updated(training):
    seasons = [SANDSTONE] * 3 + [np.multiply(SANDSTONE, 0.5)] * 3
    rows = make_site_series(seasons * 4)
    assert "change" in list_levels(run_watch(training, rows))[18:]
    result = run_watch(training, rows, baselines=[BaselinePeriod(end="F-12")])
    assert set(list_levels(result)[12:]) == {"none"}
    assert len(set(result.alarms.charts["Cl"].centre[12:])) == 1


@pytest.mark.parametrize(
    ("periods", "code", "values"),
    [
        ([BaselinePeriod("2025-01-01", "2025-01-14")], "error.period_short", {"count": 2, "site": "F", "least": 3}),
        ([BaselinePeriod("2025-01-01", "2025-03-01", "H")], "error.no_site", {"name": "H"}),
        ([BaselinePeriod("soon")], "error.period_end", {"given": "soon"}),
        ([BaselinePeriod("2030-01-01")], "error.period_short", {"count": 0}),
        ([BaselinePeriod("F-1", site="F"), BaselinePeriod("F-2", site="F")], "error.two_periods", {}),
    ],
)
def test_invalid_baseline_period_is_rejected(training, periods, code, values):
    with pytest.raises(InputError) as error:
        run_watch(training, make_site_series(STABLE_SERIES), baselines=periods)
    assert error.value.finding.code == code
    assert {key: error.value.finding.values[key] for key in values} == values


def test_log_likelihood_and_p_value_match_scipy():
    rng = np.random.default_rng(0)
    baseline = fit_initial_baseline(to_logs(SANDSTONE * rng.lognormal(0, 0.1, (1, 9, 6))))
    logs = to_logs(SANDSTONE * rng.lognormal(0, 0.2, (1, 6)))
    logs[0, 1] = np.nan
    is_measured = ~np.isnan(logs[0])
    comparison = BaselineComparison(logs, baseline)
    distribution = multivariate_t(
        baseline.centre[0, is_measured], baseline.covariance[0][np.ix_(is_measured, is_measured)], df=4
    )
    assert comparison.compute_log_likelihood(comparison.distance)[0] == pytest.approx(
        distribution.logpdf(logs[0, is_measured]) - distribution.logpdf(distribution.loc)
    )
    assert comparison.compute_p_values(comparison.distance)[0] == pytest.approx(f.sf(comparison.distance[0] / 5, 5, 4))


def test_watch_accepts_parsed_samples_without_ids_or_dates(training):
    text = format_csv([["site", *IONS], *(["F", *composition] for composition in (*STABLE_SERIES, GOAF))])
    assert detect_changes(read_csv_text(text), training).sites[0].alarm.source == "Goaf water"


def get_warning_values(result):
    return {warning.code: warning.values for warning in result.warnings}


@pytest.mark.parametrize(("row", "date"), [(11, "2024-03-24"), (4, "2026-02-03")])
def test_mistyped_year_does_not_mask_breakthrough(training, row, date):
    rows = make_site_series([SANDSTONE] * 11 + [mix_waters(GOAF, 0.15)])
    rows[row]["date"] = date
    result = run_watch(training, rows)
    assert (
        result.sites[0].alarm.level == "hazard"
        or get_warning_values(result)["watch.if_misdated"]["level"].code == "watch.hazard"
    )
    rows = make_site_series([SANDSTONE] * 12)
    rows[row]["date"] = date
    assert not run_watch(training, rows).warnings


def test_mistyped_site_does_not_mask_breakthrough(training):
    history = make_site_series(STABLE_SERIES, site="23010")
    result = run_watch(training, history, make_site_series([GOAF], "23001", "2025-06-01"))
    assert get_warning_values(result)["watch.if_misnamed"]["other"] == "23010"
    assert not run_watch(training, history, make_site_series([SANDSTONE], "23001", "2025-06-01")).warnings


def test_empty_or_unparsable_latest_row_is_reported(training):
    rows = make_site_series([*STABLE_SERIES, SANDSTONE], flow=[12] * 8 + ["120~150"])
    assert list(get_warning_values(run_watch(training, rows))) == ["watch.latest_unread"]
    rows[-1] |= dict.fromkeys([*IONS, "flow"], "") | {"date": "2025-09-01"}
    result = run_watch(training, rows)
    assert (result.sites[0].alarm.level, list(get_warning_values(result))) == ("none", ["watch.latest_empty"])


def test_hazard_cleared_by_one_sample_is_reported(training):
    assert list(
        get_warning_values(run_watch(training, make_site_series([*STABLE_SERIES, mix_waters(GOAF, 0.3), SANDSTONE])))
    ) == ["watch.just_ended"]


def test_new_remark_on_latest_sample_is_reported(training):
    assert (
        run_watch(training, make_site_series(STABLE_SERIES, 备注=["正常"] * 7 + ["煤壁挂红"])).sites[0].remark
        == "煤壁挂红"
    )
    assert run_watch(training, make_site_series(STABLE_SERIES, 备注=["正常"] * 8)).sites[0].remark == ""


def test_alarm_lists_hazardous_source_and_sorted_deviations(training):
    rows = make_site_series([SANDSTONE] * 8 + [mix_waters(GOAF, 0.5)], flow=[20, 21, 20, 19, 20, 21, 20, 20, 200])
    alarm = run_watch(training, rows).alarms[8]
    deviating_analytes = [deviation.analyte for deviation in alarm.moved]
    assert (alarm.hazards[0], alarm.is_early, alarm.samples_needed, alarm.explanation) == ("Goaf water", False, 0, None)
    assert alarm.source not in alarm.alternative_sources
    assert deviating_analytes[0] in ("SO4", "Ca", "Mg")
    assert deviating_analytes[-1] == "flow"


def test_flow_baseline_does_not_substitute_for_ion_baseline(training):
    rows = make_site_series([SANDSTONE] * 9, flow=[20, 21, 20, 19, 20, 21, 20, 20, 21])
    for row in rows[:8]:
        row |= dict.fromkeys(IONS, "")
    rows[8]["Cl"] = ""
    alarms = run_watch(training, rows).alarms
    assert [alarms[row].level for row in (0, 7, 8)] == ["no_baseline", "none", "no_baseline"]


def test_alarm_onset_is_first_abnormal_sample(training):
    alarms = run_watch(training, make_site_series([SANDSTONE] * 8 + [mix_waters(GOAF, 0.5)] * 3)).alarms
    assert [alarms[row].onset_row for row in range(7, 11)] == [None, 8, 8, 8]
