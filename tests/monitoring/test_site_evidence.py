"""The alarm, the verdict and the mixing fractions of one sample agree."""

import numpy as np
import pytest
from helpers import (
    GOAF,
    INTERMEDIATE_LIMESTONE,
    ORDOVICIAN,
    SANDSTONE,
    format_records,
    make_site_series,
    mix_waters,
    read_csv_text,
    run_watch,
)

from minewater.identification.classification import classify_samples
from minewater.jobs.memo import prepare_memo
from minewater.jobs.mix import estimate_mixtures

HAZARD = "Ordovician limestone"


def make_series_samples(*waters):
    return read_csv_text(format_records(make_site_series(np.array(waters), noise=0.01)))


def test_hazard_alarm_raises_the_level_in_every_result(training):
    samples = make_series_samples(*[SANDSTONE] * 6, mix_waters(ORDOVICIAN, 0.17))
    assert classify_samples(training.model, samples)[6].hazards[HAZARD].level != "indicated"
    memo = prepare_memo(samples, training, selected=np.arange(7) == 6)
    assert memo.monitoring.get_alarm(0).source == HAZARD
    for verdict in (memo.identification.verdicts[0], memo.mixture.verdicts[0], memo.monitoring.verdicts[6]):
        assert (verdict.hazards[HAZARD].level, verdict.candidates[HAZARD]) == ("indicated", "alarm")
        assert verdict.hazards[HAZARD].share_high >= memo.monitoring.get_alarm(0).fractions[HAZARD].high


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.9])
def test_mix_and_watch_give_one_fraction(training, fraction):
    result = estimate_mixtures(make_series_samples(*[SANDSTONE] * 6, mix_waters(GOAF, fraction)), training)
    expected = result.monitoring.alarms[6].fractions["Goaf water"]
    source = training.model.sources.index("Goaf water")
    assert {key: getattr(result.fractions, key)[6, source] for key in vars(expected)} == vars(expected)
    assert expected.estimate == pytest.approx(fraction, abs=0.1)
    assert result.fractions.estimate.sum(1) == pytest.approx(1)
    assert (
        (result.fractions.low <= result.fractions.estimate) & (result.fractions.estimate <= result.fractions.high)
    ).all()


def test_mix_reports_the_source_of_the_alarm_even_if_another_would_need_a_larger_fraction(training):
    waters = [*[SANDSTONE] * 8, mix_waters(mix_waters(GOAF, 0.3, ORDOVICIAN), 0.3)]
    result = estimate_mixtures(read_csv_text(format_records(make_site_series(np.array(waters)))), training)
    alarm = result.monitoring.alarms[8]
    assert alarm.source == "Goaf water"
    assert alarm.fractions[HAZARD].estimate > alarm.fractions["Goaf water"].estimate > 0.1
    columns = [training.model.sources.index(name) for name in ("Goaf water", HAZARD)]
    assert result.fractions.estimate[8, columns].tolist() == [alarm.fractions["Goaf water"].estimate, 0]


def test_hazardous_baseline_water_is_not_reported_as_zero_inflow(training):
    result = estimate_mixtures(make_series_samples(*[GOAF] * 6), training)
    assert result.monitoring.alarms[5].fractions["Goaf water"].estimate < 0.3
    assert result.fractions.estimate[5, training.model.sources.index("Goaf water")] > 0.9


def test_baseline_that_may_be_hazardous_keeps_the_upper_bound(training):
    result = estimate_mixtures(make_series_samples(*[INTERMEDIATE_LIMESTONE] * 6), training)
    bound = result.verdicts[5].hazards[HAZARD].share_high
    assert result.fractions.high[5, training.model.sources.index(HAZARD)] == bound >= 0.5


def test_inflow_is_measured_through_dilution(training):
    waters = np.array([*[SANDSTONE] * 6, 0.5 * mix_waters(GOAF, 0.5)])
    fraction = run_watch(training, make_site_series(waters, noise=0.01)).alarms[6].fractions["Goaf water"]
    assert fraction.estimate == pytest.approx(0.5, abs=0.1)


def test_alarm_keeps_its_fraction_where_the_baseline_may_contain_the_source(training):
    baseline = [96.4, 72.0, 21.9, 64.6, 176.4, 252.9]
    result = estimate_mixtures(make_series_samples(*[baseline] * 6, mix_waters(ORDOVICIAN, 0.6, baseline)), training)
    expected = vars(result.monitoring.alarms[6].fractions[HAZARD])
    assert {
        key: getattr(result.fractions, key)[6, training.model.sources.index(HAZARD)] for key in expected
    } == expected
    assert [remark.code for remark in result.remarks[6]] == ["mix.baseline_may_contain"]
